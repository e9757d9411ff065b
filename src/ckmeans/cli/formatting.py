"""String helpers for messages and reports."""

import re
from collections.abc import Sequence

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str, allowed: str = "") -> str:
    """Escape each character, except those in `allowed`, that could alter a terminal's display."""
    return _UNSAFE_CHARACTER.sub(
        lambda match: match[0] if match[0] in allowed else ascii(match[0])[1:-1], text
    )


def truncate_text(text: str, max_length: int = 40) -> str:
    return text if len(text) <= max_length else text[: max_length - 3] + "..."


def format_list(items: Sequence[str], max_count: int = 12) -> str:
    """Join the first `max_count` items, as in "a, b and 3 more"."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return a phrase such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
