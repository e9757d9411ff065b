"""Delimited text: dialects, encodings, headers, summary rows and malformed files."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import cli_fixture, write_file  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans.cli.input_table import ReadOptions
from ckmeans.cli.tables.delimited import DelimitedTable
from ckmeans.cli.tables.records import parse_records

PLAIN_CSV = "name,x,y\nAnn,1.5,-10\nBo,2.5,-12\nCy,2,-11\nDi,1200.25,30\nEd,1300.75,34\n"
EXPECTED_CENTERS = [[2, -11], [1250.5, 32]]
DECIMAL_COMMA_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")
DATA_LINES = PLAIN_CSV.removeprefix("name,x,y\n")
CURRENCY_CSV = "name,x,y\n" + "".join(
    line.replace(",", ",£", 1) for line in DATA_LINES.splitlines(True)
)
CSV_VARIANTS = {
    "semicolons": PLAIN_CSV.replace(",", ";"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "bars": PLAIN_CSV.replace(",", "|"),
    "aligned": PLAIN_CSV.replace(",", "   "),
    "crlf": PLAIN_CSV.replace("\n", "\r\n"),
    "cr": PLAIN_CSV.replace("\n", "\r"),
    "no final line end": PLAIN_CSV.strip(),
    "bom": "\ufeff" + PLAIN_CSV,
    "utf-16": PLAIN_CSV.replace(",", "\t").replace("Ann", "Änn").encode("utf-16"),
    "utf-16 without a bom": PLAIN_CSV.replace("Ann", "Änn").encode("utf-16-le"),
    "cp1252": PLAIN_CSV.replace("Ann", "José Muñoz").encode("cp1252"),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "zlib signature": PLAIN_CSV.replace("name", "x^2"),
    "tabs and spaces": "name x y\n" + DATA_LINES.replace("Ann,", "Ann\t").replace(",", " "),
    "unclosed quote": PLAIN_CSV.replace("Bo", '"Bo').replace("Di", 'Di 5" tall'),
    "bars in cells": PLAIN_CSV.replace("\n", "\na|b|", 5),
    "decimal commas": DECIMAL_COMMA_CSV,
    "thousands points": DECIMAL_COMMA_CSV.replace("1200", "1.200").replace("1300", "1.300"),
    "thousands spaces": DECIMAL_COMMA_CSV.replace("1200", "1\xa0200").replace("1300", "1\u202f300"),
    "thousands commas": PLAIN_CSV.replace("1200.25", '"1,200.25"'),
    "spaces": PLAIN_CSV.replace(",", ", ").replace("1200.25", '"1,200.25"'),
    "minus signs": PLAIN_CSV.replace("-10", "\u221210")
    .replace("-11", "(11)")
    .replace("-12", "12-"),
    "percentages": "name,x,y\n" + DATA_LINES.replace("\n", " %\n"),
    "pounds": CURRENCY_CSV,
    "pounds in cp1252": CURRENCY_CSV.encode("cp1252"),
    "titles": "Sales, by person\n\n# Rows: 5\nYear,2024\n" + PLAIN_CSV,
    "sep line": "sep=;\n" + DECIMAL_COMMA_CSV,
    "groups": "Who,Values,\n" + PLAIN_CSV,
    "blank rows": PLAIN_CSV.replace("Cy", "\n  \n,,\nCy") + ",,\n\n",
    "trailing delimiters": PLAIN_CSV.replace("\n", ",\n"),
    "line break in a cell": PLAIN_CSV.replace("Bo", '"B\n""o"""'),
    "unescaped quote": PLAIN_CSV.replace("Bo", 'Bo 5" tall'),
    "nul": PLAIN_CSV.replace("Bo", "Bo\0"),
    "index": ",name,x,y\n"
    + "".join(f"{i},{line}" for i, line in enumerate(DATA_LINES.splitlines(True))),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_every_csv_variant_gives_same_clusters(cli, variant):
    report = cli.run_fit(write_file(CSV_VARIANTS[variant]), "-k", 2, "-o", "out.csv")
    assert (report["columns"], report["n_skipped"], cli.stderr) == (["x", "y"], 0, "")
    np.testing.assert_allclose(report["centers"], EXPECTED_CENTERS)
    label_report = cli.run_fit("out.csv", "-k", 1, "--columns", "cluster")
    assert (label_report["n_rows"], label_report["centers"]) == (5, [[pytest.approx(0.4)]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_output_appends_labels_and_preserves_other_bytes(cli, encoding):
    lines = ["Title\r\n", "\r\n", '"name";x;z', '"Jö;\n";001,50;a', "Bo;NA;b", "Cy; 9", "Di;2;"]
    suffixes = ["", "", ";cluster\r\n", ";0\n", ";\r\n", ";;1\r\n", ";0"]
    original = "".join(
        line + suffix.lstrip(";cluster01") for line, suffix in zip(lines, suffixes, strict=True)
    )
    cli.run("fit", write_file(original.encode(encoding)), "-k", 2, "-o", "in.csv")
    expected = "".join(line + suffix for line, suffix in zip(lines, suffixes, strict=True))
    assert Path("in.csv").read_bytes() == expected.encode(encoding)


NON_ASCII_NAMES = [
    "José Muñoz",
    "£",
    "20°C",
    "€",
    "µg/m³",
    "Straße",
    "Größe",
    "“ok”",
    "½",
    "É",
    "ÄÖÜ",
    "a\xa0b",
]


@given(
    st.lists(st.sampled_from(NON_ASCII_NAMES), min_size=1, max_size=4),
    st.sampled_from([0, 3, 120_000]),  # rows of ASCII first
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
@settings(max_examples=25)
def test_sparse_non_ascii_characters_are_decoded_correctly(
    names, ascii_row_count, delimiter, encoding
):
    text = "".join(f"{name}{delimiter}1.25\n" for name in ["Ann"] * ascii_row_count + names)
    table = DelimitedTable("f", f"name{delimiter}x\n{text}".encode(encoding), ReadOptions())
    assert table.cells.to_series(0).tail(len(names)).to_list() == names


CELL_STRATEGY = st.sampled_from(
    ["", "1", "a b", '"a,b"', '""', '"a""b"', "é", 'a"', "#", '"\n"', '"a\r\nb"', ' "a,b"', '"\r"']
)


@given(
    st.lists(st.lists(CELL_STRATEGY, max_size=3), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_records_agree_with_csv_module(rows, terminator):
    texts = [",".join(row) + terminator for row in [["x"], *rows]]
    data = "".join(texts).encode()
    expected = list(csv.reader(io.StringIO(data.decode(), newline=""), skipinitialspace=True))
    records = parse_records("f", data, ",")
    cells = records.grid.fill_null("").rows()
    actual = [list(row[:count]) for row, count in zip(cells, records.cell_counts, strict=True)]
    assert actual[: len(expected)] == [row or [""] for row in expected]
    record_ends = np.cumsum([len(text.encode()) for text in texts]) - len(terminator)
    assert list(records.end_offsets[: len(texts)]) == list(record_ends)


def test_other_code_page_is_read_with_encoding_option(cli):
    write_file("年龄,y\n1,2\n3,4\n".encode("gbk"))
    assert "read as cp1252; --encoding" in cli.run_fit("in.csv", "-k", 1)["notes"][0]
    assert cli.run_fit("in.csv", "-k", 1, "--encoding", "gbk")["columns"] == ["年龄", "y"]


def test_gzip_output_is_compressed(cli):
    cli.run("fit", write_file(gzip.compress(b"x\n1\n2\n9\n"), "in.gz"), "-k", 2, "-o", "in.gz")
    assert gzip.decompress(Path("in.gz").read_bytes()) == b"x,cluster\n1,0\n2,0\n9,1\n"


@pytest.mark.parametrize(
    ("text", "expected_columns", "expected_mean"),
    [
        ("n\n1\n2\n3\n", ["n"], [2]),
        ("1, 2, 3, 10\n", ["column 1"], [4]),
        ("1 2 3 10", ["column 1"], [4]),
        ("Body mass\n1\n5\n", ["Body mass"], [3]),
        ("NA,7\n2,5\n6,9\n", ["column 1", "column 2"], [4, 7]),
        ("  1.0e+00  2.5e+00\n 3.0e+00  4.5e+00\n", ["column 1", "column 2"], [2, 3.5]),
        ("1,5;2,5\n2,5;4,5\n", ["column 1", "column 2"], [2, 3.5]),
        ("a,1,7\nb,5,9\n", ["column 2", "column 3"], [3, 8]),
        ("land,2019,2020\na,1,7\nb,5,9\nc,3,8\nd,3,8\n", ["2019", "2020"], [3, 8]),
        ("0,1\n0.5,7.5\n1.5,9.5\n", ["0", "1"], [1, 8.5]),
        ("x,x\n1,2\n5,8\n", ["x (column 1)", "x (column 2)"], [3, 5]),
        ("x;y\n1.000;0,5\n3.000;1,5\n", ["x", "y"], [2000, 1]),
        ("x,y\n1.125,7\n3,9\n", ["x", "y"], [2.0625, 8]),
        ("x,y\n1,2\n3,4\n\nExported in,2024\n", ["x", "y"], [2, 3]),
        ("mass\n1.001,5\n2,5\n", ["mass"], [502]),
        ("mass\n1,5\n2,5\n", ["mass"], [2]),
        ("1,05\n2,95\n", ["column 1"], [2]),
        ("# x y\n1.5 3 \n2.5 7 \n", ["x", "y"], [2, 5]),
        ("# x,y\n1.5,3\n2.5,7\n", ["x", "y"], [2, 5]),
        ('"x" "y"\n"1" 1.5 3\n"2" 2.5 7\n"3" 2 5\n', ["x", "y"], [2, 5]),
        ("x\ty\nr1\t1.5\t3\nr2\t2.5\t7\n", ["x", "y"], [2, 5]),
        ("^a.*$,*\n1,2\n5,8\n", ["^a.*$", "*"], [3, 5]),
        ("seat,x\n12A,1\n14A,5\n", ["x"], [3]),
        ("land,2019,2020\na,1,7000\nb,5000,9\n", ["2019", "2020"], [2500.5, 3504.5]),
        ("n,x,y\na,1,2\nb,5,6\nEast Total,6,8\nc,3,4\nWest Total,3,4\n", ["x", "y"], [3, 4]),
        ("id,x,y\n1,1,2\n2,5,6\nTotal,6,\n", ["x", "y"], [3, 4]),
        ("n,x,y\na,2,21\nTotal Wine,9,21\nb,1,3\n", ["x", "y"], [4, 15]),
        ("x;y\n12.-;1\n13.50;5\n", ["x", "y"], [12.75, 3]),
        ("start,x\n45000,1\n45300,8\n3/1/2024,3\n", ["x"], [4]),
        ("pay,spend to date\n45000,20000\n47000,50000\n", ["pay", "spend to date"], [46e3, 35e3]),
        ("name,x\na,1\nb,5\n\nTotal,6\nCount,2\n", ["x"], [3]),
        ("name,x\na,1\nb,5\nTotal,6\n", ["x"], [3]),
        ("name,x\na,1\nb,5\nTotal,3\n", ["x"], [3]),
        ("name,x\nTotal,6\na,1\nb,5\n", ["x"], [3]),
        ("name,x\nMax,1\nb,5\nc,7\nMin,1\nAverage,4.3\nMax,7\n", ["x"], [13 / 3]),
        ("rating,x\ngood,1\npoor,5\naverage,30\n", ["x"], [12]),
        ("rating,x\ngood,1\npoor,5\naverage,3\ngood,7\n", ["x"], [4]),
        ("x\n$5\n0\n0\n$7\n0.00\n$6\n", ["x"], [3]),
        (",column 1\n1.5,2\n2.5,8\n", ["(column 1)", "column 1"], [2, 5]),
        ("x,y\n" + "1,4\n3,2\n" * 3 + "12,18\n", ["x", "y"], [2, 3]),
        ("name,x\na,1\nb,5\nSubtotal,6\nc,2\nd,4\nSubtotal,6\nTotal,12\n", ["x"], [3]),
    ],
)
def test_inferred_columns_and_data_rows_give_expected_mean(
    cli, text, expected_columns, expected_mean
):
    report = cli.run_fit(write_file(text), "-k", 1, "-o", "out.csv")
    assert (
        report["columns"]
        == cli.run_fit("out.csv", "-k", 1)["columns"][: len(expected_columns)]
        == expected_columns
    )
    np.testing.assert_allclose(report["centers"], [expected_mean])


def test_total_that_is_not_the_sum_is_clustered_with_note(cli):
    report = cli.run_fit(write_file("name,x\na,1\nb,5\nTotal,3\n"), "-k", 1)
    assert report["notes"] == [
        "The total on line 4 is not the sum of the other rows, so it is clustered as data."
    ]


def test_unambiguous_header_adds_no_note(cli):
    assert cli.run_fit(write_file("x,y\n1,2\n3,4,,\n"), "-k", 1)["notes"] == []


@pytest.mark.parametrize(
    ("text", "expected_text", "option", "expected_mean"),
    [
        ("x;y\n1.200;5\n800;7\n", "'1.200'", ("--decimal", "comma"), [1000, 6]),
        ("x\ty\n1,250\t5\n2,750\t7\n", "'1,250'", ("--decimal", "comma"), [2, 6]),
        ("0,1\n1,1\n1,0\n0,0\n", "line 1", ("--header", 0), [0.5, 0.5]),
        ("n,40.5,41.2\n" + "a,1,2\nb,3,4\n" * 5, "line 1", ("--header", 1), [2, 3]),
        ('x,y\n1.250,"1,5"\n2.750,"2,5"\n', "'1.250'", ("--decimal", "comma"), [2000, 2]),
        ("1,5\n3\n1,5\n", "line 2", ("--delimiter", ";"), [2]),
    ],
)
def test_ambiguity_error_names_option_that_resolves_it(
    cli, text, expected_text, option, expected_mean
):
    message = cli.get_error("fit", write_file(text), "-k", 1)
    assert expected_text in message
    assert option[0] in message
    np.testing.assert_allclose(cli.run_fit("in.csv", "-k", 1, *option)["centers"], [expected_mean])


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("x,y\n", "no rows"),
        ("a,b\nx,y\n", "no numeric column"),
        ("name,x\na,1\nSmith, 2,3\nb,4\n", "line 3 has 3 cells"),
        ("name,x\n" + "a,1\n" * 9 + "North, not checked, yet\n" + "b,4\n" * 9, "line 11 has 3"),
        ("body mass height\n1.5 2\n3.5 6\n", "line 2 has 2 cells"),
        ("1,2\n3\n4,6\n7,9\n", "line 2 has 1 cell"),
        ('name,x\na,1\n"b,2\nc,3\nd 5",4\n', "quote on line 3 is closed only on line 5"),
        ('{"id": 1, "v": [1, 2, 3]}\n', "is JSON"),
        ("[[1, 2],\n [3, 4]]\n", "is JSON"),
        ("<html><table><tr><td>1,2", "is HTML"),
        (b"x,y\n1,2\n".ljust(257, b"\0") + b"ustar\0", "tar archive"),
        (gzip.compress(b"x\n1\n2\n")[:-9], "damaged gzip"),
        (bytes(range(256)) * 9, "not a table"),
        (bytes(500), "not a table"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"PAR1\x15 cut short", "not a Parquet file"),
        (b"\x93NUMPY\x01", "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_malformed_file_error_names_file_and_cause(cli, content, expected_text):
    message = cli.get_error(
        "fit", write_file(content), "-k", 1, "-o", write_file("previous", "out.csv")
    )
    assert expected_text in message
    assert "in.csv" in message


@pytest.mark.parametrize("cell", ["about 5", "inf", "5 lb", "1,5", "401k", "5%"])
def test_unparsable_cell_is_missing_with_warning(cli, cell):
    report = cli.run_fit(write_file(PLAIN_CSV + f'Flo,"{cell}",0\n'), "-k", 2)
    assert (report["columns"], report["n_rows"], report["n_incomplete"]) == (["x", "y"], 6, 1)
    assert sorted(center[0] for center in report["centers"]) == pytest.approx([2, 1250.5])
    assert f"'{cell}' (line 7)" in cli.stderr
