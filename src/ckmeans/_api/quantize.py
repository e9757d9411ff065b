"""Color quantization: reducing an image to a palette."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckmeans import _tuning
from ckmeans._algorithms.coreset import load_coreset
from ckmeans._algorithms.palette import find_distinct_colors
from ckmeans._algorithms.plan import plan_palette
from ckmeans._api.kmeans import KMeans
from ckmeans._api.metric import resolve_metric
from ckmeans._api.random_state import create_generator
from ckmeans._data.dense import FLOAT32, convert_to_numeric_array, get_compute_dtype
from ckmeans._data.row_block import RowBlock
from ckmeans._data.threads import create_thread_pool
from ckmeans._data.validation import check_finite, translate_range_errors
from ckmeans._errors import InputError, check_integer
from ckmeans._types import Floats

_UNSUPPORTED_OPTIONS = ("n_clusters", "trim", "outlier_std")


def _fit_palette(estimator: KMeans, colors: RowBlock, rng: np.random.Generator) -> Floats:
    """Return the centers. A coreset stands for many colors, and keeps the rare distinctive ones."""
    n_colors = estimator.n_clusters
    estimator.effort, uses_coreset = plan_palette(estimator.effort, n_colors)
    if uses_coreset:
        with translate_range_errors(colors):
            size = _tuning.get_palette_coreset_size(n_colors)
            colors, _ = load_coreset(colors, n_colors, size, rng)
    return estimator.fit(colors.values, sample_weight=colors.sample_weight).cluster_centers_


def quantize(
    pixels: Any, n_colors: int, **kmeans_options: Any
) -> tuple[NDArray[Any], NDArray[np.unsignedinteger[Any]]]:
    """Choose a palette for an image, and the nearest of its colors for each pixel.

    Parameters
    ----------
    pixels : array of shape (..., channels)
        Give a grayscale image one channel, with ``pixels[..., None]``.
    n_colors : int
    **kmeans_options
        Parameters of `KMeans`, such as `random_state`. Above 64 colors, effort="auto" is "plain".

    Returns
    -------
    palette : ndarray of shape (n_colors, channels)
        In the dtype of `pixels`. An image with no more colors than that gets exactly its own.
    indices : ndarray of shape (...)
        uint8 for up to 256 colors. ``palette[indices]`` is the new image.
    """
    n_colors = check_integer("n_colors", n_colors, 1)
    for name in _UNSUPPORTED_OPTIONS:
        if name in kmeans_options:
            raise ValueError(f"quantize takes no {name}: each pixel gets one of n_colors colors.")
    estimator = KMeans(n_colors, **kmeans_options)
    if resolve_metric(estimator.metric).is_spherical:
        raise InputError(
            "metric",
            "is not supported by quantize, since its centers are directions and not colors",
            "Use 'euclidean', 'manhattan' or a Metric.",
            value=estimator.metric,
        )
    pixels = convert_to_numeric_array(pixels, "pixels")
    if pixels.ndim < 2 or not pixels.size:
        raise InputError(
            "pixels", f"must have shape (..., channels) and not be empty, but has {pixels.shape}"
        )
    rows = pixels.reshape(-1, pixels.shape[-1])
    is_float = rows.dtype.kind not in "biu"
    if is_float:
        check_finite(rows, "pixels")
    thread_pool = create_thread_pool(estimator.n_threads, _tuning.estimate_pass_work(rows.size, 0))
    rng = create_generator(estimator.random_state)
    label_dtype = np.min_scalar_type(min(n_colors, len(rows)) - 1)
    colors = find_distinct_colors(rows, label_dtype, thread_pool, rng)
    if len(colors.values) <= n_colors:
        palette, labels = colors.values.copy(), np.arange(len(colors.values), dtype=np.int32)
    else:
        # float32 holds every value of 16 bits or fewer exactly.
        values = colors.values.astype(
            FLOAT32 if rows.itemsize <= 2 else get_compute_dtype(rows.dtype)
        )
        centers = _fit_palette(estimator, RowBlock(values, colors.counts, thread_pool), rng)
        palette = (centers if is_float else np.rint(centers)).astype(rows.dtype)
        estimator.cluster_centers_ = palette.astype(values.dtype)
        labels = estimator.predict(values)
    return palette, colors.expand_labels(labels.astype(label_dtype)).reshape(pixels.shape[:-1])
