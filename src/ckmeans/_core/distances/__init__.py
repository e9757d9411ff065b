"""All-pairs distances, and the kernels of the non-Euclidean metrics."""

from ckmeans._core.native import (
    assign_manhattan_labels,
    call_compiled_metric,
    call_python_metric,
    compute_euclidean_distances,
    compute_manhattan_costs,
    compute_manhattan_distances,
    compute_weighted_medians,
    reassign_manhattan_labels,
    reduce_distance_matrix,
    sum_distances,
    unpack_capsule,
)

__all__ = [
    "assign_manhattan_labels",
    "call_compiled_metric",
    "call_python_metric",
    "compute_euclidean_distances",
    "compute_manhattan_costs",
    "compute_manhattan_distances",
    "compute_weighted_medians",
    "reassign_manhattan_labels",
    "reduce_distance_matrix",
    "sum_distances",
    "unpack_capsule",
]
