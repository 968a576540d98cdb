"""The forest plot of effects, and the in-sample diagnostic plots of the refit."""

import altair as alt
import numpy as np
import pandas as pd

from shortlist.analysis.analysis import REFIT, Analysis
from shortlist.report.charts import style
from shortlist.report.charts.held_out import DIAGNOSTIC_HEIGHT_PIXELS, MIN_DENSE_SCATTER_POINTS, build_roc_spec
from shortlist.report.charts.selected_variables import build_evidence_colors
from shortlist.report.charts.style import BLUE, DASHED, MAX_CHART_ROWS, ORANGE, ChartSpec
from shortlist.report.check_results import CheckResults, memoize_in_analysis
from shortlist.report.effect_scale import ESTIMATE_FIELDS, get_effect_scale
from shortlist.report.effect_tables import expand_to_contrasts, get_summary_rows

LABELED_ROW_COUNT = 3
FORCED_MARK = "*"


def get_forest_rows(analysis: Analysis) -> pd.DataFrame:
    """Return the estimated rows of the effect table, or an empty frame if `analysis` has not cached the evidence.

    The forced variables follow the others. A variable that was not selected has no row.
    """
    return _build_forest_rows(CheckResults.from_cache(analysis))


@memoize_in_analysis
def _build_forest_rows(checks: CheckResults) -> pd.DataFrame:
    """Build the rows of `get_forest_rows` from `checks`."""
    summary = checks.summary
    if not summary:
        return pd.DataFrame()
    rows = get_summary_rows(summary)
    rows = rows[rows["selected"]].sort_values("forced", kind="stable")
    return expand_to_contrasts(summary, rows).dropna(subset="estimate")


def plot_forest(analysis: Analysis) -> ChartSpec:
    """Plot up to `MAX_CHART_ROWS` rows of the effect table of `analysis`, colored by their variable's verdict."""
    table = get_forest_rows(analysis).head(MAX_CHART_ROWS)
    scale = get_effect_scale(analysis.selection.design.outcome)
    estimates = table[ESTIMATE_FIELDS]
    # Clipping keeps one very wide interval from compressing the others.
    max_magnitude = max(1.5 * estimates["estimate"].abs().max(), 4 * estimates.abs().max(axis=1).median())
    effects = scale(estimates.clip(-max_magnitude, max_magnitude))

    axis_options = {}
    if scale.is_ratio:
        low = min(effects.min().min(), scale.null_value)
        high = max(effects.max().max(), scale.null_value)
        axis_options = style.build_log_scale(low / 1.1, high * 1.1)
    x = alt.X("ci_low:Q", title=scale.label, **axis_options)

    verdict_labels, color = build_evidence_colors(table["verdict"])
    rows = effects.assign(
        name=_label_forest_rows(table),
        kind=verdict_labels,
        text=[scale.format_interval(*row) for row in scale(estimates).itertuples(index=False)],
    )
    tooltips = style.build_tooltips(name="Effect of", text=scale.label)
    base = alt.Chart(rows).encode(style.build_name_axis(max_label_pixels=320), color, tooltip=tooltips)
    return style.build_layered_spec(
        base.mark_rule(strokeWidth=2.5).encode(x, x2="ci_high"),
        style.build_reference_line("x", scale.null_value, strokeDash=DASHED),
        base.mark_circle(size=90).encode(x="estimate:Q"),
        base.mark_text(align="left", dx=12, fontSize=12).encode(text="text:N", x=alt.XValue("width")),
        height=style.compute_chart_height(len(table)),
        width=760,
    )


def _label_forest_rows(table: pd.DataFrame) -> pd.Series:
    """Label each row of `table` by its variable and contrast. An interaction's contrast already names its variables."""
    names = table["variable"] + np.where(table["forced"], f" {FORCED_MARK}, ", ", ")
    return names.mask(table["shape"] == "interaction", "") + table["contrast"]


def _plot_residual_scatter(
    analysis: Analysis, x_field: str, x_title: str, *overlays: alt.Chart, include_zero: bool = True
) -> ChartSpec:
    """Plot the standardized residuals of the refit of `analysis` against column `x_field` of its `points`.

    The x axis is titled `x_title`, and extends to zero if `include_zero`. `overlays` are drawn on top.
    """
    points = analysis.run_check(REFIT).points[["row", x_field, "residual"]]
    point_size = 32 if len(points) < MIN_DENSE_SCATTER_POINTS else 16
    scatter = alt.Chart(points).mark_circle(color=BLUE, size=point_size, opacity=0.55, aria=False)
    scatter = scatter.encode(
        alt.X(f"{x_field}:Q", title=x_title, scale={"zero": include_zero}),
        alt.Y("residual:Q", title="Standardized residual"),
        alt.Tooltip("row:Q", title="Data row", format="d"),
    )
    return style.build_layered_spec(scatter, *overlays, height=DIAGNOSTIC_HEIGHT_PIXELS)


def plot_residuals(analysis: Analysis) -> ChartSpec:
    """Plot the standardized residuals of the refit of `analysis` against its fitted values."""
    zero_line = style.build_reference_line("y", 0, strokeDash=DASHED)
    return _plot_residual_scatter(analysis, "fitted", "Fitted value", zero_line, include_zero=False)


def plot_normal_quantiles(analysis: Analysis) -> ChartSpec:
    """Plot the standardized residuals of the refit of `analysis` against normal quantiles (a Q-Q plot)."""
    quantiles = analysis.run_check(REFIT).points["normal_quantile"]
    identity_line = style.build_identity_line(quantiles.min(), quantiles.max())
    return _plot_residual_scatter(analysis, "normal_quantile", "Normal quantile", identity_line)


def plot_influence(analysis: Analysis) -> ChartSpec:
    """Plot the residuals of the refit of `analysis` against leverage.

    The `LABELED_ROW_COUNT` rows with the largest Cook's distance are labeled.
    """
    influential_points = analysis.run_check(REFIT).points.nlargest(LABELED_ROW_COUNT, "cooks")
    base = alt.Chart(influential_points).encode(x="leverage:Q", y="residual:Q")
    markers = base.mark_circle(color=ORANGE, size=60)
    labels = base.mark_text(color=ORANGE, align="left", dx=7).encode(alt.Text("row:Q", format="d"))
    return _plot_residual_scatter(analysis, "leverage", "Leverage", markers, labels)


def plot_roc_curve(analysis: Analysis) -> ChartSpec:
    """Plot the in-sample ROC curve of the refit of `analysis`."""
    return build_roc_spec(analysis.run_check(REFIT).roc)


def plot_calibration(analysis: Analysis) -> ChartSpec:
    """Plot the mean outcome against the mean in-sample prediction of the refit of `analysis`, by prediction bin."""
    bins = analysis.run_check(REFIT).calibration
    assert bins is not None
    base = alt.Chart(bins).encode(
        alt.X("predicted:Q", title="Mean prediction"),
        alt.Y("observed:Q", title="Mean outcome"),
        tooltip=style.build_tooltips(predicted="Predicted", observed="Observed", rows="Rows"),
    )
    return style.build_layered_spec(
        base.mark_line(color=BLUE, opacity=0.5),
        base.mark_circle(color=BLUE, size=60),
        style.build_identity_line(0, bins[["predicted", "observed"]].max().max()),
        height=DIAGNOSTIC_HEIGHT_PIXELS,
    )
