"""Conversion of arrays, lists and frames to numeric arrays, and of those to C-ordered floats."""

import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._core.data import find_unique_rows, is_narrow_dtype
from ckmeans._core.system import ThreadPool
from ckmeans._data.frames import (
    convert_column,
    convert_frame,
    fill_masked,
    get_mask,
    get_vector_column,
    has_list_type,
    is_column,
    is_frame,
    is_numeric_dtype,
    replace_missing_objects,
)
from ckmeans._data.vectors import check_row_lengths, convert_list_column
from ckmeans._errors import InputError
from ckmeans._types import Floats, FloatType, Indices, Labels

FLOAT32: FloatType = np.dtype(np.float32)
FLOAT64: FloatType = np.dtype(np.float64)
WORD_BYTES = 4  # the core hashes rows by words


def get_compute_dtype(storage_dtype: np.dtype[Any]) -> FloatType:
    """Return the dtype of the centers of values that are stored as `storage_dtype`."""
    return FLOAT32 if storage_dtype.char in "eEf" else FLOAT64  # E is bfloat16


def should_keep_narrow(values: Any) -> bool:
    """Return whether the core should read the matrix `values` in its narrow dtype."""
    if not is_narrow_dtype(values.dtype):
        return False
    row_count, column_count = values.shape
    row_bytes = column_count * get_compute_dtype(values.dtype).itemsize
    return not _tuning.prefers_conversion(row_count, row_bytes)


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def is_dask(X: Any) -> bool:
    dask = sys.modules.get("dask")
    return dask is not None and type(X).__module__.startswith("dask") and dask.is_dask_collection(X)


def is_sliceable(X: Any) -> bool:
    """Return whether `X` is a numeric array of any library, such as h5py or Zarr."""
    return (
        isinstance(getattr(X, "dtype", None), np.dtype)
        and is_numeric_dtype(X.dtype)
        and all(hasattr(X, name) for name in ("shape", "ndim", "__getitem__"))
    )


def is_memory_map(array: Any) -> bool:
    """Return whether `array` is a view of a memory map. Raise if its file has been truncated."""
    while isinstance(base := array.base, np.ndarray):
        array = base
    base = base.obj if isinstance(base, memoryview) else base
    if not isinstance(base, mmap.mmap):
        return False
    # Reading past the end of the file would kill the process.
    if isinstance(array, np.memmap) and base.size() < array.offset + array.nbytes:
        raise InputError(
            "X",
            f"is a memory map of {array.filename}, which is truncated: it has {base.size()} "
            f"bytes, and needs {array.offset + array.nbytes}",
        )
    return True


def check_numeric_dtype(dtype: np.dtype[Any], parameter_name: str) -> None:
    if dtype.kind == "c":  # scikit-learn's estimator checks match these words
        raise ValueError(f"Complex data not supported: {parameter_name} has type {dtype}.")
    if not is_numeric_dtype(dtype):
        raise InputError(parameter_name, f"must hold numbers, not {dtype}")


def _load_values(X: Any) -> Any:
    """Return the contents of a Dask collection or an on-disk array, and any other `X` itself.

    Their `__array__` methods may drop a mask and expose the fill value, so they are not used.
    """
    if isinstance(X, np.ndarray | list | tuple):
        return X
    if is_dask(X):
        return X.compute()
    if is_sliceable(X) and X.ndim and not is_column(X):
        return X[0 : X.shape[0]]
    return X


def _import_dlpack(X: Any, parameter_name: str) -> Any:
    """Return a view of a DLPack array, or `X` itself if only its `__array__` can convert it."""
    if str(getattr(X, "dtype", None)) == "torch.bfloat16":  # NumPy cannot import this dtype
        X = X.float()
    try:
        return np.from_dlpack(X)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if hasattr(X, "__array__"):
            return X
        problem = f"is a DLPack array that NumPy cannot read: {str(error).rstrip('.')}"
        raise InputError(parameter_name, problem, "Copy it to the CPU, as float32.") from None


def _convert_to_array(X: Any) -> NDArray[Any]:
    """Return `np.asanyarray(X)`, but keep the masks of the elements of a list or tuple."""
    masked = sys.modules.get("numpy.ma")  # no masked array exists before this is imported
    if masked is not None and isinstance(X, list | tuple):
        element_types = set(map(type, X))
        if any(issubclass(element_type, masked.MaskedArray) for element_type in element_types):
            X = np.ma.stack(X)
    array: NDArray[Any] = np.asanyarray(X)
    return array


def _convert_objects(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return an object array as float64. `astype` alone accepts NumPy's dates and durations."""
    for value_type in set(map(type, values.flat)):
        if issubclass(value_type, np.datetime64 | np.timedelta64 | np.complexfloating):
            raise ValueError(f"it has a value of type {value_type.__name__}")
    return replace_missing_objects(values).astype(np.float64)


def convert_to_numeric_array(X: Any, parameter_name: str) -> NDArray[Any]:
    """Return an array of real numbers, of any shape, dtype and order. Missing values become NaN."""
    if type(X) is not np.ndarray or X.dtype.kind == "O":
        X = _load_values(X)
        if (column := get_vector_column(X)) is not None:
            if has_list_type(column):
                return convert_list_column(column, parameter_name)
            X = list(column)
        elif is_frame(X):
            return convert_frame(X, parameter_name)
        elif is_column(X):
            return convert_column(X, parameter_name)
        elif hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):
            X = _import_dlpack(X, parameter_name)
    try:
        array = _convert_to_array(X)
        values = np.asarray(array)
        if values.dtype.kind == "O":
            values = _convert_objects(values)
        elif values.dtype.kind in "US":
            values = values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        if isinstance(X, list | tuple):
            check_row_lengths(X, parameter_name)
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(
            f"{parameter_name} must hold numbers, in rows of equal length: {error}"
        ) from None
    check_numeric_dtype(values.dtype, parameter_name)
    return fill_masked(array, values)


def convert_centers(centers: Any, parameter_name: str) -> NDArray[Any]:
    """Return user-given centers, which may be sparse, as a numeric array."""
    centers = centers.toarray() if is_sparse(centers) else centers
    return convert_to_numeric_array(centers, parameter_name)


def convert_dense_block(block: Any) -> NDArray[Any]:
    """Return one block of an out-of-core or Dask `X` as a numeric array."""
    if is_sparse(block):
        raise InputError(
            "X",
            f"must have dense blocks, but a block has type {type(block).__name__}",
            "Convert the blocks to NumPy arrays, or pass one SciPy sparse matrix.",
        )
    return convert_to_numeric_array(block, "X")


def convert_labels(labels: Any, row_count: int) -> NDArray[Any]:
    """Return `labels` as an array of `row_count` values of any type, none of them missing."""
    labels = _load_values(labels)
    array = _convert_to_array(labels)
    values = np.asarray(array)
    if values.shape != (row_count,):
        raise InputError(
            "labels",
            f"must have one value for each of the {row_count} rows of X, "
            f"but has shape {values.shape}",
        )
    if (mask := get_mask(array)) is not None:
        is_missing = mask
    elif hasattr(labels, "is_null"):  # Arrow gives NumPy a category for a null dictionary index
        is_missing = np.asarray(labels.is_null())
    else:
        is_missing = np.zeros(row_count, bool)
    # NumPy converts NaN in a list of strings to "nan".
    is_string_list = values.dtype.kind in "US" and isinstance(labels, list | tuple)
    comparable = np.array(labels, object) if is_string_list else values
    if comparable.dtype.kind == "O":
        comparable = replace_missing_objects(comparable)
    is_missing = is_missing | (comparable != comparable)  # true for NaN and NaT
    if is_missing.any():
        raise InputError(
            "labels",
            "must be numbers or strings, but contains a missing value or NaN, first at row {row}",
            "Give -1 to a row that is in no cluster.",
            row_index=int(is_missing.argmax()),
        )
    return values


def has_native_layout(values: Any, dtype: Any) -> bool:
    """Return whether `values` is an aligned C-ordered array of `dtype`, which the core can read."""
    if type(values) is not np.ndarray or values.dtype != dtype:
        return False
    flags = values.flags
    return bool(flags.c_contiguous and flags.aligned)


def ensure_aligned(values: Floats) -> Floats:
    """Return `values` or an aligned copy. An unpickled array may start at any byte."""
    return values if values.flags.aligned else values.copy()


def gather_rows(matrix: NDArray[Any], indices: Indices) -> NDArray[Any]:
    """Return `matrix[indices]`. `take` is faster, but copies a matrix that is not C-ordered."""
    is_contiguous = has_native_layout(matrix, matrix.dtype)
    rows: NDArray[Any] = matrix.take(indices, axis=0) if is_contiguous else matrix[indices]
    return rows


def pad_to_words(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return `matrix` in the native layout, with zeros that fill each row's last word."""
    row_count, column_count = matrix.shape
    padding = -column_count * matrix.itemsize % WORD_BYTES // matrix.itemsize
    if not padding and has_native_layout(matrix, matrix.dtype):
        return matrix
    padded = np.zeros((row_count, column_count + padding), matrix.dtype)
    is_short = column_count <= _tuning.MAX_COLUMNWISE_COPY_FEATURES
    for columns in range(column_count) if is_short else [slice(column_count)]:
        padded[:, columns] = matrix[:, columns]
    return padded


def find_distinct_rows(
    matrix: NDArray[Any], max_count: int, thread_pool: ThreadPool
) -> tuple[NDArray[Any], Labels] | None:
    """Return `find_unique_rows` for any dtype and layout."""
    result = find_unique_rows(pad_to_words(matrix), max_count, thread_pool)
    return result and (np.ascontiguousarray(result[0][:, : matrix.shape[1]]), result[1])


def convert_to_floats(
    matrix: NDArray[Any], dtype: Any, thread_pool: ThreadPool, indices: Indices | None = None
) -> Floats:
    """Return all rows in the native layout, copied only if necessary, or a copy of `indices`."""
    if indices is None and has_native_layout(matrix, dtype):
        return matrix
    row_count, column_count = len(matrix if indices is None else indices), matrix.shape[1]
    values: Floats = np.empty((row_count, column_count), dtype)
    step = _tuning.get_cache_block_rows(column_count)

    def convert_block(block_index: int) -> None:
        span = slice(block_index * step, (block_index + 1) * step)
        with np.errstate(over="ignore"):  # infinity is reported later, with its row and column
            values[span] = matrix[span] if indices is None else gather_rows(matrix, indices[span])

    if values.size < _tuning.MIN_PARALLEL_CONVERSION_VALUES:
        thread_pool = ThreadPool(1)
    thread_pool.run_tasks(convert_block, -(-row_count // step), 2 * values.size)
    return values
