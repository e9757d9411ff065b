"""The rows and the context for an estimator that composes its own fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ckmeans._algorithms.config import FitContext
from ckmeans._api.base import FeatureNames
from ckmeans._api.metric import resolve_metric
from ckmeans._api.parameters import (
    check_column_order,
    check_n_clusters,
    create_fit_context,
    name_empty_column,
    open_training_rows,
)
from ckmeans._api.random_state import create_generator
from ckmeans._data.frames import get_feature_names
from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.row_block import RowSource
from ckmeans._data.source import open_random_access
from ckmeans._data.validation import translate_range_errors


class FitInput(NamedTuple):
    names: FeatureNames
    source: RandomAccessSource
    rows: RowSource
    context: FitContext


@contextmanager
def open_fit(estimator: Any, X: Any, sample_weight: Any) -> Iterator[FitInput]:
    """Validate the parameters and the input. Within the block, the core's errors name the cell."""
    names, source = get_feature_names(X), open_random_access(X)
    metric, rng = resolve_metric(estimator.metric), create_generator(estimator.random_state)
    check_column_order(X, metric, estimator.init)
    k = check_n_clusters(estimator.n_clusters, source.n_samples)
    with name_empty_column(names):
        rows, scale = open_training_rows(source, metric, sample_weight, k, estimator.n_threads)
    context = create_fit_context(estimator, k, source, rows, metric, scale, rng)
    with translate_range_errors(rows):
        yield FitInput(names, source, rows, context)
