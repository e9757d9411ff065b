"""`KPrototypes`: k-means for tables with numeric and categorical columns."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ckmeans._algorithms.clustering import fit_clusters
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.initialization import SEEDING_METHODS
from ckmeans._api.base import BaseKMeans, get_fitted_model, set_fit_result, warn_of_empty_clusters
from ckmeans._api.parameters import (
    check_column_order,
    check_n_clusters,
    name_empty_column,
    open_training_rows,
    read_fit_config,
)
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.random_state import create_generator
from ckmeans._api.sklearn_protocol import check_features
from ckmeans._data.categories import Table, TableEncoder, select_categorical
from ckmeans._data.frames import get_feature_names
from ckmeans._data.memory import ArraySource
from ckmeans._data.validation import normalize_weights, translate_range_errors
from ckmeans._errors import InputError, check_choice, check_real
from ckmeans._metrics.prototypes import Prototypes, estimate_gamma
from ckmeans._model.fitted import FittedModel
from ckmeans._types import Labels
lazy from ckmeans._api.summary import Summary
lazy from ckmeans._model.ordering import match_clusters

_KMODES_SEEDINGS = ("cao", "huang")
_MAX_GAMMA = 1e280  # the square of the largest magnitude that is supported


def _create_initializer(init: Any, n_clusters: int, encoder: TableEncoder) -> Initializer:
    if isinstance(init, str):
        init = "k-means++" if init.lower() in _KMODES_SEEDINGS else init
        return Initializer(check_choice("init", init, SEEDING_METHODS))
    if callable(init):
        raise InputError("init", "is a function, which KPrototypes does not support")
    centers = encoder.encode_centers(init, "init")
    if len(centers) != n_clusters:
        raise InputError("init", f"has {len(centers)} rows, but n_clusters is {n_clusters}")
    return Initializer.from_centers(centers)


@pickle_by_public_name
class KPrototypes(BaseKMeans):
    """K-prototypes (Huang 1997): centers hold means of numbers and modes of categories.

    A row's cost is its squared distance in the numeric columns, plus `gamma` for each category that
    differs from the center's. Missing cells are ignored, and a row with no value gets label -1. A
    category that the fit has not seen differs from every center. Without numeric columns this is
    k-modes. `transform` returns the square roots of the costs.

    Parameters
    ----------
    n_clusters : int, default=8
    gamma : float or None, default=None
        The cost of one mismatch. None is half the square of the numeric columns' mean standard
        deviation, or 1 if none varies. Numeric columns are not scaled.
    init : {"k-means++", "random", "farthest"} or table, default="k-means++"
        A table has a row for each cluster, and the columns of X. "Cao" and "Huang", the names in
        kmodes, stand for k-means++.
    n_init, max_iter, tol, effort, random_state, n_threads, verbose
        As for `KMeans`.
    n_jobs
        That of kmodes; it has no effect.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        In the column order of X. It is float64 if all categories are numbers, else of objects.
    cluster_centroids_ : ndarray of shape (n_clusters, n_features)
        The same with the numeric columns first, as in kmodes.
    categories_ : dict
        For each categorical column's index, its values in ascending order.
    gamma_ : float
    inertia_, cost_ : float
        The weighted sum of the costs.
    labels_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.

    Examples
    --------
    >>> X = [[1.0, "a"], [2.0, "a"], [8.0, "b"], [None, "b"]]
    >>> sorted(KPrototypes(2, random_state=0).fit(X).cluster_centers_.tolist())
    [[1.5, 'a'], [8.0, 'b']]
    """

    metric = "prototypes"
    trim = 0.0
    outlier_std: float | None = None
    algorithm = "lloyd"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        effort: str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.effort = effort
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _get_metric(self) -> Prototypes:
        if self._model is None:
            self._raise_not_fitted()
        assert isinstance(self._model.metric, Prototypes)
        return self._model.metric

    @property
    def gamma_(self) -> float:
        return self._get_metric().cost.gamma

    @property
    def categories_(self) -> dict[int, list[Any]]:
        return {j: list(values) for j, values in self._get_metric().encoder.categories.items()}

    @property
    def cost_(self) -> float:
        return self.inertia_

    @property
    def cluster_centroids_(self) -> NDArray[Any]:
        order = self._get_metric().encoder.column_order
        return np.asarray(self.cluster_centers_)[:, order]

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, categorical: Any = None, sample_weight: Any = None
    ) -> Self:
        """Cluster the rows of X. If this fails or is interrupted, the previous model stays.

        Parameters
        ----------
        X : frame, array or nested list of shape (n_samples, n_features)
            NaN, None and null are missing cells.
        y : ignored
        categorical : list of column names or indices, or a boolean mask, optional
            The default is the string, categorical and boolean columns. The string and categorical
            columns of a frame need not be listed.
        sample_weight : as for `KMeans.fit`
        """
        names, table, rng = get_feature_names(X), Table(X), create_generator(self.random_state)
        k = check_n_clusters(self.n_clusters, table.n_samples)
        encoder, values = TableEncoder.fit_table(table, select_categorical(table, categorical))
        if self.gamma is None:
            weights, _ = normalize_weights(sample_weight, table.n_samples)
            gamma = estimate_gamma(values[:, : len(encoder.numeric_columns)], weights)
        else:
            gamma = check_real("gamma", self.gamma, 0, _MAX_GAMMA)
        metric, source = Prototypes(encoder, gamma), ArraySource(values)
        check_column_order(X, metric, self.init)
        with name_empty_column([table.labels[j] for j in encoder.column_order]):
            rows, scale = open_training_rows(source, metric, sample_weight, k, self.n_threads)
        config = read_fit_config(self, k, _create_initializer(self.init, k, encoder), scale)
        with translate_range_errors(rows):
            result = fit_clusters(rows, FitContext(metric, config, rng))
        warn_of_empty_clusters(result)
        set_fit_result(self, result, metric, names)
        return self

    def fit_predict(  # type: ignore[override]
        self, X: Any, y: Any = None, categorical: Any = None, sample_weight: Any = None
    ) -> Labels:
        """Fit, and return `labels_`."""
        return self.fit(X, y, categorical, sample_weight).labels_

    def fit_transform(  # type: ignore[override]
        self, X: Any, y: Any = None, categorical: Any = None, sample_weight: Any = None
    ) -> Any:
        """Fit, and return `transform(X)`."""
        return self.fit(X, y, categorical, sample_weight).transform(X)

    def predict(self, X: Any, categorical: Any = None) -> Labels:
        """Return each row's center of least cost; the lowest index on a tie.

        The columns have the roles that they had in the fit, so `categorical` has no effect.
        """
        return super().predict(X)

    def _open_input(
        self, X: Any, lazy_columns: list[str] | None = None
    ) -> tuple[FittedModel, ArraySource]:
        model, table = get_fitted_model(self), Table(X)
        check_features(self, get_feature_names(X), table.n_features, self.n_features_in_)
        return model, ArraySource(self._get_metric().encoder.encode_table(table))

    def summary(self, X: Any = None, *, feature_names: Sequence[str] | None = None) -> Summary:
        """Return the summary of `KMeans`. Only numeric columns have deviations."""
        summary, encoder = (
            super().summary(X, feature_names=feature_names),
            self._get_metric().encoder,
        )
        assert summary.deviations is not None
        deviations = encoder.restore_order(summary.deviations)
        deviations[:, list(encoder.categories)] = 0
        centers = encoder.decode_centers(summary.centers)
        return dataclasses.replace(summary, centers=centers, deviations=deviations)

    def _match_clusters(self, model: FittedModel, other: BaseKMeans) -> Any:
        """The other model may have other codes for the same categories."""
        _, clusters = get_fitted_model(other)
        table = Table(other.cluster_centers_, "order")
        check_features(
            self, vars(self).get("feature_names_in_"), table.n_features, self.n_features_in_
        )
        centers = self._get_metric().encoder.encode_table(table)
        reference = FittedModel(model.metric, clusters._replace(centers=centers))
        return match_clusters(model, reference, self.n_threads)
