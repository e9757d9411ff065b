"""Whole fits on one thread without the GIL, for `capi` and for batches of small problems."""

from ckmeans._core.native import assign_problems, fit_problems

__all__ = ["assign_problems", "fit_problems"]
