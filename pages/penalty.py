"""Step 2: choose the penalty, with a recommendation and a comparison on the same folds."""

from functools import partial

import streamlit as st

from shortlist.analysis.penalty_recommendation import (
    DECISION_TABLE,
    PenaltyRecommendation,
    characterize_design,
    recommend_penalty,
)
from shortlist.report import tables
from shortlist.report.charts.tuning import plot_error_by_model_size
from shortlist.report.signal_text import uses_projection_rule
from shortlist.settings import RULE_LABELS, get_setting_title
from shortlist.solvers.penalties import AUTO, PENALTY_CHOICES
from shortlist.ui import navigation
from shortlist.ui.controls.goal import show_goal_controls
from shortlist.ui.controls.l1_ratio import show_l1_ratio_controls
from shortlist.ui.markdown import escape_markdown, format_bullets, format_markdown_table
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state import setting_changes
from shortlist.ui.state.setting_differences import diff_settings
from shortlist.ui.views.display import show_spec, show_table
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.views.sections import show_block
from shortlist.ui.widgets import bind_setting, bind_view_state, build_option_arguments, show_change_button
from shortlist.validation.penalty_comparison import BASIC_PENALTIES, TUNED_PENALTIES, ModelComparison

navigation.show_page_header("penalty")
design = navigation.require_design()
workspace = get_workspace()
settings = workspace.settings


def show_penalty_controls() -> None:
    """Show the penalty selector with its options, the model presets, and links to the Learn page."""
    current_penalty = PENALTY_CHOICES[settings.penalty]
    selector_slot = st.container()
    include_advanced = bind_view_state(st.toggle, "More penalties", "more penalties", False)
    include_advanced = include_advanced or current_penalty.is_advanced
    penalties = [penalty for penalty in PENALTY_CHOICES.values() if include_advanced or not penalty.is_advanced]
    bind_setting(
        selector_slot.radio,
        "penalty",
        label=f"**{get_setting_title('penalty')}**",
        **build_option_arguments({penalty.name: penalty.label for penalty in penalties}),
        captions=[penalty.description for penalty in penalties],
    )
    if current_penalty.l1_ratio is None:
        show_l1_ratio_controls()
    bind_setting(st.toggle, "shapes")
    with st.container(horizontal=True):
        if settings != settings.replace(**setting_changes.TEXTBOOK_MODEL):
            help_text = "The ordinary Lasso at the 1-SE rule, with linear terms only, as in glmnet."
            show_change_button("Use the textbook model", setting_changes.TEXTBOOK_MODEL, "textbook", help=help_text)
        if settings != settings.replace(**setting_changes.DEFAULT_MODEL):
            help_text = "The automatic penalty at its default λ, with a search for splines and interactions."
            show_change_button("Back to the default model", setting_changes.DEFAULT_MODEL, "default", help=help_text)
    if not current_penalty.is_tuned:
        # Fit now, so that the error appears on this page if there is no unique solution.
        poll_job(workspace.submit_cross_validation(design, settings), "curve")
    with st.container(gap=None):
        navigation.show_learn_link("penalties", "See the penalties side by side")
        navigation.show_learn_link("sparsity", "Sparse and dense signals")
        navigation.show_learn_link("geometry", "Why the Lasso gives exact zeros")
        navigation.show_learn_link("curves", "What a linear term misses")
        navigation.show_learn_link("priors", "A penalty as a Bayesian prior")


def show_recommendation(recommendation: PenaltyRecommendation) -> None:
    """Show `recommendation` with the settings that it would change, its reasons, and the decision table."""
    changes = setting_changes.get_recommended_changes(settings, recommendation.change)
    differences = diff_settings(settings, settings.replace(**changes))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"Recommended: {recommendation.label}", anchor=False)
        if differences:
            label = "Use these settings" if settings.penalty == changes["penalty"] else f"Use {recommendation.label}"
            show_change_button(label, changes, "accept", icon=":material/check:")
        else:
            st.badge("In use", icon=":material/check:", color="green")
    if differences:
        sentences = [
            f"{title}: **{escape_markdown(after)}**, instead of {escape_markdown(before)}."
            for _, title, before, after in differences
        ]
        st.caption(" ".join(sentences))
    st.markdown(format_bullets(recommendation.reasons))
    rows = []
    for situation, cells in DECISION_TABLE.items():
        if situation == recommendation.situation:
            rows.append([":primary[:material/arrow_forward:]", *(f":primary[**{cell}**]" for cell in cells)])
        else:
            rows.append(["", *cells])
    st.markdown(format_markdown_table(["", "When", "Use"], rows))


def show_comparison(comparison: ModelComparison, rule: str) -> None:
    """Show the errors and selected variables in `comparison`, whose penalties each chose λ by `rule`."""
    st.markdown(escape_markdown(comparison.verdict))
    chart_column, table_column = st.columns(2, gap="large")
    with chart_column:
        show_spec(plot_error_by_model_size(comparison.results), "Error against the number of variables")
        rule_label = RULE_LABELS[rule]
        if any(map(uses_projection_rule, comparison.results.values())):
            rule_label += "; for the preconditioned Lasso, the global test and its reference model"
        st.caption(f"Each point is a penalty at its own λ ({rule_label}), ± 1 standard error.")
    with table_column:
        show_block(tables.build_penalty_comparison_table(comparison))
    selections = comparison.tabulate_selections()
    with st.expander("Variables selected by each penalty"):
        titles = {name: PENALTY_CHOICES[name].label for name in selections.columns}
        show_table(selections, titles, key="selections by penalty")


controls_column, recommendation_column = st.columns([2, 3], gap="large")
with controls_column:
    show_penalty_controls()
with recommendation_column.container(border=True):
    show_goal_controls(design)
    job = workspace.submit_for_design(
        design, "characteristics", partial(characterize_design, design), "Characterizing the table"
    )
    characteristics = poll_job(job, "characteristics")
    if characteristics is not None and settings.penalty == AUTO.name:
        # The next page needs this fit too. It uses every row and setting, so its signal kind is the one to explain.
        analysis = poll_job(workspace.submit_cross_validation(design, settings), "curve")
        if analysis is not None:
            characteristics = characteristics.with_signal_of(analysis.selection)
    recommendation_slot = st.container()  # filled last, because the recommendation can depend on the comparison

st.subheader("Compare penalties on the same folds", anchor=False)
is_prediction_goal = settings.goal == "predict"
set_labels = {"basic": "The Lassos, Elastic Net and Ridge", "all": f"All {len(TUNED_PENALTIES)} penalties"}
penalty_set = bind_view_state(
    st.pills, "Compare", "penalty set", None, **build_option_arguments(set_labels), label_visibility="collapsed"
)
comparison = None
if penalty_set or is_prediction_goal:
    rule = "min" if is_prediction_goal else settings.rule
    penalty_names = TUNED_PENALTIES if penalty_set == "all" else BASIC_PENALTIES
    job = workspace.submit_penalty_comparison(design, settings.replace(rule=rule), penalty_names)
    comparison = poll_job(job, "compare")
    if comparison is not None:
        show_comparison(comparison, rule)

with recommendation_slot:
    if is_prediction_goal and comparison is None:
        st.caption("The recommendation depends on the comparison below.")
    elif characteristics is not None:
        show_recommendation(recommend_penalty(characteristics, settings.goal, comparison))
