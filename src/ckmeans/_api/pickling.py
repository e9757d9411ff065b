"""The private part of a pickled estimator: versioned plain fields, with no private class.

`legacy_pickles.py` migrates the pickles that predate this layout.
"""

from typing import Any, NamedTuple

import numpy as np

from ckmeans._algorithms.online.buffer import RowBuffer, WeightedRows
from ckmeans._algorithms.results import Clusters, OutlierThresholds
from ckmeans._api.metric import get_metric_parameter, resolve_metric
from ckmeans._data.dense import ensure_aligned
from ckmeans._data.memory import open_in_memory
from ckmeans._model.fitted import FittedModel
lazy from ckmeans._metrics.prototypes import Prototypes

STATE_KEY = "_ckmeans_state"
STATE_VERSION = 1
_OPTIONAL_ARRAYS = ("means", "resultant_lengths", "relative_column_weights", "offsets")


class LazyLabels(NamedTuple):
    """A lazy `labels_`. Its graph names private functions, so a pickle holds its input instead."""

    labels: Any
    X: Any
    chunk_lengths: tuple[float, ...] | None  # None if they change between computations


def _export_model(model: FittedModel, public_centers: Any) -> dict[str, Any]:
    metric, clusters = model
    is_unchanged = type(public_centers) is np.ndarray and (
        public_centers.dtype == clusters.centers.dtype
        and np.array_equal(public_centers, clusters.centers)
    )
    return {
        "metric": metric.to_fields()
        if isinstance(metric, Prototypes)
        else get_metric_parameter(metric),
        "centers": None if is_unchanged else clusters.centers,  # None: those of cluster_centers_
        "weights": clusters.weights,
        "rms_radii": clusters.rms_radii,
        "thresholds": tuple(clusters.thresholds),
    } | {name: getattr(clusters, name) for name in _OPTIONAL_ARRAYS}


def import_model(fields: dict[str, Any] | None, public_centers: Any) -> FittedModel | None:
    if fields is None:
        return None
    centers = public_centers if fields["centers"] is None else fields["centers"]
    clusters = Clusters(
        np.array(centers, order="C"),
        ensure_aligned(fields["weights"]),
        ensure_aligned(fields["rms_radii"]),
        OutlierThresholds(*fields["thresholds"]),
        *(
            None if fields.get(name) is None else ensure_aligned(fields[name])
            for name in _OPTIONAL_ARRAYS
        ),
    )
    metric = fields["metric"]
    metric = Prototypes.from_fields(metric) if type(metric) is dict else resolve_metric(metric)
    return FittedModel(metric, clusters)


def import_buffer(parts: list[tuple[Any, Any]]) -> RowBuffer:
    return tuple(WeightedRows(open_in_memory(values), weights) for values, weights in parts)


def export_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of an estimator, with the private ones as plain fields."""
    state = dict(attributes)
    model, buffer = state.pop("_model", None), state.pop("_buffer", ())
    lazy_labels, lazy_input = state.pop("_lazy_labels", None), None
    state.pop("_is_zero_copy", None)
    if lazy_labels is not None and state.get("labels_") is lazy_labels.labels:
        del state["labels_"]
        lazy_input = lazy_labels.X, lazy_labels.chunk_lengths
    state[STATE_KEY] = {
        "version": STATE_VERSION,
        "model": model and _export_model(model, state.get("cluster_centers_")),
        "buffer": [(part.source.values, part.sample_weight) for part in buffer],
        "lazy_input": lazy_input,
    }
    return state


def check_version(fields: dict[str, Any]) -> None:
    if fields["version"] > STATE_VERSION:
        raise ValueError(
            f"The pickle has state version {fields['version']}, which is newer than this version "
            f"of ckmeans reads ({STATE_VERSION}). Upgrade ckmeans."
        )
