"""Recommendation of a penalty from the user's goal, with a description of the design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from shortlist.analysis.global_evidence import get_signal_kind
from shortlist.design.design import Design
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.selection.automatic_penalty import SignalKind
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.procedure import fit_selection
from shortlist.selection.term_search.pilot import sample_search_rows
from shortlist.settings import Settings
from shortlist.solvers.penalties import AUTO, PENALTY_CHOICES
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress
from shortlist.validation.penalty_comparison import BASIC_PENALTIES, ModelComparison, rank_penalties

# The situation and the recommended method, keyed by goal. "weak" replaces "auto" for a weak signal, and the last two
# entries are for reference only.
DECISION_TABLE = {
    "auto": ("A small model that predicts well", "Automatic: the relaxed Lasso"),
    "weak": ("A weak signal, spread over many variables", "Automatic: the preconditioned Lasso"),
    "explain": ("Selection and explanation", "Automatic, then the refit"),
    "effect": ("One variable's effect, adjusted for the rest", "Automatic, with that variable forced in"),
    "groups": ("Correlated groups that should stay together", "Elastic Net"),
    "few_false": ("The fewest false positives", "Adaptive Lasso"),
    "predict": ("Only prediction matters", "The best of several penalties, on the same folds"),
    "few": ("Few variables, and none may be dropped", "OLS or Ridge"),
    "textbook": ("The textbook model, as in glmnet", "Lasso, the 1-SE rule and linear terms"),
}
MIN_GROUP_CORRELATION = 0.8
# In a small table, a correlation must also be this many standard errors from zero, on Fisher's z scale.
MIN_CORRELATION_STANDARD_ERRORS = 5
MAX_EXAMINED_COLUMNS = 500
MAX_CORRELATION_SAMPLE_ROWS = 5000
# The signal is described as sparse below the first fraction of selected variables, and as dense from the second.
SPARSE_SIGNAL_FRACTION = 0.4
DENSE_SIGNAL_FRACTION = 0.75
# Why the automatic penalty is the one that it is.
REASON_BY_SIGNAL = {
    SignalKind.STRONG: (
        "This table gets the relaxed Lasso, because its signal is strong enough for cross-validation to choose a list."
    ),
    SignalKind.SPARSE: (
        "This table gets the relaxed Lasso, because a few variables fit clearly better than Ridge does with all."
    ),
    SignalKind.LARGE_TABLE: (
        "This table gets the relaxed Lasso, because it is too large for the preconditioned Lasso's reference model."
    ),
    SignalKind.WEAK: (
        "This table gets the preconditioned Lasso, because it has few rows for the size of its effects, and no short "
        "list fits clearly better than Ridge does with every variable."
    ),
    SignalKind.UNDETECTED: "This table gets an empty list, because the global test finds no signal.",
}

_DEFAULT_SETTINGS = Settings(target="")
_PENALTY_AND_REASON_BY_GOAL = {
    "auto": (_DEFAULT_SETTINGS.penalty, ""),
    "explain": (
        _DEFAULT_SETTINGS.penalty,
        "You want variables to explain: the penalty selects them, and the refit estimates their effects.",
    ),
    "effect": (
        _DEFAULT_SETTINGS.penalty,
        "You want one effect: force that variable in. Its test is the same with any penalty.",
    ),
    "groups": ("elastic_net", "You want correlated variables kept together, where the Lasso would select only one."),
    "few_false": ("adaptive_lasso", "You want few false positives, and the Adaptive Lasso avoids most of the Lasso's."),
    "predict": (_DEFAULT_SETTINGS.penalty, "You only need predictions, so cross-validation can choose the penalty."),
}


@dataclass(frozen=True)
class DesignCharacteristics:
    """The properties of a design that a recommendation quotes. They do not depend on the goal.

    Attributes:
        column_count: The number of encoded columns.
        selected_count: The number of variables that the default settings select.
        min_error_selected_count: The number selected at the λ with the lowest cross-validation error.
        correlated_groups: The groups of correlated variables that contain a selected variable, largest first.
        signal_kind: The kind of signal that decides the automatic penalty.
    """

    row_count: int
    variable_count: int
    column_count: int
    selected_count: int
    min_error_selected_count: int
    correlated_groups: tuple[tuple[str, ...], ...]
    signal_kind: SignalKind

    def with_signal_of(self, selection: FittedSelection) -> DesignCharacteristics:
        """Return a copy with the signal kind of `selection`, if it has one. A quick fit on a sample may differ."""
        return replace(self, signal_kind=get_signal_kind(selection) or self.signal_kind)


@dataclass(frozen=True)
class PenaltyRecommendation:
    """The settings recommended in `situation`, a key of `DECISION_TABLE`. `settings.replace(**change)` applies them."""

    situation: str
    change: Mapping[str, Any]
    reasons: tuple[str, ...]

    @property
    def label(self) -> str:
        """The display name of the recommended penalty."""
        return PENALTY_CHOICES[self.change["penalty"]].label


def characterize_design(design: Design, progress: ProgressCallback = ignore_progress) -> DesignCharacteristics:
    """Characterize `design` from a quick fit with the default settings and seed, on a row sample if it is large.

    The fit reports to `progress`.
    """
    settings = _DEFAULT_SETTINGS.replace(target=design.outcome.name, repeats=1, folds=5)
    sample = design.linear_design
    sample_rows = sample_search_rows(sample.problem, settings.seed)
    if len(sample_rows) < len(sample.row_indices):
        sample = sample.take_rows(sample_rows)
    return _build_characteristics(design.linear_design, fit_selection(sample, settings, progress))


def characterize_fit(selection: FittedSelection) -> DesignCharacteristics:
    """Characterize the design of `selection`, without a new fit if its penalty, rule and `shapes` are the defaults."""
    compared_settings = ("penalty", "lambda_selection_key", "shapes")
    if all(getattr(selection.settings, name) == getattr(_DEFAULT_SETTINGS, name) for name in compared_settings):
        return _build_characteristics(selection.linear_design, selection)
    return characterize_design(selection.design).with_signal_of(selection)


def recommend_penalty(
    characteristics: DesignCharacteristics, goal: str, comparison: ModelComparison | None = None
) -> PenaltyRecommendation:
    """Recommend the penalty and rule for `goal`, with reasons that describe `characteristics`.

    For the goal "predict", a `comparison` at the rule "min" chooses among the `BASIC_PENALTIES` and the automatic one.
    """
    penalty, reason = _PENALTY_AND_REASON_BY_GOAL[goal]
    if goal == "predict" and comparison is not None:
        basic_comparison = rank_penalties(
            {
                name: selection
                for name, selection in comparison.results.items()
                if selection.settings.penalty in (AUTO.name, *BASIC_PENALTIES)
            }
        )
        penalty = basic_comparison.winner
        reason = f"{reason} {basic_comparison.verdict}"
    change = {"penalty": penalty, "rule": "min" if goal == "predict" else _DEFAULT_SETTINGS.rule, "at_lambda": None}
    signal_kind = characteristics.signal_kind
    reasons = (
        _describe_dimensions(characteristics),
        _describe_sparsity(characteristics),
        _describe_correlated_groups(characteristics.correlated_groups),
        reason,
        REASON_BY_SIGNAL[signal_kind] if penalty == AUTO.name else "",
    )
    is_weak = goal == "auto" and signal_kind in (SignalKind.WEAK, SignalKind.UNDETECTED)
    return PenaltyRecommendation("weak" if is_weak else goal, change, tuple(filter(None, reasons)))


def _build_characteristics(linear_design: Design, default_selection: FittedSelection) -> DesignCharacteristics:
    """Characterize `linear_design`, given `default_selection`: a default fit on all or some of its rows."""
    assert default_selection.signal is not None
    selected = default_selection.selected
    curve = default_selection.curve
    groups = _find_correlated_groups(linear_design, linear_design.get_variable_indices(selected))
    return DesignCharacteristics(
        row_count=len(linear_design.row_indices),
        variable_count=len(linear_design.blocks),
        column_count=int(linear_design.blocks.starts[-1]),
        selected_count=len(selected),
        min_error_selected_count=int(curve.n_selected[curve.best_index]),
        correlated_groups=tuple(tuple(linear_design.get_variable_names(group)) for group in groups),
        signal_kind=default_selection.signal.kind,
    )


def _find_correlated_groups(design: Design, selected_indices: IntArray) -> list[IntArray]:
    """Return the connected components of the correlation graph of `design` that contain one of `selected_indices`.

    The largest comes first. Only `MAX_EXAMINED_COLUMNS` single-column variables are examined: the selected
    ones, then those most correlated with the outcome, among which any close proxy of a selected variable
    should be.
    """
    blocks = design.problem.blocks
    row_count = len(design.row_indices)
    priority = design.outcome_correlations + np.isin(np.arange(len(blocks)), selected_indices)
    single_column_variables = np.flatnonzero(blocks.widths == 1)
    variables = np.sort(single_column_variables[np.argsort(-priority[single_column_variables])[:MAX_EXAMINED_COLUMNS]])
    if len(variables) < 2:
        return []
    sample_rows = np.arange(0, row_count, 1 + row_count // MAX_CORRELATION_SAMPLE_ROWS)
    values = design.get_imputed_columns(blocks.starts[variables], sample_rows)
    threshold = max(MIN_GROUP_CORRELATION, np.tanh(MIN_CORRELATION_STANDARD_ERRORS / np.sqrt(row_count - 3)))
    with np.errstate(invalid="ignore", divide="ignore"):
        _, component_id = connected_components(np.abs(np.corrcoef(values.T)) > threshold)
    selected_components = np.unique(component_id[np.isin(variables, selected_indices)])
    groups = [variables[component_id == component] for component in selected_components]
    return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)


def _describe_dimensions(characteristics: DesignCharacteristics) -> str:
    """Return a sentence on the row, variable and column counts of `characteristics`."""
    rows = pluralize(characteristics.row_count, "row")
    sentence = f"There are {rows} for {pluralize(characteristics.variable_count, 'variable')}"
    if characteristics.column_count != characteristics.variable_count:
        sentence += f" ({characteristics.column_count:,} columns once encoded)"
    if characteristics.column_count >= characteristics.row_count:
        sentence += ", so OLS has no unique solution"
    return f"{sentence}."


def _describe_sparsity(characteristics: DesignCharacteristics) -> str:
    """Return a sentence on the fraction of the variables that `characteristics` counts as selected."""
    selected_fraction = characteristics.selected_count / characteristics.variable_count
    if characteristics.signal_kind is SignalKind.WEAK:
        signal = "weak and spread out"
    elif characteristics.signal_kind is SignalKind.UNDETECTED or not characteristics.selected_count:
        signal = "weak or absent"
    elif selected_fraction < SPARSE_SIGNAL_FRACTION:
        signal = "sparse"
    elif selected_fraction < DENSE_SIGNAL_FRACTION:
        signal = "moderately dense"
    else:
        signal = "dense"
    return (
        f"The signal looks {signal}: the default rule selects about "
        f"{pluralize(characteristics.selected_count, 'variable')}, and the cross-validation error is lowest with about "
        f"{characteristics.min_error_selected_count:,}."
    )


def _describe_correlated_groups(groups: tuple[tuple[str, ...], ...]) -> str:
    """Return a sentence on the number of correlated `groups`, naming the first."""
    if not groups:
        return f"No selected variable has a correlation above {MIN_GROUP_CORRELATION} with another variable."
    return (
        f"Selected variables fall in {pluralize(len(groups), 'group')} correlated above {MIN_GROUP_CORRELATION}; "
        f"the largest is {format_quoted_list(groups[0], 3)}."
    )
