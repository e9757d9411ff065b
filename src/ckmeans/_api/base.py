"""What every k-means estimator does once it is fitted: predict, transform, score, save, pickle."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np
from numpy.typing import NDArray

from ckmeans._algorithms.online.buffer import RowBuffer
from ckmeans._algorithms.results import FitResult
from ckmeans._api import pickling
from ckmeans._api.legacy_pickles import migrate_state
from ckmeans._api.metric import check_coordinate_order, resolve_metric
from ckmeans._api.sklearn_protocol import (
    MinimalEstimator,
    check_features,
    get_convergence_warning,
    get_default_parameters,
    get_not_fitted_error,
    is_sklearn_used,
)
from ckmeans._data.frames import get_feature_names
from ckmeans._data.protocols import BlockSource, RandomAccessSource
from ckmeans._data.source import check_not_dask, open_source
from ckmeans._metrics.base import DistanceMetric
from ckmeans._model.fitted import FittedModel
from ckmeans._model.predict import (
    assign_labels_zero_copy,
    compute_capped_inertia,
    compute_distances,
    compute_outlier_scores,
    predict_labels,
    supports_zero_copy,
)
from ckmeans._types import Floats, Indices, Labels
lazy from ckmeans._api.sklearn_estimator import SklearnEstimator
lazy from ckmeans._api.summary import Summary, create_summary
lazy from ckmeans._data.dask.source import DaskSource
lazy from ckmeans._model.nearest import CenterSearch, check_n_nearest, find_nearest_zero_copy
lazy from ckmeans._model.ordering import match_clusters, read_order
lazy from ckmeans._model.serialization import SavedModel, write_model

type FeatureNames = NDArray[np.object_] | None

if TYPE_CHECKING:
    _Estimator = MinimalEstimator
else:
    _Estimator = SklearnEstimator if is_sklearn_used() else MinimalEstimator


# `transform` and `fit_transform` convert their output through the base class, not by a wrapper.
class BaseKMeans(_Estimator, auto_wrap_output_keys=None):
    """A subclass supplies the constructor and `fit`, which ends in `set_fit_result`.

    One with more state for each cluster extends `_permute_clusters`.
    """

    metric: Any
    n_threads: int | None
    cluster_centers_: Floats
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]
    labels_: Labels
    inertia_: float
    n_iter_: int

    _model: FittedModel | None = None  # that of the last fit, whatever has been assigned since
    _buffer: RowBuffer = ()
    _lazy_labels: pickling.LazyLabels | None = None
    _is_zero_copy = False  # `predict` has no names or thresholds to apply, and needs no embedding

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = self.metric in ("euclidean", "cosine")
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def _replace_attributes(self, attributes: dict[str, Any], names: FeatureNames) -> None:
        """Update in one step, so that neither Ctrl-C nor another thread sees half of a model."""
        state = vars(self) | attributes | {"feature_names_in_": names}
        if names is None:
            del state["feature_names_in_"]
        self.__dict__ = state

    def _check_input(self, model: FittedModel | None, X: Any, source: BlockSource) -> None:
        """Raise if `X` does not have the columns of `model`, or of the buffered rows."""
        n_features = self.n_features_in_ if model is None else model.clusters.centers.shape[1]
        if model is not None:
            check_coordinate_order(model.metric, X)
        check_features(self, get_feature_names(X), source.n_features, n_features)

    def _open_input(
        self, X: Any, lazy_columns: list[str] | None = None
    ) -> tuple[FittedModel, BlockSource]:
        """Return the model, and the source of an `X` that has its columns."""
        model, source = get_fitted_model(self), open_source(X, lazy_columns)
        self._check_input(model, X, source)
        return model, source

    def _raise_not_fitted(self) -> NoReturn:
        is_online = hasattr(self, "partial_fit")
        raise get_not_fitted_error()(
            f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first"
            + (", or give 'partial_fit' enough rows to start from." if is_online else ".")
        )

    def predict(self, X: Any) -> Labels:
        """Return the index of each row's nearest center, as int32; the lowest index on a tie.

        It is -1 for a row beyond the thresholds that `trim` or `outlier_std` set in the fit.
        For X on Dask the result is a lazy Dask array, as for `transform` and `outlier_score`; or a
        Dask series with the index of X, if X is a frame whose row order may change.
        """
        if self._is_zero_copy:
            labels = assign_labels_zero_copy(X, self.cluster_centers_, self.n_threads)
            if labels is not None:
                return labels
        model, source = self._open_input(X)
        was_tried = self._is_zero_copy and type(X) is np.ndarray and model is self._model
        return cast(Labels, predict_labels(model, source, self.n_threads, not was_tried))

    def transform(self, X: Any) -> Any:
        """Return each row's distance from each center, of shape (n_samples, n_clusters).

        The result is float32 if both X and the centers are, else float64.
        """
        return super().transform(X)

    def _transform(self, X: Any, lazy_columns: list[str] | None = None) -> Any:
        model, source = self._open_input(X, lazy_columns)
        return compute_distances(model, source, self.n_threads)

    def find_nearest_centers(self, X: Any, n_nearest: int = 1) -> tuple[Floats, Labels]:
        """Return each row's `n_nearest` nearest centers, in ascending order of distance.

        The order is exact, as labels are; of equally distant centers, the lowest index is first.
        Outlier thresholds do not apply. For X on Dask both results are lazy.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_nearest)
            In the units and the dtype of `transform`.
        indices : ndarray of shape (n_samples, n_nearest), int32
        """
        if self._is_zero_copy and (
            nearest := find_nearest_zero_copy(X, self.cluster_centers_, n_nearest)
        ):
            return nearest
        model, source = self._open_input(X)
        search = CenterSearch(model, is_reused=False)
        result = search.find_nearest(source, check_n_nearest(n_nearest, model), self.n_threads)
        return cast(tuple[Floats, Labels], result)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X. A row that gets label -1 counts at its threshold."""
        model, source = self._open_input(X)
        return -compute_capped_inertia(model, source, self.n_threads, sample_weight)

    def outlier_score(self, X: Any) -> Floats:
        """Return each row's distance from its nearest center, divided by that cluster's spread.

        The spread is the root-mean-square distance over all columns, so a typical row scores about
        1, and the score is a number of standard deviations only if X has one column. To find
        anomalies, fit with `trim` or `outlier_std`; otherwise they may become centers.
        """
        model, source = self._open_input(X)
        return cast(Floats, compute_outlier_scores(model, source, self.n_threads))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        raise NotImplementedError

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        """Fit, and return `labels_`."""
        return cast(Labels, self.fit(X, sample_weight=sample_weight).labels_)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return `transform(X)`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def summary(self, X: Any = None, *, feature_names: Sequence[str] | None = None) -> Summary:
        """Describe each cluster: its size, center and spread, and the columns that set it apart.

        Parameters
        ----------
        X : array, nested list, frame or sparse matrix of shape (n_samples, n_features), optional
            Usually the rows of the fit. They give each cluster's most typical rows, and the
            columns' standard deviations, which are otherwise estimated from the model.
        feature_names : sequence of str, optional
            The default is `feature_names_in_`.
        """
        model, source = get_fitted_model(self), None
        model.check_statistics("summary")
        if X is not None:
            check_not_dask(X)
            source = cast(RandomAccessSource, self._open_input(X)[1])
        names = vars(self).get("feature_names_in_") if feature_names is None else feature_names
        return create_summary(model, names, source, self.n_threads)

    def reorder_clusters(self, order: Any) -> Self:
        """Renumber the clusters in place: their centers, labels, sizes, spreads and thresholds.

        Parameters
        ----------
        order : "size", array of shape (n_clusters,) or fitted model
            "size" puts the largest cluster first. With a permutation, new cluster i is the former
            cluster ``order[i]``. With a model, such as an earlier fit, each cluster takes the index
            of its match in the pairing of centers that has the least total cost.

        Notes
        -----
        A row that is equally far from two centers stays in its cluster in `labels_`, whereas
        `predict` gives it the lower of the new indices.
        """
        model, names = get_fitted_model(self), vars(self).get("feature_names_in_")
        if isinstance(order, BaseKMeans):
            reference_names = vars(order).get("feature_names_in_")
            if names is not None and reference_names is not None:
                check_features(self, reference_names, len(reference_names), len(names))
            indices = self._match_clusters(model, order)
        else:
            indices = read_order(order, model)
        self._replace_attributes(self._permute_clusters(model, indices), names)
        return self

    def _match_clusters(self, model: FittedModel, other: BaseKMeans) -> Indices:
        return match_clusters(model, get_fitted_model(other), self.n_threads)

    def _permute_clusters(self, model: FittedModel, order: Indices) -> dict[str, Any]:
        """Return the attributes that change if cluster `order[i]` of `model` becomes cluster i."""
        model, lazy_labels = model.select_clusters(order), self._lazy_labels
        attributes = {
            "cluster_centers_": model.metric.export_centers(model.clusters.centers),
            "_model": model,
        }
        if lazy_labels is not None and self.labels_ is lazy_labels.labels:
            _, X, chunk_lengths = lazy_labels
            lazy_labels = predict_lazily(model, X, chunk_lengths, self.n_threads)
            return attributes | {"labels_": lazy_labels.labels, "_lazy_labels": lazy_labels}
        if self._model is None or len(self._model.clusters.centers) != len(order):
            return attributes  # the centers were assigned, and no labels refer to them
        new_labels = np.append(order.argsort(), -1).astype(np.int32)  # -1 maps to itself
        return attributes | {"labels_": new_labels[self.labels_]}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model atomically to one file, for `ckmeans.load`. It holds no code."""
        save_with_extras(self, path, {})

    def __getstate__(self) -> dict[str, Any]:
        return pickling.export_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        fields = state.pop(pickling.STATE_KEY, None) or migrate_state(state)
        pickling.check_version(fields)
        vars(self).update(state)
        self._buffer = pickling.import_buffer(fields["buffer"])
        if model := pickling.import_model(fields["model"], state.get("cluster_centers_")):
            self._model = model
            self._is_zero_copy = supports_zero_copy(model) and "feature_names_in_" not in state
            if fields["lazy_input"] is not None:
                X, chunk_lengths = fields["lazy_input"]
                self._lazy_labels = predict_lazily(model, X, chunk_lengths, self.n_threads)
                self.labels_ = self._lazy_labels.labels


def predict_lazily(
    model: FittedModel, X: Any, chunk_lengths: tuple[float, ...] | None, n_threads: int | None
) -> pickling.LazyLabels:
    """Return the labels of the Dask collection `X`, with a known shape if its lengths are known."""
    X = X.copy()  # a shallow copy, which later assignments to the user's X do not change
    source = DaskSource(X)
    if chunk_lengths is not None:
        source.set_chunk_lengths(chunk_lengths)
    return pickling.LazyLabels(predict_labels(model, source, n_threads), X, chunk_lengths)


def get_fitted_model(estimator: BaseKMeans) -> FittedModel:
    """Return the model for the current `cluster_centers_`, which the user may have changed."""
    if not estimator.__sklearn_is_fitted__():
        estimator._raise_not_fitted()
    if estimator._model is None:
        return FittedModel.from_centers(
            resolve_metric(estimator.metric), estimator.cluster_centers_
        )
    return estimator._model.with_centers(estimator.cluster_centers_)


def warn_of_empty_clusters(result: FitResult) -> None:
    """The first clause is scikit-learn's, which programs filter on."""
    weights = result.clusters.weights
    if (count := np.count_nonzero(weights)) < len(weights):
        warnings.warn(
            f"Number of distinct clusters ({count}) found smaller than n_clusters "
            f"({len(weights)}): X has only {count} distinct rows of positive weight.",
            get_convergence_warning(),
            stacklevel=3,
        )


def set_fit_result(
    estimator: BaseKMeans,
    result: FitResult,
    metric: DistanceMetric,
    names: FeatureNames,
    lazy_labels: pickling.LazyLabels | None = None,
) -> None:
    """Replace the fitted attributes of `estimator`, which takes ownership of `result`."""
    model, centers = FittedModel(metric, result.clusters), result.clusters.centers
    attributes = {
        "cluster_centers_": metric.export_centers(centers),
        "labels_": result.labels if lazy_labels is None else lazy_labels.labels,
        "inertia_": result.inertia,
        "n_iter_": result.n_iter,
        "n_features_in_": centers.shape[1],
        "_model": model,
        "_buffer": (),
        "_lazy_labels": lazy_labels,
        "_is_zero_copy": names is None and supports_zero_copy(model),
    }
    estimator._replace_attributes(attributes, names)


def set_model_without_rows(estimator: BaseKMeans, model: FittedModel, names: FeatureNames) -> None:
    """Make `estimator` fitted, with no labels and so no inertia."""
    result = FitResult(model.clusters, np.empty(0, np.int32), inertia=0.0, n_iter=0)
    set_fit_result(estimator, result, model.metric, names)


def save_with_extras(
    estimator: BaseKMeans, path: str | os.PathLike[str], extras: Mapping[str, Any]
) -> None:
    """Save `estimator` together with JSON values or arrays, such as the command line's scaling."""
    model, fitted = get_fitted_model(estimator), estimator._model
    model.check_thresholds()
    count = len(model.clusters.centers)
    if fitted is None or len(fitted.clusters.centers) != count:
        origin = "no fit" if fitted is None else f"a fit of {len(fitted.clusters.centers)} clusters"
        raise ValueError(
            f"The model cannot be saved, since its {count} cluster_centers_ were assigned after "
            f"{origin}. Fit it with these centers as init, or keep cluster_centers_."
        )
    result = FitResult(model.clusters, estimator.labels_, estimator.inertia_, estimator.n_iter_)
    names = getattr(estimator, "feature_names_in_", None)
    # A user's subclass is saved as the class that it extends, without the parameters that it adds.
    cls = next(
        base for base in type(estimator).__mro__ if base.__module__.startswith(f"{__package__}.")
    )
    defaults = get_default_parameters(cls)
    parameters = {name: getattr(estimator, name, default) for name, default in defaults.items()}
    write_model(path, SavedModel(parameters, model.metric, result, names, extras, cls.__name__))
