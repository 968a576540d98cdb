"""The labels and sentences for one case, which the app and calculator.html share."""

import numpy as np
import pandas as pd

from shortlist.inference.refit_coefficients import CONFIDENCE_LEVEL
from shortlist.model.case import CaseModel, CasePrediction
from shortlist.model.case_inputs import CaseInput
from shortlist.model.model import Model
from shortlist.report.number_formats import format_number, format_with_standard_error
from shortlist.report.prediction_text import format_prediction_target
from shortlist.report.validation_details import format_inline_label
from shortlist.terms.contrasts import format_axis_value, is_year_range

# The variables beyond this many are one step of the waterfall.
MAX_WATERFALL_STEPS = 12
AVERAGE_CASE_LABEL = "Average case"
THIS_CASE_LABEL = "This case"
CONFIDENCE_INTERVAL_LABEL = f"{CONFIDENCE_LEVEL:.0%} confidence interval"
CONFIDENCE_INTERVAL_NOTE = (
    "The confidence interval is that of the unpenalized refit. It treats the variables as chosen in advance, so it is "
    "somewhat too narrow. It does not allow for the uncertainty of a value that is missing here."
)
WATERFALL_CAPTION = (
    "From a case with every variable at its training average, each bar adds one variable, the strongest first. A bar's "
    "length can depend on those above it. These are associations, not the effects of changing a value."
)


def is_probability(model: Model, horizon: float | None) -> bool:
    """Return whether the predictions of `model` at `horizon` are from 0 to 1, and so are shown as percentages."""
    family = model.family
    return horizon is not None or bool(family.levels) or "calibration" in family.diagnostic_plots


def format_prediction(value: float, as_percent: bool) -> str:
    """Format the prediction `value`. If `as_percent`, it is a probability, which is never rounded to 0% or 100%."""
    if not as_percent:
        return format_number(value)
    if not 0.001 <= value <= 0.999:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.1%}"


def format_prediction_label(model: Model, horizon: float | None) -> str:
    """Return what `model` predicts at `horizon`, such as "Probability of churn = yes"."""
    target = format_prediction_target(model)
    if model.family.levels:
        return f"Most probable {target}"
    if horizon is None:
        return f"{model.family.prediction_label.capitalize()} of {target}"
    quantity = "Cumulative incidence" if model.family.parameters.get("competing_levels") else "Probability"
    time_name = f"{model.roles['duration']} =" if "duration" in model.roles else "time"
    return f"{quantity} of {target} by {time_name} {horizon:,.6g}"


def format_waterfall_title(model: Model, horizon: float | None, class_index: int | None) -> str:
    """Return the quantity on the waterfall's axis, for `model` at `horizon` and any `Waterfall.class_index`."""
    if class_index is None:
        return format_prediction_label(model, horizon)
    levels = model.family.levels
    suffix = " or higher" if model.family.is_ordered and class_index < len(levels) - 1 else ""
    return f"Probability of {model.outcome} = {levels[class_index]}{suffix}"


def format_prediction_interval_label(coverage: float) -> str:
    return f"{coverage:.0%} prediction interval"


def format_training_range(field: CaseInput) -> str:
    """Return the training range of `field` as "low to high", or "" if it is unknown."""
    if field.value_range is None:
        return ""
    is_date = field.column_type == "date"
    bounds = field.value_range if is_date else [float(f"{bound:.6g}") for bound in field.value_range]
    return " to ".join(format_axis_value(bound, is_date, is_year_range(np.array(bounds))) for bound in bounds)


def format_range_warning(field: CaseInput) -> str:
    """Return the warning for a value outside the training range of `field`."""
    training_range = format_training_range(field)
    return f"'{field.name}' is outside its training range, {training_range}, so the prediction may be unreliable."


def describe_case_model(case_model: CaseModel) -> list[str]:
    """Return sentences on the training rows of `case_model`, its validated accuracy and any row filter."""
    model = case_model.model
    rows = f" on {case_model.row_count:,} rows" if case_model.row_count else ""
    model_name = model.family.model_name
    sentences = [f"{model_name[0].upper()}{model_name[1:]} of '{format_prediction_target(model)}', fitted{rows}."]
    metric_name = model.family.metric_names[0]
    metrics = case_model.metrics or {}
    if pd.notna(metrics.get(metric_name)):
        value = format_with_standard_error(metrics[metric_name], metrics.get(f"{metric_name}_se", np.nan))
        scale = "" if model.smearing is None else " on the log scale"
        sentences.append(
            f"In nested cross-validation, {format_inline_label(metric_name)}{scale} is {value} (± standard error). "
            "Accuracy may be lower in another population."
        )
    else:
        sentences.append("Its accuracy was not validated: nested cross-validation was not run before it was saved.")
    if "entry" in model.roles:
        sentences.append(f"A risk applies to a case that is still free of the event at its '{model.roles['entry']}'.")
    if model.row_filter is not None:
        sentences.append(f"It applies only to cases with {model.row_filter.expression.text}.")
    return sentences


def build_waterfall_rows(prediction: CasePrediction) -> pd.DataFrame:
    """Return the `name`, `start` and `end` of each step of the waterfall of `prediction`, with the two totals."""
    variables, predictions, _ = prediction.waterfall
    frame = prediction.scored.table.frame
    names = [f"{name} = {_format_case_value(frame[name])}" if name in frame else name for name in variables]
    if len(names) > MAX_WATERFALL_STEPS:
        shown_count = MAX_WATERFALL_STEPS - 1
        names[shown_count:] = [f"{len(names) - shown_count} other variables"]
        predictions = np.append(predictions[: shown_count + 1], predictions[-1])
    return pd.DataFrame(
        {
            "name": [AVERAGE_CASE_LABEL, *names, THIS_CASE_LABEL],
            "start": np.append(predictions[0], predictions),
            "end": np.append(predictions, predictions[-1]),
        }
    )


def _format_case_value(column: pd.Series) -> str:
    """Format the only value of `column`."""
    value = column.iloc[0]
    if pd.isna(value):
        return "missing"
    return f"{value:z.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
