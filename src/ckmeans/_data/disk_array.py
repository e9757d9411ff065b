"""Reading rows from a memory map, or from any object that returns slices of rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ckmeans import _tuning
from ckmeans._core.system import ThreadPool
from ckmeans._data.dense import convert_dense_block, convert_to_floats, get_compute_dtype
from ckmeans._errors import InputError
from ckmeans._types import Floats, Indices


def get_block_rows(values: Any) -> int:
    """Return how many rows of `values` make one block, once they are converted to floats."""
    row_bytes = get_compute_dtype(values.dtype).itemsize * int(values.shape[1])
    return max(1, _tuning.DISK_BLOCK_BYTES // row_bytes)


class DiskArray:
    """A reader for `values`. If their `takes_indices` is true, it also indexes them by arrays."""

    def __init__(self, values: Any) -> None:
        self.values, self.dtype, self.block_rows = values, values.dtype, get_block_rows(values)
        if type(values) is not np.ndarray and self.dtype.kind in "biu":
            # Integer storage may yield floats: NaN for masked cells, or netCDF's unpacked values.
            self.dtype = np.dtype(np.float64)
        chunks = getattr(values, "chunks", None)  # HDF5 and Zarr always read a whole chunk
        self.chunk_rows = chunks[0] if isinstance(chunks, tuple) and type(chunks[0]) is int else 1
        self.shape = tuple(map(int, values.shape))

    def read_slice(self, span: slice) -> Any:
        """Return consecutive rows as a numeric array, in their storage dtype."""
        block = self.values[span]
        if np.shape(block) != (span.stop - span.start, self.shape[1]):
            raise InputError(
                "X",
                f"has shape {self.shape}, but X[{span.start}:{span.stop}] has shape "
                f"{np.shape(block)}",
            )
        return convert_dense_block(block)

    def read_rows(
        self,
        rows: slice | Indices,
        dtype: Any,
        thread_pool: ThreadPool,
        columns: slice = slice(None),
    ) -> Floats:
        """Return some rows and columns in the native layout. They are writeable only as a copy."""
        if isinstance(rows, slice):
            block = self.read_slice(rows)[:, columns]
            block.flags.writeable = False
            return convert_to_floats(block, dtype, thread_pool)
        if type(self.values) is np.ndarray:
            return convert_to_floats(self.values[:, columns], dtype, thread_pool, rows)
        values: Floats = np.empty((len(rows), len(range(self.shape[1])[columns])), dtype)
        order = rows.argsort(kind="stable")
        for span, block in self._iter_runs(rows[order]):
            values[order[span]] = convert_to_floats(block[:, columns], dtype, thread_pool)
        return values

    def _iter_runs(self, indices: Indices) -> Iterator[tuple[slice, Any]]:
        """Yield the rows at ascending `indices`, one read at a time. A read spans short gaps."""
        if getattr(self.values, "takes_indices", False):
            for span in iter_spans(len(indices), self.block_rows):
                yield span, convert_dense_block(self.values[indices[span]])
        elif len(indices):
            max_gap = max(self.block_rows // _tuning.DISK_GAPS_PER_BLOCK, self.chunk_rows)
            ends_run = (np.diff(indices) > max_gap) | (np.diff(indices // self.block_rows) > 0)
            boundaries = [0, *(np.flatnonzero(ends_run) + 1).tolist(), len(indices)]
            for start, stop in pairwise(boundaries):
                first, last = int(indices[start]), int(indices[stop - 1])
                block = self.read_slice(slice(first, last + 1))
                yield slice(start, stop), block[indices[start:stop] - first]


def iter_spans(length: int, step: int) -> Iterator[slice]:
    """Yield consecutive slices of up to `step` items that cover `length` items."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
