"""The silhouette (Rousseeuw 1987), one cluster at a time, in memory that is linear in the rows.

Each of four methods returns, for every row, the sum of its distances within its cluster and its
least mean distance to another cluster. `compute_silhouettes` chooses one by a cost model.
"""

import math
from collections.abc import Iterable

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import compute_costs_to_point, group_rows
from ckmeans._core.data import OutOfRangeError
from ckmeans._core.distances import reduce_distance_matrix
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.euclidean import EUCLIDEAN
from ckmeans._types import Floats, Indices, Labels

_MAX_COST = 1e295  # a sum of smaller costs is finite, as in the core
_FLOAT32_DISTANCES = 1e-14, 1e12  # outside this range, float32 squares may underflow or overflow
_EPSILON = float(np.finfo(np.float64).eps)

type DistanceTerms = tuple[Floats, Floats]  # intra-cluster sums, and nearest-cluster means


def _lower_values(values: Floats, indices: Indices, limits: Floats) -> None:
    selected = values[indices]
    values[indices] = np.minimum(selected, limits)


def _compute_block_mean(block: RowBlock) -> Floats:
    if block.indices is None:
        return np.asarray(block.values.mean(axis=0, dtype=np.float64, keepdims=True))
    return np.bincount(block.indices, block.values, block.n_features)[None] / block.n_samples


def _compute_mean(rows: RowSource) -> Floats:
    """Return the mean of the rows, of shape (1, n_features)."""
    if isinstance(rows, RowBlock):
        return _compute_block_mean(rows)
    sums = (_compute_block_mean(block) * block.n_samples for _, block in rows.iter_blocks())
    return np.asarray(sum(sums) / rows.n_samples)


def _compute_finite_costs(rows: RowSource, metric: DistanceMetric, point: Floats) -> Floats:
    costs = compute_costs_to_point(rows, metric, point)
    if not costs.max() < _MAX_COST:
        raise OutOfRangeError
    return costs


def _sum_distances(
    rows: RowSource, metric: DistanceMetric, indices: Indices, others: RowSource
) -> Floats:
    """Return, for each row of `indices`, the sum of its distances from all `others`."""
    sums = np.zeros(len(indices))
    for _, other_block in others.iter_blocks() if len(indices) else ():
        if isinstance(rows, RowBlock):
            sums += metric.sum_distances(rows, indices, other_block)
            continue
        for span, block in rows.select_rows(indices).iter_blocks():
            sums[span] += metric.sum_distances(block, np.arange(block.n_samples), other_block)
    return sums


def _compute_lower_bounds(rows: RowSource, metric: DistanceMetric, cluster: RowSource) -> Floats:
    """Return at most each row's mean distance from `cluster`.

    Under a norm, the distance from the cluster's mean is such a bound, by Jensen's inequality. On a
    sphere it bounds the chords, and a chord is shorter than its arc.
    """
    if not metric.is_norm_induced:
        return np.zeros(rows.n_samples)
    mean = _compute_mean(cluster)
    costs = _compute_finite_costs(rows, metric, mean)
    distances = np.sqrt(costs) if metric.is_squared_euclidean else costs
    mean_rounding = _EPSILON * cluster.n_samples * np.abs(mean).sum()
    return np.asarray((distances - mean_rounding) * math.sqrt(metric.inertia_scale))


def _compute_with_bounds(
    rows: RowSource, metric: DistanceMetric, labels: Labels, k: int
) -> DistanceTerms:
    """Visit each row's likely neighbor cluster, then only the clusters that a bound allows."""
    groups = group_rows(labels, k)
    clusters = [rows.select_rows(group) for group in groups]
    intra_sums, nearest_means = np.empty(rows.n_samples), np.empty(rows.n_samples)

    neighbor_labels = (labels == 0).astype(np.int32)
    has_memory = k * rows.n_features <= _tuning.get_max_cluster_mean_values(rows.size)
    if k > 2 and metric.is_norm_induced and has_memory:
        neighbor_labels = rows.assign_labels(np.vstack(list(map(_compute_mean, clusters))), labels)
    for group, neighbors, cluster in zip(
        groups, group_rows(neighbor_labels, k), clusters, strict=True
    ):
        sums = _sum_distances(rows, metric, np.concatenate([group, neighbors]), cluster)
        intra_sums[group] = sums[: len(group)]
        nearest_means[neighbors] = sums[len(group) :] / len(group)

    for j, cluster in enumerate(clusters if k > 2 else []):
        may_be_nearer = _compute_lower_bounds(rows, metric, cluster) < nearest_means
        indices = np.flatnonzero(may_be_nearer & (labels != j) & (neighbor_labels != j))
        means = _sum_distances(rows, metric, indices, cluster) / cluster.n_samples
        _lower_values(nearest_means, indices, means)
    return intra_sums, nearest_means


def _compute_with_symmetry(
    rows: RowBlock, metric: DistanceMetric, labels: Labels, k: int
) -> DistanceTerms:
    """Compute each pair's distance once, for both rows. In many dimensions bounds prune little."""
    block_rows = _tuning.SILHOUETTE_BLOCK_ROWS

    def copy_blocks(group: Indices) -> list[RowBlock]:
        return [rows.take_rows(group[span], None) for span in iter_spans(len(group), block_rows)]

    def sum_between(group: Indices, blocks: list[RowBlock]) -> tuple[Floats, Floats]:
        """Return the sums for the rows of `group`, and for those of `blocks`."""
        sums, block_sums = np.zeros(len(group)), [np.zeros(block.n_samples) for block in blocks]
        for block, output in zip(blocks, block_sums, strict=True):
            for span in iter_spans(len(group), block_rows):
                sums[span] += metric.sum_distances(rows, group[span], block, output)
        return sums, np.concatenate(block_sums)

    def sum_within(group: Indices) -> Floats:
        if not _tuning.prefers_halving(len(group), rows.size / rows.n_samples):
            return metric.sum_distances(rows, group, rows.take_rows(group, None))
        first, second = np.array_split(group, 2)
        sums: Floats = np.concatenate(sum_between(first, copy_blocks(second)))
        sums += np.concatenate([sum_within(first), sum_within(second)])
        return sums

    groups = group_rows(labels, k)
    intra_sums, nearest_means = np.empty(rows.n_samples), np.full(rows.n_samples, np.inf)
    for j, group in enumerate(groups):
        intra_sums[group], blocks = sum_within(group), copy_blocks(group)
        for other in groups[:j]:
            other_sums, sums = sum_between(other, blocks)
            _lower_values(nearest_means, other, other_sums / len(group))
            _lower_values(nearest_means, group, sums / len(other))
    return intra_sums, nearest_means


def _compute_with_matrix(rows: RowBlock, metric: DistanceMetric, labels: Labels) -> DistanceTerms:
    """Reduce the distance matrix, a few columns at a time. This suits many small clusters."""
    order = labels.argsort(kind="stable")
    rows, labels = rows.take_rows(order, None), labels[order]
    terms = np.empty((2, rows.n_samples))
    step = _tuning.get_distance_matrix_columns(rows.n_samples, rows.n_features)
    for span in iter_spans(rows.n_samples, step):
        points = rows.to_dense(np.arange(span.start, span.stop))
        distances = metric.compute_pairwise_distances(rows, points)
        terms[:, order[span]] = reduce_distance_matrix(distances, labels, span.start)
    return terms[0], terms[1]


def _compute_in_closed_form(rows: RowSource, labels: Labels, k: int) -> DistanceTerms:
    """For cosine: a mean squared distance is that from the mean, plus the variance."""
    is_zero = np.zeros(rows.n_samples, bool)
    is_zero[rows.zero_rows] = True
    intra_sums, nearest_means = np.empty(rows.n_samples), np.full(rows.n_samples, np.inf)
    for group in group_rows(labels, k):
        members = group[~is_zero[group]]
        sums = np.full(rows.n_samples, float(len(group) - len(members)))  # a zero row is 1 from any
        if len(members):
            costs = _compute_finite_costs(rows, EUCLIDEAN, _compute_mean(rows.select_rows(members)))
            sums += (len(members) * costs + costs[members].sum()) / 2
        intra_sums[group] = sums[group]
        sums[group] = np.inf
        np.minimum(nearest_means, sums / len(group), out=nearest_means)
    intra_sums[is_zero] = nearest_means[is_zero] = 0  # equally far from all, so they score 0
    # Between equal directions, only the rounding of the unit vectors and of the mean remains.
    noise = (4 * np.finfo(rows.dtype).eps + rows.n_samples * (_EPSILON / 2)) ** 2
    return (
        np.where(intra_sums > noise * rows.n_samples, intra_sums, 0),
        np.where(nearest_means > noise, nearest_means, 0),
    )


def _prefers_symmetry(rows: RowBlock, metric: DistanceMetric, labels: Labels, k: int) -> bool:
    """Estimate from a few rows whether bounds would leave over half of the pairs."""
    n = rows.n_samples
    if not (metric.has_distance_sum_kernel and _tuning.has_large_clusters(n, rows.size / n, k)):
        return False
    indices = np.linspace(0, n - 1, _tuning.SYMMETRY_PROBE_ROWS).astype(np.intp)
    probes, means, bounds = rows.take_rows(indices, None), [], []
    for j, group in enumerate(group_rows(labels, k)):
        members = rows.take_rows(group[:: 1 + len(group) // _tuning.SYMMETRY_PROBE_MEMBERS], None)
        is_member = labels[indices] == j
        sums = _sum_distances(rows, metric, indices, members)
        means.append(np.where(is_member, np.inf, sums / members.n_samples))
        bounds.append(np.where(is_member, 0, _compute_lower_bounds(probes, metric, members)))
    visited_fractions = (bounds <= np.min(means, axis=0)).mean(axis=1)
    return bool((visited_fractions * np.bincount(labels)).sum() > _tuning.SYMMETRY_MIN_VISITED * n)


def _compute_terms(
    rows: RowSource, metric: DistanceMetric, labels: Labels, k: int
) -> DistanceTerms:
    if metric.has_quadratic_distance:
        return _compute_in_closed_form(rows, labels, k)
    if isinstance(rows, RowBlock):  # these two methods copy all rows, or a cluster
        n, d = rows.n_samples, rows.n_features
        if metric.is_norm_induced and _tuning.prefers_distance_matrix(n, d, rows.size / n, k):
            return _compute_with_matrix(rows, metric, labels)
        if _prefers_symmetry(rows, metric, labels, k):
            return _compute_with_symmetry(rows, metric, labels, k)
    return _compute_with_bounds(rows, metric, labels, k)


def _combine_terms(terms: DistanceTerms, labels: Labels) -> tuple[Floats, Floats]:
    """Return the silhouettes and their denominators."""
    (intra_sums, nearest_means), sizes = terms, np.bincount(labels).take(labels)
    intra_means = intra_sums / np.maximum(sizes - 1, 1)
    denominators, silhouettes = np.maximum(intra_means, nearest_means), np.zeros(len(labels))
    is_defined = (denominators > 0) & (sizes > 1)
    with np.errstate(invalid="ignore"):  # the callers check for infinite distances
        np.divide(nearest_means - intra_means, denominators, silhouettes, where=is_defined)
    return silhouettes, denominators


def compute_silhouettes(rows: RowSource, metric: DistanceMetric, labels: Labels, k: int) -> Floats:
    """Return each embedded row's silhouette. Every label below k must occur, and k >= 2."""
    rows = rows.to_floats() if isinstance(rows, RowBlock) else rows
    silhouettes, denominators = _combine_terms(_compute_terms(rows, metric, labels, k), labels)
    low, high = _FLOAT32_DISTANCES
    is_float32 = rows.dtype == np.float32 and metric.has_distance_sum_kernel
    if is_float32 and not (denominators.min() > low and denominators.max() < high):
        return compute_silhouettes(rows.to_float64(), metric, labels, k)
    if not denominators.max() < np.inf:
        raise OutOfRangeError
    return silhouettes


def reduce_distance_rows(blocks: Iterable[Floats], labels: Labels) -> Floats:
    """Return the silhouettes, given the consecutive blocks of rows of the distance matrix."""
    order, sizes = labels.argsort(kind="stable"), np.bincount(labels)
    starts, terms, stop = sizes.cumsum() - sizes, np.empty((2, len(labels))), 0
    for block in blocks:
        span = slice(stop, stop := stop + len(block))
        sums = np.add.reduceat(block.take(order, axis=1), starts, axis=1, dtype=np.float64)
        own_cluster = np.arange(len(block)), labels[span]
        terms[0, span], sums[own_cluster] = sums[own_cluster], np.inf
        terms[1, span] = (sums / sizes).min(axis=1)
    return _combine_terms((terms[0], terms[1]), labels)[0]
