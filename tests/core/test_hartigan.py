"""The kernels of Hartigan's method, on each instruction set."""

import numpy as np
import pytest
from helpers.problems import make_row_block, problems
from hypothesis import given

from ckmeans._core.training import HartiganState, split_labels_randomly


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize(("sparse", "d"), [(False, 5), (False, 53), (True, 5), (True, 53)])
@pytest.mark.parametrize("k", [3, 7, 13, 19, 35])
def test_no_single_transfer_reduces_the_cost_after_convergence(
    instruction_set, spherical, sparse, d, k
):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(70, d)) * (rng.random((70, d)) < 0.6), rng.uniform(0.1, 1, 70)
    X[:, 0] += 0.1
    X /= np.linalg.norm(X, axis=1, keepdims=True) if spherical else 1
    state = HartiganState(
        make_row_block(X, weights, sparse=sparse), np.arange(70) % k, k, spherical
    )
    initial_term = state.between_cluster_term
    while state.transfer_rows() or state.transfer_rows():  # the second pass evaluates every row
        pass

    def compute_terms(sums, cluster_weights):
        squares = (sums**2).sum(axis=-1)
        return 2 * np.sqrt(squares) if spherical else squares / np.maximum(cluster_weights, 1e-9)

    labels, weighted_rows = state.labels, X * weights[:, None]
    members = labels == np.arange(k)[:, None]
    sums, cluster_weights = members @ weighted_rows, members @ weights
    sizes = compute_terms(sums, cluster_weights) / 2 if spherical else cluster_weights
    np.testing.assert_allclose(state.centers, sums / sizes[:, None], atol=1e-4)
    initial_members = np.arange(70) % k == np.arange(k)[:, None]
    expected_gain = (
        compute_terms(sums, cluster_weights).sum()
        - compute_terms(initial_members @ weighted_rows, initial_members @ weights).sum()
    )
    assert state.between_cluster_term - initial_term == pytest.approx(expected_gain, rel=1e-4)
    gains = compute_terms(
        sums + weighted_rows[:, None], cluster_weights + weights[:, None]
    ) - compute_terms(sums, cluster_weights)
    gains += (
        compute_terms(sums[labels] - weighted_rows, cluster_weights[labels] - weights)
        - compute_terms(sums, cluster_weights)[labels]
    )[:, None]
    assert gains[~members.T].max() < 1e-3


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize(("sparse", "d"), [(False, 5), (False, 53), (True, 5), (True, 601)])
@pytest.mark.parametrize("k", [2, 7, 19, 35, 70])
def test_center_distances_are_proportional_to_the_euclidean_ones(
    instruction_set, spherical, sparse, d, k
):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, d)), rng.uniform(0.1, 1, 200)
    X /= np.linalg.norm(X, axis=1, keepdims=True) if spherical else 1
    state = HartiganState(
        make_row_block(X, weights, sparse=sparse), np.arange(200) % k, k, spherical
    )
    state.transfer_rows()
    distances, cluster_weights = state.compute_center_distances()
    expected = np.linalg.norm(state.centers[:, None] - state.centers, axis=2)
    np.testing.assert_allclose(
        (distances / distances.max()) ** 2, (expected / expected.max()) ** 2, atol=1e-4
    )
    sums = (state.labels == np.arange(k)[:, None]) @ (X * weights[:, None])
    expected = np.linalg.norm(sums, axis=1) if spherical else np.bincount(state.labels, weights)
    np.testing.assert_allclose(cluster_weights, expected, rtol=1e-4)


@pytest.mark.parametrize("sparse", [False, True])
def test_parallel_transfers_lower_the_cost_equally_at_any_thread_count(instruction_set, sparse):
    X, results = np.random.default_rng(0).normal(size=(3500, 60)), set()
    for n_threads in (1, 2, 5):
        rows = make_row_block(X, None, n_threads, sparse=sparse)
        state = HartiganState(rows, np.arange(3500) % 40, 40, False)
        costs = [rows.compute_cluster_costs(state.centers, state.labels)[1].sum()]
        for _ in range(3):
            state.transfer_rows()
            costs.append(rows.compute_cluster_costs(state.centers, state.labels)[1].sum())
        assert (np.diff(costs) < 0).all()
        assert costs[-1] < 0.9 * costs[0]
        results.add(state.labels.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("sparse", [False, True])
@given(problem=problems(sparse=True))
def test_transfers_keep_the_centers_finite(instruction_set, sparse, problem):
    X, centers = problem
    rows = make_row_block(X, 10.0 ** -(np.arange(len(X)) % 7 * 8), sparse=sparse)
    state = HartiganState(rows, np.arange(len(X)) % len(centers), len(centers), False)
    for _ in range(3):
        state.transfer_rows()
    assert np.isfinite(state.compute_center_distances()[0]).all()
    assert np.abs(state.centers).max() <= 10 * X.shape[1] * float(np.abs(X).max())


def test_a_random_split_divides_each_parent_cluster_evenly():
    labels, uniform = np.arange(3, dtype=np.int32).repeat(60), np.tile(np.arange(0.5, 60) / 60, 3)
    split_labels = split_labels_randomly(labels, 3, np.array([0, 2, 2]), uniform.astype(np.float32))
    assert np.bincount(split_labels).tolist() == [40, 60, 30, 20, 15, 15]
    np.testing.assert_array_equal(np.array([0, 1, 2, 0, 2, 2])[split_labels], labels)
