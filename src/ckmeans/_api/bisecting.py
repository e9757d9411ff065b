"""`BisectingKMeans`: bisection as the initialization of a short fit."""

from typing import Any, Self

from ckmeans import _tuning
from ckmeans._algorithms.bisection import find_bisection_centers
from ckmeans._algorithms.clustering import fit_clusters
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._api.base import BaseKMeans, set_fit_result, warn_of_empty_clusters
from ckmeans._api.parameters import (
    create_initializer,
)
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.training import open_fit
from ckmeans._data.memory import open_in_memory
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.row_block import RowSource
from ckmeans._errors import InputError, check_choice
from ckmeans._types import Indices

_STRATEGIES = ("biggest_inertia", "largest_cluster")
_REFINEMENT_MAX_ITER = 3  # on all rows, after the last split


@pickle_by_public_name
class BisectingKMeans(BaseKMeans):
    """K-means by repeatedly splitting one cluster in two, with scikit-learn's parameters.

    Three of Lloyd's iterations follow the last split. Each label is that of the nearest center, as
    for `KMeans`, whose attributes it has. Many rows are represented by a coreset during the splits.

    Parameters
    ----------
    n_clusters, random_state, verbose, copy_x, algorithm, metric, n_threads
        As for `KMeans`.
    init : {"random", "k-means++", "farthest"} or callable, default="random"
    n_init : int, default=1
    max_iter : int, default=300
    tol : float, default=1e-4
        As for `KMeans`, but of each split, which on dense rows stops sooner unless `tol` is 0.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Split the cluster of the highest inertia, or of the highest total weight.

    Examples
    --------
    >>> BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [40], [41]]).inertia_
    1.5
    """

    effort = "plain"
    trim = 0.0
    outlier_std: float | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int | str = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        metric: Any = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.metric = metric
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. The arguments are those of `KMeans.fit`, but not on Dask."""
        strategy = check_choice("bisecting_strategy", self.bisecting_strategy, _STRATEGIES)
        if not (isinstance(self.init, str) or callable(self.init)):
            raise InputError(
                "init",
                "must be 'random', 'k-means++', 'farthest' or a function, since it seeds each "
                f"split, but has type {type(self.init).__name__}",
            )
        with open_fit(self, X, sample_weight) as (names, source, rows, context):
            result = fit_clusters(rows, _bisect_rows(self.init, strategy, source, rows, context))
        warn_of_empty_clusters(result)
        set_fit_result(self, result, context.metric, names)
        return self


def _bisect_rows(
    init: Any, strategy: str, source: RandomAccessSource, rows: RowSource, context: FitContext
) -> FitContext:
    """Return the context of the refinement, which starts from the centers of the leaves."""
    metric, config, rng = context.metric, context.config, context.rng
    size = _tuning.get_small_coreset_size(config.n_clusters)
    size = rows.n_samples if metric.has_custom_center else size  # it may not accept weights
    coreset, coreset_indices = load_coreset(rows, config.n_clusters, size, rng)

    def create_split_initializer(indices: Indices) -> Initializer:
        if not callable(init):
            return config.init
        indices = indices if coreset_indices is None else coreset_indices[indices]
        members = open_in_memory(source.copy_rows(indices))
        return create_initializer(init, 2, members, rows, metric, rng)

    splits_by_weight = strategy == "largest_cluster"
    centers = find_bisection_centers(coreset, context, splits_by_weight, create_split_initializer)
    max_iter = min(config.max_iter, _REFINEMENT_MAX_ITER)
    return context.with_config(init=Initializer.from_centers(centers), n_init=1, max_iter=max_iter)
