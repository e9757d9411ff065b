"""Limits on the clusters' sizes."""

from typing import NamedTuple

import numpy as np

from ckmeans._data.row_block import RowSource
from ckmeans._types import Floats, Indices


def sum_weights(rows: RowSource) -> float:
    weights = rows.reported_weight
    return float(rows.n_samples if weights is None else weights.sum())


class SizeLimits(NamedTuple):
    """Feasible limits on each cluster's weight, for rows of `total` weight."""

    min_sizes: Floats
    max_sizes: Floats
    total: float

    def scale_to(self, rows: RowSource) -> SizeLimits:
        """Return the limits for a sample. Without weights they are rounded outward."""
        total = sum_weights(rows)
        if total == self.total:
            return self
        lower, upper = (sizes * (total / self.total) for sizes in self[:2])
        if rows.reported_weight is None:
            lower, upper = np.floor(lower), np.ceil(upper)
        return SizeLimits(lower, upper, total)

    def rank_clusters(self) -> Indices:
        """Return the clusters in ascending order of the size that their limits suggest."""
        sizes = np.clip(self.total / len(self.min_sizes), self.min_sizes, self.max_sizes)
        return np.lexsort([self.min_sizes, self.max_sizes, sizes])

    def contains(self, sizes: Floats) -> bool:
        return bool(((self.min_sizes <= sizes) & (sizes <= self.max_sizes)).all())

    @property
    def is_uniform(self) -> bool:
        return not (np.ptp(self.min_sizes) or np.ptp(self.max_sizes))
