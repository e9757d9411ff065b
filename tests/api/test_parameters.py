"""An invalid parameter of `KMeans` raises an error that names it."""

import numpy as np
import pytest
from helpers.problems import make_blobs

from ckmeans import KMeans

X = np.round(make_blobs(240, 3, 4)[0] * 20 + 9)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0),
        ("n_clusters", 2.5),
        ("n_clusters", True),
        ("init", "best"),
        ("init", [[1, 2, 3]]),
        ("init", np.full((8, 3), np.nan)),
        ("n_init", 0),
        ("max_iter", -1),
        ("tol", -1),
        ("tol", np.nan),
        ("random_state", "x"),
        ("n_threads", 0),
        ("algorithm", "full"),
    ],
)
def test_invalid_parameter_is_named_in_the_error(name, value):
    with pytest.raises(ValueError, match=name):
        KMeans(**{name: value}).fit(X)
