"""Functions that compute the center of one cluster of dense rows."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ckmeans import _tuning
from ckmeans._core.distances import compute_weighted_medians
from ckmeans._data.dense import gather_rows
from ckmeans._data.disk_array import iter_spans
from ckmeans._errors import InputError
from ckmeans._types import Floats, Indices

# (all values, the cluster's row indices, their positive weights or None if equal) -> center
type CenterFunction = Callable[[Floats, Indices, Floats | None], Floats]


def compute_mean(values: Floats, indices: Indices, weights: Floats | None) -> Floats:
    weights = np.ones(len(indices)) if weights is None else weights
    total = np.zeros(values.shape[1])
    for span in iter_spans(len(indices), _tuning.get_cache_block_rows(values.shape[1])):
        total += np.einsum("i,ij->j", weights[span], gather_rows(values, indices[span]))
    return np.asarray(total / weights.sum())


def compute_median(values: Floats, indices: Indices, weights: Floats | None) -> Floats:
    """Return each column's median. Where the weight divides evenly, it is the midpoint."""
    width = max(1, _tuning.MAX_MEDIAN_VALUES // len(indices))
    if values.shape[1] > width:
        parts = (values[:, span] for span in iter_spans(values.shape[1], width))
        return np.concatenate([compute_median(part, indices, weights) for part in parts])
    columns = np.empty((values.shape[1], len(indices)), values.dtype)
    for span in iter_spans(len(indices), _tuning.get_cache_block_rows(values.shape[1])):
        columns[:, span] = gather_rows(values, indices[span]).T
    if columns.size <= _tuning.CACHE_BLOCK_VALUES:
        return _compute_row_medians(columns, weights)
    # Python checks for signals between the blocks.
    blocks = np.array_split(columns, min(len(columns), columns.size // _tuning.CACHE_BLOCK_VALUES))
    return np.concatenate([_compute_row_medians(block, weights) for block in blocks])


def _compute_row_medians(matrix: Floats, weights: Floats | None) -> Floats:
    """Return the median of each row of `matrix`, which is overwritten."""
    if weights is not None:
        return compute_weighted_medians(matrix, weights)
    middle = matrix.shape[1] // 2
    matrix.partition(middle)
    upper = matrix[:, middle].astype(np.float64)
    return upper if matrix.shape[1] % 2 else (upper + matrix[:, :middle].max(axis=1)) / 2


def estimate_scratch_bytes(values: Floats, row_count: int) -> int:
    """Return about the peak memory of a mean or a median of `row_count` rows of `values`."""
    column_count: int = values.shape[1]
    transposed_size = min(row_count * column_count, max(_tuning.MAX_MEDIAN_VALUES, row_count))
    block_size = min(transposed_size, _tuning.get_cache_block_rows(column_count) * column_count)
    return (transposed_size + block_size) * values.itemsize + 16 * (row_count + column_count)


def wrap_center_function(center: Callable[..., Any]) -> CenterFunction:
    """Adapt the `center` of a user's `Metric`, and validate what it returns."""
    try:
        parameters = list(inspect.signature(center).parameters.values())
    except ValueError:  # a built-in function without a signature
        parameters = []
    names = {"weights" if p.kind is p.VAR_KEYWORD else p.name for p in parameters}

    def compute_center(values: Floats, indices: Indices, weights: Floats | None) -> Floats:
        options: dict[str, Any] = {"axis": 0} if "axis" in names else {}
        if weights is not None:
            if "weights" not in names:
                raise InputError(
                    "Metric's center",
                    "must take `weights` if sample_weight is given, and in quantize, which "
                    "weights each color by its count",
                )
            options["weights"] = weights
        returned = center(values[indices].astype(np.float64), **options)
        try:
            result = np.asarray(returned, np.float64)
        except OverflowError:
            raise InputError("Metric's center", "returned a number too large for float64") from None
        if result.shape != values.shape[1:] or not np.isfinite(result).all():
            raise InputError(
                "Metric's center", f"must return {values.shape[1]} finite numbers, not {result}"
            )
        return result

    return compute_center


CENTER_FUNCTIONS: dict[str, CenterFunction] = {"mean": compute_mean, "median": compute_median}
