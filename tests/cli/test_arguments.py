"""The flags: their coverage of the settings, their help and documentation, and round trips through text."""

import argparse
import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from shortlist.cli.arguments import build_parser, format_flags, parse_arguments
from shortlist.cli.flags import FAMILY_NAMES, READ_OPTION_FLAGS, SETTING_FLAGS
from shortlist.families import FAMILIES
from shortlist.io.options import READ_OPTION_NAMES
from shortlist.settings import Settings, get_setting_help, get_setting_title

CLI_PAGE = Path(__file__).parents[2] / "docs" / "cli.md"


def list_flags(parser):
    """Return the primary option string of every flag of `parser` and its subcommands."""
    flags = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            flags += [flag for subparser in action.choices.values() for flag in list_flags(subparser)]
        else:
            flags += [option for option in action.option_strings if option.startswith("--")][:1]
    return flags


def test_every_setting_and_read_option_has_flag():
    flag_names = {name for flags in SETTING_FLAGS.values() for name in flags}
    assert flag_names == {field.name for field in fields(Settings)} - {"reading"}
    assert set(READ_OPTION_FLAGS) == set(READ_OPTION_NAMES)
    assert set(FAMILY_NAMES) == set(FAMILIES)


def test_every_setting_has_unique_title_and_help_sentence():
    names = [field.name for field in fields(Settings)]
    assert len({get_setting_title(name) for name in names}) == len(names)
    assert [name for name in names if not get_setting_help(name).endswith(".")] == []


def test_select_help_is_ascii_and_contains_field_metadata(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        parse_arguments(["select", "--help"])
    help_text = capsys.readouterr().out
    assert help_text.isascii()
    assert f"{get_setting_help('folds')} Default: 10." in help_text


def test_cli_page_documents_every_flag():
    documented_flags = set(re.findall(r"--[a-z][a-z0-9-]*", CLI_PAGE.read_text(encoding="utf-8")))
    flags = set(list_flags(build_parser()))
    assert {"--data", "--seed", "--interval"} <= flags
    assert flags - documented_flags == set()


@pytest.mark.parametrize(
    "change",
    [
        {"log_outcome": True},
        {"exclude": ["a b", "-c", "it's"]},
        {"missing_in": {"a=b": [-9.0, 99.5]}},
        {"reference": {"age": ">=65"}},
        {"ordered": {"income": ["<=1,000", ">1,000"]}, "variable_groups": {"mood": ["q1", "q2"]}},
        {"group": "-g"},
    ],
)
def test_formatted_flags_parse_to_same_change(change):
    _, options = parse_arguments(shlex.split(f"select data.csv {format_flags(change)}"))
    assert {name: options[name] for name in change} == change
