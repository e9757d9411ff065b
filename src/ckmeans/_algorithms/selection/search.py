"""The search for k: which values to try, which one to choose, and whether it shows clusters."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.results import FitResult
from ckmeans._algorithms.selection.criteria import CALINSKI_HARABASZ, SILHOUETTE
from ckmeans._algorithms.selection.sweep import Candidate, Sweep
from ckmeans._data.row_block import NO_ROWS, RowSource
from ckmeans._types import Indices

# Without `ks`, every k up to the first is tried, then doublings up to the second, and further ones
# up to the third while the last has the best score.
INITIAL_MAX_K, _LOOKAHEAD_K, MAX_K = 20, 160, 640
_MAX_K_OF_FEW_ROWS = 5
_GRID_RATIO = 1.15  # of adjacent k, where the Calinski-Harabasz score may have a peak
_MAX_SCORE_AFTER_PEAK = 0.9  # the score must fall to this fraction by twice the k of a peak
_MIN_SILHOUETTE_GAIN = 1.1  # for the silhouette to overrule the Calinski-Harabasz score
_MIN_SEPARATED_FRACTION = 0.7
# With fewer rows per cluster a test has little power, and this silhouette in each cluster suffices.
_MIN_TESTED_CLUSTER_ROWS, _MIN_EVIDENT_SILHOUETTE = 12, 0.8
_MAX_OUTLIER_ROUNDS, _MAX_OUTLIER_FRACTION = 4, 0.05
# A runner-up's score is within this fraction divided by k, since one more cluster changes a score
# by about 1 / k; or within the second fraction, if it is a peak of its own.
_NEIGHBOR_TOLERANCE, _PEAK_TOLERANCE, _MAX_RUNNER_UPS = 0.3, 0.05, 3


class Choice(NamedTuple):
    k: int
    criterion: str  # the one that decided


class KSearchResult(NamedTuple):
    choice: Choice
    fit: FitResult  # of all rows
    candidates: dict[int, Candidate]  # in ascending order of k
    has_structure: bool
    runner_up_ks: tuple[int, ...]
    trim: float  # that of `fit`, which the search sets if it finds outliers
    outlier_count: int  # of those


def _find_best_k(scores: dict[int, float]) -> int:
    """Return the k of the highest score; the lowest on a tie."""
    return max(scores, key=scores.__getitem__)


def _is_evident(sweep: Sweep, k: int) -> bool:
    is_small = sweep.effective_count < _MIN_TESTED_CLUSTER_ROWS * k
    return is_small and sweep.candidates[k].min_cluster_silhouette > _MIN_EVIDENT_SILHOUETTE


def _has_structure(sweep: Sweep, k: int) -> bool:
    return _is_evident(sweep, k) or sweep.measure_separation(k).is_significant


def _is_separated(sweep: Sweep, k: int) -> bool:
    """Return whether most clusters at `k` are separated from their neighbors."""
    if _is_evident(sweep, k):
        return True
    return sweep.measure_separation(k).separated_fraction >= _MIN_SEPARATED_FRACTION


def _is_peak(scores: dict[int, float], k: int) -> bool:
    """Return whether the Calinski-Harabasz score at `k` is the highest up to 2 k, and falls."""
    if scores[k] < max(score for j, score in scores.items() if j <= 2 * k):
        return False
    later_scores = [score for j, score in scores.items() if k < j <= 2 * k]
    threshold = _MAX_SCORE_AFTER_PEAK * scores[k]
    return scores[k] == math.inf or min(later_scores, default=math.inf) <= threshold


def _refine_maximum(sweep: Sweep, criterion: str, k: int) -> int:
    """Bisect the gaps around `k` until a k is better than both k - 1 and k + 1. Return that k."""
    while True:
        scores = sweep.get_scores(criterion)
        lower = max((j for j in sweep.candidates if j < k), default=k)
        upper = min((j for j in sweep.candidates if j > k), default=k)
        count = len(sweep.candidates)
        sweep.evaluate([(lower + k) // 2, (k + upper + 1) // 2])
        if len(sweep.candidates) == count:
            return k
        scores = sweep.get_scores(criterion)
        k = _find_best_k({j: scores[j] for j in scores if lower < j < upper or j == k})


def _subdivide_gaps(sweep: Sweep) -> None:
    """Try more k wherever the Calinski-Harabasz score could have a peak."""
    while True:
        scores, new_ks = sweep.get_scores(CALINSKI_HARABASZ), []
        for lower, upper in itertools.pairwise(scores):
            # The inertia cannot rise with k, which bounds the score within a gap.
            bound = scores[upper] * (upper - 1) / lower
            best_score = max(score for k, score in scores.items() if k <= lower)
            later_scores = [score for k, score in scores.items() if upper < k <= 2 * upper]
            is_rising = min(later_scores, default=0) * _MAX_SCORE_AFTER_PEAK > scores[upper]
            if upper > max(lower + 1, _GRID_RATIO * lower) and bound > best_score and not is_rising:
                new_ks.append(round(math.sqrt(lower * upper)))
        count = len(sweep.candidates)
        sweep.evaluate(new_ks)
        if len(sweep.candidates) == count:
            return


def _get_max_k(distinct_count: int) -> int:
    """Return the largest k to try. With fewer rows per cluster, every score rises by chance."""
    return max(2, distinct_count // 3, min(distinct_count // 2, _MAX_K_OF_FEW_ROWS))


def _limit_range_on_lattice(sweep: Sweep) -> None:
    """Treat rounded values as few rows. Otherwise each distinct row would become a cluster."""
    if sweep.is_lattice and sweep.max_k > _MAX_K_OF_FEW_ROWS:
        sweep.discard_candidates(_get_max_k(sweep.max_k))


def _try_doublings(sweep: Sweep, limit: int) -> None:
    lookahead_k = _LOOKAHEAD_K if sweep.context.metric.is_thread_safe else INITIAL_MAX_K
    k = max(sweep.candidates)
    while k < min(limit, sweep.max_k) and (
        k < lookahead_k or 2 * _find_best_k(sweep.get_scores(sweep.criterion)) >= k
    ):
        sweep.evaluate([min(2 * k, limit)])
        sweep.evaluate([k := min(2 * k, limit, sweep.max_k)])  # `max_k` may have fallen
    _limit_range_on_lattice(sweep)


def _grow_range(sweep: Sweep, limit: int) -> int:
    """Look for a better k beyond the initial range. Return the end of the range that is needed."""
    _try_doublings(sweep, limit)
    criterion = sweep.criterion
    if criterion != CALINSKI_HARABASZ:
        return 2 * _refine_maximum(sweep, criterion, _find_best_k(sweep.get_scores(criterion)))
    _subdivide_gaps(sweep)
    scores, silhouettes = sweep.get_scores(criterion), sweep.get_scores(SILHOUETTE)
    peak_k = max((k for k in scores if _is_peak(scores, k)), default=0)
    peak_k = peak_k and _refine_maximum(sweep, criterion, peak_k)
    k = _find_best_k(silhouettes) if silhouettes else 0
    if 2 * k > max(INITIAL_MAX_K, 2 * peak_k) and k < max(silhouettes):
        k = _refine_maximum(sweep, SILHOUETTE, k)
        return 2 * (k if _is_separated(sweep, k) else peak_k)
    return 2 * peak_k


def _choose_k(sweep: Sweep, ks: set[int]) -> Choice:
    """Return the best of `ks`. The silhouette decides where Calinski-Harabasz is known to fail."""
    scores, silhouettes = sweep.get_scores(sweep.criterion, ks), sweep.get_scores(SILHOUETTE, ks)
    choice = Choice(k := _find_best_k(scores), sweep.criterion)
    if sweep.criterion != CALINSKI_HARABASZ or k not in silhouettes:
        return choice
    other_k = _find_best_k(silhouettes)
    if other_k == k:
        return choice
    if other_k > k:  # noise in many columns hides the fall of the inertia, and the score declines
        is_overruled = other_k < max(silhouettes) and _is_separated(sweep, other_k)
    else:  # cutting elongated clusters into pieces raises the score without limit
        is_clearly_better = silhouettes[other_k] > _MIN_SILHOUETTE_GAIN * silhouettes[k]
        if is_overruled := is_clearly_better or not _has_structure(sweep, k):
            sweep.evaluate([min(2 * k, sweep.max_k)])
            is_overruled = not _is_peak(sweep.get_scores(sweep.criterion), k)
    return Choice(other_k, SILHOUETTE) if is_overruled else choice


def _find_runner_ups(scores: dict[int, float], best_k: int) -> list[int]:
    ks, values, best_score = list(scores), list(scores.values()), scores[best_k]

    def is_close(index: int) -> bool:
        is_local_maximum = values[index] == max(values[max(0, index - 1) : index + 2])
        tolerance = max(_NEIGHBOR_TOLERANCE / best_k, _PEAK_TOLERANCE * is_local_maximum)
        return ks[index] != best_k and best_score - values[index] < tolerance * abs(best_score)

    close_ks = [k for index, k in enumerate(ks) if is_close(index)]
    return sorted(close_ks, key=lambda k: -scores[k])


class _Search:
    """The search on one set of inliers."""

    def __init__(self, sweep: Sweep, requested_ks: list[int] | None) -> None:
        # Dense centers must stay small beside sparse rows.
        memory_limit = _tuning.get_max_cluster_mean_values(sweep.rows.size) // sweep.rows.n_features
        self.limit = min(MAX_K, _get_max_k(sweep.row_count), max(INITIAL_MAX_K, memory_limit))
        self.sweep = sweep
        self.is_complete = requested_ks is not None
        initial_ks = requested_ks or list(range(2, min(INITIAL_MAX_K, self.limit) + 1))
        sweep.evaluate(initial_ks)
        if requested_ks is None:
            _limit_range_on_lattice(sweep)
        self.ks = set(sweep.candidates)

    def grow_range(self) -> None:
        max_k = max(INITIAL_MAX_K, _grow_range(self.sweep, self.limit))
        self.ks = {k for k in self.sweep.candidates if k <= max_k}
        self.is_complete = True

    def find_outlier_rows(self) -> Indices:
        """Return those of the chosen k; and if there are any, those of the criterion's best k."""
        sweep = self.sweep
        indices = sweep.candidates[_choose_k(sweep, self.ks).k].outlier_rows
        best = sweep.candidates[_find_best_k(sweep.get_scores(sweep.criterion, self.ks))]
        return np.union1d(indices, best.outlier_rows) if len(indices) else indices

    def get_result(self, outlier_count: int) -> KSearchResult:
        sweep = self.sweep
        # A fit to all rows changes the scores of its k, so another k may become the best.
        while (choice := _choose_k(sweep, self.ks)).k not in sweep.results:
            sweep.finalize(choice.k)
        scores = sweep.get_scores(choice.criterion, self.ks)
        silhouettes = sweep.get_scores(SILHOUETTE, self.ks)
        tested_ks = [choice.k, _find_best_k(silhouettes or scores)]
        min_silhouette = silhouettes.get(choice.k, 0) / _MIN_SILHOUETTE_GAIN
        runner_up_ks = [
            k
            for k in _find_runner_ups(scores, choice.k)
            if abs(k - choice.k) == 1 or silhouettes.get(k, 0) >= min_silhouette
        ]
        return KSearchResult(
            choice,
            sweep.results[choice.k],
            {k: sweep.candidates[k] for k in sorted(self.ks)},
            any(_has_structure(sweep, k) for k in tested_ks),
            tuple(runner_up_ks[:_MAX_RUNNER_UPS]),
            sweep.trim,
            outlier_count,
        )


def search_k(
    rows: RowSource,
    ks: list[int] | None,
    criterion: str,
    sample_size: int | None,
    context: FitContext,
) -> KSearchResult | None:
    """Return None if no k of at least 2 has enough distinct rows.

    If the best partition gives clusters to a few outliers, the search is repeated without them.
    """

    def start_search(outlier_rows: Indices) -> _Search | None:
        inlier_mask = np.ones(rows.n_samples, bool)
        inlier_mask[outlier_rows] = False
        mask = inlier_mask if len(outlier_rows) else None
        search = _Search(Sweep(rows, mask, criterion, sample_size, context), ks)
        return search if search.sweep.get_scores(criterion) else None

    if (search := start_search(outlier_rows := NO_ROWS)) is None:
        return None
    max_outlier_count = max(1, _MAX_OUTLIER_FRACTION * search.sweep.row_count)
    rounds_left = 0 if context.config.outliers.is_enabled else _MAX_OUTLIER_ROUNDS
    while True:
        more_rows = np.union1d(outlier_rows, search.find_outlier_rows() if rounds_left else NO_ROWS)
        is_new = len(outlier_rows) < len(more_rows) <= max_outlier_count
        if is_new and (next_search := start_search(more_rows)):
            search, outlier_rows, rounds_left = next_search, more_rows, rounds_left - 1
        elif search.is_complete:
            return search.get_result(len(outlier_rows))
        else:
            search.grow_range()
