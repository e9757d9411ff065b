"""`ckmeans fit`: cluster the rows of a table, write the requested files and print a report."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ckmeans._api.table_model import TableModel
from ckmeans._model.scaling import FeatureScaler
from ckmeans._types import Floats
from ckmeans.cli.errors import UsageError, translate_library_errors
from ckmeans.cli.estimators import fit_estimator
from ckmeans.cli.features import TableSubset
from ckmeans.cli.files import OutputFiles, check_distinct_paths
from ckmeans.cli.formatting import format_count
from ckmeans.cli.inference.totals import find_note_rows, find_summary_rows
from ckmeans.cli.input_table import InMemoryTable, ReadOptions
from ckmeans.cli.reporting.advice import iter_feature_notes
from ckmeans.cli.reporting.progress import show_progress
from ckmeans.cli.reporting.statistics import FitStatistics, Report
from ckmeans.cli.reporting.text_report import format_report
from ckmeans.cli.results import build_result_columns, create_writer
from ckmeans.cli.selection import read_weights, select_feature_columns
from ckmeans.cli.tables.export import write_labeled_table
from ckmeans.cli.tables.reader import read_table
lazy from ckmeans._model.text import TextVectorizer
lazy from ckmeans.cli.reporting.figure import get_figure_format, save_figure

_MIN_ROWS_FOR_AUTO_K = 3  # a score needs 2 <= k < the number of rows

_OUTLIER_OPTIONS = ("--trim", "--outlier-std")
_SIZE_OPTIONS = ("--size-min", "--size-max")
_SCALINGS = ("--scale standard", "--scale log")
_OTHER_METRICS = ("--metric manhattan", "--metric haversine")
_CONFLICTING_OPTIONS = {
    "--text": (
        "--metric euclidean",
        *_OTHER_METRICS,
        *_SCALINGS,
        "--categorical",
        "--exclude",
        *_SIZE_OPTIONS,
    ),
    "--metric haversine": _SCALINGS,
    "--categorical": ("--metric cosine", *_OTHER_METRICS, *_OUTLIER_OPTIONS, *_SIZE_OPTIONS),
} | dict.fromkeys(_SIZE_OPTIONS, ("--metric manhattan", *_OUTLIER_OPTIONS, "-k auto or a range"))


def run_command(options: Namespace) -> None:
    _check_option_conflicts(options)
    options.metric = options.metric or ("euclidean" if options.text is None else "cosine")
    # The input and -o are checked separately, because they may be the same file.
    for role, path in (("the input", options.file), ("-o", options.output)):
        check_distinct_paths({role: path, "--model": options.model, "--plot": options.plot})
    if options.plot:  # fails before the fit if the suffix is invalid or Matplotlib is missing
        get_figure_format(options.plot)
    with (
        OutputFiles(options.output, options.model, options.plot) as files,
        show_progress(step_count=4) as start_step,
    ):
        # The return unmaps a .npy input, which Windows could otherwise not replace.
        report = _fit_and_write(options, files, start_step)
    report_text = (
        json.dumps(report) if options.json else format_report(report, _has_outlier_option(options))
    )
    print(report_text, file=sys.stderr if options.output == "-" else sys.stdout)


def _has_outlier_option(options: Namespace) -> bool:
    return bool(options.trim or options.outlier_std)


def _check_option_conflicts(options: Namespace) -> None:
    given = {f"--{name.replace('_', '-')}" for name, value in vars(options).items() if value}
    given |= {f"--metric {options.metric}", f"--scale {options.scale}"}
    if not isinstance(options.k, int):
        given.add("-k auto or a range")
    for option, others in _CONFLICTING_OPTIONS.items():
        for other in others:
            if {option, other} <= given:
                raise UsageError(f"{option} cannot be combined with {other}.")


def _fit_and_write(
    options: Namespace, files: OutputFiles, start_step: Callable[[str], None]
) -> Report:
    has_free_text = options.text is not None
    expected_columns = [options.text] if has_free_text else options.columns
    read_options = ReadOptions.from_arguments(options, expected_columns, has_free_text)
    table = read_table(options.file, read_options)
    subset = TableSubset.from_table(table, read_options.decimal_separator)
    preprocess = _preprocess_text if has_free_text else _preprocess_numbers
    preprocessor, X, weights = preprocess(subset, options)
    writer = create_writer(subset, options.output) if options.output else None

    start_step("Clustering")
    # The library's only warning is about empty clusters, which is reworded below.
    with (
        translate_library_errors(table.source_name),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        estimator, X, selection = fit_estimator(
            X, weights, subset.incomplete_row_count > 0, options
        )
    # Outliers, labeled -1, are not counted.
    sizes = np.bincount(estimator.labels_ + 1, minlength=len(estimator.cluster_centers_) + 1)[1:]
    if (count := np.count_nonzero(sizes)) < len(sizes) and not options.size_max:
        message = f"{table.source_name} has only {count} distinct rows, fewer than -k {len(sizes)}."
        warnings.warn(message, stacklevel=1)
    columns, order = list(subset.columns.values()), np.argsort(-sizes, kind="stable")
    model = TableModel(estimator, columns, preprocessor, order, options.missing == "skip")

    start_step("Scoring")
    statistics = FitStatistics(subset, X, weights, model, selection)
    report = statistics.build_report(include_members=options.members)

    start_step("Writing")
    if options.model:
        model.save(files.create_temporary_path(options.model))
    if options.plot:
        figure_format = get_figure_format(options.plot)
        save_figure(statistics, files.create_temporary_path(options.plot), figure_format)
    if writer:
        results = build_result_columns(subset, estimator, X, statistics.labels)
        write_labeled_table(table, writer, files.create_temporary_path(options.output), results)
        if (label_column := results.columns[-1]) != "cluster":
            report["notes"].append(f"The labels are in a new column, {label_column}.")
    return report


def _preprocess_text(
    subset: TableSubset, options: Namespace
) -> tuple[TextVectorizer, Any, Floats | None]:
    """Return the fitted vectorizer, and the matrix and weights of the rows to cluster."""
    table = subset.table
    vectorizer, X = TextVectorizer.fit_transform(subset.read_texts(table.find_column(options.text)))
    if not vectorizer.terms:
        raise UsageError(
            f"Column '{options.text}' of {table.source_name} has no words to cluster by, after "
            "removing stop words, numbers, and terms that are too rare or too frequent."
        )
    weights = read_weights(subset, options.weights) if options.weights else None
    X = subset.drop_zero_rows(X)
    return vectorizer, X, _check_rows(subset, weights, options.k)


def _preprocess_numbers(
    subset: TableSubset, options: Namespace
) -> tuple[FeatureScaler, Any, Floats | None]:
    """Return the fitted scaler, and the matrix and weights of the rows to cluster."""
    table = subset.table
    numeric_indices, categorical_indices = select_feature_columns(subset, options)
    view = subset.read_features(numeric_indices, dict.fromkeys(categorical_indices))
    numeric_count = view.shape[1] - len(categorical_indices)
    if isinstance(table, InMemoryTable):
        for index in subset.columns:
            if not subset.parsed_columns[index].present_count:
                name = table.column_names[index]
                raise UsageError(f"Column '{name}' of {table.source_name} is empty.")
        summary_rows = find_summary_rows(
            table, subset.parsed_columns, view.values[:, :numeric_count]
        )
        subset.skip_rows(summary_rows, "of totals or statistics")
        subset.skip_rows(find_note_rows(table, view.values), "of notes below the table")
    weights = read_weights(subset, options.weights) if options.weights else None

    # The elements of an embedding share a unit, so their variances are meaningful.
    is_vector = len(subset.columns) == 1 and view.shape[1] > 1
    is_angular = options.metric in ("cosine", "haversine")
    scale = options.scale or ("none" if is_vector or is_angular else "standard")
    view = subset.select_usable_rows(
        view, options.metric, scale, skips_missing=options.missing == "skip", skips_invalid=False
    )
    weights = _check_rows(subset, weights, options.k)
    numbers = (
        replace(view, column_indices=list(range(numeric_count))) if categorical_indices else view
    )
    scaler = FeatureScaler.fit(numbers, scale, _has_outlier_option(options), weights)
    if not is_angular:
        table.notes += iter_feature_notes(subset, numbers, scaler)
    return scaler, view.scale_rows(scaler), weights


def _check_rows(
    subset: TableSubset, weights: Floats | None, k: int | range | None
) -> Floats | None:
    """Raise UsageError if too few rows remain. Return their part of the table's `weights`."""
    weights = None if weights is None else weights[subset.row_indices]
    row_count = len(subset.row_indices) if weights is None else np.count_nonzero(weights)
    min_row_count = k if isinstance(k, int) else max(_MIN_ROWS_FOR_AUTO_K, k.start + 1 if k else 0)
    if row_count < min_row_count:
        k_text = f"{k.start}-{k[-1]}" if isinstance(k, range) else k or "auto"
        skip_notes = "".join(f" Skipped {reason}." for reason in subset.skip_reasons)
        raise UsageError(
            f"-k {k_text} needs at least {format_count(min_row_count, 'row')}, "
            f"but {subset.table.source_name} has {row_count:,} to cluster.{skip_notes}"
        )
    return weights
