"""Lloyd's algorithm: filters, assignment and center updates."""

from ckmeans._core.native import (
    MAX_CANCELLATION_RATIO,
    NEEDS_THREAD_POOL,
    CenterUpdater,
    NativeLloyd,
    accumulate_cluster_sums,
    assign_labels_strided,
    order_by_tiles,
    update_bound_margins,
)

__all__ = [
    "MAX_CANCELLATION_RATIO",
    "NEEDS_THREAD_POOL",
    "CenterUpdater",
    "NativeLloyd",
    "accumulate_cluster_sums",
    "assign_labels_strided",
    "order_by_tiles",
    "update_bound_margins",
]
