"""Columns of vectors and DLPack arrays, as matrices."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ckmeans import KMeans
from ckmeans._data.dense import convert_to_numeric_array

X = np.random.default_rng(0).integers(100, size=(30, 3))

CONTAINERS = {
    "arrow": lambda array: array,
    "arrow_chunks": lambda array: pa.chunked_array([array[:1], array[1:1], array[1:]]),
    "arrow_table": lambda array: pa.table({"embedding": array}),
    "polars": pl.Series,
    "polars_frame": lambda array: pl.DataFrame({"embedding": array}),
    "pandas_arrow": lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
    "pandas_objects": lambda array: array.to_pandas(),
    "pandas_frame": lambda array: pd.DataFrame({"embedding": array.to_pandas()}),
    "numpy_objects": lambda array: array.to_numpy(zero_copy_only=False),
}
each_container = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
each_list_type = pytest.mark.parametrize(
    "create_type", [pa.list_, pa.large_list, lambda value_type: pa.list_(value_type, 3)]
)


class DLPackArray:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@each_container
@each_list_type
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8])
def test_vector_column_is_a_matrix_of_its_dtype(wrap, create_type, dtype):
    values = X.astype(dtype)
    column = wrap(pa.array(list(values), create_type(pa.from_numpy_dtype(dtype)))[2:])
    np.testing.assert_array_equal(convert_to_numeric_array(column, "X"), values[2:], strict=True)
    model = KMeans(3, random_state=0).fit(column)
    assert model.n_features_in_ == 3
    assert not hasattr(model, "feature_names_in_")
    np.testing.assert_array_equal(model.predict(column), model.predict(values[2:]))


@pytest.mark.parametrize("container", ["arrow", "arrow_table", "polars", "pandas_arrow"])
def test_one_chunk_is_not_copied(container):
    column = CONTAINERS[container](pa.FixedSizeListArray.from_arrays(X.ravel(), 3))
    assert np.shares_memory(convert_to_numeric_array(column, "X"), X)


@pytest.mark.parametrize("wrap", [*CONTAINERS.values(), pa.Array.to_pylist])
@pytest.mark.parametrize("vector", [[], [1.0], [1.0] * 4])
def test_ragged_vector_is_located(wrap, vector):
    with pytest.raises(ValueError, match=f"length {len(vector)} at row 7 and length 3 in the"):
        KMeans(2).fit(wrap(pa.array([[0.5] * 3] * 7 + [vector, [0.5] * 3])))


@each_container
@each_list_type
@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize(
    ("vector", "message"), [(None, "null .* at row {}"), ([1, None, 2], "NaN.* row {}, column 1")]
)
def test_null_is_located(wrap, create_type, row, vector, message):
    rows = X.tolist()
    rows[row] = vector
    with pytest.raises(ValueError, match=message.format(row)):
        KMeans(2).fit(wrap(pa.array(rows, create_type(pa.int64()))))


@each_container
@pytest.mark.parametrize(
    "array",
    [
        pa.array([["a"], ["b"]]),
        pa.array([[[1]], [[2]]]),
        pa.array([[], []], pa.list_(pa.float32())),
        pa.array([], pa.list_(pa.float32())),
    ],
    ids=["text", "nested", "no_columns", "no_rows"],
)
def test_column_that_is_no_matrix_is_refused(wrap, array):
    with pytest.raises(ValueError, match=r"^X "):
        KMeans(1).fit(wrap(array))


def test_vector_column_beside_others_is_refused():
    with pytest.raises(ValueError, match=r"'embedding'.* must be the only column"):
        KMeans(2).fit(pl.DataFrame({"id": np.arange(len(X)), "embedding": X}))


def test_dask_vector_column_is_refused():
    column = CONTAINERS["pandas_arrow"](pa.array(X.tolist()))
    with pytest.raises(ValueError, match="X is a Dask column of vectors"):
        KMeans(2).fit(dd.from_pandas(column.to_frame("embedding"), npartitions=2))


def test_dlpack_array_is_not_copied():
    values = X.astype(np.float16)
    assert np.shares_memory(convert_to_numeric_array(DLPackArray(values), "X"), values)
    model = KMeans(3, random_state=0).fit(DLPackArray(values))
    np.testing.assert_array_equal(model.predict(values), model.labels_)


def test_unreadable_dlpack_array_is_refused():
    with pytest.raises(ValueError, match="X is a DLPack array that NumPy cannot read"):
        KMeans(2).fit(DLPackArray(np.zeros((3, 2), "datetime64[s]")))
