"""The initial centers, restarts and the random state."""

import numpy as np
import pytest
from helpers.fitting import make_context
from helpers.problems import compute_squared_distances, get_result_bits, make_blobs, make_row_block

from ckmeans import KMeans, kmeans_plusplus
from ckmeans._algorithms.initialization import initialize_centers


def test_restarts_keep_the_lowest_inertia():
    X = np.random.default_rng(0).random((300, 5))
    initializations = [X[i : i + 20] for i in range(0, 80, 20)]
    inertias = [KMeans(20, init=centers).fit(X).inertia_ for centers in initializations]
    model = KMeans(20, init=lambda X, k, random_state: initializations.pop(), n_init=4).fit(X)
    assert not initializations
    assert model.inertia_ <= min(inertias) < max(inertias)


def test_only_an_unseeded_fit_advances_the_global_random_state():
    X = np.random.default_rng(0).random((200, 2))
    state = np.random.mtrand._rand
    state.seed(3)
    first = KMeans(9).fit(X)
    state.seed(3)
    KMeans(9, random_state=5).fit(X)
    assert get_result_bits(KMeans(9).fit(X)) == get_result_bits(first)


@pytest.mark.parametrize("n", [40, 2000, 50_000])
def test_plusplus_selects_a_row_from_each_group(n):
    X, true_labels = make_blobs(n, 4, 10, std=0.005)
    centers, indices = kmeans_plusplus(X, 10, random_state=0)
    np.testing.assert_array_equal(centers, X[indices])
    assert len(set(true_labels[indices])) == 10


def test_plusplus_selects_a_few_distant_rows_among_many():
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    X[[5, 70_000, 150_000]] = [[1e5, 0], [0, 1e5], [-1e5, 0]]
    assert {5, 70_000, 150_000} <= set(kmeans_plusplus(X, 6, random_state=0)[1])


def test_plusplus_returns_distinct_indices_for_duplicate_rows():
    assert len(set(kmeans_plusplus(np.ones((9, 2)), 9, random_state=0)[1])) == 9


def test_farthest_first_matches_a_python_loop():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    centers = initialize_centers(make_row_block(X), make_context(40, "plain", "farthest"))
    for count in range(1, 40):
        farthest = compute_squared_distances(X, centers[:count]).min(axis=1).argmax()
        np.testing.assert_array_equal(centers[count], X[farthest])


@pytest.mark.parametrize("create_rng", [np.random.RandomState, np.random.default_rng])
def test_a_shared_generator_advances_equally_whether_or_not_the_fit_samples(create_rng):
    X = np.random.default_rng(0).random((300, 2))
    sampling_rng, unused_rng, equal_rng = create_rng(0), create_rng(0), create_rng(0)
    first = KMeans(20, random_state=sampling_rng).fit(X)
    KMeans(20, init=X[:20], random_state=unused_rng).fit(X)
    assert sampling_rng.random() == unused_rng.random() != create_rng(0).random()
    np.testing.assert_array_equal(KMeans(20, random_state=equal_rng).fit(X).labels_, first.labels_)
