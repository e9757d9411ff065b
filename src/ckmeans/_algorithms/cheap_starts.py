"""Initial centers from which a few of Lloyd's iterations suffice."""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import compute_means
from ckmeans._algorithms.config import FitContext, Initializer
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._algorithms.fit import find_solution
from ckmeans._algorithms.minibatch import prefers_minibatch
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats

_MIN_TEXT_FEATURES, _MAX_TEXT_DENSITY = 500, 0.05
_MIN_SEARCH_TOL = 1e-3


def _is_text_like(rows: RowSource) -> bool:
    """Return whether most pairs of rows share few columns, so that single rows are poor seeds."""
    is_wide = rows.is_sparse and rows.n_features >= _MIN_TEXT_FEATURES
    return is_wide and rows.size <= _MAX_TEXT_DENSITY * rows.n_samples * rows.n_features


def _create_partition_initializer(rows: RowBlock, k: int, context: FitContext) -> Initializer:
    """Return an initializer that takes the means of a random partition of `rows`."""

    def get_centers() -> Floats:
        labels = (context.rng.permutation(rows.n_samples) % k).astype(np.int32)
        means = compute_means(rows, labels, k)
        return context.metric.normalize_centers(means, allow_zero=True)

    return Initializer("callable", get_centers)


def improve_quick_start(rows: RowSource, context: FitContext) -> FitContext:
    """Return `context` with a better start where `effort="quick"` would only seed and iterate.

    Without the noise of mini-batches, Lloyd's algorithm ends in a local optimum near its seeds.
    """
    config = context.config
    if not (isinstance(rows, RowBlock) and config.init.is_seeding) or prefers_minibatch(
        rows, config
    ):
        return context
    k = config.n_clusters
    if _is_text_like(rows):
        return context.with_config(init=_create_partition_initializer(rows, k, context))
    if context.metric.has_custom_center:  # its function may not accept a coreset's weights
        return context
    coreset, _ = load_coreset(rows, k, _tuning.get_small_coreset_size(k), context.rng)
    if coreset.n_samples < k:
        return context
    search_context = context.with_config(effort="standard", tol=max(config.tol, _MIN_SEARCH_TOL))
    centers = find_solution(coreset, search_context).centers
    return context.with_config(init=Initializer.from_centers(centers), n_init=1)
