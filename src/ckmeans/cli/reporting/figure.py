"""The figure that `--plot` saves."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ckmeans import plot
from ckmeans._model.row_checks import fill_missing_values
from ckmeans._model.scaling import FeatureScaler
from ckmeans.cli.errors import UsageError
from ckmeans.cli.formatting import escape_control_characters, truncate_text
from ckmeans.cli.reporting.statistics import FitStatistics

_PANEL_WIDTHS_INCHES = (7.0, 4.0, 4.5)  # from left to right
_HEIGHT_INCHES = 5.2
_DPI = 120
# Outliers are rare, so a uniform sample would miss them. Up to this many are added to it.
_MAX_ADDED_OUTLIERS = 1000


def get_figure_format(path: str) -> str:
    figure_format = Path(path).suffix.lower().removeprefix(".")
    if figure_format not in ("png", "svg", "pdf"):
        raise UsageError(f"--plot must be a .png, .svg or .pdf file, not {path}.")
    return figure_format


def save_figure(statistics: FitStatistics, path: str, figure_format: str) -> None:
    """Plot the clusters, their silhouettes and, if k was chosen, the scores at each k."""
    silhouettes, selection = statistics.silhouettes, statistics.selection
    panel_count = 1 + (silhouettes is not None) + (selection is not None)
    widths = _PANEL_WIDTHS_INCHES[:panel_count]
    figure = Figure((sum(widths), _HEIGHT_INCHES), dpi=_DPI, layout="constrained")
    panels = iter(figure.subplots(1, panel_count, width_ratios=widths, squeeze=False)[0])

    _plot_clusters(statistics, next(panels))
    if silhouettes is not None:
        plot.silhouette(silhouettes, statistics.labels[statistics.sample_indices], ax=next(panels))
    if selection is not None:
        plot.selection(selection, ax=next(panels))
    with warnings.catch_warnings():
        # Matplotlib warns once for each character that the font lacks, and draws a box for it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, format=figure_format, dpi="figure")


def _plot_clusters(statistics: FitStatistics, ax: Axes) -> None:
    labels, preprocessor = statistics.labels, statistics.model.preprocessor
    metric = statistics.metric
    outlier_indices = np.flatnonzero(labels < 0)[:_MAX_ADDED_OUTLIERS]
    row_indices = np.union1d(statistics.sample_indices, outlier_indices)
    rows, centers, names = statistics.X[row_indices], statistics.scaled_centers, None
    if isinstance(preprocessor, FeatureScaler):
        names = [
            escape_control_characters(truncate_text(name))
            for name in statistics.subset.feature_names
        ]
        # An incomplete row is drawn with the missing values of its nearest center.
        rows = fill_missing_values(rows, centers, metric)
        if len(preprocessor.mean) < rows.shape[1]:  # the last columns are categorical
            embedded = statistics.embed_rows(np.vstack([rows, centers]))
            rows, centers, names = embedded[: len(rows)], embedded[len(rows) :], None
        elif rows.shape[1] <= 2 and metric != "cosine":  # no projection, so use the table's units
            rows, centers = preprocessor.inverse_transform(rows), statistics.centers
            if preprocessor.kind == "log":
                ax.set_xscale("symlog", linthresh=1)
                if rows.shape[1] == 2:
                    ax.set_yscale("symlog", linthresh=1)
    plot.clusters(rows, labels[row_indices], centers, names=names, metric=metric, ax=ax)
    if len(row_indices) < len(labels):
        ax.set_title(f"Clusters ({len(row_indices):,} of {len(labels):,} rows)")
