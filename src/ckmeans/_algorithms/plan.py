"""The stages of a fit. Only this module reads `effort`, or plans by storage and metric."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ckmeans import _tuning
from ckmeans._algorithms.config import FitConfig, FitContext
from ckmeans._algorithms.evaluate import evaluate_solution
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.lloyd.loop import (
    LloydOptions,
    create_lloyd_state,
    run_lloyd,
    run_to_convergence,
)
from ckmeans._algorithms.reduction import (
    Reduction,
    reduce_by_sorting,
    reduce_columns,
    reduce_duplicates,
    reduce_for_generic_metric,
    reduce_to_coreset,
)
from ckmeans._algorithms.results import FitResult, Solution
from ckmeans._algorithms.search.annealing import anneal_centers, prefers_annealing, run_annealing
from ckmeans._algorithms.search.operators import split_clusters
from ckmeans._algorithms.search.split_merge import run_single_cycle, run_split_merge
from ckmeans._algorithms.search.stages import is_well_separated
from ckmeans._data.protocols import DistributedRows
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats
lazy from ckmeans._algorithms import distributed, minibatch
lazy from ckmeans._algorithms.search import directions, generic, genetic, imputation, optimal_1d

EFFORTS = ("auto", "plain", "quick", "standard", "thorough")

# A stage receives the rows of the reduction before it. The plan guarantees the type that it needs.
type Reducer = Callable[[Any, FitContext], Reduction | None]
type Optimizer = Callable[[Reduction, FitContext], Solution]
type LocalSearch = Callable[[Any, Solution, FitContext], Solution]  # it never increases the cost


def initialize_and_run_lloyd(reduction: Reduction, context: FitContext) -> Solution:
    centers = initialize_centers(reduction.seeding_rows or reduction.rows, context)
    options = LloydOptions(context.config.max_iter)
    return run_to_convergence(reduction.rows, centers, context, options)


def train_and_run_lloyd(reduction: Reduction, context: FitContext) -> Solution:
    """With many long rows and centers, mini-batches give a better start than k-means++, sooner."""
    rows, config = reduction.rows, context.config
    is_large = _tuning.prefers_minibatch_start(rows.n_samples, rows.n_features, config.n_clusters)
    uses_minibatch = is_large and minibatch.prefers_minibatch(rows, config)
    start = minibatch.run_minibatch(rows, context) if uses_minibatch else None
    if start is None:
        return initialize_and_run_lloyd(reduction, context)
    context.report_solution("mini-batches", start)
    options = LloydOptions(config.max_iter, _tuning.MOMENTUM_ITERATIONS)
    return run_to_convergence(rows, start.centers, context, options)


class FitPlan(NamedTuple):
    """What `run_fit` runs, in the order of the fields."""

    load: Reducer | None = None  # brings rows into memory; the tolerance comes from its result
    tolerance: float | None = None  # overrides the one that `tol` gives
    reducers: tuple[Reducer, ...] = ()
    optimize: Optimizer = initialize_and_run_lloyd  # it runs `n_init` times
    searches: tuple[LocalSearch, ...] = ()
    evaluate: Callable[[Any, DistanceMetric, Solution], FitResult] = evaluate_solution


def resolve_effort(effort: str, is_init_array: bool) -> tuple[str, bool]:
    """Return the `effort` and `is_effort_auto` of a `FitConfig`."""
    if effort != "auto":
        return effort, False
    return "plain" if is_init_array else "standard", True


def has_seeding_or_search(config: FitConfig) -> bool:
    """Return whether a fit does more than run Lloyd's algorithm from the user's centers."""
    return config.init.is_seeding or config.effort != "plain"


def _plan_refinement(config: FitConfig) -> LloydOptions:
    """Return the options for the Lloyd run on all rows that follows a coreset fit."""
    max_iter = config.max_iter
    if config.effort == "quick":
        max_iter = min(max_iter, _tuning.QUICK_REFINEMENT_MAX_ITER)
    return LloydOptions(max_iter, 0 if config.effort == "plain" else _tuning.MOMENTUM_ITERATIONS)


def _search_euclidean(
    rows: Any, solution: Solution, context: FitContext, is_thorough: bool
) -> Solution:
    """Choose the search, now that the reductions have fixed the number of columns."""
    if not (solution.cost > 0 and solution.cluster_weights.all()):
        return solution
    if rows.n_features == 1:
        return optimal_1d.solve_optimally(rows, solution, context, is_exact=is_thorough)
    if prefers_annealing(rows, solution, context):
        solution = run_annealing(rows, solution, context)
        for _ in range(_tuning.THOROUGH_ANNEALING_ROUNDS if is_thorough else 0):
            solution = run_annealing(rows, solution, context, _tuning.THOROUGH_BUDGET_FACTOR)
        return solution
    solution = run_split_merge(rows, solution, context)
    if is_thorough and solution.cost > 0:
        return genetic.run_genetic_search(rows, solution, context)
    return solution


def _needs_converged_start(rows: RowBlock, k: int) -> bool:
    """Return False for a search on microclusters, and for the solver for one column."""
    n, d = rows.n_samples, rows.n_features
    if rows.is_sparse or _tuning.get_microcluster_count(n, d, k) == n:
        return True
    return d > 1 and not _tuning.can_afford_annealing(n, d, k)


def seed_and_search(reduction: Reduction, context: FitContext) -> Solution:
    """The default fit, which runs only one iteration before a search that needs no more."""
    rows, max_iter, tolerance = reduction.rows, context.config.max_iter, context.tolerance
    if max_iter == 1 or _needs_converged_start(rows, context.config.n_clusters):
        return _search_euclidean(rows, train_and_run_lloyd(reduction, context), context, False)
    state = create_lloyd_state(rows, initialize_centers(rows, context), context.metric)
    run_lloyd(state, 1, tolerance)
    start, options = state.get_solution(n_iter=0), LloydOptions(max_iter)
    is_searchable = start.cost > 0 and start.cluster_weights.all()
    if is_searchable and rows.n_features == 1:
        del state  # for the memory bound
        centers = optimal_1d.find_optimal_centers(rows, start.centers, start.cost, is_exact=False)
    elif (
        is_searchable
        and not is_well_separated(rows, start, context.rng)
        and prefers_annealing(rows, start, context)
    ):
        del state
        centers = anneal_centers(rows, start, context).centers
        options = LloydOptions(max_iter, _tuning.MOMENTUM_ITERATIONS)
    else:
        n_iter = 1 + run_lloyd(state, max_iter - 1, tolerance, context)
        return _search_euclidean(rows, state.get_solution(n_iter), context, False)
    solution = run_to_convergence(rows, centers, context, options)
    if solution.cost > start.cost:  # float32 or a sample has lost a distant row of little weight
        return run_to_convergence(rows, start.centers, context, LloydOptions(max_iter))
    return solution


def _plan_euclidean(rows: RowSource | DistributedRows, context: FitContext) -> FitPlan:
    config, is_sparse = context.config, isinstance(rows, RowBlock) and rows.is_sparse
    # Given centers may use any column, so only a seeding can ignore the empty ones.
    reducers: tuple[Reducer, ...] = (
        (reduce_columns,) if is_sparse and config.init.is_seeding else ()
    )
    if config.effort == "quick":
        reducers += minibatch.reduce_duplicates, minibatch.reduce_by_sorting
        return FitPlan(reducers=reducers, optimize=minibatch.run_quick)
    reducers += reduce_duplicates, reduce_by_sorting
    if config.effort == "plain" or config.n_clusters == 1:
        return FitPlan(reducers=reducers)
    search = partial(_search_euclidean, is_thorough=config.effort == "thorough")
    is_default = config.is_effort_auto and config.init.method == "k-means++"
    if is_default and is_sparse and directions.has_unit_rows(rows, context):
        return FitPlan(reducers=reducers, optimize=directions.fit_directions)
    if is_default and config.n_init == 1:
        return FitPlan(reducers=reducers, optimize=seed_and_search)
    optimize = train_and_run_lloyd if is_default else initialize_and_run_lloyd
    return FitPlan(reducers=reducers, optimize=optimize, searches=(search,))


def _fit_complete_rows(rows: RowBlock, context: FitContext) -> Solution:
    """Run the stages of a Euclidean plan on a sample, which needs no reductions."""
    plan = plan_fit(rows, context)
    solution = plan.optimize(Reduction(rows), context)
    for search in plan.searches:
        solution = search(rows, solution, context)
    return solution


def _plan_imputation(config: FitConfig) -> FitPlan:
    size = _tuning.get_imputation_coreset_size(config.n_clusters)
    search = partial(
        imputation.search_with_imputation,
        fit_complete_rows=_fit_complete_rows,
        max_rounds=_tuning.IMPUTATION_MAX_ROUNDS[config.effort],
    )
    reducer = partial(reduce_for_generic_metric, searches=True, size=size)
    return FitPlan(
        reducers=(reducer,), optimize=imputation.initialize_for_search, searches=(search,)
    )


def _plan_generic(context: FitContext) -> FitPlan:
    config, metric = context.config, context.metric
    has_search = config.effort != "plain" and config.n_clusters > 1
    if has_search and metric.allows_missing and metric.has_mean_centers:
        return _plan_imputation(config)
    size = _tuning.get_generic_coreset_size(config.n_clusters)
    max_failures = _tuning.GENERIC_MAX_NO_IMPROVEMENT[config.effort] if has_search else 0
    reducer = partial(reduce_for_generic_metric, searches=has_search, size=size)
    search = partial(generic.run_split_merge, max_no_improvement=max_failures)
    return FitPlan(reducers=(reducer,), searches=(search,))


def _is_fitted_in_place(rows: RowSource, config: FitConfig) -> bool:
    """Return whether a float memory map needs few passes, or is small enough, to skip a coreset."""
    size = _tuning.get_large_coreset_size(config.n_clusters, rows.n_features * rows.dtype.itemsize)
    is_small = rows.n_samples <= _tuning.MIN_CORESET_REDUCTION * size
    return config.effort in ("plain", "quick") or rows.n_features == 1 or is_small


def plan_fit(rows: RowSource | DistributedRows, context: FitContext) -> FitPlan:
    """Return the plan for a fit without outlier options."""
    config, is_euclidean = context.config, context.metric.is_squared_euclidean
    if isinstance(rows, DistributedRows):
        plan, needs_coreset = FitPlan(), has_seeding_or_search(config)
        if needs_coreset:
            plan = _plan_euclidean(rows, context) if is_euclidean else _plan_generic(context)
        options = _plan_refinement(config)
        load = partial(distributed.sample_blocks, options=options, needs_coreset=needs_coreset)
        return plan._replace(load=load, evaluate=distributed.evaluate_distributed)
    if not is_euclidean:
        return _plan_generic(context)
    plan = _plan_euclidean(rows, context)
    if not rows.low_memory or (rows.is_in_memory and _is_fitted_in_place(rows, config)):
        return plan
    if not has_seeding_or_search(config):
        return FitPlan()
    return plan._replace(load=partial(reduce_to_coreset, options=_plan_refinement(config)))


class SerialPlan(NamedTuple):
    """The options of a fit that runs in the core, without the GIL."""

    has_given_centers: bool
    n_init: int
    max_iter: int
    tol: float
    is_quick: bool
    searches: bool
    max_work: float  # a larger problem is better served by `run_fit`


def plan_serial_fit(config: FitConfig, metric: DistanceMetric) -> SerialPlan | None:
    """Return None if the core does not implement these options."""
    if not (metric.is_squared_euclidean and metric.has_euclidean_distance):
        return None
    if config.init.method not in ("k-means++", "array"):
        return None
    if config.effort == "thorough" or config.outliers.is_enabled:
        return None
    is_quick, searches = config.effort == "quick", config.effort == "standard"
    max_work = _tuning.MAX_SERIAL_QUICK_WORK if is_quick else _tuning.MAX_SERIAL_FIT_WORK
    options = config.n_init, config.max_iter, config.tol, is_quick, searches
    return SerialPlan(config.init.method == "array", *options, max_work / config.n_init)


def plan_constrained_effort(config: FitConfig) -> tuple[LloydOptions, int]:
    """Return, under size limits, the options of a run and the swaps that may fail to gain."""
    momentum_iterations = 0 if config.effort == "plain" else _tuning.MOMENTUM_ITERATIONS
    options = LloydOptions(config.max_iter, momentum_iterations)
    return options, _tuning.SWAP_MAX_NO_IMPROVEMENT[config.effort]


def count_required_rows(
    n_clusters: int, effort: str, is_init_array: bool, has_outliers: bool
) -> int:
    """Return how many rows of positive weight `partial_fit` buffers before it starts."""
    if has_outliers:
        return _tuning.THRESHOLD_ROWS_PER_CLUSTER * n_clusters
    return 0 if is_init_array and resolve_effort(effort, True)[0] == "plain" else n_clusters


def plan_first_batch(
    coreset: RowSource, row_count: int, context: FitContext
) -> tuple[FitPlan, FitContext]:
    """Return the plan for a coreset of the first `row_count` rows of `partial_fit`.

    By default it is a seeding and one split-merge cycle, since later rows refine the centers. With
    few rows in each cluster, that would leave centers on single rows, so a full fit runs instead.
    """
    config = context.config
    has_enough_rows = row_count >= _tuning.MIN_ROWS_PER_CLUSTER * config.n_clusters
    is_default = config.is_effort_auto and config.n_init == 1
    if not (is_default and has_enough_rows and context.metric.is_squared_euclidean):
        return plan_fit(coreset, context), context
    max_iter = min(config.max_iter, _tuning.FIRST_BATCH_MAX_ITER)
    return FitPlan(tolerance=0, searches=(run_single_cycle,)), context.with_config(
        max_iter=max_iter
    )


def plan_palette(effort: str, n_colors: int) -> tuple[str, bool]:
    """Return the effort of `quantize`, and whether it fits a coreset of the colors."""
    if effort == "auto" and n_colors > _tuning.PALETTE_SEARCH_MAX_COLORS:
        effort = "plain"
    return effort, effort != "thorough"


def add_centers(rows: RowSource, centers: Floats, count: int, context: FitContext) -> Floats:
    """Return `centers` and `count` more, in the clusters of highest cost."""
    if context.metric.is_squared_euclidean:
        return split_clusters(rows, centers, rows.assign_labels(centers), count, context.rng)
    return generic.split_clusters(rows, centers, count, context)
