"""Measure inertia against time, for each effort and for other libraries.

python benchmarks/efforts.py [--plot PNG]
"""

import argparse
from functools import partial

import datasets
import libraries
import numpy as np
from sklearn import cluster
from timing import Call, time_call

import ckmeans

INPUTS = [  # name, function that returns the rows, k
    ("digits", datasets.load_digit_images, 50),
    ("colors", datasets.load_colors, 32),
    ("patches", datasets.load_patches, 256),
]
Points = dict[str, tuple[float, float]]  # milliseconds, and percent of excess inertia


def fit_centers(model: object, X: np.ndarray) -> np.ndarray:
    return model.fit(X).cluster_centers_


def create_calls(X: np.ndarray, k: int) -> dict[str, Call]:
    models = {
        effort: ckmeans.KMeans(k, effort=effort, random_state=0)
        for effort in ("quick", "plain", "auto", "thorough")
    }
    models["scikit-learn"] = cluster.KMeans(k, random_state=0)
    models["MiniBatchKMeans"] = cluster.MiniBatchKMeans(k, random_state=0)
    if X.size * k < 1e8:
        models["scikit-learn, n_init=10"] = cluster.KMeans(k, n_init=10, random_state=0)
    calls = {name: partial(fit_centers, model, X) for name, model in models.items()}
    if libraries.is_installed("faiss"):
        calls["faiss"] = partial(libraries.fit_faiss, X, k)
    return calls


def save_plot(panels: dict[str, Points], path: str) -> None:
    import matplotlib.pyplot as plt

    figure, all_axes = plt.subplots(1, len(panels), figsize=(11, 4.2), layout="constrained")
    names = list(dict.fromkeys(name for points in panels.values() for name in points))
    handles = {}
    for axes, (title, points) in zip(all_axes, panels.items(), strict=True):
        for name, point in points.items():
            index = names.index(name)
            color = "C0" if index < 4 else "C1"
            handles[name] = axes.scatter(*point, color=color, marker="ov^sPXD*"[index], s=50)
        axes.set(title=title, xscale="log", xlabel="milliseconds")
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4)
    all_axes[0].set_ylabel("% above the lowest inertia")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="PNG")
    options = parser.parse_args()
    panels = {}
    for input_name, make_rows, k in INPUTS:
        X = make_rows()
        results = {name: time_call(call, 0.3) for name, call in create_calls(X, k).items()}
        inertias = {
            name: datasets.compute_inertia(X, centers) for name, (_, centers) in results.items()
        }
        title = f"{input_name}, {len(X):,} x {X.shape[1]}, k = {k}"
        panels[title] = {
            name: (results[name][0] * 1000, 100 * (inertia / min(inertias.values()) - 1))
            for name, inertia in inertias.items()
        }
        print(title)
        for name, (milliseconds, excess) in panels[title].items():
            print(f"  {name:24}{milliseconds:9.1f} ms  {excess:+.2f}%", flush=True)
    if options.plot:
        save_plot(panels, options.plot)


if __name__ == "__main__":
    main()
