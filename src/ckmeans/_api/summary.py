"""What `KMeans.summary` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas
lazy import polars

from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.tables import Table, format_html_table, format_text_table
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._errors import InputError, check_choice
from ckmeans._model.fitted import FittedModel
from ckmeans._model.profiles import compute_profiles
from ckmeans._types import Floats, Indices

_MAX_PRINTED_FEATURES = 8
_MAX_DISTINGUISHING_FEATURES = 3
_MIN_DISTINGUISHING_DEVIATION = 0.2  # a small effect size (Cohen 1988)


@pickle_by_public_name
@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The clusters of a fit. It prints as a table, also in a notebook.

    Attributes
    ----------
    sizes : ndarray of shape (n_clusters,)
        Each cluster's number of rows, or their total weight if weights were given.
    centers : ndarray of shape (n_clusters, n_features)
    spreads : ndarray of shape (n_clusters,)
        The root-mean-square distance of each cluster's rows from its center.
    feature_names : list of str, or None
        Without names, the columns are shown as x0, x1 and so on.
    deviations : ndarray of shape (n_clusters, n_features)
        Each center minus the size-weighted mean of the centers, in standard deviations of the
        column. Without X, each cluster is taken to vary equally in all columns.
    distinguishing_features : list of list of str
        For each cluster, up to three columns of the largest absolute deviation, if at least 0.2.
    typical_rows : ndarray of shape (n_clusters, 3), or None without X
        The indices of each cluster's rows nearest to its center, padded with -1.
    """

    sizes: Floats
    centers: Floats
    spreads: Floats
    # The pickles of earlier versions lack these fields, and so get the defaults.
    feature_names: list[str] | None = None
    deviations: Floats | None = None
    typical_rows: Indices | None = None

    @property
    def distinguishing_features(self) -> list[list[str]]:
        return [
            [get_column_name(self, column) for column in columns]
            for columns in _find_distinguishing_columns(self)
        ]

    def to_frame(self, library: str = "pandas") -> Any:
        """Return a "pandas" or "polars" frame with a row for each cluster.

        Its columns are size, spread, each feature of the centers, distinguishing_features and,
        given X, typical_rows. The cluster is the index in pandas, and the first column in Polars.
        A feature whose name is taken gets the suffix "_center".
        """
        check_choice("library", library, ("pandas", "polars"))
        columns: dict[str, Any] = {"cluster": np.arange(len(self.sizes))}
        columns |= {"size": self.sizes, "spread": self.spreads}
        lists: dict[str, Any] = {"distinguishing_features": self.distinguishing_features}
        if self.typical_rows is not None:
            lists["typical_rows"] = [rows[rows >= 0].tolist() for rows in self.typical_rows]
        for column, values in enumerate(self.centers.T):
            name = get_column_name(self, column)
            while name in columns or name in lists:
                name += "_center"
            columns[name] = values.tolist() if values.dtype == object else values
        if library == "polars":
            return polars.DataFrame(columns | lists, strict=False)
        return pandas.DataFrame(columns | lists).set_index("cluster")

    def __repr__(self) -> str:
        numbers, descriptions, note = _create_tables(self)
        text = format_text_table(numbers) + (f"\n{note}" if note else "")
        if any(any(row[1:]) for row in descriptions[1:]):
            text += "\n\n" + format_text_table(descriptions, left_aligned=(1, 2))
        return text

    def _repr_html_(self) -> str:
        numbers, descriptions, note = _create_tables(self)
        table = [[*left, *right[1:]] for left, right in zip(numbers, descriptions, strict=True)]
        return format_html_table(table, note)


def get_column_name(summary: Summary, column: int) -> str:
    return f"x{column}" if summary.feature_names is None else summary.feature_names[column]


def get_deviations(summary: Summary) -> Floats:
    return np.zeros(summary.centers.shape) if summary.deviations is None else summary.deviations


def select_columns(summary: Summary, max_count: int) -> Indices:
    """Return at most `max_count` columns: each cluster's most deviating one, its second, and so on.

    They are in the order of X if that is all of them.
    """
    magnitudes = np.abs(get_deviations(summary))[np.argsort(-summary.sizes, kind="stable")]
    if magnitudes.shape[1] <= max_count:
        return np.arange(magnitudes.shape[1])
    ranked = np.array([np.argsort(-row, kind="stable")[:max_count] for row in magnitudes])
    return np.array(list(dict.fromkeys(ranked.T.ravel().tolist()))[:max_count])


def _find_distinguishing_columns(summary: Summary) -> list[list[int]]:
    columns = []
    for magnitudes in np.abs(get_deviations(summary)):
        candidates = np.flatnonzero(magnitudes >= _MIN_DISTINGUISHING_DEVIATION)
        order = np.argsort(-magnitudes[candidates], kind="stable")
        columns.append(candidates[order[:_MAX_DISTINGUISHING_FEATURES]].tolist())
    return columns


def _format_cell(value: Any) -> str:
    """A cell of a center is a float, or one of the categories of `KPrototypes`."""
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def _create_tables(summary: Summary) -> tuple[Table, Table, str | None]:
    """Return the table of numbers, that of descriptions, and a note if columns are omitted."""
    columns = np.sort(select_columns(summary, _MAX_PRINTED_FEATURES)).tolist()
    numbers = [["cluster", "size", "spread", *(get_column_name(summary, j) for j in columns)]]
    descriptions = [["cluster", "distinguishing features (standard deviations)"]]
    deviations = get_deviations(summary)
    for index, distinguishing in enumerate(_find_distinguishing_columns(summary)):
        size, spread = f"{summary.sizes[index]:.10g}", f"{summary.spreads[index]:.4g}"
        center = list(map(_format_cell, summary.centers[index, columns]))
        numbers.append([str(index), size, spread, *center])
        terms = (
            f"{get_column_name(summary, j)} {deviations[index, j]:+.1f}" for j in distinguishing
        )
        descriptions.append([str(index), ", ".join(terms)])
    if summary.typical_rows is not None:
        texts = (", ".join(map(str, rows[rows >= 0])) for rows in summary.typical_rows)
        for row, text in zip(descriptions, ["typical rows", *texts], strict=True):
            row.append(text)
    n_features = summary.centers.shape[1]
    note = f"{len(columns)} of {n_features} features are shown."
    return numbers, descriptions, note if len(columns) < n_features else None


def create_summary(
    model: FittedModel,
    feature_names: Sequence[str] | None,
    source: RandomAccessSource | None,
    n_threads: int | None,
) -> Summary:
    clusters, names = model.clusters, None
    if feature_names is not None:
        names = [feature_names] if isinstance(feature_names, str) else list(map(str, feature_names))
        if len(names) != (n_features := clusters.centers.shape[1]):
            raise InputError(
                "feature_names",
                f"must have {n_features} names, one per column, but has {len(names)}",
            )
    arrays = clusters.weights.copy(), clusters.centers.copy(), clusters.rms_radii.copy()
    return Summary(*arrays, names, *compute_profiles(model, source, n_threads))
