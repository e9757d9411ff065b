"""The Manhattan metric."""

import numpy as np
import pytest
from helpers.distances import compute_reference_manhattan
from helpers.problems import is_same_partition, make_blobs, make_row_block, problems
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._algorithms.lloyd.out_of_core import compute_bound_decrements
from ckmeans._core.distances import (
    assign_manhattan_labels,
    compute_manhattan_costs,
    compute_manhattan_distances,
)
from ckmeans._metrics.generic import Manhattan


@given(problem=problems(), has_float64_centers=st.booleans())
def test_manhattan_kernels_equal_the_reference_loop(instruction_set, problem, has_float64_centers):
    X, centers = problem
    rows = make_row_block(X, n_threads=2)
    np.testing.assert_allclose(
        compute_manhattan_distances(rows, centers), compute_reference_manhattan(X, centers), 1e-5
    )
    if has_float64_centers and X.dtype == np.float32:
        centers = centers.astype(float) * (1 + 1e-9)
    expected, margins = compute_reference_manhattan(X, centers), np.empty(len(X))
    labels = assign_manhattan_labels(rows, centers)
    np.testing.assert_array_equal(labels, expected.argmin(axis=1))
    np.testing.assert_array_equal(compute_manhattan_costs(rows, centers, labels), expected.min(1))
    np.testing.assert_array_equal(assign_manhattan_labels(rows, centers, margins), labels)
    if len(centers) > 1:
        assert (margins <= np.diff(np.sort(expected))[:, 0]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_manhattan_bounds_keep_labels_exact_under_center_shifts_and_ties(
    instruction_set, dtype, offset
):
    rng = np.random.default_rng(0)
    X = (rng.integers(40, size=(3000, 3)) / 10 + offset).astype(dtype)
    rows, centers, margins = make_row_block(X, n_threads=2), X[:9], np.empty(len(X))
    labels = assign_manhattan_labels(rows, centers, margins)
    expected_margins = np.diff(np.sort(compute_reference_manhattan(X, centers)))[:, 0]
    np.testing.assert_allclose(margins, expected_margins, atol=1e-3)
    for _ in range(30):
        steps = rng.choice([0, 0.1, -0.1, 1e-7], centers.shape, p=[0.85, 0.05, 0.05, 0.05])
        previous_centers, centers = centers, (centers + steps).astype(dtype)
        decrements = compute_bound_decrements(Manhattan().compute_shifts(centers, previous_centers))
        labels = Manhattan().reassign_labels(rows, centers, decrements, labels, margins)
        np.testing.assert_array_equal(
            labels, compute_reference_manhattan(X, centers).argmin(axis=1)
        )


@pytest.mark.parametrize("seed", range(4))
def test_manhattan_finds_every_cluster_in_high_dimensions(seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(1500) % 30
    X = 0.7 * rng.normal(size=(30, 200))[groups] + rng.normal(size=(1500, 200))
    assert is_same_partition(KMeans(30, metric="manhattan", random_state=0).fit_predict(X), groups)


@pytest.mark.parametrize("scale", [1e-140, 1e-42, 1, 1e38, 1e140])
def test_manhattan_labels_are_exact_at_any_scale(instruction_set, scale):
    X = np.round(np.random.default_rng(0).normal(size=(3000, 3)), 1) * scale
    X[5] *= 1e5
    labels = assign_manhattan_labels(make_row_block(X), X[:20])
    np.testing.assert_array_equal(labels, compute_reference_manhattan(X, X[:20]).argmin(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [300, 9000])
def test_manhattan_centers_are_medians(dtype, n):
    X = np.random.default_rng(0).lognormal(size=(n, 4)).astype(dtype)
    model = KMeans(5, metric="manhattan", tol=0, random_state=0).fit(X)
    medians = [np.median(X[model.labels_ == j].astype(float), axis=0) for j in range(5)]
    np.testing.assert_array_equal(model.cluster_centers_, np.array(medians, dtype))


def test_manhattan_search_escapes_a_local_minimum():
    X, true_labels = make_blobs(2000, 2, 20)
    plain = KMeans(20, metric="manhattan", init=X[:20]).fit(X)
    searched = KMeans(20, metric="manhattan", init=X[:20], effort="standard", random_state=0).fit(X)
    assert not is_same_partition(plain.labels_, true_labels)
    assert is_same_partition(searched.labels_, true_labels)


def test_manhattan_distances_are_exact_beyond_2_to_the_24_centers():
    centers = np.arange(2**24 + 1, dtype=np.float32)[:, None]
    distances = compute_manhattan_distances(make_row_block(np.zeros((1, 1), np.float32)), centers)
    assert np.array_equal(distances, centers.T)
