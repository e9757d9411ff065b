"""The silhouette, compared with that of the full distance matrix."""

import tracemalloc

import numpy as np
import pytest
from helpers.problems import make_blobs, make_row_block, problems
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

from ckmeans import _tuning, silhouette_samples, silhouette_score
from ckmeans._algorithms import silhouette
from ckmeans._metrics.registry import METRICS


def compute_reference_silhouettes(distances, labels):
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    sums = np.stack([distances[:, labels == j].sum(axis=1) for j in range(len(sizes))], axis=1)
    intra_means = sums[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    sums[rows, labels] = np.inf
    nearest_means = (sums / sizes).min(axis=1)
    denominators = np.maximum(intra_means, nearest_means)
    return np.where(
        sizes[labels] > 1,
        (nearest_means - intra_means) / np.where(denominators, denominators, 1),
        0,
    )


@pytest.fixture(params=[True, False], ids=["distance_matrix", "no_distance_matrix"])
def silhouette_method(request, monkeypatch):
    monkeypatch.setattr(_tuning, "prefers_distance_matrix", lambda *_: request.param)


@given(st.data(), st.sampled_from(["euclidean", "manhattan", "sparse"]))
def test_silhouettes_of_adversarial_rows_equal_the_reference(
    instruction_set, silhouette_method, data, kind
):
    X, centers = data.draw(problems(sparse=kind == "sparse"))
    X = np.vstack([X[:300], X[:1]])
    nearest = cdist(X, centers).argmin(axis=1)
    nearest[-1] = len(centers)
    labels = np.unique(nearest, return_inverse=True)[1]
    expected = compute_reference_silhouettes(
        cdist(X, X, "cityblock" if kind == "manhattan" else "euclidean"), labels
    )
    if kind == "sparse":
        actual = silhouette_samples(sparse.csr_array(X), labels)
    else:
        actual = silhouette_samples(X, labels, metric=kind)
    np.testing.assert_allclose(actual, expected, 0, 1e-5 if X.dtype == np.float32 else 1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["euclidean", "manhattan", "sparse"])
def test_symmetry_and_bounds_agree_at_any_thread_count(instruction_set, dtype, kind, monkeypatch):
    monkeypatch.setattr(_tuning, "SILHOUETTE_BLOCK_ROWS", 150)
    monkeypatch.setattr(_tuning, "_MIN_CALL_CYCLES", 0)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(701, 70)) * (rng.random((701, 70)) < 0.2)).astype(dtype)
    labels, metric = (
        rng.integers(3, size=701, dtype=np.int32),
        METRICS.get(kind, METRICS["euclidean"]),
    )
    serial_rows, parallel_rows = (
        make_row_block(X, n_threads=t, sparse=kind == "sparse") for t in (1, 3)
    )
    assert silhouette._prefers_symmetry(serial_rows, metric, labels, 3)
    actual = silhouette._compute_with_symmetry(serial_rows, metric, labels, 3)
    np.testing.assert_array_equal(
        silhouette._compute_with_symmetry(parallel_rows, metric, labels, 3), actual
    )
    expected = silhouette._compute_with_bounds(serial_rows, metric, labels, 3)
    np.testing.assert_allclose(actual, expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("d", [64, 150])
def test_columns_that_are_constant_within_clusters_keep_precision(
    instruction_set, silhouette_method, dtype, metric, d
):
    rng, labels = np.random.default_rng(0), np.arange(400) % 3
    noise = rng.normal(size=(400, d)) * (rng.random((400, d)) < 0.02)
    X = (rng.integers(2, size=(3, d))[labels] + noise).astype(dtype)
    X[labels == 2] = X[2]
    actual = silhouette_samples(X, labels, metric=metric.replace("cityblock", "manhattan"))
    expected = compute_reference_silhouettes(cdist(X, X, metric), labels)
    np.testing.assert_allclose(actual, expected, 0, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_cosine_with_zero_rows_equals_scikit_learn(form):
    X, labels = make_blobs(200, 5, 4, std=1)
    X[::17] = 0
    labels[0], labels[1] = 4, 5
    expected = metrics.silhouette_samples(X, labels, metric="cosine")
    actual = silhouette_samples(form(X), labels, metric="cosine")
    np.testing.assert_allclose(actual, expected, 0, 1e-12)


def test_silhouettes_of_many_small_clusters_equal_the_reference():
    X, labels = make_blobs(1500, 3, 4)[0], np.random.default_rng(0).permutation(1500) % 900
    np.testing.assert_allclose(
        silhouette_samples(X, labels), compute_reference_silhouettes(cdist(X, X), labels)
    )


def test_haversine_and_callable_metrics_equal_the_reference(silhouette_method):
    X, labels = make_blobs(150, 2, 6, std=0.5)
    X = X * [10, 60] - [20, 150]
    expected = metrics.silhouette_samples(np.radians(X), labels, metric="haversine")
    np.testing.assert_allclose(silhouette_samples(X, labels, metric="haversine"), expected, 0, 1e-9)
    actual = silhouette_samples(X, labels, metric=lambda a, b: abs(a - b).max())
    np.testing.assert_allclose(
        actual, compute_reference_silhouettes(cdist(X, X, "chebyshev"), labels)
    )


@pytest.mark.parametrize("metric", METRICS)
def test_equal_rows_score_0(metric):
    assert silhouette_score(np.full((9, 2), [0.1, 0.7]), np.arange(9) % 2, metric=metric) == 0


def test_label_minus_1_is_excluded_and_labels_may_be_strings():
    X, labels = make_blobs(100, 2, 3, std=0.5)
    labels[::10] = -1
    is_kept = labels >= 0
    expected = metrics.silhouette_samples(X[is_kept], labels[is_kept])
    actual = silhouette_samples(X, labels)
    assert np.isnan(actual[~is_kept]).all()
    np.testing.assert_allclose(actual[is_kept], expected)
    assert silhouette_score(X, labels) == pytest.approx(expected.mean())
    names = np.array(["a", "b", "c"], object)[labels[is_kept]]
    assert silhouette_score(X[is_kept], names) == pytest.approx(expected.mean())


def test_sampled_score_is_reproducible_and_near_the_full_score():
    X, labels = make_blobs(3000, 2, 3, std=0.5)
    full_score = silhouette_score(X, labels)
    samples = [silhouette_score(X, labels, sample_size=500, random_state=s) for s in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2]
    assert samples[0] == pytest.approx(full_score, abs=0.05)
    assert silhouette_score(X, labels, sample_size=10**6) == full_score


@pytest.mark.parametrize("k", [2, 400])
def test_memory_is_linear_in_the_row_count(k):
    X, labels = make_blobs(8000, 2, k)
    tracemalloc.start()
    silhouette_score(X, labels)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 6e6  # a matrix of rows by clusters would take 26 MB


def test_empty_sparse_columns_do_not_change_the_score():
    X, labels = make_blobs(40, 3, 2)
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, narrow.indices * 10**9, narrow.indptr), (40, 2**31 - 1))
    for metric in ("euclidean", "cosine"):
        expected = silhouette_score(X, labels, metric=metric)
        assert silhouette_score(wide, labels, metric=metric) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1], "each of the 4 rows"),
        ([[0, 1, 0, 1]], "each of the 4 rows"),
        ([3, 3, 3, 3], "at least 2 clusters, but labels has 1"),
        ([3, 3, -1, -1], "not counting -1"),
        ([0, 1, np.nan, 1], "NaN, first at row 2"),
        (["a", None, "b", "a"], "labels must be"),
    ],
)
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(np.eye(4), labels)


@pytest.mark.parametrize("metric", [*METRICS, lambda a, b: abs(a - b).sum()])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("k", [2, 3])
def test_non_finite_value_is_reported_with_its_row_and_column(metric, dtype, value, k):
    X, labels = make_blobs(30, 2, k)
    X[7, 1], labels[0] = -np.inf if metric == "nan_euclidean" else value, -1
    with pytest.raises(ValueError, match="row 7, column 1"):
        silhouette_score(X.astype(dtype), labels, metric=metric)


def test_nan_euclidean_gives_the_values_of_sklearn():
    X, labels = make_blobs(90, 4, 3)
    X[:, 1:][np.random.default_rng(0).random((90, 3)) < 0.3] = np.nan
    expected = metrics.silhouette_samples(
        metrics.nan_euclidean_distances(X), labels, metric="precomputed"
    )
    np.testing.assert_allclose(silhouette_samples(X, labels, metric="nan_euclidean"), expected)
