"""Input that stays on disk: memory maps, h5py, Zarr and other objects that return slices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ckmeans import _tuning
from ckmeans._core.data import get_sample_ranges
from ckmeans._core.system import ThreadPool
from ckmeans._data.dense import FLOAT64, get_compute_dtype, has_native_layout, should_keep_narrow
from ckmeans._data.disk_array import DiskArray, iter_spans
from ckmeans._data.memory import ArraySource
from ckmeans._data.row_block import (
    NO_ROWS,
    GroupBatch,
    RowBlock,
    RowSource,
    Transform,
    find_positions,
    zero_weights,
)
from ckmeans._data.validation import normalize_weights
from ckmeans._data.views import FloatView
from ckmeans._errors import offset_row_errors
from ckmeans._types import Floats, FloatType, Indices, Labels


def find_normalization_sample(
    sample_weight: Floats | None, span: slice, n_samples: int
) -> dict[int, int]:
    """Return the rows of a block that the core would sample for `robust_variance`.

    The block is `span` of `n_samples` rows, and has the weights `sample_weight`. The result maps
    the index of each of `get_sample_ranges` to its first row of positive weight within the block.
    The second range of a pair is omitted if the first has such a row.
    """
    rows: dict[int, int] = {}
    for index, (start, stop) in enumerate(get_sample_ranges(n_samples)):
        start, stop = max(start - span.start, 0), min(stop, span.stop) - span.start
        if start >= stop or index - index % 2 in rows:
            continue
        if sample_weight is None:
            rows[index] = start
        elif sample_weight[row := start + int((sample_weight[start:stop] > 0).argmax())]:
            rows[index] = row
    return rows


class DiskSource:
    """The `BlockSource` for a matrix on disk that is larger than one block."""

    is_lazy = False

    def __init__(self, values: Any) -> None:
        self.values, self.array = values, DiskArray(values)
        self.n_samples, self.n_features = self.array.shape
        self.size = self.n_samples * self.n_features
        self.compute_dtype = get_compute_dtype(self.array.dtype)

    def map_blocks(
        self,
        function: Callable[..., Any],
        n_threads: int | None,
        output_shape: tuple[int, ...],
        output_dtype: Any,
    ) -> Any:
        output = np.empty((self.n_samples, *output_shape), output_dtype)
        for span in iter_spans(self.n_samples, self.array.block_rows):
            with offset_row_errors(span.start):
                output[span] = function(ArraySource(self.array.read_slice(span)), n_threads)
        return output

    def sum_blocks(
        self, function: Callable[..., float], n_threads: int | None, sample_weight: Any
    ) -> float:
        weights, weight_scale = normalize_weights(sample_weight, self.n_samples)
        total = 0.0
        for span in iter_spans(self.n_samples, self.array.block_rows):
            with offset_row_errors(span.start):
                block = ArraySource(self.array.read_slice(span))
                total += function(block, n_threads, None if weights is None else weights[span])
        return total * weight_scale

    def open_rows(
        self,
        sample_weight: Floats | None,
        thread_pool: ThreadPool,
        dtype: FloatType,
        will_copy: bool = False,
        allow_narrow: bool = False,
    ) -> RowSource:
        storage_dtype = (
            self.values.dtype if allow_narrow and should_keep_narrow(self.values) else dtype
        )
        if has_native_layout(self.values, storage_dtype) and not will_copy:
            return RowBlock(self.values, sample_weight, thread_pool, low_memory=True)
        return DiskRows(
            self.array, dtype, thread_pool, self.n_features, sample_weight, sample_weight
        )

    def copy_rows(self, indices: Indices) -> Any:
        return self.array.read_rows(indices, self.array.dtype, ThreadPool(1))

    def get_float_view(self) -> Any:
        if type(self.values) is np.ndarray and self.values.dtype == self.compute_dtype:
            return ArraySource(self.values).get_float_view()
        return FloatView(self.array, self.compute_dtype)  # type: ignore[abstract]


@dataclass(eq=False)
class DiskRows:
    """The `RowSource` for rows on disk that need a conversion or a transform.

    A block is converted each time that it is read, and is not kept.
    """

    array: DiskArray
    dtype: FloatType
    thread_pool: ThreadPool
    n_features: int  # after `transform`
    sample_weight: Floats | None
    reported_weight: Floats | None
    transform: Transform | None = None
    array_indices: Indices | None = None  # the rows' indices in `array`; None for all of it
    zero_rows: Indices = field(default_factory=lambda: NO_ROWS)

    is_in_memory = is_sparse = False
    low_memory = True

    def __post_init__(self) -> None:
        indices, array = self.array_indices, self.array
        self.n_samples = array.shape[0] if indices is None else len(indices)
        self.size = self.n_samples * self.n_features
        cached_rows = -(-array.block_rows // _tuning.DISK_READS_PER_BLOCK)
        self.block_rows = min(max(cached_rows, array.chunk_rows), array.block_rows)

    @cached_property
    def robust_variance(self) -> float:
        span = slice(0, self.n_samples)
        sample = list(find_normalization_sample(self.sample_weight, span, self.n_samples).values())
        return self.take_rows(np.array(sample), None).compute_sample_variance() if sample else 0.0

    def _read_values(self, rows: slice | Indices, columns: slice = slice(None)) -> Floats:
        """Return some rows and columns, converted but not transformed."""
        rows = rows if self.array_indices is None else self.array_indices[rows]
        return self.array.read_rows(rows, self.dtype, self.thread_pool, columns)

    def _read_block(self, rows: slice | Indices, sample_weight: Floats | None) -> RowBlock:
        block = RowBlock(self._read_values(rows), sample_weight, self.thread_pool)
        block.owns_values = block.values.flags.writeable
        return block if self.transform is None else self.transform(block)

    def take_rows(self, indices: Indices, sample_weight: Floats | None) -> RowBlock:
        return self._read_block(np.asarray(indices, np.intp), sample_weight)

    def to_dense(self, indices: Indices) -> Floats:
        block = self.take_rows(indices, None)
        return block.to_complete().values

    def iter_blocks(self) -> Iterator[tuple[slice, RowBlock]]:
        weights = self.sample_weight
        for span in iter_spans(self.n_samples, self.block_rows):
            yield span, self._read_block(span, None if weights is None else weights[span])

    def iter_groups(self, groups: dict[int, Indices], whole_rows: bool) -> Iterator[GroupBatch]:
        block_values = self.array.block_rows * self.n_features
        max_values = max(_tuning.MAX_LOADED_BLOCKS * block_values, self.n_samples)
        max_values = min(max_values, self.size // _tuning.MIN_SUBSAMPLING_RATIO)
        remaining = list(groups.items())
        while remaining:
            stops = np.cumsum([len(members) for _, members in remaining])
            count = max(1, int(stops.searchsorted(max_values // self.n_features, side="right")))
            batch, remaining = remaining[:count], remaining[count:]
            indices = np.concatenate([members for _, members in batch])
            order = indices.argsort(kind="stable")  # so that the rows are read sequentially
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            indices, positions = indices[order], np.split(ranks, stops[: count - 1])
            batch = [(key, members) for (key, _), members in zip(batch, positions, strict=True)]
            width = self.n_features if whole_rows else max(1, max_values // len(indices))
            for columns in iter_spans(self.n_features, width):
                yield GroupBatch(self._read_values(indices, columns), columns, batch)

    def map_rows(self, function: Callable[..., Any], *arrays: Any) -> Any:
        outputs: list[Any] = []
        for span, block in self.iter_blocks():
            result = function(block, *(None if array is None else array[span] for array in arrays))
            parts = result if isinstance(result, tuple) else (result,)
            outputs = outputs or [np.empty(self.n_samples, part.dtype) for part in parts]
            for output, part in zip(outputs, parts, strict=True):
                output[span] = part
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]

    def assign_labels(self, centers: Floats, excluded_labels: Labels | None = None) -> Labels:
        labels: Labels = self.map_rows(
            lambda block, excluded: block.assign_labels(centers, excluded), excluded_labels
        )
        return labels

    def compute_cluster_costs(
        self, centers: Floats, labels: Labels, squared_distances: Floats | None = None
    ) -> Floats:
        totals = np.zeros((2, len(centers)))
        for span, block in self.iter_blocks():
            output = None if squared_distances is None else squared_distances[span]
            totals += block.compute_cluster_costs(centers, labels[span], output)
        return totals

    def select_rows(self, indices: Indices) -> DiskRows:
        weights, reported = self.sample_weight, self.reported_weight
        return replace(
            self,
            array_indices=indices if self.array_indices is None else self.array_indices[indices],
            sample_weight=None if weights is None else weights[indices],
            reported_weight=None if reported is None else reported[indices],
            zero_rows=find_positions(indices, self.zero_rows),
        )

    def sample_rows(self, indices: Indices) -> RowSource:
        if len(indices) == self.n_samples:
            return self
        max_loaded_rows = min(
            _tuning.MAX_LOADED_BLOCKS * self.array.block_rows,
            self.n_samples // _tuning.MIN_SUBSAMPLING_RATIO,
        )
        if len(indices) > max_loaded_rows:
            return self.select_rows(indices)
        return self.take_rows(indices, None)

    def with_weights(self, sample_weight: Floats | None) -> DiskRows:
        return replace(self, sample_weight=sample_weight, reported_weight=sample_weight)

    def with_transform(self, transform: Transform) -> DiskRows:
        """One pass finds the zero rows, and the first row for which `transform` raises."""
        parts = []
        for span, block in self.iter_blocks():
            with offset_row_errors(span.start):
                block = transform(block)
            parts.append(span.start + block.zero_rows)
        zero_rows = np.concatenate(parts)
        weights = zero_weights(self.sample_weight, self.n_samples, zero_rows)
        return replace(
            self,
            n_features=block.n_features,
            transform=transform,
            zero_rows=zero_rows,
            sample_weight=weights,
            reported_weight=weights if block.has_missing_cells else self.reported_weight,
        )

    def to_float64(self) -> DiskRows:
        return replace(self, dtype=FLOAT64)
