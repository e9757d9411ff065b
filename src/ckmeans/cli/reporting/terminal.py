"""Diagnostics on standard error, and widths in terminal columns."""

import shutil
import sys
import unicodedata

from ckmeans.cli.formatting import escape_control_characters

_DEFAULT_WIDTH = 100  # used when the output is not a terminal
_MIN_WIDTH = 50  # a narrower report is unreadable


def print_diagnostic(message: str) -> None:
    print(f"ckmeans: {escape_control_characters(message)}", file=sys.stderr)


def get_terminal_width() -> int:
    return max(_MIN_WIDTH, shutil.get_terminal_size((_DEFAULT_WIDTH, 0)).columns)


def compute_display_width(text: str) -> int:
    """Return the width of `text`: 2 for an East Asian wide character, 0 for a combining one."""
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    combining_count = sum(unicodedata.combining(character) > 0 for character in text)
    return len(text) + wide_count - combining_count
