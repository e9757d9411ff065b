"""A test for whether the density falls between adjacent clusters.

k-means divides any rows into compact cells, so compactness is no evidence of clusters. But within
one group of any shape, the density between two adjacent centers is at least that at one of them.

Half of the rows give the centers and choose the intervals to compare on the line through two
centers. The other half is counted in those intervals, so that overfitting cannot create a valley.
Then the halves change roles. Only distances are used, so the test suits every metric.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ckmeans._algorithms.assignment import compute_costs_to_point, group_rows
from ckmeans._algorithms.config import FitConfig, FitContext, Initializer
from ckmeans._algorithms.fit import find_solution
from ckmeans._algorithms.selection.criteria import compute_center_distances
from ckmeans._data.row_block import RowBlock
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.euclidean import EUCLIDEAN
from ckmeans._types import Floats, Indices, Mask

_MIN_PAIR_Z_SCORE = 2.0
_MAX_ITER, _TOL = 100, 1e-3
_SPLIT_ROWS, _MAX_SPLIT_COUNT = (
    1500,
    8,
)  # few rows are split several times, which lowers the variance

# Positions are fractions of the way from one center to the other. Each choice of intervals is the
# half width of that around each center, and the start and the stop of the valley between them.
_INTERVALS = np.array(
    [
        (first_width, second_width, start, stop)
        for first_width, second_width in itertools.product((0.03, 0.08, 0.17, 0.3), repeat=2)
        for start in (0.1, 0.2, 0.33, 0.45, 0.6)
        for stop in (0.4, 0.55, 0.67, 0.8, 0.9)
        if first_width < start and stop < 1 - second_width and stop - start > 0.19
    ]
)
# For the check of the density around single rows.
_MAX_VALLEY_DENSITY = 0.7  # relative to that at the less dense center
_NEIGHBOR_RADIUS = 1 / 6
_MIN_VALLEY_ROWS, _MAX_QUERY_ROWS, _MAX_NEIGHBOR_ROWS = 10, 64, 2000
_MIN_COMPLETE_FRACTION = 0.5  # of the rows, for incomplete ones to be omitted
_MIN_LATTICE_LEVELS = 4  # a column with fewer distinct values is categorical rather than rounded


class Separation(NamedTuple):
    is_significant: bool  # some clusters are separated
    separated_fraction: float  # of the pairs of adjacent clusters


def _get_critical_z_score(row_count: int) -> float:
    """Return a z-score that under 1% of samples of a uniform density, the worst case, exceed.

    It is lower for few rows, whose scores are the mean of several splits.
    """
    return min(3.0, max(1.2, 0.1 * math.sqrt(row_count)))


def _iter_spanning_tree(distances: Floats) -> Iterator[tuple[int, int]]:
    """Yield the edges of the minimum spanning tree (Prim 1957)."""
    is_reached, parents = np.arange(len(distances)) == 0, np.zeros(len(distances), np.intp)
    min_distances = distances[0].copy()
    for _ in range(len(distances) - 1):
        node = int(np.where(is_reached, np.inf, min_distances).argmin())
        yield int(parents[node]), node
        is_reached[node], is_nearer = True, distances[node] < min_distances
        parents[is_nearer], min_distances[is_nearer] = node, distances[node, is_nearer]


def _compute_z_scores(positions: Floats, intervals: Floats) -> Floats:
    """Return, for each choice of intervals, the evidence that both centers exceed the valley.

    Each comparison is the signed root of the likelihood ratio for a binomial count.
    """
    first_width, second_width, start, stop = intervals.T
    starts = np.array([-first_width, 1 - second_width, start])
    stops = np.array([first_width, 1 + second_width, stop])
    positions = np.sort(positions)
    counts = positions.searchsorted(stops) - positions.searchsorted(starts)
    widths = stops - starts
    totals = counts[:2] + counts[2]
    expected = totals * widths[:2] / (widths[:2] + widths[2])
    log_ratios = sum(
        count * np.log(np.maximum(count, 1) / np.maximum(mean, 1e-9))
        for count, mean in ((counts[:2], expected), (counts[2], totals - expected))
    )
    z_scores = np.sign(counts[:2] - expected) * np.sqrt(2 * np.maximum(log_ratios, 0))
    return np.asarray(z_scores.min(axis=0))


def _is_bridged(positions: Floats, offsets: Floats, interval: Floats) -> bool:
    """Return whether the rows in the valley have as many neighbors as those at a center.

    Counts on the line also fall where a group narrows or curves. In the plane of the position and
    the distance from the line, such rows still lie densely.
    """
    first_width, second_width, start, stop = interval
    valley = np.flatnonzero((start < positions) & (positions < stop))
    if len(valley) < _MIN_VALLEY_ROWS:
        return False
    points, step = positions + 1j * offsets, 1 + len(positions) // _MAX_NEIGHBOR_ROWS

    def count_neighbors(indices: Indices) -> float:
        indices = indices[:: 1 + len(indices) // _MAX_QUERY_ROWS]
        is_near = np.abs(points[indices, None] - points[::step]) < _NEIGHBOR_RADIUS
        return float(np.median(is_near.sum(axis=1))) if len(indices) else 0

    first = count_neighbors(np.flatnonzero(np.abs(positions) < first_width))
    second = count_neighbors(np.flatnonzero(np.abs(positions - 1) < second_width))
    return count_neighbors(valley) > _MAX_VALLEY_DENSITY * min(first, second)


def _test_pair(
    block: RowBlock, is_held_out: Mask, centers: Floats, length: float, metric: DistanceMetric
) -> tuple[float, float]:
    """Return the z-scores of the training rows and of the held-out rows of two clusters."""
    first, second = (
        np.square(
            metric.convert_costs_to_distances(compute_costs_to_point(block, metric, center[None]))
            / length
        )
        for center in centers
    )
    positions = (first - second + 1) / 2  # by the law of cosines
    training_scores = _compute_z_scores(positions[~is_held_out], _INTERVALS)
    best = int(training_scores.argmax())
    z_score = float(_compute_z_scores(positions[is_held_out], _INTERVALS[best : best + 1])[0])
    offsets = np.sqrt(np.maximum(first - np.square(positions), 0))
    if z_score > 0 and _is_bridged(positions, offsets, _INTERVALS[best]):
        z_score = 0
    return float(training_scores[best]), z_score


def _test_split(rows: RowBlock, is_held_out: Mask, context: FitContext) -> tuple[float, float]:
    """Return the z-score of all pairs together, and the fraction that is separated."""
    metric, k = context.metric, context.config.n_clusters
    centers = find_solution(rows.take_rows(np.flatnonzero(~is_held_out), None), context).centers
    groups = group_rows(metric.assign_labels(rows, centers), k)
    distances, scores = compute_center_distances(metric, centers), np.zeros((k - 1, 2))
    for output, (i, j) in zip(scores, _iter_spanning_tree(distances), strict=True):
        indices = np.concatenate([groups[i], groups[j]])
        if distances[i, j] > 0 and len(indices):
            block = rows.take_rows(indices, None)
            pair = centers[[i, j]]
            output[:] = _test_pair(block, is_held_out[indices], pair, distances[i, j], metric)
    # The weights depend only on the training rows, so the sum keeps a variance of 1.
    weights, z_scores = np.maximum(scores[:, 0], 0) ** 3, scores[:, 1]
    z_score = float(weights @ z_scores / (np.linalg.norm(weights) or 1))
    return z_score, float(np.mean(z_scores > _MIN_PAIR_Z_SCORE))


def _dequantize(rows: RowBlock, rng: np.random.Generator) -> RowBlock:
    """Spread rounded values over their step, since the gaps between integers are not valleys."""
    values = (rows := rows.to_floats()).values
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    is_gap = gaps > 0
    level_counts = 1 + is_gap.sum(axis=0)
    is_lattice = (level_counts >= _MIN_LATTICE_LEVELS) & (2 * level_counts <= len(values))
    steps = np.where(is_lattice, gaps.min(axis=0, where=is_gap, initial=np.inf), 0)
    noise = rng.uniform(-0.5, 0.5, values.shape) * steps
    return rows.with_values(np.add(values, noise, dtype=values.dtype))


def measure_separation(rows: RowBlock, k: int, context: FitContext) -> Separation:
    """Test a partition of the unweighted, embedded `rows` into `k` clusters."""
    metric, rng = context.metric, context.rng
    metric = EUCLIDEAN if metric.is_norm_induced else metric
    if metric.allows_missing:  # a row that lacks the separating columns would lie in the valley
        is_complete = ~np.isnan(rows.values).any(axis=1)
        if is_complete.mean() >= _MIN_COMPLETE_FRACTION:
            metric, rows = EUCLIDEAN, RowBlock(rows.values[is_complete], None, rows.thread_pool)
    if (n := rows.n_samples) < 2 * k:
        return Separation(False, 0)
    if (metric is EUCLIDEAN or metric.allows_missing) and not (
        rows.is_sparse or context.metric.is_spherical
    ):
        rows = _dequantize(rows, rng)
    config = FitConfig(k, Initializer("k-means++"), 1, _MAX_ITER, _TOL, "standard", True)
    context = FitContext(metric, config, rng)
    results = []
    for _ in range(min(_MAX_SPLIT_COUNT, 1 + _SPLIT_ROWS // n)):
        is_held_out = rng.permutation(n) % 2 == 0
        results += [_test_split(rows, mask, context) for mask in (is_held_out, ~is_held_out)]
    z_score, separated_fraction = np.mean(results, axis=0).tolist()
    z_score *= math.sqrt(2)  # each split tests two disjoint halves
    return Separation(z_score > _get_critical_z_score(n), separated_fraction)
