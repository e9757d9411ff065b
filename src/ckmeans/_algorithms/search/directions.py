"""The default fit of sparse rows of unit length, such as TF-IDF.

Their least inertia puts most rows in one cluster around the origin, and a few near-duplicates in
each of the others. The optimum of the cosine metric has the topics, and is near a Euclidean local
optimum. So the search runs under the cosine metric, and Euclidean iterations finish the fit.
"""

from typing import Any

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import compute_means
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.initialization import initialize_centers
from ckmeans._algorithms.lloyd.loop import LloydOptions, run_to_convergence
from ckmeans._algorithms.reduction import Reduction
from ckmeans._algorithms.results import Solution
from ckmeans._algorithms.search.split_merge import search_coreset
from ckmeans._data.row_block import RowBlock
from ckmeans._metrics.euclidean import Cosine
from ckmeans._types import Floats, Labels


def _compute_squared_norms(rows: RowBlock) -> Floats:
    squared_norms, origin = np.empty(rows.n_samples), np.zeros((1, rows.n_features))
    rows.compute_cluster_costs(origin, np.zeros(rows.n_samples, np.int32), squared_norms)
    return squared_norms


def has_unit_rows(rows: Any, context: FitContext) -> bool:
    """Return whether this fit applies: each row has norm 1 or 0, and the metric is Euclidean."""
    if context.metric.is_spherical:
        return False
    squared_norms = _compute_squared_norms(rows)
    is_unit = np.abs(squared_norms - 1) <= _tuning.UNIT_NORM_TOLERANCE
    counted = is_unit if rows.sample_weight is None else is_unit & (rows.sample_weight > 0)
    return bool(
        (is_unit | (squared_norms == 0)).all() and counted.sum() >= context.config.n_clusters
    )


def _search_directions(rows: RowBlock, context: FitContext) -> tuple[RowBlock, Labels]:
    """Return the rows that were searched, and their labels."""
    rows = rows.with_unit_rows(rows.values, np.flatnonzero(_compute_squared_norms(rows) == 0))
    # Such rows are all about equally far apart, so k-means++ would gain nothing.
    context = context._replace(metric=Cosine()).with_config(init=Initializer("random"))
    start = run_to_convergence(rows, initialize_centers(rows, context), context, LloydOptions(1))
    if start.cost > 0 and start.cluster_weights.all():
        start.n_iter = _tuning.TYPICAL_SPARSE_ITERATIONS  # the search derives its budget from it
        rows, start = search_coreset(rows, start, context) or (rows, start)
    return rows, start.labels


def fit_directions(reduction: Reduction, context: FitContext) -> Solution:
    """Run Euclidean Lloyd from the means of the clusters that the cosine search finds."""
    rows, config = reduction.rows, context.config
    centers = compute_means(*_search_directions(rows, context), config.n_clusters)
    return run_to_convergence(rows, centers, context, LloydOptions(config.max_iter))
