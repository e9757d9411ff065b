"""The annealing search: its kernels on each instruction set, its groups and its microclusters."""

import numpy as np
import pytest
from helpers.fitting import make_groups, record_calls
from helpers.problems import assert_valid_fit, get_result_bits, make_row_block, problems
from hypothesis import assume, given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._algorithms.lloyd.loop import evaluate_centers
from ckmeans._algorithms.search import annealing
from ckmeans._algorithms.search.microclusters import build_microclusters
from ckmeans._algorithms.search.stages import compute_cancellation_ratio
from ckmeans._core.training import anneal_clusters


@given(problem=problems(), seed=st.integers(0, 99), weighted=st.booleans())
def test_the_result_describes_its_labels_and_is_no_worse(instruction_set, problem, seed, weighted):
    X, centers = problem[0][:500], problem[1]
    weights = np.random.default_rng(seed).choice([0, 0.01, 1], len(X)) if weighted else None
    assume(len(centers) > 1 and (weights is None or weights.any()))
    rows = make_row_block(X, weights)
    start = evaluate_centers(rows, centers, 0)
    assume(start.cost > 0 and compute_cancellation_ratio(start, True) < 1e5)
    centers, labels, cluster_weights, costs, _ = anneal_clusters(rows, start, 2e5, 9, 0, True, seed)
    weights = np.ones(len(X)) if weights is None else weights
    row_costs = weights * ((X - centers[labels]) ** 2).sum(axis=1)
    np.testing.assert_allclose(cluster_weights, np.bincount(labels, weights, len(centers)), 1e-6)
    np.testing.assert_allclose(
        costs, np.bincount(labels, row_costs, len(centers)), atol=2e-3 * start.cost
    )
    assert row_costs.sum() <= start.cost * (1 + 1e-3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [2, 3, 5, 9])
@pytest.mark.parametrize("row_count", [90, 3000])
def test_heavy_tails_along_a_line_reach_the_optimum(instruction_set, row_count, k, weighted):
    """Such clusters look well separated. The solver for one column gives the optimum."""
    rng = np.random.default_rng(k)
    column = rng.lognormal(sigma=1.3, size=(row_count, 1))
    weights = rng.uniform(0.2, 3, row_count) if weighted else None
    optimum = KMeans(k, effort="thorough").fit(column, None, weights).inertia_
    for seed in range(3):
        model = KMeans(k, random_state=seed).fit(column * [0.6, 0, 0.8], None, weights)
        assert model.inertia_ < 1.01 * optimum


@pytest.mark.parametrize("seed", range(4))
def test_rare_distant_groups_get_their_own_centers(seed):
    X = make_groups(40_000, 5, 4, scale=3)
    X[:20] = 3000 * np.eye(5).repeat(4, axis=0) * np.geomspace(0.2, 300, 5)
    labels = KMeans(9, random_state=seed).fit(X).labels_
    assert sorted(np.bincount(labels))[:5] == [4] * 5


@pytest.mark.parametrize("seed", range(3))
def test_a_distant_row_of_negligible_weight_but_high_cost_keeps_its_center(seed):
    X, weights = np.random.default_rng(0).normal(size=(1500, 3)), np.ones(1500)
    X[0], weights[0] = 1e18, 1e-28
    labels = KMeans(9, random_state=seed).fit(X, None, weights).labels_
    assert labels[0] not in labels[1:]


@pytest.mark.parametrize(("shape", "k"), [((1500, 3), 70), ((30_000, 3), 40), ((60_000, 4), 9)])
def test_groups_and_chains_give_the_same_bits_on_any_threads(monkeypatch, shape, k):
    X = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    calls = record_calls(monkeypatch, annealing, "_run_tasks")
    first, second = (KMeans(k, random_state=0, n_threads=count).fit(X) for count in (1, 3))
    assert max(len(tasks) for tasks, _ in calls) > 1
    assert get_result_bits(first) == get_result_bits(second)
    assert_valid_fit(first, X)
    assert first.inertia_ < 1.002 * KMeans(k, effort="plain", random_state=0).fit(X).inertia_


@pytest.mark.parametrize("weighted", [False, True])
def test_microclusters_keep_the_weight_the_mean_and_distant_rows(weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(4000, 3)), rng.random(4000) if weighted else np.ones(4000)
    X[7] = 500
    rows = make_row_block(X, weights if weighted else None)
    means, start = build_microclusters(rows, evaluate_centers(rows, X[:4], 0), 200, 1, rng)
    assert 100 < means.n_samples == len(start.labels) <= 210
    np.testing.assert_allclose(means.sample_weight.sum(), weights.sum())
    np.testing.assert_allclose(means.sample_weight @ means.values, weights @ X)
    np.testing.assert_allclose(means.values.max(axis=0), X[7])
