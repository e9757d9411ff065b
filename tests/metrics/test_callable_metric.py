"""User-defined distances and center functions."""

import ctypes

import numpy as np
import pytest
from helpers.distances import (
    compute_cityblock,
    make_coordinates,
)
from helpers.problems import (
    get_result_bits,
)
from scipy import LowLevelCallable
from sklearn.base import clone

from ckmeans import KMeans, Metric

DOUBLE_POINTER = ctypes.POINTER(ctypes.c_double)
COMPILED_DISTANCE = ctypes.CFUNCTYPE(
    ctypes.c_double, DOUBLE_POINTER, DOUBLE_POINTER, ctypes.c_ssize_t
)


def test_custom_cityblock_metric_equals_the_built_in_metric():
    X = np.random.default_rng(0).normal(size=(60, 3))
    compiled = COMPILED_DISTANCE(lambda a, b, d: sum(abs(a[j] - b[j]) for j in range(d)))
    expected = KMeans(3, metric="manhattan", random_state=0).fit(X)
    new_capsule = ctypes.PYFUNCTYPE(
        ctypes.py_object, COMPILED_DISTANCE, ctypes.c_char_p, ctypes.c_void_p
    )
    cython_name = b"double (double const *, double const *, Py_ssize_t)"
    capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))(compiled, cython_name, None)
    for metric in (
        Metric(compute_cityblock, "median"),
        Metric(compute_cityblock, np.median),
        Metric(compute_cityblock, lambda rows: np.median(rows, axis=0)),
        Metric(compiled, "median"),
        Metric(capsule, "median"),
        Metric(LowLevelCallable(compiled), "median"),
    ):
        assert get_result_bits(
            clone(KMeans(3, metric=metric, random_state=0)).fit(X)
        ) == get_result_bits(expected)


def test_custom_center_function_receives_weights():
    X, weights = np.array([[0.0], [1], [10], [13]]), [1, 3, 2, 1]
    for center in ("mean", np.average):
        model = KMeans(2, metric=Metric(compute_cityblock, center), init=X[::2])
        assert model.fit(X, sample_weight=weights).cluster_centers_.tolist() == [[0.75], [11]]
    with pytest.raises(ValueError, match="must take `weights`"):
        KMeans(2, metric=Metric(compute_cityblock, np.median)).fit(X, sample_weight=weights)


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (lambda a, b: np.nan, ValueError, "metric returned NaN"),
        (lambda a, b: -1, ValueError, "metric returned -1"),
        (lambda a, b: 10**5000, ValueError, "metric returned a number too large"),
        (
            Metric(compute_cityblock, lambda rows: [10**400, 0]),
            ValueError,
            "center returned a number too",
        ),
        (lambda a, b: None, ValueError, "one number, not None"),
        (lambda a, b: a - b, ValueError, "one number, not array"),
        (lambda a, b: a.fill(0), ValueError, "read-only"),
        (lambda a, b: {}["missing"], KeyError, "missing"),
        (Metric(compute_cityblock, lambda rows: 1 / 0), ZeroDivisionError, "zero"),
        (Metric(compute_cityblock, lambda rows: rows.sum()), ValueError, "2 finite numbers"),
        (Metric(compute_cityblock, "mode"), ValueError, "center must be one of"),
        (Metric(COMPILED_DISTANCE(lambda a, b, d: np.nan)), ValueError, "metric returned NaN"),
        (ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs), ValueError, "if it is compiled"),
        ("chebyshev", ValueError, "metric must be one of"),
        (None, ValueError, "metric must be one of"),
    ],
)
def test_custom_metric_error_keeps_the_previous_model(metric, error, message):
    X = make_coordinates(20)
    model = KMeans(2, random_state=0).fit(X)
    with pytest.raises(error, match=message):
        model.set_params(metric=metric).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
