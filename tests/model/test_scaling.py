"""Feature scaling and its inverse."""

import numpy as np
import pytest

from ckmeans._model.scaling import FeatureScaler


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inverse_transform_restores_zeros_and_keeps_small_values(dtype):
    X = np.array([[0], [5], [3.1e6]], dtype)
    scaler = FeatureScaler.fit(X, "standard", exclude_outliers=False)
    restored = scaler.inverse_transform(scaler.standardize(X).astype(dtype))
    assert restored[0, 0] == 0
    assert restored[1, 0] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("row_count", [50, 70_000])
def test_moments_are_weighted_and_ignore_missing_values(row_count):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(1e6, 3, (row_count, 3)), rng.integers(3, size=row_count)
    X[rng.random(X.shape) < 0.2] = X[: row_count * 3 // 4, 0] = np.nan
    scaler = FeatureScaler.fit(X, "standard", False, weights)
    repeated = X.repeat(weights, axis=0)
    np.testing.assert_allclose(scaler.mean, np.nanmean(repeated, axis=0), rtol=1e-12)
    np.testing.assert_allclose(scaler.scale, np.nanstd(repeated, axis=0), rtol=1e-8)


@pytest.mark.parametrize(
    ("extremes", "dominant_count"),
    [([1e6], 1), ([1e9, -1e4], 2), ([500] * 9, 9), ([500] * 10, 0), ([30], 0)],
)
def test_dominant_rows_do_not_set_the_scale(extremes, dominant_count):
    X = np.random.default_rng(0).normal(size=(1000, 1))
    X[: len(extremes), 0] = extremes
    scaler = FeatureScaler.fit(X, "standard", exclude_outliers=False)
    assert list(scaler.dominant_rows.get(0, [])) == list(range(dominant_count))
    assert scaler.scale[0] == pytest.approx(X[dominant_count:].std())


def test_rounding_noise_is_not_amplified():
    X = np.array([[0.3, 3e20], [0.1 + 0.2, np.nextafter(3e20, 0)]] * 5)
    assert np.abs(FeatureScaler.fit(X, "standard", False).standardize(X)).max() < 1e-14
