"""Write a table in another format than its own, without changing the value of any cell."""

import datetime
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, BinaryIO

import numpy as np
import polars as pl
lazy import xlsxwriter

from ckmeans.cli.errors import UsageError, format_polars_error
from ckmeans.cli.inference.cells import find_missing_cells
from ckmeans.cli.inference.numbers import ParsedColumn
from ckmeans.cli.input_table import InputTable

# Excel's limits.
MAX_SHEET_COLUMNS = 2**14
MAX_SHEET_INTEGER = 1e15  # exclusive; a cell has 15 significant digits
_MAX_SHEET_FLOAT = 1e308  # exclusive
_MAX_SHEET_ROWS = 2**20
_MAX_CELL_CHARACTERS = 32_767
_MIN_SHEET_YEAR = 1901  # Excel has no earlier dates, and counts February 29, 1900

_NUMBER_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class _ExactFloat(float):
    """XlsxWriter formats 16 digits, but a float may need 17."""

    def __format__(self, format_specification: str) -> str:
        return float.__repr__(self)


@dataclass(frozen=True)
class TableConverter:
    table: InputTable
    feature_columns: Mapping[int, ParsedColumn]  # by index; text in them is known to be numbers

    def write_delimited(self, delimiter: str, file: BinaryIO, results: pl.DataFrame) -> None:
        header = pl.DataFrame([[name] for name in self._get_header(results)], orient="col")
        file.write(header.write_csv(separator=delimiter, include_header=False).encode())
        start = 0
        for frame in self.table.iter_frames():
            columns = [*map(self._convert_to_flat, frame), *results.slice(start, frame.height)]
            try:
                text = pl.DataFrame(columns).write_csv(separator=delimiter, include_header=False)
            except pl.exceptions.PolarsError as error:
                raise UsageError(
                    f"{self.table.source_name} cannot be written as text: "
                    f"{format_polars_error(error)}. Use a file of the input's format for -o."
                ) from None
            file.write(text.encode())
            start += frame.height

    def write_parquet(self, file: BinaryIO, results: pl.DataFrame) -> None:
        table = self.table
        columns = pl.concat(table.iter_frames()).get_columns()
        if table.file_format == "csv":
            columns = [self._convert_text(index, cells) for index, cells in enumerate(columns)]
        frame = pl.DataFrame([*columns, *results])
        header = self._get_header(results)
        is_unique = len(set(header)) == len(header)
        frame.columns = header if is_unique else [*table.column_names, *results.columns]
        frame.write_parquet(file)

    def write_xlsx(self, file: BinaryIO, results: pl.DataFrame) -> None:
        table, names = self.table, self._get_header(results)
        row_count = table.row_count + 1  # with the header
        if row_count > _MAX_SHEET_ROWS or len(names) > MAX_SHEET_COLUMNS:
            raise UsageError(
                f"-o: with its header and labels, {table.source_name} has {row_count:,} rows and "
                f"{len(names):,} columns, but a sheet has at most {_MAX_SHEET_ROWS:,} rows and "
                f"{MAX_SHEET_COLUMNS:,} columns. Use a .csv or .parquet file."
            )
        columns = (self._list_sheet_values(*item) for item in enumerate(table.iter_typed_columns()))
        buffer = io.BytesIO()  # XlsxWriter would wrap a failed write in its own exception
        with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
            sheet = workbook.add_worksheet()
            styles = {
                key: workbook.add_format({"num_format": f}) for key, f in _NUMBER_FORMATS.items()
            }
            for column_index, values in enumerate([*columns, *results]):
                name = names[column_index]
                for row_index, value in enumerate([name or None, *map(_convert_cell, values)]):
                    # `write` would interpret a string that starts with "=" as a formula.
                    write_cell = sheet.write_string if isinstance(value, str) else sheet.write
                    if write_cell(row_index, column_index, value, styles.get(type(value))):
                        raise UsageError(
                            f"-o: a cell of column '{name}' is too long for a sheet, which allows "
                            f"{_MAX_CELL_CHARACTERS:,} characters."
                        )
                if styles.keys() & set(map(type, values)):  # a date that does not fit shows as ###
                    sheet.set_column(column_index, column_index, 19)
        file.write(buffer.getbuffer())

    def _get_header(self, results: pl.DataFrame) -> list[str]:
        names = self.table.header if any(self.table.header) else self.table.column_names
        return [*(name or "" for name in names), *results.columns]

    def _convert_text(self, index: int, cells: pl.Series) -> pl.Series:
        """Return a column of delimited text as numbers, if that loses nothing, else unchanged."""
        feature = self.feature_columns.get(index)
        if feature and feature.number_count == feature.present_count and not feature.unit:
            values = feature.values
            is_integer = np.array_equal(values, np.rint(values), equal_nan=True)
            is_too_long = is_integer and np.any(np.abs(values) >= MAX_SHEET_INTEGER)
            if not (is_too_long or cells.str.contains("^(0[0-9]|[+])").any()):
                return pl.Series(cells.name, values, nan_to_null=True).cast(
                    int if is_integer else float
                )
        # Another column may hold codes such as 1.10, so each number must print as its cell.
        present_cells = cells.filter(~find_missing_cells(cells))
        numbers = present_cells.cast(pl.Float64, strict=False)
        is_exact = numbers.cast(pl.String).str.strip_suffix(".0") == present_cells
        if feature is None and len(present_cells) and is_exact.fill_null(False).all():
            is_integer = not present_cells.str.contains("[^-0-9]").any()
            has_placeholder = len(present_cells) < (cells != "").sum()
            # In a file with decimal commas, 1.125 may be 1125.
            is_unambiguous = is_integer or self.table.description["delimiter"] == ","
            is_short = (numbers.abs() < MAX_SHEET_INTEGER).all()
            if is_unambiguous and is_short and not has_placeholder:
                return cells.cast(int if is_integer else float, strict=False)
        return cells

    def _convert_to_flat(self, cells: pl.Series) -> pl.Series:
        """Convert a column of a type that delimited text lacks."""
        dtype = cells.dtype
        if dtype.is_nested():
            texts = [
                None if value is None else json.dumps(value, ensure_ascii=False, default=str)
                for value in cells.to_list()
            ]
            return pl.Series(cells.name, texts, pl.String)
        if dtype == pl.Binary:
            raise UsageError(
                f"-o: column '{self.table.column_names[int(cells.name)]}' has binary cells, which "
                "only Parquet can store. Use a .parquet file."
            )
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
            return cells.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
        return cells.dt.to_string() if dtype == pl.Duration else cells

    def _list_sheet_values(self, index: int, cells: Iterable[Any]) -> list[Any]:
        if not isinstance(cells, pl.Series):
            return list(cells)
        if self.table.file_format == "csv":  # a placeholder such as NA stays among the numbers
            pairs = zip(self._convert_text(index, cells), cells, strict=True)
            return [text or None if value is None else value for value, text in pairs]
        cells = self._convert_to_flat(cells)
        if cells.dtype in (pl.Float16, pl.Float32):  # so that 1.1 does not become 1.100000024
            cells = cells.cast(pl.String).cast(pl.Float64)
        is_time = cells.dtype in (pl.Datetime, pl.Time)
        if is_time and (
            getattr(cells.dtype, "time_zone", None) or any(cells.dt.nanosecond() % 10**6)
        ):
            cells = cells.dt.to_string()  # a sheet has no time zones, and only milliseconds
        return cells.to_list()


def _convert_cell(value: Any) -> Any:
    """Return None, a value that a sheet stores exactly, or else a string."""
    if isinstance(value, Decimal) and Decimal(f"{float(value):.15g}") == value:
        value = float(value)
    if isinstance(value, float):
        return _ExactFloat(value) if abs(value) < _MAX_SHEET_FLOAT else str(value)
    if isinstance(value, int):
        return value if abs(value) < MAX_SHEET_INTEGER else str(value)
    is_date = type(value) in _NUMBER_FORMATS and getattr(value, "year", np.inf) >= _MIN_SHEET_YEAR
    return value if is_date or value is None else str(value)
