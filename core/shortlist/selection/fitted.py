"""The result of the selection procedure."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.outcome import compute_smearing_factor
from shortlist.families import Family
from shortlist.model.absolute_risk import estimate_baseline_hazard
from shortlist.model.fixed_effects import attach_fixed_effects
from shortlist.model.identifiers import list_training_identifiers
from shortlist.model.model import Model, label_slopes
from shortlist.selection.automatic_penalty import SignalAssessment
from shortlist.selection.cross_validation import CrossValidator
from shortlist.selection.cv_curve import CVCurve
from shortlist.selection.prepared import Adjustments, PreparedDesign
from shortlist.selection.robust.intercept import compute_intercept_shift, compute_intercept_weights
from shortlist.selection.variable_table import build_variable_table
from shortlist.settings import COLUMN_ROLES, ROW_ORDER, Settings
from shortlist.solvers.problem import RegularizationPath
from shortlist.solvers.solver import Solver
from shortlist.transforms.table import get_transforms
from shortlist.utils.arrays import FloatArray, IntArray

# The column roles that a saved model does not need.
_TRAINING_ONLY_ROLES = ("fold_column", "holdout")


@dataclass(frozen=True, eq=False, repr=False)
class FittedSelection:
    """The output of `fit_selection`.

    Attributes:
        prepared: The terms, winsorization limits, row weights and penalty factors, applied to the training rows.
        settings: The requested settings.
        cross_validation: The folds, on which another penalty can be tuned.
        curve: The cross-validation curve and the regularization path.
        lambda_index: The index of the chosen λ in `curve`.
        signal: For the automatic and preconditioned penalties, the kind of signal that the table has.
    """

    prepared: PreparedDesign
    settings: Settings
    cross_validation: CrossValidator
    curve: CVCurve
    lambda_index: int
    signal: SignalAssessment | None = None

    @property
    def design(self) -> Design:
        """The design in the model's terms, with every row at its full weight."""
        return self.prepared.design

    @property
    def linear_design(self) -> Design:
        """The design that the procedure was given."""
        return self.design.linear_design

    @property
    def weighted_design(self) -> Design:
        """`design` with the outlying rows down-weighted, on which the penalized slopes were fitted."""
        return self.prepared.weighted_design

    @property
    def adjustments(self) -> Adjustments:
        return self.prepared.adjustments

    @property
    def solver(self) -> Solver:
        return self.cross_validation.solver

    @property
    def family(self) -> Family:
        return self.design.outcome.family

    @property
    def lambda_(self) -> float:
        """The chosen λ."""
        return float(self.curve.lambdas[self.lambda_index])

    @property
    def cv(self) -> pd.DataFrame:
        """The cross-validation curve: `lambda` (decreasing), the `mean` score, its `se`, and `n_selected`."""
        curve = self.curve
        return pd.DataFrame(
            {"lambda": curve.lambdas, "mean": curve.mean, "se": curve.se, "n_selected": curve.n_selected}
        )

    @property
    def active_variables(self) -> IntArray:
        """The indices in `design.variables` of the variables in the model, with interactions but no fixed effects."""
        return np.setdiff1d(self.fitted_variables, self.design.fixed_effect_variables)

    @property
    def fitted_variables(self) -> IntArray:
        """`active_variables`, and the indicators of any fixed effects."""
        return self.curve.get_selected_indices(self.lambda_index)

    @property
    def selected(self) -> list[str]:
        """The names of the selected variables, in the table's column order, without the interactions."""
        interaction_indices = self.curve.blocks.interactions[:, 0]
        return self.design.get_variable_names(np.setdiff1d(self.active_variables, interaction_indices))

    @property
    def shapes(self) -> dict[str, str]:
        """Each selected variable's term: 'line', 'curve', 'line and blank', 'curve and blank', 'category' or 'word'."""
        return {name: self.design.encoding.term_by_variable[name].shape_label for name in self.selected}

    @property
    def interactions(self) -> list[tuple[str, ...]]:
        """The names of the two parent variables of each selected interaction."""
        interactions = self.curve.blocks.interactions
        is_active = np.isin(interactions[:, 0], self.active_variables)
        return [tuple(self.design.get_variable_names(parents)) for parents in interactions[is_active, 1:]]

    @property
    def outliers(self) -> pd.DataFrame:
        """The down-weighted rows, by data row number: the `outcome`, its `expected` value and the `weight` factor."""
        design = self.design
        outlier_weights = self.adjustments.outlier_weights
        row_numbers = pd.Index(outlier_weights, np.int64, name="row")
        outcome: FloatArray = np.empty(0)
        expected: FloatArray = np.empty(0)
        if len(row_numbers):
            indices = np.searchsorted(design.row_indices, row_numbers - 1)
            outcome = design.problem.y[indices]
            expected = self.family.compute_mean(self.solution.predict(design.problem, indices)[0])
            if design.absorbed_effects:
                level_effects = self.linear_design.problem.y[indices] - outcome
                outcome = outcome + level_effects
                expected = expected + level_effects
        if design.outcome.is_log_transformed:
            outcome = np.exp(outcome)
            expected = np.exp(expected)
        weight = np.array(list(outlier_weights.values()))
        return pd.DataFrame({"outcome": outcome, "expected": expected, "weight": weight}, row_numbers)

    @property
    def set_aside(self) -> dict[str, str]:
        """The reason for the exclusion of each column that was not a candidate."""
        return {name: str(reason) for name, reason in self.design.excluded_columns.items()}

    @property
    def variables(self) -> pd.DataFrame:
        """Every candidate's status, coefficients and order of entry: see `build_variable_table`."""
        return build_variable_table(self.design, self.curve, self.lambda_index)

    @property
    def weighted_solution(self) -> RegularizationPath:
        """The regularization path, which was fitted on `weighted_design`, restricted to the chosen λ."""
        return self.curve.path.take_lambdas(slice(self.lambda_index, self.lambda_index + 1))

    @cached_property
    def intercept_weights(self) -> FloatArray | None:
        """The row weights with which the intercept is refitted; None if no row was down-weighted."""
        row_factors = self.prepared.row_factors
        if row_factors is None or not self.adjustments.outlier_weights:
            return None
        eta = self._predict_training_rows(self.weighted_solution)
        return compute_intercept_weights(self.design.problem, eta, row_factors, self.design.outcome.is_log_transformed)

    @cached_property
    def solution(self) -> RegularizationPath:
        """The fit that predicts: `weighted_solution`, with its intercept refitted with any `intercept_weights`."""
        solution = self.weighted_solution
        if self.intercept_weights is None:
            return solution
        eta = self._predict_training_rows(solution)
        shift = compute_intercept_shift(self.family, self.design.problem.y, eta, self.intercept_weights)
        return replace(solution, intercept=solution.intercept + shift)

    def _predict_training_rows(self, solution: RegularizationPath) -> FloatArray:
        """Return the linear predictor of `solution`, which has one λ, for every row of `design`."""
        problem = self.design.problem
        return solution.predict(problem, np.arange(len(problem.y)))[0]

    @property
    def slopes(self) -> FloatArray:
        """The penalized coefficients in original units, with one entry per encoded column on the last axis."""
        return self.solution.expand_slopes(self.curve.blocks.starts[-1])

    @property
    def coefficients(self) -> pd.Series | pd.DataFrame:
        """`slopes` labelled by encoded column: a Series, or a DataFrame if the slopes are class-specific."""
        is_listed = ~np.isin(self.design.blocks.column_to_variable, self.design.fixed_effect_variables)
        return label_slopes(self.slopes, self.design.encoding, self.family).loc[is_listed]

    @property
    def intercept(self) -> float | FloatArray:
        """The penalized intercept in original units; an array if the family has several."""
        solution = self.solution
        return _unwrap_scalar(solution.intercept[0] - solution.slopes[0] @ solution.mean)

    @property
    def model(self) -> Model:
        """The penalized fit as a `Model`, which can be saved and can score new rows."""
        model = self.build_model(self.weighted_design, self.intercept, self.slopes)
        if self.intercept_weights is None or not self.design.outcome.is_log_transformed:
            return model
        residuals = self.design.problem.y - self._predict_training_rows(self.solution)
        return replace(model, smearing=compute_smearing_factor(residuals, self.intercept_weights))

    def build_model(
        self, design: Design, intercept: float | FloatArray, slopes: FloatArray, *, is_refit: bool = False
    ) -> Model:
        """Build a `Model` on the active variables from an `intercept` and `slopes` that were fitted on `design`.

        `slopes` has one entry per encoded column of `design` on its last axis. `is_refit` marks an unpenalized fit.
        """
        columns = self.curve.blocks.get_columns(self.fitted_variables)
        slopes = slopes[..., columns]
        means = design.scaling[0][columns]
        inverse_stds = design.scaling[1][columns]
        stds = np.divide(1, inverse_stds, out=np.zeros(len(columns)), where=inverse_stds > 0)
        smearing_factor = None
        if design.outcome.is_log_transformed:
            smearing_factor = design.compute_smearing_factor(columns, float(intercept), slopes)
        encoding = design.encoding.select_variables(design.get_variable_names(self.fitted_variables))
        roles = {
            role: getattr(design.settings, role)
            for role in COLUMN_ROLES
            if role not in _TRAINING_ONLY_ROLES and getattr(design.settings, role) not in (None, ROW_ORDER)
        }
        used_columns = {*encoding.source_columns, *roles.values(), *design.settings.fixed_effects}
        missing_in = {name: codes for name, codes in design.settings.missing_in.items() if name in used_columns}
        transforms = get_transforms(design.table)
        input_columns = transforms.get_source_types(encoding.column_types)
        units = {name: unit for name, unit in design.table.units.items() if name in input_columns}
        baseline_hazard = None
        if design.outcome.duration is not None:
            problem = design.problem
            centered_eta = problem.matrix.combine_columns(columns, means, slopes, np.arange(len(problem.y)))
            eta = centered_eta + intercept + slopes @ means
            baseline_hazard = estimate_baseline_hazard(problem, eta, columns, slopes, means, is_refit=is_refit)
        model = Model(
            encoding,
            self.family,
            _unwrap_scalar(intercept),
            slopes,
            means,
            self.settings.exposure,
            smearing_factor,
            self.settings.reading.missing_codes,
            missing_in,
            design.outcome.name,
            design.outcome.event,
            design.table.options,
            units,
            stds,
            roles=roles,
            transforms=transforms,
            outcome_values=design.outcome.values,
            identifiers=list_training_identifiers(design),
            level_types=_find_level_types(design),
            is_refit=is_refit,
            baseline_hazard=baseline_hazard,
        )
        return attach_fixed_effects(model, design, columns)


def _find_level_types(design: Design) -> dict[str, str]:
    """Return "number" or "date" for each column of `design` whose numbers or dates are used as levels."""
    settings = design.settings
    frame = (design.sample or design).frame
    names = [*(term.name for term in design.encoding.categorical_terms), *settings.fixed_effects, settings.strata]
    kinds = {name: frame[name].dtype.kind for name in names if name is not None}
    return {name: "date" if kind == "M" else "number" for name, kind in kinds.items() if kind in "fiuM"}


def _unwrap_scalar(value: float | FloatArray) -> float | FloatArray:
    """Return `value` as a Python float if it has no dimensions, and otherwise unchanged."""
    return value if np.ndim(value) else float(value)
