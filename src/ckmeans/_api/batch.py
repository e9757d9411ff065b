"""`fit_batch` and `predict_batch`: many independent problems in one call.

Small problems run in parallel in the core. Any other goes through `KMeans`, and so does one that
the core rejects, since `KMeans` names the cause.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._algorithms.config import Initializer
from ckmeans._algorithms.initialization import SEEDING_METHODS
from ckmeans._algorithms.plan import SerialPlan, plan_serial_fit
from ckmeans._api.kmeans import KMeans, fit_source
from ckmeans._api.metric import resolve_metric
from ckmeans._api.parameters import read_fit_config
from ckmeans._api.public import pickle_by_public_name
from ckmeans._api.random_state import create_generator
from ckmeans._api.sklearn_protocol import get_convergence_warning
from ckmeans._core.serial import assign_problems, fit_problems
from ckmeans._data.dense import convert_to_numeric_array, get_compute_dtype
from ckmeans._data.problems import Problems, open_problems, split_weights
from ckmeans._data.source import open_random_access
from ckmeans._data.threads import create_thread_pool
from ckmeans._errors import InputError, check_choice, check_integer
from ckmeans._metrics.euclidean import EUCLIDEAN
from ckmeans._types import Floats, Labels


@pickle_by_public_name
class BatchResult(NamedTuple):
    """The result of `fit_batch`. Each field has one element for each problem.

    Attributes
    ----------
    cluster_centers : ndarray of shape (n_problems, n_clusters, n_features)
    labels : ndarray of shape (n_problems, n_samples), int32
        A list of vectors if X was a sequence of matrices.
    inertia : ndarray of shape (n_problems,)
    n_iter : ndarray of shape (n_problems,)
    """

    cluster_centers: Floats
    labels: Labels | list[Labels]
    inertia: Floats
    n_iter: NDArray[np.intp]


@contextmanager
def _name_problem(index: int) -> Iterator[None]:
    """Add the problem's index to the parameter that an `InputError` names."""
    try:
        yield
    except InputError as error:
        name = {"centers": "cluster_centers"}.get(error.parameter, error.parameter)
        if name not in ("X", "sample_weight", "init", "cluster_centers"):
            raise
        raise InputError(
            f"{name}[{index}]", error.problem, error.remedy, row_index=error.row_index
        ) from None


def _read_centers(value: Any, name: str, problems: Problems, n_clusters: int | None) -> Floats:
    centers = convert_to_numeric_array(value, name)
    count, d = len(problems.matrices), problems.n_features
    if centers.ndim != 3 or centers.shape != (count, n_clusters or centers.shape[1] or 1, d):
        expected = f"({count}, {n_clusters or 'n_clusters'}, {d})"
        raise InputError(name, f"must have shape {expected}, but has shape {centers.shape}")
    return np.array(centers, get_compute_dtype(centers.dtype), order="C")


def _find_small_problems(problems: Problems, centers: Floats, max_work: float) -> list[int]:
    """Return the problems that the core can take: those with rows, and finite `centers`."""
    max_rows = _tuning.get_max_serial_rows(max_work, centers.shape[1], problems.n_features)
    is_finite = np.isfinite(centers).all(axis=(1, 2)).tolist()
    return [i for i, X in enumerate(problems.matrices) if 0 < len(X) <= max_rows and is_finite[i]]


class _BatchFit:
    """The arguments of `fit_batch`, and its result so far."""

    def __init__(self, problems: Problems, sample_weight: Any, estimator: KMeans) -> None:
        self.problems, self.estimator = problems, estimator
        self.metric, init = resolve_metric(estimator.metric), estimator.init
        count, k = len(problems.matrices), check_integer("n_clusters", estimator.n_clusters, 1)
        for index, X in enumerate(problems.matrices):
            if len(X) < k:
                raise InputError(f"X[{index}]", f"has {len(X)} rows, fewer than n_clusters={k}")
        method = "callable" if callable(init) else "array"
        method = check_choice("init", init, SEEDING_METHODS) if isinstance(init, str) else method
        self.config = read_fit_config(estimator, k, Initializer(method), 1.0)
        self.weights = split_weights(sample_weight, problems)
        self.seeds = create_generator(estimator.random_state).integers(
            2**63, size=count, dtype="u8"
        )
        self.init = _read_centers(init, "init", problems, k) if method == "array" else None
        dtype = self.metric.required_dtype or problems.dtype
        self.centers = np.zeros((count, k, problems.n_features), dtype)
        if self.init is not None:
            with np.errstate(over="ignore"):
                self.centers[:] = self.init
        self.labels = problems.create_labels()
        self.statistics = np.zeros((count, 3))  # inertia, iterations, and clusters that have rows
        self.is_done = np.zeros(count, bool)

    def fit_small_problems(self, plan: SerialPlan) -> None:
        problems, thread_pool = self.problems, create_thread_pool(self.estimator.n_threads)
        indices = [
            i
            for i in _find_small_problems(problems, self.centers, plan.max_work)
            if (weights := self.weights[i]) is None or weights.shape == (len(self.labels[i]),)
        ]
        report_count = _tuning.BATCH_REPORT_COUNT if self.config.progress else 1
        for group, matrices in problems.iter_floats(indices, -(-len(indices) // report_count)):
            centers, labels = self.centers[group], [self.labels[i] for i in group]
            group_weights = [self.weights[i] for i in group]
            has_failed, self.statistics[group] = fit_problems(
                matrices, group_weights, plan, self.seeds[group], centers, labels, thread_pool
            )
            self.centers[group], self.is_done[group] = centers, ~has_failed
            self.report_progress()

    def fit_problem(self, index: int) -> None:
        estimator = KMeans(**self.estimator.get_params())
        estimator.random_state = int(self.seeds[index])
        estimator.init = estimator.init if self.init is None else self.init[index]
        with _name_problem(index):
            X = self.problems.matrices[index]
            is_widened = get_compute_dtype(X.dtype) != self.problems.dtype
            source = open_random_access(X.astype(self.problems.dtype) if is_widened else X)
            result = fit_source(estimator, source, self.weights[index], self.metric)
        self.centers[index], self.labels[index][:] = result.clusters.centers, result.labels
        cluster_count = np.count_nonzero(result.clusters.weights)
        self.statistics[index] = result.inertia, result.n_iter, cluster_count
        self.is_done[index] = True
        self.report_progress()

    def report_progress(self) -> None:
        if progress := self.config.progress:
            stage = f"{np.count_nonzero(self.is_done)} of {len(self.is_done)} problems"
            progress.print_line(f"{stage}: inertia {self.statistics[:, 0].sum():.9g}")


def fit_batch(X: Any, n_clusters: int, *, sample_weight: Any = None, **options: Any) -> BatchResult:
    """Fit k-means to each of many problems, such as the subspaces of a product quantizer.

    Each problem has its own random stream, so the result is independent of the thread count.

    Parameters
    ----------
    X : array of shape (n_problems, n_samples, n_features), or a list of matrices
        The array may have any strides. The matrices may differ in their number of rows.
    n_clusters : int
    sample_weight : array of shape (n_problems, n_samples), or a list of vectors, optional
        One vector of shape (n_samples,) serves every problem.
    **options
        The parameters of `KMeans`. An `init` array has the shape of `cluster_centers`.

    Examples
    --------
    >>> result = fit_batch([[[0], [1], [8]], [[2], [5], [7], [9]]], 2, random_state=0)
    >>> result.inertia.tolist()
    [0.5, 6.5]
    """
    fit = _BatchFit(open_problems(X), sample_weight, KMeans(n_clusters, **options))
    if plan := plan_serial_fit(fit.config, fit.metric):
        fit.fit_small_problems(plan)
    for index in np.flatnonzero(~fit.is_done).tolist():
        fit.fit_problem(index)
    inertia, n_iter, cluster_counts = fit.statistics.T
    if len(indices := np.flatnonzero(cluster_counts < n_clusters)):
        warnings.warn(
            f"{len(indices)} problems have fewer than n_clusters={n_clusters} distinct rows of "
            f"positive weight, so some of their clusters are empty. The first is X[{indices[0]}].",
            get_convergence_warning(),
            stacklevel=2,
        )
    return BatchResult(fit.centers, fit.labels, inertia.copy(), n_iter.astype(np.intp))


def predict_batch(
    X: Any, cluster_centers: Any, *, metric: Any = "euclidean", n_threads: int | None = None
) -> Labels | list[Labels]:
    """Return the index of each row's nearest center, among those of its own problem.

    Parameters
    ----------
    X : as for `fit_batch`
    cluster_centers : array of shape (n_problems, n_clusters, n_features)
    metric, n_threads : as for `KMeans`

    Returns
    -------
    labels : as in `BatchResult`
    """
    problems, thread_pool = open_problems(X), create_thread_pool(n_threads)
    centers = _read_centers(cluster_centers, "cluster_centers", problems, None)
    labels, is_done = problems.create_labels(), np.array([not len(X) for X in problems.matrices])
    max_work = _tuning.MAX_SERIAL_ASSIGNMENT_WORK if resolve_metric(metric) is EUCLIDEAN else 0
    indices = _find_small_problems(problems, centers, max_work)
    for group, matrices in problems.iter_floats(indices, len(indices)):
        group_labels = [labels[i] for i in group]
        is_done[group] = ~assign_problems(matrices, centers[group], group_labels, thread_pool)
    for index in np.flatnonzero(~is_done).tolist():
        with _name_problem(index):
            model = KMeans.from_centers(centers[index], metric=metric)
            model.n_threads = n_threads
            labels[index][:] = model.predict(problems.matrices[index])
    return labels
