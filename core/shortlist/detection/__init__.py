"""Heuristics that infer settings from a table: groups, time series, missing-value codes, and hints for the user."""
