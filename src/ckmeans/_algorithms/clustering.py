"""A complete fit, with or without outlier exclusion, from embedded rows to a `FitResult`."""

from ckmeans._algorithms.assignment import mask_weights
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.evaluate import add_column_weights, rescale_result
from ckmeans._algorithms.fit import find_solution, run_fit
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.lloyd.loop import run_lloyd
from ckmeans._algorithms.outliers import prefilter_outliers
from ckmeans._algorithms.plan import has_seeding_or_search, plan_fit
from ckmeans._algorithms.reduction import drop_empty_columns, restore_columns
from ckmeans._algorithms.results import FitResult
from ckmeans._data.protocols import DistributedRows
from ckmeans._data.row_block import RowSource
from ckmeans._types import Floats, Mask
lazy from ckmeans._algorithms.lloyd.trimmed import TrimmedLloyd


def _run_trimmed(rows: RowSource, context: FitContext) -> tuple[TrimmedLloyd, int]:
    """Prefilter, fit the remaining rows, and run k-means--. Return its state and iterations."""
    config, inlier_mask = context.config, ~prefilter_outliers(rows, context)
    if not mask_weights(rows.sample_weight, inlier_mask).any():
        inlier_mask[:] = True

    def run_from(centers: Floats, mask: Mask) -> tuple[TrimmedLloyd, int]:
        state = TrimmedLloyd(rows, centers, mask, context)
        return state, run_lloyd(state, config.max_iter, state.tolerance, context)

    if config.init.is_seeding:
        inliers = rows.with_weights(mask_weights(rows.sample_weight, inlier_mask))
        centers = find_solution(inliers, context).centers
        del inliers  # for the memory bound
        return run_from(centers, inlier_mask)
    state, n_iter = run_from(initialize_centers(rows, context), inlier_mask)
    if not has_seeding_or_search(config):
        return state, n_iter
    search_context = context.with_config(init=Initializer.from_centers(state.centers))
    return run_from(find_solution(state.get_kept_rows(), search_context).centers, state.inlier_mask)


def _fit_excluding_outliers(rows: RowSource, context: FitContext) -> FitResult:
    config = context.config
    # Given centers may use any column, so only a seeding can ignore the empty ones.
    compaction = drop_empty_columns(rows, config.n_clusters) if config.init.is_seeding else None
    if compaction is None:
        state, n_iter = _run_trimmed(rows, context)
        return state.evaluate(n_iter)
    compact_rows, columns = compaction
    tol = config.tol * compact_rows.n_features / rows.n_features  # it is relative to one column
    state, n_iter = _run_trimmed(compact_rows, context.with_config(tol=tol))
    # A tie may round the other way in other columns, so the labels are computed again.
    centers = restore_columns(state.centers, columns, rows.n_features)
    state = TrimmedLloyd(rows, centers, state.inlier_mask, context)
    state.relocate_empty_clusters()
    return state.evaluate(n_iter)


def fit_clusters(rows: RowSource | DistributedRows, context: FitContext) -> FitResult:
    """Return the result in the user's units. Distributed rows take no outlier options."""
    if context.config.outliers.is_enabled:
        assert not isinstance(rows, DistributedRows)
        result = _fit_excluding_outliers(rows, context)
    else:
        plan = plan_fit(rows, context)
        result = plan.evaluate(rows, context.metric, run_fit(rows, plan, context))
    metric = context.metric
    if metric.allows_missing and metric.has_mean_centers and not isinstance(rows, DistributedRows):
        result = add_column_weights(rows, result)
    return rescale_result(result, context.config.weight_scale)
