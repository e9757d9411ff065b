"""Fits that must give the same result in memory, on disk and on Dask."""

import numpy as np

from ckmeans import KMeans, Metric
from helpers.problems import make_blobs

X = make_blobs(3000, 5, 6, std=0.9)[0] * 4 + 20
WEIGHTS = np.random.default_rng(0).integers(3, size=len(X)) * 1e3 * (np.arange(len(X)) > 700)


def _add_zero_rows(rows):
    return (rows - 30) * (np.arange(len(rows)) % 7 != 6)[:, None]


# Rows, parameters and weights. The first six rows are the first centers, unless others are given.
CASES = {
    "default tol": (X, {}, None),
    "tol=0": (X, {"tol": 0}, None),
    "early stop": (X, {"tol": 0.02}, WEIGHTS),
    "one iteration": (X, {"max_iter": 1}, None),
    "float32": (X.astype(np.float32) + 1e4, {}, None),
    "integers": (X.astype(np.uint8), {}, WEIGHTS),
    "empty clusters": (X, {"init": np.arange(30.0).reshape(6, 5) * 99}, WEIGHTS),
    "cosine": (_add_zero_rows(X), {"metric": "cosine"}, None),
    "haversine": (X[:, :2].astype(np.float32), {"metric": "haversine"}, WEIGHTS),
    "callable": (X[:400], {"metric": Metric(lambda a, b: abs(a - b).max()), "max_iter": 3}, None),
}


def assert_matches_memory(name, store, store_weights=np.asarray):
    """Compare the fit of `CASES[name]` to `store(rows)` with that to the rows in memory."""
    rows, options, weights = CASES[name]
    options = {"init": rows[:6]} | options
    expected = KMeans(6, **options).fit(rows, sample_weight=weights)
    source, source_weights = store(rows), None if weights is None else store_weights(weights)
    model = KMeans(6, **options).fit(source, sample_weight=source_weights)

    assert model.n_iter_ == expected.n_iter_
    np.testing.assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert model.cluster_centers_.dtype == expected.cluster_centers_.dtype
    for field in ("centers", "sizes", "spreads"):
        actual, expected_values = (getattr(fit.summary(), field) for fit in (model, expected))
        np.testing.assert_allclose(actual, expected_values, rtol=1e-11)
    np.testing.assert_allclose(model.inertia_, expected.inertia_, rtol=1e-11)
    np.testing.assert_allclose(model.score(source, None, source_weights), -model.inertia_, 1e-11)
    for method in (model.predict, model.transform, model.outlier_score):
        actual, expected_values = np.asarray(method(source)), method(rows)
        assert (actual.shape, actual.dtype) == (expected_values.shape, expected_values.dtype)
        np.testing.assert_allclose(actual, expected_values, 1e-5)
