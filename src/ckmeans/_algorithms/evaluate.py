"""From a solution to the values that users see: centers, labels, inertia, sizes and radii."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import (
    apply_weights,
    assign_rows,
    divide_by_weights,
    exclude_empty_rows,
    mask_weights,
    sum_by_cluster,
    sum_by_column,
)
from ckmeans._algorithms.results import Assignment, Clusters, FitResult, Solution
from ckmeans._data.disk_array import iter_spans
from ckmeans._data.row_block import RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, Labels


def compute_inertia(metric: DistanceMetric, costs: Floats, sample_weight: Floats | None) -> float:
    return float(apply_weights(costs, sample_weight).sum()) * metric.inertia_scale


def compute_rms_radii(
    labels: Labels, distances: Floats, sample_weight: Floats | None, n_clusters: int
) -> Floats:
    """Return each cluster's root-mean-square distance, or 0 if it has no weight."""
    cluster_weights, totals = np.zeros((2, n_clusters))
    for span in iter_spans(len(labels), _tuning.CACHE_BLOCK_VALUES):
        weights = None if sample_weight is None else sample_weight[span]
        cluster_weights += sum_by_cluster(labels[span], weights, n_clusters)
        squares = apply_weights(np.square(distances[span]), weights)
        totals += sum_by_cluster(labels[span], squares, n_clusters)
    return np.sqrt(divide_by_weights(totals, cluster_weights))


def evaluate_assignment(
    metric: DistanceMetric,
    centers: Floats,
    assignment: Assignment,
    sample_weight: Floats | None,
    rms_radii: Floats,
    n_iter: int,
) -> FitResult:
    """Return the result for restored `centers`. Its weights are in the unit of `sample_weight`."""
    labels, costs, _ = assignment
    cluster_weights, lengths = sum_by_cluster(labels, sample_weight, len(centers)), None
    if metric.is_spherical:
        # The center is the mean direction, so the mean's norm is the mean cosine, 1 - cost / 2.
        cluster_costs = sum_by_cluster(labels, apply_weights(costs, sample_weight), len(centers))
        lengths = 1 - divide_by_weights(cluster_costs, 2 * cluster_weights)
    clusters = Clusters(centers, cluster_weights, rms_radii, resultant_lengths=lengths)
    return FitResult(clusters, labels, compute_inertia(metric, costs, sample_weight), n_iter)


def evaluate_solution(rows: RowSource, metric: DistanceMetric, solution: Solution) -> FitResult:
    """Return the result, with weights and inertia in the unit of the weights of `rows`."""
    if metric.has_euclidean_distance:  # costs are squared distances, so no pass is needed
        rms_radii = np.sqrt(divide_by_weights(solution.cluster_costs, solution.cluster_weights))
        clusters = Clusters(solution.centers, solution.cluster_weights, rms_radii)
        return FitResult(clusters, solution.labels, solution.cost, solution.n_iter)
    centers = metric.restore_centers(solution.centers)
    # Labels must be exact for the centers that users see, and restoring them may break a tie.
    labels = solution.labels if centers is solution.centers else None
    assignment = assign_rows(rows, metric, metric.embed_centers(centers), labels)
    rms_radii = compute_rms_radii(
        assignment.labels, assignment.distances, rows.sample_weight, len(centers)
    )
    result = evaluate_assignment(
        metric, centers, assignment, rows.reported_weight, rms_radii, solution.n_iter
    )
    exclude_empty_rows(rows, metric, result.labels)
    return result


def divide_column_weights(column_weights: Floats, cluster_weights: Floats) -> Floats:
    """Return the `relative_column_weights` of `Clusters`."""
    return column_weights / np.where(cluster_weights, cluster_weights, 1)[:, None]


def add_column_weights(rows: RowSource, result: FitResult) -> FitResult:
    """Return `result` with what `partial_fit` needs to continue means of incomplete rows."""
    kept_rows = rows.with_weights(mask_weights(rows.sample_weight, result.labels >= 0))
    totals = sum_by_column(
        kept_rows, np.maximum(result.labels, 0), len(result.clusters.centers), True
    )
    weights = divide_column_weights(totals[:, rows.n_features : -1], totals[:, -1])
    return result._replace(clusters=result.clusters._replace(relative_column_weights=weights))


def rescale_result(result: FitResult, weight_scale: float) -> FitResult:
    """Convert the weights and the inertia to the user's unit."""
    if weight_scale == 1:
        return result
    clusters = result.clusters._replace(weights=result.clusters.weights * weight_scale)
    return result._replace(clusters=clusters, inertia=result.inertia * weight_scale)
