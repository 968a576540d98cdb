"""The options for reading a table, and their validation."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from shortlist.messages.errors import InputError
from shortlist.messages.repairs import ALL_REPAIRS, REPAIR_DESCRIPTIONS

COLUMN_TYPES = ("number", "category", "date", "text")
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "bar": "|"}
DECIMAL_NAMES = {"point": ".", "comma": ","}


# The options that describe one file, which `join_options` sets for the second table. The others apply to both tables.
FILE_OPTION_NAMES = (
    "encoding",
    "separator",
    "decimal",
    "header_row",
    "sheet",
    "transpose",
    "day_first",
    "keep_all_rows",
    "skip_hidden_rows",
)


def _define_option(default: Any, title: str, help_text: str) -> Any:
    """Return a field with `default`, whose control is labelled `title` and whose flag is described by `help_text`."""
    metadata = {"title": title, "help": help_text}
    if default == {}:
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. An option left at None is detected from the file.

    The field names are also API keywords, command-line flags and keys in stored files. Each field's metadata
    describes it.

    Attributes:
        separator: A space means any run of spaces and tabs.
        join: Only a name. `load_table` never opens it: the caller passes the table as `join_source`.
        learned: Not a user option. It holds what was inferred from whole columns of the training data, keyed by
            `kind:column`. If it is not None, new rows reuse these values.
    """

    encoding: str | None = _define_option(None, "Encoding", "The text encoding, such as utf-8, utf-16 or cp1252.")
    separator: str | None = _define_option(
        None, "Separator", "The delimiter: comma, semicolon, tab, space, bar or a character."
    )
    decimal: str | None = _define_option(None, "Decimal mark", "The decimal mark: point or comma.")
    header_row: int | None = _define_option(None, "Header row", "The line number of the header, from 1; 0 for none.")
    sheet: str | None = _define_option(None, "Sheet", "A workbook's sheet, by name or number.")
    missing_codes: tuple[str, ...] = _define_option(
        (), "Missing-value codes", "Words or numbers that mean missing in every column."
    )
    column_types: Mapping[str, str] = _define_option(
        {}, "Read as", f"A column's type. One of: {', '.join(COLUMN_TYPES)}."
    )
    transpose: bool = _define_option(False, "Transpose", "Variables are in rows.")
    day_first: bool | None = _define_option(
        None, "Date order", "The date order: whether 01/02/2024 is the first of February."
    )
    keep_all_rows: bool = _define_option(
        False, "Keep all rows", "Read rows that look like totals, units or footnotes as data."
    )
    skip_hidden_rows: bool = _define_option(False, "Skip hidden rows", "Skip the rows that a sheet's filter hides.")
    join: str | None = _define_option(
        None, "Second table", "A second table, whose columns are joined on an identifier."
    )
    join_on: str | None = _define_option(
        None, "Join on", "The identifier column. If the tables name it differently, give both, as in id=sample."
    )
    join_suffix: str | None = _define_option(
        None, "Identifier suffix", "Match an identifier that only one table continues with this text, such as -01A."
    )
    join_options: Mapping[str, Any] = _define_option(
        {}, "Read options of the second table", "The second table's own read options, as in sheet=2 day_first=true."
    )
    undo: tuple[str, ...] = _define_option((), "Undo", "Disable an automatic repair: KIND, KIND:COLUMN or all.")
    learned: Mapping[str, str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        """Validate each field and convert it to its canonical form. Raise `InputError` for an invalid value."""
        canonical_values = {
            "encoding": _validate_encoding(self.encoding),
            "separator": _validate_separator(self.separator),
            "decimal": _validate_decimal_mark(self.decimal),
            "header_row": _validate_header_row(self.header_row),
            "sheet": None if self.sheet is None else str(self.sheet),
            "missing_codes": _validate_missing_codes(self.missing_codes),
            "column_types": _validate_column_types(self.column_types),
            "transpose": _validate_boolean(self.transpose, "transpose"),
            "day_first": None if self.day_first is None else _validate_boolean(self.day_first, "day_first"),
            "keep_all_rows": _validate_boolean(self.keep_all_rows, "keep_all_rows"),
            "undo": _validate_undo(self.undo),
            "skip_hidden_rows": _validate_boolean(self.skip_hidden_rows, "skip_hidden_rows"),
            "join": None if self.join is None else str(self.join),
            "join_on": _normalize_join_on(self.join_on),
            "join_suffix": str(self.join_suffix) if self.join_suffix else None,
            "join_options": _validate_join_options(self.join_options),
            "learned": None if self.learned is None else {str(key): str(value) for key, value in self.learned.items()},
        }
        for name, value in canonical_values.items():
            object.__setattr__(self, name, value)

    def is_repair_enabled(self, kind: str, column: str | None = None) -> bool:
        """Return False if `undo` disables all repairs, the repair `kind`, or that kind for `column`."""
        return not self.undo or {ALL_REPAIRS, kind, f"{kind}:{column}"}.isdisjoint(self.undo)


READ_OPTION_TITLES = {option.name: option.metadata["title"] for option in fields(ReadOptions) if option.metadata}
READ_OPTION_HELP = {option.name: option.metadata["help"] for option in fields(ReadOptions) if option.metadata}
READ_OPTION_NAMES = tuple(READ_OPTION_TITLES)


def _to_list(value: object) -> list[Any]:
    """Return the items of an iterable `value`, or `[value]` for a string or scalar."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _normalize_join_on(join_on: object) -> str | None:
    """Return `join_on` as a string. A pair of names becomes "left=right"."""
    if join_on is None:
        return None
    return "=".join(map(str, join_on)) if isinstance(join_on, list | tuple) else str(join_on)


def _validate_join_options(join_options: object) -> dict[str, Any]:
    """Return `join_options`, a mapping from `FILE_OPTION_NAMES`, with canonical values and without those of None."""
    if not join_options:
        return {}
    if not isinstance(join_options, Mapping) or not set(join_options) <= set(FILE_OPTION_NAMES):
        raise InputError(
            f"`join_options` must map some of {', '.join(FILE_OPTION_NAMES)} to values, not {join_options!r}.",
            code="invalid_join_options",
        )
    values = {name: value for name, value in join_options.items() if value is not None}
    options = ReadOptions(**values)
    return {name: getattr(options, name) for name in values}


def _validate_undo(undo: object) -> tuple[str, ...]:
    """Return `undo`, which is one repair name or an iterable of them, as a tuple without duplicates."""
    if (isinstance(undo, str) or not isinstance(undo, Iterable)) and not undo:
        return ()
    names = _to_list(undo)
    for name in names:
        if not isinstance(name, str) or (name != ALL_REPAIRS and name.partition(":")[0] not in REPAIR_DESCRIPTIONS):
            raise InputError(
                f"There is no repair {name!r} to undo. `undo` takes {ALL_REPAIRS}, or one of "
                f"{', '.join(REPAIR_DESCRIPTIONS)}, followed by a colon and a column name to undo it for one column.",
                code="unknown_repair",
            )
    return tuple(dict.fromkeys(map(str, names)))


def _validate_encoding(encoding: str | None) -> str | None:
    """Return `encoding` if it is None or the name of a text codec."""
    if encoding is not None:
        try:
            codecs.lookup(encoding)
            "".encode(encoding)  # rejects binary codecs, such as zlib
        except LookupError, TypeError, ValueError:
            raise InputError(
                f"{encoding!r} is not a known encoding. "
                "Common values of `encoding` are utf-8, utf-16, cp1252 and gb18030.",
                code="unknown_encoding_name",
            ) from None
    return encoding


def _validate_separator(separator: object) -> str | None:
    """Return `separator`, given as a character, a key of `SEPARATOR_NAMES` or an escaped tab, as one character."""
    if separator is None:
        return None
    character = {**SEPARATOR_NAMES, "\\t": "\t"}.get(str(separator).lower(), str(separator))
    if len(character) != 1 or not character.isascii() or character.isalnum() or character in '"\r\n\0':
        raise InputError(
            f"`separator` cannot be {separator!r}. Give one punctuation mark, or one of: {', '.join(SEPARATOR_NAMES)}.",
            code="invalid_separator",
        )
    return character


def _validate_decimal_mark(decimal: object) -> str | None:
    """Return `decimal`, given as a character or a key of `DECIMAL_NAMES`, as "." or ","."""
    if decimal is None:
        return None
    decimal_mark = DECIMAL_NAMES.get(str(decimal).lower(), str(decimal))
    if decimal_mark not in DECIMAL_NAMES.values():
        raise InputError(
            f"The decimal mark (`decimal`) must be a point or a comma, not {decimal!r}.", code="invalid_decimal_mark"
        )
    return decimal_mark


def _validate_header_row(header_row: object) -> int | None:
    """Return `header_row`, given as a non-negative integer or a string of digits, as an `int`."""
    if header_row is None:
        return None
    if isinstance(header_row, bool) or not isinstance(header_row, Integral | str) or not str(header_row).isdecimal():
        raise InputError(
            f"The header row (`header_row`) must be a row number from 1, or 0 for no header, not {header_row!r}.",
            code="invalid_header_row",
        )
    return int(header_row)


def _validate_missing_codes(missing_codes: object) -> tuple[str, ...]:
    """Return `missing_codes`, one text or number or an iterable of them, as distinct nonempty strings."""
    if missing_codes is None:
        return ()
    codes = _to_list(missing_codes)
    if isinstance(missing_codes, Mapping | bytes) or not all(isinstance(code, str | Real) for code in codes):
        raise InputError(
            f"`missing_codes` must be a list of texts or numbers, not {missing_codes!r}.", code="invalid_missing_codes"
        )
    texts = (code.strip() if isinstance(code, str) else str(code).removesuffix(".0") for code in codes)
    return tuple(dict.fromkeys(text for text in texts if text))


def _validate_column_types(column_types: Any) -> dict[str, str]:
    """Return `column_types` as a dictionary from string column names to members of `COLUMN_TYPES`."""
    try:
        type_by_name = {str(name): column_type for name, column_type in dict(column_types or {}).items()}
    except TypeError, ValueError:
        raise InputError(
            f"`column_types` must map column names to types, as in {{'zip': 'category'}}, not {column_types!r}.",
            code="invalid_column_types",
        ) from None
    for name, column_type in type_by_name.items():
        if column_type not in COLUMN_TYPES:
            raise InputError(
                f"In `column_types`, the type of {name!r} must be one of {', '.join(COLUMN_TYPES)}, "
                f"not {column_type!r}.",
                code="invalid_column_types",
            )
    return type_by_name


def _validate_boolean(value: object, option_name: str) -> bool:
    """Return `value` of the option `option_name` as a `bool`. It must equal True or False."""
    if value not in (True, False):
        raise InputError(f"`{option_name}` must be true or false, not {value!r}.", code="invalid_boolean")
    return bool(value)
