"""`ckmeans predict`: label the rows of a table with a saved model."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ckmeans._api.base import get_fitted_model
from ckmeans._api.loading import load
from ckmeans._api.table_model import TableModel
from ckmeans._model.columns import FeatureColumn
from ckmeans._model.scaling import FeatureScaler
from ckmeans.cli.errors import UsageError, translate_library_errors
from ckmeans.cli.features import TableSubset
from ckmeans.cli.files import OutputFiles, check_distinct_paths
from ckmeans.cli.formatting import format_count, format_list
from ckmeans.cli.input_table import InputTable, ReadOptions, make_unique_names
from ckmeans.cli.reporting.advice import describe_distant_rows
from ckmeans.cli.reporting.progress import show_progress
from ckmeans.cli.reporting.terminal import print_diagnostic
from ckmeans.cli.results import build_result_columns, create_writer, detects_outliers
from ckmeans.cli.tables.export import write_labeled_table
from ckmeans.cli.tables.reader import read_table


def run_command(options: Namespace) -> None:
    check_distinct_paths({"the model": options.model, "-o": options.output})
    with OutputFiles(options.output) as files, show_progress(step_count=3) as start_step:
        # The return unmaps a .npy input, which Windows could otherwise not replace.
        notes, summary = _predict_and_write(options, files, start_step)
    for note in notes:
        print_diagnostic(note)
    if options.output != "-":
        print(summary)


def _predict_and_write(
    options: Namespace, files: OutputFiles, start_step: Callable[[str], None]
) -> tuple[list[str], str]:
    """Return the notes and the summary to print."""
    model = _load_model(options.model)
    estimator, model_names = model.estimator, model.feature_names_in_.tolist()
    estimator.n_threads = options.threads
    requested_names = options.columns or model_names
    if len(requested_names) != len(model_names):
        raise UsageError(
            f"--columns names {format_count(len(requested_names), 'column')}, but the model "
            f"has {len(model_names):,}: {format_list(model_names)}."
        )
    has_free_text = not isinstance(model.preprocessor, FeatureScaler)
    read_options = ReadOptions.from_arguments(options, requested_names, has_free_text)
    table = read_table(options.file, read_options)
    indices = _find_columns(table, model_names, options.columns)
    subset = TableSubset.from_table(table, read_options.decimal_separator)
    skips_missing = options.missing == "skip" if options.missing else model.skips_missing
    X = _preprocess_table(subset, model, indices, skips_missing)
    writer = create_writer(subset, options.output)

    start_step("Labeling")
    with translate_library_errors(table.source_name):
        labels = estimator.predict(X) if len(subset.row_indices) else np.empty(0, np.int32)
    labels = model.renumber_labels(labels)
    results = build_result_columns(subset, estimator, X, labels)

    start_step("Writing")
    write_labeled_table(table, writer, files.create_temporary_path(options.output), results)
    summary = f"Labeled {format_count(len(labels), 'row')}"
    if detects_outliers(estimator):
        summary += f", {np.count_nonzero(labels < 0):,} as outliers"
    return [*table.notes, *(f"Skipped {reason}." for reason in subset.skip_reasons)], f"{summary}."


def _load_model(path: str) -> TableModel:
    """Read a file from `fit --model`, or from `KMeans.save`, which has no preprocessing."""
    estimator = load(path)
    if isinstance(estimator, TableModel):
        return estimator
    n_clusters, n_features = estimator.cluster_centers_.shape
    # The command line matches the names itself, and passes `estimator` an unnamed array.
    names = vars(estimator).pop("feature_names_in_", make_unique_names([None] * n_features))
    model = get_fitted_model(estimator)
    # The training rows are unknown, so estimate their extent. Radii may be NaN.
    centers, radius = model.clusters.centers, np.fmax.reduce(model.clusters.rms_radii, initial=0)
    scaler = FeatureScaler(
        "none", centers.mean(axis=0), np.ptp(centers, axis=0) + (radius or np.inf)
    )
    skips_missing = not model.metric.allows_missing
    columns = list(map(FeatureColumn, names))
    return TableModel(estimator, columns, scaler, np.arange(n_clusters), skips_missing)


def _find_columns(
    table: InputTable, model_names: Sequence[str], requested_names: Sequence[str] | None
) -> list[int]:
    """Return the index in `table` of each of the model's columns."""
    try:
        # A stored name such as "2" is never a position; one from --columns may be.
        indices = [
            table.find_column(name, allow_position=bool(requested_names))
            for name in requested_names or model_names
        ]
    except UsageError as error:
        raise UsageError(
            f"{error} Use --columns to name the columns for {format_list(model_names)}."
        ) from None
    if len(set(indices)) < len(indices):
        raise UsageError(f"--columns must name a different column for {format_list(model_names)}.")
    return indices


def _preprocess_table(
    subset: TableSubset, model: TableModel, indices: list[int], skips_missing: bool
) -> Any:
    """Skip the rows that cannot be labeled, and return the matrix of the others."""
    scaler = model.preprocessor
    if not isinstance(scaler, FeatureScaler):
        return subset.drop_zero_rows(scaler.transform(subset.read_texts(indices[0])))
    columns = dict(zip(indices, model.columns, strict=True))
    view = subset.read_features(
        [index for index, column in columns.items() if column.categories is None],
        {i: column.categories for i, column in columns.items() if column.categories is not None},
    )
    for index, expected in columns.items():
        _check_column(subset.table, expected, subset.columns[index])
    view = subset.select_usable_rows(view, model.metric, scaler.kind, skips_missing, True)
    is_angular = model.metric in ("cosine", "haversine")
    if not is_angular and (message := describe_distant_rows(subset, view, scaler)):
        warnings.warn(message, stacklevel=1)
    X = view.scale_rows(scaler)
    return model.complete_rows(np.asarray(X)) if subset.incomplete_row_count else X


def _check_column(table: InputTable, expected: FeatureColumn, actual: FeatureColumn) -> None:
    """Raise UsageError if a column's vector length or unit conflicts with that of the fit."""
    subject = f"Column '{actual.name}' of {table.source_name}"
    if expected.vector_length != actual.vector_length:
        raise UsageError(
            f"{subject} has {format_count(actual.vector_length or 1, 'number')} in each row, but "
            f"the model was fitted to {expected.vector_length or 1:,}."
        )
    # No unit matches any but %, since a workbook stores 5% as 0.05.
    units = {expected.unit, actual.unit}
    if None not in units and len(units) == 2 and ("" not in units or "%" in units):
        expected_unit, actual_unit = (
            f"'{column.unit}'" if column.unit else "unitless numbers"
            for column in (expected, actual)
        )
        raise UsageError(
            f"{subject} is in {actual_unit}, but the model was fitted to {expected_unit}. "
            f"Units are not converted, so write the column in {expected_unit}."
        )
