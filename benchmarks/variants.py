"""Time size limits, missing cells and categories against the default fit without them.

python benchmarks/variants.py [limits] [growth] [missing] [categories]
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from datasets import make_blobs, make_mixture, make_skewed_table, make_table
from metrics import print_comparison
from timing import time_call

import ckmeans


def time_fit(model, X, **fit_options):
    return time_call(partial(model.fit, X, **fit_options), 0.5)[0]


def create_equal_sizes(n, k):
    return ckmeans.KMeansConstrained(k, n // k, -(-n // k), random_state=0)


def benchmark_limits():
    n, d, k = 1_000_000, 16, 100
    for name, X in [("blobs", make_blobs(n, d, k)[0]), ("unequal mixture", make_mixture(n, d, k))]:
        model, baseline = create_equal_sizes(n, k), ckmeans.KMeans(k, random_state=0)
        seconds = time_fit(model, X), time_fit(baseline, X)
        remark = f"inertia ratio {model.inertia_ / baseline.inertia_:.3f}"
        print_comparison(f"equal sizes, {name}, k={k}", *seconds, "no limits", remark)


def measure_growth(n):
    """Return the seconds of one fit, and the peak bytes of its process."""
    seconds = time_fit(create_equal_sizes(n, 100), make_mixture(n, 16, 100))
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def benchmark_growth():
    for n in (250_000, 1_000_000, 4_000_000):
        with ProcessPoolExecutor(1) as executor:
            seconds, peak_bytes = executor.submit(measure_growth, n).result()
        print(f"equal sizes, {n:>9,} x 16: {seconds:6.2f} s, {peak_bytes / 1e6:5.0f} MB in all")


def benchmark_missing():
    for X, k in [
        (make_table(1000, 8, 5), 5),
        (make_table(10_000, 10, 10), 10),
        (make_table(), 20),
        (make_skewed_table(200_000), 30),
        (make_blobs(1_000_000, 16, 100)[0], 100),
        (make_mixture(100_000, 50, 50), 50),
        (make_mixture(50_000, 64, 256), 256),
    ]:
        incomplete = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
        seconds = time_fit(ckmeans.KMeans(k, metric="nan_euclidean", random_state=0), incomplete)
        baseline_seconds = time_fit(ckmeans.KMeans(k, random_state=0), X)
        title = f"20% missing, {len(X)} x {X.shape[1]}, k={k}"
        print_comparison(title, seconds, baseline_seconds, "complete")


def benchmark_categories():
    """Half of the columns are rounded to categories, at a step that sets their number."""
    for n, step in [(10_000, 1), (500_000, 1), (500_000, 1e-4)]:
        X = make_table(n)
        table = np.hstack([X[:, :6], np.round(X[:, 6:] / step)])
        model = ckmeans.KPrototypes(20, random_state=0)
        seconds = time_fit(model, table, categorical=range(6, 12))
        baseline_seconds = time_fit(ckmeans.KMeans(20, random_state=0), X)
        title = f"{n} x 12, {len(model.categories_[6])} categories, k=20"
        print_comparison(title, seconds, baseline_seconds, "numeric")


BENCHMARKS = {
    "limits": benchmark_limits,
    "growth": benchmark_growth,
    "missing": benchmark_missing,
    "categories": benchmark_categories,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
