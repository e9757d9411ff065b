"""Rounding a fractional assignment, so that no cluster's weight changes by a whole row's.

After Lenstra, Shmoys and Tardos (1990). In the bipartite graph of split rows and clusters, node j
is cluster j and node ~i is row i.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from ckmeans._types import Floats, Labels

type Forest = defaultdict[int, set[int]]


def _traverse_tree(forest: Forest, root: int) -> dict[int, int]:
    """Return each node's parent, with parents before their children. The root is its own."""
    parents, queue = {root: root}, [root]
    for node in queue:
        children = sorted(forest[node] - parents.keys())
        parents |= dict.fromkeys(children, node)
        queue += children
    return parents


def _cancel_cycles(flows: Floats) -> Forest:
    """Shift `flows` around each cycle until an edge has none. No row's or cluster's sum changes."""
    forest: Forest = defaultdict(set)
    for row, cluster in np.argwhere(flows).tolist():
        parents = _traverse_tree(forest, ~row)
        forest[~row].add(cluster)
        forest[cluster].add(~row)
        if cluster not in parents:
            continue
        cycle = [~row, cluster]
        while cycle[-1] != ~row:
            cycle.append(parents[cycle[-1]])
        edges = [(~min(pair), max(pair)) for pair in pairwise(cycle)]
        amount = min(flows[edge] for edge in edges[::2])
        for index, (i, j) in enumerate(edges):
            flows[i, j] += amount if index % 2 else -amount
            if not flows[i, j]:
                forest[~i].remove(j)
                forest[j].remove(~i)
    return forest


def round_split_rows(flows: Floats) -> Labels:
    """Return one of its clusters for each row, given the rows' weights in each cluster."""
    flows = flows.copy()
    forest, weights = _cancel_cycles(flows), flows.sum(axis=1)
    labels, errors = np.full(len(flows), -1, np.int32), np.zeros(flows.shape[1])
    for root in range(len(flows)):
        if labels[root] >= 0:
            continue
        # A row goes to its parent cluster or to a child, whichever leaves the parent's error
        # smaller. The two choices move that error in opposite directions, by less than its weight.
        for node, parent in _traverse_tree(forest, int(flows[root].argmax())).items():
            if node >= 0:
                continue
            row, children = ~node, sorted(forest[node] - {parent})
            error = errors[parent] - flows[row, parent]
            is_kept = not children or abs(error + weights[row]) <= abs(error)
            labels[row] = parent if is_kept else children[flows[row, children].argmax()]
            errors -= flows[row]
            errors[labels[row]] += weights[row]
    return labels
