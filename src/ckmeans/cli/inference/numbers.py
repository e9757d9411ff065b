"""Determine each column's type and number format from its cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckmeans._types import Floats
from ckmeans.cli.inference.cells import CellKind, ParsedCells
from ckmeans.cli.input_table import InMemoryTable

# For each decimal separator: the cells that it cannot read, and those that it reads as thousands.
_CONFLICTING_KINDS = {
    ".": (CellKind.COMMA, CellKind.AMBIGUOUS_COMMA),
    ",": (CellKind.POINT, CellKind.AMBIGUOUS_POINT),
}


@dataclass
class ParsedColumn:
    kinds: NDArray[np.uint8]
    values: Floats  # NaN where a cell is not a number in the column's format
    kind_counts: list[int]
    number_count: int = 0
    unit: str | None = None  # "" for no unit; None if unknown, because no value is nonzero
    decimal_separator: str | None = None  # None if no cell has a separator
    assumption: str | None = None  # a note on how an ambiguous cell was read
    ambiguity: str | None = None  # the error to raise if the column is used

    @property
    def present_count(self) -> int:
        return len(self.kinds) - self.kind_counts[CellKind.MISSING]

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the non-missing cells are numbers."""
        return 0 < self.present_count <= 2 * self.number_count

    def find_unparsable_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.isnan(self.values) & (self.kinds != CellKind.MISSING))


def parse_columns(table: InMemoryTable, decimal_separator: str | None) -> list[ParsedColumn]:
    """Parse all columns as numbers.

    A column's decimal separator is `decimal_separator`, else the one that its cells imply, else
    the one that the other numeric columns imply.
    """
    columns = [_create_column(cells) for cells in table.parse_cells()]
    implied_separators = {column.decimal_separator for column in columns if column.is_numeric}
    for index, column in enumerate(columns):
        counts = column.kind_counts
        if decimal_separator and (column.decimal_separator or _count_ambiguous_cells(column)):
            column.decimal_separator = decimal_separator
        elif _count_ambiguous_cells(column) and not column.decimal_separator:
            _resolve_separator(table, index, column, implied_separators - {None})
        if column.decimal_separator:
            invalid_kind, thousands_kind = _CONFLICTING_KINDS[column.decimal_separator]
            if counts[invalid_kind]:
                column.values[column.kinds == invalid_kind] = np.nan
                column.number_count = int(np.count_nonzero(~np.isnan(column.values)))
            if counts[thousands_kind]:
                is_thousands = column.kinds == thousands_kind
                column.values[is_thousands] = np.rint(1000 * column.values[is_thousands])
    return columns


def _count_ambiguous_cells(column: ParsedColumn) -> int:
    counts = column.kind_counts
    return counts[CellKind.AMBIGUOUS_POINT] + counts[CellKind.AMBIGUOUS_COMMA]


def _create_column(cells: ParsedCells) -> ParsedColumn:
    kinds, values, units = cells
    column = ParsedColumn(kinds, values, np.bincount(kinds, minlength=len(CellKind)).tolist())
    values[np.isinf(values)] = np.nan
    is_nonzero = np.abs(values) > 0  # zero is valid in any unit
    if units is not None and is_nonzero.any():
        names, counts = np.unique(units[is_nonzero], return_counts=True)
        # A plain number is an amount in the column's currency, but 0.05 among percentages is not.
        has_currency = len(set(names) - {"", "%"}) > 0
        counts[has_currency & (names == "")] = 0
        column.unit = str(names[counts.argmax()])
        is_valid = (units == column.unit) | (has_currency & (column.unit != "%") & (units == ""))
        values[is_nonzero & ~is_valid] = np.nan
    elif is_nonzero.any():
        column.unit = ""
    column.number_count = len(values) - int(np.count_nonzero(np.isnan(values)))
    point_count, comma_count = (
        column.kind_counts[kind] for kind in (CellKind.POINT, CellKind.COMMA)
    )
    if point_count or comma_count:
        column.decimal_separator = "." if point_count >= comma_count else ","
    return column


def _resolve_separator(
    table: InMemoryTable, index: int, column: ParsedColumn, implied_separators: set[str | None]
) -> None:
    """Set the separator of a column whose only cells with one are like 1.234 or 1,234."""
    has_comma = column.kind_counts[CellKind.AMBIGUOUS_COMMA] > 0
    kind = CellKind.AMBIGUOUS_COMMA if has_comma else CellKind.AMBIGUOUS_POINT
    row_index = int((column.kinds == kind).argmax())
    cell = table.cells[row_index, index]
    description = (
        f"'{cell}' in column '{table.column_names[index]}' ({table.format_location(row_index)})"
    )
    candidates = set(implied_separators)
    if table.delimiter == ",":
        candidates.add(".")
    elif not (candidates or has_comma or table.delimiter == ";"):
        # Thousands would be mixed with numbers such as 567, which have no separator.
        candidates = set() if column.kind_counts[CellKind.NUMBER] else {"."}
    if len(candidates) != 1:
        column.ambiguity = (
            f"{table.source_name}: {description} may have a decimal separator or a thousands "
            "separator. Specify --decimal point or --decimal comma."
        )
        return
    column.decimal_separator = candidates.pop()
    if has_comma == (column.decimal_separator == "."):
        option = "--decimal comma" if has_comma else "--decimal point"
        column.assumption = f"{description} has a thousands separator; {option} overrides this."
