"""The mini-batch kernels, on each instruction set."""

import numpy as np
import pytest
from helpers.problems import compute_squared_distances, make_row_block
from hypothesis import given
from hypothesis import strategies as st

from ckmeans._core.training import MiniBatchState


@given(
    seed=st.integers(0, 99),
    d=st.sampled_from([1, 3, 16, 17, 64, 65, 200]),
    k=st.sampled_from([2, 7, 16, 17, 33, 70]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_full_and_candidate_searches_give_the_group_means(instruction_set, seed, d, k, dtype):
    rng = np.random.default_rng(seed)
    group_centers = rng.choice([-1.0, 1.0], (k, d)) * rng.uniform(0.5, 1, (k, d))
    group_centers[:, 0] = np.linspace(-1, 1, k)
    k = k if d > 3 else 2  # otherwise int8 vectors could not separate the groups
    true_labels = rng.permutation(30 * k + 3) % k
    X = (
        1e3
        + group_centers[[0, -1, *range(1, k - 1)]][true_labels]
        + rng.normal(0, 0.02, (len(true_labels), d))
    ).astype(dtype)
    initial_centers = X[[np.flatnonzero(true_labels == j)[0] for j in range(k)]]
    assert (compute_squared_distances(X, initial_centers).argmin(axis=1) == true_labels).all()
    weights = rng.random(len(X))
    means = [np.average(X[true_labels == j], 0, weights[true_labels == j]) for j in range(k)]

    state = MiniBatchState(make_row_block(X, weights), initial_centers, 3, False, rng)
    for full_search in (True, False):
        for batch in range(3):
            state.run_step(batch, full_search, 1.0 if batch else 0.0, 0.0)
        np.testing.assert_allclose(state.centers, means, rtol=0, atol=0.015)


def test_every_row_is_assigned_when_large_centers_shorten_the_tasks():
    rng = np.random.default_rng(0)
    initial_centers = rng.random((2000, 1024), np.float32)
    state = MiniBatchState(
        make_row_block(initial_centers[:1100] + np.float32(0.05)), initial_centers, 1, False, rng
    )
    for full_search in (True, False):
        state.run_step(0, full_search, 0.0, 0.0)
        np.testing.assert_allclose(
            state.centers[:1100], initial_centers[:1100] + 0.05, rtol=0, atol=0.01
        )
        assert (state.centers[1100:] == initial_centers[1100:]).all()


def test_a_step_out_of_order_is_rejected():
    X = np.random.default_rng(0).random((100, 4))
    state = MiniBatchState(make_row_block(X), X[:3], 2, False, np.random.default_rng(0))
    for batch, full_search in [(0, False), (1, True), (2, True), (-1, True)]:
        with pytest.raises(ValueError, match="out of order"):
            state.run_step(batch, full_search, 1.0, 0.0)
