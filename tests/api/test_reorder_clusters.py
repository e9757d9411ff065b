"""`reorder_clusters` changes the numbering, and nothing else."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from ckmeans import KMeans
from ckmeans._algorithms.matching import solve_assignment

CENTERS = np.array([[10.0, 50], [40, 5], [-30, -20]])
X = np.repeat(CENTERS, [20, 60, 40], axis=0) + np.random.default_rng(0).normal(size=(120, 2))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine", "manhattan"])
def test_statistics_and_labels_follow_their_cluster(metric):
    rows = np.vstack([X, [[-80, 150]]])
    model = KMeans(3, metric=metric, outlier_std=5, random_state=0).fit(rows)
    scores, inertia = model.outlier_score(rows), model.inertia_
    assert model.reorder_clusters("size") is model
    assert model.labels_.tolist() == [2] * 20 + [0] * 60 + [1] * 40 + [-1]
    assert (model.summary().sizes.tolist(), model.inertia_) == ([60, 40, 20], inertia)
    model.reorder_clusters([2, 0, 1])
    assert model.summary().sizes.tolist() == [20, 60, 40]
    np.testing.assert_array_equal(model.predict(rows), model.labels_, strict=True)
    np.testing.assert_array_equal(model.outlier_score(rows), scores)


def test_lazy_labels_are_renumbered():
    model = KMeans(3, random_state=0).fit(da.from_array(X, chunks=(50, 2)))
    labels = model.reorder_clusters("size").labels_
    assert labels.compute().tolist() == [2] * 20 + [0] * 60 + [1] * 40


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ([[21], [1], [11]], [20, 0, 10]),
        ([[19], [9]], [20, 10, 0]),
        ([[99], [21], [11], [1]], [0, 20, 10]),
        ([[16], [21], [-50]], [10, 20, 0]),  # the nearest center of both 16 and 21 is 20
    ],
)
def test_clusters_take_the_indices_of_their_matches(reference, expected):
    model = KMeans.from_centers([[0], [10], [20]]).reorder_clusters(KMeans.from_centers(reference))
    assert model.cluster_centers_.ravel().tolist() == expected


@pytest.mark.parametrize("seed", range(20))
def test_assignment_is_optimal(seed):
    rng = np.random.default_rng(seed)
    costs = rng.random((1 + seed, 1 + seed + seed % 3)).round(1 + seed % 2 * 9)
    columns = solve_assignment(costs)
    assert len(set(columns)) == len(costs)
    expected = costs[linear_sum_assignment(costs)].sum()
    assert costs[np.arange(len(costs)), columns].sum() == pytest.approx(expected)


@pytest.mark.parametrize("order", ["weight", [0, 1], [0, 1, 1], [0.0, 1.0, 2.0], [-1, 0, 1], None])
def test_invalid_order_is_refused(order):
    with pytest.raises(ValueError, match="permutation of the integers from 0 to 2"):
        KMeans.from_centers(CENTERS).reorder_clusters(order)


def test_reference_with_other_columns_is_refused():
    model = KMeans.from_centers(pd.DataFrame(CENTERS, columns=["a", "b"]))
    with pytest.raises(ValueError, match="same order"):
        model.reorder_clusters(KMeans.from_centers(pd.DataFrame(CENTERS, columns=["b", "a"])))
    with pytest.raises(ValueError, match="model of 1 features, but this one has 2"):
        model.reorder_clusters(KMeans.from_centers([[0]]))
