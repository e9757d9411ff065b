"""ckmeans.capi, through a module that is compiled against the installed declarations."""

import importlib
import mmap
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.problems import (
    compute_reference_distances,
    is_same_partition,
    make_blobs,
    make_row_block,
    problems,
)
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, capi
from ckmeans._algorithms.lloyd.loop import run_lloyd
from ckmeans._core import reference
from ckmeans._core.lloyd import NativeLloyd
from ckmeans._core.system import list_instruction_sets

BAD_ARGUMENT, NO_MEMORY, NOT_FINITE = -1, -2, -3
each_function = pytest.mark.parametrize("name", ["update_centroids", "assign", "lloyd"])
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(scope="module")
def consumer(tmp_path_factory):
    directory = tmp_path_factory.mktemp("consumer")
    shutil.copy(Path(__file__).with_name("capi_consumer.pyx"), directory)
    # Allow the compiler to fuse multiplies and adds, as -march=native would.
    flags = "-O2 -ffp-contract=fast" + " -mfma" * ("avx2" in list_instruction_sets())
    subprocess.run(
        [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "capi_consumer.pyx"],
        cwd=directory,
        env=os.environ | {"CFLAGS": flags},
        check=True,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        return importlib.import_module("capi_consumer")


def call_with_arrays(function, X, centers, labels, **changes):
    arguments = {"n": len(X), "k": len(centers), "d": X.shape[1]} | changes
    addresses = [0 if array is None else array.ctypes.data for array in (X, centers, labels)]
    return function(X.dtype == np.float32, *addresses, **arguments)


def allocate_labels(X):
    return np.zeros(len(X), np.int32)


def make_small_problem(dtype=np.float64):
    X = np.random.default_rng(0).normal(size=(500, 20)).astype(dtype)
    return X, X[:7].copy(), allocate_labels(X)


def test_exported_signatures_are_unchanged(consumer):
    """Compiled consumers fail at import if a signature changes. Add a new name instead."""
    sizes = "Py_ssize_t, Py_ssize_t, Py_ssize_t"
    index = "struct __pyx_t_7ckmeans_4capi_CenterIndex"
    options = "int, uint64_t, double *"
    search_arguments = "Py_ssize_t, Py_ssize_t, int32_t *, double *"
    assert f'"void ({index} *)"' in repr(capi.__pyx_capi__["free_index"])
    for suffix, real in [("f32", "float"), ("f64", "double")]:
        for name, signature in {
            "update_centroids": f"double ({real} const *, int32_t const *, {real} *, {sizes})",
            "assign": f"int ({real} const *, {real} const *, int32_t *, {sizes})",
            "lloyd": f"int ({real} const *, {real} *, int32_t *, {sizes}, int, double)",
            "seed_centroids": f"int ({real} const *, double const *, {real} *, {sizes}, uint64_t)",
            "fit": f"int ({real} const *, double const *, {real} *, int32_t *, {sizes}, {options})",
            "create_index": f"int ({real} const *, Py_ssize_t, Py_ssize_t, {index} **)",
            "search_index": f"int ({index} const *, {real} const *, {search_arguments})",
        }.items():
            assert f'"{signature}"' in repr(capi.__pyx_capi__[f"{name}_{suffix}"])
    assert len(capi.__pyx_capi__) == 15
    assert consumer.EFFORTS == (0, 1, 2)
    assert consumer.ERRORS == (BAD_ARGUMENT, NO_MEMORY, NOT_FINITE)


@given(problem=problems())
def test_inlined_loops_keep_their_bits_under_a_consumers_compiler_flags(consumer, problem):
    X, centers = problem
    is_float32, (k, d) = X.dtype == np.float32, centers.shape
    for row, label in zip(X[-40:], reference.assign_clusters(X[-40:], centers), strict=True):
        sequential_sum = np.cumsum((row.astype(float) - centers[0]) ** 2)[-1]
        addresses = row.ctypes.data, centers.ctypes.data
        assert consumer.squared_distance(is_float32, *addresses, d) == sequential_sum
        assert consumer.find_nearest_centroid(is_float32, *addresses, k, d) == label


@given(problem=problems())
def test_assign_matches_the_reference(consumer, instruction_set, problem):
    X, centers = problem
    labels = allocate_labels(X) - 1
    assert call_with_arrays(consumer.assign, X, centers, labels) == 0
    np.testing.assert_array_equal(labels, reference.assign_clusters(X, centers))


def create_index(consumer, centers):
    return consumer.Index(centers.dtype == np.float32, centers.ctypes.data, *centers.shape)


def search_index(index, X, n_nearest, has_distances=True):
    indices, squared = (np.zeros((len(X), n_nearest), dtype) for dtype in (np.int32, float))
    outputs = indices.ctypes.data, squared.ctypes.data * has_distances
    status = index.search(X.dtype == np.float32, X.ctypes.data, len(X), n_nearest, *outputs)
    return status, indices, squared


@given(problem=problems(), n_nearest=st.integers(1, 9))
def test_an_index_matches_the_reference(consumer, problem, n_nearest):
    X, centers = problem[0][-600:], problem[1]
    expected, n_nearest = compute_reference_distances(X, centers), min(n_nearest, len(centers))
    order, index = expected.argsort(axis=1, kind="stable"), create_index(consumer, centers)
    centers[:] = 0  # the index has a copy
    status, indices, squared = search_index(index, X.astype(float), n_nearest)
    assert status == index.status == 0
    np.testing.assert_array_equal(indices, order[:, :n_nearest])
    np.testing.assert_allclose(squared, np.sort(expected)[:, :n_nearest], rtol=1e-13)
    np.testing.assert_array_equal(search_index(index, X, 1, has_distances=False)[1], order[:, :1])


def test_an_index_reports_invalid_arguments(consumer):
    X, centers, _ = make_small_problem()
    index, invalid_index = create_index(consumer, centers), create_index(consumer, centers * np.nan)
    assert invalid_index.status == search_index(index, X * np.nan, 2)[0] == NOT_FINITE
    assert consumer.Index(False, 0, 3, 3).status == BAD_ARGUMENT
    assert search_index(index, X[:0], 1)[0] == 0
    for arguments in [
        (invalid_index, X, 1),
        (index, X, 0),
        (index, X, 8),
        (index, X, 2, False),
        (index, X.astype(np.float32), 1),
    ]:
        assert search_index(*arguments)[0] == BAD_ARGUMENT


@given(problem=problems(), max_iter=st.sampled_from([1, 2, 12]))
def test_lloyd_has_the_bits_of_the_python_loop(consumer, instruction_set, problem, max_iter):
    X, centers = problem
    state, labels = NativeLloyd(make_row_block(X), centers), allocate_labels(X) - 1
    iterations = run_lloyd(state, max_iter, 0)
    assert call_with_arrays(consumer.lloyd, X, centers, labels, max_iter=max_iter) == iterations
    np.testing.assert_array_equal(centers, state.centers)
    np.testing.assert_array_equal(labels, reference.assign_clusters(X, centers))


@each_dtype
def test_lloyd_has_the_bits_of_the_estimator(consumer, dtype):
    X = make_blobs(5000, 24, 10, std=3)[0].astype(dtype)
    centers, labels = X[:40].copy(), allocate_labels(X)
    centers[3] = 1e6  # starts empty
    model = KMeans(40, init=centers.copy(), tol=0).fit(X)
    assert call_with_arrays(consumer.lloyd, X, centers, labels) == model.n_iter_
    np.testing.assert_array_equal(labels, model.labels_)
    np.testing.assert_array_equal(centers, model.cluster_centers_)


@pytest.mark.parametrize("tol", [0.05, 0.2, 1, np.inf])
def test_lloyd_stops_once_the_largest_shift_is_within_tol(consumer, tol):
    X, centers, labels = make_small_problem()
    expected, iterations = centers.copy(), 1
    while reference.update_centroids(X, reference.assign_clusters(X, expected), expected) > tol:
        iterations += 1
    assert call_with_arrays(consumer.lloyd, X, centers, labels, tol=tol) == iterations
    np.testing.assert_allclose(centers, expected, atol=1e-14)


@each_dtype
def test_update_computes_means_and_keeps_the_centroid_of_an_empty_cluster(consumer, dtype):
    X = np.array([[0, 0], [6, 8], [1, 1]], dtype)
    centers = np.array([[0, 0], [9, 9], [1, 2]], dtype)
    assert call_with_arrays(consumer.update_centroids, X, centers, np.int32([0, 0, 2])) == 5
    assert centers.tolist() == [[3, 4], [9, 9], [1, 1]]


def test_zero_rows_succeed_and_change_nothing(consumer):
    X, centers, _ = make_small_problem()
    assert call_with_arrays(consumer.assign, X, centers, None, n=0) == 0
    assert call_with_arrays(consumer.update_centroids, X, centers, None, n=0) == 0
    np.testing.assert_array_equal(centers, X[:7])


@each_function
@pytest.mark.parametrize(
    "changes", [{"n": -1}, {"k": 0}, {"d": 0}, {"k": 2**31}, {"d": 2**62}, {"n": 2**62}], ids=str
)
def test_invalid_sizes_are_rejected(consumer, name, changes):
    assert (
        call_with_arrays(getattr(consumer, name), *make_small_problem(), **changes) == BAD_ARGUMENT
    )


@each_function
def test_a_null_pointer_is_rejected(consumer, name):
    X, centers, _ = make_small_problem()
    assert call_with_arrays(getattr(consumer, name), X, centers, None) == BAD_ARGUMENT


@pytest.mark.parametrize(
    "changes", [{"n": 6}, {"max_iter": 0}, {"tol": -1}, {"tol": np.nan}], ids=str
)
def test_invalid_lloyd_arguments_are_rejected(consumer, changes):
    assert call_with_arrays(consumer.lloyd, *make_small_problem(), **changes) == BAD_ARGUMENT


@pytest.mark.parametrize("label", [-1, 7])
def test_a_label_out_of_range_is_rejected(consumer, label):
    X, centers, labels = make_small_problem()
    labels[-1] = label
    assert call_with_arrays(consumer.update_centroids, X, centers, labels) == BAD_ARGUMENT
    np.testing.assert_array_equal(centers, X[:7])


@each_function
@each_dtype
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("array_index", [0, 1], ids=["data", "centroids"])
def test_a_non_finite_value_is_rejected_and_changes_no_centroid(
    consumer, name, dtype, value, array_index
):
    problem = make_small_problem(dtype)
    problem[array_index][-1, -1] = value
    original = problem[1].copy()
    assert call_with_arrays(getattr(consumer, name), *problem) == NOT_FINITE
    np.testing.assert_array_equal(problem[1], original)


def test_allocation_failure_returns_no_memory(consumer):
    """The rows are unbacked zero pages, and their bounds would exceed the address space."""
    try:
        X = np.frombuffer(mmap.mmap(-1, 2**46, mmap.MAP_PRIVATE, mmap.PROT_READ), np.float32)[
            :, None
        ]
    except AttributeError, OSError:
        pytest.skip("The system refuses a mapping of 64 TiB.")
    centers = np.zeros((7, 1), np.float32)
    assert call_with_arrays(consumer.lloyd, X, centers, np.zeros(1, np.int32)) == NO_MEMORY


def test_no_function_acquires_the_gil(consumer):
    X, centers, labels = make_small_problem()
    centers[3] = 1e6
    assert call_with_arrays(consumer.finishes_while_the_gil_is_held, X, centers, labels)
    np.testing.assert_array_equal(labels, reference.assign_clusters(X, centers))


@given(problem=problems(), effort=st.integers(0, 2), is_weighted=st.booleans())
def test_fit_gives_exact_labels_and_their_inertia(
    consumer, instruction_set, problem, effort, is_weighted
):
    X, centers = problem
    labels, weights = allocate_labels(X) - 1, (1 + np.arange(len(X))) % 3 * 1e-7
    address = weights.ctypes.data * is_weighted
    status, inertia = call_with_arrays(
        consumer.fit, X, centers, labels, weights=address, effort=effort
    )
    assert status > 0
    np.testing.assert_array_equal(labels, reference.assign_clusters(X, centers))
    weights = weights if is_weighted else np.ones(len(X))
    costs = np.square(X.astype(float) - centers[labels]).sum(axis=1)
    assert inertia == pytest.approx(costs @ weights, rel=1e-9, abs=0)
    distinct_count = len(np.unique(X[weights > 0], axis=0))
    assert len(set(labels[weights > 0])) == min(len(centers), distinct_count)


@pytest.mark.parametrize("row_count", [3000, 60_000])
def test_fit_finds_every_group_and_a_few_distant_rows(consumer, row_count):
    X, true_labels = make_blobs(row_count, 2, 30)
    X[:3], true_labels[:3] = X[0] + 1e4, 30
    centers, labels = np.empty((31, 2)), allocate_labels(X)
    assert call_with_arrays(consumer.fit, X, centers, labels)[0] > 0
    assert is_same_partition(labels, true_labels)


@each_dtype
def test_seeds_are_distinct_rows_of_positive_weight_and_depend_on_the_seed(consumer, dtype):
    X, centers, labels = make_small_problem(dtype)
    weights, results = (np.arange(len(X)) < 50).astype(float), []
    for seed in 0, 0, 1:
        options = {"weights": weights.ctypes.data, "seed": seed}
        assert call_with_arrays(consumer.seed_centroids, X, centers, labels, **options) == 0
        results.append({center.tobytes() for center in centers})
    assert results[0] == results[1] != results[2]
    assert len(results[0]) == len(centers)
    assert results[0] < {row.tobytes() for row in X[:50]}


@pytest.mark.parametrize("name", ["seed_centroids", "fit"])
@pytest.mark.parametrize("d", [1, 20])
def test_seeding_and_fit_report_invalid_arguments_and_keep_the_centroids(consumer, name, d):
    X = np.random.default_rng(0).normal(size=(500, d))
    centers, labels = np.zeros((7, d)), allocate_labels(X)

    def get_status(X, **changes):
        return np.ravel(call_with_arrays(getattr(consumer, name), X, centers, labels, **changes))[0]

    for weights in np.zeros(500), -np.ones(500), np.append(np.ones(499), np.nan):
        assert get_status(X, weights=weights.ctypes.data) == BAD_ARGUMENT
    assert get_status(X, n=6) == get_status(X, k=0) == get_status(X, d=0) == BAD_ARGUMENT
    for value in np.nan, np.inf, 1e200:
        X[321, 0] = value
        assert get_status(X) == NOT_FINITE
    assert not centers.any()
