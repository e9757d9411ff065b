"""Conversion of Dask collections to numeric arrays, and detection of an undefined row order.

Two computations of one graph may return the rows in different orders, and even in different chunks.
So this package never matches rows by position across computations.
"""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import functools
import threading
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task
lazy import dask.dataframe as dd
lazy from dask.dataframe.dask_expr._expr import MapOverlap, MapPartitions
lazy from dask.dataframe.dask_expr._merge import Merge
lazy from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues, ShuffleBase
lazy from dask.dataframe.dask_expr.io.io import FromMap
lazy from dask.dataframe.utils import make_meta

from ckmeans._data.dense import check_numeric_dtype, convert_to_numeric_array
from ckmeans._data.frames import get_vector_column
from ckmeans._errors import InputError

_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")  # output order is arrival order
_CONFIG_LOCK = threading.Lock()  # `dask.config.set` changes and restores global state


def get_client(array: Any) -> Any:
    """Return the distributed client that would compute this array, if there is one."""
    owner = getattr(dask.base.get_scheduler(collections=[array]), "__self__", None)
    return owner if hasattr(owner, "who_has") else None


def is_dask_frame(collection: Any) -> bool:
    """Return whether `collection` is a Dask frame or series."""
    return hasattr(collection, "map_partitions")


def find_shuffles(array: Any) -> set[str]:
    """Return the names of the tasks in the graph of `array` whose row order is undefined."""
    # A persisted shuffle keeps its name, but its graph holds data instead of tasks.
    tasks = (key for key, value in array.dask.items() if isinstance(value, Task | tuple))
    names = {str(key[0]) for key in tasks if isinstance(key, tuple)}
    return {name for name in names if any(task in name for task in _UNORDERED_TASKS)}


def _is_custom_reader(node: Any) -> bool:
    """Return whether `node` is a `from_map` of a function from outside Dask."""
    if not isinstance(node, FromMap):
        return False
    function = getattr(node.func, "func", node.func)  # unwraps a `partial`
    return not str(getattr(function, "__module__", "")).startswith("dask.")


def may_reorder_rows(frame: Any) -> bool:
    """Return whether `frame` depends on a shuffle, a join, a sort or a user's function."""
    operations = ShuffleBase, Merge, BaseSetIndexSortValues, MapPartitions, MapOverlap
    expressions = frame.expr, frame.expr.lower_completely()
    nodes = (node for root in expressions for node in root.walk())
    return any(isinstance(node, operations) or _is_custom_reader(node) for node in nodes)


def convert_partition(name: str, partition: Any) -> Any:
    return np.ascontiguousarray(convert_to_numeric_array(partition, name))


def map_to_array(function: Callable[..., Any], *frames: Any, meta: Any) -> Any:
    """Return an array with one chunk for each partition, which Dask's tuning would merge."""
    with _CONFIG_LOCK, dask.config.set({"optimization.tune.active": False}):
        return dd.map_partitions(function, *frames, meta=meta)


def convert_to_dask_array(
    collection: Any, name: str, convert: Callable[[str, Any], Any] = convert_partition
) -> Any:
    """Return a Dask collection as a numeric Dask array, with one chunk for each partition."""
    if is_dask_frame(collection):
        if get_vector_column(empty_frame := make_meta(collection)) is not None:
            problem = "is a Dask column of vectors, whose length its metadata does not give"
            raise InputError(name, problem, "Pass a two-dimensional Dask array.")
        meta = convert_partition(name, empty_frame)
        collection = map_to_array(functools.partial(convert, name), collection, meta=meta)
    check_numeric_dtype(collection.dtype, name)
    return collection


def set_chunk_lengths(array: Any, lengths: tuple[float, ...]) -> Any:
    """Return `array` with these chunk lengths as its metadata."""
    return da.Array(array.dask, array.name, (lengths, *array.chunks[1:]), meta=array)
