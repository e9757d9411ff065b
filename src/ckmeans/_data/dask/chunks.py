"""One computation of a chunk, with the checksums that detect a change between computations."""

import hashlib
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._data.dense import convert_to_numeric_array
from ckmeans._data.frames import is_numeric_dtype
from ckmeans._types import Floats


class Moments(NamedTuple):
    """Sums over rows and weights that depend on neither row order nor chunk boundaries."""

    row_count: int
    sums: Floats  # the weighted sum of each column, then the sum of the weights
    magnitudes: Floats  # the same for absolute values


def _compute_moments(values: Any, weights: Floats | None) -> Moments:
    row_count, column_count = values.shape
    sums, magnitudes = np.zeros((2, column_count + 1))
    if isinstance(values, np.ndarray):  # for a sparse chunk, only `row_count` is compared
        step = max(1, _tuning.CACHE_BLOCK_VALUES // column_count)
        with np.errstate(all="ignore"):
            for start in range(0, row_count, step):
                part = np.asarray(values[start : start + step]).astype(np.float64)
                factors = np.ones(len(part)) if weights is None else weights[start : start + step]
                sums += np.append(factors @ part, factors.sum())
                magnitudes += np.append(factors @ np.abs(part, out=part), factors.sum())
    return Moments(row_count, sums, magnitudes)


def add_moments(first: Moments, second: Moments) -> Moments:
    with np.errstate(all="ignore"):
        return Moments(*map(operator.add, first, second, strict=True))


def _view_bytes(values: Any) -> Any:
    return np.ascontiguousarray(values).view(np.uint8)


def compute_digest(pair: tuple[Any, Any]) -> bytes | None:
    """Return a digest of the rows and weights in their order, or None for other than arrays."""
    values, weights = pair
    if type(values) is not np.ndarray or not is_numeric_dtype(values.dtype):
        return None
    digest = hashlib.sha256(f"{values.shape}{values.dtype}".encode())
    for array in (values,) if weights is None else pair:
        step = max(1, _tuning.CACHE_BLOCK_VALUES // math.prod(array.shape[1:]))
        for start in range(0, len(array), step):
            digest.update(_view_bytes(array[start : start + step]))
    return digest.digest()


def _sort_rows(values: Any, weights: Floats | None) -> tuple[Any, Floats | None]:
    """Sort by the bytes of each row and weight, so that any permutation gives the same result."""
    keys = _view_bytes(values)
    if weights is not None:
        keys = np.hstack([keys, _view_bytes(weights[:, None])])
    order = keys.view(f"V{keys.shape[1]}").ravel().argsort()
    del keys
    return values[order], None if weights is None else weights[order]


class Chunk(NamedTuple):
    """One computation of a chunk."""

    values: Any
    weights: Floats | None
    moments: Moments
    digest: bytes | None


def load_chunk(pair: tuple[Any, Any], sort: bool, needs_digest: bool) -> Chunk:
    values, weights = pair
    if weights is not None:
        weights = convert_to_numeric_array(weights, "sample_weight").astype(np.float64, copy=False)
    # An error must name the original index of an invalid value, so such a chunk is not sorted.
    moments = _compute_moments(values, weights)
    is_valid = np.isfinite(moments.sums).all() and (weights is None or (weights >= 0).all())
    if sort and is_valid and isinstance(values, np.ndarray):
        values, weights = _sort_rows(values, weights)
    digest = compute_digest((values, weights)) if needs_digest else None
    return Chunk(values, weights, moments, digest)
