"""Columns whose values are vectors of one length, as matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans._data.frames import convert_column, is_instance, is_vector
from ckmeans._errors import InputError

_MISSING = -1  # the length of a value that is not a vector


def _check_lengths(lengths: NDArray[Any], parameter_name: str) -> int:
    """Return the length of all vectors, or raise at the first that is missing or differs."""
    width = int(lengths[0]) if len(lengths) else 0
    is_invalid = (lengths != width) | (lengths == _MISSING)
    if not is_invalid.any():
        return width
    row_index = int(is_invalid.argmax())
    actual = f"length {lengths[row_index]} at row {{row}} and length {width} in the first row"
    if lengths[row_index] == _MISSING:
        actual = "a null or a scalar at row {row}"
    problem = f"must hold numbers, in rows of equal length, but has {actual}"
    raise InputError(parameter_name, problem, row_index=row_index) from None


def check_row_lengths(rows: Any, parameter_name: str) -> None:
    """Raise if only some of the Python objects `rows` are vectors, or if their lengths differ."""
    lengths = np.array([len(row) if is_vector(row) else _MISSING for row in rows])
    if (lengths != _MISSING).any():
        _check_lengths(lengths, parameter_name)


def _flatten_polars(column: Any) -> tuple[NDArray[Any], list[Any]]:
    vectors = column.list if str(column.dtype).startswith("List") else column.arr
    lengths = vectors.len().cast(int).fill_null(_MISSING).to_numpy()
    return lengths, [column.explode(empty_as_null=False)]


def _flatten_arrow(column: Any) -> tuple[NDArray[Any], list[Any]]:
    if is_instance(column, "pandas", "Series"):
        column = column.array
    column = column.__arrow_array__() if hasattr(column, "__arrow_array__") else column
    chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
    lengths = [chunk.value_lengths().fill_null(_MISSING) for chunk in chunks]
    return np.concatenate(lengths), [chunk.flatten() for chunk in chunks]


def convert_list_column(column: Any, parameter_name: str) -> NDArray[Any]:
    """Return a column of a list type as a matrix. It shares the memory of one chunk of numbers."""
    flatten = _flatten_polars if is_instance(column, "polars", "Series") else _flatten_arrow
    lengths, chunks = flatten(column)
    width = _check_lengths(lengths, parameter_name)
    name = getattr(column, "name", None)
    parts = [convert_column(chunk, parameter_name, name) for chunk in chunks]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(len(lengths), width)
