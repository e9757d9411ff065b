"""Rows with missing cells or category codes, behind the interface of complete numeric rows.

Coresets, seedings and relocation read rows through `RowSource`, so they need no case of their own.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ckmeans._core.masked import MaskedCenters, find_empty_rows
from ckmeans._data.row_block import RowBlock, RowSource, zero_weights
from ckmeans._errors import EmptyColumnError
from ckmeans._types import Floats, Indices, Labels

_SAMPLE_ROWS = 127  # for the fill values and the variance


class MaskedCost(NamedTuple):
    """The squared differences in a row's numeric cells, plus `gamma` for each mismatch."""

    cardinalities: tuple[int, ...] = ()  # of the last columns, which hold category codes
    gamma: float = 0.0
    rescales: bool = False  # the cost is multiplied by n_features / (the row's number of values)

    def prepare_centers(self, rows: RowBlock, centers: Floats) -> MaskedCenters:
        return MaskedCenters(rows, centers, len(self.cardinalities), self.gamma, self.rescales)


class MaskedRowBlock(RowBlock):
    """Dense float rows in which NaN is a missing cell. Its `zero_rows` have no value at all."""

    has_missing_cells = True
    cost: MaskedCost

    @classmethod
    def from_block(cls, block: RowBlock, cost: MaskedCost, empty_rows: Indices | None) -> Self:
        """Return a view of `block`. Unless `empty_rows` are given, one pass finds them."""
        empty_rows = find_empty_rows(block) if empty_rows is None else empty_rows
        weights = zero_weights(block.sample_weight, block.n_samples, empty_rows)
        rows = cls(block.values, weights, block.thread_pool, low_memory=block.low_memory)
        rows.cost, rows.zero_rows = cost, empty_rows
        return rows

    def _replace_values(self, values: Floats, sample_weight: Floats | None) -> RowBlock:
        block = super()._replace_values(values, sample_weight)
        return self.from_block(block, self.cost, self.zero_rows)

    def with_values(
        self, values: Floats, sample_weight: Floats | None = None, **csr_arguments: Any
    ) -> Self:
        rows = type(self)(values, sample_weight, self.thread_pool)
        rows.cost = self.cost
        return rows

    def select_rows(self, indices: Indices) -> RowBlock:
        return self.from_block(self.take_rows(indices, None), self.cost, None)

    @cached_property
    def _sample(self) -> Self:
        weights = self.sample_weight
        indices = None if weights is None or not weights.any() else np.flatnonzero(weights)
        count = self.n_samples if indices is None else len(indices)
        positions = np.arange(0, count, -(-count // _SAMPLE_ROWS))
        return self.take_rows(positions if indices is None else indices[positions], None)

    @cached_property
    def fill_values(self) -> Floats:
        """A typical value of each column, which is a valid code too; 0 if the column has none."""
        ordered = np.sort(self._sample.values, axis=0)  # NaN sorts last
        counts = np.add.reduce(ordered == ordered)
        medians: Floats = ordered[counts // 2, np.arange(self.n_features)]
        for column in np.flatnonzero(counts == 0):
            medians[column] = np.fmin.reduce(self.values[:, column])
        return np.where(medians == medians, medians, 0)

    @cached_property
    def robust_variance(self) -> float:
        sample = self._sample
        centers = self.cost.prepare_centers(sample, self.fill_values[None])
        costs = centers.compute_costs(np.zeros(sample.n_samples, np.int32))
        costs.sort()
        return float(costs[len(costs) // 2])

    def compute_sample_variance(self) -> float:
        return self.robust_variance

    def to_dense(self, indices: Indices) -> Floats:
        """Return the rows with their missing cells filled, so that they are valid centers."""
        values = super().to_dense(indices)
        return np.where(values == values, values, self.fill_values)

    def to_complete(self) -> RowBlock:
        values = self.to_dense(np.arange(self.n_samples))
        return RowBlock(values, self.sample_weight, self.thread_pool)

    def assign_labels(
        self,
        centers: Floats,
        excluded_labels: Labels | None = None,
        approximate_assignment: bool = False,
    ) -> Labels:
        assert excluded_labels is None
        return self.cost.prepare_centers(self, centers).assign_labels()

    def compute_cluster_costs(
        self, centers: Floats, labels: Labels, squared_distances: Floats | None = None
    ) -> Floats:
        costs = self.cost.prepare_centers(self, centers).compute_costs(labels)
        if squared_distances is not None:
            squared_distances[:] = costs
        if (weights := self.sample_weight) is not None:
            costs *= weights
        return np.array([np.bincount(labels, terms, len(centers)) for terms in (weights, costs)])


def check_columns_have_values(rows: RowSource) -> None:
    """Raise if a column is missing in every row of positive weight. It reads few rows if not."""
    columns = np.arange(rows.n_features)
    for _, block in rows.iter_blocks():
        start, step = 0, _SAMPLE_ROWS
        while start < block.n_samples:
            span = slice(start, start + step)
            has_value = ~np.isnan(block.values[span, columns])
            if block.sample_weight is not None:
                has_value = has_value[block.sample_weight[span] > 0]
            columns = columns[~has_value.any(axis=0)]
            if not len(columns):
                return
            start, step = span.stop, min(2 * step, _SAMPLE_ROWS << 8)
    raise EmptyColumnError(int(columns[0]))
