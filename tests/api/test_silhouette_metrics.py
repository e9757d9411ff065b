"""The silhouette under scikit-learn's metric names and for a precomputed matrix."""

import numpy as np
import pytest
from helpers.problems import make_blobs
from scipy import sparse
from scipy.spatial.distance import cdist, minkowski
from sklearn import metrics

from ckmeans import silhouette_samples, silhouette_score
from ckmeans._api import distance_matrix

X, LABELS = make_blobs(90, 4, 3)
LABELS = np.concatenate([[-1, -1, 7], LABELS[3:]])  # two excluded rows and a singleton


@pytest.mark.parametrize(
    "options",
    [
        *({"metric": name} for name in ("l1", "l2", "cityblock", "sqeuclidean", "chebyshev")),
        {"metric": "correlation"},
        {"metric": "seuclidean", "working_memory": 0.01},
        {"metric": "minkowski", "p": 3},
        {"metric": minkowski, "p": 3},
        {"metric": "euclidean", "n_jobs": 1},
    ],
    ids=lambda options: getattr(options["metric"], "__name__", options["metric"]),
)
def test_values_are_those_of_sklearn(options):
    expected = [np.nan, np.nan, *metrics.silhouette_samples(X[2:], LABELS[2:], **options)]
    np.testing.assert_allclose(silhouette_samples(X, LABELS, **options), expected, atol=1e-9)


def test_sparse_rows_take_manhattan():
    actual = silhouette_score(sparse.csr_array(X), LABELS, metric="manhattan")
    assert actual == pytest.approx(silhouette_score(X, LABELS, metric="manhattan"))


@pytest.mark.parametrize("convert_matrix", [np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("sample_size", [None, 40])
def test_precomputed_distances_give_the_score_of_their_rows(
    monkeypatch, convert_matrix, sample_size
):
    monkeypatch.setattr(distance_matrix, "_BLOCK_VALUES", 1000)
    options = {"sample_size": sample_size, "random_state": 0}
    actual = silhouette_score(convert_matrix(cdist(X, X)), LABELS, metric="precomputed", **options)
    assert actual == pytest.approx(silhouette_score(X, LABELS, **options))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.zeros((3, 2)), {}, r"must be square.*shape \(3, 2\)"),
        (np.eye(3), {}, "zero diagonal.*1.0 in row 0"),
        (np.eye(3) - 1, {}, "distance of -1.0 between rows 0 and 1"),
        (np.where(np.eye(3), 0, np.nan), {}, "distance of nan between rows 0 and 1"),
        ([[1, 1], [0, 1], [1, 0]], {"metric": "correlation"}, "nan between rows 0 and"),
        (np.eye(3), {"metric": "euclidian"}, "euclidian"),
        (np.eye(3), {"metric": "cosine", "sample": 2}, "no keyword argument 'sample'"),
    ],
)
def test_invalid_input_is_refused(rows, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        silhouette_score(rows, [0, 0, 1], **{"metric": "precomputed"} | options)
