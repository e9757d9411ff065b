"""The `KMeans` estimator and `k_means`: arguments in, attributes out."""

import math
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import open_embedded_rows
from ckmeans._algorithms.clustering import fit_clusters
from ckmeans._algorithms.online.buffer import WeightedRows, append_rows, count_rows, flush_buffer
from ckmeans._algorithms.online.running_means import initialize_clusters, update_clusters
from ckmeans._algorithms.plan import count_required_rows
from ckmeans._algorithms.results import FitResult
from ckmeans._api.base import (
    BaseKMeans,
    FeatureNames,
    get_fitted_model,
    predict_lazily,
    set_fit_result,
    set_model_without_rows,
    warn_of_empty_clusters,
)
from ckmeans._api.metric import check_coordinate_order, resolve_metric
from ckmeans._api.parameters import (
    check_column_order,
    check_distributed_support,
    check_n_clusters,
    check_trim,
    create_fit_context,
    name_empty_column,
    open_training_rows,
    read_outlier_config,
)
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.random_state import create_generator, create_lazy_generator
from ckmeans._data.frames import get_feature_names
from ckmeans._data.memory import open_in_memory
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.row_block import RowSource
from ckmeans._data.source import open_random_access, open_source
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import check_resolution, normalize_weights, translate_range_errors
from ckmeans._errors import check_integer
from ckmeans._metrics.base import DistanceMetric
from ckmeans._model.fitted import FittedModel
from ckmeans._model.predict import compute_capped_inertia
from ckmeans._types import Floats
lazy from ckmeans._api.index import CenterIndex
lazy from ckmeans._data.dask.source import DaskSource

_MAX_WEIGHT_RATIO = 1e300  # of a cluster's weight to a batch's weight scale, within float64


class _UnavailableMethodError(ValueError, AttributeError):
    """As an AttributeError, it tells `hasattr`, and so scikit-learn, that a method is missing."""


class _RequiresMeanCenters:
    """A descriptor for a method that exists only under a metric whose centers are means."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: KMeans | None, owner: type) -> Any:
        metric = None
        if estimator is not None:
            try:
                model = estimator._model
                metric = resolve_metric(estimator.metric) if model is None else model.metric
            except ValueError:
                pass  # the call reports the invalid metric
        if metric is not None and not metric.has_mean_centers:
            raise _UnavailableMethodError(
                f"partial_fit keeps running means, and the {metric.name} metric's centers are not "
                "means. Use fit."
            )
        return self.method.__get__(estimator, owner)


@pickle_by_public_name
class KMeans(BaseKMeans):
    """K-means clustering. Every label is the one that the float64 reference loop gives.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "manhattan", "cosine", "haversine", "nan_euclidean"}, Metric or callable
        Centers are means; medians for Manhattan; means scaled to norm 1 for cosine and haversine.
        Haversine takes and returns (latitude, longitude) in degrees, and gives kilometers. Sparse
        rows take Euclidean, the default, and cosine. nan_euclidean ignores missing cells, and gives
        label -1 to a row with no value.
    init : {"k-means++", "random", "farthest"}, array or callable, default="k-means++"
        The initial centers: greedy k-means++, distinct random rows, farthest-first traversal, an
        array of shape (n_clusters, n_features), or a function ``init(X, n_clusters,
        random_state)`` that returns one.
    n_init : int or "auto", default="auto"
        The number of initializations; the one with the lowest inertia is kept. "auto" is 1. The
        local search runs once, on the best.
    max_iter : int, default=300
        The maximum number of iterations in one run of Lloyd's algorithm.
    tol : float, default=1e-4
        A run stops when the centers' squared shifts sum to at most `tol` times a robust variance:
        the median squared distance from a trimmed mean, divided by n_features. With 0 it runs
        until no label changes.
    effort : {"auto", "plain", "quick", "standard", "thorough"}, default="auto"
        "plain" is seeding, then Lloyd's algorithm. "standard" adds a split-merge search that
        escapes local minima, "thorough" adds a genetic search, and "quick" uses mini-batches, for
        large n_clusters. "auto" is standard, which starts from mini-batches if the fit is large; or
        plain if `init` is an array. Labels are exact at every effort.
    trim : float, default=0.0
        Exclude this fraction of the rows (or of their weight), the farthest from their centers.
    outlier_std : float or None, default=None
        Exclude the rows that are farther from their center than this many times the cluster's
        root-mean-square radius; at least 1. That radius spans all columns: with d columns of equal
        spread it is sqrt(d) standard deviations of one, so with ten columns 3 means 9.5 of those.
        An excluded row gets label -1 and moves no center. `predict` applies the fit's thresholds.
    random_state : int, RandomState, Generator or None, default=None
        One seed gives one result, at any number of threads. None draws a seed from NumPy's global
        state.
    n_threads : int or None, default=None
        None means threadpoolctl's limit, else OMP_NUM_THREADS, else the CPUs that the affinity mask
        and the cgroup allow.
    verbose : int, default=0
        If not 0, each stage, and a step about every second, prints its inertia to standard error.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
    copy_x : bool, default=True
        scikit-learn's; both have no effect. The input is never changed.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 if X was, else float64; always float64 for haversine. It may be assigned or edited.
        A center keeps its size, spread and threshold if it is reordered, but not if it is changed.
    labels_ : ndarray of shape (n_samples,), int32
        Lazy if X was on Dask, as for `predict`. After `partial_fit`, those of the last batch.
    inertia_ : float
        The weighted sum, over the rows that are kept, of squared distances from their centers; or
        of Manhattan distances, 1 - cosine, squared chords in km², or a Metric's distances.
    n_iter_ : int
        The iterations of the Lloyd run that gave the result, or the passes of mini-batch training
        (at most 8). Each call of `partial_fit` on a fitted model adds 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X was a frame whose column names are strings.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 1], [9, 9], [9, 10]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 0.5], [9.0, 9.5]]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        effort: str = "auto",
        trim: float = 0.0,
        outlier_std: float | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: int = 0,
        algorithm: str = "lloyd",
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.effort = effort
        self.trim = trim
        self.outlier_std = outlier_std
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.algorithm = algorithm
        self.copy_x = copy_x

    @classmethod
    def from_centers(
        cls, centers: Any, *, metric: Any = "euclidean", cluster_weights: Any = None
    ) -> Self:
        """Return a fitted model with a copy of `centers`, such as another library's.

        It has seen no rows, so `labels_` is empty, `inertia_` and `n_iter_` are 0, and `summary`
        and `outlier_score`, which need the clusters' spreads, raise an error.

        Parameters
        ----------
        centers : array, nested list or frame of shape (n_clusters, n_features)
            A frame's column names become `feature_names_in_`. Cosine centers are scaled to norm 1.
        metric : as for the constructor
        cluster_weights : array of shape (n_clusters,), optional
            The weight that each center has in the running means of `partial_fit`; 0 by default.
        """
        distance_metric = resolve_metric(metric)
        check_coordinate_order(distance_metric, centers, "centers")
        model = FittedModel.from_centers(distance_metric, centers, cluster_weights, "centers")
        estimator = cls(len(model.clusters.centers), metric=metric)
        set_model_without_rows(estimator, model, get_feature_names(centers))
        return estimator

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. If this fails or is interrupted, the previous model stays.

        Parameters
        ----------
        X : array, nested list, frame or sparse matrix of shape (n_samples, n_features)
            A memory map, an h5py or Zarr array, or a Dask array or frame is read in blocks.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            Finite and not negative. A row of weight 0 gets a label but moves no center.
        """
        self._check_parameters()
        names, source, metric = get_feature_names(X), open_source(X), resolve_metric(self.metric)
        check_column_order(X, metric, self.init)
        lazy_labels = None
        with name_empty_column(names):
            if source.is_lazy:
                result, lengths = self._fit_distributed(
                    cast(DaskSource, source), sample_weight, metric
                )
                model = FittedModel(metric, result.clusters)
                lazy_labels = predict_lazily(model, X, lengths, self.n_threads)
            else:
                result = fit_source(self, cast(RandomAccessSource, source), sample_weight, metric)
        warn_of_empty_clusters(result)
        set_fit_result(self, result, metric, names, lazy_labels)
        return self

    def _fit_distributed(
        self, source: DaskSource, sample_weight: Any, metric: DistanceMetric
    ) -> tuple[FitResult, tuple[float, ...] | None]:
        """Return a result without labels, and the chunk lengths unless they change."""
        rng = create_generator(self.random_state)
        check_distributed_support(self, metric)
        dtype = metric.required_dtype or source.compute_dtype
        rows = source.open_rows(sample_weight, dtype, self.n_threads, many_passes=True)
        k = check_n_clusters(self.n_clusters, rows.n_samples)
        context = create_fit_context(self, k, source, rows, metric, rows.weight_scale, rng)
        with translate_range_errors(None):  # the tasks report NaN and infinity themselves
            result = fit_clusters(rows, context)
        return result, None if rows.is_resized else rows.chunk_lengths

    @_RequiresMeanCenters
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add one batch of rows, of any size. Each center is the running mean of its rows.

        It continues from `fit` or `load`. Otherwise rows are buffered, and the model is not fitted,
        until there are n_clusters to seed from; or 100 times as many to find the thresholds of
        `trim` or `outlier_std`, which then stay. A center that receives almost no rows is merged
        into its neighbor and splits another cluster, unless `init` gave the centers or there are
        thresholds. `labels_` and `inertia_` are those of the batch, at the new centers. The
        metric's centers must be means.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`, but not on Dask. All the weights may be 0.
        """
        source = open_random_access(X, allow_no_rows=True)
        model = get_fitted_model(self) if self.__sklearn_is_fitted__() else None
        if model is None and not self._buffer:
            self._check_parameters()
            names = get_feature_names(X)
        else:
            self._check_input(model, X, source)
            names = getattr(self, "feature_names_in_", None)
        if not source.n_samples:
            return self
        weights, scale = normalize_weights(sample_weight, source.n_samples, allow_all_zero=True)
        if model is None:
            metric = resolve_metric(self.metric)
            check_column_order(X, metric, self.init)
            self._add_first_rows(source, weights, scale, metric, names)
        else:
            set_fit_result(self, self._add_rows(source, weights, scale, model), model.metric, names)
        return self

    def _open_batch(
        self, source: RandomAccessSource, weights: Floats | None, metric: DistanceMetric, k: int
    ) -> RowSource:
        thread_pool = create_thread_pool(self.n_threads, _tuning.estimate_pass_work(source.size, k))
        return open_embedded_rows(source, metric, weights, thread_pool)

    def _add_rows(
        self, source: RandomAccessSource, weights: Floats | None, scale: float, model: FittedModel
    ) -> FitResult:
        """Run one step from `model`. The user's weights are `weights` times `scale`."""
        model.check_thresholds()
        (metric, clusters), has_statistics = model, model.has_statistics
        if not has_statistics:  # an assigned center starts like one from `init`
            clusters = clusters._replace(rms_radii=np.nan_to_num(clusters.rms_radii))
        max_weight = float(clusters.weights[clusters.weights.argmax()])
        if max_weight > _MAX_WEIGHT_RATIO * scale:
            new_scale = 2.0 ** (math.frexp(max_weight)[1] - 1)
            weights = np.ones(source.n_samples) if weights is None else weights
            weights, scale = weights * (scale / new_scale), new_scale
        rows = self._open_batch(source, weights, metric, len(clusters.centers))
        relocate = isinstance(self.init, str) and has_statistics
        with translate_range_errors(rows):
            clusters, labels, inertia, _ = update_clusters(clusters, rows, metric, scale, relocate)
        return FitResult(clusters, labels, inertia, getattr(self, "n_iter_", 0) + 1)

    def _add_first_rows(
        self,
        source: RandomAccessSource,
        weights: Floats | None,
        scale: float,
        metric: DistanceMetric,
        names: FeatureNames,
    ) -> None:
        """Buffer the batch, or start the model from it and the buffered rows."""
        k = check_integer("n_clusters", self.n_clusters, 1)
        rows = self._open_batch(source, weights, metric, k)
        with translate_range_errors(rows):  # so that an invalid row is refused as it arrives
            rows.assign_labels(rows.to_dense(np.zeros(1, np.intp)))
        ones = np.ones(source.n_samples)
        batch = WeightedRows(source, (ones if weights is None else weights) * scale)
        counted = np.flatnonzero(ones if rows.sample_weight is None else rows.sample_weight)
        is_init_array = not (isinstance(self.init, str) or callable(self.init))
        has_outliers = read_outlier_config(self).is_enabled
        required_count = count_required_rows(k, self.effort, is_init_array, has_outliers)
        if count_rows(self._buffer) + len(counted) >= required_count:
            if self._buffer:
                result = self._start_from_buffer(batch, metric, k)
            else:
                result = self._start_model(source, rows, scale, metric, k)
            set_fit_result(self, result, metric, names)
        elif len(counted):
            copy = WeightedRows(
                open_in_memory(source.copy_rows(counted)), batch.sample_weight[counted]
            )
            buffer = append_rows(self._buffer, copy)
            self._replace_attributes(
                {"_buffer": buffer, "n_features_in_": source.n_features}, names
            )

    def _start_from_buffer(self, batch: WeightedRows, metric: DistanceMetric, k: int) -> FitResult:
        """Start from all rows, but report the labels and the inertia of `batch`, as a step does."""
        source, user_weights = flush_buffer(self._buffer, batch)
        weights, scale = normalize_weights(user_weights, source.n_samples)
        rows = self._open_batch(source, weights, metric, k)
        result = self._start_model(source, rows, scale, metric, k)
        labels, inertia = result.labels[-batch.source.n_samples :], 0.0
        kept_weights = batch.sample_weight * (labels >= 0)
        if kept_weights.any():
            model = FittedModel(metric, result.clusters)
            inertia = compute_capped_inertia(model, batch.source, 1, kept_weights)
        return result._replace(labels=labels, inertia=inertia)

    def _start_model(
        self,
        source: RandomAccessSource,
        rows: RowSource,
        scale: float,
        metric: DistanceMetric,
        k: int,
    ) -> FitResult:
        rng = create_generator(self.random_state)
        context = create_fit_context(self, k, source, rows, metric, scale, rng)
        with translate_range_errors(rows):
            check_resolution(rows)
            if not context.config.outliers.is_enabled:
                clusters = initialize_clusters(rows, context)
                return update_clusters(
                    clusters, rows, metric, scale, context.config.init.is_seeding
                )
            check_trim(rows, context.config.outliers.trim, k)
            return fit_clusters(rows, context)

    def build_index(self) -> CenterIndex:
        """Return a copy of the centers that is prepared for many calls on few rows each.

        Later changes to this model do not affect it.
        """
        return CenterIndex(self)

    def _check_parameters(self) -> None:
        """Validate the parameters that a subclass adds."""


def fit_source(
    estimator: KMeans, source: RandomAccessSource, sample_weight: Any, metric: DistanceMetric
) -> FitResult:
    """Return a fit to rows in memory or on disk, with the parameters of `estimator`."""
    rng = create_lazy_generator(estimator.random_state)
    k = check_n_clusters(estimator.n_clusters, source.n_samples)
    rows, weight_scale = open_training_rows(source, metric, sample_weight, k, estimator.n_threads)
    context = create_fit_context(estimator, k, source, rows, metric, weight_scale, rng)
    check_trim(rows, context.config.outliers.trim, k)
    with translate_range_errors(rows):
        return fit_clusters(rows, context)


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **kmeans_options: Any,
) -> tuple[Any, ...]:
    """Fit a `KMeans` with the parameters `kmeans_options`, as scikit-learn's function does.

    Returns
    -------
    centers, labels, inertia, n_iter
        The attributes of the fit; `n_iter` only if `return_n_iter`.

    Examples
    --------
    >>> centers, labels, inertia = k_means([[0], [1], [9]], 2, random_state=0)
    >>> inertia
    0.5
    """
    model = KMeans(n_clusters, **kmeans_options).fit(X, sample_weight=sample_weight)
    result = model.cluster_centers_, model.labels_, model.inertia_
    return (*result, model.n_iter_) if return_n_iter else result
