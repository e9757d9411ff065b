"""Lloyd's algorithm: one loop, over a state that depends on the storage and the metric."""

from typing import NamedTuple, Protocol

import numpy as np

from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.lloyd.distributed import DistributedLloyd, SampledRows
from ckmeans._algorithms.lloyd.generic import GenericLloyd
from ckmeans._algorithms.lloyd.out_of_core import OutOfCoreLloyd
from ckmeans._algorithms.lloyd.relocation import (
    FarthestPoints,
    find_farthest_points,
    relocate_empty_clusters,
)
from ckmeans._algorithms.results import Solution
from ckmeans._core.lloyd import NativeLloyd
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.masked import MaskedMetric
from ckmeans._types import Floats, Labels
lazy from ckmeans._algorithms.lloyd.masked import MaskedLloyd

_MAX_ROUNDING_FACTOR = 1 + 1e-6  # between two ways to compute a squared distance in float64


class LloydState(Protocol):
    """Centers, and labels for them. A new state has already assigned its first labels."""

    def assign_labels(self) -> int:
        """Assign the rows to the current centers. Return 0 if and only if no label changed."""

    def update_centers(self, recompute_sums: bool) -> float:
        """Move the centers, and return the sum of their squared shifts.

        With `recompute_sums` they depend only on the labels, up to the rounding of one sum.
        """

    def relocate_empty_clusters(self) -> bool:
        """Give every empty cluster a row. Return False if there are too few distinct rows."""

    def get_solution(self, n_iter: int) -> Solution: ...
    @property
    def centers(self) -> Floats: ...


class LloydOptions(NamedTuple):
    max_iter: int
    momentum_iterations: int = 0  # the first updates, which extrapolate beyond the means


class InMemoryLloyd(NativeLloyd):
    """The core's state, for a `RowBlock` under a squared Euclidean cost."""

    def get_solution(self, n_iter: int) -> Solution:
        cluster_weights, cluster_costs = self.compute_cluster_costs()
        return Solution(self.centers, self.labels, cluster_weights, cluster_costs, n_iter)


def create_lloyd_state(
    rows: RowSource | SampledRows,
    centers: Floats,
    metric: DistanceMetric,
    momentum_iterations: int = 0,
) -> LloydState:
    """Return the implementation that suits `rows` and `metric`."""
    if isinstance(rows, SampledRows):
        return DistributedLloyd(rows, centers, metric, momentum_iterations)
    if isinstance(metric, MaskedMetric):
        return MaskedLloyd(rows, centers, metric, momentum_iterations)
    if not metric.is_squared_euclidean:
        return GenericLloyd(rows, centers, metric)
    if isinstance(rows, RowBlock):
        return InMemoryLloyd(rows, centers, metric.is_spherical, momentum_iterations)
    return OutOfCoreLloyd(rows, centers, metric.is_spherical, momentum_iterations)


def run_lloyd(
    state: LloydState, max_iter: int, tolerance: float, context: FitContext | None = None
) -> int:
    """Iterate until the squared shifts sum to at most `tolerance`. Return the iteration count.

    The labels end exact for the final centers, and no cluster ends empty unless there are too few
    distinct rows. `context` receives the progress. The core has the same loop, without the GIL.
    """
    if not state.relocate_empty_clusters():
        return 1
    for iteration in range(1, max_iter + 1):
        is_last = iteration == max_iter
        has_converged = state.update_centers(recompute_sums=is_last) <= tolerance
        if has_converged and not is_last:
            state.update_centers(recompute_sums=True)
        changed_count = state.assign_labels()
        if not state.relocate_empty_clusters():
            break
        if has_converged and (tolerance > 0 or not changed_count):
            break
        if context and context.config.progress:
            context.report_step("iteration", iteration, lambda: state.get_solution(0).cost)
    return iteration


def run_to_convergence(
    rows: RowSource | SampledRows,
    centers: Floats,
    context: FitContext,
    options: LloydOptions,
    tolerance: float | None = None,
) -> Solution:
    """Run Lloyd's algorithm from `centers`. The default `tolerance` is that of `context`."""
    state = create_lloyd_state(rows, centers, context.metric, options.momentum_iterations)
    tolerance = context.tolerance if tolerance is None else tolerance
    return state.get_solution(run_lloyd(state, options.max_iter, tolerance, context))


class _IncrementalAssignment:
    """Lets `relocate_empty_clusters` move centers without another pass over all of them."""

    def __init__(self, rows: RowBlock, centers: Floats, labels: Labels) -> None:
        self.rows, self.centers, self.labels = rows, centers.copy(), labels

    def get_cluster_weights(self) -> Floats:
        self.costs = np.empty(self.rows.n_samples)
        weights = self.rows.compute_cluster_costs(self.centers, self.labels, self.costs)[0]
        self.is_empty = weights == 0
        return np.asarray(weights)

    def find_farthest_points(self) -> FarthestPoints:
        return find_farthest_points(self.rows, self.labels, self.costs, len(self.centers))

    def assign_labels(self) -> int:
        """Search all centers only for the rows that the moved ones could gain or lose."""
        rows, moved = self.rows, self.centers[self.is_empty]
        costs = np.empty(rows.n_samples)
        rows.compute_cluster_costs(moved, rows.assign_labels(moved), costs)
        is_affected = costs <= self.costs * _MAX_ROUNDING_FACTOR
        indices = np.flatnonzero(is_affected | self.is_empty[self.labels])
        # In parts of about an eighth of the rows at most, which bounds the copy.
        for part in np.array_split(indices, 1 + 8 * len(indices) // (rows.n_samples + 8)):
            self.labels[part] = rows.take_rows(part, None).assign_labels(self.centers)
        return len(indices)


def evaluate_centers(
    rows: RowBlock, centers: Floats, n_iter: int, squared_distances: Floats | None = None
) -> Solution:
    """Return the exact solution for `centers`, of which only those of empty clusters move.

    The cost must be squared Euclidean. `squared_distances` receives that of each row.
    """
    labels = rows.assign_labels(centers)
    weights, costs = rows.compute_cluster_costs(centers, labels, squared_distances)
    if not weights.all():
        relocate_empty_clusters(state := _IncrementalAssignment(rows, centers, labels))
        centers = state.centers
        weights, costs = rows.compute_cluster_costs(centers, labels, squared_distances)
    return Solution(centers, labels, weights, costs, n_iter)
