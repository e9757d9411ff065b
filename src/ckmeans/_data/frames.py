"""Data frames and their columns as NumPy arrays, without importing any frame library.

A frame is a sequence of named columns, and a column is anything that `np.asarray` accepts.
Whether a column is numeric follows from the name of its type and from the resulting values.
"""

import re
import sys
from collections.abc import Iterable
from numbers import Real
from typing import Any
lazy from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._core.data import is_narrow_dtype
from ckmeans._errors import InputError

# Prefixes of pandas, Polars and Arrow type names. The values do not identify these types: NumPy
# receives numeric categories as numbers, and an empty or all-null column as objects.
_CATEGORICAL_TYPE = re.compile(r"categor|dictionary|enum|str\b|(large_)?string", re.IGNORECASE)
_NON_NUMERIC_TYPE = re.compile(
    rf"{_CATEGORICAL_TYPE.pattern}|date|time|duration|period", re.IGNORECASE
)
_LIST_TYPE = re.compile(r"(large_|fixed_size_)?list|array", re.IGNORECASE)


def is_numeric_dtype(dtype: np.dtype[Any]) -> bool:
    """Return whether `dtype` holds real numbers. To NumPy, bfloat16 is of an unknown kind."""
    return dtype.kind in "biuf" or is_narrow_dtype(dtype)


def is_frame(X: Any) -> bool:
    """Return whether `X` has named columns. Arrays and series have a `dtype`; frames do not."""
    # pandas exposes labels as instance attributes, so `dtype` is looked up on the class.
    frame_type = type(X)
    if hasattr(frame_type, "dtype"):
        return False
    has_values = hasattr(frame_type, "shape") or hasattr(frame_type, "__array__")
    return has_values and (hasattr(frame_type, "columns") or hasattr(X, "columns"))


def _is_arrow_frame(frame: Any) -> bool:
    """Return whether `frame.columns` holds the arrays, as in Arrow, rather than their names."""
    return hasattr(type(frame), "column_names")


def _get_column_names(frame: Any) -> list[Any]:
    """Return the column names of `frame`. A lazy frame is not computed."""
    return list(frame.column_names if _is_arrow_frame(frame) else frame.columns)


def get_feature_names(X: Any) -> NDArray[np.object_] | None:
    """Return the column names of a frame, if they are strings."""
    if type(X) is np.ndarray or not is_frame(X):
        return None
    names = _get_column_names(X)
    if len(names) == 1 and get_vector_column(X) is not None:  # its name is not that of a feature
        return None
    is_string = [isinstance(name, str) for name in names]
    if any(is_string) and not all(is_string):
        raise TypeError(
            "Some of the column names of X are strings and some are not. "
            "Make them all strings, with X.columns = X.columns.astype(str)."
        )
    # `str.__str__` gives a plain `str` for any subclass, such as `np.str_` or an enumeration.
    return np.array(list(map(str.__str__, names)), dtype=object) if any(is_string) else None


def iterate_columns(frame: Any) -> Iterable[tuple[Any, Any]]:
    """Return (name, column) pairs. Names may repeat in pandas and Arrow."""
    names = _get_column_names(frame)
    if _is_arrow_frame(frame):
        return zip(names, frame.columns, strict=True)
    if hasattr(frame, "items"):
        return zip(names, (column for _, column in frame.items()), strict=True)
    if hasattr(frame, "__getitem__"):
        return ((name, frame[name]) for name in names)
    return zip(names, np.asanyarray(frame).T, strict=True)


def _get_column_type(column: Any) -> Any:
    return column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)


def is_column(X: Any) -> bool:
    """Return whether `X` is a series, an index, an extension array or an Arrow array."""
    return hasattr(X, "to_numpy") and getattr(X, "ndim", 1) == 1 and _get_column_type(X) is not None


def is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def has_list_type(column: Any) -> bool:
    """Return whether `column` has one of Arrow's or Polars's types for vectors."""
    column_type = _get_column_type(column)
    return not isinstance(column_type, np.dtype) and bool(_LIST_TYPE.match(str(column_type)))


def has_categorical_type(column: Any) -> bool:
    """Return whether `column` has a frame library's type for strings or categories."""
    return bool(_CATEGORICAL_TYPE.match(str(_get_column_type(column))))


def get_vector_column(X: Any) -> Any:
    """Return `X` or its only column if that holds vectors and is in memory, and otherwise None."""
    if is_frame(X) and len(_get_column_names(X)) == 1:
        ((_, X),) = iterate_columns(X)
    if not (is_column(X) or (isinstance(X, np.ndarray) and X.ndim == 1)):
        return None
    column_type = _get_column_type(X)
    if isinstance(column_type, np.dtype) and column_type.kind == "O":
        return X if any(map(is_vector, X)) else None
    return X if has_list_type(X) else None


def get_missing_types() -> set[type]:
    """Return the types whose only instance stands for a missing value."""
    markers = ("pandas", "NA"), ("pandas", "NaT"), ("numpy.ma", "masked")
    return {type(None)} | {
        type(getattr(sys.modules.get(module), name, None)) for module, name in markers
    }


def replace_missing_objects(values: NDArray[Any]) -> NDArray[Any]:
    """Return the object array `values` with NaN for None, `pandas.NA` and other markers."""
    missing_types = get_missing_types()
    if missing_types.isdisjoint(map(type, values.flat)):
        return values
    is_missing = np.fromiter((type(value) in missing_types for value in values.flat), bool)
    return np.where(is_missing.reshape(values.shape), np.nan, values)


def _is_real_type(value_type: type) -> bool:
    # NumPy registers timedelta64 as an integer type.
    return value_type is not np.timedelta64 and issubclass(value_type, Real | Decimal | np.bool_)


def is_instance(value: Any, module_name: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _convert_values(column: Any) -> NDArray[Any] | None:
    """Return `column` as an array of real numbers, or None if it holds anything else."""
    column_type = _get_column_type(column)
    if not isinstance(column_type, np.dtype):
        type_name = str(column_type)
        if _NON_NUMERIC_TYPE.match(type_name):
            return None
        if type_name.endswith("Int128") and is_instance(column, "polars", "Series"):
            column = column.cast(float)  # NumPy has no 128-bit integers
    values = np.asarray(column)
    if values.dtype.kind == "O":
        values = replace_missing_objects(values)
        is_numeric = all(map(_is_real_type, set(map(type, values.flat))))
        return values.astype(np.float64) if is_numeric else None
    if not is_numeric_dtype(values.dtype):
        return None
    if getattr(column_type, "type", None) is np.float32:  # a sparse column arrives as float64
        values = values.astype(np.float32, copy=False)
    return fill_masked(column, values)


def fill_masked(source: Any, values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` with NaN in the masked cells of `source`, if that is a masked array."""
    mask = get_mask(source)
    return values if mask is None else np.where(mask, np.nan, values)


def get_mask(source: Any) -> NDArray[np.bool_] | None:
    """Return the mask of a masked array, or None if no cell of `source` is masked."""
    mask = getattr(source, "_mask", None) if isinstance(source, np.ndarray) else None
    return mask if mask is not None and mask.any() else None


def convert_column(column: Any, parameter_name: str, column_name: Any = None) -> NDArray[Any]:
    """Return `column` as an array of real numbers, with NaN for missing values."""
    try:
        values, reason = _convert_values(column), ""
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        values, reason = None, f" ({error})"
    if values is not None and values.ndim == 1:
        return values
    if column_name is None:
        column_name = getattr(column, "name", None)
    if isinstance(column_name, np.generic):
        column_name = column_name.item()
    label = "" if column_name is None else f"{column_name!r}, "
    raise InputError(
        parameter_name,
        f"has a column that is not numeric: {label}of type {_get_column_type(column)}{reason}",
        "Drop it, or encode it as numbers. A column of vectors must be the only column."
        if has_list_type(column)
        else "Drop it, or encode it as numbers.",
    )


def _convert_numeric_frame(frame: Any) -> NDArray[Any] | None:
    """Convert a plainly numeric `frame` in one call, or return None.

    This is an optimization: it shares the frame's memory where possible, and creates no series.
    """
    if is_instance(frame, "polars", "DataFrame"):
        polars, dtypes = sys.modules["polars"], set(frame.dtypes)
        if all(dtype.is_numeric() or dtype == polars.Boolean for dtype in dtypes):
            is_float = dtypes in ({polars.Float16}, {polars.Float32}, {polars.Float64})
            return np.asarray((frame if is_float else frame.cast(polars.Float64)).to_numpy())
    elif is_instance(frame, "pandas", "DataFrame"):
        dtypes = set(frame.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            keeps_dtype = len(dtypes) == 1 and dtypes.pop().kind != "b"
            return np.asarray(frame.to_numpy(None if keeps_dtype else np.float64))
    return None


def convert_frame(frame: Any, parameter_name: str) -> NDArray[Any]:
    """Return `frame` as a matrix of real numbers, with NaN for missing values."""
    if (values := _convert_numeric_frame(frame)) is not None:
        return values
    columns = [
        convert_column(column, parameter_name, index if name is None else name)
        for index, (name, column) in enumerate(iterate_columns(frame))
    ]
    row_count = len(columns[0] if columns else frame)
    is_float32 = all(column.dtype.char in "eEf" for column in columns)
    values = np.empty((row_count, len(columns)), np.float32 if is_float32 else np.float64)
    for start in range(0, row_count, _tuning.FRAME_BLOCK_ROWS):
        span = slice(start, start + _tuning.FRAME_BLOCK_ROWS)
        for index, column in enumerate(columns):
            values[span, index] = column[span]
    return values
