"""The permutations of `reorder_clusters`. New cluster i is the former cluster `order[i]`."""

import reprlib
from typing import Any

import numpy as np

from ckmeans._algorithms.matching import solve_assignment
from ckmeans._data.memory import ArraySource
from ckmeans._errors import InputError
from ckmeans._model.fitted import FittedModel
from ckmeans._model.predict import compute_distances
from ckmeans._types import Indices


def read_order(order: Any, model: FittedModel) -> Indices:
    """Return the permutation for "size", or `order` itself once it is validated."""
    k = len(model.clusters.centers)
    if isinstance(order, str) and order == "size":
        if not model.clusters.weights.any():
            model.check_statistics('reorder_clusters("size")')
        return np.argsort(-model.clusters.weights, kind="stable")
    indices = np.asarray(order)
    is_integer_vector = indices.dtype.kind in "iu" and indices.shape == (k,)
    if not (is_integer_vector and np.array_equal(np.sort(indices), np.arange(k))):
        raise InputError(
            "order",
            f'must be "size", a fitted model or a permutation of the integers from 0 to {k - 1}, '
            f"not {reprlib.repr(order)}",
        )
    return indices.astype(np.intp)


def match_clusters(model: FittedModel, reference: FittedModel, n_threads: int | None) -> Indices:
    """Return the order that pairs the centers with those of `reference` at the least total cost.

    A cluster takes the index of its match if that index exists. The others keep their order.
    """
    k, d = model.clusters.centers.shape
    reference_centers = reference.clusters.centers
    if reference_centers.shape[1] != d:
        raise InputError(
            "order", f"is a model of {reference_centers.shape[1]} features, but this one has {d}"
        )
    distances = compute_distances(model, ArraySource(reference_centers), n_threads)
    costs = model.metric.convert_distances_to_costs(distances.astype(np.float64))
    order = np.full(max(costs.shape), -1)
    if len(costs) <= k:
        order[: len(costs)] = solve_assignment(costs)
    else:
        order[solve_assignment(costs.T)] = np.arange(k)
    order = order[:k]
    order[order < 0] = np.setdiff1d(np.arange(k), order)
    return order
