"""The k-means++ kernels, on each instruction set."""

import numpy as np
import pytest
from helpers.problems import compute_squared_distances, make_row_block, problems
from hypothesis import given

from ckmeans._core.training import SeedingState


@pytest.mark.parametrize("filter_kind", ["hamerly", "yinyang_float32", "yinyang_int8"])
@given(problem=problems())
def test_seeding_distances_are_exact_and_the_best_candidate_is_nearly_optimal(
    instruction_set, filter_kind, problem
):
    X, centers = problem
    candidates = np.arange(len(X))[::-1][: len(centers)].copy()
    weights = np.random.default_rng(0).uniform(0.5, 1, len(X))
    state = SeedingState(make_row_block(X, weights, filter_kind=filter_kind), len(centers))
    state.add_centers(np.array([0]))
    squared_distances = compute_squared_distances(X, X[[0, *candidates]])
    if state.potential > 0:
        gains = weights @ np.maximum(squared_distances[:, :1] - squared_distances[:, 1:], 0)
        best = state.find_best_candidate(candidates)
        assert gains[len(X) - 1 - best] >= gains.max() - 0.02 * state.potential
    state.add_centers(candidates)
    np.testing.assert_allclose(
        state.min_squared_distances, squared_distances.min(axis=1), rtol=1e-12
    )


@pytest.mark.parametrize("filter_kind", ["yinyang_float32", "yinyang_int8", "boxes_int8"])
@given(problem=problems())
def test_estimated_distances_are_within_a_tenth(instruction_set, filter_kind, problem):
    X, centers = problem
    state = SeedingState(make_row_block(X, filter_kind=filter_kind), len(centers), is_exact=False)
    for indices in ([len(X) - 1], range(len(centers))):
        state.add_centers(np.array(indices))
    expected = compute_squared_distances(X, np.vstack([X[-1:], centers])).min(axis=1)
    np.testing.assert_allclose(np.sqrt(state.min_squared_distances), np.sqrt(expected), rtol=0.12)
