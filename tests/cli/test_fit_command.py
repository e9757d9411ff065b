"""`ckmeans fit`: column selection, scaling, metrics and the report."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.commands import CUSTOMERS_PATH, cli_fixture, read_csv_rows, write_file  # noqa: F401
from PIL import Image

import ckmeans

CUSTOMER_FEATURES = ["age", "spend", "visits", "days_since_visit"]


def test_report_agrees_with_labeled_file(cli):
    report = cli.run_fit(CUSTOMERS_PATH, "-k", "auto", "--missing", "skip", "-o", "out.csv")
    assert (report["k"], report["n_rows"], report["n_skipped"]) == (4, 298, 2)
    assert report["left_out"] == {"customer_id": "identifier", "city": "text"}
    assert [row[:-1] for row in read_csv_rows("out.csv")] == read_csv_rows(CUSTOMERS_PATH)
    frame = pd.read_csv("out.csv").dropna()
    groups = frame.groupby("cluster")[CUSTOMER_FEATURES]
    assert report["sizes"] == groups.size().tolist() == sorted(report["sizes"], reverse=True)
    np.testing.assert_allclose(report["centers"], groups.mean())
    X = (frame[CUSTOMER_FEATURES] - frame[CUSTOMER_FEATURES].mean()) / frame[CUSTOMER_FEATURES].std(
        ddof=0
    )
    assert report["silhouette"] == pytest.approx(ckmeans.silhouette_score(X, frame["cluster"]))
    residuals = X - X.groupby(frame["cluster"]).transform("mean")
    assert report["inertia"] == pytest.approx((residuals**2).to_numpy().sum())
    assert re.search(r"3 +39 +13.0% +very high spend", cli.run("fit", CUSTOMERS_PATH, "-k", 4))


def test_identifiers_and_previous_results_are_excluded_but_stay_in_output(cli):
    rng = np.random.default_rng(0)
    random_columns = {
        name: rng.integers(1000, size=20) for name in ("ID", "userId", "paid", "cluster")
    }
    regular_columns = {"row": np.arange(20) + 500, "shuffled": rng.permutation(20), "same": 7}
    pd.DataFrame(random_columns | regular_columns).to_csv("in.csv")
    assert cli.run_fit("in.csv", "-k", 2, "-o", "out.csv")["columns"] == [
        "paid",
        "shuffled",
        "same",
    ]
    assert read_csv_rows("out.csv")[0][-1] == "cluster_2"
    assert [row[:-1] for row in read_csv_rows("out.csv")] == read_csv_rows("in.csv")
    assert cli.run_fit("in.csv", "-k", 2, "--columns", "User ID, 4")["columns"] == [
        "userId",
        "paid",
    ]


@pytest.mark.parametrize("magnitude", [1e-200, 1, 1e200])
def test_scaling_does_not_overflow_or_underflow(cli, magnitude):
    write_file(
        "x,y\n"
        + "".join(f"{x * magnitude},{y}\n" for x, y in [(1, 5), (2, 5), (8, 6), (9, 6), (7, 6)])
    )
    np.testing.assert_allclose(
        cli.run_fit("in.csv", "-k", 2)["centers"], [[8 * magnitude, 6], [1.5 * magnitude, 5]]
    )
    assert "5 rows in 2 clusters" in cli.run("fit", "in.csv", "-k", 2)


def test_log_scale_gives_geometric_means(cli):
    report = cli.run_fit(write_file("x\n0\n3\n1\n999\n99999\n"), "-k", 2, "--scale", "log")
    np.testing.assert_allclose(report["centers"], [[1], [9999]])
    assert "line 3" in cli.get_error("fit", write_file("x\n5\n-2\n"), "-k", 1, "--scale", "log")


@pytest.mark.parametrize("option", [("--trim", 0.01), ("--outlier-std", 4)])
def test_extreme_outlier_does_not_affect_scaling(cli, option):
    X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0, 0], [30, 0]], 100, axis=0)
    np.savetxt("in.csv", [*X, [1e9, 0]], delimiter=",", header="a,b", comments="")
    report = cli.run_fit("in.csv", "-k", 2, *option, "-o", "out.csv", "--model", "m", "--members")
    np.testing.assert_allclose(sorted(report["centers"]), [[0, 0], [30, 0]], atol=0.4)
    assert report["farthest"][0]["place"] == "line 202"
    assert 202 in report["outliers"]
    header, *_, last_row = read_csv_rows("out.csv")
    assert (header[2:], last_row[-1]) == (["outlier_score", "cluster"], "-1")
    assert cli.run("predict", "m", "in.csv") == Path("out.csv").read_text()
    assert "line 202 (score" in cli.run("fit", "in.csv", "-k", 2, *option)


def test_haversine_finds_coordinate_columns_by_name(cli):
    write_file("Lng,depth,LAT\n179,5,-17\n-179,900,-17\n179.5,1,-17\n10,5,50\n12,900,50\n")
    report = cli.run_fit("in.csv", "-k", 2, "--metric", "haversine")
    assert report["columns"] == ["LAT", "Lng"]
    np.testing.assert_allclose(report["centers"], [[-17, 179.83], [50, 11]], atol=0.01)
    assert "179.8" in cli.run("fit", "in.csv", "-k", 2, "--metric", "haversine")
    for names, expected_text in (("Lng,LAT", "latitude and then"), ("depth,Lng", "900 (line 3)")):
        assert expected_text in cli.get_error(
            "fit", "in.csv", "-k", 2, "--metric=haversine", "--columns", names
        )


def test_cosine_skips_zero_rows(cli):
    report = cli.run_fit(write_file("a,b\n1,0\n90,1\n0,0\n0,5\n"), "-k", 2, "--metric", "cosine")
    assert (report["sizes"], report["n_skipped"], report["scale"]) == ([2, 1], 1, "none")


def test_plot_does_not_parse_column_names_as_mathtext(cli):
    write_file("$x^$,cost in $ and $\n" + "1,2\n2,1\n8,9\n9,9\n1,1\n")
    cli.run("fit", "in.csv", "-k", "auto", "--plot", "plot.png")
    with Image.open("plot.png") as image:
        assert image.width > 2 * image.height > 600
    cli.run("fit", "in.csv", "-k", 1, "--plot", "plot.svg")
    assert "$x^$" in Path("plot.svg").read_text()
