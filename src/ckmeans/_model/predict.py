"""A `FittedModel` applied to a `BlockSource`. For a Dask source the results are lazy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import (
    assign_labels,
    assign_rows,
    exclude_empty_rows,
    open_embedded_rows,
)
from ckmeans._algorithms.evaluate import compute_inertia
from ckmeans._algorithms.results import Assignment
from ckmeans._core.lloyd import NEEDS_THREAD_POOL, assign_labels_strided
from ckmeans._core.masked import MaskedCenters
from ckmeans._data.dense import FLOAT64, ensure_aligned, is_memory_map
from ckmeans._data.protocols import BlockSource, RandomAccessSource
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import translate_range_errors
from ckmeans._errors import InputError
from ckmeans._model.fitted import FittedModel
from ckmeans._types import Floats, FloatType, Labels


def supports_zero_copy(model: FittedModel) -> bool:
    """Return whether `assign_labels_zero_copy` gives the labels of `model`."""
    metric, clusters = model
    return (
        metric.has_euclidean_distance
        and not clusters.thresholds.is_enabled
        and clusters.offsets is None
    )


def assign_labels_zero_copy(X: Any, centers: Any, n_threads: int | None) -> Labels | None:
    """Return the nearest centers of an array of any layout, which the core reads in place.

    Return None if `X` or `centers` must first be converted, or is invalid.
    """
    if type(X) is np.ndarray and X.base is not None:
        is_memory_map(X)  # raises if the file is truncated
    labels = assign_labels_strided(X, centers)
    if labels is NEEDS_THREAD_POOL:
        return assign_labels_strided(X, centers, create_thread_pool(n_threads))
    return labels


def compute_on_embedded_block[T](
    compute: Callable[[FittedModel, RowSource, Floats], T],
    model: FittedModel,
    block: RandomAccessSource,
    n_threads: int | None,
    sample_weight: Floats | None = None,
    dtype: FloatType | None = None,
) -> T:
    """Return `compute` of the model, the embedded rows and the embedded centers."""
    metric, centers = model.metric, model.clusters.centers
    work = _tuning.estimate_pass_work(block.size, len(centers))
    thread_pool = create_thread_pool(n_threads, work)
    rows = open_embedded_rows(block, metric, sample_weight, thread_pool, dtype)
    centers = metric.embed_centers(ensure_aligned(centers))  # Dask may deliver them unaligned
    with translate_range_errors(rows):
        return compute(model, rows, centers)


def exclude_outliers(
    model: FittedModel, rows: RowSource, centers: Floats, labels: Labels
) -> Labels:
    """Return `labels`, changed to -1 for the rows with no value or beyond the thresholds."""
    metric, (_, _, rms_radii, thresholds, *_) = model
    if thresholds.is_enabled:
        assignment = assign_rows(rows, metric, centers, labels)
        labels[thresholds.find_excluded(assignment, rms_radii)] = -1
    return exclude_empty_rows(rows, metric, labels)


def check_dense_input(rows: RowSource) -> None:
    if rows.is_sparse:
        raise InputError("X", "is sparse, which size limits do not support", "Pass X.toarray().")


def _assign_labels(model: FittedModel, rows: RowSource, centers: Floats) -> Labels:
    """Return each row's center of least cost, minus the offset if the model has offsets."""
    offsets = model.clusters.offsets
    if offsets is None:
        return assign_labels(rows, model.metric, centers)
    check_dense_input(rows)
    assert isinstance(rows, RowBlock)
    return MaskedCenters(rows.to_floats(), centers, offsets=ensure_aligned(offsets)).assign_labels()


def _assign_rows(model: FittedModel, rows: RowSource, centers: Floats) -> Assignment:
    return assign_rows(rows, model.metric, centers, _assign_labels(model, rows, centers))


def _predict_rows(model: FittedModel, rows: RowSource, centers: Floats) -> Labels:
    return exclude_outliers(model, rows, centers, _assign_labels(model, rows, centers))


def _predict_block(
    model: FittedModel, zero_copy: bool, block: RandomAccessSource, n_threads: int | None
) -> Labels:
    centers = model.clusters.centers
    labels = assign_labels_zero_copy(block.values, centers, n_threads) if zero_copy else None
    if labels is not None:
        return labels
    return compute_on_embedded_block(_predict_rows, model, block, n_threads)


def predict_labels(
    model: FittedModel, source: BlockSource, n_threads: int | None, try_zero_copy: bool = True
) -> Any:
    model.check_thresholds()
    function = partial(_predict_block, model, try_zero_copy and supports_zero_copy(model))
    return source.map_blocks(function, n_threads, (), np.int32)


def _transform_rows(model: FittedModel, rows: RowSource, centers: Floats) -> Floats:
    assert isinstance(rows, RowBlock)
    return model.metric.compute_pairwise_distances(rows, centers)


def get_distance_dtype(model: FittedModel, source: BlockSource) -> FloatType:
    dtype = source.compute_dtype if model.clusters.centers.dtype == np.float32 else FLOAT64
    return model.metric.required_dtype or dtype


def compute_distances(model: FittedModel, source: BlockSource, n_threads: int | None) -> Any:
    centers, dtype = model.clusters.centers, get_distance_dtype(model, source)
    function = partial(compute_on_embedded_block, _transform_rows, model, dtype=dtype)
    return source.map_blocks(function, n_threads, (len(centers),), dtype)


def _score_outliers(model: FittedModel, rows: RowSource, centers: Floats) -> Floats:
    scores = _assign_rows(model, rows, centers).compute_outlier_scores(model.clusters.rms_radii)
    if model.metric.allows_missing:
        scores[rows.zero_rows] = np.nan
    return scores


def compute_outlier_scores(model: FittedModel, source: BlockSource, n_threads: int | None) -> Any:
    model.check_statistics("outlier_score")
    function = partial(compute_on_embedded_block, _score_outliers, model)
    return source.map_blocks(function, n_threads, (), np.float64)


def _sum_capped_costs(model: FittedModel, rows: RowSource, centers: Floats) -> float:
    metric, (_, _, rms_radii, thresholds, *_) = model
    labels, costs, _ = assignment = _assign_rows(model, rows, centers)
    if thresholds.is_enabled:
        excluded = np.flatnonzero(thresholds.find_excluded(assignment, rms_radii))
        max_distances = thresholds.compute_max_distances(rms_radii).take(labels[excluded])
        costs[excluded] = metric.convert_distances_to_costs(max_distances)
    return compute_inertia(metric, costs, rows.reported_weight)


def compute_capped_inertia(
    model: FittedModel, source: BlockSource, n_threads: int | None, sample_weight: Any
) -> float:
    """Return the inertia of all rows, with each excluded row counted at its threshold."""
    model.check_thresholds()
    function = partial(compute_on_embedded_block, _sum_capped_costs, model)
    return source.sum_blocks(function, n_threads, sample_weight)
