"""The keys of a join: comparing their values, and finding the one pair of columns that identifies the rows."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product, takewhile

import numpy as np
import pandas as pd

from shortlist.io.table import DataTable
from shortlist.io.types.levels import normalize_level
from shortlist.io.types.type_heuristics import is_code_name
from shortlist.messages.errors import InputError
from shortlist.messages.log import format_text_list, quote_text
from shortlist.messages.notes import TRANSPOSE_FIX, FixableInputError, SettingsHint, build_fix
from shortlist.messages.phrases import pluralize

ROW_NAMES_KEY = "row names"  # the value of `join_on` that refers to unnamed row names
_LEADING_CANDIDATE_COLUMNS = 30
_TRAILING_CANDIDATE_COLUMNS = 5
_INTEGER_CHECK_ROWS = 100
_MAX_COMPARED_VALUES = 5000
_MIN_OVERLAP = 0.5
_MIN_IDENTIFIER_HEADER_COLUMNS = 6
_MAX_SUGGESTED_FIXES = 3
# A suffix starts at a punctuation mark or a space, or at a letter that follows a digit, as in P01T.
_SUFFIX_START_PATTERN = re.compile(r"(?<=.)(?=[\W_])|(?<=\d)(?=[^\W\d_])")
_FIRST_SEGMENT_PATTERN = re.compile(r".[^\W_]*", re.DOTALL)


def _normalize_key_value(value: object) -> str:
    """Normalize `value`, ignoring leading zeros (which programs drop) and "." for "-" (which R substitutes)."""
    text = normalize_level(value)
    if text.isdecimal():
        return text.lstrip("0") or "0"
    return text.replace(".", "-")


class JoinKey:
    """A candidate key `column`, factorized into `codes` (one per row, -1 if missing) and `unique_values`."""

    def __init__(self, name: str, column: pd.Series) -> None:
        self.name = name
        self.column = column
        self.codes, self.unique_values = pd.factorize(column)

    @cached_property
    def labels(self) -> pd.Index:
        """`unique_values` as they were written."""
        values = self.unique_values.tolist()
        return pd.Index([normalize_level(value) if isinstance(value, float) else str(value) for value in values])

    @cached_property
    def normalized_labels(self) -> pd.Index:
        return pd.Index([_normalize_key_value(label) for label in self.labels], dtype="str")

    @property
    def is_mostly_unique(self) -> bool:
        return 2 * len(self.unique_values) > len(self.column)

    @property
    def is_numeric(self) -> bool:
        return self.column.dtype.kind in "fiu"

    @cached_property
    def is_row_counter(self) -> bool:
        """Whether the values may only number the rows of their own file.

        They count up from 0 or 1 or, as after a sort or a filter, are small integers in unnamed row names.
        """
        if len(self.labels) < len(self.column) or not self.normalized_labels.str.isdecimal().all():
            return False
        numbers = self.normalized_labels.astype(float)
        if self.name == ROW_NAMES_KEY:
            return bool(numbers.min() <= len(numbers))
        return bool(numbers[0] <= 1 and (np.diff(numbers) == 1).all())

    def find_codes(self, other: JoinKey) -> np.ndarray:
        """Return this key's code for each unique value of `other`, or -1 where it has none.

        Values are compared after normalization, unless that would merge two values of either key.
        """
        is_ambiguous = self.normalized_labels.duplicated(keep=False)
        ambiguous_labels = other.normalized_labels[other.normalized_labels.duplicated()]
        is_ambiguous |= self.normalized_labels.isin(ambiguous_labels)
        codes = np.full(len(other.labels), -1)
        for labels, other_labels, is_compared in (
            (self.normalized_labels, other.normalized_labels, ~is_ambiguous),
            (self.labels, other.labels, is_ambiguous & ~self.labels.duplicated()),
        ):
            positions = labels[is_compared].get_indexer(other_labels)
            codes[positions >= 0] = np.flatnonzero(is_compared)[positions[positions >= 0]]
        return codes

    def split_suffixes(self, other: JoinKey, max_count: int | None = None) -> dict[int, tuple[str, str]]:
        """Return, by code, the prefix and the suffix of each value that is a value of `other` followed by more text.

        The longest such prefix is used. Only the first `max_count` values are searched, unless it is None.
        """
        if self.is_numeric or self.column.dtype.kind == "M":
            return {}
        other_labels = set(other.normalized_labels)
        splits = {}
        for code, label in enumerate(self.labels[:max_count]):
            if _normalize_key_value(label) not in other_labels:
                for match in _SUFFIX_START_PATTERN.finditer(label):
                    if _normalize_key_value(prefix := label[: match.start()]) in other_labels:
                        splits[code] = prefix, label[match.start() :]
        return splits

    def remove_suffix(self, suffix: str, other: JoinKey) -> JoinKey:
        """Return this key with each value cut to a value of `other`, if the remainder starts with `suffix`."""
        labels = self.labels.tolist()
        for code, (prefix, remainder) in self.split_suffixes(other).items():
            if remainder.casefold().replace(".", "-").startswith(suffix.casefold().replace(".", "-")):
                labels[code] = prefix
        return JoinKey(self.name, pd.Series(labels, dtype="str").reindex(self.codes))


@dataclass(frozen=True, eq=False)
class KeyPair:
    """A key of the first table (`left`) and a key of the second (`right`)."""

    left: JoinKey
    right: JoinKey

    @property
    def join_on(self) -> str:
        """The value of the option `join_on` that names this pair."""
        return self.left.name if self.left.name == self.right.name else f"{self.left.name}={self.right.name}"

    @property
    def has_same_name(self) -> bool:
        return normalize_level(self.left.name) == normalize_level(self.right.name)

    @property
    def has_labels(self) -> bool:
        """Whether each key is text or is named as an identifier, so that an overlap is no coincidence."""
        return all(not key.is_numeric or is_code_name(key.name) for key in (self.left, self.right))

    @cached_property
    def _right_code_by_left_code(self) -> np.ndarray:
        return self.right.find_codes(self.left)

    @cached_property
    def right_codes(self) -> np.ndarray:
        """The code in `right` that matches each left row, or -1."""
        return np.append(self._right_code_by_left_code, -1)[self.left.codes]  # the missing code -1 maps to itself

    @property
    def shared_count(self) -> int:
        """The number of distinct values that both keys have."""
        return int((self._right_code_by_left_code >= 0).sum())

    @property
    def overlap(self) -> float:
        """The fraction of the values of the key with fewer values that the other key has."""
        return self.shared_count / max(1, min(len(self.left.labels), len(self.right.labels)))

    def disagrees_with(self, other: KeyPair) -> bool:
        """Return whether this pair and `other` match most of the left rows that both match to different right rows."""
        rows = np.flatnonzero((self.right_codes >= 0) & (other.right_codes >= 0))
        matches = pd.MultiIndex.from_arrays([self.right_codes[rows], other.right_codes[rows]])
        is_same_row = matches.isin(pd.MultiIndex.from_arrays([self.right.codes, other.right.codes]))
        return 2 * is_same_row.sum() < len(rows)

    def remove_suffix(self, suffix: str | None) -> KeyPair:
        """Return the pair after `JoinKey.remove_suffix` on both keys, or `self` if `suffix` is None."""
        if suffix is None:
            return self
        return KeyPair(self.left.remove_suffix(suffix, self.right), self.right.remove_suffix(suffix, self.left))

    def split_suffixes(self) -> list[tuple[str, str]]:
        """Return the prefixes and suffixes of the key whose values continue most values of the other key, or []."""
        for long_key, short_key in ((self.right, self.left), (self.left, self.right)):
            splits = list(long_key.split_suffixes(short_key, _MAX_COMPARED_VALUES).values())
            comparable_count = min(len(long_key.labels), len(short_key.labels), _MAX_COMPARED_VALUES)
            if len({prefix for prefix, _ in splits}) > _MIN_OVERLAP * comparable_count:
                return splits
        return []


def _is_key_candidate(column: pd.Series) -> bool:
    """Return False if `column` is sparse, Boolean or has non-integer numbers."""
    if isinstance(column.dtype, pd.SparseDtype) or column.dtype.kind == "b":
        return False
    return column.dtype.kind != "f" or not (column.iloc[:_INTEGER_CHECK_ROWS] % 1 > 0).any()


def _list_candidate_keys(table: DataTable) -> list[JoinKey]:
    """Return the row names and the first and last columns of `table` that could be a join key."""
    frame = table.frame
    names = dict.fromkeys([*frame.columns[:_LEADING_CANDIDATE_COLUMNS], *frame.columns[-_TRAILING_CANDIDATE_COLUMNS:]])
    keys = [JoinKey(name, frame[name]) for name in names if _is_key_candidate(frame[name])]
    if table.row_names is not None:
        keys.insert(0, JoinKey(str(table.row_names.name or ROW_NAMES_KEY), table.row_names))
    return [key for key in keys if len(key.unique_values) > 1]


def _list_candidate_pairs(left: DataTable, right: DataTable) -> list[KeyPair]:
    """Return the pairs of columns of `left` and `right` that could identify rows, whatever their overlap.

    Integer columns overlap by chance, so they must have the same name or be named as identifiers.
    """
    pairs = (KeyPair(*keys) for keys in product(_list_candidate_keys(left), _list_candidate_keys(right)))
    return [
        pair
        for pair in pairs
        if (pair.has_same_name or pair.has_labels)
        and (
            pair.left.is_mostly_unique
            or pair.right.is_mostly_unique
            or (pair.has_same_name and is_code_name(pair.left.name))
        )
    ]


def has_identifiers_in_header(table: DataTable, other: DataTable) -> bool:
    """Return whether the column names of `table` are the identifiers of `other`, with or without a suffix."""
    header_key = JoinKey("", pd.Series(table.frame.columns))
    if len(header_key.labels) < _MIN_IDENTIFIER_HEADER_COLUMNS:
        return False
    pairs = (KeyPair(key, header_key) for key in _list_candidate_keys(other) if key.is_mostly_unique)
    return any(pair.overlap > _MIN_OVERLAP or pair.split_suffixes() for pair in pairs)


def _get_named_key(table: DataTable, name: str) -> JoinKey:
    """Return the column or row names of `table` called `name`, or raise `InputError`."""
    if name in table.frame:
        return JoinKey(name, table.frame[name])
    if table.row_names is not None and name in (table.row_names.name, ROW_NAMES_KEY):
        return JoinKey(name, table.row_names)
    raise InputError(
        f"{quote_text(table.name)} has no column {quote_text(name)} to join on. Its columns are "
        f"{format_text_list(table.frame.columns, 10)}. If the tables name the key differently, give both names in "
        "`join_on`, as in id=sample.",
        code="join_column_not_found",
    )


def resolve_keys(left: DataTable, right: DataTable) -> KeyPair:
    """Return the keys of `left` and `right` that `left.options.join_on` names, or detect them if it is None.

    Raises:
        InputError: No value is shared, or the tables leave the key in doubt. The error offers each possible key.
    """
    join_on = left.options.join_on
    if join_on is None:
        return _detect_keys(left, right)
    if join_on in left.frame:  # a column name may itself contain "="
        left_name = right_name = join_on
    else:
        left_name, _, right_name = join_on.partition("=")
    pair = KeyPair(_get_named_key(left, left_name), _get_named_key(right, right_name or left_name))
    if pair.remove_suffix(left.options.join_suffix).shared_count:
        return pair
    _check_no_suffix([pair], left, right)
    raise InputError(
        f"No value of {quote_text(pair.left.name)} in {quote_text(left.name)}, such as "
        f"{format_text_list(pair.left.labels[:2])}, is in {quote_text(pair.right.name)} of {quote_text(right.name)}, "
        f"which has {format_text_list(pair.right.labels, 2)}. Join on another column (`join_on`).",
        code="join_no_matches",
    )


def _detect_keys(left: DataTable, right: DataTable) -> KeyPair:
    """Return the pair of keys that `left` and `right` determine, or raise an `InputError` that offers the choices.

    Row counters always overlap, so they are a key only if they are named as an identifier and nothing contradicts them.
    """
    candidates = _list_candidate_pairs(left, right)
    suffix = left.options.join_suffix
    # Maps the pair by which rows are compared to the pair as written.
    original_pairs = {pair.remove_suffix(suffix) if pair.has_labels else pair: pair for pair in candidates}
    pairs = [pair for pair in original_pairs if pair.overlap >= _MIN_OVERLAP]
    counters = [pair for pair in pairs if _is_row_counter_pair(pair)]
    keys = [pair for pair in pairs if pair not in counters]
    if not any(pair.has_labels for pair in keys):
        _check_no_suffix([pair for pair in candidates if pair.has_labels and not pair.overlap], left, right)
    named_counters = [pair for pair in counters if pair.has_same_name and is_code_name(pair.left.name)]
    # With one name in both tables, text labels are a key even if the tables share few rows.
    minor_keys = [
        pair
        for pair in original_pairs
        if pair.has_same_name and pair.has_labels and pair.shared_count and pair not in counters
    ]
    keys = _keep_best_ranked(keys) or _keep_best_ranked(minor_keys)
    if named_counters:
        keys = [*named_counters, *(pair for pair in keys if pair.left.is_mostly_unique and pair.right.is_mostly_unique)]
    if keys and not any(keys[0].disagrees_with(pair) for pair in keys[1:]):
        return original_pairs[keys[0]]

    names = f"{quote_text(left.name)} and {quote_text(right.name)}"
    if keys:
        raise FixableInputError(
            f"{names} can be joined on {format_text_list(pair.join_on for pair in keys)}, which match different rows. "
            "Choose the column to join on (`join_on`).",
            _build_key_fixes(keys),
            code="join_key_ambiguous",
        )
    if not left.options.transpose and has_identifiers_in_header(left, right):
        raise FixableInputError(
            f"The identifiers of {quote_text(right.name)} are the column names of {quote_text(left.name)}. If its "
            f"variables are in rows, transpose {quote_text(left.name)} (`transpose`).",
            [TRANSPOSE_FIX],
            code="join_identifiers_in_header",
        )
    message = f"{names} share no identifier"
    if counters:
        message += f", only {format_text_list(pair.join_on for pair in counters)}, which may just number the rows"
    raise FixableInputError(
        f"{message}. Name the column to join on (`join_on`), as in id=sample if the tables name it differently.",
        _build_key_fixes(counters),
        code="join_key_not_found",
    )


def _is_row_counter_pair(pair: KeyPair) -> bool:
    """Return whether both keys of `pair` may only number the rows, or one is such numbers in unnamed row names."""
    counters = [key for key in (pair.left, pair.right) if key.is_row_counter]
    return len(counters) == 2 or any(key.name == ROW_NAMES_KEY for key in counters)


def _keep_best_ranked(pairs: list[KeyPair]) -> list[KeyPair]:
    """Return those of `pairs` that rank highest by their names and types, with the most shared values first."""

    def get_rank(pair: KeyPair) -> tuple[bool, ...]:
        return pair.has_same_name and pair.has_labels, pair.has_labels, pair.right.is_mostly_unique

    best_rank = max(map(get_rank, pairs), default=None)
    return sorted((pair for pair in pairs if get_rank(pair) == best_rank), key=lambda pair: -pair.shared_count)


def _build_key_fixes(pairs: list[KeyPair]) -> list[SettingsHint]:
    """Return a fix that joins on each of the first few `pairs`."""
    return [
        build_fix(
            f"Join on {quote_text(pair.join_on)} ({pluralize(int((pair.right_codes >= 0).sum()), 'matched row')})",
            join_on=pair.join_on,
        )
        for pair in pairs[:_MAX_SUGGESTED_FIXES]
    ]


def _find_common_prefix(texts: list[str]) -> str:
    """Return the longest text that all of `texts` start with."""
    shared_characters = takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))
    return "".join(characters[0] for characters in shared_characters)


def _check_no_suffix(pairs: Iterable[KeyPair], left: DataTable, right: DataTable) -> None:
    """Raise a `FixableInputError` that offers the suffixes, if one of `pairs` of `left` and `right` matches by prefix.

    A suffix can tell samples apart, as -01A (tumour) and -11A (normal) do, so none is removed without `join_suffix`.
    """
    for pair in pairs:
        if not (pair.left.is_mostly_unique or pair.right.is_mostly_unique) or not (splits := pair.split_suffixes()):
            continue
        prefixes, suffixes = zip(*splits, strict=True)
        segment_counts = Counter(_FIRST_SEGMENT_PATTERN.findall(suffix)[0] for suffix in suffixes)
        label_by_suffix = {
            segment: f"the suffix {quote_text(segment)} ({pluralize(count, 'identifier')})"
            for segment, count in segment_counts.most_common(_MAX_SUGGESTED_FIXES)
            if count > 1
        }
        common_start = _find_common_prefix(list(segment_counts))
        if common_start and len(set(prefixes)) == len(prefixes):
            label = f"any suffix that starts with {quote_text(common_start)} ({pluralize(len(splits), 'identifier')})"
            label_by_suffix.setdefault(common_start, label)
        raise FixableInputError(
            f"The identifiers of {quote_text(left.name)} and {quote_text(right.name)} match only up to a suffix, as "
            f"{quote_text(prefixes[0])} and {quote_text(prefixes[0] + suffixes[0])} do. If those are the same case, "
            "give the identifier suffix (`join_suffix`).",
            [
                build_fix(f"Match with {label}", join_on=pair.join_on, join_suffix=suffix)
                for suffix, label in label_by_suffix.items()
            ],
            code="join_key_has_suffix",
        )
