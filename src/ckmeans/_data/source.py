"""Opening a user's `X`. This is the only module that chooses a source by the type of `X`."""

import sys
from typing import Any

import numpy as np

from ckmeans._data.dense import is_dask, is_memory_map, is_sliceable, is_sparse
from ckmeans._data.disk import DiskSource
from ckmeans._data.disk_array import get_block_rows
from ckmeans._data.frames import is_numeric_dtype
from ckmeans._data.memory import ArraySource, open_in_memory
from ckmeans._data.protocols import BlockSource, RandomAccessSource
from ckmeans._data.validation import check_shape
from ckmeans._data.views import StackedView
from ckmeans._errors import InputError
lazy from ckmeans._data.dask.source import DaskSource


def open_source(X: Any, output_columns: list[str] | None = None) -> BlockSource:
    """Return the source for any `X`. With `output_columns`, its lazy results are frames."""
    if type(X) is not np.ndarray and is_dask(X):
        return DaskSource(X, output_columns)
    return open_random_access(X)


def check_not_dask(X: Any) -> None:
    if is_dask(X):
        raise InputError(
            "X",
            "is a Dask collection, which only KMeans takes, and not in partial_fit",
            "Pass X.compute(), or that of a sample or a chunk.",
        )


def open_random_access(X: Any, allow_no_rows: bool = False) -> RandomAccessSource:
    """Return the source for an `X` in memory or on disk. Rows that fit in one block are loaded."""
    if type(X) is np.ndarray and X.dtype.kind == "f" and X.base is None:
        check_shape(X.shape, allow_no_rows)
        return ArraySource(X)
    if isinstance(X, np.ndarray):
        is_on_disk = is_memory_map(X) and is_numeric_dtype(X.dtype)
        X = np.asarray(X) if isinstance(X, np.memmap) else X
    else:
        check_not_dask(X)
        is_on_disk = not is_sparse(X) and is_sliceable(X)
    if is_on_disk:
        check_shape(X.shape, allow_no_rows)
        if X.shape[0] > get_block_rows(X):
            return DiskSource(X)
    return open_in_memory(X, allow_no_rows)


def concatenate_sources(head: RandomAccessSource, tail: RandomAccessSource) -> RandomAccessSource:
    """Return the rows of `head`, which are in memory, followed by those of `tail`."""
    parts = [head.values, tail.values]
    if isinstance(tail, DiskSource):
        dense_head = head.values.toarray() if is_sparse(head.values) else head.values
        return open_random_access(StackedView(dense_head, tail.array))
    if any(map(is_sparse, parts)):
        sparse = sys.modules["scipy.sparse"]
        return open_in_memory(sparse.vstack(list(map(sparse.csr_array, parts)), format="csr"))
    return ArraySource(np.vstack(parts))
