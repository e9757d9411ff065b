"""Map-reduce passes over the chunks of a Dask collection.

Dask schedules the tasks and recomputes lost chunks. A chunk may return in another row order, so its
cache is keyed by a digest, and each pass checks that the rows and weights have the same sums.
"""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import functools
import math
import operator
import uuid
from collections.abc import Callable
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple, cast

import dask
import numpy as np

from ckmeans import _tuning
from ckmeans._data.dask.chunks import Chunk, Moments, add_moments, compute_digest, load_chunk
from ckmeans._data.dask.graphs import find_shuffles, get_client
from ckmeans._data.dask.weights import WEIGHTS_REMEDY, pair_with_weights
from ckmeans._data.dense import convert_to_numeric_array, ensure_aligned, is_dask
from ckmeans._data.protocols import BlockCache, DistributedBlock, DistributedRows
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import check_positive_weight, check_shape, normalize_weights
from ckmeans._errors import InputError, offset_row_errors
from ckmeans._types import FloatType

# The relative change in a sum that rounding explains, for float32 or less and for other dtypes.
_FLOAT32_TOLERANCE, _FLOAT64_TOLERANCE = 1e-5, 1e-9


def get_task_threads(n_threads: int | None) -> int:
    """Return the threads of one task. Dask already runs a task on each core."""
    return 1 if n_threads is None else n_threads


def _create_cache(_chunk: Chunk) -> BlockCache:
    """Return a cache. The unused argument makes Dask create it on the chunk's worker."""
    return BlockCache()


def _align_arrays[T](value: T) -> T:
    """Align an array, or the arrays that a `partial` holds, after Dask has deserialized it."""
    if isinstance(value, functools.partial):
        arguments = map(_align_arrays, value.args)
        return cast(T, functools.partial(value.func, *arguments, **value.keywords))
    return cast(T, ensure_aligned(value)) if isinstance(value, np.ndarray) else value


class _PassResult(NamedTuple):
    """The result of a pass over consecutive chunks."""

    value: Any  # None if the chunks are empty; a ValueError if the function raised one
    moments: Moments
    is_resized: bool  # whether a chunk's length differs from its measured length


def _process_chunk(
    function: Callable[[DistributedBlock], Any],
    rows: range,
    block_index: int,
    n_samples: int,
    weight_scale: float,
    chunk: Chunk,
    cache: BlockCache,
) -> _PassResult:
    """Return an error as a value: Dask would raise the first in time, not in row order."""
    length, value = chunk.moments.row_count, None
    if length:
        start = max(0, min(rows.start, n_samples - length))  # `rows.start`, unless it is resized
        weights = None if chunk.weights is None else chunk.weights / weight_scale
        block = DistributedBlock(block_index, start, chunk.values, weights, cache, chunk.digest)
        try:
            with offset_row_errors(start):
                value = _align_arrays(function)(block)
        except ValueError as error:
            value = error
    return _PassResult(value, chunk.moments, length != len(rows))


def _combine_results[T](combine: Callable[[T, T], T], *results: _PassResult) -> _PassResult:
    values = [result.value for result in results if result.value is not None]
    errors = [value for value in values if isinstance(value, ValueError)]
    return _PassResult(
        errors[0] if errors else functools.reduce(combine, values) if values else None,
        functools.reduce(add_moments, (result.moments for result in results)),
        any(result.is_resized for result in results),
    )


def _get_moments(chunk: Chunk) -> Moments:
    return chunk.moments


def _get_row_count(chunk: Chunk) -> int:
    return chunk.moments.row_count


def _changes_order(pair: Any) -> bool:
    """Return whether two computations of one chunk differ."""
    first, second = (dask.delayed(compute_digest)(pair).compute() for _ in range(2))
    return bool(first != second)


def _sum_weights(block: DistributedBlock) -> list[tuple[int, float, float]]:
    """Return the block's index, its weight scale (0 if all weights are 0) and its scaled weight."""
    row_count = block.values.shape[0]
    weights, scale = normalize_weights(block.sample_weight, row_count, allow_all_zero=True)
    assert weights is not None
    return [(block.block_index, scale if weights.any() else 0.0, float(weights.sum()))]


class DaskRows(DistributedRows):
    """The chunks of `array` with their weights. `frame` is the origin of `array`, or None.

    With `many_passes`, the workers of a cluster persist the chunks, and bounds are cached.
    """

    def __init__(
        self,
        array: Any,
        frame: Any,
        sample_weight: Any,
        dtype: FloatType,
        n_threads: int | None,
        many_passes: bool,
    ) -> None:
        self.n_features, self.dtype = array.shape[1], dtype
        self.thread_pool = create_thread_pool(n_threads)
        self.block_threads = get_task_threads(n_threads)
        self.weight_scale, self.is_resized = 1.0, False
        self._tolerance = _FLOAT32_TOLERANCE if array.dtype.char in "eEf" else _FLOAT64_TOLERANCE
        self._is_weighted = sample_weight is not None
        self._moments: Moments | None = None  # those of the first computation
        if self._is_weighted and not is_dask(sample_weight):
            sample_weight = convert_to_numeric_array(sample_weight, "sample_weight")
        self._load_chunks(pair_with_weights(array, frame, sample_weight), many_passes)
        self._measure_chunks(array)
        if self._is_weighted:
            self._measure_weights()

    def _load_chunks(self, paired: Any, many_passes: bool) -> None:
        pairs, persist = paired.to_delayed()[:, 0], many_passes and get_client(paired) is not None
        # Sorted rows give one result for one seed, and keep the caches valid, in any input order.
        sort = many_passes and (
            bool(find_shuffles(paired))
            or (not persist and _changes_order(pairs[np.argmax(paired.chunks[0])]))
        )
        self._chunks = [dask.delayed(load_chunk)(pair, sort, many_passes) for pair in pairs]
        self._caches = [BlockCache() for _ in pairs]
        if self._is_weighted and persist:
            # Persisting fixes one row order. A separate computation shows if the weights follow it.
            self._check_moments(functools.reduce(add_moments, self._compute_each(_get_moments)))
        if persist:
            self._chunks = list(dask.persist(*self._chunks, optimize_graph=False))
            caches = map(dask.delayed(_create_cache), self._chunks)
            self._caches = list(dask.persist(*caches, optimize_graph=False))

    def _measure_chunks(self, array: Any) -> None:
        lengths = array.chunks[0]
        if math.isnan(array.shape[0]):
            lengths = self._compute_each(_get_row_count)
        self.chunk_lengths, self.n_samples = lengths, sum(lengths)
        check_shape((self.n_samples, self.n_features))
        nonempty = np.flatnonzero(lengths)
        self.block_lengths = np.array(lengths)[nonempty]
        self.block_weights = self.block_lengths.astype(np.float64)
        input_bytes = self.n_samples * self.n_features * array.dtype.itemsize
        self.cache_bytes = _tuning.get_block_cache_budget(input_bytes)
        # A chunk that was empty may have rows later. It then shares the index of a neighbor.
        indices = np.minimum(nonempty.searchsorted(range(len(lengths))), len(nonempty) - 1)
        row_ranges = starmap(range, pairwise([0, *accumulate(lengths)]))
        self._positions = list(zip(row_ranges, indices.tolist(), strict=True))

    def _measure_weights(self) -> None:
        indices, scales, weights = np.array(self.reduce_blocks(_sum_weights, operator.add)).T
        check_positive_weight(scales.max())
        self.weight_scale = float(scales.max())
        weights = weights * (scales / self.weight_scale)
        block_weights = np.bincount(indices.astype(np.intp), weights, len(self.block_lengths))
        self.block_weights = block_weights.astype(np.float64, copy=False)

    def _compute_each(self, function: Callable[[Chunk], Any]) -> Any:
        return dask.compute(*map(dask.delayed(function), self._chunks), optimize_graph=False)

    def _check_moments(self, moments: Moments) -> None:
        """Raise if these are not the rows and weights of the first computation, in any order.

        The tolerance allows for values that depend on the order of a sum, as after standardization.
        """
        expected = self._moments = self._moments or moments
        with np.errstate(all="ignore"):
            differs = abs(moments.sums - expected.sums) > self._tolerance * expected.magnitudes
        if moments.row_count != expected.row_count:
            difference = f"X had {expected.row_count} rows and then {moments.row_count}"
        elif not differs.any():
            return
        elif self._is_weighted:
            raise InputError(
                "sample_weight",
                "cannot be matched to the rows of X: two computations of their Dask graphs gave "
                "different pairs of row and weight, so the order or the values of one change "
                "between computations",
                WEIGHTS_REMEDY,
            )
        else:
            difference = f"the sum of column {differs.argmax()} changed"
        raise InputError(
            "X",
            f"must have the same rows each time its Dask graph is computed, but {difference}",
            "Seed the random steps of the graph, or write X to storage and read it back.",
        )

    def reduce_blocks[T](
        self, function: Callable[[DistributedBlock], T], combine: Callable[[T, T], T]
    ) -> T:
        # As a task of its own, `function` is sent once to each worker and not with each chunk.
        task = dask.delayed(function, name=f"ckmeans-function-{uuid.uuid4().hex}", traverse=False)
        results = [
            dask.delayed(_process_chunk)(task, *position, self.n_samples, self.weight_scale, *parts)
            for position, *parts in zip(self._positions, self._chunks, self._caches, strict=True)
        ]
        fan_in = _tuning.DASK_FAN_IN
        while len(results) > fan_in:
            groups = (results[i : i + fan_in] for i in range(0, len(results), fan_in))
            results = [dask.delayed(_combine_results)(combine, *group) for group in groups]
        result = _combine_results(combine, *dask.compute(*results, optimize_graph=False))
        if isinstance(result.value, ValueError):
            raise result.value
        self._moments = self._moments or result.moments._replace(row_count=self.n_samples)
        self._check_moments(result.moments)
        self.is_resized |= result.is_resized
        return cast(T, _align_arrays(result.value))
