"""Held-out accuracy: nested cross-validation, external validation, metrics and model comparisons."""
