"""The search for dense rows that fit in cache, or whose microclusters do.

The core runs the split-merge cycles; see _core/training/annealing.pxi. This module chooses their
rows, and runs independent searches in parallel. How many does not depend on the thread count.
"""

import math
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._algorithms.search.microclusters import build_microclusters
from ckmeans._algorithms.search.operators import bisect_centers
from ckmeans._algorithms.search.stages import (
    compute_cancellation_ratio,
    finalize_search,
    is_well_separated,
)
from ckmeans._core.training import anneal_clusters
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Indices


class _Task(NamedTuple):
    """The arguments of `anneal_clusters`, except the random seed."""

    rows: RowBlock
    start: Solution
    cycle_budget: float
    max_no_improvement: int
    min_gain: float = _tuning.MIN_ANNEALING_PROGRESS
    is_global: bool = True


def _get_expected_iterations(solution: Solution) -> float:
    """An `n_iter` of 0 marks a start that has not converged."""
    return solution.n_iter or math.inf


def prefers_annealing(rows: RowBlock, solution: Solution, context: FitContext) -> bool:
    """Return whether the search is accurate near `solution`, and can afford a few cycles."""
    n, d, k = rows.n_samples, rows.n_features, len(solution.centers)
    n_iter = _get_expected_iterations(solution)
    if rows.is_sparse or not _tuning.can_afford_annealing(n, d, k, n_iter):
        return False
    # It moves centers to the means, which are near the sphere only if the clusters are tight.
    max_cost = _tuning.MAX_SPHERICAL_ANNEALING_COST
    if context.metric.is_spherical and solution.cost > max_cost * solution.cluster_weights.sum():
        return False
    return compute_cancellation_ratio(solution, True) < _tuning.MAX_ANNEALING_CANCELLATION_RATIO


def _run_tasks(tasks: list[_Task], rng: np.random.Generator) -> list[tuple[Solution, float]]:
    """Return each task's solution, and what is left of its budget."""
    seeds, results = rng.bit_generator.random_raw(len(tasks)).tolist(), {}

    def run_task(index: int) -> None:
        centers, labels, weights, costs, budget = anneal_clusters(*tasks[index], seeds[index])
        results[index] = Solution(centers, labels, weights, costs, 0), budget

    rows, start = tasks[0][:2]
    task_bytes = _tuning.estimate_annealing_bytes(
        rows.n_samples, rows.n_features, len(start.centers)
    )
    thread_pool = rows.thread_pool.limit_workers(task_bytes, 0)
    thread_pool.run_tasks(run_task, len(tasks), sum(task.cycle_budget for task in tasks))
    return [results[index] for index in range(len(tasks))]


def _anneal_all_clusters(
    rows: RowBlock, start: Solution, cycle_budget: float, scale: int, rng: np.random.Generator
) -> Solution:
    """Return the best of a few independent searches."""
    k = len(start.centers)
    count = _tuning.count_annealing_chains(rows.n_samples, rows.n_features, k, cycle_budget)
    max_no_improvement = scale * _tuning.get_annealing_max_no_improvement(k) // count + 1
    task = _Task(rows, start, cycle_budget / count, max_no_improvement)
    return min((solution for solution, _ in _run_tasks([task] * count, rng)), key=get_cost)


def _group_clusters(
    rows: RowBlock, centers: Floats, clusters: Indices, rng: np.random.Generator
) -> list[Indices]:
    """Divide `clusters` at random into groups of neighbors."""
    if len(clusters) <= _tuning.MAX_ANNEALING_GROUP_SIZE:
        return [clusters]
    first, second = bisect_centers(rows, centers[clusters], rng)
    return [
        *_group_clusters(rows, centers, clusters[first], rng),
        *_group_clusters(rows, centers, clusters[second], rng),
    ]


def _anneal_groups(
    rows: RowBlock, best: Solution, cycle_budget: float, rng: np.random.Generator
) -> Solution:
    """Search each group of clusters on its own rows (Taillard and Voss 2002). Overwrites `best`.

    Its cycles cost less for each row, and one group's loss does not cancel another's gain.
    """
    k, tasks, targets = len(best.centers), [], []
    for group in _group_clusters(rows, best.centers, np.arange(k), rng):
        positions = np.full(k, -1, np.int32)
        positions[group] = np.arange(len(group))
        labels = positions.take(best.labels)
        indices = np.flatnonzero(labels >= 0)
        weights, costs = best.cluster_weights[group], best.cluster_costs[group]
        start = Solution(best.centers[group], labels[indices], weights, costs, 0)
        if start.cost > 0:
            row_weights = None if rows.sample_weight is None else rows.sample_weight[indices]
            block, fraction = rows.take_rows(indices, row_weights), len(indices) / rows.n_samples
            tasks.append(_Task(block, start, fraction * cycle_budget, len(group), is_global=False))
            targets.append((group, indices))
    parts = _run_tasks(tasks, rng) if tasks else []
    for (group, indices), (part, _) in zip(targets, parts, strict=True):
        best.centers[group], best.labels[indices] = part.centers, group[part.labels]
        best.cluster_weights[group] = part.cluster_weights
        best.cluster_costs[group] = part.cluster_costs
    return Solution(best.centers, best.labels, best.cluster_weights, best.cluster_costs, 0)


def _anneal_many_clusters(
    rows: RowBlock, start: Solution, budget: float, scale: int, rng: np.random.Generator
) -> Solution:
    """Move centers between regions for as long as that gains much, and then search in groups."""
    task = _Task(rows, start, budget, 1, _tuning.FREE_CYCLE_GAIN)
    [(best, budget)] = _run_tasks([task], rng)
    if is_well_separated(rows, best, rng):
        return best
    if scale > 1 and best.cost > 0:  # only cycles on all clusters change each region's share
        global_budget = budget * _tuning.GLOBAL_ANNEALING_FRACTION
        best = _anneal_all_clusters(rows, best, global_budget, 1, rng)
        budget -= global_budget
    count = _tuning.count_group_rounds(rows.n_samples, rows.n_features, budget, scale)
    for _ in range(count):
        best = _anneal_groups(rows, best, budget / count, rng)
    return best


def anneal_centers(
    rows: RowBlock, start: Solution, context: FitContext, budget_factor: int = 1
) -> Solution:
    """Return the best solution found, for `rows` or for their microclusters.

    Its centers are means, which a spherical metric has yet to normalize.
    """
    (k, d), n, rng, dtype = start.centers.shape, rows.n_samples, context.rng, rows.dtype
    n_iter = _get_expected_iterations(start) if budget_factor == 1 else math.inf
    cycle_budget = budget_factor * _tuning.get_annealing_budget(context.n_samples, d, k, n_iter)
    scale = _tuning.get_annealing_scale(n, d, k, cycle_budget, budget_factor)
    if (count := _tuning.get_microcluster_count(n, d, k, scale)) < n:
        rows, start = build_microclusters(rows, start, count, math.sqrt(scale), rng)
    if start.cost == 0:
        return start
    if k <= _tuning.MAX_ANNEALING_GROUP_SIZE:
        best = _anneal_all_clusters(rows, start, cycle_budget, scale, rng)
    else:
        best = _anneal_many_clusters(rows, start, cycle_budget, scale, rng)
    context.report_solution("split-merge cycles", best)
    best.centers = best.centers.astype(dtype, copy=False)
    return best


def run_annealing(
    rows: RowBlock, solution: Solution, context: FitContext, budget_factor: int = 1
) -> Solution:
    """Return an exact solution no worse than `solution`. `budget_factor` lengthens the search."""
    may_skip = budget_factor == 1
    if solution.cost == 0 or (may_skip and is_well_separated(rows, solution, context.rng)):
        return solution
    best = anneal_centers(rows, solution, context, budget_factor)
    is_comparable = len(best.labels) == rows.n_samples
    if is_comparable and best.cost >= solution.cost * (1 - _tuning.MIN_ANNEALING_GAIN):
        return solution
    return finalize_search(rows, best, solution, context)
