"""Run the command in a child process under `ulimit -v` or `ulimit -d`.

Polars and OpenBLAS end the process when an allocation fails. Only a parent can then print an error
and remove the temporary files.
"""

import os
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
lazy import resource

from ckmeans.cli.reporting.terminal import print_diagnostic

_EXIT_OUT_OF_MEMORY = 2
_EXIT_NATIVE_FAILURE = 1  # that of OpenBLAS; the command itself never returns it

_path_pipe: int | None = None  # in the child, the descriptor that sends paths to the parent


def register_temporary_path(path: str) -> None:
    """Have the parent process, if there is one, remove `path` after this one has ended."""
    if _path_pipe is not None:
        os.write(_path_pipe, os.fsencode(path) + b"\0")


def run_supervised(run_command: Callable[[], int]) -> int:
    """Return the exit status of `run_command`. No thread pool may have been started."""
    limit = _get_memory_limit()
    if limit is None:
        return run_command()
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # OpenBLAS has threads, but handles a fork
        child = os.fork()
    if child == 0:
        os._exit(_run_child(run_command, writer))
    os.close(writer)
    received_signals = []

    def stop_child(number: int, _: object) -> None:
        received_signals.append(number)
        os.kill(child, signal.SIGKILL)

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop_child)
    with open(reader, "rb") as pipe:
        paths = pipe.read().split(b"\0")[:-1]
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for path in paths:
        with suppress(FileNotFoundError):
            os.remove(path)
    if received_signals:
        return 128 + received_signals[0]
    if status >= 0 and status != _EXIT_NATIVE_FAILURE:
        return status
    print_diagnostic(f"Out of memory under this process's limit of {limit / 1e6:,.0f} MB.")
    return _EXIT_OUT_OF_MEMORY


def _get_memory_limit() -> int | None:
    if sys.platform != "linux":  # the others lack or ignore these limits
        return None
    limits = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    return min(limits - {resource.RLIM_INFINITY}, default=None)


def _run_child(run_command: Callable[[], int], path_pipe: int) -> int:
    global _path_pipe
    _path_pipe = path_pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Python's messages keep the real stream; those of native code are discarded.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        return run_command()
    except BaseException as error:
        # Mapping a library, starting a thread and a Rust panic each fail with their own type.
        is_exhaustion = isinstance(error, ImportError | MemoryError | RuntimeError | SystemError)
        if is_exhaustion or not isinstance(error, Exception):
            return _EXIT_NATIVE_FAILURE
        sys.excepthook(type(error), error, error.__traceback__)
        return os.EX_SOFTWARE
