"""Rows in memory, and the operations that prepare them for a fit."""

from ckmeans._core.native import (
    FILTER_KINDS,
    OutOfRangeError,
    RowBlock,
    argsort_csr_indices,
    compute_robust_variance,
    embed_coordinates,
    find_unique_rows,
    gather_labels,
    get_sample_ranges,
    is_canonical_csr,
    is_narrow_dtype,
    look_up_colors,
    mark_colors,
    normalize_rows,
    sort_spatially,
    sum_duplicate_weights,
)

__all__ = [
    "FILTER_KINDS",
    "OutOfRangeError",
    "RowBlock",
    "argsort_csr_indices",
    "compute_robust_variance",
    "embed_coordinates",
    "find_unique_rows",
    "gather_labels",
    "get_sample_ranges",
    "is_canonical_csr",
    "is_narrow_dtype",
    "look_up_colors",
    "mark_colors",
    "normalize_rows",
    "sort_spatially",
    "sum_duplicate_weights",
]
