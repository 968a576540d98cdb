"""Controls for the subgroup column, the existing score and the horizons of a validation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from shortlist.io.input_adapters import open_table
from shortlist.messages.errors import InputError
from shortlist.model.model import Model
from shortlist.settings import VALIDATION_COLUMN_SETTINGS, get_setting_help, get_setting_title
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state.data_source import UploadedData
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.views.validation import show_validation_details
from shortlist.ui.widgets import bind_widget, filter_options
from shortlist.utils.progress import ProgressCallback
from shortlist.validation.details import ValidationRequest
from shortlist.validation.external import Evaluation


def show_validation_controls(
    dtypes: pd.Series, model: Model, request: ValidationRequest, on_change: Callable[..., object], key: str = ""
) -> None:
    """Show the controls of `request`, for evaluating `model` on a table whose columns have `dtypes`.

    `on_change` receives each edited setting as a keyword. `key` is the prefix of the widget keys.
    """

    def bind_control(
        widget: Callable[..., object], name: str, value: object, parse: Callable[..., object], **options: object
    ) -> None:
        bind_widget(
            widget,
            get_setting_title(name),
            key + name,
            value,
            lambda edited: on_change(**{name: parse(edited)}),
            help=get_setting_help(name),
            **options,
        )

    dtypes = dtypes.drop([model.outcome, model.roles.get("duration")], errors="ignore")
    columns_by_setting = {
        "by": dtypes.index.tolist(),
        "compare_with": [name for name, dtype in dtypes.items() if _can_hold_score(dtype)],
    }
    *picker_slots, horizons_slot = st.columns(3, gap="medium")
    for name, slot in zip(VALIDATION_COLUMN_SETTINGS, picker_slots, strict=True):
        value = getattr(request, name)
        with slot:
            picker = partial(st.container().selectbox, index=None, placeholder="Choose a column")
            options = filter_options(columns_by_setting[name], [value] if value else [], key + name)
            bind_control(picker, name, value, lambda column: column, options=options)
    if model.baseline_hazard is not None:
        text = " ".join(f"{horizon:.12g}" for horizon in request.horizons)
        bind_control(horizons_slot.text_input, "horizons", text, _parse_times, placeholder="Such as 365 730 1825")


def show_upload_details(
    rows: UploadedData,
    model: Model,
    request: ValidationRequest,
    evaluation: Evaluation | None,
    on_change: Callable[[ValidationRequest], object],
) -> None:
    """Show the controls of `request` for evaluating `model` on `rows`, and the details of any `evaluation`.

    `on_change` receives each edited request.
    """
    job = get_workspace().submit_scoring(None, _format_columns_job_name(rows), partial(_read_column_types, rows))
    if (dtypes := poll_job(job, "columns")) is None:
        return
    st.divider()
    show_validation_controls(
        dtypes, model, request, lambda **changes: on_change(replace(request, **changes)), "upload "
    )
    if evaluation is not None:
        show_validation_details(evaluation, model, "evaluated")


def _format_columns_job_name(rows: UploadedData) -> str:
    """Return a job name that changes with the content and the read options of `rows`."""
    return f"columns {hash(rows.content)} {rows.read_options}"


def _read_column_types(rows: UploadedData, progress: ProgressCallback) -> pd.Series:
    """Return the dtype of each column of `rows`, reporting to `progress`; none if the whole file cannot be read."""
    try:
        return open_table(rows.content, rows.read_options, progress=progress).frame.dtypes
    except InputError:  # the evaluation reads only the model's columns, and reports any fault in those
        return pd.Series()


def _can_hold_score(dtype: object) -> bool:
    """Return whether a column of `dtype` has an order: it is numeric, or has ordered levels or only two."""
    if isinstance(dtype, pd.CategoricalDtype):
        return bool(dtype.ordered) or len(dtype.categories) == 2
    return pd.api.types.is_numeric_dtype(dtype)


def _parse_times(text: str) -> tuple[float, ...]:
    """Return the numbers in `text`, which spaces separate. A comma or a semicolon may follow each."""
    try:
        return tuple(float(word.rstrip(",;")) for word in text.split())
    except ValueError:
        raise InputError(
            f"`horizons` must be numbers with spaces between them, such as 365 730, not '{text}'.",
            code="invalid_setting_value",
        ) from None
