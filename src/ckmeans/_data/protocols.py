"""The protocols for input that is processed block by block.

`open_source` returns a `BlockSource`, which holds the values as the user stores them. Its
`open_rows` converts them to floats and attaches the weights. The result is a `RowSource` for memory
and disk, which allow random access, and `DistributedRows` for Dask, which does not.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ckmeans._core.lloyd import NativeLloyd
from ckmeans._core.system import ThreadPool
from ckmeans._data.row_block import RowSource
from ckmeans._types import Floats, FloatType, Indices


class BlockSource(Protocol):
    """A numeric matrix of any storage. Its values have not been checked for NaN."""

    n_features: int
    compute_dtype: FloatType
    is_lazy: bool  # true for Dask; any other source is a `RandomAccessSource`

    def map_blocks(
        self,
        function: Callable[[RandomAccessSource, int | None], Any],
        n_threads: int | None,
        output_shape: tuple[int, ...],
        output_dtype: Any,
    ) -> Any:
        """Concatenate `function(block, n_threads)` over in-memory blocks. It is lazy on Dask.

        `output_shape` and `output_dtype` describe the result for one row.
        """

    def sum_blocks(
        self,
        function: Callable[[RandomAccessSource, int | None, Floats | None], float],
        n_threads: int | None,
        sample_weight: Any,
    ) -> float:
        """Sum `function(block, n_threads, weights)`, linear in the weights, in a fixed order."""


class RandomAccessSource(BlockSource, Protocol):
    """A `BlockSource` in memory or on disk."""

    values: Any  # an array, a sparse matrix, or an object that returns slices of rows
    n_samples: int
    size: int  # the number of stored values

    def open_rows(
        self,
        sample_weight: Floats | None,
        thread_pool: ThreadPool,
        dtype: FloatType,
        will_copy: bool = False,
        allow_narrow: bool = False,
    ) -> RowSource:
        """Return the rows as `dtype`. With `will_copy`, a memory map is read in blocks.

        With `allow_narrow`, the result may be a `RowBlock` whose `values` keep a narrow dtype.
        """

    def copy_rows(self, indices: Indices) -> Any:
        """Return the rows at `indices` as an array or a CSR matrix, without conversion."""

    def get_float_view(self) -> Any:
        """Return what a callable `init` receives as X: CSR, or read-only floats."""


class BlockCache:
    """A block's labels and bounds from the previous pass. They change no result."""

    def __init__(self) -> None:
        self.state: NativeLloyd | None = None
        self.digest: bytes | None = None  # that of the block that `state` describes
        self.lock = threading.Lock()  # a cancelled pass may still be running

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCache, ()


class DistributedBlock(NamedTuple):
    """At least one row of `DistributedRows`, on the worker that holds it."""

    block_index: int
    start: int  # the index of its first row in the whole input
    values: Any  # as the user stores them
    sample_weight: Floats | None
    cache: BlockCache
    digest: bytes | None  # of the values and weights in their order; None disables the cache


class DistributedRows(ABC):
    """Weighted dense rows that are reachable only through a map-reduce over their blocks."""

    n_samples: int
    n_features: int
    dtype: FloatType  # that of the rows once they are converted
    thread_pool: ThreadPool  # for work in the calling process
    block_threads: int  # for work on one block
    block_lengths: Indices
    block_weights: Floats
    cache_bytes: int  # the budget for all caches, beyond what grows with their rows

    @abstractmethod
    def reduce_blocks[T](
        self, function: Callable[[DistributedBlock], T], combine: Callable[[T, T], T]
    ) -> T:
        """Apply `function` to every block, and combine each result with the following one.

        The grouping of the results depends only on the number of blocks. A task may run twice, so
        neither function may modify its arguments, except the cache. If several blocks raise a
        ValueError, that of the first is raised. An array arrives aligned if it is the result, or a
        positional argument of a `functools.partial` that is passed as `function`.
        """
