"""`ckmeans predict`, and the model files that it reads."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import CUSTOMERS_PATH, cli_fixture, read_csv_rows, write_file  # noqa: F401

import ckmeans
from ckmeans._api.base import save_with_extras
from ckmeans._api.loading import load_with_extras

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
CUSTOMER_FEATURES = ["age", "spend", "visits", "days_since_visit"]


def test_predict_matches_names_and_applies_stored_scaling(cli):
    cli.run("fit", CUSTOMERS_PATH, "-k", 4, "--scale", "log", "--model", "m", "-o", "out.csv")
    subset = pd.read_csv(CUSTOMERS_PATH).head(5).iloc[:, ::-1].rename(columns=str.upper)
    subset.to_csv("subset.csv", index=False, sep=";", decimal=",")
    labels = [line.split(";")[-1] for line in cli.run("predict", "m", "subset.csv").splitlines()]
    assert labels == [row[-1] for row in read_csv_rows("out.csv")[:6]]
    subset.drop(columns="SPEND").to_csv("short.csv")
    assert "'spend'" in cli.get_error("predict", "m", "short.csv")
    write_file(",".join(CUSTOMER_FEATURES) + "\n,1,2,3\n")
    assert cli.run("predict", "m", "in.csv", "--missing", "skip").endswith("\n,1,2,3,\n")
    assert "overwrite the model" in cli.get_error("predict", "m", "subset.csv", "-o", "./m")


def test_predict_rejects_different_unit(cli):
    cli.run("fit", write_file("w,p\n$50,5%\n$52,6%\n$90,50%\n"), "-k", 2, "--model", "m")
    for row, label in (("$51,5%", 0), ("91,55%", 1), ("$51,0", 0), ("NA,50%", 1)):
        output = cli.run("predict", "m", write_file(f"w,p\n{row}\n"))
        assert output == f"w,p,cluster\n{row},{label}\n"
    message = cli.get_error("predict", "m", write_file("w,p\nNA,5%\n0,5%\n£110,5%\n"))
    assert "'w' of in.csv is in '£', but the model was fitted to '$'" in message
    assert "fitted to '%'" in cli.get_error("predict", "m", write_file("w,p\n$90,0.5\n"))


def test_predict_rejects_ambiguous_decimal_separator_in_single_row(cli):
    cli.run(
        "fit",
        write_file("x;y\n1,5;1\n2,5;3\n1.300,5;2\n"),
        "-k",
        2,
        "--scale",
        "none",
        "--model",
        "m",
    )
    assert "--decimal" in cli.get_error("predict", "m", write_file("x;y\n1.250;2\n"))
    assert cli.run("predict", "m", write_file("x;y\n1.250;2\n"), "--decimal", "comma").endswith(
        ";1\n"
    )


def test_predict_skips_unscalable_row_and_keeps_totals(cli):
    cli.run("fit", write_file("x\n1\n2\n900\n"), "-k", 2, "--scale", "log", "--model", "m")
    output = cli.run("predict", "m", write_file("n,x\na,1\nb,1\nTotal,2\nc,-5\n"))
    assert output == "n,x,cluster\na,1,0\nb,1,0\nTotal,2,0\nc,-5,\n"
    assert "1 row out of range (line 5): 'x' has -5" in cli.stderr
    assert ckmeans.load("m").predict([[-5], [800], [np.nan]]).tolist() == [-1, 1, -1]


def test_predict_names_column_far_outside_training_data(cli):
    cli.run("fit", CUSTOMERS_PATH, "-k", 4, "--missing", "skip", "--model", "m")
    cli.run("predict", "m", CUSTOMERS_PATH)
    assert "far outside" not in cli.stderr
    frame = pd.read_csv(CUSTOMERS_PATH)
    frame.assign(spend=100 * frame["spend"]).to_csv("cents.csv")
    cli.run("predict", "m", "cents.csv")
    assert "far outside the training data in 'spend' (" in cli.stderr
    assert "visits" not in cli.stderr


@pytest.mark.parametrize(
    "options",
    ["--scale log", "--metric manhattan", "--metric cosine", "--categorical city", "--trim 0.05"],
)
def test_loaded_model_predicts_frames_as_the_command_does(cli, options):
    report = cli.run_fit(CUSTOMERS_PATH, "-k4", *options.split(), "--model=m", "-oout.csv")
    expected = pd.read_csv("out.csv")["cluster"].tolist()
    assert cli.run("predict", "m", CUSTOMERS_PATH) == Path("out.csv").read_text()
    model, frame = ckmeans.load("m"), pd.read_csv(CUSTOMERS_PATH).iloc[:, ::-1]
    for X in frame, pl.from_pandas(frame).rename(str.upper), pl.from_pandas(frame).to_arrow():
        assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == expected
    np.testing.assert_allclose(
        model.cluster_centers_[:, :4], [row[:4] for row in report["centers"]]
    )
    with pytest.raises(ValueError, match="no column 'spend'"):
        model.predict(frame.drop(columns="spend"))


def test_predict_matches_headerless_columns_by_position(cli):
    cli.run("fit", write_file("1.5,2,3\n1.7,2,4\n9,9.5,7\n"), "-k", 2, "--model", "m")
    assert cli.run("predict", "m", write_file("9,9,7\n")) == "9,9,7,1\n"
    assert "--columns" in cli.get_error("predict", "m", write_file("a,b,c\n9,9,7\n"))


def test_predict_accepts_model_saved_from_python(cli):
    model = ckmeans.KMeans(2, random_state=0).fit(pd.DataFrame({"a": [0, 9], "b": [9, 0]}))
    model.save("m")
    assert (
        cli.run("predict", "m", write_file("b,a\n8,1\n"))
        == f"b,a,cluster\n8,1,{model.labels_[0]}\n"
    )
    assert cli.stderr == ""


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_predict_validates_rows_by_fitted_metric(cli, metric):
    model = ckmeans.KMeans(2, init=[[0, 0], [500, 9]]).fit([[0, 0], [500, 9]])
    model.set_params(metric=metric).save("m")
    assert cli.run("predict", "m", write_file("0,0\n400,1\n")) == "0,0,0\n400,1,1\n"


def test_predict_reports_outliers_by_fitted_thresholds(cli):
    model = ckmeans.KMeans(1, outlier_std=3).fit([[0, 0], [1, 1]])
    model.set_params(outlier_std=None).save("m")
    assert "1 as outliers" in cli.run("predict", "m", write_file("0,0\n400,1\n"), "-o", "out.csv")


def test_format_1_models_predict_expected_labels(cli):
    write_file(
        "visits,age,days_since_visit,spend\n5,34,40,300\n18,46,15,3400\n3,52,230,600\n9,99,1,1e9\n"
    )
    lines = cli.run(
        "predict", FIXTURE_DIRECTORY / "cli_table_format_1.model", "in.csv"
    ).splitlines()
    assert [line.split(",")[-1] for line in lines] == ["cluster", "0", "3", "2", "-1"]
    model = ckmeans.load(FIXTURE_DIRECTORY / "cli_table_format_1.model")
    assert model.predict(pd.read_csv("in.csv")).tolist() == [0, 3, 2, -1]
    assert model.predict([[np.nan, 300, 5, 40]]).tolist() == [-1]
    write_file("story\nBANK profit\nWhat a goal!\nunheard words\n")
    output = cli.run("predict", FIXTURE_DIRECTORY / "cli_text_format_1.model", "in.csv")
    assert output == "story,cluster\nBANK profit,1\nWhat a goal!,0\nunheard words,\n"


@pytest.mark.parametrize(
    "invalid_extras",
    [{"order": [0, 0, 1, 2]}, {"columns": ["age"]}, {"spread": np.zeros(4)}, {"scale": 1}],
)
def test_damaged_model_is_rejected(cli, invalid_extras):
    model, extras = load_with_extras(FIXTURE_DIRECTORY / "cli_table_format_1.model")
    save_with_extras(model, "bad.model", extras | invalid_extras)
    assert "bad.model is damaged" in cli.get_error("predict", "bad.model", CUSTOMERS_PATH)
