"""Lloyd's algorithm for rows on disk, where a bound on each row avoids reading it (Hamerly 2010).

bound_margins[i] <= (distance from row i to any other center) - (distance to its own center). It is
understated by more than the rounding of the reference loop, so while it is positive that loop gives
the same label. A row is *active* if its margin is not positive.
"""

from collections.abc import Iterator

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.lloyd.relocation import FarthestPoints, find_farthest_points
from ckmeans._algorithms.lloyd.sum_based import SumBasedLloyd
from ckmeans._algorithms.results import Solution
from ckmeans._core.lloyd import (
    MAX_CANCELLATION_RATIO,
    accumulate_cluster_sums,
    update_bound_margins,
)
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats, Indices, Labels

_SHIFT_ROUNDING = 1e-5  # covers the relative error of a shift between float32 centers
_DISTANCE_ROUNDING = 1e-8  # covers the relative error of a float64 distance
_UNDERFLOW_DISTANCE = 1e-152  # the square of a smaller distance may underflow


def compute_bound_decrements(shifts: Floats) -> Floats:
    """Return, for each cluster, how far a margin can fall when the centers move by `shifts`.

    A row's own center may have moved away by its shift, and any other come nearer by its own.
    """
    largest = shifts.argmax()
    decrements: Floats = shifts + shifts[largest]
    decrements[largest] = 0
    decrements[largest] = decrements[decrements.argmax()]  # the sum of the two largest shifts
    return decrements * (1 + _SHIFT_ROUNDING)


def iter_active_rows(
    rows: RowSource, labels: Labels, bound_margins: Floats, bound_decrements: Floats
) -> Iterator[tuple[Indices, RowBlock]]:
    """Decrease `bound_margins` in place, and read the active rows in blocks."""
    active, weights = (
        update_bound_margins(labels, bound_margins, bound_decrements),
        rows.sample_weight,
    )
    for span in iter_spans(len(active), rows.block_rows):
        indices = active[span]
        yield indices, rows.take_rows(indices, None if weights is None else weights[indices])


def _compute_bound_margins(block: RowBlock, centers: Floats, labels: Labels) -> Floats:
    if len(centers) == 1:
        return np.full(block.n_samples, np.inf)
    nearest, second_nearest = distances = np.empty((2, block.n_samples))
    block.compute_cluster_costs(centers, labels, nearest)
    block.compute_cluster_costs(centers, block.assign_labels(centers, labels), second_nearest)
    np.sqrt(distances, out=distances)
    second_nearest *= 1 - _DISTANCE_ROUNDING
    second_nearest -= nearest + _UNDERFLOW_DISTANCE
    return np.asarray(second_nearest)


def _are_margins_useful(
    block: RowBlock, centers: Floats, labels: Labels, bound_decrements: Floats
) -> bool:
    """Estimate from a sample whether margins would skip enough passes to justify their cost."""
    if block.n_samples < _tuning.MARGIN_PROBE_MIN_ROWS:
        return True
    indices = np.arange(0, block.n_samples, block.n_samples // _tuning.MARGIN_PROBE_SIZE)
    margins = _compute_bound_margins(block.take_rows(indices, None), centers, labels[indices])
    pass_counts = np.arange(1, _tuning.MARGIN_PROBE_PASSES + 1)
    skipped_reads = (margins > np.outer(pass_counts, bound_decrements[labels[indices]])).sum()
    return bool(skipped_reads > _tuning.MARGIN_COST_IN_READS * len(indices))


class OutOfCoreLloyd(SumBasedLloyd):
    """The sums are updated incrementally, so an iteration reads only the active rows."""

    def __init__(
        self, rows: RowSource, centers: Floats, spherical: bool, momentum_iterations: int = 0
    ) -> None:
        centers = centers.astype(rows.dtype)
        super().__init__(centers, rows.thread_pool, spherical, momentum_iterations)
        self.rows = rows
        self.labels = np.empty(rows.n_samples, np.int32)
        self._bound_margins = np.empty(rows.n_samples)
        # Of the rows subtracted from each sum since it was computed: weight, and weight times norm.
        self._subtracted: Floats | None = None
        for span, block in rows.iter_blocks():
            self.labels[span] = labels = block.assign_labels(centers)
            self._bound_margins[span] = _compute_bound_margins(block, centers, labels)
            accumulate_cluster_sums(block, labels, self.totals, 1)
        self._assigned_centers = centers.astype(np.float64)  # those that `labels` are exact for

    def assign_labels(self) -> int:
        centers = self.centers
        if np.array_equal(centers, self._assigned_centers):
            return 0
        shifts = np.linalg.norm(centers - self._assigned_centers, axis=1)
        decrements, margins = compute_bound_decrements(shifts), self._bound_margins
        changed_count, self._assigned_centers = 0, centers.astype(np.float64)
        for indices, block in iter_active_rows(self.rows, self.labels, margins, decrements):
            previous_labels, labels = self.labels[indices], block.assign_labels(centers)
            self.labels[indices] = labels
            if _are_margins_useful(block, centers, labels, decrements):  # else they stay active
                margins[indices] = _compute_bound_margins(block, centers, labels)
            if len(changed := np.flatnonzero(labels != previous_labels)):
                weights = None if block.sample_weight is None else block.sample_weight[changed]
                changed_rows = block.take_rows(changed, weights)
                self._transfer_rows(changed_rows, previous_labels[changed], labels[changed])
                changed_count += len(changed)
        # A subtracted row leaves a rounding error of its own magnitude, which must stay small
        # beside what remains in the sum.
        if self._subtracted is not None:
            remaining = self.totals[:, -1], np.abs(self.totals[:, :-1]).max(axis=1)
            if not (self._subtracted <= MAX_CANCELLATION_RATIO * np.array(remaining)).all():
                self._recompute_sums()
        return changed_count

    def _transfer_rows(self, block: RowBlock, previous_labels: Labels, labels: Labels) -> None:
        accumulate_cluster_sums(block, previous_labels, self.totals, -1)
        accumulate_cluster_sums(block, labels, self.totals, 1)
        origins = np.zeros(self.centers.shape)
        weights, squared_norms = block.compute_cluster_costs(origins, previous_labels)
        subtracted = np.array([weights, np.sqrt(weights) * np.sqrt(squared_norms)])
        self._subtracted = subtracted if self._subtracted is None else self._subtracted + subtracted

    def _recompute_sums(self) -> None:
        self.totals[:], self._subtracted = 0, None
        for span, block in self.rows.iter_blocks():
            accumulate_cluster_sums(block, self.labels[span], self.totals, 1)

    def update_centers(self, recompute_sums: bool) -> float:
        if recompute_sums and self._subtracted is not None:
            self._recompute_sums()
        return super().update_centers(recompute_sums)

    def find_farthest_points(self) -> FarthestPoints:
        costs = np.empty(self.rows.n_samples)
        self.rows.compute_cluster_costs(self.centers, self.labels, costs)
        return find_farthest_points(self.rows, self.labels, costs, len(self.centers))

    def get_solution(self, n_iter: int) -> Solution:
        weights, costs = self.rows.compute_cluster_costs(self.centers, self.labels)
        return Solution(self.centers, self.labels, weights, costs, n_iter)
