"""Determine each column's role: a feature, or a reason to exclude it."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from ckmeans._api.metric import COORDINATE_NAMES
from ckmeans._types import Floats
from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import format_list, truncate_text
from ckmeans.cli.inference.cells import CellKind
from ckmeans.cli.inference.numbers import ParsedColumn
from ckmeans.cli.input_table import InMemoryTable, InputTable

# These patterns match the result of `_normalize_words`. A name counts only above integers.
_WORD_ENDING_IN_ID = (
    r"\w*(paid|\baid|\bbid|acid|oid|luid|quid|lipid|solid|valid|covid|grid|hybrid|humid)"
)
_IDENTIFIER_NAME = re.compile(
    rf"(.* )?((?!{_WORD_ENDING_IN_ID}$|[km]id$)\w*id|sku|zip ?(code|\d)?|post(al)? ?code)"
    r"|id .*|unnamed \d+|index level \d+"
)
# These also end the names of measurements, so the integers must look like serial numbers.
_SERIAL_NUMBER_NAME = re.compile(
    r"(.* )?(no|nr|num|number|code|key|ref|index|tel|(tele)?phone|mobile|invoice|\w+(no|code))"
)
_RESULT_NAME = re.compile(r"(cluster|outlier score)( \d+)?")

# Spreadsheets store a date as a serial number of days. These are the years 1920 and 2064.
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 7_306, 60_000
_MIN_DATE_FRACTION = 0.1  # fewer dates may be numbers that a spreadsheet converted
_MIN_CODE_FRACTION = 0.01  # fewer codes may be typing errors
_MIN_SERIAL_NUMBER_DIGITS = 5
_MIN_EXPECTED_DUPLICATES = 5  # a measurement would then have none with a probability below 1%
_MIN_COUNTER_ROWS = 3  # shorter columns are consecutive by chance too often
_MIN_INEXACT_COUNTER_ROWS = 10  # a shorter counter must be exactly 0, 1, 2... or 1, 2, 3...
_MIN_UNIT_STEP_FRACTION = 0.9  # allows gaps


def get_vector_length(cells: pl.Series) -> int | None:
    """Return the length of the column's lists, if they have one length and contain numbers."""
    dtype = cells.dtype
    if not isinstance(dtype, pl.List | pl.Array) or not dtype.inner.is_numeric():
        return None
    lengths = (cells.list if isinstance(dtype, pl.List) else cells.arr).len().drop_nulls().unique()
    return int(lengths[0]) if len(lengths) == 1 and lengths[0] else None


def find_exclusion_reasons(
    table: InMemoryTable, columns: Sequence[ParsedColumn], indices: Sequence[int]
) -> dict[int, str]:
    """Return the reason for each of the columns `indices` that is not a feature."""
    has_header = any(table.header)
    reasons = {}
    for index in indices:
        if reason := _find_exclusion_reason(table, index, columns[index], has_header):
            reasons[index] = reason
    counters = [index for index, reason in reasons.items() if reason == "row counter"]
    if counters and len(reasons) == len(indices):  # keep a feature, as for the input 1, 2, 3
        del reasons[counters[-1]]
    return reasons


def find_requested_columns(table: InputTable, names: Sequence[str], option: str) -> list[int]:
    """Return the indices of the columns that `option` names."""
    indices = [table.find_column(name) for name in names]
    for index, count in Counter(indices).items():
        if count > 1:
            raise UsageError(f"{option} names '{table.column_names[index]}' twice.")
    return indices


def find_coordinate_columns(table: InputTable, requested_names: Sequence[str] | None) -> list[str]:
    """Return the names of the latitude column and the longitude column, in that order."""
    if requested_names:
        indices = find_requested_columns(table, requested_names, "--columns")
        names = [table.column_names[index] for index in indices]
        if (
            len(names) != 2
            or _has_coordinate_word(names[0], "longitude")
            or _has_coordinate_word(names[1], "latitude")
        ):
            raise UsageError(
                "--metric haversine requires two --columns, latitude and then longitude, "
                f"not {format_list(names)}."
            )
        return names
    return [_find_coordinate_column(table, coordinate) for coordinate in COORDINATE_NAMES]


def _find_coordinate_column(table: InputTable, coordinate: str) -> str:
    """An exact name such as `lat` takes precedence over one such as `pickup_lat`."""
    names = table.column_names
    matches = [name for name in names if _normalize_words(name) in COORDINATE_NAMES[coordinate]]
    matches = matches or [name for name in names if _has_coordinate_word(name, coordinate)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = f"several columns for the {coordinate} ({format_list(matches)})"
    else:
        problem = f"no column named {coordinate}"
    raise UsageError(f"{table.source_name} has {problem}. Specify --columns LATITUDE,LONGITUDE.")


def _has_coordinate_word(name: str, coordinate: str) -> bool:
    return not set(_normalize_words(name).split()).isdisjoint(COORDINATE_NAMES[coordinate])


def _normalize_words(name: str) -> str:
    """Convert `customerID`, `customer_id` or `Customer ID` to `customer id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _find_exclusion_reason(
    table: InMemoryTable, index: int, column: ParsedColumn, has_header: bool
) -> str | None:
    counts, present_count = column.kind_counts, column.present_count
    if present_count == 0:
        return "empty"
    numbers = column.values
    if column.number_count < len(numbers):
        numbers = numbers[~np.isnan(numbers)]
    if counts[CellKind.DATE] > max(counts[CellKind.TEXT], _MIN_DATE_FRACTION * present_count) and (
        ((numbers >= _MIN_SERIAL_DATE) & (numbers <= _MAX_SERIAL_DATE)).all()
    ):
        return "dates"
    # The first values decide it for most measurements.
    is_natural = all((part == np.abs(np.rint(part))).all() for part in (numbers[:100], numbers))
    is_unnamed = has_header and not (table.header[index] or "").strip()
    words = _normalize_words(table.header[index] or "")
    if (
        is_natural
        and column.is_numeric
        and _is_identifier(words, numbers, is_unnamed and not index)
    ):
        return "identifier"
    if is_natural and counts[CellKind.CODE] > max(1, _MIN_CODE_FRACTION * present_count):
        return "codes"
    if not column.is_numeric:
        cells = table.cells.to_series(index)
        if get_vector_length(cells):
            return None
        if cells.dtype.is_nested():
            return "nested"
        example = str(cells[int(column.find_unparsable_rows()[0])]).strip()
        is_like_number = column.number_count or re.match(r"[-+$€£]*[0-9]", example)
        return f"text, such as '{truncate_text(example)}'" if is_like_number else "text"
    if _RESULT_NAME.fullmatch(words) and (is_natural or "score" in words or numbers.min() == -1):
        return "previous result"
    if is_unnamed and 2 * present_count < table.row_count:
        return "cells beside the table"
    return "row counter" if is_natural and _is_row_counter(numbers) else None


def _is_identifier(words: str, integers: Floats, is_unnamed_first_column: bool) -> bool:
    if is_unnamed_first_column or _IDENTIFIER_NAME.fullmatch(words):  # pandas writes no index name
        return True
    if not _SERIAL_NUMBER_NAME.fullmatch(words):
        return False
    min_digits, max_digits = (len(f"{value:.0f}") for value in (integers.min(), integers.max()))
    expected_duplicates = len(integers) ** 2 / (2 * np.ptp(integers) + 2)
    return bool(
        min_digits == max_digits >= _MIN_SERIAL_NUMBER_DIGITS
        or np.count_nonzero(np.diff(integers) == 1) >= _MIN_UNIT_STEP_FRACTION * len(integers)
        or (expected_duplicates >= _MIN_EXPECTED_DUPLICATES and np.diff(np.sort(integers)).all())
    )


def _is_row_counter(integers: Floats) -> bool:
    """Return whether `integers` increase throughout, and mostly by 1."""
    steps = np.diff(integers)
    if len(integers) < _MIN_INEXACT_COUNTER_ROWS:
        return bool(len(integers) >= _MIN_COUNTER_ROWS and integers[0] <= 1 and (steps == 1).all())
    return bool(steps.min() > 0 and (steps == 1).mean() >= _MIN_UNIT_STEP_FRACTION)
