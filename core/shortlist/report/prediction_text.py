"""Text that explains predictions, and how the scored rows were preprocessed."""

from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.model.model import Model, ScoredRows


def format_prediction_target(model: Model) -> str:
    """Return the outcome name of `model`, with its event if it has one, as in 'churn = yes'."""
    return model.outcome if model.event is None else f"{model.outcome} = {model.event}"


def describe_prediction_scale(model: Model, horizon: float | None) -> str:
    """State what the predictions of `model` are, at any survival `horizon`."""
    fit_name = "refit" if model.is_refit else "penalized fit"
    quantity = model.family.prediction_label if horizon is None else f"probability, by time {horizon:,.6g},"

    text = f"Each prediction is the {quantity} of '{format_prediction_target(model)}', from the {fit_name}."
    if model.family.is_relative and horizon is None:
        text += " A row with every predictor at its mean has 1."
    if horizon is not None:
        if "entry" in model.roles:
            text += f" It applies to a row that is still at risk at its '{model.roles['entry']}'."
        if model.family.parameters.get("competing_levels"):
            text += " It is the cumulative incidence, which allows for the competing events."
    return text


def describe_predictions(scored: ScoredRows, level: float | None = None, *, has_reasons: bool = False) -> list[str]:
    """State what the predictions in `scored` are, then how the input was handled.

    `level` is the nominal coverage of the prediction intervals, or None if there are no intervals. `has_reasons`
    is whether the rows have their top reasons.
    """
    model = scored.model
    text = describe_prediction_scale(model, scored.horizon)
    if scored.horizon is not None:
        text = " ".join([text, *scored.risk_notes])
    if level:
        text += f" The outcome should lie between low and high in {level:.0%} of rows."
    if has_reasons:
        text += f" A reason raises or lowers {_name_explained_quantity(model)}, compared with an average training row."
    return [text, *describe_input_handling(scored)]


def _name_explained_quantity(model: Model) -> str:
    """Return what the direction of a reason of `model` refers to."""
    if model.family.is_ordered:
        return "the probability of a higher level"
    if model.family.levels:
        return "the probability of the predicted class"
    return "the prediction" if model.baseline_hazard is None else "the hazard of the event"


def describe_input_handling(scored: ScoredRows) -> list[str]:
    """Return the reading notes of `scored`, and sentences on any missing values, extrapolation and unseen levels."""
    sentences = list(scored.notes)
    if missing_numbers := scored.missing_numbers:
        values = pluralize(sum(missing_numbers.values()), "missing number")
        sentences.append(f"{values} filled with the training mean, in {format_quoted_list(list(missing_numbers))}.")
    if scored.beyond:
        values = pluralize(sum(scored.beyond.values()), "number")
        sentences.append(
            f"{values} beyond the training range, in {format_quoted_list(list(scored.beyond))}. There a spline is "
            "constant and a linear term extrapolates, unless the value is extreme enough to be winsorized."
        )
    return sentences + scored.category_notes
