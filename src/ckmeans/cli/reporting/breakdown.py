"""Count the values of text columns in each cluster."""

import itertools

import numpy as np
import polars as pl

from ckmeans._types import Labels
from ckmeans.cli.features import TableSubset
from ckmeans.cli.inference.cells import CellKind, has_text_dtype
from ckmeans.cli.input_table import InMemoryTable

_MAX_DISTINCT_VALUES = 12
_MAX_COLUMNS = 30
_SAMPLE_ROWS = 1000  # enough to reject a column of names without reading all of it


def compute_breakdowns(
    subset: TableSubset, labels: Labels, n_clusters: int
) -> dict[str, dict[str, list[int]]]:
    """Return, by column name and value, the row count in each cluster.

    The columns are the categorical features, and the text columns that have few values.
    """
    table = subset.table
    if not isinstance(table, InMemoryTable):
        return {}
    counts = (
        (name, _count_values(subset, table, i, labels, n_clusters))
        for i, name in enumerate(table.column_names)
    )
    return dict(itertools.islice((item for item in counts if item[1]), _MAX_COLUMNS))


def _count_values(
    subset: TableSubset, table: InMemoryTable, index: int, labels: Labels, n_clusters: int
) -> dict[str, list[int]]:
    feature, parsed = subset.columns.get(index), subset.parsed_columns[index]
    is_text = 2 * parsed.kind_counts[CellKind.TEXT] > table.row_count
    if not (feature.categories if feature else is_text):
        return {}
    dtype = (cells := table.cells.to_series(index)).dtype
    if not (feature or has_text_dtype(cells) or dtype == pl.Boolean):
        return {}
    max_count = min(_MAX_DISTINCT_VALUES, len(labels) // 2)
    if cells.head(_SAMPLE_ROWS).n_unique() > 3 * max_count:  # allows for other spellings
        return {}
    categories, codes = subset.encode_categories(index, None)
    if not 1 < len(categories) <= max_count:
        return {}
    codes = codes[subset.row_indices]
    is_counted = (labels >= 0) & ~np.isnan(codes)
    pairs = codes[is_counted].astype(np.intp) * n_clusters + labels[is_counted]
    counts = np.bincount(pairs, minlength=len(categories) * n_clusters).reshape(-1, n_clusters)
    return {name: row.tolist() for name, row in zip(categories, counts, strict=True) if row.any()}
