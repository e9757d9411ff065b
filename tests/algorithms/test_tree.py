"""`effort="quick"` for many clusters: seeds from a tree, and training among neighboring tiles."""

import numpy as np
import pytest
from helpers.fitting import compute_inertia_ratio, make_groups, record_calls
from helpers.problems import assert_valid_fit, get_result_bits, make_row_block
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, _tuning
from ckmeans._algorithms import minibatch
from ckmeans._algorithms.tree import allocate_centers, seed_by_tree


def force_tiling(monkeypatch):
    monkeypatch.setattr(_tuning, "TILING_MIN_CLUSTERS", 256)
    monkeypatch.setattr(_tuning, "prefers_tiling", lambda *_: True)


@given(seed=st.integers(0, 999), fraction=st.floats(0, 1))
def test_shares_sum_to_k_and_fit_their_nodes(seed, fraction):
    rng = np.random.default_rng(seed)
    row_counts = np.append(rng.integers(50, size=20), 1).astype(float)
    costs = 10 ** rng.uniform(-20, 20, 21) * (rng.random(21) < 0.8) * (row_counts > 0)
    min_count = np.count_nonzero(row_counts)
    k = int(min_count + fraction * (row_counts.sum() - min_count))
    shares = allocate_centers(costs, row_counts, k)
    assert shares.sum() == k
    assert (np.sign(row_counts) <= shares).all()
    assert (shares <= row_counts).all()


def test_shares_follow_the_costs_up_to_the_row_counts():
    shares = allocate_centers(np.array([1.0, 3, 50]), np.array([99.0, 99, 5]), 47)
    assert shares.tolist() == [11, 31, 5]


def test_seeds_are_distinct_rows_of_positive_weight():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 5)), rng.integers(2, size=2000).astype(float)
    centers, labels = seed_by_tree(make_row_block(X, weights), X[:10], 300, rng)
    assert len(np.unique(centers, axis=0)) == len(set(labels)) == 300
    assert set(map(tuple, centers)) < set(map(tuple, X[weights > 0]))
    assert seed_by_tree(make_row_block(X, weights), X[:10], 1500, rng) is None


@pytest.mark.parametrize(("d", "decay"), [(3, 1), (24, 0.4), (24, 0.9)])
def test_many_clusters_are_exact_and_close_to_plain(instruction_set, monkeypatch, d, decay):
    searches = record_calls(monkeypatch, minibatch, "find_neighbor_tiles")
    force_tiling(monkeypatch)
    X = (np.random.default_rng(0).normal(size=(6000, d)) * decay ** np.arange(d)).astype("f4")
    assert compute_inertia_ratio(X, 601) < 1.05
    assert searches


def test_rows_visit_few_tiles_if_those_hold_their_nearest_centers(monkeypatch):
    counts, find_tiles = [], minibatch.find_neighbor_tiles

    def record_count(rows, centers, tiling, *arguments):
        tiles = find_tiles(rows, centers, tiling, *arguments)
        counts.append(tiles.shape[1] * tiling.width)
        return tiles

    monkeypatch.setattr(minibatch, "find_neighbor_tiles", record_count)
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 4)) @ rng.normal(size=(4, 32))
    KMeans(4000, effort="quick", random_state=0).fit(X)
    assert 0 < max(counts) < 4000 / 4
    counts.clear()
    KMeans(2100, effort="quick", random_state=0).fit(rng.normal(size=(10_000, 64)))
    assert not counts


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"init": "random"}, {"max_iter": 1}])
def test_many_clusters_are_independent_of_the_thread_count(monkeypatch, options):
    force_tiling(monkeypatch)
    X, weights = make_groups(6000, 20, 50, 1), np.arange(6000) % 3
    models = [
        KMeans(301, effort="quick", random_state=0, n_threads=count, **options).fit(
            X, None, weights
        )
        for count in (1, 3)
    ]
    assert get_result_bits(models[0]) == get_result_bits(models[1])
    np.testing.assert_array_equal(models[0].labels_, models[0].predict(X))


@pytest.mark.parametrize("row_count", [2100, 2101, 3000])
def test_nearly_as_many_clusters_as_rows(row_count):
    X = np.random.default_rng(0).normal(size=(row_count, 16))
    model = KMeans(2100, effort="quick", random_state=0).fit(X)
    assert_valid_fit(model, X)
    plain = KMeans(2100, effort="plain", random_state=0).fit(X)
    assert model.inertia_ <= 1.1 * plain.inertia_ + 16
