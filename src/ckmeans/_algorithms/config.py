"""The validated parameters of a fit, and the context that its stages share."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.limits import SizeLimits
from ckmeans._algorithms.results import Solution
from ckmeans._metrics.base import DistanceMetric
from ckmeans._types import Floats

type _Generator = np.random.Generator  # evaluated lazily, so that an import skips numpy.random


class Initializer(NamedTuple):
    """The `init` parameter: a seeding method, or a function that returns embedded centers."""

    method: str  # "k-means++", "random", "farthest", "callable" or "array"
    get_centers: Callable[[], Floats] | None = None

    @classmethod
    def from_centers(cls, centers: Floats) -> Initializer:
        return cls("array", lambda: centers)

    @property
    def is_seeding(self) -> bool:
        """Whether the centers are chosen from the rows by a built-in method."""
        return self.get_centers is None


class OutlierConfig(NamedTuple):
    """The `trim` and `outlier_std` parameters."""

    trim: float = 0.0
    max_score: float = math.inf

    @property
    def is_enabled(self) -> bool:
        return self.trim > 0 or self.max_score < math.inf


class Progress:
    """Prints the lines of `verbose`."""

    def __init__(self) -> None:
        self.due_time = time.monotonic() + _tuning.PROGRESS_SECONDS  # of the next step's line

    def print_line(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)
        self.due_time = time.monotonic() + _tuning.PROGRESS_SECONDS


class FitConfig(NamedTuple):
    n_clusters: int
    init: Initializer
    n_init: int
    max_iter: int
    tol: float
    effort: str  # "plain", "quick", "standard" or "thorough"
    is_effort_auto: bool = False  # the user left the choice of `effort` to the library
    outliers: OutlierConfig = OutlierConfig()
    progress: Progress | None = None  # unless `verbose` is 0
    weight_scale: float = 1.0  # the user's weights divided by those of the rows
    size_limits: SizeLimits | None = None  # in the unit of the rows' weights


class FitContext(NamedTuple):
    """What each stage of a fit receives besides the rows. `run_fit` sets the last two fields."""

    metric: DistanceMetric
    config: FitConfig
    rng: _Generator
    tolerance: float = 0.0  # the sum of squared center shifts that ends a run of Lloyd's algorithm
    n_samples: int = 0  # before deduplication

    def with_config(self, **changes: Any) -> FitContext:
        return self._replace(config=self.config._replace(**changes))

    def compute_tolerance(self, robust_variance: float, n_features: int) -> float:
        """Return `tolerance` for rows of this total variance."""
        return self.config.tol * robust_variance / n_features

    def convert_to_inertia(self, cost: float) -> float:
        return cost * (self.config.weight_scale * self.metric.inertia_scale)

    def report(self, message: str) -> None:
        if self.config.progress:
            self.config.progress.print_line(message)

    def report_solution(self, stage: str, solution: Solution) -> None:
        if self.config.progress:
            inertia = self.convert_to_inertia(solution.cost)
            self.report(f"{stage}: inertia {inertia:.9g}, {solution.n_iter} iterations")

    def report_step(self, stage: str, number: int, compute_cost: Callable[[], float]) -> None:
        """Report a step within a stage, unless a line has been printed recently."""
        if (progress := self.config.progress) and (start := time.monotonic()) >= progress.due_time:
            inertia = self.convert_to_inertia(compute_cost())
            if not math.isnan(inertia):
                self.report(f"{stage} {number}: inertia {inertia:.9g}")
            progress.due_time += _tuning.PROGRESS_COST_DIVISOR * (time.monotonic() - start)
