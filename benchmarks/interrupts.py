"""Measure the longest delay of Ctrl-C during a fit, on POSIX: python benchmarks/interrupts.py"""

import signal
import time

import datasets
import numpy as np

from ckmeans import KMeans

SIGNAL_INTERVAL_SECONDS = 0.005
SHAPES = [(15_000_000, 3, 20), (1_000_000, 128, 256), (50_000, 1536, 1000)]
OPTIONS = [{}, {"effort": "quick"}, {"metric": "cosine"}, {"trim": 0.01}]


def measure_max_delay(model: KMeans, X: np.ndarray) -> float:
    """Return the longest time in seconds during which the fit runs no signal handler."""
    times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, SIGNAL_INTERVAL_SECONDS, SIGNAL_INTERVAL_SECONDS)
    model.fit(X)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*times, time.perf_counter()]).max())


def main() -> None:
    for n, d, k in SHAPES:
        X = datasets.make_mixture(n, d, k)
        for options in OPTIONS:
            delay = measure_max_delay(KMeans(k, max_iter=5, random_state=0, **options), X)
            print(f"{n:>10,} x {d:<5} k = {k:<5} {options!s:22} {delay:.2f} s")


if __name__ == "__main__":
    main()
