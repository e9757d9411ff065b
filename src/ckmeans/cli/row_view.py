"""Lazy access to numeric rows that may not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans._model.scaling import FeatureScaler
from ckmeans._types import Indices

type BlockTransform = Callable[[NDArray[Any]], NDArray[Any]]

_BLOCK_VALUE_COUNT = 1 << 17  # 1 MiB of float64, so temporary arrays stay in the cache


def iter_blocks(matrix: Any) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield consecutive row slices of an array or a RowView, each with its block of values."""
    row_count, column_count = matrix.shape
    block_rows = max(1, _BLOCK_VALUE_COUNT // max(column_count, 1))
    for start in range(0, row_count, block_rows):
        row_slice = slice(start, start + block_rows)
        yield row_slice, matrix[row_slice]


@dataclass(frozen=True, eq=False)
class RowView:
    """Selected rows and columns of an array, converted to floats when indexed."""

    values: NDArray[Any]
    row_indices: Indices | None = None  # None selects all
    column_indices: list[int] | None = None  # None selects all
    transform: BlockTransform | None = None  # applied before the conversion to `dtype`

    ndim = 2
    takes_indices = True  # tells KMeans that it may index by arrays, to read only sampled rows

    @property
    def shape(self) -> tuple[int, int]:
        row_count, column_count = self.values.shape
        return (
            row_count if self.row_indices is None else len(self.row_indices),
            column_count if self.column_indices is None else len(self.column_indices),
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.values.dtype.char == "f" else np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Indices) -> NDArray[Any]:
        source_rows = rows if self.row_indices is None else self.row_indices[rows]
        block = np.asarray(self.values[source_rows])
        if self.column_indices is not None:
            block = block[:, self.column_indices]
        return np.asarray(self.transform(block) if self.transform else block, self.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        array = np.empty(self.shape, dtype or self.dtype)
        for row_slice, block in iter_blocks(self):
            array[row_slice] = block
        return array

    def scale_rows(self, scaler: FeatureScaler) -> Any:
        """Return the scaled rows as input for KMeans.

        Values in memory give a new array. A memory map stays on disk, behind a view if needed.
        """
        transform = None if scaler.kind == "none" else scaler.transform
        view = replace(self, transform=transform)
        if not isinstance(self.values, np.memmap):
            return np.asarray(view)
        is_identity = self.row_indices is None and self.column_indices is None and transform is None
        return self.values if is_identity else view
