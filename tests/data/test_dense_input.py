"""Dense input of any container, dtype and memory layout gives the same result."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.problems import get_result_bits, make_blobs, problems
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._core import reference

X = np.round(make_blobs(240, 3, 4)[0] * 20 + 9)


def make_read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def make_unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "uint8": lambda X: X.astype(np.uint8),
    "object": lambda X: X.astype(object),
    "masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("form", FORMS)
def test_dense_form_gives_the_result_of_an_array(form):
    model = KMeans(4, random_state=0).fit(FORMS[form](X))
    assert get_result_bits(model) == get_result_bits(KMeans(4, random_state=0).fit(X))
    np.testing.assert_array_equal(model.predict(FORMS[form](X)), model.labels_)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "some columns": lambda X: np.hstack([X, X, X])[:, X.shape[1] : -X.shape[1]],
    "every other value": lambda X: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "rows reversed": lambda X: X[::-1],
    "columns reversed": lambda X: X[:, ::-1],
    "one row repeated": lambda X: np.broadcast_to(X[-1], X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(problem=problems(), dtype_code=st.sampled_from([None, None, *"?bBhHiIqQ"]))
def test_predict_matches_the_reference_for_any_strides_and_dtype(
    instruction_set, layout, problem, dtype_code
):
    rows, centers = problem
    if dtype_code:
        random_bytes = np.random.default_rng(0).bytes(rows.size * np.dtype(dtype_code).itemsize)
        rows = np.frombuffer(random_bytes, dtype_code).reshape(rows.shape)
        centers = rows[: len(centers)] / 3
    rows = LAYOUTS[layout](rows)
    model = KMeans(1, n_threads=2).fit(np.zeros((1, rows.shape[1])))
    model.cluster_centers_ = centers
    expected = reference.assign_clusters(np.array(rows, float, order="C"), centers.astype(float))
    np.testing.assert_array_equal(model.predict(rows), expected)


@pytest.mark.parametrize("form", ["fortran", "strided", "uint8", "pandas"])
def test_predict_makes_no_copy(form):
    model, rows = KMeans(4, random_state=0, n_threads=2), FORMS[form](np.tile(X, (500, 10)))
    model.fit(np.tile(X, 10))
    tracemalloc.start()
    labels = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(labels, np.tile(model.labels_, 500))
    assert peak < 4 * rows.size


def test_conversion_buffers_of_many_threads_stay_below_two_copies():
    rows = np.random.default_rng(0).integers(100, size=(128, 20_000), dtype=np.int32)
    model = KMeans(2, effort="plain", n_threads=16).fit(rows)
    tracemalloc.start()
    labels = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(labels, model.labels_)
    assert peak < 2 * 8 * rows.size


@pytest.mark.parametrize(
    ("input_dtype", "expected_dtype"), [(np.float32, np.float32), (np.int32, float), (bool, float)]
)
def test_only_float32_stays_float32(input_dtype, expected_dtype):
    rows = (X > 30).astype(input_dtype)
    model = KMeans(2, random_state=0).fit(rows)
    assert model.cluster_centers_.dtype == model.transform(rows).dtype == expected_dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zero_copy_predict_reflects_changes_to_the_model(dtype):
    model = KMeans(4, random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X.astype(dtype)[:5]), model.labels_[:5])
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(X.astype(dtype)), 3 - model.labels_)
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(X[:, :2].astype(dtype))
    assert (model.set_params(trim=0.1).fit(X).predict(X) == -1).sum() >= 20


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_model_unpickled_from_unaligned_buffers_gives_the_same_results(metric):
    """Dask produces such buffers when it sends a model to a worker."""
    model, buffers = KMeans(4, metric=metric, random_state=0).fit(X).partial_fit(X), []
    pickled = pickle.dumps(model, 5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(1) + buffer.raw())[1:] for buffer in buffers]
    unpickled = pickle.loads(pickled, buffers=shifted)
    assert not unpickled.cluster_centers_.flags.aligned
    for method in ("predict", "transform", "outlier_score"):
        np.testing.assert_array_equal(getattr(unpickled, method)(X), getattr(model, method)(X))
    assert get_result_bits(unpickled.partial_fit(X)) == get_result_bits(model.partial_fit(X))
