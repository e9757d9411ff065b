"""The driver that runs every `FitPlan`."""

from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.plan import FitPlan, plan_fit
from ckmeans._algorithms.reduction import Reduction
from ckmeans._algorithms.results import Solution
from ckmeans._data.protocols import DistributedRows
from ckmeans._data.row_block import RowSource


def run_restarts(reduction: Reduction, plan: FitPlan, context: FitContext) -> Solution:
    """Return the best of `n_init` runs; the first on a tie."""
    best = plan.optimize(reduction, context)
    context.report_solution("run 1", best)
    for number in range(2, context.config.n_init + 1):
        solution = plan.optimize(reduction, context)
        context.report_solution(f"run {number}", solution)
        best = solution if solution.cost < best.cost else best
    return best


def _reduce_rows(
    rows: RowSource | DistributedRows, plan: FitPlan, context: FitContext
) -> tuple[list[Reduction], FitContext]:
    """Return the reductions in order, and the context with the loaded rows' tolerance and count."""
    reductions = [(plan.load and plan.load(rows, context)) or Reduction(rows)]
    loaded, tolerance = reductions[0].rows, plan.tolerance
    if tolerance is None:
        tolerance = context.compute_tolerance(loaded.robust_variance, loaded.n_features)
    context = FitContext(context.metric, context.config, context.rng, tolerance, loaded.n_samples)
    for reduce_rows in plan.reducers:
        if reduction := reduce_rows(reductions[-1].rows, context):
            reductions.append(reduction)
    return reductions, context


def run_fit(rows: RowSource | DistributedRows, plan: FitPlan, context: FitContext) -> Solution:
    """Reduce the rows, optimize and search on the result, and lift the solution back."""
    reductions, context = _reduce_rows(rows, plan, context)
    solution = run_restarts(reductions[-1], plan, context)
    for search in plan.searches:
        solution = search(reductions[-1].rows, solution, context)
    while reductions:  # each reduction's rows are freed before the next lift
        solution = reductions.pop().lift_solution(solution)
    return solution


def find_solution(rows: RowSource, context: FitContext) -> Solution:
    """Plan and run a fit without outlier options."""
    return run_fit(rows, plan_fit(rows, context), context)
