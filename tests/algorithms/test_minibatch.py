"""Mini-batch training, which `effort="quick"` uses for large k."""

import numpy as np
import pytest
from helpers.fitting import compute_inertia_ratio, make_context, make_groups, record_calls
from helpers.problems import assert_valid_fit, get_result_bits, is_same_partition, make_blobs

from ckmeans import KMeans
from ckmeans._algorithms import minibatch
from ckmeans._algorithms.fit import find_solution
from ckmeans._algorithms.lloyd import loop
from ckmeans._algorithms.search import swaps
from ckmeans._core.system import ThreadPool
from ckmeans._core.training import MiniBatchState
from ckmeans._data.row_block import RowBlock


def test_quick_finds_separate_groups(instruction_set):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(100, size=6000)
    X = 2 * rng.normal(size=(100, 64))[true_labels] + rng.normal(size=(6000, 64))
    model = KMeans(100, effort="quick", random_state=0).fit(X)
    assert_valid_fit(model, X)
    assert model.inertia_ < 1.1 * 6000 * 64


def test_quick_has_lower_inertia_than_plain_with_many_columns():
    X = np.random.default_rng(0).normal(size=(4000, 256)).astype(np.float32)
    assert compute_inertia_ratio(X, 100) < 1


def test_quick_separates_groups_that_are_too_tight_for_int8():
    X, true_labels = make_blobs(8000, 64, 60, std=1e-4)
    X[true_labels < 30] += 1e6
    model = KMeans(60, effort="quick", random_state=0).fit(X)
    assert is_same_partition(model.labels_, true_labels)


@pytest.mark.parametrize("outlier_scale", [30, 300, 1e4, 1e30])
def test_an_outlier_does_not_increase_the_inertia_of_the_other_rows(outlier_scale):
    X = np.random.default_rng(0).normal(size=(8000, 64))
    baseline_inertia = KMeans(99, effort="quick", random_state=0).fit(X).inertia_
    X[17] *= outlier_scale
    model = KMeans(100, effort="quick", random_state=0).fit(X)
    assert_valid_fit(model, X)
    assert model.inertia_ < 1.03 * baseline_inertia


@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_quick_with_cosine_and_weights_is_exact_and_independent_of_the_thread_count(max_iter):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(1, 1, size=(8000, 64)), rng.integers(3, size=8000)
    options = {"metric": "cosine", "effort": "quick", "max_iter": max_iter, "random_state": 0}
    models = [KMeans(100, n_threads=count, **options).fit(X, None, weights) for count in (1, 3)]
    assert get_result_bits(models[0]) == get_result_bits(models[1])
    assert models[0].n_iter_ <= max_iter
    np.testing.assert_allclose(np.linalg.norm(models[0].cluster_centers_, axis=1), 1)
    np.testing.assert_array_equal(models[0].labels_, (X @ models[0].cluster_centers_.T).argmax(1))


@pytest.mark.parametrize(("max_iter", "expected_passes"), [(1, 1), (2, 2), (300, 8)])
def test_max_iter_limits_the_training_passes_and_n_iter_counts_them(
    monkeypatch, max_iter, expected_passes
):
    steps = []

    class RecordingState(MiniBatchState):
        def run_step(self, minibatch_index, *arguments):
            steps.append(minibatch_index)
            super().run_step(minibatch_index, *arguments)

    monkeypatch.setattr(minibatch, "MiniBatchState", RecordingState)
    X = np.random.default_rng(0).normal(size=(8000, 64))
    model = KMeans(100, effort="quick", max_iter=max_iter, random_state=0).fit(X)
    assert steps == list(range(max(steps) + 1)) * expected_passes
    assert model.n_iter_ == expected_passes


def test_quick_reports_the_position_of_a_nan():
    X = np.random.default_rng(0).normal(size=(8000, 64))
    X[7001, 5] = np.nan
    with pytest.raises(ValueError, match="row 7001, column 5"):
        KMeans(100, effort="quick", random_state=0).fit(X)


def test_quick_warns_of_too_few_distinct_rows():
    X = np.tile(np.random.default_rng(0).normal(size=(40, 64)), (200, 1))
    with pytest.warns(Warning, match="distinct"):
        model = KMeans(100, effort="quick", random_state=0).fit(X)
    assert model.inertia_ == 0


@pytest.mark.parametrize(("n", "d", "k"), [(6000, 64, 200), (90_000, 12, 40)])
def test_quick_is_exact_deterministic_and_within_one_percent_of_plain(n, d, k):
    X = np.random.default_rng(0).normal(size=(n, d)).astype(np.float32)
    models = [
        KMeans(k, effort="quick", random_state=0, n_threads=count).fit(X) for count in (1, 2, 5)
    ]
    assert len({get_result_bits(model) for model in models}) == 1
    assert_valid_fit(models[0], X)
    assert models[0].inertia_ < 1.01 * KMeans(k, effort="plain", random_state=0).fit(X).inertia_


@pytest.mark.parametrize("row_count", [12_000, 30_000])
@pytest.mark.parametrize("frequent_count", [1, 5, 3000])
def test_quick_trains_on_distinct_rows(monkeypatch, row_count, frequent_count):
    trainings = record_calls(monkeypatch, minibatch, "MiniBatchState")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 64))
    X[0] = 0
    X = rng.permutation(np.vstack([X, X[rng.integers(frequent_count, size=row_count - 3000)]]))
    assert compute_inertia_ratio(X, 200) < 1.1
    rows, *_ = trainings[-1]  # the others are for the probe and the tree
    assert 3000 <= rows.n_samples <= 3000 + 3000 // 16


def test_a_frequent_row_does_not_attract_all_other_rows():
    X = np.random.default_rng(0).standard_normal((80_000, 64), np.float32)
    X[8000:] = 0
    model = KMeans(120, effort="quick", random_state=0).fit(X)
    expected = KMeans(120, effort="quick", random_state=0).fit(X[:8000]).inertia_
    assert model.inertia_ < 1.03 * expected


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("low_memory", [False, True])
def test_quick_seeds_are_distinct_if_duplicates_are_not_merged(monkeypatch, init, low_memory):
    trainings = record_calls(monkeypatch, minibatch, "MiniBatchState")
    relocations = record_calls(monkeypatch, loop, "NativeLloyd")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 32)) * (rng.random((8000, 1)) < 0.5)  # zeros of both signs
    context = make_context(200, "quick", init, rng=rng)
    find_solution(RowBlock(X, None, ThreadPool(1), low_memory=low_memory), context)
    rows, seeds, *_ = trainings[-1]
    assert (rows.n_samples, len(np.unique(seeds, axis=0)), len(relocations)) == (8000, 200, 0)


def test_quick_skips_training_with_fewer_distinct_rows_than_clusters(monkeypatch):
    trainings = record_calls(monkeypatch, minibatch, "MiniBatchState")
    lloyd_runs = record_calls(monkeypatch, minibatch, "run_to_convergence")
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(40, 64)), (200, 1))
    context = make_context(100, "quick", rng=rng)
    solution = find_solution(RowBlock(X, None, ThreadPool(1), low_memory=True), context)
    assert (solution.cost, len(trainings), [rows.n_samples for rows, *_ in lloyd_runs]) == (
        0,
        0,
        [40],
    )
    np.testing.assert_array_equal(solution.centers[solution.labels], X)


def test_dominant_columns_do_not_end_the_training(instruction_set, monkeypatch):
    lloyd_runs = record_calls(monkeypatch, minibatch, "run_to_convergence")
    X = make_groups(6000, 64, 500, 2) * np.where(np.arange(64) < 2, 300, 1)
    assert compute_inertia_ratio(X, 200) < 1.03
    assert not lloyd_runs


def test_quick_separates_near_duplicates():
    assert compute_inertia_ratio(make_groups(8000, 64, 350, scale=40), 300) < 1.1


def test_a_warm_start_keeps_converged_centers_and_improves_others():
    X = make_groups(8000, 64, 20, 1)
    converged = KMeans(100, init=X[:100], tol=0).fit(X)
    model = KMeans(100, init=converged.cluster_centers_, effort="quick").fit(X)
    np.testing.assert_array_equal(model.labels_, converged.labels_)
    inertias = [
        KMeans(100, init=X[:100], effort="quick", max_iter=n).fit(X).inertia_ for n in (1, 5)
    ]
    assert inertias[1] < inertias[0] < -KMeans.from_centers(X[:100]).score(X)


def test_swaps_use_only_the_remaining_iterations(monkeypatch):
    merges = record_calls(monkeypatch, swaps, "merge_clusters")
    X = make_groups(8000, 32, 200, 10, 1.5)
    for max_iter, expected_count in (8, 0), (12, 1):
        KMeans(200, effort="quick", max_iter=max_iter, random_state=0).fit(X)
        assert len(merges) == expected_count
