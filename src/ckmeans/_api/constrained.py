"""`KMeansConstrained`: k-means with limits on the clusters' sizes."""

from typing import Any, Self

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import open_embedded_rows
from ckmeans._algorithms.constrained import fit_with_limits
from ckmeans._algorithms.evaluate import rescale_result
from ckmeans._algorithms.transport import PricedAssignment
from ckmeans._api.base import BaseKMeans, get_fitted_model, set_fit_result, warn_of_empty_clusters
from ckmeans._api.metric import resolve_metric
from ckmeans._api.parameters import (
    check_column_order,
    check_n_clusters,
    create_fit_context,
    open_training_rows,
)
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.random_state import create_generator
from ckmeans._api.size_limits import read_size_limits
from ckmeans._data.frames import get_feature_names
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._data.source import open_random_access
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import normalize_weights, translate_range_errors
from ckmeans._errors import InputError
from ckmeans._model.fitted import FittedModel
from ckmeans._model.predict import check_dense_input
from ckmeans._types import Floats, Indices, Labels


def _load_block(rows: RowSource) -> RowBlock:
    """Return the rows as floats that the solver can read in any order."""
    check_dense_input(rows)
    if isinstance(rows, RowBlock):
        return rows.to_floats()
    return rows.take_rows(np.arange(rows.n_samples), rows.reported_weight)


@pickle_by_public_name
class KMeansConstrained(BaseKMeans):
    """K-means with a minimum and a maximum size for each cluster.

    `labels_` is an optimal assignment to `cluster_centers_` under the limits.

    Parameters
    ----------
    n_clusters : int, default=8
    size_min, size_max : number, array of shape (n_clusters,) or None, default=None
        The limits on a cluster's number of rows. With `sample_weight` they are on its total weight,
        and hold to within the heaviest row. For equal sizes, give ``n_samples // n_clusters`` and
        that number plus 1.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
    init, n_init, max_iter, tol, random_state, n_threads, verbose
        As for `KMeans`. Row j of an `init` array starts the cluster that has the limits at index j.
    effort : {"auto", "plain", "quick", "standard", "thorough"}, default="auto"
        "plain" is seeding, then Lloyd's algorithm under the limits. The others start from a fit
        without limits and use samples of many rows; "standard" and "thorough" also move centers
        from regions that have too many. "auto" is standard, or plain if `init` is an array.
    copy_x, n_jobs
        Those of k-means-constrained; both have no effect.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.
    cluster_offsets_ : ndarray of shape (n_clusters,)
        The dual prices, which certify the assignment: each row's label minimizes its term in
        `inertia_` minus the offset. Only a cluster at its minimum size has a positive offset, and
        only one at its maximum a negative one.

    Examples
    --------
    >>> model = KMeansConstrained(2, size_min=2, random_state=0).fit([[0], [1], [2], [9]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.5], [5.5]]
    """

    trim = 0.0
    outlier_std: float | None = None
    algorithm = "lloyd"

    def __init__(
        self,
        n_clusters: int = 8,
        size_min: Any = None,
        size_max: Any = None,
        *,
        metric: Any = "euclidean",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        effort: str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: int = 0,
        copy_x: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.effort = effort
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose
        self.copy_x = copy_x
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = False
        return tags

    @property
    def cluster_offsets_(self) -> Floats:
        metric, clusters = get_fitted_model(self)
        offsets = np.zeros(len(clusters.centers)) if clusters.offsets is None else clusters.offsets
        return offsets * metric.inertia_scale

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The arguments are those of `KMeans.fit`; X is dense, not on Dask.

        Raises
        ------
        ValueError
            If no assignment meets the limits.
        """
        metric, rng = resolve_metric(self.metric), create_generator(self.random_state)
        if not metric.is_squared_euclidean:
            problem = "is not supported with size limits; use 'euclidean', 'cosine' or 'haversine'"
            raise InputError("metric", problem, value=metric.name)
        names, source = get_feature_names(X), open_random_access(X)
        check_column_order(X, metric, self.init)
        k = check_n_clusters(self.n_clusters, source.n_samples)
        rows, weight_scale = open_training_rows(source, metric, sample_weight, k, self.n_threads)
        scale = None if sample_weight is None else weight_scale
        limits = read_size_limits(self.size_min, self.size_max, k, rows, scale)
        rows = _load_block(rows)
        context = create_fit_context(self, k, source, rows, metric, weight_scale, rng)
        with translate_range_errors(rows):
            result = fit_with_limits(rows, context.with_config(size_limits=limits))
        if (
            not limits.min_sizes.any() and limits.max_sizes.all()
        ):  # else the limits may be the cause
            warn_of_empty_clusters(result)
        set_fit_result(self, rescale_result(result, weight_scale), metric, names)
        return self

    def predict(
        self, X: Any, size_min: Any = None, size_max: Any = None, sample_weight: Any = None
    ) -> Labels:
        """Return each row's cluster of least cost minus offset; the lowest index on a tie.

        A row's label does not depend on the other rows, so a batch has about the fitted proportions
        if it resembles the rows of the fit.

        Parameters
        ----------
        X : as for `KMeans.predict`, but not sparse
        size_min, size_max : number, array of shape (n_clusters,) or "init", optional
            If either is given, the result is instead an optimal assignment of this batch under
            these limits. "init" stands for the constructor's value.
        sample_weight : array of shape (n_samples,), optional
            The weights that those limits apply to.
        """
        if size_min is None and size_max is None:
            return super().predict(X)
        (metric, clusters), source = get_fitted_model(self), open_random_access(X)
        self._check_input(FittedModel(metric, clusters), X, source)
        size_min = self.size_min if isinstance(size_min, str) and size_min == "init" else size_min
        size_max = self.size_max if isinstance(size_max, str) and size_max == "init" else size_max
        k, (weights, scale) = (
            len(clusters.centers),
            normalize_weights(sample_weight, source.n_samples),
        )
        thread_pool = create_thread_pool(self.n_threads, _tuning.estimate_pass_work(source.size, k))
        rows = open_embedded_rows(source, metric, weights, thread_pool)
        limits = read_size_limits(size_min, size_max, k, rows, None if weights is None else scale)
        rows, centers = _load_block(rows), metric.embed_centers(clusters.centers)
        with translate_range_errors(rows):
            assignment = PricedAssignment(rows, limits)
            assignment.assign_rows(centers)
            return assignment.finalize(centers)[0]

    def _permute_clusters(self, model: FittedModel, order: Indices) -> dict[str, Any]:
        """Limits that were given for each cluster follow it."""
        limits = {"size_min": self.size_min, "size_max": self.size_max}
        return super()._permute_clusters(model, order) | {
            name: np.asarray(sizes)[order]
            for name, sizes in limits.items()
            if np.shape(sizes) == order.shape
        }
