"""Lazy views of rows on disk, which read only the rows that are indexed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans._core.system import ThreadPool
from ckmeans._data.disk_array import DiskArray, iter_spans
from ckmeans._types import FloatType


class FloatView(np.lib.mixins.NDArrayOperatorsMixin):
    """A stand-in for a float array, for a callable `init`.

    Indexing converts the selected rows. Any other use as an array converts all of them.
    """

    ndim = 2
    takes_indices = True

    def __init__(self, array: DiskArray, dtype: FloatType) -> None:
        self._array, self.dtype = array, dtype
        self.shape, self.size = array.shape, array.shape[0] * array.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for span in iter_spans(len(self), self._array.block_rows):
            yield from self[span]

    def __getitem__(self, key: Any) -> Any:
        rows, *others = key if isinstance(key, tuple) else (key,)
        columns = others[0] if len(others) == 1 else None if others else slice(None)
        is_cell_mask = np.ndim(rows) == 2 and np.asarray(rows).dtype == bool
        if rows is None or rows is ... or is_cell_mask or not isinstance(columns, slice | int):
            return np.asarray(self)[key]
        if isinstance(rows, slice):
            indices = np.arange(*rows.indices(len(self)))
        else:
            indices = np.asarray(np.arange(len(self))[rows])
        row_shape = np.arange(self.shape[1])[columns].shape
        span = columns if isinstance(columns, slice) else slice(columns, columns + 1 or None)
        values = self._array.read_rows(indices.ravel(), self.dtype, ThreadPool(1), span)
        return values.reshape(indices.shape + row_shape)[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


class StackedView:
    """A few rows in memory, followed by rows on disk."""

    ndim = 2
    takes_indices = True

    def __init__(self, head: NDArray[Any], tail: DiskArray) -> None:
        self.head, self.tail, self.dtype = head, tail, np.result_type(head.dtype, tail.dtype)
        self.shape = len(head) + tail.shape[0], tail.shape[1]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        indices = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        tail_indices = np.maximum(indices - len(self.head), 0)
        values = self.tail.read_rows(tail_indices, self.dtype, ThreadPool(1))
        is_head = indices < len(self.head)
        values[is_head] = self.head[indices[is_head]]
        return values
