"""This module has no Python API: cimport it, as capi.pxd describes."""
