"""Feature scaling, so that a feature's unit does not determine its influence on the clusters."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ckmeans._algorithms.sampling import sample_at_most
from ckmeans._types import Floats, Indices

# Values per block. This bounds temporary memory, and sets the order of additions in the moments.
_BLOCK_VALUE_COUNT = 1 << 17
_MIN_BLOCK_ROWS = 64  # so that pooling costs little for a wide matrix
_COLUMN_BATCH_VALUES = 1 << 24
# Robust moments need medians, so they use a sample that fits in memory.
_ROBUST_SAMPLE_VALUE_COUNT = 2_000_000
_MIN_ROBUST_SAMPLE_ROWS = 1000
# Robust moments exclude a value whose absolute deviation from the median exceeds
# _OUTLIER_FACTOR times this quantile of those deviations: about 7 sigma for normal data.
_DEVIATION_QUANTILE = 0.75
_OUTLIER_FACTOR = 6
# Bound on the float64 rounding error of scaling, averaging and unscaling, relative to the mean.
_ROUND_TRIP_ERROR = 64 * np.finfo(np.float64).eps
# A standard deviation below this many units in the last place of the mean is rounding noise.
_NOISE_ULPS = 2
# Rows are dominant if under the first fraction of them carry over the second of the variance.
_MAX_DOMINANT_ROW_FRACTION = 0.01
_DOMINANT_VARIANCE_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class FeatureScaler:
    """Standardizes features, optionally after log(1 + x).

    Attributes
    ----------
    kind : {"standard", "log", "none"}
        With "none" the rows are clustered unscaled, but `mean` and `scale` are still set.
    mean, scale : ndarray of shape (n_features,)
        The mean and population standard deviation of each feature, or of log(1 + x) for "log".
        Missing values are ignored, and a constant feature has a scale of at least 1.
        Columns beyond these features hold category codes, which are never scaled.
    dominant_rows : dict
        For a feature that a few rows would dominate, their indices; its moments exclude them.
    """

    kind: str
    mean: Floats
    scale: Floats
    dominant_rows: dict[int, Indices] = field(default_factory=dict)

    @classmethod
    def fit(cls, X: Any, kind: str, exclude_outliers: bool, weights: Floats | None = None) -> Self:
        """Compute the moments of `X`; with `exclude_outliers`, of each feature's inliers.

        `X` is a matrix of floats that has a `shape` and is indexed by a slice or an array of row
        indices. It is read in blocks or sampled, so it may be larger than memory.
        """
        use_log, dominant_rows = kind == "log", {}
        weights = None if weights is None else weights / weights.max()
        if exclude_outliers:
            mean, std = _compute_robust_moments(X, use_log, weights)
        else:
            mean, std, value_range = _compute_moments(X, use_log, weights)
            # Dominant rows have at least this mean squared z-score.
            min_z_score = math.sqrt(_DOMINANT_VARIANCE_FRACTION / _MAX_DOMINANT_ROW_FRACTION)
            candidates = np.flatnonzero((value_range > min_z_score * std) & (kind != "none"))
            for index, column in _iter_columns(X, candidates, use_log):
                if len(rows := _find_dominant_rows(column)):
                    dominant_rows[index], column[rows] = rows, np.nan
                    moments = _compute_moments(column[:, None], False, weights)
                    mean[index], std[index] = moments[0].item(), moments[1].item()
        is_constant = std <= _NOISE_ULPS * np.finfo(X.dtype).eps * np.abs(mean)
        scale = np.where(is_constant, np.maximum(np.abs(mean), 1), std)
        return cls(kind, mean, scale, dominant_rows)

    def standardize(self, values: NDArray[Any]) -> Floats:
        """Return the z-scores of the features, in float64. This scales even if `kind` is "none"."""
        values = values[:, : len(self.mean)]
        z_scores: Floats = (_compute_log1p(values) if self.kind == "log" else values) - self.mean
        z_scores /= self.scale
        return z_scores

    def transform(self, values: NDArray[Any]) -> NDArray[Any]:
        """Convert rows from the original units to those in which they are clustered."""
        if self.kind == "none":
            return values
        return self._append_codes(self.standardize(values), values)

    def inverse_transform(self, scaled: Floats) -> Floats:
        if self.kind == "none":
            return scaled
        values: Floats = scaled[:, : len(self.mean)] * self.scale + self.mean
        # Restore exact zeros, which the round trip and the dtype of `scaled` make inexact.
        tolerance = (_ROUND_TRIP_ERROR + np.finfo(scaled.dtype).eps) * np.abs(self.mean)
        values[np.abs(values) < tolerance] = 0
        return self._append_codes(np.expm1(values) if self.kind == "log" else values, scaled)

    def _append_codes(self, features: Floats, rows: NDArray[Any]) -> Floats:
        codes = rows[:, len(self.mean) :]
        return np.hstack([features, codes]) if codes.shape[1] else features

    @property
    def mean_in_original_units(self) -> Floats:
        return np.expm1(self.mean) if self.kind == "log" else self.mean


def sample_row_indices(row_count: int, max_count: int) -> Indices:
    """Return at most `max_count` sorted row indices, drawn uniformly with a fixed seed."""
    return sample_at_most(row_count, max_count, np.random.default_rng(0))


def _compute_log1p(values: NDArray[Any]) -> Floats:
    logarithms: Floats = np.log1p(values, dtype=np.float64)
    return logarithms


def _read_rows(X: Any, rows: slice | Indices, use_log: bool) -> Floats:
    """Return `X[rows]`, or its log(1 + x), in the dtype of `X`."""
    block: Floats = X[rows]
    return _compute_log1p(block).astype(block.dtype, copy=False) if use_log else block


def _iter_spans(X: Any) -> Iterator[slice]:
    block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_VALUE_COUNT // max(X.shape[1], 1))
    return (slice(start, start + block_rows) for start in range(0, X.shape[0], block_rows))


def _iter_columns(X: Any, indices: Indices, use_log: bool) -> Iterator[tuple[int, Floats]]:
    """Yield copies of the columns `indices`, reading several in each pass over `X`."""
    for batch in itertools.batched(
        indices.tolist(), _COLUMN_BATCH_VALUES // len(X) + 1, strict=False
    ):
        blocks = [_read_rows(X, span, use_log)[:, list(batch)].T for span in _iter_spans(X)]
        yield from zip(batch, np.hstack(blocks, dtype=np.float64), strict=True)


def _compute_moments(
    X: Any, use_log: bool, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Return each column's mean, population standard deviation and range, in one pass.

    Each block is divided by its largest magnitude, and the standard deviations are pooled
    (Chan, Golub and LeVeque 1979) with `hypot`, so no square can overflow.
    """
    tiny = np.finfo(float).tiny
    mean, std, total_weight = np.zeros((3, X.shape[1]))
    minimum, maximum = np.full((2, X.shape[1]), np.nan)
    for span in _iter_spans(X):
        columns = np.array(_read_rows(X, span, use_log).T, np.float64, order="C")
        low, high = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
        minimum, maximum = np.fmin(minimum, low), np.fmax(maximum, high)
        # Subtracting a value of the column makes the standard deviation of a constant exactly 0.
        origin, magnitude = np.nan_to_num(low), np.fmax(high - low, tiny)
        columns -= origin[:, None]
        columns /= magnitude[:, None]
        is_missing = np.isnan(columns)
        row_weights = np.ones(columns.shape[1]) if weights is None else weights[span]
        block_weight = ~is_missing @ row_weights if is_missing.any() else row_weights.sum()
        np.copyto(columns, 0, where=is_missing)
        block_mean = columns @ row_weights / np.maximum(block_weight, tiny)
        np.subtract(columns, block_mean[:, None], out=columns, where=~is_missing)
        block_variance = (
            np.square(columns, out=columns) @ row_weights / np.maximum(block_weight, tiny)
        )

        # Pool the block with all previous rows: total variance = within + between.
        total_weight += block_weight
        fraction = block_weight / np.maximum(total_weight, tiny)
        mean_difference = origin + block_mean * magnitude - mean
        within_std = np.hypot(
            std * (1 - fraction) ** 0.5, magnitude * (block_variance * fraction) ** 0.5
        )
        std = np.hypot(within_std, mean_difference * (fraction * (1 - fraction)) ** 0.5)
        mean += fraction * mean_difference
    return mean, std, maximum - minimum


def _find_dominant_rows(column: Floats) -> Indices:
    """Return the few rows, if any, that carry nearly all of the column's variance."""
    values = column[~np.isnan(column)]
    median = np.median(values[:: len(values) // _MIN_ROBUST_SAMPLE_ROWS + 1])
    max_count = math.ceil(_MAX_DOMINANT_ROW_FRACTION * len(values)) - 1
    distances = np.abs(values - median)
    distances.partition(len(values) - max_count - 1)
    deviations = np.sort(distances[len(values) - max_count - 1 :])
    if max_count == 0 or deviations[0] == 0:  # the other rows are constant, and give no scale
        return np.empty(0, np.intp)
    with np.errstate(over="ignore"):
        bulk = np.square(distances[: len(values) - max_count] / deviations[0]).sum()
        # Element i is the sum of squares of the bulk and the next i rows.
        sums = np.cumsum(np.r_[bulk, np.square(deviations[1:] / deviations[0])])
    kept = max_count
    # Repeat, since one extreme value can hide another.
    while (index := sums.searchsorted((1 - _DOMINANT_VARIANCE_FRACTION) * sums[kept]) - 1) >= 0:
        kept = int(index)
    if kept == max_count:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.abs(column - median) >= deviations[kept + 1])


def _compute_robust_moments(X: Any, use_log: bool, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation in a sample, excluding its outliers."""
    row_count, column_count = X.shape
    sample_size = max(_MIN_ROBUST_SAMPLE_ROWS, _ROBUST_SAMPLE_VALUE_COUNT // column_count)
    indices = sample_row_indices(row_count, sample_size)
    sample = np.array(_read_rows(X, indices, use_log), order="F")
    for column in sample.T:
        if len(values := column[~np.isnan(column)]):
            deviations = np.abs(values - (median := np.median(values)))
            typical_deviation = np.quantile(deviations, _DEVIATION_QUANTILE, method="lower")
            if typical_deviation == 0 and deviations.any():  # most values equal the median
                typical_deviation = np.quantile(deviations[deviations > 0], 0.5, method="lower")
            column[np.abs(column - median) > _OUTLIER_FACTOR * typical_deviation] = np.nan
    return _compute_moments(sample, False, None if weights is None else weights[indices])[:2]
