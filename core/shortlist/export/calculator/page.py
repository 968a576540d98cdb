"""Render calculator.html: one file that holds no rows and makes no request."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from shortlist.export.calculator.payload import build_payload
from shortlist.export.calculator.privacy import list_identifying_columns, remove_columns, remove_event_times
from shortlist.messages.phrases import format_quoted_list
from shortlist.model.case import CaseModel
from shortlist.model.case_inputs import CaseInput, check_input_count, skip_one_hot_merges
from shortlist.model.formula import build_formula
from shortlist.model.model import Model
from shortlist.model.round_horizons import choose_default_horizon
from shortlist.report import case_text
from shortlist.report.prediction_text import format_prediction_target
from shortlist.terms.contrasts import format_axis_value


def check_calculator_support(model: Model) -> None:
    """Raise `InputError` if `model` has too many inputs for a calculator, or has no exact formula."""
    check_input_count(model)
    build_formula(skip_one_hot_merges(model))


def render_calculator(case_model: CaseModel) -> bytes:
    """Return calculator.html for `case_model`.

    Raises:
        UnsupportedFormulaError: If a part of the model has no exact formula.
    """
    sentences = case_text.describe_case_model(case_model)
    if omitted_names := list_identifying_columns(case_model):
        sentences.append(
            f"This file leaves out {format_quoted_list(omitted_names)}, whose values could identify individuals. "
            "It predicts for an average value, so it is less accurate than the full model."
        )
    hazard = case_model.model.baseline_hazard
    case_model, horizons = remove_event_times(remove_columns(case_model, omitted_names))
    script = _read_resource("formula.js") + _read_resource("calculator.js")

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.from_string(_read_resource("calculator.html.jinja")).render(
        case_model=case_model,
        target=format_prediction_target(case_model.model),
        sentences=sentences,
        horizons=horizons,
        default_horizon=None if hazard is None else choose_default_horizon(hazard),
        payload=build_payload(case_model, horizons),
        text=case_text,
        format_default=_format_default,
        stylesheet=Markup(_read_resource("calculator.css")),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


def _format_default(field: CaseInput) -> str:
    """Return the default of `field`, which has no levels, as the value of an HTML input."""
    if field.default is None:
        return ""
    number = float(field.default)
    return format_axis_value(number // 1, is_date=True) if field.column_type == "date" else f"{number:z.12g}"


def _read_resource(name: str) -> str:
    """Return the text of the file `name` in this package."""
    return (files("shortlist.export.calculator") / name).read_text(encoding="utf-8")
