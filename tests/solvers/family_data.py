"""Simulated data together with the family that models it."""

import numpy as np

from shortlist.families import FAMILIES
from simulate import simulate_arrays


def simulate_family_data(family_name, row_count, column_count, rho=0.0, has_ties=True):
    """Return the family, `x` and `y`. If `has_ties`, every second survival time is rounded up to a quarter."""
    x, y = simulate_arrays(row_count, column_count, family_name, rho=rho)
    if family_name == "cox" and has_ties:
        y[::2, 0] = np.ceil(4 * y[::2, 0]) / 4
    return FAMILIES[family_name].replace_parameters(classes=tuple("abcd")), x, y
