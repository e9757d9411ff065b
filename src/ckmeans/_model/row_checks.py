"""Find the rows of a table that cannot be clustered, and complete those with missing values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans._types import Floats

# Differences of larger values could overflow during scaling. This is a NumPy float64 so that a
# comparison with float32 values does not cast it to float32.
_MAX_MAGNITUDE = np.float64(1e300)
_MAX_LATITUDE = 90
_MAX_LONGITUDE = 360  # allows both conventions: -180 to 180, and 0 to 360


def find_invalid_cells(block: Floats, metric: str, scale: str) -> tuple[NDArray[np.bool_], str]:
    """Return a mask of the values outside the domain of `metric` or `scale`, and the rule."""
    if metric == "haversine":
        return np.abs(block) > [_MAX_LATITUDE, _MAX_LONGITUDE], (
            f"A latitude must be from -{_MAX_LATITUDE} to {_MAX_LATITUDE} degrees, "
            f"and a longitude from -{_MAX_LONGITUDE} to {_MAX_LONGITUDE}."
        )
    if scale == "log":
        return (block <= -1) | (block == np.inf), "--scale log requires finite values above -1."
    rule = f"The absolute value must be at most {_MAX_MAGNITUDE:g}."
    return np.abs(block) > _MAX_MAGNITUDE, rule


def find_unusable_rows(
    block: Floats, metric: str, scale: str, skips_missing: bool
) -> dict[str, NDArray[np.bool_]]:
    """Return disjoint masks of the rows to skip, each under a phrase that describes its rows."""
    masks, is_skipped = {}, np.zeros(len(block), bool)
    if not np.isfinite(block).all():
        is_missing = np.isnan(block)
        if skips_missing or metric == "haversine":
            masks["with a missing value"] = is_skipped = is_missing.any(axis=1)
        else:
            masks["with no value"] = is_skipped = is_missing.all(axis=1)
        masks["with an infinite value"] = np.isinf(block).any(axis=1) & ~is_skipped
    if metric == "cosine" and scale == "none":
        masks["of only zeros"] = ~(np.abs(block) > 0).any(axis=1) & ~is_skipped
    return masks


def fill_missing_values(X: NDArray[Any], centers: Floats, metric: str) -> NDArray[Any]:
    """Return `X` with each NaN replaced so that the row's other values decide its label.

    The value is that of the center nearest on those columns; for cosine, it is zero.
    """
    if metric == "cosine":
        return np.asarray(np.nan_to_num(X))
    row_indices = np.flatnonzero(np.isnan(X).any(axis=1))
    rows, power = X[row_indices], 1 if metric == "manhattan" else 2
    costs = [np.nansum(np.abs(rows - center) ** power, axis=1) for center in centers]
    filled = X.copy()
    filled[row_indices] = np.where(np.isnan(rows), centers[np.argmin(costs, axis=0)], rows)
    return filled
