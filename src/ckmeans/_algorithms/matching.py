"""The linear assignment problem, for matching the clusters of two models."""

import numpy as np

from ckmeans._types import Floats, Indices


def solve_assignment(costs: Floats) -> Indices:
    """Return a distinct column for each row, of least total cost. Columns must not be fewer.

    Each row is added along a shortest augmenting path (Jonker and Volgenant 1987).
    """
    row_count, column_count = costs.shape
    # Invariant: each assigned row's column minimizes its cost minus the price.
    prices, columns = np.zeros(column_count), np.full(row_count, -1)
    owners = np.full(column_count, -1)
    for new_row in range(row_count):
        distances, parents = costs[new_row] - prices, np.full(column_count, new_row)
        is_visited = np.zeros(column_count, bool)
        while owners[column := np.where(is_visited, np.inf, distances).argmin()] >= 0:
            is_visited[column], row = True, owners[column]
            reduced_costs = costs[row] - prices
            candidates = distances[column] + (reduced_costs - reduced_costs[column])
            is_shorter = (candidates < distances) & ~is_visited
            distances[is_shorter], parents[is_shorter] = candidates[is_shorter], row
        prices[is_visited] += distances[is_visited] - distances[column]
        while column >= 0:
            owners[column] = row = parents[column]
            columns[row], column = column, columns[row]
    return columns
