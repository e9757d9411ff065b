"""The stages that `plan_fit` chooses for each storage, metric and effort."""

import numpy as np
import pytest
from helpers.fitting import make_context, make_groups, record_calls
from helpers.problems import assert_valid_fit, make_row_block

from ckmeans import KMeans, _tuning
from ckmeans._algorithms import distributed, minibatch, reduction
from ckmeans._algorithms import plan as plan_module
from ckmeans._algorithms.fit import find_solution
from ckmeans._algorithms.lloyd.loop import LloydOptions
from ckmeans._algorithms.plan import FitPlan, initialize_and_run_lloyd, plan_fit, resolve_effort
from ckmeans._algorithms.search import generic, genetic, optimal_1d
from ckmeans._core.system import ThreadPool
from ckmeans._data.disk import DiskSource
from ckmeans._data.protocols import DistributedRows
from ckmeans._data.row_block import RowBlock

K = 3
GIVEN_CENTERS = np.eye(K, 2)
EFFORTS = ["plain", "quick", "standard", "thorough"]
REFINEMENT_OPTIONS = {
    "plain": LloydOptions(300, 0),
    "quick": LloydOptions(3, _tuning.MOMENTUM_ITERATIONS),
    "standard": LloydOptions(300, _tuning.MOMENTUM_ITERATIONS),
    "thorough": LloydOptions(300, _tuning.MOMENTUM_ITERATIONS),
}
each_effort = pytest.mark.parametrize("effort", EFFORTS)


class UnreadableDistributedRows(DistributedRows):
    def reduce_blocks(self, function, combine):
        raise AssertionError("plan_fit must not read the rows")


def open_rows(storage, shape=(100_000, 2)):
    if storage == "dask":
        return UnreadableDistributedRows()
    if storage == "disk":
        source = DiskSource(np.zeros(shape, np.int16))
        return source.open_rows(None, ThreadPool(1), np.dtype(np.float64))
    if storage == "memory_map":
        return RowBlock(np.zeros(shape), None, ThreadPool(1), low_memory=True)
    return make_row_block(np.eye(*shape), sparse=storage == "sparse")


def assert_euclidean_stages(plan, effort, has_column_reducer=False):
    module = minibatch if effort == "quick" else reduction
    expected_reducers = (module.reduce_duplicates, module.reduce_by_sorting)
    assert plan.reducers == (reduction.reduce_columns,) * has_column_reducer + expected_reducers
    assert plan.optimize is (minibatch.run_quick if effort == "quick" else initialize_and_run_lloyd)
    assert len(plan.searches) == (effort in ("standard", "thorough"))


@each_effort
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_rows_in_memory_need_no_coreset(storage, metric, effort):
    plan = plan_fit(open_rows(storage), make_context(K, effort, metric=metric))
    assert plan.load is None
    assert_euclidean_stages(plan, effort, has_column_reducer=storage == "sparse")


@each_effort
def test_empty_columns_are_kept_for_given_centers(effort):
    plan = plan_fit(open_rows("sparse"), make_context(K, effort, GIVEN_CENTERS))
    assert_euclidean_stages(plan, effort)


def test_one_cluster_needs_no_search():
    assert plan_fit(open_rows("dense"), make_context(1, "thorough")).searches == ()


@pytest.mark.parametrize(
    ("effort", "n_features", "sparse", "expected"),
    [
        ("plain", 2, False, []),
        ("standard", 2, False, ["run_annealing"]),
        ("thorough", 2, False, ["run_annealing"]),
        ("standard", 2, True, ["run_split_merge"]),
        ("thorough", 2, True, ["run_split_merge", "run_genetic_search"]),
        ("standard", 1, False, ["solve_optimally"]),
        ("thorough", 1, False, ["solve_optimally"]),
    ],
)
def test_effort_and_rows_select_the_searches(monkeypatch, effort, n_features, sparse, expected):
    modules = {
        "run_annealing": plan_module,
        "run_split_merge": plan_module,
        "run_genetic_search": genetic,
        "solve_optimally": optimal_1d,
    }
    calls = {name: record_calls(monkeypatch, module, name) for name, module in modules.items()}
    rows = make_row_block(np.random.default_rng(0).random((50, n_features)), sparse=sparse)
    find_solution(rows, make_context(K, effort))
    assert [name for name in calls if calls[name]] == expected


@each_effort
@pytest.mark.parametrize("shape", [(100_000, 2), (100_000, 1), (1000, 2)])
def test_a_memory_map_needs_a_coreset_only_to_search_many_rows_and_columns(shape, effort):
    plan = plan_fit(open_rows("memory_map", shape), make_context(K, effort))
    needs_coreset = shape == (100_000, 2) and effort in ("standard", "thorough")
    assert (plan.load and plan.load.func) is (
        reduction.reduce_to_coreset if needs_coreset else None
    )
    assert_euclidean_stages(plan, effort)


@each_effort
@pytest.mark.parametrize(
    ("storage", "expected_load"),
    [("disk", reduction.reduce_to_coreset), ("dask", distributed.sample_blocks)],
)
def test_disk_and_dask_fit_a_coreset_and_refine_on_all_rows(storage, expected_load, effort):
    plan = plan_fit(open_rows(storage), make_context(K, effort))
    assert plan.load.func is expected_load
    assert plan.load.keywords["options"] == REFINEMENT_OPTIONS[effort]
    assert (plan.evaluate is distributed.evaluate_distributed) == (storage == "dask")
    assert_euclidean_stages(plan, effort)


def test_given_centers_on_disk_run_only_lloyd():
    assert plan_fit(open_rows("disk"), make_context(K, "plain", GIVEN_CENTERS)) == FitPlan()


@each_effort
def test_given_centers_on_dask_need_a_coreset_unless_the_effort_is_plain(effort):
    plan = plan_fit(open_rows("dask"), make_context(K, effort, GIVEN_CENTERS))
    assert plan.load.keywords["needs_coreset"] == bool(plan.reducers) == (effort != "plain")


@each_effort
@pytest.mark.parametrize("storage", ["dense", "memory_map", "disk", "dask"])
def test_a_generic_metric_uses_the_generic_stages(storage, effort):
    plan = plan_fit(open_rows(storage), make_context(K, effort, metric="manhattan"))
    [reducer], [search] = plan.reducers, plan.searches
    assert (plan.load is not None) == (storage == "dask")
    assert reducer.func is reduction.reduce_for_generic_metric
    assert reducer.keywords == {
        "searches": effort != "plain",
        "size": _tuning.get_generic_coreset_size(K),
    }
    assert plan.optimize is initialize_and_run_lloyd
    assert search.func is generic.run_split_merge
    assert search.keywords == {"max_no_improvement": _tuning.GENERIC_MAX_NO_IMPROVEMENT[effort]}


@pytest.mark.parametrize(
    ("effort", "is_init_array", "expected"),
    [
        ("auto", False, ("standard", True)),
        ("auto", True, ("plain", True)),
        ("thorough", True, ("thorough", False)),
    ],
)
def test_auto_effort_is_standard_unless_centers_are_given(effort, is_init_array, expected):
    assert resolve_effort(effort, is_init_array) == expected


def test_a_large_default_fit_starts_from_minibatches(monkeypatch):
    monkeypatch.setattr(_tuning, "prefers_minibatch_start", lambda *_: True)
    trainings = record_calls(monkeypatch, minibatch, "run_minibatch")
    X = make_groups(6000, 40, 20, 1)
    standard = KMeans(130, effort="standard", random_state=0).fit(X)
    assert not trainings
    default = KMeans(130, random_state=0).fit(X)
    assert len(trainings) == 1
    assert_valid_fit(default, X)
    assert default.inertia_ < 1.005 * standard.inertia_
