"""The `shortlist evaluate` subcommand."""

from collections.abc import Sequence
from typing import Any

from shortlist.cli.block_rendering import render_blocks
from shortlist.cli.terminal import show_progress, write_stdout
from shortlist.io.options import ReadOptions
from shortlist.persistence.json_envelope import serialize_json, to_json_value
from shortlist.persistence.model_file import read_trained_models
from shortlist.persistence.result_json import evaluation_to_dict
from shortlist.report.accuracy import build_evaluation_blocks, build_thresholds_table, describe_event
from shortlist.report.blocks import Section, TextBlock
from shortlist.report.validation_details import build_detail_sections
from shortlist.validation.details import ValidationRequest
from shortlist.validation.external import evaluate_models


def run_evaluate(
    model: str,
    file: str,
    as_json: bool,
    horizon: float | None,
    outcome_map: list[tuple[str, str | None]] | None = None,
    by: str | None = None,
    compare_with: str | None = None,
    horizons: Sequence[float] = (),
    **read_options: Any,
) -> None:
    """Evaluate the model saved at path `model` on the table at path `file`, and print the metrics.

    Args:
        as_json: Whether to print JSON instead of text.
        horizon: The time at which a survival model is evaluated; None uses the default.
        outcome_map: Pairs of an outcome value in `file` and the model's value, or None to leave its rows out.
        by: The column of `file` that defines the subgroups.
        compare_with: The column of `file` with a score to compare with.
        horizons: The times at which a survival model's risks are tabulated.
        **read_options: The `ReadOptions` fields with which `file` is read.
    """
    request = ValidationRequest(by, compare_with, tuple(horizons), horizon)
    with show_progress() as progress:
        evaluation = evaluate_models(
            read_trained_models(model),
            file,
            ReadOptions(**read_options),
            progress,
            outcome_map=dict(outcome_map or ()),
            request=request,
        )
    if as_json:
        write_stdout(serialize_json(to_json_value(evaluation_to_dict(evaluation))))
        return
    event_description = describe_event(evaluation)
    event_heading = TextBlock(event_description, "heading") if event_description else None
    section = Section("", [*build_evaluation_blocks(evaluation), event_heading, build_thresholds_table(evaluation)])
    blocks = section.blocks
    for detail_section in build_detail_sections(evaluation, evaluation.scored.model):
        blocks += detail_section.titled_blocks
    print(render_blocks(blocks), end="")
