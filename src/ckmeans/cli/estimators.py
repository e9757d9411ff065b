"""Fit the estimator that the options of `ckmeans fit` describe."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ckmeans._api.base import BaseKMeans
from ckmeans._model.row_checks import fill_missing_values
from ckmeans._model.scaling import sample_row_indices
from ckmeans._types import Floats
lazy from ckmeans import KMeans, KMeansConstrained, KPrototypes, Selection, select_k
lazy from ckmeans._metrics.prototypes import estimate_gamma

type OptionalSelection = Selection | None  # None if k was given; an alias defers the import

_MAX_ENCODED_CATEGORIES = 100  # of a column; the rarer ones have no indicator
_MAX_SELECTION_ROWS = 50_000  # bounds the memory for the indicators
_STANDARDIZED_GAMMA = 0.5  # the cost of a mismatch; that of Huang (1997) for unit variances


class Fit(NamedTuple):
    estimator: BaseKMeans
    X: Any  # the rows as `estimator` received them
    selection: OptionalSelection


def fit_estimator(
    X: Any, weights: Floats | None, has_missing_values: bool, options: Namespace
) -> Fit:
    """Choose k if requested, and fit. An estimator that takes no NaN gets completed rows."""
    k, metric = options.k, options.metric
    parameters = {
        "random_state": options.seed,
        "effort": options.effort,
        "n_threads": options.threads,
    }
    if options.categorical:
        return _fit_prototypes(X, weights, has_missing_values, options, parameters)
    has_size_limits = bool(options.size_min or options.size_max)
    if not has_size_limits:
        parameters |= {"trim": options.trim, "outlier_std": options.outlier_std}
    if has_missing_values and metric == "cosine":
        X = np.nan_to_num(X)
    elif has_missing_values:
        fit = _fit_kmeans(X, weights, k, metric="nan_euclidean", **parameters)
        if metric == "euclidean" and not has_size_limits:
            return fit
        X = fill_missing_values(np.asarray(X), fit.estimator.cluster_centers_, metric)
    if not has_size_limits:
        return _fit_kmeans(X, weights, k, metric=metric, **parameters)
    estimator = KMeansConstrained(
        k, options.size_min, options.size_max, metric=metric, **parameters
    )
    return Fit(estimator.fit(X, sample_weight=weights), X, None)


def encode_one_hot(X: Floats, categorical_count: int, gamma: float) -> Floats:
    """Replace the last columns by indicators, in which a mismatch has squared distance `gamma`."""
    blocks = [X[:, :-categorical_count]]
    for codes in X[:, -categorical_count:].T:
        values, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
        frequent_values = values[np.argsort(-counts, kind="stable")[:_MAX_ENCODED_CATEGORIES]]
        indicators = (codes[:, None] == frequent_values) * np.sqrt(gamma / 2)
        indicators[np.isnan(codes)] = np.nan
        blocks.append(indicators)
    return np.hstack(blocks)


def _fit_kmeans(X: Any, weights: Floats | None, k: int | range | None, **parameters: Any) -> Fit:
    if isinstance(k, int):
        return Fit(KMeans(k, **parameters).fit(X, sample_weight=weights), X, None)
    selection = select_k(X, k, sample_weight=weights, **parameters)
    return Fit(selection.model, X, selection)


def _fit_prototypes(
    X: Floats,
    weights: Floats | None,
    has_missing_values: bool,
    options: Namespace,
    parameters: dict[str, Any],
) -> Fit:
    k, selection, count = options.k, None, len(options.categorical)
    # The estimator's default follows the columns' variances, which outliers inflate.
    gamma = None if options.scale == "none" else _STANDARDIZED_GAMMA
    categorical = list(range(X.shape[1] - count, X.shape[1]))
    if not isinstance(k, int):  # `select_k` takes only numbers
        gamma = gamma or estimate_gamma(X[:, :-count], weights)
        rows = sample_row_indices(len(X), _MAX_SELECTION_ROWS)
        selection = _fit_kmeans(
            encode_one_hot(X[rows], count, gamma),
            None if weights is None else weights[rows],
            k,
            metric="nan_euclidean" if has_missing_values else "euclidean",
            **parameters,
        ).selection
        assert selection is not None
        if len(isolated_rows := rows[selection.model.labels_ < 0]):
            # KPrototypes has no outliers, so these rows get a label, but must not take a center.
            weights = np.ones(len(X)) if weights is None else weights.copy()
            weights[isolated_rows] = 0
            note = (selection.note or "").replace(", with label -1,", " from the centers,")
            selection = replace(selection, note=note)
    estimator = KPrototypes(selection.k if selection else k, gamma=gamma, **parameters)
    return Fit(estimator.fit(X, categorical=categorical, sample_weight=weights), X, selection)
