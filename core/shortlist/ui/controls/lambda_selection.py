"""Controls that choose λ: a rule, a slider, a maximum number of variables, and a click on the curve.

The callbacks are defined here because one defined in a page would keep that page's table alive after its tab closes.
"""

from dataclasses import replace
from functools import partial

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.messages.phrases import pluralize
from shortlist.report.charts.catalog import build_chart
from shortlist.report.charts.tuning import CLICK_SELECTION, plot_cv_curve
from shortlist.report.number_formats import format_number
from shortlist.settings import RULE_LABELS, get_setting_title
from shortlist.ui.server.session import change_settings
from shortlist.ui.views.display import show_chart
from shortlist.ui.widgets import bind_setting_widget, build_option_arguments, show_expander

# The key in `st.session_state` of the last click on the curve: the chart's version and the index of λ.
_LAST_CLICK_KEY = "last click"


def show_lambda_controls(analysis: Analysis) -> None:
    """Show the rule selector and a slider over the λ grid of `analysis`. A manual λ deselects the rule."""
    settings = analysis.settings
    selection = analysis.selection
    rule_labels = dict(RULE_LABELS)
    if selection.curve.projection_index is not None:
        rule_labels["guarded_1se"] = "Reference model" if selection.curve.penalty.reference else "Global test"
    rule_column, slider_column = st.columns([3, 2], gap="large")
    bind_setting_widget(
        rule_column.segmented_control,
        "rule",
        settings.rule if settings.at_lambda is None else None,
        lambda rule: change_settings(rule=rule or settings.rule, at_lambda=None),
        **build_option_arguments(rule_labels),
        wrap=True,
    )
    lambda_by_label = {format_number(value): float(value) for value in selection.curve.lambdas[::-1]}
    bind_setting_widget(
        slider_column.select_slider,
        "at_lambda",
        format_number(selection.lambda_),
        lambda label: change_settings(at_lambda=lambda_by_label[label]),
        label=f"{get_setting_title('at_lambda')}: drag, or click the curve",
        options=list(lambda_by_label),
    )


def show_max_variables_control(analysis: Analysis) -> None:
    """Show an expander with the `max_variables` input, and the chart of error against model size for `analysis`."""
    settings = analysis.settings
    max_variables = settings.max_variables if settings.at_lambda is None else None
    expander = show_expander("Limit the number of variables", "size limit", default=max_variables is not None)
    if expander is None:
        return
    input_column, chart_column = expander.columns([1, 3], gap="large")
    bind_setting_widget(
        partial(input_column.number_input, value=None),
        "max_variables",
        max_variables,
        lambda count: change_settings(max_variables=count, at_lambda=None),
        min_value=1,
        step=1,
        placeholder="No limit",
    )
    if chart := build_chart(analysis, "price"):
        with chart_column:
            show_chart(chart)


def show_tuning_charts(analysis: Analysis) -> None:
    """Show the coefficient paths of `analysis`, and its cross-validation curve, on which a click sets λ."""
    lambdas = analysis.selection.curve.lambdas
    lambda_index = analysis.selection.lambda_index
    # A second click on the same point fires no event, so the chart gets a new key once λ has moved away from a click.
    chart_version, clicked_index = st.session_state.get(_LAST_CLICK_KEY, (0, lambda_index))
    if clicked_index != lambda_index:
        chart_version += 1
    key = f"curve-{chart_version}"

    def handle_click() -> None:
        for point in st.session_state[key].selection.get(CLICK_SELECTION) or ():
            index = min(int(point["position"]), len(lambdas) - 1)
            last_version, last_index = st.session_state.get(_LAST_CLICK_KEY, (0, None))
            # A chart that has been replaced can report its click again.
            if chart_version > last_version or (chart_version == last_version and index != last_index):
                st.session_state[_LAST_CLICK_KEY] = chart_version, index
                change_settings(at_lambda=float(lambdas[index]))

    left, right = st.columns(2, gap="large")
    if curve_chart := build_chart(analysis, "cv_curve"):
        clickable_chart = replace(curve_chart, build_spec=lambda: plot_cv_curve(analysis, clickable=True))
        with left:
            show_chart(clickable_chart, key=key, on_select=handle_click)
    if paths_chart := build_chart(analysis, "paths"):
        with right:
            show_chart(paths_chart)
    if subset_size := analysis.selection.curve.subset_size:
        st.caption(
            f"Both charts are flat where the best subset of {pluralize(subset_size, 'variable')} replaces a larger "
            "model. Each fold repeats the search for it. A manual λ removes the limit."
        )
