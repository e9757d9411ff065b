"""Select the columns and rows to fit, from the options and each column's role."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from ckmeans._types import Floats
from ckmeans.cli.errors import UsageError
from ckmeans.cli.features import TableSubset
from ckmeans.cli.formatting import format_list, truncate_text
from ckmeans.cli.inference.columns import (
    find_coordinate_columns,
    find_exclusion_reasons,
    find_requested_columns,
)
from ckmeans.cli.input_table import InMemoryTable


def select_feature_columns(subset: TableSubset, options: Namespace) -> tuple[list[int], list[int]]:
    """Return the indices of the numeric features and of the categorical ones."""
    table, names = subset.table, options.columns
    if options.metric == "haversine":
        names = find_coordinate_columns(table, names)
    option_by_index: dict[int, str] = {}
    for option, option_names in (
        ("--exclude", options.exclude),
        ("--weights", [options.weights] if options.weights else []),
        ("--categorical", options.categorical),
    ):
        for index in find_requested_columns(table, option_names, option):
            if (other_option := option_by_index.setdefault(index, option)) != option:
                name = table.column_names[index]
                raise UsageError(f"Column '{name}' is in both {other_option} and {option}.")
    categorical = [index for index, option in option_by_index.items() if option == "--categorical"]
    indices: Sequence[int] = range(len(table.header))
    if names:
        indices = find_requested_columns(table, names, "--columns")
    reasons = {
        i: option_by_index[i] for i in indices if i in option_by_index and i not in categorical
    }
    indices = [index for index in indices if index not in option_by_index]
    if not names and isinstance(table, InMemoryTable):
        reasons |= find_exclusion_reasons(table, subset.parsed_columns, indices)
    # An empty, unnamed column comes from a trailing delimiter or a margin, so it is not reported.
    subset.excluded_columns = {
        table.column_names[index]: reason
        for index, reason in sorted(reasons.items())
        if reason != "empty" or table.header[index]
    }
    numeric = [index for index in indices if index not in reasons]
    if not (numeric or categorical):
        details = [
            f"{truncate_text(name)} ({why})" for name, why in subset.excluded_columns.items()
        ]
        raise UsageError(
            f"{table.source_name} has no numeric column to cluster by: {format_list(details)}. "
            "Select columns with --columns or --categorical, or cluster text with --text COLUMN."
        )
    return numeric, categorical


def read_weights(subset: TableSubset, name: str) -> Floats:
    """Return the weight of each row of the table, and skip the rows that have none."""
    table = subset.table
    weights = subset.read_numbers(table.find_column(name))
    subset.skip_rows(np.flatnonzero(~np.isfinite(weights)), "with no weight")
    if len(negative_rows := subset.row_indices[weights[subset.row_indices] < 0]):
        raise UsageError(
            f"--weights: column '{name}' has {weights[negative_rows[0]]:g} "
            f"({table.format_location(negative_rows[0])}), but a weight must be at least 0."
        )
    return weights
