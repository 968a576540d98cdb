"""Controlled widgets: the workspace holds each value, so a recipe or a hint updates the widget too."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import streamlit as st

from shortlist.settings import COLUMN_LIST_SETTINGS, get_setting_help, get_setting_title
from shortlist.ui.server import streamlit_internals
from shortlist.ui.server.session import change_settings, get_workspace, run_action
from shortlist.ui.state.workspace import WidgetBinding

# A Streamlit widget function, such as `st.selectbox`.
type Widget = Callable[..., Any]

# A picker with more options gets a search box, because a browser takes seconds to open a list of 20,000.
MAX_OPTIONS = 1000
MAX_FILTERED_OPTIONS = 200
# Keys in `st.session_state`, each for a dictionary of the values that the browser has sent, by widget key.
_INCOMING_VALUES_KEY = "incoming widget values"
_BROWSER_VALUES_KEY = "browser widget values"
_UNSET = object()


def begin_run() -> None:
    """Record the widget values that triggered this script run: the only ones that the browser is known to show."""
    st.session_state[_BROWSER_VALUES_KEY] = st.session_state.pop(_INCOMING_VALUES_KEY, {})


def _handle_widget_change(key: str) -> None:
    """Call the change handler bound to the widget `key` with the widget's new value.

    Streamlit retains callbacks indefinitely, so the handler, which may reference a table, is kept in the workspace.
    """
    bindings = get_workspace().widget_bindings
    binding = bindings.get(key)
    new_value = st.session_state[key]
    # A widget that has just been removed from the page can report its old value once more.
    if binding is None or new_value == binding.value:
        return
    bindings[key] = binding._replace(value=new_value)
    st.session_state.setdefault(_INCOMING_VALUES_KEY, {})[key] = new_value
    run_action(lambda: binding.on_change(new_value))


def bind_widget(
    widget: Widget, label: Any, key: str, value: Any, on_change: Callable[[Any], object], **options: Any
) -> Any:
    """Render `widget` with `value`, call `on_change(new_value)` when the user edits it, and return its result.

    `label` and `options` are passed to `widget`. `key` identifies it in the session state.
    """
    # The browser forgets a widget that a run omits, so the value is sent on every run. The exception is a value that
    # the browser has just sent: echoing it would overwrite the user's next edit.
    is_echo = st.session_state[_BROWSER_VALUES_KEY].get(key, _UNSET) == value
    if not is_echo:
        st.session_state[key] = value
    get_workspace().widget_bindings[key] = WidgetBinding(value, on_change)
    result = widget(label, key=key, on_change=partial(_handle_widget_change, key), **options)
    if is_echo and st.session_state[key] != value:  # the edit changed the widget's identity, which reset it
        st.rerun()
    return result


def bind_view_state(widget: Widget, label: str, key: str, default: Any, **options: Any) -> Any:
    """Render `widget` bound to `key` in the view state, which survives a reload, and return its value.

    The value is `default` until the user edits it. `label` and `options` are passed to `widget`.
    """
    controls = get_workspace().view.controls
    bind_widget(widget, label, key, controls.get(key, default), partial(controls.__setitem__, key), **options)
    return controls.get(key, default)


def bind_setting_widget(
    widget: Widget, name: str, value: Any, on_change: Callable[[Any], object], label: str = "", **options: Any
) -> None:
    """Call `bind_widget` with the key, tooltip and (unless `label` is given) title of the setting `name`.

    `widget` is rendered with `value` and `options`, and `on_change` receives each edited value.
    """
    options.setdefault("help", get_setting_help(name))
    bind_widget(widget, label or get_setting_title(name), name, value, on_change, **options)


def bind_setting(widget: Widget, name: str, **options: Any) -> None:
    """Render `widget` bound to the setting `name`, labelled with its title and help text.

    `options` are passed to `bind_setting_widget`.
    """
    value = getattr(get_workspace().settings, name)
    if isinstance(value, tuple):
        value = list(value)
    bind_setting_widget(widget, name, value, partial(change_setting, name), **options)


def change_setting(name: str, value: Any) -> None:
    """Set the setting `name` to `value`."""
    change_settings(**{name: value})


def apply_draft(changes: Mapping[str, object], *draft_keys: str) -> None:
    """Apply `changes` to the settings and, if they are valid, clear the drafts `draft_keys` from the view state."""

    def apply_changes() -> None:
        workspace = get_workspace()
        workspace.change_settings(**changes)
        for key in draft_keys:
            workspace.view.controls.pop(key, None)

    run_action(apply_changes)


def show_tabs(labels: list[str], key: str) -> tuple[str, Any]:
    """Render tabs with `labels`, and return the open tab's label and container, so that only it need be filled.

    The open tab is stored under `key` in the view state.
    """
    controls = get_workspace().view.controls
    open_label = controls[key] if controls.get(key) in labels else labels[0]
    containers = bind_widget(st.tabs, labels, key, open_label, partial(controls.__setitem__, key))
    return open_label, containers[labels.index(open_label)]


def show_expander(label: str, key: str, default: bool = False) -> Any:
    """Render an expander titled `label`, and return its container if it is open, or None if its content can be skipped.

    Its state is stored under `key` in the view state. If `default` is true it starts open, and stays open
    when `default` later becomes false.
    """
    controls = get_workspace().view.controls
    if default:
        controls.setdefault(key, True)
    is_open = controls.get(key, False)
    container = bind_widget(st.expander, label, key, is_open, partial(controls.__setitem__, key))
    return container if is_open else None


def show_search_box(placeholder: str, key: str) -> str:
    """Render a search box with `placeholder`, and return its query without surrounding whitespace.

    The query is stored under `key` in the view state.
    """
    query = bind_view_state(
        st.text_input,
        placeholder,
        key,
        "",
        placeholder=placeholder,
        label_visibility="collapsed",
        icon=":material/search:",
        live=True,
    )
    return query.strip()


def build_option_arguments(labels: Mapping[Any, str]) -> dict[str, Any]:
    """Return the `options` and `format_func` arguments of a widget from `labels`, a mapping from value to label."""
    return {"options": list(labels), "format_func": labels.__getitem__}


def filter_options(names: Sequence[str], selected: Sequence[str], key: str) -> list[str]:
    """Return the `names` to offer in the picker `key`, always including `selected`.

    Above `MAX_OPTIONS` names, render a search box, and return only its matches, or the first and last names.
    """
    if len(names) > MAX_OPTIONS:
        query = show_search_box(f"Search all {len(names):,}, then pick above", f"find {key}").casefold()
        if query:
            exact_matches = [name for name in names if name.casefold() == query]
            partial_matches = (name for name in names if query in name.casefold())
            names = [*exact_matches, *islice(partial_matches, MAX_FILTERED_OPTIONS)]
        else:
            names = [*names[:MAX_FILTERED_OPTIONS], *names[-MAX_FILTERED_OPTIONS:]]
    return list(dict.fromkeys([*names, *selected]))


def show_column_picker(name: str, columns: Sequence[str], placeholder: str = "None", **options: Any) -> None:
    """Render a picker of `columns` for the setting `name`: a multiselect for a list, or else a selectbox.

    `placeholder` is displayed while nothing is selected. `options` are passed to the widget.
    """
    value = getattr(get_workspace().settings, name)
    options |= {"placeholder": placeholder, "filter_mode": "contains", "accept_new_options": len(columns) > MAX_OPTIONS}
    with st.container(gap="xsmall"):
        picker_slot = st.container()  # above the search box that `filter_options` may render
        if name in COLUMN_LIST_SETTINGS:
            bind_setting(picker_slot.multiselect, name, options=filter_options(columns, value, name), **options)
        else:
            options["options"] = filter_options(columns, [value] if value else [], name)
            # With a default index, the server would read an emptied box as that option.
            options |= {"index": None, "required": name == "target"}
            bind_setting_widget(picker_slot.selectbox, name, value or None, partial(_pick_column, name), **options)


def _pick_column(name: str, column: str | None) -> None:
    """Set the setting `name` to `column`. The outcome is required, so it is kept if its picker reports None."""
    if column is not None or name != "target":
        change_setting(name, column)


def show_change_button(label: str, changes: Mapping[str, Any], key: str, **options: Any) -> None:
    """Render a button with `label` and the widget key `key` that applies `changes` to the settings.

    `options` are passed to `st.button`.
    """
    st.button(label, key=key, on_click=change_settings, kwargs=dict(changes), **options)


def show_revert_button(label: str, changes: Mapping[str, Any], key: str) -> None:
    """Render a borderless button with an undo icon and `label` that applies `changes` to the settings.

    `key` is the widget key, which must be unique on the page.
    """
    show_change_button(label, changes, key, type="tertiary", icon=":material/undo:")


def show_download_button(
    label: str, file_name: str, render_file: Callable[[], bytes], key: str | None = None, **options: Any
) -> None:
    """Render a button with `label` that downloads `render_file()` as the base name of `file_name`.

    `render_file` is called only on a click. The widget key `key` is derived from `file_name` by default.
    `options` are passed to `st.download_button`.
    """
    options |= {"key": key or f"download {file_name}", "on_click": "ignore", "icon": ":material/download:"}
    st.download_button(label, render_file, file_name=file_name.rpartition("/")[2], **options)


def show_uploader(label: str, key: str, on_upload: Callable[[str, bytes], object], **options: Any) -> None:
    """Render a file uploader that calls `on_upload(name, content)`, and is then replaced by an empty one.

    Its widget key is `key` plus the upload count. `label` and `options` are passed to `st.file_uploader`.
    """
    count_key = f"{key} upload count"
    upload_count = st.session_state.get(count_key, 0)
    widget_key = f"{key} {upload_count}"

    def handle_upload() -> None:
        file = st.session_state.get(widget_key)
        # A lagging browser can report the file again after it has been removed.
        if streamlit_internals.is_uploaded_file(file):
            run_action(lambda: on_upload(file.name, file.getvalue()))
            st.session_state[count_key] = upload_count + 1
            streamlit_internals.remove_uploaded_file(file)

    st.file_uploader(label, key=widget_key, on_change=handle_upload, **options)
