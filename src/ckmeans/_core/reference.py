"""The reference loops over whole arrays, which the tests compare the fast paths with."""

from ckmeans._core.native import assign_clusters, update_centroids

__all__ = ["assign_clusters", "update_centroids"]
