"""The fields of the form for one case: each input column's default, and its training range or levels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.messages.errors import InputError
from shortlist.model.model import Model
from shortlist.terms.base import parse_finite_floats, parse_unique_strings
from shortlist.terms.category_levels import (
    DEFAULT_MIN_LEVEL_ROWS,
    MISSING_LEVEL,
    POOLED_LEVEL,
    count_levels,
    format_level,
)
from shortlist.terms.contrasts import round_to_range
from shortlist.terms.linear import to_dense_columns
from shortlist.transforms import TransformSequence
from shortlist.transforms.one_hot import OneHotMerge

MAX_CASE_INPUTS = 60
# A source of a derived column with more frequent levels than this is entered as text.
MAX_SOURCE_LEVELS = 50


@dataclass(frozen=True)
class CaseInput:
    """One field of the form.

    Attributes:
        name: The column.
        column_type: "number", "date", "category" or "text".
        default: One of `levels` if there are any, or else a number, in days since 1970 for a date. None is missing.
        levels: The values to choose from. Empty if the value is typed.
        value_range: The (min, max) of the training values, if they are known.
        unit: The unit in which the training file wrote the column.
    """

    name: str
    column_type: str
    default: float | str | None = None
    levels: tuple[str, ...] = ()
    value_range: tuple[float, float] | None = None
    unit: str = ""

    @property
    def label(self) -> str:
        """The name, with any unit."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def parse_value(self, value: float | str | None) -> float | str | None:
        """Return `value`, which has the form of `default`, with a level of a numeric or date column as its number."""
        if not isinstance(value, str) or self.column_type not in ("number", "date"):
            return value
        if self.column_type == "number":
            return float(value)
        return float(to_dense_columns(pd.DataFrame({"date": [pd.Timestamp(value)]}), ["date"])[0, 0])


def skip_one_hot_merges(model: Model) -> Model:
    """Return `model` with each merged one-hot variable as an input, so that a form has one list, not its indicators."""
    steps = tuple(step for step in model.transforms.steps if not isinstance(step, OneHotMerge))
    return replace(model, transforms=TransformSequence(steps))


def list_input_types(model: Model) -> dict[str, str]:
    """Return the type of each field of the form for `model`, by column name."""
    source_types = skip_one_hot_merges(model).transforms.get_source_types(model.column_types)
    return {name: column_type or "text" for name, column_type in source_types.items()}


def check_input_count(model: Model) -> None:
    """Raise `InputError` if the form for `model` would have more than `MAX_CASE_INPUTS` fields."""
    input_count = len(list_input_types(model))
    if input_count > MAX_CASE_INPUTS:
        raise InputError(
            f"The model needs {input_count:,} values for each case, and a form has at most {MAX_CASE_INPUTS}. "
            "Score a file instead, or choose a shorter list.",
            code="too_many_case_inputs",
        )


def summarize_inputs(model: Model, design: Design) -> dict[str, Any] | None:
    """Return the `inputs` entry of model.json, from the rows of `design`, or None if `model` has too many inputs.

    The columns are in the table's order. No level with fewer than `DEFAULT_MIN_LEVEL_ROWS` rows is stored.
    """
    input_types = list_input_types(model)
    if len(input_types) > MAX_CASE_INPUTS:
        return None
    rows_design = design.sample or design
    # A transform may consume a column, or overwrite it. Only a merged one-hot variable is not in the source.
    source_frame = rows_design.source_frame
    columns = {name: source_frame[name] for name in source_frame.columns.intersection(list(input_types))}
    columns |= {name: rows_design.frame[name] for name in input_types if name not in columns}
    frame = mask_missing_codes(
        pd.DataFrame(columns, source_frame.index).iloc[rows_design.row_indices], model.missing_in
    )
    known_levels = _get_model_levels(model)
    summaries: dict[str, Any] = {}
    for name in columns:
        if input_types[name] == "text" or name in known_levels:
            summaries[name] = {}
        elif input_types[name] == "category":
            summaries[name] = _summarize_levels(frame[name])
        else:
            summaries[name] = _summarize_numbers(frame, name)
    derived_names = [name for name, kind in model.column_types.items() if kind == "number" and name not in input_types]
    derived_frame = rows_design.get_training_columns(derived_names)
    derived_ranges = {name: [column.min(), column.max()] for name, column in derived_frame.items() if column.count()}
    return {"rows": len(design.row_indices), "columns": summaries, "derived_ranges": derived_ranges}


def _summarize_levels(column: pd.Series) -> dict[str, Any]:
    """Return the frequent `levels` of `column`, in decreasing order of frequency, or {} if there are too many."""
    counts = pd.Series(count_levels(column)).drop(MISSING_LEVEL, errors="ignore")
    levels = counts[counts >= DEFAULT_MIN_LEVEL_ROWS].sort_values(ascending=False, kind="stable").index.tolist()
    return {"levels": levels} if len(levels) <= MAX_SOURCE_LEVELS else {}


def _summarize_numbers(frame: pd.DataFrame, name: str) -> dict[str, Any]:
    """Return the `range` and the rounded median, `typical`, of the numeric or date column `name` of `frame`.

    An indicator has the `levels` 0 and 1 instead, the more frequent first.
    """
    values = to_dense_columns(frame, [name])[0]
    values = values[np.isfinite(values)]
    if not len(values):
        return {}
    low, lower_quartile, median, upper_quartile, high = np.quantile(values, np.linspace(0, 1, 5), method="nearest")
    if (low, high) == (0, 1) and np.isin(values, (0, 1)).all():
        return {"levels": [format_level(median), format_level(1 - median)]}
    typical = (
        np.floor(median) if frame[name].dtype.kind == "M" else round_to_range(median, upper_quartile - lower_quartile)
    )
    return {"typical": float(np.clip(typical, low, high)), "range": [float(low), float(high)]}


def _get_model_levels(model: Model) -> dict[str, tuple[str, ...]]:
    """Return the levels of each categorical term of `model`, and of any strata, by column name."""
    levels = {term.name: term.levels for term in model.encoding.categorical_terms}
    if "strata" in model.roles and model.baseline_hazard is not None:
        levels[model.roles["strata"]] = tuple(model.family.parameters["stratum_levels"])
    return levels


def build_case_inputs(model: Model, summaries: Mapping[str, Any]) -> tuple[CaseInput, ...]:
    """Return the fields of the form for `model`.

    `summaries` is the `columns` entry of `summarize_inputs`. It is empty for a file of an earlier release, whose
    defaults are then the training means.

    Raises:
        TypeError, ValueError: If `summaries` is malformed.
    """
    input_types = list_input_types(model)
    names = [name for name in dict.fromkeys([*summaries, *input_types]) if name in input_types]
    return tuple(_build_input(model, name, input_types[name], summaries.get(name, {})) for name in names)


def _build_input(model: Model, name: str, column_type: str, summary: Mapping[str, Any]) -> CaseInput:
    """Return the field for the column `name` of `model`, which has `column_type` and the stored `summary`."""
    field = CaseInput(name, column_type, unit=(model.units or {}).get(name, ""))
    means = dict(zip(model.encoding.column_names, model.means.tolist(), strict=True))
    if levels := _get_model_levels(model).get(name) or parse_unique_strings(summary.get("levels", [])):
        # The mean of an indicator is its level's frequency. Only the first of two levels has no indicator.
        fractions = [means.get(f"{name}={level}", 0.0) for level in levels]
        fractions[0] = 1 - sum(fractions[1:])
        fraction_by_level = dict(zip(levels, fractions, strict=True))
        levels = tuple(level for level in levels if level != MISSING_LEVEL)
        if column_type in ("number", "date"):
            levels = tuple(level for level in levels if level != POOLED_LEVEL)
            parse_finite_floats([field.parse_value(level) for level in levels])  # rejects a malformed file
        return replace(field, levels=levels, default=max(levels, key=fraction_by_level.__getitem__, default=None))
    if column_type not in ("number", "date"):
        return field

    # A normalized count has the name of its source, but another scale.
    is_overwritten = any(name in step.output_columns for step in model.transforms.steps)
    value_range = None if is_overwritten else model.encoding.inlier_ranges.get(name)
    if "range" in summary:
        default, low, high = parse_finite_floats([summary["typical"], *summary["range"]], 3)
        if name == model.roles.get("entry"):
            default = low
        inlier_low, inlier_high = value_range or (low, high)
        value_range = (max(low, inlier_low), min(high, inlier_high))
    elif name in means and not is_overwritten:
        default = round(means[name]) if column_type == "date" else float(f"{means[name]:.3g}")
    else:
        return replace(field, default=1.0 if name == model.exposure else None)
    return replace(field, default=default, value_range=value_range)
