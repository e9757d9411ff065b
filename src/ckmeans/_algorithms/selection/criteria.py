"""The scores that compare partitions with different numbers of clusters."""

import math

import numpy as np

from ckmeans._algorithms.assignment import apply_weights, divide_by_weights, sum_by_cluster
from ckmeans._algorithms.results import Assignment
from ckmeans._core.system import ThreadPool
from ckmeans._data.row_block import RowBlock
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats

CALINSKI_HARABASZ, SILHOUETTE, DAVIES_BOULDIN = CRITERIA = (
    "calinski_harabasz",
    "silhouette",
    "davies_bouldin",
)


def compute_center_distances(metric: DistanceMetric, centers: Floats) -> Floats:
    centers = centers.astype(np.float64, copy=False)
    return metric.compute_pairwise_distances(RowBlock(centers, None, ThreadPool(1)), centers)


def compute_calinski_harabasz(
    metric: DistanceMetric,
    centers: Floats,
    assignment: Assignment,
    weights: Floats | None,
    row_count: float,
) -> float:
    """Return the ratio of the variances between and within clusters (Calinski and Harabasz 1974).

    Under a spherical metric they are those of the unit vectors. Under any other they come from its
    squared distances.
    """
    k, labels = len(centers), assignment.labels
    cluster_weights = sum_by_cluster(labels, weights, k)
    fractions = cluster_weights / cluster_weights.sum()
    if metric.is_squared_euclidean:
        costs = sum_by_cluster(labels, apply_weights(assignment.costs, weights), k)
        means, variances = centers.astype(np.float64), divide_by_weights(costs, cluster_weights)
        if metric.is_spherical:  # a mean of unit vectors is shorter than their center
            lengths = 1 - variances / 2
            means *= lengths[:, None]
            variances *= (1 + lengths) / 2
        means -= fractions @ means
        between, within = fractions @ np.einsum("ij,ij->i", means, means), fractions @ variances
    else:
        between = fractions @ np.square(compute_center_distances(metric, centers)) @ fractions / 2
        within = np.average(np.square(assignment.distances), weights=weights)
    return float(between) / float(within) * (row_count - k) / (k - 1) if within else math.inf


def compute_davies_bouldin(
    metric: DistanceMetric, centers: Floats, assignment: Assignment, weights: Floats | None
) -> float:
    """Return the mean of each cluster's worst ratio of radii to distance (Davies, Bouldin 1979)."""
    k, labels = len(centers), assignment.labels
    totals = sum_by_cluster(labels, apply_weights(assignment.distances, weights), k)
    radii = divide_by_weights(totals, sum_by_cluster(labels, weights, k))
    distances = compute_center_distances(metric, centers)
    np.fill_diagonal(distances, 0)
    ratios = (radii[:, None] + radii) / np.where(distances > 0, distances, np.inf)
    return float(ratios.max(axis=1).mean())
