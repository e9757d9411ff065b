"""The model of `ckmeans fit`: an estimator with the columns and preprocessing of its table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ckmeans._api.base import BaseKMeans, get_fitted_model, save_with_extras
from ckmeans._api.public import pickle_by_public_name
from ckmeans._data.frames import (
    convert_column,
    get_feature_names,
    is_frame,
    replace_missing_objects,
)
from ckmeans._errors import InputError
from ckmeans._model.columns import FeatureColumn, NameIndex, encode_categories
from ckmeans._model.row_checks import fill_missing_values, find_invalid_cells, find_unusable_rows
from ckmeans._model.scaling import FeatureScaler
from ckmeans._model.serialization import check_field, check_floats, check_strings
from ckmeans._types import Floats, Indices, Labels
lazy from ckmeans._model.text import TOKENIZER_VERSION, TextVectorizer

# `dataclass` evaluates annotations, but not an alias, so SciPy and Polars stay unimported.
type Preprocessor = FeatureScaler | TextVectorizer

_SCALER_KINDS = ("standard", "log", "none")


@pickle_by_public_name
@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """What `ckmeans.load` returns for a file from ``ckmeans fit --model``.

    Attributes
    ----------
    estimator : KMeans, KMeansConstrained or KPrototypes
        Fitted to the preprocessed rows.
    columns : list
        The columns that are features; the categorical ones are last.
    cluster_order : ndarray of shape (n_clusters,)
        This model's cluster i is cluster ``cluster_order[i]`` of `estimator`.
    skips_missing : bool
        Whether a row with any missing value gets no label.
    """

    estimator: BaseKMeans
    columns: list[FeatureColumn]
    preprocessor: Preprocessor
    cluster_order: Indices
    skips_missing: bool

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, columns={self.feature_names_in_.tolist()})"

    @property
    def feature_names_in_(self) -> Any:
        return np.array([column.name for column in self.columns], object)

    @property
    def cluster_centers_(self) -> Floats:
        """The centers in the table's units. A category is an index into its column's categories."""
        centers = self.estimator.cluster_centers_[self.cluster_order]
        if isinstance(self.preprocessor, FeatureScaler):
            return self.preprocessor.inverse_transform(centers)
        return centers

    @property
    def metric(self) -> str:
        return get_fitted_model(self.estimator).metric.name

    def predict(self, X: Any) -> Labels:
        """Return the cluster of each row of a data frame in the table's units.

        Columns are matched by name, and others are ignored; an array has the features in order.
        The label is -1 for an outlier, and for a row that ``ckmeans predict`` skips.
        """
        rows, is_usable = self._preprocess(X)
        labels = np.full(len(is_usable), -1, np.int32)
        if is_usable.any():
            labels[is_usable] = self.renumber_labels(self.estimator.predict(rows))
        return labels

    def outlier_score(self, X: Any) -> Floats:
        """Return `KMeans.outlier_score` for input as in `predict`; NaN for a skipped row."""
        rows, is_usable = self._preprocess(X)
        scores = np.full(len(is_usable), np.nan)
        if is_usable.any():
            scores[is_usable] = self.estimator.outlier_score(rows)
        return scores

    def renumber_labels(self, labels: Labels) -> Labels:
        """Convert labels of `estimator` to this model's numbering."""
        # The appended element maps the outlier label, -1, to itself.
        new_labels: Labels = np.append(self.cluster_order.argsort(), -1).astype(np.int32)
        return new_labels[labels]

    def complete_rows(self, scaled_rows: Any) -> Any:
        """Fill in the missing values of scaled rows, unless `estimator` accepts them."""
        if get_fitted_model(self.estimator).metric.allows_missing:
            return scaled_rows
        return fill_missing_values(scaled_rows, self.estimator.cluster_centers_, self.metric)

    def _preprocess(self, X: Any) -> tuple[Any, Any]:
        """Return the usable rows as input for `estimator`, and their mask."""
        columns = self._select_columns(X)
        if not isinstance(self.preprocessor, FeatureScaler):
            texts = [None if text is None else str(text) for text in _list_values(columns[0])]
            weights = self.preprocessor.transform(texts)
            is_usable = np.diff(weights.indptr) > 0
            return weights[is_usable], is_usable
        values = np.column_stack(list(map(_convert_feature, self.columns, columns, strict=True)))
        metric, scale = self.metric, self.preprocessor.kind
        is_invalid = find_invalid_cells(values, metric, scale)[0].any(axis=1)
        masks = find_unusable_rows(values, metric, scale, self.skips_missing).values()
        is_usable = ~np.any([is_invalid, *masks], axis=0)
        return self.complete_rows(self.preprocessor.transform(values[is_usable])), is_usable

    def _select_columns(self, X: Any) -> list[Any]:
        names = [column.name for column in self.columns]
        if not is_frame(X):
            array = np.asarray(X, object if isinstance(X, list) else None)
            if array.ndim == 1 or (len(names) == 1 and self.columns[0].vector_length):
                array = np.fromiter(array, object)[:, None]
            if array.shape[1:] != (len(names),):
                raise InputError("X", f"must have the columns {names}, but has shape {np.shape(X)}")
            return list(array.T)
        labels = list(getattr(X, "column_names", X.columns))
        if get_feature_names(X) is None and all(type(label) is int for label in labels):
            index = NameIndex([f"column {number + 1}" for number in range(len(labels))])
        else:
            index = NameIndex(list(map(str, labels)))
        indices = [index.find(name) for name in names]
        if None in indices:
            raise InputError("X", f"has no column {names[indices.index(None)]!r}")
        return [X[labels[i]] for i in indices if i is not None]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically to one file, for `ckmeans.load` and ``ckmeans predict``."""
        save_with_extras(self.estimator, path, self._build_extras())

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has the keys of a saved file, so that the private classes can change."""
        return {"estimator": self.estimator, "extras": self._build_extras()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_extras(state["estimator"], state["extras"])))

    def _build_extras(self) -> dict[str, Any]:
        extras: dict[str, Any] = {
            "columns": [column.name for column in self.columns],
            "order": self.cluster_order.tolist(),
        }
        preprocessor = self.preprocessor
        if isinstance(preprocessor, FeatureScaler):
            extras |= {
                "scale": preprocessor.kind,
                "center": preprocessor.mean,
                "spread": preprocessor.scale,
                "units": [column.unit for column in self.columns],
                "vector_lengths": [column.vector_length for column in self.columns],
                "categories": [column.categories for column in self.columns],
                "missing": "skip" if self.skips_missing else "keep",
            }
        else:
            extras |= {"terms": preprocessor.terms, "idf": preprocessor.idf}
            extras["tokenizer"] = preprocessor.tokenizer_version
        return extras

    @classmethod
    def from_extras(cls, estimator: BaseKMeans, extras: Mapping[str, Any]) -> Self:
        """Invert `save`. Raise KeyError, TypeError or ValueError if `extras` is invalid."""
        n_clusters, n_features = estimator.cluster_centers_.shape
        order, names = extras["order"], extras["columns"]
        is_permutation = sorted(order) == list(range(n_clusters))
        check_field(is_permutation, "order", order, "a permutation of the clusters")
        check_strings("columns", names, 1 if "terms" in extras else len(names))
        # Earlier versions wrote fewer keys, and skipped rows with a missing value.
        keys = "units", "vector_lengths", "categories"
        fields = (extras.get(key) or [None] * len(names) for key in keys)
        columns = [FeatureColumn(*values) for values in zip(names, *fields, strict=True)]
        restore = _restore_vectorizer if "terms" in extras else _restore_scaler
        preprocessor = restore(extras, columns, n_features)
        skips_missing = extras.get("missing") != "keep"
        return cls(estimator, columns, preprocessor, np.array(order, np.intp), skips_missing)


def _restore_vectorizer(
    extras: Mapping[str, Any], columns: Sequence[FeatureColumn], n_features: int
) -> TextVectorizer:
    terms, idf, version = extras["terms"], extras["idf"], extras.get("tokenizer", 1)
    check_strings("terms", terms, n_features)
    check_floats("idf", idf, n_features)
    check_field(1 <= version <= TOKENIZER_VERSION, "tokenizer", version, "a known version")
    return TextVectorizer(terms, idf, version)


def _restore_scaler(
    extras: Mapping[str, Any], columns: Sequence[FeatureColumn], n_features: int
) -> FeatureScaler:
    widths = [column.vector_length or 1 for column in columns]
    check_field(sum(widths) == n_features, "columns", extras["columns"], f"{n_features} features")
    numeric_count = n_features - sum(column.categories is not None for column in columns)
    scaler = FeatureScaler(kind=extras["scale"], mean=extras["center"], scale=extras["spread"])
    check_field(scaler.kind in _SCALER_KINDS, "scale", scaler.kind, f"one of {_SCALER_KINDS}")
    check_floats("center", scaler.mean, numeric_count)
    check_floats("spread", scaler.scale, numeric_count)
    check_field((scaler.scale > 0).all(), "spread", scaler.scale, "positive")
    return scaler


def _list_values(column: Any) -> list[Any]:
    """Return the values of a series or an array, with None for each missing one."""
    values = column.to_pylist() if hasattr(column, "to_pylist") else column
    objects = replace_missing_objects(np.fromiter(values, object))
    return [None if isinstance(value, float) and value != value else value for value in objects]


def _convert_feature(feature: FeatureColumn, column: Any) -> Floats:
    if feature.categories is not None:
        return encode_categories(_list_values(column), feature.categories)
    if feature.vector_length is None:
        return np.asarray(convert_column(column, "X", feature.name), np.float64)
    missing = np.full(feature.vector_length, np.nan)
    vectors = [missing if vector is None else vector for vector in _list_values(column)]
    if any(np.shape(vector) != missing.shape for vector in vectors):
        raise InputError("X", f"must have vectors of {len(missing)} in column {feature.name!r}")
    return np.array(vectors, np.float64).reshape(-1, len(missing))
