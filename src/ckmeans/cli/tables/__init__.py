"""Readers and writers for the supported table formats."""
