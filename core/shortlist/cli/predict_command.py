"""The `shortlist predict` subcommand."""

from typing import Any

from shortlist.cli.terminal import print_message, show_progress, write_stdout
from shortlist.export.predictions import render_predictions_csv
from shortlist.io.options import ReadOptions
from shortlist.persistence.model_file import read_model
from shortlist.report.prediction_text import describe_predictions


def run_predict(
    model: str,
    file: str,
    refit: bool,
    horizon: float | None,
    interval: float | None,
    reason_count: int,
    kept_columns: list[str] | None,
    **read_options: Any,
) -> None:
    """Score the table at path `file` with the model saved at path `model`, and print the predictions as CSV.

    Args:
        refit: Whether to use the unpenalized refit.
        horizon: For survival, the time by which the event probability is predicted; None gives relative risks.
        interval: The coverage of the prediction intervals; None omits them.
        reason_count: The number of top reasons to add to each row.
        kept_columns: The columns of `file` to copy; None copies its identifiers.
        **read_options: The `ReadOptions` fields with which `file` is read.
    """
    with show_progress() as progress:
        scored_rows = read_model(model, refit).score(file, ReadOptions(**read_options), progress)
        scored_rows = scored_rows.with_horizon(horizon)
    csv_content = render_predictions_csv(scored_rows, interval, reason_count, kept_columns)
    for sentence in describe_predictions(scored_rows, interval, has_reasons=reason_count > 0):
        print_message(sentence)
    write_stdout(csv_content)
