"""Write a labeled table: in its input format, unless the output's suffix requests another."""

import io
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast
lazy import gzip

import polars as pl

from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import escape_control_characters
from ckmeans.cli.inference.numbers import ParsedColumn
from ckmeans.cli.input_table import InMemoryTable, InputTable
lazy from ckmeans.cli.tables.conversion import TableConverter

# Writes one table to a file, given the result columns to append.
type TableWriter = Callable[[BinaryIO, pl.DataFrame], None]

# Tables can be converted to these formats. They are written in any other only if read from it.
_CONVERSION_FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
}
# Delimited text has many suffixes, such as .dat and .tab, but none of these.
_NON_TEXT_SUFFIXES = re.compile(
    r"\.(xls.?|ods|npy|npz|json.?|ndjson|xml|html?|pdf|png|feather|arrow|pq|pkl|h5|db|sqlite"
    r"|zip|tar|7z|bz2|xz|zst)"
)
_GZIP_LEVEL = 3  # within a tenth of the smallest size, and several times faster


def select_writer(
    table: InputTable, path: str, feature_columns: Mapping[int, ParsedColumn]
) -> TableWriter:
    """Return the writer for the suffix of `path`. Standard output, "-", gets text."""
    if path.lower().endswith(".gz") and table.file_format != "npy":
        return partial(_write_compressed, select_writer(table, path[:-3], feature_columns))
    suffix = ".csv" if path == "-" else Path(path).suffix.lower()
    is_same_file = all(map(os.path.isfile, (path, table.source_name))) and os.path.samefile(
        path, table.source_name
    )
    if suffix in _CONVERSION_FORMATS:
        keeps_format = _CONVERSION_FORMATS[suffix] == table.file_format
    elif table.file_format == "csv":
        keeps_format = suffix != ".gz" and not _NON_TEXT_SUFFIXES.fullmatch(suffix)
    else:
        keeps_format = suffix in ("", f".{table.file_format}", Path(table.source_name).suffix)
    if keeps_format and table.file_format != "workbook":
        return table.write
    if is_same_file:  # a conversion loses titles and formatting
        raise UsageError(
            f"-o: {path} is the input, and cannot be rewritten in its format. Use a different path."
        )
    is_in_memory, output_format = isinstance(table, InMemoryTable), _CONVERSION_FORMATS.get(suffix)
    if output_format is None or (output_format != "csv" and not is_in_memory):
        choices = ".csv, .xlsx or .parquet" if is_in_memory else ".csv or .npy"
        raise UsageError(
            f"-o: {table.source_name} cannot be written as {path}. Use a {choices} file."
        )
    converter = TableConverter(table, feature_columns)
    if output_format == "csv":
        return partial(converter.write_delimited, "\t" if suffix == ".tsv" else ",")
    return converter.write_xlsx if output_format == "xlsx" else converter.write_parquet


def write_labeled_table(
    table: InputTable, writer: TableWriter, path: str, result_columns: pl.DataFrame
) -> None:
    """Call `writer` on `path`, or on standard output for "-"."""
    if path != "-":
        with open(path, "wb") as file:
            writer(file, result_columns)
    elif sys.stdout.isatty():  # cells may contain terminal escape sequences
        buffer = io.BytesIO()
        writer(buffer, result_columns)
        text = buffer.getvalue().decode(table.encoding).replace("\r\n", "\n")
        print(escape_control_characters(text, allowed="\t\n"), end="")
    else:
        writer(sys.stdout.buffer, result_columns)
    sys.stdout.flush()  # a failure must come before the other files are replaced


def _write_compressed(writer: TableWriter, file: BinaryIO, result_columns: pl.DataFrame) -> None:
    with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as compressed_file:
        writer(cast(BinaryIO, compressed_file), result_columns)
