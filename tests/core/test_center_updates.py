"""Centers that are set or computed outside a `NativeLloyd`."""

import numpy as np
import pytest
from helpers.problems import make_row_block

from ckmeans._core import reference
from ckmeans._core.lloyd import CenterUpdater, NativeLloyd
from ckmeans._core.system import ThreadPool
from ckmeans._data.row_block import RowBlock


@pytest.mark.parametrize("low_memory", [False, True])
def test_labels_and_sums_are_exact_after_set_centers_and_rebind_values(instruction_set, low_memory):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 20))
    state = NativeLloyd(RowBlock(X, None, ThreadPool(2), low_memory=low_memory), X[:70])
    for step in (1, 0.1, 0.01):
        state.rebind_values(None)
        centers = state.centers + rng.normal(0, step, (70, 20))
        state.set_centers(centers)
        with pytest.raises(ValueError, match="released"):
            state.assign_labels()
        state.rebind_values(X.copy())
        state.assign_labels()
        np.testing.assert_array_equal(state.labels, reference.assign_clusters(X, centers))
        members = state.labels == np.arange(70)[:, None]
        sums, cluster_weights = state.get_cluster_sums(recompute_sums=step < 0.1)
        np.testing.assert_allclose(sums, members @ X, atol=1e-9)
        np.testing.assert_array_equal(cluster_weights, members.sum(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("momentum_iterations", [0, 3])
def test_center_updater_has_the_bits_of_native_lloyd(
    instruction_set, dtype, spherical, momentum_iterations
):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 19)), rng.uniform(0.1, 1, 400)
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(dtype)
    centers = X[:12].copy()
    centers[5] = centers[4]  # cluster 5 starts empty
    state = NativeLloyd(make_row_block(X, weights), centers, spherical, momentum_iterations)
    updater = CenterUpdater(centers, ThreadPool(1), spherical, momentum_iterations)
    previous_totals = np.zeros((12, 20))
    for recompute_sums in (False, False, True, False, False, False, True):
        totals = np.column_stack(state.get_cluster_sums(recompute_sums))
        has_changed = (totals != previous_totals).any(axis=1)
        squared_shifts = updater.update_centers(totals, has_changed, recompute_sums)
        assert squared_shifts == state.update_centers(recompute_sums) > 0
        assert updater.centers.tobytes() == state.centers.tobytes()
        previous_totals = totals
        state.assign_labels()
