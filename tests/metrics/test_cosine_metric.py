"""The cosine metric."""

import numpy as np
import pytest
from helpers.problems import make_row_block
from scipy import sparse

from ckmeans import KMeans
from ckmeans._core import reference
from ckmeans._core.data import normalize_rows


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cosine_labels_equal_the_reference_loop_on_unit_vectors(instruction_set, dtype):
    X = np.random.default_rng(0).normal(size=(500, 19)).astype(dtype)
    model = KMeans(9, metric="cosine", random_state=0).fit(X)
    unit_rows, _ = normalize_rows(make_row_block(X), False)
    assert model.cluster_centers_.dtype == dtype
    np.testing.assert_allclose(unit_rows, X / np.linalg.norm(X, axis=1, keepdims=True), 1e-6)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, 1e-6)
    expected = reference.assign_clusters(unit_rows, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, expected)


def test_cosine_distances_do_not_depend_on_row_norms():
    X = np.random.default_rng(0).normal(size=(200, 9))
    norms = 10.0 ** np.random.default_rng(1).integers(-300, 300, (200, 1))
    model = KMeans(4, metric="cosine", random_state=0).fit(X)
    np.testing.assert_allclose(model.transform(X * norms), model.transform(X))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, np.asfortranarray])
def test_cosine_zero_row_gets_label_0_and_moves_no_center(form):
    X = np.array([[0, 0], [0, 2.0], [0, 5], [3, 0], [0, 0], [1, 0]])
    rows = form(X)
    model = KMeans(2, metric="cosine", init=[[1, 3], [3, 1]]).fit(rows)
    assert model.cluster_centers_.tolist() == [[0, 1], [1, 0]]
    assert model.labels_.tolist() == model.predict(rows).tolist() == [0, 0, 0, 1, 0, 1]
    assert model.inertia_ == -model.score(rows) == 2
    assert model.transform(rows)[0].tolist() == [1, 1]
    np.testing.assert_array_equal(sparse.csr_array(rows).toarray(), X)


def test_cosine_rejects_all_zero_input_and_zero_initial_centers():
    for zeros in (np.zeros((4, 2)), sparse.csr_array((4, 2))):
        with pytest.raises(ValueError, match="only rows of zeros"):
            KMeans(2, metric="cosine").fit(zeros)
    with pytest.raises(ValueError, match="init is all zeros at row 1"):
        KMeans(2, metric="cosine", init=[[1, 0], [0, 0]]).fit(np.eye(2))


@pytest.mark.parametrize("effort", ["standard", "thorough"])
def test_cosine_center_of_rows_that_sum_to_zero_has_unit_norm(instruction_set, effort):
    X = np.vstack([np.tile(np.vstack([np.eye(25), -np.eye(25)]), (10, 1)), np.ones((45, 25))])
    unit_rows = X / np.linalg.norm(X, axis=1, keepdims=True)
    for seed in range(12):
        model = KMeans(2, metric="cosine", effort=effort, random_state=seed).fit(X)
        np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
        cosines = unit_rows @ model.cluster_centers_.T
        assert model.inertia_ == pytest.approx((1 - cosines.max(axis=1)).sum())


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("init", ["k-means++", "random", "farthest"])
@pytest.mark.parametrize(
    "options", [{}, {"effort": "quick"}, {"effort": "plain"}, {"effort": "thorough"}, {"trim": 0.1}]
)
@pytest.mark.parametrize("repeat_count", [1, 50, 20_000])
def test_a_zero_row_never_becomes_a_center(form, init, options, repeat_count):
    X = form(np.array([[0.0, 0]] + [[1, 0], [0, 1]] * repeat_count))
    if repeat_count == 1 and "trim" in options:
        options = {"outlier_std": 3}
    model = KMeans(3, metric="cosine", init=init, random_state=0, **options).fit(X)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
