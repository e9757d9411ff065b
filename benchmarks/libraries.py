"""Equivalent calls for each library. A library that is not installed is skipped."""

import os
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import second_python
from timing import Call, RemoteCall

# The OpenBLAS inside faiss does not detect recent processors, and would select a slow kernel.
CPU_INFO = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
if "avx2" in CPU_INFO:
    os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if "avx512bw" in CPU_INFO else "Haswell")

warnings.simplefilter("ignore")
MODULES = {
    "ckmeans": "ckmeans",
    "scikit-learn": "sklearn.cluster",
    "intelex": "sklearnex.cluster",
}


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def convert_to_float32(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X, np.float32)


def fit_faiss(X: np.ndarray, k: int, init: np.ndarray | None = None, **options: int) -> np.ndarray:
    import faiss

    rows = convert_to_float32(X)
    model = faiss.Kmeans(X.shape[1], k, min_points_per_centroid=1, **options)
    model.train(rows, init_centroids=None if init is None else convert_to_float32(init))
    model.assign(rows)
    return model.centroids


def create_estimator_calls(create_call: Callable[..., Call], *arguments: Any) -> dict[str, Call]:
    """Return `create_call(name, *arguments)` for each library with an estimator, ckmeans first."""
    calls = {name: create_call(name, *arguments) for name in ("ckmeans", "scikit-learn")}
    if second_python.PYTHON:
        calls["intelex"] = RemoteCall(create_call, "intelex", *arguments)
    return calls


def create_fit_call(
    name: str, X: Any, k: int, options: dict[str, Any], weights: Any = None
) -> Call:
    estimator_class = import_module(MODULES[name]).KMeans
    return lambda: estimator_class(k, **options).fit(X, sample_weight=weights).cluster_centers_


def create_method_call(
    name: str, method: str, X: Any, training_rows: Any, k: int, options: dict[str, Any]
) -> Call:
    model = import_module(MODULES[name]).KMeans(k, **options).fit(training_rows)
    return partial(getattr(model, method), X)


def time_seeded_fits(name: str, X: Any, k: int) -> tuple[float, float]:
    """Return the median seconds and the mean inertia over nine seeds."""
    estimator_class, times, inertias = import_module(MODULES[name]).KMeans, [], []
    time.sleep(0.1)  # other libraries' threads spin after their work
    for seed in range(9):
        start_time = time.perf_counter()
        inertias.append(estimator_class(k, random_state=seed).fit(X).inertia_)
        times.append(time.perf_counter() - start_time)
    return statistics.median(times), statistics.fmean(inertias)


def create_lloyd_calls(X: np.ndarray, init: np.ndarray, max_iter: int) -> dict[str, Call]:
    """Return fits with the same initial centers and iteration count, which label every row."""
    k, options = len(init), {"init": init, "n_init": 1, "max_iter": max_iter, "tol": 0}
    calls = create_estimator_calls(create_fit_call, X, k, options)
    if is_installed("faiss") and isinstance(X, np.ndarray):
        calls["faiss"] = lambda: fit_faiss(
            X, k, init, niter=max_iter, max_points_per_centroid=10**8
        )
    return calls


def create_fit_calls(X: np.ndarray, k: int, effort: str = "auto") -> dict[str, Call]:
    """Return default fits. faiss is excluded, because by default it samples and stops early."""
    calls = create_estimator_calls(create_fit_call, X, k, {"random_state": 0})
    calls["ckmeans"] = create_fit_call("ckmeans", X, k, {"random_state": 0, "effort": effort})
    return calls


def create_faiss_index(centers: np.ndarray) -> Any:
    index = import_module("faiss").IndexFlatL2(centers.shape[1])
    index.add(convert_to_float32(centers))
    return index


def create_faiss_predict_calls(X: Any, centers: np.ndarray) -> dict[str, Call]:
    if not (is_installed("faiss") and isinstance(X, np.ndarray)):
        return {}
    index = create_faiss_index(centers)
    return {"faiss": lambda: index.search(convert_to_float32(X), 1)[1]}


def create_predict_calls(X: np.ndarray, centers: np.ndarray) -> dict[str, Call]:
    training_rows = centers.repeat(2, axis=0)
    options = {"init": centers, "n_init": 1, "max_iter": 1}
    calls = create_estimator_calls(
        create_method_call, "predict", X, training_rows, len(centers), options
    )
    return calls | create_faiss_predict_calls(X, centers)
