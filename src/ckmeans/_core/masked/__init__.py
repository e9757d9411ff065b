"""Costs, sums and modes of rows with missing cells or categories."""

from ckmeans._core.native import MaskedCenters, compute_masked_totals, find_empty_rows, update_modes

__all__ = ["MaskedCenters", "compute_masked_totals", "find_empty_rows", "update_modes"]
