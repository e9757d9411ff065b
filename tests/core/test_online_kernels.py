"""The running means of `partial_fit`."""

import numpy as np
import pytest
from helpers.problems import make_row_block

from ckmeans._core.training import update_running_means


@pytest.mark.parametrize("sparse", [False, True])
def test_running_means_match_a_hand_computed_case(instruction_set, sparse):
    rows = make_row_block(
        np.array([[4.0, 0], [0, 8], [9, 9]]), np.array([1.0, 2, 0]), sparse=sparse
    )
    centers, cluster_weights = np.array([[4.0, 4], [1, 1]]), np.array([1.0, 0])
    update_running_means(rows, np.int32([0, 0, 1]), centers, cluster_weights, False)
    assert (centers.tolist(), cluster_weights.tolist()) == ([[2, 5], [1, 1]], [4, 0])
