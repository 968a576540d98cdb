"""Step 1: load a table, choose the outcome, and review how the rows and columns are preprocessed."""

import streamlit as st

from shortlist.analysis.column_profile import profile_columns
from shortlist.design.design import Design
from shortlist.detection.hints import find_file_hints
from shortlist.messages.phrases import pluralize
from shortlist.report.charts.outcome_distribution import plot_outcome_distribution
from shortlist.settings import get_setting_title
from shortlist.ui import navigation
from shortlist.ui.controls import file_picker, preprocessing
from shortlist.ui.controls.hints import show_hints
from shortlist.ui.controls.holdout import show_holdout_controls
from shortlist.ui.controls.outcome import find_outcome_error_hints, show_outcome_controls
from shortlist.ui.controls.predictor_structure import show_predictor_structure_controls
from shortlist.ui.controls.reference_levels import show_reference_controls
from shortlist.ui.controls.repairs import show_repairs
from shortlist.ui.controls.roles import show_roles_table
from shortlist.ui.controls.sample_size import show_sample_size
from shortlist.ui.controls.survival import show_unused_survival_controls
from shortlist.ui.controls.transforms import show_transform_controls
from shortlist.ui.markdown import escape_markdown, format_bullets, format_code
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.display import show_preview, show_spec, show_table
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.views.notices import check_restored_selection, show_notices, show_reset_buttons
from shortlist.ui.widgets import show_change_button, show_column_picker, show_tabs

DESIGN_TIMEOUT_SECONDS = 1


def show_column_profile(design: Design) -> None:
    """Show the type, range and missing values of each column of `design`, computed in a background job."""
    job = workspace.submit_for_design(design, "profile", lambda _: profile_columns(design), "Profiling the columns")
    if (profile := poll_job(job, "profile")) is not None:
        show_table(profile, {name: name.capitalize() for name in profile.columns}, key="columns")


workspace = get_workspace()
table = workspace.table
settings = workspace.settings

if table is None or workspace.data_source is None:
    st.title("From a raw table to a short list of predictors you can defend", anchor=False)
    show_notices()
    if navigation.poll_file_load():
        file_picker.show_load_error()
        file_picker.show_pending_recipe()
        file_picker.show_other_tabs()
        file_picker.show_file_picker()
    st.stop()

navigation.show_page_header("data")
if not navigation.poll_file_load():
    st.stop()
file_picker.show_load_error()
file_picker.show_pending_recipe()
row_count, column_count = table.frame.shape
with st.container(horizontal=True, wrap=False):
    shape_text = f"{pluralize(row_count, 'row')}, {pluralize(column_count, 'column')}"
    title = f"**{escape_markdown(table.name)}** · {shape_text} · :primary[Use other data]"
    with st.expander(title, key=f"other data {workspace.load_count}", icon=":material/table:"):
        file_picker.show_file_picker()
    file_picker.show_undo_button()
recipe_status_slot = st.container()

columns = table.frame.columns.tolist()
predictor_columns = [column for column in columns if column != settings.target]
design_job = workspace.submit_design() if settings.target else None
design: Design | None = None
if design_job is not None:
    design_job.wait(DESIGN_TIMEOUT_SECONDS)
    design = design_job.value
if design is not None and workspace.drop_unsatisfiable_choices(design):
    st.rerun()

controls_column, summary_column = st.columns([6, 5], gap="large")
with controls_column:
    outcome_label = f"**{get_setting_title('target')}**"
    show_column_picker("target", columns, placeholder="Choose the column to explain or predict", label=outcome_label)
    if settings.target:
        show_outcome_controls(table.frame, design, predictor_columns)
        show_roles_table(design, predictor_columns)
    else:
        show_change_button(f"Use the last column, {format_code(columns[-1])}", {"target": columns[-1]}, "last column")
with summary_column:
    if design_job is not None and poll_job(design_job, "design", timeout=0) is not None:
        if design is None:  # the job finished after the controls were rendered without it
            st.rerun()
        used_row_count = len(design.row_indices)
        rows_text = f"{used_row_count:,} of {row_count:,}" if used_row_count < row_count else f"{used_row_count:,}"
        with st.container(horizontal=True):
            st.metric("Rows used", rows_text)
            st.metric("Candidates", f"{design.candidate_count:,}")
            st.metric("Set aside", f"{len(design.excluded_columns):,}")
        show_spec(plot_outcome_distribution(design), "The outcome's distribution")
        show_sample_size(design)
    elif design_job is not None and design_job.error is not None and design_job.question is None:
        with st.container(horizontal=True, gap="xsmall"):
            for index, fix in enumerate(design_job.suggested_fixes):
                show_change_button(escape_markdown(fix.action), fix.change, f"design fix {index}")
        show_reset_buttons()

if design is not None and workspace.restored_recipe is not None:
    with recipe_status_slot:
        analysis = poll_job(workspace.submit_cross_validation(design, settings), "curve", timeout=0)
        if analysis is not None:
            check_restored_selection(analysis.with_settings(settings), confirm=True)

show_repairs(design.resolution.repairs if design else table.repairs)
hints = (poll_job(workspace.submit_hints(design), "hints") or []) if design else find_file_hints(table)
if design_job is not None and design_job.error is not None:
    hints += find_outcome_error_hints(table.frame)
# `show_outcome_controls` has already shown the question about the outcome.
show_hints([hint for hint in hints if hint.kind != "survival"])

notes = [str(note) for note in table.notes]
if design is not None:
    notes += map(str, design.notes)
if notes:
    st.caption(format_bullets(notes))

labels = ["Preview", "Columns", "Set aside", "More options", "Join a table", "Read options", "Load a recipe"]
open_label, tab = show_tabs(labels, "data tab")
with tab:
    if open_label == "Preview":
        show_preview(table.frame, settings.target)
    elif open_label == "More options":
        show_unused_survival_controls(predictor_columns)
        preprocessing.show_advanced_options()
        show_transform_controls(table)
        show_reference_controls(design)
        show_predictor_structure_controls(design)
        show_holdout_controls(table.frame, predictor_columns)
    elif open_label == "Read options":
        if workspace.pending_load is None:
            st.caption(f"{escape_markdown(table.name)} was read as {table.format}. A change here reloads it.")
            file_picker.show_read_options(workspace.data_source, settings.reading, table)
        else:
            st.caption("First correct or dismiss the error above.")
    elif open_label == "Join a table":
        file_picker.show_join_controls(workspace.data_source, settings.reading, table, "join")
    elif open_label == "Load a recipe":
        file_picker.show_recipe_uploader("recipe")
    elif design is None:
        st.caption("This is shown once a valid outcome is chosen.")
    elif open_label == "Set aside":
        preprocessing.show_excluded_columns(design)
    else:
        show_column_profile(design)
