"""Output files: checks for conflicting paths, and replacement only after a command succeeds."""

import itertools
import os
from contextlib import ExitStack, suppress

from ckmeans._model.atomic_write import replace_atomically
from ckmeans.cli.errors import UsageError
from ckmeans.cli.supervision import register_temporary_path


def _is_same_file(first_path: str, second_path: str) -> bool:
    """Return whether both paths name one regular file, which need not exist yet."""
    if os.path.exists(first_path) and os.path.exists(second_path):
        return os.path.samefile(first_path, second_path) and os.path.isfile(first_path)
    return os.path.realpath(first_path) == os.path.realpath(second_path)


def check_distinct_paths(paths: dict[str, str | None]) -> None:
    """Raise UsageError if two paths name the same file. The keys describe them in the message."""
    files = [(role, path) for role, path in paths.items() if path and path != "-"]
    for (role, path), (other_role, other_path) in itertools.combinations(files, 2):
        if _is_same_file(path, other_path):
            raise UsageError(f"{other_role} would overwrite {role}, {path}. Use a different path.")


class _ProbeComplete(Exception):
    """Aborts a trial replacement."""


class OutputFiles(ExitStack):
    """Replaces files, all at the end of the block and only if it succeeds.

    Temporary files exist only from `create_temporary_path` on, so that a process that is killed
    during a long fit leaves none.
    """

    def __init__(self, *paths: str | None) -> None:
        """Raise OSError if one of `paths` cannot be written. None and "-" are ignored."""
        super().__init__()
        for path in paths:
            if path and path != "-":
                with suppress(_ProbeComplete), replace_atomically(path):
                    raise _ProbeComplete

    def create_temporary_path(self, path: str) -> str:
        """Return the path to write in place of `path`; "-", standard output, is unchanged."""
        temporary_path = path if path == "-" else self.enter_context(replace_atomically(path))
        if temporary_path != path:  # a device or a pipe is written directly
            register_temporary_path(temporary_path)
        return temporary_path
