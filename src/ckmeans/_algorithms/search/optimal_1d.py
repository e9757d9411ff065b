"""Optimal k-means for one column, where the clusters are segments of the sorted values."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._core.training import (
    compute_prefix_sums,
    compute_segment_means,
    compute_segment_sums,
    find_optimal_breakpoints,
)
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Indices


def _find_distinct_values(rows: RowBlock) -> tuple[Floats, Floats]:
    """Return the distinct values of positive weight, in ascending order, and their weights."""
    values = (rows.to_dense(np.arange(rows.n_samples)) if rows.is_sparse else rows.values)[:, 0]
    if rows.sample_weight is None:
        values, counts = np.unique(values, return_counts=True)
        return values, counts.astype(np.float64)
    values, inverse_indices = np.unique(values, return_inverse=True)
    weights = np.bincount(inverse_indices, rows.sample_weight).astype(np.float64, copy=False)
    del inverse_indices
    return values[weights > 0], weights[weights > 0]


def _merge_indices(*parts: Indices) -> Indices:
    """Return the sorted union. `numpy.unique` would hash, which takes several times as long."""
    ordered: Indices = np.sort(np.concatenate(parts, axis=None))
    return ordered.compress(np.append(True, ordered[1:] > ordered[:-1]))


def _build_grid(densities: Floats, size: int) -> Indices:
    """Return `size` breakpoints, uniform in the density of the optimal centers."""
    roots = np.exp(np.log(densities) / 3)  # `numpy.cbrt` is often not vectorized
    spacing = compute_prefix_sums(roots.astype(np.float64))
    return np.asarray(spacing.searchsorted(np.linspace(0, spacing[-1], size)))


def _refine_grid(prefix_sums: Floats, prefix_weights: Floats, grid: Indices, k: int) -> Indices:
    """Return the best breakpoints on `grid`, and then on ever finer grids around them."""
    value_count, radius = len(prefix_sums) - 1, _tuning.GRID_REFINEMENT_RADIUS
    step_count = 2 * radius << _tuning.GRID_REFINEMENT_BITS
    for _ in range(value_count.bit_length() // _tuning.GRID_REFINEMENT_BITS - 1):
        selected = find_optimal_breakpoints(prefix_sums[grid], prefix_weights[grid], k)
        breakpoints = grid[selected]
        low, high = (grid.take(selected + offset, mode="clip") for offset in (-radius, radius))
        finer = low + (high - low) * np.arange(step_count + 1)[:, None] // step_count
        grid = _merge_indices(finer, breakpoints)
    return breakpoints


def find_optimal_centers(rows: RowBlock, centers: Floats, cost: float, is_exact: bool) -> Floats:
    """Return the optimal centers, given any that leave no cluster empty, and their positive cost.

    Unless `is_exact`, many distinct values are solved on a grid that is refined near the result.
    """
    values, weights = _find_distinct_values(rows)
    values, k, n = values.astype(np.float64, copy=False), len(centers), len(values)
    prefix_sums, prefix_weights, densities = compute_segment_sums(values, weights, cost)
    grid_size = _tuning.get_grid_size(k)
    if is_exact or n < _tuning.MIN_GRID_REDUCTION * grid_size:
        del densities  # for the memory bound
        breakpoints = find_optimal_breakpoints(prefix_sums, prefix_weights, k)
    else:  # the grid includes the given solution, so the result is no worse
        ordered = np.sort(centers[:, 0]).astype(np.float64)
        given = values.searchsorted(ordered[:-1] / 2 + ordered[1:] / 2)
        grid = _merge_indices(_build_grid(densities, grid_size), given, np.array([0, n]))
        breakpoints = _refine_grid(prefix_sums, prefix_weights, grid, k).astype(np.int32)
    return compute_segment_means(values, weights, breakpoints).astype(rows.dtype)[:, None]


def solve_optimally(
    rows: RowBlock, solution: Solution, context: FitContext, is_exact: bool
) -> Solution:
    """Return the optimum as an exact solution, or `solution` if that is no worse."""
    centers = find_optimal_centers(rows, solution.centers, solution.cost, is_exact)
    options = LloydOptions(context.config.max_iter)
    optimum = run_to_convergence(rows, centers, context, options)
    context.report_solution("one column", optimum)
    return min(solution, optimum, key=get_cost)
