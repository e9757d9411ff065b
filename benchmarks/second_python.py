"""Run functions in another Python, by default the one that INTELEX_PYTHON names.

intelex is often the fastest other library, and it has no build for the Python that ckmeans needs.
"""

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

PYTHON = os.environ.get("INTELEX_PYTHON", "")


@functools.cache
def _get_server(python: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([python, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def run_function(function: Callable[..., Any], *arguments: Any, python: str = PYTHON) -> Any:
    """Return `function(*arguments)`. The module of `function` must import without ckmeans."""
    server = _get_server(python)
    pickle.dump((function, arguments), server.stdin)
    server.stdin.flush()
    return pickle.load(server.stdout)


if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()
