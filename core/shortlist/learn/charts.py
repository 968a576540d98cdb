"""The charts of the Learn page."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shortlist.learn.bias_variance import EarlyStoppingErrors, ErrorDecomposition
from shortlist.learn.geometry import OLS_SOLUTION, ConstrainedSolution
from shortlist.learn.nonlinear_effects import AGE_GRID, TRUE_EFFECTS, AgeEffectFit, TermComparison
from shortlist.learn.p_values import ALPHA
from shortlist.learn.priors import COEFFICIENT_GRID, BayesianFit
from shortlist.learn.sparsity import TRUE_R2, SparsityComparison
from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, DASHED, GREEN, GREY, ORANGE, PURPLE, RED, ChartSpec
from shortlist.solvers.penalties import PENALTY_CHOICES
from shortlist.utils.arrays import FloatArray

PENALTY_COLORS = {"ols": RED, "ridge": GREEN, "elastic_net": PURPLE, "lasso": BLUE, "auto": PURPLE}
# A Vega expression for the finest scale that shows 7.8 by 6.4 units. Both axes use it, so that circles stay circular.
_UNITS_PER_PIXEL = "max(7.8 / max(width, 1), 6.4 / max(height, 1))"
_DENSITY_DOMAIN = (-1.5, 3)
_DENSITY_GRID_SLICE = slice(25_000, 70_001, 200)  # every 200th point of COEFFICIENT_GRID within _DENSITY_DOMAIN


def plot_coefficient_bars(
    names: Sequence[str],
    estimates: FloatArray,
    true_values: FloatArray,
    color: str,
    axis_title: str,
    axis_limit: float,
    row_height_pixels: int = 15,
) -> ChartSpec:
    """Plot a bar for each of `estimates`, clipped to ±`axis_limit`, and a tick at each nonzero one of `true_values`.

    Each bar is drawn in `color`, in a row that is `row_height_pixels` high and labeled by its entry in `names`.
    `axis_title` is the title of the x axis.
    """
    clipped_estimates = np.clip(estimates, -axis_limit, axis_limit)
    rows = pd.DataFrame({"name": names, "estimate": estimates, "true_value": true_values, "clipped": clipped_estimates})
    x_scale = {"domain": [-axis_limit, axis_limit], "nice": False}
    x = alt.X("clipped:Q", title=axis_title, axis={"tickCount": 5}, scale=x_scale)
    tooltips = style.build_tooltips(name="Variable", estimate="Fitted", true_value="True")
    base = alt.Chart(rows).encode(style.build_name_axis(), tooltip=tooltips)
    ticks = base.mark_tick(color=ORANGE, thickness=3, opacity=1, size=0.8 * row_height_pixels).encode(x="true_value:Q")
    return style.build_layered_spec(
        style.build_reference_line("x", 0, opacity=0.6),
        base.mark_bar(color=color, height={"band": 0.7}).encode(x),
        ticks.transform_filter(alt.datum.true_value != 0),
        height=style.AXIS_HEIGHT_PIXELS + row_height_pixels * len(names),
    )


def _build_fixed_axis_options(low: float, high: float) -> dict[str, Any]:
    """Return the `alt.X` or `alt.Y` keywords of an axis from `low` to `high` without grid lines."""
    return {"axis": {"grid": False}, "scale": {"domain": [low, high], "nice": False}}


def _build_equal_aspect_axis_options(center: float, size_signal: str) -> dict[str, Any]:
    """Return the keywords of an axis around `center` at `_UNITS_PER_PIXEL`. `size_signal` is "width" or "height"."""
    domain = [{"expr": f"{center} {sign} {size_signal} / 2 * {_UNITS_PER_PIXEL}"} for sign in "-+"]
    return {"axis": {"grid": False, "minExtent": 20, "maxExtent": 20}, "scale": {"domain": domain, "nice": False}}


def _build_outline_layer(outlines: Sequence[FloatArray], **mark_options: Any) -> alt.Chart:
    """Return a layer that draws `outlines`, each of shape (points, 2), in the plane of the two coefficients.

    `mark_options` are passed to `mark_line`.
    """
    rows = pd.concat(
        pd.DataFrame(points, columns=["x", "y"]).assign(outline=index) for index, points in enumerate(outlines)
    )
    x = alt.X("x:Q", title="First coefficient, b₁", **_build_equal_aspect_axis_options(1.1, "width"))
    y = alt.Y("y:Q", title="Second coefficient, b₂", **_build_equal_aspect_axis_options(0.4, "height"))
    return alt.Chart(rows).mark_line(clip=True, **mark_options).encode(x, y, order="order:Q", detail="outline:N")


def _build_labeled_point(x: float, y: float, label: str, color: str, **text_options: Any) -> list[alt.Chart]:
    """Return two layers in `color`: a point at (`x`, `y`), and its `label`, positioned by `text_options`."""
    base = alt.Chart(pd.DataFrame({"x": [x], "y": [y]})).encode(x="x:Q", y="y:Q")
    return [
        base.mark_circle(color=color, size=120),
        base.mark_text(text=label, color=color, fontSize=13, fontWeight="bold", **text_options),
    ]


def plot_constraint_region(solution: ConstrainedSolution, penalty_name: str) -> ChartSpec:
    """Plot the constraint region and the loss contours of `solution`, marking it and the OLS solution.

    `penalty_name` determines the color and the label of `solution`.
    """
    color = PENALTY_COLORS[penalty_name]
    b1, b2 = solution.coefficients
    ols_b1, ols_b2 = OLS_SOLUTION
    return style.build_layered_spec(
        _build_outline_layer(solution.contours, color=GREY, strokeWidth=1, opacity=0.4),
        style.build_reference_line("x", 0, opacity=0.7),
        style.build_reference_line("y", 0, opacity=0.7),
        _build_outline_layer([solution.constraint_boundary], stroke=color, fill=color, fillOpacity=0.22, strokeWidth=2),
        _build_outline_layer([solution.tangent_contour], color=ORANGE, strokeWidth=2),
        *_build_labeled_point(ols_b1, ols_b2, "OLS", RED, align="left", dx=9, dy=-7),
        *_build_labeled_point(b1, b2, penalty_name.title(), color, align="left", dx=9, dy=-9),
        height=380,
    )


def _build_line_layer(
    x_values: FloatArray, lines: Mapping[str, tuple[FloatArray, str]], x: alt.X, y: alt.Y
) -> alt.Chart:
    """Return a layer that plots `lines`, which maps a label to (y values, color), against `x_values`.

    `x` and `y` must encode the fields x and y.
    """
    rows = pd.concat(pd.DataFrame({"x": x_values, "y": values, "name": label}) for label, (values, _) in lines.items())
    color_encoding = style.build_color_encoding("name", {label: color for label, (_, color) in lines.items()})
    return alt.Chart(rows).mark_line(strokeWidth=2.5, clip=True).encode(x, y, color_encoding)


def plot_error_decomposition(errors: ErrorDecomposition, noise_sd: float) -> ChartSpec:
    """Plot the test error, squared bias and variance in `errors` against λ, and mark the lowest test error.

    A constant line shows the noise variance, the square of `noise_sd`.
    """
    lines = {
        "Test error": (errors.test_error, BLUE),
        "Bias²": (errors.squared_bias, PURPLE),
        "Variance": (errors.variance, ORANGE),
        "Noise": (np.full(len(errors.lambdas), noise_sd**2), GREY),
    }
    x = style.build_lambda_axis(errors.lambdas, "x")
    y = alt.Y("y:Q", title="Mean squared error")
    best_index = errors.best_index
    minimum = _build_labeled_point(errors.lambdas[best_index], errors.test_error[best_index], "Lowest", BLUE, dy=-16)
    return style.build_layered_spec(_build_line_layer(errors.lambdas, lines, x, y), *minimum, height=340)


def plot_early_stopping(errors: EarlyStoppingErrors) -> ChartSpec:
    """Plot the test `errors` of gradient descent and of the equivalent Ridge fit against the step count."""
    lines = {
        "Early stopping": (errors.descent_error, PURPLE),
        "Ridge at the equivalent λ": (errors.ridge_error, PENALTY_COLORS["ridge"]),
    }
    log_scale = style.build_log_scale(errors.step_counts[0], errors.step_counts[-1])
    x = alt.X("x:Q", title="Steps of gradient descent (weaker penalty →)", **log_scale)
    y = alt.Y("y:Q", title="Test error", scale={"zero": False})
    return style.build_layered_spec(_build_line_layer(errors.step_counts, lines, x, y), height=300)


def plot_test_r2(comparison: SparsityComparison) -> ChartSpec:
    """Plot a bar for each penalty's mean test R² in `comparison`, a point for each sample, and a line at `TRUE_R2`."""
    samples = pd.concat(
        pd.DataFrame({"name": PENALTY_CHOICES[name].label, "r2": outcome.test_r2})
        for name, outcome in comparison.by_penalty.items()
    )
    means = samples.groupby("name", sort=False, as_index=False).mean()
    colors = {PENALTY_CHOICES[name].label: PENALTY_COLORS[name] for name in comparison.by_penalty}
    x_options = _build_fixed_axis_options(min(0, samples["r2"].min()), 1.1 * TRUE_R2)
    encodings = (
        alt.X("r2:Q", title="Test R² (bar: the mean; points: the samples)", **x_options),
        style.build_name_axis(),
        style.build_color_encoding("name", colors).legend(None),
    )
    tooltips = style.build_tooltips(name="Penalty", r2="Test R²")
    return style.build_layered_spec(
        alt.Chart(means).mark_bar(opacity=0.45, **style.BAR_STYLE).encode(*encodings, tooltip=tooltips),
        alt.Chart(samples).mark_circle(size=50).encode(*encodings, tooltip=tooltips),
        style.build_reference_line("x", TRUE_R2, ORANGE, strokeDash=DASHED, strokeWidth=2),
        height=style.compute_chart_height(len(means), has_legend=False) + 20,
    )


def plot_coefficients_by_index(comparison: SparsityComparison, penalty_name: str) -> ChartSpec:
    """Plot the first sample's coefficients under `penalty_name` in `comparison`, with the nonzero true ones.

    The y axis spans the coefficients of every penalty, so that their charts are comparable.
    """
    true_values = comparison.true_coefficients
    rows = pd.DataFrame(
        {
            "x": np.arange(len(true_values)) + 1,
            "estimate": comparison.by_penalty[penalty_name].slopes[0],
            "true_value": true_values,
        }
    )
    all_values = np.array([true_values, *(outcome.slopes[0] for outcome in comparison.by_penalty.values())])
    y_options = _build_fixed_axis_options(1.1 * min(0, all_values.min()), 1.1 * all_values.max())
    base = alt.Chart(rows).encode(
        alt.X("x:Q", title="Variable", **_build_fixed_axis_options(-1, len(rows) + 1)),
        tooltip=style.build_tooltips(x="Variable", estimate="Fitted", true_value="True"),
    )
    stems = base.mark_rule(color=PENALTY_COLORS[penalty_name], strokeWidth=2)
    points = base.mark_circle(color=ORANGE, size=18).encode(y="true_value:Q")
    return style.build_layered_spec(
        style.build_reference_line("y", 0, opacity=0.6),
        stems.encode(alt.Y("estimate:Q", title="Coefficient", **y_options), y2=alt.Y2Datum(0)),
        points.transform_filter(alt.datum.true_value != 0),
        height=220,
    )


def plot_age_effect(comparison: TermComparison, effect_name: str, fit: AgeEffectFit, color: str) -> ChartSpec:
    """Plot the sample in `comparison`, the true effect `effect_name` and the predictions of `fit` against age.

    The line of the predictions is drawn in `color`.
    """
    lines = {"True effect": (TRUE_EFFECTS[effect_name](AGE_GRID), ORANGE), "Fit": (fit.predictions, color)}
    x = alt.X("x:Q", title="Age", **_build_fixed_axis_options(19, 81))
    y = alt.Y("y:Q", title="Outcome")
    sample = pd.DataFrame({"x": comparison.ages, "y": comparison.y})
    points = alt.Chart(sample).mark_circle(color=GREY, size=16, opacity=0.4).encode(x, y)
    return style.build_layered_spec(points, _build_line_layer(AGE_GRID, lines, x, y), height=340)


def plot_densities(fit: BayesianFit, penalty_name: str) -> ChartSpec:
    """Plot the prior, likelihood and posterior of `fit`, and mark its penalized estimate.

    `penalty_name` determines the estimate's label and the color of the posterior.
    """
    color = PENALTY_COLORS[penalty_name]
    grid = COEFFICIENT_GRID[_DENSITY_GRID_SLICE]
    posterior = fit.posterior[_DENSITY_GRID_SLICE]
    lines = {
        "Prior": (fit.prior[_DENSITY_GRID_SLICE], GREY),
        "Likelihood": (fit.likelihood[_DENSITY_GRID_SLICE], ORANGE),
        "Posterior": (posterior, color),
    }
    max_density = max(values.max() for values, _ in lines.values())
    x = alt.X("x:Q", title="Coefficient", **_build_fixed_axis_options(*_DENSITY_DOMAIN))
    y = alt.Y("y:Q", title="Density", scale={"domain": [0, 1.15 * max_density]})
    posterior_area = alt.Chart(pd.DataFrame({"x": grid, "y": posterior})).mark_area(color=color, opacity=0.18)
    point, label = _build_labeled_point(
        fit.penalized_estimate, float(fit.posterior.max()), f"{penalty_name.title()} fit", color, dy=-14
    )
    return style.build_layered_spec(
        _build_line_layer(grid, lines, x, y),
        posterior_area.encode(x="x:Q", y="y:Q"),
        point.mark_rule(color=color, strokeDash=DASHED).encode(y2=alt.Y2Datum(0)),
        point,
        label,
    )


def plot_p_value_histogram(p_values: FloatArray) -> ChartSpec:
    """Plot a histogram of `p_values` in bins of width `ALPHA`, so that the first bin holds the significant ones."""
    counts, edges = np.histogram(p_values, bins=round(1 / ALPHA), range=(0, 1))
    significant_label = f"Below {ALPHA}"
    other_label = "Not significant"
    rows = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "fraction": counts / len(p_values)})
    rows["kind"] = np.where(rows.index == 0, significant_label, other_label)

    x = alt.X("low:Q", title="p-value", **_build_fixed_axis_options(0, 1))
    y = alt.Y("fraction:Q", title="Fraction of selected variables", axis={"format": "%"}, scale={"domain": [0, 1]})
    color = style.build_color_encoding("kind", {significant_label: RED, other_label: GREY})
    bars = alt.Chart(rows).mark_bar(xOffset=1, x2Offset=-1).encode(x, y, color, x2="high", y2=alt.Y2Datum(0))
    return style.build_layered_spec(bars, style.build_reference_line("y", ALPHA, ORANGE, strokeDash=DASHED), height=300)
