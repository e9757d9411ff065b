"""The stored fixture files, and an independent reader and writer of the archive format."""

import hashlib
import json
import struct
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
FORMAT_1_PATH = FIXTURE_DIRECTORY / "format_1.ckmeans"
HEADER = struct.Struct("<8sIQQ")


def split_archive(data):
    """Return the parsed index, and the bytes of the arrays."""
    stop = HEADER.size + HEADER.unpack(data[: HEADER.size])[3]
    return json.loads(data[HEADER.size : stop]), data[stop:-32]


def build_archive(index, arrays, version=1):
    """Return an archive with a valid checksum, whatever its contents."""
    index = index if isinstance(index, bytes) else json.dumps(index).encode()
    size = HEADER.size + len(index) + len(arrays) + 32
    body = HEADER.pack(b"\x89CKMEANS", version, size, len(index)) + index + arrays
    return body + hashlib.sha256(body).digest()
