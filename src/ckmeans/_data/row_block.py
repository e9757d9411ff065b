"""Rows as the algorithms read them: the `RowSource` protocol, and its in-memory implementation."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ckmeans._core import data as core
from ckmeans._core.system import ThreadPool
from ckmeans._types import Floats, FloatType, Indices, Labels

NO_ROWS: Indices = np.empty(0, np.intp)

type Transform = Callable[[RowBlock], RowBlock]


class GroupBatch(NamedTuple):
    """Some columns of the dense rows of some groups."""

    values: Floats
    columns: slice
    groups: list[tuple[int, Indices]]  # each group's key, and its row indices in `values`


class RowSource(Protocol):
    """Weighted float rows with random access: a `RowBlock` in memory, or `DiskRows`.

    The members that are not documented here are those of the core's `RowBlock`.
    """

    is_in_memory: bool  # the core can read the rows where they are, as it can a float memory map
    zero_rows: (
        Indices  # the rows with no direction under the cosine metric, or with no value at all
    )

    @property
    def n_samples(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> FloatType: ...
    @property
    def thread_pool(self) -> ThreadPool: ...
    @property
    def low_memory(self) -> bool: ...
    @property
    def block_rows(self) -> int: ...
    @property
    def is_sparse(self) -> bool: ...
    @property
    def robust_variance(self) -> float: ...
    @property
    def sample_weight(self) -> Floats | None:
        """The weights with which the rows move centers. They are 0 for `zero_rows`."""

    @property
    def reported_weight(self) -> Floats | None:
        """The weights with which the rows count in cluster sizes and in the inertia."""

    def assign_labels(self, centers: Floats, excluded_labels: Labels | None = None) -> Labels: ...
    def compute_cluster_costs(
        self, centers: Floats, labels: Labels, squared_distances: Floats | None = None
    ) -> Floats: ...
    def to_dense(self, indices: Indices) -> Floats: ...
    def take_rows(self, indices: Indices, sample_weight: Floats | None) -> RowBlock: ...

    def iter_blocks(self) -> Iterator[tuple[slice, RowBlock]]:
        """Yield each block of rows with its position."""

    def iter_groups(self, groups: dict[int, Indices], whole_rows: bool) -> Iterator[GroupBatch]:
        """Yield the dense rows of `groups`. Unless `whole_rows`, a batch may have fewer columns."""

    def map_rows(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """Concatenate `function(block, *array_slices)`, an array or a tuple of arrays.

        Each of `arrays` is None or has one value for each row, as has each result.
        """

    def select_rows(self, indices: Indices) -> RowSource:
        """Return some rows of a source without user weights. Rows on disk stay there."""

    def sample_rows(self, indices: Indices) -> RowSource:
        """Return `select_rows` for ascending indices, but in memory if the rows are few."""

    def with_weights(self, sample_weight: Floats | None) -> RowSource:
        """Return the same rows, not copied, with other weights."""

    def with_transform(self, transform: Transform) -> RowSource:
        """Return the rows that `transform` makes of each block."""

    def to_float64(self) -> RowSource:
        """Return the same rows as float64, for a source without weights."""


def zero_weights(sample_weight: Floats | None, row_count: int, indices: Indices) -> Floats | None:
    """Return `sample_weight`, with 0 at `indices`."""
    if not len(indices):
        return sample_weight
    sample_weight = np.ones(row_count) if sample_weight is None else sample_weight.copy()
    sample_weight[indices] = 0
    return sample_weight


def find_positions(indices: Indices, members: Indices) -> Indices:
    """Return the positions in `indices` of the values that are in `members`."""
    return np.flatnonzero(np.isin(indices, members)) if len(members) else NO_ROWS


class RowBlock(core.RowBlock):
    """Dense or CSR rows in memory. It is a `RowSource` of one block, so it needs no wrapper."""

    is_in_memory = True
    owns_values = False  # `values` are a private copy, which a transform may overwrite
    has_missing_cells = False  # NaN is allowed, and `zero_rows` count in no cluster
    zero_rows = NO_ROWS
    _is_normalized = False
    _user_weight: Floats | None = None

    @property
    def is_sparse(self) -> bool:
        return self.indices is not None

    @property
    def block_rows(self) -> int:
        return self.n_samples

    @property
    def reported_weight(self) -> Floats | None:
        return self._user_weight if self._is_normalized else self.sample_weight

    def _replace_values(self, values: Floats, sample_weight: Floats | None) -> RowBlock:
        """Return a block of the same shape and sparsity pattern, with its own normalization."""
        return RowBlock(
            values,
            sample_weight,
            self.thread_pool,
            indices=self.indices,
            indptr=self.indptr,
            n_features=self.n_features,
            low_memory=self.low_memory,
            is_copy=self.is_copy,
        )

    def with_unit_rows(self, values: Floats, zero_rows: Indices) -> RowBlock:
        """Return a block whose `values` have norm 1, except `zero_rows`, which get weight 0."""
        sample_weight = zero_weights(self.sample_weight, self.n_samples, zero_rows)
        block = self._replace_values(values, sample_weight)
        block.zero_rows, block._user_weight = zero_rows, self.sample_weight
        block._is_normalized = True
        return block

    def with_columns(self, indices: Labels, n_features: int) -> RowBlock:
        """Return the same sparse rows with other column indices."""
        block = RowBlock(
            self.values,
            self.reported_weight,
            self.thread_pool,
            indices=indices,
            indptr=self.indptr,
            n_features=n_features,
            is_copy=True,
        )
        block.owns_values = self.owns_values
        return block.with_unit_rows(self.values, self.zero_rows) if self._is_normalized else block

    def compute_sample_variance(self) -> float:
        """Return `robust_variance` of the rows from which this sample was drawn."""
        return core.compute_robust_variance(self)

    def to_complete(self) -> RowBlock:
        """Return the rows with no missing cell, for the Euclidean kernels."""
        return self

    def locate_value(self, position: int) -> tuple[int, int]:
        """Return the row and the column of `values.flat[position]`."""
        if self.indices is None or self.indptr is None:
            return divmod(position, self.n_features)
        return int(self.indptr.searchsorted(position, "right")) - 1, int(self.indices[position])

    def iter_blocks(self) -> Iterator[tuple[slice, Self]]:
        yield slice(0, self.n_samples), self

    def iter_groups(self, groups: dict[int, Indices], whole_rows: bool) -> Iterator[GroupBatch]:
        yield GroupBatch(self.values, slice(None), list(groups.items()))

    def map_rows(self, function: Callable[..., Any], *arrays: Any) -> Any:
        return function(self, *arrays)

    def select_rows(self, indices: Indices) -> RowBlock:
        block = self.take_rows(indices, None)
        if self._is_normalized:
            return block.with_unit_rows(block.values, find_positions(indices, self.zero_rows))
        return block

    def sample_rows(self, indices: Indices) -> RowBlock:
        return self if len(indices) == self.n_samples else self.select_rows(indices)

    def with_weights(self, sample_weight: Floats | None) -> RowBlock:
        return self._replace_values(self.values, sample_weight)

    def with_transform(self, transform: Transform) -> RowBlock:
        return transform(self)

    def to_float64(self) -> RowBlock:
        return self._replace_values(self.values.astype(np.float64), None)
