"""Reference implementations of the metrics, and rows that are valid for all of them."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

EARTH_RADIUS = 6371.0088


def compute_cityblock(a, b):
    return np.abs(a - b).sum()


def compute_reference_manhattan(X, centers):
    """The terms are added in the order of the reference loop."""
    distances = np.zeros((len(X), len(centers)))
    for column in range(X.shape[1]):
        distances += np.abs(X[:, column, None].astype(float) - centers[:, column])
    return distances


def make_coordinates(n, seed=0):
    return np.random.default_rng(seed).uniform([-90, -180], [90, 180], (n, 2))


REFERENCE_DISTANCES = {
    "euclidean": cdist,
    "manhattan": compute_reference_manhattan,
    "cosine": cosine_distances,
    "haversine": lambda X, Y: EARTH_RADIUS * haversine_distances(np.radians(X), np.radians(Y)),
    compute_cityblock: compute_reference_manhattan,
}
