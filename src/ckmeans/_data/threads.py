"""The number of threads for a call."""

import functools
import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

from ckmeans import _tuning
from ckmeans._core import native
from ckmeans._core.system import ThreadPool
from ckmeans._errors import check_integer

_CGROUP_ROOT = "/sys/fs/cgroup"


class _ThreadLimit(threading.local):
    """The limit that threadpoolctl has set. As OpenMP's does, it applies to the calling thread."""

    count: int | None = None


_thread_limit = _ThreadLimit()


def _read_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _list_cgroup_directories(mount_point: str, group: str, mountinfo: str) -> Iterator[str]:
    """Yield the directories of `group` and its ancestors in the hierarchy at `mount_point`."""
    # A container may mount only a subtree, while `group` is relative to the whole hierarchy.
    mount_roots = {
        fields[4]: fields[3] for fields in map(str.split, mountinfo.splitlines()) if fields[4:]
    }
    mount_root = mount_roots.get(mount_point, "").rstrip("/")
    names = f"{group}/".removeprefix(f"{mount_root}/").split("/")
    for depth in range(len(names)):
        yield "/".join([mount_point, *names[:depth]])


@functools.cache
def read_cgroup_limit(
    root: str = _CGROUP_ROOT,
    membership: str = "/proc/self/cgroup",
    mountinfo: str = "/proc/self/mountinfo",
) -> float:
    """Return the lowest CPU quota, in CPUs, of this process's cgroups and their ancestors."""
    groups: dict[str, tuple[str, str]] = {}  # by controller; that of cgroup v2 is ""
    for line in _read_file(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        groups |= dict.fromkeys(controllers.split(","), (controllers, group))
    mounts = _read_file(mountinfo)
    _, group = groups.get("", ("", "/"))
    limits = [
        _read_file(f"{path}/cpu.max") for path in _list_cgroup_directories(root, group, mounts)
    ]
    controllers, group = groups.get("cpu", ("cpu", "/"))
    for name in {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"}:
        limits += [
            f"{_read_file(f'{path}/cpu.cfs_quota_us')} {_read_file(f'{path}/cpu.cfs_period_us')}"
            for path in _list_cgroup_directories(f"{root}/{name}", group, mounts)
        ]
    # No quota is "max" in v2 and -1 in v1.
    matches = (re.fullmatch(r"([1-9]\d*)\s+([1-9]\d*)\s*", limit) for limit in limits)
    return min((int(match[1]) / int(match[2]) for match in matches if match), default=math.inf)


def get_default_thread_count() -> int:
    """Return threadpoolctl's limit, else OMP_NUM_THREADS, else the CPUs that may be used."""
    if _thread_limit.count:
        return _thread_limit.count
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    return math.ceil(min(os.process_cpu_count() or 1, read_cgroup_limit()))


def _register_controller(threadpoolctl: Any) -> None:
    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "openmp"  # so that a limit meant for scikit-learn's k-means applies
        internal_api = "ckmeans"
        filename_prefixes = (os.path.basename(native.__file__).lower(),)

        def get_num_threads(self) -> int:
            return get_default_thread_count()

        def set_num_threads(self, num_threads: int) -> None:
            # At the end of a limit the default is restored, and must follow the environment again.
            _thread_limit.count = None
            if num_threads != get_default_thread_count():
                _thread_limit.count = max(1, num_threads)

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)


class _ThreadpoolctlFinder:
    """An import hook that registers the controller once threadpoolctl's code has run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "threadpoolctl" else None
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _RegisteringLoader(name, spec.loader.path)
        return spec


class _RegisteringLoader(SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        _register_controller(module)


def register_thread_controller() -> None:
    """Make threadpoolctl's limits apply, now or once it is imported.

    A limit ignores a library that registers within it, so registration cannot wait for the first
    fit. And importing threadpoolctl here would double the time of `import ckmeans`.
    """
    if threadpoolctl := sys.modules.get("threadpoolctl"):
        _register_controller(threadpoolctl)
    else:
        sys.meta_path.insert(0, _ThreadpoolctlFinder())


def create_thread_pool(n_threads: int | None, work: float = math.inf) -> ThreadPool:
    """Return the pool for a call of about `work` multiplications."""
    if n_threads is not None:
        return ThreadPool(check_integer("n_threads", n_threads, 1))
    return ThreadPool(get_default_thread_count() if work > _tuning.MIN_PARALLEL_WORK else 1)
