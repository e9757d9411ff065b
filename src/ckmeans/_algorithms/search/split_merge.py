"""The standard search: split-merge cycles that escape local minima (Fritzke 2020).

This is the paper's "breathing k-means". A cycle that adds many centers repairs many regions at
once, and its result is kept if its cost is lower. The budgets set only how long a search runs.
"""

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._algorithms.search.cycles import LloydOperators, choose_operators
from ckmeans._algorithms.search.operators import merge_clusters, split_clusters
from ckmeans._algorithms.search.stages import finalize_search, is_well_separated, select_search_rows
from ckmeans._data.row_block import RowBlock


def run_cycles(operators: LloydOperators, best: Solution, cycle_budget: float) -> Solution:
    """Run cycles until `cycle_budget` is spent, or several consecutive ones gain little."""
    if best.cost == 0:
        return best
    remaining_steps = min(cycle_budget / operators.estimate_cycles(), _tuning.MAX_SEARCH_STEPS)
    split_scale = min(1, max(_tuning.MIN_SPLIT_SCALE, remaining_steps))
    max_no_improvement = _tuning.get_max_no_improvement(operators.n_clusters, remaining_steps)
    no_improvement_count = 0
    for index in range(_tuning.MAX_SPLIT_MERGE_CYCLES):
        split_fraction = _tuning.SPLIT_FRACTIONS[index % len(_tuning.SPLIT_FRACTIONS)] * split_scale
        trial, split_saving = operators.run_cycle(best, split_fraction)
        operators.context.report_solution(f"split-merge cycle {index + 1}", trial)
        gain = 1 - trial.cost / best.cost
        # A cycle with a large gain is free, unless it converged at once and so left nothing to do.
        remaining_steps -= gain < _tuning.FREE_CYCLE_GAIN or trial.n_iter == 1
        # If extra centers save little and a cycle changes little, the local optima are similar. But
        # for sparse rows such as texts, a small gain can be a newly found topic.
        is_flat = split_saving < _tuning.FLAT_SPLIT_SAVING * best.cost
        if is_flat and abs(gain) < _tuning.SIGNIFICANT_GAIN and not operators.rows.is_sparse:
            remaining_steps -= 2
        best = trial = min(best, trial, key=get_cost)  # this frees the other solution
        if gain > _tuning.SIGNIFICANT_GAIN:
            no_improvement_count = 0
        else:  # finding the same optimum again counts twice
            no_improvement_count += 1 + (abs(gain) < _tuning.SAME_OPTIMUM_GAIN)
        if remaining_steps < 0.5 or no_improvement_count >= max_no_improvement or best.cost == 0:
            break
        if gain > -_tuning.SAME_OPTIMUM_GAIN and is_well_separated(
            operators.rows, best, operators.rng, split_saving
        ):
            break
    return best


def search_coreset(
    rows: RowBlock, solution: Solution, context: FitContext
) -> tuple[RowBlock, Solution] | None:
    """Return `rows` or a coreset, and an approximate solution there; None if it gains nothing."""
    if is_well_separated(rows, solution, context.rng):
        return None
    size_factor = _tuning.get_search_coreset_factor(solution.n_iter)
    search_rows = select_search_rows(rows, solution, size_factor, context.rng)
    cycle_budget = _tuning.get_search_cycle_budget(
        context.n_samples,
        rows.size / rows.n_samples,
        len(solution.centers),
        solution.n_iter,
        rows.is_sparse,
    )
    operators = choose_operators(search_rows, solution, context, cycle_budget)
    start = solution if search_rows is rows else operators.refine_centers(solution.centers)
    best = run_cycles(operators, start, cycle_budget)
    max_cost = start.cost * (1 if start is solution else 1 - _tuning.MIN_CORESET_GAIN)
    return (search_rows, best) if best.cost < max_cost else None


def run_split_merge(rows: RowBlock, solution: Solution, context: FitContext) -> Solution:
    """Return an exact solution no worse than `solution`, whose cost must be positive."""
    result = search_coreset(rows, solution, context)
    return finalize_search(rows, result[1], solution, context) if result else solution


def run_single_cycle(rows: RowBlock, solution: Solution, context: FitContext) -> Solution:
    """Run one exact cycle with k / 2 extra centers, which gives most of the gain of a search."""
    rng, k = context.rng, context.config.n_clusters
    if not (k > 1 and solution.cost > 0 and solution.cluster_weights.all()):
        return solution
    options = LloydOptions(context.config.max_iter)
    centers = split_clusters(rows, solution.centers, solution.labels, k // 2, rng)
    split = run_to_convergence(rows, centers, context, options)
    centers = merge_clusters(rows, split.centers, split.cluster_weights, k, rng)
    merged = run_to_convergence(rows, centers, context, options)
    return min(solution, merged, key=get_cost)
