"""The kernels of Ward's method."""

import numpy as np
import pytest

from ckmeans._core.training import compute_merged_labels, find_ward_merges


def test_merged_labels_follow_a_chain_of_merges():
    assert compute_merged_labels(6, np.array([[1, 0], [4, 1], [3, 5]])).tolist() == [
        2,
        2,
        0,
        1,
        2,
        1,
    ]


@pytest.mark.parametrize("index", range(5))
@pytest.mark.parametrize("outlier", [3.4e38, 1e140])
def test_an_outlying_center_does_not_change_the_cheapest_merge(instruction_set, outlier, index):
    x, cluster_weights = (
        np.insert([0.0, 10, 11, 50], index, outlier),
        np.insert([100.0] * 4, index, 1),
    )
    pairs, costs = find_ward_merges(abs(x[:, None] - x), cluster_weights, 1)
    assert sorted(x[pairs[0]]) == [10, 11]
    assert costs[0] == pytest.approx(50)
