"""Local search after mini-batch training: move centers to natural clusters that have none.

Mini-batch updates are local, so they cannot reach a distant cluster that the seeds missed. Its rows
have a high cost, so sampling by cost finds them, as in LocalSearch++ (Lattanzi and Sohler 2019).
Several centers are added at once and as many removed, as in breathing k-means (Fritzke 2020).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import apply_weights
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import build_coreset
from ckmeans._algorithms.lloyd.loop import LloydOptions, evaluate_centers, run_to_convergence
from ckmeans._algorithms.results import Solution
from ckmeans._algorithms.sampling import sample_by_weight, sample_from_prefix_sums
from ckmeans._algorithms.search.operators import merge_clusters
from ckmeans._core.distances import compute_euclidean_distances
from ckmeans._core.lloyd import NativeLloyd
from ckmeans._core.training import compute_prefix_sums
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Labels


def _find_nearest(
    rows: RowBlock, centers: Floats, excluded_labels: Labels | None = None
) -> tuple[Labels, Floats]:
    """Return the index of each row's nearest center, and the squared distance from it."""
    labels = rows.assign_labels(centers, excluded_labels)
    squared_distances = np.empty(rows.n_samples)
    rows.compute_cluster_costs(centers, labels, squared_distances)
    return labels, squared_distances


def _compute_fractions(parts: Floats, totals: Floats) -> Floats:
    """Return `parts / totals`, clipped to [0, 1]. A total of 0 gives 1."""
    parts = np.maximum(parts, 0)
    return np.divide(parts, totals, out=np.ones(len(parts)), where=parts < totals)


def _compute_ward_costs(rows: RowBlock, centers: Floats, weights: Floats) -> tuple[Labels, Floats]:
    """Return each center's nearest neighbor, and the cost of merging their clusters."""
    indices = np.arange(len(centers), dtype=np.int32)
    neighbors, squared_distances = _find_nearest(rows.with_values(centers), centers, indices)
    fractions = _compute_fractions(weights[neighbors], weights + weights[neighbors])
    return neighbors, squared_distances * weights * fractions


def _estimate_removal_costs(
    rows: RowBlock, solution: Solution, squared_distances: Floats, rng: np.random.Generator
) -> Floats:
    """Estimate each center's removal cost, sorted. Mutual nearest neighbors count once.

    Ward's cost is accurate for separated clusters. Where clusters adjoin, the rows of a removed
    center spread over many neighbors for a fraction of that cost, which a sample estimates.
    """
    neighbors, costs = _compute_ward_costs(rows, solution.centers, solution.cluster_weights)
    sample = sample_by_weight(rows, _tuning.SWAP_MARGIN_SAMPLE_SIZE, rng)
    labels = solution.labels[sample]
    _, second_nearest = _find_nearest(rows.take_rows(sample, None), solution.centers, labels)
    cost_increases = second_nearest - squared_distances[sample]
    reassignment_costs = cost_increases * solution.cluster_weights[labels]
    reassignment_to_ward_ratio = _compute_fractions(reassignment_costs, costs[labels]).mean()
    indices = np.arange(len(costs))
    is_repeated_pair = (neighbors[neighbors] == indices) & (neighbors < indices)
    return np.sort(reassignment_to_ward_ratio * costs[~is_repeated_pair])


def _merge_to_k(rows: RowBlock, centers: Floats, context: FitContext) -> Floats:
    """Return the k centers that remain after one Lloyd iteration and the cheapest merges."""
    state = NativeLloyd(rows, centers, context.metric.is_spherical, skip_finalization=True)
    state.update_centers(recompute_sums=False)
    centers, labels = state.centers, state.labels
    weights, costs = state.compute_cluster_costs()
    del state
    # Scale each weight so that Ward's cost is at most that of reassigning the cluster's rows.
    _, reassigned_costs = _find_nearest(rows, centers, labels)
    if rows.sample_weight is not None:
        reassigned_costs *= rows.sample_weight
    # A center's utility is the cost increase from removing it.
    utilities = np.bincount(labels, reassigned_costs, len(centers)) - costs
    discounts = _compute_fractions(utilities, _compute_ward_costs(rows, centers, weights)[1])
    n_clusters = context.config.n_clusters
    return merge_clusters(rows, centers, weights * discounts, n_clusters, context.rng)


class _Candidates(NamedTuple):
    """Rows that could become centers, in descending order of gain."""

    centers: Floats
    gains: Floats  # the estimated cost reduction from adding each one
    multiplicities: Floats  # how many similar clusters each represents: 1 / P(sampled)


def _sample_candidates(
    rows: RowBlock,
    squared_distances: Floats,
    cumulative_costs: Floats,
    k: int,
    rng: np.random.Generator,
) -> _Candidates:
    """Sample candidates by cost, and estimate their gains from a second sample."""
    total_cost = cumulative_costs[-1]
    count = min(
        max(k // _tuning.SWAP_CENTERS_PER_CANDIDATE, _tuning.SWAP_MIN_CANDIDATES),
        _tuning.SWAP_MAX_CANDIDATES,
    )
    indices = rng.permutation(np.unique(sample_from_prefix_sums(cumulative_costs, count, rng)))
    # Drop a candidate that is nearer to an earlier one than to its center: they would share a gain.
    candidates = rows.take_rows(indices, None)
    distances = compute_euclidean_distances(candidates, candidates.values)
    is_covered = distances < np.sqrt(squared_distances[indices])
    indices = indices[~np.triu(is_covered, 1).any(axis=0)]
    centers = rows.to_dense(indices)

    sample_size = max(
        _tuning.SWAP_SAMPLES_PER_CENTER * count,
        min(_tuning.SWAP_SAMPLES_PER_CENTER * k, rows.n_samples // _tuning.SWAP_ROWS_PER_SAMPLE),
    )
    sample_indices = sample_from_prefix_sums(cumulative_costs, sample_size, rng)
    labels, new_squared_distances = _find_nearest(rows.take_rows(sample_indices, None), centers)
    old_squared_distances = squared_distances[sample_indices]
    # A candidate's own cost is known exactly, so it is excluded from the estimate.
    is_captured = sample_indices != indices[labels]
    is_captured &= new_squared_distances < old_squared_distances
    own_costs = squared_distances[indices] * (
        1 if rows.sample_weight is None else rows.sample_weight[indices]
    )
    # Importance sampling: rows are drawn by cost, so each counts by its relative cost reduction.
    reductions = 1 - new_squared_distances[is_captured] / old_squared_distances[is_captured]
    labels, cost_per_sample = labels[is_captured], total_cost / sample_size
    gains = own_costs + cost_per_sample * np.bincount(labels, reductions, len(indices))
    captured_costs = own_costs + cost_per_sample * np.bincount(labels, minlength=len(indices))
    multiplicities = np.clip(total_cost / count / captured_costs, 1, k)
    order = np.argsort(-gains, kind="stable")
    return _Candidates(centers[order], gains[order], multiplicities[order])


def _estimate_net_gain(candidates: _Candidates, removal_costs: Floats) -> float:
    """Estimate the cost reduction from all profitable swaps, sampled or not (Horvitz-Thompson)."""
    # Repeat each gain by its multiplicity; pair the i-th largest with the i-th cheapest removal.
    ranks = np.arange(len(removal_costs)) + 0.5
    gains = np.append(candidates.gains, 0)[candidates.multiplicities.cumsum().searchsorted(ranks)]
    return float(np.maximum(gains - removal_costs, 0).sum())


def _find_extra_centers(
    rows: RowBlock, solution: Solution, squared_distances: Floats, rng: np.random.Generator
) -> list[Floats]:
    """Return the candidates whose gain exceeds the paired removal cost: an array for each round.

    There are at most k in all. `squared_distances` is overwritten.
    """
    k = len(solution.centers)
    removal_costs = _estimate_removal_costs(rows, solution, squared_distances, rng)
    extra_centers: list[Floats] = []
    for _ in range(_tuning.SWAP_MAX_SAMPLING_ROUNDS):
        cumulative_costs = compute_prefix_sums(apply_weights(squared_distances, rows.sample_weight))
        total_cost = cumulative_costs[-1]
        if not 0 < total_cost < np.inf:
            break
        candidates = _sample_candidates(rows, squared_distances, cumulative_costs, k, rng)
        min_gain = (
            _tuning.SWAP_MIN_GAIN_TO_CONTINUE if extra_centers else _tuning.SWAP_MIN_GAIN_TO_START
        )
        if _estimate_net_gain(candidates, removal_costs) <= min_gain * total_cost:
            break
        gains = candidates.gains[: len(removal_costs)]
        swap_count = np.count_nonzero(gains > removal_costs[: len(gains)])
        extra_centers.append(candidates.centers[:swap_count])
        removal_costs = removal_costs[swap_count:]
        _, new_squared_distances = _find_nearest(rows, extra_centers[-1])
        np.minimum(squared_distances, new_squared_distances, out=squared_distances)
    return extra_centers


def swap_centers(
    rows: RowBlock,
    solution: Solution,
    squared_distances: Floats,
    coreset_size: int,
    context: FitContext,
) -> Solution:
    """Return `solution`, or one of lower cost on all rows if samples show that swaps gain enough.

    `squared_distances`, from each row to its center in `solution`, is overwritten. Centers are
    refined on a coreset if there are over MIN_CORESET_REDUCTION times `coreset_size` rows. The
    cycles use only the iterations that `solution` has left of `max_iter`.
    """
    if context.config.n_clusters > _tuning.SWAP_MAX_CLUSTERS:
        return solution
    rng, remaining_passes = context.rng, context.config.max_iter - solution.n_iter
    options = LloydOptions(
        max_iter=_tuning.SWAP_LLOYD_ITERATIONS,
        momentum_iterations=_tuning.SWAP_LLOYD_ITERATIONS,
    )
    for _ in range(min(_tuning.SWAP_MAX_CYCLES, remaining_passes // (options.max_iter + 1))):
        if not (solution.cost > 0 and solution.cluster_weights.all()):
            break
        extra_centers = _find_extra_centers(rows, solution, squared_distances, rng)
        if not extra_centers:
            break
        sample = rows
        if rows.n_samples > _tuning.MIN_CORESET_REDUCTION * coreset_size:
            sample = build_coreset(rows, solution.centers, solution.labels, coreset_size, rng)[0]
        centers = _merge_to_k(sample, np.concatenate([solution.centers, *extra_centers]), context)
        result = run_to_convergence(sample, centers, context, options, tolerance=0)
        if sample is rows:
            rows.compute_cluster_costs(result.centers, result.labels, squared_distances)
        else:
            result = evaluate_centers(rows, result.centers, solution.n_iter, squared_distances)
        if result.cost >= solution.cost:
            break
        solution = replace(result, n_iter=solution.n_iter)
        context.report_solution("swaps", solution)
    return solution
