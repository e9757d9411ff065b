"""Detect the encoding and the delimiter of a text file."""

import codecs
import itertools
import re
from collections import Counter

import chardet
import numpy as np

from ckmeans._model.columns import normalize_name
from ckmeans.cli.errors import UsageError
from ckmeans.cli.input_table import ReadOptions

# A table has too few letters to tell code pages apart: "Größe" is also valid Chinese.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252"
_DELIMITERS = "\t;|,"  # the last is the likeliest to occur within cells, so it loses a tie

# These make the time for detection independent of the file's size.
_SAMPLE_BYTES = 1 << 20
_SAMPLE_CONTEXT_BYTES = 4096
_SAMPLE_LINES = 300
_MAX_SAMPLE_LINE_LENGTH = 1000

_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]++|"")*+(?:"(?![^\s,;|])|\Z(?<!\n))')
_NUMBER = re.compile(r"\s*[+-]?[0-9][0-9.,eE+-]*\s*")


def transcode_to_utf8(source_name: str, data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return `data` as UTF-8, and the encoding that converts it back. A BOM is preserved."""
    is_ascii = data.isascii()
    if encoding is None:
        # The sample starts shortly before the first non-ASCII byte, which may be anywhere.
        offset = 0 if is_ascii else int((np.frombuffer(data, np.uint8) > 127).argmax())
        start = max(0, offset - offset % 4 - _SAMPLE_CONTEXT_BYTES)
        encoding = chardet.detect(
            data[start : start + _SAMPLE_BYTES],
            include_encodings=_ENCODINGS.split(),
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
    if encoding is None:
        raise UsageError(
            f"{source_name} is not a table: it is not Excel, Parquet, .npy, or text in Unicode or "
            "Windows-1252. Specify --encoding if it is other text."
        )
    try:
        codec = codecs.lookup(encoding).name.removesuffix("-sig").replace("ascii", "utf-8")
        if codec in ("utf-16", "utf-32"):  # these would write in native byte order
            codec += "-le" if data.startswith(codecs.BOM_LE) else "-be"
        return data if is_ascii and codec == "utf-8" else data.decode(codec).encode(), codec
    except LookupError:
        raise UsageError(f"--encoding: '{encoding}' is not a text encoding.") from None
    except UnicodeError:
        raise UsageError(
            f"{source_name} cannot be decoded as {encoding}. Specify its --encoding."
        ) from None


def detect_delimiter(data: bytes, options: ReadOptions) -> str | None:
    """Return the delimiter of UTF-8 `data`, or None if it has a single column."""
    text = _QUOTED_CELL.sub("a", data[:_SAMPLE_BYTES].decode(errors="ignore"))
    if declaration := re.match(rb'"?sep=([ -~\t])"?\s*[\r\n]', data):  # an Excel convention
        return declaration[1].decode()
    lines = [
        line[:_MAX_SAMPLE_LINE_LENGTH].strip(" ")
        for line in re.split(r"[\r\n]+", text, maxsplit=_SAMPLE_LINES)[:_SAMPLE_LINES]
        if re.match(r"(?!# )\s*\S", line)
    ]
    candidates = [
        delimiter
        for delimiter in _DELIMITERS + " "
        if 2 * sum(delimiter in line for line in lines) > len(lines)
    ]
    if options.has_free_text:
        return _detect_delimiter_of_text(data, lines, candidates, options.expected_columns[0])
    if candidates == [","] and _is_decimal_comma_column(lines, options.decimal_separator):
        return None
    candidates = [delimiter for delimiter in candidates if delimiter != " "] or candidates
    return max(candidates, key=lambda delimiter: _score_delimiter(lines, delimiter), default=None)


def find_unused_delimiter(data: bytes) -> str | None:
    """Return a delimiter that does not occur outside quotes in UTF-8 `data`, or None."""
    text = _QUOTED_CELL.sub("", data.decode())
    return next((delimiter for delimiter in ",;\t|" if delimiter not in text), None)


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int, int]:
    """Return the longest run of lines with `delimiter`, the most of one width, and the numbers."""
    rows = [line.split(delimiter) for line in lines]
    runs = itertools.groupby(rows, lambda cells: len(cells) > 1)
    return (
        max(len(list(run)) for is_split, run in runs if is_split),
        max(Counter(map(len, rows)).values()),
        sum(bool(_NUMBER.fullmatch(cell)) for cell in rows[-1]),
    )


def _detect_delimiter_of_text(
    data: bytes, lines: list[str], candidates: list[str], column_name: str
) -> str | None:
    """Free text has punctuation, so the delimiter is in the header, or equally in all lines."""
    candidates = [delimiter for delimiter in candidates if delimiter != " "]
    for line in data[:_SAMPLE_BYTES].splitlines()[:_SAMPLE_LINES]:
        header = line.decode(errors="ignore").replace('"', "")
        if normalize_name(column_name) in map(normalize_name, re.split(f"[{_DELIMITERS}]", header)):
            return next((delimiter for delimiter in candidates if delimiter in header), None)
    is_constant = {d: len({line.count(d) for line in lines}) == 1 for d in candidates}
    return next(filter(is_constant.get, candidates), None)


def _is_decimal_comma_column(lines: list[str], decimal_separator: str | None) -> bool:
    """Return whether each line such as 1,5 is one number rather than two cells.

    The evidence is a header without a comma, a leading zero as in 1,05, or --decimal comma.
    """
    if not all(re.fullmatch(r"-?[0-9]+(\.[0-9]{3})*(,[0-9]+)?", line) for line in lines[1:]):
        return False
    has_header = any(character.isalpha() for character in lines[0])
    if "," not in lines[0]:
        return has_header or decimal_separator == ","
    has_leading_zero = any(re.search(",0[0-9]", line) for line in lines)
    return not has_header and (decimal_separator == "," or has_leading_zero)
