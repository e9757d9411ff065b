"""Parse delimited text with Polars, and locate its records so that cells can be appended to them.

Polars accepts only RFC 4180, so other text is first rewritten in that form, line for line.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ckmeans._types import Indices
from ckmeans.cli.errors import UsageError
from ckmeans.cli.limits import MAX_ROWS, check_table_size

_LF, _CR, _QUOTE = b'\n\r"'
_QUOTED_CELL = rb'"(?:[^"]++|"")*+"'
_SCAN_BLOCK_BYTES = 1 << 18  # keeps the mask of a block in the cache
_MAX_CHECKED_RECORDS = 1000  # of those that a stray pair of quotes may have merged
UNIT_SEPARATOR = "\x1f"  # a one-byte delimiter that does not occur in text


@dataclass(frozen=True)
class Records:
    """The records of a file. A record is one line, unless a quoted cell contains line breaks."""

    data: bytes  # the file, in UTF-8
    end_offsets: Indices  # in `data`, of each record's line terminator
    line_numbers: Indices  # of each record's first line, starting at 1
    cell_counts: Indices
    grid: pl.DataFrame  # the cells as strings; short records are padded with nulls


def parse_records(source_name: str, data: bytes, delimiter: str) -> Records:
    """Parse UTF-8 `data`. The delimiter " " stands for any run of spaces and tabs."""
    # Every cell is now between two separators, and Polars cannot read "x^" as a zlib header.
    text = original = b"".join([b"\n", data, b"\n"])
    if delimiter == " " or not delimiter.isascii():
        text, delimiter = _replace_delimiters(text, delimiter), UNIT_SEPARATOR
    quotes = _find_byte(text, _QUOTE)
    if not _are_quotes_valid(text, quotes, delimiter):
        text = _escape_stray_quotes(text, delimiter)
        quotes = _find_byte(text, _QUOTE)

    if len(text) > MAX_ROWS and not len(quotes):  # before an offset is stored for each line
        check_table_size(source_name, text.count(_LF) - 2, 1, len(text))
    line_ends = _find_line_ends(text)
    quote_counts = quotes.searchsorted(line_ends)
    last_lines = np.flatnonzero(quote_counts % 2 == 0)
    record_ends = line_ends[last_lines]
    line_ranks, quote_ranks = _count_preceding_bytes(text, ord(delimiter), line_ends, quotes)
    quoted_counts = np.r_[0, np.cumsum(quote_ranks[1::2] - quote_ranks[::2])]
    cell_counts = np.diff(line_ranks[last_lines] - quoted_counts[quote_counts[last_lines] // 2]) + 1
    # A stray pair of quotes merges rows. Its first and last lines then have a row's delimiters.
    is_full_line = np.diff(line_ranks) == np.median(cell_counts) - 1
    starts, stops = last_lines[:-1], last_lines[1:]
    is_suspect = (stops - starts > 1) & is_full_line[starts] & is_full_line[stops - 1]
    for index in np.flatnonzero(is_suspect)[:_MAX_CHECKED_RECORDS]:
        record = text[record_ends[index] + 1 : record_ends[index + 1]]
        _check_merged_lines(source_name, record.splitlines(), delimiter, int(starts[index]) + 1)
    width = int(cell_counts.max())
    check_table_size(source_name, len(cell_counts) - data.endswith(b"\n"), width, len(text))

    original_ends = line_ends if text is original else _find_line_ends(original)
    end_offsets = original_ends[last_lines[1:]] - 1
    characters = np.frombuffer(original, np.uint8)
    end_offsets -= (characters[end_offsets] == _CR) & (characters[end_offsets + 1] == _LF)
    characters = np.frombuffer(text, np.uint8)
    if (characters[record_ends] == _CR).any():  # Polars ends records only at a line feed
        characters = characters.copy()
        characters[record_ends] = _LF
        text = characters.tobytes()
    grid = pl.read_csv(
        text,
        has_header=False,
        skip_lines=1,
        separator=delimiter,
        schema={str(index): pl.String for index in range(width)},
        missing_columns="insert",
    )
    return Records(data, end_offsets, last_lines[:-1] + 1, cell_counts, grid)


def _find_byte(text: bytes, value: int) -> Indices:
    characters = np.frombuffer(text, np.uint8)
    starts = range(0, len(text) if value in text else 0, _SCAN_BLOCK_BYTES)
    blocks = [np.flatnonzero(characters[i : i + _SCAN_BLOCK_BYTES] == value) + i for i in starts]
    return np.concatenate([np.empty(0, np.intp), *blocks])


def _count_preceding_bytes(text: bytes, value: int, *sorted_offsets: Indices) -> list[Indices]:
    """Return, for each offset of each array, how often `value` occurs before it."""
    characters, total = np.frombuffer(text, np.uint8), 0
    counts = list(map(np.empty_like, sorted_offsets))
    for start in range(0, len(text), _SCAN_BLOCK_BYTES):
        matches = np.flatnonzero(characters[start : start + _SCAN_BLOCK_BYTES] == value)
        for offsets, result in zip(sorted_offsets, counts, strict=True):
            span = slice(*offsets.searchsorted([start, start + _SCAN_BLOCK_BYTES]))
            result[span] = total + matches.searchsorted(offsets[span] - start)
        total += len(matches)
    return counts


def _find_line_ends(text: bytes) -> Indices:
    """Return the offset of the last byte of each LF, CRLF or CR."""
    returns = _find_byte(text, _CR)
    lone_returns = returns[np.frombuffer(text, np.uint8)[returns + 1] != _LF]
    return np.sort(np.r_[_find_byte(text, _LF), lone_returns], kind="stable")


def _replace_delimiters(text: bytes, delimiter: str) -> bytes:
    """Replace a delimiter that is not one byte by UNIT_SEPARATOR, except in quoted cells."""
    pattern = re.compile(rb"[ \t]+" if delimiter == " " else re.escape(delimiter.encode()))
    separator = UNIT_SEPARATOR.encode()
    parts = re.split(rb'("(?:[^"\r\n]++|"")*+")', text) if _QUOTE in text else [text]
    parts[::2] = [pattern.sub(separator, part) for part in parts[::2]]
    text = b"".join(parts)
    if delimiter == " ":  # leading and trailing spaces delimit no cell
        text = re.sub(rb"(?<=\r)\x1f(?=\n)", b'""', text)  # a CR and an LF must stay two lines
        for end in b"\n", b"\r":
            text = text.replace(end + separator, end).replace(separator + end, end)
    return text


def _are_quotes_valid(text: bytes, quotes: Indices, delimiter: str) -> bool:
    """Return whether each quote starts a cell, ends one, or is doubled within one."""
    characters = np.frombuffer(text, np.uint8)
    neighbors = np.r_[characters[quotes[::2] - 1], characters[quotes[1::2] + 1]]
    is_valid = np.isin(np.arange(256), [ord(delimiter), _LF, _CR, _QUOTE])
    return len(quotes) % 2 == 0 and bool(is_valid[neighbors].all())


def _escape_stray_quotes(text: bytes, delimiter: str) -> bytes:
    """Remove the spaces around each quoted cell, and quote each other cell that has a quote."""
    ends = re.escape(delimiter.encode()) + rb"\r\n"
    pattern = rb'([%b])(?: *(%b) *(?=[%b])|([^"%b]*+"[^%b]*))' % (ends, _QUOTED_CELL, *[ends] * 3)

    def quote_cell(match: re.Match[bytes]) -> bytes:
        return match[1] + (match[2] or b'"%b"' % match[3].replace(b'"', b'""'))

    return re.sub(pattern, quote_cell, text)


def _check_merged_lines(source_name: str, lines: list[bytes], delimiter: str, number: int) -> None:
    """Raise UsageError if a record's first and last lines have numbers in the same columns."""
    first, last = (
        [bool(re.fullmatch(rb"-?[0-9.,]+", cell)) for cell in line.split(delimiter.encode())]
        for line in (lines[0], lines[-1])
    )
    if first == last and any(first):
        raise UsageError(
            f"{source_name}: a quote on line {number} is closed only on line "
            f"{number + len(lines) - 1}, but these lines look like separate rows. Remove the "
            "quote, or enclose its cell in quotes and double it."
        )
