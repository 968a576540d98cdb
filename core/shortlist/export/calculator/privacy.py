"""Remove from a model what could identify a training row: the levels of key columns, and the event times."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from shortlist.model.case import CaseModel
from shortlist.model.case_inputs import CaseInput, list_input_types
from shortlist.model.model import Model
from shortlist.model.round_horizons import list_round_horizons, round_event_times
from shortlist.terms import FixedEffectTerm
from shortlist.utils.known_words import is_known_word

# With fewer rows for each level, the levels of a key or a fixed effect may be people rather than, say, centres.
MIN_ROWS_PER_KEY_LEVEL = 50
MIN_ROWS_PER_LEVEL = 2
# With more levels, a stratum may be a matched set or a person, and so is treated as a key.
MAX_NAMED_STRATA = 12


def list_identifying_columns(case_model: CaseModel) -> list[str]:
    """Return the columns of `case_model` whose levels may identify individuals."""
    model = case_model.model
    key_names = {*model.identifiers, *(term.name for term in model.encoding.get_terms(FixedEffectTerm))}

    def is_identifying(field: CaseInput) -> bool:
        if field.column_type != "category" or not field.levels:
            return False
        has_many_strata = field.name == model.roles.get("strata") and len(field.levels) > MAX_NAMED_STRATA
        is_key = field.name in key_names or has_many_strata or is_known_word("key_name", field.name)
        if not case_model.row_count:
            return is_key
        return case_model.row_count < len(field.levels) * (MIN_ROWS_PER_KEY_LEVEL if is_key else MIN_ROWS_PER_LEVEL)

    return [field.name for field in case_model.inputs if is_identifying(field)]


def remove_columns(case_model: CaseModel, names: list[str]) -> CaseModel:
    """Return `case_model` without the input columns `names`, whose terms then contribute their training average."""
    if not names:
        return case_model
    model = _remove_terms(case_model.model, names)
    input_types = list_input_types(model)
    inputs = tuple(field for field in case_model.inputs if field.name in input_types)
    return replace(case_model, model=model, inputs=inputs, refit=None, covariance=None)


def _remove_terms(model: Model, names: list[str]) -> Model:
    """Return `model` without any term or strata that depend on the input columns `names`."""

    def is_independent(column_types: Mapping[str, str | None]) -> bool:
        return model.transforms.get_source_types(column_types).keys().isdisjoint(names)

    encoding = model.encoding.select_variables(
        [
            name
            for name in model.encoding.variables
            if is_independent(model.encoding.get_single_variable_term(name).column_types)
        ]
    )
    indices = pd.Index(model.encoding.column_names).get_indexer(encoding.column_names)
    slopes = model.slopes[..., indices]
    means = model.means[indices]
    roles = {role: name for role, name in model.roles.items() if is_independent({name: None})}
    hazard = model.baseline_hazard
    if hazard is not None and "strata" not in roles:
        hazard = replace(hazard, by_stratum={})
    if hazard is not None and hazard.competing_slopes is not None:
        hazard = replace(hazard, competing_slopes=hazard.competing_slopes[indices])
    return replace(
        model,
        encoding=encoding,
        intercept=model.eta_at_means - slopes @ means,
        slopes=slopes,
        means=means,
        stds=None,
        roles=roles,
        baseline_hazard=hazard,
    )


def remove_event_times(case_model: CaseModel) -> tuple[CaseModel, list[float]]:
    """Return `case_model` with its event times rounded, and the horizons at which its risks are unchanged.

    Any entry time is then chosen from those horizons. The refit is unchanged, as it supplies one hazard for each.
    """
    model = case_model.model
    if model.baseline_hazard is None:
        return case_model, []
    horizons = list_round_horizons(model.baseline_hazard)
    entry_levels = tuple(f"{time:.12g}" for time in dict.fromkeys([0, *horizons]))
    inputs = tuple(
        CaseInput(field.name, "number", entry_levels[0], entry_levels)
        if field.name == model.roles.get("entry")
        else field
        for field in case_model.inputs
    )
    model = replace(model, baseline_hazard=round_event_times(model.baseline_hazard, list(map(float, entry_levels))))
    return replace(case_model, model=model, inputs=inputs), horizons
