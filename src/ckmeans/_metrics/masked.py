"""The base class of the metrics that ignore missing cells, and nan_euclidean."""

import numpy as np

from ckmeans import _tuning
from ckmeans._core.data import OutOfRangeError
from ckmeans._core.system import ThreadPool, run_in_blocks
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.masked_rows import MaskedCost, MaskedRowBlock
from ckmeans._data.row_block import RowBlock
from ckmeans._data.validation import check_finite
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, Indices, Labels

_DISTANCE_SUM_POINTS = 256  # the rows that are transposed at a time; they stay in the L1 cache


class MaskedMetric(DistanceMetric):
    """A cost is a squared distance. Bound margins are in distances that are not rescaled."""

    cost: MaskedCost
    allows_missing = needs_embedding = True
    is_norm_induced = False

    def embed_rows(self, block: RowBlock, parameter_name: str = "X") -> RowBlock:
        try:
            return MaskedRowBlock.from_block(block, self.cost, None)
        except OutOfRangeError:
            check_finite(block.values, parameter_name, allows_nan=True)
            raise

    def assign_labels(
        self, block: RowBlock, centers: Floats, bound_margins: Floats | None = None
    ) -> Labels:
        return self.cost.prepare_centers(block, centers).assign_labels(bound_margins)

    def reassign_labels(
        self,
        block: RowBlock,
        centers: Floats,
        bound_decrements: Floats,
        labels: Labels,
        bound_margins: Floats,
    ) -> Labels:
        prepared = self.cost.prepare_centers(block, centers)
        return prepared.assign_labels(bound_margins, bound_decrements, labels)

    def compute_shifts(self, centers: Floats, previous_centers: Floats) -> Floats:
        terms = np.square(np.subtract(centers, previous_centers, dtype=np.float64))
        if count := len(self.cost.cardinalities):
            terms[:, -count:] = self.cost.gamma * (terms[:, -count:] > 0)
        return np.asarray(np.sqrt(np.add.reduce(terms, axis=1)))

    def compute_costs(self, block: RowBlock, centers: Floats, labels: Labels) -> Floats:
        return self.cost.prepare_centers(block, centers).compute_costs(labels)

    def convert_costs_to_distances(self, costs: Floats) -> Floats:
        return np.sqrt(costs)

    def convert_distances_to_costs(self, distances: Floats) -> Floats:
        return np.square(distances, dtype=np.float64)

    def compute_pairwise_distances(self, block: RowBlock, centers: Floats) -> Floats:
        """A row with no value is at distance NaN."""
        distances = self.cost.prepare_centers(block, centers).compute_distances()
        distances[block.zero_rows] = np.nan
        with np.errstate(over="ignore"):
            return distances.astype(block.dtype, copy=False)


class NanEuclidean(MaskedMetric):
    name = "nan_euclidean"
    cost = MaskedCost(rescales=True)

    def sum_distances(
        self, block: RowBlock, indices: Indices, others: RowBlock, other_sums: Floats | None = None
    ) -> Floats:
        """Where two rows have no column in common, the first is compared with a typical other."""
        sums, typical = np.zeros(len(indices)), self._find_typical_row(block, others)

        def sum_rows(start: int, stop: int) -> None:
            rows = RowBlock(block.values[indices[start:stop]], None, ThreadPool(1))
            substitutes = self.cost.prepare_centers(rows, typical).compute_distances()
            for span in iter_spans(others.n_samples, _DISTANCE_SUM_POINTS):
                distances = self.cost.prepare_centers(rows, others.values[span]).compute_distances()
                totals = distances.sum(axis=1)
                if len(undefined := np.flatnonzero(totals != totals)):
                    part = distances[undefined]
                    totals[undefined] = np.where(part == part, part, substitutes[undefined]).sum(1)
                sums[start:stop] += totals

        row_cycles = (
            (block.n_features + 8) / 8 * min(others.n_samples, _tuning.DISTANCE_SUM_COLUMNS)
        )
        run_in_blocks(block.thread_pool, len(indices), row_cycles, sum_rows)
        return np.nan_to_num(sums, copy=False)  # a row with no value has silhouette 0

    def _find_typical_row(self, block: RowBlock, others: RowBlock) -> Floats:
        """Return the column means of `others`, or those of `block` where it has no value."""
        assert isinstance(block, MaskedRowBlock)
        has_value = others.values == others.values
        counts = has_value.sum(axis=0)
        totals = others.values.sum(axis=0, dtype=np.float64, where=has_value)
        return np.where(counts, totals / np.maximum(counts, 1), block.fill_values)[None]
