"""The Learn page: eight interactive lessons on regularization, each recomputed when its controls change."""

import numpy as np
import streamlit as st

from shortlist.learn import (
    bias_variance,
    charts,
    geometry,
    nonlinear_effects,
    p_values,
    penalties,
    priors,
    sparsity,
    standardization,
)
from shortlist.solvers.penalties import PENALTIES, PENALTY_CHOICES
from shortlist.ui.views.display import show_spec

DEFAULT_TOPIC = "penalties"
UNDERDETERMINED_ROW_COUNT = 15  # fewer rows than `penalties.COLUMN_COUNT`


def show_panel_heading(title: str, subtitle: str) -> None:
    """Render `title` above a small grey `subtitle`. Both are Markdown."""
    st.markdown(f"{title}  \n:small[:gray[{subtitle}]]")


def show_conclusion(text: str) -> None:
    """Render the Markdown `text` as a lesson's highlighted conclusion."""
    st.info(text, icon=":material/lightbulb:")


def show_coefficient_panel(label: str, penalty_name: str, fit: penalties.EvaluatedFit) -> None:
    """Render the errors of `fit` and its coefficients against the true ones, in the color of `penalty_name`.

    `label` names the fit in the heading and in the chart's alternative text.
    """
    errors = f"Training error {fit.training_error:,.1f}, **test error {fit.test_error:,.1f}**"
    show_panel_heading(f"**{label}** keeps {fit.nonzero_count}", errors)
    chart = charts.plot_coefficient_bars(
        [f"x{index + 1}" for index in range(penalties.COLUMN_COUNT)],
        fit.slopes,
        penalties.POPULATION.coefficients,
        charts.PENALTY_COLORS[penalty_name],
        axis_title="Coefficient",
        axis_limit=4,
    )
    show_spec(chart, f"{label}: the fitted and the true coefficients")


def show_penalties_lesson() -> None:
    """Render the comparison of OLS, Ridge, the Elastic Net and the Lasso, and why OLS fails when p > n."""
    st.subheader("Three kinds of regularization")
    st.markdown(
        "Regularization adds a penalty on large coefficients to the loss, and λ sets its strength. Here 5 of "
        f"{penalties.COLUMN_COUNT} variables have an effect: :orange[**the orange ticks**] mark their true "
        "coefficients. x1, x2 and x3 are highly correlated."
    )
    left, right = st.columns(2, gap="large")
    lambda_ = left.select_slider("Penalty λ", [0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.6, 1, 1.5, 2, 3, 5, 10], 0.6)
    row_count = right.select_slider("Rows", [10, 15, 20, 25, 30, 40, 60, 100, 300], 40)
    fits = penalties.fit_each_penalty(row_count, lambda_)
    for column, (penalty_name, fit) in zip(st.columns(4), fits.by_penalty.items(), strict=True):
        with column:
            show_coefficient_panel(PENALTIES[penalty_name].label, penalty_name, fit)
    show_conclusion(
        "**Ridge** shrinks every coefficient and drops no variable. The **Lasso** sets weak coefficients to exactly "
        "zero, and may keep one correlated variable and drop another. The **Elastic Net** drops weak variables too, "
        "but tends to keep correlated ones together."
    )

    st.subheader("Why OLS fails with more variables than rows")
    if fits.alternative_ols is None:
        row_count = UNDERDETERMINED_ROW_COUNT
        fits = penalties.fit_each_penalty(row_count, lambda_)
    assert fits.alternative_ols is not None
    first_column, second_column, text_column = st.columns([1, 1, 2], gap="medium")
    with first_column:
        show_coefficient_panel("One OLS fit", "ols", fits.by_penalty["ols"])
    with second_column:
        show_coefficient_panel("Another", "ols", fits.alternative_ols)
    text_column.markdown(
        f"With an intercept and {penalties.COLUMN_COUNT} coefficients to estimate from only {row_count} rows, there "
        "are more unknowns than equations. Both of these fits interpolate every row exactly, including its noise, and "
        "so do infinitely many others.\n\nThe data cannot distinguish them, so the coefficients are not identifiable. "
        "A penalty resolves that by preferring small coefficients to large ones."
    )


def show_geometry_lesson() -> None:
    """Render the L1 and L2 constraint regions with the loss contours, to show why the Lasso is sparse."""
    st.subheader("Why the Lasso gives exact zeros")
    st.markdown(
        "A penalty is equivalent to a constraint on the coefficients: they must stay inside the shaded region. Each "
        "ellipse is a contour of equal error, which increases with the distance from OLS. The best fit within the "
        "constraint is where :orange[**the orange ellipse**] just touches the region."
    )
    left, right = st.columns(2, gap="large")
    norm_percent = left.slider("Constraint, as a percentage of the OLS coefficients' norm", 10, 95, 35, 5, "%d%%")
    correlation = right.slider("Correlation of the two variables", -0.8, 0.8, 0.3, 0.1, format="%.1f")
    titles = {"lasso": "**Lasso** (L1): a diamond, |b₁| + |b₂|", "ridge": "**Ridge** (L2): a circle, b₁² + b₂²"}
    for column, (penalty_name, title) in zip(st.columns(2, gap="large"), titles.items(), strict=True):
        solution = geometry.solve_constrained_fit(penalty_name, norm_percent / 100, correlation)
        b1, b2 = solution.coefficients
        b2_text = f"= {b2:.2f}" if b2 else "is **exactly zero**"
        with column:
            show_panel_heading(title, f"At λ = {solution.lambda_:.2f}, b₁ = {b1:.2f} and b₂ {b2_text}")
            show_spec(
                charts.plot_constraint_region(solution, penalty_name),
                f"The {penalty_name} constraint region and the contours of the error",
            )
    show_conclusion(
        "The diamond's corners lie on the axes, and an ellipse often touches a corner first: one coefficient is then "
        "exactly zero. The circle has no corners, so Ridge keeps both. It shrinks them jointly: with a strong "
        "correlation it moves them towards each other, and the smaller one can increase."
    )


def show_bias_variance_lesson() -> None:
    """Render the bias-variance decomposition by λ, and the comparison of early stopping with Ridge."""
    st.subheader("The bias-variance trade-off")
    st.markdown(
        f"The same model is fitted to {bias_variance.SAMPLE_COUNT} samples, each with {bias_variance.ROW_COUNT} new "
        f"rows and {bias_variance.COLUMN_COUNT} variables. **Variance** is how much the fit changes between samples. "
        "**Bias** is how far the average fit is from the true model. Squared bias, variance and noise sum to the "
        "**test error**: the mean squared error on new rows."
    )
    left, right = st.columns(2, gap="large")
    penalty_name = left.radio("Penalty", list(bias_variance.LAMBDA_GRIDS), format_func=str.title, horizontal=True)
    noise_sd = right.slider("Noise in the outcome (standard deviation)", 1.0, 5.0, 3.0, 0.5, format="%.1f")
    decomposition = bias_variance.decompose_test_error(penalty_name, noise_sd)
    show_spec(charts.plot_error_decomposition(decomposition, noise_sd), "Bias, variance and test error against λ")
    best_lambda = decomposition.lambdas[decomposition.best_index]
    error_reduction = 1 - decomposition.test_error[decomposition.best_index] / decomposition.test_error[-1]
    show_conclusion(
        f"The test error is lowest at λ = {best_lambda:.2g}, where it is {error_reduction:.0%} below that of almost no "
        "penalty. More noise requires a stronger penalty. With real data the true model is unknown, so "
        "cross-validation estimates this curve."
    )

    st.subheader("Early stopping acts like Ridge")
    errors = bias_variance.compare_early_stopping(noise_sd)
    best_step_count = errors.step_counts[errors.descent_error.argmin()]
    st.markdown(
        "Gradient descent starts with every coefficient at zero and converges to OLS in small steps. It fits the "
        "high-variance directions first and the noisy ones last, so stopping early shrinks the fit without any "
        f"penalty. Here the test error is lowest after {best_step_count:,.0f} steps."
    )
    show_spec(charts.plot_early_stopping(errors), "The test error of early stopping and of Ridge")
    st.caption("The equivalent λ is sd(outcome) / (step size × steps), so doubling the steps halves the penalty.")


def show_sparsity_lesson() -> None:
    """Render the test R² and coefficients of the Lasso, Ridge and the automatic penalty, by the number of effects."""
    st.subheader("Sparse and dense signals need different penalties")
    st.markdown(
        "A signal is **sparse** if a few variables carry it, and **dense** if many each carry a little. Each of "
        f"{sparsity.SAMPLE_COUNT} samples has {sparsity.ROW_COUNT} rows and {sparsity.COLUMN_COUNT} weakly correlated "
        f"variables. The total signal is fixed: the true model always has an R² of {sparsity.TRUE_R2}, "
        ":orange[**the dashed line**]."
    )
    left, _ = st.columns(2, gap="large")
    effect_count = left.select_slider("Variables that share the signal", sparsity.EFFECT_COUNTS, 2)
    comparison = sparsity.compare_penalties(effect_count)
    show_spec(charts.plot_test_r2(comparison), "The test R² of the Lasso, Ridge and the automatic penalty")
    for column, (penalty_name, outcome) in zip(st.columns(3), comparison.by_penalty.items(), strict=True):
        label = PENALTY_CHOICES[penalty_name].label
        with column:
            show_panel_heading(
                f"**{label}** keeps {outcome.mean_selected_count:.0f} on average",
                f"Mean test R² **{outcome.mean_test_r2:z.2f}**",
            )
            show_spec(
                charts.plot_coefficients_by_index(comparison, penalty_name),
                f"{label}: the fitted and the true coefficients",
            )
    choices = " and ".join(
        f"the **{label}** in {count}" for label, count in comparison.by_penalty["auto"].fitted_label_counts
    )
    st.markdown(f"Of the {sparsity.SAMPLE_COUNT} samples, the automatic penalty chose {choices}.")
    show_conclusion(
        "The **Lasso** predicts better when the signal is sparse. **Ridge** does when it is dense, but drops no "
        "variable. The **automatic** penalty always aims at a short list. For a sparse signal it uses the relaxed "
        "Lasso. For a weak, dense one it uses the preconditioned Lasso, which selects the variables that best "
        "reproduce Ridge's predictions. That list is usually shorter than the Lasso's and can be less accurate. The "
        "variables that it omits may have effects too."
    )
    st.caption(
        "The coefficients are the first sample's, and :orange[**the orange points**] mark the true ones. The Lasso and "
        f"Ridge use the λ with the lowest CV error. Every pair of variables has a correlation of {sparsity.CORRELATION}"
        ", which Ridge exploits as the signal becomes denser."
    )


def show_nonlinearity_lesson() -> None:
    """Render a nonlinear effect fitted with linear terms only and with the spline search."""
    st.subheader("A linear term misses a U-shaped effect")
    st.markdown(
        f"Of {nonlinear_effects.COLUMN_COUNT} variables, only age has an effect: :orange[**the orange line**] shows "
        "it. The same rows are fitted twice, with linear terms only and with the search for splines (smooth curves). "
        "Noise alone gives a test error of 1."
    )
    left, right = st.columns(2, gap="large")
    effect_name = left.radio("The true effect", list(nonlinear_effects.TRUE_EFFECTS), horizontal=True)
    row_count = right.select_slider("Rows", [20, 30, 50, 100, 200, 500, 1000], 200)
    comparison = nonlinear_effects.compare_linear_and_spline(effect_name, row_count)
    panels = (
        ("Linear terms", comparison.linear_fit, charts.PENALTY_COLORS["ols"]),
        ("With the spline search", comparison.spline_fit, charts.PENALTY_COLORS["lasso"]),
    )
    for column, (title, fit, color) in zip(st.columns(2, gap="large"), panels, strict=True):
        if fit.shape is None:
            status = "Age is **dropped**"
        else:
            status = f"Age is selected, as a {'spline' if fit.shape == 'curve' else 'linear term'}"
        with column:
            show_panel_heading(f"**{title}**", f"{status} · test error **{fit.test_error:.2f}**")
            show_spec(charts.plot_age_effect(comparison, effect_name, fit, color), title)
    show_conclusion(
        "An effect that decreases and then increases has no overall slope, so a linear model drops it. Shortlist tests "
        "each numeric variable for nonlinearity and adds a spline only on strong evidence: a linear effect stays "
        "linear, and with few rows so does a nonlinear one. Interactions are tested in the same way. The Concrete "
        "example has both."
    )


def show_standardization_lesson() -> None:
    """Render the Lasso on raw and on standardized columns, for a choice of the unit of height."""
    st.subheader("Selection should not depend on units")
    st.markdown(
        "The penalty depends on the size of a coefficient, and that size depends on the unit. In this simulated study "
        "of lung capacity, height has the largest effect, and income and commute have none: :orange[**the orange "
        "ticks**] mark the true effects. Change the unit of height, and nothing else."
    )
    unit = st.radio("Height is recorded in", list(standardization.UNITS_PER_CENTIMETRE), index=3, horizontal=True)
    comparison = standardization.compare_raw_and_standardized(unit)
    names = standardization.VARIABLE_NAMES
    panels = (
        ("Lasso on the raw columns", comparison.raw_effects, charts.PENALTY_COLORS["ols"]),
        ("Lasso on standardized columns", comparison.standardized_effects, charts.PENALTY_COLORS["lasso"]),
    )
    for column, (title, effects, color) in zip(st.columns(2, gap="large"), panels, strict=True):
        chart = charts.plot_coefficient_bars(
            names, effects, comparison.true_effects, color, "Effect of one SD", axis_limit=6, row_height_pixels=34
        )
        with column:
            show_panel_heading(f"**{title}**", "Keeps " + ", ".join(np.array(names)[effects != 0]))
            show_spec(chart, title)
    show_conclusion(
        "In metres, height needs a coefficient a hundred times larger than in centimetres, so the unstandardized Lasso "
        "drops it. Income, in dollars, is almost unpenalized. Shortlist always standardizes, inside each fold, and "
        "reports the coefficients in the original units."
    )


def show_priors_lesson() -> None:
    """Render the posteriors under Gaussian and Laplace priors, whose modes are the Ridge and Lasso estimates."""
    st.subheader("A penalty is a Bayesian prior")
    st.markdown(
        "Suppose you believe that effects are usually small. That **prior**, multiplied by the evidence in the data "
        "(the **likelihood**), gives the **posterior**. Its mode (its peak) is exactly a penalized estimate."
    )
    left, right = st.columns(2, gap="large")
    ols_estimate = left.slider("The OLS coefficient in the data", 0.0, 2.0, 1.0, 0.1, format="%.1f")
    prior_sd = right.slider("The prior's SD: how large you expect effects to be", 0.2, 1.5, 0.4, 0.1, format="%.1f")
    for column, (penalty_name, prior_name) in zip(st.columns(2, gap="large"), priors.PRIOR_NAMES.items(), strict=True):
        fit = priors.compute_posterior(penalty_name, ols_estimate, prior_sd)
        with column:
            show_panel_heading(
                f"**A {prior_name} prior** gives {'the Lasso' if penalty_name == 'lasso' else 'Ridge'}",
                f"Posterior mode **{fit.posterior_mode:.3f}** · {penalty_name.title()} at λ = {fit.lambda_:.2f}: "
                f"**{fit.penalized_estimate:z.3f}** · posterior mean {fit.posterior_mean:z.3f}",
            )
            show_spec(
                charts.plot_densities(fit, penalty_name), f"A {prior_name} prior, the likelihood and the posterior"
            )
    show_conclusion(
        "A narrower prior is a larger λ. Lower the OLS coefficient, and the Laplace prior's cusp keeps the mode at "
        "exactly zero, while much of the posterior lies away from zero. A variable that the Lasso drops has not been "
        "shown to have no effect."
    )
    st.caption(
        "With n rows, noise σ and a prior SD of τ, Ridge's λ is sd(outcome) × σ² / (n τ²), and the Lasso's "
        f"is √2 σ² / (n τ). Here n = {priors.ROW_COUNT} and σ = {priors.NOISE_SD:g}."
    )


def show_p_values_lesson() -> None:
    """Render the null distribution of ordinary p-values after selection, on the same rows and on new rows."""
    st.subheader("Pure noise can look significant")
    st.markdown(
        f"In each of {p_values.SAMPLE_COUNT} samples of {p_values.ROW_COUNT} rows, the outcome is independent of every "
        f"variable. The Lasso selects {p_values.SELECTED_COUNT}, and an ordinary regression tests them. A valid test "
        f"would put about {p_values.ALPHA:.0%} of the p-values in each bar: :orange[**the dashed line**]."
    )
    left, _ = st.columns(2, gap="large")
    candidate_count = left.select_slider("Candidate variables", [p_values.SELECTED_COUNT, 10, 30, 100, 300, 1000], 100)
    titles = ("Tested on the rows that selected them", "Tested on new rows")
    p_value_samples = p_values.simulate_null_p_values(candidate_count)
    for column, title, sample in zip(st.columns(2, gap="large"), titles, p_value_samples, strict=True):
        with column:
            st.metric(title, f"{p_values.compute_rejection_rate(sample):.0%} significant")
            show_spec(charts.plot_p_value_histogram(sample), f"Histogram of p-values. {title}")
    show_conclusion(
        "This is selection bias. The selected variables are those that happened to fit these rows best, and the "
        "ordinary test ignores how many were tried, so the refit's own p-values are too small. Use the evidence table "
        "instead, which is adjusted for selection."
    )


# The label and the render function of each lesson, by its `topic` query parameter.
LESSONS = {
    "penalties": ("Penalties", show_penalties_lesson),
    "geometry": ("Geometry", show_geometry_lesson),
    "bias-variance": ("Bias and variance", show_bias_variance_lesson),
    "sparsity": ("Sparse and dense", show_sparsity_lesson),
    "curves": ("Splines", show_nonlinearity_lesson),
    "standardization": ("Standardization", show_standardization_lesson),
    "priors": ("Priors", show_priors_lesson),
    "p-values": ("P-values", show_p_values_lesson),
}

st.title("Learn")
# The URL determines the open lesson, so that links from other pages and the back button work.
requested_topic = st.query_params.get("topic", "")
topic = requested_topic if requested_topic in LESSONS else DEFAULT_TOPIC
st.session_state["learn_topic"] = topic
st.segmented_control(
    "Topic",
    list(LESSONS),
    key="learn_topic",
    on_change=lambda: st.query_params.update(topic=st.session_state["learn_topic"]),
    format_func=lambda key: LESSONS[key][0],
    required=True,
    label_visibility="collapsed",
)
_, show_lesson = LESSONS[topic]
show_lesson()
