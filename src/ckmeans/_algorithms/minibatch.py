"""`effort="quick"`: mini-batch k-means with decaying weights, for large k.

The centers move after every mini-batch, and that noise keeps them out of poor local minima. The
decay weakens over time, so they end near the means of their rows (Bessa et al. 2026, "e-means").
"""

import math

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitConfig, FitContext
from ckmeans._algorithms.coreset import build_coreset_from_seeds
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.lloyd.loop import LloydOptions, evaluate_centers, run_to_convergence
from ckmeans._algorithms.neighbors import Tiling, arrange_in_tiles, find_neighbor_tiles
from ckmeans._algorithms.reduction import Reduction, merge_duplicates, sort_spatially
from ckmeans._algorithms.results import Solution
from ckmeans._algorithms.sampling import sample_by_weight, sample_without_replacement
from ckmeans._algorithms.search.swaps import swap_centers
from ckmeans._algorithms.tree import seed_by_tree
from ckmeans._core.data import find_unique_rows
from ckmeans._core.training import MINIBATCH_MAX_CLUSTERS, MINIBATCH_MAX_FEATURES, MiniBatchState
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Labels


def prefers_minibatch(rows: RowBlock, config: FitConfig) -> bool:
    """Return whether mini-batches are supported, and faster than a few of Lloyd's iterations.

    Their noise would erase a warm start, so given centers rule them out.
    """
    k = config.n_clusters
    is_supported = 1 < k <= MINIBATCH_MAX_CLUSTERS and rows.n_features <= MINIBATCH_MAX_FEATURES
    is_large = _tuning.is_large_for_minibatch(rows.n_samples, rows.size, k)
    return is_supported and is_large and not (rows.is_sparse or config.init.method == "array")


def _get_coreset_size(rows: RowBlock, k: int) -> int:
    return _tuning.get_minibatch_coreset_size(rows.n_samples, rows.n_features, k, rows.low_memory)


def _count_lloyd_passes(config: FitConfig) -> int:
    return config.n_init * min(config.max_iter, _tuning.QUICK_LLOYD_MAX_ITER)


def reduce_duplicates(rows: RowBlock, context: FitContext) -> Reduction | None:
    k, pass_count = context.config.n_clusters, _count_lloyd_passes(context.config)
    if not prefers_minibatch(rows, context.config):
        return merge_duplicates(rows, k, pass_count)
    # Training costs enough to justify a probe of any size.
    return merge_duplicates(
        rows, k, pass_count, max_probe_fraction=1, max_low_memory_rows=_get_coreset_size(rows, k)
    )


def reduce_by_sorting(rows: RowBlock, context: FitContext) -> Reduction | None:
    """Sort the rows only for Lloyd's algorithm. Mini-batches do not use bounding boxes."""
    k, pass_count = context.config.n_clusters, _count_lloyd_passes(context.config)
    return None if prefers_minibatch(rows, context.config) else sort_spatially(rows, k, pass_count)


def _reassign_centers(state: MiniBatchState, rows: RowBlock, rng: np.random.Generator) -> None:
    """Move the centers of least utility into the clusters of highest cost."""
    centers, costs, utilities = state.centers, state.costs, state.utilities
    order = utilities.argsort(kind="stable")
    max_count = 1 + len(centers) // _tuning.CLUSTERS_PER_REASSIGNMENT
    candidates, parents = order[:max_count], costs.argsort(kind="stable")[: -max_count - 1 : -1]
    median_limit = _tuning.MAX_UTILITY_OF_MEDIAN * float(utilities[order[len(centers) // 2]])
    cost_limits = _tuning.MAX_UTILITY_OF_COST * costs[parents]
    max_utilities = np.minimum(median_limit, cost_limits)
    candidates = candidates[utilities[candidates] < max_utilities]
    # Two adjacent centers can both have low utility because each covers the other's rows.
    # Drop a candidate if its nearest neighbor precedes it in `candidates`.
    if len(candidates) > 1:
        nearest_neighbors = rows.with_values(centers[candidates]).assign_labels(
            centers, excluded_labels=candidates.astype(np.int32)
        )
        ranks = np.full(len(centers), len(candidates))
        ranks[candidates] = np.arange(len(candidates))
        candidates = candidates[ranks[nearest_neighbors] > ranks[candidates]]
    if len(candidates):
        parents = parents[: len(candidates)]
        targets = rows.to_dense(rng.integers(rows.n_samples, size=len(candidates)))
        steps = _tuning.REASSIGNMENT_STEP * (targets - centers[parents])
        state.split_clusters(parents, candidates, centers[parents] + steps)


def _initialize_cheaply(rows: RowBlock, context: FitContext) -> Floats:
    """Return `initialize_centers`, except that k-means++ on all rows would outlast the training."""
    k, rng = context.config.n_clusters, context.rng
    if context.config.init.method != "k-means++":
        return initialize_centers(rows, context)
    if rows.n_samples < _tuning.QUICK_PLUSPLUS_MIN_CLUSTER_SIZE * k:
        return rows.to_dense(sample_without_replacement(rows, k, rng))
    indices = sample_by_weight(rows, _tuning.QUICK_PLUSPLUS_ROWS_PER_CLUSTER * k, rng)
    return initialize_centers(rows.take_rows(indices, None), context)


def _select_distinct_seeds(rows: RowBlock, context: FitContext) -> Floats | None:
    """Return seeds whose duplicates are replaced by random rows, or None if too few rows differ.

    Only one of several equal centers is ever assigned rows, and each of the others would cost a
    pass over all rows to relocate.
    """
    k, rng, seeds = context.config.n_clusters, context.rng, _initialize_cheaply(rows, context)
    if not context.config.init.is_seeding:
        return seeds
    for round_index in range(_tuning.MAX_RESEEDING_ROUNDS + 1):
        if round_index:
            indices = sample_by_weight(rows, min(k << round_index, rows.n_samples), rng)
            seeds = np.concatenate([seeds, rows.to_dense(rng.permutation(indices))])
        result = find_unique_rows(seeds + 0.0, len(seeds), rows.thread_pool)  # -0.0 + 0.0 is 0.0
        assert result is not None
        seeds = result[0]
        if len(seeds) >= k:
            return seeds[:k]
    return None


def _split_heavy_rows(rows: RowBlock) -> RowBlock:
    """Return `rows` with each row of a very large weight replaced by several lighter copies.

    Training treats a mean that one row dominates as noisy, and its correction for that noise would
    assign most rows to that center. The mean of many duplicates has no such noise.
    """
    weights = rows.sample_weight
    if weights is None:
        return rows
    counts = np.maximum(weights // (_tuning.HEAVY_ROW_WEIGHT * weights.mean()), 1).astype(np.intp)
    if counts.max() == 1:
        return rows
    indices = np.arange(rows.n_samples).repeat(counts)
    return rows.take_rows(indices, (weights / counts).repeat(counts))


def _needs_axes(rows: RowBlock, centers: Floats, rng: np.random.Generator) -> bool:
    """Return whether int8 errors in whole rows would be a notable part of a sample's cost."""
    sample = rows.take_rows(sample_by_weight(rows, _tuning.AXES_PROBE_ROWS, rng), None)
    cost = sample.compute_cluster_costs(centers, sample.assign_labels(centers))[1].sum()
    error = MiniBatchState(sample, centers[:1], 1, False, rng, uses_axes=False).quantization_error
    return bool(error > _tuning.MAX_ERROR_WITHOUT_AXES * cost)


def _train_centers(
    rows: RowBlock, centers: Floats, tiling: Tiling | None, pass_count: int, context: FitContext
) -> MiniBatchState | None:
    """Return the trained state, or None if some row is out of range for quantization.

    A full search lists candidate centers for each row, and the passes up to the next one search
    only those. With a `tiling`, a full search visits only some tiles, and centers are not
    reassigned, since that would take them away from their tile.
    """
    rng, cluster_size = context.rng, rows.n_samples // len(centers)
    batch_count = _tuning.get_minibatch_count(cluster_size)
    is_spherical, row_tiles = context.metric.is_spherical, tiling.row_tiles if tiling else None
    uses_axes = tiling is not None or _needs_axes(rows, centers, rng)
    state = MiniBatchState(rows, centers, batch_count, is_spherical, rng, row_tiles, uses_axes)
    if not math.isfinite(state.quantization_error):
        return None
    step_count, full_passes = pass_count * batch_count, _tuning.get_full_search_passes(pass_count)
    weight_decays = _tuning.get_weight_decays(step_count, batch_count, cluster_size)
    for step in range(step_count):
        pass_index, batch = divmod(step, batch_count)
        is_full_search = pass_index in full_passes
        if tiling and is_full_search and batch == 0:
            is_wide = pass_index > 0  # at first the centers converge near their seeds
            state.set_neighbor_tiles(find_neighbor_tiles(rows, state.centers, tiling, is_wide, rng))
        bias_correction = _tuning.get_bias_correction(step, step_count)
        state.run_step(batch, is_full_search, weight_decays[step], bias_correction)
        # A reassigned center needs one whole full-search pass to enter the candidate lists.
        has_time = _tuning.FIRST_REASSIGNMENT_STEP <= step < full_passes[-1] * batch_count
        if is_full_search and has_time and step % 2 == 0 and not tiling:
            _reassign_centers(state, rows, rng)
        context.report_step("mini-batch", step + 1, state.estimate_cost)
    return state


def _select_tree_seeds(rows: RowBlock, context: FitContext) -> tuple[Floats, Labels] | None:
    """Return `seed_by_tree` for nodes from mini-batches, which keep them of similar sizes.

    With many columns, Lloyd's algorithm would put most rows into one central node.
    """
    k, rng = context.config.n_clusters, context.rng
    node_count = math.isqrt(k)
    size = min(rows.n_samples, _tuning.get_tree_sample_size(node_count))
    sample = rows.take_rows(sample_by_weight(rows, size, rng), None)
    centers = sample.to_dense(sample_without_replacement(sample, node_count, rng))
    quiet_context = context.with_config(progress=None)
    if state := _train_centers(sample, centers, None, _tuning.TREE_PASSES, quiet_context):
        centers = state.centers.astype(rows.dtype)
    return seed_by_tree(rows, centers, k, rng)


def _select_seeds(
    rows: RowBlock, coreset: RowBlock, context: FitContext
) -> tuple[Floats | None, Tiling | None]:
    """Return the initial centers for `coreset`, and their tiling if they are many."""
    config = context.config
    if config.init.method == "k-means++" and _tuning.prefers_tree(
        rows.n_samples, config.n_clusters
    ):
        centers, labels = _select_tree_seeds(coreset, context) or (None, None)
    else:  # a coreset is denser where the cost is, so its rows without weights make good seeds
        seeding_rows = rows if coreset is rows else coreset.with_values(coreset.values)
        centers, labels = _select_distinct_seeds(seeding_rows, context), None
    if centers is None or config.n_clusters < _tuning.TILING_MIN_CLUSTERS:
        return centers, None
    labels = coreset.assign_labels(centers) if labels is None else labels
    return arrange_in_tiles(coreset, centers, labels, context.rng)


def run_minibatch(rows: RowBlock, context: FitContext) -> Solution | None:
    """Return None if too few rows are distinct, or the clusters are too tight for int8 rows."""
    k, coreset = context.config.n_clusters, rows
    size = _get_coreset_size(rows, k)
    if rows.n_samples > _tuning.MIN_FAST_CORESET_REDUCTION * size:
        seed_count = _tuning.MINIBATCH_CORESET_SEEDS
        coreset, _ = build_coreset_from_seeds(rows, seed_count, size, context.rng)
        if coreset.n_samples < _tuning.MIN_ROWS_PER_CLUSTER * k:  # a few have most of the weight
            return None
    if rows.n_samples < context.n_samples:  # only after deduplication is there memory for a copy
        coreset = _split_heavy_rows(coreset)
    seeds, tiling = _select_seeds(rows, coreset, context)
    pass_count = min(
        _tuning.get_minibatch_pass_count(coreset.n_samples // k), context.config.max_iter
    )
    state = None if seeds is None else _train_centers(coreset, seeds, tiling, pass_count, context)
    if state is None:
        return None
    centers = state.centers.astype(rows.dtype, copy=False)
    quantization_error = state.quantization_error
    del state, coreset, seeds, tiling  # frees the quantized rows and the coreset
    squared_distances = np.empty(rows.n_samples)
    solution = evaluate_centers(rows, centers, pass_count, squared_distances)
    if quantization_error > _tuning.MAX_QUANTIZATION_ERROR * solution.cost:
        return None
    return swap_centers(rows, solution, squared_distances, size, context)


def _run_short_lloyd(rows: RowBlock, context: FitContext) -> Solution:
    max_iter = _tuning.QUICK_LLOYD_MAX_ITER
    options = LloydOptions(min(context.config.max_iter, max_iter), momentum_iterations=max_iter)
    centers = initialize_centers(rows, context)
    return run_to_convergence(rows, centers, context, options)


def run_quick(reduction: Reduction, context: FitContext) -> Solution:
    """Run mini-batch training where it applies, and otherwise a few of Lloyd's iterations."""
    rows, k = reduction.rows, context.config.n_clusters
    if not prefers_minibatch(rows, context.config):
        return _run_short_lloyd(rows, context)
    if solution := run_minibatch(rows, context):
        return solution
    sorting = sort_spatially(rows, k, _count_lloyd_passes(context.config)) or Reduction(rows)
    rows = sorting.rows
    solution = _run_short_lloyd(rows, context)
    # The clusters are tight, so one group that k-means++ missed has a high cost.
    squared_distances = np.empty(rows.n_samples)
    rows.compute_cluster_costs(solution.centers, solution.labels, squared_distances)
    solution = swap_centers(rows, solution, squared_distances, _get_coreset_size(rows, k), context)
    return sorting.lift_solution(solution)
