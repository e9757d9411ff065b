"""The kernel that sorts rows by the leaves of a k-d tree."""

import numpy as np
import pytest
from helpers.problems import make_row_block

from ckmeans._core.data import sort_spatially


@pytest.mark.parametrize(("n", "depth"), [(1, 0), (300, 3), (100_001, 9)])
def test_spatial_order_is_independent_of_the_thread_count(n, depth):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n, 3)), rng.random(n)
    _, expected = sort_spatially(make_row_block(X), depth)
    rows, inverse_indices = sort_spatially(make_row_block(X, weights, n_threads=5), depth)
    np.testing.assert_array_equal(inverse_indices, expected)
    np.testing.assert_array_equal(rows.values[inverse_indices], X)
    np.testing.assert_array_equal(rows.sample_weight[inverse_indices], weights)
