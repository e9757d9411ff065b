"""The sources for a dense array and a sparse matrix in memory. Each is one block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ckmeans._core.system import ThreadPool
from ckmeans._data.dense import (
    check_numeric_dtype,
    convert_to_floats,
    convert_to_numeric_array,
    get_compute_dtype,
    is_sparse,
    should_keep_narrow,
)
from ckmeans._data.row_block import RowBlock
from ckmeans._data.sparse import convert_to_csr
from ckmeans._data.validation import check_shape, normalize_weights
from ckmeans._types import Floats, FloatType, Indices


class ArraySource:
    """A two-dimensional numeric array of any dtype and memory order."""

    is_lazy = False

    def __init__(self, values: Any) -> None:
        self.values, self.size = values, values.size
        self.n_samples, self.n_features = values.shape
        self.compute_dtype = get_compute_dtype(values.dtype)

    def map_blocks(
        self,
        function: Callable[..., Any],
        n_threads: int | None,
        output_shape: tuple[int, ...],
        output_dtype: Any,
    ) -> Any:
        return function(self, n_threads)

    def sum_blocks(
        self, function: Callable[..., float], n_threads: int | None, sample_weight: Any
    ) -> float:
        weights, weight_scale = normalize_weights(sample_weight, self.n_samples)
        return function(self, n_threads, weights) * weight_scale

    def open_rows(
        self,
        sample_weight: Floats | None,
        thread_pool: ThreadPool,
        dtype: FloatType,
        will_copy: bool = False,
        allow_narrow: bool = False,
    ) -> RowBlock:
        if allow_narrow and should_keep_narrow(self.values):
            values = convert_to_floats(self.values, self.values.dtype, thread_pool)
            return RowBlock(values, sample_weight, thread_pool, is_copy=values is not self.values)
        values = convert_to_floats(self.values, dtype, thread_pool)
        block = RowBlock(values, sample_weight, thread_pool)
        if values is not self.values:
            block.owns_values = True
        return block

    def copy_rows(self, indices: Indices) -> Any:
        return self.values[indices]

    def get_float_view(self) -> Any:
        view = self.values.astype(self.compute_dtype, copy=False).view()
        view.flags.writeable = False
        return view


class SparseSource(ArraySource):
    """A SciPy sparse matrix of any format."""

    def open_rows(
        self,
        sample_weight: Floats | None,
        thread_pool: ThreadPool,
        dtype: FloatType,
        will_copy: bool = False,
        allow_narrow: bool = False,
    ) -> RowBlock:
        values, indices, indptr = convert_to_csr(self.values, dtype, thread_pool)
        matrix = self.values
        block = RowBlock(
            values,
            sample_weight,
            thread_pool,
            indices=indices,
            indptr=indptr,
            n_features=self.n_features,
            is_copy=matrix.format != "csr" or not np.may_share_memory(indices, matrix.indices),
        )
        if will_copy:
            block.owns_values = not np.may_share_memory(values, getattr(matrix, "data", ()))
        return block

    def copy_rows(self, indices: Indices) -> Any:
        return self.values.tocsr()[indices]

    def get_float_view(self) -> Any:
        return self.values.tocsr()


def open_in_memory(X: Any, allow_no_rows: bool = False) -> ArraySource:
    """Return the source for a sparse matrix, or for anything that converts to an array."""
    if is_sparse(X):
        check_numeric_dtype(X.dtype, "X")
        check_shape(X.shape, allow_no_rows)
        return SparseSource(X)
    values = convert_to_numeric_array(X, "X")
    check_shape(values.shape, allow_no_rows)
    return ArraySource(values)
