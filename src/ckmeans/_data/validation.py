"""Checks of the shape, the weights and the values of the input."""

from typing import Any, NoReturn

import numpy as np

from ckmeans import _tuning
from ckmeans._core.data import OutOfRangeError
from ckmeans._data.dense import convert_to_numeric_array
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._errors import RESCALE_REMEDY, InputError, offset_row_errors
from ckmeans._types import Floats

_MIN_EXTENT = 1e-145  # the square of a smaller difference loses precision in float64
_MAX_MAGNITUDE = 1e140  # distances between smaller values do not overflow
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def check_shape(shape: tuple[int, ...], allow_no_rows: bool = False) -> None:
    """Raise unless `shape` is that of a matrix. scikit-learn's checks match some of the words."""
    if len(shape) == 2 and 0 not in shape:
        return
    if len(shape) == 1:
        raise InputError(
            "X",
            f"must have 2 dimensions, but has 1, of length {shape[0]}",
            "Reshape your data: np.reshape(X, (-1, 1)) or X.reshape(-1, 1) if it is one column, "
            "X.reshape(1, -1) if it is one row.",
        )
    if len(shape) != 2:
        raise InputError("X", f"must have 2 dimensions, rows and columns, but has shape {shape}")
    for size, axis_name in zip(shape, ("sample", "feature"), strict=True):
        if size == 0 and not (allow_no_rows and axis_name == "sample"):
            raise InputError(
                "X", f"has 0 {axis_name}(s) (shape={shape}) while a minimum of 1 is required"
            )


def check_weights_shape(shape: tuple[int, ...], row_count: int) -> None:
    if shape != (row_count,):
        raise InputError(
            "sample_weight",
            f"must have one value for each of the {row_count} rows of X, but has shape {shape}",
        )


def check_positive_weight(max_weight: float) -> None:
    if max_weight == 0:
        raise InputError(
            "sample_weight", "is zero for every row; at least one weight must be positive"
        )


def normalize_weights(
    sample_weight: Any, row_count: int, allow_all_zero: bool = False
) -> tuple[Floats | None, float]:
    """Return the weights divided by `weight_scale`, and that scale.

    The scale is the power of two that brings the largest weight into [1, 2), so dividing is exact.
    """
    if sample_weight is None:
        return None, 1.0
    weights = convert_to_numeric_array(sample_weight, "sample_weight").astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    check_weights_shape(weights.shape, row_count)
    max_weight = weights.max()
    if not (weights.min() >= 0 and max_weight < np.inf):
        row_index = int(np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[0])
        raise InputError(
            "sample_weight",
            f"must be finite and not negative, but is {weights[row_index]} at row {{row}}",
            row_index=row_index,
        )
    if not allow_all_zero:
        check_positive_weight(max_weight)
    exponent = int(np.frexp(max_weight)[1]) - 1
    return np.ldexp(weights, -exponent, out=weights), 2.0**exponent


def check_finite(
    values: Floats, parameter_name: str, block: RowBlock | None = None, allows_nan: bool = False
) -> None:
    """Raise at the first NaN or infinity of a matrix, or of the stored values of `block`."""
    flat = values.reshape(-1)
    allows_nan = allows_nan or bool(block and block.has_missing_cells)
    for start in range(0, len(flat), _tuning.CACHE_BLOCK_VALUES):
        part = flat[start : start + _tuning.CACHE_BLOCK_VALUES]
        is_finite = ~np.isinf(part) if allows_nan else np.isfinite(part)
        if np.count_nonzero(is_finite) == len(is_finite):  # `all` is slower on small arrays
            continue
        position = start + int(is_finite.argmin())
        row, column = block.locate_value(position) if block else divmod(position, values.shape[1])
        kind = "NaN" if np.isnan(flat[position]) else "infinity"
        remedy = "Drop the rows with such values, or fill them in, before clustering."
        if kind == "NaN" and parameter_name == "X":
            remedy += " KMeans(metric='nan_euclidean') ignores missing cells."
        raise InputError(
            parameter_name,
            f"contains {kind}, first at row {{row}}, column {column}",
            remedy,
            row_index=row,
        ) from None


def check_float32_range(rows: RowSource) -> None:
    """Raise if a float64 row of positive weight could make a float32 center infinite."""
    for span, block in rows.iter_blocks():
        values = block.values
        if block.is_narrow or max(-values.min(initial=0), values.max(initial=0)) <= _MAX_FLOAT32:
            continue
        for position in np.flatnonzero(np.abs(block.values) > _MAX_FLOAT32):
            row, column = block.locate_value(int(position))
            if block.sample_weight is None or block.sample_weight[row]:
                raise InputError(
                    "X",
                    f"has {block.values.flat[position]:g} at row {{row}}, column {column}, which "
                    "is beyond the range of the model's float32 centers",
                    "Rescale X, or start from float64 rows.",
                    row_index=span.start + row,
                )


def check_resolution(rows: RowSource) -> None:
    """Raise if the rows differ, but by so little that squared distances underflow."""
    if rows.dtype == np.float32 or rows.robust_variance > _MIN_EXTENT**2:
        return
    blocks = (block.values for _, block in rows.iter_blocks())
    if rows.is_sparse:
        extent = max(np.abs(values).max(initial=0) for values in blocks)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            extremes = [f.reduce(values) for values in blocks for f in (np.fmin, np.fmax)]
            extent = np.fmax.reduce(np.fmax.reduce(extremes) - np.fmin.reduce(extremes))
    if 0 < extent < _MIN_EXTENT:
        raise InputError(
            "X",
            f"has rows that differ by at most {extent:.3g}, where squared distances underflow",
            RESCALE_REMEDY,
        )


def raise_no_direction() -> NoReturn:
    raise InputError(
        "X", "has only rows of zeros with positive weight, and metric='cosine' needs a direction"
    )


def raise_zero_center(parameter_name: str, row_index: int) -> NoReturn:
    problem = "is all zeros at row {row}, so that center has no direction under metric='cosine'"
    raise InputError(parameter_name, problem, row_index=row_index)


def _raise_range_error(rows: RowSource | None) -> NoReturn:
    largest_value, largest_row = 0.0, None
    for span, block in rows.iter_blocks() if rows is not None else ():
        with offset_row_errors(span.start):
            check_finite(block.values, "X", block)
        flat = block.values.reshape(-1)
        flat = np.nan_to_num(flat) if block.has_missing_cells else flat
        for position in (flat.argmin(), flat.argmax()) if flat.size else ():
            if abs(float(flat[position])) > abs(largest_value):
                largest_value = float(flat[position])
                largest_row = span.start + block.locate_value(int(position))[0]
    problem = "has rows more than 1e147 from the centers, where squared distances overflow"
    if abs(largest_value) > _MAX_MAGNITUDE:
        problem += f"; it has {largest_value:g} at row {{row}}"
        raise InputError("X", problem, RESCALE_REMEDY, row_index=largest_row) from None
    remedy = RESCALE_REMEDY if rows is None else "Check init and cluster_centers_."
    raise InputError("X", problem, remedy) from None


class translate_range_errors:
    """A context that turns an `OutOfRangeError` into an `InputError` about a value of `rows`.

    The core detects NaN, infinity and overflow as it computes, but does not locate them. None
    stands for rows that are known to be finite. This is a class because `contextmanager` would add
    a microsecond to each small call.
    """

    def __init__(self, rows: RowSource | None) -> None:
        self.rows = rows

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, OutOfRangeError):
            _raise_range_error(self.rows)
