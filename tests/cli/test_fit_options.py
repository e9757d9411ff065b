"""`ckmeans fit` on incomplete, mixed, weighted and mistyped tables."""

import numpy as np
import pandas as pd
import pytest
from helpers.commands import cli_fixture  # noqa: F401

GROUPS = np.repeat([0, 1, 2], [150, 90, 60])


@pytest.fixture
def frame():
    noise = np.random.default_rng(0).normal(size=(300, 2))
    return pd.DataFrame(20 + 12 * GROUPS[:, None] + noise, columns=["x", "y"]).round(2)


def fit_frame(cli, frame, options):
    """Return the report and the labels."""
    frame.to_csv("in.csv", index=False)
    report = cli.run_fit("in.csv", "-o", "out.csv", *options.split())
    return report, pd.read_csv("out.csv", skip_blank_lines=False)["cluster"].to_numpy()


@pytest.mark.parametrize(
    "options", ["-k 3 --plot p.svg", "-k auto", "-k 3 --metric manhattan", "-k 3 --size-min 10"]
)
def test_incomplete_rows_are_clustered_on_other_columns(cli, frame, options):
    frame.loc[::3, "x"] = frame.loc[1::7, "y"] = np.nan
    has_value = frame.notna().any(axis=1)
    report, labels = fit_frame(cli, frame.assign(name="a"), options)
    np.testing.assert_equal(labels, np.where(has_value, GROUPS, np.nan))
    assert report["n_incomplete"] == (has_value & frame.isna().any(axis=1)).sum()
    np.testing.assert_allclose(report["centers"], frame.groupby(GROUPS).mean(), atol=0.5)


def test_range_of_k_and_excluded_column(cli, frame):
    report, labels = fit_frame(
        cli, frame.assign(z=frame["x"] % 1), "-k 2-5 --exclude Z --threads 1"
    )
    assert (report["ks"], report["left_out"]) == ([2, 3, 4, 5], {"z": "--exclude"})
    assert report["has_structure"]
    np.testing.assert_equal(labels, GROUPS)


def test_report_has_verdict_of_select_k(cli, frame):
    report, _ = fit_frame(cli, frame[GROUPS == 0], "-k auto")
    assert not report["has_structure"]
    assert "no clear clusters" in " ".join(report["notes"])


def test_weights_equal_repeated_rows(cli, frame):
    counts = 1 + np.arange(300) % 3
    expected, _ = fit_frame(cli, frame.loc[frame.index.repeat(counts)], "-k 3")
    actual, _ = fit_frame(cli, frame.assign(n=counts), "-k 3 --weights n")
    assert actual["weights"] == expected["sizes"]
    for key in "centers", "overall", "inertia":
        np.testing.assert_allclose(actual[key], expected[key])
    frame.assign(n=2 - counts).to_csv("in.csv", index=False)
    assert "-1 (line 4)" in cli.get_error("fit", "in.csv", "-k", 3, "--weights", "n")


def test_size_limits(cli, frame):
    assert fit_frame(cli, frame, "-k 3 --size-min 100 --size-max 100")[0]["sizes"] == [100] * 3


@pytest.mark.parametrize("k", ["3", "auto"])
def test_categories_have_modes_as_centers(cli, frame, k):
    plans = np.array(["basic", "plus", "pro"], object)[GROUPS]
    plans[1:4] = "BASIC ", None, "pro"
    frame = frame.assign(plan=plans, region=7 - GROUPS)
    report, labels = fit_frame(cli, frame, f"-k {k} --categorical plan,region --plot p.svg")
    np.testing.assert_equal(labels, GROUPS)
    assert [row[2:] for row in report["centers"]] == [["basic", "7"], ["plus", "6"], ["pro", "5"]]
    assert report["breakdowns"]["plan"]["basic"] == [148, 0, 0]
    text = cli.run("fit", "in.csv", "-k", k, "--categorical", "plan", "--columns", "plan")
    assert "Categories  plan" in text


@pytest.mark.parametrize("options", ["", "--categorical c"])
def test_mistyped_cell_is_named_and_removes_no_segment(cli, frame, options):
    frame.loc[5, "x"] = 999_999
    report, labels = fit_frame(
        cli, frame.assign(y=frame["y"] - 12 * (GROUPS == 2), c="a"), f"-k auto {options}"
    )
    np.testing.assert_equal(np.delete(labels, 5), np.delete(GROUPS, 5))
    assert "'x' is scaled without 999,999 (line 7)" in report["notes"][0]
    assert ("label -1" in report["notes"][-1]) == (labels[5] == -1)


def test_report_suggests_options_and_breaks_down_text_columns(cli, frame):
    assert fit_frame(cli, frame, "-k 3")[0]["notes"] == []
    rng = np.random.default_rng(0)
    columns = {"region": 1 + np.arange(300) % 4, "spend": rng.lognormal(size=300)}
    report, _ = fit_frame(cli, frame.assign(**columns), "-k 3")
    assert [note.split(":")[0].split()[-1] for note in report["notes"]] == ["region", "spend"]
    assert "--categorical" in report["notes"][0]
    assert "--scale log" in report["notes"][1]
    report, _ = fit_frame(
        cli,
        frame.assign(kind=np.where(GROUPS, "b", "a"), name="n" + frame["x"].astype(str)),
        "-k 3",
    )
    assert report["breakdowns"] == {"kind": {"a": [150, 0, 0], "b": [0, 90, 60]}}
    assert "0  100% a" in cli.run("fit", "in.csv", "-k", 3)
    report, _ = fit_frame(cli, frame.assign(joined=45_000 + 3 * np.arange(300)), "-k 3")
    assert "joined may be a spreadsheet's serial dates" in report["notes"][0]
    frame.loc[::10, "y"] = -9999
    assert "'y' has the value -9999" in fit_frame(cli, frame, "-k 3")[0]["notes"][0]
