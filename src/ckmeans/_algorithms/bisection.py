"""Bisecting k-means (Steinbach et al. 2000): split one cluster in two until there are enough."""

import heapq
from collections.abc import Callable

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.fit import run_fit
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.plan import FitPlan
from ckmeans._algorithms.reduction import Reduction
from ckmeans._algorithms.results import Solution
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Indices

# A split of dense rows ends once its centers move by this fraction of the rows' variance. The
# refinement on all rows gains more than further iterations would.
_MIN_DENSE_TOLERANCE = 2e-3


def _run_split(reduction: Reduction, context: FitContext) -> Solution:
    rows = reduction.rows
    momentum_iterations = 0 if rows.is_sparse else _tuning.MOMENTUM_ITERATIONS
    options = LloydOptions(context.config.max_iter, momentum_iterations)
    return run_to_convergence(rows, initialize_centers(rows, context), context, options)


def _split_rows(rows: RowBlock, variance: float, context: FitContext) -> Solution:
    tolerance = context.compute_tolerance(variance, rows.n_features)
    if not rows.is_sparse and tolerance:
        tolerance = max(tolerance, _MIN_DENSE_TOLERANCE * variance)
    return run_fit(rows, FitPlan(tolerance=tolerance, optimize=_run_split), context)


def find_bisection_centers(
    rows: RowBlock,
    context: FitContext,
    splits_by_weight: bool,
    create_initializer: Callable[[Indices], Initializer],
) -> Floats:
    """Return the embedded centers of the leaves. Some repeat if too few rows are distinct.

    The leaf of the highest cost, or weight, is split next. `create_initializer` receives the
    indices of its rows.
    """
    k, weights = context.config.n_clusters, rows.sample_weight
    indices = np.arange(rows.n_samples) if weights is None else np.flatnonzero(weights)
    centers = np.repeat(rows.to_dense(indices[:1]), k, axis=0)
    # A heap of each leaf's negated priority, center index, row indices and variance.
    leaves, leaf_count = [(0.0, 0, indices, rows.robust_variance)], 1
    while leaves and leaf_count < k:
        _, index, indices, variance = heapq.heappop(leaves)
        if len(indices) < 2:
            continue
        block = rows
        if len(indices) < rows.n_samples:
            block = rows.take_rows(indices, None if weights is None else weights[indices])
        init = create_initializer(indices)
        solution = _split_rows(
            block, variance, context.with_config(n_clusters=2, init=init, progress=None)
        )
        if not solution.cluster_weights.all():  # the rows are equal
            continue
        priorities = solution.cluster_weights if splits_by_weight else solution.cluster_costs
        for half, center_index in enumerate((index, leaf_count)):
            centers[center_index] = solution.centers[half]
            members = indices[solution.labels == half]
            variance = float(solution.cluster_costs[half] / solution.cluster_weights[half])
            heapq.heappush(leaves, (-float(priorities[half]), center_index, members, variance))
        leaf_count += 1
        context.report(f"bisection {leaf_count - 1}: {len(indices)} rows")
    return centers
