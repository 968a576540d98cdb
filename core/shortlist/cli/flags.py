"""The `argparse` definition of one flag per field of `Settings` and `ReadOptions`."""

import argparse
import csv
from collections.abc import Callable
from typing import Any

from shortlist.io.options import READ_OPTION_HELP
from shortlist.settings import GOAL_LABELS, RULE_LABELS, Settings, get_setting_help
from shortlist.solvers.penalties import PENALTY_CHOICES

# Keyword arguments for `ArgumentParser.add_argument`.
type FlagOptions = dict[str, Any]
type ValueParser = Callable[[str], Any]

# Listed here because importing `shortlist.families` would load NumPy for --help.
FAMILY_NAMES = (
    "gaussian",
    "binomial",
    "poisson",
    "gamma",
    "tweedie",
    "share",
    "cox",
    "multinomial",
    "ordinal",
    "matched",
)


def _build_argument_type(parse_value: ValueParser, expected: str) -> ValueParser:
    """Wrap `parse_value` as an `argparse` type, whose error message describes the `expected` input."""

    def parse_argument(text: str) -> Any:
        try:
            return parse_value(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {expected}, not '{text}'") from None

    return parse_argument


def _parse_optional_text(text: str) -> str | None:
    """Return `text`, or None if it is empty, so that an empty value clears a recipe's setting."""
    return text or None


def _parse_column_type(text: str) -> tuple[str, str]:
    """Split `text` of the form COLUMN=TYPE at the last `=`, which a column name may also contain."""
    column, column_type = text.rsplit("=", 1)
    return column, column_type


def _parse_missing_code(text: str) -> tuple[str, float]:
    """Split `text` of the form COLUMN=CODE at the last `=`, and convert the code to a float."""
    column, code = text.rsplit("=", 1)
    return column, float(code)


def _parse_reference_level(text: str) -> tuple[str, str]:
    """Split `text` of the form COLUMN=LEVEL at the first `=`, which a level such as `>=65` may also contain."""
    column, level = text.split("=", 1)
    return column, level


def _parse_derived_column(text: str) -> tuple[str, str]:
    """Split `text` of the form NAME=EXPRESSION at the first `=`, and strip the spaces around both parts."""
    name, expression = text.split("=", 1)
    return name.strip(), expression.strip()


def _parse_named_list(text: str) -> tuple[str, list[str]]:
    """Split `text` of the form NAME=ITEM,ITEM at the first `=`. An item that contains a comma is in double quotes."""
    name, items = text.split("=", 1)
    return name, next(csv.reader(items.splitlines(keepends=True), skipinitialspace=True), [])


def _parse_join_option(text: str) -> tuple[str, str | bool]:
    """Split `text` of the form OPTION=VALUE at the first `=`, and convert "true" and "false" to Booleans."""
    name, value = text.split("=", 1)
    return name.replace("-", "_"), {"true": True, "false": False}.get(value.lower(), value)


def _parse_outcome_value(text: str) -> tuple[str, str | None]:
    """Split `text` of the form VALUE=MODEL_VALUE at the last `=`. An empty MODEL_VALUE gives None."""
    value, model_value = text.rsplit("=", 1)
    return value, model_value or None


def _parse_interaction(text: str) -> tuple[str, str]:
    """Split `text` into two column names at `×` if it has one, and otherwise at `:`."""
    first, second = text.split("×" if "×" in text else ":")
    return first, second


def _parse_l1_ratio(text: str) -> float | str:
    """Return `text` itself if it is "cv", and otherwise its value as a float."""
    return text if text == "cv" else float(text)


parse_number = _build_argument_type(float, "a number")
_parse_integer = _build_argument_type(int, "an integer")


def build_value_flag(metavar: str, parse_value: ValueParser = _parse_optional_text, help_text: str = "") -> FlagOptions:
    """Return the options of a flag that takes one value, converted by `parse_value`.

    `--help` shows `metavar` as the value's placeholder, followed by `help_text`.
    """
    return {"metavar": metavar, "type": parse_value, "help": help_text}


def _build_list_flag(metavar: str, parse_value: ValueParser = str, help_text: str = "") -> FlagOptions:
    """Return the options of a repeatable flag that takes any number of values, each converted by `parse_value`.

    `--help` shows `metavar` as each value's placeholder, followed by `help_text`.
    """
    return build_value_flag(metavar, parse_value, help_text) | {"nargs": "*", "action": "extend"}


def _build_boolean_flag(help_text: str = "") -> FlagOptions:
    """Return the options of a flag that takes no value, has a `--no-` form and is described by `help_text`."""
    return {"action": argparse.BooleanOptionalAction, "help": help_text}


def _add_setting_help(name: str, options: FlagOptions) -> FlagOptions:
    """Return `options` with the help text of the setting `name` before their own, and its default after it."""
    sentences = [get_setting_help(name), options["help"]]
    default = getattr(Settings, name, None)
    if default is True:
        sentences.append("On by default.")
    elif default is not False and isinstance(default, str | int | float):
        sentences.append(f"Default: {default}.")
    # --help must be readable in an ASCII locale.
    return options | {"help": " ".join(filter(None, sentences)).replace("λ", "lambda")}


OUTCOME_MAP_FLAG = _build_list_flag(
    "VALUE=MODEL_VALUE",
    _build_argument_type(_parse_outcome_value, "two outcome values, as in 2=1"),
    "The model's outcome value for a value in FILE, as in 1=0 2=1. With none, as in unknown=, its rows are left out.",
)
_COLUMN_FLAG = build_value_flag("COLUMN")
_COLUMN_LIST_FLAG = _build_list_flag("COLUMN")
_INTERACTION_FLAG = _build_list_flag(
    "COLUMN:COLUMN", _build_argument_type(_parse_interaction, "two columns, as in age:sex")
)
# The syntax of each setting's flag, by section of --help. The descriptions come from the fields of `Settings`.
_SETTING_SYNTAX: dict[str, dict[str, FlagOptions]] = {
    "outcome": {
        "target": _COLUMN_FLAG,
        "family": build_value_flag("NAME", help_text=f"One of: auto, {', '.join(FAMILY_NAMES)}."),
        "event": build_value_flag("LEVEL"),
        "log_outcome": _build_boolean_flag(),
        "exposure": _COLUMN_FLAG,
        "duration": _COLUMN_FLAG,
        "entry": _COLUMN_FLAG,
        "strata": _COLUMN_FLAG,
        "competing": _build_list_flag("LEVEL"),
        "trials": _COLUMN_FLAG,
        "order": _build_list_flag("LEVEL"),
        "power": build_value_flag("P", parse_number),
    },
    "rows": {
        "weights": _COLUMN_FLAG,
        "frequency": _COLUMN_FLAG,
        "group": _COLUMN_FLAG,
        "time": _COLUMN_FLAG,
        "fixed_effects": _COLUMN_LIST_FLAG,
        "where": build_value_flag("CONDITION"),
        "holdout": _COLUMN_FLAG,
        "holdout_levels": _build_list_flag("VALUE"),
        "holdout_from": build_value_flag("VALUE"),
    },
    "predictors": {
        "exclude": _COLUMN_LIST_FLAG,
        "keep": _COLUMN_LIST_FLAG,
        "include": _COLUMN_LIST_FLAG,
        "categories": _COLUMN_LIST_FLAG,
        "words": _COLUMN_LIST_FLAG,
        "derive": _build_list_flag(
            "NAME=EXPRESSION", _build_argument_type(_parse_derived_column, "a name and an expression, as in y=log(x)")
        ),
        "split": _COLUMN_LIST_FLAG,
        "normalize": _COLUMN_LIST_FLAG,
        "missing_in": _build_list_flag(
            "COLUMN=CODE", _build_argument_type(_parse_missing_code, "a column and a number, as in age=-99")
        ),
        "reference": _build_list_flag(
            "COLUMN=LEVEL", _build_argument_type(_parse_reference_level, "a column and a level, as in arm=placebo")
        ),
        "ordered": _build_list_flag(
            "COLUMN=LEVEL,LEVEL", _build_argument_type(_parse_named_list, "a column and levels, as in size=small,large")
        ),
        "variable_groups": _build_list_flag(
            "NAME=COLUMN,COLUMN", _build_argument_type(_parse_named_list, "a name and columns, as in mood=q1,q2")
        ),
        "pool_below": build_value_flag("ROWS", _parse_integer),
    },
    "nonlinear effects and interactions": {
        "shapes": _build_boolean_flag(),
        "winsorize": _build_boolean_flag(),
        "downweight": _build_boolean_flag(),
        "straight": _COLUMN_LIST_FLAG,
        "curved": _COLUMN_LIST_FLAG,
        "pairs": _INTERACTION_FLAG,
        "no_pairs": _INTERACTION_FLAG,
        "increasing": _COLUMN_LIST_FLAG,
        "decreasing": _COLUMN_LIST_FLAG,
    },
    "penalty": {
        "penalty": build_value_flag("NAME", help_text=f"One of: {', '.join(PENALTY_CHOICES)}."),
        "l1_ratio": build_value_flag(
            "RATIO", _build_argument_type(_parse_l1_ratio, "a number or cv"), "Give cv to cross-validate it."
        ),
        "goal": build_value_flag("NAME", help_text=f"Used by --compare. One of: {', '.join(GOAL_LABELS)}."),
    },
    "choice of lambda": {
        "rule": build_value_flag("NAME", help_text=f"One of: {', '.join(RULE_LABELS)}."),
        "max_variables": build_value_flag("N", _parse_integer),
        "at_lambda": build_value_flag("LAMBDA", parse_number),
        "measure": build_value_flag("NAME", help_text="A binary outcome also allows auc and error_rate."),
        "lambdas": _build_list_flag("LAMBDA", parse_number),
        "folds": build_value_flag("K", _parse_integer),
        "repeats": build_value_flag("N", _parse_integer),
        "fold_column": _COLUMN_FLAG,
        "seed": build_value_flag("N", _parse_integer),
    },
    "validation": {
        "by": _COLUMN_FLAG,
        "compare_with": _COLUMN_FLAG,
        "horizons": _build_list_flag("TIME", parse_number),
    },
    "sample size and scorecard": {
        "anticipated_r2": build_value_flag("R2", parse_number),
        "anticipated_c": build_value_flag("C", parse_number),
        "points_to_double": build_value_flag("POINTS", parse_number),
        "base_score": build_value_flag("POINTS", parse_number),
        "base_odds": build_value_flag("ODDS", parse_number),
    },
}
SETTING_FLAGS = {
    section: {name: _add_setting_help(name, options) for name, options in flags.items()}
    for section, flags in _SETTING_SYNTAX.items()
}
# The descriptions come from the fields of `ReadOptions`.
_READ_OPTION_SYNTAX: dict[str, FlagOptions] = {
    "encoding": build_value_flag("NAME"),
    "separator": build_value_flag("MARK"),
    "decimal": build_value_flag("MARK"),
    "header_row": build_value_flag("LINE", _parse_integer),
    "sheet": build_value_flag("NAME"),
    "missing_codes": _build_list_flag("CODE"),
    "column_types": _build_list_flag(
        "COLUMN=TYPE", _build_argument_type(_parse_column_type, "a column and a type, as in zip=category")
    ),
    "transpose": _build_boolean_flag(),
    "day_first": _build_boolean_flag(),
    "keep_all_rows": _build_boolean_flag(),
    "skip_hidden_rows": _build_boolean_flag(),
    "join": build_value_flag("FILE"),
    "join_on": _COLUMN_FLAG,
    "join_suffix": build_value_flag("TEXT"),
    "join_options": _build_list_flag(
        "OPTION=VALUE", _build_argument_type(_parse_join_option, "a read option and a value, as in sheet=2")
    ),
    "undo": _build_list_flag("REPAIR"),
}
READ_OPTION_FLAGS = {name: options | {"help": READ_OPTION_HELP[name]} for name, options in _READ_OPTION_SYNTAX.items()}
