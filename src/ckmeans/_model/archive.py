"""A file of named arrays and one JSON value, whose integrity is checked before it is used.

    8 bytes    the signature
    4 bytes    the format version, little-endian like every number in the file
    8 bytes    the size of the file
    8 bytes    the size of the index
    the index  JSON: {"value": ..., "arrays": {name: [dtype, shape], ...}}
    the arrays in the index's order, each C-ordered
    32 bytes   the SHA-256 digest of all preceding bytes

Nothing is compressed or pickled, so reading runs no code, and the file size bounds its memory.
"""

import hashlib
import json
import math
import os
import re
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ckmeans._model.atomic_write import replace_atomically

FORMAT_VERSION = 2  # the newest; its container is that of format 1
_SIGNATURE = b"\x89CKMEANS"
_HEADER = struct.Struct("<8sIQQ")
_DIGEST_SIZE = 32
_DTYPE_PATTERN = r"\|[biu]1|<[iuf][248]|<U[1-9]\d{0,5}"
_MAX_DIMENSIONS = 32
_MAX_INDEX_BYTES = 1 << 26  # parsed JSON can take thirty times its size in memory


class ArchiveError(ValueError):
    """An unreadable archive. The message continues a sentence that starts with the file's name."""


def write_archive(
    path: str | os.PathLike[str], value: Any, arrays: dict[str, NDArray[Any]], version: int = 1
) -> None:
    arrays = {name: np.asarray(a, a.dtype.newbyteorder("<"), "C") for name, a in arrays.items()}
    for name, array in arrays.items():
        if not re.fullmatch(_DTYPE_PATTERN, array.dtype.str):
            raise ValueError(f"{name} cannot be saved, since its type is {array.dtype}.")
    shapes = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    index = json.dumps({"value": value, "arrays": shapes}).encode()
    if len(index) > _MAX_INDEX_BYTES:
        raise ValueError(
            f"The model's names and parameters take {len(index)} bytes, "
            f"but the limit is {_MAX_INDEX_BYTES >> 20} MB."
        )
    size = _HEADER.size + len(index) + sum(a.nbytes for a in arrays.values()) + _DIGEST_SIZE
    parts: list[Any] = [_HEADER.pack(_SIGNATURE, version, size, len(index)), index]
    digest = hashlib.sha256()
    with replace_atomically(path) as temporary_path, open(temporary_path, "wb") as file:
        for part in [*parts, *(a.reshape(-1).view(np.uint8).data for a in arrays.values())]:
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def _read_verified_bytes(file: BinaryIO) -> tuple[memoryview, memoryview]:
    """Return the bytes of the index and of the arrays."""
    header = file.read(_HEADER.size)
    if not header or not _SIGNATURE.startswith(header[: len(_SIGNATURE)]):
        raise ArchiveError("is not a saved ckmeans model" + ("" if header else ": it is empty"))
    if len(header) < _HEADER.size:
        raise ArchiveError("is damaged: it is truncated")
    _, version, size, index_size = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise ArchiveError(
            f"has format {version}, which is newer than this version of ckmeans reads "
            f"({FORMAT_VERSION}). Upgrade ckmeans"
        )
    data = memoryview(header + file.read())
    if len(data) != size:
        cause = ", so it is truncated" if len(data) < size else ""
        raise ArchiveError(f"is damaged: it has {len(data)} bytes instead of {size}{cause}")
    if hashlib.sha256(data[:-_DIGEST_SIZE]).digest() != data[-_DIGEST_SIZE:]:
        raise ArchiveError("is damaged: its checksum does not match")
    body = data[_HEADER.size : -_DIGEST_SIZE]
    if version < 1 or index_size > min(_MAX_INDEX_BYTES, len(body)):
        raise ArchiveError("is damaged: its header is not valid")
    return body[:index_size], body[index_size:]


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Return the JSON value and the arrays."""
    with open(os.fspath(path), "rb") as file:
        index_bytes, remaining = _read_verified_bytes(file)
    try:
        index, arrays = json.loads(bytes(index_bytes)), {}
        for name, (dtype, shape) in index["arrays"].items():
            is_shape = len(shape) <= _MAX_DIMENSIONS and all(
                type(n) is int and n >= 0 for n in shape
            )
            if not (is_shape and re.fullmatch(_DTYPE_PATTERN, dtype)):
                raise ValueError(f"{name} is not an array of numbers or strings")
            size = math.prod(shape) * np.dtype(dtype).itemsize
            if size > len(remaining):
                raise ValueError(f"{name} is larger than the file")
            array, remaining = (
                np.frombuffer(remaining[:size], dtype).reshape(shape),
                remaining[size:],
            )
            arrays[name] = array.astype(array.dtype.newbyteorder("="))
        return index["value"], arrays
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ArchiveError(f"is damaged: its index is not valid ({error})") from None
