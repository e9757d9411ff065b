"""The base class for formats whose table may be preceded by titles and contain blank rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ckmeans._types import Indices
from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import format_count
from ckmeans.cli.inference.header import HeaderLocation, detect_header
from ckmeans.cli.input_table import InMemoryTable, ReadOptions


class GridTable(InMemoryTable):
    """A table within a grid: all cells of a text file or a sheet, as strings.

    Attributes
    ----------
    header_index : int or None
        The grid index of the header, if there is one.
    grid_indices : ndarray of shape (row_count,)
        The grid index of each data row.
    """

    def __init__(
        self, source_name: str, grid: pl.DataFrame, row_numbers: Indices, options: ReadOptions
    ) -> None:
        """`row_numbers` has the line or row number in the file of each row of `grid`."""
        self.source_name, self._row_numbers = source_name, row_numbers
        nonblank_rows = _find_nonblank_rows(grid)
        if len(nonblank_rows) == 0:
            raise UsageError(f"{source_name} is empty.")
        self.header_index, data_start, is_header_uncertain = self._locate_header(
            grid, nonblank_rows, options
        )
        self.grid_indices = nonblank_rows[nonblank_rows >= data_start]
        header: Sequence[str | None] = [None] * grid.width
        if self.header_index is not None:
            header = self._parse_header(grid.row(self.header_index))
        super().__init__(source_name, header, _select_rows(grid, self.grid_indices))
        self.last_block_start = int(np.flatnonzero(np.diff(self.grid_indices, prepend=-2) > 1)[-1])

        header_number = 0 if self.header_index is None else int(row_numbers[self.header_index])
        self.description["header"] = header_number
        if header_number and is_header_uncertain:
            self.notes.append(
                f"The column names are from {self.row_noun} {header_number}; "
                "--header 0 reads it as data."
            )
        table_start = data_start if self.header_index is None else self.header_index
        if title_count := int(np.count_nonzero(nonblank_rows < table_start)):
            self.notes.append(
                f"Ignored {format_count(title_count, self.row_noun)} above the table."
            )

    def get_row_numbers(self, row_indices: Any) -> Any:
        return self._row_numbers[self.grid_indices[row_indices]]

    def _parse_header(self, cells: Sequence[str | None]) -> Sequence[str | None]:
        """Return one name for each column of the grid. A subclass may override this."""
        return cells

    def _locate_header(
        self, grid: pl.DataFrame, nonblank_rows: Indices, options: ReadOptions
    ) -> HeaderLocation:
        if options.header_line == 0:
            return HeaderLocation(header_index=None, data_start=0)
        if options.header_line is not None:
            header_index = int(self._row_numbers.searchsorted(options.header_line))
            if header_index not in nonblank_rows:
                raise UsageError(
                    f"--header: {self.row_noun} {options.header_line} of {self.source_name} "
                    "is empty."
                )
            return HeaderLocation(header_index, data_start=header_index + 1)
        location = detect_header(grid, nonblank_rows, options.expected_columns)
        if location.header_index is None and location.is_uncertain:
            row_number = self._row_numbers[location.data_start]
            raise UsageError(
                f"{self.source_name}: {self.row_noun} {row_number} may be data or column names. "
                f"Specify --header 0 for data or --header {row_number} for names."
            )
        return location


def _find_nonblank_rows(grid: pl.DataFrame) -> Indices:
    def has_content(cells: pl.Series) -> NDArray[np.bool_]:
        # \x1a is the DOS end-of-file marker.
        return cells.str.contains(r"[^\s\x1a]").fill_null(False).to_numpy(writable=True)

    if grid.is_empty():
        return np.empty(0, np.intp)
    # For speed, examine the other columns only in the rows whose first cell is blank.
    is_nonblank = has_content(grid.to_series(0))
    cells = pl.concat(_select_rows(grid, np.flatnonzero(~is_nonblank)).get_columns())
    is_nonblank[~is_nonblank] = has_content(cells).reshape(grid.width, -1).any(axis=0)
    return np.flatnonzero(is_nonblank)


def _select_rows(grid: pl.DataFrame, sorted_indices: Indices) -> pl.DataFrame:
    """Return `grid[sorted_indices]`, without a copy if the rows are contiguous."""
    count = len(sorted_indices)
    if count and sorted_indices[-1] - sorted_indices[0] == count - 1:
        return grid.slice(int(sorted_indices[0]), count)
    return grid[sorted_indices]
