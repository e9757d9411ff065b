"""The split-merge search for any `DistanceMetric` (after Fritzke 2020)."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import (
    apply_weights,
    assign_labels,
    assign_rows,
    compute_costs_to_point,
    group_rows,
    sum_by_cluster,
)
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._algorithms.sampling import sample_proportionally
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats


def split_clusters(rows: RowSource, centers: Floats, count: int, context: FitContext) -> Floats:
    """Return `centers` and `count` more, in the clusters of highest cost."""
    k, rng = len(centers), context.rng
    labels, costs, _ = assign_rows(rows, context.metric, centers)
    costs = apply_weights(costs, rows.sample_weight)
    noise = rng.uniform(_tuning.GENERIC_MIN_PRIORITY_FACTOR, 1, k)
    priorities = sum_by_cluster(labels, costs, k) * noise
    # A point between two rows may not be a valid center for a user's center function.
    if context.metric.has_custom_center or not priorities.any():
        return np.vstack([centers, rows.to_dense(sample_proportionally(costs, count, rng))])
    # In many dimensions a center on a row attracts no other row. One beside a center splits its
    # cluster.
    order = (-priorities).argsort(kind="stable")[: np.count_nonzero(priorities)]
    parents, groups = np.resize(order, count), group_rows(labels, k)
    indices = [groups[j][sample_proportionally(costs[groups[j]], 1, rng)] for j in parents]
    step = _tuning.GENERIC_SPLIT_STEP
    children = centers[parents] * (1 - step) + rows.to_dense(np.concatenate(indices)) * step
    return np.vstack([centers, children])


def _remove_centers(rows: RowSource, metric: DistanceMetric, centers: Floats, count: int) -> Floats:
    """Remove the `count` centers of least utility, but never a center and its nearest neighbor."""
    margins = np.empty(rows.n_samples)
    labels = assign_labels(rows, metric, centers, margins)
    utilities = sum_by_cluster(labels, apply_weights(margins, rows.sample_weight), len(centers))
    points = RowBlock(centers, None, rows.thread_pool)
    is_kept, is_frozen = np.ones(len(centers), bool), np.zeros(len(centers), bool)
    for j in np.argsort(utilities, kind="stable"):
        if count and not is_frozen[j]:
            is_kept[j], count = False, count - 1
            distances = compute_costs_to_point(points, metric, centers[j : j + 1])
            is_frozen[np.where(is_kept, distances, np.inf).argmin()] = True
    return centers[is_kept]


def run_split_merge(
    rows: RowSource, best: Solution, context: FitContext, max_no_improvement: int
) -> Solution:
    """Add centers, remove as many, and keep the result if it is better.

    A cycle that gains little halves the number of added centers. Once that is 1, such a cycle
    counts toward `max_no_improvement`.
    """
    metric, max_iter = context.metric, context.config.max_iter
    count = max(1, context.config.n_clusters // _tuning.GENERIC_CLUSTERS_PER_SPLIT)
    split_options = LloydOptions(min(max_iter, _tuning.GENERIC_SPLIT_MAX_ITER))
    no_improvement_count = 0
    while no_improvement_count < max_no_improvement and best.cost > 0:
        centers = split_clusters(rows, best.centers, count, context)
        centers = run_to_convergence(rows, centers, context, split_options).centers
        centers = _remove_centers(rows, metric, centers, count)
        trial = run_to_convergence(rows, centers, context, LloydOptions(max_iter))
        context.report_solution("split-merge cycle", trial)
        if not trial.cost < best.cost * (1 - _tuning.GENERIC_SIGNIFICANT_GAIN):
            no_improvement_count, count = no_improvement_count + (count == 1), max(1, count // 2)
        best = min(best, trial, key=get_cost)
    return best
