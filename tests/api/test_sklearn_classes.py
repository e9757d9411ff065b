"""`MiniBatchKMeans` and `BisectingKMeans`."""

import dask.array as da
import numpy as np
import pytest
from helpers.problems import assert_valid_fit, get_result_bits, is_same_partition, make_blobs
from scipy import sparse

from ckmeans import BisectingKMeans, MiniBatchKMeans

each_class = pytest.mark.parametrize("estimator_class", [MiniBatchKMeans, BisectingKMeans])


@each_class
@pytest.mark.parametrize("n", [300, 50_000])
def test_fit_is_exact_and_independent_of_threads(estimator_class, n):
    X = make_blobs(n, 3, 6)[0]
    model, parallel_model = (estimator_class(6, random_state=0, n_threads=t).fit(X) for t in (1, 3))
    assert_valid_fit(model, X)
    assert get_result_bits(model) == get_result_bits(parallel_model)


@each_class
@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine", "nan_euclidean"])
def test_rows_of_weight_zero_get_no_center(estimator_class, metric):
    X = np.array([[10.0, 50], [40, 5], [-30, -20]]).repeat(20, axis=0)
    X = np.vstack([X + np.random.default_rng(0).normal(size=X.shape), [[-80, 150]]])
    model = estimator_class(3, metric=metric, random_state=0).fit(X, sample_weight=[1] * 60 + [0])
    assert is_same_partition(model.labels_[:60], np.arange(60) // 20)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_minibatch_finds_the_topics_of_wide_sparse_rows(metric):
    rng, topics = np.random.default_rng(0), np.arange(600) % 2
    columns = (rng.integers(300, size=(600, 15)) + 300 * topics[:, None]).ravel()
    X = sparse.csr_array((np.ones(9000), (np.arange(9000) // 15, columns)))
    assert is_same_partition(
        MiniBatchKMeans(2, metric=metric, random_state=0).fit_predict(X), topics
    )


@each_class
def test_too_few_distinct_rows_give_a_warning(estimator_class):
    with pytest.warns(UserWarning, match="only 2 distinct rows"):
        assert estimator_class(4, random_state=0).fit([[0], [1]] * 5).inertia_ == 0


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("biggest_inertia", [0.5, 100, 110]), ("largest_cluster", [0, 1, 105])],
)
def test_strategy_chooses_the_cluster_to_split(strategy, expected):
    model = BisectingKMeans(3, bisecting_strategy=strategy, n_init=5, random_state=0)
    model.fit([[0], [0], [1], [1], [100], [110]])
    assert sorted(model.cluster_centers_.ravel()) == expected


def test_init_function_receives_the_rows_of_each_split():
    row_counts = []

    def select_extremes(X, n_clusters, random_state):
        row_counts.append(len(X))
        return X[[0, -1]]

    BisectingKMeans(3, init=select_extremes).fit([[0], [1], [2], [100], [110]])
    assert row_counts == [5, 2]


def test_minibatch_fits_dask_input_and_counts_steps():
    X, true_labels = make_blobs(300, 3, 4)
    model = MiniBatchKMeans(4, random_state=0).fit(da.from_array(X, chunks=(100, 3)))
    assert is_same_partition(model.labels_.compute(), true_labels)
    assert model.n_steps_ + 1 == model.partial_fit(X).n_steps_


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (MiniBatchKMeans(2, batch_size=0), "batch_size"),
        (MiniBatchKMeans(2, reassignment_ratio=-1), "reassignment_ratio"),
        (BisectingKMeans(2, bisecting_strategy="widest"), "bisecting_strategy"),
        (BisectingKMeans(2, init=np.eye(2)), "seeds each split"),
    ],
)
def test_invalid_parameter_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.eye(2))
