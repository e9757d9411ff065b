"""The initial centers: k-means++, random rows and farthest-first traversal, for every metric."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import apply_weights, compute_costs_to_point
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import build_coreset_from_seeds, load_coreset
from ckmeans._algorithms.sampling import (
    pad_indices,
    run_greedy_plusplus,
    sample_by_weight,
    sample_proportionally,
    sample_without_replacement,
)
from ckmeans._core.training import SeedingState, get_trial_count
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, Indices

SEEDING_METHODS = ("k-means++", "random", "farthest")


def select_plusplus(rows: RowSource, n_clusters: int, rng: np.random.Generator) -> Indices:
    """Return the row indices of greedy k-means++. It runs on a coreset if the rows are many."""
    if isinstance(rows, RowBlock):
        return _select_plusplus_in_memory(rows, n_clusters, rng)
    size = _tuning.get_small_coreset_size(n_clusters)
    coreset, coreset_indices = load_coreset(rows, n_clusters, size, rng)
    indices = _select_plusplus_in_memory(coreset, min(n_clusters, coreset.n_samples), rng)
    indices = indices if coreset_indices is None else coreset_indices[indices]
    if len(indices) < n_clusters:  # a few rows have nearly all of the weight
        others = np.setdiff1d(sample_without_replacement(rows, n_clusters, rng), indices)
        indices = np.concatenate([indices, others[: n_clusters - len(indices)]])
    return indices


def _select_plusplus_in_memory(rows: RowBlock, k: int, rng: np.random.Generator) -> Indices:
    rows, size = rows.to_complete(), _tuning.get_seeding_coreset_size(k)
    if rows.n_samples < _tuning.get_seeding_coreset_min_rows(k, size, rows.size / rows.n_samples):
        return run_greedy_plusplus(rows, k, rng)
    seed_count = -(-k // _tuning.CLUSTERS_PER_CORESET_SEED)
    coreset, coreset_indices = build_coreset_from_seeds(rows, seed_count, size, rng)
    indices = coreset_indices[run_greedy_plusplus(coreset, k, rng)]
    return indices if len(set(indices.tolist())) == k else run_greedy_plusplus(rows, k, rng)


def _select_farthest(rows: RowBlock, k: int, rng: np.random.Generator) -> Indices:
    """Return a random row, then repeatedly the row farthest from those before (Gonzalez 1985).

    A row's distance only decreases. So one pass lists the farthest rows as candidates, and they
    serve until their distances have fallen to the threshold that the other rows are below.
    """
    max_candidates = _tuning.MAX_FARTHEST_CANDIDATES
    state = SeedingState(rows, min(k, max_candidates))
    batches = [sample_by_weight(rows, 1, rng)]
    center_count = 1
    while center_count < k:
        state.add_centers(batches[-1])
        distances = state.min_squared_distances
        if rows.sample_weight is not None:
            distances = distances * (rows.sample_weight > 0)
        threshold = 0
        if rows.n_samples > _tuning.FARTHEST_CANDIDATE_MIN_ROWS:
            threshold = np.partition(distances, -max_candidates)[-max_candidates]
        candidates = np.union1d(np.flatnonzero(distances > threshold), distances.argmax())
        candidate_state = SeedingState(rows.take_rows(candidates, None), 1)
        distances = distances[candidates]
        selected: list[np.intp] = []
        while center_count + len(selected) < k and len(selected) < max_candidates:
            farthest = distances.argmax()
            if distances[farthest] == 0 or (selected and distances[farthest] <= threshold):
                break
            selected.append(farthest)
            candidate_state.add_centers(np.array([farthest]))
            np.minimum(distances, candidate_state.min_squared_distances, out=distances)
        if not selected:
            break
        batches.append(candidates[selected])
        center_count += len(selected)
    return pad_indices(batches, k, rows.n_samples)


def _select_plusplus_generic(
    rows: RowBlock, metric: DistanceMetric, k: int, rng: np.random.Generator
) -> Indices:
    """Return the rows of greedy k-means++, sampled in proportion to the metric's cost."""
    indices = np.repeat(sample_by_weight(rows, 1, rng), k)
    min_costs = compute_costs_to_point(rows, metric, rows.to_dense(indices[:1]))
    for j in range(1, k):
        weighted_costs = apply_weights(min_costs, rows.sample_weight)
        candidates = sample_proportionally(weighted_costs, get_trial_count(k), rng)
        distances = metric.compute_pairwise_distances(rows, rows.to_dense(candidates))
        # A row with no value is at distance NaN, which `fmin` ignores.
        new_costs = np.fmin(metric.convert_distances_to_costs(distances).T, min_costs, order="C")
        best = apply_weights(new_costs, rows.sample_weight).sum(axis=1).argmin()
        indices[j], min_costs = candidates[best], new_costs[best]
    return indices


def _select_farthest_generic(
    rows: RowSource, metric: DistanceMetric, k: int, rng: np.random.Generator
) -> Indices:
    indices = np.repeat(sample_by_weight(rows, 1, rng), k)
    weights = rows.sample_weight
    min_costs = np.full(rows.n_samples, np.inf) if weights is None else np.where(weights, np.inf, 0)
    for j in range(1, k):
        costs = compute_costs_to_point(rows, metric, rows.to_dense(indices[j - 1 : j]))
        indices[j] = np.minimum(min_costs, costs, out=min_costs).argmax()
    return indices


def _select_seeds(rows: RowSource, context: FitContext) -> Indices:
    """Return the row indices of the initial centers.

    The plan passes rows in memory, except for random rows and the generic farthest-first.
    """
    metric, rng = context.metric, context.rng
    method, k = context.config.init.method, context.config.n_clusters
    if method == "random":
        return sample_without_replacement(rows, k, rng)
    if method == "farthest" and not metric.is_squared_euclidean:
        return _select_farthest_generic(rows, metric, k, rng)
    assert isinstance(rows, RowBlock)
    if method == "farthest":
        return _select_farthest(rows, k, rng)
    if metric.is_squared_euclidean:
        return select_plusplus(rows, k, rng)
    return _select_plusplus_generic(rows, metric, k, rng)


def initialize_centers(rows: RowSource, context: FitContext) -> Floats:
    """Return the embedded centers that `init` asks for."""
    if context.config.init.get_centers is not None:
        return context.config.init.get_centers()
    centers = rows.to_dense(_select_seeds(rows, context))
    if context.metric.is_spherical:  # zero rows become seeds if there are fewer than k directions
        has_direction = centers.any(axis=1)
        centers[~has_direction] = centers[has_direction.argmax()]
    return centers
