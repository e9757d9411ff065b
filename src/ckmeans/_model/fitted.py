"""The fitted model, and how its statistics follow a change to the centers.

Users may assign `cluster_centers_` or edit it in place. The estimator therefore keeps a private
`FittedModel`, and matches the public centers to it in every call that is not a plain `predict`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ckmeans._algorithms.results import Clusters
from ckmeans._data.dense import convert_centers, convert_to_numeric_array, get_compute_dtype
from ckmeans._data.validation import check_finite
from ckmeans._errors import InputError
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats, Indices


class FittedModel(NamedTuple):
    """Everything that prediction needs. Its arrays are private, and never change."""

    metric: DistanceMetric
    clusters: Clusters

    @property
    def has_statistics(self) -> bool:
        """Whether every center is from a fit. Any other has radius NaN."""
        rms_radii = self.clusters.rms_radii
        return not math.isnan(rms_radii[rms_radii.argmax()])  # `argmax` finds a NaN first

    @classmethod
    def from_centers(
        cls,
        metric: DistanceMetric,
        centers: Any,
        cluster_weights: Any = None,
        parameter_name: str = "cluster_centers_",
    ) -> FittedModel:
        """Return the model for centers that the user supplies without a fit."""
        centers = _read_centers(metric, centers, parameter_name)
        weights = _read_cluster_weights(cluster_weights, len(centers))
        return cls(metric, Clusters(centers, weights, np.full(len(centers), np.nan)))

    def with_centers(self, value: Any) -> FittedModel:
        """Return the model for `cluster_centers_ = value`. A known center keeps its statistics."""
        centers, value = (
            self.clusters.centers,
            self.metric.import_centers(value, "cluster_centers_"),
        )
        is_comparable = type(value) is np.ndarray and value.dtype == centers.dtype
        if (
            is_comparable
            and value.shape == centers.shape
            and not np.count_nonzero(value != centers)
        ):
            return self
        new_centers = _read_centers(self.metric, value, "cluster_centers_")
        return self.select_clusters(_match_centers(new_centers, centers), new_centers)

    def select_clusters(self, indices: Indices, new_centers: Floats | None = None) -> FittedModel:
        """Return the model of the clusters at `indices`. A new center has the index -1."""
        centers, weights, rms_radii, thresholds, means, lengths, column_weights, offsets = (
            self.clusters
        )
        clusters = Clusters(
            centers[indices] if new_centers is None else new_centers,
            _select_values(weights, indices, 0),
            _select_values(rms_radii, indices, np.nan),
            thresholds,
            means[indices] if means is not None and indices.min() >= 0 else None,
            None if lengths is None else _select_values(lengths, indices, 1),
            None
            if column_weights is None
            else column_weights[indices],  # a new center has weight 0
            None if offsets is None else _select_values(offsets, indices, 0),
        )
        return FittedModel(self.metric, clusters)

    def check_statistics(self, purpose: str) -> None:
        """Raise unless the statistics, which `purpose` needs, describe every center."""
        if not self.has_statistics:
            raise ValueError(
                f"Row {np.isnan(self.clusters.rms_radii).argmax()} of cluster_centers_ was not "
                f"produced by a fit, so the statistics of its cluster, which {purpose} needs, are "
                "unknown. Call fit with these centers as init."
            )

    def check_thresholds(self) -> None:
        """Raise if outlier thresholds would be applied to centers that they do not describe."""
        if self.clusters.thresholds.is_enabled:
            self.check_statistics("an outlier threshold")


def _read_centers(metric: DistanceMetric, value: Any, parameter_name: str) -> Floats:
    """Return a validated private copy of a user's centers."""
    centers = convert_centers(value, parameter_name)
    if centers.ndim != 2 or not centers.size:
        raise InputError(
            parameter_name,
            "must have shape (n_clusters, n_features) and not be empty, "
            f"but has shape {centers.shape}",
        )
    dtype = metric.required_dtype or get_compute_dtype(centers.dtype)
    centers = np.array(centers, dtype, order="C")
    check_finite(centers, parameter_name)
    return metric.normalize_centers(centers, parameter_name=parameter_name)


def _read_cluster_weights(value: Any, n_clusters: int) -> Floats:
    if value is None:
        return np.zeros(n_clusters)
    weights = convert_to_numeric_array(value, "cluster_weights").astype(np.float64)
    if weights.shape != (n_clusters,):
        raise InputError(
            "cluster_weights", f"must have shape ({n_clusters},), but has shape {weights.shape}"
        )
    if len(invalid := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise InputError(
            "cluster_weights",
            f"must be finite and not negative, but is {weights[invalid[0]]} at index {invalid[0]}",
        )
    return weights


def _match_centers(centers: Floats, fitted_centers: Floats) -> Indices:
    """Return each center's index in `fitted_centers`, or -1. They are compared as its dtype."""
    indices_by_bytes: dict[bytes, list[int]] = {}
    with np.errstate(over="ignore"):
        for index, center in enumerate(fitted_centers.astype(centers.dtype, copy=False)):
            indices_by_bytes.setdefault(center.tobytes(), []).append(index)
    # Of equal centers the first gets the rows, both in the fit and now.
    remaining = (indices_by_bytes.get(center.tobytes()) for center in centers)
    return np.array([indices.pop(0) if indices else -1 for indices in remaining])


def _select_values(values: Floats, indices: Indices, default: float) -> Floats:
    """Return `values[indices]`, with `default` for an index of -1."""
    return np.asarray(np.append(values, default)[indices])
