"""The `ckmeans` command.

Imports point down this list:

    commands                  the subcommands: fit, predict, quantize
    reporting                 statistics, text report, figure, progress bar
    estimators, results       the fit for the options; the columns that -o appends
    selection, features       from a table to the matrix that is clustered
    images                    image decoding
    tables                    readers and writers
    inference                 encoding, delimiter, header, cells, column types and roles, totals
    input_table, row_view     the interfaces to a table and to its numeric rows
    arguments, files, limits  the parser; output file replacement; limits on the input
    supervision               a child process under a memory limit
    errors, formatting        UsageError; string helpers for messages
"""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ckmeans._api.sklearn_protocol import skip_sklearn_import
from ckmeans.cli.arguments import create_parser
from ckmeans.cli.errors import UsageError, format_error
from ckmeans.cli.reporting.terminal import print_diagnostic
from ckmeans.cli.supervision import run_supervised

_EXIT_USAGE_ERROR = 2
# Shells report a signal as 128 plus its number.
_EXIT_SIGINT = 130
_EXIT_SIGPIPE = 141


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise SystemExit, so that temporary files are removed."""
    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _configure_stdout() -> None:
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        # Under `python -u` the stream is unbuffered, and then ignores a short write.
        if stdout is sys.__stdout__ and isinstance(stdout.buffer, io.RawIOBase):
            buffer = io.BufferedWriter(io.FileIO(stdout.fileno(), "w", closefd=False))
            stdout = sys.stdout = io.TextIOWrapper(buffer, stdout.encoding)
        stdout.reconfigure(errors="backslashreplace")


def _discard_unwritable_output() -> None:
    """Python flushes standard output again at exit, which must not fail."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    atexit.register(gc.freeze)  # skips garbage collection of the imported modules at exit
    _configure_stdout()
    skip_sklearn_import()
    try:
        options = create_parser().parse_args(arguments)
    except UsageError as error:
        print_diagnostic(str(error))
        return _EXIT_USAGE_ERROR
    if options.threads:
        os.environ["POLARS_MAX_THREADS"] = str(options.threads)
    if arguments is None:  # a caller's process may have threads, which a fork would lose
        return run_supervised(lambda: _run_command(options))
    return _run_command(options)


def _run_command(options: Namespace) -> int:
    try:
        # Warnings are deferred, so that a failed command prints only its error.
        with warnings.catch_warnings(record=True) as caught_warnings, _exit_on_termination():
            warnings.simplefilter("always", UserWarning)
            # Importing late keeps --help fast, and loads only this subcommand's dependencies.
            command = importlib.import_module(f"ckmeans.cli.commands.{options.command}")
            command.run_command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reading process, such as `head`, closed the pipe
        _discard_unwritable_output()
        return _EXIT_SIGPIPE
    except KeyboardInterrupt:
        print_diagnostic("Interrupted.")
        return _EXIT_SIGINT
    except (UsageError, MemoryError, ModuleNotFoundError, OSError, ValueError) as error:
        _discard_unwritable_output()
        print_diagnostic(format_error(error))
        return _EXIT_USAGE_ERROR
    for message in dict.fromkeys(str(warning.message) for warning in caught_warnings):
        print_diagnostic(f"warning: {message}")
    return 0
