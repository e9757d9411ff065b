"""Spreadsheets, read with python-calamine."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from lxml import etree
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ckmeans._model.columns import normalize_name
from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import format_list
from ckmeans.cli.inference.cells import CellKind, ParsedCells
from ckmeans.cli.input_table import ReadOptions
from ckmeans.cli.limits import check_table_size
from ckmeans.cli.tables.conversion import MAX_SHEET_INTEGER
from ckmeans.cli.tables.grid import GridTable
from ckmeans.cli.tables.sheet_xml import append_sheet_columns

_SAMPLE_ROWS = 200  # searched for a table; enough to get past any titles
_MIN_DATA_SHEET_RATIO = 4  # the evident data sheet has this many times the rows of any other
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError)


class WorkbookTable(GridTable):
    def __init__(self, source_name: str, data: bytes, options: ReadOptions) -> None:
        self._data = data
        try:
            self.file_format = _inspect_archive(source_name, data)
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
            self._sheet_name, sheet = _select_sheet(source_name, workbook, options)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        except (CalamineError, *_ARCHIVE_ERRORS) as error:
            raise UsageError(
                f"{source_name} is not a workbook that can be read: {error}."
            ) from None
        self._columns = [list(map(_convert_cell, cells)) for cells in zip(*rows, strict=True)]
        texts = ([None if cell is None else str(cell) for cell in cells] for cells in self._columns)
        grid = pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(texts)])
        super().__init__(source_name, grid, np.arange(grid.height) + 1, options)
        self.description["sheet"] = self._sheet_name

    def parse_cells(self) -> list[ParsedCells]:
        """A stored number is unambiguous, and no evidence for the decimal separator of text."""
        columns = super().parse_cells()
        for column, cells in zip(columns, self.iter_typed_columns(), strict=True):
            column.kinds[[type(cell) in (int, float) for cell in cells]] = CellKind.NUMBER
        return columns

    def iter_typed_columns(self) -> Iterator[list[Any]]:
        row_indices = self.grid_indices.tolist()
        for cells in self._columns:
            yield [cells[index] for index in row_indices]

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        """A column keeps its type, unless it mixes types; then it becomes text."""
        columns = []
        for texts, cells in zip(self.cells, self.iter_typed_columns(), strict=True):
            cell_types = {type(cell) for cell in cells if cell is not None}
            is_mixed = len(cell_types) > 1 and cell_types != {int, float}
            columns.append(texts if is_mixed else pl.Series(texts.name, cells, strict=False))
        yield pl.DataFrame(columns)

    def write(self, file: BinaryIO, result_columns: pl.DataFrame) -> None:
        new_cells = dict(zip(self.grid_indices.tolist(), result_columns.iter_rows(), strict=True))
        if self.header_index is not None:
            new_cells[self.header_index] = tuple(result_columns.columns)
        try:
            append_sheet_columns(self.source_name, self._data, self._sheet_name, new_cells, file)
        except _ARCHIVE_ERRORS as error:  # in an archive member that reading did not open
            raise UsageError(
                f"{self.source_name} is damaged ({error}). Use a .csv file for -o."
            ) from None


def _convert_cell(cell: Any) -> Any:
    """Convert an empty cell to None, an error to its text, and an integral float to an int."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < MAX_SHEET_INTEGER else cell
    return cell.value if type(cell) is CellError else None if cell == "" else cell


def _inspect_archive(source_name: str, data: bytes) -> str:
    """Check the decompressed size, and return the format: "xlsx", "xlsm" or "workbook"."""
    if not data.startswith(b"PK"):
        return "workbook"
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = set(archive.namelist())
        if names.isdisjoint(["xl/workbook.xml", "xl/workbook.bin", "content.xml"]):
            raise UsageError(f"{source_name} is a ZIP archive, not a workbook. Extract its table.")
        check_table_size(source_name, 0, 0, sum(member.file_size for member in archive.infolist()))
        if not {"xl/workbook.xml", "[Content_Types].xml"} <= names:
            return "workbook"
        return "xlsm" if b"macroEnabled.main" in archive.read("[Content_Types].xml") else "xlsx"


def _count_table_rows(sheet: Any, expected_columns: Sequence[str]) -> float:
    """Estimate the rows with a number or, if the sheet has the expected names, count all rows."""
    rows = [list(map(str, row)) for row in sheet.to_python(nrows=_SAMPLE_ROWS)]
    names = {normalize_name(name) for name in expected_columns if not name.isdecimal()}
    if names:
        return float(sheet.height * any(names <= set(map(normalize_name, row)) for row in rows))
    has_number = [any(re.fullmatch(r"\W*[0-9][0-9\W]*", cell) for cell in row) for row in rows]
    return float(sheet.height * sum(has_number) / max(len(rows), 1))


def _select_sheet(source_name: str, workbook: Any, options: ReadOptions) -> tuple[str, Any]:
    """Return the requested sheet, else the visible one whose table is by far the longest."""
    requested_name = options.sheet_name
    sheets = {}
    for metadata in workbook.sheets_metadata:
        is_requested = metadata.name.casefold() == (requested_name or "").casefold()
        is_visible = metadata.visible == SheetVisibleEnum.Visible
        if metadata.typ == SheetTypeEnum.WorkSheet and (
            is_requested if requested_name else is_visible
        ):
            sheet = sheets[metadata.name] = workbook.get_sheet_by_name(
                metadata.name, load_merged_cells=False
            )
            check_table_size(source_name, sheet.total_height + 1, sheet.total_width + 1, 0)
    if not sheets:
        description = f"sheet '{requested_name}'" if requested_name else "visible sheet"
        raise UsageError(
            f"{source_name} has no {description}. "
            f"Its sheets are: {format_list(workbook.sheet_names)}."
        )
    counts = {name: _count_table_rows(sheets[name], options.expected_columns) for name in sheets}
    longest = max(sheets, key=lambda name: (counts[name], sheets[name].height))
    candidates = [name for name in sheets if _MIN_DATA_SHEET_RATIO * counts[name] > counts[longest]]
    if len(candidates) > 1:
        raise UsageError(
            f"{source_name} has tables in several sheets: {format_list(candidates)}. "
            "Specify --sheet NAME."
        )
    return longest, sheets[longest]
