"""Time the work of building a vector index.

python benchmarks/vectors.py batches    # fit_batch against a loop over faiss
python benchmarks/vectors.py large_k    # against SuperKMeans, which runs in SUPERKMEANS_PYTHON
python benchmarks/vectors.py growth     # the training time as k grows
"""

import sys
import time
from functools import partial

import datasets
import libraries
import numpy as np
import superkmeans_fit
from second_python import run_function
from timing import time_call, time_interleaved

from ckmeans import KMeans, fit_batch

PROBLEM_COUNT, LARGE_ROWS, LARGE_K, SCORED_ROWS = 10_000, 1_000_000, 65_536, 20_000


def time_batches() -> None:
    rng = np.random.default_rng(0)
    means = rng.standard_normal((PROBLEM_COUNT, 4, 16), np.float32)
    noise = rng.standard_normal((PROBLEM_COUNT, 200, 16), np.float32)
    for name, X, k in [
        ("groups", means[:, rng.integers(4, size=200)] + noise, 4),
        ("noise", noise, 4),
        ("weights", rng.standard_t(5, (PROBLEM_COUNT, 128, 1)).astype(np.float32), 16),
    ]:

        def run_faiss(X: np.ndarray = X, k: int = k) -> list[np.ndarray]:
            return [libraries.fit_faiss(problem, k) for problem in X]

        calls = {effort: partial(fit_batch, X, k, effort=effort) for effort in ("auto", "plain")}
        seconds = time_interleaved(calls | {"faiss": run_faiss}, 2)
        baseline = compute_batch_inertia(X, np.array(run_faiss()))
        for effort, call in calls.items():
            inertia = compute_batch_inertia(X, call().cluster_centers)
            print(
                f"{name}, {X.shape}, k = {k}, {effort}: {seconds[effort]:.2f} s, "
                f"{seconds['faiss'] / seconds[effort]:.1f}x faiss, "
                f"relative inertia {inertia / baseline:.3f}"
            )


def compute_batch_inertia(X: np.ndarray, centers: np.ndarray) -> float:
    distances = [np.square(X - centers[:, [j]]).sum(axis=2) for j in range(centers.shape[1])]
    return float(np.min(distances, axis=0).sum(dtype=float))


def load_large_inputs(n: int) -> dict[str, np.ndarray]:
    """Return rows of 128 columns: two color channels of 8 x 8 patches, and embeddings."""
    patches = np.ascontiguousarray(datasets.load_patches(n, 8)[:, :128])
    patches += np.random.default_rng(0).random(patches.shape, np.float32)  # so no row repeats
    return {"patches": patches, "embeddings": datasets.make_embeddings(n, 128)}


def time_large_k() -> None:
    for name, X in load_large_inputs(LARGE_ROWS).items():
        seconds, model = time_call(partial(KMeans(LARGE_K, effort="quick").fit, X))
        baseline, centers = run_function(
            superkmeans_fit.time_fit, X, LARGE_K, python=superkmeans_fit.PYTHON
        )
        ours, theirs = (
            datasets.compute_inertia(X[:SCORED_ROWS], c) for c in (model.cluster_centers_, centers)
        )
        print(
            f"{name}, {X.shape}, k = {LARGE_K}: {seconds:.1f} s, {baseline / seconds:.1f}x "
            f"SuperKMeans, relative inertia {ours / theirs:.3f}",
            flush=True,
        )


def time_growth() -> None:
    """The last labels are exact, so their time is that of `predict`, and may grow as k."""
    for name, X in load_large_inputs(LARGE_ROWS // 2).items():
        for k in 2048, 16_384, 131_072:
            seconds, model = time_call(partial(KMeans(k, effort="quick").fit, X))
            start = time.perf_counter()
            model.predict(X)
            label_seconds = time.perf_counter() - start
            print(
                f"{name}, {X.shape}, k = {k}: training {seconds - label_seconds:.1f} s, "
                f"labels {label_seconds:.1f} s",
                flush=True,
            )


BENCHMARKS = {"batches": time_batches, "large_k": time_large_k, "growth": time_growth}

if __name__ == "__main__":
    for benchmark in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark]()
