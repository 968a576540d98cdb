"""`Result`: the documented view of an analysis."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from shortlist.analysis.analysis import (
    CHECKS,
    DROP_ONE_IMPORTANCE,
    EVIDENCE,
    HOLDOUT,
    INFLUENTIAL_ROWS,
    PERFORMANCE,
    REFIT,
    STABILITY,
    SUMMARY,
    VALIDATION,
    Analysis,
    Check,
    collect_trained_models,
)
from shortlist.design.column_roles import check_column_names
from shortlist.detection.hints import SettingsHint
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.messages.repairs import Repair
from shortlist.model.model import Model
from shortlist.model.prediction_intervals import DEFAULT_COVERAGE
from shortlist.report.accuracy import list_evaluation_warnings
from shortlist.report.effect_notes import format_summary
from shortlist.report.notes import format_check_result
from shortlist.selection.fitted import FittedSelection
from shortlist.settings import Settings
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.details import DetailedMetrics, ValidationRequest
from shortlist.validation.external import Evaluation, evaluate_models
from shortlist.validation.metrics import PENALIZED_PREFIX
from shortlist.validation.outcome_values import OutcomeMap
lazy from shortlist.export.pipeline.assembly import fit_pipeline
lazy from shortlist.export.predictions import build_predictions_frame
lazy from shortlist.persistence.result_json import result_to_dict


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The selected variables and the checks on them. Each check is computed on first access, and then cached.

    `analysis` and `selection` expose the internal objects, which may change in any release.
    """

    analysis: Analysis

    def __repr__(self) -> str:
        selection = self.selection
        penalty = selection.curve.penalty.kind.label
        outcome = selection.design.outcome.description
        candidates = pluralize(selection.design.candidate_count, "variable")
        return (
            f"<{penalty} for {outcome}, λ = {self.lambda_:.4g}, "
            f"{len(self.selected):,} of {candidates}: {format_quoted_list(self.selected)}>"
        )

    @property
    def selection(self) -> FittedSelection:
        return self.analysis.selection

    @property
    def settings(self) -> Settings:
        """The requested settings."""
        return self.selection.settings

    @property
    def selected(self) -> list[str]:
        """The names of the selected variables, in the table's column order."""
        return self.selection.selected

    @property
    def shapes(self) -> dict[str, str]:
        """Each selected variable's term: 'line', 'curve', either followed by 'and blank', 'category' or 'word'."""
        return self.selection.shapes

    @property
    def interactions(self) -> list[tuple[str, ...]]:
        """The pair of variable names of each selected interaction."""
        return self.selection.interactions

    @property
    def set_aside(self) -> dict[str, str]:
        """The reason for each column that was not a candidate."""
        return self.selection.set_aside

    @property
    def outliers(self) -> pd.DataFrame:
        """The `outcome`, `expected` value and `weight` of each down-weighted row, indexed by data row number."""
        return self.selection.outliers

    @property
    def notes(self) -> list[str]:
        """What was done to the file, its rows and its cells, and any convergence failure."""
        return self.analysis.notes

    @property
    def repairs(self) -> list[Repair]:
        """The automatic repairs, each with a `message` and the keywords that undo it in `change`."""
        return self.analysis.repairs

    @property
    def hints(self) -> list[SettingsHint]:
        """Possible problems in the table, each with a `message` and the keywords that address it in `change`."""
        return self.analysis.hints

    @property
    def lambda_(self) -> float:
        """The chosen regularization strength λ."""
        return self.selection.lambda_

    @property
    def global_p_value(self) -> float:
        """The p-value of the test that no candidate, apart from the forced ones, is associated with the outcome."""
        return self.selection.prepared.global_p_value

    @property
    def cv(self) -> pd.DataFrame:
        """The cross-validation curve: `lambda` (decreasing), `mean`, `se` and `n_selected`."""
        return self.selection.cv

    @property
    def coefficients(self) -> pd.Series | pd.DataFrame:
        """The penalized coefficients in original units; for a multinomial outcome, one column for each class."""
        return self.selection.coefficients

    @property
    def intercept(self) -> float | FloatArray:
        """The intercept of the penalized fit; an array if the family has several."""
        return self.selection.intercept

    @property
    def variables(self) -> pd.DataFrame:
        """Every candidate's status, standardized coefficient and order of entry."""
        return self.selection.variables

    @property
    def refit(self) -> Any:
        """The unpenalized statsmodels fit on the selected variables. Its p-values ignore selection: see `evidence`."""
        return self.analysis.run_check(REFIT).statsmodels

    @property
    def refit_table(self) -> pd.DataFrame:
        """Each term of the refit: `coefficient`, `se`, `statistic`, `p`, `ci_low`, `ci_high` and any `ratio`."""
        return self.analysis.run_check(REFIT).coefficient_table

    @property
    def trend_tests(self) -> pd.DataFrame:
        """Each listed ordered predictor's `estimate` per level and `p` for trend, conditional on the list."""
        return self.analysis.run_check(REFIT).trend_tests

    @property
    def summary(self) -> pd.DataFrame:
        """Each variable's `estimate` of one `contrast` from its `model`, and a `verdict` that allows for selection."""
        return self._run_check(SUMMARY).table

    @property
    def evidence(self) -> pd.DataFrame:
        """Each variable's post-selection `estimate`, `ci_low`, `ci_high`, `p_adjusted` and `verdict`."""
        return format_check_result(self.analysis.run_check(EVIDENCE)).table

    @property
    def group_tests(self) -> pd.DataFrame:
        """The `members` of each of `variable_groups`, and the `p_value`, `p_adjusted` and `verdict` of its test."""
        return self.analysis.run_check(EVIDENCE).variable_groups

    @property
    def stability(self) -> pd.DataFrame:
        """Each variable's selection `frequency` over subsamples, with its `verdict` and proxies."""
        return self.analysis.run_check(STABILITY).table

    @property
    def performance(self) -> DetailedMetrics:
        """The metrics of nested cross-validation, such as `auc`, with any `subgroups`, `horizons` and `lift`."""
        return self.analysis.run_check(VALIDATION)

    @property
    def holdout(self) -> Evaluation | None:
        """The metrics of `evaluate` on the rows that `settings.holdout` held out; None if there are none."""
        if self.settings.holdout:
            self.analysis.run_check(VALIDATION)
        return self.analysis.run_check(HOLDOUT)

    @property
    def worth(self) -> pd.DataFrame:
        """Drop-one importance: the held-out error when each selected variable is excluded."""
        return self.analysis.run_check(DROP_ONE_IMPORTANCE)

    @property
    def deciding_rows(self) -> pd.DataFrame:
        """The influential rows, if any, whose removal changes the selected variables."""
        return self.analysis.run_check(INFLUENTIAL_ROWS)

    @property
    def pipeline(self) -> Any:
        """A fitted scikit-learn `Pipeline` on the raw predictors, with this result's terms and λ frozen.

        Cross-validating a clone is optimistic, since both were chosen on all rows. Use `ShortlistCV` for that.
        """
        return self.analysis.memoize(("pipeline", self.selection.lambda_index), lambda: fit_pipeline(self.selection))

    def at(self, choice: str | float) -> Result:
        """Return the result under the rule named `choice`, or at the grid's λ nearest to `choice`, with no new fit."""
        if isinstance(choice, str):
            settings = self.settings.replace(rule=choice, at_lambda=None)
        else:
            settings = self.settings.replace(at_lambda=choice)
        return Result(self.analysis.with_settings(settings))

    def with_validation(
        self, *, by: str | None = None, compare_with: str | None = None, horizons: Iterable[float] | None = None
    ) -> Result:
        """Return the result with the settings `by`, `compare_with` and `horizons` replaced, with no new fit."""
        settings = self.settings.replace(by=by, compare_with=compare_with, horizons=horizons)
        requested_columns = Settings(target=settings.target, by=by, compare_with=compare_with)
        check_column_names(self.selection.design.frame.columns, requested_columns)
        return Result(self.analysis.with_settings(settings))

    def part(self, name: str, progress: ProgressCallback = ignore_progress) -> Any:
        """Return the full output of the check called `name`, such as `"evidence"`, reporting to `progress`."""
        return self._run_check(CHECKS[name], progress)

    def predict(self, data: Any, *, refit: bool = False, horizon: float | None = None) -> FloatArray | pd.DataFrame:
        """Predict the rows of `data` on the outcome's scale, matching its columns by name.

        Args:
            refit: Use the unpenalized refit instead of the penalized fit.
            horizon: For survival, return the probability of the event by this time instead of the relative risk.

        Returns:
            One value for each row or, for a multinomial or ordinal outcome, a frame of class probabilities.
        """
        return self._get_model(refit).predict(data, horizon)

    def explain(self, data: Any, *, refit: bool = False) -> pd.DataFrame:
        """Return each selected variable's contribution and a `baseline`, which sum to the linear predictor of `data`.

        With `refit`, they are those of the unpenalized refit. A multinomial or ordinal outcome has these columns for
        each of its linear predictors, under an outer label.
        """
        explanation = self._get_model(refit).explain(data)
        baseline_name = explanation.columns.get_level_values(-1)[-1]
        return explanation.reindex(columns=[*self.selected, baseline_name], level=explanation.columns.nlevels - 1)

    def predict_interval(self, data: Any, level: float = DEFAULT_COVERAGE) -> pd.DataFrame:
        """Return the `prediction`, `low` and `high` of each row of `data`, for a continuous outcome.

        The intervals have coverage `level`, and are calibrated on the errors of nested cross-validation.
        """
        intervals = self.analysis.run_check(PERFORMANCE).intervals.get(PENALIZED_PREFIX)
        scored = replace(self.selection.model, intervals=intervals).score(data)
        return build_predictions_frame(scored, level, kept_columns=())[["prediction", "low", "high"]]

    def evaluate(
        self,
        data: Any,
        *,
        by: str | None = None,
        compare_with: str | None = None,
        horizon: float | None = None,
        horizons: Iterable[float] | None = None,
        outcome_map: OutcomeMap | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Evaluation:
        """Compute the metrics of `performance` on `data`, another table that has the outcome.

        The column `by` of `data` defines the `subgroups`, and `compare_with` names a score to compare with. For
        survival, `auc` and `brier` refer to the event by `horizon`, and `horizons` defaults to that setting. The
        evaluation reports to `progress`.
        `outcome_map` gives the model's outcome value for a value of `data`, or None to leave its rows out.
        """
        settings = self.settings.replace(by=by, compare_with=compare_with)
        if horizons is not None:
            settings = settings.replace(horizons=horizons)
        request = replace(ValidationRequest.from_design(self.selection.design, settings), horizon=horizon)
        if self.selection.design.is_in_memory:
            self.analysis.run_check(VALIDATION, scale_progress(progress, 0, 0.8))
        evaluation = evaluate_models(
            collect_trained_models(self.analysis),
            data,
            progress=scale_progress(progress, 0.8, 1),
            outcome_map=outcome_map,
            request=request,
        )
        for message in list_evaluation_warnings(evaluation):
            warnings.warn(message, stacklevel=2)
        return evaluation

    def to_dict(self, *, trust: bool = True, progress: ProgressCallback = ignore_progress) -> dict[str, Any]:
        """Return the contents of result.json, reporting to `progress`.

        With `trust=False`, the resampling checks are skipped.
        """
        return result_to_dict(self.analysis, trust, progress)

    def _get_model(self, refit: bool) -> Model:
        """Return the unpenalized refit if `refit`, or else the penalized fit."""
        return self.analysis.run_check(REFIT).model if refit else self.selection.model

    def _run_check(self, check: Check[Any], progress: ProgressCallback = ignore_progress) -> Any:
        """Run `check` after the resampling checks that add to it, and return its output with the notes as text.

        Only `check` itself reports to `progress`.
        """
        if self.selection.design.is_in_memory:
            for dependency in check.optional_inputs:
                self.analysis.run_check(dependency)
        output = self.analysis.run_check(check, progress)
        return format_summary(output) if check is SUMMARY else format_check_result(output)
