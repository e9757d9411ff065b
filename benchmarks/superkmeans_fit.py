"""A default SuperKMeans fit. It runs in the Python that SUPERKMEANS_PYTHON names, such as 3.11."""

import os
import time

import numpy as np

PYTHON = os.environ.get("SUPERKMEANS_PYTHON", "")


def time_fit(X: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    """Return the seconds to train and to label every row, and the centers."""
    from superkmeans import SuperKMeans

    start, model = time.perf_counter(), SuperKMeans(k, X.shape[1])
    centers = model.train(X)
    model.assign(X, centers)
    return time.perf_counter() - start, centers
