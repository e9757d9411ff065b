"""`summary`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

from ckmeans import KMeans, KPrototypes, plot

CENTERS = np.array([[0.0, 0, 7, 0], [9, 0, 7, 0], [0, 0, 7, 40]])
NOISE = np.random.default_rng(0).normal(size=(120, 4)) * [1, 1, 0, 1]
X = np.repeat(CENTERS, [60, 40, 20], axis=0) + NOISE


@pytest.mark.parametrize("convert_matrix", [np.array, sparse.csr_array, lambda X: X + 1e8])
def test_deviations_are_the_standard_scores_of_the_centers(convert_matrix):
    rows = convert_matrix(np.vstack([X, [[0, 900, 7, 0]]]))
    summary = (
        KMeans(3, outlier_std=5, random_state=0).fit(rows).reorder_clusters("size").summary(rows)
    )
    means = np.array([group.mean(axis=0) for group in np.split(X, [60, 100])])
    expected = (means - X.mean(axis=0)) / np.where(X.std(axis=0), X.std(axis=0), 1)
    np.testing.assert_allclose(summary.deviations, expected, atol=1e-6)
    assert summary.distinguishing_features[1] == ["x0", "x3"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_typical_rows_and_estimated_deviations(metric):
    rows = X[:, [0, 3]] + [-3, 20]
    model = KMeans(3, metric=metric, random_state=0).fit(rows)
    summary, distances = (
        model.summary(rows),
        model.transform(rows),
    )
    np.testing.assert_array_equal(summary.typical_rows, distances.argsort(axis=0)[:3].T)
    assert model.summary().typical_rows is None
    column = 0 if metric == "cosine" else slice(None)  # unit rows vary only across their direction
    np.testing.assert_allclose(
        model.summary().deviations[:, column], summary.deviations[:, column], atol=0.15
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frame_keeps_a_feature_named_like_a_statistic(library):
    frame = pd.DataFrame({"size": [1.0, 3, 50], "cluster": [0, 0, 9]})
    result = KMeans(2, init=frame[::2]).fit(frame).summary(frame).to_frame(library)
    assert list(result["size"]) == [2, 1]
    assert list(result["size_center"]) == [2, 50]
    assert list(result["cluster_center"]) == [0, 9]
    assert [list(rows) for rows in result["typical_rows"]] == [[0, 1], [2]]


def test_categories_are_shown_as_text():
    frame = pd.DataFrame({"plan": ["a<", "a<", "b", "b"], "spend": [1.0, 2, 50, 51]})
    summary = KPrototypes(2, random_state=0).fit(frame).summary(frame)
    assert "<td>a&lt;</td><td>1.5</td>" in summary._repr_html_()
    for library in "pandas", "polars":
        assert sorted(summary.to_frame(library)["plan"]) == ["a<", "b"]
    ax = plot.profiles(summary, ax=Figure().subplots())
    assert {text.get_text() for text in ax.texts} == {"a<", "b", "1.5", "50.5"}


def test_html_escapes_names():
    names = ["<script>x</script>", "a&b", "c", "d"]
    html = KMeans(3, random_state=0).fit(X).summary(feature_names=names)._repr_html_()
    assert "<script>" not in html
    assert "<th>&lt;script&gt;x&lt;/script&gt;</th><th>a&amp;b</th>" in html


def test_wide_table_shows_the_deviating_columns():
    rows = np.hstack([np.zeros((120, 30)), X])
    lines = repr(KMeans(3, random_state=0).fit(rows).summary(rows)).splitlines()
    assert {"x30", "x33"} < set(lines[0].split())
    assert "8 of 34 features are shown." in lines


def test_mismatched_input_is_refused():
    model = KMeans(3, random_state=0).fit(X)
    with pytest.raises(ValueError, match="feature_names must have 4 names"):
        model.summary(feature_names="abcd")
    with pytest.raises(ValueError, match="X has 2 features"):
        model.summary(X[:, :2])
