"""Narrow rows, on each instruction set, against the reference loops and against float rows."""

import numpy as np
import pytest
from helpers.narrow_rows import NARROW_DTYPES, convert_to_floats, make_narrow_rows
from helpers.problems import make_row_block
from hypothesis import given
from hypothesis import strategies as st

from ckmeans._core import reference
from ckmeans._core.data import FILTER_KINDS, OutOfRangeError, normalize_rows
from ckmeans._core.distances import compute_euclidean_distances, compute_manhattan_distances
from ckmeans._core.lloyd import NativeLloyd, accumulate_cluster_sums, assign_labels_strided
from ckmeans._core.system import ThreadPool
from ckmeans._core.training import HartiganState, SeedingState

each_dtype = pytest.mark.parametrize("dtype", NARROW_DTYPES)
each_filter = pytest.mark.parametrize("filter_kind", [*FILTER_KINDS, None])


@st.composite
def narrow_problems(draw):
    """A Hypothesis strategy for narrow rows, and a number of centers."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    d = int(rng.choice([1, 3, 5, 8, 9, 15, 16, 17, 33, 130, 2049, 4200]))
    n = int(rng.choice([1, 7, 18, 65, 129] if d > 130 else [1, 7, 18, 65, 500, 2100]))
    X = make_narrow_rows(n, d, draw(st.sampled_from(NARROW_DTYPES)), rng)
    if draw(st.booleans()):  # many ties
        X = rng.integers(3, size=(n, d)).astype(X.dtype)
    return X, min(n, int(rng.choice([1, 2, 5, 17, 33])))


@each_dtype
@pytest.mark.parametrize("d", [1, 3, 20, 2051])
def test_every_bit_pattern_is_widened_exactly(instruction_set, dtype, d):
    itemsize = np.dtype(dtype).itemsize
    patterns = np.arange(256**itemsize, dtype=f"u{itemsize}").view(dtype)
    X = np.resize(patterns, (len(patterns) // d + 2, d))
    totals = np.zeros((len(X), d + 1))
    accumulate_cluster_sums(make_row_block(X), np.arange(len(X), dtype=np.int32), totals, 1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(totals[:, :d], X.astype(np.float64))


@each_filter
@given(problem=narrow_problems())
def test_every_lloyd_iteration_matches_the_reference(instruction_set, filter_kind, problem):
    X, k = problem
    rows = make_row_block(X, filter_kind=filter_kind)
    values = convert_to_floats(X)
    state = NativeLloyd(rows, rows.to_dense(np.arange(k)))
    for _ in range(4):
        centers = state.centers
        assert centers.dtype == values.dtype
        expected = reference.assign_clusters(values, centers)
        np.testing.assert_array_equal(state.labels, expected)
        np.testing.assert_array_equal(rows.assign_labels(centers), expected)
        cost = np.square(values.astype(np.float64) - centers[expected]).sum()
        assert state.compute_cluster_costs()[1].sum() == pytest.approx(cost, rel=1e-12)
        reference.update_centroids(values, expected, centers)
        state.update_centers(recompute_sums=False)
        tolerance = 1e-10 if X.itemsize == 1 else 2e-5
        np.testing.assert_allclose(state.centers, centers, rtol=0, atol=tolerance)
        state.assign_labels()


@each_filter
@given(problem=narrow_problems())
def test_seeding_and_transfers_match_those_of_float32_rows(instruction_set, filter_kind, problem):
    X, k = problem
    results = []
    for values in (X, X.astype(np.float32)):
        rows = make_row_block(values, filter_kind=filter_kind)
        seeding = SeedingState(rows, k)
        seeding.add_centers(np.arange(k))
        hartigan = HartiganState(rows, np.arange(len(X)) % k, k, False)
        hartigan.transfer_rows()
        results.append((seeding.min_squared_distances, hartigan.labels))
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-12)
    np.testing.assert_array_equal(results[0][1], results[1][1])


@each_dtype
@pytest.mark.parametrize("d", [3, 17, 70])
@pytest.mark.parametrize(
    "create_view",
    [np.asarray, np.asfortranarray, lambda X: X[::-2, 1:], lambda X: X[:, ::-2]],
    ids=["c_order", "fortran_order", "row_step", "column_step"],
)
def test_strided_rows_match_the_reference(instruction_set, dtype, d, create_view):
    X = create_view(make_narrow_rows(5000, d, dtype, np.random.default_rng(0)))
    values = np.ascontiguousarray(X, np.float64)
    labels = assign_labels_strided(X, values[:40] + 0.25, ThreadPool(2))
    np.testing.assert_array_equal(labels, reference.assign_clusters(values, values[:40] + 0.25))


@each_filter
@pytest.mark.parametrize("dtype", NARROW_DTYPES[:2])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_value_is_detected(instruction_set, filter_kind, dtype, value):
    X = make_narrow_rows(300, 21, dtype, np.random.default_rng(0))
    X[123, 20] = value
    with pytest.raises(OutOfRangeError):
        make_row_block(X, filter_kind=filter_kind).assign_labels(X[:5].astype(np.float32))


def test_kernels_without_the_accessor_convert_or_refuse_narrow_rows():
    rows, centers = make_row_block(np.array([[3, 4]], np.uint8)), np.zeros((1, 2))
    assert compute_euclidean_distances(rows, centers).tolist() == [[5]]
    with pytest.raises(TypeError, match="not uint8"):
        compute_manhattan_distances(rows, centers)
    with pytest.raises(TypeError, match="not uint8"):
        normalize_rows(rows, False)
