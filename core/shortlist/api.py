"""The functions of the Python API."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from shortlist.analysis.analysis import Analysis
from shortlist.detection.resolve import prepare_design
from shortlist.io.input_adapters import append_outcome, open_table
from shortlist.io.loading import extract_join_source
from shortlist.io.options import READ_OPTION_NAMES
from shortlist.io.table import DataTable
from shortlist.keywords import ReplayKeywords, SelectKeywords
from shortlist.messages.errors import ConvergenceWarning, InputError
from shortlist.partitioned import is_partitioned
from shortlist.persistence.json_envelope import JsonSource
from shortlist.persistence.recipe import Recipe, read_recipe
from shortlist.result import Result
from shortlist.selection.procedure import fit_selection
from shortlist.settings import Settings
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
lazy from shortlist.export.output_directory import WrittenExports, write_analysis_exports
lazy from shortlist.partitioned.fitting import fit_partitions
lazy from shortlist.partitioned.input.cluster import DaskCluster

READ_PROGRESS = 0.2


def select(
    data: Any,
    target: Any,
    *,
    scheduler: Any = None,
    progress: ProgressCallback = ignore_progress,
    **choices: Unpack[SelectKeywords],
) -> Result:
    """Select the predictors of `target` in `data`.

    Args:
        data: A DataFrame, a file path, an array or a SciPy sparse matrix. A directory of Parquet or CSV files, or a
            Dask DataFrame, is processed partition by partition and never held in memory.
        target: The outcome's column name, or its values.
        scheduler: The address of a Dask cluster, which processes the partitions or runs the resampling checks.
        progress: Called with the fraction done and a status text. It cancels by raising `Cancelled`.
        **choices: The fields of `Settings` and of `ReadOptions`.

    Raises:
        InputError: If the data or the settings are invalid.
    """
    keywords: dict[str, Any] = dict(choices)
    join_table = extract_join_source(keywords)
    has_target_values = hasattr(target, "__len__") and not isinstance(target, str)
    settings = build_settings("" if has_target_values else target, keywords)

    if is_partitioned(data):
        if has_target_values:
            raise InputError(
                "For a directory or a Dask DataFrame, `target` must be the name of one of its columns.",
                code="target_not_a_column",
            )
        return _build_result(Analysis(fit_partitions(data, settings, scheduler, progress)))

    read_progress = scale_progress(progress, 0, READ_PROGRESS)
    table = open_table(
        data, settings.reading, join_source=join_table, excluded_columns=settings.exclude, progress=read_progress
    )
    if has_target_values:
        table, target_name = append_outcome(table, target, data)
        settings = settings.replace(target=target_name)

    fit_progress = scale_progress(progress, READ_PROGRESS, 1)
    if scheduler is None:
        return select_from_table(table, settings, fit_progress)
    cluster = DaskCluster(scheduler)
    with cluster.connect_client():  # report a wrong address now, not when the first check runs
        result = select_from_table(table, settings, fit_progress)
    return Result(replace(result.analysis, resampling_context=cluster.use_joblib_backend))


def select_from_table(
    table: DataTable,
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
    *,
    allow_few_events: bool = False,
) -> Result:
    """Resolve `settings` against the in-memory `table`, build the design, and run `fit_selection`.

    The fit reports to `progress`. If `allow_few_events`, an outcome with too few events or too small a
    class gives a warning instead of an error.
    """
    progress(0.0, "Preparing the columns")
    design = prepare_design(table, settings, allow_few_events=allow_few_events)
    return _build_result(Analysis(fit_selection(design, settings, progress)))


def replay(
    recipe: JsonSource | Recipe,
    data: Any,
    *,
    progress: ProgressCallback = ignore_progress,
    **changes: Unpack[ReplayKeywords],
) -> Result:
    """Run `recipe` on `data` with `changes` to its settings, and warn of each difference in the data or the list.

    The selection reports to `progress`.
    """
    if not isinstance(recipe, Recipe):
        recipe = read_recipe(recipe)
    result = select(data, progress=progress, **recipe.to_keywords(**changes))
    for message in recipe.describe_replay_differences(result.analysis):
        warnings.warn(message, stacklevel=2)
    return result


def write_exports(
    result: Result,
    folder: str | os.PathLike[str],
    *,
    extra_files: str | Sequence[str] = (),
    trust: bool = True,
    overwrite: bool = False,
    inputs: Iterable[str | os.PathLike[str]] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> WrittenExports:
    """Write the default exports of `result` to a directory: all of the files or, on failure, none.

    Args:
        result: The selection to export.
        folder: The output directory.
        extra_files: Further files: "publish", "deploy", "continue", "charts", "all", or names such as "tables.docx".
        trust: Whether to run the resampling checks.
        overwrite: Whether to replace files that no export wrote, or that were edited since.
        inputs: Files never to replace; by default, the one with the name of the table's file.
        progress: Receives the fraction completed and a status text.
    """
    return write_analysis_exports(
        result.analysis,
        folder,
        extra_files=extra_files,
        trust=trust,
        overwrite=overwrite,
        inputs=inputs,
        progress=progress,
    )


def build_settings(target_name: Any, keywords: dict[str, Any]) -> Settings:
    """Validate `keywords` as `Settings` for the outcome column `target_name`.

    Keywords that are fields of `ReadOptions` are removed from `keywords` and nested under `reading`.
    """
    read_options = {name: keywords.pop(name) for name in READ_OPTION_NAMES if name in keywords}
    if read_options and "reading" in keywords:
        raise InputError(
            f"Give '{next(iter(read_options))}' inside 'reading', or give no 'reading'.",
            code="conflicting_read_options",
        )
    return Settings.from_dict({"target": target_name, "reading": read_options} | keywords)


def _build_result(analysis: Analysis) -> Result:
    """Wrap `analysis`, with a `ConvergenceWarning` if any fit on its path did not converge."""
    if analysis.selection.curve.unconverged_count:
        warnings.warn(analysis.convergence_warning, ConvergenceWarning, skip_file_prefixes=(os.path.dirname(__file__),))
    return Result(analysis)
