"""Extract the features of a table, and record the rows and columns that are excluded."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from ckmeans._model.columns import FeatureColumn, encode_categories, normalize_category
from ckmeans._model.row_checks import find_invalid_cells, find_unusable_rows
from ckmeans._types import Floats, Indices
from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import format_count, format_list, truncate_text
from ckmeans.cli.inference.cells import CellKind, has_text_dtype
from ckmeans.cli.inference.columns import get_vector_length
from ckmeans.cli.inference.numbers import ParsedColumn, parse_columns
from ckmeans.cli.input_table import InMemoryTable, InputTable
from ckmeans.cli.limits import check_table_size
from ckmeans.cli.row_view import RowView, iter_blocks
from ckmeans.cli.tables.array import ArrayTable

_MAX_LISTED_COLUMNS = 5  # keeps the summary of missing values short


@dataclass
class TableSubset:
    """The columns and rows of a table that are clustered. The methods build it step by step."""

    table: InputTable
    parsed_columns: list[ParsedColumn]  # all columns of the table; empty for .npy
    row_indices: Indices
    columns: dict[int, FeatureColumn] = field(default_factory=dict)  # by index in the table
    excluded_columns: dict[str, str] = field(default_factory=dict)  # name to reason
    skip_reasons: list[str] = field(default_factory=list)  # one for each kind of skipped row
    incomplete_row_count: int = 0  # of the clustered rows

    @classmethod
    def from_table(cls, table: InputTable, decimal_separator: str | None) -> TableSubset:
        columns = (
            parse_columns(table, decimal_separator) if isinstance(table, InMemoryTable) else []
        )
        return cls(table, columns, np.arange(table.row_count))

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns.values() for name in column.feature_names]

    def skip_rows(self, row_indices: Any, description: str, details: str = "") -> None:
        """Remove those of the table's `row_indices` that remain, and record the reason."""
        if len(row_indices) and (is_skipped := np.isin(self.row_indices, row_indices)).any():
            self.skip_reasons.append(self.describe_rows(is_skipped, description) + details)
            self.row_indices = self.row_indices[~is_skipped]

    def describe_rows(self, selection: Any, description: str) -> str:
        """Return a phrase such as "2 rows of only zeros (first line 7)" for some remaining rows."""
        row_indices = self.row_indices[selection]
        location = self.table.format_location(int(row_indices[0]))
        prefix = "first " if len(row_indices) > 1 else ""
        return f"{format_count(len(row_indices), 'row')} {description} ({prefix}{location})"

    def read_texts(self, index: int) -> pl.Series:
        """Make a column of free text the only feature, and return its cells."""
        table, name = self.table, self.table.column_names[index]
        if not (isinstance(table, InMemoryTable) and has_text_dtype(table.cells[:, index])):
            raise UsageError(f"Column '{name}' of {table.source_name} does not contain text.")
        self.columns = {index: FeatureColumn(name)}
        return self._get_present_cells(index)

    def drop_zero_rows(self, weights: Any) -> Any:
        self.skip_rows(
            np.flatnonzero(np.diff(weights.indptr) == 0), "with no term of the vocabulary"
        )
        return weights[self.row_indices]

    def read_features(
        self, numeric_indices: Sequence[int], categories: dict[int, Sequence[str] | None]
    ) -> RowView:
        """Make these columns the features, and return their values in all rows of the table.

        `categories` has those of each categorical column, or None to take them from the column.
        """
        table = self.table
        if isinstance(table, ArrayTable):
            if categories:
                raise UsageError(f"--categorical needs a table, but {table.source_name} is .npy.")
            self.columns = {i: FeatureColumn(table.column_names[i]) for i in numeric_indices}
            is_whole = list(numeric_indices) == list(range(len(table.header)))
            return RowView(table.values, column_indices=None if is_whole else list(numeric_indices))
        arrays = [self._read_feature(index) for index in numeric_indices]
        for index, known_names in categories.items():
            names, codes = self.encode_categories(index, known_names)
            self.columns[index] = FeatureColumn(table.column_names[index], categories=names)
            arrays.append(codes)
        return RowView(np.vstack(arrays).T)

    def read_numbers(self, index: int) -> Floats:
        """Return a column's values in all rows, and report the cells that are not numbers."""
        table = self.table
        if isinstance(table, ArrayTable):
            return np.array(table.values[:, index], np.float64)
        assert isinstance(table, InMemoryTable)
        column, name = self.parsed_columns[index], table.column_names[index]
        if column.ambiguity:
            raise UsageError(column.ambiguity)
        table.notes += [column.assumption] if column.assumption else []
        if column.number_count < column.present_count:
            row_indices = column.find_unparsable_rows()
            cell = truncate_text(str(table.cells[:, index][row_indices[:1]].to_list()[0]))
            location = table.format_location(row_indices[0])
            if column.number_count == 0:
                raise UsageError(
                    f"Column '{name}' of {table.source_name} is not numeric: "
                    f"{location} has '{cell}'."
                )
            warnings.warn(
                f"Column '{name}' has {format_count(len(row_indices), 'cell')} not in the column's "
                f"number format, first '{cell}' ({location}). Such cells count as missing.",
                stacklevel=1,
            )
        return column.values

    def select_usable_rows(
        self, view: RowView, metric: str, scale: str, skips_missing: bool, skips_invalid: bool
    ) -> RowView:
        """Skip the rows of the table that cannot be clustered, and return a view of the others.

        A value outside the domain of `metric` or `scale` raises UsageError, unless `skips_invalid`.
        """
        skipped_rows, invalid_details = defaultdict(list), ""
        is_incomplete, missing_counts = np.zeros(len(view), bool), np.zeros(view.shape[1], int)
        for span, block in iter_blocks(view):
            masks = find_unusable_rows(block, metric, scale, skips_missing)
            if (is_missing := np.isnan(block)).any():
                is_incomplete[span] = is_missing.any(axis=1)
                missing_counts += is_missing[
                    ~masks.get("with no value", np.zeros(len(block), bool))
                ].sum(axis=0)
            is_invalid, rule = find_invalid_cells(block, metric, scale)
            if is_invalid.any():
                is_checked = np.isin(span.start + np.arange(len(block)), self.row_indices)
                is_invalid &= ~np.any([~is_checked, *masks.values()], axis=0)[:, None]
                masks["out of range"] = is_invalid.any(axis=1)
            if is_invalid.any() and not invalid_details:
                row, column = np.argwhere(is_invalid)[0]
                name, value = self.feature_names[column], block[row, column]
                invalid_details = f": '{name}' has {value:g}. {rule.rstrip('.')}"
                if not skips_invalid:
                    raise UsageError(
                        f"Column '{name}' of {self.table.source_name} has {value:g} "
                        f"({self.table.format_location(span.start + row)}). {rule}"
                    )
            for description, mask in masks.items():
                skipped_rows[description].append(span.start + np.flatnonzero(mask))

        names, order = self.feature_names, np.argsort(-missing_counts, kind="stable")
        counts = [
            f"{missing_counts[i]:,} in {truncate_text(names[i])}"
            for i in order
            if missing_counts[i]
        ]
        missing_details = f": {format_list(counts, _MAX_LISTED_COLUMNS)}"
        details = {"with a missing value": missing_details, "out of range": invalid_details}
        for description, parts in skipped_rows.items():
            self.skip_rows(np.concatenate(parts), description, details.get(description, ""))
        if (is_incomplete := is_incomplete[self.row_indices]).any():
            self.incomplete_row_count = int(is_incomplete.sum())
            rows = self.describe_rows(is_incomplete, "with missing values")
            self.table.notes.append(f"Clustered {rows} on the other columns{missing_details}.")
        is_whole = len(self.row_indices) == self.table.row_count
        return view if is_whole else replace(view, row_indices=self.row_indices)

    def encode_categories(
        self, index: int, categories: Sequence[str] | None
    ) -> tuple[Sequence[str], Floats]:
        """Return a column's categories, by default in order of appearance, and each row's code."""
        cells = self._get_present_cells(index)
        distinct = cells.unique(maintain_order=True).drop_nulls()
        if categories is None:
            spellings: dict[str, str] = {}
            for text in distinct:
                spellings.setdefault(normalize_category(text), text.strip())
            categories = list(spellings.values())
        codes = pl.Series(encode_categories(distinct, categories))
        return categories, cells.replace_strict(distinct, codes, default=None).cast(
            float
        ).to_numpy()

    def _get_present_cells(self, index: int) -> pl.Series:
        """Return a column as text, with nulls for its missing cells."""
        assert isinstance(self.table, InMemoryTable)
        if (cells := self.table.cells.to_series(index)).dtype.is_nested():
            raise UsageError(f"Column '{self.table.column_names[index]}' has nested values.")
        is_missing = pl.Series(self.parsed_columns[index].kinds == CellKind.MISSING)
        return cells.cast(pl.String).set(is_missing, None)

    def _read_feature(self, index: int) -> Floats:
        """Return a column of numbers, or the transposed matrix of a column of vectors."""
        table, name = self.table, self.table.column_names[index]
        assert isinstance(table, InMemoryTable)
        parsed = self.parsed_columns[index]
        length = None if parsed.number_count else get_vector_length(table.cells.to_series(index))
        self.columns[index] = FeatureColumn(name, parsed.unit, length)
        if length is None:
            return self.read_numbers(index)
        check_table_size(table.source_name, table.row_count, length, 0)
        vectors = table.cells.to_series(index).cast(pl.Array(pl.Float64, length))
        return np.where(vectors.is_null().to_numpy(), np.nan, vectors.to_numpy().T)
