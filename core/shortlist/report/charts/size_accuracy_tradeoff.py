"""The trade-off between the number of selected variables and cross-validation accuracy."""

from dataclasses import replace

import altair as alt
import numpy as np
import pandas as pd

from shortlist.analysis.analysis import Analysis
from shortlist.messages.phrases import pluralize
from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, ORANGE, ChartSpec
from shortlist.report.number_formats import format_percent
from shortlist.selection.lambda_rules import choose_size_limited_index

EXTRA_MODEL_SIZES = 3  # plotted beyond the larger of the best and the chosen model
_MIN_DENSE_POINTS = 40  # from this count on, points are drawn smaller


def has_tradeoff(analysis: Analysis) -> bool:
    """Return whether `analysis` has a sparse penalty and its best model in cross-validation is not the smallest."""
    curve = analysis.selection.curve.unlimited
    return bool(curve.penalty.is_sparse and curve.model_sizes[curve.best_index] > curve.model_sizes.min())


def compute_tradeoff(analysis: Analysis) -> pd.DataFrame:
    """Return, for each model size on the path of `analysis`, the `cv` row of the best λ within that size.

    The `n_selected` column holds the limit, which the chosen model may not reach.
    """
    selection = replace(analysis.selection, curve=analysis.selection.curve.unlimited)
    curve = selection.curve
    max_size = max(curve.model_sizes[[curve.best_index, selection.lambda_index]]) + EXTRA_MODEL_SIZES
    size_limits = np.unique(curve.model_sizes[curve.model_sizes <= max_size])
    lambda_indices = [choose_size_limited_index(curve, size_limit) for size_limit in size_limits]
    return selection.cv.iloc[lambda_indices].assign(n_selected=size_limits)


def describe_tradeoff(analysis: Analysis) -> list[str]:
    """Return a sentence with the fraction of the best model's improvement that the model of `analysis` achieves.

    Improvement is relative to the smallest model. The list is empty unless the chosen size lies strictly between
    the smallest and the best.
    """
    chosen_curve = analysis.selection.curve
    curve = chosen_curve.unlimited
    chosen_index = analysis.selection.lambda_index
    min_size = int(curve.model_sizes.min())
    chosen_size = chosen_curve.model_sizes[chosen_index]
    best_size = curve.model_sizes[curve.best_index]
    if not min_size < chosen_size < best_size:
        return []
    baseline_error = curve.mean[choose_size_limited_index(curve, min_size)]
    fraction = (baseline_error - chosen_curve.mean[chosen_index]) / (baseline_error - curve.mean[curve.best_index])
    return [
        f"With {pluralize(chosen_size, 'variable')}, the model achieves {format_percent(fraction)} of the improvement "
        f"that the best {best_size:,} give."
    ]


def plot_tradeoff(analysis: Analysis) -> ChartSpec:
    """Plot the best cross-validation result of `analysis` ± one standard error by size limit.

    The chosen model is marked.
    """
    selection = analysis.selection
    measure_label = selection.curve.measure.label
    rows = style.add_standard_error_bounds(compute_tradeoff(analysis))
    chosen_row = selection.cv.iloc[[selection.lambda_index]]
    x = alt.X("n_selected:Q", title="Maximum number of variables", axis={"tickMinStep": 1, "format": "d"})
    y = alt.Y("mean:Q", title=measure_label, scale={"zero": False})
    base = alt.Chart(rows).encode(x, y, tooltip=style.build_tooltips(n_selected="Variables", mean=measure_label))
    return style.build_layered_spec(
        alt.Chart(rows).mark_area(color=BLUE, opacity=0.15).encode(x, y="low:Q", y2="high"),
        base.mark_line(color=BLUE),
        base.mark_circle(color=BLUE, size=40 if len(rows) < _MIN_DENSE_POINTS else 12),
        alt.Chart(chosen_row).mark_circle(color=ORANGE, size=130).encode(x, y),
        height=270,
    )
