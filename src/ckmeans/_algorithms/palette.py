"""The distinct colors of an image. A photograph has several times fewer colors than pixels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._core.data import look_up_colors, mark_colors, sum_duplicate_weights
from ckmeans._core.system import ThreadPool
from ckmeans._data.dense import WORD_BYTES, find_distinct_rows, pad_to_words
from ckmeans._errors import InputError
from ckmeans._types import Floats

_MAX_HASHED_PIXELS = 2**30 - 1  # the limit of the core's hash tables


class DistinctColors(NamedTuple):
    values: NDArray[Any]
    counts: Floats
    expand_labels: Callable[[NDArray[Any]], NDArray[Any]]  # from each color's label, each pixel's


def _find_by_hashing(pixels: NDArray[Any], thread_pool: ThreadPool) -> DistinctColors:
    pixel_count, channel_count = pixels.shape
    if pixel_count > _MAX_HASHED_PIXELS:
        raise InputError(
            "pixels",
            f"has {pixel_count} pixels, but the limit is 2**30 - 1 for {channel_count} channels "
            f"of type {pixels.dtype} with this n_colors",
        )
    max_count = min(pixel_count, 256 ** (channel_count * pixels.itemsize))
    result = find_distinct_rows(pixels, max_count, thread_pool)
    assert result is not None
    values, inverse_indices = result
    counts = sum_duplicate_weights(inverse_indices, None, len(values))
    return DistinctColors(values, counts, lambda labels: labels.take(inverse_indices))


def _find_by_table(
    pixels: NDArray[np.uint8], thread_pool: ThreadPool, rng: np.random.Generator
) -> DistinctColors:
    """Find every color, and estimate its count from a sample. A color outside it counts 1."""
    pixel_count, channel_count = pixels.shape
    table = mark_colors(pixels, thread_pool)
    codes = np.flatnonzero(table.view(bool))
    step = pixel_count // _tuning.COLOR_COUNT_SAMPLE_SIZE
    starts = np.arange(0, pixel_count - step + 1, step)
    sample = pixels.take(starts + rng.integers(step, size=len(starts)), axis=0)
    sampled_codes, sample_counts = np.unique(pad_to_words(sample).view("<u4"), return_counts=True)
    counts = np.ones(len(codes))
    counts[codes.searchsorted(sampled_codes)] = sample_counts * step

    def expand_labels(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        table[codes] = labels
        return look_up_colors(pixels, table, thread_pool)

    values = codes.astype("<u4").view(np.uint8).reshape(-1, WORD_BYTES)[:, :channel_count]
    return DistinctColors(values, counts, expand_labels)


def find_distinct_colors(
    pixels: NDArray[Any],
    label_dtype: np.dtype[Any],
    thread_pool: ThreadPool,
    rng: np.random.Generator,
) -> DistinctColors:
    """`pixels` has a row for each pixel, and `expand_labels` will receive `label_dtype`."""
    pixel_count, channel_count = pixels.shape
    fits_table = pixels.dtype == label_dtype == np.uint8 and channel_count <= 3
    if fits_table and pixel_count >= _tuning.COLOR_TABLE_MIN_PIXELS:
        return _find_by_table(np.ascontiguousarray(pixels), thread_pool, rng)
    return _find_by_hashing(pixels, thread_pool)
