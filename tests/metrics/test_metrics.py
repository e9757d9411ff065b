"""The behavior that all metrics share."""

import pickle

import numpy as np
import pytest
from helpers.distances import EARTH_RADIUS, REFERENCE_DISTANCES, make_coordinates
from helpers.problems import get_result_bits

from ckmeans import KMeans

parametrize_metrics = pytest.mark.parametrize("metric", REFERENCE_DISTANCES)


@parametrize_metrics
@pytest.mark.parametrize("init", ["k-means++", "random", "farthest"])
def test_every_method_uses_the_metric(metric, init):
    X, weights = make_coordinates(120), np.random.default_rng(1).integers(4, size=120)
    model = KMeans(4, metric=metric, init=init, random_state=0).fit(X, sample_weight=weights)
    distances = REFERENCE_DISTANCES[metric](X, model.cluster_centers_)
    nearest, labels = distances.min(axis=1), distances.argmin(axis=1)
    costs = {
        "euclidean": nearest**2,
        "haversine": (2 * EARTH_RADIUS * np.sin(nearest / EARTH_RADIUS / 2)) ** 2,
    }
    sizes = np.bincount(labels, weights)
    rms_radii = np.sqrt(np.bincount(labels, weights * nearest**2) / sizes)

    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(X), labels)
    np.testing.assert_allclose(model.transform(X), distances, 1e-7, 1e-12)
    assert model.inertia_ == pytest.approx(costs.get(metric, nearest) @ weights)
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)
    np.testing.assert_allclose(model.summary().sizes, sizes)
    np.testing.assert_allclose(model.summary().spreads, rms_radii)
    np.testing.assert_allclose(model.outlier_score(X), nearest / rms_radii[labels], 1e-6)


@parametrize_metrics
def test_set_params_does_not_change_the_fitted_metric(metric):
    X = make_coordinates(60)
    model = pickle.loads(pickle.dumps(KMeans(3, metric=metric, random_state=0).fit(X)))
    expected = model.transform(X)
    np.testing.assert_array_equal(model.set_params(metric="cosine").transform(X), expected)


@parametrize_metrics
def test_empty_clusters_are_relocated_and_too_few_distinct_rows_warn(metric):
    X = make_coordinates(40)
    model = KMeans(4, metric=metric, init=np.tile(X[0], (4, 1)), max_iter=1).fit(X)
    assert len(set(model.labels_)) == 4
    with pytest.warns(UserWarning, match="only 3 distinct"):
        model = KMeans(5, metric=metric, random_state=0).fit(np.tile(X[:3], (9, 1)))
    assert np.isfinite(model.cluster_centers_).all()


@parametrize_metrics
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("options", [{}, {"trim": 0.1}, {"outlier_std": 3}])
def test_non_finite_value_is_reported_with_its_row_and_column(metric, value, options):
    X = make_coordinates(50)
    model = KMeans(2, metric=metric, random_state=0, **options).fit(X)
    X[17, 1] = value
    for method in (model.fit, model.predict, model.transform, model.score, model.outlier_score):
        for rows in (X, np.asfortranarray(X, np.float32)):
            with pytest.raises(ValueError, match="row 17, column 1"):
                method(rows)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine"])
@pytest.mark.parametrize("options", [{}, {"trim": 0.02, "outlier_std": 3}])
def test_result_is_bitwise_equal_at_any_thread_count(metric, options):
    X = make_coordinates(45_000)
    X.flags.writeable = False
    fits = [KMeans(3, metric=metric, random_state=0, n_threads=t, **options).fit(X) for t in (1, 3)]
    assert get_result_bits(fits[0]) == get_result_bits(fits[1])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_verbose_output_reports_inertia_in_input_units(metric, capsys):
    model = KMeans(3, metric=metric, effort="plain", verbose=1, random_state=0)
    model.fit(make_coordinates(50), sample_weight=np.full(50, 1000))
    printed_inertia = capsys.readouterr().err.split("inertia ")[1].split(",")[0]
    assert float(printed_inertia) == pytest.approx(model.inertia_)
