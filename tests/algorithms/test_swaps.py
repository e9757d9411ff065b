"""The center swaps that follow mini-batch training."""

import numpy as np
import pytest
from helpers.fitting import compute_inertia_ratio, make_groups, record_calls
from helpers.problems import get_result_bits

from ckmeans import KMeans
from ckmeans._algorithms import minibatch
from ckmeans._algorithms.search import swaps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "k", "distant_count", "group_size", "scale", "distance"),
    [
        ((8000, 32), 200, 1, 1, 10, 1000),
        ((8000, 32), 200, 10, 1, 10, 1000),
        ((8000, 32), 200, 100, 1, 10, 30),
        ((8000, 32), 200, 100, 1, 0, 1000),
        ((3200, 64), 400, 200, 1, 0, 5),
        ((20_000, 3), 150, 37, 5, 0, 30),
        ((100_000, 8), 50, 2, 1, 10, 1000),  # trains on a coreset
    ],
)
def test_quick_assigns_centers_to_distant_groups(
    shape, k, distant_count, group_size, scale, distance, dtype
):
    X = make_groups(*shape, k - distant_count, scale)
    offsets = distance * np.random.default_rng(1).normal(size=(distant_count, shape[1]))
    X[: distant_count * group_size] += offsets.repeat(group_size, axis=0)
    assert compute_inertia_ratio(X.astype(dtype), k) < 1.1


@pytest.mark.parametrize(("scale", "exponent"), [(10, 1), (30, 1.5), (3, 2)])
@pytest.mark.parametrize("variant", ["unweighted", "weighted", "cosine"])
def test_quick_finds_groups_of_unequal_size(scale, exponent, variant):
    X = make_groups(8000, 32, 200, scale, exponent)
    weights = np.random.default_rng(1).integers(4, size=len(X)) if variant == "weighted" else None
    options = {"metric": "cosine"} if variant == "cosine" else {}
    assert compute_inertia_ratio(X, 200, weights, **options) < 1.1


@pytest.mark.parametrize(("shape", "k"), [((20_000, 2), 200), ((3000, 100), 300)])
def test_quick_is_close_to_plain_on_heavy_tails(shape, k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * rng.lognormal(size=(shape[0], 1))
    assert compute_inertia_ratio(X, k) < 1.1


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float64, 1e-140), (np.float64, 1e135), (np.float32, 1e-25), (np.float32, 1e25)],
)
def test_swaps_work_at_extreme_scales(dtype, scale):
    X = make_groups(8000, 32, 200, 30, 1.5) * scale
    assert compute_inertia_ratio(X.astype(dtype), 200) < 1.1


@pytest.mark.parametrize(
    ("shape", "k", "metric"), [((8000, 32), 200, "cosine"), ((100_000, 8), 60, "euclidean")]
)
def test_swaps_do_not_depend_on_thread_count(monkeypatch, shape, k, metric):
    merges = record_calls(monkeypatch, swaps, "merge_clusters")
    X = make_groups(*shape, k, 10, 1.5)
    options = {"effort": "quick", "metric": metric, "init": "random", "random_state": 0}
    models = [KMeans(k, n_threads=count, **options).fit(X) for count in (1, 3)]
    assert merges
    assert get_result_bits(models[0]) == get_result_bits(models[1])


@pytest.mark.parametrize(("shape", "k"), [((8000, 64), 100), ((3200, 64), 400), ((30_000, 2), 150)])
def test_quick_makes_no_swaps_on_overlapping_groups(monkeypatch, shape, k):
    merges = record_calls(monkeypatch, swaps, "merge_clusters")
    assignments = record_calls(monkeypatch, minibatch, "evaluate_centers")
    KMeans(k, effort="quick", random_state=0).fit(make_groups(*shape, 20, scale=1))
    assert (len(assignments), len(merges)) == (1, 0)
