"""The `metric` parameter."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ckmeans._api.public import pickle_by_public_name
from ckmeans._data.frames import get_feature_names
from ckmeans._errors import InputError, check_choice
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.euclidean import Haversine
from ckmeans._metrics.generic import CallableMetric, get_compiled_address
from ckmeans._metrics.registry import METRICS

COORDINATE_NAMES = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
}


@pickle_by_public_name
@dataclass(frozen=True)
class Metric:
    """A user-defined distance, and the center that minimizes it.

    Parameters
    ----------
    distance : callable or compiled function
        ``distance(a, b)`` takes two read-only float64 vectors and returns a finite number that is
        not negative. A compiled ``double distance(const double *a, const double *b, Py_ssize_t d)``
        is called at C speed, from several threads and without the GIL. It may be a Numba `cfunc`,
        a ctypes function, a `scipy.LowLevelCallable` or a capsule from Cython's ``__pyx_capi__``.
    center : {"mean", "median"} or callable, default="mean"
        ``center(rows)`` returns the center of one cluster's rows. It also receives ``axis=0`` if it
        has such a parameter, and ``weights`` if the rows' weights differ.

    Examples
    --------
    >>> chebyshev = Metric(lambda a, b: abs(a - b).max(), lambda X: (X.min(0) + X.max(0)) / 2)
    """

    distance: Any
    center: str | Callable[..., Any] = "mean"

    def __deepcopy__(self, memo: Any) -> Metric:
        return self  # it is immutable, and scikit-learn's `clone` could not copy a C pointer


def resolve_metric(metric: Any) -> DistanceMetric:
    """Return the implementation of a value of `metric`."""
    if isinstance(metric, str):
        return METRICS[check_choice("metric", metric, METRICS)]
    metric = metric if isinstance(metric, Metric) else Metric(metric)
    if get_compiled_address(metric.distance) is None and not callable(metric.distance):
        raise InputError(
            "metric",
            f"must be one of {', '.join(map(repr, METRICS))}, a Metric or a function, "
            f"not {metric.distance!r}",
        )
    return CallableMetric(metric.distance, metric.center)


def get_metric_parameter(metric: DistanceMetric) -> str | Metric:
    """Return the inverse of `resolve_metric`."""
    return (
        Metric(metric.distance, metric.center)
        if isinstance(metric, CallableMetric)
        else metric.name
    )


def _find_coordinate_kinds(column_name: str) -> set[str]:
    """Return the coordinates that a name such as `pickup_lng` or `StartLat` mentions."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column_name)}
    return {kind for kind, spellings in COORDINATE_NAMES.items() if not words.isdisjoint(spellings)}


def check_coordinate_order(metric: DistanceMetric, X: Any, parameter_name: str = "X") -> None:
    """Raise if the metric is haversine and the column names of `X` put the longitude first."""
    names = get_feature_names(X) if type(metric) is Haversine else None
    if names is None or len(names) != 2:
        return
    first, second = map(_find_coordinate_kinds, names)
    if first == {"longitude"} or second == {"latitude"}:
        raise InputError(
            "metric",
            "takes latitude, then longitude, "
            f"but the columns of {parameter_name} are {names.tolist()}",
            f"Pass {parameter_name}[{names[::-1].tolist()}].",
            value=metric.name,
        )
