"""`partial_fit` is one weighted running-mean step, from any initial state."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers.problems import get_result_bits, make_blobs
from hypothesis import given
from hypothesis import strategies as st

import ckmeans
from ckmeans import KMeans, Metric
from ckmeans._core import reference

X, TRUE_LABELS = make_blobs(600, 3, 4)


def fit_batches(model, rows, batch_size, weights=None):
    for start in range(0, rows.shape[0], batch_size):
        batch_weights = None if weights is None else weights[start : start + batch_size]
        model.partial_fit(rows[start : start + batch_size], sample_weight=batch_weights)
    return model


@given(
    seed=st.integers(0, 999),
    d=st.sampled_from([1, 3, 40]),
    dtype=st.sampled_from([np.float32, np.float64]),
    sizes=st.lists(st.sampled_from([1, 2, 9, 300, 9000]), min_size=1, max_size=4),
)
def test_steps_equal_the_reference_running_means(instruction_set, seed, d, dtype, sizes):
    rng = np.random.default_rng(seed)
    first_batch = rng.normal(size=(40, d)).astype(dtype)
    model = KMeans(5, init=first_batch[:5]).fit(first_batch)  # given centers are not reassigned
    cluster_weights = model.summary().sizes
    sums = model.cluster_centers_ * cluster_weights[:, None]
    for size in sizes:
        batch = rng.normal(size=(size, d)).astype(dtype)
        weights = rng.integers(3, size=size) * 2.5
        labels = reference.assign_clusters(batch, model.cluster_centers_)
        np.add.at(sums, labels, batch * weights[:, None])
        np.add.at(cluster_weights, labels, weights)
        centers = model.partial_fit(batch, sample_weight=weights).cluster_centers_
        assert centers.dtype == dtype
        np.testing.assert_allclose(
            centers, sums / cluster_weights[:, None], atol=np.finfo(dtype).eps * 999
        )
        np.testing.assert_array_equal(model.summary().sizes, cluster_weights)
        np.testing.assert_array_equal(model.labels_, reference.assign_clusters(batch, centers))
        squared_distances = np.square(batch.astype(float) - centers[model.labels_]).sum(axis=1)
        assert model.inertia_ == pytest.approx((squared_distances * weights).sum())


def test_rows_are_buffered_until_there_are_n_clusters():
    model, row = KMeans(3, random_state=0), np.empty((1, 1))
    for value, weight in [(0, 1), (99, 0), (10, 3)]:
        row[:] = value  # the caller reuses its array
        model.partial_fit(row, sample_weight=[weight])
        with pytest.raises(ValueError, match="not fitted yet"):
            model.predict(row)
    model = pickle.loads(pickle.dumps(model)).partial_fit([[20]])
    assert model.cluster_centers_[model.labels_].tolist() == [[20]]
    model.partial_fit([[14]]).partial_fit(np.empty((0, 1)))
    assert sorted(model.cluster_centers_.ravel()) == [0, 11, 20]


def test_fit_discards_buffered_rows():
    model = KMeans(4, random_state=0).partial_fit([[1e6]]).fit(X).partial_fit(X)
    assert model.summary().sizes.sum() == 2 * len(X)


def test_duplicate_first_rows_leave_no_cluster_empty():
    model = fit_batches(KMeans(3, random_state=0), np.array([[1.0]] * 5 + [[2], [1], [9], [11]]), 1)
    assert sorted(model.cluster_centers_.ravel()) == [1, 2, 10]


def test_initial_centers_need_no_buffer_and_move_only_with_assigned_rows():
    model = KMeans(3, init=[[0], [10], [20]]).partial_fit([[9]]).partial_fit([[12], [12]])
    assert model.cluster_centers_.ravel().tolist() == [0, 11, 20]


@pytest.mark.parametrize("size", [40, 600])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_batches_give_the_clusters_of_a_full_fit(size, form):
    model, full_model = (
        fit_batches(KMeans(4, random_state=0), form(X), size),
        KMeans(4, random_state=0).fit(X),
    )
    actual, expected = model.summary(), full_model.summary()
    order = model.predict(form(full_model.cluster_centers_))
    np.testing.assert_allclose(actual.centers[order], expected.centers, atol=1e-12)
    np.testing.assert_allclose(actual.spreads[order], expected.spreads)
    np.testing.assert_array_equal(actual.sizes[order], expected.sizes)


def test_large_batches_give_equal_results_at_any_thread_count():
    rows, true_labels = make_blobs(30_000, 40, 9)
    serial, parallel = (
        fit_batches(KMeans(9, random_state=0, n_threads=t), rows, 20_000) for t in (1, 2)
    )
    assert get_result_bits(serial) == get_result_bits(parallel)
    assert len(set(zip(serial.predict(rows), true_labels, strict=True))) == 9


def test_sparse_and_dense_rows_share_the_buffer():
    model = KMeans(3).partial_fit(scipy.sparse.coo_array([[1.0, 0]])).partial_fit([[0, 2]])
    assert sorted(model.partial_fit([[3, 3]]).cluster_centers_.tolist()) == [[0, 2], [1, 0], [3, 3]]


@pytest.mark.parametrize("metric", ["cosine", "haversine", Metric(lambda a, b: abs(a - b).max())])
def test_batches_converge_under_other_metrics(metric):
    angles = np.radians(TRUE_LABELS * 90 + X[:, 0] - X[:, 0].round())
    rows = 40 * np.column_stack([np.cos(angles), np.sin(angles)])
    model = fit_batches(KMeans(4, metric=metric, random_state=0), rows, 100)
    np.testing.assert_array_equal(model.labels_, model.predict(rows[-100:]))
    full_model = KMeans(4, metric=metric, init=model.cluster_centers_).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, full_model.cluster_centers_, atol=1e-6)


def test_zero_rows_do_not_become_cosine_centers():
    model = fit_batches(
        KMeans(2, metric="cosine"), np.array([[0, 0], [0, 0], [3, 0], [0, 2], [0, 0]]), 1
    )
    assert sorted(model.cluster_centers_.tolist()) == [[0, 1], [1, 0]]


def test_small_steps_accumulate_in_float32_and_across_saves(tmp_path):
    model = KMeans(1).fit(np.float32([[1000]]), sample_weight=[1e5])
    for _ in range(50):  # each step is under half of the center's unit in the last place
        model.partial_fit(np.float32([[1001]])).save(tmp_path / "model")
        model = ckmeans.load(tmp_path / "model")
    assert model.cluster_centers_[0, 0] == np.float32(1000 + 50 / 100_050) != 1000
    model.cluster_centers_[:] = 5
    assert model.partial_fit(np.float32([[5]])).cluster_centers_[0, 0] == 5


def test_partial_fit_continues_from_a_format_1_file():
    model = ckmeans.load(Path(__file__).parents[1] / "fixtures" / "format_1_means.ckmeans")
    assert sorted(model.cluster_centers_.tolist()) == [[0, 1], [9, 10]]  # of two rows each
    assert sorted(model.partial_fit([[3, 4]]).cluster_centers_.tolist()) == [[1, 2], [9, 10]]


def test_outlier_thresholds_of_a_fit_apply_to_batches():
    model = KMeans(4, outlier_std=4, random_state=0).fit(X)
    previous_centers = model.cluster_centers_
    model.partial_fit([[99, 99, 99], previous_centers[2]])
    assert model.labels_.tolist() == [-1, 2]
    np.testing.assert_allclose(model.cluster_centers_, previous_centers, atol=1e-14)


def test_outlier_options_buffer_100_rows_per_cluster():
    model = fit_batches(KMeans(4, trim=0.02, random_state=0), X[:399], 7)
    assert not hasattr(model, "cluster_centers_")
    assert model.partial_fit([[99, 99, 99]]).labels_.tolist() == [-1]
    assert (model.inertia_, model.summary().sizes.sum()) == (0, 392)


def test_partial_fit_is_unavailable_for_median_centers():
    assert not hasattr(KMeans(metric="manhattan"), "partial_fit")
    with pytest.raises(ValueError, match="manhattan metric's centers are not means"):
        KMeans(metric="manhattan").partial_fit(X)


@pytest.mark.parametrize("first_row_count", [2, 100])
@pytest.mark.parametrize(
    ("batch", "message"),
    [([[1, 1, 1], [1, np.nan, 1]], "NaN, first at row 1, column 1"), ([[1, 1]], "expecting 3")],
)
def test_invalid_batch_leaves_the_state_unchanged(first_row_count, batch, message):
    model, expected = (KMeans(4, random_state=0).partial_fit(X[:first_row_count]) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(batch)
    assert get_result_bits(model.partial_fit(X)) == get_result_bits(expected.partial_fit(X))


def convert_to_unit_vectors(rows, metric):
    if metric == "haversine":
        latitudes, longitudes = np.radians(rows).T
        radii = np.cos(latitudes)
        rows = np.c_[radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
@pytest.mark.parametrize("size", [7, 9000])
def test_spherical_center_is_the_mean_direction(tmp_path, metric, dtype, first_method, size):
    rng = np.random.default_rng(0)
    batches = [
        (rng.uniform(-50, 50, (size, 2)) + shift).astype(dtype) for shift in np.eye(3, 2) * 30
    ]
    weights = rng.random((3, size)) * [[1], [40], [9]]
    model = KMeans(1, metric=metric, random_state=0)
    getattr(model, first_method)(batches[0], sample_weight=weights[0])
    for batch, batch_weights in zip(batches[1:], weights[1:], strict=True):
        model.save(tmp_path / "model")
        model = ckmeans.load(tmp_path / "model").partial_fit(batch, sample_weight=batch_weights)
    total = weights.ravel() @ convert_to_unit_vectors(np.vstack(batches).astype(float), metric)
    actual = convert_to_unit_vectors(model.cluster_centers_, metric)[0]
    np.testing.assert_allclose(actual, total / np.linalg.norm(total), atol=2e-6)
    assert model.summary().sizes[0] == pytest.approx(weights.sum())


def test_opposite_and_zero_rows_leave_a_unit_center():
    model = KMeans(1, metric="cosine").partial_fit([[2, 0]]).partial_fit([[-3, 0], [0, 0]])
    assert (model.cluster_centers_.tolist(), model.summary().sizes[0]) == ([[1, 0]], 3)
    assert model.partial_fit([[0, 5]]).cluster_centers_.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "metric", ["euclidean", "haversine", Metric(lambda a, b: abs(a - b).sum())]
)
@pytest.mark.parametrize("size", [5, 100])
def test_center_seeded_on_an_outlier_is_reassigned(metric, size):
    rng = np.random.default_rng(0)
    corners = np.array([[0, 0], [0, 8], [8, 0], [8, 8]])
    rows = corners[np.arange(3000) % 4] + rng.normal(0, 0.3, (3000, 2))
    rows[2] = 40
    model = fit_batches(KMeans(4, metric=metric, random_state=0), rows, size)
    distances = np.linalg.norm(corners[:, None] - model.cluster_centers_, axis=2)
    assert distances.min(axis=1).max() < 1


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_first_batch_of_n_clusters_rows_leaves_no_cluster_nearly_empty(form):
    rows = np.random.default_rng(0).normal(size=(6400, 96))
    summary = fit_batches(KMeans(64, random_state=0), form(rows), 64).summary()
    assert summary.sizes.min() > 10
    assert summary.sizes.sum() == pytest.approx(len(rows))
    np.testing.assert_allclose(summary.sizes @ summary.centers, rows.sum(axis=0), atol=1e-9)


def test_small_distant_cluster_is_not_reassigned():
    rng = np.random.default_rng(0)
    model = KMeans(2, random_state=0).fit(np.vstack([rng.normal(size=(50, 2)), [[300, 0]] * 3]))
    fit_batches(model, rng.normal(size=(20_000, 2)), 500)
    assert [300, 0] in model.cluster_centers_.tolist()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_row_beyond_float32_is_refused_by_a_float32_model(form):
    model = KMeans(2, random_state=0).partial_fit(np.float32([[0, 0], [1, 1]]))
    expected, batch = model.cluster_centers_.copy(), form(np.array([[0, 0], [0, -1e60]]))
    with pytest.raises(ValueError, match=r"-1e\+60 at row 1, column 1.*float32"):
        model.partial_fit(batch)
    model.partial_fit(batch, sample_weight=[1, 0])
    np.testing.assert_array_equal(model.cluster_centers_, expected)


def test_weights_of_very_different_magnitudes_leave_finite_centers():
    model = KMeans(1).partial_fit([[1.0]], sample_weight=[1e200])
    model.partial_fit([[5.0]], sample_weight=[1e-200])
    assert (model.cluster_centers_[0, 0], model.summary().sizes[0]) == (1, 1e200)


def test_buffering_copies_each_row_a_logarithmic_number_of_times(monkeypatch):
    copied_row_counts, vstack = [], np.vstack
    monkeypatch.setattr(
        np, "vstack", lambda parts: copied_row_counts.append(sum(map(len, parts))) or vstack(parts)
    )
    model = fit_batches(KMeans(6, trim=0.01), X[:599], 1)
    assert 599 < sum(copied_row_counts) < 599 * 10
    monkeypatch.undo()
    expected = KMeans(6, trim=0.01, random_state=0).fit(X, sample_weight=np.ones(600))
    model.set_params(random_state=0).partial_fit(X[599:])
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
