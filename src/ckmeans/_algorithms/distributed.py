"""The first and the last pass of a fit to `DistributedRows`: sampling, and evaluation.

A block's result depends only on its rows and on the task. So a block that is lost, read again or
processed twice does not change the result of the fit.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import divide_by_weights, sum_by_column
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import build_coreset_from_seeds
from ckmeans._algorithms.evaluate import divide_column_weights, evaluate_solution
from ckmeans._algorithms.lloyd.distributed import BlockReader, SampledRows, assign_block
from ckmeans._algorithms.lloyd.loop import LloydOptions
from ckmeans._algorithms.reduction import Reduction, refine_on_all_rows
from ckmeans._algorithms.results import Clusters, FitResult, Solution
from ckmeans._data.disk import find_normalization_sample
from ckmeans._data.protocols import DistributedBlock, DistributedRows
from ckmeans._data.row_block import RowBlock
from ckmeans._data.validation import check_resolution, raise_no_direction
from ckmeans._errors import EmptyColumnError
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats


class BlockSample(NamedTuple):
    """What the first pass collects from consecutive blocks."""

    normalization_rows: dict[int, Floats]  # by the keys of `find_normalization_sample`
    coresets: list[tuple[Floats, Floats]]  # values and weights


def _build_block_coreset(
    rows: RowBlock, n_clusters: int, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return about `size` rows, with weights whose sum is the weight of the block."""
    weights = np.ones(rows.n_samples) if rows.sample_weight is None else rows.sample_weight
    if np.count_nonzero(weights) <= _tuning.MIN_FAST_CORESET_REDUCTION * size:
        indices = np.flatnonzero(weights)
        return rows.values[indices], weights[indices]
    seed_count = min(n_clusters, _tuning.MAX_CORESET_SEEDS, size // _tuning.MIN_ROWS_PER_CLUSTER)
    coreset, _ = build_coreset_from_seeds(rows, seed_count, size, rng)
    assert coreset.sample_weight is not None
    return coreset.values, coreset.sample_weight * (weights.sum() / coreset.sample_weight.sum())


def _sample_block(
    reader: BlockReader,
    n_samples: int,
    n_clusters: int,
    coreset_sizes: Floats | None,
    seed: int,
    block: DistributedBlock,
) -> BlockSample:
    with reader.open_block(block) as rows:
        rows.assign_labels(
            rows.to_dense(np.zeros(1, np.intp))
        )  # so that this pass finds the first invalid row
        coresets = []
        if coreset_sizes is not None:
            rng = np.random.default_rng([seed, block.block_index])
            size = int(coreset_sizes[block.block_index])
            coresets.append(_build_block_coreset(rows, n_clusters, size, rng))
        span = slice(block.start, block.start + rows.n_samples)
        sample = find_normalization_sample(rows.sample_weight, span, n_samples)
        return BlockSample({key: rows.values[row].copy() for key, row in sample.items()}, coresets)


def _combine_samples(first: BlockSample, second: BlockSample) -> BlockSample:
    rows = second.normalization_rows | first.normalization_rows
    return BlockSample(rows, first.coresets + second.coresets)


def _allocate_coreset(rows: DistributedRows, n_clusters: int) -> Floats:
    """Return each block's part of the coreset: half goes by row count, and half by weight."""
    row_fractions = rows.block_lengths / rows.n_samples
    fractions = (row_fractions + rows.block_weights / rows.block_weights.sum()) / 2
    size = _tuning.get_large_coreset_size(n_clusters, rows.n_features * rows.dtype.itemsize)
    sizes = np.ceil(fractions * size)
    return sizes.clip(_tuning.MIN_BLOCK_CORESET_SIZE)


def _wrap_embedded(
    values: Floats, weights: Floats | None, rows: DistributedRows, metric: DistanceMetric
) -> RowBlock:
    block = RowBlock(values, weights, rows.thread_pool)
    return metric.embed_rows(block) if metric.allows_missing else block  # that changes no value


def sample_blocks(
    rows: DistributedRows, context: FitContext, options: LloydOptions, needs_coreset: bool
) -> Reduction:
    """Validate the rows in one pass, and reduce them to a coreset if `needs_coreset`."""
    n_clusters, reader = context.config.n_clusters, BlockReader.create(rows, context.metric)
    sizes = _allocate_coreset(rows, n_clusters) if needs_coreset else None
    seed = int(context.rng.integers(2**63))
    sampled, coresets = rows.reduce_blocks(
        partial(_sample_block, reader, rows.n_samples, n_clusters, sizes, seed), _combine_samples
    )
    if not sampled and context.metric.allows_missing:
        raise EmptyColumnError(0)
    if not sampled:
        raise_no_direction()
    # The keys come in pairs, and the core takes the second only where the first has no row.
    values = [sampled[key] for key in sorted(sampled) if key % 2 == 0 or key - 1 not in sampled]
    sample = _wrap_embedded(np.array(values), None, rows, context.metric)
    variance = sample.compute_sample_variance()
    all_rows = SampledRows(rows, rows.n_samples, sample.n_features, variance, context.report)
    if not needs_coreset:
        check_resolution(sample)
        return Reduction(all_rows)
    coreset_values, weights = (np.concatenate(parts) for parts in zip(*coresets, strict=True))
    coreset = _wrap_embedded(coreset_values, weights / weights.max(), rows, context.metric)
    check_resolution(coreset)
    context.report(f"coreset: {coreset.n_samples} rows")
    return Reduction(coreset, partial(refine_on_all_rows, all_rows, options, context))


def _evaluate_block(reader: BlockReader, centers: Floats, block: DistributedBlock) -> Floats:
    """Return the block's terms of the sums that `evaluate_distributed` unpacks."""
    with reader.open_block(block) as rows:
        if block.cache.state is None:
            labels = reader.metric.assign_labels(rows, centers)
        else:
            labels, _ = assign_block(rows, reader.metric, centers, block, keep_cache=False)
        weights, costs = rows.compute_cluster_costs(centers, labels)
        column_weights: Floats = np.empty((len(centers), 0))
        if reader.metric.allows_missing:
            column_weights = sum_by_column(rows, labels, len(centers), True)[
                :, rows.n_features : -1
            ]
        result = evaluate_solution(
            rows, reader.metric, Solution(centers, labels, weights, costs, 0)
        )
    _, sizes, rms_radii, _, _, lengths, *_ = result.clusters
    inertias = np.zeros(len(centers))
    inertias[0] = result.inertia
    resultants = sizes * (0 if lengths is None else lengths)
    return np.array(
        [sizes, weights, weights * rms_radii**2, inertias, resultants, *column_weights.T]
    )


def evaluate_distributed(
    rows: DistributedRows, metric: DistanceMetric, solution: Solution
) -> FitResult:
    """Return `evaluate_solution`, computed in one pass and without labels."""
    function = partial(_evaluate_block, BlockReader.create(rows, metric), solution.centers)
    totals = rows.reduce_blocks(function, operator.add)
    (sizes, weights, squares, inertias, resultants), column_weights = totals[:5], totals[5:].T
    clusters = Clusters(
        metric.restore_centers(solution.centers),
        sizes,
        np.sqrt(divide_by_weights(squares, weights)),
        resultant_lengths=divide_by_weights(resultants, sizes) if metric.is_spherical else None,
    )
    if metric.allows_missing:
        if len(empty_columns := np.flatnonzero(~column_weights.any(axis=0))):
            raise EmptyColumnError(int(empty_columns[0]))
        clusters = clusters._replace(
            relative_column_weights=divide_column_weights(column_weights, weights)
        )
    return FitResult(clusters, solution.labels, float(inertias.sum()), solution.n_iter)
