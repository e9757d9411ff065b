"""The default thread count, from the environment and from cgroup quotas."""

import math
import os
import subprocess
import sys

import pytest

from ckmeans._data.threads import create_thread_pool, get_default_thread_count, read_cgroup_limit


def test_omp_num_threads_sets_the_default_if_it_is_valid(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert get_default_thread_count() == 7
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    assert 1 <= get_default_thread_count() <= os.cpu_count()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000\n"}, math.inf),
        ({"a/cpu.max": "150000 100000\n", "a/b/cpu.max": "400000 100000\n"}, 1.5),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
    ],
)
def test_cgroup_limit_is_the_lowest_quota(tmp_path, files, expected):
    for name, text in (files | {"membership": "0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cgroup_limit(str(tmp_path), str(tmp_path / "membership")) == expected


@pytest.mark.parametrize(
    ("controllers", "mount_root", "quotas", "expected"),
    [
        ("cpu", "/", {"cpu/a/b": 150}, 1.5),
        ("cpu,cpuacct", "/", {"cpu,cpuacct/a/b": 400, "cpu,cpuacct/a": 200}, 2),
        ("cpuacct,cpu", "/", {"cpu,cpuacct/a/b": 50, "cpu,cpuacct": -1}, 0.5),
        ("cpu,cpuacct", "/", {"cpu/a/b": -1, "cpu/a/sibling": 100, "cpu/c": 100}, math.inf),
        ("cpu", "/a/b", {"cpu": 300, "cpu/a": 100}, 3),
        ("cpu", "/a", {"cpu": 300, "cpu/b": 100}, 1),
    ],
)
def test_cgroup_v1_limit_follows_the_controller_and_the_mount_root(
    tmp_path, controllers, mount_root, quotas, expected
):
    for name, quota in quotas.items():
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / name / "cpu.cfs_quota_us").write_text(f"{quota}\n")
        (tmp_path / name / "cpu.cfs_period_us").write_text("100\n")
    membership, mountinfo = tmp_path / "membership", tmp_path / "mountinfo"
    membership.write_text(f"3:cpuset:/c\n2:{controllers}:/a/b\n1:name=systemd:/c\n0::/c\n")
    mountinfo.write_text(f"37 36 0:33 {mount_root} {tmp_path}/cpu rw - cgroup cgroup rw,cpu\n")
    assert read_cgroup_limit(str(tmp_path), str(membership), str(mountinfo)) == expected


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_limit_applies_until_it_ends(monkeypatch, user_api):
    threadpoolctl = pytest.importorskip("threadpoolctl")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    with threadpoolctl.threadpool_limits(3, user_api):
        with threadpoolctl.threadpool_limits(1, user_api):
            assert (create_thread_pool(None).size, create_thread_pool(2).size) == (1, 2)
        assert get_default_thread_count() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert get_default_thread_count() == 5


@pytest.mark.parametrize("modules", ["ckmeans, threadpoolctl", "threadpoolctl, ckmeans"])
def test_threadpoolctl_limit_applies_before_the_first_fit(modules):
    pytest.importorskip("threadpoolctl")
    code = f"""
import {modules}
with threadpoolctl.threadpool_limits(123, "openmp"):
    from ckmeans._data.threads import get_default_thread_count
    assert get_default_thread_count() == 123
"""
    subprocess.run([sys.executable, "-c", code], check=True)
