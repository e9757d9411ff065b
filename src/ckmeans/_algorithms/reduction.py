"""Reductions: cheaper problems than the given rows, each with the way back to a full solution.

A reducer returns None if it does not apply, or would not save time.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._algorithms.lloyd.loop import LloydOptions, evaluate_centers, run_to_convergence
from ckmeans._algorithms.results import Solution
from ckmeans._core.data import gather_labels, sum_duplicate_weights
from ckmeans._core.data import sort_spatially as sort_by_tree
from ckmeans._core.system import ThreadPool
from ckmeans._data.dense import WORD_BYTES, find_distinct_rows
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats, Indices, Labels

_MAX_INDEXED_ROWS = 2**30  # the limit of the core's int32 indices and hash tables
_PROBE_OFFSET_MULTIPLIER = 40503  # 2**16 / golden ratio, which scatters consecutive values


def _keep_solution(solution: Solution) -> Solution:
    return solution


class Reduction(NamedTuple):
    rows: Any  # a `RowSource`; a `RowBlock` unless the plan's stages accept other sources
    lift_solution: Callable[[Solution], Solution] = _keep_solution
    seeding_rows: RowSource | None = None  # the rows that `init` chooses from, if not `rows`


def compact_columns(rows: RowBlock, max_fraction: float) -> tuple[RowBlock, Indices] | None:
    """Return sparse rows in only the columns that they use, and those columns.

    Return None unless they use fewer than `max_fraction` of the columns.
    """
    assert rows.indices is not None
    if rows.n_features > _tuning.COLUMN_TABLE_RATIO * rows.size:
        used_columns, new_indices = np.unique(rows.indices, return_inverse=True)
        compact = rows.with_columns(new_indices.astype(np.int32), max(1, len(used_columns)))
        return compact, used_columns.astype(np.intp)
    is_used = np.zeros(rows.n_features, bool)
    is_used[rows.indices] = True
    columns = np.flatnonzero(is_used)
    if len(columns) >= max_fraction * rows.n_features:
        return None
    table = np.empty(rows.n_features, np.int32)
    table[columns] = np.arange(len(columns))
    return rows.with_columns(table.take(rows.indices), len(columns)), columns


def drop_empty_columns(rows: RowSource, vector_count: int) -> tuple[RowBlock, Indices] | None:
    """Return `compact_columns` if it speeds up work with `vector_count` dense vectors."""
    if not (isinstance(rows, RowBlock) and rows.is_sparse and rows.size):
        return None
    if vector_count * rows.n_features < max(rows.size, _tuning.MIN_DROPPED_COLUMN_VALUES):
        return None
    return compact_columns(rows, _tuning.MAX_USED_COLUMN_FRACTION)


def restore_columns(centers: Floats, columns: Indices, n_features: int) -> Floats:
    """Return centers that were fitted in `columns`, with 0 in the other columns."""
    restored = np.zeros((len(centers), n_features), centers.dtype)
    restored[:, columns] = centers
    return restored


def reduce_columns(rows: RowBlock, context: FitContext) -> Reduction | None:
    """Remove the empty columns of sparse rows. Means use only the columns of their rows."""
    compaction = drop_empty_columns(rows, context.config.n_clusters)
    if compaction is None:
        return None
    compact_rows, columns = compaction

    def lift_solution(solution: Solution) -> Solution:
        # A tie may round the other way in other columns, so the labels are computed again.
        centers = restore_columns(solution.centers, columns, rows.n_features)
        return evaluate_centers(rows, centers, solution.n_iter)

    return Reduction(compact_rows, lift_solution)


def _create_row_mapping(rows: RowBlock, inverse_indices: Labels) -> Reduction:
    """Return the reduction in which original row i is row `inverse_indices[i]` of `rows`."""

    def lift_solution(solution: Solution) -> Solution:
        solution.labels = gather_labels(solution.labels, inverse_indices, rows.thread_pool)
        return solution

    return Reduction(rows, lift_solution)


def _has_many_duplicates(rows: RowBlock, max_probe_fraction: float) -> bool:
    """Return whether a sample suggests that a row has two copies or more on average."""
    size = int(_tuning.DUPLICATE_PROBE_FACTOR * math.sqrt(rows.n_samples))
    if size > max_probe_fraction * rows.n_samples:
        return False
    # One row is taken from each of `size` ranges, so that distant copies can collide. If each row
    # has one other copy, the expected number of collisions is size**2 / (2 n_samples).
    step, positions = rows.n_samples // size, np.arange(size)
    indices = positions * step + (positions**2 * _PROBE_OFFSET_MULTIPLIER >> 8) % step
    result = find_distinct_rows(rows.take_rows(indices, None).values, size, ThreadPool(1))
    assert result is not None
    unique_rows, inverse_indices = result
    collision_count = int((np.bincount(inverse_indices) > 1).sum())
    return len(unique_rows) < size / 2 or collision_count >= _tuning.DUPLICATE_PROBE_FACTOR**2 / 2


def merge_duplicates(
    rows: RowBlock,
    n_clusters: int,
    pass_count: int,
    max_probe_fraction: float = _tuning.MAX_DUPLICATE_PROBE_FRACTION,
    max_low_memory_rows: int = 0,
) -> Reduction | None:
    """Replace equal dense rows by one weighted row, if that speeds up `pass_count` passes.

    A sample decides, unless it would exceed `max_probe_fraction` of the rows. Rows with
    `low_memory` are merged only if at most `max_low_memory_rows` of them are distinct.
    """
    if rows.is_sparse or pass_count * n_clusters < _tuning.DEDUPLICATION_MIN_WORK:
        return None
    if rows.values[0].nbytes % WORD_BYTES and (rows.low_memory or rows.is_copy):
        return None  # there is no memory for a padded copy
    max_count = _tuning.get_max_unique_rows(rows.n_samples, rows.n_features)
    max_count = min(max_count, max_low_memory_rows) if rows.low_memory else max_count
    is_eligible = max_count > 0 and rows.n_samples < _MAX_INDEXED_ROWS
    if not (is_eligible and _has_many_duplicates(rows, max_probe_fraction)):
        return None
    result = find_distinct_rows(rows.values, max_count, rows.thread_pool)
    if result is None:
        return None
    values, inverse_indices = result
    weights = sum_duplicate_weights(inverse_indices, rows.sample_weight, len(values))
    return _create_row_mapping(RowBlock(values, weights, rows.thread_pool), inverse_indices)


def sort_spatially(rows: RowBlock, n_clusters: int, pass_count: int) -> Reduction | None:
    """Make nearby rows adjacent, so that the core's bounding boxes prune more centers."""
    depth = _tuning.get_spatial_sort_depth(rows.n_samples, rows.n_features, n_clusters, pass_count)
    if depth is None or rows.is_sparse or rows.low_memory or rows.n_samples >= _MAX_INDEXED_ROWS:
        return None
    return _create_row_mapping(*sort_by_tree(rows, depth))


def reduce_duplicates(rows: RowBlock, context: FitContext) -> Reduction | None:
    config = context.config
    return merge_duplicates(rows, config.n_clusters, config.n_init * config.max_iter)


def reduce_by_sorting(rows: RowBlock, context: FitContext) -> Reduction | None:
    config = context.config
    return sort_spatially(rows, config.n_clusters, config.n_init * config.max_iter)


def refine_on_all_rows(
    rows: Any, options: LloydOptions, context: FitContext, solution: Solution
) -> Solution:
    """Lift the solution for a coreset by a run of Lloyd's algorithm on all `rows`."""
    tolerance = context.compute_tolerance(rows.robust_variance, rows.n_features)
    solution = run_to_convergence(rows, solution.centers, context, options, tolerance)
    context.report_solution("all rows", solution)
    return solution


def reduce_to_coreset(rows: RowSource, context: FitContext, options: LloydOptions) -> Reduction:
    """Replace rows on disk, for which each pass is expensive, by a coreset in memory."""
    n_clusters = context.config.n_clusters
    size = _tuning.get_large_coreset_size(n_clusters, rows.n_features * rows.dtype.itemsize)
    coreset, _ = load_coreset(rows, n_clusters, size, context.rng)
    return Reduction(coreset, lambda solution: refine_on_all_rows(rows, options, context, solution))


def reduce_for_generic_metric(
    rows: RowSource, context: FitContext, searches: bool, size: int
) -> Reduction:
    """Under a generic metric, k-means++ and the search use a coreset, and the rest all rows."""
    config, uses_plusplus = context.config, context.config.init.method == "k-means++"
    if not (searches or uses_plusplus):
        return Reduction(rows)
    coreset, _ = load_coreset(rows, config.n_clusters, size, context.rng)
    seeding_rows = coreset if uses_plusplus else rows
    if coreset is rows or not searches or context.metric.has_custom_center:
        return Reduction(rows, seeding_rows=seeding_rows)
    # Of these metrics, only the Lloyd state for missing cells has momentum.
    options = LloydOptions(config.max_iter, _tuning.MOMENTUM_ITERATIONS)
    return Reduction(
        coreset, lambda solution: refine_on_all_rows(rows, options, context, solution), seeding_rows
    )
