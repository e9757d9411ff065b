"""The first rows of `partial_fit`, which are buffered until there are enough to start from."""

import functools
from typing import NamedTuple

import numpy as np

from ckmeans._data.protocols import RandomAccessSource
from ckmeans._data.source import concatenate_sources
from ckmeans._types import Floats


class WeightedRows(NamedTuple):
    source: RandomAccessSource
    sample_weight: Floats  # in the user's unit


type RowBuffer = tuple[WeightedRows, ...]  # immutable, so that a failed call changes nothing


def _concatenate(head: WeightedRows, tail: WeightedRows) -> WeightedRows:
    weights = np.concatenate([head.sample_weight, tail.sample_weight])
    return WeightedRows(concatenate_sources(head.source, tail.source), weights)


def append_rows(buffer: RowBuffer, rows: WeightedRows) -> RowBuffer:
    """Each part stays over twice as long as the next, so a row is copied O(log n) times."""
    while buffer and buffer[-1].source.n_samples <= 2 * rows.source.n_samples:
        buffer, rows = buffer[:-1], _concatenate(buffer[-1], rows)
    return (*buffer, rows)


def count_rows(buffer: RowBuffer) -> int:
    return sum(part.source.n_samples for part in buffer)


def flush_buffer(buffer: RowBuffer, last_rows: WeightedRows) -> WeightedRows:
    """Return the buffered rows followed by `last_rows`, which may be on disk."""
    return functools.reduce(_concatenate, (*buffer, last_rows))
