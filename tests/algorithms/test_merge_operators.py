"""Merging clusters by Ward's criterion, on each instruction set."""

import numpy as np
import pytest
from helpers.problems import make_row_block
from scipy.cluster import hierarchy

from ckmeans._algorithms.search.operators import merge_clusters, rank_merges


@pytest.mark.parametrize("scale", [1e-130, 1, 1e130])
def test_merge_costs_are_correct_at_any_scale(instruction_set, scale):
    centers, cluster_weights = np.array([[0.0], [1], [4], [1e9]]) * scale, np.array([1, 3, 4, 1.0])
    pairs, costs = rank_merges(
        make_row_block(centers), centers, cluster_weights, 2, np.random.default_rng(0)
    )
    assert pairs.tolist() == [[0, 1], [0, 2]] or pairs.tolist() == [[0, 1], [2, 0]]
    np.testing.assert_allclose(costs / scale**2, [0.75, 2 * 3.25**2], rtol=1e-5)


def test_merges_match_scipy_ward_linkage(instruction_set):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    groups = hierarchy.fcluster(hierarchy.ward(X), 9, "maxclust")
    expected = sorted(X[groups == j].mean(axis=0).tolist() for j in range(1, 10))
    np.testing.assert_allclose(
        sorted(merge_clusters(make_row_block(X), X.copy(), np.ones(80), 9, rng).tolist()), expected
    )
