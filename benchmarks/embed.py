"""Time ckmeans.capi against the estimator on one thread, the reference loops and a handwritten one.

python benchmarks/embed.py [ROWS COLUMNS K]    # needs Cython, setuptools and a C compiler
"""

import importlib
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np
from Cython.Build import Cythonize
from timing import time_call

from ckmeans import KMeans

ITERATIONS = 10
IMPORT_TIMING_SCRIPT = """
import time, numpy
start = time.perf_counter()
import ckmeans
print(time.perf_counter() - start)
"""


def compile_loops(directory: str) -> ModuleType:
    source = shutil.copy(Path(__file__).with_name("embed_loops.pyx"), directory)
    Cythonize.main(["--quiet", "--inplace", source])
    sys.path.append(directory)
    return importlib.import_module("embed_loops")


def compare_loops(loops: ModuleType, X: np.ndarray, k: int) -> None:
    init, labels = X[:k].copy(), np.empty(len(X), np.int32)
    model = KMeans(k, init=init, max_iter=ITERATIONS, tol=0, n_threads=1).fit(X)
    fitted = model.cluster_centers_

    def run_reference_lloyd() -> None:
        centers = init.copy()
        for _ in range(model.n_iter_):
            loops.assign_by_reference(X, centers, labels)
            loops.update_centers(X, centers, labels)
        loops.assign_by_reference(X, centers, labels)

    calls = {
        "lloyd": lambda: loops.lloyd(X, init.copy(), labels, ITERATIONS),
        "KMeans.fit": lambda: model.fit(X),
        "the reference loops": run_reference_lloyd,
        "assign": lambda: loops.assign(X, fitted, labels),
        "KMeans.predict": lambda: model.predict(X),
        "find_nearest_centroid": lambda: loops.assign_by_reference(X, fitted, labels),
        "the handwritten loop": lambda: loops.assign_by_handwritten_loop(X, fitted, labels),
    }
    # The calls alternate and each keeps its minimum, so that a temporary slowdown biases none.
    seconds = dict.fromkeys(calls, np.inf)
    for _ in range(4):
        for name, call in calls.items():
            seconds[name] = min(seconds[name], time_call(call, 0.1)[0])
            assert (labels == model.labels_).all(), name

    print(f"{len(X):,} x {X.shape[1]} {X.dtype}, k = {k}, {model.n_iter_} iterations")
    for capi_name, baseline in [
        ("lloyd", "KMeans.fit"),
        ("lloyd", "the reference loops"),
        ("assign", "KMeans.predict"),
        ("find_nearest_centroid", "the handwritten loop"),
    ]:
        speedup = seconds[baseline] / seconds[capi_name]
        milliseconds = seconds[capi_name] * 1e3
        print(f"  {capi_name:22}{milliseconds:10.3f} ms {speedup:7.2f}x speedup over {baseline}")


def compare_default_fits(loops: ModuleType, X: np.ndarray, k: int) -> None:
    centers, labels = X[:k].copy(), np.empty(len(X), np.int32)
    seconds, inertia = time_call(lambda: loops.fit(X, centers, labels), 0.3)
    baseline, model = time_call(lambda: KMeans(k, random_state=0, n_threads=1).fit(X), 0.3)
    print(
        f"  {'fit':22}{seconds * 1e3:10.3f} ms {baseline / seconds:7.2f}x speedup over the default "
        f"KMeans.fit, at {inertia / model.inertia_:.4f} of its inertia"
    )


def main() -> None:
    n, d, k = map(int, sys.argv[1:] or [100_000, 32, 100])
    X = np.random.default_rng(0).normal(size=(n, d))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        loops = compile_loops(directory)
        for dtype in (np.float32, np.float64):
            compare_loops(loops, X.astype(dtype), k)
            compare_default_fits(loops, X.astype(dtype), k)
    import_times = [
        subprocess.check_output([sys.executable, "-c", IMPORT_TIMING_SCRIPT]) for _ in range(9)
    ]
    print(
        f"import ckmeans adds {statistics.median(map(float, import_times)) * 1e3:.1f} ms to NumPy"
    )


if __name__ == "__main__":
    main()
