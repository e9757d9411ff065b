"""Memory maps and other input on disk, read in blocks, give the same results as in memory."""

import os
import tempfile
import tracemalloc
from copy import deepcopy
from itertools import count

import numpy as np
import pytest
from helpers.block_cases import CASES, WEIGHTS, X, assert_matches_memory
from helpers.disk_arrays import SMALL_BLOCK_BYTES, SlicedArray, create_memory_map, is_read_in_blocks
from helpers.problems import (
    assert_valid_fit,
    get_result_bits,
    is_same_partition,
    make_blobs,
    problems,
)
from hypothesis import given

import ckmeans
from ckmeans import KMeans, Metric, _tuning
from ckmeans._algorithms.lloyd.out_of_core import OutOfCoreLloyd
from ckmeans._core.system import ThreadPool
from ckmeans._data import disk
from ckmeans._data.disk_array import get_block_rows
from ckmeans._data.row_block import RowBlock
from ckmeans._data.source import open_random_access


@pytest.fixture(autouse=True)
def disk_shapes(monkeypatch):
    """Use small blocks, record the shape of each `DiskSource`, and require at least one."""
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", SMALL_BLOCK_BYTES)
    shapes, initialize = [], disk.DiskSource.__init__

    def record_shape(source, values):
        shapes.append(values.shape)
        initialize(source, values)

    monkeypatch.setattr(disk.DiskSource, "__init__", record_shape)
    yield shapes
    assert shapes, "no input was opened as a DiskSource"


@pytest.fixture
def save_map(tmp_path):
    file_numbers = count()
    return lambda values: create_memory_map(tmp_path / f"{next(file_numbers)}.npy", values)


@pytest.fixture(params=["map", "fortran map", "sliced"])
def store(request, save_map):
    """A function that returns its rows in one of the forms on disk, as more than one block."""

    def store_rows(rows):
        if request.param == "sliced":
            source = SlicedArray(rows)
        else:
            source = save_map(np.asfortranarray(rows) if request.param == "fortran map" else rows)
        assert len(rows) > get_block_rows(source)
        return source

    return store_rows


@pytest.mark.parametrize("name", CASES)
def test_result_equals_that_in_memory(name, store):
    assert_matches_memory(name, store)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@given(problem=problems())
def test_adversarial_rows_give_a_valid_fit(instruction_set, problem, monkeypatch):
    rows, centers = problem
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", rows.nbytes // 3)
    assert is_read_in_blocks(SlicedArray(rows)) == (len(rows) > 1)
    model = KMeans(len(centers), init=centers, max_iter=4).fit(SlicedArray(rows))
    if len(np.unique(rows, axis=0)) >= len(centers):
        assert_valid_fit(model, rows)


@pytest.mark.parametrize("effort", ["plain", "quick", "standard", "thorough"])
def test_coreset_finds_small_clusters_in_sorted_rows(effort, save_map, monkeypatch):
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 400_000)
    rows, true_labels = make_blobs(90_000, 4, 9, std=0.01)
    rows[:5], true_labels[:5] = rows[:5] / 100 + 500, 9
    rows, true_labels = rows[np.argsort(true_labels)], np.sort(true_labels)
    source = SlicedArray(rows)
    model = KMeans(10, effort=effort, random_state=0, n_threads=2).fit(source)
    assert_valid_fit(model, rows)
    assert is_same_partition(model.labels_, true_labels)
    assert source.max_slice_length <= 12_500
    assert source.rows_read <= 6 * len(rows)
    assert get_result_bits(model) == get_result_bits(
        KMeans(10, effort=effort, random_state=0, n_threads=1).fit(source)
    )
    model.fit(save_map(rows))
    assert_valid_fit(model, rows)
    assert is_same_partition(model.labels_, true_labels)


def compute_chebyshev(a, b):
    return abs(a - b).max()


def compute_midrange(rows):
    return (rows.min(axis=0) + rows.max(axis=0)) / 2


OPTIONS = {
    "manhattan": (X, {"metric": "manhattan"}, None),
    "weighted medians": (X.astype(np.uint8), {"metric": "manhattan"}, WEIGHTS),
    "empty medians": (X, {"metric": "manhattan", "init": CASES["empty clusters"][1]["init"]}, None),
    "custom centers": (
        X[:600],
        {"metric": Metric(compute_chebyshev, compute_midrange), "max_iter": 3},
        None,
    ),
    "trim": (X.astype(np.int16), {"trim": 0.05}, WEIGHTS),
    "trimmed medians": (X, {"metric": "manhattan", "trim": 0.05}, None),
    "cosine outliers": (CASES["cosine"][0], {"metric": "cosine", "outlier_std": 2}, None),
    "haversine outliers": (X[:, :2], {"metric": "haversine", "outlier_std": 2}, None),
    "callable init": (X.astype(np.float16), {"init": lambda X, k, random_state: X[-k:]}, None),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_metrics_outliers_and_callables_give_the_result_in_memory(name, store):
    rows, options, weights = OPTIONS[name]
    options = {"init": rows[:6], "effort": "plain", "random_state": 0} | options
    source = store(rows.copy())
    original = rows.copy()
    model, expected = (KMeans(6, **options).fit(x, sample_weight=weights) for x in (source, rows))
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, 1e-11)
    np.testing.assert_allclose(model.inertia_, expected.inertia_, 1e-11)
    np.testing.assert_array_equal(model.predict(source), model.labels_)
    np.testing.assert_array_equal(source[:], original)


@pytest.mark.parametrize("init", ["k-means++", "random", "farthest"])
@pytest.mark.parametrize(
    "options",
    [
        {"metric": "manhattan"},
        {"trim": 0.01},
        {"metric": Metric(compute_chebyshev, compute_midrange), "tol": 1},
    ],
)
def test_generic_and_trimmed_fits_recover_clusters_from_any_init(options, init):
    rows, true_labels = make_blobs(500, 8, 3, std=0.01)
    labels = (
        KMeans(3, init=init, n_init=3, random_state=0, **options).fit(SlicedArray(rows)).labels_
    )
    is_inlier = labels >= 0
    assert is_inlier.mean() >= 1 - options.get("trim", 0)
    assert is_same_partition(labels[is_inlier], true_labels[is_inlier])


def test_callable_init_receives_all_rows_as_floats(store):
    rows, keys = X.astype(np.uint8), np.s_[7, -1, 5:90:3, ::-1, [[9, 2], [9, -4]], ..., None, []]
    keys += np.s_[:, -1], np.s_[3, 2], np.s_[[4, 1], 1:3], ([1, 2], [3, 4]), X[:, 0] > 22, X > 22

    def init(view, k, random_state):
        expected = rows.astype(np.float64)
        for key in keys:
            np.testing.assert_array_equal(view[key], expected[key], strict=True)
        np.testing.assert_array_equal(list(view), expected)
        np.testing.assert_array_equal(view - view.max(axis=0), expected - expected.max(axis=0))
        return ckmeans.kmeans_plusplus(view, k, random_state=random_state)[0]

    assert_valid_fit(KMeans(4, init=init, random_state=0).fit(store(rows)), rows.astype(np.float64))


class IndexedArray(SlicedArray):
    takes_indices = True

    def __getitem__(self, rows):
        self.rows_read += len(block := self._values[rows])
        return block


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_bounds_halve_the_rows_read(metric):
    rows = np.random.default_rng(0).integers(256, size=(20_000, 3), dtype=np.uint8)
    source = IndexedArray(rows)
    model, expected = (
        KMeans(5, metric=metric, init=rows[:5], tol=0).fit(x) for x in (source, rows)
    )
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    assert model.n_iter_ > 20
    assert source.rows_read < 0.5 * model.n_iter_ * len(rows)


def test_reassigned_outlier_leaves_no_cancellation_error():
    rows = np.vstack([X, [[1e18] * 5, [1.6e18] * 5]])
    disk_rows = open_random_access(SlicedArray(rows)).open_rows(None, ThreadPool(1), rows.dtype)
    state = OutOfCoreLloyd(disk_rows, rows[[0, -1]] * 1.9, spherical=False)
    state.update_centers(recompute_sums=False)
    assert state.assign_labels() == 1
    state.update_centers(recompute_sums=False)
    np.testing.assert_allclose(state.centers, [X.mean(axis=0), [1.3e18] * 5], 1e-11)


def test_select_k_chooses_the_same_k_as_in_memory(store, monkeypatch):
    rows, true_labels = make_blobs(900, 3, 4)
    for options in {}, {"metric": "manhattan"}, {"trim": 0.01}, {"metric": "cosine"}:
        selection = ckmeans.select_k(store(rows), range(2, 7), random_state=0, **options)
        assert selection.k == ckmeans.select_k(rows, range(2, 7), random_state=0, **options).k
        np.testing.assert_array_equal(selection.model.predict(rows), selection.model.labels_)
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 200_000)
    for n in 30_000, 70_000:  # a sample that stays on disk, and one that is read
        rows, true_labels = make_blobs(n, 3, 4)
        selection = ckmeans.select_k(store(rows), [3, 4, 5], random_state=0)
        assert is_same_partition(selection.model.labels_, true_labels)


def test_kmeans_plusplus_covers_clusters_and_respects_weights(store):
    rows, true_labels = make_blobs(900, 3, 4)
    centers, indices = ckmeans.kmeans_plusplus(store(rows), 4, random_state=0)
    assert len(set(true_labels[indices])) == 4
    np.testing.assert_array_equal(centers, rows[indices])
    weights = np.arange(900) % 400 == 7
    indices = ckmeans.kmeans_plusplus(store(rows), 9, sample_weight=weights, random_state=0)[1]
    assert len(set(indices)) == 9
    assert set(indices[:3]) == {7, 407, 807}


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "cosine", "haversine", compute_chebyshev]
)
def test_silhouettes_equal_those_in_memory(store, metric, monkeypatch):
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 600)
    rows = (CASES["cosine"][0][:200, :2]).astype(np.float32)
    labels = KMeans(4, trim=0.03, random_state=0).fit_predict(rows)
    actual, expected = (
        ckmeans.silhouette_samples(x, labels, metric=metric) for x in (store(rows), rows)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    options = {"metric": metric, "sample_size": 50, "random_state": 0}
    actual, expected = (ckmeans.silhouette_score(x, labels, **options) for x in (store(rows), rows))
    assert actual == pytest.approx(expected)


def test_silhouettes_of_tiny_float32_values_equal_those_in_memory(store):
    rows, true_labels = make_blobs(900, 3, 4)
    rows = (rows * 1e-30).astype(np.float32)
    actual, expected = (ckmeans.silhouette_samples(x, true_labels) for x in (store(rows), rows))
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"trim": 0.05}])
def test_partial_fit_treats_all_blocks_as_one_batch(store, options):
    rows = CASES["cosine"][0]
    fitted = KMeans(6, random_state=0, **options).fit(rows[:900])
    model, expected = (deepcopy(fitted).partial_fit(x, None, WEIGHTS) for x in (store(rows), rows))
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, 1e-11)
    np.testing.assert_allclose(model.inertia_, expected.inertia_, 1e-11)


def test_partial_fit_initializes_from_disk_and_buffered_rows(store):
    rows, true_labels = make_blobs(900, 3, 4)
    model = KMeans(5, random_state=0).partial_fit([[500, 500, 500]])
    model.partial_fit(store(rows), sample_weight=np.arange(900) == 77).partial_fit(store(rows))
    assert is_same_partition(model.labels_, true_labels)
    assert sorted(model.summary().sizes)[0] == 1
    assert model.summary().sizes.sum() == 902


def _fit_and_apply(rows, **options):
    model = KMeans(4, random_state=0, n_threads=2, **options).fit(rows)
    model.predict(rows), model.score(rows), model.transform(rows), model.outlier_score(rows)


OPERATIONS = {
    "fit": _fit_and_apply,
    "cosine": lambda rows: _fit_and_apply(rows, metric="cosine"),
    "manhattan": lambda rows: KMeans(2, metric="manhattan", n_threads=1, max_iter=2).fit(rows),
    "trim": lambda rows: KMeans(4, trim=0.01, n_threads=2, max_iter=2).fit(rows),
    "callable init": lambda rows: KMeans(4, init=lambda X, k, random_state: X[:k], max_iter=2).fit(
        rows
    ),
    "select_k": lambda rows: ckmeans.select_k(rows, [3, 4], sample_size=500, n_threads=2),
    "kmeans_plusplus": lambda rows: ckmeans.kmeans_plusplus(rows, 4),
    "silhouette": lambda rows: ckmeans.silhouette_score(
        rows, np.arange(len(rows)) % 2, metric="cosine"
    ),
    "partial_fit": lambda rows: KMeans(4, n_threads=2).partial_fit(rows[:1]).partial_fit(rows),
}


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_rows_are_never_copied_whole(save_map, monkeypatch, dtype, operation):
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 1 << 21)
    rows = save_map(np.tile((make_blobs(1000, 128, 4, std=0.5)[0] + 9).astype(dtype), (200, 1)))
    monkeypatch.setattr(tempfile, "tempdir", os.devnull)  # so that a copy to a file fails too
    np.random.seed(0)  # noqa: NPY002
    tracemalloc.start()
    try:
        OPERATIONS[operation](rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.6 * rows.size * (4 if dtype == "f4" else 8)


@pytest.mark.parametrize(
    ("metric", "value", "message"),
    [
        ("euclidean", np.nan, "NaN, first at row 2345, column 1"),
        ("haversine", np.nan, "NaN, first at row 2345, column 1"),
        ("cosine", np.inf, "infinity, first at row 2345, column 1"),
        ("haversine", 400, "longitude of 400 at row 2345"),
    ],
)
def test_invalid_value_is_reported_with_its_global_row_index(store, metric, value, message):
    rows = X[:, :2].copy()
    model = KMeans(3, metric=metric).fit(rows)
    before = get_result_bits(model)
    rows[[2345, 2999], 1] = value
    other_functions = (
        KMeans(3, metric=metric, trim=0.1).fit,
        lambda rows: ckmeans.select_k(rows, [2, 3], metric=metric),
        lambda rows: ckmeans.silhouette_score(rows, np.arange(len(X)) % 3, metric=metric),
    )
    for method in (
        model.fit,
        model.predict,
        model.score,
        model.transform,
        model.partial_fit,
        *other_functions,
    ):
        with pytest.raises(ValueError, match=message):
            method(store(rows))
    assert get_result_bits(model) == before


def test_partly_cached_memory_map_gives_the_labels_in_memory(save_map, monkeypatch):
    rows = np.tile(make_blobs(9000, 64, 50, std=2)[0], (32, 1))  # 147 MB; 134 MB get no cache
    blocks = []

    def create_block(*args, **kwargs):
        # Only the int8 filter caches this many rows, and not every processor would choose it.
        blocks.append(RowBlock(*args, **kwargs, filter_kind="yinyang_int8"))
        return blocks[-1]

    monkeypatch.setattr(disk, "RowBlock", create_block)
    on_disk, in_memory = (KMeans(70, init=rows[:70], max_iter=4) for _ in range(2))
    np.testing.assert_array_equal(on_disk.fit(save_map(rows)).labels_, in_memory.fit(rows).labels_)
    (block,) = blocks
    assert 0 < block.cached_row_count < len(rows)


def test_source_of_one_block_is_loaded(disk_shapes):
    rows = X[: get_block_rows(X)]
    model, expected = (KMeans(3, random_state=0).fit(x) for x in (SlicedArray(rows), rows))
    assert get_result_bits(model) == get_result_bits(expected)
    assert not disk_shapes
    model.fit(SlicedArray(X[: len(rows) + 1]))
    assert disk_shapes == [(len(rows) + 1, 5)]


def test_too_few_distinct_rows_warn():
    with pytest.warns(UserWarning, match="only 2 distinct rows"):
        model = KMeans(4).fit(SlicedArray(np.repeat([[1.0], [2.0]], 2000, axis=0)))
    assert set(model.cluster_centers_.ravel()) == {1, 2}


@pytest.mark.parametrize(
    ("rows", "message"),
    [(np.zeros(9000), "2 dimensions"), (np.zeros((9000, 2)), "only rows of zeros")],
)
def test_invalid_source_is_refused(rows, message):
    model = KMeans(2, metric="cosine", random_state=0).fit(SlicedArray(X))
    with pytest.raises(ValueError, match=message):
        model.fit(SlicedArray(rows))


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let a mapped file shrink")
def test_truncated_file_is_refused(save_map):
    rows = save_map(X)
    KMeans(3).fit(rows)
    os.truncate(rows.filename, 5000)
    with pytest.raises(ValueError, match=r"0\.npy, which is truncated: it has 5000 bytes"):
        KMeans(3).fit(rows[10:])
    model = KMeans(3).fit(X[:100])
    for view in (rows, np.asarray(rows), np.asarray(rows)[-2:]):
        with pytest.raises(ValueError, match="truncated"):
            model.predict(view)


def test_packed_variable_is_not_truncated_to_its_storage_type():
    """A netCDF variable with a scale factor declares an integer dtype, and yields floats."""
    values = np.random.default_rng(0).random((3000, 2))
    packed = SlicedArray(values)
    packed.dtype = np.dtype(np.int16)
    weights = np.arange(3000) < 2  # too few rows to start the fit, so they are buffered
    model = KMeans(3, random_state=0).partial_fit(packed, sample_weight=weights)
    model.partial_fit(values[2:3])
    np.testing.assert_allclose(np.sort(model.cluster_centers_, 0), np.sort(values[:3], 0))
