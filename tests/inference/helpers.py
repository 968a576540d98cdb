"""Selections and tests with the fast settings that the inference tests share."""

import numpy as np

import shortlist
from shortlist.inference.evidence import weigh_evidence
from simulate import TEXTBOOK_SETTINGS

SIGNAL_VARIABLES = ["x0", "x1", "x2", "x3", "x4"]


def compute_expected_se(fit):
    """Return the larger of the classical and the rescaled HC3 standard errors of a statsmodels least-squares `fit`."""
    return np.maximum(fit.bse, fit.HC3_se * np.sqrt(fit.df_resid / fit.nobs))


def run_selection(frame, **settings):
    """Select predictors of `frame["y"]` with the textbook Lasso and 3-fold cross-validation."""
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1, "folds": 3} | settings)


def compute_evidence(frame, **settings):
    """Return the evidence on the variables that `run_selection` selects from `frame`."""
    return weigh_evidence(run_selection(frame, **settings))


def compute_full_evidence(frame, **settings):
    """Return the evidence on every candidate variable in `frame`."""
    return weigh_evidence(run_selection(frame, **settings), everything=True)
