"""The haversine metric."""

import numpy as np
import pytest
from helpers.distances import REFERENCE_DISTANCES, make_coordinates
from helpers.problems import is_same_partition, make_blobs
from scipy import sparse

from ckmeans import KMeans
from ckmeans._core.data import embed_coordinates
from ckmeans._core.system import ThreadPool


def test_haversine_embeds_coordinates_as_unit_vectors():
    degrees = make_coordinates(2000) * [1, 2]
    latitude, longitude = np.radians(degrees).T
    x, y = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    expected = np.column_stack([x, y, np.sin(latitude)])
    np.testing.assert_allclose(embed_coordinates(degrees, ThreadPool(1)), expected, 0, 2e-15)
    equal_pairs = embed_coordinates(
        np.array([[90.0, 3], [90, 77], [5, 180], [5, -180]]), ThreadPool(1)
    )
    np.testing.assert_array_equal(equal_pairs[::2], equal_pairs[1::2])


def test_haversine_clusters_cross_the_date_line_and_the_pole():
    X = [[89, 0], [89, 90], [89, 180], [89, -90], [0, 179], [0, -179], [1, 180], [-1, -180]]
    model = KMeans(2, metric="haversine", random_state=0).fit(X)
    pole, date_line = model.cluster_centers_[model.labels_[[0, 4]]]
    assert is_same_partition(model.labels_, [0] * 4 + [1] * 4)
    assert (pole[0], date_line[0], abs(date_line[1])) == pytest.approx((90, 0, 180))


def test_haversine_resolves_meters_in_float32_coordinates():
    offsets, true_labels = make_blobs(300, 2, 3)
    X = (offsets * 1e-4 + [48.85, 2.35]).astype(np.float32)
    model = KMeans(3, metric="haversine", random_state=0).fit(X)
    expected = REFERENCE_DISTANCES["haversine"](X.astype(float), model.cluster_centers_)
    assert is_same_partition(model.labels_, true_labels)
    np.testing.assert_allclose(model.transform(X), expected, 0, 1e-9)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[10, 20], [139.7, 35.7]], "latitude of 139.7 at row 1.*swapped"),
        ([[10, 20], [10, 4e5]], "longitude of 400000 at row 1"),
        ([[1, 2, 3]], "two columns"),
        (sparse.eye_array(2), "X is sparse, which suits the euclidean and cosine metrics"),
    ],
)
def test_haversine_rejects_invalid_coordinates(X, message):
    with pytest.raises(ValueError, match=message):
        KMeans(1, metric="haversine").fit(X)
