"""Optimal assignment under limits on the clusters' sizes."""

from ckmeans._core.native import TransportSolver

__all__ = ["TransportSolver"]
