"""Plots of a clustering. Each function draws on `ax`, or on a new figure, and returns the axes.

This module needs Matplotlib, which comes with the `plot` extra.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib import pyplot

from ckmeans._api.plot_projection import fill_missing_cells, project_to_2d
from ckmeans._api.summary import Summary, get_column_name, get_deviations, select_columns
from ckmeans._data.dense import convert_labels, convert_to_numeric_array, is_sparse
from ckmeans._data.frames import get_feature_names
from ckmeans._data.validation import check_shape
from ckmeans._errors import check_choice, check_integer
from ckmeans._metrics.registry import METRICS
from ckmeans._types import Floats, Indices
lazy from ckmeans._api.selection import CRITERION_TITLES, Selection

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'ckmeans.plot needs the plot extra: in a clone of ckmeans, run pip install ".[plot]".',
        name=error.name,
    ) from None

__all__ = ["clusters", "profiles", "selection", "silhouette"]

# The dark colors of tab20, then the light ones. Its grays are omitted, since outliers are gray.
_TAB20_GRAYS = (14, 15)
_COLORS = colormaps["tab20"](
    [index for index in (*range(0, 20, 2), *range(1, 20, 2)) if index not in _TAB20_GRAYS]
)
_LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # names may contain "$"

_MAX_NUMBERED_CLUSTERS = 40  # more cluster numbers would overlap, and hide the rows
_MIN_SAMPLED_ROWS_PER_CLUSTER = 20  # keeps a small cluster visible in a sample
_MAX_VECTOR_POINTS = 5000  # more are rasterized, so that an SVG or PDF file stays small
# Markers shrink as their number grows, to limit overlap. Areas are in square points.
_TOTAL_MARKER_AREA = 12_000
_MIN_MARKER_AREA, _MAX_MARKER_AREA = 3, 36
_MAX_ASPECT_LATITUDE = 80  # a map's aspect ratio diverges at the poles

# In the silhouette plot, each cluster has a horizontal band whose height is its row count.
_MAX_BAND_LABELS = 30  # a band has at least 1/30 of the height, or an equal part, for its label
_BAND_GAP_FRACTION = 0.08  # of the mean band height
_MAX_STEPS_PER_BAND = 300  # about one for each pixel

# In the profile plot, each cell is colored by its deviation, up to this many standard deviations.
_MAX_COLORED_DEVIATION = 2
_DARK_CELL_FRACTION = 0.6  # of that limit; beyond it, the text is white
_MAX_ANNOTATED_CLUSTERS, _MAX_ANNOTATED_FEATURES = 10, 24  # more values would overlap
_MAX_NAME_LENGTH, _MAX_CELL_LENGTH = 30, 12


def clusters(
    X: Any,
    labels: Any,
    centers: Any = None,
    *,
    names: Sequence[str] | None = None,
    metric: Any = "euclidean",
    max_points: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a scatter plot of the rows, colored by cluster, and of the centers.

    One feature gives a strip plot, with a strip for each cluster. More than two features are
    projected onto the first two principal components, labeled with their explained variance.

    Parameters
    ----------
    X : array, nested list, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        Rows labeled -1 are drawn as gray crosses. Distant ones are clipped to the plot's edge.
    centers : array of shape (n_clusters, n_features), optional
    names : sequence of str, optional
        The feature names. The default is the column names of a data frame.
    metric : str, default="euclidean"
        "haversine" draws a map, with north at the top. "cosine" normalizes the rows to unit
        length and, given three or more centers, projects onto the centers' principal components.
        "nan_euclidean" draws a missing cell at the value of its center.
    max_points : int, default=20_000
        If `X` has more rows, a stratified sample of about this size is drawn.
    ax : matplotlib.axes.Axes, optional
    """
    frame_names = get_feature_names(X)
    matrix = X.tocsr() if is_sparse(X) else convert_to_numeric_array(X, "X")
    check_shape(matrix.shape)
    n_samples, n_features = matrix.shape
    if isinstance(metric, str):
        check_choice("metric", metric, METRICS)
    if metric == "haversine" and n_features != 2:
        raise ValueError(
            'With metric="haversine", X must have 2 columns, latitude and longitude, '
            f"but has {n_features}."
        )
    labels = _validate_labels(labels, n_samples)
    centers = (
        np.empty((0, n_features))
        if centers is None
        else convert_to_numeric_array(centers, "centers")
    )
    if centers.shape[1:] != (n_features,):
        raise ValueError(
            f"centers must have the {n_features} columns of X, but has shape {centers.shape}."
        )
    if names is None:
        names = _get_default_names(frame_names, n_features, metric)
    if len(names) != n_features:
        raise ValueError(
            f"names must have one name for each of the {n_features} columns of X, "
            f"but has {len(names)}."
        )

    row_indices = _sample_by_cluster(labels, check_integer("max_points", max_points, 1))
    rows, labels = matrix[row_indices].astype(np.float64), labels[row_indices]
    if metric == "nan_euclidean" and not is_sparse(rows):
        fill_missing_cells(rows, labels, centers)
    non_finite_rows = row_indices[~np.isfinite(np.asarray(abs(rows).sum(axis=1)).ravel())]
    if len(non_finite_rows):
        raise ValueError(
            f"X has NaN or infinity in row {non_finite_rows[0]}, which cannot be drawn."
        )
    points, center_points, (x_name, y_name) = project_to_2d(
        rows, labels, centers, list(names), metric
    )
    clipped_count = _clip_outliers(points, is_inlier=labels >= 0)

    ax = _prepare_axes(ax)
    _draw_rows(ax, points, labels, clipped_count)
    _draw_centers(ax, center_points)
    if n_features == 1:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    if metric == "haversine":  # a degree of longitude is cos(latitude) times one of latitude
        middle_latitude = (points[:, 1].min() + points[:, 1].max()) / 2
        middle_latitude = np.clip(middle_latitude, -_MAX_ASPECT_LATITUDE, _MAX_ASPECT_LATITUDE)
        ax.set_aspect(1 / float(np.cos(np.radians(middle_latitude))))
    ax.set_xlabel(x_name, **_LITERAL_TEXT)
    ax.set_ylabel(y_name, **_LITERAL_TEXT)
    is_sampled = len(points) < n_samples
    ax.set_title(f"Clusters ({len(points):,} of {n_samples:,} rows)" if is_sampled else "Clusters")
    return ax


def silhouette(values: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's silhouette values in descending order, and a line at the overall mean.

    Parameters
    ----------
    values : array of shape (n_samples,)
        The result of `silhouette_samples`.
    labels : array of shape (n_samples,)
        Rows labeled -1 are excluded.
    ax : matplotlib.axes.Axes, optional
    """
    values = convert_to_numeric_array(values, "values")
    if values.ndim != 1:
        raise ValueError(
            f"values must be the 1-D result of silhouette_samples, but has shape {values.shape}."
        )
    labels = _validate_labels(labels, len(values))
    values, labels = values[labels >= 0], labels[labels >= 0]
    if len(values) == 0:
        raise ValueError("labels must assign a row to a cluster, but has no label of 0 or more.")
    ax = _prepare_axes(ax)

    cluster_labels, sizes = np.unique(labels, return_counts=True)
    n_samples, n_clusters = len(values), len(cluster_labels)
    min_band_height = n_samples / max(n_clusters, _MAX_BAND_LABELS)
    band_heights = np.maximum(sizes, min_band_height) + _BAND_GAP_FRACTION * n_samples / n_clusters
    band_midpoints = band_heights.cumsum() - band_heights / 2
    values_by_cluster = np.split(values[np.lexsort((-values, labels))], sizes.cumsum()[:-1])
    for label, midpoint, cluster_values in zip(
        cluster_labels, band_midpoints, values_by_cluster, strict=True
    ):
        size = len(cluster_values)
        step_edges = np.linspace(0, size, min(size, _MAX_STEPS_PER_BAND) + 1).astype(int)
        step_values = cluster_values[np.minimum(step_edges, size - 1)]
        y = midpoint - size / 2 + step_edges
        ax.fill_betweenx(y, step_values, step="post", color=_get_colors(label), linewidth=0)
    ax.axvline(values.mean(), color="black", linestyle="--", linewidth=1)
    tick_count = n_clusters if n_clusters <= _MAX_NUMBERED_CLUSTERS else 0
    ax.set_yticks(band_midpoints[:tick_count], cluster_labels[:tick_count].astype(str))
    ax.set_ylim(band_heights.sum(), 0)
    ax.set(xlabel="silhouette", ylabel="cluster", title=f"Silhouette (mean {values.mean():.3f})")
    return ax


def profiles(summary: Summary, *, max_features: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a heat map of how each center deviates from the mean, labeled with its values.

    Parameters
    ----------
    summary : Summary
        The result of `KMeans.summary`.
    max_features : int, default=20
        Of more columns, those that deviate most in each cluster are drawn.
    ax : matplotlib.axes.Axes, optional
    """
    if not isinstance(summary, Summary):
        raise TypeError(f"summary must be model.summary(X), but is a {type(summary).__name__}.")
    columns = select_columns(summary, check_integer("max_features", max_features, 1))
    deviations, (n_clusters, n_features) = (
        get_deviations(summary)[:, columns].T,
        summary.centers.shape,
    )
    ax = _prepare_axes(ax)
    limit = min(_MAX_COLORED_DEVIATION, float(np.abs(deviations).max())) or 1
    image = ax.imshow(
        deviations, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, interpolation="nearest"
    )
    extension = "both" if np.abs(deviations).max() > limit else "neither"
    ax.figure.colorbar(image, ax=ax, label="standard deviations from the mean", extend=extension)
    names = [_shorten_text(get_column_name(summary, j), _MAX_NAME_LENGTH) for j in columns]
    ax.set_yticks(range(len(columns)), names, **_LITERAL_TEXT)
    is_annotated = n_clusters <= _MAX_ANNOTATED_CLUSTERS
    if is_annotated:
        sizes = map(_format_value, summary.sizes)
        ax.set_xticks(range(n_clusters), [f"{j}\n({size})" for j, size in enumerate(sizes)], size=8)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if is_annotated and len(columns) <= _MAX_ANNOTATED_FEATURES:
        for (row, cluster), deviation in np.ndenumerate(deviations):
            color = "white" if abs(deviation) > _DARK_CELL_FRACTION * limit else "black"
            value: Any = summary.centers[cluster, columns[row]]
            is_number = isinstance(value, float | np.floating)
            text = (
                _format_value(value) if is_number else _shorten_text(str(value), _MAX_CELL_LENGTH)
            )
            ax.text(
                cluster, row, text, ha="center", va="center", size=8, color=color, **_LITERAL_TEXT
            )
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    suffix = f" ({len(columns)} of {n_features:,} features)" if len(columns) < n_features else ""
    ax.set(xlabel="cluster (size)" if is_annotated else "cluster", title=f"Cluster centers{suffix}")
    return ax


def selection(result: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw the score and the inertia at each k, with lines at the selected k and its runner-ups.

    The title says so if the data show no clear clusters.

    Parameters
    ----------
    result : Selection
        The result of `select_k`.
    ax : matplotlib.axes.Axes, optional
    """
    ax = _prepare_axes(ax)
    inertia_ax = ax.twinx()
    inertia_ax.spines["top"].set_visible(False)
    for curve_ax, values, name, color in (
        (ax, result.scores, CRITERION_TITLES[result.criterion], _COLORS[0]),
        (inertia_ax, result.inertias, "inertia", _COLORS[1]),
    ):
        curve_ax.plot(result.ks, values, marker="o", markersize=4, color=color)
        curve_ax.set_ylabel(name, color=color)
    inertia_ax.set_ylim(bottom=0)
    ax.axvline(result.k, color="black", linestyle="--", linewidth=1)
    title = f"Choosing k: {result.k}"
    if not result.has_structure:
        title += " (no clear clusters)"
    elif result.runner_up_ks:
        title += f" (close: {', '.join(map(str, result.runner_up_ks))})"
        for k in result.runner_up_ks:
            ax.axvline(k, color="0.6", linestyle=":", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="k", title=title)
    return ax


def _shorten_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _format_value(value: float) -> str:
    """Return three significant digits, but no exponent for a value below a million."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def _prepare_axes(ax: Axes | None) -> Axes:
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _get_colors(labels: Any) -> NDArray[Any]:
    """Return the RGBA color of a label, or of each label in an array."""
    return np.asarray(_COLORS[labels % len(_COLORS)])


def _get_default_names(frame_names: Any, n_features: int, metric: Any) -> list[str]:
    if frame_names is not None:
        return list(frame_names)
    if metric == "haversine":
        return ["latitude", "longitude"]
    return [f"column {index + 1}" for index in range(n_features)]


def _validate_labels(labels: Any, n_samples: int) -> Indices:
    array = np.asarray(labels)
    if array.shape != (n_samples,) or array.dtype.kind not in "iu":
        raise ValueError(
            f"labels must be {n_samples} integers, one for each row, "
            f"but has shape {array.shape} and dtype {array.dtype}."
        )
    return np.asarray(convert_labels(labels, n_samples), np.intp)  # it refuses masked labels


def _sample_by_cluster(labels: Indices, sample_size: int) -> Indices:
    """Return about `sample_size` row indices, with small clusters oversampled."""
    if len(labels) <= sample_size:
        return np.arange(len(labels))
    _, inverse_indices, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    min_count = min(_MIN_SAMPLED_ROWS_PER_CLUSTER, sample_size / len(sizes))
    expected_counts = np.maximum(sizes * (sample_size / len(labels)), min_count)
    probabilities = (expected_counts / sizes)[inverse_indices]
    return np.flatnonzero(np.random.default_rng(0).random(len(labels)) < probabilities)


def _clip_outliers(points: Floats, is_inlier: NDArray[np.bool_]) -> int:
    """Clip `points` in place to 3 times the inliers' range. Return the number that were moved.

    Otherwise one distant outlier would set the axis limits, and make the clusters invisible.
    """
    if not is_inlier.any():
        return 0
    minimum, maximum = points[is_inlier].min(axis=0), points[is_inlier].max(axis=0)
    margin = np.where(maximum > minimum, maximum - minimum, np.inf)
    clipped_points = points.clip(minimum - margin, maximum + margin)
    clipped_count = int((clipped_points != points).any(axis=1).sum())
    points[:] = clipped_points
    return clipped_count


def _draw_rows(ax: Axes, points: Floats, labels: Indices, clipped_count: int) -> None:
    is_inlier = labels >= 0
    x, y = points[is_inlier].T
    ax.scatter(
        x,
        y,
        s=float(np.clip(_TOTAL_MARKER_AREA / len(points), _MIN_MARKER_AREA, _MAX_MARKER_AREA)),
        c=_get_colors(labels[is_inlier]),
        alpha=0.75,
        linewidths=0,
        rasterized=len(points) > _MAX_VECTOR_POINTS,
    )
    if not is_inlier.all():
        legend_text = "outlier"
        if clipped_count:
            legend_text += f" ({clipped_count:,} of them farther than drawn)"
        x, y = points[~is_inlier].T
        ax.scatter(x, y, s=18, c="0.4", marker="x", lw=0.8, label=legend_text)
        ax.legend(loc="best")


def _draw_centers(ax: Axes, points: Floats) -> None:
    x, y = points.T
    if len(points) > _MAX_NUMBERED_CLUSTERS:
        ax.scatter(x, y, s=14, c="black", marker="+", linewidths=0.8)
        return
    edge_colors = _get_colors(np.arange(len(points))).tolist()
    ax.scatter(x, y, s=190, c="white", edgecolors=edge_colors, lw=2)
    for label in range(len(points)):
        ax.text(
            x[label], y[label], str(label), ha="center", va="center_baseline", size=8, color="black"
        )
