"""The metrics that the Euclidean engine cannot serve: Manhattan, and a user's function."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
lazy import ctypes
lazy from _ctypes import CFuncPtr

import numpy as np

from ckmeans import _tuning
from ckmeans._core.data import OutOfRangeError
from ckmeans._core.distances import (
    assign_manhattan_labels,
    call_compiled_metric,
    call_python_metric,
    compute_manhattan_costs,
    compute_manhattan_distances,
    reassign_manhattan_labels,
    sum_distances,
    unpack_capsule,
)
from ckmeans._core.system import ThreadPool, run_in_blocks
from ckmeans._data.row_block import RowBlock
from ckmeans._errors import InputError, check_choice
from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.center_functions import (
    CENTER_FUNCTIONS,
    compute_mean,
    compute_median,
    wrap_center_function,
)
from ckmeans._types import Floats, Indices, Labels

_SIGNATURE = "double (const double *, const double *, Py_ssize_t)"
_CAPSULE_NAME = r"double\((double\*,){2}(Py_ssize_t|s?size_t|intptr_t|npy_intp|long|longlong)\)"
_MIN_DISTANCE = -1e-12  # rounding takes distances such as 1 - cosine slightly below zero


class Manhattan(DistanceMetric):
    name = "manhattan"
    has_distance_sum_kernel = True
    has_mean_centers = False

    def assign_labels(
        self, block: RowBlock, centers: Floats, bound_margins: Floats | None = None
    ) -> Labels:
        return assign_manhattan_labels(block, centers, bound_margins)

    def reassign_labels(
        self,
        block: RowBlock,
        centers: Floats,
        bound_decrements: Floats,
        labels: Labels,
        bound_margins: Floats,
    ) -> Labels:
        return reassign_manhattan_labels(block, centers, bound_decrements, labels, bound_margins)

    def compute_shifts(self, centers: Floats, previous_centers: Floats) -> Floats:
        return np.asarray(np.abs(centers.astype(np.float64) - previous_centers).sum(axis=1))

    def compute_costs(self, block: RowBlock, centers: Floats, labels: Labels) -> Floats:
        costs = compute_manhattan_costs(block, centers, labels)
        if not costs.max() < np.inf:
            raise OutOfRangeError
        return costs

    def compute_pairwise_distances(self, block: RowBlock, centers: Floats) -> Floats:
        return compute_manhattan_distances(block, centers.astype(block.dtype, copy=False))

    def sum_distances(
        self, block: RowBlock, indices: Indices, others: RowBlock, other_sums: Floats | None = None
    ) -> Floats:
        return sum_distances(block, indices, others, True, other_sums)

    def compute_center(self, values: Floats, indices: Indices, weights: Floats | None) -> Floats:
        return compute_median(values, indices, weights)


def get_compiled_address(function: Any) -> int | None:
    """Return the address of a compiled distance function, or None for any other object."""
    if isinstance(function, tuple) and function:  # a LowLevelCallable's first item is its capsule
        function = tuple.__getitem__(function, 0)
    function = getattr(function, "ctypes", function)  # Numba's cfunc
    address: int | None
    if capsule := unpack_capsule(function):
        signature, address = capsule
        is_valid = bool(re.fullmatch(_CAPSULE_NAME, re.sub(r"\bconst\b|\s", "", signature)))
    elif isinstance(function, CFuncPtr):
        address, arguments = ctypes.cast(function, ctypes.c_void_p).value, function.argtypes or ()
        signature = f"restype {function.restype} and argtypes {arguments}"
        is_valid = (
            function.restype is ctypes.c_double
            and len(arguments) == 3
            and {*arguments[:2]} <= {ctypes.POINTER(ctypes.c_double), ctypes.c_void_p}
            and arguments[2] in (ctypes.c_ssize_t, ctypes.c_size_t)
        )
    else:
        return None
    if not (is_valid and address):
        raise InputError("metric", f"must be {_SIGNATURE} if it is compiled, but has {signature}")
    return address


def _copy_read_only(values: Floats) -> Floats:
    copy = values.astype(np.float64)
    copy.flags.writeable = False
    return copy


class CallableMetric(DistanceMetric):
    """A user's `distance` and `center`, as in `ckmeans.Metric`."""

    name = "custom"
    is_norm_induced = False
    needs_embedding = True

    def __init__(self, distance: Any, center: str | Callable[..., Any]) -> None:
        self.distance, self.center = distance, center  # this reference keeps compiled code alive
        address = get_compiled_address(distance)
        self.is_thread_safe = address is not None
        self._call_distance = (
            partial(call_python_metric, distance)
            if address is None
            else partial(call_compiled_metric, address)
        )
        self.has_custom_center = callable(center)
        self._center_function = (
            wrap_center_function(center)
            if callable(center)
            else CENTER_FUNCTIONS[check_choice("center", center, CENTER_FUNCTIONS)]
        )
        self.has_mean_centers = self._center_function is compute_mean

    def __reduce__(self) -> tuple[Any, ...]:
        return CallableMetric, (self.distance, self.center)  # an address is valid in one process

    def embed_rows(self, block: RowBlock, parameter_name: str = "X") -> RowBlock:
        """Return `block`, after checking that the user's function will receive finite values."""
        if not np.isfinite([block.values.min(), block.values.max()]).all():
            raise OutOfRangeError
        return block

    def _compute_in_blocks(
        self,
        block: RowBlock,
        centers: Floats,
        labels: Labels | None,
        consume: Callable[[slice, Floats], object],
    ) -> None:
        """Pass `consume` the distances of some rows to all centers, or to those of `labels`."""
        centers = _copy_read_only(centers)

        def compute_rows(start: int, stop: int) -> None:
            span = slice(start, stop)
            rows = _copy_read_only(block.values[span])
            distances = self._call_distance(rows, centers, None if labels is None else labels[span])
            if not (distances.min() > _MIN_DISTANCE and distances.max() < np.inf):
                i, j = np.argwhere(~((distances > _MIN_DISTANCE) & (distances < np.inf)))[0]
                center = centers[j if labels is None else labels[start + i]]
                value = "NaN" if np.isnan(distances[i, j]) else distances[i, j]
                raise InputError(
                    "metric",
                    f"returned {value} for {rows[i]} and {center}",
                    "A distance must be finite and not negative.",
                )
            consume(span, np.maximum(distances, 0, out=distances))

        distance_cycles = _tuning.GENERIC_DISTANCE_CYCLES + 2 * block.n_features
        row_cycles = distance_cycles * (len(centers) if labels is None else 1)
        thread_pool = block.thread_pool if self.is_thread_safe else ThreadPool(1)
        run_in_blocks(thread_pool, block.n_samples, row_cycles, compute_rows, row_multiple=1)

    def assign_labels(
        self, block: RowBlock, centers: Floats, bound_margins: Floats | None = None
    ) -> Labels:
        labels = np.empty(block.n_samples, np.int32)

        def store_labels(span: slice, distances: Floats) -> None:
            labels[span] = distances.argmin(axis=1)
            if bound_margins is not None and len(centers) > 1:
                distances.partition(1)
                bound_margins[span] = distances[:, 1] - distances[:, 0]

        self._compute_in_blocks(block, centers, None, store_labels)
        return labels

    def compute_costs(self, block: RowBlock, centers: Floats, labels: Labels) -> Floats:
        costs = np.empty((block.n_samples, 1))
        self._compute_in_blocks(block, centers, labels, costs.__setitem__)
        return costs[:, 0]

    def compute_pairwise_distances(self, block: RowBlock, centers: Floats) -> Floats:
        distances = np.empty((block.n_samples, len(centers)), block.dtype)
        self._compute_in_blocks(block, centers, None, distances.__setitem__)
        return distances

    def compute_center(self, values: Floats, indices: Indices, weights: Floats | None) -> Floats:
        return self._center_function(values, indices, weights)
