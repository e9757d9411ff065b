"""The checksummed container of a saved model."""

import os
import pickle
import tracemalloc
import zipfile

import pytest
from helpers.archives import FORMAT_1_PATH, HEADER, build_archive, split_archive

from ckmeans import KMeans, load
from ckmeans._api.loading import load_with_extras

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")


def get_load_error(path, data):
    """Write `data` to `path`, and return the message with which `load` rejects it."""
    path.write_bytes(data)
    with pytest.raises(ValueError, match=path.name) as caught:
        load(path)
    return str(caught.value)


@posix_only
def test_a_model_is_loaded_from_a_pipe():
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        file.write(FORMAT_1_PATH.read_bytes())
    with open(reader, "rb"):
        assert load_with_extras(f"/dev/fd/{reader}")[0].inertia_ == 6


def test_every_truncation_and_every_altered_byte_is_refused(tmp_path):
    data, path = FORMAT_1_PATH.read_bytes(), tmp_path / "damaged.model"
    for offset in range(len(data)):
        assert "truncated" in get_load_error(path, data[:offset]) or offset == 0
        get_load_error(
            path, data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1 :]
        )
    assert "damaged" in get_load_error(path, data + b"\n")


def test_other_file_types_and_newer_formats_are_refused(tmp_path):
    path = tmp_path / "other.model"
    assert "empty" in get_load_error(path, b"")
    assert "not a saved" in get_load_error(path, pickle.dumps(KMeans()))
    assert "format 3, which is newer" in get_load_error(
        path, build_archive(*split_archive(FORMAT_1_PATH.read_bytes()), 3)
    )


def test_memory_use_is_bounded_by_the_file_size(tmp_path):
    index, arrays = split_archive(FORMAT_1_PATH.read_bytes())
    index["arrays"]["centers"][1] = [10**5, 10**4]
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("centers.npy", bytes(20_000_000))
    tracemalloc.start()
    assert "larger than the file" in get_load_error(tmp_path / "m", build_archive(index, arrays))
    assert "not a saved" in get_load_error(tmp_path / "m", (tmp_path / "zip").read_bytes())
    assert "damaged" in get_load_error(tmp_path / "m", build_archive(b"[" * 100_000, b""))
    assert "damaged" in get_load_error(tmp_path / "m", HEADER.pack(b"\x89CKMEANS", 1, 2**60, 2**59))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5e6
