"""The interface of a distance metric: geometry only, on blocks of rows in memory.

A metric works on *embedded* rows and centers, such as the unit vectors of coordinates. A row's
*cost* is its term in the sum that a fit minimizes, and its *distance* is what users see. Each is an
increasing function of the other.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ckmeans import _tuning
from ckmeans._core.system import ThreadPool, run_in_blocks
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.row_block import RowBlock
from ckmeans._metrics.center_functions import compute_mean
from ckmeans._types import Floats, FloatType, Indices, Labels


class DistanceMetric(ABC):
    """The defaults describe a norm of the rows as they are, whose cost is the distance."""

    name: str
    inertia_scale = 1.0  # the inertia of a cost of 1
    required_dtype: FloatType | None = None  # of the rows; None keeps their compute dtype
    resolution = 0.0  # the largest distance by which `restore_centers` can move a center

    is_squared_euclidean = False  # costs are squared distances between embedded rows
    is_spherical = False  # embedded rows and centers have norm 1
    is_norm_induced = True  # so the triangle inequality and Jensen's inequality hold
    is_thread_safe = True  # false for a Python function, which is also slow
    has_euclidean_distance = False  # the rows are not embedded, and distances are Euclidean
    has_quadratic_distance = False  # distances are proportional to squared Euclidean costs
    has_distance_sum_kernel = False  # `sum_distances` is native, and accepts `other_sums`
    has_mean_centers = True
    has_custom_center = False  # a user's function, which must see only the user's rows and weights
    allows_missing = False  # NaN is a missing cell, and a row with no value gets label -1
    needs_embedding = False  # `embed_rows` must be called
    supports_sparse = False

    def embed_rows(self, block: RowBlock, parameter_name: str = "X") -> RowBlock:
        """Return the embedded rows. They may overwrite the values if `block.owns_values`."""
        return block

    def embed_centers(self, centers: Floats) -> Floats:
        """Return the embedding of fitted centers. It is `centers` itself if they are the same."""
        return centers

    def restore_centers(self, centers: Floats) -> Floats:
        """Return the inverse of `embed_centers`."""
        return centers

    def import_centers(self, centers: Any, parameter_name: str) -> Any:
        """Return the inverse of `export_centers`, for centers that have not been validated."""
        return centers

    def export_centers(self, centers: Floats) -> Any:
        """Return a copy of restored centers, as `cluster_centers_` holds them."""
        return centers.copy()

    def normalize_centers(
        self, centers: Floats, allow_zero: bool = False, parameter_name: str = "cluster_centers_"
    ) -> Floats:
        """Return user-assigned centers in the form that a fit gives them."""
        return centers

    @abstractmethod
    def assign_labels(
        self, block: RowBlock, centers: Floats, bound_margins: Floats | None = None
    ) -> Labels:
        """Return each row's nearest center.

        Unless `is_squared_euclidean`, `bound_margins` receives how much farther the next one is.
        """

    def reassign_labels(
        self,
        block: RowBlock,
        centers: Floats,
        bound_decrements: Floats,
        labels: Labels,
        bound_margins: Floats,
    ) -> Labels:
        """Return `assign_labels`. The previous labels and margins may be used to skip rows."""
        return self.assign_labels(block, centers, bound_margins)

    def compute_shifts(self, centers: Floats, previous_centers: Floats) -> Floats | None:
        """Return the distance that each center has moved, or None if bounds do not apply."""
        return None

    @abstractmethod
    def compute_costs(self, block: RowBlock, centers: Floats, labels: Labels) -> Floats:
        """Return each row's cost at the center `labels[row]`."""

    def convert_costs_to_distances(self, costs: Floats) -> Floats:
        return costs

    def convert_distances_to_costs(self, distances: Floats) -> Floats:
        return distances

    @abstractmethod
    def compute_pairwise_distances(self, block: RowBlock, centers: Floats) -> Floats:
        """Return the distance from each row to each center, in the dtype of `block`."""

    def sum_distances(
        self, block: RowBlock, indices: Indices, others: RowBlock, other_sums: Floats | None = None
    ) -> Floats:
        """Return, for each row of `indices`, the sum of its distances from all `others`.

        The same distances, summed for each of `others`, are added to `other_sums`.
        """
        sums = np.zeros(len(indices))

        def sum_rows(start: int, stop: int) -> None:
            rows = RowBlock(block.values[indices[start:stop]], None, ThreadPool(1))
            for span in iter_spans(others.n_samples, _tuning.DISTANCE_SUM_COLUMNS):
                distances = self.compute_pairwise_distances(rows, others.values[span])
                sums[start:stop] += distances.sum(axis=1)

        thread_pool = block.thread_pool if self.is_thread_safe else ThreadPool(1)
        row_cycles = _tuning.GENERIC_DISTANCE_CYCLES * others.n_samples
        run_in_blocks(thread_pool, len(indices), row_cycles, sum_rows)
        return sums

    def compute_center(self, values: Floats, indices: Indices, weights: Floats | None) -> Floats:
        """Return the center of `values[indices]`. It is unused if `is_squared_euclidean`."""
        return compute_mean(values, indices, weights)
