"""Format the report of a fit as text for a terminal."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ckmeans.cli.formatting import (
    escape_control_characters,
    format_count,
    format_list,
    truncate_text,
)
from ckmeans.cli.reporting.statistics import Report
from ckmeans.cli.reporting.terminal import compute_display_width, get_terminal_width

_LABEL_WIDTH = 12  # the longest label, "Silhouette", and a gap
_COLUMN_SEPARATOR = "  "
_MAX_LISTED_COLUMNS = 30  # the JSON report has all of them
_MAX_MEMBER_NAME_LENGTH = 60  # with --text, a row's name is the whole document
_VERY_DISTINCT_Z_SCORE = 2  # from here, a feature is "very high" or "very low"

# Numbers in fixed-point notation get too long outside this range.
_MIN_FIXED_POINT, _MAX_FIXED_POINT = 1e-6, 1e15
_MIN_RELATIVE_RANGE = 1e-11  # smaller differences within a column are rounding errors
_MAX_EXTRA_DECIMALS = 3  # added so that a column's smallest value shows two digits

_SCALE_DESCRIPTIONS = {
    "standard": "each column standardized",
    "log": "log(1 + x) of each column, standardized",
    "none": "none",
    "tf-idf": "TF-IDF weights",
}
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_CRITERION_NAMES = {"calinski_harabasz": "Calinski-Harabasz score"}
_WEAK_SILHOUETTE = 0.25
_MAX_BREAKDOWNS = 5  # the JSON report has all of them
_MAX_BREAKDOWN_VALUES = 4  # for each cluster


def format_report(report: Report, has_robust_scale: bool) -> str:
    title = f"{format_count(report['n_rows'], 'row')} in {format_count(report['k'], 'cluster')}"
    if report["n_skipped"] > 0:
        title += f", and {report['n_skipped']:,} skipped"
    sections = [
        title,
        "\n".join(_format_summary(report, has_robust_scale)),
        _format_cluster_table(report),
    ]
    if "traits" in report:  # numeric features, except latitude and longitude
        sections += _format_center_tables(report)
    for name, counts in list(report["breakdowns"].items())[:_MAX_BREAKDOWNS]:
        sections.append(_format_breakdown(name, counts, report["sizes"]))
    if "members" in report:
        sections.append("\n".join(_format_members(report)))
    return "\n\n".join(sections)


def _format_summary(report: Report, has_robust_scale: bool) -> Iterator[str]:
    yield _format_field("Input", _describe_input(report["input"]))
    formats = report["number_formats"]
    is_uniform = len(formats) == 1 and "in " not in next(iter(formats))
    yield from _format_fields(
        "Numbers",
        formats
        if is_uniform
        else (f"{_format_column_names(formats[key])} ({key})" for key in formats),
    )
    numeric_names = report["columns"][: len(report["columns"]) - len(report["categorical"])]
    for label, names in ("Columns", numeric_names), ("Categories", report["categorical"]):
        if names:
            yield _format_field(label, _format_column_names(names))
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in report["left_out"].items():
        names_by_reason.setdefault(reason, []).append(name)
    yield from _format_fields(
        "Excluded",
        (f"{_format_column_names(names)} ({reason})" for reason, names in names_by_reason.items()),
    )
    yield from _format_fields("Skipped", report["skipped"])
    yield _format_field("Scaling", _describe_scaling(report, has_robust_scale))
    if "ks" in report:
        k_range = f"{report['ks'][0]} to {report['ks'][-1]}"
        criterion = _CRITERION_NAMES.get(report["criterion"], report["criterion"])
        yield _format_field("Chosen k", f"{report['k']}, by the {criterion} from {k_range}")
    if report["silhouette"] is not None:
        yield _format_field("Silhouette", _describe_silhouette(report))
    yield _format_field("Inertia", f"{report['inertia']:,.7g}")
    if "farthest" in report:
        yield _format_field("Outliers", _describe_outliers(report))
    yield from _format_fields("Notes", report["notes"])


def _describe_input(description: dict[str, Any]) -> str:
    parts, row_noun = [description["format"]], "row"
    if "encoding" in description:
        delimiter, row_noun = description["delimiter"], "line"
        layout = f"delimited by {_DELIMITER_NAMES.get(delimiter, repr(delimiter))}"
        parts = [f"{description['encoding']} text", layout if delimiter else "one column"]
    if "sheet" in description:
        parts.append(f"sheet '{description['sheet']}'")
    if (header := description.get("header")) is not None:
        parts.append(f"header on {row_noun} {header}" if header else "no header")
    return ", ".join(parts)


def _format_column_names(names: Sequence[str]) -> str:
    """A vector column is listed once, by its name."""
    counts = Counter(re.sub(r"\[[0-9]+\]$", "", name) for name in names)
    items = [
        truncate_text(name) + f" (vectors of {count:,})" * (count > 1)
        for name, count in counts.items()
    ]
    return format_list(items, _MAX_LISTED_COLUMNS)


def _describe_scaling(report: Report, has_robust_scale: bool) -> str:
    description = _SCALE_DESCRIPTIONS[report["scale"]]
    if "terms" in report:
        description += f" of {format_count(len(report['terms']), 'term')}"
    elif has_robust_scale and report["scale"] != "none":
        description += " without its outliers"
    if (report["scale"], report["metric"]) == ("log", "euclidean"):
        description += "; centers are geometric means"
    description += f"; {report['metric']} distance"
    return description + " and category mismatches" * bool(report["categorical"])


def _describe_silhouette(report: Report) -> str:
    """This gives no rating, since only `select_k` can tell whether there are clusters."""
    description = f"{report['silhouette']:.3f}"
    if "terms" in report and report["silhouette"] < _WEAK_SILHOUETTE:
        description += " (low values are typical of text)"
    if report["silhouette_rows"] < report["n_rows"]:
        description += f", on a sample of {report['silhouette_rows']:,} rows"
    return description


def _describe_outliers(report: Report) -> str:
    if not report["farthest"]:
        return "none"
    outliers = "; ".join(map(_describe_outlier, report["farthest"]))
    return f"{format_count(report['n_outliers'], 'row')}, labeled -1. The farthest: {outliers}"


def _describe_outlier(outlier: dict[str, Any]) -> str:
    description = f"{outlier['place']} (score {outlier['score']:.3g})"
    name = outlier["name"]  # an integer is the row number, which the location already has
    return f"{truncate_text(name)}, {description}" if isinstance(name, str) else description


def _describe_feature(feature: dict[str, Any]) -> str:
    z_score = feature["deviation"]
    description = f"{'high' if z_score > 0 else 'low'} {truncate_text(feature['column'])}"
    return f"very {description}" if abs(z_score) >= _VERY_DISTINCT_Z_SCORE else description


def _format_cluster_table(report: Report) -> str:
    sizes = report["sizes"]
    columns = [
        _align_right(["Cluster", *map(str, range(report["k"]))]),
        _align_right(["Rows", *(f"{size:,}" for size in sizes)]),
        _align_right(["Percent", *(f"{size / report['n_rows']:.1%}" for size in sizes)]),
    ]
    if "weights" in report:
        columns.append(_align_right(["Weight", *_format_numbers(report["weights"])]))
    if "top_terms" in report:
        cells = [", ".join(map(truncate_text, terms)) for terms in report["top_terms"]]
        return _append_wrapped_column(columns, ["Top terms", *cells])
    if "traits" in report:
        cells = [
            ", ".join(map(_describe_feature, features)) or "near the average"
            for features in report["traits"]
        ]
        return _append_wrapped_column(columns, ["Distinguishing features", *cells])
    for index, name in enumerate(("Latitude", "Longitude")):
        cells = [f"{center[index]:z.4f}" for center in report["centers"]]
        columns.append(_align_right([name, *cells]))
    radii = _format_numbers(report["spreads"], significant_digits=3)
    columns.append(_align_right(["Radius (km)", *radii]))
    return "\n\n".join(_split_table(columns[0], columns[1:]))


def _format_breakdown(name: str, counts: dict[str, list[int]], sizes: list[int]) -> str:
    cells = []
    for index, size in enumerate(sizes):
        fractions = Counter({value: row[index] / max(size, 1) for value, row in counts.items()})
        phrases = [
            f"{fraction:.0%} {truncate_text(value)}"
            for value, fraction in fractions.most_common(_MAX_BREAKDOWN_VALUES)
            if round(fraction, 2)
        ]
        cells.append(", ".join(phrases))
    label_column = _align_right(["Cluster", *map(str, range(len(sizes)))])
    return _append_wrapped_column([label_column], [truncate_text(name), *cells])


def _format_center_tables(report: Report) -> Iterator[str]:
    """Yield the table of centers, in parts that fit the terminal."""
    row_labels, centers = list(map(str, range(report["k"]))), list(report["centers"])
    if "overall" in report:
        row_labels.append("all")
        centers.append(report["overall"])
    label_column = _align_right([" Center", *row_labels])  # as wide as "Cluster" above it
    columns = []
    for index, name in enumerate(report["columns"][:_MAX_LISTED_COLUMNS]):
        values = [center[index] for center in centers]
        cells = (
            map(truncate_text, values) if isinstance(values[0], str) else _format_numbers(values)
        )
        columns.append(_align_right([truncate_text(name), *cells]))
    yield from _split_table(label_column, columns)
    if (omitted_count := len(report["columns"]) - _MAX_LISTED_COLUMNS) > 0:
        yield f"--json gives the other {format_count(omitted_count, 'column')}."


def _split_table(label_column: list[str], other_columns: list[list[str]]) -> Iterator[str]:
    """Yield tables that fit the terminal, each with `label_column` and some other columns."""
    columns = [label_column]
    for new_column in other_columns:
        table_width = sum(
            compute_display_width(column[0]) + len(_COLUMN_SEPARATOR)
            for column in [*columns, new_column]
        )
        if len(columns) > 1 and table_width > get_terminal_width():
            yield _join_columns(columns)
            columns = [label_column]
        columns.append(new_column)
    yield _join_columns(columns)


def _append_wrapped_column(columns: list[list[str]], cells: list[str]) -> str:
    prefixes = [_COLUMN_SEPARATOR.join([*row, ""]) for row in zip(*columns, strict=True)]
    return "\n".join(map(_wrap_text, prefixes, cells, strict=True))


def _format_members(report: Report) -> Iterator[str]:
    groups = [(f"Cluster {index}", names) for index, names in enumerate(report["members"])]
    for label, names in [*groups, ("Outliers", report["outliers"])]:
        if names:
            text = "; ".join(truncate_text(str(name), _MAX_MEMBER_NAME_LENGTH) for name in names)
            yield _format_field(label, text)


def _format_field(label: str, text: str) -> str:
    return _wrap_text(f"{label} ".ljust(_LABEL_WIDTH), text)


def _wrap_text(prefix: str, text: str) -> str:
    """Return `prefix`, followed by `text` wrapped to the terminal with a hanging indent."""
    # `textwrap` counts characters, so a NUL stands for the second column of a wide one.
    padded = "".join(
        character + "\0" * (compute_display_width(character) - 1)
        for character in escape_control_characters(text)
    )
    width = max(get_terminal_width() - len(prefix), _LABEL_WIDTH)
    lines = textwrap.wrap(padded, width, break_on_hyphens=False)
    return (prefix + ("\n" + " " * len(prefix)).join(lines).replace("\0", "")).rstrip()


def _format_fields(label: str, texts: Iterable[str]) -> Iterator[str]:
    """Yield a field for each of `texts`, with `label` on the first only."""
    for index, text in enumerate(texts):
        yield _format_field(label if index == 0 else "", text)


def _align_right(column: Sequence[str]) -> list[str]:
    cells = [escape_control_characters(cell) for cell in column]
    width = max(map(compute_display_width, cells))
    return [" " * (width - compute_display_width(cell)) + cell for cell in cells]


def _join_columns(columns: Sequence[Sequence[str]]) -> str:
    return "\n".join(_COLUMN_SEPARATOR.join(row).rstrip() for row in zip(*columns, strict=True))


def _format_numbers(values: Sequence[float], significant_digits: int = 4) -> list[str]:
    """Format a column with one number of decimals, enough to show how its values differ."""
    max_magnitude = max(map(abs, values)) or 1
    min_magnitude = min((abs(value) for value in values if value), default=max_magnitude)
    value_range = max_magnitude
    if len(set(values)) > 1:
        value_range = max(max(values) - min(values), max_magnitude * _MIN_RELATIVE_RANGE)
    range_exponent = math.floor(math.log10(min(value_range, max_magnitude)))
    decimals = max(significant_digits - 1 - range_exponent, 0)
    decimals_for_smallest = 1 - math.floor(math.log10(min_magnitude))
    decimals = max(decimals, min(decimals_for_smallest, decimals + _MAX_EXTRA_DECIMALS))
    if max_magnitude >= _MAX_FIXED_POINT or max_magnitude < _MIN_FIXED_POINT:
        return [f"{value:.{significant_digits + 1}g}" for value in values]
    return [f"{value:z,.{decimals}f}" for value in values]
