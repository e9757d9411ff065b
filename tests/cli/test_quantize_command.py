"""`ckmeans quantize`."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import cli_fixture, write_file  # noqa: F401
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from sklearn.datasets import load_sample_image


@pytest.fixture(scope="module")
def photograph():
    return load_sample_image("china.jpg")


def read_pixels(path, mode="RGB"):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode))


def compute_mean_squared_error(expected, actual):
    return np.mean((np.asarray(expected, float) - actual) ** 2)


def test_output_is_indexed_rotated_and_keeps_profile(cli, photograph):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif, thumbnail = Image.Exif(), photograph[::8, ::8]
    exif[ExifTags.Base.Orientation] = 6  # rotate clockwise by 90 degrees
    Image.fromarray(thumbnail).save("in.png", exif=exif, icc_profile=profile)
    cli.run("quantize", "in.png", "out.png", "--colors", 32)
    with Image.open("out.png") as output:
        assert (output.mode, len(output.getcolors())) == ("P", 32)
        assert output.info["icc_profile"] == profile
        assert ExifTags.Base.Orientation not in output.getexif()
    assert compute_mean_squared_error(read_pixels("out.png"), np.rot90(thumbnail, -1)) < 70


@pytest.mark.parametrize(("dpi", "expected_dpi"), [(254, (254, 254)), (4e9, None)])
def test_dpi_is_kept_if_png_can_store_it(cli, photograph, dpi, expected_dpi):
    Image.fromarray(photograph[::32, ::32]).save("in.tiff", dpi=(254, dpi))
    cli.run("quantize", "in.tiff", "out.png")
    with Image.open("out.png") as output:
        assert output.info.get("dpi") == expected_dpi


@pytest.mark.parametrize("n_colors", [3, 16, 256])
def test_transparent_and_opaque_pixels_keep_their_alpha(cli, photograph, n_colors):
    thumbnail = photograph[::8, ::8]
    alpha = np.broadcast_to(np.clip(np.arange(80) * 16 - 400, 0, 255), thumbnail.shape[:2])
    Image.fromarray(np.dstack([thumbnail, alpha]).astype(np.uint8)).save("in.png")
    cli.run("quantize", "in.png", "out.png", "--colors", n_colors)
    output = read_pixels("out.png", "RGBA")
    assert len(np.unique(output.reshape(-1, 4), axis=0)) <= n_colors
    for level in (0, 255):
        assert np.array_equal(output[..., 3] == level, alpha == level)
    assert "at least 3" in cli.get_error("quantize", "in.png", "out.png", "--colors", 2)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK"])
def test_image_with_few_colors_is_unchanged(cli, mode):
    values = np.random.default_rng(0).choice([0, 100, 255], (9, 9, 4)).astype(np.uint8)
    values[values[..., 3] == 0] = 0
    name = "in.tiff" if mode == "CMYK" else "in.png"
    Image.fromarray(values).convert(mode).save(name)
    cli.run("quantize", name, "out.png")
    assert np.array_equal(read_pixels("out.png", "RGBA"), read_pixels(name, "RGBA"))


def test_16_bit_samples_are_scaled_not_clipped(cli):
    Image.fromarray(np.array([[0, 25700, 65535]], np.uint16)).save("in.png", transparency=0)
    cli.run("quantize", "in.png", "out.png")
    assert read_pixels("out.png", "LA").tolist() == [[[0, 0], [100, 255], [255, 255]]]


def test_grayscale_profile_is_applied(cli):
    """A minimal ICC profile whose only tags are a white point and a linear curve."""
    white = struct.pack(">3I", 63190, 65536, 54061)
    header = struct.pack(">I4xI12s12x4s28x", 188, 0x02100000, b"mntrGRAYXYZ ", b"acsp") + white
    tags = struct.pack(">I4sII4sII", 2, b"wtpt", 156, 20, b"kTRC", 176, 12)
    profile = header.ljust(128, b"\0") + tags + b"XYZ \0\0\0\0" + white + b"curv" + bytes(8)
    Image.new("L", (2, 2), 128).save("in.png", icc_profile=profile)
    cli.run("quantize", "in.png", "out.png")
    assert read_pixels("out.png")[0, 0].tolist() == [188] * 3
    with Image.open("out.png") as output:
        assert output.info["icc_profile"][16:20] == b"RGB "
    Image.new("RGB", (2, 2), (255, 0, 0)).save("in.png", icc_profile=profile)
    cli.run("quantize", "in.png", "out.png")
    assert read_pixels("out.png")[0, 0].tolist() == [255, 0, 0]
    assert "profile that does not apply" in cli.stderr


@pytest.mark.parametrize(
    ("bit_depth", "photometric", "samples", "expected"),
    [(12, 1, b"\x80\x0f\xff\0", [128, 255]), (16, 0, b"\0\0\xff\xff", [255, 0])],
)
def test_tiff_bit_depth_and_polarity(cli, bit_depth, photometric, samples, expected):
    tags = {256: 2, 257: 1, 258: bit_depth, 259: 1, 262: photometric, 273: 8, 278: 1, 279: 4}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    write_file(b"II*\0\x0c\0\0\0" + samples + b"\x08\0" + entries + bytes(4), "in.tif")
    cli.run("quantize", "in.tif", "out.png")
    assert read_pixels("out.png", "L").tolist() == [expected]


def test_16_bit_color_key_matches_all_bits(cli):
    key, similar = struct.pack(">3H", 0x8001, 2, 3), struct.pack(">3H", 0x8000, 2, 3)
    with open("in.png", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">2I5B", 2, 1, 16, 2, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"tRNS", key)
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(b"\0" + key + similar))
        PngImagePlugin.putchunk(file, b"IEND")
    cli.run("quantize", "in.png", "out.png")
    assert read_pixels("out.png", "RGBA").tolist() == [[[0, 0, 0, 0], [128, 0, 0, 255]]]


@pytest.mark.parametrize("mode", ["RGB", "I;16"])
def test_gamma_and_chromaticities_are_kept(cli, mode):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 55_555))
    chunks.add(b"cHRM", struct.pack(">8I", *range(30_000, 70_000, 5000)))
    Image.new(mode, (2, 2)).save("in.png", pnginfo=chunks)
    cli.run("quantize", "in.png", "out.png")
    with Image.open("in.png") as source, Image.open("out.png") as output:
        assert output.info == source.info


def test_mistyped_exif_tag_does_not_prevent_rotation(cli):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)
    Image.new("RGB", (32, 16)).save("in.jpg", exif=exif)
    assert "16 x 32 pixels" in cli.run("quantize", "in.jpg", "out.png")


def test_invalid_images_and_options_are_rejected(cli, photograph):
    Image.fromarray(photograph).save("in.png")
    truncated = write_file(Path("in.png").read_bytes()[:5000], "truncated.png")
    assert "truncated.png" in cli.get_error("quantize", truncated, "out.png")
    assert "not an image" in cli.get_error("quantize", write_file("a,b"), "out.png")
    Image.fromarray(photograph[..., 0].astype(np.int32)).save("counts.tiff")
    message = cli.get_error("quantize", "counts.tiff", "out.png")
    assert "image mode I" in message
    assert "8 or 16 bits" in message
    assert "absent.png" in cli.get_error("quantize", "absent.png", "out.png")
    assert "overwrite" in cli.get_error("quantize", "in.png", "./in.png")
    assert ".png" in cli.get_error("quantize", "in.png", "out.jpg")
    assert "--colors" in cli.get_error("quantize", "in.png", "out.png", "--colors", 257)


def test_large_image_has_lower_error_than_with_pillow(cli, photograph):
    image = Image.fromarray(photograph).resize((1801, 1203))
    image.save("in.bmp")
    cli.run("quantize", "in.bmp", "out.png")
    pillow_error = compute_mean_squared_error(image, image.quantize(256).convert("RGB"))
    assert compute_mean_squared_error(image, read_pixels("out.png")) < 0.7 * pillow_error
