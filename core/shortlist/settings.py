"""`Settings`: every choice of an analysis, as one immutable value shared by the app, the CLI and the API.

Each field's metadata holds its parser, title and help text. The CLI's `--help` and the app's labels show the last two.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any

from shortlist.io.options import READ_OPTION_NAMES, ReadOptions
from shortlist.messages.errors import InputError
from shortlist.setting_parsers import (
    SettingParser,
    parse_boolean,
    parse_choice,
    parse_expressions,
    parse_horizons,
    parse_identifier,
    parse_integer,
    parse_l1_ratio,
    parse_lambdas,
    parse_levels,
    parse_missing_codes,
    parse_named_lists,
    parse_names,
    parse_number,
    parse_number_in_range,
    parse_pairs,
    parse_reference_levels,
    parse_text,
)
from shortlist.solvers.penalties import PENALTY_CHOICES

RULE_LABELS = {
    "guarded_1se": "Guarded 1-SE rule",
    "1se": "1-SE rule",
    "min": "Lowest CV error",
    "aicc": "AICc",
    "bic": "BIC",
}
GOAL_LABELS = {
    "auto": "No preference",
    "explain": "Select and explain",
    "effect": "Estimate one variable's effect, adjusted for the rest",
    "groups": "Keep correlated variables together",
    "few_false": "Minimize false positives",
    "predict": "Only predict",
}
MAX_FOLDS = 1000
MAX_REPEATS = 100
MAX_SEED = 2**32 - 1
ANTICIPATED_R2_RANGE = (0.01, 0.89)  # Riley's shrinkage criterion is undefined from 0.9 on
ANTICIPATED_C_RANGE = (0.55, 0.99)
POINTS_TO_DOUBLE_RANGE = (0.01, 10_000.0)
BASE_SCORE_RANGE = (0.0, 100_000.0)
BASE_ODDS_RANGE = (0.001, 100_000.0)
SAMPLE_SIZE_SETTINGS = ("anticipated_r2", "anticipated_c")
SCORECARD_SETTINGS = ("points_to_double", "base_score", "base_odds")
# The value of `time` for a series whose rows are in time order, but which has no time column.
ROW_ORDER = "(row order)"
# The settings that name a column which is not a predictor, with the noun that messages use for that column.
COLUMN_ROLES = {
    "target": "outcome",
    "holdout": "holdout column",
    "fold_column": "fold column",
    "group": "group column",
    "time": "time column",
    "weights": "weight column",
    "exposure": "exposure column",
    "duration": "follow-up time",
    "entry": "entry time",
    "strata": "stratum column",
    "trials": "number of trials",
    "frequency": "count of cases",
}
CONSTRAINT_SETTINGS = ("increasing", "decreasing")
COLUMN_LIST_SETTINGS = (
    "fixed_effects",
    "exclude",
    "keep",
    "include",
    "categories",
    "words",
    "straight",
    "curved",
    *CONSTRAINT_SETTINGS,
)
# These change only how the held-out predictions are reported. The columns that they name remain candidates.
VALIDATION_COLUMN_SETTINGS = ("compare_with", "by")
VALIDATION_SETTINGS = (*VALIDATION_COLUMN_SETTINGS, "horizons")
PAIR_LIST_SETTINGS = ("pairs", "no_pairs")
_TERM_SETTINGS = ("shapes", "winsorize", "downweight", "straight", "curved", *PAIR_LIST_SETTINGS, *CONSTRAINT_SETTINGS)
# These affect the cross-validation curve, but not the linear design.
_CURVE_SETTINGS = (*_TERM_SETTINGS, "penalty", "l1_ratio", "measure", "lambdas", "folds", "repeats", "seed")
# These affect neither the design nor the curve.
_POST_CURVE_SETTINGS = (
    "goal",
    "rule",
    "max_variables",
    "at_lambda",
    *VALIDATION_SETTINGS,
    *SAMPLE_SIZE_SETTINGS,
    *SCORECARD_SETTINGS,
)


_parse_count = partial(parse_integer, minimum=1, maximum=10**9)


def _parse_read_options(name: str, value: Any) -> ReadOptions:
    """Return `value` of the setting `name` as `ReadOptions`, which it may also give as a mapping."""
    return value if isinstance(value, ReadOptions) else _build_dataclass(ReadOptions, value)


def _build_metadata(parse: SettingParser, title: str, help_text: str) -> dict[str, Any]:
    """Return the field metadata of a setting: its `parse` function, a short `title`, and `help_text` in sentences."""
    return {"parse": parse, "title": title, "help": help_text}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices of one analysis, validated and normalized on construction.

    Every field name is also a keyword of `shortlist.select`, a CLI flag and a key in recipe.json.

    Raises:
        InputError: If a value has the wrong type or range, or two values conflict.
    """

    target: str = field(metadata=_build_metadata(parse_text, "Outcome", "The column to explain or predict."))
    family: str = field(
        default="auto",
        metadata=_build_metadata(
            partial(parse_identifier, example="gaussian"),
            "Outcome type",
            "The model family, which also sets the scale of the effects. For survival, the outcome is the status.",
        ),
    )
    event: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text, "Event level", "The level of a binary outcome or survival status that is the event."
        ),
    )
    log_outcome: bool = field(
        default=False,
        metadata=_build_metadata(
            parse_boolean,
            "Log-transform",
            "Model the logarithm of a skewed, positive outcome. Effects become percentages; predictions keep their "
            "unit.",
        ),
    )
    exposure: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Exposure",
            "For a Poisson, Gamma or Tweedie outcome: the time or size over which it accumulated.",
        ),
    )
    duration: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Follow-up time",
            "For survival: the time to the event or to censoring. The outcome is the status.",
        ),
    )
    entry: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Entry time",
            "For survival with late entry or start/stop rows: the time after which a row is at risk. The follow-up "
            "time is then the row's end, on the same scale.",
        ),
    )
    strata: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Strata",
            "For survival: a column whose levels each have their own baseline hazard. For a binary outcome: the "
            "matched sets of a conditional logistic regression.",
        ),
    )
    competing: tuple[str, ...] | None = field(
        default=None,
        metadata=_build_metadata(
            parse_levels,
            "Competing events",
            "For survival: the status levels after which the event can no longer happen, such as death from another "
            "cause. Risks are then cumulative incidences. With an empty list, every other level is censored.",
        ),
    )
    trials: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Number of trials",
            "For a proportion or a count of successes: the number of trials in each row.",
        ),
    )
    order: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(parse_names, "Level order", "For an ordinal outcome: its levels from low to high."),
    )
    power: float | None = field(
        default=None,
        metadata=_build_metadata(
            partial(parse_number, expected="a number between 1 and 2"),
            "Tweedie power",
            "The variance power, between 1 (Poisson) and 2 (Gamma). By default it is 1.5.",
        ),
    )
    weights: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Row weights",
            "Each row's weight, such as a survey weight. Weights do not increase the sample size.",
        ),
    )
    frequency: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Frequency weights",
            "The number of cases that each row represents, as if the row were repeated.",
        ),
    )
    group: str | None = field(
        default=None,
        metadata=_build_metadata(parse_text, "Subject column", "For repeated measures: the subject identifier."),
    )
    time: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text, "Time column", f"For a time series: the date or time, or '{ROW_ORDER}' if no column holds it."
        ),
    )
    fixed_effects: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names,
            "Fixed effects",
            "Columns such as the unit, the year or the batch. Rows are compared only within their levels. They are "
            "controlled for, and never listed.",
        ),
    )
    where: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Row filter",
            "Analyse only the rows that meet this condition, such as age >= 18 and site != 'pilot'.",
        ),
    )
    holdout: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Holdout column",
            "Hold out rows by this column, such as a site, a date or a train/test flag. They are excluded from "
            "fitting, and the model is evaluated on them.",
        ),
    )
    holdout_levels: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_levels,
            "Held-out values",
            "The values of the holdout column to hold out. By default, the rarer of two.",
        ),
    )
    holdout_from: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Hold out from",
            "Hold out the rows from this number or date (2024-01-31) on. By default, the last fifth.",
        ),
    )

    exclude: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names, "Set aside", "Columns that are not candidates, such as those only known after the outcome."
        ),
    )
    keep: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names,
            "Force in",
            "Columns that are always in the model, unpenalized. Use it to estimate one variable's effect, adjusted "
            "for the rest.",
        ),
    )
    include: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names, "Include", "Columns to use as candidates that would be excluded automatically."
        ),
    )
    categories: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names, "Treat as categorical", "Numeric columns that hold codes, such as a region's."
        ),
    )
    words: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names, "Encode as bag of words", "Free-text columns in which each word becomes a candidate."
        ),
    )
    derive: Mapping[str, str] = field(
        default_factory=dict,
        hash=False,
        metadata=_build_metadata(
            parse_expressions,
            "Derived columns",
            "New columns, each computed by an expression such as weight / height ** 2. One may use those before it, "
            "and may be the outcome.",
        ),
    )
    split: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names,
            "Split into several columns",
            "Text columns with several values in a cell: two numbers (120/80), or a list of options (Bus;Bike).",
        ),
    )
    normalize: tuple[str, ...] | None = field(
        default=None,
        metadata=_build_metadata(
            parse_names,
            "Normalize counts",
            "Columns of raw counts, or ranges written FIRST..LAST, to scale by each row's total (sequencing depth) and "
            "log-transform. An empty list keeps the raw counts, even if their total is associated with the outcome.",
        ),
    )
    missing_in: Mapping[str, tuple[float, ...]] = field(
        default_factory=dict,
        hash=False,
        metadata=_build_metadata(
            parse_missing_codes, "Missing-value codes in", "Numbers that mean missing, by column."
        ),
    )
    reference: Mapping[str, str] = field(
        default_factory=dict,
        hash=False,
        metadata=_build_metadata(
            parse_reference_levels,
            "Reference level",
            "The level with which a categorical variable's other levels are compared. By default, the lowest of "
            "ordered levels, No, or the most frequent level.",
        ),
    )
    ordered: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict,
        hash=False,
        metadata=_build_metadata(
            partial(parse_named_lists, example="{'size': ['small', 'medium', 'large']}"),
            "Ordered predictors",
            "A categorical predictor's levels from low to high. The lowest is the reference, and the refit tests for a "
            "trend. By default, the order comes from the file or a known scale.",
        ),
    )
    variable_groups: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict,
        hash=False,
        metadata=_build_metadata(
            partial(parse_named_lists, example="{'mood': ['q1', 'q2']}"),
            "Variable groups",
            "Named sets of columns, such as the items of a scale. Each set enters or leaves the model together, is "
            "tested as one hypothesis, and counts once towards the maximum number of variables.",
        ),
    )
    pool_below: int | None = field(
        default=None,
        metadata=_build_metadata(
            _parse_count,
            "Minimum rows per level",
            "Levels with fewer rows are pooled into one; 1 pools none. By default, 2 to 5.",
        ),
    )

    shapes: bool = field(
        default=True,
        metadata=_build_metadata(
            parse_boolean,
            "Search for nonlinear effects and interactions",
            "Add splines, interactions and missingness indicators, and winsorize (cap) extreme values, where the data "
            "support it. When off, every numeric variable is linear.",
        ),
    )
    winsorize: bool = field(
        default=True,
        metadata=_build_metadata(
            parse_boolean,
            "Winsorize extreme values",
            "With the search for nonlinear effects, replace extreme predictor and outcome values by the nearest "
            "non-extreme value.",
        ),
    )
    downweight: bool = field(
        default=True,
        metadata=_build_metadata(
            parse_boolean,
            "Down-weight outliers",
            "With the search for nonlinear effects, down-weight outlying rows during selection.",
        ),
    )
    straight: tuple[str, ...] = field(
        default=(), metadata=_build_metadata(parse_names, "Always linear", "Columns that are never fitted as splines.")
    )
    curved: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(parse_names, "Always a spline", "Columns that are always fitted as splines."),
    )
    pairs: tuple[tuple[str, str], ...] = field(
        default=(), metadata=_build_metadata(parse_pairs, "Added interactions", "Interactions that are always added.")
    )
    no_pairs: tuple[tuple[str, str], ...] = field(
        default=(), metadata=_build_metadata(parse_pairs, "Excluded interactions", "Interactions that are never added.")
    )
    increasing: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names,
            "Increasing effect",
            "Numeric columns whose effect is constrained to be monotone: as one rises, the prediction never falls.",
        ),
    )
    decreasing: tuple[str, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_names,
            "Decreasing effect",
            "Numeric columns whose effect is constrained to be monotone: as one rises, the prediction never rises.",
        ),
    )

    goal: str = field(
        default="auto",
        metadata=_build_metadata(
            partial(parse_choice, choices=GOAL_LABELS),
            "Your goal",
            "The goal for which a penalty is recommended. It does not affect the fit.",
        ),
    )
    penalty: str = field(
        default="auto",
        metadata=_build_metadata(
            partial(parse_choice, choices=PENALTY_CHOICES), "Penalty", "The regularization penalty."
        ),
    )
    l1_ratio: float | str = field(
        default=0.5,
        metadata=_build_metadata(
            parse_l1_ratio, "L1 ratio", "The Elastic Net's mixing parameter, from 0 (Ridge) to 1 (Lasso)."
        ),
    )

    measure: str = field(
        default="deviance",
        metadata=_build_metadata(
            partial(parse_identifier, example="deviance"), "Measure", "The error measure of the cross-validation."
        ),
    )
    lambdas: tuple[float, ...] | None = field(
        default=None,
        metadata=_build_metadata(parse_lambdas, "λ grid", "A custom grid of λ, the regularization strength."),
    )
    folds: int = field(
        default=10,
        metadata=_build_metadata(
            partial(parse_integer, minimum=2, maximum=MAX_FOLDS), "Folds", "The number of cross-validation folds."
        ),
    )
    repeats: int | None = field(
        default=None,
        metadata=_build_metadata(
            partial(parse_integer, minimum=1, maximum=MAX_REPEATS),
            "Repeats",
            "The number of cross-validation repeats, which reduce the effect of the seed. By default 1 to 10: more "
            "for a smaller table.",
        ),
    )
    fold_column: str | None = field(
        default=None, metadata=_build_metadata(parse_text, "Fold column", "A column of predefined folds, used once.")
    )
    seed: int = field(
        default=0,
        metadata=_build_metadata(
            partial(parse_integer, minimum=0, maximum=MAX_SEED),
            "Seed",
            "The random seed of the folds, the term search's subsample, the stability check, multiple imputation and "
            "gradient boosting. A few internal samples use a fixed seed.",
        ),
    )

    rule: str = field(
        default="guarded_1se",
        metadata=_build_metadata(
            partial(parse_choice, choices=RULE_LABELS),
            "Rule for λ",
            "The 1-SE rule takes the largest λ whose error is within one standard error of the minimum. The guarded "
            "rule does the same, unless that model is clearly worse fold by fold. AICc and BIC trade the fit against "
            "the model size, without the folds. For the preconditioned Lasso, the default takes λ from the global "
            "test and the reference model.",
        ),
    )
    max_variables: int | None = field(
        default=None,
        metadata=_build_metadata(
            _parse_count,
            "Maximum number of variables",
            "If the rule selects more, search for the best subset of this size. With a penalty other than the "
            "automatic one, take the λ within this size that has the lowest cross-validation error.",
        ),
    )
    at_lambda: float | None = field(
        default=None,
        metadata=_build_metadata(
            partial(parse_number, expected="a non-negative number"),
            "Manual λ",
            "Take the nearest λ on the grid, overriding the rule and the maximum number of variables.",
        ),
    )

    by: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Accuracy by subgroup",
            "Report held-out accuracy and calibration for each level of this column, such as sex or centre, or for "
            "each quartile of a numeric one. It does not affect the fit.",
        ),
    )
    compare_with: str | None = field(
        default=None,
        metadata=_build_metadata(
            parse_text,
            "Compare with a score",
            "A column with an existing score or prediction, to compare with the model on the same held-out rows. It "
            "does not affect the fit, so the column remains a candidate unless it is set aside.",
        ),
    )
    horizons: tuple[float, ...] = field(
        default=(),
        metadata=_build_metadata(
            parse_horizons,
            "Horizons",
            "For survival: the times at which predicted risks are validated, in the unit of the follow-up time. By "
            "default, the rounded quartiles of the event times.",
        ),
    )

    anticipated_r2: float | None = field(
        default=None,
        metadata=_build_metadata(
            partial(parse_number_in_range, limits=ANTICIPATED_R2_RANGE),
            "Anticipated R²",
            "For the sample size criteria: the R-squared of earlier models, which is Nagelkerke's unless the "
            "outcome is continuous. By default 0.15. It does not affect the fit.",
        ),
    )
    anticipated_c: float | None = field(
        default=None,
        metadata=_build_metadata(
            partial(parse_number_in_range, limits=ANTICIPATED_C_RANGE),
            "Anticipated C-statistic",
            "For the sample size criteria of a binary or survival outcome: the AUC or C-index expected from earlier "
            "models, instead of an R-squared.",
        ),
    )
    points_to_double: float = field(
        default=20.0,
        metadata=_build_metadata(
            partial(parse_number_in_range, limits=POINTS_TO_DOUBLE_RANGE),
            "Points to double the odds",
            "For the scorecard of a binary outcome: the points that double the odds against the event.",
        ),
    )
    base_score: float = field(
        default=600.0,
        metadata=_build_metadata(
            partial(parse_number_in_range, limits=BASE_SCORE_RANGE),
            "Base score",
            "For the scorecard: the score at the base odds.",
        ),
    )
    base_odds: float = field(
        default=50.0,
        metadata=_build_metadata(
            partial(parse_number_in_range, limits=BASE_ODDS_RANGE),
            "Base odds",
            "For the scorecard: the odds against the event at the base score, such as 50 for 50 to 1.",
        ),
    )

    reading: ReadOptions = field(
        default_factory=ReadOptions,
        metadata=_build_metadata(_parse_read_options, "Read options", "Overrides for parsing the file."),
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if not (value is None and setting.default is None):
                object.__setattr__(self, setting.name, setting.metadata["parse"](setting.name, value))
        self._check_conflicts()

    def _check_conflicts(self) -> None:
        """Raise `InputError` if two settings contradict each other, or one lacks another that it requires."""
        if self.group is not None and self.time is not None:
            raise InputError(
                f"Both `group` ('{self.group}') and `time` ('{self.time}') are set. Rows are either grouped or "
                "ordered in time, so set only one.",
                code="conflicting_settings",
            )
        if self.holdout is None and (self.holdout_levels or self.holdout_from is not None):
            raise InputError(
                "`holdout_levels` and `holdout_from` require `holdout`. Set it to the column that identifies the "
                "held-out rows.",
                code="holdout_column_required",
            )
        if self.holdout_levels and self.holdout_from is not None:
            raise InputError(
                "Both `holdout_levels` and `holdout_from` are set. Set only one.", code="conflicting_settings"
            )
        if self.anticipated_r2 is not None and self.anticipated_c is not None:
            raise InputError(
                "Both `anticipated_r2` and `anticipated_c` are set. Set only one.", code="conflicting_settings"
            )
        for first, second in (
            ("exclude", "keep"),
            ("fixed_effects", "keep"),
            ("straight", "curved"),
            CONSTRAINT_SETTINGS,
        ):
            if overlap := set(getattr(self, first)) & set(getattr(self, second)):
                raise InputError(
                    f"Column '{min(overlap)}' is in both `{first}` and `{second}`. Remove it from one.",
                    code="conflicting_settings",
                )
        if overlap := set(self.pairs) & set(self.no_pairs):
            first, second = min(overlap)
            raise InputError(
                f"The interaction of '{first}' and '{second}' is in both `pairs` and `no_pairs`. Remove it from one.",
                code="conflicting_settings",
            )

    def replace(self, **changes: Any) -> Settings:
        """Return a copy with `changes` applied. A key may name a field of `Settings` or of `ReadOptions`."""
        read_changes = {name: changes.pop(name) for name in READ_OPTION_NAMES if name in changes}
        if read_changes:
            changes["reading"] = dataclasses.replace(changes.get("reading", self.reading), **read_changes)
        return dataclasses.replace(self, **changes)

    @property
    def applies_winsorization(self) -> bool:
        """Whether extreme values are winsorized, which requires both `shapes` and `winsorize`."""
        return self.shapes and self.winsorize

    @property
    def needs_term_search(self) -> bool:
        """Whether splines or interactions are searched for, or explicitly requested."""
        return bool(self.shapes or self.curved or self.pairs)

    @property
    def lambda_selection_key(self) -> tuple[str, int | None, float | None]:
        """The settings that choose an index on the cross-validation curve, as a cache key."""
        return self.rule, self.max_variables, self.at_lambda

    def matches_through_stage(self, stage: str, other: Settings) -> bool:
        """Return whether `other` equals these settings in every field that affects `stage`.

        `stage` is "design" for the linear design, or "curve" for the design and the cross-validation curve.
        """
        ignored_names = _POST_CURVE_SETTINGS + (_CURVE_SETTINGS if stage == "design" else ())
        names = (setting.name for setting in fields(self) if setting.name not in ignored_names)
        return all(getattr(self, name) == getattr(other, name) for name in names)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a JSON-serializable dictionary, with the user's read options under "reading"."""
        values = asdict(self)
        return values | {"reading": {name: values["reading"][name] for name in READ_OPTION_NAMES}}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Settings:
        """Build settings from `values`. Raise `InputError` if "target" is missing or a key is unknown."""
        if isinstance(values, Mapping) and values.get("target") is None:
            raise InputError(
                "No outcome is given. Set `target` to the column that you want to explain or predict.",
                code="target_required",
            )
        return _build_dataclass(cls, values)


_METADATA_BY_NAME = {setting.name: setting.metadata for setting in fields(Settings)}


def list_referenced_columns(settings: Settings) -> list[str]:
    """Return every column name that `settings` mentions, without duplicates."""
    columns = [getattr(settings, role) for role in (*COLUMN_ROLES, *VALIDATION_COLUMN_SETTINGS)]
    columns += [column for name in COLUMN_LIST_SETTINGS for column in getattr(settings, name)]
    columns += [column for name in PAIR_LIST_SETTINGS for pair in getattr(settings, name) for column in pair]
    columns += [*settings.missing_in, *settings.reference, *settings.ordered]
    columns += [column for members in settings.variable_groups.values() for column in members]
    return [column for column in dict.fromkeys(columns) if column and column != ROW_ORDER]


def get_setting_title(name: str) -> str:
    """Return the display title of the `Settings` field `name`."""
    return _METADATA_BY_NAME[name]["title"]


def get_setting_help(name: str) -> str:
    """Return the help text of the `Settings` field `name`."""
    return _METADATA_BY_NAME[name]["help"]


def _build_dataclass(dataclass_type: Any, values: Any) -> Any:
    """Construct `dataclass_type` from the mapping `values`. Raise `InputError` for a key that is not a field."""
    field_names = [setting.name for setting in fields(dataclass_type)]
    if not isinstance(values, Mapping):
        raise InputError(f"Settings must map names to values, not {values!r}.", code="invalid_setting_type")
    if unknown_names := [name for name in values if name not in field_names]:
        raise InputError(
            f"There is no setting '{unknown_names[0]}'. The settings are: {', '.join(field_names)}.",
            code="unknown_setting",
        )
    return dataclass_type(**values)
