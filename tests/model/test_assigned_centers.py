"""The statistics of a fit follow assignments to `cluster_centers_`, or are refused."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ckmeans
from ckmeans import KMeans

RNG = np.random.default_rng(0)
X = np.vstack([RNG.normal(mean, std, (n, 2)) for mean, std, n in [(5, 0.1, 50), (20, 3, 300)]])
X = np.vstack([X, RNG.normal([-20, 40], 1, (100, 2))])
ORDER = np.array([2, 0, 1])


def assign_centers(model):
    model.cluster_centers_ = model.cluster_centers_[ORDER]
    return model


def assign_list(model):
    model.cluster_centers_ = model.cluster_centers_[ORDER].tolist()
    return model


def edit_in_place(model):
    model.cluster_centers_[:] = model.cluster_centers_[ORDER]
    return model


def edit_unpickled_model(model):
    return edit_in_place(pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@pytest.mark.parametrize(
    "permute", [assign_centers, assign_list, edit_in_place, edit_unpickled_model]
)
def test_permuted_centers_keep_their_statistics(tmp_path, permute, metric):
    expected, model = (KMeans(3, metric=metric, outlier_std=2, random_state=0).fit(X) for _ in "ab")
    model = permute(model)
    model.save(tmp_path / "model")
    new_labels = np.append(ORDER.argsort(), -1)
    for actual in (model, ckmeans.load(tmp_path / "model")):
        np.testing.assert_array_equal(actual.predict(X), new_labels[expected.labels_])
        np.testing.assert_array_equal(actual.outlier_score(X), expected.outlier_score(X))
        np.testing.assert_array_equal(actual.summary().sizes, expected.summary().sizes[ORDER])
        assert actual.score(X) == pytest.approx(expected.score(X))
    model, expected = model.partial_fit(X[::9]), expected.partial_fit(X[::9])
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_[ORDER])


def test_subset_of_centers_cast_to_float32_keeps_its_statistics():
    model = KMeans(3, random_state=0).fit(X)
    expected = model.summary().spreads[:0:-1]
    model.cluster_centers_ = model.cluster_centers_[:0:-1].astype(np.float32)
    np.testing.assert_array_equal(model.summary().spreads, expected)


@pytest.mark.parametrize("options", [{"trim": 0.1}, {"outlier_std": 3}], ids=str)
@pytest.mark.parametrize("method", ["predict", "score", "partial_fit"])
def test_thresholds_refuse_an_edited_center(options, method):
    model = KMeans(3, random_state=0, **options).fit(X)
    model.cluster_centers_[1] += 1
    with pytest.raises(ValueError, match="Row 1 of cluster_centers_ was not produced by a fit"):
        getattr(model, method)(X)
    assert model.transform(model.cluster_centers_)[1, 1] == 0


def test_edited_center_has_no_radius_even_after_saving(tmp_path):
    edited, unfitted = KMeans(3, random_state=0).fit(X), KMeans(3)
    edited.cluster_centers_[0] += 1
    unfitted.cluster_centers_ = edited.cluster_centers_
    edited.save(tmp_path / "model")
    for model in (edited, unfitted, ckmeans.load(tmp_path / "model")):
        assert model.predict(model.cluster_centers_).tolist() == [0, 1, 2]
        with pytest.raises(ValueError, match=r"Row 0 of cluster_centers_.* outlier_score needs"):
            model.outlier_score(X)
        with pytest.raises(ValueError, match=r"Row 0 of cluster_centers_.* summary needs"):
            model.summary()


def test_partial_fit_gives_an_edited_center_no_previous_weight():
    model = KMeans(2, random_state=0).fit([[0], [0], [10], [10]])
    model.cluster_centers_ = [[0], [50]]
    assert model.partial_fit([[3], [60]]).cluster_centers_.tolist() == [[1], [60]]


@pytest.mark.parametrize("scale", [1e-200, 0.1, 10, 1e200])
def test_cosine_normalizes_assigned_centers(scale):
    model = KMeans(2, metric="cosine", random_state=0).fit([[1, 0], [0, 1]])
    model.cluster_centers_ = np.array([[scale, 0], [0, 1]])
    assert model.predict([[1, 0.9], [0.9, 1]]).tolist() == [0, 1]
    np.testing.assert_allclose(model.transform([[1, 0]]), [[0, 1]], atol=1e-15)
    model.cluster_centers_[0] = 0
    with pytest.raises(ValueError, match="cluster_centers_ is all zeros at row 0"):
        model.predict([[1, 0]])


@pytest.mark.parametrize("method", ["predict", "transform", "score", "partial_fit"])
@pytest.mark.parametrize(
    ("centers", "message"),
    [
        (np.array([[0, 0], [1, np.nan]]), "contains NaN, first at row 1, column 1"),
        (np.float32([[0, 0], [-np.inf, 1]]), "contains infinity, first at row 1, column 0"),
        (np.zeros(2), r"must have shape \(n_clusters, n_features\)"),
        (np.zeros((0, 2)), r"must have shape \(n_clusters, n_features\)"),
        ([["a", "b"]], "must hold numbers"),
    ],
)
def test_invalid_centers_are_rejected_by_attribute_name(method, centers, message):
    model = KMeans(2, random_state=0).fit(X)
    model.cluster_centers_ = centers
    with pytest.raises(ValueError, match=f"cluster_centers_ {message}"):
        getattr(model, method)(X)


@pytest.mark.parametrize("names", [["longitude", "latitude"], ["StartLng", "b"], ["a", "GPS_LAT"]])
@pytest.mark.parametrize(
    "call",
    [
        lambda frame: KMeans(2, metric="haversine").fit(frame),
        lambda frame: KMeans(2, metric="haversine").partial_fit(frame),
        lambda frame: KMeans(2, metric="haversine").fit(X).predict(frame),
        lambda frame: ckmeans.select_k(frame, [2], metric="haversine"),
        lambda frame: ckmeans.silhouette_score(frame, np.arange(450) % 2, metric="haversine"),
    ],
)
def test_haversine_refuses_longitude_before_latitude(names, call):
    with pytest.raises(ValueError, match="takes latitude, then longitude, but the columns"):
        call(pd.DataFrame(X, columns=names))


@pytest.mark.parametrize(
    "names", [["lat", "long"], ["belongs", "translation"], ["lat_long_0", "b"]]
)
def test_haversine_accepts_other_column_names(names):
    model = KMeans(2, metric="haversine").fit(pd.DataFrame(X, columns=names))
    assert model.feature_names_in_.tolist() == names


def test_init_frame_with_reordered_columns_is_refused():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="init has the columns of X in another order"):
        KMeans(2, init=frame[["b", "a"]][:2]).fit(frame)
