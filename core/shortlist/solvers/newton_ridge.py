"""Ridge for any family by Newton's method on the full information matrix, with approximate leave-one-out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrsv

from shortlist.families import Family
from shortlist.solvers.sign_constraints import project_onto_signs
from shortlist.utils.arrays import FloatArray
from shortlist.utils.model_matrix import ModelMatrix

MAX_ITERATIONS = 50
MAX_STEP_HALVINGS = 30
# The Cholesky factor is reused while each step shrinks the Newton decrement by at least this factor.
MIN_DECREMENT_REDUCTION = 20
# Added to the information's diagonal, relative to its mean, for collinear or separating forced columns.
RELATIVE_DAMPING = 1e-10
MAX_LEVERAGE = 1 - 1e-9
# A step is short if no linear predictor changes by more than this. The loss is then nearly quadratic along it, and
# has decreased unless the step ends with more than `MAX_OVERSHOOT` of its initial slope, reversed.
MAX_SHORT_STEP = 0.5
MAX_OVERSHOOT = 0.5
# Cubic extrapolation from four equally spaced values, oldest first, and the largest spacing of log(l2) for it.
EXTRAPOLATION_WEIGHTS = np.array([-1.0, 4.0, -6.0, 4.0])
MAX_EXTRAPOLATED_LOG_STEP = 0.5


class RidgeFit(NamedTuple):
    """A solution of `RidgeProblem`: its packed `parameters`, and its linear predictor `eta` with the offset."""

    parameters: FloatArray
    eta: FloatArray
    converged: bool


class LeaveOneOut(NamedTuple):
    """Each row's linear predictor `eta` had it been left out, its `linear_terms`, and the fit's `df`."""

    eta: FloatArray
    linear_terms: FloatArray
    df: float


@dataclass
class _InverseHessian:
    """An approximate inverse Hessian: `scale` times the inverse of the matrix with the upper Cholesky `factor`."""

    factor: FloatArray
    scale: float = 1.0

    def multiply(self, values: FloatArray) -> FloatArray:
        """Return the product with the vector or matrix `values`."""
        if values.ndim == 1:  # LAPACK treats a vector as a matrix, which takes three times as long
            return self.scale * dtrsv(self.factor, dtrsv(self.factor, values, trans=1))
        return self.scale * linalg.cho_solve((self.factor, False), values, check_finite=False)


@dataclass(frozen=True, eq=False)
class RidgeProblem:
    """Minimizes minus the log-likelihood plus `l2` / 2 times the squared slopes of the penalized columns.

    Attributes:
        family: A `penalized_family`, so that the parameters' norm is the one to penalize.
        columns: The centered columns, as (columns, rows). The first `forced_count` are unpenalized.
        weights: The row weights, which sum to 1.
        signs: Each column's constraint, as in `VariableBlocks.sign_constraints`, or None if there are none.
        check_cancelled: Called before each factorization. It cancels the fit by raising an exception.
    """

    family: Family
    columns: FloatArray
    forced_count: int
    y: FloatArray
    weights: FloatArray
    offset: FloatArray
    signs: FloatArray | None = None
    check_cancelled: Callable[[], None] = lambda: None

    @cached_property
    def _x(self) -> ModelMatrix:
        return ModelMatrix(np.vstack([np.ones(len(self.y)), self.columns]), None)

    @cached_property
    def _compute_eta_gradient(self) -> Callable[[FloatArray, FloatArray], FloatArray]:
        return self.family.create_gradient_function(self.y)

    @cached_property
    def _constant_information(self) -> FloatArray:
        """The information matrix of a quadratic loss, which does not depend on the fit."""
        return self.family.compute_information(self._x, self.y, self.offset, self.weights)

    @cached_property
    def _is_penalized(self) -> FloatArray:
        """1 for each penalized parameter, and 0 for the intercepts and the forced columns' slopes."""
        slopes_per_column = self.family.slopes_per_column
        is_penalized = np.ones(self.family.intercept_count + len(self.columns) * slopes_per_column)
        is_penalized[: self.family.intercept_count + self.forced_count * slopes_per_column] = 0
        return is_penalized

    @cached_property
    def null_parameters(self) -> FloatArray:
        """The parameters of the model that has only intercepts."""
        parameters = np.zeros(len(self._is_penalized))
        parameters[: self.family.intercept_count] = self.family.fit_null_model(self.y, self.weights, self.offset)
        return parameters

    def predict(self, parameters: FloatArray) -> FloatArray:
        """Return the linear predictor of `parameters`, including the offset."""
        return self.family.compute_linear_predictor(self._x, parameters) + self.offset

    def solve(self, l2: float, start: FloatArray | None = None, tolerance: float = 1e-10) -> RidgeFit:
        """Fit at the penalty `l2` from `start`, until the Newton decrement is under `tolerance` times the objective."""
        fit, _ = self._minimize(l2, self.null_parameters if start is None else start, tolerance, None)
        return fit

    def solve_path(self, l2_values: FloatArray, tolerance: float) -> Iterator[RidgeFit]:
        """Yield the fit at each of the decreasing `l2_values`, to the `tolerance` of `solve`.

        Each starts from an extrapolation of the previous fits, and with their Cholesky factor.
        """
        history = [self.null_parameters]
        inverse_hessian = None
        order = len(EXTRAPOLATION_WEIGHTS)
        for index, l2 in enumerate(l2_values.tolist()):
            start = history[-1]
            if index >= order and _is_finely_log_spaced(l2_values[index - order : index + 1]):
                start = EXTRAPOLATION_WEIGHTS @ history[-order:]
            fit, inverse_hessian = self._minimize(l2, start, tolerance, inverse_hessian)
            history.append(fit.parameters)
            yield fit

    def _minimize(
        self, l2: float, parameters: FloatArray, tolerance: float, inverse_hessian: _InverseHessian | None
    ) -> tuple[RidgeFit, _InverseHessian]:
        """Return the fit of `solve` at `l2` from `parameters` to `tolerance`, and the last inverse Hessian.

        Any given `inverse_hessian` is used for as long as its steps converge quickly.
        """
        penalties = l2 * self._is_penalized
        eta = self.predict(parameters)
        score = self._compute_score(parameters, eta, penalties)
        objective = self._compute_objective(parameters, eta, penalties)
        inverse_hessian = inverse_hessian or self._invert_information(eta, penalties)
        previous_decrement = np.inf
        for _ in range(MAX_ITERATIONS):
            step = self._compute_step(inverse_hessian, score, parameters)
            if MIN_DECREMENT_REDUCTION * (step @ score) > previous_decrement and step @ score > tolerance * objective:
                objective = self._compute_objective(parameters, eta, penalties)
                inverse_hessian = self._invert_information(eta, penalties)
                step = self._compute_step(inverse_hessian, score, parameters)
            previous_decrement = float(step @ score)
            if previous_decrement <= tolerance * objective:
                return RidgeFit(parameters + step, self.predict(parameters + step), converged=True), inverse_hessian
            for halving_count in range(MAX_STEP_HALVINGS):
                trial_eta = self.predict(parameters + step)
                with np.errstate(over="ignore", invalid="ignore"):
                    trial_score = self._compute_score(parameters + step, trial_eta, penalties)
                    slope_ratio = float((step @ trial_score) / (step @ score))
                # The objective is convex, so it has decreased if it is still falling at the end of the step.
                is_short = np.abs(trial_eta - eta).max() <= MAX_SHORT_STEP
                if slope_ratio >= (-MAX_OVERSHOOT if is_short else 0):
                    if is_short and halving_count == 0 and slope_ratio <= MAX_OVERSHOOT:
                        inverse_hessian.scale /= 1 - slope_ratio  # the secant equation along the step
                    break
                step = step / 2
            else:  # only round-off is left
                return RidgeFit(parameters, eta, converged=True), inverse_hessian
            parameters = parameters + step
            eta = trial_eta
            score = trial_score
        return RidgeFit(parameters, eta, converged=False), inverse_hessian

    def _compute_score(self, parameters: FloatArray, eta: FloatArray, penalties: FloatArray) -> FloatArray:
        """Return minus the gradient of the objective with `penalties`, at `parameters` and their predictor `eta`."""
        eta_gradient = self._compute_eta_gradient(eta, self.weights)
        return self.family.compute_score(self._x, eta_gradient) - penalties * parameters

    def _compute_step(self, inverse_hessian: _InverseHessian, score: FloatArray, parameters: FloatArray) -> FloatArray:
        """Return the Newton step from `parameters` within any `signs`, given the `score` and the `inverse_hessian`."""
        step = inverse_hessian.multiply(score)
        if self.signs is None:
            return step
        signs = np.append(np.zeros(self.family.intercept_count), self.signs)
        return project_onto_signs(parameters + step, signs, inverse_hessian.multiply) - parameters

    def approximate_leave_one_out(self, fit: RidgeFit, l2: float) -> LeaveOneOut:
        """Return each row's prediction had it been left out of `fit`.

        This takes one Newton step from `fit` at the penalty `l2` (Rad and Maleki, 2020), which is exact for least
        squares. With several slopes per column, a row's leverage is the mean over them.
        """
        family = self.family
        inverse = self._invert_information(fit.eta, l2 * self._is_penalized).multiply(np.eye(len(fit.parameters)))
        slope_inverse = inverse[family.intercept_count :, family.intercept_count :]
        stride = family.slopes_per_column
        mean_inverse = np.mean([slope_inverse[k::stride, k::stride] for k in range(stride)], axis=0)
        curvature = family.compute_curvature(self.y, fit.eta, self.weights)
        centered = self.columns - (self.columns @ curvature / curvature.sum())[:, None]
        quadratic_forms = np.einsum("ji,ji->i", centered, mean_inverse @ centered) + 1 / curvature.sum()
        leverage = np.minimum(curvature * quadratic_forms, MAX_LEVERAGE)

        if family.is_categorical:
            row_scores = family.compute_row_scores(self._x, self.y, fit.eta, self.weights)
        else:  # for survival, the score residuals would also move the other rows of each risk set
            row_scores = self._x.to_dense() * family.compute_gradient(self.y, fit.eta, self.weights)
        intercept_changes, slope_changes = family.unpack_parameters(row_scores.T @ inverse)
        term_changes = np.einsum("i...j,ji->...i", slope_changes, self.columns) / (1 - leverage)
        eta = fit.eta - term_changes
        if not family.is_categorical:  # a class's intercept hardly moves, and an ordinal model's must stay in order
            eta = eta - intercept_changes / (1 - leverage)
        _, slopes = family.unpack_parameters(fit.parameters)
        return LeaveOneOut(eta, slopes @ self.columns - term_changes, float(stride * leverage.sum()))

    def _compute_objective(self, parameters: FloatArray, eta: FloatArray, penalties: FloatArray) -> float:
        """Return the deviance at `eta` plus the `penalties` times the squared `parameters`: twice the objective."""
        return float(abs(self.family.compute_total_deviance(self.y, eta, self.weights)) + penalties @ parameters**2)

    def _invert_information(self, eta: FloatArray, penalties: FloatArray) -> _InverseHessian:
        """Return the inverse of the information at `eta`, with `penalties` added to its diagonal."""
        self.check_cancelled()
        if self.family.is_quadratic:
            information = self._constant_information.copy()
        else:
            information = self.family.compute_information(self._x, self.y, eta, self.weights)
        diagonal = np.diag_indices_from(information)
        information[diagonal] += penalties + RELATIVE_DAMPING * information[diagonal].mean()
        # The transpose has LAPACK's layout, so it is factored in place.
        factor, _ = linalg.cho_factor(information.T, overwrite_a=True, check_finite=False)
        return _InverseHessian(factor)


def _is_finely_log_spaced(values: FloatArray) -> bool:
    """Return whether the logs of the decreasing `values` have equal steps of at most `MAX_EXTRAPOLATED_LOG_STEP`."""
    if values[-1] <= 0:
        return False
    steps = np.log(values[:-1] / values[1:])
    return bool(steps.max() <= min(1.01 * steps.min(), MAX_EXTRAPOLATED_LOG_STEP))
