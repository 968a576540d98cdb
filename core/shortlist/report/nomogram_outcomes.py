"""What a nomogram's total points predict, for its outcome axes and for its table of totals."""

from dataclasses import dataclass

import numpy as np

from shortlist.analysis.nomogram import Nomogram
from shortlist.families.cox import Cox
from shortlist.families.glm import LogitLinkFamily
from shortlist.model.absolute_risk import RiskInputs
from shortlist.model.model import Model
from shortlist.report.prediction_text import format_prediction_target
from shortlist.selection.fitted import FittedSelection
from shortlist.utils.arrays import FloatArray
from shortlist.validation.horizons import choose_horizons

MAX_NOMOGRAM_STRATA = 4


@dataclass(frozen=True, eq=False)
class OutcomeScale:
    """The `predictions` at increasing totals, which never decrease, with a `label` and any stratum as `condition`."""

    label: str
    predictions: FloatArray
    is_probability: bool
    condition: str = ""


def format_prediction_label(model: Model) -> str:
    """Return a label for what `model` predicts, such as "Probability of 'churn = yes'"."""
    return f"{model.family.prediction_label.capitalize()} of '{format_prediction_target(model)}'"


def explain_missing_risks(model: Model) -> str | None:
    """Return why total points do not determine an absolute risk under `model`, or None if they do or it has none."""
    family = model.family
    if not isinstance(family, Cox):
        return None
    if family.competing_levels:
        cause = "with competing events it also depends on a second score, for the competing hazard"
    elif "entry" in model.roles:
        cause = f"it also depends on the entry time '{model.roles['entry']}'"
    elif len(family.stratum_levels) > MAX_NOMOGRAM_STRATA:
        cause = f"each of the {len(family.stratum_levels):,} strata of '{model.roles['strata']}' has its own"
    else:
        return None
    return f"No absolute risk is given, because {cause}. Score rows with the model for that."


def list_risk_horizons(selection: FittedSelection, model: Model) -> tuple[float, ...]:
    """Return the horizons at which the score of `model`, which `selection` fitted, and its stratum give a risk."""
    if model.baseline_hazard is None or explain_missing_risks(model):
        return ()
    horizons = selection.settings.horizons or choose_horizons(selection.design.problem.y)
    return tuple(horizon for horizon in horizons if horizon <= model.baseline_hazard.max_time)


def compute_outcome_scales(nomogram: Nomogram, totals: FloatArray, horizons: tuple[float, ...]) -> list[OutcomeScale]:
    """Return the predictions of `nomogram` at `totals`: by stratum and each of `horizons`, by cut point, or one."""
    model = nomogram.model
    family = model.family
    eta = nomogram.compute_linear_predictor(totals)
    if horizons and isinstance(family, Cox):
        conditions = [f"{model.roles['strata']} = {level}" for level in family.stratum_levels] or [""]
        return [
            OutcomeScale(
                f"Risk by time {horizon:,.6g}",
                model.to_outcome_scale(eta, horizon, RiskInputs(stratum=code)),
                is_probability=True,
                condition=condition,
            )
            for horizon in horizons
            for code, condition in enumerate(conditions)
        ]
    predictions = model.to_outcome_scale(eta)
    if family.is_ordered:
        upper_tails = np.cumsum(predictions[:, ::-1], axis=1)[:, ::-1]
        return [
            OutcomeScale(f"Probability of '{level}' or higher", upper_tails[:, index], is_probability=True)
            for index, level in enumerate(family.levels)
            if index
        ]
    label = format_prediction_label(model) + (f" per unit of '{model.exposure}'" if model.exposure else "")
    return [OutcomeScale(label, predictions, isinstance(family, LogitLinkFamily))]
