"""`trim`, `outlier_std` and `outlier_score`."""

import tracemalloc

import numpy as np
import pytest
from helpers.problems import is_same_partition, make_blobs, problems
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ckmeans import KMeans
from ckmeans._algorithms import outliers
from ckmeans._algorithms.outliers import find_upper_quantile
from ckmeans._core import reference

OUTLIERS = [[500, 500], [-400, 300], [350, -600], [-90, -80], [70, 60], [5e9, 0]]
parametrize_outlier_options = pytest.mark.parametrize(
    "options", [{"trim": 0.01}, {"outlier_std": 4}], ids=str
)


@parametrize_outlier_options
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("init", ["k-means++", "farthest", "random"])
def test_no_outlier_becomes_a_center(options, metric, init):
    X, true_labels = make_blobs(594, 2, 3)
    X = np.vstack([X, OUTLIERS])
    for seed in range(3):
        model = KMeans(3, metric=metric, init=init, random_state=seed, **options).fit(X)
        assert (model.labels_[594:] == -1).all()
        assert is_same_partition(model.labels_[:594], true_labels)
        assert model.predict([X[0], [9, 9]]).tolist() == [model.labels_[0], -1]


@parametrize_outlier_options
@pytest.mark.parametrize("form", ["cosine", "sparse", "haversine"])
def test_outliers_are_excluded_and_inliers_kept_under_spherical_metrics(options, form):
    groups = np.repeat([[1, 30.0], [30, 1], [20, 20]], 132, axis=0)
    X = groups + np.random.default_rng(0).uniform(-0.3, 0.3, groups.shape)
    X = np.vstack([X, [[-60, 0], [0, -70], [-50, -50], [-30, 60]]])
    model = KMeans(3, metric="cosine" if form == "sparse" else form, random_state=0, **options)
    X = sparse.csr_array(X) if form == "sparse" else X
    labels = model.fit_predict(X)
    assert (labels[396:] == -1).all()
    kept = np.flatnonzero(labels >= 0)
    # A cosine distance grows as the squared angle, so a few inliers have scores above 4.
    assert len(kept) >= (392 if form != "haversine" and "outlier_std" in options else 396)
    assert is_same_partition(labels[kept], groups[kept, 0])
    np.testing.assert_array_equal(model.predict(X), labels)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@given(problems(), st.sampled_from([0, 0.01, 0.3]), st.sampled_from([None, 1, 2, 3]))
def test_labels_and_inertia_are_exact_on_adversarial_rows(problem, trim, std):
    X, centers = problem
    k = max(1, len(centers) // 2)
    model = KMeans(k, trim=trim, outlier_std=std, effort="plain", random_state=0).fit(X)
    labels, is_kept = model.labels_, model.labels_ >= 0
    nearest = reference.assign_clusters(X, model.cluster_centers_)
    np.testing.assert_array_equal(labels[is_kept], nearest[is_kept])
    np.testing.assert_array_equal(model.predict(X), labels)
    assert len(set(labels[is_kept])) == min(k, len(np.unique(X, axis=0)))
    assert model.score(X, sample_weight=is_kept) == pytest.approx(-model.inertia_)
    if std is None:
        assert (~is_kept).sum() <= trim * len(X) + 1e-6


@pytest.mark.parametrize(("trim", "excluded_count"), [(0.29, 29), (0.005, 0), (0.5, 50)])
def test_trim_excludes_the_farthest_rows_and_centers_are_means_of_the_rest(trim, excluded_count):
    X = np.random.default_rng(0).standard_t(3, (100, 3))
    model = KMeans(4, trim=trim, tol=0, random_state=0).fit(X)
    distances, is_excluded = model.transform(X).min(axis=1), model.labels_ == -1
    assert set(np.flatnonzero(is_excluded)) == set(np.argsort(-distances)[:excluded_count])
    means = [X[model.labels_ == j].mean(axis=0) for j in range(4)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    assert model.inertia_ == pytest.approx((distances[~is_excluded] ** 2).sum())
    assert model.summary().sizes.sum() == 100 - excluded_count


def test_trim_is_a_fraction_of_the_total_weight():
    X, weights = [[0], [1], [2], [40], [50], [1e6]], [30, 30, 30, 6, 4, 0]
    for trim, expected in [(0.05, [0, 0, 0, 0, -1, -1]), (0.1, [0, 0, 0, -1, -1, -1])]:
        assert KMeans(1, trim=trim).fit_predict(X, sample_weight=weights).tolist() == expected


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
@pytest.mark.parametrize("distinct_count", [1, 3, 10**9])
def test_weighted_quantile_equals_quantile_of_repeated_values(fraction, distinct_count):
    rng = np.random.default_rng(0)
    values, counts = rng.integers(distinct_count, size=30_000) / 7, rng.integers(1, 4, 30_000)
    expected = find_upper_quantile(values.repeat(counts), None, fraction)
    assert find_upper_quantile(values, counts / 4, fraction) == expected


def test_outlier_std_is_a_threshold_on_the_score():
    X = np.random.default_rng(0).standard_t(3, (500, 2))
    model = KMeans(3, outlier_std=3, tol=0, random_state=0).fit(X)
    scores = model.outlier_score(X)
    np.testing.assert_array_equal(model.labels_ == -1, scores > 3)
    for j in range(3):
        assert np.mean(scores[model.labels_ == j] ** 2) == pytest.approx(1)
        np.testing.assert_allclose(model.cluster_centers_[j], X[model.labels_ == j].mean(axis=0))


@pytest.mark.parametrize(("std", "fraction"), [(1, 0.32), (1.5, 0.14), (2, 0.05), (3, 0.003)])
def test_outlier_std_excludes_the_tail_fraction_of_a_normal_distribution(std, fraction):
    X = np.random.default_rng(0).normal(size=(20_000, 1))
    labels = KMeans(1, outlier_std=std, random_state=0).fit_predict(X)
    assert np.mean(labels == -1) == pytest.approx(fraction, rel=0.25)


@pytest.mark.parametrize("d", [2, 30])
def test_high_variance_cluster_is_not_excluded(d):
    rng = np.random.default_rng(0)
    true_labels = np.repeat(np.arange(12), [200] * 11 + [150])
    centers = np.outer([*range(11), 40], np.full(d, 20))
    X = (
        centers[true_labels]
        + rng.normal(size=(len(true_labels), d)) * np.where(true_labels == 11, 10, 1)[:, None]
    )
    X = np.vstack([X, rng.normal(size=(10, d)) * 1e5])
    labels = KMeans(12, outlier_std=4, random_state=0).fit_predict(X)
    assert is_same_partition(labels, [*true_labels, *[-1] * 10])


@pytest.mark.filterwarnings("error")
def test_rows_near_the_float32_limits_are_excluded():
    X = make_blobs(300, 1, 3)[0].astype(np.float32)
    X[[5, 7], 0] = 3e38, -3e38
    assert (KMeans(3, outlier_std=4, random_state=0).fit_predict(X)[[5, 7]] == -1).all()


def test_single_outlier_among_few_rows_is_excluded():
    X = [[1.0], [1.2], [0.9], [5.0], [5.3], [4.8], [510]]
    labels = KMeans(2, outlier_std=3, random_state=0).fit_predict(X)
    assert labels[-1] == -1
    assert is_same_partition(labels[:6], [0, 0, 0, 1, 1, 1])


@parametrize_outlier_options
def test_search_escapes_a_local_minimum_despite_outliers(options):
    X, true_labels = make_blobs(594, 2, 6)
    X, init = np.vstack([X, OUTLIERS]), X[true_labels == 0][:6]
    labels = KMeans(6, init=init, effort="standard", random_state=0, **options).fit_predict(X)
    assert is_same_partition(labels, [*true_labels, *[-1] * 6])


def test_outlier_score_is_zero_or_infinite_at_zero_radius():
    model = KMeans(2, random_state=0).fit([[0], [0], [10], [12]])
    assert model.outlier_score([[0], [1], [11], [14]]).tolist() == [0, np.inf, 0, 3]


@pytest.mark.parametrize(
    "options",
    [{"trim": t} for t in (-0.1, 1, 5, np.nan, "0.1", 0.9)]
    + [{"outlier_std": s} for s in (0, -3, np.nan, "3")],
    ids=str,
)
def test_invalid_outlier_options_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KMeans(3, **options).fit(np.eye(10))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_score_counts_an_excluded_row_at_its_threshold(metric):
    X = make_blobs(200, 2, 2)[0] + 20
    model = KMeans(2, metric=metric, trim=0.05, random_state=0).fit(X)
    is_kept = model.labels_ >= 0
    farthest_kept_row = X[is_kept][[model.transform(X[is_kept]).min(axis=1).argmax()]]
    shifted = X * [1, -1]
    assert (model.predict(shifted) == -1).all()
    assert model.score(shifted) == pytest.approx(len(X) * model.score(farthest_kept_row))
    assert model.score(shifted) < model.score(X) < -model.inertia_


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{"trim": 0.2}, {"trim": 0.6, "outlier_std": 1}], ids=str)
def test_haversine_keeps_rows_that_are_at_their_center(options, seed):
    X = np.random.default_rng(seed).uniform(-60, 60, (10, 2)).round(4).repeat(20, axis=0)
    model = KMeans(10, metric="haversine", random_state=0, **options).fit(X)
    assert model.summary().sizes.tolist() == [20] * 10
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@parametrize_outlier_options
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_empty_sparse_columns_do_not_change_the_result(options, metric, monkeypatch):
    dense = make_blobs(300, 6, 3)[0] * (np.arange(300) % 50 > 0)[:, None]
    narrow = sparse.csr_array(dense)
    wide = sparse.csr_array((narrow.data, narrow.indices * 999, narrow.indptr), (300, 6000))
    expected = KMeans(3, metric=metric, random_state=0, **options).fit(narrow)
    reference_widths, sample_references = [], outliers._sample_references
    monkeypatch.setattr(
        outliers,
        "_sample_references",
        lambda rows, *arguments: (
            reference_widths.append(rows.n_features) or sample_references(rows, *arguments)
        ),
    )
    model = KMeans(3, metric=metric, random_state=0, **options).fit(wide)
    assert reference_widths == [6]
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.predict(wide), model.labels_)
    np.testing.assert_allclose(model.cluster_centers_[:, :5994:999], expected.cluster_centers_)


@pytest.mark.parametrize("options", [{}, {"trim": 0.05}, {"trim": 0.05, "effort": "thorough"}])
def test_weighted_fit_of_one_column_meets_the_memory_bound_for_each_row(options):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((400_000, 1), np.float32), rng.random(400_000)
    tracemalloc.start()
    KMeans(3, max_iter=2, random_state=0, **options).fit(X, sample_weight=weights)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2 * X.nbytes + 64 * len(X) + 2**20
