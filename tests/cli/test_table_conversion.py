"""The types of cells when `-o` converts a table to another format."""

import datetime
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from helpers.commands import cli_fixture, write_file  # noqa: F401


def read_sheet(path):
    return list(openpyxl.load_workbook(path).active.values)


@pytest.mark.parametrize("text", ["x;y;n\n1.000;0,5;7\n3.200;NA;8\n", "x,y,n\n1e3,.5,7\n3200,,8\n"])
def test_features_are_converted_to_numbers(cli, text):
    for name in ("out.xlsx", "out.parquet"):
        cli.run("fit", write_file(text), "-k", 1, "-o", name)
    assert pl.read_parquet("out.parquet").rows() == [(1000, 0.5, 7, 0), (3200, None, 8, 0)]
    placeholder = "NA" if "NA" in text else None
    assert read_sheet("out.xlsx")[1:] == [(1000, 0.5, 7, 0), (3200, placeholder, 8, 0)]


def test_other_cells_and_header_are_unchanged(cli):
    write_file('a,b,c,d,e,e, f  g,,x\n1.10,12E3,"1,2",NA,5,0.25,007,<r>a</r>,0.30000000000000004\n')
    expected = ("1.10", "12E3", "1,2", "NA", 5, 0.25, "007", "<r>a</r>", 0.1 + 0.2, 0)
    for name in ("out.xlsx", "out.parquet"):
        cli.run("fit", "in.csv", "-k", 1, "--columns", "x", "-o", name)
    assert read_sheet("out.xlsx") == [(*"abcdee", " f  g", None, "x", "cluster"), expected]
    assert pl.read_parquet("out.parquet").rows() == [expected]


def test_parquet_types_are_kept_in_workbook(cli):
    cells = {
        "day": datetime.date(2024, 1, 5),
        "old": datetime.date(1850, 1, 5),
        "time": datetime.datetime(2024, 1, 5, 9, 30),
        "tags": ["a", "é"],
        "flag": True,
    }
    frame = pl.DataFrame([cells]).with_columns(x=pl.lit(1.1, pl.Float32))
    frame.write_parquet("in")
    cli.run("fit", "in", "-k", 1, "-o", "out.xlsx")
    day = datetime.datetime(2024, 1, 5)
    assert read_sheet("out.xlsx")[1] == (
        day,
        "1850-01-05",
        cells["time"],
        '["a", "é"]',
        True,
        1.1,
        0,
    )
    frame.with_columns(image=b"\xff").write_parquet("in")
    assert "'image' has binary cells" in cli.get_error("fit", "in", "-k", 1, "-o", "out.csv")


@pytest.mark.parametrize("name", ["out.json", "out.xls", "out.zip"])
def test_unsupported_output_suffix_is_refused(cli, name):
    assert name in cli.get_error("fit", write_file("x\n1\n"), "-k", 1, "-o", name)


def test_codes_and_ambiguous_numbers_are_converted_as_text(cli):
    write_file("a;b;x\n1.200;12345678901234567;5\n800;1;7\n")
    cli.run("fit", "in.csv", "-k", 1, "--columns", "x", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").row(0) == ("1.200", "12345678901234567", 5, 0)


def test_decimals_are_numbers_in_workbook_unless_digits_would_be_lost(cli):
    pl.DataFrame({"x": [Decimal("1.25"), Decimal("1234567890123456.78")]}).write_parquet("in")
    cli.run("fit", "in", "-k", 1, "-o", "out.xlsx")
    column = openpyxl.load_workbook("out.xlsx").active["A"]
    assert [cell.value for cell in column] == ["x", 1.25, "1234567890123456.78"]
