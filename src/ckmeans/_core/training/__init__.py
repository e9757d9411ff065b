"""Initialization, and the optimizers other than Lloyd's algorithm."""

from ckmeans._core.native import (
    MINIBATCH_MAX_CLUSTERS,
    MINIBATCH_MAX_FEATURES,
    HartiganState,
    MiniBatchState,
    SeedingState,
    apply_merges,
    compute_merged_labels,
    compute_prefix_sums,
    copy_means_to_centers,
    find_breakpoints,
    find_ward_merges,
    merge_rms_radii,
    restore_means,
    sample_coreset,
    split_labels_randomly,
    update_running_means,
)

__all__ = [
    "MINIBATCH_MAX_CLUSTERS",
    "MINIBATCH_MAX_FEATURES",
    "HartiganState",
    "MiniBatchState",
    "SeedingState",
    "apply_merges",
    "compute_merged_labels",
    "compute_prefix_sums",
    "copy_means_to_centers",
    "find_breakpoints",
    "find_ward_merges",
    "merge_rms_radii",
    "restore_means",
    "sample_coreset",
    "split_labels_randomly",
    "update_running_means",
]
