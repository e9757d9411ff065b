"""Searches among packed centers, and scans of unpacked ones, against the reference loop."""

import numpy as np
import pytest
from helpers.problems import compute_reference_distances, make_row_block, problems
from hypothesis import assume, given
from hypothesis import strategies as st

from ckmeans._core import reference
from ckmeans._core.data import FILTER_KINDS, OutOfRangeError
from ckmeans._core.lloyd import assign_labels_strided
from ckmeans._core.search import PreparedCenters, list_nearby_centers, scan_nearest_centers

DENSE_KINDS = [*(kind for kind in FILTER_KINDS if kind != "hamerly"), None]


@given(
    problem=problems(),
    filter_kind=st.sampled_from(DENSE_KINDS),
    fraction=st.floats(0, 1),
    row_count=st.sampled_from([1, 3, 9, 150]),
)
@pytest.mark.parametrize("expected_rows", [10, 1 << 30])
def test_nearest_centers_are_in_the_reference_order(
    instruction_set, expected_rows, problem, filter_kind, fraction, row_count
):
    X, centers = problem
    X, count = X[-row_count:], 1 + int(fraction**2 * (len(centers) - 1))
    rows = make_row_block(X, filter_kind=filter_kind)
    prepared = PreparedCenters(rows, centers, expected_rows)
    squared_distances, indices = prepared.find_nearest(rows, count)
    expected = compute_reference_distances(X, centers)
    np.testing.assert_array_equal(indices, expected.argsort(axis=1, kind="stable")[:, :count])
    np.testing.assert_allclose(squared_distances, np.sort(expected)[:, :count], rtol=1e-13)
    assert (np.diff(squared_distances) >= 0).all()
    np.testing.assert_array_equal(prepared.assign_labels(rows), indices[:, 0])


@given(problem=problems(sparse=True), count=st.integers(1, 20))
def test_sparse_results_equal_the_unfiltered_ones(instruction_set, problem, count):
    X, centers = problem
    filtered, unfiltered = (
        make_row_block(X[-200:], filter_kind=kind, sparse=True) for kind in (None, "none")
    )
    count, prepared = min(count, len(centers)), PreparedCenters(filtered, centers, 1 << 30, 1024)
    expected = PreparedCenters(unfiltered, centers, 1).find_nearest(unfiltered, count)
    np.testing.assert_array_equal(prepared.find_nearest(filtered, count), expected)
    np.testing.assert_array_equal(prepared.assign_labels(filtered), expected[1][:, 0])
    np.testing.assert_array_equal(expected[1][:, 0], unfiltered.assign_labels(centers))


@pytest.mark.parametrize("scale", [1e-20, 1e-3, 1e3, 1e14, 1e20])
def test_rows_may_have_another_scale_than_the_centers(instruction_set, scale):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(700, 50)).astype(np.float32)
    X = rng.normal(size=(20, 50)) * scale
    rows = make_row_block(X)
    prepared = PreparedCenters(rows, centers, 1 << 30)
    expected = compute_reference_distances(X, centers).argsort(axis=1, kind="stable")
    np.testing.assert_array_equal(prepared.find_nearest(rows, 5)[1], expected[:, :5])
    np.testing.assert_array_equal(prepared.assign_labels(rows), expected[:, 0])


def test_unsuitable_rows_are_refused():
    X = np.random.default_rng(0).random((30, 40))
    dense = PreparedCenters(make_row_block(X), X, 30)
    sparse = PreparedCenters(make_row_block(X * (X > 0.8), sparse=True), X, 30)
    for prepared, rows in [
        (dense, make_row_block(X.astype(np.float32))),
        (dense, make_row_block(X[:, :5].copy())),
        (dense, make_row_block(X, sparse=True)),
        (sparse, make_row_block(X)),
        (sparse, make_row_block(X, sparse=True)),  # longer rows than it allows for
    ]:
        with pytest.raises(ValueError, match="rows must have"):
            prepared.assign_labels(rows)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_an_out_of_range_row_is_rejected(instruction_set, value):
    X = np.random.default_rng(0).normal(size=(100, 20))
    centers, X[99, 3] = X[:40].copy(), value
    rows = make_row_block(X)
    with pytest.raises(OutOfRangeError):
        PreparedCenters(rows, centers, 100).find_nearest(rows, 3)


@given(problem=problems(), row_count=st.integers(1, 12))
def test_a_scan_of_a_few_rows_matches_the_reference(instruction_set, problem, row_count):
    X, centers = problem[0][-row_count:], problem[1]
    expected = reference.assign_clusters(X, centers)
    for rows, points in [(X, centers), (X.astype(float), centers), (X, centers.astype(float))]:
        np.testing.assert_array_equal(make_row_block(rows).assign_labels(points), expected)


@given(problem=problems(), count=st.integers(1, 30))
def test_nearby_centers_include_the_nearest_ones(instruction_set, problem, count):
    centers = problem[0]
    X, count = centers[-3:] * np.float32(1.001), min(count, len(centers))
    nearby = list_nearby_centers(make_row_block(X), centers, count)
    assume(nearby is not None)
    expected = compute_reference_distances(X, centers).argsort(axis=1, kind="stable")[:, :count]
    assert np.isin(expected, nearby).all()


@given(problem=problems(), count=st.integers(1, 20), has_wide_centers=st.booleans())
def test_a_scan_ranks_centers_as_the_reference_and_an_index_do(
    instruction_set, problem, count, has_wide_centers
):
    X, centers = problem[0][-3:], problem[0][:200]
    centers, count = (
        centers.astype(float) if has_wide_centers else centers,
        min(count, len(centers)),
    )
    result = scan_nearest_centers(X, centers, count)
    assume(result is not None)
    expected = compute_reference_distances(X, centers).argsort(axis=1, kind="stable")[:, :count]
    np.testing.assert_array_equal(result[1], expected)
    rows = make_row_block(X.astype(centers.dtype))
    np.testing.assert_array_equal(
        result[0], PreparedCenters(rows, centers, 3).find_nearest(rows, count)[0]
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_scan_declines_centers_that_are_not_finite(instruction_set, value):
    centers = np.random.default_rng(0).normal(size=(9, 11))
    row, centers[8, 10] = centers[:1].copy(), value
    assert assign_labels_strided(row, centers) is None
    assert scan_nearest_centers(row, centers, 2) is None
