"""Run the command line in this process, in an empty working directory."""

import csv
import json
from pathlib import Path

import pytest

from ckmeans.cli import main

CUSTOMERS_PATH = Path(__file__).parents[2] / "examples" / "customers.csv"


class CommandRunner:
    """Calls `main`. `stdout` and `stderr` have the output of the last call."""

    def __init__(self, capture):
        self._capture = capture

    def run_unchecked(self, *arguments):
        """Return the exit status."""
        exit_status = main([str(argument) for argument in arguments])
        self.stdout, self.stderr = (stream.decode() for stream in self._capture.readouterr())
        return exit_status

    def run(self, *arguments):
        """Assert that the command succeeds, and return its standard output."""
        assert self.run_unchecked(*arguments) == 0, self.stderr
        return self.stdout

    def run_fit(self, *arguments):
        """Assert that `fit` succeeds, and return its JSON report."""
        return json.loads(self.run("fit", *arguments, "--json"))

    def get_error(self, *arguments):
        """Assert that the command fails with one line and changes no file. Return that line."""
        files_before = _read_working_directory()
        assert self.run_unchecked(*arguments) == 2
        assert (self.stdout, len(self.stderr.splitlines())) == ("", 1)
        assert _read_working_directory() == files_before
        return self.stderr


def _read_working_directory():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(name="cli")
def cli_fixture(capsysbinary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return CommandRunner(capsysbinary)


def write_file(content, path="in.csv"):
    """Write text or bytes, and return `path`."""
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))
