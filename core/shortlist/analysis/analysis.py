"""The registry of checks that can be run on a fitted selection, and the `Analysis` that caches their results."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pandas as pd

from shortlist.analysis.descriptive_table import build_descriptive_table
from shortlist.analysis.false_discovery import (
    FALSE_DISCOVERY_STATUS_TEXT,
    FalseDiscoveryRates,
    compute_false_discovery_rates,
)
from shortlist.analysis.nomogram import build_nomogram
from shortlist.analysis.sample_size import assess_sample_size
from shortlist.analysis.scorecard import build_scorecard
from shortlist.analysis.summary import VariableSummary, summarize_variables
from shortlist.analysis.univariable import UNIVARIABLE_STATUS_TEXT, estimate_univariable_effects
from shortlist.design.design import Design, raise_requires_memory
from shortlist.detection.hints import SettingsHint, find_hints
from shortlist.inference.assumptions import check_assumption
from shortlist.inference.evidence import Evidence, PostSelectionTester, weigh_evidence
from shortlist.inference.partial_effects import compute_partial_effects
from shortlist.inference.refit import build_refit
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import pluralize
from shortlist.messages.repairs import Repair
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.procedure import fit_selection
from shortlist.selection.size_limit import choose_model, limit_curve
from shortlist.sensitivity.drop_one_importance import DROP_ONE_STATUS_TEXT, compute_drop_one_importance
from shortlist.sensitivity.influential_rows import INFLUENTIAL_ROWS_STATUS_TEXT, find_influential_rows
from shortlist.sensitivity.stability import STABILITY_STATUS_TEXT, assess_stability
from shortlist.sensitivity.substitutes import SUBSTITUTES_STATUS_TEXT, find_substitutes
from shortlist.settings import SAMPLE_SIZE_SETTINGS, SCORECARD_SETTINGS, VALIDATION_SETTINGS, Settings
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.boosting_baseline import BOOSTING_STATUS_TEXT, evaluate_boosting_baseline
from shortlist.validation.constraint_comparison import CONSTRAINTS_STATUS_TEXT, compare_constraints
from shortlist.validation.covariate_shift import summarize_training_distributions
from shortlist.validation.details import DetailedMetrics, add_nested_details
from shortlist.validation.external import Evaluation, TrainedModels, evaluate_holdout, sketch_training_rows
from shortlist.validation.metrics import FORCED_PREFIX, PENALIZED_PREFIX, REFIT_PREFIX, Metrics
from shortlist.validation.nested_cv import NESTED_CV_STATUS_TEXT, run_nested_cv
from shortlist.validation.paired_comparison import build_forced_model
from shortlist.validation.ridge_baseline import RIDGE_STATUS_TEXT, evaluate_ridge_baseline


@dataclass(frozen=True)
class Check[Value]:
    """A computation on an `Analysis` that is run on demand and cached.

    Attributes:
        name: The key for `Result.part`.
        title: A lowercase noun phrase that names the check in messages.
        status_text: The progress message while it runs.
        uses_resampling: Whether it refits on resamples, so that it is slow, needs the rows in memory, and may run on a
            cluster.
        optional_inputs: Resampling checks whose results it incorporates if they are cached.
        is_routine: Whether every report of a result needs it.
        setting_names: The settings that change its result without changing the fit.
    """

    name: str
    title: str
    status_text: str
    run: Callable[[Analysis, ProgressCallback], Value]
    uses_resampling: bool = True
    optional_inputs: tuple[Check[Any], ...] = ()
    is_routine: bool = True
    setting_names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A fitted `selection`, with a cache of the checks that have been run on it.

    Attributes:
        resampling_context: Returns the context in which resampling checks run, such as a cluster's joblib backend.
    """

    selection: FittedSelection
    resampling_context: Callable[[], AbstractContextManager[Any]] = nullcontext
    # Shared by all the analyses of one cross-validation curve, so returning to an earlier λ recomputes nothing.
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.selection.settings

    def memoize[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, calling it only once for this cross-validation curve, with any best subset, and `key`."""
        return self._memoize_for_fit((self.selection.curve.subset_size, key), compute)

    def _memoize_for_fit[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, calling it only once for `key` among all the analyses that `with_settings` derives."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def with_settings(self, settings: Settings) -> Self:
        """Return the analysis of the model that `settings` chooses on the same curve. Only a best subset is fitted."""
        selection = self.selection
        curve = selection.curve.unlimited
        self._cache.setdefault((limit_curve, selection.curve.subset_size), selection.curve)
        lambda_index, subset_size = self._memoize_for_fit(
            settings.lambda_selection_key, partial(choose_model, curve, selection.solver, settings)
        )
        if subset_size is not None:
            curve = self._memoize_for_fit(
                (limit_curve, subset_size), partial(limit_curve, curve, selection.cross_validation, subset_size)
            )
        return replace(self, selection=replace(selection, settings=settings, curve=curve, lambda_index=lambda_index))

    def run_check[Value](self, check: Check[Value], progress: ProgressCallback = ignore_progress) -> Value:
        """Return the result of `check`, computing it and reporting to `progress` unless it is cached.

        Raises:
            InputError: If `check` uses resampling and the rows are not in memory, or it cannot be run on these
                data.
        """
        key = self._build_cache_key(check)
        if key not in self._cache:
            if check.uses_resampling and not self.selection.design.is_in_memory:
                raise_requires_memory(check.title[0].upper() + check.title[1:])
            with self.resampling_context() if check.uses_resampling else nullcontext():
                self._cache[key] = check.run(self, progress)
        return self._cache[key]

    def is_cached(self, check: Check[Any]) -> bool:
        """Return whether `run_check` would return the result of `check` without computing it."""
        return self._build_cache_key(check) in self._cache

    def _build_cache_key(self, check: Check[Any]) -> Hashable:
        """Return a key of `check` that changes with λ and its settings, and when one of its optional inputs is run."""
        values = tuple(getattr(self.settings, name) for name in check.setting_names)
        return check.name, self.settings.lambda_selection_key, values, *map(self.is_cached, check.optional_inputs)

    @property
    def hints(self) -> list[SettingsHint]:
        """The possible data problems that the user should review, such as a likely missing-value code."""
        return self._memoize_for_fit("hints", lambda: find_hints(self.selection.linear_design))

    @property
    def repairs(self) -> list[Repair]:
        """The corrections that were applied by default, because the table has only one plausible interpretation."""
        return list(self.selection.design.resolution.repairs)

    @property
    def notes(self) -> list[str]:
        """The messages on repairs, reading, preprocessing and outlier handling, then any `convergence_warning`."""
        selection = self.selection
        data_notes = (*selection.design.table.notes, *selection.design.notes, *selection.adjustments.notes)
        notes = [repair.message for repair in self.repairs] + [str(note) for note in data_notes]
        if selection.curve.unconverged_count:
            notes.append(self.convergence_warning)
        return notes

    @property
    def convergence_warning(self) -> str:
        """The message for a curve whose `unconverged_count` is positive."""
        curve = self.selection.curve
        message = f"{pluralize(curve.unconverged_count, 'fit')} along the path stopped short of convergence"
        if not curve.path.converged.all():
            message += ", some of them on all rows"
        return f"{message}. Treat the curve's smallest λ values as approximate."


def fit_analysis(design: Design, settings: Settings, progress: ProgressCallback = ignore_progress) -> Analysis:
    """Run `fit_selection` with `settings` on the linear `design`, reporting to `progress`.

    Return the result with an empty cache of checks.
    """
    return Analysis(fit_selection(design, settings, progress))


def collect_trained_models(analysis: Analysis, progress: ProgressCallback = ignore_progress) -> TrainedModels:
    """Return the penalized model of `analysis`, and its refit if one can be fitted.

    The refit reports to `progress`. The models have prediction intervals only if nested cross-validation is
    cached.
    """
    models = {PENALIZED_PREFIX: analysis.selection.model}
    nested_check = next(filter(analysis.is_cached, (VALIDATION, PERFORMANCE)), None)
    nested_metrics = analysis.run_check(nested_check) if nested_check else None
    with suppress(InputError):
        models[REFIT_PREFIX] = analysis.run_check(REFIT, progress).model
    if nested_metrics:
        models = {
            prefix: replace(model, intervals=nested_metrics.intervals.get(prefix)) for prefix, model in models.items()
        }
    selection = analysis.selection
    if forced_model := build_forced_model(selection):
        models[FORCED_PREFIX] = forced_model
    distributions = analysis.memoize(
        (summarize_training_distributions, selection.lambda_index),
        partial(summarize_training_distributions, selection.model, selection.design),
    )
    return TrainedModels(models, sketch_training_rows(selection), nested_metrics, distributions)


def _adapt_selection_check[Value](
    run: Callable[[FittedSelection, ProgressCallback], Value],
) -> Callable[[Analysis, ProgressCallback], Value]:
    """Adapt `run`, a check that depends on no other check, to take an `Analysis`."""
    return lambda analysis, progress: run(analysis.selection, progress)


def _get_tester(analysis: Analysis) -> PostSelectionTester:
    """Return the cached tester of `analysis`. The tests do not depend on λ, so one tester serves the whole curve."""
    return analysis._memoize_for_fit(PostSelectionTester, lambda: PostSelectionTester(analysis.selection.design))


def _compute_evidence(analysis: Analysis, progress: ProgressCallback) -> Evidence:
    """Run the post-selection tests on the selected variables of `analysis`, reporting to `progress`."""
    return weigh_evidence(analysis, progress, tester=_get_tester(analysis))


def _compute_false_discovery_rates(analysis: Analysis, progress: ProgressCallback) -> FalseDiscoveryRates:
    """Return the q-values of every candidate of `analysis`, reporting to `progress`. They do not depend on λ."""
    compute = partial(compute_false_discovery_rates, analysis.selection.design, _get_tester(analysis), progress)
    return analysis._memoize_for_fit(FalseDiscoveryRates, compute)


def _compute_univariable_effects(analysis: Analysis, progress: ProgressCallback) -> pd.DataFrame | None:
    """Return the univariable effects of `analysis`, or None if its rows are not in memory.

    The fits report to `progress`.
    """
    if not analysis.selection.design.is_in_memory:
        return None
    return estimate_univariable_effects(analysis.selection, _get_tester(analysis).design, progress)


def _compute_summary(analysis: Analysis, progress: ProgressCallback) -> VariableSummary:
    """Summarize the evidence of `analysis`, using stability selection only if it is cached.

    If the evidence is not cached, its tests report to `progress`.
    """
    stability = analysis.run_check(STABILITY) if analysis.is_cached(STABILITY) else None
    evidence = analysis.run_check(EVIDENCE, progress)
    q_values = analysis.run_check(FALSE_DISCOVERY_RATES, progress).table
    return summarize_variables(analysis.selection, evidence, analysis.run_check(EFFECT_CURVES), stability, q_values)


def _compute_holdout_metrics(analysis: Analysis, progress: ProgressCallback) -> Evaluation | None:
    """Evaluate `analysis` on its holdout set, or return None if it has none.

    The evaluation reports to `progress`, as does the refit if it is not cached.
    """
    if not analysis.settings.holdout:
        return None
    trained_models = collect_trained_models(analysis, scale_progress(progress, 0, 0.5))
    return evaluate_holdout(trained_models, analysis.selection, scale_progress(progress, 0.5, 1))


def _compute_nested_details(analysis: Analysis, progress: ProgressCallback) -> DetailedMetrics:
    """Add the details that `analysis` requests to its nested cross-validation. Both report to `progress`."""
    performance = analysis.run_check(PERFORMANCE, scale_progress(progress, 0, 0.9))
    return add_nested_details(
        performance, analysis.selection.design, analysis.settings, scale_progress(progress, 0.9, 1)
    )


def _compute_boosting_metrics(analysis: Analysis, progress: ProgressCallback) -> Metrics | None:
    """Evaluate the boosting baseline of `analysis`, running nested cross-validation first if necessary.

    Both steps report to `progress`.
    """
    nested_predictions = analysis.run_check(PERFORMANCE, progress).predictions
    return evaluate_boosting_baseline(analysis.selection, nested_predictions, progress)


def _compute_ridge_metrics(analysis: Analysis, progress: ProgressCallback) -> Metrics | None:
    """Evaluate the Ridge baseline of `analysis`, running nested cross-validation first if necessary.

    Both steps report to `progress`.
    """
    nested_predictions = analysis.run_check(PERFORMANCE, progress).predictions
    return evaluate_ridge_baseline(analysis.selection, nested_predictions, progress)


REFIT = Check(
    name="refit",
    title="the refit",
    status_text="Refitting without the penalty",
    run=_adapt_selection_check(build_refit),
    uses_resampling=False,
)
EFFECT_CURVES = Check(
    name="effect_curves",
    title="the partial effects",
    status_text="Computing partial effects",
    run=_adapt_selection_check(compute_partial_effects),
    uses_resampling=False,
)
EVIDENCE = Check(
    name="evidence",
    title="the evidence",
    status_text="Testing each effect",
    run=_compute_evidence,
    uses_resampling=False,
)
FALSE_DISCOVERY_RATES = Check(
    name="false_discovery",
    title="false discovery rates",
    status_text=FALSE_DISCOVERY_STATUS_TEXT,
    run=_compute_false_discovery_rates,
    uses_resampling=False,
)
ASSUMPTION = Check(
    name="assumption",
    title="the proportionality test",
    status_text="Testing proportionality",
    run=_adapt_selection_check(check_assumption),
    uses_resampling=False,
)
STABILITY = Check(
    name="stability",
    title="stability selection",
    status_text=STABILITY_STATUS_TEXT,
    run=_adapt_selection_check(assess_stability),
)
PERFORMANCE = Check(
    name="performance",
    title="nested cross-validation",
    status_text=NESTED_CV_STATUS_TEXT,
    run=_adapt_selection_check(run_nested_cv),
)
VALIDATION = Check(
    name="validation",
    title="the subgroups, paired comparisons and horizons",
    status_text="Validating the held-out predictions",
    run=_compute_nested_details,
    setting_names=VALIDATION_SETTINGS,
)
DROP_ONE_IMPORTANCE = Check(
    name="worth",
    title="drop-one importance",
    status_text=DROP_ONE_STATUS_TEXT,
    run=_adapt_selection_check(compute_drop_one_importance),
)
INFLUENTIAL_ROWS = Check(
    name="deciding_rows",
    title="the search for influential rows",
    status_text=INFLUENTIAL_ROWS_STATUS_TEXT,
    run=_adapt_selection_check(find_influential_rows),
)
BOOSTING = Check(
    name="boosting",
    title="gradient boosting",
    status_text=BOOSTING_STATUS_TEXT,
    run=_compute_boosting_metrics,
)
RIDGE = Check(
    name="ridge",
    title="the Ridge comparison",
    status_text=RIDGE_STATUS_TEXT,
    run=_compute_ridge_metrics,
)
SUBSTITUTES = Check(
    name="substitutes",
    title="the search for substitutes",
    status_text=SUBSTITUTES_STATUS_TEXT,
    run=_adapt_selection_check(find_substitutes),
    uses_resampling=False,
)
CONSTRAINTS = Check(
    name="constraints",
    title="the cost of the constraints",
    status_text=CONSTRAINTS_STATUS_TEXT,
    run=_adapt_selection_check(compare_constraints),
    uses_resampling=False,
)
HOLDOUT = Check(
    name="holdout",
    title="the holdout evaluation",
    status_text="Evaluating the holdout set",
    run=_compute_holdout_metrics,
    uses_resampling=False,
    optional_inputs=(PERFORMANCE, VALIDATION),
    setting_names=VALIDATION_SETTINGS,
)
SUMMARY = Check(
    name="summary",
    title="the summary",
    status_text="Testing each effect",
    run=_compute_summary,
    uses_resampling=False,
    optional_inputs=(STABILITY,),
)
DESCRIPTION = Check(
    name="description",
    title="the descriptive statistics",
    status_text="Computing descriptive statistics",
    run=_adapt_selection_check(build_descriptive_table),
    uses_resampling=False,
    is_routine=False,
)
UNIVARIABLE_EFFECTS = Check(
    name="unadjusted",
    title="unadjusted effects",
    status_text=UNIVARIABLE_STATUS_TEXT,
    run=_compute_univariable_effects,
    uses_resampling=False,
    is_routine=False,
)
SAMPLE_SIZE = Check(
    name="sample_size",
    title="the sample size criteria",
    status_text="Checking the sample size",
    run=lambda analysis, _progress: assess_sample_size(analysis.selection.design, analysis.settings),
    uses_resampling=False,
    is_routine=False,
    setting_names=SAMPLE_SIZE_SETTINGS,
)
NOMOGRAM = Check(
    name="points",
    title="the nomogram",
    status_text="Building the nomogram",
    run=_adapt_selection_check(build_nomogram),
    uses_resampling=False,
    is_routine=False,
)
SCORECARD = Check(
    name="scorecard",
    title="the scorecard",
    status_text="Building the scorecard",
    run=_adapt_selection_check(build_scorecard),
    uses_resampling=False,
    is_routine=False,
    setting_names=SCORECARD_SETTINGS,
)
CHECKS: dict[str, Check[Any]] = {
    check.name: check
    for check in (
        REFIT,
        EFFECT_CURVES,
        EVIDENCE,
        FALSE_DISCOVERY_RATES,
        ASSUMPTION,
        STABILITY,
        PERFORMANCE,
        VALIDATION,
        DROP_ONE_IMPORTANCE,
        INFLUENTIAL_ROWS,
        BOOSTING,
        RIDGE,
        SUBSTITUTES,
        CONSTRAINTS,
        HOLDOUT,
        SUMMARY,
        DESCRIPTION,
        UNIVARIABLE_EFFECTS,
        SAMPLE_SIZE,
        NOMOGRAM,
        SCORECARD,
    )
}
