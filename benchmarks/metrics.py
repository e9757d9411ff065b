"""Time the metrics, outliers, the silhouette, select_k and quantize against their baselines.

    python benchmarks/metrics.py [metrics] [manhattan] [outliers] [silhouette] [select_k] [quantize]

Needs scikit-learn and Pillow, and faiss-cpu for quantize.
"""

import sys
from functools import partial

import numpy as np
import sklearn.cluster
import sklearn.datasets
import sklearn.metrics
from datasets import make_blobs
from scipy import sparse
from timing import time_call

import ckmeans


def print_comparison(title, seconds, baseline_seconds, baseline_name, remark=""):
    times = f"{seconds * 1e3:9.1f} ms   {baseline_name} {baseline_seconds * 1e3:.1f} ms"
    ratios = (
        f"time ratio {seconds / baseline_seconds:.3f}, speedup {baseline_seconds / seconds:.1f}x"
    )
    print(f"{title:<42}{times}   {ratios}   {remark}")


def time_fit(X, k, **options):
    """Return the mean seconds over 8 seeds, since the iteration count depends on the seed."""
    models = [ckmeans.KMeans(k, random_state=seed, **options) for seed in range(8)]
    return sum(time_call(partial(model.fit, X), 0.05)[0] for model in models) / len(models)


def benchmark_metrics():
    for n, d, k in [(100_000, 64, 50), (20_000, 768, 100)]:
        X = make_blobs(n, d, 4 * k, np.float32)[0]
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        seconds = time_fit(X, k, metric="cosine")
        print_comparison(f"cosine {n} x {d}, k={k}", seconds, time_fit(X, k), "Euclidean")
    for n, k in [(20_000, 20), (500_000, 100)]:
        X = make_blobs(n, 3, 200)[0]
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        coordinates = np.degrees(
            np.column_stack([np.arcsin(X[:, 2]), np.arctan2(X[:, 1], X[:, 0])])
        )
        seconds = time_fit(coordinates, k, metric="haversine")
        print_comparison(f"haversine {n}, k={k}", seconds, time_fit(X, k), "Euclidean")


def benchmark_manhattan():
    shapes = [(200_000, 4, 8, np.float64), (100_000, 32, 64, np.float64)]
    for n, d, k, dtype in [*shapes, (20_000, 256, 100, np.float32)]:
        X = make_blobs(n, d, k, dtype)[0]
        model = ckmeans.KMeans(k, metric="manhattan", random_state=0)
        fit_seconds, _ = time_call(partial(model.fit, X), 0.2)
        seconds, labels = time_call(partial(model.predict, X), 0.2)
        argmin = partial(sklearn.metrics.pairwise_distances_argmin, metric="manhattan")
        baseline_seconds, expected = time_call(partial(argmin, X, model.cluster_centers_), 0.3)
        remark = f"{np.sum(labels != expected)} labels differ; fit {fit_seconds * 1e3:.0f} ms"
        print_comparison(
            f"Manhattan labels {n} x {d}, k={k}", seconds, baseline_seconds, "scikit-learn", remark
        )


def benchmark_outliers():
    X = make_blobs(200_000, 16, 20)[0]
    X[::100] *= 20
    baseline_seconds = time_fit(X, 20)
    print_comparison(
        "trim=0.02, 200000 x 16, k=20", time_fit(X, 20, trim=0.02), baseline_seconds, "no option"
    )
    print_comparison(
        "outlier_std=3, 200000 x 16, k=20",
        time_fit(X, 20, outlier_std=3),
        baseline_seconds,
        "no option",
    )


def benchmark_silhouette():
    texts = sparse.random(5000, 20_000, 0.003, "csr", rng=0), np.arange(5000) % 10
    cases = [
        ("euclidean", make_blobs(10_000, 16, 26)),
        ("euclidean", make_blobs(5000, 784, 10, np.float32)),
    ]
    cases += [("euclidean", texts), ("cosine", texts), ("cosine", make_blobs(10_000, 16, 26))]
    cases += [("manhattan", make_blobs(5000, 16, 5)), ("euclidean", make_blobs(300, 2, 3))]
    for metric, (X, labels) in cases:
        (seconds, value), (baseline_seconds, expected) = (
            time_call(partial(module.silhouette_score, X, labels, metric=metric), 0.2)
            for module in (ckmeans, sklearn.metrics)
        )
        title = f"silhouette {metric} {X.shape[0]} x {X.shape[1]}" + " sparse" * sparse.issparse(X)
        print_comparison(
            title,
            seconds,
            baseline_seconds,
            "scikit-learn",
            f"difference {abs(value - expected):.0e}",
        )


def benchmark_select_k():
    X = make_blobs(20_000, 16, 12)[0]

    def select_k_with_sklearn():
        fits = (sklearn.cluster.KMeans(k, random_state=0).fit(X) for k in range(2, 21))
        return 2 + np.argmax([sklearn.metrics.silhouette_score(X, fit.labels_) for fit in fits])

    times = {
        size: time_call(partial(ckmeans.select_k, X, sample_size=size, random_state=0))
        for size in (None, len(X))
    }
    baseline_seconds, k = time_call(select_k_with_sklearn)
    for size, (seconds, selection) in times.items():
        remark = f"k = {selection.k} and {k}"
        print_comparison(
            f"select_k 20000 x 16, sample_size={size}",
            seconds,
            baseline_seconds,
            "scikit-learn",
            remark,
        )


def benchmark_quantize():
    import faiss

    def quantize_with_faiss(pixels):
        values = pixels.reshape(-1, 3).astype(np.float32)
        model = faiss.Kmeans(3, 256)
        model.train(values)
        return np.rint(model.centroids), model.assign(values)[1].reshape(pixels.shape[:2])

    for name in ("china.jpg", "flower.jpg"):
        pixels = sklearn.datasets.load_sample_image(name)
        seconds, result = time_call(partial(ckmeans.quantize, pixels, 256, random_state=0))
        baseline_seconds, expected = time_call(partial(quantize_with_faiss, pixels))
        squared_errors = [
            np.mean((palette[indices].astype(float) - pixels) ** 2)
            for palette, indices in (result, expected)
        ]
        remark = "mean squared error {:.2f} and {:.2f}".format(*squared_errors)
        print_comparison(f"quantize {name}, 256 colors", seconds, baseline_seconds, "faiss", remark)


BENCHMARKS = {
    "metrics": benchmark_metrics,
    "manhattan": benchmark_manhattan,
    "outliers": benchmark_outliers,
    "silhouette": benchmark_silhouette,
    "select_k": benchmark_select_k,
    "quantize": benchmark_quantize,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
