"""The `shortlist sql` and `shortlist workbook` subcommands."""

from pathlib import Path

from shortlist.cli.terminal import write_stdout
from shortlist.export.deployment import render_sql_file, render_workbook_file
from shortlist.messages.errors import InputError
from shortlist.persistence.model_file import read_model


def run_sql(model: str, table: str, dialect: str, refit: bool, horizon: float | None) -> None:
    """Print the query in `dialect` that scores `table` with the model saved at path `model`.

    `refit` chooses the unpenalized refit, and `horizon` is the time of a survival model's event probability.
    """
    write_stdout(render_sql_file(read_model(model, refit), table, dialect, horizon))


def run_workbook(model: str, file: str, refit: bool, horizon: float | None) -> None:
    """Write the workbook of the model saved at path `model` to the new `file`, with `refit` and `horizon`."""
    content = render_workbook_file(model, refit, horizon)
    try:
        with Path(file).expanduser().open("xb") as stream:
            stream.write(content)
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Name a new file in an existing directory.",
            code="output_not_writable",
        ) from None
