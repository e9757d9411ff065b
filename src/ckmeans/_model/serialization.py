"""A fitted estimator's state as the JSON value and the named arrays of an archive.

docs/saving.md describes the keys, which must not change. A model is written in the oldest format
that can hold it.
"""

import math
import os
import reprlib
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckmeans._algorithms.results import Clusters, FitResult, OutlierThresholds
from ckmeans._data.dense import convert_centers
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.generic import CallableMetric
from ckmeans._metrics.prototypes import Prototypes
from ckmeans._metrics.registry import METRICS
from ckmeans._model.archive import ArchiveError, read_archive, write_archive

_EXTRAS_PREFIX = "extras/"
_WEIGHTS_KEY, _RADII_KEY = "masses", "spreads"
_ARRAY_PARAMETERS = "init", "size_min", "size_max"
_FORMAT_1_ESTIMATOR = "KMeans"


class SavedModel(NamedTuple):
    parameters: dict[str, Any]
    metric: DistanceMetric  # that of the fit, which `parameters` may no longer name
    result: FitResult
    feature_names: NDArray[np.object_] | None
    extras: Mapping[str, Any]  # each is a JSON value, or an array of numbers or strings
    estimator_name: str = _FORMAT_1_ESTIMATOR


def _convert_to_json(value: Any) -> Any:
    """Return a parameter as a JSON value, or None if it has none, as for a Generator."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return value if isinstance(value, str) else None


def _serialize(saved: SavedModel) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    (clusters, labels, inertia, n_iter), init = saved.result, saved.parameters["init"]
    # Labels on Dask are a task graph, and their values may not fit in one machine's memory.
    labels = labels if isinstance(labels, np.ndarray) else np.empty(0, np.int32)
    optional_arrays = {
        "centers": clusters.centers,
        "labels": labels.astype(np.min_scalar_type(-len(clusters.centers))),
        _WEIGHTS_KEY: clusters.weights,
        _RADII_KEY: clusters.rms_radii,
        "means": clusters.means,
        "resultant_lengths": clusters.resultant_lengths,
        "column_weights": clusters.relative_column_weights,
        "offsets": clusters.offsets,
    }
    arrays: dict[str, Any] = {name: a for name, a in optional_arrays.items() if a is not None}
    parameters = {name: _convert_to_json(value) for name, value in sorted(saved.parameters.items())}
    if callable(init):
        del parameters["init"]
    elif not isinstance(init, str):
        arrays["init"] = convert_centers(saved.metric.import_centers(init, "init"), "init")
    for name in _ARRAY_PARAMETERS[1:]:
        if isinstance(sizes := saved.parameters.get(name, 0), np.ndarray) or np.ndim(sizes):
            arrays[name] = convert_centers(sizes, name)
    json_extras = {}
    for name, extra in saved.extras.items():
        if isinstance(extra, np.ndarray):
            arrays[_EXTRAS_PREFIX + name] = extra.astype(str) if extra.dtype == object else extra
        else:
            json_extras[name] = extra
    description = {
        "parameters": parameters,
        "metric": saved.metric.name,
        "feature_names": None if saved.feature_names is None else saved.feature_names.tolist(),
        "inertia": inertia,
        "n_iter": n_iter,
        "limits": [None if value == math.inf else value for value in clusters.thresholds],
        "extras": json_extras,
    }
    if saved.estimator_name != _FORMAT_1_ESTIMATOR:
        description["estimator"] = saved.estimator_name
    if isinstance(saved.metric, Prototypes):
        description |= saved.metric.to_fields()
    return description, arrays


def check_field(is_valid: Any, key: str, value: Any, requirement: str) -> None:
    """Raise unless `is_valid`. `requirement` continues the sentence "`key` must be"."""
    if not is_valid:
        is_array = isinstance(value, np.ndarray)
        actual = (
            f"a {value.dtype} array of shape {value.shape}" if is_array else reprlib.repr(value)
        )
        raise ValueError(f"{key} must be {requirement}, but is {actual}")


def check_strings(key: str, value: Any, count: int) -> None:
    is_valid = type(value) is list and [type(item) for item in value] == [str] * count
    check_field(is_valid, key, value, f"a list of {count} strings")


def check_floats(key: str, value: Any, *shape: int) -> None:
    is_float64 = isinstance(value, np.ndarray) and value.dtype == np.float64
    is_valid = is_float64 and value.shape == shape and np.isfinite(value).all()
    check_field(is_valid, key, value, f"finite float64 of shape {shape}")


def _deserialize_clusters(
    description: dict[str, Any], arrays: dict[str, NDArray[Any]], metric: DistanceMetric
) -> Clusters:
    centers, weights, rms_radii = arrays["centers"], arrays[_WEIGHTS_KEY], arrays[_RADII_KEY]
    is_matrix = centers.dtype.char in "fd" and centers.ndim == 2 and centers.size
    check_field(
        is_matrix and np.isfinite(centers).all(), "centers", centers, "a finite float matrix"
    )
    metric.embed_centers(centers)  # raises for invalid coordinates
    k, d = centers.shape
    for key, values in (_WEIGHTS_KEY, weights), (_RADII_KEY, rms_radii):
        is_valid = values.dtype == np.float64 and values.shape == (k,) and not (values < 0).any()
        is_valid = is_valid and (key == _RADII_KEY or not np.isnan(values).any())
        check_field(is_valid, key, values, f"non-negative float64 of shape ({k},)")
    means, lengths = arrays.get("means"), arrays.get("resultant_lengths")
    if means is not None:
        check_floats("means", means, k, d)
    if lengths is not None:
        check_floats("resultant_lengths", lengths, k)
    column_weights, offsets = arrays.get("column_weights"), arrays.get("offsets")
    if column_weights is not None:
        check_floats("column_weights", column_weights, k, d)
    if offsets is not None:
        check_floats("offsets", offsets, k)
    distance, score = (math.inf if x is None else float(x) for x in description["limits"])
    check_field(distance >= 0 and score >= 1, "limits", description["limits"], "at least [0, 1]")
    thresholds = OutlierThresholds(distance, score)
    centers = metric.normalize_centers(centers, allow_zero=True)  # 0.1 could save a zero center
    return Clusters(
        centers, weights, rms_radii, thresholds, means, lengths, column_weights, offsets
    )


def _deserialize_metric(description: dict[str, Any], centers: NDArray[Any]) -> DistanceMetric:
    name = description["metric"]
    if name != Prototypes.name:
        check_field(name in METRICS, "metric", name, f"one of {list(METRICS)}")
        return METRICS[name]
    metric = Prototypes.from_fields(description)
    check_field(0 <= metric.cost.gamma < math.inf, "gamma", metric.cost.gamma, "at least 0")
    for j, values in metric.encoder.categories.items():
        is_valid = type(values) is list and {*map(type, values)} <= {str, bool, int, float}
        check_field(
            is_valid, f"the categories of column {j}", values, "strings, numbers or booleans"
        )
    check_floats("centers", centers, len(centers), metric.encoder.n_features)
    codes = centers[:, len(metric.encoder.numeric_columns) :]
    is_valid = (codes % 1 == 0) & (codes >= 0) & (codes < metric.cost.cardinalities)
    check_field(is_valid.all(), "centers", centers, "indices of categories in its last columns")
    return metric


def _deserialize(description: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> SavedModel:
    labels, names = arrays["labels"], description["feature_names"]
    metric = _deserialize_metric(description, arrays["centers"])
    clusters = _deserialize_clusters(description, arrays, metric)
    k, d = clusters.centers.shape
    is_valid = labels.dtype.kind == "i" and labels.ndim == 1
    is_valid = is_valid and labels.min(initial=0) >= -1 and labels.max(initial=0) < k
    check_field(is_valid, "labels", labels, f"a vector of integers from -1 to {k - 1}")
    if names is not None:
        check_strings("feature_names", names, d)
        names = np.array(names, dtype=object)
    inertia, n_iter = float(description["inertia"]), int(description["n_iter"])
    result = FitResult(clusters, labels.astype(np.int32), inertia, n_iter)
    parameters = description["parameters"] | {
        name: arrays[name] for name in _ARRAY_PARAMETERS if name in arrays
    }
    if "init" in arrays:
        parameters["init"] = metric.export_centers(arrays["init"])
    array_extras = {
        key.removeprefix(_EXTRAS_PREFIX): array
        for key, array in arrays.items()
        if key.startswith(_EXTRAS_PREFIX)
    }
    extras, estimator_name = (
        description["extras"],
        description.get("estimator", _FORMAT_1_ESTIMATOR),
    )
    return SavedModel(parameters, metric, result, names, extras | array_extras, estimator_name)


def write_model(path: str | os.PathLike[str], saved: SavedModel) -> None:
    is_named = isinstance(saved.parameters.get("metric", ""), str)
    if not is_named or isinstance(saved.metric, CallableMetric):
        raise ValueError(
            "A model whose metric is a Metric or a function cannot be saved, since a saved model "
            "holds no code. Pickle it, or keep cluster_centers_."
        )
    description, arrays = _serialize(saved)
    try:
        _deserialize(description, arrays)  # so that no file is replaced by one that will not load
    except ValueError as error:
        raise ValueError(f"The model cannot be saved: {str(error).rstrip('.')}.") from None
    needs_format_2 = "estimator" in description or saved.metric.allows_missing
    write_archive(path, description, arrays, 2 if needs_format_2 else 1)


def read_model[T](path: str | os.PathLike[str], restore: Callable[[SavedModel], T]) -> T:
    """Return `restore` of the saved model. Any inconsistency is a ValueError that names `path`."""
    try:
        return restore(_deserialize(*read_archive(path)))
    except ArchiveError as error:
        raise ValueError(f"{os.fspath(path)} {error}.") from None
    except (IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        reason = str(error).rstrip(".")
        raise ValueError(
            f"{os.fspath(path)} is damaged: it does not describe a model ({reason})."
        ) from None
