"""Lloyd's algorithm for rows with missing cells or categories."""

import numpy as np

from ckmeans._algorithms.assignment import assign_labels, compute_costs
from ckmeans._algorithms.lloyd.generic import reassign_labels
from ckmeans._algorithms.lloyd.relocation import FarthestPoints, find_farthest_points
from ckmeans._algorithms.lloyd.running_totals import RunningTotals
from ckmeans._algorithms.lloyd.sum_based import SumBasedLloyd
from ckmeans._algorithms.results import Solution
from ckmeans._core.masked import update_modes
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._metrics.masked import MaskedMetric
from ckmeans._types import Floats


class MaskedLloyd(SumBasedLloyd):
    """Hamerly's bounds skip most rows, and the sums are updated incrementally."""

    def __init__(
        self, rows: RowSource, centers: Floats, metric: MaskedMetric, momentum_iterations: int = 0
    ) -> None:
        centers = centers.astype(rows.dtype)
        super().__init__(centers, rows.thread_pool, False, momentum_iterations, by_column=True)
        self.rows, self.metric = rows, metric
        self._bound_margins = np.empty(rows.n_samples)
        self.labels = assign_labels(rows, metric, centers, self._bound_margins)
        self._assigned_centers = centers  # those that `labels` are exact for
        self._running = RunningTotals(rows, self.labels, len(centers), metric.cost.rescales)
        self.totals = self._running.totals

    def assign_labels(self) -> int:
        if not np.count_nonzero(self.centers != self._assigned_centers):
            return 0
        self.labels = reassign_labels(
            self.rows,
            self.metric,
            self.centers,
            self._assigned_centers,
            self.labels,
            self._bound_margins,
        )
        self._assigned_centers = self.centers.copy()
        return self._running.relabel_rows(self.labels)

    def update_centers(self, recompute_sums: bool) -> float:
        if recompute_sums:
            self._running.recompute_totals()
        cardinalities = self.metric.cost.cardinalities
        if not cardinalities:
            return super().update_centers(recompute_sums)
        assert isinstance(self.rows, RowBlock)
        previous_centers, first = self.centers, self.rows.n_features - len(cardinalities)
        modes, is_outdated = previous_centers[:, first:].copy(), self._running.pop_changed()
        update_modes(self.rows, self.labels, cardinalities, is_outdated, modes)
        # The update sees constant codes, and the modes then replace them.
        self._move_centers(self._compute_means(slice(first)), is_outdated, recompute_sums)
        self.centers[:, first:] = modes
        return float(np.square(self.metric.compute_shifts(self.centers, previous_centers)).sum())

    def find_farthest_points(self) -> FarthestPoints:
        costs = compute_costs(self.rows, self.metric, self.centers, self.labels)
        return find_farthest_points(self.rows, self.labels, costs, len(self.centers))

    def get_solution(self, n_iter: int) -> Solution:
        weights, costs = self.rows.compute_cluster_costs(self.centers, self.labels)
        return Solution(self.centers, self.labels, weights, costs, n_iter)
