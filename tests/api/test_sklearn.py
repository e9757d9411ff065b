"""The estimator works wherever scikit-learn's does."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers.problems import compute_squared_distances, get_result_bits, make_blobs
from sklearn import base, cluster
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import ckmeans
from ckmeans import BisectingKMeans, KMeans, MiniBatchKMeans

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")
X, TRUE_LABELS = make_blobs(200, 3, 4)


@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(),
        KMeans(metric="manhattan"),
        KMeans(outlier_std=4),
        MiniBatchKMeans(),
        BisectingKMeans(),
    ],
    ids=repr,
)
def test_check_estimator_passes(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # Random seeding cannot treat weights and repeats alike. scikit-learn's KMeans fails these too.
    assert not {name: e for name, e in failed.items() if "sample_weight_equivalence" not in name}
    assert len(results) > 40


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_outside_check_estimator_pass(check):
    getattr(estimator_checks, check)("KMeans", KMeans(3))


def test_grid_search_over_a_pipeline_selects_the_true_k():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0)).set_output(
        transform="pandas"
    )
    # `score` favors the largest k on any data, so the search compares with the true labels.
    grid = {"kmeans__n_clusters": [2, 4, 8]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(X, TRUE_LABELS)
    assert (search.best_params_, search.best_score_) == ({"kmeans__n_clusters": 4}, 1)
    frame = search.transform(X)
    assert isinstance(frame, pd.DataFrame)
    assert list(frame.columns) == ["kmeans0", "kmeans1", "kmeans2", "kmeans3"]


def test_grid_search_scores_are_the_negative_inertia_of_held_out_rows():
    ks, splits = [2, 4], [(np.arange(150), np.arange(150, 200))]
    search = GridSearchCV(KMeans(random_state=0), {"n_clusters": ks}, cv=splits).fit(X)
    for k, score in zip(ks, search.cv_results_["mean_test_score"], strict=True):
        centers = KMeans(k, random_state=0).fit(X[:150]).cluster_centers_
        inertia = compute_squared_distances(X[150:], centers).min(axis=1).sum()
        assert score == pytest.approx(-inertia)
    assert search.best_params_ == {"n_clusters": 4}


@pytest.mark.parametrize("alias", [None, "importance"])
def test_weights_are_routed(alias):
    weights, model = (TRUE_LABELS == 0).astype(float), KMeans(1)
    with sklearn.config_context(enable_metadata_routing=True):
        model = model.set_fit_request(sample_weight=alias) if alias else model
        pipeline = sklearn.clone(make_pipeline(model))
        pipeline.fit(X, **{alias or "sample_weight": weights})
    np.testing.assert_allclose(pipeline[0].cluster_centers_[0], X[TRUE_LABELS == 0].mean(axis=0))


@pytest.mark.parametrize("estimator_class", [KMeans, MiniBatchKMeans, BisectingKMeans])
def test_estimator_replaces_the_sklearn_class(estimator_class):
    name, model = estimator_class.__name__, estimator_class(4, random_state=0)
    assert getattr(cluster, name)().get_params().items() <= estimator_class().get_params().items()
    assert isinstance(model, base.BaseEstimator)
    assert len(set(cluster.Birch(n_clusters=model).fit_predict(X))) == 4
    assert "cluster_centers_" in model.fit(X)._repr_html_()
    assert type(pickle.loads(pickle.dumps(model))) is estimator_class


@pytest.mark.parametrize("name", ckmeans.__all__)
def test_public_name_has_source_code(name):
    assert name in inspect.getsource(getattr(ckmeans, name))


def test_k_means_returns_the_attributes_of_a_fit():
    model = KMeans(4, random_state=0, tol=0).fit(X)
    *result, n_iter = ckmeans.k_means(X, 4, random_state=0, tol=0, return_n_iter=True)
    np.testing.assert_equal(result, [model.cluster_centers_, model.labels_, model.inertia_])
    assert (n_iter, len(ckmeans.k_means(X, 4))) == (model.n_iter_, 3)


def test_pickle_keeps_the_fitted_attributes():
    model = KMeans(4).fit(X)
    assert get_result_bits(pickle.loads(pickle.dumps(model))) == get_result_bits(model)


@pytest.mark.parametrize(
    "statement",
    [
        "sys.modules.update(sklearn=None, threadpoolctl=None)",
        "from ckmeans._api.sklearn_protocol import skip_sklearn_import; skip_sklearn_import()",
    ],
    ids=["not_installed", "skipped"],
)
def test_estimators_work_without_sklearn(statement):
    code = f"""
import pickle, sys
{statement}
import ckmeans
X = [[0], [1], [5]]
ckmeans.silhouette_score(X, [0, 0, 1]), ckmeans.select_k(X).model.summary(X)
for name in "KMeans", "MiniBatchKMeans", "BisectingKMeans":
    model = getattr(ckmeans, name)().set_params(n_clusters=2)
    assert repr(model) == name + "(n_clusters=2)"
    model = pickle.loads(pickle.dumps(model.fit(X)))
    assert sorted(model.transform([[2]])[0]) == [1.5, 3]
assert not any(map(sys.modules.get, ["sklearn", "scipy", "pandas"]))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
