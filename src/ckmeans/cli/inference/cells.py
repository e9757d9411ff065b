"""Classify and parse single cells, without regard to their column.

Cells of any number of columns are processed as one series, so a wide table costs no more than a
tall one. A cast to float parses most numbers; regular expressions see only the remaining cells.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ckmeans._types import Floats


class CellKind(IntEnum):
    NUMBER = 0  # the same number with either decimal separator: 12, 1 200, a stored number
    CODE = 1  # 00123, +447900112345, C710000; it has a value if it is also a number
    POINT = 2  # a number only with a decimal point: 1.5, 1,234,567
    AMBIGUOUS_POINT = 3  # 1.234; its value is the smaller of the two readings
    COMMA = 4  # a number only with a decimal comma: 1,5 or 1.234.567
    AMBIGUOUS_COMMA = 5  # 1,234
    MISSING = 6
    DATE = 7
    TEXT = 8


class ParsedCells(NamedTuple):
    kinds: NDArray[np.uint8]
    values: Floats  # NaN where a cell is not a number
    units: NDArray[np.str_] | None = None  # a currency symbol, "%" or ""; None if all are ""


_MISSING_PATTERN = (
    r"(?i)^\s*(|na|#?n/a|<na>|nan|null|none|\\N|--?|[\u2013\u2014?]|\.\.?|#[a-z/0]+[!?])\s*$"
)
_DATE_PATTERN = (
    r"^([0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}|[0-9]{1,2}[-./][0-9]{1,2}[-./][0-9]{2,4})( |T|$)"
)
_WORD_PATTERN = r"^[^#]*[A-Za-z]{5}"  # matches no other kind than TEXT
_NUMERIC_CODE = r"0[0-9]{3,14}|\+[0-9]{8,15}"
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_CODE_PATTERN = (
    rf"^([A-Z]{{1,3}}-?[0-9]{{4,}}[A-Z]*|[0-9]{{5,}}[A-Z]{{1,2}}|{_OCTET}(\.{_OCTET}){{3}})$"
)
_AMBIGUOUS_DIGITS = r"[1-9][0-9]{0,2}[.,][0-9]{3}"

_CURRENCY = r"[A-Z]{0,2}\p{Sc}"
# An exponent or group separator is only between digits. 12.- is a price without cents.
_DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]+|[.,]-|\.)?"
# A sign or parenthesis may be on either side of the unit.
_NUMBER_PATTERN = (
    rf"^(?<sign_1>[(+-]?) ?(?<prefix>{_CURRENCY}|%|) ?(?<sign_2>[(+-]?)(?<digits>{_DIGITS})"
    rf"(?<sign_3>[)-]?) ?(?<suffix>{_CURRENCY}|%|)(?<sign_4>\)?)$"
)
# Typographic and full-width forms. NFKC would also turn the footnote in 5¹ into a digit.
_ASCII_BY_CHARACTER = dict(zip("\xa0\u2009\u202f\u2212\u2013\u2019", "   --'", strict=True)) | {
    chr(ord(character) + 0xFEE0): character for character in "0123456789.,+-%"
}


def has_text_dtype(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def find_missing_cells(cells: pl.Series) -> pl.Series:
    """Return a mask of the text cells that are blank, a placeholder or a spreadsheet error."""
    return cells.str.contains(_MISSING_PATTERN).fill_null(True)


def parse_stored_cells(cells: pl.Series) -> ParsedCells:
    """Parse a column whose type the file declares, and is not text."""
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64).to_numpy(writable=True)
        kinds = np.where(np.isnan(values), CellKind.MISSING, CellKind.NUMBER)
    else:
        values = np.full(len(cells), np.nan)
        kind = CellKind.DATE if cells.dtype.is_temporal() else CellKind.TEXT
        kinds = np.where(cells.is_null().to_numpy(), CellKind.MISSING, kind)
    return ParsedCells(kinds.astype(np.uint8), values)


def parse_text_cells(cells: pl.Series) -> ParsedCells:
    kinds, values = _cast_cells(cells, CellKind.POINT)
    indices = np.flatnonzero(np.isnan(values))
    kinds[indices] = CellKind.TEXT
    cells = cells.gather(indices).fill_null("")
    is_word = cells.str.contains(_WORD_PATTERN).to_numpy()
    indices, cells = indices[~is_word], cells.filter(~is_word).str.strip_chars(" \t\r\n\0\xa0")

    has_comma = cells.str.contains(",", literal=True).to_numpy()
    point_kinds = np.where(has_comma, CellKind.COMMA, CellKind.POINT)
    kinds[indices], values[indices] = _cast_cells(
        cells.str.replace(",", ".", literal=True), point_kinds
    )
    is_remaining = np.isnan(values[indices])
    indices, cells = indices[is_remaining], cells.filter(is_remaining)
    if len(indices) == 0:
        return ParsedCells(kinds, values)

    parsed = _parse_formatted_cells(cells)
    kinds[indices], values[indices] = parsed["kind"], parsed["value"]
    if not (parsed["unit"] != "").any():
        return ParsedCells(kinds, values)
    units = np.zeros(len(kinds), "U3")
    units[indices] = parsed["unit"]
    return ParsedCells(kinds, values, units)


def _cast_cells(
    cells: pl.Series, point_kinds: NDArray[np.int_] | int
) -> tuple[NDArray[np.uint8], Floats]:
    """Return the kinds and values of plain numbers. A cell with a point gets `point_kinds`."""
    values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    binary = cells.cast(pl.Binary)
    has_point = binary.bin.contains(b".").fill_null(False).to_numpy()
    kinds = has_point * np.asarray(point_kinds, np.uint8)
    # Two bytes rule out the special kinds for most cells, faster than the pattern does.
    first, fourth_last = (binary.bin.get(index, null_on_oob=True) for index in (0, -4))
    indices = ((first == ord("0")) | (first == ord("+")) | (fourth_last == ord("."))).arg_true()
    is_special = cells.gather(indices).str.contains(f"^([+-]?{_AMBIGUOUS_DIGITS}|{_NUMERIC_CODE})$")
    # CODE follows NUMBER, and each ambiguous kind follows its unambiguous one.
    kinds[indices.filter(is_special).to_numpy()] += 1
    return kinds, values


def _build_digits_pattern(decimal_separator: str, group_separator: str) -> str:
    """Return the pattern of an unsigned number, grouped as in 1,234,567 or 12,34,567."""
    integer = "[0-9]*" + "".join(
        rf"|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?({group}[0-9]{{2}})+{group}[0-9]{{3}}"
        for group in (f"[{group_separator}]", "'", " ")
    )
    return rf"^({integer})([{decimal_separator}][0-9]*)?([eE][+-]?[0-9]+)?$"


def _parse_formatted_cells(cells: pl.Series) -> pl.DataFrame:
    """Return the `kind`, `value` and `unit` of stripped cells that are not plain numbers."""
    distinct = cells.unique().alias("cell")
    cell, digits = pl.col("cell"), pl.col("digits")
    sign = pl.concat_str("sign_1", "sign_2", "sign_3", "sign_4")
    fits_point = digits.str.contains(_build_digits_pattern(".", ","))
    fits_comma = digits.str.contains(_build_digits_pattern(",", "."))
    is_ambiguous = digits.str.contains(f"^{_AMBIGUOUS_DIGITS}$")
    has_comma = digits.str.contains(",", literal=True)
    literal = (
        pl.when(~fits_point | (is_ambiguous & has_comma))
        .then(digits.str.replace_many({".": "", ",": ".", " ": "", "'": ""}))
        .otherwise(digits.str.replace_many({",": "", " ": "", "'": ""}))
    )
    is_number = (fits_point | fits_comma) & sign.is_in(["", "+", "-", "()"])
    is_number &= (pl.col("prefix") == "") | (pl.col("suffix") == "")
    kind: pl.Expr = pl.lit(CellKind.TEXT.value)
    for condition, matching_kind in (  # a later match takes precedence
        (is_number & fits_point, CellKind.POINT),
        (is_number & fits_comma, CellKind.COMMA),
        (is_number & fits_point & fits_comma, CellKind.NUMBER),
        (is_number & is_ambiguous, CellKind.AMBIGUOUS_POINT),
        (is_number & is_ambiguous & has_comma, CellKind.AMBIGUOUS_COMMA),
        (cell.str.contains(_CODE_PATTERN), CellKind.CODE),
        (cell.str.contains(_DATE_PATTERN), CellKind.DATE),
        (cell.str.contains(_MISSING_PATTERN), CellKind.MISSING),
    ):
        kind = pl.when(condition).then(matching_kind.value).otherwise(kind)
    factor = pl.when(is_number).then(1 - 2 * sign.is_in(["-", "()"]))
    tokens = cell.str.replace_many(_ASCII_BY_CHARACTER).str.extract_groups(_NUMBER_PATTERN)
    parsed = (
        distinct.to_frame()
        .with_columns(tokens.struct.unnest())
        .with_columns(digits.str.replace("[.,]-$", ""))
        .select(
            cell,
            kind=kind,
            value=factor * literal.cast(pl.Float64, strict=False),
            unit=pl.concat_str("prefix", "suffix").fill_null(""),
        )
    )
    return cells.to_frame("cell").join(parsed, "cell", "left", maintain_order="left")
