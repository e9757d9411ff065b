"""Coresets by sensitivity sampling: a few weighted rows that approximate the cost of all rows."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.sampling import run_greedy_plusplus, sample_by_weight
from ckmeans._core.training import sample_coreset
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats, Indices, Labels

_MIN_DIVISOR = 1e-290  # keeps a quotient finite for an empty cluster or a cost of 0

type Coreset = tuple[RowBlock, Indices]  # the weighted rows, and their indices in the source


def build_coreset(
    rows: RowSource, centers: Floats, labels: Labels, size: int, rng: np.random.Generator
) -> Coreset:
    """Return about `size` rows, given any approximate clustering of `rows`."""
    squared_distances = np.empty(rows.n_samples)
    weights, costs = rows.compute_cluster_costs(centers, labels, squared_distances)
    # A third of the samples go by weight, a third evenly to the clusters and a third by squared
    # distance, so that neither small clusters nor distant rows are missed (Bachem et al. 2018).
    equal_terms = 1 / np.maximum(len(weights) * weights, _MIN_DIVISOR)
    cluster_terms = size / 3 * (1 / weights.sum() + equal_terms)
    cost_factor = size / 3 / max(costs.sum(), _MIN_DIVISOR)
    offsets = rng.random(
        (_tuning.count_coreset_parts(rows.n_samples, size, len(centers)), len(centers))
    )
    indices, coreset_weights = sample_coreset(
        rows.sample_weight,
        labels,
        squared_distances,
        cluster_terms,
        cost_factor,
        offsets,
        rows.thread_pool,
    )
    return rows.take_rows(indices, coreset_weights), indices


def build_coreset_from_seeds(
    rows: RowSource, seed_count: int, size: int, rng: np.random.Generator
) -> Coreset:
    """Return `build_coreset` for `seed_count` centers that k-means++ chooses from a sample."""
    sample_size = _tuning.get_coreset_seeding_sample_size(seed_count)
    sample = rows.take_rows(sample_by_weight(rows, sample_size, rng), None).to_complete()
    centers = sample.to_dense(run_greedy_plusplus(sample, seed_count, rng))
    return build_coreset(rows, centers, rows.assign_labels(centers), size, rng)


def load_coreset(
    rows: RowSource, n_clusters: int, size: int, rng: np.random.Generator
) -> tuple[RowBlock, Indices | None]:
    """Return a coreset of about `size` rows; or all rows, with no indices, if they are few."""
    if not rows.is_in_memory:  # the coreset must be small beside memory, and beside the rows
        row_bytes = rows.n_features * rows.dtype.itemsize
        size = min(size, _tuning.get_disk_coreset_size(n_clusters, row_bytes, rows.n_samples))
    if rows.n_samples > _tuning.MIN_CORESET_REDUCTION * size:
        return build_coreset_from_seeds(rows, min(n_clusters, _tuning.MAX_CORESET_SEEDS), size, rng)
    if isinstance(rows, RowBlock):
        return rows, None
    return rows.take_rows(np.arange(rows.n_samples), rows.sample_weight), None
