"""Time each option and kind of input at three sizes, against the fastest other library.

    python benchmarks/paths.py [word ...]    # only the cases whose names have one of these words

The other libraries run on the first two sizes. The third, ten times the second, shows
the growth.
Needs the `bench` extra.
"""

import sys
import time
import warnings
from functools import partial
from importlib import import_module

import datasets
import libraries
import numpy as np
import pandas as pd
import polars as pl
import sklearn.cluster
import sklearn.metrics
from scipy import sparse
from timing import time_call

import ckmeans

SIZES = 700, 15_000, 150_000
K = 23


def create_fit_calls(X, k=K, sample_weight=None, **options):
    """Return the ckmeans call, then those of the libraries that have `options`, except `effort`."""
    call = partial(ckmeans.KMeans(k, random_state=0, **options).fit, X, sample_weight=sample_weight)
    options.pop("effort", None)
    if options.keys() - {"init", "n_init"} or str(options.get("init")) == "farthest":
        return [call]
    options = {"random_state": 0, "n_init": 1} | options
    _, *other_calls = libraries.create_estimator_calls(
        libraries.create_fit_call, X, k, options, sample_weight
    ).values()
    return [call, *other_calls]


def create_thorough_calls(X):
    """Compare with bkmeans (breathing k-means), which also searches beyond a local optimum."""
    calls = create_fit_calls(X, effort="thorough")[:1]
    if libraries.is_installed("bkmeans"):
        calls.append(partial(import_module("bkmeans").BKMeans(K, random_state=0).fit, X))
    return calls


def create_method_calls(method, X, row_count=None):
    options = {"random_state": 0}
    calls = libraries.create_estimator_calls(
        libraries.create_method_call, method, X[:row_count], X[:500], K, options
    )
    if method == "predict":
        centers = libraries.create_fit_call("ckmeans", X[:500], K, options)()
        calls |= libraries.create_faiss_predict_calls(X[:row_count], centers)
    return list(calls.values())


def create_silhouette_calls(X, k):
    X = X[: int(10 * len(X) ** 0.5)]  # so that ten times the rows is ten times the pairs
    labels = ckmeans.KMeans(k or len(X) // 3, random_state=0).fit_predict(X)
    return [partial(module.silhouette_score, X, labels) for module in (ckmeans, sklearn.metrics)]


def make_weights(X):
    return np.random.default_rng(0).lognormal(size=len(X))


def convert_to_uint8(X):
    return (X * 4 + 100).clip(0, 255).astype(np.uint8)


def convert_to_sparse(X):
    indices = (X.astype(int) % 100 + 100 * np.arange(11)).astype(np.int32).ravel()
    indptr = np.arange(0, X.size + 1, 11, dtype=np.int32)
    return sparse.csr_array((np.ones(X.size), indices, indptr), (len(X), 1100))


CASES = {
    "fit": create_fit_calls,
    "fit plain": partial(create_fit_calls, effort="plain"),
    "fit quick": partial(create_fit_calls, effort="quick"),
    "fit n_init=10": lambda X: create_fit_calls(X[::3], n_init=10),
    "fit thorough": lambda X: create_thorough_calls(X[::3]),
    "fit weights": lambda X: create_fit_calls(X, sample_weight=make_weights(X)),
    "fit init=random": partial(create_fit_calls, init="random"),
    "fit init=farthest": partial(create_fit_calls, init="farthest"),
    "fit init=array": lambda X: create_fit_calls(X, init=X[:K]),
    "fit cosine": partial(create_fit_calls, metric="cosine"),
    "fit haversine": lambda X: create_fit_calls(X[:, :2], metric="haversine"),
    "fit manhattan": partial(create_fit_calls, metric="manhattan"),
    "fit manhattan weights": lambda X: create_fit_calls(
        X, sample_weight=make_weights(X), metric="manhattan"
    ),
    "fit manhattan trim": partial(create_fit_calls, metric="manhattan", trim=0.05),
    "fit manhattan k=n/2": lambda X: create_fit_calls(X[::100], len(X) // 200, metric="manhattan"),
    "fit trim": partial(create_fit_calls, trim=0.05),
    "fit trim weights": lambda X: create_fit_calls(X, sample_weight=make_weights(X), trim=0.05),
    "fit outlier_std": partial(create_fit_calls, outlier_std=3),
    "fit uint8": lambda X: create_fit_calls(convert_to_uint8(X)),
    "fit Fortran": lambda X: create_fit_calls(np.asfortranarray(X)),
    "fit pandas": lambda X: create_fit_calls(pd.DataFrame(X)),
    "fit Polars": lambda X: create_fit_calls(pl.DataFrame(X)),
    "fit sparse": lambda X: create_fit_calls(convert_to_sparse(X)),
    "fit sorted": lambda X: create_fit_calls(X[X[:, -1].argsort()]),
    "fit duplicates": lambda X: create_fit_calls(
        X[np.random.default_rng(0).zipf(1.5, len(X)) % len(X)]
    ),
    "fit one column": lambda X: create_fit_calls(X[:, :1]),
    "fit k=0.9n": lambda X: create_fit_calls(X[::30], len(X) * 3 // 100),
    "kmeans_plusplus": lambda X: [
        partial(module.kmeans_plusplus, X, K) for module in (ckmeans, sklearn.cluster)
    ],
    "predict": partial(create_method_calls, "predict"),
    "predict one row": partial(create_method_calls, "predict", row_count=1),
    "predict one pandas row": lambda X: create_method_calls(
        "predict", pd.DataFrame(X).add_prefix("x"), 1
    ),
    "predict one sparse row": lambda X: create_method_calls("predict", convert_to_sparse(X), 1),
    "predict uint8": lambda X: create_method_calls("predict", convert_to_uint8(X)),
    "predict Fortran": lambda X: create_method_calls("predict", np.asfortranarray(X)),
    "predict slice": lambda X: create_method_calls("predict", X[:, :-1]),
    "predict pandas": lambda X: create_method_calls("predict", pd.DataFrame(X).add_prefix("x")),
    "predict Polars": lambda X: create_method_calls("predict", pl.DataFrame(X)),
    "predict sparse": lambda X: create_method_calls("predict", convert_to_sparse(X)),
    "transform": partial(create_method_calls, "transform"),
    "transform sparse": lambda X: create_method_calls("transform", convert_to_sparse(X)),
    "transform Fortran": lambda X: create_method_calls("transform", np.asfortranarray(X)),
    "score": partial(create_method_calls, "score"),
    "score Fortran": lambda X: create_method_calls("score", np.asfortranarray(X)),
    "score sparse": lambda X: create_method_calls("score", convert_to_sparse(X)),
    "silhouette": partial(create_silhouette_calls, k=K),
    "silhouette k=n/3": partial(create_silhouette_calls, k=None),
    "select_k": lambda X: [partial(ckmeans.select_k, X, random_state=0)],
    "quantize": lambda X: [
        partial(ckmeans.quantize, convert_to_uint8(X[:, :3]), K, random_state=0)
    ],
}


def main():
    warnings.simplefilter("ignore")
    tables = [datasets.make_skewed_table(n) for n in SIZES]
    names = [name for name in CASES if any(word in name for word in sys.argv[1:] or [""])]
    calls = {name: [CASES[name](X) for X in tables] for name in names}
    time.sleep(0.3)  # other libraries' threads spin after their work, so ckmeans is timed first
    seconds = {name: [time_call(call, 0.01)[0] for call, *_ in calls[name]] for name in names}
    print(f"{'ms, and speedup':<26}", *(f"{n:>10} rows  " for n in SIZES), "growth")
    for name, times in seconds.items():
        cells = []
        for n, duration, (_, *other_calls) in zip(SIZES, times, calls[name], strict=True):
            speedup = ""
            if other_calls and n != SIZES[-1]:
                speedup = f"{min(time_call(call, 0.02)[0] for call in other_calls) / duration:.1f}x"
            cells.append(f"{duration * 1e3:10.3f} {speedup:>6}")
        print(f"{name:<26}", *cells, f"{times[2] / times[1]:6.1f}")


if __name__ == "__main__":
    main()
