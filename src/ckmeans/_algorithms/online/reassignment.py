"""Reassignment of starved centers in `partial_fit`, as a merge followed by a split.

A center that was seeded on an outlier, or on one row in many dimensions, receives no more rows. A
cluster is starved if its weight is under STARVED_WEIGHT_FRACTION of the mean, as with the
`reassignment_ratio` of scikit-learn. As in ISODATA (Ball and Hall 1965), it is merged into the
nearest cluster, and its center then splits a cluster of high cost. Both steps keep the total weight
and the weighted sum of the means. They are taken only if the estimated gain exceeds the merge cost.
"""

import math
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import sum_by_cluster
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats, Indices, Labels

_SPLIT_GAIN = 2 / math.pi  # the fraction of a normal variance that splitting at the mean removes


class ClusterMoments(NamedTuple):
    """The clusters of all previous rows, as `DistanceMetric` embeds them. Updated in place."""

    means: Floats
    weights: Floats
    variances: Floats  # the mean squared Euclidean distance from the mean


def is_reassignment_due(weights: Floats, batch_weight: float) -> bool:
    """Return whether to call `reassign_starved_centers` before this batch.

    A cluster must be starved, and the batch must take the total weight past a power of
    STARVATION_CHECK_GROWTH. So the cost per row tends to zero.
    """
    total = float(weights.sum())
    if not 0 < total <= total + batch_weight < math.inf:
        return False
    before = math.floor(math.log(total, _tuning.STARVATION_CHECK_GROWTH))
    after = math.floor(math.log(total + batch_weight, _tuning.STARVATION_CHECK_GROWTH))
    min_weight = _tuning.STARVED_WEIGHT_FRACTION * total / len(weights)
    return after > before and float(weights.min()) < min_weight


def _compute_squared_norms(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def _gather_residuals(rows: RowSource, labels: Labels, means: Floats, clusters: Indices) -> Floats:
    """Return up to AXIS_PROBE_ROWS rows of each of `clusters`, minus its mean.

    The shape is (cluster, row, feature). Clusters with fewer rows are padded with zero vectors.
    """
    output_indices = np.full(len(means), len(clusters), np.int32)  # of each label in `clusters`
    output_indices[clusters] = np.arange(len(clusters))
    row_clusters = output_indices[labels]
    if rows.sample_weight is not None:
        row_clusters[rows.sample_weight == 0] = len(clusters)
    indices = np.flatnonzero(row_clusters < len(clusters))
    indices = indices[row_clusters[indices].argsort(kind="stable")]
    positions = np.arange(len(indices)) - row_clusters[indices].searchsorted(row_clusters[indices])
    indices, positions = (
        array[positions < _tuning.AXIS_PROBE_ROWS] for array in (indices, positions)
    )
    residuals = np.zeros((len(clusters), positions.max(initial=0) + 1, rows.n_features))
    if len(indices):
        residuals[row_clusters[indices], positions] = (
            rows.to_dense(indices) - means[labels[indices]]
        )
    return residuals


def _estimate_principal_axes(residuals: Floats) -> tuple[Floats, Floats]:
    """Return each cluster's principal axis, unnormalized or zero, by power iteration.

    Also return a low estimate of the fraction of its variance along that axis, at least 1 / d.
    """
    gram = np.einsum("cik,cjk->cij", residuals, residuals)
    traces = np.einsum("cii->c", gram)
    gram /= np.where(traces, traces, 1)[:, None, None]
    diagonals = np.einsum("cii->ci", gram)
    coefficients = gram[np.arange(len(gram)), diagonals.argmax(axis=1)]
    for _ in range(_tuning.AXIS_POWER_ITERATIONS - 1):
        coefficients = np.einsum("cij,cj->ci", gram, coefficients)
    # For independent rows E[(x.y)^2] = trace(C^2), and trace(C^2) / trace(C)^2 is at most the
    # fraction along the principal axis. Omitting the diagonal also shrinks it where rows are few.
    fractions = np.einsum("cij,cij->c", gram, gram) - _compute_squared_norms(diagonals)
    axes = np.einsum("ci,cik->ck", coefficients, residuals)
    return axes, np.maximum(fractions, 1 / residuals.shape[2])


def _merge_clusters(clusters: ClusterMoments, sources: Indices, targets: Indices) -> None:
    """Add each source to its target. Several sources may share a target."""
    means, weights, variances = clusters
    np.add.at(weights, targets, weights[sources])
    fractions, offsets = weights[sources] / weights[targets], means[sources] - means[targets]
    excess_variances = variances[sources] + _compute_squared_norms(offsets) - variances[targets]
    np.add.at(variances, targets, fractions * excess_variances)
    previous_means = means[targets]
    np.add.at(means, targets, fractions[:, None] * offsets)
    variances[targets] -= _compute_squared_norms(means[targets] - previous_means)
    np.maximum(variances, 0, out=variances)


def _split_clusters(
    clusters: ClusterMoments, parents: Indices, children: Indices, offsets: Floats
) -> None:
    means, weights, variances = clusters
    means[children] = means[parents] + offsets
    means[parents] -= offsets
    weights[parents] = weights[children] = weights[parents] / 2
    remaining_variances = np.maximum(variances[parents] - _compute_squared_norms(offsets), 0)
    variances[parents] = variances[children] = remaining_variances


def reassign_starved_centers(clusters: ClusterMoments, rows: RowSource, labels: Labels) -> Indices:
    """Reassign starved centers, given the next batch's labels. Return the changed clusters."""
    means, weights, variances = clusters
    new_weights = weights + sum_by_cluster(labels, rows.sample_weight, len(means))
    is_starved = new_weights < _tuning.STARVED_WEIGHT_FRACTION * new_weights.mean()
    starved = np.flatnonzero(is_starved & (weights > 0))
    others = np.flatnonzero(~is_starved & (weights > 0))
    count = min(len(starved), len(others), math.ceil(_tuning.MAX_REASSIGNED_FRACTION * len(means)))
    if not count:
        return starved[:0]

    starved_means = RowBlock(means[starved], None, rows.thread_pool)
    nearest, squared_distances = starved_means.assign_labels(means[others]), np.empty(len(starved))
    starved_means.compute_cluster_costs(means[others], nearest, squared_distances)
    # This bounds Ward's cost from above, and is near it because a starved cluster is light.
    merge_costs = new_weights[starved] * squared_distances
    cheapest = merge_costs.argsort(kind="stable")[:count]
    reassigned, targets = starved[cheapest], others[nearest[cheapest]]
    parents = others[(-new_weights[others] * variances[others]).argsort(kind="stable")[:count]]

    axes, fractions = _estimate_principal_axes(_gather_residuals(rows, labels, means, parents))
    removed_variances = _SPLIT_GAIN * fractions * variances[parents]
    # The second term is a heuristic. A center on any one row of the parent would save about the
    # parent's variance, so a starved center that saves less per row has only overfitted its rows.
    gains = new_weights[parents] * removed_variances + new_weights[reassigned] * variances[parents]
    # Where the batch gives no axis, split along the direction to the starved mean.
    axes = np.where(axes.any(axis=1, keepdims=True), axes, means[reassigned] - means[parents])
    squared_norms = _compute_squared_norms(axes)
    accepted = np.flatnonzero((gains > merge_costs[cheapest]) & (squared_norms > 0))
    reassigned, targets, parents = reassigned[accepted], targets[accepted], parents[accepted]
    scales = np.sqrt(removed_variances[accepted]) / np.sqrt(squared_norms[accepted])
    _merge_clusters(clusters, reassigned, targets)
    _split_clusters(clusters, parents, reassigned, axes[accepted] * scales[:, None])
    return np.concatenate([reassigned, targets, parents])
