"""The searches, against brute force, planted clusters and lower efforts."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from helpers.problems import assert_valid_fit, make_blobs, problems
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from ckmeans import KMeans


def compute_cost(X, weights, labels):
    groups = [labels == j for j in np.unique(labels)]
    return sum(
        weights[g] @ ((X[g] - np.average(X[g], 0, weights[g])) ** 2).sum(axis=1) for g in groups
    )


@pytest.mark.parametrize("seed", range(12))
def test_thorough_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, weights, k = rng.normal(size=(7, 2 + seed % 3)), rng.uniform(0.2, 3, 7), 2 + seed % 2
    labelings = (np.array([0, *rest]) for rest in itertools.product(range(k), repeat=6))
    model = KMeans(k, effort="thorough", random_state=seed).fit(X, sample_weight=weights)
    assert model.inertia_ == pytest.approx(
        min(compute_cost(X, weights, labels) for labels in labelings)
    )


@given(problem=problems(), seed=st.integers(0, 99), weighted=st.booleans())
def test_standard_is_never_worse_than_plain(instruction_set, problem, seed, weighted):
    X, centers = problem
    assume(len(np.unique(X, axis=0)) >= len(centers))
    weights = np.random.default_rng(seed).uniform(0.01, 1, len(X)) if weighted else None
    plain, standard = (
        KMeans(len(centers), effort=effort, random_state=seed).fit(X, sample_weight=weights)
        for effort in ("plain", "standard")
    )
    assert standard.inertia_ <= plain.inertia_
    assert_valid_fit(standard, X, weights)


@pytest.mark.parametrize(
    ("shape", "k", "metric", "sparse"),
    [
        ((300, 1), 12, "euclidean", False),
        ((300, 2), 20, "euclidean", False),
        ((200, 30), 8, "euclidean", False),
        ((200, 30), 8, "cosine", True),
        ((200, 2), 12, "haversine", False),
        ((100, 3), 6, "manhattan", False),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_inertia_never_increases_from_plain_to_standard_to_thorough(shape, k, metric, sparse, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=shape), rng.uniform(0.1, 1, shape[0]) if seed else None
    X = scipy.sparse.csr_array(X * (X > 0)) if sparse else X
    plain, standard, thorough = (
        KMeans(k, metric=metric, effort=effort, random_state=seed).fit(X, None, weights).inertia_
        for effort in ("plain", "standard", "thorough")
    )
    assert thorough <= standard <= plain


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("side", "size"), [(8, 300), (30, 12)])
def test_every_planted_cluster_is_found(side, size, seed):
    grid = np.array(list(itertools.product(range(side), repeat=2)))
    X = grid.repeat(size, axis=0) + np.random.default_rng(0).normal(0, 0.15, (len(grid) * size, 2))
    centers = KMeans(len(grid), random_state=seed).fit(X).cluster_centers_
    assert len(np.unique(centers.round(), axis=0)) == len(grid)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_short_texts_are_clustered_by_topic(metric):
    rng = np.random.default_rng(0)
    topics = np.arange(1200) % 4
    words = np.hstack(
        [
            topics[:, None] * 150 + rng.integers(150, size=(1200, 5)),
            rng.integers(3000, size=(1200, 7)),
        ]
    )
    X = scipy.sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(1201) * 12))
    labels = KMeans(4, metric=metric, random_state=0).fit_predict(X)
    assert sum(np.bincount(labels[topics == topic]).max() for topic in range(4)) > 0.98 * 1200


def make_tfidf_rows():
    """Return unit rows in four topics, and the topics. Three small groups are near-duplicates."""
    rng = np.random.default_rng(0)
    topics = np.arange(1600) % 4
    words = rng.integers(3000, size=(1600, 14))
    words[:, :6] = topics[:, None] * 60 + rng.integers(60, size=(1600, 6))
    words[:96] = words[:3].repeat(32, axis=0)
    X = scipy.sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(1601) * 14))
    return normalize(X.toarray() * (np.arange(1600) != 500)[:, None]), topics


@pytest.mark.parametrize("seed", range(3))
def test_default_fit_of_sparse_unit_rows_finds_topics_instead_of_the_least_inertia(seed):
    X, topics = make_tfidf_rows()
    default, thorough = (
        KMeans(4, effort=effort, random_state=seed).fit(scipy.sparse.csr_array(X))
        for effort in ("auto", "thorough")
    )
    assert adjusted_rand_score(topics[96:], default.labels_[96:]) > 0.9
    assert thorough.inertia_ < default.inertia_
    np.testing.assert_array_equal(default.labels_, default.predict(scipy.sparse.csr_array(X)))
    means = [X[default.labels_ == j].mean(axis=0) for j in range(4)]
    np.testing.assert_allclose(default.cluster_centers_, means, atol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_the_search_finds_tight_groups_far_from_the_origin(convert):
    X, true_labels = make_blobs(300, 2, 30, 0.15)
    X[true_labels < 15] += 1e6
    planted_cost = compute_cost(X, np.ones(300), true_labels)
    assert all(
        KMeans(30, random_state=s).fit(convert(X)).inertia_ <= planted_cost * 1.001
        for s in range(5)
    )


def test_the_search_reduces_haversine_inertia_within_a_small_region():
    X = np.random.default_rng(0).random((600, 2)) * 0.2 + [48, 11]
    plain, standard = (
        sum(
            KMeans(40, metric="haversine", effort=effort, random_state=seed).fit(X).inertia_
            for seed in (0, 1)
        )
        for effort in ("plain", "standard")
    )
    assert standard < 0.96 * plain


def test_verbose_reports_the_search_and_the_inertia_in_user_units(capsys):
    X = np.random.default_rng(0).random((500, 2))
    model = KMeans(20, random_state=0, verbose=1).fit(X, sample_weight=np.full(500, 1000))
    out, err = capsys.readouterr()
    assert not out
    assert "split-merge cycles" in err
    assert f"inertia {model.inertia_:.9g}" in err
