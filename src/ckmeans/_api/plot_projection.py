"""The two coordinates at which `plot.clusters` draws each row and center."""

from typing import Any

import numpy as np

from ckmeans._data.dense import is_sparse
from ckmeans._types import Floats, Indices

_STRIP_JITTER = 0.3  # below 0.5, so that the strips of adjacent clusters do not overlap
# Subspace iteration converges faster with more than the two vectors that are needed.
_SUBSPACE_DIMENSION = 10
_SUBSPACE_ITERATIONS = 12  # accurate enough for a plot


def _compute_principal_components(rows: Any) -> tuple[Floats, Floats]:
    """Return the mean of `rows`, and their first two principal components as columns.

    Subspace iteration needs only matrix products, and the mean is subtracted from those products,
    so sparse rows stay sparse. Dividing by the largest score prevents overflow.
    """
    mean = np.asarray(rows.mean(axis=0)).ravel()
    basis = np.random.default_rng(0).normal(size=(len(mean), min(len(mean), _SUBSPACE_DIMENSION)))
    for _ in range(_SUBSPACE_ITERATIONS):
        scores = rows @ basis - mean @ basis
        basis = np.linalg.qr(rows.T @ (scores - scores.mean(axis=0)) / (abs(scores).max() or 1)).Q
    scores = rows @ basis - mean @ basis
    scores /= abs(scores).max() or 1
    eigenvectors = np.linalg.eigh(scores.T @ scores).eigenvectors  # by ascending eigenvalue
    return mean, basis @ eigenvectors[:, :-3:-1]


def _compute_explained_variance(rows: Any, components: Floats) -> Floats:
    """Return the fraction of the variance of `rows` that lies along each component."""
    if not is_sparse(rows):
        rows = rows - rows.mean(axis=0)
    rows = rows / (abs(rows).max() or 1)
    mean = np.asarray(rows.mean(axis=0)).ravel()
    total = (rows.multiply(rows) if is_sparse(rows) else rows**2).sum() / rows.shape[
        0
    ] - mean @ mean
    return np.asarray((rows @ components).var(axis=0) / (total if total > 0 else np.inf))


def fill_missing_cells(rows: Floats, labels: Indices, centers: Floats) -> None:
    """Replace each NaN in place, by the value of the row's center or else the column's mean."""
    is_missing = np.isnan(rows)
    means = np.nansum(rows, axis=0) / np.maximum(len(rows) - is_missing.sum(axis=0), 1)
    has_center = (labels >= 0) & (labels < len(centers))
    fill_values = np.vstack([centers, means])[np.where(has_center, labels, len(centers))]
    np.copyto(rows, fill_values, where=is_missing)


def _normalize_rows(rows: Any) -> Any:
    """Scale each nonzero row to unit length."""
    squares = rows.multiply(rows) if is_sparse(rows) else rows**2
    norms = np.sqrt(np.asarray(squares.sum(axis=1))).reshape(-1, 1)
    norms[norms == 0] = 1
    return rows.multiply(1 / norms).tocsr() if is_sparse(rows) else rows / norms


def project_to_2d(
    rows: Any, labels: Indices, centers: Floats, names: list[str], metric: Any
) -> tuple[Floats, Floats, list[str]]:
    """Return the plot coordinates of the rows and of the centers, and the two axis labels."""
    n_features = rows.shape[1]
    if metric == "cosine":
        rows = _normalize_rows(rows)
        if n_features > 2 and len(centers):
            # In many dimensions the mean of unit rows is much shorter than their unit center.
            # Scale each center by its mean cosine similarity, so that it is drawn among its rows.
            mean_similarities = [
                (rows[labels == label] @ center).mean() if label in labels else 1
                for label, center in enumerate(centers)
            ]
            centers = centers * np.array(mean_similarities)[:, None]
    if n_features > 2:
        inliers = rows[labels >= 0] if (labels >= 0).any() else rows
        if metric == "cosine" and len(centers) > 2:
            # Most variance of text rows is unrelated to their clusters, so use the centers'.
            mean, components = _compute_principal_components(centers)
            names = ["first component of the centers", "second component of the centers"]
        else:
            mean, components = _compute_principal_components(inliers)
            names = ["first principal component", "second principal component"]
        fractions = _compute_explained_variance(inliers, components)
        names = [
            f"{name} ({fraction:.{0 if fraction >= 0.1 else 1}%} of the variance)"
            for name, fraction in zip(names, fractions, strict=True)
        ]
        return rows @ components - mean @ components, (centers - mean) @ components, names
    rows = rows.toarray() if is_sparse(rows) else rows
    if metric == "haversine":  # longitude is the x axis
        return rows[:, ::-1], centers[:, ::-1], names[::-1]
    if n_features == 2:
        return rows, centers, names
    jitter = np.random.default_rng(0).uniform(-_STRIP_JITTER, _STRIP_JITTER, len(labels))
    center_points = np.column_stack([centers, np.arange(len(centers), dtype=float)])
    return np.column_stack([rows, labels + jitter]), center_points, [names[0], "cluster"]
