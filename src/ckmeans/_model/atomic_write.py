"""Atomic replacement of a file, which keeps its ownership and permissions."""

import errno
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Linux stores a POSIX ACL as a 4-byte version followed by (tag, permissions, id) entries.
_ACL_ATTRIBUTE = "system.posix_acl_access"
_ACL_ENTRY = struct.Struct("<HHI")
_ACL_OWNER, _ACL_GROUP, _ACL_NAMED_GROUP, _ACL_MASK, _ACL_OTHER = 1, 4, 8, 16, 32
# These apply to the previous contents only.
_CONTENT_ATTRIBUTES = {"security.capability", "security.evm", "security.ima"}


def _read_attributes(path: str) -> dict[str, bytes]:
    """Return the readable extended attributes of `path`. An unreadable ACL is an error."""
    attributes: dict[str, bytes] = {}
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for name in set(os.listxattr(path)) - _CONTENT_ATTRIBUTES - {_ACL_ATTRIBUTE}:
                with suppress(OSError):
                    attributes[name] = os.getxattr(path, name)
        with _suppress_missing_attribute():
            attributes[_ACL_ATTRIBUTE] = os.getxattr(path, _ACL_ATTRIBUTE)
    return attributes


@contextmanager
def _suppress_missing_attribute() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise


def _restrict_permissions(
    mode: int, acl: bytes | None, owner_changed: bool, group_changed: bool
) -> tuple[int, bytes | None]:
    """Return a mode and an ACL under which the change of owner or group gives nobody more access.

    The previous owner may now match any entry. Members of the previous group become other users,
    and members of the new group were other users or matched a named group.
    """
    entries = [(_ACL_GROUP, mode >> 3 & 7, 0), (_ACL_OTHER, mode & 7, 0)]
    if acl:
        entries = list(_ACL_ENTRY.iter_unpack(acl[4:]))
    owner_limit = group_limit = 7
    if owner_changed:
        mode, owner_limit = mode & ~stat.S_ISUID, mode >> 6 & 7
    if group_changed:
        mode &= ~stat.S_ISGID
        for tag, permissions, _ in entries:
            if tag in (_ACL_GROUP, _ACL_NAMED_GROUP, _ACL_MASK, _ACL_OTHER):
                group_limit &= permissions
    limits = {_ACL_OWNER: 7, _ACL_MASK: 7}
    limits[_ACL_GROUP] = limits[_ACL_OTHER] = owner_limit & group_limit
    entries = [(tag, bits & limits.get(tag, owner_limit), id_) for tag, bits, id_ in entries]
    bits_by_tag = {tag: bits for tag, bits, _ in entries}
    group_bits = bits_by_tag.get(_ACL_MASK, bits_by_tag[_ACL_GROUP])
    if acl:
        acl = acl[:4] + b"".join(_ACL_ENTRY.pack(*entry) for entry in entries)
    return mode & ~0o77 | group_bits << 3 | bits_by_tag[_ACL_OTHER], acl


def _copy_metadata(descriptor: int, status: os.stat_result, attributes: dict[str, bytes]) -> None:
    """Give a file of mode 0o600 the ownership and permissions of the file that it replaces.

    No step widens access. `shutil.copystat` would: it ignores ownership and an inherited ACL.
    """
    if hasattr(os, "fchown"):
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
    current = os.fstat(descriptor)
    mode, acl = _restrict_permissions(
        stat.S_IMODE(status.st_mode),
        attributes.get(_ACL_ATTRIBUTE),
        owner_changed=current.st_uid != status.st_uid,
        group_changed=current.st_gid != status.st_gid,
    )
    if hasattr(os, "setxattr"):
        with _suppress_missing_attribute():
            os.removexattr(descriptor, _ACL_ATTRIBUTE)  # inherited from the directory
        for name in attributes.keys() - {_ACL_ATTRIBUTE}:
            with suppress(OSError):
                os.setxattr(descriptor, name, attributes[name])
        if acl:
            try:
                os.setxattr(descriptor, _ACL_ATTRIBUTE, acl)
            except OSError:  # for example, an id that this user namespace does not map
                mode &= ~0o77
    os.fchmod(descriptor, mode)


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    A symbolic link is followed, and a read-only file is refused. An existing file keeps its owner,
    group, mode and, on Linux, its ACL and extended attributes. If the owner or group cannot be
    kept, permissions are reduced so that nobody gains access. A device or a pipe cannot be
    replaced, so its own path is yielded.
    """
    path = os.fsdecode(path)
    status, attributes = None, {}
    try:
        status = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):  # "results/" is a missing directory, not a new file
            raise
    if status is not None:
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            yield path
            return
        os.close(os.open(path, os.O_WRONLY))  # fails as writing to it would
        attributes = _read_attributes(path)
    target = os.path.realpath(path)
    name = f".ckmeans-{os.urandom(8).hex()}{os.path.splitext(path)[1]}"
    temporary = os.path.join(os.path.dirname(target), name)
    try:
        # Nobody else may read a private file's new contents, even while they are being written.
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        os.close(os.open(temporary, flags, 0o666 if status is None else 0o600))
        yield temporary
        with open(temporary, "rb+", opener=_open_without_following) as file:
            if status is not None:
                _copy_metadata(file.fileno(), status, attributes)
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise
