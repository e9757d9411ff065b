"""The built-in center functions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import _tuning
from ckmeans._metrics.center_functions import compute_median


@given(st.integers(0, 2**32))
def test_weighted_median_equals_median_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, rng.choice([12, 300]))
    X, counts = rng.integers(6, size=(n, 3)).astype(float), rng.integers(1, 4, n)
    expected = np.median(np.repeat(X, counts, axis=0), axis=0)
    np.testing.assert_array_equal(compute_median(X, np.arange(n), counts / 7), expected)


def test_median_by_column_blocks_equals_numpy(monkeypatch):
    monkeypatch.setattr(_tuning, "MAX_MEDIAN_VALUES", 300)
    X, members = np.random.default_rng(0).normal(size=(200, 7)), np.arange(0, 200, 2)
    np.testing.assert_allclose(compute_median(X, members, None), np.median(X[members], axis=0))
