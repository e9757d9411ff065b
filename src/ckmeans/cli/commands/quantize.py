"""`ckmeans quantize`: reduce an image to a palette, and write it as an indexed PNG."""

import os
from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ckmeans import quantize
from ckmeans.cli.errors import UsageError
from ckmeans.cli.files import OutputFiles, check_distinct_paths
from ckmeans.cli.formatting import escape_control_characters, format_count
from ckmeans.cli.images import UInt8Array, read_image
from ckmeans.cli.reporting.progress import show_progress

# Above this pixel count, the faster level halves the writing time for a slightly larger file.
_LARGE_IMAGE_PIXELS = 2_000_000
_DEFAULT_COMPRESS_LEVEL = 6
_FAST_COMPRESS_LEVEL = 3


def run_command(options: Namespace) -> None:
    if not options.output.lower().endswith(".png"):
        raise UsageError(f"OUT must be a .png file, not {options.output}.")
    check_distinct_paths({"the image": options.image, "OUT": options.output})
    parameters = {
        "random_state": options.seed,
        "effort": options.effort,
        "n_threads": options.threads,
    }
    with (
        OutputFiles(options.output) as files,
        show_progress(step_count=3) as start_step,
    ):
        rgb, alpha, metadata = read_image(options.image)

        start_step("Clustering")
        if alpha is None or alpha.min() == 255:
            palette, indices = quantize(rgb, options.colors, **parameters)
        else:
            palette, indices = _quantize_with_alpha(rgb, alpha, options.colors, parameters)
            metadata["transparency"] = palette[:, 3].tobytes()

        start_step("Writing")
        image = Image.fromarray(indices)
        image.putpalette(palette[:, :3].tobytes())
        is_large = indices.size > _LARGE_IMAGE_PIXELS
        compress_level = _FAST_COMPRESS_LEVEL if is_large else _DEFAULT_COMPRESS_LEVEL
        output_path = files.create_temporary_path(options.output)
        image.save(output_path, "PNG", compress_level=compress_level, **metadata)
    print(
        f"{escape_control_characters(options.output)}: {image.width} x {image.height} pixels in "
        f"{format_count(len(palette), 'color')}, {os.path.getsize(options.output):,} bytes"
    )


def _quantize_with_alpha(
    rgb: UInt8Array, alpha: UInt8Array, n_colors: int, parameters: dict[str, Any]
) -> tuple[UInt8Array, UInt8Array]:
    """Return an RGBA palette, and the palette index of each pixel.

    Transparent, translucent and opaque pixels have separate palette entries, so no pixel changes
    its class. All transparent pixels use entry 0.
    """
    is_transparent, is_opaque = alpha == 0, alpha == 255
    is_translucent = ~(is_transparent | is_opaque)
    masks = [mask for mask in (is_translucent, is_opaque) if mask.any()]
    transparent_entry_count = int(is_transparent.any())
    min_colors = transparent_entry_count + len(masks)
    if n_colors < min_colors:
        raise UsageError(
            f"--colors must be at least {min_colors} to preserve this image's transparency, "
            f"not {n_colors}."
        )
    entry_count = n_colors - transparent_entry_count
    pixel_groups = [np.column_stack([rgb[mask], alpha[mask]]) for mask in masks]
    if len(pixel_groups) < 2:
        results = [quantize(pixels, entry_count, **parameters) for pixels in pixel_groups]
    else:
        translucent_pixels, opaque_pixels = pixel_groups
        results = _quantize_two_groups(translucent_pixels, opaque_pixels, entry_count, parameters)

    palette = np.zeros((transparent_entry_count, 4), np.uint8)
    indices = np.zeros(alpha.shape, np.uint8)
    for mask, (group_palette, group_indices) in zip(masks, results, strict=True):
        indices[mask] = group_indices + np.uint8(len(palette))
        palette = np.vstack([palette, group_palette])
    return palette, indices


def _quantize_two_groups(
    translucent_pixels: UInt8Array,
    opaque_pixels: UInt8Array,
    entry_count: int,
    parameters: dict[str, Any],
) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Divide `entry_count` between the groups, and return the palette and indices of each."""
    # Antialiased edges have few pixels but many colors, so allocate entries in proportion to the
    # square roots of the pixel counts.
    translucent_fraction = 1 / (1 + (len(opaque_pixels) / len(translucent_pixels)) ** 0.5)
    translucent_count = min(max(1, round(entry_count * translucent_fraction)), entry_count - 1)
    translucent_palette, translucent_indices = quantize(
        translucent_pixels, translucent_count, **parameters
    )
    opaque_palette, opaque_indices = quantize(
        opaque_pixels, entry_count - len(translucent_palette), **parameters
    )
    if len(translucent_palette) + len(opaque_palette) < entry_count:
        # The opaque pixels have fewer colors than entries, so reassign the unused entries.
        translucent_palette, translucent_indices = quantize(
            translucent_pixels, entry_count - len(opaque_palette), **parameters
        )
    return [(translucent_palette, translucent_indices), (opaque_palette, opaque_indices)]
