"""The solver for one column, against a quadratic dynamic program."""

import numpy as np
import pytest
from helpers.problems import make_row_block
from hypothesis import assume, given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._algorithms.search.optimal_1d import find_optimal_centers

COLUMN_GENERATORS = {
    "skewed": lambda rng, n: rng.lognormal(0, 2, n),
    "even": lambda rng, n: np.arange(float(n)),  # many k are optimal for one penalty
    "ties": lambda rng, n: rng.integers(20, size=n).astype(float),
    "timestamps": lambda rng, n: 1.7e9 + rng.normal(size=n),
    "distant_groups": lambda rng, n: rng.normal(size=n) + 1e10 * rng.integers(2, size=n),
    "outlier": lambda rng, n: np.append(rng.normal(size=n - 1), -1e30),
}


def compute_optimal_cost(values, weights, k):
    order = values.argsort()
    values, weights, n = values[order], weights[order], len(values)
    costs = np.full((n + 1, n + 1), np.inf)
    for start in range(n):
        x, w = values[start:] - values[start], weights[start:]
        costs[start, start + 1 :] = (w * x * x).cumsum() - (w * x).cumsum() ** 2 / w.cumsum()
    best = costs[0]
    for _ in range(k - 1):
        best = (best[:, None] + costs).min(axis=0)
    return best[n]


@pytest.mark.parametrize("distribution", COLUMN_GENERATORS)
@given(
    seed=st.integers(0, 999), n=st.integers(3, 120), k=st.integers(2, 50), weighted=st.booleans()
)
def test_one_column_is_optimal(distribution, seed, n, k, weighted):
    rng = np.random.default_rng(seed)
    values = COLUMN_GENERATORS[distribution](rng, n)
    weights = 10 ** rng.uniform(-2, 2, n) if weighted else np.ones(n)
    assume(k < len(np.unique(values)))
    model = KMeans(k, random_state=0).fit(values[:, None], None, weights if weighted else None)
    # Far from the origin, rounding a mean to float64 adds measurably to its cluster's cost.
    centers = model.cluster_centers_[model.labels_, 0]
    rounding_cost = (weights * (values != centers)) @ np.spacing(centers) ** 2
    expected = compute_optimal_cost(values, weights, k)
    assert model.inertia_ == pytest.approx(expected, rel=1e-6, abs=1e-12 + rounding_cost)


@pytest.mark.parametrize("distribution", ["skewed", "distant_groups", "outlier"])
def test_a_long_column_is_nearly_optimal_by_default(distribution):
    X = COLUMN_GENERATORS[distribution](np.random.default_rng(0), 60_000)[:, None]
    plain = KMeans(12, effort="plain", random_state=0).fit(X)
    centers = find_optimal_centers(
        make_row_block(X), plain.cluster_centers_, plain.inertia_, is_exact=True
    )
    optimum = ((X - centers.T) ** 2).min(axis=1).sum()
    assert optimum < plain.inertia_
    assert KMeans(12, random_state=0).fit(X).inertia_ == pytest.approx(optimum, rel=1e-5)
