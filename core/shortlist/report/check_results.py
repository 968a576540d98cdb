"""The check results that one report may use, and the reason that any check is unavailable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

from shortlist.analysis.analysis import (
    CHECKS,
    EFFECT_CURVES,
    EVIDENCE,
    FALSE_DISCOVERY_RATES,
    STABILITY,
    Analysis,
    Check,
)
from shortlist.analysis.summary import VariableSummary, summarize_variables
from shortlist.detection.hints import SettingsHint
from shortlist.messages.errors import InputError
from shortlist.selection.fitted import FittedSelection
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import get_worker_count, run_concurrently

# On a smaller table the checks mostly hold the GIL, so running two at once gains nothing.
MIN_CONCURRENT_CELLS = 250_000
CONCURRENT_CHECKS_PROGRESS = 0.95
RESAMPLING_CHECKS = tuple(check for check in CHECKS.values() if check.uses_resampling)
HINTS = Check(
    "hints",
    "advice on the table",
    "Inspecting the table",
    lambda analysis, _progress: analysis.hints,
    uses_resampling=False,
)


@dataclass(eq=False)
class CheckResults:
    """The results of the checks requested for one report, independent of what else the analysis has cached.

    Attributes:
        analysis: The analysis that the checks run on.
        includes_resampling: Whether the resampling checks were requested.
        completed: The result of each check that succeeded.
        unavailable: The error message of each check that raised `InputError`.
    """

    analysis: Analysis
    includes_resampling: bool = True
    completed: dict[Check[Any], Any] = field(default_factory=dict)
    unavailable: dict[Check[Any], str] = field(default_factory=dict)

    @classmethod
    def from_analysis(
        cls, analysis: Analysis, include_resampling: bool, progress: ProgressCallback = ignore_progress
    ) -> CheckResults:
        """Run the routine checks on `analysis`, reporting to `progress`.

        Those that resample are run only if `include_resampling`.
        """
        requested_checks = [
            check for check in CHECKS.values() if check.is_routine and (include_resampling or not check.uses_resampling)
        ]
        results = cls(analysis, include_resampling)
        if _benefits_from_concurrent_checks(analysis, requested_checks):
            independent_checks = [check for check in requested_checks if not check.optional_inputs]
            run_concurrently(
                partial(_fill_cache, analysis, [check for check in independent_checks if check.uses_resampling]),
                partial(_fill_cache, analysis, [check for check in independent_checks if not check.uses_resampling]),
                scale_progress(progress, 0, CONCURRENT_CHECKS_PROGRESS),
            )
            progress = scale_progress(progress, CONCURRENT_CHECKS_PROGRESS, 1)
        results.run_checks(requested_checks, progress)
        results.run_check(HINTS)
        return results

    @classmethod
    def from_cache(cls, analysis: Analysis) -> CheckResults:
        """Collect the results that `analysis` has cached without running any check, for pages that render early."""
        completed = {check: analysis.run_check(check) for check in CHECKS.values() if analysis.is_cached(check)}
        return cls(analysis, completed=completed)

    def run_checks(self, checks: Sequence[Check[Any]], progress: ProgressCallback) -> None:
        """Apply `run_check` to each of `checks` in order, reporting to `progress`."""
        for index, check in enumerate(checks):
            self.run_check(check, scale_progress(progress, index / len(checks), (index + 1) / len(checks)))

    def run_check[T](self, check: Check[T], progress: ProgressCallback = ignore_progress) -> T | None:
        """Run `check`, reporting to `progress`, and return its result.

        If it raises `InputError`, record the message and return None. Only checks in `CHECKS` use the analysis
        cache, because any other may depend on settings besides λ.
        """
        try:
            if check.name in CHECKS:
                self.completed[check] = self.analysis.run_check(check, progress)
            else:
                self.completed[check] = check.run(self.analysis, progress)
        except InputError as error:
            self.unavailable[check] = str(error)
        return self.get(check)

    def get[T](self, check: Check[T]) -> T | None:
        """Return the result of `check`, or None if it was not run or is unavailable."""
        return self.completed.get(check)

    @property
    def selection(self) -> FittedSelection:
        """The fitted selection that the checks describe."""
        return self.analysis.selection

    @property
    def summary(self) -> VariableSummary | None:
        """The per-variable summary, or None without the evidence. It uses stability only if that is in `completed`."""
        evidence = self.get(EVIDENCE)
        if not evidence:
            return None
        stability = self.get(STABILITY)
        rates = self.get(FALSE_DISCOVERY_RATES)
        q_values = None if rates is None else rates.table
        cache_key = (VariableSummary, self.analysis.settings.lambda_selection_key, stability is None, rates is None)
        effects = self.analysis.run_check(EFFECT_CURVES)
        summarize = partial(summarize_variables, self.selection, evidence, effects, stability, q_values)
        return self.analysis.memoize(cache_key, summarize)

    @property
    def hints(self) -> list[SettingsHint]:
        """The suggested setting changes, or an empty list if `HINTS` was not run."""
        return self.get(HINTS) or []

    @property
    def omissions(self) -> list[str]:
        """One sentence for each reason that checks are unavailable, and one if resampling was skipped."""
        titles_by_reason: dict[str, list[str]] = {}
        for check, reason in self.unavailable.items():
            titles_by_reason.setdefault(reason, []).append(check.title)
        sentences = [f"Not available: {'; '.join(titles)}. {reason}" for reason, titles in titles_by_reason.items()]
        if not self.includes_resampling:
            sentences.append("The resampling checks (stability selection and nested cross-validation) were skipped.")
        return sentences


def _benefits_from_concurrent_checks(analysis: Analysis, checks: Sequence[Check[Any]]) -> bool:
    """Return whether `analysis` is large, and the uncached among `checks` include some that do and do not resample."""
    design = analysis.selection.design
    return (
        design.is_in_memory
        and get_worker_count() > 1
        and design.source.row_count * design.problem.matrix.column_count >= MIN_CONCURRENT_CELLS
        and {check.uses_resampling for check in checks if not analysis.is_cached(check)} == {False, True}
    )


def _fill_cache(analysis: Analysis, checks: Sequence[Check[Any]], progress: ProgressCallback) -> None:
    """Run `checks` on `analysis`, reporting to `progress`. A report then reads them from the cache in a fixed order."""
    CheckResults(analysis).run_checks(checks, progress)


def memoize_in_analysis[Value](build: Callable[[CheckResults], Value]) -> Callable[[CheckResults], Value]:
    """Cache the value of `build`, which may depend only on λ, stability and the routine checks that do not resample.

    Every file of an export then shares one value, so it must not be modified.
    """

    @wraps(build)
    def build_once(checks: CheckResults) -> Value:
        input_names = frozenset(
            check.name
            for check in checks.completed
            if check is STABILITY or (check.is_routine and not check.uses_resampling)
        )
        key = (build.__qualname__, checks.analysis.settings.lambda_selection_key, input_names)
        return checks.analysis.memoize(key, partial(build, checks))

    return build_once


def has_resampling_results(analysis: Analysis) -> bool:
    """Return whether `analysis` has cached every check in `RESAMPLING_CHECKS`."""
    return all(map(analysis.is_cached, RESAMPLING_CHECKS))
