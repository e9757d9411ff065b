"""Heuristics that infer what a file does not declare: its header, number formats and features."""
