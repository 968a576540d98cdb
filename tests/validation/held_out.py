"""Held-out predictions that are built by hand, with no fit."""

import numpy as np

from shortlist.design.row_structure import RowStructure
from shortlist.families import FAMILIES
from shortlist.validation.metrics import HeldOutPredictions


def build_predictions(family, y, eta, *, weights=None, fold_id=None, groups=None, **fields):
    """Return the predictions `eta` of `y` for `family`, which may be a name, in 20 jackknife blocks."""
    family = FAMILIES[family] if isinstance(family, str) else family
    y = np.asarray(y, float)
    row_count = len(y)
    etas = {"": np.asarray(eta), "baseline_": np.full(row_count, y.mean() if family.is_quadratic else 0.0)}
    return HeldOutPredictions(
        family,
        y,
        np.ones(row_count) if weights is None else np.asarray(weights),
        etas,
        np.zeros(row_count, int) if fold_id is None else fold_id,
        np.arange(row_count) % 20,
        structure=RowStructure(row_count, groups=groups),
        **fields,
    )
