"""The search under nan_euclidean: the Euclidean search, on rows whose missing cells are imputed.

Each missing cell takes the value of its row's center, as in k-POD (Chi, Chi and Baraniuk 2016).
Lloyd's algorithm on the incomplete rows then corrects the result, and decides whether it is kept.
"""

from collections.abc import Callable

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.initialization import initialize_centers, select_plusplus
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.reduction import Reduction
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._data.row_block import RowBlock
from ckmeans._metrics.euclidean import EUCLIDEAN


def initialize_for_search(reduction: Reduction, context: FitContext) -> Solution:
    """An approximate start suffices, so k-means++ sees rows that are filled with typical values."""
    rows, config = reduction.seeding_rows or reduction.rows, context.config
    if config.init.method == "k-means++":
        centers = rows.to_dense(select_plusplus(rows, config.n_clusters, context.rng))
    else:
        centers = initialize_centers(rows, context)
    options = LloydOptions(min(config.max_iter, _tuning.IMPUTATION_START_MAX_ITER))
    return run_to_convergence(reduction.rows, centers, context, options)


def search_with_imputation(
    rows: RowBlock,
    start: Solution,
    context: FitContext,
    fit_complete_rows: Callable[[RowBlock, FitContext], Solution],
    max_rounds: int,
) -> Solution:
    """Return a converged solution. A round is repeated, with the new centers, if it gains much."""
    options = LloydOptions(context.config.max_iter, _tuning.MOMENTUM_ITERATIONS)
    best, is_missing = start, np.isnan(rows.values)
    for _ in range(max_rounds):
        values = np.where(is_missing, best.centers.take(best.labels, axis=0), rows.values)
        init = Initializer.from_centers(best.centers)
        complete_context = context._replace(metric=EUCLIDEAN).with_config(init=init, progress=None)
        complete_rows = RowBlock(values, rows.sample_weight, rows.thread_pool)
        centers = fit_complete_rows(complete_rows, complete_context).centers
        trial = run_to_convergence(rows, centers, context, options)
        context.report_solution("search on imputed rows", trial)
        has_gained = trial.cost < best.cost * (1 - _tuning.IMPUTATION_MIN_GAIN)
        best = min(trial, best, key=get_cost)
        if not has_gained:
            break
    return run_to_convergence(rows, best.centers, context, options) if best is start else best
