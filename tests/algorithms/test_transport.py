"""The assignment under size limits, against a linear program."""

import numpy as np
import pytest
from helpers.problems import DISTRIBUTIONS, compute_squared_distances, make_row_block
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.sparse import eye, kron, vstack

from ckmeans._algorithms.limits import SizeLimits
from ckmeans._algorithms.rounding import round_split_rows
from ckmeans._algorithms.transport import PricedAssignment


def solve_linear_program(costs, weights, limits):
    n, k = costs.shape
    sizes = kron(np.ones((1, n)), eye(k))
    bounds = np.concatenate([limits.max_sizes, -limits.min_sizes])
    rows = kron(eye(n), np.ones((1, k)))
    return linprog(costs.ravel(), vstack([sizes, -sizes]), bounds, rows, weights).fun


def draw_limits(rng, total, k, is_integer):
    """Return limits around random feasible sizes: exact, one-sided or two-sided."""
    fractions = rng.dirichlet(np.full(k, rng.choice([0.5, 100])))
    sizes = rng.multinomial(total, fractions) * 1.0 if is_integer else total * fractions
    below, above = rng.choice([0, 0, 1, 5, 1e6], 2)[:, None] * rng.integers(2, size=(2, k))
    return SizeLimits(np.maximum(sizes - below, 0), sizes + above, float(total))


def assert_certified(costs, labels, offsets):
    reduced = costs - offsets
    tolerances = 1e-12 * (costs.max(axis=1) + np.abs(offsets).max() + 1)
    assert (reduced[np.arange(len(costs)), labels] <= reduced.min(axis=1) + tolerances).all()


@given(
    seed=st.integers(0, 2**32),
    distribution=st.sampled_from(["normal", "blobs", "ties", "signs", "near_duplicates"]),
    weight_kind=st.sampled_from([None, "integers", "reals"]),
)
def test_assignment_has_the_cost_of_the_linear_program(
    instruction_set, seed, distribution, weight_kind
):
    rng = np.random.default_rng(seed)
    n, d, k = rng.choice([5, 30, 120]), rng.choice([1, 2, 9]), rng.choice([1, 2, 5, 11])
    X = DISTRIBUTIONS[distribution](rng, n, d).astype(rng.choice([np.float32, np.float64]))
    weights = np.ones(n)
    if weight_kind:
        weights[1:] = rng.integers(4, size=n - 1) * (rng.random(n - 1) ** (weight_kind == "reals"))
    limits = draw_limits(rng, weights.sum() if weight_kind else n, k, not weight_kind)
    assignment = PricedAssignment(make_row_block(X, weights if weight_kind else None, 2), limits)
    for _ in range(2):  # the second starts from the prices of the first
        centers = X[rng.integers(n, size=k)]
        assignment.assign_rows(centers)
    costs, flows = compute_squared_distances(X, centers), np.eye(k)[assignment.labels]
    flows *= weights[:, None]
    if assignment.split_rows is not None:
        flows[assignment.split_rows[0]] = assignment.split_rows[1]
    expected = solve_linear_program(costs, weights, limits)
    assert (flows * costs).sum() == pytest.approx(expected, rel=1e-7, abs=1e-5)
    sizes, (min_sizes, max_sizes, _) = flows.sum(axis=0), limits
    assert (sizes > min_sizes - 1e-8).all()
    assert (sizes < max_sizes + 1e-8).all()

    labels, offsets = assignment.finalize(centers)
    assert_certified(costs, labels, offsets)
    assert np.abs(np.bincount(labels, weights, k) - sizes).max() < weights.max()
    assert (sizes < min_sizes + 1e-8)[offsets > 1e-9].all()
    assert (sizes > max_sizes - 1e-8)[offsets < -1e-9].all()


@pytest.mark.parametrize("distribution", sorted(DISTRIBUTIONS))
def test_large_assignment_is_certified_and_independent_of_threads(distribution):
    """Here heaps overflow, scans are extended, and a sample gives the first prices."""
    rng = np.random.default_rng(0)
    X, sizes = DISTRIBUTIONS[distribution](rng, 12_000, 3), np.full(12, 1000.0)
    results = []
    for n_threads in (1, 3):
        rows = make_row_block(X, None, n_threads)
        assignment = PricedAssignment(rows, SizeLimits(sizes, sizes, len(X)))
        assignment.assign_rows(X[:12])
        results.append(assignment.finalize(X[:12]))
    np.testing.assert_equal(*results)
    np.testing.assert_array_equal(np.bincount(results[0][0]), sizes)
    assert_certified(compute_squared_distances(X, X[:12]), *results[0])


@given(seed=st.integers(0, 2**32))
def test_rounding_changes_each_cluster_by_less_than_one_row(seed):
    rng = np.random.default_rng(seed)
    flows = rng.integers(4, size=(30, 8)) * (rng.random((30, 8)) < rng.uniform(0.1, 1)) * 1.0
    flows = flows[flows.any(axis=1)]
    labels, weights = round_split_rows(flows), flows.sum(axis=1)
    assert flows[np.arange(len(flows)), labels].all()
    assert np.abs(np.bincount(labels, weights, 8) - flows.sum(axis=0)).max() < weights.max()
