"""Report sections for computing predictions manually: the model equation, and a nomogram as tables of points."""

from functools import partial

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import NOMOGRAM, Analysis
from shortlist.analysis.nomogram import Nomogram, NomogramAxis, is_within_nomogram_limit
from shortlist.model.model import Model
from shortlist.report.blocks import BulletList, ChartRow, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.equation import describe_conventions, format_coefficient, format_linear_predictor
from shortlist.report.nomogram_layout import NomogramRow, lay_out_nomogram
from shortlist.report.nomogram_lines import format_tick_labels
from shortlist.report.nomogram_outcomes import (
    compute_outcome_scales,
    explain_missing_risks,
    format_prediction_label,
    list_risk_horizons,
)
from shortlist.utils.arrays import FloatArray

NOMOGRAM_CHART = "nomogram"
NOMOGRAM_TITLE = "Nomogram"
MAX_INTERACTION_ROWS = 200


def build_equation_section(checks: CheckResults) -> Section:
    """Build the section with the equation of the penalized fit in `checks`.

    It is empty if the model is too large for a nomogram.
    """
    title = "Model equation"
    selection = checks.selection
    model = selection.model
    if not is_within_nomogram_limit(model):
        return Section(title, [])

    titles = {"variable": "For"}
    score_columns = {}
    factor_definitions: dict[str, str] = {}
    for index, (level, (intercept, slopes)) in enumerate(_get_coefficients_by_class(model).items()):
        field = f"score {index}"
        titles[field] = f"Add to the score of {level}" if level else "Add to the score"
        # Interaction factors do not depend on the coefficients, so every class gives the same definitions.
        score_columns[field], factor_definitions = format_linear_predictor(model.encoding, intercept, slopes)
    frame = pd.DataFrame(score_columns).reset_index(names="variable")

    linear_design = selection.linear_design
    linear_names = linear_design.encoding.linear_names
    columns_with_missing = {linear_names[index] for index in linear_design.source.columns_with_missing}
    notes = [
        *(f"{symbol} = {definition}" for symbol, definition in factor_definitions.items()),
        *_describe_cut_points(model),
        *_describe_event_probabilities(model, list_risk_horizons(selection, model)),
        *describe_conventions(model.encoding, model.means, columns_with_missing),
    ]
    return Section(
        title,
        [
            TextBlock(f"{format_prediction_label(model)} = {format_inverse_link(model)}", "heading"),
            ReportTable("Equation", frame, titles=titles),
            BulletList(notes, style="small"),
        ],
    )


def _get_coefficients_by_class(model: Model) -> dict[str, tuple[float, FloatArray]]:
    """Return the (intercept, slopes) of each linear predictor of `model` by class, or under "" if it has only one.

    An ordinal model's intercept is given as 0, because each cut point has its own: see `_describe_cut_points`.
    """
    if model.slopes.ndim > 1:
        coefficients = zip(np.ravel(model.intercept), model.slopes, strict=True)
        return dict(zip(model.family.levels, coefficients, strict=True))
    intercept = 0.0 if model.family.levels else float(model.intercept)
    return {"": (intercept, model.slopes)}


def _describe_cut_points(model: Model) -> list[str]:
    """Return a sentence with the intercept of each cut point if `model` is ordinal, or else an empty list."""
    if not model.family.is_ordered:
        return []
    # The highest level has no intercept.
    cut_points = zip(model.family.levels, np.ravel(model.intercept), strict=False)
    clauses = [f"above '{level}', add {format_coefficient(intercept)}" for level, intercept in cut_points]
    return [f"For a level {'; '.join(clauses)}."]


def _describe_event_probabilities(model: Model, horizons: tuple[float, ...]) -> list[str]:
    """Return the formula for the event probability by each of `horizons`, unless `model` has strata."""
    sentences = []
    for horizon in () if "strata" in model.roles else horizons:
        baseline_probability = model.to_outcome_scale(np.zeros(1), horizon)[0]
        hazard = format_coefficient(-np.log1p(-baseline_probability))
        sentences.append(f"The probability of the event by time {horizon:,.6g} is 1 − exp(−{hazard} × exp(score)).")
    return sentences


def format_inverse_link(model: Model) -> str:
    """Format the prediction of `model` as a function of `score`, including any smearing factor and exposure."""
    if model.smearing is None:
        formula = model.family.inverse_link_text
    else:
        formula = f"{format_coefficient(model.smearing)} × exp(score)"
    return formula if model.exposure is None else f"{model.exposure} × {formula}"


def get_nomogram_rows(analysis: Analysis) -> list[NomogramRow] | None:
    """Return the memoized layout of the nomogram of `analysis`, or None if it has none that fits a page."""
    nomogram = analysis.run_check(NOMOGRAM)
    if nomogram is None:
        return None
    horizons = list_risk_horizons(analysis.selection, nomogram.model)
    return analysis.memoize((lay_out_nomogram, nomogram, horizons), partial(lay_out_nomogram, nomogram, horizons))


def build_nomogram_section(checks: CheckResults) -> Section:
    """Build the section with the drawn nomogram, if it fits a page. The `NOMOGRAM` check is run in `checks`."""
    is_drawn = checks.run_check(NOMOGRAM) and get_nomogram_rows(checks.analysis)
    return Section(NOMOGRAM_TITLE, [ChartRow([NOMOGRAM_CHART])] if is_drawn else [])


def build_points_section(checks: CheckResults) -> Section:
    """Build the nomogram as tables: points per variable and per interaction, and predictions by total points.

    The `NOMOGRAM` check is run and recorded in `checks`.
    """
    title = "Points (nomogram)"
    nomogram = checks.run_check(NOMOGRAM)
    if not nomogram:
        return Section(title, [])
    interaction_axes = [axis for axis in nomogram.axes if axis.values.shape[1] > 1]
    return Section(
        title,
        [
            TextBlock(
                "Add up the points for a row's values, and look up the total. Interpolate between listed values."
            ),
            _build_main_effect_points_table(nomogram),
            *(_build_interaction_points_table(axis, number) for number, axis in enumerate(interaction_axes, 1)),
            _build_total_points_table(nomogram, list_risk_horizons(checks.selection, nomogram.model)),
        ],
    )


def _build_main_effect_points_table(nomogram: Nomogram) -> ReportTable:
    """Tabulate the single-variable axes of `nomogram`, with one row of 'value → points' entries per variable."""
    rows = []
    for axis in nomogram.axes:
        if axis.values.shape[1] == 1 and axis.points.any():
            ticks = zip(format_tick_labels(axis.values.iloc[:, 0]), axis.points, strict=True)
            rows.append((axis.name, ";  ".join(f"{label} → {points:.1f}" for label, points in ticks)))
    frame = pd.DataFrame(rows, columns=["variable", "points"])
    return ReportTable("Points", frame, titles={"points": "Value → points"})


def _build_interaction_points_table(axis: NomogramAxis, table_number: int) -> ReportTable:
    """Tabulate the points of a two-variable `axis` as a grid, with `table_number` in the table's name.

    The focal variable indexes the rows.
    """
    (row_variable, row_values), (column_variable, column_values) = axis.values.items()
    cells = pd.DataFrame(
        {"row": format_tick_labels(row_values), "column": format_tick_labels(column_values), "points": axis.points}
    )
    grid = cells.pivot_table("points", index="row", columns="column", sort=False).map("{:.1f}".format)
    column_titles = {f"column {index}": f"{column_variable} {label}" for index, label in enumerate(grid.columns)}
    return ReportTable(
        f"Points for interaction {table_number}",
        grid.set_axis(list(column_titles), axis=1).reset_index(),
        f"The points for {row_variable} depend on {column_variable}.",
        titles=column_titles | {"row": row_variable},
        max_rows=MAX_INTERACTION_ROWS,
    )


def _build_total_points_table(nomogram: Nomogram, horizons: tuple[float, ...]) -> ReportTable:
    """Tabulate the predictions at each total of `nomogram`, by each of any `horizons`."""
    scales = compute_outcome_scales(nomogram, nomogram.totals, horizons)
    scale_by_field = {f"prediction {index}": scale for index, scale in enumerate(scales)}
    frame = pd.DataFrame(
        {"total": nomogram.totals} | {field: scale.predictions for field, scale in scale_by_field.items()}
    )
    titles = {"total": "Total points"} | {
        field: ", ".join(filter(None, [scale.label, scale.condition])) for field, scale in scale_by_field.items()
    }
    return ReportTable("Total points", frame, explain_missing_risks(nomogram.model) or "", titles)
