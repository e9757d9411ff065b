"""Atomic replacement of a file."""

import os
import struct
from pathlib import Path

import pytest

from ckmeans._model.atomic_write import replace_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="permissions and links differ")


def test_failure_keeps_the_previous_file_and_no_temporary_file(tmp_path):
    def interrupt_write(path):
        with replace_atomically(path) as temporary_path:
            assert temporary_path.endswith(".csv")
            Path(temporary_path).write_text("partial")
            raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("previous")
    with pytest.raises(KeyboardInterrupt):
        interrupt_write(tmp_path / "out.csv")
    with pytest.raises(FileNotFoundError, match=r"absent.out\.csv|absent..out\.csv"):
        interrupt_write(tmp_path / "absent" / "out.csv")
    with pytest.raises((IsADirectoryError, PermissionError)):
        interrupt_write(tmp_path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "previous")]


@posix_only
def test_links_and_permissions_are_kept(tmp_path):
    target, link, new, default = (tmp_path / name for name in ("target", "link", "new", "default"))
    target.write_text("previous")
    target.chmod(0o640)
    link.symlink_to(target)
    default.touch()
    for path in (link, new):
        with replace_atomically(path) as temporary_path:
            Path(temporary_path).write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert new.stat().st_mode == default.stat().st_mode


ACCESS_ACL = "system.posix_acl_access"
root_only = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs chown")


def encode_acl(owner, named_user, group, named_group, mask, other):
    """Return a Linux ACL with these permission bits. The named user and group have id 1234."""
    permissions = {1: owner, 2: named_user, 4: group, 8: named_group, 16: mask, 32: other}
    entries = [(tag, bits, 1234 if tag in (2, 8) else -1) for tag, bits in permissions.items()]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_attribute_or_skip(path, name, value):
    try:
        os.setxattr(path, name, value)
    except AttributeError, OSError:
        pytest.skip(f"needs the extended attribute {name}")


def replace_contents(path):
    with replace_atomically(path) as temporary_path:
        assert os.stat(temporary_path).st_mode & 0o77 == 0
        Path(temporary_path).write_text("new")
    assert path.read_text() == "new"
    return path.stat()


def deny_call(*arguments):
    raise PermissionError


@pytest.fixture
def existing_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("previous")
    return path


def test_acl_and_extended_attributes_are_kept(existing_file):
    attributes = {ACCESS_ACL: encode_acl(6, 6, 0, 4, 6, 0), "user.origin": b"test"}
    for name, value in attributes.items():
        set_attribute_or_skip(existing_file, name, value)
    assert replace_contents(existing_file).st_mode & 0o777 == 0o660
    assert {name: os.getxattr(existing_file, name) for name in attributes} == attributes


def test_default_acl_is_not_inherited_by_a_replacement(tmp_path, existing_file):
    existing_file.chmod(0o640)
    set_attribute_or_skip(tmp_path, "system.posix_acl_default", encode_acl(7, 7, 7, 7, 7, 7))
    assert replace_contents(existing_file).st_mode & 0o777 == 0o640
    assert ACCESS_ACL not in os.listxattr(existing_file)


def test_file_becomes_private_if_its_acl_cannot_be_set(existing_file, monkeypatch):
    set_attribute_or_skip(existing_file, ACCESS_ACL, encode_acl(6, 0, 0, 6, 6, 4))
    monkeypatch.setattr(os, "setxattr", deny_call)
    assert replace_contents(existing_file).st_mode & 0o777 == 0o600


@root_only
def test_owner_and_group_are_kept(existing_file):
    os.chown(existing_file, 1234, 5678)
    existing_file.chmod(0o6750)
    status = replace_contents(existing_file)
    assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (1234, 5678, 0o6750)


@root_only
@pytest.mark.parametrize(
    ("owner", "group", "mode", "expected_mode"),
    [
        (-1, 5678, 0o2660, 0o600),
        (-1, 5678, 0o664, 0o644),
        (-1, 5678, 0o604, 0o600),
        (1234, -1, 0o4660, 0o660),
        (1234, -1, 0o466, 0o444),
    ],
)
def test_failed_chown_does_not_widen_the_mode(
    existing_file, monkeypatch, owner, group, mode, expected_mode
):
    os.chown(existing_file, owner, group)
    existing_file.chmod(mode)
    monkeypatch.setattr(os, "fchown", deny_call)
    assert replace_contents(existing_file).st_mode & 0o7777 == expected_mode


@root_only
def test_failed_chown_does_not_widen_the_acl(existing_file, monkeypatch):
    os.chown(existing_file, -1, 5678)
    set_attribute_or_skip(existing_file, ACCESS_ACL, encode_acl(6, 6, 6, 0, 6, 4))
    monkeypatch.setattr(os, "fchown", deny_call)
    replace_contents(existing_file)
    assert os.getxattr(existing_file, ACCESS_ACL) == encode_acl(6, 6, 0, 0, 6, 0)


@posix_only
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replace_atomically(tmp_path / "pipe") as path:
        assert path == str(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
