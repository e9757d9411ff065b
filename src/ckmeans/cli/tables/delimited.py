"""CSV, TSV and other delimited text. Writing inserts the new cells into the original bytes."""

import codecs
import itertools
import re
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import polars as pl

from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import format_count
from ckmeans.cli.inference.cells import CellKind, parse_text_cells
from ckmeans.cli.inference.dialect import detect_delimiter, find_unused_delimiter, transcode_to_utf8
from ckmeans.cli.input_table import ReadOptions
from ckmeans.cli.tables.grid import GridTable
from ckmeans.cli.tables.records import UNIT_SEPARATOR, parse_records

_SAMPLE_BYTES = 2000  # enough to recognize JSON, markup or decimal commas
_WRITE_BLOCK_ROWS = 5000  # bounds the memory for the encoded output

_UNSUPPORTED_FORMATS = {
    "JSON": rb'\s*(\[\s*)*\{\s*("[^"]*"\s*:|\})|\s*\[\s*\[',
    "HTML or XML": rb"(?i)\s*<(\?xml|!doctype|html|table)\b",
}
_NUMBER_LIST = re.compile(rb"\s*\[?([-+0-9.eE]++[,;|\t ]++)++[-+0-9.eE]*+\]?\s*")


class DelimitedTable(GridTable):
    file_format = "csv"
    row_noun = "line"
    _has_row_names = False  # R writes them, in a column that the header omits

    def __init__(self, source_name: str, data: bytes, options: ReadOptions) -> None:
        data, self.encoding = transcode_to_utf8(source_name, data, options.encoding)
        self._bom = "\ufeff" if data.startswith(codecs.BOM_UTF8) else ""
        data = data.removeprefix(codecs.BOM_UTF8)
        for format_name, pattern in _UNSUPPORTED_FORMATS.items():
            if re.match(pattern, data[:_SAMPLE_BYTES]):
                raise UsageError(f"{source_name} is {format_name}. Convert it to CSV or Parquet.")
        self.delimiter = options.delimiter or detect_delimiter(data, options) or ""
        # A single line of numbers is one column, unless several columns are expected.
        if self.delimiter and len(options.expected_columns) < 2 and _NUMBER_LIST.fullmatch(data):
            cells = data.strip(b"[] \t\r\n").split(self.delimiter.strip(" ").encode() or None)
            data, self.delimiter = b"".join(cell.strip() + b"\n" for cell in cells), ""
        self._records = parse_records(source_name, data, self.delimiter or UNIT_SEPARATOR)
        super().__init__(source_name, self._records.grid, self._records.line_numbers, options)
        self.description |= {"encoding": self.encoding, "delimiter": self.delimiter or None}

        self._check_cell_counts()
        if re.match(rb"(-?[0-9]+,[0-9]+\s+){1,100}+(?![^0-9])", data) and self.delimiter:
            self.notes.append("Each line is read as two numbers; --decimal comma reads it as one.")
        if not (self.encoding.startswith("utf") or options.encoding):
            self.notes.append(f"The text was read as {self.encoding}; --encoding overrides this.")

    def write(self, file: BinaryIO, result_columns: pl.DataFrame) -> None:
        data, cell_counts = self._records.data, self._records.cell_counts
        delimiter = self.delimiter or find_unused_delimiter(data)
        if delimiter is None:
            raise UsageError(
                f"{self.source_name} has one column that contains commas, semicolons, tabs and "
                "vertical bars, so none can delimit the labels. Use a .xlsx file for -o."
            )
        # Consecutive spaces are one delimiter, so an empty cell must be quoted.
        cells = pl.all().cast(pl.String).fill_null('""' if delimiter == " " else "")
        if delimiter == ";" and re.search(rb"[0-9],[0-9]+[;\r\n]", data[:_SAMPLE_BYTES]):
            cells = cells.str.replace(".", ",", literal=True)
        suffixes = result_columns.select(pl.concat_str(cells, separator=delimiter)).to_series()
        indices = self.grid_indices
        if self.header_index is not None:
            suffixes = pl.Series([delimiter.join(result_columns.columns)]).append(suffixes)
            indices = np.r_[self.header_index, indices]
        # Short records are padded, but R's header must stay one cell shorter than its rows.
        counts = 1 + (cell_counts[indices].max() - cell_counts[indices]) * (delimiter != " ")
        counts[0] = 1 if self._has_row_names else counts[0]
        paddings = {count: delimiter * count for count in np.flatnonzero(np.bincount(counts))}
        suffixes = pl.Series(counts).replace_strict(paddings) + suffixes

        file.write(self._bom.encode(self.encoding))
        boundaries = np.r_[0, self._records.end_offsets[indices]]
        for start in range(0, len(suffixes), _WRITE_BLOCK_ROWS):
            spans = itertools.pairwise(boundaries[start : start + _WRITE_BLOCK_ROWS + 1].tolist())
            new_cells = suffixes.slice(start, _WRITE_BLOCK_ROWS).cast(pl.Binary).to_list()
            parts = [data[a:b] + cells for (a, b), cells in zip(spans, new_cells, strict=True)]
            file.write(self._encode(b"".join(parts)))
        file.write(self._encode(data[boundaries[-1] :]))

    def _encode(self, text: bytes) -> bytes:
        return text if self.encoding == "utf-8" else text.decode().encode(self.encoding)

    def _parse_header(self, cells: Sequence[str | None]) -> Sequence[str | None]:
        """Handle NumPy's header, which starts with #, and R's, which omits the row-name column."""
        names = list(cells[: int(self._records.cell_counts[self.header_index])])
        if names[0] == "#" and self.delimiter == " ":
            del names[0]
        names[0] = (names[0] or "").removeprefix("# ")
        row_widths = self._records.cell_counts[self.grid_indices]
        if self.delimiter in ("\t", " ") and len(row_widths) and all(row_widths == len(names) + 1):
            first, last = self._records.grid[self.grid_indices, [0, len(names)]]
            # R's row names are text, or by default the numbers from 1.
            has_names = first.cast(float, strict=False).has_nulls() or first[0] == "1"
            self._has_row_names = has_names and first.is_unique().all() and last.count() > 0
        names = [None] * self._has_row_names + names
        self._header_width = len(names)
        return names + [None] * (len(cells) - len(names))

    def _check_cell_counts(self) -> None:
        """Raise UsageError for a row whose cells may be shifted into the wrong columns."""
        counts = self._records.cell_counts[self.grid_indices]
        has_header = self.header_index is not None
        expected_count = self._header_width if has_header else int(np.bincount(counts).argmax())
        is_invalid = np.zeros(len(counts), bool)
        if not has_header or self.delimiter == " ":
            # A short row of numbers is invalid here, since any of its cells may be the missing one.
            has_trailing_delimiter = (
                not has_header and not self.cells[:, expected_count - 1].count()
            )
            is_invalid = counts < expected_count - has_trailing_delimiter
            first_cells = self.cells.to_series(0).filter(is_invalid)
            is_invalid[is_invalid] = parse_text_cells(first_cells).kinds < CellKind.MISSING
        for extra_column in self.cells.get_columns()[expected_count:]:
            is_invalid |= extra_column.str.contains(r"\S").fill_null(False).to_numpy()
        if is_invalid.any():
            row_index = int(is_invalid.argmax())
            reference = "the header has" if has_header else "most lines have"
            raise UsageError(
                f"{self.source_name}: {self.format_location(row_index)} has "
                f"{format_count(counts[row_index], 'cell')}, but {reference} {expected_count}. "
                f"Quote any cell that contains '{self.delimiter}', or specify --delimiter or "
                "--header."
            )
