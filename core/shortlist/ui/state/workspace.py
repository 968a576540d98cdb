"""`Workspace`: one browser tab's table, its `Settings`, and the background jobs that depend on them.

A job is discarded as soon as a setting that it depends on changes, so a page never shows a stale result.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from shortlist.analysis.analysis import Analysis, Check, fit_analysis
from shortlist.design.design import Design
from shortlist.detection.hints import find_hints
from shortlist.detection.resolve import prepare_design
from shortlist.examples import Example
from shortlist.io.loading import TableSource
from shortlist.io.options import ReadOptions
from shortlist.io.table import DataTable
from shortlist.messages.errors import Cancelled
from shortlist.persistence.recipe import Recipe
from shortlist.settings import VALIDATION_SETTINGS, Settings
from shortlist.ui.state import memory, preload, setting_changes
from shortlist.ui.state.data_source import DataSource, LoadedData, ViewState, load_data_source
from shortlist.ui.state.jobs import Job, JobTask
from shortlist.utils.progress import ProgressCallback
from shortlist.validation.penalty_comparison import compare_penalties
from shortlist.validation.term_comparison import compare_terms

# The settings that a job depends on: none, those of the design, those of the curve except the penalty ("folds"),
# those of the curve, all but those of the validation ("model"), or all.
type DependencyStage = Literal["none", "design", "folds", "curve", "model", "all"]


class JobInputs(NamedTuple):
    """The table and the settings from which a job's task was built."""

    table: DataTable | None
    settings: Settings


class PendingLoad(NamedTuple):
    """A data source, and the job that is loading it or has failed to."""

    data_source: DataSource
    job: Job


class WidgetBinding(NamedTuple):
    """The value that a widget shows, and the function to call with its new value."""

    value: Any
    on_change: Callable[[Any], object]


class PinnedRun(NamedTuple):
    """A snapshot of a result, for comparison with a later one. `metrics` holds formatted values by label."""

    table_name: str
    summary: str
    settings: Settings
    selected: list[str]
    metrics: dict[str, str]


class Workspace:
    """The state of one browser tab. Page runs and the cleanup loop call it from different threads.

    Attributes:
        data_source: The source of `table`.
        table: The loaded table, or None.
        settings: The current settings.
        view: The UI state that is not a setting.
        pending_load: The file that is being loaded, or that failed to load.
        previous_source: The source of the previous table with its last settings, for undo.
        pending_recipe: A recipe that was uploaded before its table.
        restored_recipe: The recipe that `settings` come from, until a setting is changed.
        notices: Messages about the recipe, and about settings that did not apply to the table.
        changed_settings: The names of the settings that the user has changed, most recent first.
        pinned_run: The result that was pinned for comparison.
        is_state_lost: Whether the tab had a session that the server no longer has.
        widget_bindings: The binding of each rendered widget, by widget key.
        load_count: The number of different tables loaded so far; reloads with other options do not count.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._jobs: dict[str, tuple[DependencyStage, Job]] = {}
        self.widget_bindings: dict[str, WidgetBinding] = {}
        self.load_count = 0
        self._reset_state()

    def _reset_state(self) -> None:
        self.data_source: DataSource | None = None
        self.table: DataTable | None = None
        self.settings = Settings(target=setting_changes.NO_OUTCOME)
        self.view = ViewState()
        self._table_bytes = 0
        self.pending_load: PendingLoad | None = None
        self.previous_source: DataSource | None = None
        self.pending_recipe: Recipe | None = None
        self.restored_recipe: Recipe | None = None
        self.notices: list[str] = []
        self.changed_settings: list[str] = []
        self.pinned_run: PinnedRun | None = None
        self.is_state_lost = False

    def copy(self) -> Workspace:
        """Return an independent workspace with the same table, settings and UI state, but no jobs."""
        duplicate = Workspace()
        with self._lock:
            duplicate.data_source = self.data_source
            duplicate.table = self.table
            duplicate.settings = self.settings
            duplicate.view = self.view.copy()
            duplicate._table_bytes = self._table_bytes
            duplicate.pending_recipe = self.pending_recipe
            duplicate.restored_recipe = self.restored_recipe
            duplicate.notices = self.notices
            duplicate.pinned_run = self.pinned_run
        return duplicate

    @property
    def is_empty(self) -> bool:
        """Whether there is no table, pending load, pending recipe or upload."""
        return not (self.table or self.pending_load or self.pending_recipe or self.view.uploads)

    @property
    def size_bytes(self) -> int:
        """The estimated bytes of the table and of every retained file, excluding job results."""
        pending_load = self.pending_load
        candidates = [self.data_source, self.previous_source, pending_load.data_source if pending_load else None]
        data_sources = [data_source for data_source in candidates if data_source is not None]
        views = [self.view, *(data_source.view for data_source in data_sources)]
        files = [file for data_source in data_sources for file in (data_source.source, data_source.join_content)]
        files += [upload.content for view in views for upload in view.uploads.values()]
        size_by_identity = {id(file): len(file) for file in files if isinstance(file, bytes)}
        return self._table_bytes + sum(size_by_identity.values())

    def open_source(self, data_source: DataSource) -> None:
        """Start loading `data_source`. The current table and its jobs remain until `finish_load` replaces them."""
        with self._lock:
            self.cancel_load()
            job = Job(partial(load_data_source, data_source), "Reading the file", preload.import_job)
            self.pending_load = PendingLoad(data_source, job)

    def open_file(self, source: TableSource, name: str) -> None:
        """Start loading `source` under the display name `name`, with the pending recipe if there is one."""
        self.open_source(DataSource(source, name).with_recipe(self.pending_recipe))

    def open_example(self, example: Example) -> None:
        """Start loading `example`, with the pending recipe if there is one, or else with its own settings."""
        data_source = DataSource(example.make(), example.label, example.settings, example)
        self.open_source(data_source.with_recipe(self.pending_recipe))

    def reload_with_options(self, options: ReadOptions) -> None:
        """Reload the pending file, or else the current one, with the read `options`, and clear a manual λ."""
        self.reload_with_changes(reading=options, at_lambda=None)

    def reload_with_changes(self, **changes: Any) -> None:
        """Reload the pending file, or else the current one, with `changes` to its settings or read options."""
        if data_source := self._get_latest_source():
            self.open_source(replace(data_source, settings=data_source.settings.replace(**changes)))

    def join_table(self, name: str | None, content: bytes | None) -> None:
        """Reload the table joined with the file `name` of bytes `content`, or without a join if both are None.

        The join's other options are cleared, unless they come from a recipe whose second table was not yet uploaded.
        """
        if data_source := self._get_latest_source():
            settings = data_source.settings.replace(join=name)
            if name is None or data_source.join_content is not None:
                settings = settings.replace(join_on=None, join_suffix=None, join_options={})
            self.open_source(replace(data_source, join_content=content, settings=settings))

    def apply_recipe(self, recipe: Recipe) -> None:
        """Reload the pending file, or else the current one, with the settings and read options of `recipe`."""
        if data_source := self._get_latest_source():
            self.open_source(data_source.with_recipe(recipe))

    def undo_load(self) -> None:
        """Start reloading the previous table with its last settings, if there is one."""
        if self.previous_source is not None:
            self.open_source(self.previous_source)

    def _get_latest_source(self) -> DataSource | None:
        """Return the source of the pending load if there is one, or else that of the current table."""
        return self.pending_load.data_source if self.pending_load else self._get_current_source()

    def _get_current_source(self) -> DataSource | None:
        """Return the current table's source with the current settings and UI state, or None without a table."""
        if self.data_source is None:
            return None
        return replace(self.data_source, settings=self.settings, recipe=None, view=self.view)

    def cancel_load(self) -> None:
        """Cancel and discard the pending load, if there is one."""
        if self.pending_load is not None:
            self.pending_load.job.cancel()
            self.pending_load = None

    def discard_failed_load(self) -> None:
        """Discard the pending load if it has failed, so that the next reload applies to the current table."""
        if self.pending_load is not None and self.pending_load.job.error is not None:
            self.cancel_load()

    def finish_load(self) -> None:
        """If the pending load has succeeded, make its table and settings current, and discard every job."""
        with self._lock:
            if self.pending_load is None or not self.pending_load.job.has_succeeded:
                return
            data_source = self.pending_load.data_source
            loaded: LoadedData = self.pending_load.job.value
            self.discard_results()
            self.cancel_load()
            if data_source.view is not self.view:
                self.load_count += 1
            if data_source.recipe is self.pending_recipe and loaded.settings.target == data_source.settings.target:
                self.pending_recipe = None
            self.previous_source = self._get_current_source()
            self.restored_recipe = data_source.recipe
            self.is_state_lost = False
            self.data_source = data_source
            self.table = loaded.table
            self._table_bytes = loaded.size_bytes
            self.settings = loaded.settings
            self.notices = loaded.notices
            self.view = data_source.view

    def change_settings(self, **changes: Any) -> None:
        """Apply `changes`, and discard the jobs that they invalidate. A changed read option reloads the table.

        Raises:
            InputError: If a value is invalid or names an unknown column. The workspace is then unchanged.
        """
        with self._lock:
            old_settings = self.settings
            new_settings = setting_changes.apply_changes(old_settings, **changes)
            table = self.table
            if table is not None:
                table, new_settings = setting_changes.update_transforms(table, old_settings, new_settings)
            needs_reload = new_settings.reading != old_settings.reading or self._restores_text_column(new_settings)
            if needs_reload and (data_source := self._get_current_source()):
                self.open_source(replace(data_source, settings=new_settings))
            elif new_settings != old_settings:
                self.table = table
                self.settings = new_settings
                self.changed_settings = list(dict.fromkeys([*changes, *self.changed_settings]))
                self.notices = []
                self.restored_recipe = None
                self._discard_jobs_where(lambda stage, _: not _is_same_at_stage(stage, old_settings, new_settings))

    def _restores_text_column(self, settings: Settings) -> bool:
        """Return whether `settings` brings back a text column that was in `exclude` when the table was read.

        Such a column is read as text if it fails to parse, so reading it again raises the original error.
        """
        if self.table is None or self.data_source is None:
            return False
        restored_names = set(self.data_source.settings.exclude) - set(settings.exclude)
        frame = self.table.frame
        return any(name in frame and frame[name].dtype.kind == "O" for name in restored_names)

    def drop_unsatisfiable_choices(self, design: Design) -> bool:
        """Remove from `keep` and `include` the columns that `design` excluded, and return whether there were any.

        Each removal adds a notice. A manual λ and the restored recipe are kept.
        """
        with self._lock:
            changes, notices = setting_changes.find_unsatisfiable_choices(self.settings, design.excluded_columns)
            if not (notices and self.table and design.is_built_from(self.table, self.settings)):
                return False
            earlier_notices = self.notices
            recipe = self.restored_recipe
            self.change_settings(**changes, at_lambda=self.settings.at_lambda)
            self.notices = earlier_notices + notices
            if recipe is not None:
                self.restored_recipe = replace(recipe, settings=recipe.settings.replace(**changes))
            return True

    def _submit_job(
        self,
        name: str,
        stage: DependencyStage,
        inputs: JobInputs,
        task: JobTask,
        status_text: str,
        predecessor: Job | None = None,
    ) -> Job:
        """Return the job called `name`. If there is none, start it with `task`, valid while `stage` is unchanged.

        A new job displays `status_text` in its progress bar, and waits for any `predecessor` to finish.

        Raises:
            Cancelled: If `inputs` are out of date, so that a superseded page run cannot register a stale job.
        """
        with self._lock:
            if inputs.table is not self.table or not _is_same_at_stage(stage, inputs.settings, self.settings):
                raise Cancelled
            if name not in self._jobs:
                self._jobs[name] = stage, Job(task, status_text, predecessor)
            return self._jobs[name][1]

    def submit_for_design(self, design: Design, name: str, task: JobTask, status_text: str) -> Job:
        """Return the job `name`, which runs `task` and is valid while the settings of `design` are unchanged.

        `status_text` is the initial text of its progress bar.
        """
        inputs = JobInputs(design.table, design.resolution.requested_settings)
        return self._submit_job(name, "design", inputs, task, status_text)

    def submit_for_analysis(self, analysis: Analysis, name: str, task: JobTask, status_text: str) -> Job:
        """Return the job `name`, which runs `task` and is valid while every setting of `analysis` is unchanged.

        A new job displays `status_text` in its progress bar.
        """
        inputs = JobInputs(analysis.selection.design.table, analysis.settings)
        return self._submit_job(name, "all", inputs, task, status_text)

    def submit_design(self) -> Job:
        """Return the job that builds the `Design` of the current table. Raise `Cancelled` if there is no table."""
        table, settings = self.table, self.settings
        if table is None:
            raise Cancelled
        task = partial(_build_design, table, settings)
        return self._submit_job("design", "design", JobInputs(table, settings), task, "Preparing the columns")

    def submit_hints(self, design: Design) -> Job:
        """Return the job that finds the hints for `design`."""
        return self.submit_for_design(design, "hints", lambda _: find_hints(design), "Checking the table")

    def submit_cross_validation(self, design: Design, settings: Settings) -> Job:
        """Return the job that fits an `Analysis` to `design` with `settings`.

        It stays valid if only the choice of λ changes.
        """
        task = partial(fit_analysis, design, settings)
        return self._submit_job("curve", "curve", JobInputs(design.table, settings), task, "Cross-validating")

    def submit_penalty_comparison(self, design: Design, settings: Settings, penalties: Sequence[str]) -> Job:
        """Return the job that cross-validates each of `penalties` on `design`, with the folds of `settings`."""
        name = f"compare {penalties} {settings.rule}"
        task = partial(compare_penalties, design, settings, penalties)
        return self._submit_job(name, "folds", JobInputs(design.table, settings), task, "Comparing penalties")

    def submit_term_comparison(self, analysis: Analysis) -> Job:
        """Return the job that compares the terms of `analysis` with the automatic and the linear terms.

        It uses the rule's λ, so that changing λ manually starts no new job.
        """
        at_rule = analysis.with_settings(analysis.settings.replace(at_lambda=None))
        name = f"term comparison {at_rule.settings.lambda_selection_key}"
        inputs = JobInputs(analysis.selection.design.table, analysis.settings)
        return self._submit_job(name, "curve", inputs, partial(compare_terms, at_rule.selection), "Comparing terms")

    def submit_scoring(self, analysis: Analysis | None, name: str, task: JobTask) -> Job:
        """Return the scoring job `name`. If `analysis` is None, `task` uses a saved model and ignores the settings."""
        if analysis is None:
            return self._submit_job(name, "none", JobInputs(self.table, self.settings), task, "Scoring")
        return self.submit_for_analysis(analysis, name, task, "Scoring")

    def submit_checks(self, analysis: Analysis, *checks: Check[Any]) -> dict[Check[Any], Job]:
        """Return one job for each of `checks` on `analysis`. Uncached checks run in order, as each uses every core."""
        jobs: dict[Check[Any], Job] = {}
        for check in checks:
            running_jobs = [job for job in jobs.values() if job.is_running]
            predecessor = running_jobs[-1] if running_jobs and not analysis.is_cached(check) else None
            task = partial(analysis.run_check, check)
            stage: DependencyStage = "all" if check.setting_names else "model"
            inputs = JobInputs(analysis.selection.design.table, analysis.settings)
            jobs[check] = self._submit_job(check.name, stage, inputs, task, check.status_text, predecessor)
        return jobs

    def list_running_jobs(self) -> list[Job]:
        """Return the jobs that are running, including that of the pending load."""
        with self._lock:
            jobs = [job for _, job in self._jobs.values()]
            if self.pending_load:
                jobs.append(self.pending_load.job)
        return [job for job in jobs if job.is_running]

    @property
    def has_fit_error(self) -> bool:
        """Whether the design job or the cross-validation job has failed."""
        with self._lock:
            return any(self._jobs[name][1].error for name in self._jobs.keys() & {"design", "curve"})

    def discard_jobs(self, *names: str) -> None:
        """Cancel and remove the jobs called `names`. Unknown names are ignored."""
        with self._lock:
            for name in self._jobs.keys() & names:
                _, job = self._jobs.pop(name)
                job.cancel()

    def resume_jobs(self) -> None:
        """Discard the cancelled and failed jobs, so that the next page run restarts them."""
        self._discard_jobs_where(lambda _, job: not (job.is_running or job.has_succeeded))

    def pause_jobs(self) -> None:
        """Discard the running jobs, which the next page run restarts. A pending load continues, as none would."""
        self._discard_jobs_where(lambda _, job: job.is_running)

    def discard_results(self) -> None:
        """Discard every job and widget binding, keeping the table and the settings."""
        self.widget_bindings.clear()
        self._discard_jobs_where(lambda _stage, _job: True)

    def close(self) -> None:
        """Cancel every job, and release the table and all other state."""
        with self._lock:
            self.discard_results()
            self.cancel_load()
            self._reset_state()

    def _discard_jobs_where(self, predicate: Callable[[DependencyStage, Job], bool]) -> None:
        """Cancel and remove each job for which `predicate(stage, job)` is true."""
        with self._lock:
            self.discard_jobs(*(name for name, (stage, job) in self._jobs.items() if predicate(stage, job)))


def _is_same_at_stage(stage: DependencyStage, old_settings: Settings, new_settings: Settings) -> bool:
    """Return whether `old_settings` and `new_settings` agree in every field that a job of `stage` depends on."""
    match stage:
        case "none":
            return True
        case "folds":  # a comparison of penalties does not depend on the selected penalty
            return old_settings.replace(penalty=new_settings.penalty).matches_through_stage("curve", new_settings)
        case "model":
            return (
                old_settings.replace(**{name: getattr(new_settings, name) for name in VALIDATION_SETTINGS})
                == new_settings
            )
        case "all":
            return old_settings == new_settings
        case _:
            return old_settings.matches_through_stage(stage, new_settings)


def _build_design(table: DataTable, settings: Settings, progress: ProgressCallback) -> Design:
    """Release the memory of the previous design and of parsing, then build the design of `table` with `settings`.

    `progress` is unused, but the `JobTask` signature requires it.
    """
    memory.release_memory()
    return prepare_design(table, settings)
