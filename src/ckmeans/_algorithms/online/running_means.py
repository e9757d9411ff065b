"""Online k-means (MacQueen 1967) for `partial_fit`: each center is the running mean of its rows."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import (
    assign_labels,
    assign_rows,
    compute_costs,
    divide_by_weights,
    exclude_empty_rows,
    mask_weights,
    sum_by_cluster,
    sum_by_column,
)
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._algorithms.evaluate import compute_inertia, divide_column_weights, evaluate_solution
from ckmeans._algorithms.fit import run_fit
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.lloyd.relocation import (
    FarthestPoints,
    find_farthest_points,
    relocate_empty_clusters,
)
from ckmeans._algorithms.lloyd.sum_based import divide_by_column
from ckmeans._algorithms.online.reassignment import (
    ClusterMoments,
    is_reassignment_due,
    reassign_starved_centers,
)
from ckmeans._algorithms.plan import has_seeding_or_search, plan_first_batch
from ckmeans._algorithms.results import Clusters, FitResult, Solution
from ckmeans._core.lloyd import NativeLloyd, accumulate_cluster_sums
from ckmeans._core.system import ThreadPool
from ckmeans._core.training import (
    copy_means_to_centers,
    merge_rms_radii,
    restore_means,
    update_running_means,
)
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._data.validation import check_float32_range
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.euclidean import EUCLIDEAN
from ckmeans._types import Floats, Labels, Mask

_UNIT_VECTOR_ROUNDING = 1e-28  # the squared distance by which normalizing again moves a vector


def initialize_clusters(rows: RowSource, context: FitContext) -> Clusters:
    """Return clusters of weight 0, at the given centers or at those of a fit to the first rows."""
    k = context.config.n_clusters
    if has_seeding_or_search(context.config):
        coreset, _ = load_coreset(rows, k, _tuning.get_small_coreset_size(k), context.rng)
        centers = run_fit(coreset, *plan_first_batch(coreset, rows.n_samples, context)).centers
    else:
        centers = initialize_centers(rows, context)
    return Clusters(context.metric.restore_centers(centers), np.zeros(k), np.zeros(k))


class OnlineState:
    """The embedded clusters during one step, with weights divided by `weight_scale`.

    `sum_weights[j] * means[j]` is the weighted sum of the rows of cluster j. Under a spherical
    metric the `means` have norm 1, so `sum_weights` are the norms of those sums.
    """

    def __init__(self, clusters: Clusters, metric: DistanceMetric, weight_scale: float) -> None:
        self.is_spherical = metric.is_spherical
        self.centers = metric.embed_centers(clusters.centers).copy()
        self.means = restore_means(self.centers, clusters.means)
        self.previous_weights = clusters.weights / weight_scale
        self.weights = self.sum_weights = self.previous_weights.copy()
        if self.is_spherical:
            lengths = clusters.resultant_lengths
            self.sum_weights = self.weights * (1 if lengths is None else np.maximum(lengths, 0))

    def add_sums(self, sums: Floats, weights: Floats, thread_pool: ThreadPool) -> None:
        """Add rows, given their weighted sum and their weight in each cluster."""
        means = RowBlock(sums / np.where(weights, weights, 1)[:, None], weights.copy(), thread_pool)
        self.add_rows(means, np.arange(len(sums), dtype=np.int32))

    def add_rows(self, rows: RowSource, labels: Labels) -> None:
        if not isinstance(rows, RowBlock):
            totals = np.zeros((len(self.means), rows.n_features + 1))
            for span, block in rows.iter_blocks():
                accumulate_cluster_sums(block, labels[span], totals, 1)
            return self.add_sums(totals[:, :-1], totals[:, -1], rows.thread_pool)
        update_running_means(rows, labels, self.means, self.sum_weights, self.is_spherical)
        if self.is_spherical:
            added_weights = sum_by_cluster(labels, rows.sample_weight, len(self.means))
            self.weights += added_weights
            has_cancelled = (added_weights > 0) & (self.sum_weights == 0)
            self.means[has_cancelled] = self.centers[has_cancelled]  # any direction is optimal

    def update_centers(self) -> Floats:
        """Copy the means to the centers, and return the squared shifts."""
        return copy_means_to_centers(self.centers, self.means, self.previous_weights, self.weights)

    def get_resultant_lengths(self) -> Floats | None:
        if not self.is_spherical:
            return None
        return np.minimum(divide_by_weights(self.sum_weights, self.weights), 1)

    def get_relative_column_weights(self) -> Floats | None:
        return None


class MaskedOnlineState(OnlineState):
    """With missing cells, each column of a center is a running mean with its own weight."""

    def __init__(self, clusters: Clusters, metric: DistanceMetric, weight_scale: float) -> None:
        super().__init__(clusters, metric, weight_scale)
        relative = clusters.relative_column_weights
        relative = np.ones(self.means.shape) if relative is None else relative
        self.column_weights = relative * self.weights[:, None]

    def add_rows(self, rows: RowSource, labels: Labels) -> None:
        totals, d = sum_by_column(rows, labels, len(self.means), True), rows.n_features
        has_rows, previous_weights = totals[:, d:-1] > 0, self.column_weights
        self.weights += totals[:, -1]
        self.column_weights = weights = previous_weights + totals[:, d:-1]
        sums = self.means * previous_weights + totals[:, :d]
        is_unknown = (weights == 0) & (self.weights > 0)[:, None]
        np.copyto(
            self.means, divide_by_column(sums, weights, self.means), where=has_rows | is_unknown
        )

    def update_centers(self) -> Floats:
        previous_centers, self.centers = self.centers, self.means.astype(self.centers.dtype)
        return np.asarray(np.square(self.means - previous_centers).sum(axis=1))

    def get_relative_column_weights(self) -> Floats | None:
        return divide_column_weights(self.column_weights, self.weights)


class _UnusedMeans:
    """Lets `relocate_empty_clusters` move the means that have never had a row onto batch rows."""

    def __init__(
        self, state: OnlineState, rows: RowSource, metric: DistanceMetric, labels: Labels
    ) -> None:
        self.state, self.rows, self.metric, self.labels = state, rows, metric, labels
        self.centers = state.means

    def assign_labels(self) -> int:
        previous_labels, centers = self.labels, self.centers.astype(self.state.centers.dtype)
        self.labels = assign_labels(self.rows, self.metric, centers)
        return int(np.count_nonzero(self.labels != previous_labels))

    def get_cluster_weights(self) -> Floats:
        batch_weights = sum_by_cluster(self.labels, self.rows.sample_weight, len(self.centers))
        return self.state.sum_weights + batch_weights

    def find_farthest_points(self) -> FarthestPoints:
        costs = compute_costs(self.rows, self.metric, self.centers, self.labels)
        if self.metric.is_spherical:
            costs[costs <= _UNIT_VECTOR_ROUNDING] = 0
        return find_farthest_points(self.rows, self.labels, costs, len(self.centers))


def _estimate_euclidean_scale(metric: DistanceMetric, centers: Floats) -> float:
    """Return the typical ratio of the Euclidean distance to that of `metric`, between centers."""
    points, labels = RowBlock(centers, None, ThreadPool(1)), np.zeros(len(centers), np.int32)
    euclidean, other = (
        assign_rows(points, m, centers, labels).distances.sum() for m in (EUCLIDEAN, metric)
    )
    return float(euclidean / other) if other and euclidean else 1.0


def _reassign_centers(
    clusters: Clusters, rows: RowSource, metric: DistanceMetric, weight_scale: float
) -> Clusters:
    """Return the clusters after `reassign_starved_centers`, with `rows` as the next batch."""
    state = OnlineState(clusters, metric, weight_scale)
    means, lengths, scale = state.means, state.get_resultant_lengths(), 1.0
    if lengths is not None:
        means, variances = means * lengths[:, None], 1 - np.square(lengths)
    else:
        scale = 1.0 if metric.has_euclidean_distance else _estimate_euclidean_scale(metric, means)
        variances = np.square(scale * clusters.rms_radii)
    labels = assign_labels(rows, metric, state.centers)
    changed = reassign_starved_centers(
        ClusterMoments(means, state.weights, variances), rows, labels
    )
    if not len(changed):
        return clusters

    rms_radii = clusters.rms_radii.copy()
    if lengths is None:
        rms_radii[changed] = np.sqrt(variances[changed]) / scale
    else:
        rms_radii[changed] = metric.convert_costs_to_distances(variances[changed])
        lengths[changed] = np.sqrt(np.square(means[changed]).sum(axis=1))
        changed = changed[lengths[changed] > 0]
        state.means[changed] = means[changed] / lengths[changed, None]
    max_value = np.finfo(state.centers.dtype).max
    state.centers[changed] = state.means[changed].clip(-max_value, max_value)
    centers, weights = metric.restore_centers(state.centers), state.weights * weight_scale
    return clusters._replace(
        centers=centers,
        weights=weights,
        rms_radii=rms_radii,
        means=state.means,
        resultant_lengths=lengths,
    )


def _add_large_batch(state: OnlineState, rows: RowBlock) -> tuple[Labels, Floats] | None:
    """Return the new labels and the squared shifts, or None if a cluster would stay empty.

    The core sums the clusters as it assigns the rows, and its bounds skip most of the second pass.
    """
    rows = RowBlock(rows.values, rows.sample_weight, rows.thread_pool, low_memory=True)
    lloyd = NativeLloyd(rows, state.centers)
    sums, weights = lloyd.get_cluster_sums()
    if not (weights + state.sum_weights).all():
        return None
    state.add_sums(sums, weights, rows.thread_pool)
    squared_shifts = state.update_centers()
    lloyd.set_centers(state.centers)
    lloyd.assign_labels()
    return lloyd.labels, squared_shifts


def _sum_zero_row_weights(rows: RowSource, is_kept: Mask | None) -> float:
    indices, weights = rows.zero_rows, rows.reported_weight
    indices = indices if is_kept is None else indices[is_kept[indices]]
    return len(indices) if weights is None else float(weights[indices].sum())


def _add_batch(
    state: OnlineState, rows: RowSource, metric: DistanceMetric, clusters: Clusters, relocate: bool
) -> tuple[Labels, Floats]:
    """Update `state`. Return the labels at the new centers, and the centers' squared shifts."""
    thresholds, dtype, result, is_kept = clusters.thresholds, state.centers.dtype, None, None
    if rows.n_samples >= _tuning.LARGE_BATCH_ROWS and isinstance(rows, RowBlock):
        is_native = metric.is_squared_euclidean and not rows.is_sparse and rows.dtype == dtype
        result = _add_large_batch(state, rows) if is_native and not thresholds.is_enabled else None
    if result is None:
        labels, kept_rows = assign_labels(rows, metric, state.centers), rows
        if thresholds.is_enabled:
            assignment = assign_rows(rows, metric, state.centers, labels)
            is_kept = ~thresholds.find_excluded(assignment, clusters.rms_radii)
            kept_rows = rows.with_weights(mask_weights(rows.sample_weight, is_kept))
        if rows.dtype.itemsize > dtype.itemsize:
            check_float32_range(kept_rows)
        if relocate and np.count_nonzero(state.sum_weights) < len(state.centers):
            relocate_empty_clusters(unused := _UnusedMeans(state, kept_rows, metric, labels))
            state.centers, labels = state.means.astype(dtype), unused.labels
        state.add_rows(kept_rows, labels)
        squared_shifts = state.update_centers()
        result = assign_labels(rows, metric, state.centers), squared_shifts
    if len(rows.zero_rows) and not metric.allows_missing:  # they have label 0, and move no center
        state.weights[0] += _sum_zero_row_weights(rows, is_kept)
    return result


def update_clusters(
    clusters: Clusters, rows: RowSource, metric: DistanceMetric, weight_scale: float, relocate: bool
) -> FitResult:
    """Add a batch of rows. The result has the labels and the inertia of this batch.

    With `relocate`, the centers of empty and starved clusters may move to other regions.
    """
    thresholds, weights = clusters.thresholds, rows.sample_weight
    if relocate and not thresholds.is_enabled:
        batch_weight = rows.n_samples if weights is None else float(weights.sum())
        if is_reassignment_due(clusters.weights, batch_weight * weight_scale):
            clusters = _reassign_centers(clusters, rows, metric, weight_scale)
    state_type = MaskedOnlineState if metric.allows_missing else OnlineState
    state = state_type(clusters, metric, weight_scale)
    labels, squared_shifts = _add_batch(state, rows, metric, clusters, relocate)

    batch_weights, batch_costs = rows.compute_cluster_costs(state.centers, labels)
    solution = Solution(state.centers, labels, batch_weights, batch_costs, 1)
    batch_clusters, labels, inertia, _ = evaluate_solution(rows, metric, solution)
    centers, rms_radii = batch_clusters.centers, clusters.rms_radii
    if thresholds.is_enabled:  # the thresholds, and so the radii, stay those of the fit
        assignment = assign_rows(rows, metric, metric.embed_centers(centers), labels)
        is_kept = ~thresholds.find_excluded(assignment, rms_radii)
        labels = exclude_empty_rows(rows, metric, np.where(is_kept, labels, np.int32(-1)))
        kept_weights = mask_weights(rows.reported_weight, is_kept)
        inertia = compute_inertia(metric, assignment.costs, kept_weights)
    else:
        shifts_metric = metric if metric.is_squared_euclidean else EUCLIDEAN
        shifts = shifts_metric.convert_costs_to_distances(squared_shifts)
        rms_radii = merge_rms_radii(
            rms_radii, state.previous_weights, shifts, batch_clusters.rms_radii, batch_weights
        )
    means = state.means if state.centers.dtype == np.float32 else None
    lengths, column_weights = state.get_resultant_lengths(), state.get_relative_column_weights()
    clusters = Clusters(
        centers, state.weights * weight_scale, rms_radii, thresholds, means, lengths, column_weights
    )
    return FitResult(clusters, labels, inertia * weight_scale, 1)
