"""Reading and writing workbooks, and converting tables to and from them."""

import datetime
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from helpers.commands import cli_fixture, read_csv_rows, write_file  # noqa: F401


def write_formatted_workbook():
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        workbook.add_worksheet("Read me").write(0, 0, "Notes")
        sheet, bold = workbook.add_worksheet("Data"), workbook.add_format({"bold": True})
        sheet.write(0, 1, "A title")
        sheet.write_row(2, 1, ["name", "when", "x", "double"], bold)
        for i, x in enumerate([1.125, 2, 3.125, 50, 52], 3):
            sheet.write_string(i, 1, f"=cmd{i}")
            sheet.write(
                i, 2, datetime.date(2024, 1, i), workbook.add_format({"num_format": "d/m/yy"})
            )
            sheet.write(i, 3, x)
            sheet.write_formula(i, 4, f"=2*D{i + 1}", None, 2 * x)
            sheet.write_blank(i, 5, None, bold)
            sheet.write_blank(i, 7, None, bold)
        chart = workbook.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$D$4:$D$8"})
        sheet.insert_chart("J2", chart)
    return "in.xlsx"


def write_sheet(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("in.xlsx")
    return "in.xlsx"


def convert_to_xlsm(path):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile("in.xlsm", "w") as target:
        xlsx_content_type = b"openxmlformats-officedocument.spreadsheetml.sheet.main"
        for name in source.namelist():
            target.writestr(
                name,
                source.read(name).replace(xlsx_content_type, b"ms-excel.sheet.macroEnabled.main"),
            )
    return "in.xlsm"


def test_workbook_keeps_text_formulas_values_and_charts(cli):
    report = cli.run_fit(write_formatted_workbook(), "-k", 2, "-o", "out.xlsx")
    assert report["columns"] == ["x", "double"]
    np.testing.assert_allclose(report["centers"], [[6.25 / 3, 12.5 / 3], [51, 102]])
    for data_only in (False, True):
        original, labeled = (
            openpyxl.load_workbook(name, data_only=data_only)["Data"]
            for name in ("in.xlsx", "out.xlsx")
        )
        for expected, actual in zip(
            sum(original["A1:E8"], ()), sum(labeled["A1:E8"], ()), strict=True
        ):
            assert (expected.value, expected.data_type, expected.number_format) == (
                actual.value,
                actual.data_type,
                actual.number_format,
            )
        assert [cell.value for cell in labeled["F"]] == [None, None, "cluster", 0, 0, 0, 1, 1]
    with zipfile.ZipFile("in.xlsx") as original, zipfile.ZipFile("out.xlsx") as labeled:
        changed = [
            name for name in original.namelist() if original.read(name) != labeled.read(name)
        ]
    assert changed == ["xl/worksheets/sheet2.xml"]
    assert "Read me, Data" in cli.get_error("fit", "in.xlsx", "-k", 2, "--sheet", "Other")


def test_output_suffix_selects_format(cli):
    write_file("name,code,x\n=1+1,007,1.5\n@b,008,\n+c,009,9\n")
    cli.run("fit", "in.csv", "-k", 2, "--missing", "skip", "-o", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.data_type for cell in sheet["A"]] == ["s"] * 4
    assert list(sheet.values)[1:3] == [
        ("=1+1", "007", 1.5, sheet["D2"].value),
        ("@b", "008", None, None),
    ]
    cli.run("fit", write_formatted_workbook(), "-k", 2, "-o", "out.csv")
    assert read_csv_rows("out.csv")[1][-5:] == ["=cmd3", "2024-01-03", "1.125", "2.25", "0"]
    assert "out.npy" in cli.get_error("fit", "in.csv", "-k", 2, "-o", "out.npy")


def test_stored_numbers_do_not_determine_decimal_separator(cli):
    write_sheet(["text", "stored"], ["1,250", 3.5], ["2,750", 1.125])
    assert "--decimal" in cli.get_error("fit", "in.xlsx", "-k", 1)
    write_sheet(["text", "stored", "both"], ["1,250", 3.5, 0.5], ["2,750", 1.125, "1,5"])
    report = cli.run_fit("in.xlsx", "-k", 1, "--decimal", "comma")
    np.testing.assert_allclose(report["centers"], [[2, 2.3125, 1]])


@pytest.mark.parametrize("formatted_count", [1, 2, 3])
def test_date_formatted_cell_identifies_serial_date_column(cli, formatted_count):
    dates = [datetime.date(2024, 1, 5)] * formatted_count + [45_000, 45_300][: 3 - formatted_count]
    report = cli.run_fit(write_sheet(["start", "x"], *zip(dates, [1, 8, 3], strict=True)), "-k", 1)
    assert (report["left_out"], report["centers"], cli.stderr) == ({"start": "dates"}, [[4]], "")


def test_durations_are_written_as_text(cli):
    write_sheet(["x", "took"], [1, datetime.timedelta(hours=36)], [5, datetime.timedelta(hours=1)])
    cli.run("fit", "in.xlsx", "-k", 1, "-o", "out.csv")
    assert [row[1] for row in read_csv_rows("out.csv")] == ["took", "P1DT12H", "PT1H"]


def test_workbook_content_type_matches_output_suffix(cli):
    assert "out.xlsm" in cli.get_error("fit", write_formatted_workbook(), "-k", 2, "-o", "out.xlsm")
    for name in ("out.xlsx", "out.xlsm"):
        cli.run("fit", convert_to_xlsm("in.xlsx"), "-k", 2, "-o", name)
        with zipfile.ZipFile(name) as archive:
            assert (b"macroEnabled" in archive.read("[Content_Types].xml")) == (name == "out.xlsm")


def test_error_cells_are_missing_values_and_survive_conversion(cli):
    rows = [("a", 1, 2.5), ("b", 5, "#DIV/0!"), ("#N/A",) * 3, ("#REF!", 9, 4), ("c", 3, "#NUM!")]
    report = cli.run_fit(
        write_sheet(["name", "x", "y"], *rows), "-k1", "--members", "--missing=skip", "-oout.csv"
    )
    assert (report["centers"], report["n_skipped"], cli.stderr) == ([[5, 3.25]], 3, "")
    assert "#REF!" not in report["members"][0]
    texts = [tuple(map(str, row)) for row in rows]
    assert [tuple(row[:3]) for row in read_csv_rows("out.csv")[1:]] == texts
    cli.run("fit", "in.xlsx", "-k", 1, "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").drop("cluster").rows() == texts
    cli.run("fit", convert_to_xlsm("in.xlsx"), "-k", 1, "-o", "out.xlsx")
    assert [row[:3] for row in openpyxl.load_workbook("out.xlsx").active.values][1:] == rows


def test_damaged_archive_member_is_reported_when_writing(cli):
    data = bytearray(Path(write_formatted_workbook()).read_bytes())
    data[data.index(b"docProps/core.xml") + 40] ^= 255
    assert "bad.xlsx is damaged" in cli.get_error(
        "fit", write_file(data, "bad.xlsx"), "-k2", "-oo.xlsx"
    )


@pytest.mark.parametrize(
    ("customize_sheet", "expected_column"),
    [
        (lambda sheet: sheet.merge_range("B2:C2", 1), "D"),
        (lambda sheet: sheet.merge_range("A9:F9", "Source"), "C"),
        (lambda sheet: sheet.set_column("C:D", options={"hidden": True}), "E"),
        (lambda sheet: sheet.set_column("C:XFD", options={"hidden": True}), "C"),
        (lambda sheet: sheet.set_column("B:XFD", options={"hidden": True}), "C"),
    ],
)
def test_labels_are_in_visible_unmerged_cells(cli, customize_sheet, expected_column):
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        customize_sheet(sheet)
        for index, row in enumerate([("x", "y"), (1, 1), (2, 3), (9, 9)]):
            sheet.write_row(index, 0, row)
    cli.run("fit", "in.xlsx", "-k", 2, "-o", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    cells = sheet[expected_column][:4]
    assert [cell.value for cell in cells] == ["cluster", 0, 0, 1]
    for span in sheet.column_dimensions.values():
        assert not (span.hidden and span.min <= cells[0].column <= span.max)


def test_sheet_is_evident_or_must_be_specified(cli):
    def write_sheets(*row_counts):
        with xlsxwriter.Workbook("in.xlsx") as workbook:
            for name, row_count in zip("abc", row_counts, strict=False):
                workbook.add_worksheet(name).write_column(0, 0, [name * 2, *[1.5] * row_count])
        return "in.xlsx"

    assert cli.run_fit(write_sheets(3, 30, 0), "-k", 1)["input"]["sheet"] == "b"
    assert "sheets: a, b. Specify --sheet" in cli.get_error("fit", write_sheets(20, 30), "-k", 1)
    assert cli.run_fit("in.xlsx", "-k", 1, "--sheet", "A")["n_rows"] == 20
    assert cli.run_fit("in.xlsx", "-k", 1, "--columns", "aa")["n_rows"] == 20


def test_zip_archive_is_refused_by_name(cli):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("in.csv", "x\n1\n")
    assert "ZIP archive" in cli.get_error("fit", "in.zip", "-k", 1)
