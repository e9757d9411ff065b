"""`fit_batch` and `predict_batch`."""

import pickle
import tracemalloc
from collections import deque

import numpy as np
import pytest
from helpers.fitting import record_calls
from helpers.problems import is_same_partition, make_blobs, problems
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, _tuning, fit_batch, predict_batch
from ckmeans._api import batch
from ckmeans._core import reference

EFFORTS = ["plain", "quick", "standard"]


def make_problems(count=5, n=60, d=4, dtype=np.float64):
    return np.random.default_rng(0).normal(size=(count, n, d)).astype(dtype)


def assert_valid_result(result, matrices, weights=None):
    for index, X in enumerate(matrices):
        centers, labels = result.cluster_centers[index], result.labels[index]
        X = np.ascontiguousarray(X, centers.dtype)
        np.testing.assert_array_equal(labels, reference.assign_clusters(X, centers))
        costs = np.square(X.astype(float) - centers[labels]).sum(axis=1)
        expected = costs.sum() if weights is None else costs @ weights[index]
        assert result.inertia[index] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.filterwarnings("ignore:.*distinct rows")
@given(problem=problems(), effort=st.sampled_from(EFFORTS), n_init=st.integers(1, 2))
def test_results_are_exact_for_any_strides(instruction_set, problem, effort, n_init):
    X, centers = problem
    matrices = [X, X[::-1], np.asfortranarray(X), np.hstack([X, X])[:, 1 : 1 + X.shape[1]]]
    result = fit_batch(matrices, len(centers), effort=effort, n_init=n_init, random_state=0)
    assert_valid_result(result, matrices)
    np.testing.assert_array_equal(predict_batch(matrices, result.cluster_centers), result.labels)


@pytest.mark.parametrize("effort", [*EFFORTS, "thorough"])
@pytest.mark.parametrize("row_count", [100, 9000])
def test_results_are_independent_of_the_thread_count(effort, row_count):
    X = make_problems(4, row_count, 3, np.float32)
    results = [fit_batch(X, 5, effort=effort, random_state=1, n_threads=n) for n in (1, 3)]
    assert pickle.dumps(results[0]) == pickle.dumps(results[1])
    assert results[0].labels.shape == (4, row_count)
    assert_valid_result(results[0], X)


def test_small_problems_stay_in_the_core_and_large_ones_use_the_estimator(monkeypatch):
    fits = record_calls(monkeypatch, batch, "fit_source")
    monkeypatch.setattr(_tuning, "MAX_SERIAL_FIT_WORK", 10_000)
    monkeypatch.setattr(_tuning, "MAX_SERIAL_ASSIGNMENT_WORK", 10_000)
    matrices = [make_problems(1, n)[0] for n in (50, 500, 70)]
    result = fit_batch(matrices, 3, random_state=0)
    assert [source.n_samples for _, source, *_ in fits] == [500]
    assert_valid_result(result, matrices)
    np.testing.assert_array_equal(
        predict_batch(matrices, result.cluster_centers)[1], result.labels[1]
    )


def test_the_search_finds_every_group():
    blobs = [make_blobs(900, 2, 30, std=0.08, seed=seed) for seed in range(12)]
    X = np.array([values for values, _ in blobs])
    result = fit_batch(X, 30, init=X[:, :30], effort="standard", random_state=0)
    for labels, (_, true_labels) in zip(result.labels, blobs, strict=True):
        assert is_same_partition(labels, true_labels)


def test_the_search_and_restarts_never_increase_the_inertia():
    X = make_problems(40, 200, 6)
    plain = fit_batch(X, 7, effort="plain", random_state=0).inertia
    for options in {"effort": "standard"}, {"effort": "plain", "n_init": 4}:
        inertia = fit_batch(X, 7, random_state=0, **options).inertia
        assert (inertia <= plain).all()
        assert inertia.sum() < 0.995 * plain.sum()


def test_equal_problems_have_their_own_random_streams():
    X = np.broadcast_to(make_problems(1, 300, 8), (6, 300, 8))
    assert len(set(fit_batch(X, 9, effort="plain", random_state=0).inertia)) == 6


@pytest.mark.parametrize("offset", [0, 1e10, -1e30])
@pytest.mark.parametrize("effort", ["quick", "auto"])
def test_one_column_is_optimal(offset, effort):
    rng = np.random.default_rng(0)
    matrices = [rng.standard_t(3, (n, 1)).round(2) for n in (12, 128, 700)]
    weights = [rng.exponential(size=len(X)) * (np.arange(len(X)) != 5) for X in matrices]
    for X in matrices:
        X[:3] += offset
    result = fit_batch(matrices, 8, sample_weight=weights, effort=effort)
    assert_valid_result(result, matrices, weights)
    for X, weight, inertia in zip(matrices, weights, result.inertia, strict=True):
        optimum = KMeans(8, effort="thorough", random_state=0).fit(X, sample_weight=weight)
        assert inertia == pytest.approx(optimum.inertia_, rel=1e-5)


def test_initial_centers_give_the_bits_of_the_estimator():
    X = make_problems(dtype=np.float32)
    result = fit_batch(X, 4, init=X[:, :4], max_iter=3)
    for matrix, centers, n_iter in zip(X, result.cluster_centers, result.n_iter, strict=True):
        model = KMeans(4, init=matrix[:4], max_iter=3).fit(matrix)
        assert (centers.tobytes(), n_iter) == (model.cluster_centers_.tobytes(), model.n_iter_)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_one_weight_vector_serves_every_problem(scale):
    X, weights = make_problems(), scale * (np.arange(60) % 3)
    result = fit_batch(X, 3, sample_weight=weights, random_state=0)
    assert_valid_result(result, X, [weights] * len(X))


@pytest.mark.parametrize(
    ("dtype", "expected_dtype"),
    [(np.float32, np.float32), (np.float16, np.float32), (">f8", float), (np.int8, float)],
)
def test_other_dtypes_are_converted_in_groups(monkeypatch, dtype, expected_dtype):
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 1000)
    X = (20 * make_problems()).astype(dtype)
    result = fit_batch(X, 3, random_state=0)
    assert result.cluster_centers.dtype == expected_dtype
    assert_valid_result(result, X)
    np.testing.assert_array_equal(predict_batch(X, result.cluster_centers), result.labels)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_other_metrics_match_the_estimator(metric):
    X = make_problems()
    result = fit_batch(X, 3, metric=metric, init=X[:, :3])
    expected = [KMeans(3, metric=metric, init=matrix[:3]).fit(matrix).labels_ for matrix in X]
    np.testing.assert_array_equal(result.labels, expected)
    np.testing.assert_array_equal(predict_batch(X, result.cluster_centers, metric=metric), expected)


def test_too_few_distinct_rows_give_one_warning():
    X = make_problems(d=1)
    X[2:4] = X[2:4] > 0
    with pytest.warns(Warning, match=r"2 problems .* n_clusters=3 .* X\[2\]") as warnings:
        result = fit_batch(X, 3)
    assert (len(warnings), result.inertia[2]) == (1, 0)


@pytest.mark.parametrize(
    "convert", [deque, iter, lambda m: dict(enumerate(m)).values(), lambda m: np.array(m, object)]
)
def test_any_sequence_of_matrices_equals_a_list(convert):
    matrices = [make_problems(1, n)[0] for n in (20, 30)]
    expected = fit_batch(matrices, 3, random_state=0).inertia
    np.testing.assert_array_equal(fit_batch(convert(matrices), 3, random_state=0).inertia, expected)


def test_a_scalar_weight_scales_the_inertia():
    X = make_problems()
    inertias = [fit_batch(X, 3, sample_weight=w, init=X[:, :3]).inertia for w in (None, 2.0)]
    np.testing.assert_allclose(inertias[1], 2 * inertias[0])


def test_a_large_narrow_problem_is_not_converted_whole():
    X = np.random.default_rng(0).integers(256, size=(1, 100_000, 128), dtype=np.uint8)
    tracemalloc.start()
    predict_batch(X, fit_batch(X, 4, effort="quick").cluster_centers)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * X.nbytes


def test_verbose_reports_the_problems_and_their_inertia(capsys):
    result = fit_batch(make_problems(100), 3, verbose=1)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 20
    assert lines[-1] == f"100 of 100 problems: inertia {result.inertia.sum():.9g}"


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize(("n", "d"), [(60, 1), (60, 4), (9000, 4)])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_an_invalid_value_is_located(effort, n, d, value, name):
    X = make_problems(n=n, d=d)
    X[3, 17, d - 1] = value
    message = rf"X\[3\] contains {name}, first at row 17, column {d - 1}"
    with pytest.raises(ValueError, match=message):
        fit_batch(X, 3, effort=effort)
    with pytest.raises(ValueError, match=message):
        predict_batch(X, X[:, :3])


ONES = np.ones((5, 60))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((5, 60)), {}, r"shape \(5, 60\).*X\[:, :, None\]"),
        ([], {}, "has no problem"),
        ([np.eye(4), np.eye(4)[:2]], {}, r"X\[1\] has 2 rows, fewer than n_clusters=3"),
        ([np.eye(4), np.eye(5)], {}, r"X\[1\] has 5 columns, but X\[0\] has 4"),
        ([np.eye(4), np.ones(4)], {}, r"X\[1\] must have shape"),
        ([np.eye(4), [[1, 2], [3]]], {}, r"X\[1\] "),
        ([np.eye(4), np.eye(4) * 1e-200], {}, r"X\[1\] has rows that differ by"),
        ([np.eye(4), np.eye(4) * 1e200], {}, r"X\[1\] has rows more than"),
        (None, {"sample_weight": ONES[:4]}, "each of 5 problems, not 4"),
        (None, {"sample_weight": ONES[:, 1:]}, r"sample_weight\[0\] must have one value"),
        (None, {"sample_weight": ONES * np.c_[[1, 1, -1, 1, 1]]}, r"sample_weight\[2\] .* row 0"),
        (None, {"sample_weight": ONES * np.c_[[1, 0, 1, 1, 1]]}, r"sample_weight\[1\] is zero"),
        (None, {"init": np.ones((3, 4))}, r"init must have shape \(5, 3, 4\)"),
        (None, {"init": np.full((5, 3, 4), np.nan)}, r"init\[0\] contains NaN"),
        (None, {"sample_weight": [None, *ONES[1:]]}, r"sample_weight\[0\] "),
        (None, {"init": "best"}, "init must be one of"),
        (None, {"max_iter": 0}, "max_iter must be at least 1"),
    ],
)
def test_invalid_arguments_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        fit_batch(make_problems() if X is None else X, 3, **options)


def test_predict_batch_checks_the_centers_and_accepts_a_problem_without_rows():
    X = make_problems()
    centers = X[:, :3].copy()
    assert len(predict_batch([X[0], X[1, :0]], centers[:2])[1]) == 0
    with pytest.raises(ValueError, match=r"must have shape \(5, n_clusters, 4\)"):
        predict_batch(X, centers[0])
    centers[4, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r"cluster_centers\[4\] contains NaN, first at row 1"):
        predict_batch(X, centers)
