"""Append columns to one sheet of an .xlsx or .xlsm file by editing its XML.

The other archive members are copied unchanged. Loading and saving with a workbook library would
drop charts and the cached values of formulas.
"""

import copy
import io
import itertools
import posixpath
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from ckmeans.cli.errors import UsageError
from ckmeans.cli.tables.conversion import MAX_SHEET_COLUMNS

# The values to append, by row index in the sheet. The tuples have equal lengths.
type NewCells = dict[int, tuple[Any, ...]]


def append_sheet_columns(
    source_name: str, data: bytes, sheet_name: str, new_cells: NewCells, file: BinaryIO
) -> None:
    """Write the workbook in `data` to `file`, with `new_cells` added to one sheet."""
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        sheet_path = _find_sheet_path(source, sheet_name)
        sheet = _parse_xml(source.read(sheet_path))
        column_count = _append_cells(sheet, new_cells)
        if column_count > MAX_SHEET_COLUMNS:
            raise UsageError(
                f"With the labels, {source_name} would have {column_count:,} columns, "
                f"but a sheet has at most {MAX_SHEET_COLUMNS:,}."
            )
        sheet_xml = etree.tostring(sheet, xml_declaration=True, encoding="UTF-8", standalone=True)
        for member in source.infolist():
            content = sheet_xml if member.filename == sheet_path else source.read(member)
            target.writestr(member.filename, content, zipfile.ZIP_DEFLATED)


def _parse_xml(xml: bytes) -> Any:
    try:
        return etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from None
        raise


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the name of the archive member that contains the sheet."""
    sheets = _parse_xml(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = _parse_xml(archive.read("xl/_rels/workbook.xml.rels"))
    target: str = next(
        relationship.get("Target")
        for relationship in relationships
        if relationship.get("Id") == relationship_id
    )
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _iter_rows(sheet: Any) -> Iterator[tuple[int, Any, dict[int, Any]]]:
    """Yield each row's index, its element, and its cell elements by column index.

    The address attribute, `r`, is optional: a row or cell without one follows the previous one.
    """
    row_index = -1
    for row in sheet.iterfind("{*}sheetData/{*}row"):
        row_index = int(row.get("r")) - 1 if "r" in row.attrib else row_index + 1
        column_index, cells = -1, {}
        for cell in row.iterfind("{*}c"):
            address = cell.get("r")
            column_index = xl_cell_to_rowcol(address)[1] if address else column_index + 1
            cells[column_index] = cell
        yield row_index, row, cells


def _reserve_columns(sheet: Any, last_column: int, new_cells: NewCells) -> list[int]:
    """Return indices for the new columns: after `last_column` and any merged cells, and visible."""
    rows = [index for index, cells in new_cells.items() if cells[-1] is not None] or [*new_cells]
    first_row, last_row = min(rows), max(rows)
    for merged_range in sheet.iterfind("{*}mergeCells/{*}mergeCell"):
        corners = list(map(xl_cell_to_rowcol, merged_range.get("ref").split(":")))
        if corners[0][0] <= last_row and corners[-1][0] >= first_row:
            last_column = max(last_column, corners[-1][1])
    count, hidden_columns = len(new_cells[first_row]), set[int]()
    for span in list(sheet.iterfind("{*}cols/{*}col")):  # in ascending order, numbered from 1
        if span.get("hidden") not in ("1", "true") and float(span.get("width", 1)) > 0:
            continue
        start, stop = int(span.get("min")) - 1, int(span.get("max"))
        if stop == MAX_SHEET_COLUMNS:  # all remaining columns are hidden, so reveal some
            stop = max(start, last_column + 1)
            span.addnext(remainder := copy.deepcopy(span))
            span.set("max", str(stop))
            remainder.set("min", str(stop + count + 1))
            for element in span, remainder:
                if int(element.get("min")) > int(element.get("max")):
                    element.getparent().remove(element)
        hidden_columns.update(range(start, stop))
    visible_columns = (i for i in itertools.count(last_column + 1) if i not in hidden_columns)
    return list(itertools.islice(visible_columns, count))


def _append_cells(sheet: Any, new_cells: NewCells) -> int:
    """Insert `new_cells` in the first free columns. Return the new column count."""
    namespace = sheet.tag.removesuffix("worksheet")
    rows = list(_iter_rows(sheet))
    # A cell element without children is formatted but empty.
    last_column = max(index for _, _, cells in rows for index, cell in cells.items() if len(cell))
    new_columns = _reserve_columns(sheet, last_column, new_cells)
    for row_index, row, cells in rows:
        row.attrib.pop("spans", None)  # an optional hint of the columns in use, now outdated
        for column_index, value in zip(new_columns, new_cells.get(row_index, ()), strict=False):
            if value is None:
                continue
            cell = row.makeelement(namespace + "c", r=xl_rowcol_to_cell(row_index, column_index))
            preceding_columns = [index for index in cells if index < column_index]
            if isinstance(value, str):  # a column name
                cell.set("t", "inlineStr")
                inline_string = etree.SubElement(cell, namespace + "is")
                etree.SubElement(inline_string, namespace + "t").text = value
                if style := cells[max(preceding_columns)].get("s"):
                    cell.set("s", style)  # match the adjacent header cell
            else:
                etree.SubElement(cell, namespace + "v").text = repr(value)
            if column_index in cells:  # replace an empty cell
                row.remove(cells[column_index])
            row.insert(len(preceding_columns), cell)
            cells[column_index] = cell
    column_count = new_columns[-1] + 1
    for dimension in sheet.iterfind("{*}dimension"):
        last_row = rows[-1][0]
        last_column = max(column_count - 1, *(max(cells, default=0) for _, _, cells in rows))
        dimension.set("ref", f"A1:{xl_rowcol_to_cell(last_row, last_column)}")
    return column_count
