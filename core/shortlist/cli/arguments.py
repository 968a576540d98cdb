"""Parse the command line into keyword arguments, and format changes of settings as flags."""

import argparse
import csv
import io
import shlex
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn
lazy from importlib.metadata import version

from shortlist.cli.flags import (
    OUTCOME_MAP_FLAG,
    READ_OPTION_FLAGS,
    SETTING_FLAGS,
    FlagOptions,
    build_value_flag,
    parse_number,
)
from shortlist.messages.errors import InputError
from shortlist.model.sql.dialects import DEFAULT_DIALECT, DEFAULT_TABLE

DEFAULT_REASON_COUNT = 3
_READ_OPTIONS_TITLE = "read options (detected from the file by default)"
_NAMED_LIST_SETTINGS = ("ordered", "variable_groups")


class _ArgumentParser(argparse.ArgumentParser):
    """A parser that raises `InputError` instead of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See '{self.prog} --help'.", code="invalid_argument")


class _VersionAction(argparse.Action):
    """Print the installed version and exit. Unlike `action="version"`, it reads the metadata only when used."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        print(f"shortlist {version('shortlist')}")
        parser.exit()


def _format_flag_name(name: str) -> str:
    """Return the flag of the setting `name`, such as `--log-outcome` for `log_outcome`."""
    return f"--{name.replace('_', '-')}"


def _add_flag_group(parser: argparse.ArgumentParser, title: str, flags: Mapping[str, FlagOptions]) -> None:
    """Add `flags` to `parser` under `title`. A flag that is not given is absent from the parsed namespace."""
    group = parser.add_argument_group(title)
    for name, options in flags.items():
        group.add_argument(_format_flag_name(name), default=argparse.SUPPRESS, **options)


def _add_app_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", nargs="+", action="extend", default=[], metavar="PATH", help="Local files that the app may open."
    )


def _add_select_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="Delimited text, xlsx, xls, ods, Parquet, Stata, SPSS or SAS; or a directory of Parquet or CSV files.",
    )
    parser.add_argument("--recipe", metavar="FILE", help="Read the settings from a recipe.json. Flags override it.")
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print the result as JSON.")
    parser.add_argument(
        "--out",
        dest="output_directory",
        metavar="DIR",
        help="Write the report, the model and the recipe to a directory.",
    )
    parser.add_argument(
        "--extra-files",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="With --out, also write these: publish, deploy, continue, charts, all, or a file such as tables.docx.",
    )
    parser.add_argument("--full", action="store_true", help="Print every table and note, not only one screen.")
    parser.add_argument("--overwrite", action="store_true", help="Let --out replace files that no export wrote.")
    parser.add_argument("--quick", action="store_true", help="Skip the resampling checks.")
    parser.add_argument("--compare", action="store_true", help="Also compare every penalty, and recommend one.")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", default=argparse.SUPPRESS, help="Compute on this Dask cluster."
    )
    for title, flags in SETTING_FLAGS.items():
        _add_flag_group(parser, title, flags)
    _add_flag_group(parser, _READ_OPTIONS_TITLE, READ_OPTION_FLAGS)


def _add_horizon_argument(parser: argparse.ArgumentParser) -> None:
    horizon_help = "For survival: use the probability of the event by this time."
    parser.add_argument("--horizon", **build_value_flag("TIME", parse_number, horizon_help))


def _add_deployment_arguments(sql_parser: argparse.ArgumentParser, workbook_parser: argparse.ArgumentParser) -> None:
    """Add their arguments to `sql_parser` and `workbook_parser`."""
    for parser in (sql_parser, workbook_parser):
        parser.add_argument("model", metavar="MODEL", help="A model.json.")
        parser.add_argument("--refit", action="store_true", help="Use the unpenalized refit.")
        _add_horizon_argument(parser)
    sql_parser.add_argument(
        "--table", default=DEFAULT_TABLE, metavar="NAME", help="The table to score. The default is %(default)s."
    )
    dialect_help = "postgres (the default), sqlite, duckdb, or another of sqlglot's, such as bigquery or snowflake."
    sql_parser.add_argument("--dialect", default=DEFAULT_DIALECT, metavar="NAME", help=dialect_help)
    workbook_parser.add_argument("file", metavar="FILE", help="The .xlsx file to create.")


def _add_scoring_arguments(parser: argparse.ArgumentParser, file_help: str) -> None:
    """Add to `parser` the arguments that `predict` and `evaluate` share. `file_help` describes their FILE."""
    parser.add_argument("model", metavar="MODEL", help="A model.json.")
    parser.add_argument("file", metavar="FILE", help=file_help)
    _add_horizon_argument(parser)
    # The saved model fixes the column types.
    read_flags = {name: options for name, options in READ_OPTION_FLAGS.items() if name != "column_types"}
    _add_flag_group(parser, _READ_OPTIONS_TITLE, read_flags)


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    _add_scoring_arguments(parser, "The rows to score. Only the selected columns are required.")
    parser.add_argument("--refit", action="store_true", help="Use the unpenalized refit.")
    interval_help = "Add prediction intervals with this coverage: 0.8, 0.9 or 0.95."
    parser.add_argument("--interval", **build_value_flag("LEVEL", parse_number, interval_help))
    parser.add_argument(
        "--reasons",
        dest="reason_count",
        type=int,
        nargs="?",
        const=DEFAULT_REASON_COUNT,
        default=0,
        metavar="COUNT",
        help=f"Add each row's top reasons: variable, value and direction. COUNT is {DEFAULT_REASON_COUNT} if omitted.",
    )
    parser.add_argument(
        "--keep-columns",
        dest="kept_columns",
        nargs="*",
        action="extend",
        metavar="COLUMN",
        help="Copy these columns of FILE instead of its identifier. With no COLUMN, copy none.",
    )


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    _add_scoring_arguments(parser, "The test rows, with the outcome and the selected columns.")
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print the metrics as JSON.")
    parser.add_argument("--outcome-map", **OUTCOME_MAP_FLAG)
    _add_flag_group(parser, "validation", SETTING_FLAGS["validation"])


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of the `shortlist` command and its subcommands."""
    parser = _ArgumentParser(
        prog="shortlist",
        description="From a raw table to a short list of predictors you can defend.",
        epilog="With no command, the app starts. Each command has its own --help.",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, default=argparse.SUPPRESS, help="Print the version."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")

    def add_command(name: str, usage: str, summary: str, **options: Any) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, usage=f"%(prog)s {usage}", help=summary, description=summary, **options)

    app_parser = add_command(
        "app",
        "[--data PATH ...] [streamlit flags]",
        "Start the app in a browser.",
        epilog="Other flags are passed to Streamlit, as in --server.port 8600.",
        allow_abbrev=False,
    )
    select_parser = add_command("select", "FILE --target COLUMN [options]", "Select the predictors of an outcome.")
    predict_parser = add_command("predict", "MODEL FILE [options]", "Score a file with a saved model, as CSV.")
    evaluate_parser = add_command("evaluate", "MODEL FILE [options]", "Evaluate a saved model on a file with outcomes.")
    sql_parser = add_command("sql", "MODEL [options]", "Print a saved model as one SQL query.")
    workbook_parser = add_command("workbook", "MODEL FILE [options]", "Write a saved model as a workbook of formulas.")
    _add_app_arguments(app_parser)
    _add_select_arguments(select_parser)
    _add_predict_arguments(predict_parser)
    _add_evaluate_arguments(evaluate_parser)
    _add_deployment_arguments(sql_parser, workbook_parser)
    return parser


def parse_arguments(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the subcommand in `arguments` ("app" if there is none) and its options by name.

    Settings and read options are included only if they were given, so that they override a recipe only then.

    Raises:
        InputError: If a flag is unknown or its value is invalid.
    """
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["app", *arguments]
    namespace, unknown_arguments = build_parser().parse_known_args(arguments)
    options = vars(namespace)
    command = options.pop("command")
    if command == "app":
        return command, options | {"streamlit_flags": unknown_arguments}
    if unknown_arguments:
        raise InputError(
            f"'{unknown_arguments[0]}' is not an option of this command. See 'shortlist {command} --help'.",
            code="invalid_argument",
        )
    for name in options.keys() & {"column_types", "derive", "join_options", "reference", *_NAMED_LIST_SETTINGS}:
        options[name] = dict(options[name])
    if "missing_in" in options:
        codes_by_column: dict[str, list[float]] = {}
        for column, code in options["missing_in"]:
            codes_by_column.setdefault(column, []).append(code)
        options["missing_in"] = codes_by_column
    if options.get("lambdas") == []:
        options["lambdas"] = None
    return command, options


def _format_argument(value: Any) -> str:
    """Format `value` as one argument. A pair of columns is joined by `:`, or by `×` if a name contains a colon."""
    if isinstance(value, list | tuple):
        separator = "×" if any(":" in name for name in value) else ":"
        return separator.join(value)
    return str(value)


def _join_csv_fields(fields: Iterable[str]) -> str:
    """Join `fields` by commas, with double quotes around those that need them."""
    line = io.StringIO()
    csv.writer(line).writerow(fields)
    return line.getvalue().removesuffix("\r\n")


def _format_setting_arguments(name: str, value: Any) -> list[str]:
    """Return the arguments that follow the flag of the setting `name` to give it `value`."""
    if name in ("column_types", "derive", "join_options", "reference"):
        return [f"{column}={item}" for column, item in value.items()]
    if name in _NAMED_LIST_SETTINGS:
        return [f"{key}={_join_csv_fields(items)}" for key, items in value.items()]
    if name == "missing_in":
        return [f"{column}={code:.12g}" for column, codes in value.items() for code in codes]
    items = value if isinstance(value, list | tuple) else [value]
    return [_format_argument(item) for item in items]


def format_flags(change: Mapping[str, Any]) -> str:
    """Return the shell-quoted flags that apply `change`, a mapping from setting name to value. Skip None values."""
    tokens = []
    for name, value in change.items():
        if isinstance(value, bool):
            tokens.append(_format_flag_name(name if value else f"no_{name}"))
        elif value is not None:
            flag = _format_flag_name(name)
            arguments = _format_setting_arguments(name, value)
            if any(argument.startswith("-") for argument in arguments):  # argparse would read it as a flag
                tokens += [f"{flag}={argument}" for argument in arguments]
            else:
                tokens += [flag, *arguments]
    return shlex.join(tokens)
