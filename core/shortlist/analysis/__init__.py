"""The `Analysis` and its registry of checks, the per-variable summary, and descriptive tables."""
