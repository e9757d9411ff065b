"""Decode an image to 8-bit RGB and alpha, with the metadata that a PNG needs to look the same."""

import io
import struct
import warnings
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError
lazy from PIL import ImageCms

from ckmeans.cli.errors import UsageError

type UInt8Array = NDArray[np.uint8]

# Pixel rows per conversion. Converting the whole image at once would make two more copies of it.
_STRIP_HEIGHT = 64
_METERS_PER_INCH = 0.0254
_MAX_PNG_PIXELS_PER_METER = 2**31 - 1
_PNG_FIXED_POINT_SCALE = 100_000  # of gamma and chromaticities
_ICC_COLOR_SPACE_FIELD = slice(16, 20)  # in a profile's header
_TIFF_WHITE_IS_ZERO = 0


def read_image(path: str) -> tuple[UInt8Array, UInt8Array | None, dict[str, Any]]:
    """Return the RGB values, the alpha channel if there is one, and options for saving a PNG."""
    with open(path, "rb") as file:
        try:
            image = _decode_image(path, file)
        except UnidentifiedImageError:
            raise UsageError(f"{path} is not an image in a supported format.") from None
        except UsageError, MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many types for a damaged file
            raise UsageError(f"{path} cannot be read as an image: {error}") from None
    metadata: dict[str, Any] = {"pnginfo": _create_color_chunks(image.info)}
    if _is_valid_png_dpi(image.info.get("dpi")):
        metadata["dpi"] = image.info["dpi"]
    alpha = None
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
        image.info.pop("transparency", None)
    if profile := image.info.get("icc_profile"):
        image, metadata["icc_profile"] = _resolve_profile(path, image, profile)
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP_HEIGHT):
        strip = image.crop((0, top, image.width, min(top + _STRIP_HEIGHT, image.height)))
        if strip.mode != "RGB":  # `convert` copies even if the mode is unchanged
            strip = strip.convert("RGB")
        rgb[top : top + _STRIP_HEIGHT] = np.asarray(strip)
    return rgb, alpha, metadata


def _decode_image(path: str, file: BinaryIO) -> Image.Image:
    """Return the first frame, with 8-bit samples and its EXIF orientation applied."""
    source = Image.open(file)
    # MPO is a camera JPEG with additional images, not an animation.
    if getattr(source, "is_animated", False) and source.format != "MPO":
        warnings.warn(f"{path} has several frames; only the first is kept.", stacklevel=1)
    has_16_bit_key = "transparency" in source.info and any(
        tile.args == "RGB;16B" for tile in source.tile
    )
    source.load()
    if has_16_bit_key:
        # Pillow keeps the high byte of each sample. Decoding as little-endian gives the low byte.
        low_bytes = Image.open(file)
        low_bytes.tile = [tile._replace(args="RGB;16L") for tile in low_bytes.tile]
        samples = np.asarray(source, np.uint16) << 8 | np.asarray(low_bytes)
        source.putalpha(Image.fromarray((samples != source.info.pop("transparency")).any(axis=2)))
    image = _convert_to_8_bit(path, source) if source.mode.startswith(("I", "F")) else source
    try:
        exif = image.getexif()
    except OSError, SyntaxError, ValueError, struct.error:
        warnings.warn(f"{path} has damaged EXIF data, which is ignored.", stacklevel=1)
        return image
    # `exif_transpose` serializes the other tags, which fails if one has an unexpected type.
    for tag in set(exif) - {ExifTags.Base.Orientation}:
        del exif[tag]
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _convert_to_8_bit(path: str, image: Image.Image) -> Image.Image:
    """Rescale 12- or 16-bit grayscale. Pillow's own conversion clips values above 255 to white."""
    values, tiff_tags = np.asarray(image), getattr(image, "tag_v2", {})
    max_value = 2 ** tiff_tags.get(ExifTags.Base.BitsPerSample, [16])[0] - 1
    # A TIFF in mode "I" has 32-bit or signed samples.
    is_unsupported = image.mode == "F" or (image.mode, image.format) == ("I", "TIFF")
    if is_unsupported or values.min() < 0 or values.max() > max_value:
        raise UsageError(
            f"{path} has floating-point, signed or 32-bit samples (image mode {image.mode}). "
            "Save it with unsigned samples of 8 or 16 bits."
        )
    levels = (255 * values.astype(np.uint32) + max_value // 2) // max_value
    gray = Image.fromarray(levels.astype(np.uint8))
    if tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _TIFF_WHITE_IS_ZERO:
        gray = ImageOps.invert(gray)  # Pillow does this itself only up to 8 bits
    gray.info = dict(image.info)
    if "transparency" in gray.info:
        gray.putalpha(Image.fromarray(values != gray.info.pop("transparency")))
    return gray


def _resolve_profile(
    path: str, image: Image.Image, profile: bytes
) -> tuple[Image.Image, bytes | None]:
    """Return the image and the RGB profile to save. A PNG palette allows no other kind."""
    color_space = profile[_ICC_COLOR_SPACE_FIELD]
    if color_space == b"RGB " and image.mode != "CMYK":
        return image, profile
    mode = "L" if Image.getmodebase(image.mode) == "L" else image.mode
    if (color_space, mode) in ((b"GRAY", "L"), (b"CMYK", "CMYK")):
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
        with suppress(ImageCms.PyCMSError):
            converted = ImageCms.profileToProfile(
                image.convert(mode), io.BytesIO(profile), srgb, outputMode="RGB"
            )
            return converted or image, srgb.tobytes()
    warnings.warn(f"{path} has a color profile that does not apply to it.", stacklevel=1)
    return image, None


def _create_color_chunks(info: dict[Any, Any]) -> PngImagePlugin.PngInfo:
    """Return the chunks that define the color space of a PNG without a profile."""
    chunks = PngImagePlugin.PngInfo()
    for key, chunk_type in ("gamma", b"gAMA"), ("chromaticity", b"cHRM"):
        if key in info:
            values = np.rint(_PNG_FIXED_POINT_SCALE * np.atleast_1d(info[key]))
            chunks.add(chunk_type, values.astype(">u4").tobytes())
    if "srgb" in info:
        chunks.add(b"sRGB", bytes([info["srgb"]]))
    return chunks


def _is_valid_png_dpi(dpi: Any) -> bool:
    """Return whether PNG can store `dpi`, which is arbitrary metadata in other formats."""
    try:
        x_dpi, y_dpi = map(float, dpi)
    except TypeError, ValueError, ZeroDivisionError:
        return False
    return all(
        0 <= value / _METERS_PER_INCH <= _MAX_PNG_PIXELS_PER_METER for value in (x_dpi, y_dpi)
    )
