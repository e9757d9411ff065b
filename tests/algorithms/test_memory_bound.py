"""The documented memory bound, mostly at the maximum thread count."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from ckmeans import KMeans, silhouette_samples

MAX_THREADS = 256


def make_dense(row_count, column_count):
    return np.random.default_rng(0).standard_normal((row_count, column_count), np.float32)


def make_sparse(row_count, column_count):
    shape, density = (row_count, column_count), 50 / column_count
    return scipy.sparse.random_array(shape, density=density, format="csr", dtype=np.float32, rng=0)


def measure_peak_bytes(function, *arguments):
    """Return the result of the call and its peak allocation."""
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def check_memory_bound(compute, X, n_clusters):
    """Check `compute(n_threads)` against the documented bound and its two-thread result."""
    row_count, column_count = X.shape
    limit = 2 * X.size * X.dtype.itemsize + 64 * (row_count + n_clusters * column_count) + 2**26
    result, peak_bytes = measure_peak_bytes(compute, MAX_THREADS)
    assert peak_bytes <= limit
    assert result.tobytes() == compute(2).tobytes()


@pytest.mark.parametrize(
    ("make_input", "shape", "n_clusters", "options"),
    [
        (make_dense, (100, 10_000), 3, {}),
        (make_dense, (100, 10_000), 3, {"effort": "quick"}),
        (make_dense, (100, 10_000), 3, {"metric": "cosine", "init": "farthest"}),
        (make_dense, (100, 10_000), 3, {"trim": 0.1, "effort": "plain"}),
        (make_dense, (12_000, 10), 10_000, {"effort": "plain", "init": "random"}),
        (make_sparse, (2000, 100_000), 3, {}),
    ],
)
def test_fit_is_within_the_memory_bound(make_input, shape, n_clusters, options):
    X = make_input(*shape)

    def fit_centers(n_threads):
        model = KMeans(n_clusters, max_iter=2, random_state=0, n_threads=n_threads, **options)
        return model.fit(X).cluster_centers_

    check_memory_bound(fit_centers, X, n_clusters)


@pytest.mark.parametrize("make_input", [make_dense, make_sparse])
@pytest.mark.parametrize("method", ["predict", "transform"])
def test_partial_fit_and_prediction_are_within_the_memory_bound(make_input, method):
    X = make_input(100, 40_000)

    def fit_and_apply(n_threads):
        return getattr(KMeans(3, random_state=0, n_threads=n_threads).partial_fit(X), method)(X)

    check_memory_bound(fit_and_apply, X, 3)


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
@pytest.mark.parametrize("effort", ["plain", "quick", "standard"])
def test_narrow_rows_are_within_the_memory_bound(dtype, effort):
    X = np.random.default_rng(0).integers(256, size=(40_000, 1000), dtype=np.uint8).astype(dtype)
    model = KMeans(20, effort=effort, max_iter=2, random_state=0)
    assert measure_peak_bytes(model.fit, X)[1] <= 2 * X.nbytes + 64 * len(X) + 2**26


def test_silhouette_is_within_the_memory_bound():
    X, labels = make_sparse(2000, 100_000), np.arange(2000) % 2
    check_memory_bound(lambda n_threads: silhouette_samples(X, labels, n_threads=n_threads), X, 2)


def test_manhattan_result_is_independent_of_the_worker_limit():
    X = make_dense(200, 10_000)

    def fit_centers(n_threads):
        options = {"metric": "manhattan", "effort": "plain", "max_iter": 2, "random_state": 0}
        return KMeans(4, n_threads=n_threads, **options).fit(X).cluster_centers_

    check_memory_bound(fit_centers, X, 4)


@pytest.mark.parametrize("effort", ["standard", "thorough"])
def test_a_search_with_wide_centers_is_within_the_memory_bound(effort):
    rng, d, k = np.random.default_rng(0), 600_000, 8
    X = scipy.sparse.csr_array((rng.random(d), np.arange(d), np.arange(301) * 2000))
    _, peak_bytes = measure_peak_bytes(KMeans(k, effort=effort, random_state=0).fit, X)
    assert peak_bytes < 2 * X.data.nbytes + 8 * 8 * k * d + 64e6
