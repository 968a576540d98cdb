"""The `shortlist select` subcommand."""

import warnings
from collections.abc import Sequence
from typing import Any

from shortlist.analysis.analysis import Analysis, Check
from shortlist.api import select
from shortlist.cli.rendering import render_brief_summary, render_comparison, render_summary
from shortlist.cli.terminal import print_message, show_progress, write_stdout
from shortlist.messages.errors import ConvergenceWarning, InputError
from shortlist.messages.phrases import format_list
from shortlist.persistence.json_envelope import serialize_json
from shortlist.persistence.recipe import read_recipe
from shortlist.persistence.result_json import comparison_to_dict, get_unavailable_reasons
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import RECOMMENDATION, group_columns_by_reason
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.penalty_comparison import TUNED_PENALTIES, ModelComparison, compare_penalties
lazy from shortlist.export.formats.chart_renderer import start_workers
lazy from shortlist.export.output_directory import check_output_directory, write_analysis_exports


def _compare_all_penalties(analysis: Analysis, progress: ProgressCallback) -> ModelComparison:
    """Cross-validate every tuned penalty on the design of `analysis`, reporting to `progress`.

    For the goal "predict", each penalty is compared at its minimum error.
    """
    settings = analysis.settings
    if settings.goal == "predict":
        settings = settings.replace(rule="min")
    return compare_penalties(analysis.selection.design, settings, TUNED_PENALTIES, progress)


PENALTY_COMPARISON = Check(
    "comparison", "the comparison of penalties", "Comparing penalties", _compare_all_penalties, uses_resampling=False
)


def run_select(
    file: str,
    recipe: str | None,
    as_json: bool,
    output_directory: str | None,
    overwrite: bool,
    quick: bool,
    compare: bool,
    full: bool = False,
    extra_files: Sequence[str] = (),
    **keywords: Any,
) -> None:
    """Run the selection on the table at path `file`, and print a summary or, with `as_json`, result.json.

    Args:
        recipe: The path of a recipe.json whose settings `keywords` override.
        output_directory: Where to write the exports; None writes no files.
        overwrite: Whether the exports may replace files that no export wrote.
        quick: Whether to skip the resampling checks.
        compare: Whether to compare the penalties and recommend one.
        full: Whether to print the complete summary, rather than one screen.
        extra_files: The files to write besides the default ones, as in `resolve_file_names`.
        keywords: Passed to `shortlist.select`.
    """
    saved_recipe = None if recipe is None else read_recipe(recipe)
    if saved_recipe:
        keywords = saved_recipe.to_keywords(**keywords)
    if keywords.get("target") is None:
        raise InputError("Name the outcome with --target COLUMN, or give a --recipe.", code="target_required")
    if output_directory is not None:
        check_output_directory(output_directory, [file], overwrite, extra_files)
        start_workers()
    elif extra_files:
        raise InputError("--extra-files needs a directory. Add --out DIR.", code="invalid_argument")

    with show_progress() as progress:
        # The printed notes already report a fit that does not converge.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = select(file, progress=scale_progress(progress, 0, 0.3), **keywords)
        analysis = result.analysis
        messages = saved_recipe.describe_replay_differences(analysis) if saved_recipe else []
        checks_end = 0.8 if compare else 1.0
        checks_progress = scale_progress(progress, 0.3, checks_end)
        if output_directory is not None:
            exports = write_analysis_exports(
                analysis,
                output_directory,
                extra_files=extra_files,
                trust=not quick,
                inputs=[file],
                overwrite=overwrite,
                progress=checks_progress,
            )
            for reason, names in group_columns_by_reason(exports.left_out).items():
                verb = "is" if len(names) == 1 else "are"
                messages.append(f"{format_list(names, 3)} {verb} not available. {reason}")
            advice = "" if extra_files else " --extra-files adds more."
            messages.append(f"Wrote {len(exports.files)} files to {output_directory}. Start with report.html.{advice}")
            checks_progress = ignore_progress  # the export has run the checks
        checks = CheckResults.from_analysis(analysis, not quick, checks_progress)
        comparison = checks.run_check(PENALTY_COMPARISON, scale_progress(progress, checks_end, 1)) if compare else None
        recommendation = checks.run_check(RECOMMENDATION) if comparison else None

    try:
        if as_json:
            document = result.to_dict(trust=not quick)
            if compare:
                document = document | {
                    "comparison": comparison and recommendation and comparison_to_dict(comparison, recommendation),
                    "unavailable": get_unavailable_reasons(checks),
                }
            write_stdout(serialize_json(document))
        else:
            text = render_summary(checks) if full else render_brief_summary(checks)
            if comparison and recommendation:
                text += render_comparison(comparison, recommendation)
            print(text, end="", flush=True)
    finally:
        for message in messages:
            print_message(message)
