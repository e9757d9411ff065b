"""The update step for the Lloyd states that compute the cluster sums block by block."""

from abc import ABC, abstractmethod

import numpy as np

from ckmeans._algorithms.lloyd.relocation import FarthestPoints, relocate_empty_clusters
from ckmeans._core.lloyd import CenterUpdater
from ckmeans._core.system import ThreadPool
from ckmeans._types import Floats, Mask


def divide_by_column(sums: Floats, weights: Floats, defaults: Floats) -> Floats:
    """Return the means. A cluster with no value in a column gets the mean of all clusters there."""
    if np.count_nonzero(weights) == weights.size:
        return sums / weights
    total_weights, means = weights.sum(axis=0), defaults.astype(np.float64)
    np.divide(sums.sum(axis=0), total_weights, out=means, where=total_weights > 0)
    return np.asarray(np.divide(sums, weights, out=means, where=weights > 0))


class SumBasedLloyd(ABC):
    """`assign_labels` maintains `totals`: each cluster's sum, with its weight in one more column.

    With `by_column`, the weight that each column's sum covers comes between the two. The core
    converts the totals to centers, exactly as it does its own sums.
    """

    def __init__(
        self,
        centers: Floats,
        thread_pool: ThreadPool,
        spherical: bool,
        momentum_iterations: int,
        by_column: bool = False,
    ) -> None:
        self.centers, self.by_column = centers.copy(), by_column
        self.totals: Floats = np.zeros((len(centers), (1 + by_column) * centers.shape[1] + 1))
        self._previous_totals = self.totals.copy()  # those of the last update
        self._updater = CenterUpdater(centers, thread_pool, spherical, momentum_iterations)

    @abstractmethod
    def assign_labels(self) -> int: ...

    @abstractmethod
    def find_farthest_points(self) -> FarthestPoints: ...

    def get_cluster_weights(self) -> Floats:
        return self.totals[:, -1]

    def relocate_empty_clusters(self) -> bool:
        return relocate_empty_clusters(self)

    def _compute_means(self, columns: slice) -> Floats:
        """Return totals of weight 1 or 0: the means in `columns`, and the centers in the others."""
        totals, d = self.totals, self.centers.shape[1]
        means = np.empty((len(totals), d + 1))
        means[:, :d], means[:, d] = self.centers, totals[:, -1] > 0
        sums, weights = totals[:, :d][:, columns], totals[:, d:-1][:, columns]
        means[:, columns] = divide_by_column(sums, weights, self.centers[:, columns])
        return means

    def _move_centers(self, totals: Floats, has_changed: Mask, skip_momentum: bool) -> float:
        self._updater.set_centers(self.centers)  # relocation may have moved some
        squared_shifts = self._updater.update_centers(totals, has_changed, skip_momentum)
        self.centers = self._updater.centers
        return squared_shifts

    def update_centers(self, recompute_sums: bool) -> float:
        has_changed = (self.totals != self._previous_totals).any(axis=1)
        self._previous_totals = totals = self.totals.copy()
        if self.by_column:
            totals = self._compute_means(slice(self.centers.shape[1]))
        return self._move_centers(totals, has_changed, recompute_sums)
