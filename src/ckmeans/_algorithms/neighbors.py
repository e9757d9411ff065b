"""Which tiles of centers each row visits in mini-batch training, if the centers are many.

Nearby centers share a tile, and a row's home tile is that of its seed. The row is compared only
with the tiles whose means are nearest to that tile's.
"""

from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.sampling import sample_by_weight
from ckmeans._core.distances import compute_euclidean_distances
from ckmeans._core.lloyd import order_by_tiles
from ckmeans._core.search import PreparedCenters
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Labels


class Tiling(NamedTuple):
    width: int  # the centers in a tile
    row_tiles: Labels  # each row's home tile


def _compute_tile_means(rows: RowBlock, centers: Floats, width: int) -> RowBlock:
    starts = np.arange(0, len(centers), width)
    sums = np.add.reduceat(centers, starts, dtype=np.float64)
    return RowBlock(sums / np.diff(starts, append=len(centers))[:, None], None, rows.thread_pool)


def _count_needed_tiles(
    rows: RowBlock, centers: Floats, means: RowBlock, tiling: Tiling, rng: np.random.Generator
) -> int:
    """Return how many tiles hold the nearest center of nearly every row of a sample."""
    sample = sample_by_weight(rows, _tuning.NEIGHBOR_PROBE_ROWS, rng)
    targets = rows.take_rows(sample, None).assign_labels(centers) // tiling.width
    ranks = np.empty(len(sample), np.intp)
    for span in iter_spans(len(sample), _tuning.get_neighbor_block_rows(means.n_samples)):
        homes = means.with_values(means.values[tiling.row_tiles[sample[span]]])
        distances = compute_euclidean_distances(homes, means.values)
        ranks[span] = (distances <= np.take_along_axis(distances, targets[span, None], 1)).sum(1)
    return int(np.sort(ranks)[int(_tuning.NEIGHBOR_RECALL * len(ranks))])


def arrange_in_tiles(
    rows: RowBlock, centers: Floats, labels: Labels, rng: np.random.Generator
) -> tuple[Floats, Tiling | None]:
    """Return `centers` in the order of their tiles, and the tiling unless it would save little.

    `labels` gives each row a nearby center.
    """
    width, order = order_by_tiles(RowBlock(centers.astype(np.float64), None, rows.thread_pool))
    center_tiles = np.empty(len(order), np.int32)
    center_tiles[order] = np.arange(len(order)) // width
    centers, tiling = centers[order], Tiling(width, center_tiles[labels])
    means = _compute_tile_means(rows, centers, width)
    needed_count = width * _count_needed_tiles(rows, centers, means, tiling, rng)
    return centers, tiling if _tuning.prefers_tiling(len(centers), needed_count) else None


def find_neighbor_tiles(
    rows: RowBlock, centers: Floats, tiling: Tiling, is_wide: bool, rng: np.random.Generator
) -> Labels:
    """Return each tile's nearest tiles: a few, or with `is_wide` as many as a probe calls for."""
    means = _compute_tile_means(rows, centers, tiling.width)
    count, max_count = (c // tiling.width for c in _tuning.get_visited_center_range(len(centers)))
    if is_wide:
        count = min(max(count, _count_needed_tiles(rows, centers, means, tiling, rng)), max_count)
    prepared = PreparedCenters(means, means.values, means.n_samples, will_assign=False)
    neighbors = np.empty((means.n_samples, min(count, means.n_samples)), np.int32)
    for span in iter_spans(len(neighbors), _tuning.get_neighbor_block_rows(count)):
        queries = means.with_values(means.values[span])
        neighbors[span] = prepared.find_nearest(queries, neighbors.shape[1])[1]
    return neighbors
