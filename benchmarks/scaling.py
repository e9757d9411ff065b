"""Measure scaling with threads and rows, and peak memory: python benchmarks/scaling.py"""

import tracemalloc
from functools import partial

import datasets
import numpy as np
from timing import time_interleaved

from ckmeans import KMeans

INPUTS = [
    ("2 columns", partial(datasets.make_table, d=2, k=100), 200_000, 100),
    ("table", datasets.make_table, 200_000, 20),
    ("patches", datasets.load_patches, 30_000, 256),
    ("embeddings", datasets.make_embeddings, 10_000, 256),
    ("texts", datasets.make_texts, 10_000, 50),
]


def create_lloyd_call(X: np.ndarray, k: int, n_threads: int) -> partial[KMeans]:
    init = X[:k] if isinstance(X, np.ndarray) else X[:k].toarray()
    model = KMeans(k, init=init, max_iter=10, tol=0, n_threads=n_threads)
    return partial(model.fit, X)


def measure_memory(X: np.ndarray, k: int) -> tuple[int, float]:
    """Return the bytes that a default fit allocates beyond its input, and the documented bound."""
    tracemalloc.start()
    KMeans(k, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, 2 * X.size * X.dtype.itemsize + 64 * X.shape[0] + 64 * k * X.shape[1] + 64e6


def main() -> None:
    print(f"{'':12}2 threads  time at 10x  memory at 10x  fraction of the bound")
    for name, make_rows, n, k in INPUTS:
        small, large = make_rows(n), make_rows(10 * n)
        calls = {
            "1 thread": create_lloyd_call(large, k, 1),
            "2 threads": create_lloyd_call(large, k, 2),
            "small": create_lloyd_call(small, k, 2),
        }
        seconds, (peak, bound) = time_interleaved(calls, 0.4), measure_memory(large, k)
        print(
            f"{name:12}{seconds['1 thread'] / seconds['2 threads']:8.1f}x"
            f"{seconds['2 threads'] / seconds['small']:12.1f}x"
            f"{peak / measure_memory(small, k)[0]:14.1f}x{peak / bound:23.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
