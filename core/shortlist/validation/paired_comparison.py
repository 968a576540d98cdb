"""Paired comparisons of the model with an existing score, and with its forced variables alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from shortlist.design.column_roles import MIN_ROWS
from shortlist.design.design import Design
from shortlist.design.row_source import InMemoryRowSource
from shortlist.inference.maximum_likelihood import fit_unpenalized
from shortlist.inference.refit import fit_unpenalized_path
from shortlist.messages.errors import InputError
from shortlist.model.model import Model
from shortlist.selection.fitted import FittedSelection
from shortlist.solvers.problem import RegularizationPath, add_intercept
from shortlist.terms.category_levels import is_missing_value
from shortlist.utils.arrays import FloatArray
from shortlist.validation.concordance import (
    RANK_METRICS,
    Concordance,
    average_fold_concordance,
    compute_influence_interval,
)
from shortlist.validation.metrics import (
    FORCED_PREFIX,
    METRIC_SUFFIXES,
    PENALIZED_PREFIX,
    HeldOutPredictions,
    Metrics,
    compute_metric_difference,
    compute_model_metrics,
    rename_metric,
)

SCORE_PREFIX = "score_"
PAIRED_PREFIX = "paired_"
MAX_FORCED_COLUMNS = 1000


@dataclass(frozen=True)
class PairedComparison:
    """The family's first metric for the penalized fit and for a comparator, on the same rows.

    Attributes:
        metrics: `model`, `comparator` and their `difference`, each with `_se`, `_low` and `_high`. They are NaN if the
            paired rows are too few.
        row_count: The number of paired rows.
        column: The score's column, or None if the comparator is the model of the forced variables.
        missing_count: The number of rows that are left out because they have no score.
        is_reversed: Whether the score falls as the outcome rises, so that it was negated.
        is_recalibrated: Whether the score was converted to predictions by a regression on the paired rows.
    """

    metrics: Metrics
    row_count: int
    column: str | None = None
    missing_count: int = 0
    is_reversed: bool = False
    is_recalibrated: bool = False

    def to_metrics(self, name: str) -> Metrics:
        """Return the public keys of this comparison, for the family's first metric `name`."""
        if self.column is None:  # the forced variables' own metrics are among those of every model
            return rename_metric(self.metrics, "difference", f"{FORCED_PREFIX}{name}_difference")
        return {
            f"{PAIRED_PREFIX}rows": float(self.row_count),
            **rename_metric(self.metrics, "model", PAIRED_PREFIX + name),
            **rename_metric(self.metrics, "comparator", SCORE_PREFIX + name),
            **rename_metric(self.metrics, "difference", f"{name}_difference"),
        }


def fit_forced_variables(design: Design) -> RegularizationPath | None:
    """Fit the forced variables of `design` alone, with any fixed effects and no penalty.

    Returns None if no candidate is forced, if all are, or if they have too many columns.
    """
    blocks = design.blocks
    variables = np.flatnonzero(blocks.forced)
    max_columns = min(design.source.total_df - 1, MAX_FORCED_COLUMNS)
    if (
        len(design.fixed_effect_variables) < len(variables) < len(blocks)
        and blocks.widths[variables].sum() < max_columns
    ):
        return fit_unpenalized_path(design.problem, variables)
    return None


def build_forced_model(selection: FittedSelection) -> Model | None:
    """Return `fit_forced_variables` of `selection` as a model with the same terms, whose other slopes are zero."""
    design = selection.design
    fit = fit_forced_variables(design) if design.is_in_memory else None
    if fit is None:
        return None
    intercept = fit.intercept[0] - fit.slopes[0] @ fit.mean
    return selection.build_model(design, intercept, fit.expand_slopes(len(design.scaling[0])))


def read_scores(column: pd.Series) -> FloatArray:
    """Return `column` as floats, with NaN for a missing or infinite value. Ordered or binary levels give their ranks.

    Raises:
        InputError: If `column` is a date, or text with no order.
    """
    observed = column.mask(is_missing_value(column))
    if observed.dtype.kind != "M":
        scores = pd.to_numeric(observed if observed.dtype.kind in "fiub" else observed.astype(object), errors="coerce")
        if scores.count() == observed.count():
            values = scores.to_numpy(np.float64, na_value=np.nan)
            return np.where(np.isfinite(values), values, np.nan)
        levels = observed.astype("category").cat.remove_unused_categories().cat
        if levels.ordered or len(levels.categories) == 2:
            return np.where(levels.codes < 0, np.nan, levels.codes)
    raise InputError(
        f"`compare_with` must name a score, but '{column.name}' does not hold numbers. Choose a numeric column, or "
        "code its levels as numbers.",
        code="score_not_numeric",
    )


def compare_with_forced_variables(predictions: HeldOutPredictions) -> PairedComparison | None:
    """Compare the penalized fit of `predictions` with the forced variables alone, if it has that fit."""
    if FORCED_PREFIX not in predictions.etas:
        return None
    return PairedComparison(_compare_predictors(predictions, predictions.etas[FORCED_PREFIX]), len(predictions.y))


def compare_with_score(predictions: HeldOutPredictions, scores: FloatArray, column: str) -> PairedComparison:
    """Compare the penalized fit of `predictions` with the `scores` of `column`, on the rows where those are not NaN.

    A rank metric uses the scores themselves, in the direction that suits them better. Any other metric needs
    predictions on the outcome's scale, so the scores are recalibrated.
    """
    rows = np.flatnonzero(~np.isnan(scores))
    comparison = PairedComparison({}, len(rows), column, missing_count=len(scores) - len(rows))
    if len(rows) < MIN_ROWS or not predictions.take_rows(rows).has_varying_outcome:
        names = ("model", "comparator", "difference")
        keys = [name + suffix for name in names for suffix in METRIC_SUFFIXES]
        return replace(comparison, metrics=dict.fromkeys(keys, np.nan))
    paired = predictions.take_rows(rows)
    if predictions.family.metric_names[0] not in RANK_METRICS:
        eta, is_reversed = _recalibrate_scores(paired, scores[rows])
        metrics = _compare_predictors(paired, eta)
        return replace(comparison, metrics=metrics, is_reversed=is_reversed, is_recalibrated=True)
    is_reversed = average_fold_concordance(paired, scores[rows]).value < 0.5
    metrics = _compare_predictors(paired, -scores[rows] if is_reversed else scores[rows])
    return replace(comparison, metrics=metrics, is_reversed=is_reversed)


def _compare_predictors(predictions: HeldOutPredictions, eta: FloatArray) -> Metrics:
    """Return the `metrics` of a `PairedComparison` of `predictions` with the linear predictor `eta`."""
    name = predictions.family.metric_names[0]
    if name in RANK_METRICS:
        model = average_fold_concordance(predictions, predictions.etas[PENALIZED_PREFIX])
        comparator = average_fold_concordance(predictions, eta)
        difference = Concordance(model.value - comparator.value, model.influence - comparator.influence)
        return (
            rename_metric(compute_influence_interval(predictions, name, model), name, "model")
            | rename_metric(compute_influence_interval(predictions, name, comparator), name, "comparator")
            | compute_influence_interval(predictions, "difference", difference)
        )
    extended = replace(predictions, etas={**predictions.etas, SCORE_PREFIX: eta})
    return (
        rename_metric(compute_model_metrics(extended, PENALIZED_PREFIX), name, "model")
        | rename_metric(compute_model_metrics(extended, SCORE_PREFIX), name, "comparator")
        | rename_metric(compute_metric_difference(extended, PENALIZED_PREFIX, SCORE_PREFIX), "lead", "difference")
    )


def _recalibrate_scores(predictions: HeldOutPredictions, scores: FloatArray) -> tuple[FloatArray, bool]:
    """Regress the outcome of `predictions` on `scores`, and return the linear predictor and whether the slope is < 0.

    A score may be a linear predictor, a mean or a probability, so the best fit of itself, its logarithm and its logit
    is used. With an exposure, a mean may be a rate or a total.
    """
    offset = predictions.baseline_offset
    with np.errstate(invalid="ignore", divide="ignore"):
        candidates = [scores, np.log(scores), logit(scores)]
        if predictions.family.ratio_name and np.ptp(offset):
            candidates.append(np.log(scores) - offset)
    fits = []
    for x in candidates:
        if np.isfinite(x).all():
            problem = predictions.build_problem(x[:, None], offset)
            fits.append((fit_unpenalized(InMemoryRowSource(problem), np.arange(1)), x))
    fit, x = min(fits, key=lambda pair: pair[0].deviance)
    eta = add_intercept(fit.slopes @ x[None], np.asarray(fit.intercept)) + offset
    return eta, bool(fit.slopes.ndim == 1 and fit.slopes[0] < 0)
