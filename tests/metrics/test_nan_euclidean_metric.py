"""The nan_euclidean metric, and the masked kernels that it shares with k-prototypes."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers.disk_arrays import SMALL_BLOCK_BYTES, SlicedArray, create_memory_map
from helpers.problems import (
    get_result_bits,
    is_same_partition,
    make_blobs,
    make_row_block,
    problems,
)
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import ckmeans
from ckmeans._algorithms.lloyd.generic import reassign_labels
from ckmeans._data.masked_rows import MaskedCost
from ckmeans._metrics.masked import MaskedMetric


def remove_cells(X, fraction, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < fraction, np.nan, X)


def create_model(n_clusters=4, **options):
    return ckmeans.KMeans(n_clusters, metric="nan_euclidean", random_state=0, **options)


def compute_reference_costs(X, centers, numeric_count, gamma):
    """Return the costs with the bits of the reference loop, which adds in order."""
    costs = np.zeros((len(X), len(centers)))
    for j in range(X.shape[1]):
        differences = np.nan_to_num(X[:, j, None].astype(float) - centers[:, j].astype(float))
        costs += differences**2 if j < numeric_count else gamma * (differences != 0)
    return costs


def compute_means(X, labels, weights=1):
    """Return the centers that minimize the squared distances."""
    has_value = ~np.isnan(X)
    cell_weights = has_value * (weights / np.maximum(has_value.sum(axis=1), 1))[:, None]
    members = labels == np.arange(labels.max() + 1)[:, None]
    return members @ (np.nan_to_num(X) * cell_weights) / (members @ cell_weights)


COMPLETE, GROUPS = make_blobs(800, 8, 4)
X = remove_cells(COMPLETE, 0.2)
X[[3, 500]], GROUPS[[3, 500]] = np.nan, -1


@given(problem=problems(), categorical_count=st.sampled_from([0, 0, 1, 3]))
def test_masked_kernels_equal_the_reference_loop(instruction_set, problem, categorical_count):
    rng, (rows, centers) = np.random.default_rng(0), problem
    rows, d = rows[:600], rows.shape[1]
    gamma = float(np.median(compute_reference_costs(rows, centers[:1], d, 0))) / d
    codes = rng.integers(3, size=(len(rows), categorical_count)) * 8_000_000
    rows = np.hstack([rows, codes], dtype=float if categorical_count else rows.dtype)
    centers, rows = rows[: len(centers)], remove_cells(rows, 0.3)
    metric, margins = MaskedMetric(), np.empty(len(rows))
    metric.cost = MaskedCost((2**24,) * categorical_count, gamma if categorical_count else 0)
    block = make_row_block(rows, n_threads=2)
    labels = metric.assign_labels(block, centers, margins)
    for _ in range(2):
        expected = compute_reference_costs(rows, centers, d, gamma)
        np.testing.assert_array_equal(labels, expected.argmin(axis=1))
        np.testing.assert_array_equal(metric.compute_costs(block, centers, labels), expected.min(1))
        previous_centers, centers = centers, centers.copy()
        centers[:, :d] += (centers[::-1, :d] - centers[:, :d]) / 100
        centers[0, d:] = 0
        labels = reassign_labels(block, metric, centers, previous_centers, labels, margins)
    distances = metric.cost.prepare_centers(block, previous_centers).compute_distances()
    np.testing.assert_array_equal(distances, np.sqrt(expected))


@pytest.mark.parametrize("effort", ["plain", "quick", "standard", "thorough"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fit_minimizes_the_distance_of_scikit_learn(effort, is_weighted):
    rows = remove_cells(np.random.default_rng(1).normal(size=(9000, 5)), 0.4)
    weights = np.arange(9000) % 3 * 0.7 if is_weighted else np.ones(9000)
    model = create_model(effort=effort, tol=0).fit(rows, sample_weight=weights)
    distances = metrics.nan_euclidean_distances(rows, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(rows), distances, atol=1e-6)
    is_empty = np.isnan(rows).all(axis=1)
    np.testing.assert_array_equal(model.labels_, np.where(is_empty, -1, distances.argmin(axis=1)))
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    np.testing.assert_allclose(model.cluster_centers_, compute_means(rows, model.labels_, weights))
    assert model.inertia_ == pytest.approx(np.nansum(weights * distances.min(axis=1) ** 2))
    assert model.score(rows, sample_weight=weights) == pytest.approx(-model.inertia_)
    assert model.summary().sizes.sum() == pytest.approx(weights[~is_empty].sum())


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [(np.float32, 1e3, 1), (np.float64, 1e9, 1), (np.float64, 0, 1e-135), (np.float64, 0, 1e135)],
)
@pytest.mark.parametrize("init", ["k-means++", "random", "farthest"])
def test_groups_are_found_at_any_scale(dtype, offset, scale, init):
    model = create_model(init=init).fit(((X + offset) * scale).astype(dtype))
    assert is_same_partition(model.labels_, GROUPS)
    assert model.cluster_centers_.dtype == dtype


def test_threads_do_not_change_the_result():
    rows = remove_cells(np.random.default_rng(0).normal(size=(30_000, 6)), 0.2)
    first, second = (create_model(n_threads=count, max_iter=9).fit(rows) for count in (1, 3))
    assert get_result_bits(first) == get_result_bits(second)


def test_cluster_without_a_value_gets_the_mean_of_the_column():
    model = create_model(3).fit([[0, 5], [0, 5], [50, 9], [50, 9], [99, np.nan]])
    assert sorted(model.cluster_centers_.tolist()) == [[0, 5], [50, 9], [99, 7]]


def test_row_without_a_value_is_in_no_cluster():
    model = create_model(outlier_std=5).fit(np.vstack([X, np.full(8, 99)]))
    assert np.flatnonzero(model.labels_ < 0).tolist() == [3, 500, 800]
    assert model.partial_fit(X[:5]).labels_[3] == model.build_index().predict(X[:5])[3] == -1
    distances, indices = model.find_nearest_centers(X[2:4], 2)
    assert indices.tolist() == [model.transform(X[2:3])[0].argsort()[:2].tolist(), [-1, -1]]
    assert np.isnan(distances[1]).all()
    assert np.isnan(model.outlier_score(X[2:4])).tolist() == [0, 1]


@pytest.mark.parametrize("storage", ["memory_map", "sliced", "dask"])
@pytest.mark.parametrize("has_init", [False, True])
def test_rows_in_blocks_give_the_same_model(storage, has_init, tmp_path, monkeypatch):
    monkeypatch.setattr("ckmeans._tuning.DISK_BLOCK_BYTES", SMALL_BLOCK_BYTES)
    rows = {
        "memory_map": lambda: create_memory_map(tmp_path / "X.npy", X),
        "sliced": lambda: SlicedArray(X),
        "dask": lambda: da.from_array(X, (300, 8)),
    }[storage]()
    init = COMPLETE[:4] if has_init else "k-means++"
    model, expected = create_model(init=init).fit(rows), create_model(init=init).fit(X)
    model.reorder_clusters(expected)
    np.testing.assert_array_equal(np.asarray(model.labels_), expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    np.testing.assert_allclose(model.summary().sizes, expected.summary().sizes)
    centers = [fitted.partial_fit(X[:99] + 0.1).cluster_centers_ for fitted in (model, expected)]
    np.testing.assert_allclose(*centers, atol=1e-12)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_partial_fit_keeps_the_mean_of_each_column(method, tmp_path):
    model = getattr(create_model(), method)(X[:200])
    model.save(tmp_path / "model")
    model = ckmeans.load(tmp_path / "model")
    for batch in np.array_split(X[200:], 7):
        model.partial_fit(batch)
    labels = model.predict(X)
    assert is_same_partition(labels, GROUPS)
    np.testing.assert_allclose(model.cluster_centers_, compute_means(X, labels), atol=1e-12)
    assert model.summary().sizes.sum() == 798


def test_partial_fit_accepts_a_column_that_starts_later():
    first = X[:400].copy()
    first[:, 0] = np.nan
    model = create_model().partial_fit(first).partial_fit(X[400:] + np.eye(8)[0] * 50)
    np.testing.assert_array_less(49, model.cluster_centers_[:, 0])


def test_silhouette_is_that_of_scikit_learn():
    rows, labels = np.column_stack([X, COMPLETE[:, 0]])[GROUPS >= 0], GROUPS[GROUPS >= 0]
    expected = metrics.silhouette_samples(
        metrics.nan_euclidean_distances(rows), labels, metric="precomputed"
    )
    actual = ckmeans.silhouette_samples(rows, labels, metric="nan_euclidean")
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_silhouette_is_defined_without_common_columns():
    rows = [[0, np.nan], [np.nan, 0], [9, np.nan], [np.nan, 9]]
    assert ckmeans.silhouette_score(rows, [0, 0, 1, 1], metric="nan_euclidean") == 1


def test_select_k_finds_the_groups():
    selection = ckmeans.select_k(X, range(2, 8), metric="nan_euclidean", random_state=0)
    assert selection.k == 4


@pytest.mark.parametrize("container", [pd.DataFrame, np.array, da.from_array])
def test_column_without_a_value_is_named(container):
    rows = container(np.where(np.arange(8) == 2, np.nan, X))
    if is_frame := container is pd.DataFrame:
        rows.columns = list("abcdefgh")
    with pytest.raises(ValueError, match=f"no value in column {"'c'" if is_frame else 2}"):
        create_model().fit(rows)


def test_other_invalid_values_are_located():
    rows = X.copy()
    rows[7, 1] = np.inf
    with pytest.raises(ValueError, match="infinity, first at row 7, column 1"):
        create_model().fit(rows)
    rows[7, 1] = 1e200
    with pytest.raises(ValueError, match=r"1e\+200 at row 7"):
        create_model().fit(rows)
    with pytest.raises(ValueError, match="init contains NaN"):
        create_model(init=X[:4]).fit(X)
    with pytest.raises(ValueError, match=r"contains NaN.*nan_euclidean"):
        ckmeans.KMeans(2).fit(X)
