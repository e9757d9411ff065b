"""Tables with categorical columns, as float matrices: the numeric columns, then category codes."""

import math
import reprlib
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans._data.dense import convert_to_numeric_array, is_dask, is_sliceable, is_sparse
from ckmeans._data.frames import (
    convert_column,
    get_mask,
    get_missing_types,
    has_categorical_type,
    is_frame,
    is_instance,
    iterate_columns,
)
from ckmeans._data.validation import check_finite, check_shape
from ckmeans._errors import EmptyColumnError, InputError
from ckmeans._types import Floats, Indices

MAX_CATEGORIES = 2**24  # float32 holds every code exactly
_UNSEEN_CODE = -1.0


class Table:
    """The columns of a frame, an array or a nested list. `labels` are their names or indices."""

    def __init__(self, X: Any, parameter_name: str = "X") -> None:
        self.parameter_name, self.is_frame = parameter_name, is_frame(X)
        if is_dask(X) or is_sparse(X):
            kind, call = ("sparse", "toarray") if is_sparse(X) else ("on Dask", "compute")
            problem = f"is {kind}, which KPrototypes does not support"
            raise InputError(parameter_name, problem, f"Pass {parameter_name}.{call}().")
        if self.is_frame:
            pairs = list(iterate_columns(X))
            self.labels, self.columns = [name for name, _ in pairs], [cells for _, cells in pairs]
            shape: tuple[int, ...] = len(self.columns[0]) if pairs else len(X), len(pairs)
            check_shape(shape)
        else:
            array = _convert_to_array(X)
            check_shape(shape := array.shape)
            self.labels, self.columns = list(range(shape[1])), list(array.T)
        self.n_samples, self.n_features = shape

    def read_numbers(self, index: int) -> NDArray[Any]:
        column, label = self.columns[index], self.labels[index]
        if self.is_frame:
            return convert_column(column, self.parameter_name, label)
        try:
            return convert_to_numeric_array(column, f"Column {label} of {self.parameter_name}")
        except ValueError as error:
            raise ValueError(f"{str(error).rstrip('.')}. List it in categorical.") from None

    def factorize(self, index: int) -> tuple[Indices, list[Any]]:
        """Return each cell's index in a list of values, in which None stands for a missing one."""
        try:
            codes, values = _factorize_column(self.columns[index])
        except (TypeError, NotImplementedError) as error:
            problem = f"has a value that cannot be a category in column {self.labels[index]!r}"
            raise InputError(self.parameter_name, f"{problem} ({error})") from None
        missing_types = get_missing_types()
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        values = [None if type(v) in missing_types or v != v else v for v in values]
        return codes, [*values, None]  # the last is for the index -1


def _convert_to_array(X: Any) -> NDArray[Any]:
    """Return an array in which the numbers of a nested list have not become strings."""
    if isinstance(X, list | tuple):
        return np.array(X, object)
    array: NDArray[Any] = np.asanyarray(X[0 : X.shape[0]] if is_sliceable(X) and X.ndim else X)
    mask, array = get_mask(array), np.asarray(array)
    return array if mask is None else np.where(mask, np.array(None), array)


def _factorize_column(column: Any) -> tuple[Indices, list[Any]]:
    if hasattr(column, "factorize"):  # pandas
        codes, values = column.factorize()
        return codes, values.tolist()
    if hasattr(column, "dictionary_encode"):  # Arrow
        encoded = column.dictionary_encode()
        encoded = encoded.combine_chunks() if hasattr(encoded, "combine_chunks") else encoded
        codes = encoded.indices.cast("int64").fill_null(-1).to_numpy()
        return codes, encoded.dictionary.to_pylist()
    if is_instance(column, "polars", "Series"):
        values = column.drop_nulls().unique()
        if not len(values):
            return np.full(len(column), -1), []
        codes = column.replace_strict(values, np.arange(len(values)), default=-1)
        return codes.to_numpy(), values.to_list()
    cells = np.asarray(column)
    if cells.dtype.kind in "biuf":
        values, codes = np.unique(cells, return_inverse=True)
        return codes, values.tolist()
    items = cells.tolist()
    indices = {value: index for index, value in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(indices.__getitem__, items), np.intp, len(items)), list(indices)


def _holds_text(column: Any) -> bool:
    if has_categorical_type(column):
        return True
    dtype = getattr(column, "dtype", None)
    if not isinstance(dtype, np.dtype):
        return False
    return dtype.kind in "UST" or (
        dtype.kind == "O" and any(issubclass(t, str | bytes) for t in set(map(type, column)))
    )


def _holds_booleans(column: Any) -> bool:
    dtype = column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        types = {type(value) for value in column if not isinstance(value, float) or value == value}
        return bool(types := types - get_missing_types()) and types <= {bool, np.bool_}
    return str(dtype).lower().startswith("bool")


def _check_unambiguous(table: Table, index: int) -> None:
    """NumPy turns the numbers of a mixed list into strings, so such a column may be either."""
    column = table.columns[index]
    if table.is_frame or column.dtype.kind not in "UST":
        return
    try:
        column.astype(np.float64)
    except ValueError:
        return
    raise InputError(
        "categorical",
        f"is needed, since X is an array of strings whose column {index} holds numbers",
        "List the categorical columns.",
    )


def _find_column(table: Table, key: Any) -> int:
    count = table.n_features
    if isinstance(key, Integral) and not isinstance(key, bool):
        if -count <= int(key) < count:
            return int(key) % count
        raise InputError("categorical", f"has the index {key}, but X has {count} columns")
    if not isinstance(key, str):
        raise InputError("categorical", f"must hold column names or indices, not {key!r}")
    if (match_count := table.labels.count(key)) == 1:
        return table.labels.index(key)
    problem = f"has the name {str(key)!r}, but X has {match_count or 'no'} columns of that name"
    names = reprlib.Repr(maxlist=20).repr(table.labels)
    raise InputError(
        "categorical", problem, f"Its columns are {names}." if table.is_frame else "Give indices."
    )


def select_categorical(table: Table, categorical: Any) -> list[int]:
    """Return the ascending indices of the categorical columns."""
    if categorical is None:
        columns = [j for j, c in enumerate(table.columns) if _holds_text(c) or _holds_booleans(c)]
        for index in columns:
            _check_unambiguous(table, index)
        return columns
    is_single = isinstance(categorical, str) or not isinstance(categorical, Iterable)
    keys = [categorical] if is_single else list(categorical)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != table.n_features:
            problem = f"is a mask of length {len(keys)}, but X has {table.n_features} columns"
            raise InputError("categorical", problem)
        keys = np.flatnonzero(keys).tolist()
    text_columns = {j for j, c in enumerate(table.columns) if table.is_frame and _holds_text(c)}
    return sorted({_find_column(table, key) for key in keys} | text_columns)


def _sort_categories(values: set[Any]) -> list[Any]:
    """Return an order that depends on neither the container nor the order of the rows."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, str(value)))


class TableEncoder:
    """`categories[j]` lists the values of categorical column j; a code is an index in that list."""

    def __init__(self, n_features: int, categories: dict[int, list[Any]]) -> None:
        self.n_features, self.categories = n_features, categories
        self.numeric_columns = [j for j in range(n_features) if j not in categories]
        self.column_order = [*self.numeric_columns, *categories]  # of an encoded matrix

    @classmethod
    def fit_table(cls, table: Table, columns: list[int]) -> tuple[TableEncoder, Floats]:
        """Return the encoder for the values that occur in `columns`, and the encoded table."""
        factorized, categories = {j: table.factorize(j) for j in columns}, {}
        for j, (codes, values) in factorized.items():
            is_used = np.zeros(len(values), bool)
            is_used[codes] = True
            used_values = {values[index] for index in np.flatnonzero(is_used).tolist()} - {None}
            if not used_values:
                raise EmptyColumnError(table.labels[j])
            if len(used_values) > MAX_CATEGORIES:
                problem = f"has {len(used_values)} categories in column {table.labels[j]!r}"
                raise InputError("X", f"{problem}, but the limit is {MAX_CATEGORIES}")
            categories[j] = _sort_categories(used_values)
        encoder = cls(table.n_features, categories)
        return encoder, encoder.encode_table(table, factorized)

    @cached_property
    def _codes(self) -> dict[int, dict[Any, float]]:
        return {
            j: dict(zip(values, range(len(values)), strict=True)) | {None: math.nan}
            for j, values in self.categories.items()
        }

    def encode_table(
        self, table: Table, factorized: dict[int, tuple[Indices, list[Any]]] | None = None
    ) -> Floats:
        """Return the float64 matrix. A missing cell is NaN, and an unseen category is -1."""
        matrix = np.empty((table.n_samples, self.n_features))
        for position, j in enumerate(self.column_order):
            if j in self.categories:
                indices, values = factorized.pop(j) if factorized else table.factorize(j)
                codes = np.array([self._codes[j].get(value, _UNSEEN_CODE) for value in values])
                matrix[:, position] = codes.take(indices)
                continue
            matrix[:, position] = numbers = table.read_numbers(j)
            if len(rows := np.flatnonzero(np.isinf(numbers))):
                problem = f"contains infinity, first at row {{row}}, column {table.labels[j]!r}"
                raise InputError(table.parameter_name, problem, row_index=int(rows[0]))
        return matrix

    def encode_centers(self, centers: Any, parameter_name: str) -> Floats:
        """Return `encode_table` for centers, whose cells must be present and known."""
        table = Table(centers, parameter_name)
        if table.n_features != self.n_features:
            problem = f"must have {self.n_features} columns, as X does, not {table.n_features}"
            raise InputError(parameter_name, problem)
        matrix = self.encode_table(table)
        restored = self.restore_order(matrix)
        check_finite(restored, parameter_name)
        for j in self.categories:
            if len(rows := np.flatnonzero(restored[:, j] < 0)):
                problem = f"has a category that X does not, at row {{row}}, column {j}"
                raise InputError(parameter_name, problem, row_index=int(rows[0]))
        return matrix

    def restore_order(self, matrix: Floats) -> Floats:
        """Return a copy of an encoded matrix, with the columns in the table's order."""
        return matrix.take(np.argsort(self.column_order), axis=1)

    def decode_centers(self, centers: Floats) -> NDArray[Any]:
        """Return float64 if that holds every category exactly, and otherwise objects."""
        codes = self.restore_order(centers)
        decoded: NDArray[Any] = codes.astype(np.float64 if self._has_numeric_values else object)
        for j, values in self.categories.items():
            for row, code in enumerate(codes[:, j].tolist()):
                decoded[row, j] = values[int(code)]
        return decoded

    @cached_property
    def _has_numeric_values(self) -> bool:
        return all(
            type(value) in (int, float) and abs(value) <= 2**53
            for values in self.categories.values()
            for value in values
        )
