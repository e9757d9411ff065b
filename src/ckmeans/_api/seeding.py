"""The public `kmeans_plusplus`."""

from typing import Any

from ckmeans import _tuning
from ckmeans._algorithms.initialization import select_plusplus
from ckmeans._api.parameters import check_n_clusters
from ckmeans._api.random_state import create_generator
from ckmeans._data.source import open_random_access
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import check_resolution, normalize_weights, translate_range_errors
from ckmeans._errors import check_integer
from ckmeans._types import Floats, Indices


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Floats, Indices]:
    """Choose rows as initial centers by greedy k-means++.

    Parameters
    ----------
    X : array, nested list, frame or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array of shape (n_samples,), optional
    random_state : int, RandomState, Generator or None, default=None
    x_squared_norms, n_local_trials
        scikit-learn's; both have no effect.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        Their distinct row indices in X.
    """
    if n_local_trials is not None:
        check_integer("n_local_trials", n_local_trials, 1)
    source = open_random_access(X)
    if x_squared_norms is not None and len(x_squared_norms) != source.n_samples:
        raise ValueError(  # scikit-learn's words, which programs match
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length "
            f"of n_samples {source.n_samples}."
        )
    k = check_n_clusters(n_clusters, source.n_samples)
    weights, _ = normalize_weights(sample_weight, source.n_samples)
    thread_pool = create_thread_pool(None, _tuning.SEEDING_PASSES * k * source.size)
    rows = source.open_rows(weights, thread_pool, source.compute_dtype)
    with translate_range_errors(rows):
        check_resolution(rows)
        indices = select_plusplus(rows, k, create_generator(random_state))
    return rows.to_dense(indices), indices
