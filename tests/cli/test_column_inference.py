"""The type and the role of a column."""

import numpy as np
import polars as pl
import pytest
from helpers.commands import cli_fixture, write_file  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans.cli.inference.columns import find_exclusion_reasons
from ckmeans.cli.inference.numbers import parse_columns
from ckmeans.cli.input_table import InMemoryTable

RNG = np.random.default_rng(0)
SERIAL_NUMBERS = RNG.integers(10_000, 99_999, 40)
COUNTS = RNG.integers(900, size=40)


class ReadOnlyTable(InMemoryTable):
    file_format, write = "csv", None


def create_table(*columns, header=None):
    cells = pl.DataFrame({str(index): list(map(str, cells)) for index, cells in enumerate(columns)})
    return ReadOnlyTable("f", header or list("abc")[: len(columns)], cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,234.5|(12)|7-|\u22123|1'200|12,34,567", [1234.5, -12, -7, -3, 1200, 1234567]),
        ("1.234,5|1.200|1 200|,5|12,-|1,5e3", [1234.5, 1200, 1200, 0.5, 12, 1500]),
        ("$5|-$6|($7)|8|US$9|€3", [5, -6, -7, 8, None, None]),
        ("5%|7 %|0|0.5", [5, 7, 0, None]),
        ("5|401k|1.2M|39 mm|9am|4th|5¹|1-2|inf", [5, *[None] * 8]),
        ("\uff11\uff12| 7\xa0|NA|#DIV/0!", [12, 7, None, None]),
    ],
)
def test_cells_are_parsed_or_rejected(cells, expected):
    (column,) = parse_columns(create_table(cells.split("|")), None)
    np.testing.assert_equal(column.values, np.array(expected, float))


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.integers(0, 4),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]),
    st.sampled_from(["{}", " {} ", "{} €", "${}", "{}%"]),
)
@settings(max_examples=30)
def test_formatted_number_is_exact_or_reported_as_ambiguous(integers, decimals, separators, form):
    values = [integer / 10**decimals for integer in integers]
    translation = str.maketrans(dict(zip(",.", separators, strict=True)))
    cells = [form.format(f"{value:,.{decimals}f}".translate(translation)) for value in values]
    table = create_table(cells)
    assert parse_columns(table, separators[1])[0].values.tolist() == values
    table.delimiter = ";"
    (column,) = parse_columns(table, None)
    assert column.ambiguity or column.values.tolist() == values


def test_only_numeric_column_determines_decimal_separator():
    seconds, tags = ["1.107", "2.500", "3.125"], ["1,2", "other", "other"]
    assert parse_columns(create_table(seconds, tags), None)[0].values[0] == 1.107
    assert parse_columns(create_table(seconds, ["1,2", "3", "4"]), None)[0].values[0] == 1107


@pytest.mark.parametrize(
    ("names", "cells", "expected_reason"),
    [
        ("ID|userId|customerid|EMPID|SKU|ZIP5||Unnamed: 0", COUNTS, "identifier"),
        ("InvoiceNo|account_number|StockCode|phone", SERIAL_NUMBERS, "identifier"),
        ("Sample Number", np.arange(40) % 25, "identifier"),
        ("minutes on phone|Reynolds number|paid|uric acid|bid|price index", COUNTS, None),
        ("amount paid|Year to Date Salary|birth date", SERIAL_NUMBERS % 20_000 + 30_000, None),
        ("ID|pipe id|cluster", COUNTS / 7, None),
        ("rank", RNG.permutation(40), None),
        ("hour", np.arange(40) % 24, None),
        ("n", np.arange(40) + 500, "row counter"),
        ("a", [f"{number:08}" for number in SERIAL_NUMBERS], "codes"),
        ("a", [f"+4479001{number}" for number in SERIAL_NUMBERS], "codes"),
        ("a", [f"192.168.100.{100 + number % 150}" for number in COUNTS], "codes"),
        ("a", [f"{number}{'B' * int(number % 7 == 0)}" for number in SERIAL_NUMBERS], "codes"),
        ("a", [f"{number:03}" for number in COUNTS], None),
        ("a", ["39 mm"] * 40, "text, such as '39 mm'"),
        ("a", ["31.01.2024"] * 40, "dates"),
    ],
)
def test_role_needs_evidence_from_values(names, cells, expected_reason):
    for name in names.split("|"):
        table = create_table(cells, COUNTS / 7, header=[name, "x"])
        reasons = find_exclusion_reasons(table, parse_columns(table, None), [0, 1])
        assert reasons.get(0) == expected_reason, name


def test_sparse_column_is_feature_only_if_named(cli):
    report = cli.run_fit(write_file("x,y,\n1,5,7\n2,,\n8,,\n9,,\n"), "-k", 1)
    assert (report["columns"], report["n_rows"]) == (["x", "y"], 4)
    assert report["left_out"] == {"column 3": "cells beside the table"}


def test_report_shows_each_reading_step(cli):
    text = cli.run("fit", write_file("Title\n\nn;x;y\na;1,5;5%\nb;2,5;7%\n"), "-k", 1)
    assert "utf-8 text, delimited by semicolons, header on line 3" in text
    assert "x (decimal comma)\n            y (in %)\nColumns     x, y\nExcluded    n (text)" in text
