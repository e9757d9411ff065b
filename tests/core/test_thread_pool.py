"""The thread pool under concurrent calls, forks, signals and resource limits."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ckmeans import KMeans
from ckmeans._core.system import ThreadPool

PRELUDE = """
import os, signal, threading
import numpy as np
from ckmeans import KMeans
X = np.random.default_rng(0).random((40_000, 16))
def fit_inertia():
    return KMeans(30, max_iter=5, random_state=0, n_threads=3).fit(X).inertia_
"""


requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_script(code):
    """Return the standard output of `PRELUDE` and `code` in a new interpreter."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.check_output(command, text=True, timeout=120)


def test_concurrent_predictions_on_one_model_are_correct():
    X = np.random.default_rng(0).random((20_000, 20))
    model = KMeans(40, max_iter=3, n_threads=2).fit(X)
    with ThreadPoolExecutor(8) as pool:
        assert all((labels == model.labels_).all() for labels in pool.map(model.predict, [X] * 32))


@requires_posix
def test_a_forked_child_gets_the_same_result():
    code = """
    expected = fit_inertia()
    if os.fork() == 0:
        os._exit(0 if fit_inertia() == expected else 1)
    print(os.wait()[1])
    """
    assert run_script(code) == "0\n"


@requires_posix
def test_a_forked_child_starts_its_own_workers():
    code = """
    from ckmeans._core.system import ThreadPool
    thread_pool = ThreadPool(3)
    thread_pool.run_tasks(abs, 9, 1e9)  # its workers are still running at the fork
    if os.fork() == 0:
        del thread_pool
        fit_inertia()
        os._exit(0 if threading.active_count() > 1 else 1)
    print(os.wait()[1])
    """
    assert run_script(code) == "0\n"


def test_an_interrupt_while_workers_start_leaves_the_pool_usable():
    code = """
    from concurrent.futures import ThreadPoolExecutor
    from unittest import mock
    with mock.patch.object(ThreadPoolExecutor, "submit", side_effect=KeyboardInterrupt):
        for _ in range(2):
            try:
                fit_inertia()
            except KeyboardInterrupt:
                pass
    fit_inertia()
    print(threading.active_count() > 1)
    """
    assert run_script(code) == "True\n"


def test_a_fit_at_interpreter_exit_gets_the_same_result():
    code = """
    import atexit
    expected = fit_inertia()
    atexit.register(lambda: print(fit_inertia() == expected))
    """
    assert run_script(code) == "True\n"


@requires_posix
def test_an_interrupted_fit_keeps_the_previous_model():
    code = """
    model = KMeans(30, max_iter=5, n_threads=2).fit(X)
    centers = model.cluster_centers_
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        model.set_params(n_clusters=3000, n_init=10**6).fit(X)
    except KeyboardInterrupt:
        print(model.cluster_centers_ is centers, (model.predict(X) == model.labels_).all())
    """
    assert run_script(code) == "True True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and an address space limit")
@pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="ASan cannot run under an address space limit",
)
def test_a_fit_terminates_if_there_is_no_memory_for_a_thread():
    code = """
    import resource
    expected = fit_inertia()
    for headroom in (0, 2**13, 2**23):
        if os.fork() == 0:  # the child reuses the stacks of its parent's threads
            signal.alarm(20)
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + headroom, size + headroom))
            try:
                os._exit(0 if fit_inertia() == expected else 1)
            except MemoryError:
                os._exit(0)
        print(os.wait()[1])
    """
    assert run_script(code) == "0\n" * 3


def test_concurrent_first_calls_share_one_executor():
    code = """
    import concurrent.futures
    from ckmeans._core.system import ThreadPool
    barrier, used_executors = threading.Barrier(4), set()
    class Executor(concurrent.futures.ThreadPoolExecutor):
        def __init__(self, *arguments, **options):
            barrier.wait(60)  # every caller has found no executor
            super().__init__(*arguments, **options)
        def submit(self, *arguments):
            used_executors.add(self)
            return super().submit(*arguments)
    concurrent.futures.ThreadPoolExecutor = Executor
    pools = [ThreadPool(2) for _ in range(4)]
    threads = [threading.Thread(target=pool.run_tasks, args=(abs, 9, 1e9)) for pool in pools]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(len(used_executors))
    """
    assert run_script(code) == "1\n"


def test_starting_workers_terminates_if_they_time_out_meanwhile():
    code = """
    from concurrent.futures import ThreadPoolExecutor
    from unittest import mock
    from ckmeans._core.system import ThreadPool
    def run_synchronously(function, worker):
        assert submit.call_count <= 2
        function(worker)
    with mock.patch.object(ThreadPoolExecutor, "submit", side_effect=run_synchronously) as submit:
        ThreadPool(3).run_tasks(abs, 9, 1e9)
    print(submit.call_count)
    """
    assert run_script(code) == "2\n"


def test_concurrent_pools_run_each_task_once():
    def run_pools(_):
        for _ in range(200):
            tasks = []
            ThreadPool(2).run_tasks(tasks.append, 4, 1e6)
            assert sorted(tasks) == [0, 1, 2, 3]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run_pools, range(8)))


@pytest.mark.parametrize(
    ("size", "worker_bytes", "extra_bytes", "expected_size"),
    [
        (256, 0, 0, 256),
        (256, 2**20, 0, 8),
        (256, 2**20, 2**25, 40),
        (256, 2**30, 0, 2),
        (2, 2**30, 0, 2),
        (1, 2**30, 0, 1),
    ],
)
def test_worker_count_is_limited_by_scratch_memory(size, worker_bytes, extra_bytes, expected_size):
    assert ThreadPool(size).limit_workers(worker_bytes, extra_bytes).size == expected_size
