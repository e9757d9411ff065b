"""Lloyd's algorithm for any `DistanceMetric`. It needs only distances and a center function."""

from functools import partial

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import (
    apply_weights,
    assign_labels,
    compute_costs,
    group_rows,
    sum_by_cluster,
)
from ckmeans._algorithms.lloyd.out_of_core import compute_bound_decrements, iter_active_rows
from ckmeans._algorithms.lloyd.relocation import (
    FarthestPoints,
    find_farthest_points,
    relocate_empty_clusters,
    sum_squared_shifts,
)
from ckmeans._algorithms.results import Solution
from ckmeans._core.system import ThreadPool
from ckmeans._data.row_block import GroupBatch, RowBlock, RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.center_functions import estimate_scratch_bytes
from ckmeans._types import Floats, Indices, Labels


def reassign_labels(
    rows: RowSource,
    metric: DistanceMetric,
    centers: Floats,
    previous_centers: Floats,
    labels: Labels,
    margins: Floats,
) -> Labels:
    """Return new labels, given those for `previous_centers`, and update the bound `margins`."""
    with np.errstate(over="ignore"):
        shifts = metric.compute_shifts(centers, previous_centers)
        decrements = None if shifts is None else compute_bound_decrements(shifts)
    if decrements is None:
        return assign_labels(rows, metric, centers)
    if isinstance(rows, RowBlock):
        return metric.reassign_labels(rows, centers, decrements, labels, margins)
    labels = labels.copy()
    for indices, block in iter_active_rows(rows, labels, margins, decrements):
        block_margins = np.empty(block.n_samples)
        labels[indices] = metric.assign_labels(block, centers, block_margins)
        margins[indices] = block_margins
    return labels


class GenericLloyd:
    """Where the metric allows, it skips rows by the bounds of `out_of_core.py`."""

    def __init__(self, rows: RowSource, centers: Floats, metric: DistanceMetric) -> None:
        self.rows, self.centers, self.metric = rows, centers.copy(), metric
        self._bound_margins = np.empty(rows.n_samples)
        self.labels = assign_labels(rows, metric, centers, self._bound_margins)
        self._assigned_centers = centers  # those that `labels` are exact for
        self._needs_update = np.ones(len(centers), bool)  # its rows changed since the last update

    def assign_labels(self) -> int:
        if np.array_equal(self.centers, self._assigned_centers):
            return 0
        labels = reassign_labels(
            self.rows,
            self.metric,
            self.centers,
            self._assigned_centers,
            self.labels,
            self._bound_margins,
        )
        changed = np.flatnonzero(labels != self.labels)
        self._needs_update[labels[changed]] = self._needs_update[self.labels[changed]] = True
        self.labels, self._assigned_centers = labels, self.centers.copy()
        return len(changed)

    def _group_outdated_clusters(self) -> dict[int, Indices]:
        """Return the rows of positive weight of each nonempty cluster that needs an update."""
        weights, groups = self.rows.sample_weight, {}
        for cluster, members in enumerate(group_rows(self.labels, len(self.centers))):
            if self._needs_update[cluster]:
                groups[cluster] = members if weights is None else members[weights[members] > 0]
        return {cluster: members for cluster, members in groups.items() if len(members)}

    def update_centers(self, recompute_sums: bool) -> float:
        if not self._needs_update.any():
            return 0
        rows, metric, centers = self.rows, self.metric, self.centers.copy()
        groups = self._group_outdated_clusters()

        def update_center(batch: GroupBatch, task: int) -> None:
            cluster, positions = batch.groups[task]
            weights = None if rows.sample_weight is None else rows.sample_weight[groups[cluster]]
            weights = None if weights is None or weights.min() == weights.max() else weights
            centers[cluster, batch.columns] = metric.compute_center(
                batch.values, positions, weights
            )

        is_small = rows.size < _tuning.MIN_PARALLEL_CLUSTER_VALUES * len(centers)
        thread_pool = ThreadPool(1) if metric.has_custom_center or is_small else rows.thread_pool
        for batch in rows.iter_groups(groups, whole_rows=metric.has_custom_center):
            max_row_count = max((len(positions) for _, positions in batch.groups), default=0)
            worker_bytes = estimate_scratch_bytes(batch.values, max_row_count)
            # These metrics keep no quantized rows or group bounds, which leaves half of the input.
            batch_pool = thread_pool.limit_workers(worker_bytes, batch.values.nbytes // 2)
            cycles = _tuning.CENTER_FUNCTION_CYCLES * batch.values.size
            batch_pool.run_tasks(partial(update_center, batch), len(batch.groups), cycles)
            del batch  # frees it before the next one is read
        self._needs_update[:] = False
        squared_shifts, self.centers = sum_squared_shifts(centers, self.centers), centers
        return squared_shifts

    def _compute_costs(self) -> Floats:
        return compute_costs(self.rows, self.metric, self.centers, self.labels)

    def get_cluster_weights(self) -> Floats:
        return sum_by_cluster(self.labels, self.rows.sample_weight, len(self.centers))

    def find_farthest_points(self) -> FarthestPoints:
        return find_farthest_points(
            self.rows, self.labels, self._compute_costs(), len(self.centers)
        )

    def relocate_empty_clusters(self) -> bool:
        return relocate_empty_clusters(self)

    def get_solution(self, n_iter: int) -> Solution:
        costs = apply_weights(self._compute_costs(), self.rows.sample_weight)
        cluster_costs = sum_by_cluster(self.labels, costs, len(self.centers))
        return Solution(
            self.centers, self.labels, self.get_cluster_weights(), cluster_costs, n_iter
        )
