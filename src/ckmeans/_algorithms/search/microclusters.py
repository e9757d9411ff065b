"""Microclusters: the means and weights of a few dozen small clusters for each center.

A sample misplaces each cluster's mean, whereas microclusters err only near the boundaries. So far
fewer of them distinguish two optima.
"""

import numpy as np

from ckmeans._algorithms.coreset import build_coreset
from ckmeans._algorithms.results import Solution
from ckmeans._algorithms.search.stages import select_search_rows
from ckmeans._core.lloyd import accumulate_cluster_sums
from ckmeans._data.row_block import RowBlock


def build_microclusters(
    rows: RowBlock, solution: Solution, count: int, sample_factor: float, rng: np.random.Generator
) -> tuple[RowBlock, Solution]:
    """Return about `count` weighted rows, and the solution that the same centers give there."""
    sample = select_search_rows(rows, solution, sample_factor, rng)
    labels = solution.labels if sample is rows else sample.assign_labels(solution.centers)
    _, seeds = build_coreset(sample, solution.centers, labels, count, rng)
    totals = np.zeros((len(seeds), rows.n_features + 1))
    accumulate_cluster_sums(sample, sample.assign_labels(sample.to_dense(seeds)), totals, 1)
    totals = totals[totals[:, -1] > 0]
    means = RowBlock(totals[:, :-1] / totals[:, -1:], totals[:, -1].copy(), rows.thread_pool)
    labels = means.assign_labels(solution.centers)
    weights, costs = means.compute_cluster_costs(solution.centers, labels)
    return means, Solution(solution.centers, labels, weights, costs, 0)
