"""The operators of a Euclidean search: split clusters, and merge them by Ward's criterion."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import apply_weights
from ckmeans._algorithms.sampling import sample_proportionally
from ckmeans._core.distances import compute_euclidean_distances
from ckmeans._core.training import apply_merges, find_ward_merges
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats, Indices, Labels


def split_clusters(
    rows: RowSource, centers: Floats, labels: Labels, count: int, rng: np.random.Generator
) -> Floats:
    """Return `centers` and `count` more, each a step from a center toward a row sampled by cost."""
    costs = np.empty(rows.n_samples)
    rows.compute_cluster_costs(centers, labels, costs)
    indices = sample_proportionally(apply_weights(costs, rows.sample_weight), count, rng)
    parents = centers.take(labels[indices], axis=0).astype(np.float64, copy=False)
    steps = rng.random((count, 1)) / rows.n_features**_tuning.SPLIT_STEP_EXPONENT
    children = rows.to_dense(indices) - parents
    children *= steps
    children += parents
    return np.concatenate([centers, children], dtype=rows.dtype)


def _compute_center_distances(rows: RowBlock, centers: Floats, others: Floats) -> Floats:
    """In float64, since they may overflow float32."""
    points = RowBlock(centers.astype(np.float64, copy=False), None, rows.thread_pool)
    return compute_euclidean_distances(points, others.astype(np.float64, copy=False))


def bisect_centers(
    rows: RowBlock, centers: Floats, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Return the two halves of `centers`, between two random ones."""
    pivots = centers[rng.choice(len(centers), 2, replace=False)]
    distances = _compute_center_distances(rows, centers, pivots)
    order = (distances[:, 0] - distances[:, 1]).argsort(kind="stable")
    return order[: (len(order) + 1) // 2], order[(len(order) + 1) // 2 :]


def rank_merges(
    rows: RowBlock, centers: Floats, weights: Floats, count: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return the pairs of clusters and the costs of the `count` cheapest merges, in order."""
    if len(centers) <= _tuning.get_max_merge_centers(rows.n_samples):
        distances = _compute_center_distances(rows, centers, centers)
        return find_ward_merges(distances, weights, min(count, len(centers) - 1))
    pairs, costs = [], []
    for half in bisect_centers(rows, centers, rng):  # until their distance matrix is small
        half_pairs, half_costs = rank_merges(rows, centers[half], weights[half], count, rng)
        pairs.append(half[half_pairs])
        costs.append(half_costs)
    cheapest = np.concatenate(costs).argsort(kind="stable")[:count]
    return np.concatenate(pairs)[cheapest], np.concatenate(costs)[cheapest]


def merge_clusters(
    rows: RowBlock, centers: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator
) -> Floats:
    """Return the `n_clusters` centers left by the cheapest merges. It may overwrite `centers`."""
    centers, targets = centers.astype(np.float64, copy=False), [n_clusters]
    if len(centers) > _tuning.get_max_merge_centers(rows.n_samples):
        # A bisection separates some close pairs, so the last merges use a second one.
        targets.insert(0, n_clusters + (len(centers) - n_clusters) // _tuning.LAST_MERGE_DIVISOR)
    for target in targets:
        pairs, _ = rank_merges(rows, centers, weights, len(centers) - target, rng)
        centers, weights = apply_merges(centers, weights, pairs)
    return centers.astype(rows.dtype, copy=False)
