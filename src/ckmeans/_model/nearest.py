"""Each row's nearest centers under a `FittedModel`, whose centers may be prepared for reuse."""

import sys
from functools import partial
from typing import Any, cast

import numpy as np

from ckmeans import _tuning
from ckmeans._core.search import PreparedCenters, list_nearby_centers, scan_nearest_centers
from ckmeans._core.system import ThreadPool, run_in_blocks
from ckmeans._data.dense import is_memory_map
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.protocols import BlockSource, RandomAccessSource
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._errors import InputError, check_integer
from ckmeans._metrics.base import DistanceMetric
from ckmeans._model.fitted import FittedModel
from ckmeans._model.predict import (
    compute_on_embedded_block,
    exclude_outliers,
    get_distance_dtype,
    predict_labels,
)
from ckmeans._types import Floats, FloatType, Labels


def check_n_nearest(n_nearest: Any, model: FittedModel) -> int:
    count, n_clusters = check_integer("n_nearest", n_nearest, 1), len(model.clusters.centers)
    if count > n_clusters:
        raise InputError("n_nearest", f"must be at most the {n_clusters} centers, not {n_nearest}")
    return count


def find_nearest_zero_copy(X: Any, centers: Any, n_nearest: Any) -> tuple[Floats, Labels] | None:
    """Search Euclidean `centers` in place for a few rows. None requests the general path."""
    if type(X) is not np.ndarray or type(n_nearest) is not int or n_nearest > sys.maxsize:
        return None
    if X.base is not None:
        is_memory_map(X)  # raises if the file is truncated
    if (result := scan_nearest_centers(X, centers, max(n_nearest, 0))) is None:
        return None
    return np.sqrt(result[0]).astype(np.result_type(X, centers), copy=False), result[1]


def _widen_rows(rows: RowBlock, centers: Floats) -> RowBlock:
    """Return `rows` as `PreparedCenters` takes them. They were embedded as for `predict`."""
    is_narrower = rows.values.itemsize < centers.itemsize == 8
    return rows.to_float64() if is_narrower and not rows.is_sparse else rows


def _select_smallest(distances: Floats, count: int) -> Labels:
    """Return the columns of each row's `count` smallest values, in order; the first on a tie."""
    thresholds = np.partition(distances, count - 1, axis=1)[:, count - 1 : count]
    is_selected, is_tied = distances < thresholds, distances == thresholds
    is_selected |= is_tied & (is_tied.cumsum(axis=1) <= count - is_selected.sum(1, keepdims=True))
    columns = is_selected.nonzero()[1].reshape(-1, count)
    order = np.take_along_axis(distances, columns, 1).argsort(axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1).astype(np.int32)


def _find_nearest_generic(
    block: RowBlock, metric: DistanceMetric, centers: Floats, count: int
) -> tuple[Floats, Labels]:
    """Search by all distances, in float64, where they are those of the reference."""
    shape = block.n_samples, count
    distances, indices = np.empty(shape), np.empty(shape, np.int32)
    centers = centers.astype(np.float64, copy=False)

    def search_rows(start: int, stop: int) -> None:
        rows = RowBlock(
            block.values[start:stop].astype(np.float64, copy=False), None, ThreadPool(1)
        )
        all_distances = metric.compute_pairwise_distances(rows, centers)
        if metric.allows_missing:
            np.nan_to_num(all_distances, copy=False)
        indices[start:stop] = _select_smallest(all_distances, count)
        distances[start:stop] = np.take_along_axis(all_distances, indices[start:stop], 1)

    thread_pool = block.thread_pool if metric.is_thread_safe else ThreadPool(1)
    row_cycles = (_tuning.GENERIC_DISTANCE_CYCLES + 2 * block.n_features) * len(centers)
    run_in_blocks(thread_pool, block.n_samples, row_cycles, search_rows)
    distances[block.zero_rows], indices[block.zero_rows] = np.nan, -1  # rows with no value
    return distances, indices


class CenterSearch:
    """Finds the nearest centers of a model, for any source and metric.

    With `is_reused`, the core prepares the centers once for dense rows, and once for sparse ones.
    Threads that race to do so get equal results, so no lock is needed.
    """

    def __init__(self, model: FittedModel, is_reused: bool) -> None:
        self.model, self.is_reused = model, is_reused
        self._prepared: dict[bool, PreparedCenters] = {}  # by whether the rows are sparse

    def __reduce__(self) -> tuple[Any, ...]:
        return CenterSearch, (self.model, False)  # for a Dask task, which has one block

    def prepare_centers(self, rows: RowBlock, centers: Floats) -> PreparedCenters:
        """Return the embedded `centers`, prepared for `rows`."""
        if self.is_reused and rows.is_sparse not in self._prepared:
            self._prepared[rows.is_sparse] = PreparedCenters(
                rows, centers, _tuning.INDEX_EXPECTED_ROWS, _tuning.INDEX_MAX_ROW_NNZ
            )
        prepared = self._prepared.get(rows.is_sparse)
        if prepared is not None and prepared.can_search(rows):
            return prepared
        return PreparedCenters(rows, centers, rows.n_samples, will_assign=False)

    def _search_rows(
        self, count: int, dtype: FloatType, rows: RowSource, centers: Floats
    ) -> tuple[Floats, Labels]:
        assert isinstance(rows, RowBlock)
        metric = self.model.metric
        if not metric.is_squared_euclidean:
            distances, indices = _find_nearest_generic(rows, metric, centers, count)
            return distances.astype(dtype, copy=False), indices
        queries = _widen_rows(rows, centers)
        nearby = None if self.is_reused else list_nearby_centers(queries, centers, count)
        prepared = self.prepare_centers(queries, centers if nearby is None else centers[nearby])
        costs, indices = prepared.find_nearest(queries, count)
        indices = indices if nearby is None else nearby.astype(np.int32)[indices]
        if len(rows.zero_rows):  # every center is equally far from these
            labels = np.zeros(rows.n_samples, np.int32)
            costs[rows.zero_rows] = metric.compute_costs(rows, centers, labels)[rows.zero_rows[0]]
            indices[rows.zero_rows] = np.arange(count)
        for span in iter_spans(len(costs), _tuning.get_cache_block_rows(count)):
            costs[span] = metric.convert_costs_to_distances(costs[span])
        return costs.astype(dtype, copy=False), indices

    def _stack_results(
        self, count: int, dtype: FloatType, _: FittedModel, rows: RowSource, centers: Floats
    ) -> Floats:
        return np.hstack(self._search_rows(count, dtype, rows, centers), dtype=np.float64)

    def _find_nearest_lazily(self, source: BlockSource, count: int, n_threads: int | None) -> Any:
        """A Dask task has one result, so it holds the distances and the indices side by side."""
        dtype = get_distance_dtype(self.model, source)
        compute = partial(self._stack_results, count, dtype)
        function = partial(compute_on_embedded_block, compute, self.model)
        result = source.map_blocks(function, n_threads, (2 * count,), np.float64)
        if hasattr(result, "iloc"):  # a frame, which keeps the index of X
            indices = result.iloc[:, count:].rename(columns=lambda column: column - count)
            return result.iloc[:, :count].astype(dtype), indices.astype(np.int32)
        return result[:, :count].astype(dtype), result[:, count:].astype(np.int32)

    def find_nearest(self, source: BlockSource, count: int, n_threads: int | None) -> Any:
        """Return the distances and the indices. For a Dask source they are lazy."""
        if source.is_lazy:
            return self._find_nearest_lazily(source, count, n_threads)
        dtype, parts = get_distance_dtype(self.model, source), []

        def search_block(_: FittedModel, rows: RowSource, centers: Floats) -> Floats:
            distances, indices = self._search_rows(count, dtype, rows, centers)
            parts.append(indices)
            return distances

        function = partial(compute_on_embedded_block, search_block, self.model)
        distances = source.map_blocks(function, n_threads, (count,), dtype)
        return distances, parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _label_rows(self, model: FittedModel, rows: RowSource, centers: Floats) -> Labels:
        assert isinstance(rows, RowBlock)
        queries = _widen_rows(rows, centers)
        labels = self.prepare_centers(queries, centers).assign_labels(queries)
        labels[rows.zero_rows] = 0
        return exclude_outliers(model, rows, centers, labels)

    def predict(self, source: BlockSource, n_threads: int | None) -> Any:
        """Return `predict_labels`. For many rows that is as fast, and it adapts to them."""
        model = self.model
        if (
            source.is_lazy
            or not model.metric.is_squared_euclidean
            or model.clusters.offsets is not None
        ):
            return predict_labels(model, source, n_threads)
        size = cast(RandomAccessSource, source).size
        if not _tuning.prefers_prepared_centers(size, *model.clusters.centers.shape):
            return predict_labels(model, source, n_threads)
        model.check_thresholds()
        function = partial(compute_on_embedded_block, self._label_rows, model)
        return source.map_blocks(function, n_threads, (), np.int32)
