"""Seeds for many clusters, from a tree of two levels. Its time grows as the square root of k.

A coarse clustering divides the rows into nodes. Each node gets a share of the centers in proportion
to its cost, which is what a further center can save, and chooses them by k-means++.
"""

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.assignment import group_rows, sum_by_cluster
from ckmeans._algorithms.initialization import select_plusplus
from ckmeans._algorithms.sampling import sample_by_weight
from ckmeans._core.system import ThreadPool
from ckmeans._data.dense import gather_rows
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats, Indices, Labels

_ROUNDING_OFFSET = 0.47  # with 0.5, equal shares would tie, and rounding errors would decide


def allocate_centers(costs: Floats, row_counts: Floats, n_clusters: int) -> Indices:
    """Return each node's number of centers: at least 1 if it has rows, and at most its rows."""
    minimums = np.minimum(row_counts, 1)
    capacities, total = row_counts - minimums, n_clusters - minimums.sum()
    costs = np.maximum(costs / (costs.max() or 1), 1e-30)
    # Nodes reach their capacity in this order, as the factor on the costs grows. The sum of the
    # shares is concave in that factor, so the largest of these solutions is the true one.
    order = np.argsort(capacities / costs, kind="stable")
    filled = capacities[order].cumsum() - capacities[order]
    factor = ((total - filled) / costs[order][::-1].cumsum()[::-1]).max()
    stops = np.floor(np.minimum(capacities, factor * costs).cumsum() + _ROUNDING_OFFSET)
    return np.asarray(minimums + np.diff(stops, prepend=0), np.intp)


def _choose_node_seeds(rows: RowBlock, count: int, rng: np.random.Generator) -> Floats:
    size = _tuning.TREE_SEEDING_ROWS * count
    if rows.sample_weight is None and rows.n_samples > _tuning.MIN_FAST_CORESET_REDUCTION * size:
        rows = rows.take_rows(sample_by_weight(rows, size, rng), None)
    return rows.to_dense(select_plusplus(rows, count, rng))


def seed_by_tree(
    rows: RowBlock, node_centers: Floats, n_clusters: int, rng: np.random.Generator
) -> tuple[Floats, Labels] | None:
    """Return the seeds and each row's nearest in its node, or None if too few rows have weight."""
    nodes, weights = rows.assign_labels(node_centers), rows.sample_weight
    row_counts = sum_by_cluster(
        nodes, None if weights is None else np.sign(weights), len(node_centers)
    )
    if row_counts.sum() < n_clusters:
        return None
    _, costs = rows.compute_cluster_costs(node_centers, nodes)
    shares, members = allocate_centers(costs, row_counts, n_clusters), group_rows(nodes, len(costs))
    starts, random_seeds = shares.cumsum() - shares, rng.integers(2**63, size=len(shares))
    centers = np.empty((n_clusters, rows.n_features), rows.dtype)
    labels = np.zeros(rows.n_samples, np.int32)

    def seed_node(node: int, thread_pool: ThreadPool) -> None:
        indices, start, count = members[node], int(starts[node]), int(shares[node])
        block_weights = None if weights is None else weights[indices]
        block = RowBlock(gather_rows(rows.values, indices), block_weights, thread_pool)
        chosen = _choose_node_seeds(block, count, np.random.default_rng(random_seeds[node]))
        centers[start : start + count] = chosen
        labels[indices] = start + block.assign_labels(chosen)

    # A large node uses all threads, so that signals are checked and only one such copy exists.
    sizes = np.array([len(indices) for indices in members]) * rows.n_features
    is_large = _tuning.is_large_tree_node(sizes, shares, rows.size)
    for node in np.flatnonzero(is_large & (shares > 0)).tolist():
        seed_node(node, rows.thread_pool)
    small = np.flatnonzero(~is_large & (shares > 0)).tolist()
    node_bytes = _tuning.TREE_NODE_BYTES_PER_VALUE * int(sizes[small].max(initial=0))
    rows.thread_pool.limit_workers(node_bytes, rows.size).run_tasks(
        lambda task: seed_node(small[task], ThreadPool(1)), len(small), float(sizes @ shares)
    )
    return centers, labels
