"""The clusters of a partition that consist of outliers, which must not decide k."""

import numpy as np

from ckmeans._algorithms.assignment import sum_by_cluster
from ckmeans._algorithms.evaluate import compute_rms_radii
from ckmeans._algorithms.results import Assignment
from ckmeans._types import Floats, Indices

# Such a cluster has few rows or is diffuse, and is light beside an average other cluster.
_MAX_ROWS = 5
_MIN_DIFFUSE_RADIUS = 10  # times the median distance of a row from its center
_MAX_WEIGHT, _MAX_SINGLE_ROW_WEIGHT = 0.1, 0.25


def find_outlier_rows(assignment: Assignment, weights: Floats | None, k: int) -> Indices:
    labels, _, distances = assignment
    counts = sum_by_cluster(labels, None if weights is None else np.sign(weights), k)
    cluster_weights = sum_by_cluster(labels, weights, k)
    if cluster_weights.min() > _MAX_SINGLE_ROW_WEIGHT * cluster_weights.max():
        return np.empty(0, np.intp)
    is_suspect = counts <= _MAX_ROWS
    if median := np.median(distances if weights is None else distances[weights > 0]):
        is_suspect |= (
            compute_rms_radii(labels, distances, weights, k) > _MIN_DIFFUSE_RADIUS * median
        )
    other_weights = cluster_weights[counts > 1 if is_suspect.all() else ~is_suspect]
    limits = np.where(counts == 1, _MAX_SINGLE_ROW_WEIGHT, _MAX_WEIGHT)
    is_light = cluster_weights * len(other_weights) <= limits * other_weights.sum()
    is_outlier = (is_suspect & is_light & bool(len(other_weights)))[labels]
    return np.flatnonzero(is_outlier if weights is None else is_outlier & (weights > 0))
