"""Open a table with the reader for its format."""

import io
import os
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import IO
lazy import gzip
lazy import zlib

from ckmeans.cli.errors import UsageError
from ckmeans.cli.input_table import InputTable, ReadOptions
from ckmeans.cli.limits import check_byte_count

# Imports take most of the time for a small file, so load only the reader that is used.
lazy from ckmeans.cli.tables.array import ArrayTable
lazy from ckmeans.cli.tables.delimited import DelimitedTable
lazy from ckmeans.cli.tables.parquet import ParquetTable
lazy from ckmeans.cli.tables.workbook import WorkbookTable

_READ_BLOCK_BYTES = 1 << 24
_NPY_MAGIC = b"\x93NUMPY"
_GZIP_MAGIC = b"\x1f\x8b"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP for .xlsx and .ods; OLE2 for .xls
_UNSUPPORTED_SIGNATURES = {
    "a tar archive": rb"(?s).{257}ustar[\0 ]",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "compressed with bzip2": rb"BZh[1-9]1AY&SY",
    "compressed with xz": rb"\xfd7zXZ",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "an Arrow IPC file": rb"ARROW1\0",
    "an SQLite database": rb"SQLite format 3\0",
    "a PDF document": rb"%PDF-",
}


def read_table(path: str, options: ReadOptions) -> InputTable:
    """Read a file, or standard input for "-". Its content determines its format, not its name."""
    source_name = "standard input" if path == "-" else path
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        if path != "-" and os.path.isfile(path):
            if file.read(len(_NPY_MAGIC)) == _NPY_MAGIC:
                return ArrayTable(path)
            check_byte_count(source_name, os.path.getsize(path))
            data = Path(path).read_bytes()
        else:
            data = _read_stream(source_name, file)
    if data.startswith(_GZIP_MAGIC):
        try:
            data = _read_stream(source_name, gzip.GzipFile(fileobj=io.BytesIO(data)))
        except (EOFError, OSError, zlib.error) as error:
            raise UsageError(f"{source_name} is a damaged gzip file: {error}.") from None
    if data.startswith(_NPY_MAGIC):
        raise UsageError(
            f"{source_name} is a .npy array, which must be a regular, uncompressed file."
        )
    for description, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, data):
            raise UsageError(
                f"{source_name} is {description}. Extract its table as CSV or Parquet."
            )
    # Text may start with "PAR1" too, so also require a page header or the closing magic number.
    if data.startswith(b"PAR1") and (data[4:5] == b"\x15" or data.endswith(b"PAR1")):
        return ParquetTable(source_name, data)
    if data.startswith(_WORKBOOK_MAGICS):
        return WorkbookTable(source_name, data, options)
    return DelimitedTable(source_name, data, options)


def _read_stream(source_name: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
    buffer = io.BytesIO()
    while buffer.write(stream.read(_READ_BLOCK_BYTES)):
        check_byte_count(source_name, buffer.tell())
    return buffer.getvalue()
