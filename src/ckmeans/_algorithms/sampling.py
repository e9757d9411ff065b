"""Random samples of row indices."""

import numpy as np

from ckmeans._core.training import choose_plusplus_rows, compute_prefix_sums
from ckmeans._data.row_block import RowBlock, RowSource
from ckmeans._types import Floats, Indices


def sample_sorted(population: int | Indices, size: int, rng: np.random.Generator) -> Indices:
    """Return a uniform sample without replacement, in ascending order."""
    return np.sort(rng.choice(population, size, replace=False))


def sample_at_most(row_count: int, max_size: int, rng: np.random.Generator) -> Indices:
    """Return all row indices, or `sample_sorted` of `max_size` if there are more."""
    if row_count <= max_size:
        return np.arange(row_count)
    return sample_sorted(row_count, max_size, rng)


def _sample_stratified(total: float, count: int, rng: np.random.Generator) -> Floats:
    """Return one uniform number from each of `count` equal parts of [0, total)."""
    width = float(total) * (1 - 1e-15) / count  # the last number stays below `total` when rounded
    if count == 1:  # the fast path of small fits
        return np.array([rng.random() * width])
    return (np.arange(count) + rng.random(count)) * width


def sample_from_prefix_sums(prefix_sums: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Return `sample_proportionally` for weights whose `compute_prefix_sums` is known."""
    targets = _sample_stratified(prefix_sums[-1], count, rng)
    return np.asarray(prefix_sums[1:-1].searchsorted(targets, side="right"))


def sample_proportionally(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Return a stratified sample with replacement, in proportion to `weights`, in index order."""
    prefix_sums = compute_prefix_sums(np.ascontiguousarray(weights, np.float64))
    return sample_from_prefix_sums(prefix_sums, count, rng)


def sample_by_weight(rows: RowSource, count: int, rng: np.random.Generator) -> Indices:
    """Return `sample_proportionally` for the weights of `rows`."""
    if rows.sample_weight is None:
        return _sample_stratified(rows.n_samples, count, rng).astype(np.intp)
    return sample_proportionally(rows.sample_weight, count, rng)


def pad_indices(parts: list[Indices], count: int, row_count: int) -> Indices:
    """Concatenate `parts`, and fill up to `count` indices with unused ones, then repeated ones."""
    indices = np.concatenate(parts)
    if len(indices) == count:
        return indices
    unused = np.setdiff1d(np.arange(min(row_count, count)), indices)
    return np.resize(np.concatenate([indices, unused]), count)


def sample_without_replacement(rows: RowSource, count: int, rng: np.random.Generator) -> Indices:
    """Return `count` indices, in proportion to the weights. They repeat only if rows are few."""
    row_count, weights = rows.n_samples, rows.sample_weight
    probabilities = None if weights is None else weights / weights.sum()
    available = row_count if probabilities is None else int(np.count_nonzero(probabilities))
    indices = rng.choice(row_count, min(count, available), replace=False, p=probabilities)
    return pad_indices([indices], count, row_count)


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed for the core's random numbers."""
    return int(rng.random() * 2**53)  # `integers` takes several times as long


def run_greedy_plusplus(rows: RowBlock, n_clusters: int, rng: np.random.Generator) -> Indices:
    """Return `n_clusters` indices. Once every row coincides with a chosen one, any row serves."""
    indices = choose_plusplus_rows(rows, n_clusters, draw_seed(rng))
    return pad_indices([indices], n_clusters, rows.n_samples)
