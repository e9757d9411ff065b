"""The Euclidean distance matrix, on each instruction set."""

import numpy as np
import pytest
from helpers.problems import compute_squared_distances, make_row_block, problems
from hypothesis import given

from ckmeans._core.distances import compute_euclidean_distances


@pytest.mark.parametrize("sparse", [False, True])
@given(problem=problems(sparse=True))
def test_euclidean_distances_match_numpy(instruction_set, sparse, problem):
    X, centers = problem
    np.testing.assert_allclose(
        compute_euclidean_distances(make_row_block(X, sparse=sparse), centers),
        np.sqrt(compute_squared_distances(X, centers)),
        rtol=1e-5 if X.dtype == np.float32 else 1e-10,
        atol=1e-14 * np.abs(X).max().item() * sparse,
    )


@pytest.mark.parametrize("k", [3, 16, 41, 300])
@pytest.mark.parametrize("offset", [0, 3, 1e6])
def test_near_points_keep_their_precision_among_distant_ones(instruction_set, k, offset):
    rng = np.random.default_rng(0)
    centers = offset + rng.normal(size=(k, 100))
    X = (
        centers[rng.integers(k, size=70)]
        + rng.normal(size=(70, 100)) * np.logspace(-9, 0, 70)[:, None]
    )
    expected = np.sqrt(compute_squared_distances(X, centers))
    distances = compute_euclidean_distances(make_row_block(X), centers)
    np.testing.assert_allclose(distances, expected, rtol=1e-11)
