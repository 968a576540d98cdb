"""Show a model's held-out metrics and charts, with an adjustable classification threshold."""

import numpy as np
import streamlit as st

from shortlist.messages.errors import InputError
from shortlist.model.model import Model
from shortlist.report import accuracy, outcome_groups
from shortlist.report.blocks import ChartRow, MetricTiles, ReportTable, Section
from shortlist.report.charts.validation import build_held_out_chart, build_outcome_groups_chart
from shortlist.report.charts.validation_details import build_detail_charts
from shortlist.report.column_formats import get_column_format
from shortlist.report.validation_details import build_detail_sections
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.views.display import show_chart
from shortlist.ui.views.sections import show_block
from shortlist.ui.widgets import bind_view_state, build_option_arguments, show_expander
from shortlist.validation.decision_curve import HORIZON, EventProbabilities, choose_default_class
from shortlist.validation.details import DetailedMetrics
from shortlist.validation.external import Evaluation
from shortlist.validation.metrics import HeldOutMetrics


def show_evaluation(evaluation: Evaluation) -> None:
    """Show the warnings, headline, charts and metrics of `evaluation`, a model's test on external or held-out rows."""
    for sentence in accuracy.list_evaluation_warnings(evaluation):
        st.warning(sentence, icon=":material/warning:")
    headline, _warnings, *metric_blocks = accuracy.build_evaluation_blocks(evaluation)
    show_block(headline)
    model = evaluation.scored.model
    show_validation_charts(evaluation, model.roles.get("duration", model.outcome), "evaluated")
    for block in Section("", metric_blocks).blocks:
        show_block(block)


def show_validation_details(metrics: DetailedMetrics, model: Model, key: str) -> None:
    """Show the comparisons, subgroups, horizons and lift in `metrics`, which evaluate `model`.

    Each table is in an expander below its charts. `key` is the prefix of the expanders' keys.
    """
    charts = build_detail_charts(metrics, model)
    for section in build_detail_sections(metrics, model):
        for block in section.blocks:
            if isinstance(block, ChartRow):
                row_charts = [charts[name] for name in block.names if name in charts]
                for column, chart in zip(st.columns(2, gap="medium"), row_charts, strict=False):
                    with column:
                        show_chart(chart)
            elif not isinstance(block, ReportTable):
                show_block(block)
            elif expander := show_expander(f"{section.title}: table", f"{key} {block.name}"):
                with expander:
                    show_block(block)


def show_validation_charts(metrics: HeldOutMetrics, outcome: str, key: str) -> None:
    """Show the family's held-out charts for `metrics`, with controls for the class, horizon and threshold.

    `outcome` is the outcome's description for the labels, and `key` the prefix of the widget keys.
    """
    predictions = metrics.predictions
    chart_names = predictions.family.held_out_plots
    if groups_chart := build_outcome_groups_chart(predictions, outcome):
        with st.container(width=760):
            st.markdown(escape_markdown(" ".join(outcome_groups.describe_outcome_groups(metrics))))
            show_chart(groups_chart)
    if not chart_names:
        return
    event = _show_event_control(metrics, key)
    try:
        probabilities = accuracy.compute_event_probabilities(metrics, event)
        event_description = accuracy.describe_event(metrics, event)
    except InputError as error:
        st.error(format_error_message(error), icon=":material/error:")
        return
    if event_description:
        st.markdown(escape_markdown(event_description))
    # The charts are laid out above the threshold slider, but depend on its value.
    chart_columns = st.columns(max(len(chart_names), 2), gap="medium")
    threshold = _show_threshold_control(probabilities, key) if probabilities and "roc" in chart_names else None
    for column, name in zip(chart_columns, chart_names, strict=False):
        with column:
            show_chart(build_held_out_chart(metrics, name, outcome, threshold, event))


def _show_threshold_control(probabilities: EventProbabilities, key: str) -> float:
    """Show a threshold slider and the metrics of `probabilities` at its value. Return the threshold, in (0, 1).

    `key` is the prefix of the slider's key in the view state.
    """
    slider_column, metrics_column = st.columns([1, 2], gap="medium", vertical_alignment="center")
    percent = bind_view_state(
        slider_column.slider,
        "Classification threshold",
        f"{key} threshold",
        round(100 * accuracy.compute_default_threshold(probabilities)),
        min_value=1,
        max_value=99,
        format="%d%%",
        help="A row is classified as an event if its predicted probability is at least this.",
    )
    threshold = percent / 100
    values = probabilities.compute_threshold_metrics(np.array([threshold])).iloc[0]
    tiles = {}
    for name in accuracy.THRESHOLD_METRICS:
        column_format = get_column_format(name)
        tiles[column_format.title] = column_format.format_value(values[name]) or "–"
    with metrics_column:
        show_block(MetricTiles(tiles))
    return threshold


def _show_event_control(metrics: HeldOutMetrics, key: str) -> float | None:
    """Show the control that defines the event for `metrics`. Return a class index, a survival horizon, or None.

    `key` is the prefix of the control's key in the view state.
    """
    predictions = metrics.predictions
    if levels := predictions.family.levels:
        labels = {int(index): levels[int(index)] for index in np.unique(predictions.y)}
        return bind_view_state(
            st.selectbox,
            "Class",
            f"{key} class of {list(labels)}",
            choose_default_class(predictions),
            **build_option_arguments(labels),
            width=260,
        )
    if HORIZON in metrics:
        return bind_view_state(
            st.number_input, "Time horizon", f"{key} horizon", metrics[HORIZON], format="%g", width=260
        )
    return None
