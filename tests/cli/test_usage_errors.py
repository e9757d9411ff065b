"""Error messages of the command line."""

import gzip
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import CUSTOMERS_PATH, cli_fixture, write_file  # noqa: F401

from ckmeans.cli import limits


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("-k 299 --missing skip", "has 298"),
        ("-k 6-2", "-k"),
        ("-k 2 --exclude height", "'height'"),
        ("-k 2 --exclude age --weights age", "both --exclude and --weights"),
        ("-k 2 --weights city", "not numeric"),
        ("-k 2 --categorical city --metric cosine", "cannot be combined"),
        ("-k auto --size-min 5", "cannot be combined"),
        ("-k 2 --size-max 10", "--size-max"),
        ("-k 0", "-k"),
        ("", "-k"),
        ("-k 2 --columns age,height", "'height'"),
        ("-k 2 --columns age,city", "'city'"),
        ("-k 2 --columns age,AGE", "twice"),
        ("-k 2 --trim 1", "--trim"),
        ("-k 2 --text city --scale log", "--scale"),
        ("-k 2 --text age", "no words"),
        ("-k 2 --metric haversine", "latitude"),
        ("-k 2 --encoding nonsense", "--encoding"),
        ("-k 2 --header 999", "--header"),
        ("-k 2 --model in.csv", "overwrite the input"),
        ("-k 2 --model out.csv", "overwrite -o"),
        ("-k 2 --model absent/", "absent/"),
        ("-k 2 --plot figure.doc", "--plot"),
        ("-k 2 --model m --plot absent/figure.png", "absent/figure.png"),
    ],
)
def test_usage_error_prints_one_line_and_writes_nothing(cli, options, expected_text):
    input_path = write_file(CUSTOMERS_PATH.read_bytes())
    output_path = write_file("previous", "out.csv")
    assert expected_text in cli.get_error("fit", input_path, "-o", output_path, *options.split())


@pytest.mark.parametrize(
    ("rows", "options", "expected_text"),
    [
        ("1 5 9 20", "-k 3 --trim 0.9", "--trim 0.9 leaves 1 of the 4 rows, for 3 clusters."),
        ("7 7 7 7", "-k auto", "in.csv has too few distinct rows for a score at any k"),
        ("7 7 7 9", "-k 3", "in.csv has only 2 distinct rows, fewer than -k 3."),
        ("1 5 9 1e200", "-k 2 --scale none", "Fit with --scale standard"),
    ],
)
def test_library_messages_name_input_file_and_options(cli, rows, options, expected_text):
    cli.run_unchecked("fit", write_file(rows), *options.split())
    assert expected_text in cli.stderr
    assert not re.search(r"\b(X|ks|n_clusters)\b", cli.stderr)


def test_out_of_range_error_names_value_line_and_limit(cli):
    message = cli.get_error("fit", write_file("x\n1\n-2e305\n"), "-k", 1)
    assert "-2e+305 (line 3). The absolute value must be at most 1e+300." in message


def test_sheet_size_error_names_size_and_limit(cli):
    pl.DataFrame({"x": np.zeros(2**20)}).write_parquet("in.parquet")
    message = cli.get_error("fit", "in.parquet", "-k", 1, "-o", "out.xlsx")
    assert "1,048,577 rows and 2 columns, but a sheet has at most 1,048,576 rows" in message


def test_missing_package_error_names_its_extra(tmp_path):
    for package, extra in (("polars", "cli"), ("matplotlib", "plot")):
        code = f"import sys; sys.modules['{package}'] = None; import ckmeans.__main__"
        command = [
            sys.executable,
            "-c",
            code,
            "fit",
            CUSTOMERS_PATH,
            "-k2",
            "--plot",
            tmp_path / "a.png",
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert f'pip install ".[{extra}]"' in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [("MAX_BYTES", 500), ("MAX_ROWS", 99), ("MAX_COLUMNS", 2), ("MAX_CELLS", 299)],
)
@pytest.mark.parametrize("path", ["in.csv", "in.gz", "in.parquet", "in.xlsx"])
def test_input_over_limit_is_refused(cli, monkeypatch, path, name, value):
    frame = pl.DataFrame(np.ones((100, 3)))
    write_file(gzip.compress(Path(write_file(frame.write_csv())).read_bytes()), "in.gz")
    frame.write_parquet("in.parquet")
    frame.write_excel("in.xlsx")
    monkeypatch.setattr(limits, name, value)
    assert re.search(f"limits? .*{value} ", cli.get_error("fit", path, "-k", 1))


def run_with_limit(directory, limit_name, limit, *arguments, setup="", **options):
    code = (
        f"import resource; resource.setrlimit(resource.{limit_name}, ({limit}, {limit})); "
        f"{setup}import ckmeans.__main__"
    )
    command = [sys.executable, "-u", "-B", "-c", code, *arguments]
    return subprocess.run(command, cwd=directory, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_input_over_memory_limit_is_refused(tmp_path):
    write_file(b"," * 9999 + b"\n1" * 20_000, tmp_path / "in.csv")
    result = run_with_limit(tmp_path, "RLIMIT_AS", 4 << 30, "fit", "in.csv", "-k2", "--delimiter=,")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Out of memory" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_abort_under_memory_limit_is_one_line_and_leaves_no_file(tmp_path):
    setup = (
        "import os; from ckmeans.cli.tables import export; "
        "export.write_labeled_table = lambda *_: (os.write(2, b'trace'), os.kill(os.getpid(), 9)); "
    )
    arguments = "fit", CUSTOMERS_PATH, "-k2", "-oout.csv", "--model=m"
    result = run_with_limit(tmp_path, "RLIMIT_AS", 7 * 10**9, *arguments, setup=setup)
    assert result.stderr == "ckmeans: Out of memory under this process's limit of 7,000 MB.\n"
    assert (result.returncode, os.listdir(tmp_path)) == (2, [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_FSIZE")
def test_short_write_is_error_and_leaves_no_file(tmp_path):
    with open(tmp_path / "stdout", "w") as file:
        arguments = "fit", CUSTOMERS_PATH, "-k1", "--missing=skip", "-o-", "--model=m"
        result = run_with_limit(tmp_path, "RLIMIT_FSIZE", 5000, *arguments, stdout=file)
    assert (result.returncode, result.stderr) == (2, "ckmeans: File too large.\n")
    assert os.listdir(tmp_path) == ["stdout"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_termination_while_writing_leaves_no_file(cli, monkeypatch):
    monkeypatch.setattr(
        "ckmeans.cli.commands.fit.write_labeled_table",
        lambda *_: signal.raise_signal(signal.SIGTERM),
    )
    with pytest.raises(SystemExit, match="143"):
        cli.run("fit", CUSTOMERS_PATH, "-k", 2, "-o", "out.csv", "--model", "m")
    assert os.listdir() == []
