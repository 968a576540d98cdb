"""Charts along the regularization path: the cross-validation curve, coefficient paths and a comparison of penalties.

The first two are redrawn whenever λ changes, so their layouts are memoized and only their datasets are replaced.
"""

from collections.abc import Mapping
from functools import partial

import altair as alt
import numpy as np
import pandas as pd

from shortlist.analysis.analysis import Analysis
from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, DASHED, GREEN, GREY, ORANGE, PALETTE, PURPLE, ChartSpec
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.variable_table import compute_standardized_coefficients
from shortlist.utils.arrays import FloatArray, IntArray

CLICK_SELECTION = "pick"  # the Vega-Lite selection set by a click on the curve; its `position` is a λ index
MAX_PATHS = 40
MAX_CV_POINTS = 200
MAX_PATH_POINTS = 50

_HEIGHT_PIXELS = 370
_SIZE_LABEL_COUNT = 11
_MAX_LINEAR_AXIS_RATIO = 4  # over a wider range of errors, a linear axis would flatten the curve's minimum
_PATH_RANGE_STEP = 10  # λ indices; the y range of the paths changes only this often, so that layouts are reused
_EXTRA_COMPARISON_LAMBDAS = 8  # plotted from the smaller of the best and the chosen λ downwards
_MODEL_SIZE_TICKS = (0, 1, 2, 5, 10, 20, 50, 100, 300, 1000, 10**4, 10**5)
_PATH_COLORS = [*(color for color in PALETTE if color != ORANGE), "#a8795a"]  # orange marks the chosen λ
_CHOSEN_LAMBDA_RULE = alt.Chart(alt.NamedData("chosen")).mark_rule(color=ORANGE, strokeWidth=2).encode(x="lambda:Q")


def has_cv_curve(analysis: Analysis) -> bool:
    """Return whether the grid of `analysis` has at least two distinct positive values of λ."""
    lambdas = analysis.selection.curve.lambdas
    return len(np.unique(lambdas[lambdas > 0])) > 1


def _choose_lambda_indices(selection: FittedSelection, max_count: int, *required_indices: int) -> IntArray:
    """Return up to `max_count` evenly spaced λ indices, plus the best, the 1-SE and the `required_indices`.

    They index the cross-validation curve of `selection`. λ = 0 cannot be plotted on a log axis, so its index is
    replaced by that of the smallest positive λ.
    """
    curve = selection.curve
    positive_count = int(np.sum(curve.lambdas > 0))
    spaced_indices = style.choose_evenly_spaced_indices(positive_count, min(positive_count, max_count))
    marked_indices = np.minimum([curve.best_index, curve.one_se_index, *required_indices], positive_count - 1)
    return np.union1d(spaced_indices, marked_indices)


def _attach_chosen_lambda(layout: ChartSpec, selection: FittedSelection, **datasets: pd.DataFrame) -> ChartSpec:
    """Return `layout` with `datasets`, and with the λ of `selection` as the dataset `chosen`."""
    lambdas = selection.curve.lambdas
    chosen = pd.DataFrame({"lambda": [max(selection.lambda_, lambdas[lambdas > 0].min())]})
    return style.attach_datasets(layout, chosen=chosen, **datasets)


def plot_cv_curve(analysis: Analysis, *, clickable: bool = False) -> ChartSpec:
    """Plot the cross-validation error of `analysis` against λ.

    If `clickable`, a click on the curve sets `CLICK_SELECTION`.
    """
    selection = analysis.selection
    layout = analysis.memoize((plot_cv_curve, clickable), partial(_build_cv_curve_layout, selection, clickable))
    return _attach_chosen_lambda(layout, selection)


def _build_error_axis(rows: pd.DataFrame, measure_label: str) -> alt.Y:
    """Return the y encoding of `low`: logarithmic if the errors in `rows` are positive and span a wide range.

    `measure_label` names the cross-validation measure in the axis title.
    """
    low = rows["low"].min()
    high = rows["high"].max()
    if 0 < low < high / _MAX_LINEAR_AXIS_RATIO:
        log_scale = style.build_log_scale(low / 1.05, high * 1.05, grid=True)
        return alt.Y("low:Q", title=f"{measure_label} ± 1 SE (log scale)", **log_scale)
    return alt.Y("low:Q", title=f"{measure_label} ± 1 SE", scale={"zero": False})


def _build_cv_curve_layout(selection: FittedSelection, clickable: bool) -> ChartSpec:
    """Build the cross-validation chart of `selection`, without the `chosen` dataset, which depends on the chosen λ.

    If `clickable`, the points have tooltips and a click sets `CLICK_SELECTION`.
    """
    curve = selection.curve
    measure_label = curve.measure.label
    lambda_indices = _choose_lambda_indices(selection, MAX_CV_POINTS)
    rows = style.add_standard_error_bounds(selection.cv.iloc[lambda_indices].assign(position=lambda_indices))
    size_label_rows = rows.iloc[style.choose_evenly_spaced_indices(len(rows), _SIZE_LABEL_COUNT)]
    rule_indices = np.minimum([curve.best_index, curve.one_se_index], lambda_indices[-1])
    rule_rows = rows.loc[rule_indices].assign(name=["Best", "Textbook 1-SE"])

    rule_colors = style.build_color_encoding("name", {"Best": GREEN, "Textbook 1-SE": PURPLE, "Chosen λ": ORANGE})
    base = alt.Chart(rows).encode(style.build_lambda_axis(curve.lambdas[lambda_indices]))
    size_labels = alt.Chart(size_label_rows).mark_text(baseline="bottom", dy=-5, color=GREY, fontSize=11)
    layers = [
        base.mark_rule(color=GREY, opacity=0.55).encode(_build_error_axis(rows, measure_label), y2="high"),
        style.build_reference_line("y", curve.one_se_threshold, PURPLE, strokeDash=DASHED),
        _CHOSEN_LAMBDA_RULE,
        base.mark_circle(color=BLUE, size=20).encode(y="mean:Q"),
        alt.Chart(rule_rows).mark_circle(size=130).encode(rule_colors, x="lambda:Q", y="mean:Q"),
        size_labels.encode(alt.Text("n_selected:Q", format=",d"), x="lambda:Q", y=alt.YValue(0)),
    ]
    if clickable:
        tooltips = style.build_tooltips(
            **{"lambda": "λ"}, mean=measure_label, se="Standard error", n_selected="Variables"
        )
        click = alt.selection_point(CLICK_SELECTION, fields=["position"], nearest=True, toggle=False)
        layers.append(base.mark_point(opacity=0, cursor="pointer").encode(tooltip=tooltips).add_params(click))
    top_axis_title = alt.Title(
        "Variables kept", fontSize=11, fontWeight="normal", color=GREY, anchor="middle", offset=4, frame="group"
    )
    return style.build_layered_spec(*layers, height=_HEIGHT_PIXELS, title=top_axis_title)


def plot_coefficient_paths(analysis: Analysis) -> ChartSpec:
    """Plot the standardized coefficient paths of up to `MAX_PATHS` variables of `analysis`.

    The largest at the chosen λ are colored. The other selected variables, and those that enter next, are grey.
    """
    selection = analysis.selection
    curve = selection.curve
    # Shape (λ count, count of variables that are nonzero somewhere on the path).
    coefficients = analysis.memoize(
        compute_standardized_coefficients, partial(compute_standardized_coefficients, curve)
    )
    is_listed = ~np.isin(curve.variable_norms[0], selection.design.fixed_effect_variables)
    coefficients = coefficients[:, is_listed]
    chosen_magnitudes = np.abs(coefficients[selection.lambda_index])
    entry_indices = np.argmax(coefficients != 0, axis=0)
    path_order = np.lexsort((entry_indices, -chosen_magnitudes))[:MAX_PATHS]

    lambda_indices = _choose_lambda_indices(selection, MAX_PATH_POINTS, selection.lambda_index)
    lambdas = curve.lambdas[lambda_indices]
    path_variables = curve.variable_norms[0][is_listed]
    names = np.array([selection.design.variables[index] for index in path_variables[path_order]], object)
    rows = pd.DataFrame(
        {
            "name": names.repeat(len(lambdas)),
            "lambda": np.tile(lambdas, len(path_order)),
            "size": coefficients[:, path_order][lambda_indices].T.ravel(),
        }
    )
    colored_row_count = min(int(np.count_nonzero(chosen_magnitudes)), len(_PATH_COLORS)) * len(lambdas)

    # Coefficients can diverge near λ = 0, so the y range comes from the path down to just past the best or chosen λ.
    rounded_index = selection.lambda_index // _PATH_RANGE_STEP * _PATH_RANGE_STEP
    leading_coefficients = coefficients[: max(curve.best_index, rounded_index) + _PATH_RANGE_STEP]
    low = max(coefficients.min(initial=0), 1.5 * leading_coefficients.min(initial=0))
    high = min(coefficients.max(initial=0), 1.5 * leading_coefficients.max(initial=0))
    layout = analysis.memoize(
        (plot_coefficient_paths, low, high), partial(_build_paths_layout, lambdas, float(low), float(high))
    )
    return _attach_chosen_lambda(layout, selection, largest=rows[:colored_row_count], others=rows[colored_row_count:])


def _build_paths_layout(lambdas: FloatArray, low: float, high: float) -> ChartSpec:
    """Build the paths chart, without its `largest`, `others` and `chosen` data.

    The x axis spans `lambdas`, and the y range is `low` to `high`.
    """
    margin = 0.04 * (high - low) or 1.0
    x = style.build_lambda_axis(lambdas)
    y_scale = {"domain": [low - margin, high + margin], "nice": False}
    y = alt.Y("size:Q", title="Standardized coefficient", scale=y_scale)
    legend = {"title": None, "columns": 4, "labelLimit": 105, "symbolStrokeWidth": 3}
    color = alt.Color("name:N", sort=style.SORT_BY_ROW_ORDER, scale={"range": _PATH_COLORS}, legend=legend)
    tooltips = style.build_tooltips(name="Variable")
    grey_paths = alt.Chart(alt.NamedData("others")).mark_line(color=GREY, opacity=0.45, strokeWidth=1, clip=True)
    colored_paths = alt.Chart(alt.NamedData("largest")).mark_line(strokeWidth=2, clip=True)
    return style.build_layered_spec(
        grey_paths.encode(x, y, detail="name:N", tooltip=tooltips),
        colored_paths.encode(x, y, color, tooltip=tooltips),
        _CHOSEN_LAMBDA_RULE,
        height=_HEIGHT_PIXELS,
    )


def plot_error_by_model_size(selections: Mapping[str, FittedSelection]) -> ChartSpec:
    """Plot cross-validation error against model size for each of `selections`, with a point at its chosen λ."""
    path_frames = []
    chosen_frames = []
    for selection in selections.values():
        curve = selection.curve
        cv = selection.cv.assign(name=curve.penalty.kind.label)
        path_frames.append(cv.iloc[: max(curve.best_index, selection.lambda_index) + _EXTRA_COMPARISON_LAMBDAS])
        chosen_frames.append(cv.iloc[[selection.lambda_index]])
    path_rows = pd.concat(path_frames)
    chosen_rows = style.add_standard_error_bounds(pd.concat(chosen_frames))
    measure_label = curve.measure.label  # the same for every selection

    ticks = [tick for tick in _MODEL_SIZE_TICKS if tick <= path_rows["n_selected"].max()]
    x = alt.X(
        "n_selected:Q",
        title="Variables kept",
        axis={"values": ticks, "format": ",d", "tickCount": 12},
        scale={"type": "symlog", "nice": False, "padding": 10},
    )
    y = alt.Y("mean:Q", title=measure_label, scale={"zero": False})
    color = style.build_color_encoding("name", dict(zip(chosen_rows["name"], PALETTE, strict=False)), columns=4)
    tooltips = style.build_tooltips(name="Penalty", n_selected="Variables", mean=measure_label)
    chosen = alt.Chart(chosen_rows).encode(x, color, tooltip=tooltips)
    return style.build_layered_spec(
        alt.Chart(path_rows).mark_line(opacity=0.55).encode(x, y, color, order="order:Q"),
        chosen.mark_rule().encode(y="low:Q", y2="high"),
        chosen.mark_circle(size=120).encode(y),
    )
