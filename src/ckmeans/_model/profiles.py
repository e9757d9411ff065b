"""What sets each cluster apart: its center's deviation in each column, and its typical rows."""

import math
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import compute_costs, group_rows, open_embedded_rows
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import translate_range_errors
from ckmeans._model.fitted import FittedModel
from ckmeans._model.predict import predict_labels
from ckmeans._types import Floats, Indices, Labels

_TYPICAL_ROW_COUNT = 3


class Profiles(NamedTuple):
    deviations: Floats  # of each center from the mean of all, in standard deviations of the column
    typical_rows: Indices | None


def _get_cluster_means(model: FittedModel) -> Floats:
    """Return the centers as float64. The mean of unit rows is shorter than their cosine center."""
    centers, lengths = model.clusters.centers.astype(np.float64), model.clusters.resultant_lengths
    is_shortened = model.metric.has_quadratic_distance and lengths is not None
    return centers * np.asarray(lengths)[:, None] if is_shortened else centers


def _estimate_variances(model: FittedModel) -> Floats:
    """Return each cluster's variance in one column, if it were the same in all columns."""
    metric, radii, d = model.metric, model.clusters.rms_radii, model.clusters.centers.shape[1]
    if metric.is_spherical:
        squared_unit = 1 if metric.has_quadratic_distance else math.degrees(1) ** 2
        return np.asarray(metric.convert_distances_to_costs(radii) * (squared_unit / d))
    return np.asarray(np.square(radii) / (d * d if metric.name == "manhattan" else d))


def _sum_squared_residuals(block: RowBlock, means: Floats, labels: Labels) -> Floats:
    """Return each column's sum and number of values, over the rows that are in a cluster."""
    k, d = means.shape
    totals = np.zeros((2, d))
    if block.indices is not None and block.indptr is not None:
        value_labels = labels.repeat(np.diff(block.indptr))
        is_kept = value_labels >= 0
        values, columns = block.values[is_kept], block.indices[is_kept]
        # First as if all values were 0, then with the correction for each stored one.
        corrections = values * (values - 2 * means[value_labels[is_kept], columns])
        sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
        totals[0] = np.maximum(sizes @ np.square(means) + np.bincount(columns, corrections, d), 0)
        totals[1] = sizes.sum()
        return totals
    for span in iter_spans(block.n_samples, 1 + _tuning.CACHE_BLOCK_VALUES // d):
        is_kept = labels[span] >= 0
        residuals = block.values[span][is_kept] - means[labels[span][is_kept]]
        squares = np.square(residuals)
        totals += np.nansum(squares, axis=0), np.count_nonzero(~np.isnan(squares), axis=0)
    return totals


def _compute_variances(rows: RowSource, means: Floats, labels: Labels) -> Floats:
    """Return each column's mean squared difference between the rows and their cluster's mean."""
    totals = np.zeros((2, rows.n_features))
    for span, block in rows.iter_blocks():
        totals += _sum_squared_residuals(block, means, labels[span])
    sums, counts = totals
    variances: Floats = sums / counts.clip(1)
    return variances


def _find_typical_rows(labels: Labels, costs: Floats, n_clusters: int) -> Indices:
    """Return each cluster's rows of least cost, in ascending order of it, padded with -1."""
    typical_rows = np.full((n_clusters, _TYPICAL_ROW_COUNT), -1)
    for output, group in zip(typical_rows, group_rows(labels + 1, n_clusters + 1)[1:], strict=True):
        group_costs = costs[group]
        for rank in range(min(_TYPICAL_ROW_COUNT, len(group))):
            position = group_costs.argmin()
            output[rank], group_costs[position] = group[position], np.inf
    return typical_rows


def compute_profiles(
    model: FittedModel, source: RandomAccessSource | None, n_threads: int | None
) -> Profiles:
    """A column's variance is that between the clusters plus that within, which `source` gives."""
    metric, means, weights = model.metric, _get_cluster_means(model), model.clusters.weights
    fractions = weights / (weights.sum() or 1)
    if source is None:
        within_variances, typical_rows = fractions @ _estimate_variances(model), None
    else:
        thread_pool = create_thread_pool(
            n_threads, _tuning.estimate_pass_work(source.size, len(means))
        )
        rows = open_embedded_rows(source, metric, None, thread_pool, source.compute_dtype)
        centers = metric.embed_centers(model.clusters.centers)
        labels = predict_labels(model, source, n_threads)
        with translate_range_errors(rows):
            costs = compute_costs(rows, metric, centers, np.maximum(labels, 0))
        labels[rows.zero_rows] = -1
        typical_rows = _find_typical_rows(labels, costs, len(means))
        if metric.needs_embedding and not metric.has_quadratic_distance:  # it changes the columns
            rows = source.open_rows(None, thread_pool, source.compute_dtype)
        within_variances = _compute_variances(rows, means, labels)
    differences = means - means[weights.argmax()]  # exactly 0 in a constant column
    differences -= fractions @ differences
    scales = np.sqrt(fractions @ np.square(differences) + within_variances)
    # A constant column's means may differ by rounding, which is no deviation.
    is_varying = scales > 8 * np.finfo(model.clusters.centers.dtype).eps * np.abs(means).max(axis=0)
    return Profiles(differences / np.where(is_varying, scales, np.inf), typical_rows)
