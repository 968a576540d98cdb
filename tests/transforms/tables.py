"""Simulated columns for the tests of transforms."""

import numpy as np
import pandas as pd


def make_counts(rng, depths):
    """Return negative binomial counts of 60 genes, with one row for each of the relative `depths`."""
    means = np.outer(depths, rng.lognormal(5, 1, 60))
    return pd.DataFrame(rng.poisson(means * rng.gamma(20, 1 / 20, means.shape))).add_prefix("gene")


def make_option_lists(rng, row_count):
    """Return `row_count` semicolon-separated lists of one to three of five options."""
    options = ["Bus", "Bike", "Car", "Walk", "Tram"]
    return [";".join(rng.choice(options, rng.integers(1, 4), replace=False)) for _ in range(row_count)]
