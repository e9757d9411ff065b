"""`.npy` files. They may be larger than memory, so they are memory-mapped and read in blocks."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import NDArray

from ckmeans.cli.errors import UsageError
from ckmeans.cli.input_table import InputTable
from ckmeans.cli.row_view import iter_blocks

_MAX_EXACT_INTEGER = 2**53  # float64 rounds larger integers


class ArrayTable(InputTable):
    file_format = "npy"

    def __init__(self, path: str) -> None:
        self.values = _open_memory_map(path)
        row_count, column_count = self.values.shape
        super().__init__(path, [None] * column_count, row_count)

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        for _, block in iter_blocks(self.values):
            native_block = block.astype(block.dtype.newbyteorder("="))
            yield pl.DataFrame(native_block, orient="row")

    def write(self, file: BinaryIO, result_columns: pl.DataFrame) -> None:
        """Write an array of floats, in which the label of a skipped row is NaN."""
        dtype = np.promote_types(self.values.dtype, np.float32)
        shape = (self.row_count, len(self.column_names) + result_columns.width)
        npy.write_array_header_1_0(
            file, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        )
        for row_slice, block in iter_blocks(self.values):
            if block.dtype.kind in "iu":
                max_magnitude = max(int(block.max()), -int(block.min()))
                if max_magnitude > _MAX_EXACT_INTEGER:
                    raise UsageError(
                        f"{self.source_name} has an integer of magnitude {max_magnitude}, and a "
                        ".npy file of floats is exact only up to 2**53. Use a .csv file for -o."
                    )
            results = result_columns[row_slice].cast(pl.Float64).to_numpy()
            file.write(np.hstack([block, results], dtype=dtype).tobytes())


def _open_memory_map(path: str) -> NDArray[Any]:
    try:
        values = npy.open_memmap(path, "r")
    except Exception as error:  # the header is a Python literal, so many exceptions are possible
        raise UsageError(f"{path} is truncated, damaged or not of real numbers: {error}") from None
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or values.size == 0:
        raise UsageError(
            f"{path} must be a non-empty 1-D or 2-D array of real numbers, but has dtype "
            f"{values.dtype} and shape {values.shape}."
        )
    return values if values.ndim == 2 else values[:, None]
