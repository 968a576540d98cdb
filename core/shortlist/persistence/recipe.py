"""recipe.json: the settings of an analysis, a fingerprint of its data, and the variables that it selected."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pandas as pd

from shortlist.analysis.analysis import Analysis
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.persistence.fingerprint import TableFingerprint
from shortlist.persistence.json_envelope import JsonSource, build_document, open_document, serialize_json
from shortlist.settings import Settings
from shortlist.terms.base import parse_unique_strings
from shortlist.transforms.table import get_source_table

_RECORDED_PACKAGES = ("shortlist", "numpy", "scipy", "numba", "pandas", "scikit-learn", "statsmodels")
# Changing the setting on the left resets the one on the right. A fixed λ is specific to one penalty and would
# override a rule, and `group` and `time` are mutually exclusive.
_CONFLICTING_SETTINGS = {"rule": "at_lambda", "penalty": "at_lambda", "group": "time", "time": "group"}
_HOLDOUT_SETTINGS = ("holdout", "holdout_levels", "holdout_from")


@dataclass(frozen=True)
class Recipe:
    """The content of a recipe.json.

    Attributes:
        settings: The requested settings of the original analysis.
        data_name: The name of its data file.
        fingerprint: Of its table; None if the rows were not in memory.
        selected: The variables that it selected.
        versions: By package name, the version that it ran on.
        repair_names: The automatic repairs that it applied, as `undo` names them.
    """

    settings: Settings
    data_name: str
    fingerprint: TableFingerprint | None
    selected: tuple[str, ...]
    versions: dict[str, str]
    repair_names: tuple[str, ...] = ()

    def describe_table_differences(self, table: DataTable) -> list[str]:
        """Return a message for each way that `table` differs from the recipe's table; an empty list if they match."""
        return self._describe_frame_differences(get_source_table(table).frame)

    def _describe_frame_differences(self, frame: pd.DataFrame) -> list[str]:
        """Return a message for each way that `frame`, before any transform, differs from the recipe's table."""
        if self.fingerprint is None:
            return ["The recipe has no fingerprint of its data, so the table could not be checked."]
        return self.fingerprint.describe_differences(TableFingerprint.from_frame(frame))

    def describe_replay_differences(self, analysis: Analysis) -> list[str]:
        """Return a message for each way that the replay `analysis` differs from the original.

        The data is always compared. The repairs and the selected variables are compared only if the settings are equal.
        """
        design = analysis.selection.design
        try:
            messages = self._describe_frame_differences(design.source_frame)
        except InputError as error:
            messages = [f"The data could not be checked against the recipe. {error}"]
        if analysis.settings != self.settings:
            return messages

        applied_repairs = {name for repair in analysis.repairs for name in repair.undo_names}
        if missing_repairs := [name for name in self.repair_names if name not in applied_repairs]:
            messages.append(
                f"The recipe's table had repairs that this one did not get: {format_quoted_list(missing_repairs)}."
            )
        differences = self._describe_selection_differences(set(analysis.selection.selected))
        if differences:
            differences += [
                f"This repair is new since the recipe was made. {repair.message}"
                for repair in analysis.repairs
                if set(repair.undo_names).isdisjoint(self.repair_names)
            ]
        return messages + differences

    def _describe_selection_differences(self, actual: set[str]) -> list[str]:
        """Describe how the variables `actual` differ from `selected` and, if they do, which packages have changed."""
        expected = set(self.selected)
        if actual == expected:
            return []
        changes = []
        if entered := actual - expected:
            changes.append(f"{format_quoted_list(sorted(entered))} entered")
        if left := expected - actual:
            changes.append(f"{format_quoted_list(sorted(left))} left")
        messages = [f"The selection differs from the recipe's: {'; '.join(changes)}."]
        for package, version in get_library_versions().items():
            if self.versions.get(package, version) != version:
                messages.append(f"The recipe was made with {package} {self.versions[package]}; this is {version}.")
        return messages

    def to_keywords(self, **changes: Any) -> dict[str, Any]:
        """Return the keywords for `shortlist.select`, with `changes` applied and conflicting settings reset."""
        keywords = flatten_settings(self.settings)
        resets: dict[str, None] = {}
        for name, conflicting_name in _CONFLICTING_SETTINGS.items():
            # Even the recipe's own rule resets a fixed λ, which would otherwise override it.
            if changes.get(name) is not None and (name == "rule" or changes[name] != keywords[name]):
                resets[conflicting_name] = None
        # Held-out values are specific to one column, and are given either as levels or as a lower bound.
        if any(name in changes for name in _HOLDOUT_SETTINGS):
            resets |= {"holdout_levels": None, "holdout_from": None}
        return keywords | resets | changes


def flatten_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as keywords for `shortlist.select`, with the read options at the top level."""
    keywords = settings.to_dict()
    read_options = keywords.pop("reading")
    return keywords | read_options


def get_library_versions() -> dict[str, str]:
    """Return the installed version of Python and of each of `_RECORDED_PACKAGES`, by name."""
    versions = {}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # Shortlist has no metadata in a clone that is not installed
            versions[package] = metadata.version(package)
    return versions | {"python": platform.python_version()}


def serialize_recipe(analysis: Analysis) -> bytes:
    """Return the content of recipe.json for `analysis`."""
    selection = analysis.selection
    try:
        fingerprint = TableFingerprint.from_frame(selection.design.source_frame).to_json()
    except InputError:  # the rows of a partitioned table are not in memory
        fingerprint = None
    content = {
        "settings": analysis.settings.to_dict(),
        "repairs": [{"names": repair.undo_names, "message": repair.message} for repair in analysis.repairs],
        "found": {"lambda": selection.lambda_, "selected": selection.selected},
        "versions": get_library_versions(),
        "data": {"name": selection.design.table.name, "fingerprint": fingerprint},
    }
    return serialize_json(build_document("recipe", content))


def read_recipe(source: JsonSource) -> Recipe:
    """Read a recipe from `source`, the path or the bytes of a recipe.json. An invalid file raises `InputError`."""
    with open_document(source, "recipe") as content:
        fingerprint = content["data"]["fingerprint"]
        return Recipe(
            settings=Settings.from_dict(content["settings"]),
            data_name=str(content["data"]["name"]),
            fingerprint=None if fingerprint is None else TableFingerprint.from_json(fingerprint),
            selected=parse_unique_strings(content["found"]["selected"]),
            versions=dict(content["versions"].items()),
            repair_names=tuple(name for repair in content["repairs"] for name in parse_unique_strings(repair["names"])),
        )
