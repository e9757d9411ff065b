"""From an estimator's parameters and input to embedded rows and a `FitContext`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import open_embedded_rows
from ckmeans._algorithms.config import FitConfig, FitContext, Initializer, OutlierConfig, Progress
from ckmeans._algorithms.initialization import SEEDING_METHODS
from ckmeans._algorithms.plan import EFFORTS, resolve_effort
from ckmeans._api.metric import check_coordinate_order
from ckmeans._data.dense import convert_centers, convert_to_floats
from ckmeans._data.frames import get_feature_names
from ckmeans._data.masked_rows import check_columns_have_values
from ckmeans._data.protocols import BlockSource, DistributedRows, RandomAccessSource
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import (
    check_finite,
    check_resolution,
    normalize_weights,
    raise_no_direction,
    raise_zero_center,
)
from ckmeans._errors import EmptyColumnError, InputError, check_choice, check_integer, check_real
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats


class FitParameters(Protocol):
    """The constructor arguments that a fit reads. They have not been validated."""

    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    effort: str
    trim: float
    outlier_std: float | None
    n_threads: int | None
    verbose: int
    algorithm: str


def check_n_clusters(n_clusters: Any, n_samples: int) -> int:
    k = check_integer("n_clusters", n_clusters, 1)
    if k > n_samples:  # the first clause is scikit-learn's, which programs match
        raise ValueError(
            f"n_samples={n_samples} should be >= n_clusters={k}: X has fewer rows than clusters."
        )
    return k


def check_column_order(X: Any, metric: DistanceMetric, init: Any) -> None:
    """Raise if the column names of `X` contradict the metric, or those of `init`."""
    check_coordinate_order(metric, X)
    if isinstance(init, str) or (init_names := get_feature_names(init)) is None:
        return
    names = get_feature_names(X)
    if names is not None and {*init_names} == {*names} and [*init_names] != [*names]:
        raise InputError(
            "init",
            f"has the columns of X in another order: {init_names.tolist()}, not {names.tolist()}",
            "Reorder the columns of init.",
        )


def read_outlier_config(parameters: FitParameters) -> OutlierConfig:
    trim, std = check_real("trim", parameters.trim, 0, 1), parameters.outlier_std
    return OutlierConfig(trim, math.inf if std is None else check_real("outlier_std", std, 1))


def count_kept_rows(n_samples: int, trim: float) -> int:
    return n_samples - int(trim * n_samples)


def check_trim(rows: RowSource, trim: float, n_clusters: int) -> None:
    kept_count = count_kept_rows(rows.n_samples, trim)
    if kept_count < n_clusters and rows.sample_weight is None:
        raise InputError(
            "trim",
            f"leaves {kept_count} of the {rows.n_samples} rows, for {n_clusters} clusters",
            value=trim,
        )


def check_distributed_support(parameters: FitParameters, metric: DistanceMetric) -> None:
    """Raise if a parameter needs random access to the rows."""
    problem = "is not supported in a fit to a Dask array or frame"
    remedy = "Fit to a sample in memory; that model predicts on Dask."
    outliers = read_outlier_config(parameters)
    if not metric.has_mean_centers:
        raise InputError("metric", f"{problem}: its centers are not means", remedy, metric.name)
    if outliers.trim:
        raise InputError("trim", problem, remedy, parameters.trim)
    if outliers.is_enabled:
        raise InputError("outlier_std", problem, remedy, parameters.outlier_std)
    if callable(parameters.init):
        raise InputError("init", f"is a function, which {problem}", remedy)


@contextmanager
def name_empty_column(names: Any) -> Iterator[None]:
    """Replace the index in an `EmptyColumnError` by its entry of `names`, unless that is None."""
    try:
        yield
    except EmptyColumnError as error:
        raise EmptyColumnError(error.column if names is None else names[error.column]) from None


def open_training_rows(
    source: RandomAccessSource,
    metric: DistanceMetric,
    sample_weight: Any,
    n_clusters: int,
    n_threads: int | None,
) -> tuple[RowSource, float]:
    """Return the embedded rows for a fit, and the scale of their weights."""
    weights, weight_scale = normalize_weights(sample_weight, source.n_samples)
    thread_pool = create_thread_pool(n_threads, _tuning.FIT_PASSES * n_clusters * source.size)
    rows = open_embedded_rows(source, metric, weights, thread_pool)
    if metric.allows_missing:
        check_columns_have_values(rows)
    if rows.sample_weight is not None and not rows.sample_weight.any():
        raise_no_direction()
    check_resolution(rows)
    return rows, weight_scale


def _read_initial_centers(
    init: Any, shape: tuple[int, int], metric: DistanceMetric, rows: RowSource | DistributedRows
) -> Floats:
    """Return the user's centers, embedded and in the dtype of `rows`."""
    centers = convert_centers(init, "init")
    if centers.shape != shape:
        raise InputError(
            "init", f"has shape {centers.shape}, but n_clusters and the columns of X need {shape}"
        )
    values = convert_to_floats(centers, rows.dtype, rows.thread_pool)
    check_finite(values, "init")
    if not metric.needs_embedding:
        return values
    embedded = metric.embed_rows(RowBlock(values, None, rows.thread_pool), "init")
    if len(embedded.zero_rows):
        raise_zero_center("init", int(embedded.zero_rows[0]))
    return embedded.values


def create_initializer(
    init: Any,
    n_clusters: int,
    source: Any,
    rows: RowSource | DistributedRows,
    metric: DistanceMetric,
    rng: np.random.Generator,
) -> Initializer:
    if isinstance(init, str):
        return Initializer(check_choice("init", init, SEEDING_METHODS))
    shape = n_clusters, source.n_features
    if not callable(init):
        return Initializer("array", lambda: _read_initial_centers(init, shape, metric, rows))
    random_state, X = np.random.RandomState(rng.integers(2**32)), source.get_float_view()

    def call_init() -> Floats:
        centers = init(X, n_clusters, random_state=random_state)
        return _read_initial_centers(centers, shape, metric, rows)

    return Initializer("callable", call_init)


def create_fit_context(
    parameters: FitParameters,
    n_clusters: int,
    source: BlockSource,
    rows: RowSource | DistributedRows,
    metric: DistanceMetric,
    weight_scale: float,
    rng: np.random.Generator,
) -> FitContext:
    """Validate `parameters` for a fit to `rows`, which were opened from `source`."""
    init = create_initializer(parameters.init, n_clusters, source, rows, metric, rng)
    return FitContext(metric, read_fit_config(parameters, n_clusters, init, weight_scale), rng)


def read_fit_config(
    parameters: FitParameters, n_clusters: int, init: Initializer, weight_scale: float
) -> FitConfig:
    check_choice("algorithm", parameters.algorithm, ("lloyd", "elkan"))
    is_n_init_auto = isinstance(parameters.n_init, str) and parameters.n_init == "auto"
    n_init = 1 if is_n_init_auto else check_integer("n_init", parameters.n_init, 1)
    effort = check_choice("effort", parameters.effort, EFFORTS)
    is_array = init.method == "array"  # every restart would be the same
    return FitConfig(
        n_clusters,
        init,
        1 if is_array else n_init,
        check_integer("max_iter", parameters.max_iter, 1),
        check_real("tol", parameters.tol, 0),
        *resolve_effort(effort, is_array),
        read_outlier_config(parameters),
        Progress() if parameters.verbose else None,
        weight_scale,
    )
