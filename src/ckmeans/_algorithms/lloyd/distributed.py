"""Lloyd's algorithm as a map-reduce: each iteration sums the clusters of every block."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import assign_rows, open_embedded_rows
from ckmeans._algorithms.lloyd.relocation import FarthestPoints, find_farthest_points
from ckmeans._algorithms.lloyd.sum_based import SumBasedLloyd
from ckmeans._algorithms.results import Solution
from ckmeans._core.lloyd import NativeLloyd, accumulate_cluster_sums
from ckmeans._core.masked import compute_masked_totals
from ckmeans._data.dense import convert_dense_block
from ckmeans._data.memory import ArraySource
from ckmeans._data.protocols import DistributedBlock, DistributedRows
from ckmeans._data.row_block import RowBlock
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import translate_range_errors
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, FloatType, Labels


class SampledRows(NamedTuple):
    """Distributed rows, with what the first pass has measured of their embedding."""

    blocks: DistributedRows
    n_samples: int
    n_features: int
    robust_variance: float
    report: Callable[[str], None]  # receives a progress message after each pass


class BlockReader(NamedTuple):
    """What a task needs to convert and embed its block."""

    metric: DistanceMetric
    dtype: FloatType
    n_threads: int

    @classmethod
    def create(cls, rows: DistributedRows, metric: DistanceMetric) -> BlockReader:
        return cls(metric, rows.dtype, rows.block_threads)

    @contextmanager
    def open_block(self, block: DistributedBlock) -> Iterator[RowBlock]:
        source = ArraySource(convert_dense_block(block.values))
        thread_pool = create_thread_pool(self.n_threads)
        rows = open_embedded_rows(source, self.metric, block.sample_weight, thread_pool, self.dtype)
        assert isinstance(rows, RowBlock)
        with translate_range_errors(rows):
            yield rows


def assign_block(
    rows: RowBlock,
    metric: DistanceMetric,
    centers: Floats,
    block: DistributedBlock,
    keep_cache: bool,
) -> tuple[Labels, Floats]:
    """Return the labels of `rows`, the embedding of `block`, and their totals by cluster."""
    if metric.allows_missing:
        labels = metric.assign_labels(rows, centers)
        return labels, compute_masked_totals(rows, labels, len(centers), rescales=True)
    if not metric.is_squared_euclidean:
        labels = metric.assign_labels(rows, centers)
        totals = np.zeros((len(centers), rows.n_features + 1))
        accumulate_cluster_sums(rows, labels, totals, 1)
        return labels, totals
    cache = block.cache
    with cache.lock:
        state, cache.state = cache.state, None  # so that a failure discards it
        if state is None or block.digest != cache.digest:
            own_rows = RowBlock(rows.values, rows.sample_weight, rows.thread_pool, low_memory=True)
            state = NativeLloyd(own_rows, centers)
        else:
            state.rebind_values(rows.values)
            state.set_centers(centers)
            state.assign_labels()
        # The rounding of incrementally updated sums would depend on the cache.
        sums, weights = state.get_cluster_sums(recompute_sums=True)
        state.rebind_values(None)
        cache.digest = block.digest
        cache.state = state if keep_cache and block.digest is not None else None
        return state.labels.copy(), np.column_stack([sums, weights])


def _sum_block(
    reader: BlockReader, centers: Floats, cache_count: int, block: DistributedBlock
) -> Floats:
    with reader.open_block(block) as rows:
        return assign_block(rows, reader.metric, centers, block, block.block_index < cache_count)[1]


def _find_farthest_in_block(
    reader: BlockReader, centers: Floats, block: DistributedBlock
) -> FarthestPoints:
    with reader.open_block(block) as rows:
        labels, costs, _ = assign_rows(rows, reader.metric, centers)
        points = find_farthest_points(rows, labels, costs, len(centers))
        return points._replace(indices=block.start + points.indices)


def _combine_farthest(first: FarthestPoints, second: FarthestPoints) -> FarthestPoints:
    is_farther = second.costs > first.costs
    pairs = zip(first, second, strict=True)
    return FarthestPoints(*(np.where(is_farther, b.T, a.T).T for a, b in pairs))


class DistributedLloyd(SumBasedLloyd):
    """`assign_labels` is one pass over the blocks. The labels stay on the workers."""

    def __init__(
        self, rows: SampledRows, centers: Floats, metric: DistanceMetric, momentum_iterations: int
    ) -> None:
        if not (metric.is_squared_euclidean or metric.allows_missing):
            momentum_iterations = 0
        super().__init__(
            centers,
            rows.blocks.thread_pool,
            metric.is_spherical,
            momentum_iterations,
            metric.allows_missing,
        )
        self.rows, self._reader = rows, BlockReader.create(rows.blocks, metric)
        self._assigned_centers: Floats | None = None  # those that `totals` were computed for
        self._cache_count = rows.blocks.cache_bytes // _tuning.estimate_cache_bytes(centers.size)
        self.assign_labels()

    def assign_labels(self) -> int:
        """Return the number of clusters whose totals changed."""
        centers = self.centers.copy()
        if self._assigned_centers is not None and np.array_equal(centers, self._assigned_centers):
            return 0
        self._assigned_centers = centers
        function = partial(_sum_block, self._reader, centers, self._cache_count)
        totals = self.rows.blocks.reduce_blocks(function, operator.add)
        changed_count, self.totals = int((totals != self.totals).any(axis=1).sum()), totals
        self.rows.report(f"pass over all rows: {changed_count} clusters changed")
        return changed_count

    def find_farthest_points(self) -> FarthestPoints:
        function = partial(_find_farthest_in_block, self._reader, self.centers.copy())
        return self.rows.blocks.reduce_blocks(function, _combine_farthest)

    def get_solution(self, n_iter: int) -> Solution:
        """Return a solution without labels and with NaN costs, which would take another pass."""
        labels, costs = np.empty(0, np.int32), np.full(len(self.centers), np.nan)
        return Solution(self.centers, labels, self.get_cluster_weights(), costs, n_iter)
