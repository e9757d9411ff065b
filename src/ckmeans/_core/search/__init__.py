"""Searches among fixed centers, which are prepared once."""

from ckmeans._core.native import PreparedCenters, list_nearby_centers, scan_nearest_centers

__all__ = ["PreparedCenters", "list_nearby_centers", "scan_nearest_centers"]
