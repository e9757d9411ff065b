"""The columns that `-o` appends to a table."""

from typing import Any

import polars as pl

from ckmeans._api.base import BaseKMeans, get_fitted_model
from ckmeans._model.columns import normalize_name
from ckmeans._types import Floats, Labels
from ckmeans.cli.features import TableSubset
from ckmeans.cli.input_table import InputTable
from ckmeans.cli.tables.export import TableWriter, select_writer

# The score is infinite for a cluster of identical rows, but spreadsheets and JSON have no infinity.
_MAX_OUTLIER_SCORE = 1e30
_OUTLIER_SCORE_DECIMALS = 4  # in the output table


def detects_outliers(estimator: BaseKMeans) -> bool:
    # `set_params` may have cleared the parameters after the fit, so check its thresholds too.
    has_option = any(getattr(estimator, name, None) for name in ("trim", "outlier_std"))
    return has_option or get_fitted_model(estimator).clusters.thresholds.is_enabled


def compute_outlier_scores(estimator: BaseKMeans, X: Any) -> Floats:
    return estimator.outlier_score(X).clip(max=_MAX_OUTLIER_SCORE)


def create_writer(subset: TableSubset, path: str) -> TableWriter:
    numeric_features = {
        index: subset.parsed_columns[index]
        for index, column in subset.columns.items()
        if column.unit is not None
    }
    return select_writer(subset.table, path, numeric_features)


def build_result_columns(
    subset: TableSubset, estimator: BaseKMeans, X: Any, labels: Labels
) -> pl.DataFrame:
    """Return the new columns, with nulls in the skipped rows. `X` and `labels` have the others."""
    table, columns = subset.table, {}
    if detects_outliers(estimator):
        scores = pl.Series(
            compute_outlier_scores(estimator, X) if len(labels) else [], dtype=pl.Float64
        )
        columns["outlier_score"] = scores.round(_OUTLIER_SCORE_DECIMALS)
    columns["cluster"] = pl.Series(labels)
    if len(labels) < table.row_count:
        columns = {
            name: values.clear(table.row_count).scatter(subset.row_indices, values)
            for name, values in columns.items()
        }
    return pl.DataFrame(
        {_find_unused_name(name, table): values for name, values in columns.items()}
    )


def _find_unused_name(name: str, table: InputTable) -> str:
    """Return the first of `name`, `name_2`, `name_3` and so on that `table` does not use."""
    used_names = {normalize_name(used or "") for used in table.header}
    candidates = [name, *(f"{name}_{number}" for number in range(2, len(used_names) + 2))]
    return next(
        candidate for candidate in candidates if normalize_name(candidate) not in used_names
    )
