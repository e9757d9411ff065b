"""Time streams, Dask and memory maps.

python benchmarks/large.py stream              # against MiniBatchKMeans.partial_fit
python benchmarks/large.py dask                # against dask-ml's KMeans
python benchmarks/large.py traffic             # the passes and bytes of a fit on Dask
python benchmarks/large.py map [GB [FIT ...]]  # a memory map against memory; Linux only
python benchmarks/large.py reads               # the rows that a fit reads despite its bounds
"""

import contextlib
import io
import math
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from datasets import compute_inertia, make_mixture
from timing import time_call

from ckmeans import KMeans


def benchmark_stream():
    from sklearn.cluster import MiniBatchKMeans

    def fit_in_batches(create_model, X, size):
        model = create_model()
        first_size = max(size, model.n_clusters)  # scikit-learn needs k rows to initialize
        model.partial_fit(X[:first_size])
        for start in range(first_size, len(X), size):
            model.partial_fit(X[start : start + size])
        return model.cluster_centers_

    print("   batch      rows    d    k ckmeans ms  other ms speedup inertia ratio")
    for size, n in (1, 1000), (1000, 200_000), (100_000, 1_000_000):
        for d, k in (4, 10), (32, 64), (128, 256):
            X, estimator_classes = make_mixture(n, d, k), (KMeans, MiniBatchKMeans)
            times, inertias = np.zeros((2, 2, 3))
            for i, seed in np.ndindex(2, 3):
                create_model = partial(estimator_classes[i], k, random_state=seed)
                call = partial(fit_in_batches, create_model, X, size)
                times[i, seed], centers = time_call(call, 0.15)
                inertias[i, seed] = compute_inertia(X, centers)
            times, (inertia, other_inertia) = np.median(times, axis=1) * 1e3, inertias.mean(axis=1)
            print(
                f"{size:8} {n:9} {d:4} {k:4} {times[0]:10.1f} {times[1]:9.1f} "
                f"{times[1] / times[0]:6.1f}x {inertia / other_inertia:13.4f}",
                flush=True,
            )


@contextlib.contextmanager
def start_cluster(workers=2):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as local, Client(local) as client:
        yield client


def persist_mixture(n, d, k, chunks):
    import dask
    import dask.array as da
    from distributed import wait

    shape = n // chunks, d
    parts = [dask.delayed(make_mixture)(*shape, k, seed) for seed in range(chunks)]
    X = da.concatenate([da.from_delayed(part, shape, np.float32) for part in parts]).persist()
    wait(X)
    return X


def benchmark_dask():
    import dask_ml.cluster

    print("      rows    d    k ckmeans s   other s speedup inertia ratio")
    with start_cluster():
        for estimator_class in KMeans, dask_ml.cluster.KMeans:  # so that the workers import both
            estimator_class(2, max_iter=1).fit(persist_mixture(1000, 2, 2, 8))
        for n, d, k in (100_000, 8, 10), (2_000_000, 4, 10), (1_000_000, 32, 64):
            X = persist_mixture(n, d, k, 8)
            (seconds, model), (other_seconds, other_model) = (
                time_call(lambda: estimator_class(k, random_state=0).fit(X))  # noqa: B023
                for estimator_class in (KMeans, dask_ml.cluster.KMeans)
            )
            rows = X.compute()
            inertia, other_inertia = (
                compute_inertia(rows, fit.cluster_centers_) for fit in (model, other_model)
            )
            print(
                f"{n:10} {d:4} {k:4} {seconds:9.2f} {other_seconds:9.2f} "
                f"{other_seconds / seconds:6.1f}x {inertia / other_inertia:13.4f}"
            )


def measure_traffic():
    """Count all the bytes that workers send, to each other and to the client."""

    def get_sent_bytes(client):
        totals = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(totals.values())

    print("      rows    d    k chunks workers passes  data MB  sent MB  formula MB")
    for workers in 2, 4:
        with start_cluster(workers) as client:
            for n, d, k, chunks in [
                (500_000, 64, 100, 8),
                (4_000_000, 64, 100, 8),
                (4_000_000, 64, 100, 40),
                (1_000_000, 128, 400, 8),
            ][: 4 if workers == 2 else 1]:
                X = persist_mixture(n, d, k, chunks)
                before = get_sent_bytes(client)
                with contextlib.redirect_stderr(io.StringIO()) as log:
                    KMeans(k, random_state=0, verbose=1).fit(X)
                sent_bytes = get_sent_bytes(client) - before
                # The sampling pass and the evaluation pass are not logged.
                pass_count = log.getvalue().count("pass over all rows") + 2
                tree_depth = math.ceil(math.log(chunks, 16))
                coreset_bytes = (20_000 + 128 * k) * (4 * d + 8) * tree_depth
                result_count = sum(math.ceil(chunks / 16**level) for level in range(tree_depth))
                pass_bytes = result_count * 8 * k * (d + 1) + workers * 4 * k * d
                formula = coreset_bytes + pass_count * pass_bytes
                print(
                    f"{n:10} {d:4} {k:4} {chunks:6} {workers:7} {pass_count:6} "
                    f"{X.nbytes / 1e6:8.0f} {sent_bytes / 1e6:8.1f} {formula / 1e6:11.1f}",
                    flush=True,
                )
                del X


def measure_call(call):
    """Return the seconds of `call`, the process's peak anonymous memory in MB, and the result."""
    peak, done = 0, threading.Event()

    def poll_memory():
        nonlocal peak
        while not done.wait(0.02):
            status = Path("/proc/self/status").read_text()
            peak = max(peak, int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6)

    threading.Thread(target=poll_memory).start()
    start = time.perf_counter()
    try:
        result = call()
    finally:
        done.set()
    return time.perf_counter() - start, peak, result


class CountingArray:
    """An array that counts the rows that are read from it."""

    ndim, takes_indices = 2, True

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.rows_read = 0

    def __getitem__(self, rows):
        block = self.values[rows]
        self.rows_read += len(block)
        return block


# For each name the fit's options, and whether it is timed in memory too.
FITS = {
    "default": ({}, True),
    "plain": ({"effort": "plain"}, True),
    "cosine": ({"metric": "cosine"}, False),
    "trim": ({"trim": 0.01}, False),
    "manhattan": ({"metric": "manhattan", "max_iter": 5}, False),  # memory peaks in iteration 1
}


def benchmark_memory_map(gigabytes="4", *names):
    d, k, step = 128, 64, 100_000
    n = int(float(gigabytes) * 1e9) // (4 * d * step) * step
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "rows.npy")
        X = np.lib.format.open_memmap(path, "w+", np.float32, (n, d))
        for start in range(0, n, step):
            X[start : start + step] = make_mixture(step, d, k, start)
        X.flush()
        print(f"{n} x {d} float32, k = {k}\n{'':18} seconds  anonymous MB  inertia, iterations")
        for name in names or FITS:
            options, in_memory = FITS[name]
            for storage, mode in [("map", "r"), ("memory", None)][: 1 + in_memory]:
                X = np.load(path, mmap_mode=mode)
                seconds, peak, model = measure_call(
                    partial(KMeans(k, random_state=0, **options).fit, X)
                )
                print(
                    f"{name:10} {storage:6} {seconds:8.2f} {peak:13.0f}  "
                    f"{model.inertia_:.6g} {model.n_iter_:4}",
                    flush=True,
                )
                model = X = None


def count_reads():
    """Count the rows read by fits from given centers to uint8 rows, which need conversion."""
    print("      rows    d    k iterations  passes read")
    for n, d, k in (4_000_000, 4, 10), (500_000, 32, 64), (500_000, 128, 64):
        values = np.clip(make_mixture(n, d, k) * 16 + 128, 0, 255).astype(np.uint8)
        X = CountingArray(values)
        model = KMeans(k, init=values[:k]).fit(X)
        print(f"{n:10} {d:4} {k:4} {model.n_iter_:10} {X.rows_read / n:12.1f}", flush=True)


if __name__ == "__main__":
    benchmarks = {
        "stream": benchmark_stream,
        "dask": benchmark_dask,
        "traffic": measure_traffic,
        "map": benchmark_memory_map,
        "reads": count_reads,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    benchmarks[sys.argv[1]](*sys.argv[2:])
