"""The public silhouette functions."""

from functools import partial
from typing import Any

import numpy as np

from ckmeans._algorithms.assignment import embed_rows
from ckmeans._algorithms.reduction import compact_columns
from ckmeans._algorithms.sampling import sample_sorted
from ckmeans._algorithms.silhouette import compute_silhouettes, reduce_distance_rows
from ckmeans._api.distance_matrix import PRECOMPUTED, iter_precomputed_blocks, iter_sklearn_blocks
from ckmeans._api.metric import check_coordinate_order, resolve_metric
from ckmeans._api.random_state import create_generator
from ckmeans._data.dense import convert_labels, is_sparse
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.row_block import RowBlock
from ckmeans._data.source import open_random_access
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import check_resolution, translate_range_errors
from ckmeans._errors import InputError, check_integer
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.registry import METRICS
from ckmeans._types import Floats, Indices

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_SCHEDULING_OPTIONS = ("n_jobs", "working_memory")  # scikit-learn's, which change no distance


def _read_metric(
    metric: Any, source: RandomAccessSource, options: dict[str, Any]
) -> DistanceMetric | str:
    """Return the implementation, or the name of a metric that gives a distance matrix."""
    arguments = {name: value for name, value in options.items() if name not in _SCHEDULING_OPTIONS}
    if isinstance(metric, str):
        metric = _ALIASES.get(metric, metric)
        is_sparse_manhattan = metric == "manhattan" and is_sparse(source.values)
        if (metric not in METRICS and metric != PRECOMPUTED) or is_sparse_manhattan:
            return str(metric)
    elif callable(metric) and arguments:
        return resolve_metric(partial(metric, **arguments))
    if arguments:
        raise TypeError(f"metric={metric!r} takes no keyword argument {next(iter(arguments))!r}.")
    return PRECOMPUTED if metric == PRECOMPUTED else resolve_metric(metric)


def _read_input(
    X: Any, labels: Any, metric: Any, options: dict[str, Any]
) -> tuple[RandomAccessSource, DistanceMetric | str, Any, Indices]:
    """Return the source, the metric, the labels as an array, and the rows that are in a cluster."""
    source = open_random_access(X)
    metric = _read_metric(metric, source, options)
    if isinstance(metric, DistanceMetric):
        check_coordinate_order(metric, X)
    labels = convert_labels(labels, source.n_samples)
    indices = np.flatnonzero(labels != -1) if labels.dtype.kind in "ifO" else np.arange(len(labels))
    return source, metric, labels, indices


def _score_rows(
    source: RandomAccessSource,
    metric: DistanceMetric | str,
    labels: Any,
    indices: Indices,
    n_threads: int | None,
    options: dict[str, Any],
    labels_description: str = "labels",
) -> Floats:
    """Return the silhouettes of the rows of `indices`, among themselves."""
    try:
        distinct_labels = np.unique(labels[indices])
        # This is far faster than `return_inverse`.
        codes = distinct_labels.searchsorted(labels[indices]).astype(np.int32)
    except TypeError as error:
        raise InputError("labels", f"must be all numbers or all strings: {error}") from None
    if (k := len(distinct_labels)) < 2:
        raise ValueError(
            f"The silhouette needs at least 2 clusters, but {labels_description} has {k}"
            + (", not counting -1." if len(indices) < len(labels) else ".")
        )
    if metric == PRECOMPUTED:
        return reduce_distance_rows(iter_precomputed_blocks(source, indices), codes)
    if isinstance(metric, str):
        return reduce_distance_rows(iter_sklearn_blocks(source, indices, metric, options), codes)
    thread_pool = create_thread_pool(n_threads, len(indices) * source.size)
    dtype = metric.required_dtype or source.compute_dtype
    rows = original_rows = source.open_rows(None, thread_pool, dtype, will_copy=True)
    # The distances are the same without empty columns, and a dense mean must fit in memory.
    if isinstance(rows, RowBlock) and rows.is_sparse and rows.n_features > rows.size:
        rows, _ = compact_columns(rows, 1) or (rows, None)
    rows = embed_rows(rows, metric)
    with translate_range_errors(original_rows):
        check_resolution(rows)
        return compute_silhouettes(rows.sample_rows(indices), metric, codes, k)


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    n_threads: int | None = None,
    **metric_options: Any,
) -> Floats:
    """Return each row's silhouette, from -1 to 1.

    It is (b - a) / max(a, b), where a is the row's mean distance from the rest of its cluster and b
    the least mean distance from another cluster. It is 0 in a cluster of one, and where both are 0.

    Parameters
    ----------
    X : array, nested list, frame or sparse matrix of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        Numbers or strings. A row labeled -1 is in no cluster.
    metric : str, Metric or callable, default="euclidean"
        As for `KMeans`; "precomputed", if X is the square matrix of distances; or any other name
        that scikit-learn's `pairwise_distances` takes, if that is installed.
    n_threads : int or None, default=None
    **metric_options
        Passed to a function or to scikit-learn's metric, such as `p` for "minkowski".

    Returns
    -------
    ndarray of shape (n_samples,), float64
        NaN for a row labeled -1.
    """
    source, metric, labels, indices = _read_input(X, labels, metric, metric_options)
    silhouettes = np.full(len(labels), np.nan)
    silhouettes[indices] = _score_rows(source, metric, labels, indices, n_threads, metric_options)
    return silhouettes


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    n_threads: int | None = None,
    **metric_options: Any,
) -> float:
    """Return the mean of `silhouette_samples` over the rows that are in a cluster.

    Parameters
    ----------
    X, labels, metric, n_threads, **metric_options
        As for `silhouette_samples`.
    sample_size : int or None, default=None
        Score only this many random rows, among themselves. The time grows as its square.
    random_state : int, RandomState, Generator or None, default=None
        Draws the sample.
    """
    source, metric, labels, indices = _read_input(X, labels, metric, metric_options)
    description = "labels"
    if sample_size is not None and check_integer("sample_size", sample_size, 2) < len(indices):
        indices = sample_sorted(indices, sample_size, create_generator(random_state))
        description = f"the sample of sample_size={sample_size} labels"
    return float(
        _score_rows(source, metric, labels, indices, n_threads, metric_options, description).mean()
    )
