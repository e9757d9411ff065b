"""`MiniBatchKMeans`: `KMeans(effort="quick")` under scikit-learn's name and parameters."""

from typing import Any, Self

from ckmeans._algorithms.cheap_starts import improve_quick_start
from ckmeans._algorithms.clustering import fit_clusters
from ckmeans._api.base import set_fit_result, warn_of_empty_clusters
from ckmeans._api.kmeans import KMeans
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.training import open_fit
from ckmeans._data.dense import is_dask
from ckmeans._errors import check_integer, check_real


@pickle_by_public_name
class MiniBatchKMeans(KMeans):
    """Faster k-means at a slightly higher inertia, with scikit-learn's parameters.

    `fit` is that of ``KMeans(effort="quick")``. Where mini-batches would not pay, it starts from a
    search on a coreset, or for wide sparse rows from a random partition. `partial_fit` keeps
    running means. The methods and attributes are those of `KMeans`; `n_steps_` is `n_iter_`.

    Parameters
    ----------
    n_clusters, init, n_init, tol, random_state, verbose, metric, n_threads
        As for `KMeans`.
    max_iter : int, default=100
        The maximum number of passes over the rows.
    batch_size, compute_labels, max_no_improvement, init_size, reassignment_ratio
        scikit-learn's. They are validated and have no effect: the schedule follows from the shape
        of X, and `labels_` and `inertia_` are always exact.

    Examples
    --------
    >>> MiniBatchKMeans(2, random_state=0).fit([[0, 0], [0, 1], [9, 9], [9, 10]]).inertia_
    1.0
    """

    effort = "quick"
    trim = 0.0
    outlier_std = None
    algorithm = "lloyd"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: Any = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.n_threads = n_threads

    @property
    def n_steps_(self) -> int:
        return self.n_iter_

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The arguments are those of `KMeans.fit`."""
        if is_dask(X):
            return super().fit(X, y, sample_weight)
        self._check_parameters()
        with open_fit(self, X, sample_weight) as (names, _, rows, context):
            result = fit_clusters(rows, improve_quick_start(rows, context))
        warn_of_empty_clusters(result)
        set_fit_result(self, result, context.metric, names)
        return self

    def _check_parameters(self) -> None:
        check_integer("batch_size", self.batch_size, 1)
        check_real("reassignment_ratio", self.reassignment_ratio, 0)
        if self.max_no_improvement is not None:
            check_integer("max_no_improvement", self.max_no_improvement, 0)
        if self.init_size is not None:
            check_integer("init_size", self.init_size, 1)
