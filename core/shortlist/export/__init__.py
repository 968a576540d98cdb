"""Exported files: the list of them, their atomic write to an output directory, and predictions."""
