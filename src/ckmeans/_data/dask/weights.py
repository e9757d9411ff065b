"""Pairing of the chunks of X with those of `sample_weight`, so that one task yields both."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import math
import uuid
from typing import Any

import dask
import dask.array as da
import numpy as np
lazy from dask.dataframe.dask_expr._expr import are_co_aligned

from ckmeans._data.dask.graphs import (
    convert_partition,
    convert_to_dask_array,
    find_shuffles,
    is_dask_frame,
    map_to_array,
    set_chunk_lengths,
)
from ckmeans._data.validation import check_weights_shape
from ckmeans._errors import InputError

WEIGHTS_REMEDY = (
    "Pass X and sample_weight as columns of one Dask frame, such as frame[columns] and "
    "frame['weight'], or as slices of one Dask array; or persist X and derive sample_weight from "
    "the persisted collection."
)


def _convert_sorted_partition(name: str, partition: Any) -> Any:
    """Convert a partition whose row order is defined only if its index is strictly increasing."""
    if not (partition.index.is_monotonic_increasing and partition.index.is_unique):
        raise InputError(
            "sample_weight",
            f"cannot be matched to the rows of X by position: {name} is shuffled and its index is "
            "not strictly increasing, so its row order is undefined",
            WEIGHTS_REMEDY,
        )
    return convert_partition(name, partition)


def _require_row_order(collection: Any, array: Any, name: str) -> Any:
    """Return `array`, the conversion of `collection`, for matching its rows by position."""
    if not find_shuffles(array):
        return array
    if is_dask_frame(collection) and collection.known_divisions:  # sorted, as by `set_index`
        return convert_to_dask_array(collection, name, _convert_sorted_partition)
    raise InputError(
        "sample_weight",
        f"cannot be matched to the rows of X by position: {name} is the output of a shuffle that "
        "the other does not share, so its row order is undefined. Each conversion of a Dask frame "
        "to an array has its own shuffle",
        WEIGHTS_REMEDY,
    )


def _compute_lengths(*arrays: Any) -> list[tuple[int, ...]]:
    """Return the row count of each chunk of each array. Unknown ones take one computation."""
    lengths = [
        array.map_blocks(_count_rows, chunks=(1,) * array.ndim, dtype=int, meta=np.empty(0, int))
        if math.isnan(array.shape[0])
        else np.array(array.chunks[0])
        for array in arrays
    ]
    return [tuple(counts.ravel().tolist()) for counts in dask.compute(*lengths)]


def _count_rows(values: Any) -> Any:
    return np.full((1,) * values.ndim, values.shape[0])


def _pair_partitions(partition: Any, weights: Any) -> tuple[Any, Any]:
    values = convert_partition("X", partition)
    return _pair_chunks(values, convert_partition("sample_weight", weights))


def _pair_chunks(values: Any, weights: Any) -> tuple[Any, Any]:
    if np.ndim(weights) and len(weights) != values.shape[0]:
        raise InputError(
            "sample_weight",
            f"has {len(weights)} values for a chunk of {values.shape[0]} rows of X: their chunk "
            "lengths differ, or change between computations",
            WEIGHTS_REMEDY,
        )
    return values, weights if weights is None else np.broadcast_to(weights, values.shape[:1])


def _pair_arrays(array: Any, weights: Any) -> Any:
    """Return an array of `(values, weights)` chunks. `weights` may be a scalar or None."""
    return da.blockwise(
        _pair_chunks,
        "ij",
        *(array, "ij", weights, "i" if isinstance(weights, da.Array) else None),
        name=f"ckmeans-pair-{uuid.uuid4().hex}",
        align_arrays=False,
        meta=np.empty((0, 0), object),
    )


def pair_with_weights(array: Any, frame: Any, weights: Any) -> Any:
    """Return an array whose chunks are tuples `(values, weights)` from one computation.

    `array` holds the rows, and `frame` is the Dask frame that it was converted from, or None.
    `weights` is None, a NumPy array or a Dask collection.
    """
    if weights is None or (isinstance(weights, np.ndarray) and not weights.ndim):
        return _pair_arrays(array, weights if weights is None else float(weights))
    is_series = is_dask_frame(weights) and weights.ndim == 1
    if frame is not None and is_series and are_co_aligned(frame.expr, weights.expr):
        meta = np.empty((0, array.shape[1]))
        return map_to_array(_pair_partitions, frame, weights, meta=meta)

    given = weights
    if isinstance(weights, np.ndarray):
        weights = da.from_array(weights, -1, name=False)
    weights = convert_to_dask_array(weights, "sample_weight")
    if not weights.ndim:
        return pair_with_weights(array, frame, np.asarray(weights.compute()))
    if find_shuffles(array) != find_shuffles(weights):
        array = _require_row_order(frame, array, "X")
        weights = _require_row_order(given, weights, "sample_weight")
    lengths, weight_lengths = _compute_lengths(array, weights)
    check_weights_shape((sum(weight_lengths), *weights.shape[1:]), sum(lengths))
    if isinstance(given, np.ndarray):
        weights = da.from_array(given, (lengths,), name=False)
    elif weight_lengths != lengths:
        weights = set_chunk_lengths(weights, weight_lengths).rechunk((lengths,))
    return _pair_arrays(array, weights)
