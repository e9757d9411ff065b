"""Parquet files, which declare their column names and types."""

import io
import os
from typing import BinaryIO

import polars as pl

from ckmeans.cli.errors import UsageError, format_polars_error
from ckmeans.cli.input_table import InMemoryTable
from ckmeans.cli.limits import check_table_size

_SAMPLE_ROWS = 1000  # to estimate the decompressed size


class ParquetTable(InMemoryTable):
    file_format = "parquet"

    def __init__(self, source_name: str, data: bytes) -> None:
        # Otherwise Polars panics at a time zone such as +05:30, which Arrow allows.
        os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
        try:
            self._metadata = pl.read_parquet_metadata(io.BytesIO(data))
            scan = pl.scan_parquet(io.BytesIO(data))
            row_count, names = scan.select(pl.len()).collect().item(), scan.collect_schema().names()
            check_table_size(source_name, row_count, len(names), len(data))
            sample = scan.head(_SAMPLE_ROWS).collect()
            byte_count = int(sample.estimated_size() * row_count / max(sample.height, 1))
            check_table_size(source_name, row_count, len(names), byte_count)
            cells = sample if sample.height == row_count else scan.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise UsageError(
                f"{source_name} is not a Parquet file that can be read: "
                f"{format_polars_error(error)}"
            ) from None
        # Polars interprets names such as "*" and "^a$" as patterns.
        cells.columns = list(map(str, range(len(names))))
        super().__init__(source_name, names, cells)

    def write(self, file: BinaryIO, result_columns: pl.DataFrame) -> None:
        # The stored Arrow schema lacks the new columns, so Polars must write a new one.
        metadata = {key: value for key, value in self._metadata.items() if key != "ARROW:schema"}
        frame = self.cells.hstack(result_columns)
        frame.columns = [*map(str, self.header), *result_columns.columns]
        frame.write_parquet(file, metadata=metadata)
