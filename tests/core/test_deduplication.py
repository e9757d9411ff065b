"""The kernel that finds unique rows."""

import numpy as np
import pytest

from ckmeans._core.data import find_unique_rows, sum_duplicate_weights
from ckmeans._core.system import ThreadPool


@pytest.mark.parametrize("n_threads", [1, 2, 3, 9])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (5, 1), (1000, 5), (90_000, 6), (700_001, 3)])
def test_unique_rows_are_in_order_of_first_occurrence(n_threads, n, d):
    X = np.random.default_rng(0).integers(9, size=(n, d)).astype(np.float32)
    first_indices = np.sort(np.unique(X @ 10.0 ** np.arange(d), return_index=True)[1])
    unique_rows, inverse_indices = find_unique_rows(X, len(first_indices), ThreadPool(n_threads))
    np.testing.assert_array_equal(unique_rows, X[first_indices])
    np.testing.assert_array_equal(unique_rows[inverse_indices], X)
    np.testing.assert_array_equal(
        sum_duplicate_weights(inverse_indices, None, len(unique_rows)), np.bincount(inverse_indices)
    )
    assert find_unique_rows(X, len(first_indices) - 1, ThreadPool(n_threads)) is None
