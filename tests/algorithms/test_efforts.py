"""Weights, sparse rows and extreme values, under each effort."""

import numpy as np
import pytest
import scipy.sparse
from helpers.problems import assert_valid_fit, is_same_partition, make_blobs

from ckmeans import KMeans

EFFORTS = ["plain", "quick", "standard", "thorough"]


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("sparse", [False, True])
def test_each_effort_accepts_weights_and_sparse_rows(effort, sparse):
    X, true_labels = make_blobs(400, 6, 5)
    weights = np.random.default_rng(0).integers(3, size=400)
    X[weights == 0] += 50
    model = KMeans(5, effort=effort, random_state=0)
    model.fit(scipy.sparse.csr_array(X) if sparse else X, sample_weight=weights)
    assert is_same_partition(model.labels_[weights > 0], true_labels[weights > 0])


@pytest.mark.parametrize("effort", ["quick", "standard"])
@pytest.mark.parametrize("other_weight", [0, 1e-9])
def test_fit_is_valid_if_a_few_rows_have_most_of_the_weight(effort, other_weight):
    X = np.random.default_rng(0).normal(size=(60_000, 8))
    weights = np.where(np.arange(len(X)) < 120, 1, other_weight)
    assert_valid_fit(KMeans(100, effort=effort, random_state=0).fit(X, None, weights), X, weights)


@pytest.mark.parametrize("effort", EFFORTS)
def test_fit_is_valid_over_the_whole_float32_range(effort):
    X = (np.random.default_rng(0).uniform(-1, 1, (500, 3)) * 3.4e38).astype(np.float32)
    model = KMeans(5, effort=effort, random_state=0).fit(X)
    assert model.cluster_centers_.shape == (5, 3)
    assert_valid_fit(model, X)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("used_count", [1, 3, 40])
@pytest.mark.filterwarnings("ignore:.*distinct")
def test_fit_is_valid_for_sparse_rows_with_mostly_empty_columns(effort, metric, used_count):
    rng = np.random.default_rng(0)
    used_columns = rng.choice(9000, used_count, replace=False)
    X = np.zeros((150, 9000))
    X[np.arange(150).repeat(4), rng.choice(used_columns, 600)] = 1  # with many ties
    rows = scipy.sparse.csr_array(X)
    model = KMeans(6, metric=metric, effort=effort, random_state=0).fit(rows)
    np.testing.assert_array_equal(model.labels_, model.predict(rows))
    assert len(set(model.labels_)) == min(6, len(np.unique(X[:, used_columns], axis=0)))
    assert not np.delete(model.cluster_centers_, used_columns, axis=1).any()
    assert model.inertia_ == pytest.approx(-model.score(X), abs=1e-9)
