"""Static types of the keywords of `select` and `replay`. `Settings` and `ReadOptions` validate the values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from shortlist.io.options import ReadOptions

type ColumnNames = str | Iterable[str]
type ColumnPairs = Iterable[Sequence[str]]


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`. `join` may also be the second table itself."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    header_row: int | None
    sheet: str | None
    missing_codes: Iterable[str | float]
    column_types: Mapping[str, str]
    transpose: bool
    day_first: bool | None
    keep_all_rows: bool
    skip_hidden_rows: bool
    join: Any
    join_on: str | Sequence[str] | None
    join_suffix: str | None
    join_options: Mapping[str, Any] | None
    undo: str | Iterable[str]


class SelectKeywords(ReadKeywords, total=False):
    """The fields of `Settings` apart from `target`, and those of `ReadOptions`."""

    family: str
    event: str | float | None
    log_outcome: bool
    exposure: str | None
    duration: str | None
    entry: str | None
    strata: str | None
    competing: str | float | Iterable[str | float] | None
    trials: str | None
    order: Iterable[str | float]
    power: float | None
    weights: str | None
    frequency: str | None
    group: str | None
    time: str | None
    fixed_effects: ColumnNames
    where: str | None
    holdout: str | None
    holdout_levels: str | float | Iterable[str | float]
    holdout_from: str | float | None
    exclude: ColumnNames
    keep: ColumnNames
    include: ColumnNames
    categories: ColumnNames
    words: ColumnNames
    derive: Mapping[str, str] | None
    split: ColumnNames
    normalize: ColumnNames | None
    missing_in: Mapping[str, Iterable[float]]
    reference: Mapping[str, str]
    ordered: Mapping[str, Iterable[str | float]] | None
    variable_groups: Mapping[str, Iterable[str]] | None
    pool_below: int | None
    shapes: bool
    winsorize: bool
    downweight: bool
    straight: ColumnNames
    curved: ColumnNames
    pairs: ColumnPairs
    no_pairs: ColumnPairs
    increasing: ColumnNames
    decreasing: ColumnNames
    goal: str
    penalty: str
    l1_ratio: float | Literal["cv"]
    measure: str
    lambdas: float | Iterable[float] | None
    folds: int
    repeats: int | None
    fold_column: str | None
    seed: int
    rule: str
    max_variables: int | None
    at_lambda: float | None
    by: str | None
    compare_with: str | None
    horizons: float | Iterable[float] | None
    anticipated_r2: float | None
    anticipated_c: float | None
    points_to_double: float
    base_score: float
    base_odds: float
    reading: ReadOptions | Mapping[str, Any]


class ReplayKeywords(SelectKeywords, total=False):
    """The keywords that override a recipe's settings."""

    target: str
