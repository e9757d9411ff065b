"""The search under size limits, which the dual prices guide.

A cluster with a high price attracts rows from afar, so its region has too many centers. One with a
low price repels rows, so its region has too few.
"""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.lloyd.constrained import get_limits, run_constrained_lloyd
from ckmeans._algorithms.lloyd.loop import LloydOptions
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Labels


def split_cluster(
    rows: RowBlock,
    centers: Floats,
    labels: Labels,
    parent: int,
    moved: int,
    rng: np.random.Generator,
) -> None:
    """Put two `centers` on opposite sides of `parent`'s, along the direction to one of its rows."""
    if len(members := np.flatnonzero(labels == parent)):
        row = rows.values[members[rng.integers(len(members))]]
        step = row * _tuning.SWAP_STEP - centers[parent] * _tuning.SWAP_STEP
        centers[moved], centers[parent] = centers[parent] + step, centers[parent] - step


def _propose_swap(
    rows: RowBlock, solution: Solution, context: FitContext, exchanges_limits: bool
) -> tuple[Floats, Floats]:
    """Return centers and prices in which a center of high price has moved to one of low price."""
    rng, centers, prices = context.rng, solution.centers.copy(), solution.assignment.prices.copy()
    k = len(centers)
    order = (prices[:-1] + rng.gumbel(size=k) * np.ptp(prices[:-1]) * _tuning.SWAP_NOISE).argsort()
    parent, moved = order[0], order[-1]
    if exchanges_limits:
        centers[[parent, moved]] = centers[[moved, parent]]
        prices[[parent, moved]] = prices[[parent, moved]].mean()
    else:
        split_cluster(rows, centers, solution.labels, parent, moved, rng)
        prices[moved] = prices[parent]
    return centers, prices


def run_price_swaps(
    rows: RowBlock,
    best: Solution,
    context: FitContext,
    options: LloydOptions,
    max_no_improvement: int,
) -> Solution:
    """Try swaps until `max_no_improvement` of them have gained little."""
    is_uniform, trial_count = get_limits(context).is_uniform, 0
    max_no_improvement *= 1 if is_uniform else _tuning.UNEQUAL_LIMITS_SWAP_FACTOR
    trial_options = options._replace(max_iter=min(options.max_iter, _tuning.SWAP_MAX_ITER))
    while max_no_improvement > 0 and best.cost > 0 and np.ptp(best.assignment.prices[:-1]):
        trial_count += 1
        centers, prices = _propose_swap(
            rows, best, context, not is_uniform and trial_count % 2 == 1
        )
        trial = run_constrained_lloyd(rows, centers, context, trial_options, prices)
        if trial.cost < best.cost and trial.n_iter == trial_options.max_iter:
            prices = trial.assignment.prices
            trial = run_constrained_lloyd(rows, trial.centers, context, options, prices)
        context.report_solution(f"swap {trial_count}", trial)
        max_no_improvement -= not trial.cost < best.cost * (1 - _tuning.GENERIC_SIGNIFICANT_GAIN)
        best = min(best, trial, key=get_cost)
    return best
