"""Every reported value describes the returned model, for each combination of options.

The expected values are recomputed from `cluster_centers_` with NumPy and SciPy alone.
"""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ckmeans import KMeans, _tuning

EARTH_RADIUS = 6371.0088
METRICS = ["euclidean", "manhattan", "cosine", "haversine"]
EFFORTS = ["plain", "quick", "standard", "thorough"]
OUTLIER_OPTIONS = [{}, {"trim": 0.1}, {"outlier_std": 3}, {"trim": 0.02, "outlier_std": 3}]
BATCH_SIZE = 130
SHUFFLE_SEEDS = itertools.count()


def compute_distances(X, centers, metric):
    X, centers = X.astype(float), centers.astype(float)
    if metric != "haversine":
        return cdist(X, centers, "cityblock" if metric == "manhattan" else metric)
    (latitudes, longitudes), (to_latitudes, to_longitudes) = np.radians(X.T), np.radians(centers.T)
    haversines = np.sin((latitudes[:, None] - to_latitudes) / 2) ** 2 + np.outer(
        np.cos(latitudes), np.cos(to_latitudes)
    ) * np.square(np.sin((longitudes[:, None] - to_longitudes) / 2))
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(haversines))


def convert_to_costs(distances, metric):
    if metric == "haversine":
        return np.square(2 * EARTH_RADIUS * np.sin(distances / (2 * EARTH_RADIUS)))
    return np.square(distances) if metric == "euclidean" else distances


def fit_in_memory(model, X, weights):
    model.fit(X, sample_weight=weights)
    return model.labels_, model.score(X, sample_weight=weights)


def fit_on_disk(model, X, weights):
    slices = []

    class SlicedArray:
        shape, ndim, dtype = X.shape, X.ndim, X.dtype

        def __getitem__(self, index):
            slices.append(index)
            return X[index]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_tuning, "DISK_BLOCK_BYTES", 100 * X[0].nbytes)
        result = fit_in_memory(model, SlicedArray(), weights)
    # The disk path reads the rows in several passes, and never all of them at once.
    assert sum(index.stop - index.start for index in slices) > 2 * len(X)
    assert max(index.stop - index.start for index in slices) <= 100
    return result


def shuffle_partition(partition):
    return partition.sample(frac=1, random_state=next(SHUFFLE_SEEDS))


def fit_on_shuffled_dask(model, X, weights):
    """Each computation of a partition returns its rows in another order."""
    table = pd.DataFrame(X).add_prefix("x")
    columns = list(table.columns)
    frame = dd.from_pandas(table.assign(weight=1.0 if weights is None else weights), 3)
    frame = frame.map_partitions(shuffle_partition, meta=frame)
    weight_series = None if weights is None else frame["weight"]
    with dask.config.set(scheduler="synchronous"):
        model.fit(frame[columns], sample_weight=weight_series)
        labels = frame.assign(label=model.labels_).compute().sort_index()["label"].to_numpy()
        return labels, model.score(frame[columns], sample_weight=weight_series)


def fit_in_batches(model, X, weights):
    """Return the labels of the last batch, and the score of all rows."""
    for start in range(0, len(X), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        model.partial_fit(X[batch], sample_weight=None if weights is None else weights[batch])
    return model.labels_, model.score(X, sample_weight=weights)


def is_supported(fit, metric, options):
    if fit is fit_on_shuffled_dask and options:
        return False
    return metric != "manhattan" or fit in (fit_in_memory, fit_on_disk)


FITS = [fit_in_memory, fit_on_disk, fit_on_shuffled_dask, fit_in_batches]
CASES = [case for case in itertools.product(FITS, METRICS, OUTLIER_OPTIONS) if is_supported(*case)]


@pytest.mark.parametrize(
    ("fit", "metric", "options"), CASES, ids=lambda x: getattr(x, "__name__", str(x))
)
@pytest.mark.parametrize("is_weighted", [False, True])
@settings(max_examples=max(4, settings.default.max_examples // 10))
@given(
    seed=st.integers(0, 2**32),
    effort=st.sampled_from(EFFORTS),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_reported_values_describe_the_model(fit, metric, options, is_weighted, seed, effort, dtype):
    rng = np.random.default_rng(seed)
    row_count, k, d = 5 * BATCH_SIZE, int(rng.integers(1, 5)), int(rng.choice([2, 3, 17]))
    d = 2 if metric == "haversine" else d
    X = rng.uniform(-40, 40, (5, d))[rng.integers(5, size=row_count)]
    X = (X + 3 * rng.standard_t(3, X.shape)).clip(-89, 89).astype(dtype)
    weights = rng.choice([0, 1e3, 2e3, 7e3], row_count) if is_weighted else None
    model = KMeans(k, metric=metric, effort=effort, max_iter=4, random_state=seed, **options)
    labels, score = fit(model, X, weights)

    weights = np.ones(row_count) if weights is None else weights
    summary, all_distances = model.summary(), compute_distances(X, model.cluster_centers_, metric)
    nearest, distances = all_distances.argmin(axis=1), all_distances.min(axis=1)
    rtol = 1e-3 if (metric, dtype) == ("cosine", np.float32) else 1e-8
    thresholds = options.get("outlier_std", np.inf) * summary.spreads[nearest]
    if (
        "trim" in options and fit is fit_in_batches
    ):  # the rows that gave the threshold are not known
        thresholds = np.minimum(thresholds, model._model.clusters.thresholds.distance)
    elif "trim" in options:
        weight_beyond = (distances > distances[:, None]) @ weights
        cutoff = distances[weight_beyond <= options["trim"] * weights.sum() * (1 + 1e-12)].min()
        thresholds = np.minimum(thresholds, cutoff)
    is_kept = distances <= thresholds * (1 + (rtol if fit is fit_in_batches else 0))
    kept_weights, last_rows = weights * is_kept, slice(row_count - len(labels), None)

    np.testing.assert_array_equal(labels, np.where(is_kept, nearest, -1)[last_rows])
    inertia = (kept_weights * convert_to_costs(distances, metric))[last_rows].sum()
    assert model.inertia_ == pytest.approx(inertia, rtol)
    capped_costs = convert_to_costs(np.minimum(distances, thresholds), metric)
    assert score == pytest.approx(-weights @ capped_costs, rtol)
    assert summary.sizes.all()
    if fit is fit_in_batches:  # previous rows stay in the cluster that they were given
        assert options or summary.sizes.sum() == pytest.approx(weights.sum())
        return
    np.testing.assert_allclose(summary.sizes, np.bincount(nearest, kept_weights, k))
    squared_radii = np.bincount(nearest, kept_weights * distances**2, k) / summary.sizes
    np.testing.assert_allclose(summary.spreads, np.sqrt(squared_radii), rtol, atol=1e-7)
