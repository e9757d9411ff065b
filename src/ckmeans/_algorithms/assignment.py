"""A metric applied to all blocks of a `RowSource`, and reductions by cluster."""

from functools import partial

import numpy as np

from ckmeans._algorithms.results import Assignment
from ckmeans._core.lloyd import accumulate_cluster_sums
from ckmeans._core.masked import compute_masked_totals
from ckmeans._core.system import ThreadPool
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._data.validation import translate_range_errors
from ckmeans._errors import InputError
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, FloatType, Indices, Labels, Mask


def _embed_block(metric: DistanceMetric, block: RowBlock) -> RowBlock:
    with translate_range_errors(block):
        return metric.embed_rows(block)


def embed_rows(rows: RowSource, metric: DistanceMetric) -> RowSource:
    """Return the rows as `metric` reads them."""
    if not metric.supports_sparse and rows.is_sparse:
        raise InputError(
            "X",
            f"is sparse, which suits the euclidean and cosine metrics, not a {metric.name} one",
            "Pass X.toarray().",
        )
    return rows.with_transform(partial(_embed_block, metric)) if metric.needs_embedding else rows


def open_embedded_rows(
    source: RandomAccessSource,
    metric: DistanceMetric,
    sample_weight: Floats | None,
    thread_pool: ThreadPool,
    dtype: FloatType | None = None,
) -> RowSource:
    """Convert and embed the rows of `source`. The metric's required dtype overrides `dtype`.

    Without `dtype`, narrow rows stay so under the Euclidean metric, whose kernels can read them.
    """
    allow_narrow = dtype is None and metric.has_euclidean_distance
    dtype = metric.required_dtype or dtype or source.compute_dtype
    rows = source.open_rows(sample_weight, thread_pool, dtype, metric.is_spherical, allow_narrow)
    return embed_rows(rows, metric)


def assign_labels(
    rows: RowSource, metric: DistanceMetric, centers: Floats, bound_margins: Floats | None = None
) -> Labels:
    labels: Labels = rows.map_rows(
        lambda block, margins: metric.assign_labels(block, centers, margins), bound_margins
    )
    return labels


def compute_costs(
    rows: RowSource, metric: DistanceMetric, centers: Floats, labels: Labels
) -> Floats:
    costs: Floats = rows.map_rows(
        lambda block, block_labels: metric.compute_costs(block, centers, block_labels), labels
    )
    return costs


def compute_costs_to_point(rows: RowSource, metric: DistanceMetric, point: Floats) -> Floats:
    """Return each row's cost at the single center `point`, of shape (1, n_features)."""
    return compute_costs(rows, metric, point, np.zeros(rows.n_samples, np.int32))


def assign_rows(
    rows: RowSource, metric: DistanceMetric, centers: Floats, labels: Labels | None = None
) -> Assignment:
    """Return the assignment, reading each block once. `labels` may give the nearest centers."""

    def assign_block(block: RowBlock) -> tuple[Labels, Floats]:
        block_labels = metric.assign_labels(block, centers)
        return block_labels, metric.compute_costs(block, centers, block_labels)

    if labels is None:
        nearest, costs = rows.map_rows(assign_block)
        return Assignment(nearest, costs, metric.convert_costs_to_distances(costs))
    labels[rows.zero_rows] = 0  # the core's Lloyd iterations do not distinguish these rows
    costs = compute_costs(rows, metric, centers, labels)
    return Assignment(labels, costs, metric.convert_costs_to_distances(costs))


def exclude_empty_rows(rows: RowSource, metric: DistanceMetric, labels: Labels) -> Labels:
    """Return `labels`, changed in place to -1 for the rows that have no value."""
    if metric.allows_missing:
        labels[rows.zero_rows] = -1
    return labels


def apply_weights(values: Floats, sample_weight: Floats | None) -> Floats:
    return values if sample_weight is None else values * sample_weight


def mask_weights(sample_weight: Floats | None, mask: Mask) -> Floats:
    """Return `sample_weight`, with 0 where `mask` is false."""
    return mask.astype(np.float64) if sample_weight is None else sample_weight * mask


def sum_by_cluster(labels: Labels, values: Floats | None, n_clusters: int) -> Floats:
    """Return each cluster's sum of `values`, or its row count if `values` is None."""
    return np.bincount(labels, values, n_clusters).astype(np.float64, copy=False)


def sum_by_column(rows: RowSource, labels: Labels, n_clusters: int, rescales: bool) -> Floats:
    """Return `compute_masked_totals` for all blocks."""
    totals = np.zeros((n_clusters, 2 * rows.n_features + 1))
    for span, block in rows.iter_blocks():
        totals += compute_masked_totals(block, labels[span], n_clusters, rescales)
    return totals


def divide_by_weights(totals: Floats, cluster_weights: Floats) -> Floats:
    """Return each cluster's mean, given its total. An empty cluster has 0."""
    if np.count_nonzero(cluster_weights) == len(cluster_weights):  # the fast path of small fits
        return totals / cluster_weights
    return totals / np.where(cluster_weights, cluster_weights, 1)


def compute_means(rows: RowBlock, labels: Labels, n_clusters: int) -> Floats:
    """Return each cluster's weighted mean in the dtype of `rows`, or 0 if it has no weight."""
    totals = np.zeros((n_clusters, rows.n_features + 1))
    accumulate_cluster_sums(rows, labels, totals, 1)
    sums, weights = totals[:, :-1], totals[:, -1:]
    weights[weights == 0] = 1
    sums /= weights
    return sums.astype(rows.dtype, order="C")


def group_rows(labels: Labels, n_clusters: int) -> list[Indices]:
    """Return the ascending row indices of each cluster."""
    # NumPy sorts integers of up to 16 bits by radix sort.
    order = labels.astype(np.min_scalar_type(n_clusters)).argsort(kind="stable")
    stops = np.bincount(labels, minlength=n_clusters).cumsum().tolist()
    return [order[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
