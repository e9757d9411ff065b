"""Relocation of empty clusters, for the Lloyd states that are written in Python."""

from typing import NamedTuple, Protocol

import numpy as np

from ckmeans._data.row_block import RowSource
from ckmeans._types import Floats, Indices, Labels


class FarthestPoints(NamedTuple):
    """For each cluster, its row of positive weight with the highest cost; the first on a tie."""

    costs: Floats  # 0 if there is no such row
    indices: Indices
    values: Floats


class RelocatableState(Protocol):
    centers: Floats

    def assign_labels(self) -> int: ...
    def get_cluster_weights(self) -> Floats: ...
    def find_farthest_points(self) -> FarthestPoints: ...


def find_farthest_points(
    rows: RowSource, labels: Labels, costs: Floats, n_clusters: int
) -> FarthestPoints:
    costs = costs if rows.sample_weight is None else costs * (rows.sample_weight > 0)
    max_costs, indices = np.zeros(n_clusters), np.full(n_clusters, rows.n_samples - 1)
    np.maximum.at(max_costs, labels, costs)
    candidates = np.flatnonzero(costs == max_costs.take(labels))
    np.minimum.at(indices, labels[candidates], candidates)
    return FarthestPoints(max_costs, indices, rows.to_dense(indices))


def relocate_empty_clusters(state: RelocatableState) -> bool:
    """Move the centers of empty clusters to the farthest rows. Return False if some stay empty."""
    # A center that coincides with a row keeps it, so k rounds suffice for any true distance.
    for _ in range(len(state.centers) + 1):
        empty = np.flatnonzero(state.get_cluster_weights() == 0)
        if not len(empty):
            return True
        points = state.find_farthest_points()  # they are in different clusters, so they differ
        order = np.lexsort([points.indices, -points.costs])[: len(empty)]
        order = order[points.costs[order] > 0]
        if not len(order):
            break
        state.centers[empty[: len(order)]] = points.values[order]
        state.assign_labels()
    return False


def sum_squared_shifts(centers: Floats, previous_centers: Floats) -> float:
    return float(np.square(centers.astype(np.float64) - previous_centers).sum())
