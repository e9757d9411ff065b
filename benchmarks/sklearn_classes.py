"""Compare MiniBatchKMeans and BisectingKMeans with scikit-learn's, under default parameters.

    python benchmarks/sklearn_classes.py [MiniBatchKMeans] [BisectingKMeans]

Each line gives the speedup and the change in inertia, both of the means over the seeds.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
from sklearn import cluster

import ckmeans

CLASS_NAMES = ("MiniBatchKMeans", "BisectingKMeans")
SEED_COUNT, SMALL_SEED_COUNT, MAX_SMALL_ROWS = 3, 10, 10_000


def generate_cases() -> Iterator[tuple[str, Any, int]]:
    yield "tumors", datasets.load_tumor_table(), 5
    yield "digits", datasets.load_digit_images(), 10
    yield "blobs", datasets.make_table(5000, 4, 12, 6), 12
    yield "skewed table", datasets.make_skewed_table(30_000), 40
    yield "table", datasets.make_table(300_000), 20
    yield "colors", datasets.load_colors(), 64
    yield "patches", datasets.load_patches(40_000), 256
    yield "embeddings", datasets.make_embeddings(20_000), 50
    yield "texts", datasets.make_texts(), 20


def measure_fits(estimator_class: Any, X: Any, k: int) -> tuple[float, float]:
    """Return the mean seconds and the mean inertia."""
    time.sleep(0.1)  # the other library's threads spin for a while after their work
    seconds, inertias = [], []
    for seed in range(SMALL_SEED_COUNT if X.shape[0] <= MAX_SMALL_ROWS else SEED_COUNT):
        start = time.perf_counter()
        inertias.append(estimator_class(k, random_state=seed).fit(X).inertia_)
        seconds.append(time.perf_counter() - start)
    return float(np.mean(seconds)), float(np.mean(inertias))


def main() -> None:
    names = sys.argv[1:] or CLASS_NAMES
    classes = {name: (getattr(ckmeans, name), getattr(cluster, name)) for name in names}
    for pair in classes.values():
        for estimator_class in pair:  # the first call imports modules and starts threads
            estimator_class(10).fit(datasets.load_digit_images())
    for description, X, k in generate_cases():
        line = f"{description:13}{X.shape[0]:>8,} x {X.shape[1]:<6} k={k:<4}"
        for name, pair in classes.items():
            (seconds, inertia), (baseline_seconds, baseline_inertia) = (
                measure_fits(estimator_class, X, k) for estimator_class in pair
            )
            line += f"  {name} {seconds * 1000:6.1f} ms {baseline_seconds / seconds:5.1f}x"
            line += f" {inertia / baseline_inertia - 1:+6.1%}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
