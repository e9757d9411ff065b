"""Lloyd's algorithm with limits on the clusters' sizes (Bradley, Bennett and Demiriz 2000).

The prices of one assignment start the next, so few rows have to move.
"""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import divide_by_weights
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.limits import SizeLimits
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_lloyd
from ckmeans._algorithms.lloyd.relocation import FarthestPoints, find_farthest_points
from ckmeans._algorithms.lloyd.running_totals import RunningTotals
from ckmeans._algorithms.lloyd.sum_based import SumBasedLloyd
from ckmeans._algorithms.results import Solution
from ckmeans._algorithms.transport import PricedAssignment
from ckmeans._core.masked import compute_masked_totals
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats

# The part of Hamerly's bound that a margin is assumed to lose. The bound is for a row that lies on
# the line of both centers' moves, which few rows come near.
_MARGIN_LOSS_FRACTION = 0.25


class ConstrainedLloyd(SumBasedLloyd):
    """With `skips_rows`, an assignment misses a few changes, unless it follows recomputed sums."""

    def __init__(
        self,
        rows: RowBlock,
        centers: Floats,
        limits: SizeLimits,
        spherical: bool,
        momentum_iterations: int = 0,
        prices: Floats | None = None,
        skips_rows: bool = False,
        expected_change: float = np.inf,
    ) -> None:
        centers = centers.astype(rows.dtype)
        super().__init__(centers, rows.thread_pool, spherical, momentum_iterations, by_column=True)
        self.rows, self.skips_rows = rows, skips_rows
        self.assignment = PricedAssignment(rows, limits, prices, expected_change)
        self.assignment.assign_rows(centers)
        self._assigned_centers, self._needs_exact = centers, False
        self._running = RunningTotals(rows, self.assignment.labels, len(centers), False)
        if skips_rows:
            weights, costs = rows.compute_cluster_costs(centers, self.assignment.labels)
            self.radii = np.sqrt(divide_by_weights(costs, weights))
        self._collect_totals()

    def _collect_totals(self) -> None:
        """Count each part of a split row in its cluster, so that the cost never increases."""
        self.totals, split = self._running.totals, self.assignment.split_rows
        if split is not None:
            indices, corrections = split[0], split[1].copy()
            corrections[np.arange(len(indices)), self.assignment.labels[indices]] -= split[1].sum(1)
            positions, clusters = corrections.nonzero()
            parts = self.rows.take_rows(indices[positions], corrections[positions, clusters])
            self.totals = self.totals + compute_masked_totals(
                parts, clusters.astype(np.int32), len(self.centers), False
            )

    def _estimate_margin_losses(self) -> Floats:
        """Return, by cluster, how much the centers' moves have narrowed a typical gap in costs."""
        moves = np.subtract(self.centers, self._assigned_centers, dtype=np.float64)
        shifts = np.sqrt(np.add.reduce(moves * moves, axis=1))
        shifts += shifts.max()
        return np.asarray(_MARGIN_LOSS_FRACTION * shifts * (2 * self.radii + shifts))

    def assign_labels(self) -> int:
        is_exact = self._needs_exact or not self.skips_rows
        is_current = self.assignment.is_exact or not is_exact
        if is_current and not np.count_nonzero(self.centers != self._assigned_centers):
            return 0
        losses = None if is_exact else self._estimate_margin_losses()
        self.assignment.assign_rows(self.centers, losses)
        self._assigned_centers = self.centers.copy()
        changed_count = self._running.relabel_rows(self.assignment.labels)
        self._collect_totals()
        return changed_count

    def update_centers(self, recompute_sums: bool) -> float:
        self._needs_exact = recompute_sums
        if recompute_sums:
            self._running.recompute_totals()
            self._collect_totals()
        return super().update_centers(recompute_sums)

    def find_farthest_points(self) -> FarthestPoints:
        """A cluster at its minimum size has no row to give."""
        labels, costs = self.assignment.labels, np.empty(self.rows.n_samples)
        weights, _ = self.rows.compute_cluster_costs(self.centers, labels, costs)
        costs *= (weights > self.assignment.limits.min_sizes).take(labels)
        return find_farthest_points(self.rows, labels, costs, len(self.centers))

    def relocate_empty_clusters(self) -> bool:
        """The limits may leave a cluster empty, so the run continues in any case."""
        if not self.get_cluster_weights().all():
            self._needs_exact = True
            super().relocate_empty_clusters()
        return True

    def get_solution(self, n_iter: int) -> Solution:
        labels = self.assignment.labels
        weights, costs = self.rows.compute_cluster_costs(self.centers, labels)
        return Solution(self.centers, labels, weights, costs, n_iter, self.assignment)


def get_limits(context: FitContext) -> SizeLimits:
    assert context.config.size_limits is not None
    return context.config.size_limits


def run_constrained_lloyd(
    rows: RowBlock,
    centers: Floats,
    context: FitContext,
    options: LloydOptions,
    prices: Floats | None = None,
    is_approximate: bool = True,
    expected_change: float = np.inf,
) -> Solution:
    """Run from `centers`, with the limits of `context` scaled to the weight of `rows`.

    An approximate run skips rows until its last assignment, and ends once it gains little.
    """
    state = ConstrainedLloyd(
        rows,
        centers,
        get_limits(context).scale_to(rows),
        context.metric.is_spherical,
        options.momentum_iterations,
        prices,
        is_approximate,
        expected_change,
    )
    tolerance = context.tolerance
    if state.skips_rows:
        # An update gains about its squared shifts times a cluster's weight.
        typical_cost = float(np.sort(state.radii)[len(centers) // 2]) ** 2
        gain = _tuning.get_constrained_min_gain(rows.size, len(centers), context.config.tol)
        tolerance = max(tolerance, gain * len(centers) * typical_cost)
    return state.get_solution(run_lloyd(state, options.max_iter, tolerance, context))
