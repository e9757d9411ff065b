"""What every Euclidean search does first and last: choose its rows, and return to all rows."""

import math

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import build_coreset
from ckmeans._algorithms.lloyd.loop import create_lloyd_state, run_lloyd
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._algorithms.search.operators import rank_merges
from ckmeans._data.row_block import RowBlock


def is_well_separated(
    rows: RowBlock, solution: Solution, rng: np.random.Generator, split_saving: float = math.inf
) -> bool:
    """Return whether each merge costs more than a split could save, or twice `split_saving`."""
    centers, weights = solution.centers, solution.cluster_weights
    factor = _tuning.get_separation_factor(rows.n_features, len(centers))
    max_saving = factor * solution.cluster_costs.max()
    threshold = min(max_saving, 2 * split_saving)
    if centers.size > _tuning.SEPARATION_PROBE_MIN_VALUES:  # one cheap merge decides it
        lightest = weights.argsort(kind="stable")[:2]
        if rank_merges(rows, centers[lightest], weights[lightest], 1, rng)[1][0] <= threshold:
            return False
    return bool(rank_merges(rows, centers, weights, 1, rng)[1][0] > threshold)


def compute_cancellation_ratio(solution: Solution, is_centered: bool) -> float:
    """Estimate the rows' squared norms, as the kernels see them, over their squared distances."""
    origin = solution.centers[solution.cluster_weights.argmax()] if is_centered else 0
    offsets = np.subtract(solution.centers, origin, dtype=np.float64)
    return float(np.einsum("i,ij,ij", solution.cluster_weights, offsets, offsets)) / solution.cost


def select_search_rows(
    rows: RowBlock, solution: Solution, size_factor: float, rng: np.random.Generator
) -> RowBlock:
    """Return `rows`, or a coreset of `size_factor` times the size that distinguishes optima."""
    size = _tuning.get_search_coreset_size(rows.n_samples, rows.n_features, len(solution.centers))
    size = int(size_factor * size)
    if rows.n_samples <= _tuning.MIN_SEARCH_CORESET_REDUCTION * size:
        return rows
    return build_coreset(rows, solution.centers, solution.labels, size, rng)[0]


def finalize_search(
    rows: RowBlock, candidate: Solution, incumbent: Solution, context: FitContext
) -> Solution:
    """Run Lloyd's algorithm on all rows from `candidate`, and return the better solution.

    The run stops early if a few iterations show that the gain held only for the coreset.
    """
    max_iter, tolerance = context.config.max_iter, context.tolerance
    state = create_lloyd_state(rows, candidate.centers, context.metric, _tuning.MOMENTUM_ITERATIONS)
    probe_iterations = min(_tuning.FINAL_PROBE_ITERATIONS, max_iter)
    solution = state.get_solution(run_lloyd(state, probe_iterations, tolerance))
    is_promising = solution.cost < incumbent.cost * (1 + _tuning.FINAL_PROBE_MARGIN)
    if solution.n_iter == probe_iterations < max_iter and is_promising:
        n_iter = probe_iterations + run_lloyd(
            state, max_iter - probe_iterations, tolerance, context
        )
        solution = state.get_solution(n_iter)
    context.report_solution("all rows", solution)
    return min(incumbent, solution, key=get_cost)
