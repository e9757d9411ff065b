"""`ckmeans.plot`."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import PCA

from ckmeans import KMeans, plot, select_k, silhouette_samples


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.savefig(io.BytesIO(), dpi=30)  # checks that the figure can be rendered


def get_scatter_points(ax):
    return [np.asarray(points.get_offsets()).tolist() for points in ax.collections]


def test_clusters_draws_rows_clipped_outliers_centers_and_names(ax):
    X = pd.DataFrame({"$a^$": [0, 1, 9, 12], "b": [2, 3, 8, 6000]})
    plot.clusters(X, [0, 0, 1, -1], [[0.5, 2.5], [9, 8]], ax=ax)
    assert get_scatter_points(ax) == [[[0, 2], [1, 3], [9, 8]], [[12, 14]], [[0.5, 2.5], [9, 8]]]
    assert "1 of them farther" in ax.get_legend().get_texts()[0].get_text()
    assert (ax.get_xlabel(), [text.get_text() for text in ax.texts]) == ("$a^$", ["0", "1"])


def test_cosine_centers_are_drawn_at_means_of_their_rows(ax):
    X = np.repeat(np.eye(3, 40), 30, axis=0) + np.random.default_rng(0).random((90, 40)) / 2
    model = KMeans(3, metric="cosine", random_state=0).fit(X)
    plot.clusters(X, model.labels_, model.cluster_centers_, metric="cosine", ax=ax)
    rows, centers = map(np.array, get_scatter_points(ax))
    means = [rows[model.labels_ == j].mean(axis=0) for j in range(3)]
    np.testing.assert_allclose(centers, means, atol=1e-6)


def test_haversine_puts_latitude_on_y_axis(ax):
    plot.clusters([[50, 10], [-30, 150]], [0, 1], metric="haversine", ax=ax)
    assert (get_scatter_points(ax)[0], ax.get_ylabel()) == ([[10, 50], [150, -30]], "latitude")


def test_one_feature_gives_strip_plot(ax):
    plot.clusters([[1], [2], [9]], [0, 0, 1], [[1.5], [9]], ax=ax)
    assert np.round(get_scatter_points(ax)[0]).tolist() == [[1, 0], [2, 0], [9, 1]]


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
def test_many_features_are_projected_onto_principal_components(ax, convert_matrix):
    X = np.random.default_rng(0).normal(size=(100, 30)) * [9, 5, *[1] * 28] + 100
    plot.clusters(convert_matrix(X), np.zeros(100, int), [X.mean(axis=0)], ax=ax)
    rows, centers = get_scatter_points(ax)
    np.testing.assert_allclose(np.abs(rows), np.abs(PCA(2).fit_transform(X)), atol=1e-6)
    np.testing.assert_allclose(centers, [[0, 0]], atol=1e-9)


def test_sampling_keeps_small_clusters(ax):
    labels = (np.arange(100_000) < 3).astype(int)
    plot.clusters(np.column_stack([labels, labels]), labels * 10**12, max_points=500, ax=ax)
    assert get_scatter_points(ax)[0].count([1, 1]) == 3
    assert 400 < len(get_scatter_points(ax)[0]) < 600


def test_silhouette_draws_one_band_per_cluster_and_mean(ax):
    labels = [0, 0, 1, 1, -1]
    plot.silhouette(silhouette_samples([[0], [1], [10], [11], [99]], labels), labels, ax=ax)
    assert (len(ax.collections), ax.get_title()) == (2, "Silhouette (mean 0.900)")


def test_selection_draws_scores_and_selected_k(ax):
    result = select_k([[1], [2], [11], [12], [21], [22]], range(1, 5), random_state=0)
    plot.selection(result, ax=ax)
    np.testing.assert_equal(ax.lines[0].get_ydata(), result.scores)
    assert ax.get_title() == "Choosing k: 3"


def test_selection_title_has_the_verdict(ax):
    result = select_k(np.random.default_rng(0).normal(size=(100, 3)), [2, 3], random_state=0)
    assert plot.selection(result, ax=ax).get_title().endswith("(no clear clusters)")


@pytest.mark.parametrize("convert_matrix", [np.array, sparse.csr_array])
def test_projected_axes_give_their_explained_variance(ax, convert_matrix):
    X = 5 + np.vstack([np.diag([4, 3, 1]), -np.diag([4, 3, 1])])  # 16, 9 and 1 of 26
    plot.clusters(convert_matrix(X), [0] * 6, ax=ax)
    assert ax.get_xlabel() == "first principal component (62% of the variance)"
    assert ax.get_ylabel() == "second principal component (35% of the variance)"


def test_profiles_draws_the_most_deviating_columns_with_literal_names(ax):
    X = [[0, 1, 5], [0, -1, 5], [0, 1, 2500], [0, -1, 2500]]
    summary = KMeans(2, init=X[::2]).fit(X).summary(X, feature_names=["a", "b", r"$\bad$"])
    plot.profiles(summary, max_features=1, ax=ax).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\bad$"]
    assert ax.images[0].get_array().tolist() == [[-1, 1]]
    assert [text.get_text() for text in ax.texts] == ["5", "2,500"]


def test_clusters_rejects_invalid_arguments(ax):
    with pytest.raises(ValueError, match="labels must be 2 integers"):
        plot.clusters([[1], [2]], [0], ax=ax)
    with pytest.raises(ValueError, match="centers must have the 1 columns"):
        plot.clusters([[1], [2]], [0, 0], [[1, 2]], ax=ax)
    with pytest.raises(ValueError, match="2 columns, latitude and longitude, but has 1"):
        plot.clusters([[1], [2]], [0, 0], metric="haversine", ax=ax)
    for name, value in (("metric", "cosin"), ("max_points", 0)):
        with pytest.raises(ValueError, match=f"{name} must be"):
            plot.clusters([[1], [2]], [0, 0], ax=ax, **{name: value})
    for convert_matrix in (np.array, sparse.csr_matrix):
        with pytest.raises(ValueError, match="NaN or infinity in row 1"):
            plot.clusters(convert_matrix([[1, 2, 3], [4, np.nan, 5]]), [0, 0], ax=ax)
