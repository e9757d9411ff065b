"""float16, bfloat16, int8 and uint8 input, through the public interface."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.narrow_rows import NARROW_DTYPES, convert_to_floats, make_narrow_rows
from helpers.problems import assert_valid_fit, get_result_bits

import ckmeans
from ckmeans import KMeans, _tuning


@pytest.fixture(params=NARROW_DTYPES)
def X(request, monkeypatch):
    """Rows that are read in place, although they are few."""
    monkeypatch.setattr(_tuning, "MAX_CONVERTED_BYTES", 0)
    return make_narrow_rows(3000, 37, request.param, np.random.default_rng(0))


@pytest.mark.parametrize("effort", ["plain", "quick", "standard", "thorough"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fit_is_exact_and_matches_that_of_floats(X, effort, is_weighted):
    weights = np.random.default_rng(1).random(len(X)) if is_weighted else None
    model, expected = (
        KMeans(300 if effort == "quick" else 12, effort=effort, random_state=0).fit(
            values, sample_weight=weights
        )
        for values in (X, convert_to_floats(X))
    )
    assert model.cluster_centers_.dtype == expected.cluster_centers_.dtype
    assert_valid_fit(model, X, weights)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=0.03)
    assert X.itemsize == 1 or get_result_bits(model) == get_result_bits(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "manhattan"},
        {"trim": 0.05},
        {"outlier_std": 3},
        {"init": "farthest"},
        {"init": lambda X, k, random_state: X[:k]},
    ],
)
def test_options_give_the_results_of_floats(X, options):
    model, expected = (
        KMeans(5, effort="plain", random_state=0, **options).fit(values)
        for values in (X, convert_to_floats(X))
    )
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("center_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row_count", [1, 1000])
def test_methods_give_the_results_of_floats(X, center_dtype, row_count):
    model = KMeans(150, effort="plain", random_state=0).fit(X.astype(center_dtype))
    index, X = model.build_index(), X[:row_count]
    for method in (
        model.predict,
        model.transform,
        model.score,
        model.outlier_score,
        index.predict,
        lambda X: model.find_nearest_centers(X, 3),
        lambda X: index.find_nearest_centers(X, 3),
        lambda X: pickle.loads(pickle.dumps(model)).partial_fit(X).cluster_centers_,
    ):
        np.testing.assert_array_equal(method(X), method(convert_to_floats(X)), strict=True)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_float16_frame_gives_float32_centers(create_frame):
    model = KMeans(2).fit(create_frame(np.eye(3, dtype=np.float16)))
    assert model.cluster_centers_.dtype == np.float32


def test_partial_fit_buffers_and_adds_batches(X):
    models = KMeans(5, random_state=0), KMeans(5, random_state=0)
    for batch in (X[:2], X[2:3], X, np.tile(X, (3, 1))):
        models[0].partial_fit(batch)
        models[1].partial_fit(convert_to_floats(batch))
    np.testing.assert_allclose(*(model.cluster_centers_ for model in models), strict=True)


@pytest.mark.parametrize("other_dtype", NARROW_DTYPES)
def test_buffered_batches_may_differ_in_dtype(X, other_dtype):
    model = KMeans(3, random_state=0).partial_fit(X[:2])
    model.partial_fit(np.ones((1, X.shape[1]), other_dtype))
    expected = np.vstack([X[:2].astype(float), np.ones(X.shape[1])])
    assert sorted(model.cluster_centers_.tolist()) == sorted(expected.tolist())


def test_functions_give_the_results_of_floats(X):
    for function in (
        lambda X: ckmeans.silhouette_samples(X, np.arange(len(X)) % 3),
        lambda X: ckmeans.kmeans_plusplus(X, 4, random_state=0)[0],
        lambda X: ckmeans.select_k(X, [4, 5], effort="plain", random_state=0).silhouettes,
    ):
        np.testing.assert_allclose(function(X), function(convert_to_floats(X)), strict=True)


def test_duplicate_rows_of_partial_words_are_merged(X):
    X = np.tile(X[:50], (400, 1))
    model = KMeans(8, random_state=0).fit(X)
    assert_valid_fit(model, X)
    assert model.inertia_ == pytest.approx(
        KMeans(8, random_state=0).fit(convert_to_floats(X)).inertia_, rel=0.03
    )


@pytest.mark.parametrize("storage", ["map", "fortran_map", "fortran", "dask"])
@pytest.mark.parametrize("effort", ["plain", "quick", "standard"])
def test_any_storage_is_exact(X, storage, effort, tmp_path, monkeypatch):
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 1 << 16)
    stored = da.from_array(X, (1000, -1)) if storage == "dask" else np.asfortranarray(X)
    if storage.endswith("map"):
        order = "C" if storage == "map" else "F"
        stored = np.memmap(tmp_path / "rows", X.dtype, "w+", shape=X.shape, order=order)
        stored[:] = X
    model = KMeans(5, effort=effort, random_state=0).fit(stored)
    assert model.cluster_centers_.dtype == convert_to_floats(X).dtype
    assert_valid_fit(model, X)
    np.testing.assert_array_equal(model.predict(stored), model.labels_)


@pytest.mark.parametrize("X", NARROW_DTYPES[:2], indirect=True)
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_value_is_located(X, value, name):
    model = KMeans(5, random_state=0).fit(X)
    X[2345, 36] = value
    fits = KMeans(300, effort="quick").fit, KMeans(5, trim=0.1).fit, KMeans(5).partial_fit
    for method in (*fits, model.fit, model.predict, model.transform, model.find_nearest_centers):
        with pytest.raises(ValueError, match=f"{name}, first at row 2345, column 36"):
            method(X)
