"""Find summary rows: totals and statistics of other rows, which must not be clustered.

A caption alone is not evidence, since "average" may be a rating and "Max" a name. The row's values
must also match those computed from the data rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ckmeans._types import Floats
from ckmeans.cli.inference.cells import CellKind
from ckmeans.cli.inference.numbers import ParsedColumn
from ckmeans.cli.input_table import InMemoryTable

_TOTAL = r"(grand |sub.?)?(totals?|sum|summe|gesamt|totale|totaal|ergebnis|итого|[合总總小][计計])"
_TOTAL_PATTERN = rf"(?i)^[^a-z0-9]*{_TOTAL}([^a-z]|$)| {_TOTAL}[ :]*$"
_STATISTIC_PATTERN = r"(?i)^[ *]*(average|avg|mean|median|count|rows|std\.? ?(dev)?)[ *:.]*$"
_EXTREMUM_PATTERN = r"(?i)^[ *]*(min|max)(imum)?[ *:.]*$"

# Relative tolerances for rounded values. A mean is usually rounded to fewer digits than a sum.
_TOTAL_TOLERANCE = 1e-3
_STATISTIC_TOLERANCE = 0.02
_MAX_CAPTION_BYTES = 80
_MAX_FOOTER_ROWS = 20
_MIN_ROWS_ABOVE_UNCAPTIONED_TOTAL = 5  # with fewer, a data row may equal their sum by chance


def find_summary_rows(
    table: InMemoryTable, columns: Sequence[ParsedColumn], values: Floats
) -> list[int]:
    """Return the sorted indices of the rows that are totals or statistics of the features `values`.

    A total with a caption must match in one column. One without must be the last row, and match
    in all columns.
    """
    captions = [
        cells
        for cells, column in zip(table.cells.get_columns(), columns, strict=True)
        if column.kind_counts[CellKind.TEXT] and cells.dtype == pl.String
    ]
    footer_rows = _find_footer_rows(captions, values)
    last_row, group_start = table.row_count - 1, 0
    total_rows = []
    previous_sums = group_sums = zeros = np.zeros(values.shape[1])
    summed_stop = 0
    for row in _find_captioned_rows(captions, _TOTAL_PATTERN):
        data_rows = np.setdiff1d(np.arange(summed_stop, row), footer_rows)
        group_sums, summed_stop = group_sums + np.nansum(values[data_rows], axis=0), row
        # A subtotal sums the rows since the previous total; a grand total, all other rows.
        is_subtotal = _compare_sums(values[row], group_sums)
        all_sums = previous_sums + group_sums if row else np.nansum(values[1:], axis=0)
        is_grand_total = _compare_sums(values[row], all_sums)
        # Any row may equal the single row above it in one column.
        if (
            is_subtotal.all()
            or (row - group_start != 1 and is_subtotal.any())
            or (row != 1 and is_grand_total.any())
        ):
            total_rows.append(row)
            previous_sums, group_sums = previous_sums + group_sums, zeros
            group_start = summed_stop = row + 1
        elif row == last_row:
            table.notes.append(
                f"The total on {table.format_location(row)} is not the sum of the other rows, "
                "so it is clustered as data."
            )
    if last_row >= _MIN_ROWS_ABOVE_UNCAPTIONED_TOTAL and not total_rows:
        present_columns = np.flatnonzero(~np.isnan(values[-1]))
        if len(present_columns) > 1 and all(
            _compare_sums(values[-1, index], np.nansum(values[:-1, index]))
            for index in present_columns
        ):
            total_rows.append(last_row)
    return sorted({*total_rows, *footer_rows})


def find_note_rows(table: InMemoryTable, values: Floats) -> range:
    """Return the last few rows if they follow a blank row, and each has few of the features."""
    rows = range(table.last_block_start, table.row_count)
    if len(rows) <= min(rows.start, _MAX_FOOTER_ROWS):
        is_missing = np.isnan(values[rows.start :])
        if is_missing.size and is_missing.mean(axis=1).min() >= 0.5:
            return rows
    return range(0)


def _compare_sums(values: Any, sums: Any) -> NDArray[np.bool_]:
    return np.asarray(np.isclose(values, sums, rtol=_TOTAL_TOLERANCE, atol=0) & (sums != 0))


def _find_captioned_rows(captions: Sequence[pl.Series], pattern: str) -> list[int]:
    if not captions:
        return []
    cells = pl.concat(captions)
    indices = (cells.str.len_bytes() <= _MAX_CAPTION_BYTES).arg_true()
    matches = indices.filter(cells.gather(indices).str.contains(pattern))
    return (matches % len(captions[0])).unique().sort().to_list()


def _find_footer_rows(captions: Sequence[pl.Series], values: Floats) -> list[int]:
    """Return the rows of a footer with captions such as "Mean", "Count" and "Max".

    The footer must follow all data rows, and one of its rows must match a computed statistic.
    """
    start = max(0, len(values) - _MAX_FOOTER_ROWS)
    tails = [cells.slice(start) for cells in captions]
    statistic_rows = start + np.array(_find_captioned_rows(tails, _STATISTIC_PATTERN), np.intp)
    if len(statistic_rows) == 0:
        return []
    extremum_rows, total_rows = (
        [start + row for row in _find_captioned_rows(tails, pattern)]
        for pattern in (_EXTREMUM_PATTERN, _TOTAL_PATTERN)
    )
    is_data = ~np.isnan(values).all(axis=1)
    is_data[[*statistic_rows, *extremum_rows, *total_rows]] = False
    last_data_row = np.flatnonzero(is_data).max(initial=-1)
    if not 0 < last_data_row < statistic_rows[0]:
        return []
    is_data[[row for row in extremum_rows if row < last_data_row]] = True
    data = np.ma.masked_invalid(values[is_data])
    statistics = [
        data.mean(0),
        np.ma.median(data, 0),
        data.std(0),
        data.std(0, ddof=1),
        data.count(0),
    ]
    actual = values[statistic_rows, None]
    # The axes are footer row, statistic and column. Half of a row's values must match.
    is_match = np.isclose(actual, np.ma.filled(statistics), rtol=_STATISTIC_TOLERANCE, atol=0)
    if not (2 * is_match.sum(axis=2) >= (~np.isnan(actual)).sum(axis=2).clip(1)).any():
        return []
    return [*statistic_rows.tolist(), *(row for row in extremum_rows if row > last_data_row)]
