"""Locate the header and the first data row in a grid of text that may start with titles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ckmeans._model.columns import normalize_name
from ckmeans._types import Indices
from ckmeans.cli.inference.cells import CellKind, parse_text_cells

# The sample has room for titles above enough data rows. A wide grid gets fewer rows, to save time.
_MAX_SAMPLE_ROWS = 200
_MIN_SAMPLE_ROWS = 20
_MAX_SAMPLE_CELLS = 100_000

_MIN_YEAR, _MAX_YEAR = 1800, 2100  # integers in this range may be years that name columns
_MIN_PROGRESSION_LENGTH = 4  # fewer numbers are evenly spaced by chance too often
_MIN_ROWS_FOR_RANGE = 3  # fewer rows do not establish a column's range
_MIN_ROWS_FOR_ANY_NUMBERS = 10  # from here, numbers that are no sequence may be names too

_COMMENT_PREFIXES = ("# ", "//", "sep=", "```")


class HeaderLocation(NamedTuple):
    """The result of header detection, as row indices of the grid."""

    header_index: int | None  # None if there is no header
    data_start: int
    is_uncertain: bool = False  # the table's first row may be either names or data


def detect_header(
    grid: pl.DataFrame, nonblank_rows: Indices, expected_columns: Sequence[str]
) -> HeaderLocation:
    """Locate the header by the first rule that applies.

    1. It is the row that contains all of `expected_columns`.
    2. It is a row with text above the numeric columns.
    3. If no column is numeric, it is the first row of the table.
    4. It is the first row of the table, if that is a sequence such as 0, 1, 2 or 2019, 2020 that
       differs from the numbers below it.

    Otherwise there is no header. That is uncertain if the first row is such a sequence, or far
    outside the range of the numbers below it.
    """
    sample = _GridSample(grid, nonblank_rows)
    row = sample.find_row_with_names(expected_columns)
    if row is None:
        row = sample.find_text_header()
    if row is not None:
        header_index = int(nonblank_rows[row])
        return HeaderLocation(header_index, header_index + 1)

    row = sample.find_first_table_row()
    grid_index = int(nonblank_rows[row])
    if not sample.is_numeric_column.any():
        return HeaderLocation(grid_index, grid_index + 1, is_uncertain=True)
    if row + 1 < sample.row_count and sample.is_sequence(row):
        if sample.differs_from_rows_below(row):
            return HeaderLocation(grid_index, grid_index + 1, is_uncertain=True)
        return HeaderLocation(None, grid_index, is_uncertain=not sample.is_sequence(row + 1))
    may_be_names = sample.is_numeric_column.sum() > 1 or sample.has_years(row)
    is_far = may_be_names and sample.is_far(row, _MIN_ROWS_FOR_ANY_NUMBERS)
    return HeaderLocation(None, grid_index, is_uncertain=is_far)


class _GridSample:
    """The first nonblank rows of a grid, with each cell classified as a number, text or neither.

    Methods take and return row indices of the sample. `_is_number`, `_is_text` and `_values` have
    only the numeric columns.
    """

    def __init__(self, grid: pl.DataFrame, nonblank_rows: Indices) -> None:
        max_rows = max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // grid.width))
        self._grid_indices = nonblank_rows[:max_rows]
        self.row_count = len(self._grid_indices)
        cells = pl.concat(grid[self._grid_indices].get_columns()).fill_null("").str.strip_chars()
        parsed = parse_text_cells(cells)
        self._cells = cells.to_numpy().reshape(grid.width, -1).T
        kinds = parsed.kinds.reshape(grid.width, -1).T
        values = parsed.values.reshape(grid.width, -1).T
        is_number = ~np.isnan(values)
        is_text = ~is_number & (kinds != CellKind.MISSING)

        # The upper rows may be titles, so only the lower half determines a column's type.
        lower_half = self._lower_half = slice(self.row_count // 2, None)
        number_counts = is_number[lower_half].sum(axis=0)
        text_counts = is_text[lower_half].sum(axis=0)
        self.is_numeric_column = number_counts >= np.maximum(text_counts, 1)
        self._is_number = is_number[:, self.is_numeric_column]
        self._is_text = is_text[:, self.is_numeric_column]
        self._values = values[:, self.is_numeric_column]
        self._numbers_by_row = [row[~np.isnan(row)] for row in values]

        # A row's width is its number of non-empty cells.
        self._widths = (self._cells != "").sum(axis=1)
        is_data_row = self._is_number.sum(axis=1) > self._is_text.sum(axis=1)
        data_widths = self._widths[lower_half][is_data_row[lower_half]]
        self._data_width = data_widths.max(initial=0) or grid.width

    def find_row_with_names(self, names: Sequence[str]) -> int | None:
        """Return the first row that contains all of `names` and has no data above it."""
        expected = {normalize_name(name) for name in names}
        if not expected or any(name.isdecimal() for name in expected):  # may be column positions
            return None
        for row, cells in enumerate(self._cells):
            actual = {normalize_name(cell.removeprefix("# ")) for cell in cells}
            if expected <= actual and not self._has_data_above(row):
                return row
        return None

    def find_text_header(self) -> int | None:
        """Return the widest row above the data that has text in the numeric columns."""
        # A header may contain integers, such as years, but not a number such as 3.7.
        is_integer = self._values == np.round(self._values)
        is_candidate = self._is_text.any(axis=1) & (is_integer | ~self._is_number).all(axis=1)
        # It must name at least half of the numeric columns.
        name_counts = (self._is_text | self._is_number).sum(axis=1)
        is_candidate &= 2 * name_counts >= self.is_numeric_column.sum()
        candidates = [
            row
            for row in np.flatnonzero(is_candidate).tolist()
            if not self._has_data_above(row) and not self._is_comment(row)
        ]
        if not candidates:
            return None
        max_width = self._widths[candidates].max()
        widest = [row for row in candidates if self._widths[row] == max_width]
        # On a tie, take the last that follows a blank row, else the first: a blank row separates
        # titles from the header, while a row of units follows the header directly.
        header = int(max(filter(self._follows_blank_row, widest[1:]), default=widest[0]))

        # A single cell that a blank row separates from wider rows is a title.
        width_below = np.median(self._widths[header + 1 :]) if header + 1 < self.row_count else 0
        is_title = max_width <= 1 and width_below > 1 and self._follows_blank_row(header + 1)
        return None if is_title else header

    def find_first_table_row(self) -> int:
        """Return the first row that has a number, or over half of the typical width."""
        typical_width = np.median(self._widths[self._lower_half])
        is_in_table = (2 * self._widths > typical_width) | self._is_number.any(axis=1)
        rows = range(self.row_count)
        return next((row for row in rows if is_in_table[row] and not self._is_comment(row)), 0)

    def is_sequence(self, row: int) -> bool:
        """Return whether the row's numbers are 0, 1, 2..., evenly spaced, or monotonic years."""
        values = self._numbers_by_row[row]
        if len(values) < 2 or np.abs(values).max() > 2**53 or not (steps := np.diff(values)).all():
            return False
        counts_from_zero = values[0] == 0 and steps[0] == 1
        is_progression = np.allclose(steps, steps[0]) and (
            counts_from_zero or len(values) >= _MIN_PROGRESSION_LENGTH
        )
        is_monotonic = (steps > 0).all() or (steps < 0).all()
        return bool(is_progression or (self.has_years(row) and is_monotonic))

    def has_years(self, row: int) -> bool:
        values = self._numbers_by_row[row]
        return bool(np.isin(values, np.arange(_MIN_YEAR, _MAX_YEAR + 1)).all())

    def differs_from_rows_below(self, row: int) -> bool:
        """Return whether the row has integers above mostly fractions, years, or distant values."""
        values, values_below = self._values[row], self._values[row + 1 :]
        with np.errstate(invalid="ignore"):
            differs_in_type = (values_below % 1 > 0).mean() > 0.5 and not (values % 1 > 0).any()
        has_years = self.has_years(row) and not self.has_years(row + 1)
        return bool(differs_in_type or has_years or self.is_far(row, _MIN_ROWS_FOR_RANGE))

    def is_far(self, row: int, min_row_count: int) -> bool:
        """Return whether each of the row's numbers is far outside the range of those below it."""
        values, values_below = self._values[row], self._values[row + 1 :]
        if len(values_below) < min_row_count or not self._is_number[row].any():
            return False
        with np.errstate(invalid="ignore", over="ignore"):
            minimum, maximum = np.fmin.reduce(values_below), np.fmax.reduce(values_below)
            margin = maximum - minimum
            is_far = (values < minimum - margin) | (values > maximum + margin)
        return bool(is_far[self._is_number[row]].all())

    def _has_data_above(self, row: int) -> bool:
        """Return whether a previous row has a number, and is as wide as `row` or as the data."""
        is_wide = self._widths[:row] >= min(self._widths[row], self._data_width)
        return bool((self._is_number[:row].any(axis=1) & is_wide).any())

    def _is_comment(self, row: int) -> bool:
        return bool(self._widths[row] == 1) and self._cells[row][0].startswith(_COMMENT_PREFIXES)

    def _follows_blank_row(self, row: int) -> bool:
        return bool(self._grid_indices[row] > self._grid_indices[row - 1] + 1)
