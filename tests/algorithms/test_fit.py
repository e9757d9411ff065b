"""The guarantees of a fit, through the public interface."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from helpers.problems import (
    assert_valid_fit,
    get_result_bits,
    is_same_partition,
    make_blobs,
    problems,
)
from hypothesis import assume, given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._core import reference

INITS = ["k-means++", "random", "farthest"]


def test_centers_match_those_of_the_java_program():
    path = Path(__file__).parents[1] / "fixtures" / "seed_demo.csv"
    X = np.genfromtxt(path, delimiter=",")[1:, :2]
    model = KMeans(3, random_state=0).fit(X)
    expected = [(2.199422778, 7.925137757), (2.228993999, 1.978350941), (8.059239614, 8.056849959)]
    np.testing.assert_allclose(sorted(model.cluster_centers_.tolist()), expected, atol=1e-9)
    assert model.summary().sizes.tolist() == [100, 100, 100]


def test_results_match_a_hand_computed_case():
    X = [[0, 0], [0, 2], [10, 0], [10, 6]]
    model = KMeans(2, init=[[1, 1], [9, 1]]).fit(X, sample_weight=[1, 1, 2, 1])
    assert model.cluster_centers_.tolist() == [[0, 1], [10, 2]]
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert model.inertia_ == 1 + 1 + 2 * 4 + 16
    assert model.score(X) == -(1 + 1 + 4 + 16)
    assert model.transform([[0, 2]]).tolist() == [[1, 10]]
    assert repr(model.summary()).splitlines()[:3] == [
        "cluster  size  spread  x0  x1",
        "      0     2       1   0   1",
        "      1     3   2.828  10   2",
    ]


@given(problem=problems(), init=st.sampled_from(INITS), max_iter=st.sampled_from([1, 3, 300]))
def test_labels_are_exact_and_no_cluster_is_empty(instruction_set, problem, init, max_iter):
    X, centers = problem
    assume(len(np.unique(X, axis=0)) >= len(centers))
    original = X.copy()
    model = KMeans(len(centers), init=init, max_iter=max_iter, random_state=0).fit(X)
    assert_valid_fit(model, X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(X, original)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d", "k"), [(30_000, 2, 60), (3000, 9, 7), (2000, 40, 50)])
def test_a_fit_from_given_centers_matches_the_reference(instruction_set, dtype, n, d, k):
    X = np.random.default_rng(0).normal(size=(n, d)).astype(dtype)
    centers = X[:k].copy()
    for _ in range(7):
        reference.update_centroids(X, reference.assign_clusters(X, centers), centers)
    model = KMeans(k, init=X[:k], max_iter=7, tol=0).fit(X)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-6)
    assert model.n_iter_ == 7
    assert_valid_fit(model, X)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(60_000, 3, 50), (20_000, 12, 6), (6000, 70, 40)])
def test_bits_are_equal_at_any_thread_count(n, d, k, sparse):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n, d)), rng.random(n)
    X = scipy.sparse.csr_array(X * (X > 0.3)) if sparse else X
    results = {
        get_result_bits(
            KMeans(k, max_iter=20, random_state=1, n_threads=n_threads).fit(X, None, weights)
        )
        for n_threads in (1, 2, 5)
    }
    assert len(results) == 1


def test_integer_weights_equal_repeated_rows():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(400, 4)), rng.integers(4, size=400)
    initial_centers = X[counts > 0][:5]
    weighted = KMeans(5, init=initial_centers, tol=0).fit(X, sample_weight=counts)
    repeated = KMeans(5, init=initial_centers, tol=0).fit(X.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)
    assert_valid_fit(weighted, X, counts)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_rows_of_zero_weight_attract_no_center(init, scale):
    X = np.vstack([make_blobs(300, 2, 3)[0], np.full((300, 2), 1e6)])
    model = KMeans(3, init=init, random_state=0).fit(X, None, np.repeat([scale, 0], 300))
    assert model.cluster_centers_.max() < 3


@pytest.mark.parametrize(
    ("offset", "scale", "dtype"),
    [(1.7e9, 1, float), (5e5, 4, np.float32), (0, 1e-140, float), (0, 1e140, float)],
)
def test_groups_are_recovered_at_any_offset_and_scale(offset, scale, dtype):
    X, true_labels = make_blobs(900, 3, 6)
    assert is_same_partition(
        KMeans(6, random_state=0).fit_predict((X * scale + offset).astype(dtype)), true_labels
    )


def test_an_outlier_does_not_end_the_fit_early():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    baseline = KMeans(8, init=X[:8]).fit(X)
    X = np.vstack([X, [1e30, 0]])
    model = KMeans(9, init=X[[*range(8), -1]]).fit(X)
    assert model.inertia_ == pytest.approx(baseline.inertia_, rel=1e-3)


@pytest.mark.parametrize("copies", [1, 3, 7])
def test_a_center_on_an_outlier_adds_no_inertia(copies):
    X = np.array([[0, 0], [0, 2], *[[-1e30, 0.1]] * copies])
    model = KMeans(2, random_state=0).fit(X, sample_weight=[1, 1, *[0.7] * copies])
    assert model.inertia_ == pytest.approx(2)


def test_empty_clusters_are_relocated_to_the_farthest_rows():
    X = np.array([[0.0], [1], [2], [10], [50]])
    model = KMeans(3, init=[[1], [1e6], [1e6]], max_iter=1).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == [1, 10, 50]


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("copies", [3, 20_000])
def test_too_few_distinct_rows_warn(init, copies):
    X = np.tile([[0.1, 7], [0.3, 7]], (copies, 1))
    with pytest.warns(UserWarning, match="only 2 distinct rows"):
        model = KMeans(5, init=init, random_state=0).fit(X)
    np.testing.assert_allclose(model.cluster_centers_[model.labels_], X)
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_that_leaves_a_cluster_leaves_no_rounding_error_in_its_center(dtype):
    X = (np.random.default_rng(0).random((1000, 2)) * [1e3, 1e-9]).astype(dtype)
    X[:2, 1] = 1e6, 1.6e6  # row 0 starts in cluster 0, and then moves to cluster 1
    model = KMeans(2, init=np.array([[500, 0], [500, 2.5e6]]), tol=0).fit(X)
    np.testing.assert_allclose(model.cluster_centers_[0], X[2:].mean(0, np.float64), rtol=1e-6)
