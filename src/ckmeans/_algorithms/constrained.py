"""The stages of a fit under size limits: samples, seeding, search and evaluation."""

import math
from functools import partial

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import sum_by_cluster
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._algorithms.evaluate import compute_rms_radii, evaluate_assignment
from ckmeans._algorithms.fit import find_solution, run_fit
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.limits import SizeLimits
from ckmeans._algorithms.lloyd.constrained import get_limits, run_constrained_lloyd
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.plan import FitPlan, plan_constrained_effort
from ckmeans._algorithms.reduction import Reduction
from ckmeans._algorithms.results import Assignment, FitResult, Solution
from ckmeans._algorithms.sampling import sample_by_weight, sample_proportionally
from ckmeans._algorithms.search.price_swaps import run_price_swaps, split_cluster
from ckmeans._algorithms.transport import PricedAssignment
from ckmeans._core.masked import MaskedCenters
from ckmeans._data.row_block import RowBlock
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats


def _draw_sample(rows: RowBlock, size: int, context: FitContext) -> RowBlock:
    """Sample uniformly, which estimates sizes best, unless a few remote rows may form a cluster."""
    limits = get_limits(context)
    if limits.min_sizes.min() * size >= _tuning.MIN_ROWS_PER_CLUSTER * limits.total:
        return rows.take_rows(sample_by_weight(rows, size, context.rng), None)
    return load_coreset(rows, context.config.n_clusters, size, context.rng)[0]


def _draw_stratified_sample(
    rows: RowBlock, step: int, solution: Solution, rng: np.random.Generator
) -> RowBlock:
    """Take every `step`-th row of each cluster of `solution`, so that the sample has their sizes.

    The prices of a uniform sample would mostly correct its own sampling error.
    """
    offsets, weights = solution.assignment.prices[:-1].copy(), rows.reported_weight
    labels = MaskedCenters(rows, solution.centers, offsets=offsets).assign_labels()
    order = labels.astype(np.min_scalar_type(len(offsets))).argsort(kind="stable")
    if weights is None:
        return rows.take_rows(order[rng.integers(step) :: step], None)
    return rows.take_rows(
        order[sample_proportionally(weights[order], len(order) // step, rng)], None
    )


def _lift_solution(
    rows: RowBlock, context: FitContext, options: LloydOptions, solution: Solution
) -> Solution:
    """Each sample's centers and prices start the next larger one, which then needs few moves."""
    for step in _tuning.get_constrained_sample_steps(rows.n_samples, solution.labels.size):
        sample = _draw_stratified_sample(rows, step, solution, context.rng)
        solution = _continue_run(sample, solution, context, options)
    return _continue_run(rows, solution, context, options)


def _continue_run(
    rows: RowBlock, solution: Solution, context: FitContext, options: LloydOptions
) -> Solution:
    if _tuning.is_constrained_run_large(rows.size, context.config.n_clusters):
        options = LloydOptions(options.max_iter)  # the run is short, so momentum would overshoot
    previous: PricedAssignment = solution.assignment
    # A sample's error, and so the change in prices, falls with the square root of its size.
    # An overestimate is cheaper, since the rows that it adds are scanned in parallel.
    change = (previous.first_change or 0) * math.sqrt(previous.rows.n_samples / rows.n_samples)
    solution = run_constrained_lloyd(
        rows, solution.centers, context, options, previous.prices, expected_change=2 * change
    )
    context.report_solution(f"{rows.n_samples} rows", solution)
    return solution


def _reduce_to_sample(
    rows: RowBlock, context: FitContext, options: LloydOptions
) -> Reduction | None:
    size = _tuning.get_constrained_sample_size(context.config.n_clusters)
    if rows.n_samples <= 2 * size:
        return None
    return Reduction(
        _draw_sample(rows, size, context), partial(_lift_solution, rows, context, options)
    )


def _match_limits(centers: Floats, sizes: Floats, limits: SizeLimits) -> Floats:
    """Reorder the centers, so that the larger clusters get the larger limits."""
    matched = np.empty_like(centers)
    matched[limits.rank_clusters()] = centers[sizes.argsort(kind="stable")]
    return matched


def _balance_centers(rows: RowBlock, solution: Solution, context: FitContext) -> Floats:
    """Move centers from clusters that are far too small into those that are far too large.

    Under the limits, many rows would have to pass through many clusters to the same effect.
    """
    limits, options = get_limits(context).scale_to(rows), LloydOptions(_tuning.BALANCING_MAX_ITER)
    matching = limits.rank_clusters()
    lower, upper = limits.min_sizes[matching], limits.max_sizes[matching]
    for _ in range(_tuning.BALANCING_ROUNDS):
        order = solution.cluster_weights.argsort(kind="stable")
        sizes = solution.cluster_weights[order]
        targets = np.clip(sizes, lower, upper)
        ratios = np.divide(sizes, targets, out=np.ones(len(sizes)), where=targets > 0)
        ranks = ratios.argsort(kind="stable")
        count = np.count_nonzero(ratios[ranks[::-1]] - ratios[ranks] > _tuning.BALANCING_MIN_GAP)
        if not count:
            break
        centers = solution.centers.copy()
        for moved, parent in zip(order[ranks[:count]], order[ranks[::-1]], strict=False):
            split_cluster(rows, centers, solution.labels, parent, moved, context.rng)
        solution = run_to_convergence(rows, centers, context, options)
    return solution.centers


def _initialize_and_run(
    reduction: Reduction, context: FitContext, options: LloydOptions, starts_from_fit: bool
) -> Solution:
    rows, limits = reduction.rows, get_limits(context)
    if starts_from_fit:
        start = context.with_config(n_init=1, progress=None)
        centers = _balance_centers(rows, find_solution(rows, start), start)
    else:
        centers = initialize_centers(rows, context)
    if context.config.init.is_seeding and not limits.is_uniform:
        sizes = sum_by_cluster(rows.assign_labels(centers), rows.sample_weight, len(centers))
        centers = _match_limits(centers, sizes, limits)
    return run_constrained_lloyd(
        rows, centers, context, options, None, options.momentum_iterations > 0
    )


def _plan_stages(context: FitContext) -> FitPlan:
    config = context.config
    options, max_no_improvement = plan_constrained_effort(config)
    is_accelerated = options.momentum_iterations > 0
    starts_from_fit = is_accelerated and config.init.is_seeding
    return FitPlan(
        reducers=(partial(_reduce_to_sample, options=options),) if is_accelerated else (),
        optimize=partial(_initialize_and_run, options=options, starts_from_fit=starts_from_fit),
        searches=(
            partial(run_price_swaps, options=options, max_no_improvement=max_no_improvement),
        ),
    )


def _evaluate_solution(rows: RowBlock, metric: DistanceMetric, solution: Solution) -> FitResult:
    """The assignment must be optimal for the centers that users see."""
    assignment: PricedAssignment = solution.assignment
    centers = metric.restore_centers(solution.centers)
    embedded = metric.embed_centers(centers)
    if not (assignment.is_exact and centers is solution.centers):
        assignment.assign_rows(embedded)
    labels, offsets = assignment.finalize(embedded)
    costs = metric.compute_costs(rows, embedded, labels)
    assigned = Assignment(labels, costs, metric.convert_costs_to_distances(costs))
    radii = compute_rms_radii(labels, assigned.distances, rows.sample_weight, len(centers))
    result = evaluate_assignment(
        metric, centers, assigned, rows.reported_weight, radii, solution.n_iter
    )
    return result._replace(clusters=result.clusters._replace(offsets=offsets))


def fit_with_limits(rows: RowBlock, context: FitContext) -> FitResult:
    """Return the result for dense float rows, in the unit of their weights."""
    solution = run_fit(rows, _plan_stages(context), context)
    return _evaluate_solution(rows, context.metric, solution)
