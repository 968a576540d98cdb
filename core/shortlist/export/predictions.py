"""Predictions for new rows, as a DataFrame and as CSV."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shortlist.export.formats.csv_file import render_csv
from shortlist.io.formats.workbook import WORKBOOK_FORMATS
from shortlist.io.source_cells import format_values, get_source_text
from shortlist.messages.errors import InputError
from shortlist.messages.log import format_text_list
from shortlist.model.identifiers import find_identifiers
from shortlist.model.model import ScoredRows
from shortlist.model.reasons import find_top_reasons
from shortlist.report.prediction_text import format_prediction_target
from shortlist.terms import BagOfWordsTerm
from shortlist.utils.arrays import IntArray

_MAX_LISTED_COLUMNS = 10


def build_predictions_frame(
    scored: ScoredRows, level: float | None = None, reason_count: int = 0, kept_columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return one row for each prediction in `scored`.

    The columns are `row` (the data row, from 1), `prediction`, `outcome` (what was predicted) and `fit` ("penalized"
    or "refit"). With several classes, `prediction` is the most probable, and each has a column of probabilities.
    Further columns follow those, so that their positions do not depend on the input.

    Args:
        level: If given, add the columns `low` and `high`, a prediction interval with this coverage.
        reason_count: The number of top reasons to add, each as its variable, value and direction.
        kept_columns: The input columns to copy as text. None means `list_identifiers(scored)`.
    """
    model = scored.model
    predictions = scored.predictions
    columns = {"row": np.arange(1, len(predictions) + 1), "prediction": predictions}
    if classes := model.family.levels:
        columns["prediction"] = np.take(classes, predictions.argmax(axis=1))
        for index, class_name in enumerate(classes):
            columns[f"probability of {class_name}"] = predictions[:, index]
    if level is not None:
        columns["low"], columns["high"] = scored.compute_interval(level)

    outcome_label = format_prediction_target(model)
    if scored.horizon is not None:
        outcome_label += f" by {scored.horizon:g}"
    frame = pd.DataFrame(columns).assign(outcome=outcome_label, fit="refit" if model.is_refit else "penalized")

    reason_columns = _build_reason_columns(scored, reason_count)
    for name, texts in _copy_input_columns(scored, kept_columns).items():
        output_name = name
        while output_name in frame or output_name in reason_columns:
            output_name += " (input)"
        frame[output_name] = texts
    return pd.concat([frame, pd.DataFrame(reason_columns, frame.index)], axis=1)


def render_predictions_csv(
    scored: ScoredRows, level: float | None = None, reason_count: int = 0, kept_columns: Sequence[str] | None = None
) -> bytes:
    """Return `build_predictions_frame(scored, level, reason_count, kept_columns)` as CSV."""
    return render_csv(build_predictions_frame(scored, level, reason_count, kept_columns))


def list_identifiers(scored: ScoredRows) -> list[str]:
    """Return the input columns that identify the rows of `scored`."""
    model = scored.model
    return find_identifiers(scored.table, model.identifiers, model.transforms.get_source_types(model.column_types))


def _copy_input_columns(scored: ScoredRows, names: Sequence[str] | None) -> dict[str, pd.Series]:
    """Return the input columns `names` of `scored` as they were written, or its identifiers if `names` is None."""
    table = scored.table
    if names is None:
        names = list_identifiers(scored)
    if absent_names := [name for name in names if name not in table.source_cells]:
        raise InputError(
            f"There is no column {format_text_list(absent_names, _MAX_LISTED_COLUMNS)} to keep. The table's columns "
            f"are {format_text_list(list(table.source_cells), _MAX_LISTED_COLUMNS)}.",
            code="column_not_found",
        )
    return {name: get_source_text(table.source_cells, name, table.format in WORKBOOK_FORMATS) for name in names}


def _build_reason_columns(scored: ScoredRows, reason_count: int) -> dict[str, pd.Categorical]:
    """Return the variable, its value and its direction for each of the top `reason_count` reasons of `scored`."""
    reasons = find_top_reasons(scored, reason_count)
    value_codes, value_labels = _factorize_reason_values(scored, reasons.variables, reasons.indices)
    direction_codes = np.where(reasons.indices < 0, -1, reasons.contributions > 0)
    columns = {}
    for rank, indices in enumerate(reasons.indices):
        prefix = f"reason {rank + 1}"
        columns[prefix] = pd.Categorical.from_codes(indices, reasons.variables)
        columns[f"{prefix} value"] = pd.Categorical.from_codes(value_codes[rank], value_labels)
        columns[f"{prefix} direction"] = pd.Categorical.from_codes(direction_codes[rank], ["lowers", "raises"])
    return columns


def _factorize_reason_values(scored: ScoredRows, variables: list[str], indices: IntArray) -> tuple[IntArray, pd.Index]:
    """Return a code for the value of each reason of `scored`, and the text of each code.

    `indices` (reasons, rows) index `variables`. Where there is no reason or its value is missing, the code is -1.
    """
    frame = scored.table.frame
    flat_indices = indices.ravel()
    texts = [pd.Series(dtype="str")]
    for index, positions in pd.Series(flat_indices).groupby(flat_indices).indices.items():
        if index < 0:
            continue
        term = scored.model.encoding.get_single_variable_term(variables[index])
        rows = frame[list(term.column_types)].iloc[positions % len(frame)]
        if isinstance(term, BagOfWordsTerm):
            values = pd.Series(np.where(term.encode(rows).toarray()[:, 0], "present", "absent"), dtype="str")
        else:
            values = format_values(rows.iloc[:, 0])
        texts.append(values.set_axis(positions))
    all_texts = pd.concat(texts)
    codes = np.full(indices.size, -1)
    codes[all_texts.index], labels = pd.factorize(all_texts)
    return codes.reshape(indices.shape), labels
