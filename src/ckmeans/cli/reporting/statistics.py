"""The statistics of a fit, from which the text report, the JSON report and the figure are made."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl

from ckmeans._api.base import get_fitted_model
from ckmeans._api.table_model import TableModel
from ckmeans._model.scaling import FeatureScaler, sample_row_indices
from ckmeans._types import Floats, Indices, Labels
from ckmeans.cli.estimators import OptionalSelection, encode_one_hot
from ckmeans.cli.features import TableSubset
from ckmeans.cli.inference.cells import CellKind, has_text_dtype
from ckmeans.cli.input_table import InMemoryTable
from ckmeans.cli.reporting.breakdown import compute_breakdowns
from ckmeans.cli.results import compute_outlier_scores, detects_outliers
lazy from ckmeans import silhouette_samples
lazy from ckmeans._model.text import TextVectorizer

# The object that --json prints. Its keys are public: see docs/command-line.md.
type Report = dict[str, Any]

_MAX_SILHOUETTE_ROWS = 10_000  # the time is quadratic in this
_MIN_DISTINGUISHING_Z_SCORE = 0.5  # a center closer to the overall mean is unremarkable
_SEPARATOR_NAMES = {".": "decimal point", ",": "decimal comma"}
# These keep each cluster, and the list of outliers, to about one line of the report.
_MAX_DISTINGUISHING_FEATURES = 3
_MAX_TOP_TERMS = 8
_MAX_LISTED_OUTLIERS = 5


@dataclass(eq=False)
class FitStatistics:
    """Lazily computed statistics, with clusters in the command line's order: largest first.

    Row indices refer to `X`. `subset.row_indices` maps them to rows of the table.
    """

    subset: TableSubset
    X: Any  # the preprocessed matrix that was clustered
    weights: Floats | None
    model: TableModel
    selection: OptionalSelection

    @cached_property
    def labels(self) -> Labels:
        return self.model.renumber_labels(self.model.estimator.labels_)

    @cached_property
    def scaled_centers(self) -> Floats:
        return self.model.estimator.cluster_centers_[self.model.cluster_order]

    @cached_property
    def centers(self) -> Floats:
        """The centers in the units of the table."""
        return self.model.cluster_centers_

    @cached_property
    def cluster_sizes(self) -> Indices:
        """The row count of each cluster. Outliers, labeled -1, are not counted."""
        return np.bincount(self.labels + 1, minlength=len(self.centers) + 1)[1:]

    @cached_property
    def sample_indices(self) -> Indices:
        """The rows used for the silhouette and the figure."""
        return sample_row_indices(len(self.labels), _MAX_SILHOUETTE_ROWS)

    @cached_property
    def metric(self) -> str:
        """The metric's name on the command line, where each one ignores missing values."""
        name = self.model.metric
        return "euclidean" if name == "nan_euclidean" or self._categorical_count else name

    def embed_rows(self, rows: Any) -> Any:
        """Return clustered rows in a space of `metric`, with indicators for their categories."""
        if not self._categorical_count:
            return rows
        return encode_one_hot(rows, self._categorical_count, cast(Any, self.model.estimator).gamma_)

    @cached_property
    def silhouettes(self) -> Floats | None:
        """The silhouette of each sampled row; None if the sample has fewer than two clusters."""
        labels = self.labels[self.sample_indices]
        if len(np.unique(labels[labels >= 0])) < 2:
            return None
        rows, metric = self.embed_rows(self.X[self.sample_indices]), self.metric
        if isinstance(rows, np.ndarray) and np.isnan(rows).any():
            metric = "nan_euclidean"
        n_threads = self.model.estimator.n_threads
        return silhouette_samples(rows, labels, metric=metric, n_threads=n_threads)

    def build_report(self, include_members: bool) -> Report:
        estimator, preprocessor = self.model.estimator, self.model.preprocessor
        subset, silhouettes, sizes = self.subset, self.silhouettes, self.cluster_sizes
        clusters, order = get_fitted_model(estimator).clusters, self.model.cluster_order
        outlier_count = len(self.labels) - int(sizes.sum())
        report: Report = {
            "k": len(self.centers),
            "n_rows": len(self.labels),
            "n_skipped": subset.table.row_count - len(self.labels),
            "n_incomplete": subset.incomplete_row_count,
            "n_outliers": outlier_count,
            "input": subset.table.description,
            "number_formats": self._describe_number_formats(),
            "columns": subset.feature_names,
            "categorical": [column.name for column in self.model.columns if column.categories],
            "left_out": subset.excluded_columns,
            "skipped": subset.skip_reasons,
            "metric": self.metric,
            "scale": preprocessor.kind if isinstance(preprocessor, FeatureScaler) else "tf-idf",
            "inertia": estimator.inertia_,
            "silhouette": None if silhouettes is None else float(np.nanmean(silhouettes)),
            "silhouette_rows": len(self.sample_indices),
            "sizes": sizes.tolist(),
            "centers": list(map(self._name_categories, self.centers)),
            "spreads": clusters.rms_radii[order].tolist(),
            "breakdowns": compute_breakdowns(subset, self.labels, len(sizes)),
            "notes": list(subset.table.notes),
        }
        if self.weights is not None:
            report["weights"] = clusters.weights[order].tolist()
        if not isinstance(preprocessor, FeatureScaler):
            report["terms"] = preprocessor.terms
            report["top_terms"] = self._find_top_terms(preprocessor)
        elif self.metric != "haversine":
            report["traits"] = self._find_distinguishing_features(preprocessor)
            if self.metric != "cosine":
                report["overall"] = self._compute_overall_center(preprocessor)
        if detects_outliers(estimator):
            report["farthest"] = self._find_top_outliers()
        if selection := self.selection:
            report |= {
                "ks": selection.ks.tolist(),
                "criterion": selection.criterion,
                "scores": _list_finite(selection.scores),
                "silhouettes": _list_finite(selection.silhouettes),
                "has_structure": bool(selection.has_structure),
                "runner_up_ks": list(map(int, selection.runner_up_ks)),
            }
            report["notes"] += [selection.note] if selection.note else []
        if include_members:
            rows_by_label = np.argsort(self.labels, kind="stable")  # the outliers come first
            cluster_starts = outlier_count + sizes.cumsum() - sizes
            groups = np.split(rows_by_label, cluster_starts)
            report["outliers"], *report["members"] = map(self._get_row_names, groups)
        return report

    @cached_property
    def _categorical_count(self) -> int:
        return sum(column.categories is not None for column in self.model.columns)

    def _name_categories(self, center: Floats) -> list[Any]:
        values = center.tolist()
        for index in range(-self._categorical_count, 0):
            values[index] = (self.model.columns[index].categories or ())[int(values[index])]
        return list(values)

    def _compute_overall_center(self, scaler: FeatureScaler) -> list[Any]:
        modes = []
        for index in range(-self._categorical_count, 0):
            is_present = ~np.isnan(codes := self.X[:, index])
            weights = None if self.weights is None else self.weights[is_present]
            modes.append(np.bincount(codes[is_present].astype(int), weights, 1).argmax())
        return self._name_categories(np.r_[scaler.mean_in_original_units, modes])

    def _describe_number_formats(self) -> dict[str, list[str]]:
        """Return the names of the features whose text has each decimal separator and unit."""
        names_by_format = defaultdict(list)
        for index, column in self.subset.columns.items():
            if column.unit is not None:
                separator = self.subset.parsed_columns[index].decimal_separator or ""
                parts = [_SEPARATOR_NAMES.get(separator), column.unit and f"in {column.unit}"]
                names_by_format[", ".join(filter(None, parts))].append(column.name)
        return {key: names for key, names in names_by_format.items() if key}

    @cached_property
    def _name_column(self) -> pl.Series | None:
        """The first column that is mostly text and not a numeric feature; it names the rows."""
        table = self.subset.table
        if isinstance(table, InMemoryTable):
            for cells, column in zip(table.cells, self.subset.parsed_columns, strict=True):
                if has_text_dtype(cells) and column.present_count and not column.is_numeric:
                    return cells.cast(pl.String).set(
                        pl.Series(column.kinds == CellKind.MISSING), None
                    )
        return None

    def _get_row_names(self, row_indices: Indices) -> list[str | int]:
        """Return each row's name, or its row number in the file if it has none."""
        table_indices = self.subset.row_indices[row_indices]
        row_numbers: list[str | int] = self.subset.table.get_row_numbers(table_indices).tolist()
        if self._name_column is None:
            return row_numbers
        names = self._name_column.gather(table_indices).str.strip_chars()
        return [name or number for name, number in zip(names, row_numbers, strict=True)]

    def _find_distinguishing_features(self, scaler: FeatureScaler) -> list[list[dict[str, Any]]]:
        """Return, for each center, the features with the largest absolute z-scores."""
        centers, sizes = self.scaled_centers[:, : len(scaler.mean)], self.cluster_sizes
        names = self.subset.feature_names
        if self.metric == "cosine":
            # Unit-length centers are not on the scale of the rows, so compare them with each other.
            offsets = centers - np.average(centers, axis=0, weights=sizes)
            max_std = np.sqrt(np.average(offsets**2, axis=0, weights=sizes).max())
            z_scores = offsets / (max_std or 1)
        elif scaler.kind == "none":
            z_scores = scaler.standardize(centers)
        else:
            z_scores = centers
        return [
            [
                {"column": names[index], "deviation": float(scores[index])}
                for index in _find_largest(np.abs(scores), _MAX_DISTINGUISHING_FEATURES)
                if abs(scores[index]) >= _MIN_DISTINGUISHING_Z_SCORE
            ]
            for scores in z_scores
        ]

    def _find_top_terms(self, vectorizer: TextVectorizer) -> list[list[str]]:
        """Return, for each center, the terms whose weight most exceeds the mean of all centers."""
        excess_weights = self.centers
        if len(self.centers) > 1:  # a single center equals the mean
            mean_weights = np.average(self.centers, axis=0, weights=self.cluster_sizes)
            excess_weights = self.centers - mean_weights
        return [
            [
                vectorizer.terms[index]
                for index in _find_largest(weights, _MAX_TOP_TERMS)
                if weights[index] > 0
            ]
            for weights in excess_weights
        ]

    def _find_top_outliers(self) -> list[dict[str, Any]]:
        """Return the location, name and score of the outliers with the highest scores."""
        outlier_indices = np.flatnonzero(self.labels < 0)
        if len(outlier_indices) == 0:
            return []
        scores = compute_outlier_scores(self.model.estimator, self.X)
        row_indices = outlier_indices[_find_largest(scores[outlier_indices], _MAX_LISTED_OUTLIERS)]
        return [
            {
                "place": self.subset.table.format_location(self.subset.row_indices[index]),
                "name": name,
                "score": float(scores[index]),
            }
            for index, name in zip(row_indices, self._get_row_names(row_indices), strict=True)
        ]


def _find_largest(values: Floats, count: int) -> Indices:
    """Return the indices of the `count` largest values, in descending order of value."""
    return np.argsort(-values, kind="stable")[:count]


def _list_finite(values: Floats) -> list[float | None]:
    """JSON has no NaN or infinity."""
    return [value if math.isfinite(value) else None for value in values.tolist()]
