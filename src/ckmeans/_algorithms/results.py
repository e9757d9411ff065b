"""The records that a fit produces: a `Solution` for each run, and one `FitResult` for the user."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ckmeans._types import Floats, Labels, Mask

# Rounding must not exclude rows that are all exactly one radius from their center.
_MIN_SCORE_THRESHOLD = 1 + 1e-9


@dataclass(slots=True)
class Solution:
    """Embedded centers and the labels that they give. Weights are those of the rows."""

    centers: Floats
    labels: Labels
    cluster_weights: Floats
    cluster_costs: Floats
    n_iter: int
    assignment: Any = None  # under size limits, the `PricedAssignment` that gave the labels
    cost: float = field(init=False)

    def __post_init__(self) -> None:
        self.cost = float(np.add.reduce(self.cluster_costs))


def get_cost(solution: Solution) -> float:
    return solution.cost


class Assignment(NamedTuple):
    """Each row's nearest center, and its cost and distance there."""

    labels: Labels
    costs: Floats
    distances: Floats

    def compute_outlier_scores(self, rms_radii: Floats) -> Floats:
        """Return distance / radius. For a radius of 0, that is 0 at the center, else infinity."""
        scores = rms_radii.take(self.labels)
        with np.errstate(all="ignore"):
            np.divide(self.distances, scores, scores)
        scores[self.distances == 0] = 0
        return scores


class OutlierThresholds(NamedTuple):
    """A row is excluded if its distance or its outlier score exceeds these values."""

    distance: float = math.inf
    score: float = math.inf

    @property
    def is_enabled(self) -> bool:
        return self.distance < math.inf or self.score < math.inf

    def find_excluded(self, assignment: Assignment, rms_radii: Floats) -> Mask:
        is_excluded = assignment.distances > self.distance
        if self.score < math.inf:
            scores = assignment.compute_outlier_scores(rms_radii)
            is_excluded |= scores > max(self.score, _MIN_SCORE_THRESHOLD)
        return is_excluded

    def compute_max_distances(self, rms_radii: Floats) -> Floats:
        """Return, for each cluster, the distance beyond which a row is excluded."""
        if self.score == math.inf:
            return np.full(len(rms_radii), self.distance)
        return np.minimum(self.distance, self.score * rms_radii)


class Clusters(NamedTuple):
    """The centers as users see them, and what prediction and `partial_fit` need besides."""

    centers: Floats
    weights: Floats  # in the user's unit
    rms_radii: Floats  # the root-mean-square distances; NaN for a center that no fit produced
    thresholds: OutlierThresholds = OutlierThresholds()
    # The float64 values of float32 centers, in which `partial_fit` accumulates small steps.
    means: Floats | None = None
    # Under a spherical metric, the norm of each cluster's mean unit vector. None stands for ones.
    resultant_lengths: Floats | None = None
    # With missing cells, each mean's weight divided by its cluster's. None stands for ones.
    relative_column_weights: Floats | None = None
    # Under size limits, what `predict` subtracts from each center's cost.
    offsets: Floats | None = None


class FitResult(NamedTuple):
    clusters: Clusters
    labels: Labels  # -1 for an excluded row
    inertia: float
    n_iter: int
