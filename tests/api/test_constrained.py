"""`KMeansConstrained`."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from helpers.disk_arrays import SlicedArray
from helpers.problems import compute_squared_distances, get_result_bits, make_blobs
from sklearn.utils.estimator_checks import check_estimator

from ckmeans import KMeans, KMeansConstrained

X = np.random.default_rng(0).gamma(2, size=(600, 3))


def assert_optimal(model, costs, size_min, size_max):
    """The limits hold, and the offsets satisfy complementary slackness."""
    sizes, offsets = np.bincount(model.labels_, minlength=model.n_clusters), model.cluster_offsets_
    assert (sizes >= size_min).all()
    assert (sizes <= size_max).all()
    tolerance, own = 1e-9 * np.abs(offsets).max(), (np.arange(len(costs)), model.labels_)
    assert ((costs - offsets)[own] <= (costs - offsets).min(axis=1) + tolerance).all()
    assert (sizes == size_min)[offsets > tolerance].all()
    assert (sizes == size_max)[offsets < -tolerance].all()
    assert model.inertia_ == pytest.approx(costs[own].sum(), rel=1e-9)


@pytest.mark.parametrize("effort", ["plain", "quick", "standard", "thorough"])
@pytest.mark.parametrize(
    ("size_min", "size_max"),
    [(150, 150), (130, 600), (0, 160), ([0, 10, 300, 50], [9, 50, 400, 200])],
)
def test_labels_are_optimal_and_predicted_again(effort, size_min, size_max):
    model = KMeansConstrained(4, size_min, size_max, effort=effort, random_state=0).fit(X)
    assert_optimal(model, compute_squared_distances(X, model.cluster_centers_), size_min, size_max)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict(X, "init", "init"), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [(np.float32, 1e3, 1), (np.float64, 1e9, 1), (np.float64, 0, 1e-135), (np.float64, 0, 1e135)],
)
@pytest.mark.parametrize("max_iter", [1, 300])
def test_many_rows_are_optimal_at_any_scale_and_thread_count(dtype, offset, scale, max_iter):
    rows = ((np.random.default_rng(0).gamma(2, size=(9000, 2)) + offset) * scale).astype(dtype)
    first, second = (
        KMeansConstrained(5, 1800, max_iter=max_iter, random_state=0, n_threads=count).fit(rows)
        for count in (1, 3)
    )
    assert get_result_bits(first) == get_result_bits(second)
    assert first.cluster_centers_.dtype == dtype
    assert_optimal(first, compute_squared_distances(rows, first.cluster_centers_), 1800, 9000)


@pytest.mark.parametrize("weight", [None, 0.5])
def test_fit_through_nested_samples_is_optimal(weight):
    rows, size = np.random.default_rng(0).gamma(2, size=(60_000, 2)), 20_000 * (weight or 1)
    model = KMeansConstrained(3, size, size, random_state=0).fit(rows, sample_weight=weight)
    model.inertia_ /= weight or 1
    assert_optimal(model, compute_squared_distances(rows, model.cluster_centers_), 20_000, 20_000)


def test_centers_are_the_means_without_a_tolerance():
    model = KMeansConstrained(6, 100, 100, tol=0, random_state=0).fit(X)
    means = [X[model.labels_ == j].mean(axis=0) for j in range(6)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    assert model.n_iter_ < 300


def test_limits_that_do_not_bind_give_the_unconstrained_clusters():
    rows, _ = make_blobs(900, 4, 9)
    model = KMeansConstrained(9, 10, 500, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(KMeans(9, random_state=0).fit(rows).inertia_)
    assert not model.cluster_offsets_.any()


@pytest.mark.parametrize("seed", range(3))
def test_each_group_gets_the_limits_of_its_size(seed):
    sizes = [20, 200, 50, 10, 100, 70]
    groups = np.repeat(np.arange(6), sizes)
    rows = 30 * np.eye(6)[groups] + np.random.default_rng(0).normal(size=(450, 6))
    model = KMeansConstrained(6, sizes, sizes, random_state=seed).fit(rows)
    np.testing.assert_array_equal(model.labels_, groups)
    model.reorder_clusters("size")
    np.testing.assert_array_equal(model.predict(rows, "init", "init"), model.labels_)
    assert list(model.size_max) == sorted(sizes, reverse=True)


def test_identical_rows_are_divided():
    model = KMeansConstrained(7, 100, 100, random_state=0).fit(np.ones((700, 2)))
    assert np.bincount(model.labels_).tolist() == [100] * 7
    assert model.inertia_ == 0


def test_remote_row_costs_the_other_clusters_no_precision():
    rows = np.vstack([X[1:], [1e12, 0, 0]])
    model = KMeansConstrained(6, 100, 100, random_state=0).fit(rows)
    is_near = model.labels_ != model.labels_[-1]
    reduced = compute_squared_distances(rows, model.cluster_centers_) - model.cluster_offsets_
    reduced[:, model.labels_[-1]] = np.inf
    np.testing.assert_array_equal(reduced.argmin(axis=1)[is_near], model.labels_[is_near])


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_spherical_offsets_are_in_the_unit_of_the_inertia(metric):
    rows = 3 * X[:, :2]
    rows[:40] = 0  # under cosine they have no direction, but count toward the sizes
    model = KMeansConstrained(4, 150, 150, metric=metric, random_state=0).fit(rows)
    costs, radius = model.transform(rows), 6371.0088
    if metric == "haversine":
        costs = (2 * radius * np.sin(costs / radius / 2)) ** 2
    assert_optimal(model, costs, 150, 150)


@pytest.mark.parametrize("row_count", [40, 600, 9000])
def test_weight_limits_hold_to_within_the_heaviest_row(row_count):
    rng = np.random.default_rng(0)
    rows, weights = rng.gamma(2, size=(row_count, 2)), rng.uniform(-9, 90, row_count).clip(0)
    target = weights.sum() / 5
    model = KMeansConstrained(5, target, target, random_state=0).fit(rows, sample_weight=weights)
    sizes = np.bincount(model.labels_, weights)
    assert np.abs(sizes - target).max() < weights.max()
    np.testing.assert_allclose(model.summary().sizes, sizes)
    reduced = compute_squared_distances(rows, model.cluster_centers_) - model.cluster_offsets_
    np.testing.assert_allclose(
        reduced[np.arange(row_count), model.labels_], reduced.min(1), 0, 1e-9
    )


def test_other_storage_gives_the_same_labels(monkeypatch):
    monkeypatch.setattr("ckmeans._tuning.DISK_BLOCK_BYTES", 900)
    rows, model = (10 * X).astype(np.uint8), KMeansConstrained(4, 150, 150, random_state=0)
    expected = model.fit(rows.astype(float)).labels_
    np.testing.assert_array_equal(model.fit(SlicedArray(rows)).labels_, expected)
    lazy_labels = model.predict(da.from_array(rows, (250, 3)))
    np.testing.assert_array_equal(lazy_labels.compute(), model.predict(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"size_max": 100},
            "size_max=100 allows only 300 in all for 3 clusters, but X has 600 rows",
        ),
        ({"size_min": [1, 2, 598]}, "size_min needs 601 in all for 3 clusters, but X has only 600"),
        ({"size_min": [1, 9, 1], "size_max": 8}, "is 9 for cluster 1, above size_max, 8"),
        ({"size_min": [1, 2]}, "one for each of the 3 clusters"),
        ({"size_min": "many"}, "must be a number"),
        ({"size_min": -1}, "must not be negative"),
        ({"size_min": 0.2}, "whole numbers, but has 0.2"),
        ({"metric": "manhattan"}, "'manhattan' is not supported with size limits"),
        ({"metric": "nan_euclidean"}, "'nan_euclidean' is not supported with size limits"),
    ],
)
def test_invalid_parameters_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        KMeansConstrained(3, **options).fit(X)


def test_unsupported_input_is_explained():
    model = KMeansConstrained(3, size_max=200).fit(X)
    with pytest.raises(ValueError, match="a total weight of 1200"):
        model.fit(X, sample_weight=2)
    for method in (model.fit, model.predict):
        with pytest.raises(ValueError, match="sparse, which size limits"):
            method(scipy.sparse.csr_array(X))
        with pytest.raises(ValueError, match="NaN, first at row 599"):
            method(np.vstack([X[1:], [0, np.nan, 0]]))
    with pytest.raises(ValueError, match="Dask"):
        model.fit(da.from_array(X))


def test_estimator_checks_pass():
    results = check_estimator(KMeansConstrained(2, size_min=0), on_fail=None, on_skip=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert not {name for name in failed if "sample_weight_equivalence" not in name}
