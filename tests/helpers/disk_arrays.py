"""Arrays that the library treats as input on disk."""

import numpy as np

from ckmeans._data.disk import DiskSource
from ckmeans._data.source import open_source

SMALL_BLOCK_BYTES = 9000  # a `DISK_BLOCK_BYTES` at which a few hundred rows span several blocks


class SlicedArray:
    """An array that returns only slices of rows, as h5py and Zarr do. It counts the rows read."""

    def __init__(self, values):
        self._values, self.shape, self.dtype = values, values.shape, values.dtype
        self.ndim, self.max_slice_length, self.rows_read = values.ndim, 0, 0

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        block = self._values[rows]  # a view, so that a write by the library would be detected
        self.max_slice_length = max(self.max_slice_length, len(block))
        self.rows_read += len(block)
        return block


def create_memory_map(path, values):
    """Save `values` to `path`, and return a writeable memory map of the file."""
    np.save(path, values)
    return np.load(path, mmap_mode="r+")


def is_read_in_blocks(X):
    return isinstance(open_source(X), DiskSource)
