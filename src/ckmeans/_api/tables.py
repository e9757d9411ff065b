"""A table of strings as aligned text or as HTML."""

import html
from collections.abc import Collection, Sequence

type Table = Sequence[Sequence[str]]  # the header, then the rows


def format_text_table(table: Table, left_aligned: Collection[int] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    formats = [f"{'<' if j in left_aligned else '>'}{width}" for j, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats, strict=True)).rstrip() for row in table)


def format_html_table(table: Table, caption: str | None = None) -> str:
    """Escape every cell. The classes keep a notebook from reading "$" as mathematics."""

    def format_row(row: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        + (f"<caption>{html.escape(caption)}</caption>" if caption else "")
        + f"<thead>{format_row(table[0], 'th')}</thead>"
        + f"<tbody>{''.join(format_row(row, 'td') for row in table[1:])}</tbody></table>"
    )
