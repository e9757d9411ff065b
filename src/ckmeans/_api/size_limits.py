"""The parameters `size_min` and `size_max`."""

import reprlib
from typing import Any

import numpy as np

from ckmeans._algorithms.limits import SizeLimits, sum_weights
from ckmeans._data.row_block import RowSource
from ckmeans._errors import InputError
from ckmeans._types import Floats

_SUM_ROUNDING = 1e-9  # a sum of weighted limits may miss the total weight by this fraction


def _read_sizes(name: str, value: Any, default: float, k: int, is_weighted: bool) -> Floats:
    sizes = np.asarray(default if value is None else value)
    if sizes.dtype.kind not in "iuf" or sizes.shape not in ((), (k,)):
        problem = f"must be a number, or one for each of the {k} clusters"
        raise InputError(name, f"{problem}, not {reprlib.repr(value)}")
    sizes = np.full(k, sizes, np.float64)
    if len(invalid := np.flatnonzero(~(sizes >= 0))):
        raise InputError(name, f"must not be negative or NaN, but has {sizes[invalid[0]]:g}")
    if not is_weighted and len(invalid := np.flatnonzero(sizes != np.floor(sizes))):
        problem = f"counts rows, so it must hold whole numbers, but has {sizes[invalid[0]]:.12g}"
        raise InputError(name, problem, "Round size_min down, and size_max up.")
    return sizes


def _raise_infeasible(name: str, sizes: Floats, total: str, is_scalar: bool) -> None:
    verb, comparison = ("needs", "only ") if name == "size_min" else ("allows only", "")
    problem = f"{verb} {sizes.sum():.12g} in all for {len(sizes)} clusters, but X has {comparison}"
    remedy = "Lower size_min or n_clusters." if comparison else "Raise size_max or n_clusters."
    value = float(sizes[0]) if sizes[0] % 1 else int(min(sizes[0], 1e300))
    raise InputError(name, problem + total, remedy, value if is_scalar else None)


def read_size_limits(
    size_min: Any, size_max: Any, n_clusters: int, rows: RowSource, weight_scale: float | None
) -> SizeLimits:
    """Return feasible limits in the unit of `rows`. `weight_scale` is None without user weights."""
    is_weighted, scale = weight_scale is not None, weight_scale or 1.0
    lower = _read_sizes("size_min", size_min, 0, n_clusters, is_weighted)
    upper = _read_sizes("size_max", size_max, np.inf, n_clusters, is_weighted)
    if len(conflicts := np.flatnonzero(lower > upper)):
        j = conflicts[0]
        where = f" for cluster {j}" if np.ndim(size_min) or np.ndim(size_max) else ""
        raise InputError("size_min", f"is {lower[j]:.12g}{where}, above size_max, {upper[j]:.12g}")
    total = sum_weights(rows)
    slack = _SUM_ROUNDING * total * is_weighted
    description = f"a total weight of {total * scale:.12g}" if is_weighted else f"{total:.0f} rows"
    if lower.sum() / scale > total + slack:
        _raise_infeasible("size_min", lower, description, not np.ndim(size_min))
    if upper.sum() / scale < total - slack:
        _raise_infeasible("size_max", upper, description, not np.ndim(size_max))
    # A maximum above the total never binds.
    return SizeLimits(lower / scale, np.minimum(upper / scale, 2 * total), total)
