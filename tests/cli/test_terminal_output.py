"""Standard streams, escaping, the progress bar and help text."""

import io
import os
import re
import subprocess
import sys

import pytest
from helpers.commands import cli_fixture, write_file  # noqa: F401

import ckmeans
from ckmeans.cli.reporting.terminal import compute_display_width


def test_table_is_read_from_stdin_and_written_to_stdout(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1\n2\n9\n")))
    assert cli.run("fit", "-", "-k", 2, "-o", "-") == "1,0\n2,0\n9,1\n"
    assert "3 rows in 2 clusters" in cli.stderr


def test_control_characters_are_escaped_in_members_errors_and_output(cli, monkeypatch):
    write_file("name,\x1b[2Jx,\x07y\n\x1b[31mred\u202e,1,a\nblue,2,b\n,50,c\nodd,\x9b1,d\n")
    text = cli.run("fit", "in.csv", "-k", 2, "--members", "--model", "m") + cli.stderr
    assert re.search(r"Cluster 0 +\\x1b\[31mred\\u202e; blue\nCluster 1 +4\n", text)
    text += cli.run("fit", "in.csv", "-k", 2, "--members", "--json")
    text += cli.get_error("fit", "in.csv", "-k", 2, "--columns", "z")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    text += cli.run("predict", "m", "in.csv")
    assert text.replace("\n", "").isprintable()


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_slow_command_shows_progress_on_terminal():
    import termios

    master_fd, terminal_fd = os.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 80))
    command = [sys.executable, "-m", "ckmeans", "fit", "-", "-k", "2"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, stderr=terminal_fd, **pipes) as process:
        os.close(terminal_fd)
        terminal_output = os.read(master_fd, 1000)  # while it waits for its input
        report = process.communicate(b"1\n2\n9\n")[0]
    os.close(master_fd)
    assert b"Reading" in terminal_output
    assert report.startswith(b"3 rows")


def test_help_and_version_print_and_exit_with_status_0(cli, capsysbinary):
    for option, expected_text in (
        ("--help", "ckmeans fit customers.csv"),
        ("--version", ckmeans.__version__),
    ):
        with pytest.raises(SystemExit, match="0"):
            cli.run(option)
        assert expected_text in capsysbinary.readouterr().out.decode()


@pytest.mark.parametrize("name", ["a rather long name of a column", "很长的列名" * 3])
def test_report_fits_terminal(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "60")
    rows = f"1,1,1,{name} x\n9,9,9,{name} y\n1,2,1,{name} z\n" * 4
    write_file(f"{name} 1,{name} 2,{name} 3,kind\n{rows}")
    assert max(map(compute_display_width, cli.run("fit", "in.csv", "-k", 2).splitlines())) <= 60


def test_commands_do_not_import_scikit_learn(tmp_path):
    write_file("x,story\n1,goal\n2,goal\n9,bank\n", tmp_path / "in.csv")
    code = (
        "import sys; from ckmeans.cli import main; "
        "assert main('fit in.csv -k auto --model m'.split()) == 0; "
        "assert main('predict m in.csv'.split()) == 0; "
        "assert main('fit in.csv -k 2 --text story'.split()) == 0; "
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
