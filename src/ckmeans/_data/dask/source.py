"""The `BlockSource` for a Dask array or frame, whose results are lazy."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import math
import operator
import uuid
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
lazy import pandas as pd
lazy from dask.dataframe.utils import make_meta

from ckmeans._data.dask.graphs import (
    convert_partition,
    convert_to_dask_array,
    is_dask_frame,
    may_reorder_rows,
    set_chunk_lengths,
)
from ckmeans._data.dask.rows import DaskRows, get_task_threads
from ckmeans._data.dense import get_compute_dtype
from ckmeans._data.memory import open_in_memory
from ckmeans._data.protocols import DistributedBlock
from ckmeans._data.validation import check_shape
from ckmeans._errors import offset_row_errors
from ckmeans._types import FloatType


def map_chunk(
    function: Callable[[Any], Any], empty: Any, starts: list[float], values: Any, block_id: Any
) -> Any:
    """Return `function(values)`. `starts` has each chunk's first row index, or NaN if unknown."""
    if not values.shape[0]:
        return empty
    with offset_row_errors(starts[block_id[0]], block_id[0]):
        return function(values)


def _apply_to_values(function: Callable[..., Any], n_threads: int, values: Any) -> Any:
    return function(open_in_memory(values), n_threads)


def _apply_to_block(function: Callable[..., Any], n_threads: int, block: DistributedBlock) -> Any:
    return function(open_in_memory(block.values), n_threads, block.sample_weight)


def _attach_index(values: Any, index: Any, columns: list[str] | None) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index, copy=False)
    return pd.DataFrame(values, index, columns, copy=False)


class _PartitionMapper:
    """Applies `function` to a partition, and returns the result with the partition's index."""

    def __init__(self, function: Callable[..., Any], columns: list[str] | None) -> None:
        self.function, self.columns, self.token = function, columns, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token  # so that Dask does not hash the model

    def __call__(self, partition: Any, partition_info: Any = None) -> Any:
        values = self.function(convert_partition("X", partition), (partition_info["number"],))
        return _attach_index(values, partition.index, self.columns)


class DaskSource:
    """A two-dimensional Dask array or a Dask frame, whose number of rows may be unknown.

    With `output_columns`, `map_blocks` returns a frame with those columns and the index of X.
    """

    is_lazy = True

    def __init__(self, collection: Any, output_columns: list[str] | None = None) -> None:
        self.frame = collection if is_dask_frame(collection) else None
        array = convert_to_dask_array(collection, "X")
        check_shape(array.shape)
        if math.isnan(array.shape[1]):
            array = array.copy().compute_chunk_sizes()
        if array.numblocks[1] > 1:
            array = array.rechunk({1: -1} if math.isnan(array.shape[0]) else {0: "auto", 1: -1})
        self.array, self.output_columns = array, output_columns
        self.n_features, self.compute_dtype = array.shape[1], get_compute_dtype(array.dtype)

    def set_chunk_lengths(self, lengths: tuple[float, ...]) -> None:
        """Record measured chunk lengths, so that the results of `map_blocks` have a known shape."""
        self.array = set_chunk_lengths(self.array, lengths)

    def map_blocks(
        self,
        function: Callable[..., Any],
        n_threads: int | None,
        output_shape: tuple[int, ...],
        output_dtype: Any,
    ) -> Any:
        """Return a lazy array, or a series or frame if X is a frame that may reorder its rows.

        Dask optimizes the graph of an array separately, which repeats the frame's shuffle. A series
        stays in the frame's expression, so both read the same partitions.
        """
        function = partial(_apply_to_values, function, get_task_threads(n_threads))
        empty = np.empty((0, *output_shape), output_dtype)
        frame, columns = self.frame, self.output_columns
        if frame is not None and (columns is not None or may_reorder_rows(frame)):
            function = partial(map_chunk, function, empty, [0, *[math.nan] * frame.npartitions])
            meta = _attach_index(empty, make_meta(frame).index, columns)
            return frame.map_partitions(_PartitionMapper(function, columns), meta=meta)
        result = da.map_blocks(
            partial(map_chunk, function, empty, [0, *accumulate(self.array.chunks[0])]),
            self.array,
            name=f"ckmeans-{uuid.uuid4().hex}",
            chunks=(self.array.chunks[0], *((size,) for size in output_shape)),
            drop_axis=[] if output_shape else 1,
            meta=empty,
        )
        return result if columns is None else result.to_dask_dataframe(columns=columns)

    def sum_blocks(
        self, function: Callable[..., float], n_threads: int | None, sample_weight: Any
    ) -> float:
        rows = self.open_rows(sample_weight, self.compute_dtype, n_threads, many_passes=False)
        function = partial(_apply_to_block, function, rows.block_threads)
        return float(rows.reduce_blocks(function, operator.add)) * rows.weight_scale

    def open_rows(
        self, sample_weight: Any, dtype: FloatType, n_threads: int | None, many_passes: bool
    ) -> DaskRows:
        return DaskRows(self.array, self.frame, sample_weight, dtype, n_threads, many_passes)
