"""The fits of `select_k`: any k on demand, each from the centers of a smaller one, with scores."""

import math
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import assign_rows, mask_weights
from ckmeans._algorithms.clustering import fit_clusters
from ckmeans._algorithms.config import FitContext, Initializer, OutlierConfig
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._algorithms.evaluate import (
    compute_inertia,
)
from ckmeans._algorithms.initialization import select_plusplus
from ckmeans._algorithms.plan import add_centers
from ckmeans._algorithms.results import FitResult, OutlierThresholds
from ckmeans._algorithms.sampling import sample_at_most, sample_proportionally
from ckmeans._algorithms.selection.criteria import (
    CALINSKI_HARABASZ,
    CRITERIA,
    DAVIES_BOULDIN,
    SILHOUETTE,
    compute_calinski_harabasz,
    compute_center_distances,
    compute_davies_bouldin,
)
from ckmeans._algorithms.selection.outlier_clusters import find_outlier_rows
from ckmeans._algorithms.selection.separation import Separation, measure_separation
from ckmeans._algorithms.silhouette import compute_silhouettes
from ckmeans._data.row_block import RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, Indices, Labels, Mask

# As a second opinion, the silhouette needs fewer rows for each cluster, and fewer of long rows.
_SECONDARY_CLUSTER_DIVISOR, _SECONDARY_ROW_VALUES, _MAX_SECONDARY_DIVISOR = 8, 32, 5
_MAX_STORED_CENTER_BYTES = 1 << 26
_MAX_SEPARATION_VALUES = 1 << 22  # of the copy that the test of separation reads
_MIN_THINNED_ROWS = 30
_LATTICE_TOLERANCE = 1.001
_THRESHOLD_FRACTION = 0.9  # of the distance of the nearest outlier


class Candidate(NamedTuple):
    """The partition of all rows at one k."""

    inertia: float
    scores: dict[str, float]  # by criterion; NaN where it is undefined
    min_cluster_silhouette: float
    outlier_rows: Indices  # those of the clusters that consist of outliers


def _has_distinct_rows(rows: RowSource, count: int, rng: np.random.Generator) -> bool:
    if rows.n_samples < count or not (rows.sample_weight is None or rows.sample_weight.any()):
        return False
    seeds = rows.to_dense(select_plusplus(rows, count, rng))
    return bool(rows.compute_cluster_costs(seeds, rows.assign_labels(seeds))[0].all())


def _is_lattice(metric: DistanceMetric, centers: Floats) -> bool:
    """Return whether most centers are at the same, least distance from their nearest neighbor."""
    distances = compute_center_distances(metric, metric.embed_centers(centers))
    np.fill_diagonal(distances, np.inf)
    return bool(np.median(distances.min(axis=1)) <= _LATTICE_TOLERANCE * distances.min())


class Sweep:
    """Fits are to a coreset if the rows are many. Scores are always those of all rows.

    The rows outside `inlier_mask` have weight 0, until `finalize` trims as much weight.
    """

    def __init__(
        self,
        rows: RowSource,
        inlier_mask: Mask | None,
        criterion: str,
        sample_size: int | None,
        context: FitContext,
    ) -> None:
        self.all_rows, self.criterion, self.context = rows, criterion, context
        self.sample_size = sample_size
        self.trim = context.config.outliers.trim
        if inlier_mask is not None:
            self.trim = float(np.average(~inlier_mask, weights=rows.sample_weight))
            rows = rows.with_weights(mask_weights(rows.sample_weight, inlier_mask))
        self.rows, weights = rows, rows.sample_weight
        self.row_count = rows.n_samples if weights is None else int(np.count_nonzero(weights))
        self.effective_count: float = self.row_count
        if weights is not None:
            user_weights = weights * context.config.weight_scale
            if np.array_equal(user_weights, user_weights.round()):  # they count repeated rows
                self.effective_count = float(user_weights.sum())
        self.max_k = self.row_count - max(1, int(context.config.outliers.trim * self.row_count))
        self.is_lattice = False  # there are `max_k` distinct rows, at regular intervals
        self.candidates: dict[int, Candidate] = {}
        self.results: dict[int, FitResult] = {}  # of `finalize`
        self._centers: dict[int, Floats] = {}
        self._separations: dict[int, Separation] = {}
        self._scored_indices: dict[int, Indices] = {}  # by sample size
        self._training_rows, self._training_max_k = rows, 0

    def get_scores(self, criterion: str, ks: set[int] | None = None) -> dict[int, float]:
        """Return the defined scores in ascending order of k, signed so that higher is better."""
        sign = -1 if criterion == DAVIES_BOULDIN else 1
        scores = {
            k: sign * self.candidates[k].scores[criterion] for k in sorted(ks or self.candidates)
        }
        return {k: score for k, score in scores.items() if not math.isnan(score)}

    def evaluate(self, ks: list[int]) -> None:
        """Add a candidate for each of the ascending `ks`, until too few rows are distinct."""
        for k in ks:
            if k in self.candidates or k > self.max_k:
                continue
            rows = self._get_training_rows(min(ks[-1], self.max_k))
            result = self._fit(rows, k, self.context.with_config(progress=None))
            if not result.clusters.weights.all():
                distinct_rows = result.clusters.centers[result.clusters.weights > 0]
                self.max_k = len(distinct_rows)
                self.is_lattice = _is_lattice(self.context.metric, distinct_rows)
                return
            self._record(result, is_of_all_rows=rows is self.rows)

    def discard_candidates(self, max_k: int) -> None:
        """Remove those above `max_k`, and evaluate no more of them."""
        self.max_k, self.is_lattice = max_k, False
        self.candidates = {k: candidate for k, candidate in self.candidates.items() if k <= max_k}

    def finalize(self, k: int) -> None:
        """Fit all rows at `k`, and replace its candidate, since the scores must be that fit's."""
        result = self._fit(self.rows, k, self.context)
        if self.rows is not self.all_rows:
            result = self._trim_outliers(result)
        self._record(result, is_of_all_rows=True)
        self.candidates[k] = self.candidates[k]._replace(inertia=result.inertia)
        self.results[k] = result

    def measure_separation(self, k: int) -> Separation:
        if k not in self._separations:
            rows, weights = self.rows, self.rows.sample_weight
            max_size = _MAX_SEPARATION_VALUES * rows.n_samples // max(1, rows.size)
            size = min(self._get_default_sample_size(k), max(max_size, 20 * k))
            if self.results and self.context.config.outliers.is_enabled:
                weights = mask_weights(weights, next(iter(self.results.values())).labels >= 0)
            sample = rows.take_rows(self._thin_rows(weights, size), None)
            self._separations[k] = measure_separation(sample, k, self.context)
        return self._separations[k]

    def _trim_outliers(self, result: FitResult) -> FitResult:
        """Return a fit that labels the outliers -1, and new rows only if they are nearly as far."""
        rows, metric = self.all_rows, self.context.metric
        init = Initializer.from_centers(metric.embed_centers(result.clusters.centers))
        k, outliers = len(result.clusters.centers), OutlierConfig(self.trim)
        options = {
            "n_clusters": k,
            "init": init,
            "n_init": 1,
            "effort": "plain",
            "outliers": outliers,
        }
        result = fit_clusters(rows, self.context.with_config(**options))
        clusters = result.clusters
        distances = assign_rows(rows, metric, metric.embed_centers(clusters.centers)).distances
        threshold = clusters.thresholds.distance
        if len(outlier_distances := distances[distances > threshold]):
            threshold = max(threshold, _THRESHOLD_FRACTION * float(outlier_distances.min()))
        return result._replace(clusters=clusters._replace(thresholds=OutlierThresholds(threshold)))

    def _get_default_sample_size(self, k: float) -> int:
        """It changes only where k doubles, so that nearby k share their rows."""
        rounded_k = 50 * 2 ** max(0, math.ceil(math.log2(k / 50)))
        return _tuning.get_silhouette_sample_size(rounded_k, not self.context.metric.is_thread_safe)

    def _get_scored_sample_size(self, k: int) -> int:
        if self.criterion == SILHOUETTE:
            return self._get_default_sample_size(k)
        divisor = math.sqrt(self.rows.size / self.rows.n_samples / _SECONDARY_ROW_VALUES)
        divisor = min(max(1, divisor), _MAX_SECONDARY_DIVISOR)
        size = self._get_default_sample_size(k * divisor / _SECONDARY_CLUSTER_DIVISOR)
        return round(size / divisor)

    def _sample_rows(self, weights: Floats | None, max_size: int) -> Indices:
        """Return ascending indices of rows that stand for equal weights, so some may repeat."""
        rng = self.context.rng
        if weights is None:
            return sample_at_most(self.rows.n_samples, max_size, rng)
        indices = np.flatnonzero(weights)
        if weights[indices].min() == weights.max() and self.effective_count == self.row_count:
            return indices[sample_at_most(len(indices), max_size, rng)]
        return sample_proportionally(weights, round(min(max_size, self.effective_count)), rng)

    def _thin_rows(self, weights: Floats | None, max_size: int) -> Indices:
        """Return `_sample_rows` without repeats, which a test would take for clusters.

        Their number is at most the effective sample size (Kish 1965). A few counts, such as those
        of a histogram, are all the evidence there is, so these rows do repeat.
        """
        if weights is None:
            return self._sample_rows(weights, max_size)
        size = round(weights.sum() ** 2 / (weights @ weights))
        if size < _MIN_THINNED_ROWS and self.effective_count > self.row_count:
            return self._sample_rows(weights, max_size)
        return np.unique(self._sample_rows(weights, min(max_size, size)))

    def _get_training_rows(self, max_k: int) -> RowSource:
        if max_k <= self._training_max_k:
            return self._training_rows
        rows, rng = self.rows, self.context.rng
        size = max(self.sample_size or 0, self._get_default_sample_size(max_k))
        size *= _tuning.K_SEARCH_SIZE_FACTOR
        self._training_rows, self._training_max_k = rows, max_k
        if rows.n_samples > size:
            sample: RowSource
            if self.context.config.outliers.is_enabled or self.context.metric.has_custom_center:
                # Distant rows are to be excluded, or the center function may not accept weights.
                indices = self._sample_rows(rows.sample_weight, size)
                sample = self._select_rows(indices)
            else:  # a uniform sample would miss rare distant rows, which can dominate the inertia
                sample, _ = load_coreset(rows, max_k, size // _tuning.MIN_CORESET_REDUCTION, rng)
            self._training_rows = sample if _has_distinct_rows(sample, max_k, rng) else rows
        return self._training_rows

    def _select_rows(self, indices: Indices) -> RowSource:
        rows = self.rows
        return (
            rows.sample_rows(indices)
            if rows.sample_weight is None
            else rows.take_rows(indices, None)
        )

    def _fit(self, rows: RowSource, k: int, context: FitContext) -> FitResult:
        config, start_k = context.config, max((j for j in self._centers if j <= k), default=0)
        # A warm start would put centers on outliers, and would skip the seedings of `n_init`.
        can_grow = not config.outliers.is_enabled and config.n_init == 1 and k <= 2 * start_k
        if start_k == k or can_grow:
            centers = self._centers[start_k]
            centers = add_centers(rows, centers, k - start_k, context) if start_k < k else centers
            context = context.with_config(init=Initializer.from_centers(centers), n_init=1)
        return fit_clusters(rows, context.with_config(n_clusters=k))

    def _store_centers(self, centers: Floats) -> None:
        self._centers[len(centers)] = centers
        stored_bytes = sum(stored.nbytes for stored in self._centers.values())
        while stored_bytes > max(_MAX_STORED_CENTER_BYTES, centers.nbytes):
            stored_bytes -= self._centers.pop(next(iter(self._centers))).nbytes

    def _record(self, result: FitResult, is_of_all_rows: bool) -> None:
        rows, metric, clusters = self.all_rows, self.context.metric, result.clusters
        centers, k = metric.embed_centers(clusters.centers), len(clusters.centers)
        self._store_centers(centers)
        is_labeled = is_of_all_rows and result.labels.min() >= 0
        assignment = assign_rows(
            rows, metric, centers, result.labels.copy() if is_labeled else None
        )
        weights, reported_weights = self.rows.sample_weight, self.rows.reported_weight
        if clusters.thresholds.is_enabled:
            is_kept = ~clusters.thresholds.find_excluded(assignment, clusters.rms_radii)
            weights, reported_weights = (
                mask_weights(w, is_kept) for w in (weights, reported_weights)
            )
        inertia = compute_inertia(metric, assignment.costs, reported_weights)
        inertia *= self.context.config.weight_scale
        scores, min_silhouette = dict.fromkeys(CRITERIA, math.nan), math.nan
        if k > 1 and (weights is None or weights.any()):
            scores[SILHOUETTE], min_silhouette = self._score_sample(assignment.labels, weights, k)
            count = self.effective_count * self._get_kept_fraction(weights)
            arguments = metric, centers, assignment, weights
            if self.criterion == CALINSKI_HARABASZ:
                scores[self.criterion] = compute_calinski_harabasz(*arguments, max(count, k + 1))
            elif self.criterion == DAVIES_BOULDIN:
                scores[self.criterion] = compute_davies_bouldin(*arguments)
        outlier_rows = find_outlier_rows(assignment, weights, k)
        self.candidates[k] = Candidate(inertia, scores, min_silhouette, outlier_rows)
        score = scores[self.criterion]
        self.context.report(f"k={k}: inertia {inertia:.9g}, {self.criterion} {score:.6g}")

    def _get_kept_fraction(self, weights: Floats | None) -> float:
        all_weights = self.rows.sample_weight
        total = self.rows.n_samples if all_weights is None else all_weights.sum()
        return 1 if weights is None else float(weights.sum() / total)

    def _score_sample(self, labels: Labels, weights: Floats | None, k: int) -> tuple[float, float]:
        """Return the mean silhouette of the scored rows, and the lowest mean of a cluster."""
        size = self.sample_size or self._get_scored_sample_size(k)
        if size not in self._scored_indices:
            self._scored_indices[size] = self._sample_rows(self.rows.sample_weight, size)
        indices = self._scored_indices[size]
        indices = indices if weights is None else indices[weights[indices] > 0]
        is_missing = np.bincount(labels[indices], minlength=k) == 0
        if is_missing.any():  # the sample has missed a rare cluster
            others = np.flatnonzero(is_missing[labels] & (weights is None or weights > 0))
            others = others[np.unique(labels[others], return_index=True)[1]]
            indices = np.sort(np.concatenate([indices, others]))
        present_labels, codes = np.unique(labels[indices], return_inverse=True)
        if len(present_labels) < 2:
            return math.nan, math.nan
        sample, metric = self._select_rows(indices), self.context.metric
        values = compute_silhouettes(sample, metric, codes.astype(np.int32), len(present_labels))
        return float(values.mean()), float((np.bincount(codes, values) / np.bincount(codes)).min())
