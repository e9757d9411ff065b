"""Parquet and `.npy` input."""

import datetime
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import cli_fixture, write_file  # noqa: F401

import ckmeans
from ckmeans._model.scaling import FeatureScaler
from ckmeans.cli.features import TableSubset
from ckmeans.cli.input_table import ReadOptions
from ckmeans.cli.tables.reader import read_table


def test_parquet_output_keeps_columns_and_has_null_labels_for_skipped_rows(cli):
    frame = pl.DataFrame(
        {
            "x": pl.Series([1, 2, float("nan"), None, 9], dtype=pl.Float32),
            "day": [datetime.date(2024, 1, 1)] * 5,
            "tags": [["a"]] * 5,
            "flag": [True, False] * 2 + [None],
        }
    )
    frame.write_parquet("in.parquet")
    assert cli.run_fit("in.parquet", "-k", 2, "-o", "out.parquet", "--members")["columns"] == ["x"]
    output = pl.read_parquet("out.parquet")
    assert output.drop("cluster").equals(frame)
    assert output["cluster"].to_list() == [0, 0, None, None, 1]


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_each_dtype_and_order_is_clustered_and_labeled(cli, dtype, order):
    values = np.array([[1, 10], [2, 12], [3, 11], [50, 200], [52, 202]], dtype, order=order)
    np.save("in.npy", values)
    report = cli.run_fit("in.npy", "-k", 2, "-o", "out.npy", "--model", "m")
    np.testing.assert_allclose(report["centers"], [[2, 11], [51, 201]], rtol=1e-5)
    assert np.array_equal(np.load("out.npy"), np.column_stack([values, [0, 0, 0, 1, 1]]))
    assert [line[-1] for line in cli.run("predict", "m", "in.npy").splitlines()] == list("r00011")


def test_npy_non_finite_rows_are_skipped_and_invalid_files_rejected(cli):
    np.save("in.npy", [1, np.nan, 2, np.inf, 9])
    assert cli.run_fit("in.npy", "-k", 2, "--scale", "none", "-o", "out.npy")["n_skipped"] == 2
    np.testing.assert_equal(np.load("out.npy")[:, 1], [0, np.nan, 0, np.nan, 1])
    write_file(Path("in.npy").read_bytes()[:-9], "truncated.npy")
    assert "truncated.npy is truncated" in cli.get_error("fit", "truncated.npy", "-k", 2)
    np.save("objects.npy", np.array([{}, 1]))
    assert "real numbers" in cli.get_error("fit", "objects.npy", "-k", 2)


def test_npy_is_scaled_and_written_in_bounded_memory(tmp_path):
    values = np.random.default_rng(0).normal(1e6, 3, (40_000, 100))
    np.save(tmp_path / "in.npy", values)
    tracemalloc.start()
    table = read_table(str(tmp_path / "in.npy"), ReadOptions())
    subset = TableSubset.from_table(table, None)
    view = subset.read_features(range(100), {})
    view = subset.select_usable_rows(view, "euclidean", "standard", False, False)
    X = view.scale_rows(FeatureScaler.fit(view, "standard", exclude_outliers=False))
    with open(tmp_path / "out.npy", "wb") as file:
        table.write(file, pl.DataFrame({"cluster": np.zeros(len(values), np.int32)}))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < values.nbytes / 4
    expected = (values - values.mean(axis=0)) / values.std(axis=0)
    np.testing.assert_allclose(X[100:200], expected[100:200], atol=1e-7)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Int8, 2)])
def test_vector_column_is_clustered_unscaled_and_predicted(cli, dtype):
    vectors = pl.Series([[1, 10], [3, 12], None, [50, 0]], dtype=dtype)
    frame = pl.DataFrame({"id": [7, 3, 9, 4], "v": vectors})
    frame.write_parquet("in.parquet")
    report = cli.run_fit("in.parquet", "-k", 2, "--model", "m")
    assert (report["columns"], report["scale"]) == (["v[0]", "v[1]"], "none")
    assert report["centers"] == [[2, 11], [50, 0]]
    lines = cli.run("predict", "m", "in.parquet").replace(".0", "").splitlines()
    assert lines == ["id,v,cluster", '7,"[1, 10]",0', '3,"[3, 12]",0', "9,,", '4,"[50, 0]",1']
    for X in frame, frame.to_pandas(), frame.to_arrow():
        assert ckmeans.load("m").predict(X).tolist() == [0, 0, -1, 1]
    pl.DataFrame({"v": [[1, 2, 3]]}).write_parquet("new.parquet")
    assert "3 numbers in each row" in cli.get_error("predict", "m", "new.parquet")


def test_fixed_offset_time_zone_is_kept(cli):
    frame = pd.DataFrame({"time": pd.to_datetime(["2020-01-01T05:30+05:30"] * 2), "x": [1, 5]})
    frame.to_parquet("in.parquet")
    for name in "out.parquet", "out.csv", "out.xlsx":
        cli.run("fit", "in.parquet", "-k", 1, "-o", name)
    pd.testing.assert_series_equal(pd.read_parquet("out.parquet")["time"], frame["time"])
    for output in pd.read_csv("out.csv"), pd.read_excel("out.xlsx", engine="openpyxl"):
        assert (pd.to_datetime(output["time"]) == frame["time"]).all()


def test_npy_rows_with_some_missing_values_are_clustered(cli):
    np.save("in.npy", [[1, 1], [2, np.nan], [1, 2], [np.nan, 9], [9, 9]])
    cli.run("fit", "in.npy", "-k", 2, "-o", "in.npy")
    assert np.load("in.npy")[:, 2].tolist() == [0, 0, 0, 1, 1]
