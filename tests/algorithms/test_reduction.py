"""Deduplication before a fit."""

import numpy as np
import pytest
from helpers.fitting import record_calls
from helpers.problems import assert_valid_fit

from ckmeans import KMeans
from ckmeans._algorithms import reduction
from ckmeans._algorithms.lloyd import loop
from ckmeans._core import reference
from ckmeans._core.system import ThreadPool
from ckmeans._data.row_block import RowBlock


def test_deduplication_runs_and_keeps_the_reference_result(monkeypatch):
    lloyd_runs = record_calls(monkeypatch, loop, "create_lloyd_state")
    X = np.random.default_rng(0).integers(12, size=(50_000, 3)).astype(float)
    centers = np.random.default_rng(1).uniform(0, 11, (45, 3))
    model = KMeans(45, init=centers, max_iter=9, tol=0).fit(X)
    assert [rows.n_samples for rows, *_ in lloyd_runs] == [12**3]
    for _ in range(9):
        reference.update_centroids(X, reference.assign_clusters(X, centers), centers)
    np.testing.assert_array_equal(model.cluster_centers_, centers)
    assert_valid_fit(model, X)


@pytest.mark.parametrize("max_low_memory_rows", [0, 39, 40])
def test_low_memory_rows_are_merged_up_to_the_limit(max_low_memory_rows):
    X = np.tile(np.random.default_rng(0).normal(size=(40, 4)), (500, 1))
    rows = RowBlock(X, None, ThreadPool(1), low_memory=True)
    merged = reduction.merge_duplicates(rows, 100, 10, max_low_memory_rows=max_low_memory_rows)
    assert (merged and merged.rows.n_samples) == (40 if max_low_memory_rows == 40 else None)
