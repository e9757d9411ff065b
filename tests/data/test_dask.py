"""Rows on a Dask cluster give the same results as in memory."""

import itertools
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers.block_cases import CASES, WEIGHTS, X, assert_matches_memory
from helpers.problems import assert_valid_fit, get_result_bits, is_same_partition, make_blobs

import ckmeans
from ckmeans import KMeans
from ckmeans._algorithms.lloyd import distributed as distributed_lloyd
from ckmeans._data.threads import get_default_thread_count
lazy from ckmeans._data.dask.rows import DaskRows

distributed = pytest.importorskip("distributed")
dask, da, dd = (pytest.importorskip(name) for name in ("dask", "dask.array", "dask.dataframe"))


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free HTTP port
    options["env"] = {"OMP_NUM_THREADS": "2"}  # Dask sets 1, which would hide the task default
    with (
        distributed.LocalCluster(dashboard_address=None, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def make_uneven_chunks(rows):
    """Return a Dask array with empty chunks first, inside and last, and with split columns."""
    n = len(rows)
    return da.from_array(rows, ((0, 1, n // 3, 0, n - n // 3 - 1, 0), 3))


def make_unknown_chunks(rows, chunk_count=5):
    padded = da.from_array(np.vstack([rows[:50] + 1, rows]), (len(rows) // chunk_count, -1))
    return padded[da.arange(len(padded), chunks=padded.chunks[:1]) >= 50]


def compute_labels(model):
    model.labels_ = model.labels_.compute()
    return model


@pytest.mark.parametrize("name", CASES)
def test_result_equals_that_in_memory(name):
    assert_matches_memory(name, make_uneven_chunks, lambda weights: da.from_array(weights, 700))


def test_chunks_of_unknown_size_give_the_result_in_memory():
    assert_matches_memory("early stop", lambda rows: make_unknown_chunks(rows, 20))


def test_threaded_scheduler_gives_the_result_in_memory():
    with dask.config.set(scheduler="threads"):
        assert_matches_memory("integers", make_uneven_chunks)


def test_task_arguments_and_results_are_aligned():
    unaligned = np.frombuffer(bytes(1) + np.arange(4.0).tobytes(), offset=1)

    def check_centers(centers, _block):
        assert centers.flags.aligned
        assert centers.tolist() == [0, 1, 2, 3]
        return unaligned

    with dask.config.set(scheduler="threads"):
        rows = DaskRows(da.from_array(X, -1), None, None, X.dtype, None, many_passes=False)
        result = rows.reduce_blocks(partial(check_centers, unaligned), max)
    assert (unaligned.flags.aligned, result.flags.aligned) == (False, True)


def test_results_are_lazy_and_a_model_saves_without_its_labels(tmp_path):
    rows = make_unknown_chunks(X)
    model = KMeans(6, random_state=0).fit(rows)
    assert np.isnan(rows.shape[0])
    assert (model.labels_.shape, model.labels_.dtype) == ((len(X),), np.int32)

    def fail_computation(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=fail_computation):
        labels, distances = model.predict(rows), model.transform(rows)
        model.save(tmp_path / "model")
    model.cluster_centers_[:] = 0
    loaded = ckmeans.load(tmp_path / "model")
    np.testing.assert_array_equal(labels, loaded.predict(X))
    np.testing.assert_array_equal(model.labels_, loaded.predict(X))
    np.testing.assert_array_equal(distances, loaded.transform(X))
    assert loaded.partial_fit(X).summary().sizes.sum() == 2 * len(X)


def test_frame_gives_the_result_in_memory():
    table = pd.DataFrame(X.round(), columns=list("abcde")).astype({"a": "Int64", "b": "f4"})
    table["w"], table["row"] = WEIGHTS, table.index
    frame = dd.from_pandas(table, 4)
    frame, table = frame[frame.row >= 900], table[900:]
    model, expected = (
        KMeans(6, init=X[:6]).fit(rows[list("abcde")], sample_weight=rows.w)
        for rows in (frame, table)
    )
    assert model.feature_names_in_.tolist() == list("abcde")
    frame, table = frame[list("abcde")], table[list("abcde")]
    for labels in (model.labels_, model.predict(frame)):
        np.testing.assert_array_equal(frame.assign(label=labels).compute().label, expected.labels_)
    pd.testing.assert_frame_equal(
        model.set_output(transform="pandas").transform(frame).compute(),
        expected.set_output(transform="pandas").transform(table),
        check_column_type=False,
    )
    with pytest.raises(ValueError, match="column that is not numeric: 'e'"):
        model.fit(frame.assign(e="text"))


def test_pass_count_and_result_sizes_match_the_manual(monkeypatch):
    rows, true_labels = make_blobs(100_000, 8, 10)
    results, reduce = [], DaskRows.reduce_blocks
    monkeypatch.setattr(
        DaskRows, "reduce_blocks", lambda *args: results.append(reduce(*args)) or results[-1]
    )
    model = compute_labels(KMeans(10, random_state=0).fit(da.from_array(rows, (25_000, 8))))
    assert_valid_fit(model, rows)
    assert is_same_partition(model.labels_, true_labels)
    (_, coresets), *sums, _ = results
    assert sum(len(values) for values, _ in coresets) <= 20_000 + 128 * 10 + 32 * 4
    assert [part.nbytes for part in sums] == [8 * 10 * (8 + 1)] * (model.n_iter_ + 1)


def count_pool_threads():
    return sum(thread.name.startswith("ckmeans") for thread in threading.enumerate())


def test_task_uses_one_thread_unless_n_threads_is_set(client):
    rows = da.random.default_rng(0).random((400_000, 8), chunks=(200_000, 8))
    assert set(client.run(get_default_thread_count).values()) == {2}
    model = KMeans(30, max_iter=2, random_state=0).fit(rows)
    model.labels_.max().compute()
    assert not any(client.run(count_pool_threads).values())
    model.set_params(n_threads=2).predict(rows).max().compute()
    assert any(client.run(count_pool_threads).values())


@pytest.mark.parametrize("store", [make_uneven_chunks, make_unknown_chunks])
def test_invalid_value_is_reported_with_its_global_row_index(store):
    rows = X.copy()
    rows[[900, 2999], 4] = np.nan
    model = KMeans(3).fit(X)
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="NaN, first at row 900, column 4"):
            method(store(rows))
    rows[2999] = 0
    with pytest.raises(
        ValueError, match="row 900," if store is make_uneven_chunks else "row 350 of chunk 1,"
    ):
        model.predict(store(rows)).compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: KMeans(metric="manhattan").fit(X), "metric='manhattan' is not supported"),
        (lambda X: KMeans(trim=0.1).fit(X), "trim=0.1 is not supported"),
        (lambda X: KMeans(init=print).fit(X), "init is a function, which is not supported"),
        (lambda X: KMeans().partial_fit(X), "X is a Dask collection"),
        (
            lambda X: KMeans().fit(X.rechunk(999).map_blocks(scipy.sparse.csr_array)),
            "X must have dense blocks",
        ),
        (lambda X: KMeans().fit(X[:, 0]), "2 dimensions"),
        (lambda X: KMeans().fit(X.astype(complex)), "Complex"),
        (lambda X: KMeans().fit(X[X[:, 0] > 999]), "0 sample"),
        (lambda X: KMeans().fit(X[:5]), "fewer rows than clusters"),
        (lambda X: KMeans().fit(X, sample_weight=X[:9, 0]), "one value for each"),
        (lambda X: KMeans().fit(X, sample_weight=0), "zero for every row"),
        (lambda X: KMeans().fit(X, sample_weight=2500 - da.arange(3000)), "-1.0 at row 2501"),
    ],
)
def test_unsupported_or_invalid_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(make_uneven_chunks(X))


def test_killed_worker_does_not_change_the_result(client, monkeypatch):
    rows = da.random.default_rng(0).random((60_000, 3), chunks=(10_000, 3))
    expected = compute_labels(KMeans(20, max_iter=8, random_state=0).fit(rows))
    pids_by_pass, reduce = [], DaskRows.reduce_blocks

    def reduce_and_kill(blocks, function, combine):
        pids_by_pass.append(client.run(os.getpid))
        if len(pids_by_pass) != 4:
            return reduce(blocks, function, combine)
        worker = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
        target_pid = pids_by_pass[-1][worker]
        return reduce(
            blocks,
            lambda block: os._exit(1) if os.getpid() == target_pid else function(block),
            combine,
        )

    monkeypatch.setattr(DaskRows, "reduce_blocks", reduce_and_kill)
    model = compute_labels(KMeans(20, max_iter=8, random_state=0).fit(rows))
    assert set(pids_by_pass[0].values()) - set(pids_by_pass[-1].values())
    assert get_result_bits(model) == get_result_bits(expected)


# Graphs whose row order changes between computations

COLUMNS = list("abcde")
TABLE = pd.DataFrame(X, columns=COLUMNS).assign(weight=WEIGHTS, key=np.arange(len(X)) * 7 % 40)
COMPUTATION_COUNTER = itertools.count()


def permute_rows(block):
    """Return another permutation at each call, in any process."""
    rng = np.random.default_rng([os.getpid(), next(COMPUTATION_COUNTER)])
    return block.take(rng.permutation(len(block)), axis=0)


def split_rows(values):
    """Return two parts, whose lengths differ from call to call."""
    boundary = (0, 1200, 3000, 5)[next(COMPUTATION_COUNTER) % 4]
    return np.split(permute_rows(values), [boundary])


def make_permuted_array(values=X):
    return da.from_array(values, (1000, -1)).map_blocks(permute_rows, meta=values[:0])


def make_frame(operation):
    frame = dd.from_pandas(TABLE, 3)
    match operation:
        case "shuffle":
            return frame.shuffle("key")
        case "merge":
            return frame.merge(dd.from_pandas(pd.DataFrame({"key": range(40), "x": 0}), 3))
        case "set_index":
            return frame.set_index("key")
        case "from_map":
            return dd.from_map(permute_rows, [TABLE[:1000], TABLE[1000:]], meta=TABLE[:0])
        case "map_partitions":
            return frame.map_partitions(permute_rows, meta=TABLE[:0]).reset_index(drop=True)


def assert_weighted_fit(rows, weights, init=X[:6]):
    """Check a fit against the fit to `X` and `WEIGHTS` in memory, and return it."""
    model = KMeans(6, init=init, max_iter=3).fit(rows, sample_weight=weights)
    expected = KMeans(6, init=init, max_iter=3)
    expected.fit(X, sample_weight=None if weights is None else WEIGHTS)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-11)
    np.testing.assert_allclose(model.summary().sizes, expected.summary().sizes)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-11)
    assert model.score(rows, sample_weight=weights) == pytest.approx(-expected.inertia_, rel=1e-11)
    return model


@pytest.fixture(params=["synchronous", "threads", "distributed"])
def scheduler(request, client):
    if request.param == "distributed":
        yield
    else:
        with dask.config.set({"scheduler": request.param, "dataframe.shuffle.method": "disk"}):
            yield


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize(
    "operation", ["shuffle", "merge", "set_index", "map_partitions", "from_map"]
)
def test_reordered_frame_keeps_weights_and_results_aligned(operation):
    frame = make_frame(operation)
    features = frame[COLUMNS]
    model = assert_weighted_fit(features, frame.weight * 1)
    table = frame.assign(
        label=model.labels_,
        is_outlier=model.outlier_score(features) > 1,
        distance=model.transform(features)[0],
    ).compute()
    np.testing.assert_array_equal(table.label, model.predict(table[COLUMNS]))
    np.testing.assert_array_equal(table.is_outlier, model.outlier_score(table[COLUMNS]) > 1)
    np.testing.assert_allclose(table.distance, model.transform(table[COLUMNS])[:, 0])

    model.set_output(transform="pandas")
    table, labels, distances = dask.compute(
        frame, model.predict(features), model.transform(features)
    )
    np.testing.assert_array_equal(labels, model.predict(table[COLUMNS]))
    expected = model.transform(table[COLUMNS])
    pd.testing.assert_frame_equal(distances, expected, check_column_type=False)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("init", [X[:6], CASES["empty clusters"][1]["init"]])
def test_permuted_array_keeps_weights_and_labels_aligned(init):
    array = make_permuted_array(np.column_stack([X, WEIGHTS]))
    model = assert_weighted_fit(array[:, :5], array[:, 5], init)
    values, labels = dask.compute(array, model.labels_)
    np.testing.assert_array_equal(labels, model.predict(values[:, :5]))


def test_process_scheduler_keeps_weights_aligned():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        dask.config.set({"scheduler": "processes", "pool": pool}),
    ):
        frame = dd.from_pandas(TABLE, 3).shuffle("key", shuffle_method="disk")
        assert_weighted_fit(frame[COLUMNS], frame.weight)


@pytest.mark.usefixtures("scheduler")
def test_rows_may_move_between_chunks():
    parts = dask.delayed(split_rows, nout=2)(np.column_stack([X, WEIGHTS]))
    array = da.concatenate([da.from_delayed(part, (np.nan, 6), float) for part in parts])
    assert_weighted_fit(array[:, :5], array[:, 5])
    model = KMeans(6, random_state=0).fit(array[:, :5])
    assert model.inertia_ == pytest.approx(-model.score(X))
    assert len(model.labels_.compute()) == len(X)


def test_caches_are_reused_only_for_identical_chunks(monkeypatch):
    states, create_state = [], distributed_lloyd.NativeLloyd
    monkeypatch.setattr(
        distributed_lloyd, "NativeLloyd", lambda *args: states.append(1) or create_state(*args)
    )
    with dask.config.set(scheduler="synchronous"):
        for rows in (da.from_array(X, (1000, -1)), make_permuted_array()):
            states.clear()
            assert_weighted_fit(rows, None)
            assert len(states) == 3
        # Only the first chunk is probed, so the others are not sorted.
        assert_weighted_fit(da.vstack([X[:2000], make_permuted_array(X[2000:])]), None)


@pytest.mark.parametrize("make_rows", [make_permuted_array, lambda: make_frame("shuffle")[COLUMNS]])
def test_seed_gives_one_result_in_any_row_order(make_rows):
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        first, second = (KMeans(20, max_iter=3, random_state=0).fit(make_rows()) for _ in range(2))
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    assert first.inertia_ == second.inertia_


@pytest.mark.usefixtures("scheduler")
def test_undefined_weight_alignment_raises():
    frame, indexed = make_frame("shuffle"), make_frame("set_index")
    model = KMeans(6, init=X[:6], max_iter=1).fit(X)
    for rows, weights in [
        (make_permuted_array(), WEIGHTS),
        (make_permuted_array(), da.from_array(WEIGHTS, 700)),
        (da.from_array(X, (1000, -1)), make_permuted_array(WEIGHTS[:, None])[:, 0]),
        (frame[COLUMNS].values, WEIGHTS),
        (frame[COLUMNS].values, frame.weight.values),
        (indexed[COLUMNS].values, frame.weight),
    ]:
        for method in (model.fit, model.score):
            with pytest.raises(ValueError, match="sample_weight cannot be matched"):
                method(rows, sample_weight=weights)
    with pytest.raises(ValueError, match="index is not strictly increasing"):
        model.fit(indexed[COLUMNS], sample_weight=WEIGHTS)


@pytest.mark.usefixtures("scheduler")
def test_defined_weight_alignment_is_accepted():
    order = np.random.default_rng(0).permutation(len(X))
    frame = dd.from_pandas(TABLE.assign(row=TABLE.index).take(order), 3, sort=False)
    assert_weighted_fit(frame.set_index("row")[COLUMNS], WEIGHTS)
    persisted = make_frame("shuffle").persist()
    assert_weighted_fit(persisted[COLUMNS], persisted.weight.compute().to_numpy())
    array = make_frame("shuffle")[[*COLUMNS, "weight"]].values
    assert_weighted_fit(array[:, :5], array[:, 5])


def test_changing_rows_raise():
    rows = da.from_array(X, (1000, -1)).map_blocks(
        lambda block: block + next(COMPUTATION_COUNTER), meta=X[:0]
    )
    with dask.config.set(scheduler="synchronous"), pytest.raises(ValueError, match="same rows"):
        KMeans(3).fit(rows)


def test_recomputed_chunks_keep_weights_and_caches_aligned(client, monkeypatch):
    passes, reduce = itertools.count(), DaskRows.reduce_blocks

    def restart_and_reduce(blocks, function, combine):
        if next(passes) == 4:
            worker = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            client.restart_workers([worker])
        return reduce(blocks, function, combine)

    monkeypatch.setattr(DaskRows, "reduce_blocks", restart_and_reduce)
    array = make_permuted_array(np.column_stack([X, WEIGHTS]))
    assert_weighted_fit(array[:, :5], array[:, 5])


@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_parquet_projection_keeps_partitions_aligned(tmp_path, filesystem):
    with dask.config.set(scheduler="threads"):
        dd.from_pandas(TABLE, 8).to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path, filesystem=filesystem)
        features = frame[["a", "b"]]
        assert_weighted_fit(frame[COLUMNS], frame.weight)
        model = KMeans(3, random_state=0).fit(features)
        assert isinstance(model.labels_, da.Array)
        # Dask merges the "arrow" reader's small partitions, and then cannot assign any array.
        with dask.config.set({"optimization.tune.active": filesystem != "arrow"}):
            table = frame.assign(label=model.labels_).compute()
        np.testing.assert_array_equal(table.label, model.predict(table[["a", "b"]]))
        model.set_output(transform="pandas")
        expected = model.transform(features.compute())
        actual = model.transform(features).compute()
    pd.testing.assert_frame_equal(actual, expected, check_column_type=False)


def test_partial_fit_continues_the_mean_direction_of_a_dask_fit():
    first, second = X[:2000] - 29, X[2000:] - [20, 40, 20, 40, 20]
    model = KMeans(1, metric="cosine").fit(da.from_array(first, (300, 5))).partial_fit(second)
    expected = KMeans(1, metric="cosine").fit(np.vstack([first, second]))
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("is_frame", [False, True])
def test_pickled_labels_ignore_later_assignments_to_the_input(is_frame):
    frame = pd.DataFrame(X).rename(columns=str)
    rows = dd.from_pandas(frame, 3) if is_frame else da.from_array(X, (len(X) // 3, -1))
    model = KMeans(3, random_state=0).fit(rows)
    if is_frame:
        rows["name"] = "text"
    else:
        rows[:] = 0
    labels = pickle.loads(pickle.dumps(model)).labels_.compute()
    np.testing.assert_array_equal(labels, model.labels_.compute())


def test_lazy_haversine_distances_declare_their_dtype():
    coordinates = np.array([[0, 0], [1, 1], [40, 50], [41, 51]], np.float32)
    model = KMeans(2, metric="haversine", random_state=0).fit(coordinates)
    model.cluster_centers_ = coordinates[::2]
    distances = model.transform(da.from_array(coordinates))
    assert distances.dtype == distances.compute().dtype
