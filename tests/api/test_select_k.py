"""`select_k`."""

import numpy as np
import pandas as pd
import pytest
from helpers.problems import assert_valid_fit, get_result_bits, is_same_partition, make_blobs
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import load_iris

from ckmeans import select_k, silhouette_score


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "manhattan"}, {"metric": "haversine"}, {"n_init": 2}, {"effort": "plain"}],
    ids=str,
)
def test_true_k_is_selected_with_its_model_and_scores(options):
    X, true_labels = make_blobs(600, 2, 7)
    selection = select_k(X, range(1, 12), random_state=0, **options)
    model = selection.model
    assert (selection.k, model.n_clusters, selection.note) == (7, 7, None)
    assert is_same_partition(model.labels_, true_labels)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert selection.ks.tolist() == list(range(1, 12))
    assert (np.diff(selection.inertias) < 0).all()
    assert selection.inertias[6] == model.inertia_
    assert np.isnan(selection.silhouettes[0])
    score = silhouette_score(X, model.labels_, metric=model.metric)
    assert selection.silhouettes[6] == pytest.approx(score)
    assert repr(selection).splitlines()[7].endswith("best")


def test_sampled_search_returns_a_model_of_all_rows():
    X, true_labels = make_blobs(25_000, 3, 5)
    selection, parallel_selection = (
        select_k(X, [8, 2, 5, 4], random_state=0, n_threads=t) for t in (1, 3)
    )
    assert selection.ks.tolist() == [2, 4, 5, 8]
    assert is_same_partition(selection.model.labels_, true_labels)
    assert_valid_fit(selection.model, X)
    assert 0.8 < selection.inertias[3] / selection.model.inertia_ < 1
    assert get_result_bits(selection.model) == get_result_bits(parallel_selection.model)


def test_rare_rows_outside_the_sample_get_clusters():
    X = np.zeros((200_000, 1))
    X[[5, 77]] = [[3], [9]]
    selection = select_k(X, range(2, 6), random_state=0)
    assert (selection.ks.tolist(), selection.inertias[-1]) == ([2, 3], 0)


def test_excluded_outliers_do_not_change_k():
    X = np.vstack([make_blobs(400, 2, 4)[0], [[900, 0], [0, -700]]])
    selection = select_k(X, range(2, 8), outlier_std=4, random_state=0)
    assert (selection.k, *selection.model.labels_[400:]) == (4, -1, -1)


def test_sparse_cosine_rows_and_frames_are_accepted():
    rng = np.random.default_rng(0)
    X = np.repeat(np.eye(4), 30, axis=0).repeat(5, axis=1) * rng.random((120, 20))
    X[0] = 0
    assert select_k(sparse.csr_array(X), range(2, 8), metric="cosine", random_state=0).k == 4
    frame = pd.DataFrame(make_blobs(60, 2, 3)[0], columns=["a", "b"])
    assert select_k(frame, random_state=0).model.feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize(("ks", "edge"), [(range(2, 7), "upper"), (range(6, 9), "lower")])
def test_note_reports_k_at_the_edge_of_the_range(ks, edge):
    selection = select_k(make_blobs(300, 4, 6)[0], ks, random_state=0)
    assert selection.k == 6
    assert f"{edge} edge" in selection.note


def test_two_clusters_give_no_note():
    assert select_k(make_blobs(100, 2, 2)[0], random_state=0).note is None


@pytest.mark.parametrize("d", [1, 2, 10])
@pytest.mark.parametrize("distribution", ["uniform", "normal", "lognormal", "poisson"])
def test_one_group_has_no_structure(d, distribution):
    X = getattr(np.random.default_rng(0), distribution)(size=(150, d)) * np.arange(1, d + 1)
    selection = select_k(X, random_state=0)
    assert not selection.has_structure
    assert "no clear clusters" in selection.note


@pytest.mark.parametrize("k", [2, 3, 5])
def test_a_ring_has_no_structure(k):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 2000)
    X = np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.05, (2000, 2))
    assert not select_k(X, [k], random_state=0).has_structure


def make_grid(k, rows_per_cluster, d=2):
    """Return unit Gaussians that are 10 apart in the first two columns."""
    centers = np.zeros((k, d))
    centers[:, :2] = 10 * np.column_stack(np.divmod(np.arange(k), int(k**0.5)))[:, :d]
    noise = np.random.default_rng(0).normal(size=(k * rows_per_cluster, d))
    return centers.repeat(rows_per_cluster, axis=0) + noise


@pytest.mark.parametrize(("k", "rows_per_cluster"), [(4, 5), (4, 15), (49, 20)])
def test_default_range_finds_k_and_its_structure(k, rows_per_cluster):
    selection = select_k(make_grid(k, rows_per_cluster), random_state=0)
    assert (selection.k, selection.has_structure, selection.criterion) == (
        k,
        True,
        "calinski_harabasz",
    )
    assert selection.ks[selection.scores.argmax()] == k < selection.ks[-1]


@pytest.mark.parametrize(
    ("criterion", "score_function"),
    [
        ("calinski_harabasz", metrics.calinski_harabasz_score),
        ("silhouette", metrics.silhouette_score),
        ("davies_bouldin", metrics.davies_bouldin_score),
    ],
)
def test_weighted_score_is_that_of_repeated_rows(criterion, score_function):
    X, weights = make_grid(6, 30), np.arange(180) % 4
    selection = select_k(
        X, range(2, 10), criterion=criterion, sample_weight=weights, random_state=0
    )
    assert (selection.k, selection.criterion) == (6, criterion)
    expected = score_function(X.repeat(weights, axis=0), selection.model.labels_.repeat(weights))
    assert selection.scores[4] == pytest.approx(expected)
    assert selection.inertias[4] == pytest.approx(-selection.model.score(X, sample_weight=weights))


@pytest.mark.parametrize("kind", ["one_column", "rounded", "noisy_columns"])
def test_silhouette_decides_where_calinski_harabasz_fails(kind):
    rng, k = np.random.default_rng(0), 12 if kind == "noisy_columns" else 3
    centers = 0.6 * rng.normal(size=(k, 150)) if k == 12 else np.array([[0], [10], [20]])
    X = centers.repeat(40, axis=0) + rng.normal(size=(40 * k, centers.shape[1]))
    selection = select_k(X.round() if kind == "rounded" else X, random_state=0)
    assert (selection.k, selection.has_structure) == (k, True)
    assert selection.ks[selection.scores.argmax()] == k
    assert kind == "rounded" or selection.note.startswith("The silhouette chose k")


@pytest.mark.parametrize("criterion", ["calinski_harabasz", "silhouette", "davies_bouldin"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_isolated_rows_are_excluded(criterion, metric):
    X = np.vstack([make_grid(4, 40), [[90, 0], [0, -7000], [1e6, 1e6]]])
    selection = select_k(X, range(2, 9), criterion=criterion, metric=metric, random_state=0)
    model = selection.model
    assert (selection.k, model.trim, *model.labels_[160:]) == (4, 3 / 163, -1, -1, -1)
    assert is_same_partition(model.labels_[:160], np.arange(160) // 40)
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    assert model.predict([[30, 0]]) >= 0  # far beyond its cluster, but nearer than any outlier
    assert selection.silhouettes[2] == pytest.approx(
        silhouette_score(X, model.labels_, metric=metric)
    )
    assert "3 isolated rows are excluded" in selection.note


def test_scattered_outliers_do_not_decide_k():
    X = np.vstack([make_grid(4, 500), np.random.default_rng(1).normal(0, 5000, (40, 2))])
    selection = select_k(X, range(2, 9), random_state=0)
    assert (selection.k, np.count_nonzero(selection.model.labels_ < 0)) == (4, 40)


def test_uneven_weights_are_not_taken_for_clusters():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 2)), rng.lognormal(8, 1, 200).round()
    assert not select_k(X, [10], sample_weight=weights, random_state=0).has_structure


def test_missing_cells_change_neither_k_nor_the_verdict():
    X, true_labels = make_blobs(300, 6, 4)
    X[np.random.default_rng(0).random(X.shape) < 0.15] = X[0] = np.nan
    selection = select_k(X, metric="nan_euclidean", random_state=0)
    labels = selection.model.labels_
    assert (selection.k, selection.note, labels[0]) == (4, None, -1)
    assert is_same_partition(labels[1:], true_labels[1:])
    score = silhouette_score(X, labels, metric="nan_euclidean")
    assert selection.silhouettes[2] == pytest.approx(score)


def test_a_small_distant_group_is_a_cluster():
    X = np.vstack([make_grid(4, 200), make_grid(1, 10) + 60])
    selection = select_k(X, range(2, 9), random_state=0)
    assert (selection.k, selection.model.labels_.min()) == (5, 0)


def test_close_scores_give_runner_ups():
    selection = select_k(load_iris().data, random_state=0)
    assert (selection.k, selection.runner_up_ks) == (3, (4, 2))
    assert "nearly as good at k = 4 or 2" in selection._repr_html_()


def test_ks_above_the_distinct_row_count_are_skipped():
    selection = select_k(np.repeat([[0], [1], [5]], 4, axis=0), range(2, 10**12), random_state=0)
    assert (selection.k, selection.ks.tolist(), selection.note) == (3, [2, 3], None)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(5), {"ks": []}, "ks must have"),
        (np.eye(5), {"ks": [1, 5]}, "below the number of rows, 5"),
        (np.eye(5), {"ks": 3}, "range or a list"),
        (np.eye(5), {"ks": [2.5]}, "integer"),
        (np.eye(5), {"n_clusters": 3}, "chooses n_clusters"),
        (np.eye(5), {"init": np.eye(5)}, "init must be 'k-means.*has type ndarray"),
        (np.eye(5), {"sample_size": 1}, "sample_size"),
        (np.eye(5), {"criterion": "elbow"}, "criterion must be one of"),
        (np.eye(5), {"sample_weight": [1, 2]}, "sample_weight"),
        (np.eye(2), {}, "at least 3 rows"),
        (np.ones((5, 2)), {}, "too few distinct rows"),
        ([[0], [1], [np.nan], [2]], {}, "row 2, column 0"),
    ],
)
def test_invalid_input_is_rejected(X, options, message):
    with pytest.raises(ValueError, match=message):
        select_k(X, **options)


@pytest.mark.parametrize("options", [{}, {"metric": "manhattan"}, {"trim": 0.01}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_scores_of_a_sampled_search_describe_the_returned_model(options, seed):
    X = make_blobs(60_000, 3, 3, seed=seed)[0]
    X[:3] += 1e4  # a uniform sample misses these rows
    selection = select_k(X, range(2, 6), sample_size=2000, random_state=seed, **options)
    model, index = selection.model, selection.k - 2
    assert selection.scores.argmax() == index
    assert selection.inertias[index] == model.inertia_
    assert (np.diff(selection.inertias) < 0).all()
    expected = silhouette_score(X[:2000], model.labels_[:2000], metric=model.metric)
    assert selection.silhouettes[index] == pytest.approx(expected, abs=0.01)
