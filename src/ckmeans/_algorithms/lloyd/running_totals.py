"""Cluster totals by column, which follow the labels at a cost in proportion to their changes."""

import numpy as np

from ckmeans._algorithms.assignment import sum_by_column
from ckmeans._core.lloyd import MAX_CANCELLATION_RATIO
from ckmeans._core.masked import compute_masked_totals
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.row_block import RowSource
from ckmeans._types import Floats, Labels, Mask

_RECOMPUTATION_DIVISOR = 4  # summing all rows is faster once 1 / 4 of the labels have changed


class RunningTotals:
    """`totals` is updated in place. The arrays of labels are kept, so they must not change."""

    def __init__(self, rows: RowSource, labels: Labels, n_clusters: int, rescales: bool) -> None:
        self.rows, self.labels, self.rescales = rows, labels, rescales
        self.totals = sum_by_column(rows, labels, n_clusters, rescales)
        self._subtracted: Floats | None = None  # magnitudes, since `totals` was computed
        self._has_changed = np.ones(n_clusters, bool)

    def recompute_totals(self) -> None:
        """Remove the rounding errors of the incremental updates."""
        if self._subtracted is not None:
            self.totals[:] = sum_by_column(self.rows, self.labels, len(self.totals), self.rescales)
            self._subtracted = None

    def pop_changed(self) -> Mask:
        """Return which clusters have gained or lost a row since the last call."""
        has_changed, self._has_changed = self._has_changed, np.zeros(len(self.totals), bool)
        return has_changed

    def relabel_rows(self, labels: Labels) -> int:
        """Update the totals to `labels`, and return how many of them differ."""
        rows, previous_labels, totals, k = self.rows, self.labels, self.totals, len(self.totals)
        changed, self.labels = (labels != previous_labels).nonzero()[0], labels
        if not len(changed):
            return 0
        sources, targets = previous_labels.take(changed), labels.take(changed)
        self._has_changed[sources] = self._has_changed[targets] = True
        if self._subtracted is None:
            self._subtracted = np.zeros(totals.shape)
        if len(changed) * _RECOMPUTATION_DIVISOR > rows.n_samples:
            self.recompute_totals()
            return len(changed)
        for span in iter_spans(len(changed), rows.block_rows):
            weights = None if rows.sample_weight is None else rows.sample_weight.take(changed[span])
            block = rows.take_rows(changed[span], weights)
            removed = compute_masked_totals(block, sources[span], k, self.rescales)
            totals += compute_masked_totals(block, targets[span], k, self.rescales)
            totals -= removed
            self._subtracted += np.abs(removed)
        if self._has_cancellation(self._subtracted):
            self.recompute_totals()
        return len(changed)

    def _has_cancellation(self, subtracted: Floats) -> bool:
        """A subtracted row leaves a rounding error, which must be small beside what remains."""
        remaining, d = np.abs(self.totals), self.rows.n_features
        # A sum may be near 0 by chance, so it is compared with the cluster's largest.
        remaining[:, :d] = np.maximum.reduce(remaining[:, :d], axis=1, keepdims=True)
        return bool(np.count_nonzero(subtracted > MAX_CANCELLATION_RATIO * remaining))
