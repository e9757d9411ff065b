"""SciPy sparse matrices as the canonical CSR arrays that the core reads, in at most one copy."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._core.data import argsort_csr_indices, is_canonical_csr
from ckmeans._core.system import ThreadPool, run_in_blocks
from ckmeans._errors import InputError
from ckmeans._types import Floats


class CsrArrays(NamedTuple):
    values: Floats
    indices: NDArray[np.int32]
    indptr: NDArray[np.int64]


def _require_flat(values: Any, dtype: Any) -> NDArray[Any]:
    flat: NDArray[Any] = np.require(values, dtype, ["C", "A"])
    return flat


def _is_canonical(csr: Any) -> bool:
    """Return whether `csr` is valid, with sorted and distinct indices in each row."""
    row_count, column_count = csr.shape
    shapes = csr.data.shape, csr.indices.shape, csr.indptr.shape
    return shapes == ((csr.data.size,), (csr.data.size,), (row_count + 1,)) and is_canonical_csr(
        csr.indices, _require_flat(csr.indptr, np.int64), column_count
    )


def _check_structure(matrix: Any) -> None:
    """Validate the indices of a COO, CSC or CSR `matrix`, which SciPy's conversions trust."""
    # SciPy's checks modify their object, so they run on a new one that shares the arrays.
    array_type = getattr(sys.modules["scipy.sparse"], f"{matrix.format}_array")
    try:
        if matrix.format == "coo":
            array_type((matrix.data, matrix.coords), matrix.shape)
            return
        shared = array_type((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        shared.check_format()
        if shared.nnz == 0 and shared.indptr.any():  # which SciPy does not check
            raise ValueError("its index pointer points past its values")
    except ValueError as error:
        raise InputError("X", f"is not a valid sparse matrix: {error}") from None


def _get_row_indices(matrix: Any) -> Any:
    """Return the row of each stored value of a COO or CSC `matrix`."""
    return matrix.row if matrix.format == "coo" else matrix.indices[: matrix.nnz]


def _get_column_indices(matrix: Any, start: int, stop: int) -> Any:
    """Return the columns of the stored values from `start` to `stop` of a COO or CSC `matrix`."""
    if matrix.format == "coo":
        return matrix.col[start:stop]
    first, last = matrix.indptr.searchsorted(np.array([start, stop], matrix.indptr.dtype), "right")
    counts = np.diff(matrix.indptr[first - 1 : last + 1].clip(start, stop))
    return np.arange(first - 1, first - 1 + len(counts)).repeat(counts)


def _group_by_row(matrix: Any, dtype: Any) -> CsrArrays:
    """Copy a COO or CSC `matrix` block by block into CSR arrays, which need not be canonical."""
    row_count, row_indices = matrix.shape[0], _get_row_indices(matrix)
    value_count = len(row_indices)
    step = max(
        _tuning.SPARSE_BLOCK_VALUES, row_count // 4
    )  # each block also takes O(row_count) time
    indptr = np.zeros(row_count + 1, np.int64)
    for start in range(0, value_count, step):
        indptr[1:] += np.bincount(row_indices[start : start + step], minlength=row_count)
    indptr.cumsum(out=indptr)

    values, indices = np.empty(value_count, dtype), np.empty(value_count, np.int32)
    next_offsets = indptr[:-1].copy()
    for start in range(0, value_count, step):
        stop = min(start + step, value_count)
        positions = np.arange(stop - start + 1)
        # With one value in each column, `tocsr` is a stable counting sort that merges nothing.
        block = sys.modules["scipy.sparse"].csc_array(
            (matrix.data[start:stop], row_indices[start:stop], positions), (row_count, stop - start)
        )
        block = block.tocsr()
        counts = np.diff(block.indptr)
        destinations = (next_offsets - block.indptr[:-1]).repeat(counts) + positions[:-1]
        values[destinations] = block.data
        indices[destinations] = _get_column_indices(matrix, start, stop)[block.indices]
        next_offsets += counts
    return CsrArrays(values, indices, indptr)


def _canonicalize(arrays: CsrArrays, matrix: Any, thread_pool: ThreadPool) -> CsrArrays:
    """Sort the rows and sum the duplicates of `arrays`, a private copy of `matrix`, in place."""
    values, indices, indptr = arrays
    row_count, column_count = matrix.shape
    if is_canonical_csr(indices, indptr, column_count):
        return arrays

    def sort_short_rows(start: int, stop: int) -> None:
        order = argsort_csr_indices(indices, indptr[start : stop + 1])
        span = slice(*indptr[[start, stop]])
        values[span] = values.take(order)
        indices[span] = indices.take(order)

    row_cycles = _tuning.estimate_csr_sort_cycles(len(values) / row_count)
    run_in_blocks(thread_pool, row_count, row_cycles, sort_short_rows)
    # SciPy would copy `indices` to the type of an int64 `indptr`.
    narrow_indptr = indptr.astype(np.int32) if len(values) < 2**31 else indptr
    csr = sys.modules["scipy.sparse"].csr_array((values, indices, narrow_indptr), matrix.shape)
    csr.sum_duplicates()  # which sorts the remaining rows
    if matrix.dtype == bool:  # SciPy sums booleans with logical OR
        np.minimum(csr.data, 1, out=csr.data)
    return _cast_arrays(csr, values.dtype)


def _cast_arrays(csr: Any, dtype: Any) -> CsrArrays:
    return CsrArrays(
        _require_flat(csr.data, dtype),
        _require_flat(csr.indices, np.int32),
        _require_flat(csr.indptr, np.int64),
    )


def convert_to_csr(matrix: Any, dtype: Any, thread_pool: ThreadPool) -> CsrArrays:
    """Return `matrix` as canonical CSR with values of `dtype`. `matrix` is not modified."""
    if matrix.shape[1] >= 2**31:
        raise InputError("X", f"has {matrix.shape[1]} columns; a sparse X may have 2**31 - 1")
    if matrix.format in ("coo", "csc"):
        _check_structure(matrix)
        # `tocsr` keeps the types of the values and indices, so a cast would be a second copy.
        index_arrays = matrix.coords if matrix.format == "coo" else (matrix.indices, matrix.indptr)
        needs_cast = matrix.dtype != dtype or any(array.dtype != np.int32 for array in index_arrays)
        if needs_cast and matrix.nnz > _tuning.SPARSE_BLOCK_VALUES:
            return _canonicalize(_group_by_row(matrix, dtype), matrix, thread_pool)
    csr = matrix.tocsr()
    if _is_canonical(csr):  # SciPy's checks would take longer than labeling a few rows
        return _cast_arrays(csr, dtype)
    _check_structure(csr)
    value_count, copy = csr.nnz, csr is matrix
    arrays = CsrArrays(
        csr.data[:value_count].astype(dtype, "C", copy=copy),
        csr.indices[:value_count].astype(np.int32, "C", copy=copy),
        csr.indptr.astype(np.int64),
    )
    return _canonicalize(arrays, matrix, thread_pool)
