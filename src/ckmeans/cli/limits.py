"""Limits on an input table, checked before its cells are allocated."""

import mmap
from contextlib import suppress
from pathlib import Path

from ckmeans.cli.errors import UsageError

MAX_BYTES = 4_000_000_000  # after decompression; a Polars string holds less than 2**32 bytes
MAX_ROWS = 100_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 500_000_000

# The peak memory of a fit, in bytes, as `benchmarks/command_line.py growth` measures it.
_MEMORY_PER_BYTE = 2
_MEMORY_PER_CELL = 32
_MEMORY_PER_ROW = 60
_REMEDY = "Cluster a sample, or save the numbers as a .npy file."


def check_byte_count(source_name: str, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise UsageError(f"{source_name} exceeds the limit of {MAX_BYTES:,} bytes. {_REMEDY}")


def check_table_size(source_name: str, row_count: int, column_count: int, byte_count: int) -> None:
    """Raise UsageError if the table exceeds a limit, or the memory that this process can get."""
    check_byte_count(source_name, byte_count)
    cell_count = row_count * column_count
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS or cell_count > MAX_CELLS:
        raise UsageError(
            f"{source_name} has {row_count:,} rows and {column_count:,} columns, but the limits "
            f"are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. {_REMEDY}"
        )
    size = (
        _MEMORY_PER_BYTE * byte_count + _MEMORY_PER_CELL * cell_count + _MEMORY_PER_ROW * row_count
    )
    if not _can_allocate(size):
        raise UsageError(
            f"Out of memory: {source_name} needs about {size / 1e6:,.0f} MB. {_REMEDY}"
        )


def _can_allocate(byte_count: int) -> bool:
    """Polars aborts if an allocation fails, so try an untouched mapping, which costs no memory."""
    with suppress(OSError, ValueError):  # there is no container, or its limit is "max"
        if byte_count > int(Path("/sys/fs/cgroup/memory.max").read_bytes()):
            return False
    try:
        mmap.mmap(-1, byte_count + 1, access=mmap.ACCESS_COPY).close()
    except OSError:
        return False
    return True
