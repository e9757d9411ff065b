"""Frames and columns of any library keep their names, and only numeric ones are accepted."""

import datetime
import enum
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers.problems import get_result_bits, make_blobs

import ckmeans
from ckmeans import KMeans
from ckmeans._data.dense import convert_to_numeric_array
from ckmeans._data.frames import get_feature_names

X = make_blobs(60, 3, 3)[0]


class MinimalFrame:
    """A frame of an unknown library, which has only names and `__array__`."""

    def __init__(self, columns):
        self.columns, self.values = list(columns), np.column_stack(list(columns.values()))

    def __array__(self, dtype=None, copy=None):
        return self.values


def make_pandas_series(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array), name="value")


FRAME_FACTORIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow table": pa.table,
    "record batch": pa.record_batch,
    "arrow-backed pandas": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "narwhals": lambda columns: nw.from_native(pl.DataFrame(columns)),
    "minimal": MinimalFrame,
}
# Each takes an Arrow array. Those of NAMED_CONTAINERS call the column "value".
NAMED_CONTAINERS = {
    "arrow table": lambda array: pa.table({"value": array}),
    "record batch": lambda array: pa.record_batch({"value": array}),
    "pandas frame": lambda array: make_pandas_series(array).to_frame(),
    "pandas series": make_pandas_series,
    "polars frame": lambda array: pl.DataFrame({"value": array}),
    "polars series": lambda array: pl.Series("value", array),
}
CONTAINERS = NAMED_CONTAINERS | {
    "arrow array": lambda array: array,
    "chunked array": lambda array: pa.chunked_array([array[:1], array[1:]]),
    "extension array": pd.arrays.ArrowExtensionArray,
}


@pytest.mark.parametrize("library", FRAME_FACTORIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_frame_keeps_names_and_values(library, dtype):
    make_frame, values = FRAME_FACTORIES[library], (X * 100).astype(dtype)
    columns = dict(zip("abc", values.T.copy(), strict=True))
    model = KMeans(3, random_state=0).fit(make_frame(columns))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert get_result_bits(model) == get_result_bits(KMeans(3, random_state=0).fit(values))
    np.testing.assert_array_equal(model.predict(make_frame(columns)), model.labels_)
    for method in (model.predict, model.transform, model.score, model.partial_fit):
        with pytest.raises(ValueError, match="same order"):
            method(make_frame(dict(reversed(columns.items()))))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "array",
    [
        pa.array([1, None, 0]),
        pa.array([1, None, 0], pa.uint8()),
        pa.array([1, None, 0], pa.float32()),
        pa.array([True, None, False]),
        pa.array([Decimal("1.0"), None, Decimal("0.0")]),
    ],
    ids=lambda array: str(array.type),
)
def test_arrow_null_becomes_nan(container, array):
    values = convert_to_numeric_array(CONTAINERS[container](array), "X")
    np.testing.assert_array_equal(values.ravel(), [1, np.nan, 0])
    assert values.dtype == np.float32 or array.type != pa.float32()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "array",
    [
        pa.array(["1", "2"]),
        pa.array([None, None], pa.large_string()),
        pa.array([b"1", b"2"]),
        pa.array(["1", "2"]).dictionary_encode(),
        pa.array([1, None], pa.timestamp("ns", "UTC")),
        pa.array([1, 2], pa.date32()),
        pa.array([1, 2], pa.time64("us")),
        pa.array([1, 2], pa.duration("ms")),
        pa.array([{"a": 1}, {"a": 2}]),
    ],
    ids=lambda array: str(array.type),
)
def test_non_numeric_arrow_column_is_refused(container, array):
    name = "'value'" if container in NAMED_CONTAINERS else "of type"
    with pytest.raises(ValueError, match=f"init has a column that is not numeric: {name}"):
        convert_to_numeric_array(CONTAINERS[container](array), "init")


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["1", "2"]),
        pd.Series([1, "2"], dtype=object),
        pd.Series([10, 20], dtype="category"),
        pd.Series(pd.to_timedelta([1, 2])),
        pd.Series(pd.period_range("2020", periods=2)),
        pd.Series(pd.interval_range(0, 2)),
        pd.Series([np.timedelta64(1, "s")] * 2, dtype=object),
        pd.Series([np.datetime64("2020")] * 2, dtype=object),
        pd.Series([datetime.date(2020, 1, 1)] * 2),
        pd.Series([1j, 2j]),
        make_pandas_series(pa.array([10, 20]).dictionary_encode()),
    ],
    ids=lambda column: str(column.dtype),
)
def test_non_numeric_pandas_column_is_refused_in_every_parameter(column):
    frame, rows = pd.DataFrame({"a": [1.0, 2.0], "value": column}), np.eye(2)
    with pytest.raises(ValueError, match=r"^X .* not numeric: 'value'"):
        KMeans(2).fit(frame)
    with pytest.raises(ValueError, match=r"^init .* not numeric: 'value'"):
        KMeans(2, init=frame).fit(rows)
    for weights in (frame["value"], frame["value"].array, pd.Index(frame["value"])):
        with pytest.raises(ValueError, match=r"^sample_weight .* not numeric"):
            KMeans(2).fit(rows, sample_weight=weights)


@pytest.mark.parametrize(
    "dtype", ["Int64", "UInt8", "Float32", "boolean", "object", "bool[pyarrow]", "int8[pyarrow]"]
)
def test_missing_pandas_value_is_reported_with_its_index(dtype):
    column = pd.Series([True, pd.NA, False], dtype="boolean").astype(dtype)
    frame, rows = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": column}), X[:3, :2]
    for values in (frame, frame.to_numpy(), dd.from_pandas(frame.convert_dtypes(), npartitions=2)):
        with pytest.raises(ValueError, match="X contains NaN, first at row 1, column 1"):
            KMeans(2).fit(values)
    with pytest.raises(ValueError, match="init contains NaN, first at row 1, column 1"):
        KMeans(3, init=frame).fit(rows)
    for weights in (column, column.array, column.tolist()):
        with pytest.raises(ValueError, match=r"sample_weight .* nan at row 1"):
            KMeans(2).fit(rows, sample_weight=weights)


@pytest.mark.parametrize("dtype", ["Float32", "float32[pyarrow]", "Sparse[float32]"])
def test_float32_extension_columns_stay_float32(dtype):
    frame = pd.DataFrame(X.astype(np.float32)).astype({0: dtype})
    assert (
        convert_to_numeric_array(frame, "X").dtype
        == convert_to_numeric_array(frame[:0], "X").dtype
        == np.float32
    )


def test_polars_int128_is_converted():
    column = pl.Series("a", [2**100, None], pl.Int128)
    for values in (column, column.to_frame()):
        np.testing.assert_array_equal(
            convert_to_numeric_array(values, "X").ravel(), [2.0**100, np.nan]
        )


def test_frame_of_several_blocks_with_repeated_names_is_converted():
    values = np.random.default_rng(0).integers(100, size=(9000, 2))
    table = pa.table(list(values.T), names=["a", "a"])
    for frame in (table, pd.DataFrame(values, columns=["a", "a"]).astype("Int64")):
        np.testing.assert_array_equal(convert_to_numeric_array(frame, "X"), values)


def test_labels_that_match_attribute_names_are_not_attributes():
    names = ["dtype", "column_names", "columns", "_mask"]
    frame = pd.DataFrame(np.eye(4), columns=names)
    assert KMeans(2).fit(frame).feature_names_in_.tolist() == names
    np.testing.assert_array_equal(convert_to_numeric_array(pd.Series(1.0, names), "X"), np.ones(4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frame_of_one_dtype_is_not_copied(dtype):
    values = np.asfortranarray(X, dtype)
    for frame in (pd.DataFrame(values, copy=False), pl.DataFrame(values)):
        assert np.shares_memory(
            convert_to_numeric_array(frame, "X"), convert_to_numeric_array(frame, "X")
        )


def test_names_are_stored_as_plain_strings(tmp_path):
    names = [np.str_("a"), enum.Enum("Name", {"B": "b"}, type=str).B, "c"]
    model = KMeans(2).fit(pd.DataFrame(X, columns=pd.Index(names, dtype=object)))
    assert [type(name) for name in model.feature_names_in_] == [str] * 3
    model.save(tmp_path / "model")
    assert ckmeans.load(tmp_path / "model").feature_names_in_.tolist() == ["a", "b", "c"]


def test_dask_names_are_read_without_computing():
    def fail_partition(partition):
        raise AssertionError("a partition was computed")

    frame = pd.DataFrame(X, columns=list("abc"))
    lazy_frame = dd.from_pandas(frame, npartitions=2).map_partitions(fail_partition, meta=frame[:0])
    assert get_feature_names(lazy_frame).tolist() == ["a", "b", "c"]
    assert get_feature_names(lazy_frame["a"]) is None


@pytest.mark.parametrize(
    "labels",
    [
        np.ma.masked_equal([0, 1, 9, 1], 9),
        pd.array([0, 1, None, 1], dtype="Int64"),
        pd.array([False, True, None, True], dtype="boolean"),
        pd.Series([0, 1, np.nan, 1], dtype=object),
        pd.Categorical(["a", "b", None, "b"]),
        pd.to_datetime(["2020", "2021", None, "2021"]),
        pl.Series(["a", "b", None, "b"]),
        pa.chunked_array([pa.array([0, 1, None, 1]).dictionary_encode()]),
        ["a", "b", np.nan, "b"],
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_missing_silhouette_label_is_refused(labels):
    with pytest.raises(ValueError, match=r"labels .* first at row 2"):
        ckmeans.silhouette_score(X[:4], labels)


@pytest.mark.parametrize("make_column", [pd.Categorical, pd.array, pl.Series, pa.array])
@pytest.mark.parametrize("labels", [[0, 1, -1, 1, 0], list("abcba")])
def test_silhouette_accepts_label_columns(make_column, labels):
    actual = ckmeans.silhouette_samples(X[:5], make_column(labels))
    np.testing.assert_array_equal(actual, ckmeans.silhouette_samples(X[:5], labels))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frame_needs_no_other_library(library):
    blocked = {"narwhals", "pandas", "polars", "pyarrow", "scipy", "sklearn"} - {library}
    script = f"""
import sys
sys.modules.update(dict.fromkeys({blocked}))
import ckmeans, {library}
frame = {library}.DataFrame(dict(a=[1, 2], b=[0.5, 1.5]))
assert list(ckmeans.KMeans(2).fit(frame).feature_names_in_) == ["a", "b"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
