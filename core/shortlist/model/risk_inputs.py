"""Read the entry times and strata of new rows, which a survival model needs for absolute risks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shortlist.design.survival_design import encode_strata, read_times
from shortlist.families import Family
from shortlist.families.cox import Cox
from shortlist.families.survival_outcome import NO_ENTRY
from shortlist.messages.phrases import pluralize
from shortlist.model.absolute_risk import RiskInputs
from shortlist.utils.arrays import FloatArray

_COLUMN_TYPE_BY_ROLE = {"entry": "number", "strata": "category"}


def get_risk_column_types(roles: Mapping[str, str]) -> dict[str, str]:
    """Return the type of the entry and stratum columns among `roles`, by column name."""
    return {roles[role]: column_type for role, column_type in _COLUMN_TYPE_BY_ROLE.items() if role in roles}


def read_risk_inputs(
    frame: pd.DataFrame, family: Family, roles: Mapping[str, str], competing_eta: FloatArray | float
) -> tuple[RiskInputs, tuple[str, ...]]:
    """Return the `RiskInputs` of `frame` with `competing_eta`, and sentences on its missing or unknown values.

    `family` and `roles` are those of the model.
    """
    inputs = RiskInputs(competing_eta=competing_eta)
    notes = []
    if isinstance(family, Cox) and "entry" in roles:
        entry = read_times(frame[roles["entry"]], "entry")
        inputs = inputs._replace(entry=np.nan_to_num(entry, nan=NO_ENTRY))
        if missing_count := int(np.isnan(entry).sum()):
            notes.append(f"{pluralize(missing_count, 'row')} with no '{roles['entry']}', scored from time 0.")
    if isinstance(family, Cox) and "strata" in roles:
        codes = encode_strata(frame[roles["strata"]], family.stratum_levels)
        inputs = inputs._replace(stratum=codes.astype(float))
        if unseen_count := int(np.sum(codes >= len(family.stratum_levels))):
            notes.append(
                f"{pluralize(unseen_count, 'row')} with a missing or unseen '{roles['strata']}', scored with the "
                "baseline hazard of all strata pooled."
            )
    return inputs, tuple(notes)
