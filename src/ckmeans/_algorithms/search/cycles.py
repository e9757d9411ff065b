"""One split-merge cycle, refined by Lloyd's iterations or by Hartigan's transfers.

A cycle (Fritzke 2020) splits clusters, refines, merges back to k and refines again. Its result is
near a local optimum, but a cluster may be empty and a row may not have its nearest center.
"""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.lloyd.loop import InMemoryLloyd, run_lloyd
from ckmeans._algorithms.results import Solution
from ckmeans._algorithms.sampling import sample_proportionally
from ckmeans._algorithms.search.operators import merge_clusters, split_clusters
from ckmeans._algorithms.search.stages import compute_cancellation_ratio
from ckmeans._core.training import (
    HartiganState,
    compute_merged_labels,
    find_ward_merges,
    split_labels_randomly,
)
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Labels

# The solution with k centers, and the cost that the extra centers had saved.
type CycleResult = tuple[Solution, float]


class LloydOperators:
    """Refines by Lloyd's iterations with momentum.

    With `approximate_assignment`, a row takes the center of least approximate distance.
    """

    def __init__(self, rows: RowBlock, context: FitContext, approximate_assignment: bool) -> None:
        self.rows, self.context, self.rng = rows, context, context.rng
        self.n_clusters, self.is_spherical = context.config.n_clusters, context.metric.is_spherical
        self.approximate_assignment = approximate_assignment

    @property
    def max_extra_centers(self) -> int:
        """The number of centers beyond k that the memory bound allows."""
        rows, k = self.rows, self.n_clusters
        return _tuning.get_max_extra_centers(k, rows.size, rows.values.itemsize, rows.n_features)

    def estimate_row_cycles(self) -> float:
        """Return the processor cycles of one split-merge cycle, for each row."""
        rows = self.rows
        return _tuning.estimate_lloyd_row_cycles(
            rows.size / rows.n_samples, rows.n_features, self.n_clusters, rows.is_sparse
        )

    def estimate_cycles(self) -> float:
        """Return the processor cycles of one split-merge cycle."""
        row_cycles = self.rows.n_samples * self.estimate_row_cycles()
        return _tuning.estimate_split_merge_cycles(
            row_cycles, self.rows.n_features, self.n_clusters
        )

    def get_pass_counts(self) -> tuple[int, int]:
        """Return the maximum number of passes after a split, and after a merge."""
        return _tuning.get_lloyd_pass_counts(self.n_clusters, self.rows.is_sparse)

    def refine_centers(self, centers: Floats) -> Solution:
        pass_count = self.get_pass_counts()[len(centers) == self.n_clusters]
        state = InMemoryLloyd(
            self.rows,
            centers,
            self.is_spherical,
            momentum_iterations=pass_count,
            skip_finalization=True,
            approximate_assignment=self.approximate_assignment,
        )
        tolerance = _tuning.get_trial_tolerance_factor(self.rows.n_samples) * self.context.tolerance
        max_iter = min(pass_count, self.context.config.max_iter)
        return state.get_solution(run_lloyd(state, max_iter, tolerance))

    def merge_to_k(self, centers: Floats) -> CycleResult:
        """Refine more than k centers, merge them down to k, and refine again."""
        # Each step releases the previous centers, for the memory bound.
        solution = self.refine_centers(centers)
        centers, weights, split_cost = solution.centers, solution.cluster_weights, solution.cost
        if self.is_spherical:  # the norms of the sums; see `compute_center_distances`
            weights = np.maximum(weights - solution.cluster_costs / 2, 0)
        del solution
        centers = merge_clusters(self.rows, centers, weights, self.n_clusters, self.rng)
        solution = self.refine_centers(centers)
        return solution, abs(solution.cost - split_cost)

    def split_and_merge(self, solution: Solution, count: int) -> CycleResult:
        """Run one cycle with `count` extra centers."""
        return self.merge_to_k(
            split_clusters(self.rows, solution.centers, solution.labels, count, self.rng)
        )

    def run_cycle(self, solution: Solution, split_fraction: float) -> CycleResult:
        """Run one cycle with about `split_fraction` times k extra centers."""
        count = _tuning.get_split_count(self.n_clusters, split_fraction)
        return self.split_and_merge(solution, min(count, self.max_extra_centers))


class HartiganOperators(LloydOperators):
    """Refines by transfers of single rows. It works on labels, and computes centers at the end."""

    @property
    def max_extra_centers(self) -> int:
        max_clusters = _tuning.get_max_hartigan_clusters(self.rows.n_features)
        return min(super().max_extra_centers, max_clusters - self.n_clusters)

    def estimate_row_cycles(self) -> float:
        if self.rows.is_sparse:
            return super().estimate_row_cycles()
        return _tuning.estimate_hartigan_row_cycles(self.rows.n_features, self.n_clusters)

    def get_pass_counts(self) -> tuple[int, int]:
        return super().get_pass_counts() if self.rows.is_sparse else _tuning.HARTIGAN_PASS_COUNTS

    def _transfer_rows(self, labels: Labels, cluster_count: int) -> tuple[HartiganState, int]:
        state = HartiganState(self.rows, labels, cluster_count, self.is_spherical)
        n_iter, max_iter = 1, self.get_pass_counts()[cluster_count == self.n_clusters]
        min_transfers = self.rows.n_samples // _tuning.ROWS_PER_FINAL_TRANSFER
        while state.transfer_rows() > min_transfers and n_iter < max_iter:
            n_iter += 1
        return state, n_iter

    def _get_solution(self, state: HartiganState, n_iter: int) -> Solution:
        centers = state.centers
        weights, costs = self.rows.compute_cluster_costs(centers, state.labels)
        return Solution(centers, state.labels, weights, costs, n_iter)

    def _refine_and_merge(self, labels: Labels, cluster_count: int) -> tuple[Labels, float]:
        """Return the labels after merging to k, and the between-cluster term before merging."""
        state, _ = self._transfer_rows(labels, cluster_count)
        merge_count = cluster_count - self.n_clusters
        pairs, _ = find_ward_merges(*state.compute_center_distances(), merge_count)
        merged_labels = compute_merged_labels(cluster_count, pairs).take(state.labels)
        return merged_labels, state.between_cluster_term

    def _merge_labels_to_k(self, labels: Labels, cluster_count: int) -> CycleResult:
        labels, split_term = self._refine_and_merge(labels, cluster_count)
        state, n_iter = self._transfer_rows(labels, self.n_clusters)
        return self._get_solution(state, n_iter), abs(split_term - state.between_cluster_term)

    def _assign_labels(self, centers: Floats) -> Labels:
        return self.rows.assign_labels(centers, approximate_assignment=self.approximate_assignment)

    def refine_centers(self, centers: Floats) -> Solution:
        return self._get_solution(*self._transfer_rows(self._assign_labels(centers), len(centers)))

    def merge_to_k(self, centers: Floats) -> CycleResult:
        return self._merge_labels_to_k(self._assign_labels(centers), len(centers))

    def split_and_merge(self, solution: Solution, count: int) -> CycleResult:
        # A random part of a cluster has about its mean. The first transfers separate the two.
        k, parents = self.n_clusters, sample_proportionally(solution.cluster_costs, count, self.rng)
        uniform = self.rng.random(self.rows.n_samples, np.float32)
        return self._merge_labels_to_k(
            split_labels_randomly(solution.labels, k, parents, uniform), k + count
        )


def choose_operators(
    rows: RowBlock, solution: Solution, context: FitContext, cycle_budget: float
) -> LloydOperators:
    """Return the better operators for a search near `solution`, within `cycle_budget`."""
    n, d, k = rows.n_samples, rows.n_features, context.config.n_clusters
    ratio = compute_cancellation_ratio(
        solution, not (rows.is_sparse or context.metric.is_spherical)
    )
    is_approximate = _tuning.prefers_approximate_assignment(d, k, ratio)
    hartigan = HartiganOperators(rows, context, is_approximate)
    # A transfer compares a row with every center, so dense rows must have the time for it.
    prefers_hartigan = rows.is_sparse or (
        _tuning.prefers_hartigan(n, d, k) and n * hartigan.estimate_row_cycles() < 2 * cycle_budget
    )
    fits_in_memory = 2 * k <= _tuning.get_max_hartigan_clusters(d)
    if prefers_hartigan and fits_in_memory and ratio < _tuning.MAX_HARTIGAN_CANCELLATION_RATIO:
        return hartigan
    return LloydOperators(rows, context, is_approximate)
