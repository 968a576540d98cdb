"""The per-variable summary: an effect from one model, beside a verdict that allows for selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shortlist.families import Family
from shortlist.inference.evidence import Evidence
from shortlist.inference.notes import InferenceNote, InferenceNoteKind, Verdict
from shortlist.inference.partial_effects import PartialEffects
from shortlist.inference.refit import rank_selected_variables
from shortlist.inference.refit_effects import ContrastEstimates
from shortlist.inference.refit_table import is_interval_too_wide
from shortlist.inference.verdicts import VariableResult
from shortlist.selection.constraints import get_constraint_signs
from shortlist.selection.fitted import FittedSelection
from shortlist.sensitivity.stability import INTERCHANGEABLE, SOLID, WANDERING, StabilityResult
from shortlist.terms import MonotoneSplineTerm
from shortlist.terms.contrasts import Contrast


class EffectModel(StrEnum):
    """The fit that an effect comes from. The values are documented, and are written to exported files."""

    REFIT = "refit"
    ALL_CANDIDATES = "all candidates"


class EffectCaveat(Enum):
    """A condition that affects how a variable's effect is read."""

    OPPOSITE_SIGN = auto()  # the refit and the all-candidates fit disagree on the sign of a reported contrast
    SEPARATED = auto()  # an interval is withheld, and the refit has separation
    INTERVAL_TOO_WIDE = auto()  # an interval is withheld for any other reason
    ALIASED = auto()  # the refit omits the variable


ESTIMATE_COLUMNS = ["estimate", "ci_low", "ci_high"]
ALL_CANDIDATES_COLUMNS = [f"all_candidates_{name}" for name in ESTIMATE_COLUMNS]
REFIT_COLUMNS = [f"refit_{name}" for name in ESTIMATE_COLUMNS]
Q_VALUE_COLUMNS = ["q_value", "q_univariable"]
# The indices of `ESTIMATE_COLUMNS` in the columns of `VariableResult.estimates`.
_ESTIMATE_INDICES = [0, 3, 4]
_SUMMARY_DTYPES = {
    "selected": bool,
    "forced": bool,
    "kind": "str",
    "shape": "str",
    "model": "str",
    "contrast": "str",
    **dict.fromkeys([*ESTIMATE_COLUMNS, "p_adjusted", *Q_VALUE_COLUMNS, "frequency"], float),
    "verdict": object,
    "group": object,
    "note": object,
    "caveats": object,
}
_LEVEL_COLUMNS = ["variable", "contrast", "value", "against", "rows", *ESTIMATE_COLUMNS, "passes"]
_CONTRAST_DTYPES = {
    **dict.fromkeys(["variable", "contrast", "value", "against"], "str"),
    **dict.fromkeys(["rows", *ESTIMATE_COLUMNS, *REFIT_COLUMNS, *ALL_CANDIDATES_COLUMNS], float),
    **dict.fromkeys(["passes", "is_primary", "is_compared", "has_opposite_sign"], bool),
}
_NO_ESTIMATE = (np.nan, np.nan, np.nan)
_UNTESTED_RESULT = VariableResult(np.nan, Verdict.NOT_TESTED, None, [], np.empty((0, 5)))
_NOTE_KIND_BY_STABILITY_VERDICT = {
    WANDERING: InferenceNoteKind.NONSTATIONARY,
    INTERCHANGEABLE: InferenceNoteKind.INTERCHANGEABLE,
}


@dataclass(frozen=True, eq=False)
class VariableSummary:
    """The output of `summarize_variables`. Each estimate is on the link scale, for the whole of its contrast.

    Attributes:
        table: One row per variable. `group` names the collinear variables with which it was tested jointly.
        interactions: The columns of `table`, with one row per interaction.
        contrasts: One row per contrast of each variable and interaction. It has the reported estimate, and the
            estimates of both fits. `is_primary` marks the contrasts of the effect table, and `passes` those whose
            simultaneous interval in the all-candidates fit excludes zero. `is_compared` marks those on which the fits
            are compared.
        joint_tests: The `members`, `p_adjusted` and `verdict` of each collinear group that passes only jointly.
        variable_groups: `Evidence.variable_groups`.
        notes: The notes of the evidence that apply to the whole model.
        passing_verdict: The verdict that the test method gives to a significant variable.
    """

    table: pd.DataFrame
    interactions: pd.DataFrame
    contrasts: pd.DataFrame
    joint_tests: pd.DataFrame
    variable_groups: pd.DataFrame
    notes: tuple[InferenceNote, ...]
    passing_verdict: Verdict

    @property
    def levels(self) -> pd.DataFrame:
        """One row per contrast of each variable or interaction that is categorical or has several contrasts."""
        names = self.contrasts["variable"]
        is_categorical = names.isin(self.table.index[self.table["kind"] == "category"])
        return self.contrasts.loc[names.duplicated(keep=False) | is_categorical, _LEVEL_COLUMNS].reset_index(drop=True)


class _VariableEffect(NamedTuple):
    """One variable's summary `fields` on its effect, and a record of `_CONTRAST_DTYPES` for each contrast."""

    fields: dict[str, Any]
    contrast_records: list[dict[str, Any]]


def summarize_variables(
    selection: FittedSelection,
    evidence: Evidence,
    effects: PartialEffects,
    stability: StabilityResult | None,
    q_values: pd.DataFrame | None = None,
) -> VariableSummary:
    """Summarize the variables of `selection`, and any others that are significant in `evidence`.

    The refit's contrasts come from `effects`. `stability` and `q_values`, a frame of `Q_VALUE_COLUMNS` by variable,
    are used if they are given.
    """
    design = selection.design
    encoding = design.encoding
    selected_names = [encoding.variables[index] for index in rank_selected_variables(selection)]
    selected_set = set(selected_names)
    names = selected_names + _list_significant_variables(evidence, encoding.index_by_variable.keys() - selected_set)
    stability_table = stability.table if stability is not None and stability.subsample_count else None

    records = []
    contrast_records = []
    for name in names:
        variable = encoding.index_by_variable[name]
        is_forced = design.blocks.forced[variable]
        variable_result, group = evidence.variable_results.get(name, (_UNTESTED_RESULT, ()))
        record: dict[str, Any] = {
            "selected": name in selected_set,
            "forced": is_forced,
            "group": group,
            "kind": encoding.variable_kinds[variable],
            "shape": encoding.term_by_variable[name].shape_label,
            "p_adjusted": variable_result.p_adjusted,
        }
        effect = _summarize_effect(selection, name, effects, evidence.conditional_results.get(name, _UNTESTED_RESULT))
        record["verdict"], record["note"] = _resolve_verdict(name, variable_result, evidence, stability_table)
        if stability_table is not None and not is_forced:
            record["frequency"] = stability_table.at[name, "frequency"]
        records.append(record | effect.fields)
        contrast_records += effect.contrast_records

    index = pd.Index(names, name="variable", dtype="str")
    table = pd.DataFrame(records, index, list(_SUMMARY_DTYPES), dtype=object).astype(_SUMMARY_DTYPES)
    if q_values is not None:
        table[Q_VALUE_COLUMNS] = q_values[Q_VALUE_COLUMNS].reindex(index)
    is_interaction = np.array([bool(encoding.term_by_variable[name].parents) for name in names], bool)
    return VariableSummary(
        table=table[~is_interaction],
        interactions=table[is_interaction],
        contrasts=pd.DataFrame(contrast_records, columns=list(_CONTRAST_DTYPES)).astype(_CONTRAST_DTYPES),
        joint_tests=_select_joint_tests(evidence, table),
        variable_groups=evidence.variable_groups,
        notes=evidence.notes,
        passing_verdict=evidence.passing_verdict,
    )


def _list_significant_variables(evidence: Evidence, candidates: set[str]) -> list[str]:
    """Return the `candidates` that are significant in `evidence`, ordered by adjusted p-value and then by name."""
    p_values = {
        name: variable_result.p_adjusted
        for name, (variable_result, _) in evidence.variable_results.items()
        if name in candidates and variable_result.verdict.is_significant
    }
    return sorted(p_values, key=lambda name: (p_values[name], name))


def _select_joint_tests(evidence: Evidence, table: pd.DataFrame) -> pd.DataFrame:
    """Return the collinear groups of `evidence` with a member that the summary `table` confirms only as a group."""
    grouped_names = set(table.index[table["verdict"] == Verdict.CONFIRMED_AS_GROUP])
    clusters = evidence.clusters[["members", "p_adjusted"]]
    gives_verdict = np.array([not grouped_names.isdisjoint(members) for members in clusters["members"]], bool)
    return clusters[gives_verdict].assign(verdict=Verdict.CONFIRMED_AS_GROUP)


def _resolve_verdict(
    name: str, variable_result: VariableResult, evidence: Evidence, stability_table: pd.DataFrame | None
) -> tuple[Verdict, InferenceNote | None]:
    """Return the summary's verdict and note for variable `name`, starting from those of `variable_result`.

    If there is a `stability_table`, it classifies a tested, non-significant variable as predictive or
    possibly chance. The note of an aliased variable lists its aliases from `evidence`.
    """
    verdict = variable_result.verdict
    note = variable_result.note
    if stability_table is not None and not verdict.is_significant and not np.isnan(variable_result.p_adjusted):
        stability_verdict = stability_table.at[name, "verdict"]
        if note is None and stability_verdict in _NOTE_KIND_BY_STABILITY_VERDICT:
            proxies = stability_table.at[name, "stand_ins"]
            note = InferenceNote(_NOTE_KIND_BY_STABILITY_VERDICT[stability_verdict], proxies)
        is_stable = stability_verdict in (SOLID, INTERCHANGEABLE)
        return (Verdict.HELPS_TO_PREDICT if is_stable else Verdict.MAY_BE_CHANCE), note
    if verdict == Verdict.ALIASED:
        return Verdict.NOT_TESTED, InferenceNote(InferenceNoteKind.ALIASED, evidence.table.at[name, "aliases"])
    if verdict == Verdict.NOT_SUPPORTED:
        return Verdict.NOT_CONFIRMED, note
    return verdict, note


def _summarize_effect(
    selection: FittedSelection, name: str, effects: PartialEffects, tested: VariableResult
) -> _VariableEffect:
    """Report the effect of variable `name` of `selection`, from the refit in `effects` or from `tested`.

    `tested` is its result in the all-candidates fit. That fit is used if the refit lacks the variable, or if the
    variable is forced, was tested, and satisfies any monotone constraint there.
    """
    design = selection.design
    refitted = effects.contrasts.get(name)
    all_candidates = ContrastEstimates(tested.contrasts, tested.estimates[:, _ESTIMATE_INDICES])
    is_forced = design.blocks.forced[design.encoding.index_by_variable[name]]
    prefers_all_candidates = is_forced and np.isfinite(all_candidates.estimates[:, 0]).any()
    if refitted is None or (prefers_all_candidates and _satisfies_constraint(selection, name, all_candidates)):
        model, reported = EffectModel.ALL_CANDIDATES, all_candidates
    else:
        model, reported = EffectModel.REFIT, refitted

    family = selection.family
    refit_by_label = _index_estimates(refitted, family) if refitted else {}
    all_candidates_by_label = _index_estimates(all_candidates, family)
    reported_by_label = refit_by_label if model is EffectModel.REFIT else all_candidates_by_label
    passing_labels = {
        contrast.label for contrast, passes in zip(tested.contrasts, tested.excludes_zero, strict=True) if passes
    }
    records = []
    for contrast in reported.contrasts:
        refit_values = refit_by_label.get(contrast.label, _NO_ESTIMATE)
        all_candidates_values = all_candidates_by_label.get(contrast.label, _NO_ESTIMATE)
        record = {
            "variable": name,
            "contrast": contrast.label,
            "value": contrast.value,
            "against": contrast.reference,
            "rows": np.round(contrast.row_fraction * design.source.row_count),
            "passes": contrast.label in passing_labels,
            "is_primary": _is_primary(contrast, family),
        }
        record |= zip(ESTIMATE_COLUMNS, reported_by_label[contrast.label], strict=True)
        record |= zip(REFIT_COLUMNS, refit_values, strict=True)
        record |= zip(ALL_CANDIDATES_COLUMNS, all_candidates_values, strict=True)
        records.append(record)

    _mark_compared_contrasts(records)
    headline = _choose_headline(records, is_interaction=bool(design.encoding.term_by_variable[name].parents))
    caveats = _list_caveats(records, headline, model, effects.is_separated)
    fields = {field: headline.get(field, np.nan) for field in ESTIMATE_COLUMNS}
    fields |= {"model": model.value, "contrast": headline.get("contrast", ""), "caveats": caveats}
    return _VariableEffect(fields, records)


def _satisfies_constraint(selection: FittedSelection, name: str, unconstrained: ContrastEstimates) -> bool:
    """Return whether the `unconstrained` effect of variable `name` is sure to meet any constraint in `selection`."""
    sign = get_constraint_signs(selection.settings).get(name)
    is_spline = isinstance(selection.design.encoding.term_by_variable[name], MonotoneSplineTerm)
    return sign is None or (not is_spline and sign * unconstrained.estimates[0, 0] >= 0)


def _index_estimates(estimated: ContrastEstimates, family: Family) -> dict[str, tuple[float, float, float]]:
    """Return each row of `estimated` by its contrast's label, without any interval that is too wide for `family`."""
    estimates = estimated.estimates.copy()
    if family.ratio_name:
        estimates[is_interval_too_wide(estimates[:, 2] - estimates[:, 1]), 1:] = np.nan
    return {contrast.label: tuple(row) for contrast, row in zip(estimated.contrasts, estimates.tolist(), strict=True)}


def _is_primary(contrast: Contrast, family: Family) -> bool:
    """Return whether the effect table shows `contrast`. For `family`, each class is set against the first."""
    return not contrast.is_secondary and (not contrast.classes or contrast.classes[1] == family.levels[0])


def _mark_compared_contrasts(records: Sequence[dict[str, Any]]) -> None:
    """Set `is_compared` and `has_opposite_sign` in each of one variable's contrast `records`.

    The two fits are compared on the primary contrasts that both estimate. The sides of a turning point belong to the
    refit alone, so such a spline is compared on its other contrasts.
    """
    shared = [record for record in records if np.isfinite(record["refit_estimate"] * record["all_candidates_estimate"])]
    for record in records:
        record |= {"is_compared": False, "has_opposite_sign": False}
    for record in [record for record in shared if record["is_primary"]] or shared:
        is_opposite = record["refit_estimate"] * record["all_candidates_estimate"] < 0
        record |= {"is_compared": True, "has_opposite_sign": is_opposite}


def _choose_headline(records: Sequence[dict[str, Any]], is_interaction: bool) -> dict[str, Any]:
    """Return the contrast among `records` that the variable's summary row has, or {} if none has an estimate.

    It is the first primary contrast, or that of the most frequent level. If `is_interaction`, it is the first of all.
    """
    eligible = [
        record for record in records if (record["is_primary"] or is_interaction) and not np.isnan(record["estimate"])
    ]
    return max(eligible, key=lambda record: np.nan_to_num(record["rows"], nan=np.inf), default={})


def _list_caveats(
    records: Sequence[dict[str, Any]], headline: dict[str, Any], model: EffectModel, is_separated: bool
) -> tuple[EffectCaveat, ...]:
    """Return the caveats on one variable's contrast `records`, which come from `model`.

    Opposite signs count for the `headline` contrast, and for any other whose refit interval excludes zero: among many
    levels, some with no effect differ in sign by chance. `is_separated` is whether the refit has separation.
    """
    estimated = [record for record in records if record["is_primary"] and not np.isnan(record["estimate"])]
    caveats = []
    opposite = [record for record in records if record["has_opposite_sign"]]
    if any(record is headline or record["refit_ci_low"] * record["refit_ci_high"] > 0 for record in opposite):
        caveats.append(EffectCaveat.OPPOSITE_SIGN)
    if any(np.isnan(record["ci_low"]) for record in estimated):
        caveats.append(EffectCaveat.SEPARATED if is_separated else EffectCaveat.INTERVAL_TOO_WIDE)
    if model is EffectModel.REFIT and not estimated:
        caveats.append(EffectCaveat.ALIASED)
    return tuple(caveats)
