"""The input of `fit_batch` and `predict_batch`: many matrices of one width."""

from collections.abc import Iterator, Sequence, ValuesView
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._data.dense import (
    FLOAT32,
    FLOAT64,
    convert_to_numeric_array,
    get_compute_dtype,
    is_memory_map,
)
from ckmeans._errors import InputError
from ckmeans._types import Floats, FloatType, Labels


class Problems(NamedTuple):
    matrices: list[NDArray[Any]]
    dtype: FloatType  # in which all are computed
    is_stacked: bool  # they are one three-dimensional array

    @property
    def n_features(self) -> int:
        return int(self.matrices[0].shape[1])

    def create_labels(self) -> Labels | list[Labels]:
        """Return uninitialized labels: a matrix if the input is one array, else a list."""
        if self.is_stacked:
            return np.empty((len(self.matrices), len(self.matrices[0])), np.int32)
        return [np.empty(len(matrix), np.int32) for matrix in self.matrices]

    def iter_floats(
        self, indices: Sequence[int], max_count: int
    ) -> Iterator[tuple[list[int], list[Floats]]]:
        """Yield the problems at `indices` as aligned floats, in groups whose copies are small."""
        group, matrices, copied_bytes = [], [], 0
        for index in indices:
            matrix = self.matrices[index]
            if matrix.dtype != self.dtype or not matrix.flags.aligned:
                with np.errstate(over="ignore"):  # infinity is reported later
                    matrix = matrix.astype(self.dtype, order="C")
                copied_bytes += matrix.nbytes
            group.append(index)
            matrices.append(matrix)
            is_full = copied_bytes > _tuning.DISK_BLOCK_BYTES or len(group) == max_count
            if is_full or index == indices[-1]:
                yield group, matrices
                group, matrices, copied_bytes = [], [], 0


def _convert_array(value: Any, parameter_name: str) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        is_memory_map(value)  # raises if the file is truncated
    return convert_to_numeric_array(value, parameter_name)


def split_by_problem(value: Any, parameter_name: str) -> tuple[list[NDArray[Any]], bool]:
    """Return the arrays of a sequence or an iterator, or else the slices of an array and True."""
    is_object_vector = getattr(value, "dtype", None) == np.dtype(object) and value.ndim == 1
    if is_object_vector or isinstance(value, Sequence | Iterator | ValuesView):
        return [_convert_array(v, f"{parameter_name}[{i}]") for i, v in enumerate(value)], False
    array = _convert_array(value, parameter_name)
    return list(np.atleast_1d(array)), True


def open_problems(X: Any) -> Problems:
    """Return the problems of a three-dimensional array, or of a sequence of matrices."""
    matrices, is_stacked = split_by_problem(X, "X")
    if not matrices or (is_stacked and matrices[0].ndim != 2):
        found = f"shape {(len(matrices), *matrices[0].shape)}" if matrices else "no problem"
        raise InputError(
            "X",
            "must have shape (n_problems, n_samples, n_features), or be a list of matrices, but "
            f"has {found}",
            "If each row is a problem of one column, pass X[:, :, None].",
        )
    checked = matrices[:1] if is_stacked else matrices
    for index, matrix in enumerate(checked):
        if matrix.ndim != 2 or not matrix.shape[1]:
            problem = f"must have shape (n_samples, n_features), but has shape {matrix.shape}"
            raise InputError(f"X[{index}]", problem)
        if matrix.shape[1] != (width := matrices[0].shape[1]):
            raise InputError(f"X[{index}]", f"has {matrix.shape[1]} columns, but X[0] has {width}")
    is_float32 = all(get_compute_dtype(matrix.dtype) == FLOAT32 for matrix in checked)
    return Problems(matrices, FLOAT32 if is_float32 else FLOAT64, is_stacked)


def split_weights(sample_weight: Any, problems: Problems) -> list[Floats | None]:
    """Return each problem's weights, which are not validated. One vector serves every problem."""
    count = len(problems.matrices)
    if sample_weight is None:
        return [None] * count
    weights, _ = split_by_problem(sample_weight, "sample_weight")
    if weights and all(vector.ndim == 0 for vector in weights):
        shared = np.array(weights, np.float64)
        return [shared if len(shared) > 1 else shared.reshape(())] * count  # else it is a scalar
    if len(weights) != count:
        raise InputError(
            "sample_weight", f"must have a vector for each of {count} problems, not {len(weights)}"
        )
    return [np.require(vector, np.float64, ["C", "A"]) for vector in weights]
