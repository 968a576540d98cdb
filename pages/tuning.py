"""Step 3: choose λ, the regularization strength, on the cross-validation curve."""

from functools import partial

import pandas as pd
import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.report.charts.tuning import has_cv_curve
from shortlist.report.signal_text import describe_signal
from shortlist.report.summary_text import format_cv_error, format_headline
from shortlist.settings import MAX_FOLDS, MAX_REPEATS, MAX_SEED
from shortlist.ui import navigation
from shortlist.ui.controls.best_candidates import show_best_candidates_control
from shortlist.ui.controls.constraints import show_constraint_controls
from shortlist.ui.controls.lambda_selection import show_lambda_controls, show_max_variables_control, show_tuning_charts
from shortlist.ui.controls.nonlinear_terms import show_term_controls
from shortlist.ui.markdown import escape_markdown, format_code_list
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state.outcome_families import infer_outcome_family
from shortlist.ui.widgets import (
    bind_setting,
    build_option_arguments,
    show_change_button,
    show_column_picker,
    show_expander,
)

navigation.show_page_header("tuning")
workspace = get_workspace()
# The progress bar and the result share one container, so that the expanders below keep their identity during a job.
result_slot = st.container()
with result_slot:
    design = navigation.poll_design()
    analysis = navigation.poll_analysis(design)
settings = workspace.settings
table = workspace.table
if table is None or not settings.target:
    st.stop()


def show_cross_validation_controls(frame: pd.DataFrame) -> None:
    """Show the controls for the folds, repeats, seed and error measure, and a picker of a fold column of `frame`."""
    with st.container(horizontal=True):
        bind_setting(st.number_input, "folds", min_value=2, max_value=MAX_FOLDS, disabled=bool(settings.fold_column))
        bind_setting(
            partial(st.number_input, value=None), "repeats", min_value=1, max_value=MAX_REPEATS, placeholder="Automatic"
        )
        bind_setting(st.number_input, "seed", min_value=0, max_value=MAX_SEED)
        family = analysis.selection.family if analysis else infer_outcome_family(frame[settings.target], settings)
        measure_labels = {name: measure.label for name, measure in family.measures.items()} if family else {}
        if len(measure_labels) > 1 or settings.measure not in measure_labels:
            # The current measure is listed even if the family rejects it, so that the user can replace it.
            measure_labels = {settings.measure: settings.measure} | measure_labels
            bind_setting(st.selectbox, "measure", **build_option_arguments(measure_labels))
        show_column_picker("fold_column", [column for column in frame.columns.tolist() if column != settings.target])
    if settings.lambdas is not None:
        show_change_button("Use the default λ grid, not the recipe's", {"lambdas": None}, "default grid")


def show_tuning_result(analysis: Analysis) -> None:
    """Show the controls for λ, and the cross-validation error, charts and selected variables of `analysis`."""
    selection = analysis.selection
    is_sparse = selection.curve.penalty.is_sparse
    if has_cv_curve(analysis):
        show_lambda_controls(analysis)
    else:
        st.info("There is nothing to tune: this fit has a single λ. Go to the next step.", icon=":material/info:")
    error_label, error_text = format_cv_error(analysis)
    st.markdown(f"**{format_headline(analysis)}** {error_label}: {error_text}.")
    show_tuning_charts(analysis)
    if is_sparse and len(selection.active_variables):
        st.markdown(f"Selected: {format_code_list(selection.selected)}")
    if signal_sentences := describe_signal(selection):
        st.markdown(escape_markdown(" ".join(signal_sentences)))
    show_best_candidates_control(selection)
    if selection.curve.unconverged_count:
        st.warning(analysis.convergence_warning, icon=":material/warning:")
    if is_sparse and has_cv_curve(analysis):
        show_max_variables_control(analysis)


if analysis is not None:
    with result_slot:
        show_tuning_result(analysis)
if expander := show_expander("Nonlinear effects and interactions", "term options"):
    with expander:
        show_term_controls(design, analysis)
        show_constraint_controls(design, analysis)
if expander := show_expander("Cross-validation settings", "fold options", default=workspace.has_fit_error):
    with expander:
        show_cross_validation_controls(table.frame)
navigation.show_learn_link("bias-variance", "Why regularization improves prediction")
