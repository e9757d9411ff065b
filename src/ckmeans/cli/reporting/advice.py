"""Notes on feature values that are legal, but probably spoil the clusters."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ckmeans._model.scaling import FeatureScaler, sample_row_indices
from ckmeans._types import Floats
from ckmeans.cli.features import TableSubset
from ckmeans.cli.formatting import format_list, truncate_text
from ckmeans.cli.row_view import RowView

_SAMPLE_VALUES = 200_000
_MIN_SAMPLE_ROWS = 1000
_MAX_LISTED_ITEMS = 5
_MIN_ROWS_FOR_ADVICE = 20  # with fewer, a column's distribution is unknown

_MAX_CODE_COUNT = 8  # more distinct integers are probably counts or ratings
_MIN_SKEWNESS = 2  # that of an exponential distribution
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 32_874, 49_674  # the years 1990 to 2035
_SENTINEL = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?")

# By Chebyshev's inequality, at most 1/36 of the training rows are this far from the mean.
_DISTANT_Z_SCORE = 6
_MIN_DISTANT_FRACTION = 0.1


def iter_feature_notes(subset: TableSubset, view: RowView, scaler: FeatureScaler) -> Iterator[str]:
    """Yield the notes on the numeric features in `view`, which `scaler` was fitted to."""
    names = subset.feature_names
    for index, rows in list(scaler.dominant_rows.items())[:_MAX_LISTED_ITEMS]:
        cells = [
            f"{view[row : row + 1][0, index]:,.10g} "
            f"({subset.table.format_location(subset.row_indices[row])})"
            for row in rows[:_MAX_LISTED_ITEMS]
        ]
        others = f" and {len(rows) - len(cells):,} more" if len(rows) > len(cells) else ""
        yield (
            f"Column '{names[index]}' is scaled without {', '.join(cells)}{others}, which would "
            "carry over 90% of its variance. --outlier-std 4 keeps such rows out of the clusters."
        )
    if len(view) < _MIN_ROWS_FOR_ADVICE or view.shape[1] == 0:
        return
    sample = np.sort(_sample_rows(view), axis=0)  # NaN is last
    minimum, maximum = sample[0], np.fmax.reduce(sample)
    distinct_counts = 1 + (np.diff(sample, axis=0) > 0).sum(axis=0)
    yield from _iter_sentinel_notes(names, sample, minimum, maximum)

    is_integer = ~(sample % 1 > 0).any(axis=0)
    is_date = is_integer & (minimum >= _MIN_SERIAL_DATE) & (maximum <= _MAX_SERIAL_DATE)
    if dates := _list_names(names, is_date):
        yield (
            f"The integers in {dates} may be a spreadsheet's serial dates: "
            "if they are no features, name them in --exclude."
        )
    is_code = (distinct_counts > 1) & (distinct_counts <= min(_MAX_CODE_COUNT, len(sample) // 5))
    is_code &= is_integer & (maximum - minimum < 2 * _MAX_CODE_COUNT)
    is_code &= (minimum != 0) | (maximum != 1)  # an indicator needs no other treatment
    if is_code.any() and subset.parsed_columns and len(subset.columns) == len(names):
        yield (
            f"Few distinct integers in {_list_names(names, is_code)}: "
            "if they are codes without an order, name them in --categorical."
        )
    if scaler.kind == "standard" and (minimum > -1).all():
        with np.errstate(over="ignore", invalid="ignore"):
            cubes = np.nansum(scaler.standardize(sample) ** 3, axis=0)
        is_skewed = (cubes > _MIN_SKEWNESS * len(sample)) & (distinct_counts > _MAX_CODE_COUNT)
        if skewed := _list_names(names, is_skewed):
            yield (
                f"Heavy skew in {skewed}: "
                "--scale log keeps the largest values from deciding the clusters."
            )


def describe_distant_rows(subset: TableSubset, view: RowView, scaler: FeatureScaler) -> str | None:
    """Return a warning if many rows are far outside the data that `scaler` was fitted to."""
    if len(view) == 0:
        return None
    with np.errstate(over="ignore"):
        is_distant = np.abs(scaler.standardize(_sample_rows(view))) > _DISTANT_Z_SCORE
    fractions, names = is_distant.mean(axis=0), subset.feature_names
    columns = [
        f"'{truncate_text(names[index])}' ({fractions[index]:.0%} of the rows)"
        for index in np.flatnonzero(fractions > _MIN_DISTANT_FRACTION)
    ]
    if not columns:
        return None
    return (
        f"Values are far outside the training data in {format_list(columns, _MAX_LISTED_ITEMS)}. "
        "Check the units, or fit again."
    )


def _list_names(names: list[str], mask: NDArray[np.bool_]) -> str:
    return format_list([truncate_text(names[i]) for i in np.flatnonzero(mask)], _MAX_LISTED_ITEMS)


def _sample_rows(view: RowView) -> Floats:
    row_count = max(_MIN_SAMPLE_ROWS, _SAMPLE_VALUES // view.shape[1])
    return view[sample_row_indices(len(view), row_count)]


def _iter_sentinel_notes(
    names: list[str], sample: Floats, minimum: Floats, maximum: Floats
) -> Iterator[str]:
    """Report an extreme such as -9999 that is farther from the other values than their range."""
    for index, extremes in enumerate(zip(minimum.tolist(), maximum.tolist(), strict=True)):
        for value in filter(lambda value: _SENTINEL.fullmatch(f"{value:.15g}"), extremes):
            column = sample[:, index]
            others = column[(column != value) & ~np.isnan(column)]
            if len(others) and np.abs(others - value).min() > np.ptp(others):
                yield (
                    f"Column '{names[index]}' has the value {value:.15g}, far from its others. "
                    "If that stands for a missing value, replace it by an empty cell."
                )
