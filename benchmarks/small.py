"""Time the default fit of small inputs of random shapes against one run of the other libraries.

    python benchmarks/small.py [seed]

Time varies more with the seed than with noise, so each time is the median over nine seeds. The
minimum of many speedups is still dominated by noise, so an input with a speedup of at most 1.5 is
timed five times, and each library's minimum is used.
"""

import math
import operator
import statistics
import sys
from collections.abc import Iterator
from typing import Any

import datasets
import libraries
import numpy as np
import second_python

INPUT_COUNT = 120


def generate_inputs(rng: np.random.Generator) -> Iterator[tuple[str, Any, int]]:
    """Yield a description, rows and k, cycling through noise, k and 2k clusters, and text."""
    count = 0
    while count < INPUT_COUNT:
        n, d, k = np.exp(rng.uniform(np.log([100, 1, 2]), np.log([30_000, 800, 200]))).astype(int)
        if 2 * k > n or n * d * k > 1e8:
            continue
        kind = count % 4
        count += 1
        if kind == 3:
            yield f"{n} texts of {10 + d // 4} words", datasets.make_texts(n, length=10 + d // 4), k
        else:
            X = datasets.make_gaussian_rows(
                n, d, max(kind, 1) * k, rng.choice([np.float32, np.float64]), kind > 0
            )
            yield f"{n} x {d} {X.dtype}, {kind * k} clusters", X, k


def compare_fits(X: Any, k: int) -> tuple[float, float]:
    """Return the speedup over the fastest other library, and the relative excess in inertia."""
    runners = dict.fromkeys(["ckmeans", "scikit-learn"], operator.call)
    if second_python.PYTHON:
        runners["intelex"] = second_python.run_function
    best_results = dict.fromkeys(runners, (math.inf, 0.0))
    for repetition in range(5):
        for name, run in runners.items():
            if repetition == 0 or best_results[name][0] < 10 * best_results["ckmeans"][0]:
                best_results[name] = min(
                    best_results[name], run(libraries.time_seeded_fits, name, X, k)
                )
        (seconds, inertia), *other_results = best_results.values()
        other_seconds, other_inertia = min(other_results)
        if repetition == 0 and other_seconds > 1.5 * seconds:
            break
    return other_seconds / seconds, inertia / other_inertia - 1


def main() -> None:
    results = []
    for name, X, k in generate_inputs(
        np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0)
    ):
        results.append((*compare_fits(X, int(k)), f"{name}, k = {k}"))
    for speedup, excess, name in sorted(results)[:8]:
        print(f"{speedup:5.2f}x, inertia {excess:+.2%}: {name}")
    speedups, excesses, _ = zip(*results, strict=True)
    print(
        f"{len(speedups)} inputs: median speedup {statistics.median(speedups):.1f}x, "
        f"minimum {min(speedups):.2f}x, inertia {statistics.fmean(excesses):+.1%}"
    )


if __name__ == "__main__":
    main()
