"""The optimal assignment of rows to fixed centers under size limits, and its dual prices.

Each row minimizes its squared distance minus the cluster's price (Aurenhammer, Hoffmann and Aronov
1998). With weights the linear program may split up to about k rows, which are rounded at the end.
"""

import numpy as np

from ckmeans._algorithms.assignment import sum_by_cluster
from ckmeans._algorithms.limits import SizeLimits
from ckmeans._algorithms.rounding import round_split_rows
from ckmeans._core.data import OutOfRangeError
from ckmeans._core.masked import MaskedCenters
from ckmeans._core.transport import TransportSolver
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Indices, Labels

_WEIGHT_ROUNDING = 1e-12  # of the total weight: an excess that needs no correction
_SAMPLE_DIVISOR = 8  # without prices, those for a sample of this fraction are found first
_MIN_SAMPLE_ROWS_PER_CLUSTER = 100
_FIRST_CHANGE_FRACTION = 0.1  # of the first change in prices, that the second is expected to be
_THRESHOLD_FLOOR = 1e-4  # of the range of the prices
_CENTERING_SWEEPS = 24
_MAX_CENTERING_WORK = 1 << 26  # in pairs of clusters


def _estimate_prices(rows: RowBlock, centers: Floats, limits: SizeLimits) -> Floats | None:
    """Return the prices for a sample of the rows, if they are many."""
    count, weights = rows.n_samples // _SAMPLE_DIVISOR, rows.reported_weight
    if count < _MIN_SAMPLE_ROWS_PER_CLUSTER * len(centers):
        return None
    offsets = np.random.default_rng(0).integers(_SAMPLE_DIVISOR, size=count)
    indices = np.arange(count) * _SAMPLE_DIVISOR + offsets
    if weights is not None and not weights[indices].any():
        return None
    sample = rows.take_rows(indices, None if weights is None else weights[indices])
    assignment = PricedAssignment(sample, limits.scale_to(sample))
    assignment.assign_rows(centers)
    return assignment.prices


class PricedAssignment:
    """A sequence of assignments of the same dense float rows. `prices` ends with the sink's."""

    labels: Labels  # a split row has the cluster of its heaviest part
    is_exact: bool  # no row was skipped
    split_rows: tuple[Indices, Floats] | None  # their indices, and their weight in each cluster

    def __init__(
        self,
        rows: RowBlock,
        limits: SizeLimits,
        prices: Floats | None = None,
        expected_change: float = np.inf,
    ) -> None:
        """`expected_change` estimates `first_change`, and affects only the speed."""
        self.rows, self.limits, self._has_prices = rows, limits, prices is not None
        self._solver = TransportSolver(limits.min_sizes, limits.max_sizes)
        self.prices = self._solver.prices  # updated in place
        if prices is not None:
            self.prices[:] = prices
        self.first_change: float | None = None  # the median loss of margin from the first solution
        self._margins = np.empty(rows.n_samples)
        self._price_losses: Floats = np.zeros(len(limits.min_sizes))
        self._thresholds: Floats = np.full(len(limits.min_sizes), expected_change)

    def assign_rows(self, centers: Floats, margin_losses: Floats | None = None) -> None:
        """Solve for `centers`. With `margin_losses`, rows with a larger margin keep their label."""
        rows, weights = self.rows, self.rows.reported_weight
        if (
            not self._has_prices
            and (prices := _estimate_prices(rows, centers, self.limits)) is not None
        ):
            self.prices[:] = prices
        self._solver.predict_prices(centers.astype(np.float64, copy=False))
        # Only differences matter, and they are most precise where the prices are near 0.
        self.prices -= np.sort(self.prices[:-1])[len(centers) // 2]
        self._has_prices, offsets = True, self.prices[:-1].copy()
        prepared = MaskedCenters(rows, centers, offsets=offsets)
        if margin_losses is None:
            labels = prepared.assign_labels(self._margins)
        else:
            decrements = margin_losses + self._price_losses
            labels = prepared.assign_labels(self._margins, decrements, self.labels)
        tolerance = 0 if weights is None else _WEIGHT_ROUNDING * self.limits.total
        self.split_rows = self._solver.solve(
            prepared, weights, labels, self._margins, self._thresholds, tolerance
        )
        self.is_exact, changes = margin_losses is None, self.prices[:-1] - offsets
        self.labels, self._price_losses = labels, changes.max() - changes
        # Rows are scanned for as large a change again. The floor leaves `_center_prices` some room.
        fraction = 1.0
        if self.first_change is None:
            fraction = _FIRST_CHANGE_FRACTION
            self.first_change = float(np.sort(self._price_losses)[len(centers) // 2])
        floor = _THRESHOLD_FLOOR * (offsets.max() - offsets.min())
        self._thresholds = fraction * self._price_losses + floor

    def _center_prices(self) -> Floats:
        """Return optimal prices under which, where possible, no row is tied between two clusters.

        The solver's prices are a vertex of the dual polytope, with about k tied rows. Each sweep
        moves every price toward the middle of the interval that the others allow.
        """
        keys, prices = self._solver.keys, self.prices.copy()
        sweep_count = min(_CENTERING_SWEEPS, _MAX_CENTERING_WORK // keys.size)
        np.fill_diagonal(keys, np.inf)
        for _ in range(sweep_count if np.ptp(prices) else 0):
            slacks = keys + (prices[:, None] - prices)
            up, down = np.maximum(slacks.min(axis=0), 0), np.maximum(slacks.min(axis=1), 0)
            is_bounded = up + down < np.inf
            prices += np.subtract(up, down, out=np.zeros(len(up)), where=is_bounded) / 3
        return prices

    def finalize(self, centers: Floats) -> tuple[Labels, Floats]:
        """Return whole labels and the clusters' offsets, after an exact assignment to `centers`.

        A cluster that no limit binds has offset 0.
        """
        rows, labels, prices = self.rows, self.labels.copy(), self._center_prices()
        weights, (min_sizes, max_sizes, total) = rows.reported_weight, self.limits
        if self.split_rows is not None:
            labels[self.split_rows[0]] = round_split_rows(self.split_rows[1])
        is_fixed = np.array_equal(min_sizes, max_sizes)  # then the sink's price is arbitrary
        offsets = prices[:-1] - (
            np.sort(prices[:-1])[len(centers) // 2] if is_fixed else prices[-1]
        )
        if weights is not None and len(weightless := np.flatnonzero(weights == 0)):
            block = rows.take_rows(weightless, None)
            labels[weightless] = MaskedCenters(block, centers, offsets=offsets).assign_labels()
        sizes = sum_by_cluster(labels, weights, len(centers))
        slack = 0 if weights is None else weights.max() + len(centers) * _WEIGHT_ROUNDING * total
        if not SizeLimits(min_sizes - slack, max_sizes + slack, total).contains(sizes):
            raise OutOfRangeError  # the costs of the remaining moves overflow
        return labels, offsets
