"""The format-independent interface to an input table. `tables` has the implementations."""

import itertools
from abc import ABC, abstractmethod
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, Self

import polars as pl

from ckmeans._model.columns import NameIndex
from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import format_list, truncate_text
from ckmeans.cli.inference.cells import (
    ParsedCells,
    has_text_dtype,
    parse_stored_cells,
    parse_text_cells,
)

_MAX_LISTED_COLUMNS = 30  # keeps the error for an unknown column readable
_BATCH_CELLS = 500_000  # short columns are parsed together, since each Polars call has overhead


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a table. An option that is None is inferred from the file."""

    expected_columns: Sequence[str] = ()  # names that help to find the header and the sheet
    has_free_text: bool = False  # the first expected column contains sentences (--text)
    header_line: int | None = None  # starts at 1; 0 means that there is no header
    delimiter: str | None = None
    decimal_separator: str | None = None
    encoding: str | None = None
    sheet_name: str | None = None

    @classmethod
    def from_arguments(
        cls, options: Namespace, expected_columns: Sequence[str] | None, has_free_text: bool
    ) -> Self:
        return cls(
            expected_columns=expected_columns or (),
            has_free_text=has_free_text,
            header_line=options.header,
            delimiter=options.delimiter,
            decimal_separator={"point": ".", "comma": ","}.get(options.decimal),
            encoding=options.encoding,
            sheet_name=options.sheet,
        )


def make_unique_names(header: Sequence[str | None]) -> list[str]:
    """Return unique column names, by adding the position to each blank or repeated one."""
    names = [" ".join((name or "").split()) for name in header]
    counts = Counter(names)
    for index, name in enumerate(names):
        if not name or counts[name] > 1:
            names[index] = f"{name} (column {index + 1})" if name else f"column {index + 1}"
            while names[index] in counts:  # the generated name is in the header too
                names[index] = f"({names[index]})"
    return names


class InputTable(ABC):
    """The data rows of a file, with named columns.

    A row index starts at 0 and counts data rows only: no titles, header or blank rows. A row
    number starts at 1 and is the one that the user sees in an editor or a spreadsheet.
    """

    # The format that `write` produces: "csv", "xlsx", "xlsm", "parquet" or "npy".
    # "workbook" is a format that can be read but not written.
    file_format: str
    encoding = "utf-8"  # of text output
    row_noun = "row"  # the word for a row in messages

    def __init__(self, source_name: str, header: Sequence[str | None], row_count: int) -> None:
        if row_count == 0:
            raise UsageError(f"{source_name} has no rows of data.")
        self.source_name = source_name  # the path, or "standard input"
        self.header = header  # as in the file; all None if it has none
        self.column_names = make_unique_names(header)
        self.row_count = row_count
        self.description: dict[str, Any] = {"format": self.file_format}  # for the report
        self.notes: list[str] = []  # assumptions made while reading, for the report

    @cached_property
    def _name_index(self) -> NameIndex:
        return NameIndex(self.column_names)

    def find_column(self, name: str, allow_position: bool = True) -> int:
        """Return a column's index, by exact name, else normalized name, else position from 1."""
        if (index := self._name_index.find(name)) is not None:
            return index
        if allow_position and name.isdecimal() and 1 <= int(name) <= len(self.header):
            return int(name) - 1
        available = format_list(list(map(truncate_text, self.column_names)), _MAX_LISTED_COLUMNS)
        raise UsageError(
            f"{self.source_name} has no column '{name}'. Its columns are: {available}."
        )

    def get_row_numbers(self, row_indices: Any) -> Any:
        """Convert a row index, or an array of them, to row numbers."""
        return row_indices + 1

    def format_location(self, row_index: int) -> str:
        """Return a phrase such as "line 7"."""
        return f"{self.row_noun} {self.get_row_numbers(row_index)}"

    @abstractmethod
    def iter_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the data rows in order, with one type for each column, for format conversion."""

    def iter_typed_columns(self) -> Iterable[Iterable[Any]]:
        """Return each column's values, for an output format that stores a type for each cell."""
        return pl.concat(self.iter_frames()).get_columns()

    @abstractmethod
    def write(self, file: BinaryIO, result_columns: pl.DataFrame) -> None:
        """Write the original file with `result_columns` appended to its data rows."""


class InMemoryTable(InputTable):
    """A table whose cells, of any type, are in a data frame with the names "0", "1" and so on."""

    delimiter = ""  # empty unless the file is delimited text with several columns

    def __init__(self, source_name: str, header: Sequence[str | None], cells: pl.DataFrame) -> None:
        super().__init__(source_name, header, cells.height)
        self.cells = cells
        self.last_block_start = 0  # the index of the row that follows the last blank row

    def parse_cells(self) -> list[ParsedCells]:
        """Return the parsed cells of each column."""

        def parse_batch(batch: Sequence[pl.Series]) -> list[ParsedCells]:
            arrays = parse_text_cells(pl.concat(batch).cast(pl.String))
            shape = (len(batch), self.row_count)
            matrices = [[None] * len(batch) if a is None else a.reshape(shape) for a in arrays]
            return list(itertools.starmap(ParsedCells, zip(*matrices, strict=True)))

        columns = self.cells.get_columns()
        is_text = list(map(has_text_dtype, columns))
        texts = [
            c if c.dtype == pl.String else c.cast(str) for c in itertools.compress(columns, is_text)
        ]
        batches = itertools.batched(texts, _BATCH_CELLS // self.row_count + 1, strict=False)
        with ThreadPoolExecutor(pl.thread_pool_size()) as executor:  # Polars releases the GIL
            parsed_texts = itertools.chain(*executor.map(parse_batch, batches))
        return [
            next(parsed_texts) if is_text[index] else parse_stored_cells(cells)
            for index, cells in enumerate(columns)
        ]

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        yield self.cells
