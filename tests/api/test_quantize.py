"""`quantize`: palettes and the index of each pixel."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from ckmeans import quantize
from ckmeans._core import reference


def assert_nearest_colors(pixels, palette, indices):
    rows = pixels.reshape(-1, pixels.shape[-1]).astype(float)
    assert indices.shape == pixels.shape[:-1]
    expected = reference.assign_clusters(rows, palette.astype(float))
    np.testing.assert_array_equal(indices.ravel(), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, ">i4", np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_each_pixel_gets_the_nearest_palette_color(dtype, channel_count):
    pixels = np.random.default_rng(0).uniform(0, 256, (40, 60, channel_count)).astype(dtype)[:, ::2]
    palette, indices = quantize(pixels, 10, random_state=0)
    assert (palette.shape, palette.dtype, indices.dtype) == ((10, channel_count), dtype, np.uint8)
    assert_nearest_colors(pixels, palette, indices)


@pytest.mark.parametrize("channel_count", [1, 2, 3])
def test_large_image_keeps_a_rare_distant_color(channel_count):
    pixels = np.random.default_rng(0).integers(64, size=(1100, 1000, channel_count), dtype=np.uint8)
    pixels[7, 100:900] = 255
    palette, indices = quantize(pixels, 16, random_state=0)
    assert_nearest_colors(pixels, palette, indices)
    assert (palette[indices[7, 500]] == 255).all()


@pytest.mark.parametrize("shape", [(3, 2), (1100, 1000)])
def test_an_image_with_few_colors_is_unchanged(shape):
    pixels = np.full((*shape, 3), [10, 20, 30], np.uint8)
    pixels[1, 1] = 11, 20, 30
    palette, indices = quantize(pixels, 16)
    assert len(palette) == 2
    np.testing.assert_array_equal(palette[indices], pixels)


def test_more_than_256_colors_give_uint16_indices():
    pixels = np.random.default_rng(0).integers(256, size=(2000, 3), dtype=np.uint8)
    palette, indices = quantize(pixels, 300, random_state=0)
    assert indices.dtype == np.uint16
    assert_nearest_colors(pixels, palette, indices)


@pytest.mark.parametrize("n_colors", [16, 256])
def test_a_photograph_has_less_error_than_with_median_cut(n_colors):
    pixels = load_sample_image("china.jpg")
    palette, indices = quantize(pixels, n_colors, random_state=0)
    median_cut = Image.fromarray(pixels).quantize(n_colors, Image.Quantize.MEDIANCUT).convert("RGB")
    error, median_cut_error = (
        np.mean((np.asarray(x, float) - pixels) ** 2) for x in (palette[indices], median_cut)
    )
    assert error < 0.8 * median_cut_error


@pytest.mark.parametrize(
    ("pixels", "n_colors", "options", "message"),
    [
        (np.eye(3), 0, {}, "n_colors"),
        (np.arange(9), 2, {}, "channels"),
        (np.empty((0, 4, 3)), 2, {}, "empty"),
        ([[0, 1, np.nan]], 2, {}, "pixels contains NaN"),
        (np.eye(3), 2, {"trim": 0.1}, "no trim"),
        (np.eye(3), 2, {"metric": "cosine"}, "not colors"),
    ],
)
def test_invalid_input_is_rejected(pixels, n_colors, options, message):
    with pytest.raises(ValueError, match=message):
        quantize(pixels, n_colors, **options)
