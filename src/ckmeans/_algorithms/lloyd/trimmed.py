"""k-means-- (Chawla and Gionis 2013): Lloyd's algorithm without each iteration's outliers."""

import math

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import (
    assign_rows,
    exclude_empty_rows,
    mask_weights,
    sum_by_cluster,
)
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.evaluate import compute_rms_radii, evaluate_assignment
from ckmeans._algorithms.lloyd.loop import create_lloyd_state, run_lloyd
from ckmeans._algorithms.lloyd.relocation import (
    FarthestPoints,
    find_farthest_points,
    relocate_empty_clusters,
    sum_squared_shifts,
)
from ckmeans._algorithms.outliers import find_upper_quantile
from ckmeans._algorithms.results import FitResult, OutlierThresholds, Solution
from ckmeans._data.row_block import RowSource
from ckmeans._types import Floats, Mask


class TrimmedLloyd:
    """An update is a short run of another Lloyd state on the rows that are kept.

    `inlier_mask` marks the rows that count toward the radii. It starts as the given estimate.
    """

    def __init__(
        self, rows: RowSource, centers: Floats, inlier_mask: Mask, context: FitContext
    ) -> None:
        self.rows, self.centers, self.inlier_mask = rows, centers.copy(), inlier_mask
        self.metric, self.config = context.metric, context.config
        variance = rows.with_weights(mask_weights(rows.sample_weight, inlier_mask)).robust_variance
        self.tolerance = context.compute_tolerance(variance, rows.n_features)
        self.labels = np.full(rows.n_samples, -1, np.int32)  # -1 for an excluded row
        self.assign_labels()

    def assign_labels(self) -> int:
        rows, previous_labels = self.rows, self.labels
        trim, max_score = self.config.outliers
        self.assignment = assign_rows(rows, self.metric, self.centers)
        max_distance = math.inf
        if trim:
            max_distance = find_upper_quantile(self.assignment.distances, rows.sample_weight, trim)
        # A row that is at its center, up to rounding, is never excluded.
        self.thresholds = OutlierThresholds(max(max_distance, self.metric.resolution), max_score)
        self.rms_radii: Floats = np.zeros(len(self.centers))
        if max_score < math.inf:
            self._update_radii()
        self.is_kept = ~self.thresholds.find_excluded(self.assignment, self.rms_radii)
        self.labels = np.where(self.is_kept, self.assignment.labels, np.int32(-1))
        return int(np.count_nonzero(self.labels != previous_labels))

    def _compute_radii(self, mask: Mask) -> Floats:
        labels, _, distances = self.assignment
        weights = mask_weights(self.rows.sample_weight, mask)
        return compute_rms_radii(labels, distances, weights, len(self.centers))

    def _update_radii(self) -> None:
        """Iterate `rms_radii` and `inlier_mask` to a fixed point, as in sigma clipping."""
        clipping_score = max(self.thresholds.score, _tuning.MIN_CLIPPING_SCORE)
        clipping = self.thresholds._replace(score=clipping_score)
        # A cluster with no inlier starts from all of its rows.
        has_no_inlier = self._sum_weights(self.inlier_mask) == 0
        mask = self.inlier_mask | has_no_inlier.take(self.assignment.labels)
        for _ in range(_tuning.MAX_CLIPPING_ITERATIONS):
            self.rms_radii = self._compute_radii(mask)
            self.inlier_mask = ~clipping.find_excluded(self.assignment, self.rms_radii)
            if np.array_equal(mask, self.inlier_mask):
                break
            mask = self.inlier_mask

    def _sum_weights(self, mask: Mask) -> Floats:
        weights = mask_weights(self.rows.sample_weight, mask)
        return sum_by_cluster(self.assignment.labels, weights, len(self.centers))

    def get_kept_rows(self) -> RowSource:
        return self.rows.with_weights(mask_weights(self.rows.sample_weight, self.is_kept))

    def get_cluster_weights(self) -> Floats:
        return self._sum_weights(self.is_kept)

    def find_farthest_points(self) -> FarthestPoints:
        """An excluded row becomes a center only if every other row coincides with one."""
        labels, costs, _ = self.assignment
        points = find_farthest_points(self.rows, labels, costs * self.is_kept, len(self.centers))
        if points.costs.any():
            return points
        return find_farthest_points(self.rows, labels, costs, len(self.centers))

    def get_solution(self, n_iter: int) -> Solution:
        """Return the solution for the rows that are kept."""
        labels, costs, _ = self.assignment
        kept_costs = costs * mask_weights(self.rows.sample_weight, self.is_kept)
        cluster_costs = sum_by_cluster(labels, kept_costs, len(self.centers))
        return Solution(self.centers, labels, self.get_cluster_weights(), cluster_costs, n_iter)

    def relocate_empty_clusters(self) -> bool:
        return relocate_empty_clusters(self)

    def update_centers(self, recompute_sums: bool) -> float:
        if not hasattr(self, "assignment"):  # no labels were assigned since the last update
            return 0
        del self.assignment  # it is about to be out of date, and the run needs its memory
        state = create_lloyd_state(self.get_kept_rows(), self.centers, self.metric)
        max_iter = max(1, self.config.max_iter // _tuning.TRIMMED_RUN_DIVISOR)
        run_lloyd(state, max_iter, self.tolerance)
        previous_centers, self.centers = self.centers, state.centers
        return sum_squared_shifts(self.centers, previous_centers)

    def _round_centers(self) -> Floats:
        """Return the centers as users see them, and make the state describe exactly those."""
        centers = self.metric.restore_centers(self.centers)
        if centers is not self.centers:
            self.centers = self.metric.embed_centers(centers)
            self.assign_labels()
        return centers

    def evaluate(self, n_iter: int) -> FitResult:
        """Return `evaluate_solution` for the rows that are kept."""
        centers = self._round_centers()
        if not self.get_cluster_weights().all():  # rounding may exclude all rows of a cluster
            self.relocate_empty_clusters()
            centers = self._round_centers()
        is_clipped = self.thresholds.score < math.inf
        radii = self.rms_radii if is_clipped else self._compute_radii(self.is_kept)
        weights = mask_weights(self.rows.reported_weight, self.is_kept)
        result = evaluate_assignment(self.metric, centers, self.assignment, weights, radii, n_iter)
        clusters = result.clusters._replace(thresholds=self.thresholds)
        return result._replace(
            clusters=clusters, labels=exclude_empty_rows(self.rows, self.metric, self.labels)
        )
