"""Migration of the pickles of ckmeans 0.1, which name private modules, classes and functions.

Nothing else may use the names here. `register_legacy_names` makes them importable for `pickle`.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

lazy from ckmeans._algorithms.results import Clusters
lazy from ckmeans._api.metric import resolve_metric
lazy from ckmeans._data.memory import open_in_memory
lazy from ckmeans._model.fitted import FittedModel
lazy from ckmeans._model.predict import predict_labels


class _Batch(NamedTuple):
    """The buffered rows of `partial_fit`."""

    values: Any
    sample_weight: Any
    weight_scale: float


class _Predictor(NamedTuple):
    """The model in the task graph of a lazy `labels_`."""

    metric: Any
    centers: Any
    rms_radii: Any
    thresholds: Any
    n_threads: int | None

    def labels(self, values: Any) -> Any:
        clusters = Clusters(self.centers, np.zeros(0), self.rms_radii, self.thresholds)
        model = FittedModel(resolve_metric(self.metric), clusters)
        return predict_labels(model, open_in_memory(values), self.n_threads)


def _call_method(method: Callable[..., Any], predictor: _Predictor, values: Any) -> Any:
    return method(predictor, values)


def _convert_frame(frame: Any, name: str) -> Any:
    return import_module("ckmeans._data.dask.graphs").convert_partition(name, frame)


# For each former module, its pickled names. A string names an object that is imported on demand.
_LEGACY_NAMES: dict[str, dict[str, Any]] = {
    "_algorithms.outliers": {"Limits": "ckmeans._algorithms.results:OutlierThresholds"},
    "_batches": {"Batch": _Batch},
    "_estimator": {"KMeans": "ckmeans:KMeans"},
    "_large": {"_frame_values": _convert_frame},
    "_metrics": {"Metric": "ckmeans:Metric"},
    "_predictor": {"Predictor": _Predictor, "_on_values": _call_method},
    "_selection": {"Selection": "ckmeans:Selection"},
    "_sources": {},
    "_sources.chunks": {"_map_chunk": "ckmeans._data.dask.source:map_chunk"},
    "_summary": {"Summary": "ckmeans:Summary"},
}
_EXISTING_MODULES = ("_algorithms.outliers", "_metrics")


def _create_attribute_getter(module_name: str, names: dict[str, Any]) -> Callable[[str], Any]:
    def get_attribute(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        if not isinstance(names[name], str):
            return names[name]
        target_module, _, target_name = names[name].partition(":")
        return getattr(import_module(target_module), target_name)

    return get_attribute


def register_legacy_names() -> None:
    """Give each former module a `__getattr__`. A module that no longer exists is created."""
    for suffix, names in _LEGACY_NAMES.items():
        name = f"ckmeans.{suffix}"
        spec = find_spec(name) if suffix in _EXISTING_MODULES and name not in sys.modules else None
        module = sys.modules.setdefault(name, module_from_spec(spec) if spec else ModuleType(name))
        vars(module)["__getattr__"] = _create_attribute_getter(name, names)
        if spec and spec.loader:  # its code runs on first use, which keeps `import ckmeans` fast
            LazyLoader(spec.loader).exec_module(module)
            parent_name, _, child_name = name.rpartition(".")
            setattr(sys.modules[parent_name], child_name, module)


def _read_legacy_centers(metric: Any, value: Any) -> Any:
    try:
        return FittedModel.from_centers(resolve_metric(metric), value).clusters.centers
    except ValueError:  # 0.1 could store a zero or infinite center, and its pickle must still open
        return np.array(value, order="C")


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Remove the private attributes from `state`, and return them as the fields of version 1."""
    batch, model = state.pop("_waiting", None), None
    state.pop("_is_bare", None)
    if "_metric" in state and "cluster_centers_" in state:
        metric = state.pop("_metric")
        centers = _read_legacy_centers(metric, state["cluster_centers_"])
        weights, rms_radii = state.pop("_masses"), state.pop("_spreads")
        means = state.pop("_means", None)
        if len(weights) != len(centers):  # the user had assigned other centers
            weights, rms_radii, means = np.zeros(len(centers)), np.full(len(centers), np.nan), None
        model = {
            "metric": metric,
            "centers": centers,
            "weights": weights,
            "rms_radii": rms_radii,
            "thresholds": state.pop("_limits"),
            "means": means,
            "resultant_lengths": None,
        }
    buffer = [] if batch is None else [(batch.values, batch.sample_weight)]
    return {"version": 1, "model": model, "buffer": buffer, "lazy_input": None}
