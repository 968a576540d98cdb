"""The interface that every outcome family implements.

The outcome `y` has the rows on its first axis, and may have several columns. The linear predictor `eta` has the rows
on its last axis, preceded by a predictor axis if the family has several predictors; any earlier axes index models.
The loss is minus the weighted log-likelihood, and need not be a sum over rows.

A model's free parameters form one vector: the intercepts, then the slopes of each column in turn.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array
from scipy.special import ndtri

from shortlist.families.measures import Measure
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix

MIN_EVENTS = 10
MIN_UNIT_CURVATURE = 1e-14  # of a row with weight 1; keeps the information matrix positive definite
FINITE_DIFFERENCE_STEP = 0.003  # in standard errors
MAX_FINITE_DIFFERENCE_CELLS = 2_000_000  # linear predictor values in memory at once

# A term is a sum over the columns, without an intercept, and there is one for each of `Family.slopes_per_column`.
# The function takes the free intercepts (models, intercepts), the terms (models, terms, rows), which it may overwrite,
# and the weights (models, rows). It returns the gradients in the intercepts and in the terms.
type TermGradient = tuple[FloatArray, FloatArray]
type TermGradientFunction = Callable[[FloatArray, FloatArray, FloatArray], TermGradient]


class RefitData(NamedTuple):
    """An unpenalized fit and its data, in the columns' original units."""

    outcome_name: str
    y: FloatArray
    x: pd.DataFrame  # the constant column comes first
    weights: FloatArray
    offset: FloatArray
    parameters: FloatArray
    covariance: FloatArray
    is_firth_corrected: bool  # if so, `parameters` do not maximize the likelihood

    def require_unweighted_mle(self, model_class_name: str) -> None:
        """Raise `InputError` if the fit has weights or separation, which statsmodels' `model_class_name` lacks."""
        if self.is_firth_corrected:
            unsupported = "Firth's correction for separation"
        elif (self.weights != 1).any():
            unsupported = "row weights"
        else:
            return
        raise InputError(
            f"statsmodels' {model_class_name} does not support {unsupported}. "
            "Read the estimates from the refit table, `result.refit_table`.",
            code="statsmodels_unsupported_fit",
        )


class StatsmodelsParameters(NamedTuple):
    """A model's parameters as statsmodels names, orders and defines them.

    Attributes:
        names: The name of each parameter.
        values: The value of each parameter.
        source_indices: The index of the family's own parameter that each one corresponds to.
        jacobian: The derivatives of `values` in the family's own parameters.
    """

    names: list[str]
    values: FloatArray
    source_indices: IntArray
    jacobian: csr_array

    @classmethod
    def from_indices(cls, names: list[str], parameters: FloatArray, indices: IntArray) -> Self:
        """Return the family's own `parameters` at `indices`, unchanged, under `names`."""
        return cls(names, parameters[indices], indices, eye_array(len(parameters), format="csr")[indices])


@dataclass(frozen=True)
class Family(ABC):
    """The likelihood of one type of outcome.

    A subclass's dataclass fields are its parameters, such as the Tweedie power, and are saved in model files under
    their field names. Code outside this package reads the attributes below, and never tests a family's class or name.

    Attributes:
        name: The value of the `family` setting.
        label: The type of outcome, as users see it.
        model_name: The name of the regression model, for use inside a sentence.
        ratio_name: The name of exp(coefficient), or None if effects are additive on the outcome's scale.
        setting_names: The settings that describe such an outcome.
        is_quadratic: Whether the loss is quadratic, so that sufficient statistics determine the fit.
        is_unbounded: Whether the outcome has no upper bound, so that one row can dominate the deviance.
        is_additive: Whether the loss is a sum over rows, which can be accumulated chunk by chunk.
        is_relative: Whether only differences between rows' predictors are identified, so that there is no intercept.
        is_categorical: Whether `y` holds class indices into `levels`.
        is_ordered: Whether those classes have an order.
        has_diagonal_hessian: Whether there is one linear predictor and the loss's Hessian in it is diagonal, as in a
            GLM. Only such a family implements `compute_unit_deviance` and `compute_derivatives`.
        metric_names: The keys of `result.performance`, with the primary metric first.
        diagnostic_plots: The plots of the refit that apply.
        held_out_plots: The plots of held-out predictions that apply. "observed" also enables prediction intervals.
        assumption: The name of the testable assumption that lets each effect be one ratio, if there is one.
        prediction_label: What `compute_mean` returns, as users see it.
        inverse_link_text: The formula of `compute_mean` for users, in which the linear predictor is called "score".
        boosting_loss: The name of the closest loss in scikit-learn's gradient boosting, if there is one.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    model_name: ClassVar[str]
    ratio_name: ClassVar[str | None] = None
    setting_names: ClassVar[tuple[str, ...]] = ()
    is_quadratic: ClassVar[bool] = False
    is_unbounded: ClassVar[bool] = False
    is_additive: ClassVar[bool] = True
    is_relative: ClassVar[bool] = False
    is_categorical: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False
    has_diagonal_hessian: ClassVar[bool] = False
    metric_names: ClassVar[tuple[str, ...]]
    diagnostic_plots: ClassVar[tuple[str, ...]]
    held_out_plots: ClassVar[tuple[str, ...]] = ()
    assumption: ClassVar[str | None] = None
    prediction_label: ClassVar[str] = "expected value"
    inverse_link_text: ClassVar[str] = "exp(score)"
    boosting_loss: ClassVar[str | None] = None

    @property
    def levels(self) -> tuple[str, ...]:
        """The classes for which `compute_mean` returns probabilities; empty unless `is_categorical`."""
        return ()

    @property
    def parameters(self) -> dict[str, Any]:
        """The family's dataclass fields, by name."""
        return asdict(self)

    def replace_parameters(self, **parameters: Any) -> Self:
        """Return a copy with the given `parameters`, ignoring any that are None or that this family does not have."""
        names = [field.name for field in fields(self)]
        return replace(self, **{name: parameters[name] for name in names if parameters.get(name) is not None})

    # The outcome

    def is_plausible_for(self, y: FloatArray) -> bool:
        """Return whether to offer this family for the numeric outcome `y`, which has passed `validate_outcome`."""
        return True

    def validate_outcome(self, y: FloatArray, name: str) -> None:  # noqa: B027 - by default every outcome is valid
        """Raise `InputError` if this family cannot model `y`, the values of the outcome column `name`."""

    def get_strata(self, y: FloatArray) -> IntArray | None:
        """Return each row's stratum for stratified folds and subsamples, or None if `y` needs no stratification."""
        return None

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the sample size that limits the information in `y`, such as its number of events."""
        return len(y)

    def build_imputation_columns(self, y: FloatArray, residuals: FloatArray) -> FloatArray:
        """Return a (rows, columns) array that represents `y` in imputation models, given its null `residuals`."""
        # With normal scores, a skewed outcome does not give a few rows all the leverage.
        _, codes, counts = np.unique(residuals, return_inverse=True, return_counts=True)
        midranks = (np.cumsum(counts) - counts / 2)[codes]
        return np.column_stack([residuals, ndtri(midranks / len(y))])

    # The likelihood as a function of the linear predictor

    @abstractmethod
    def compute_mean(self, eta: FloatArray) -> FloatArray:
        """Return the prediction on the outcome's scale for the linear predictor `eta`."""

    @abstractmethod
    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        """Return `compute_mean` of `etas` as one formula, or one per class. `builder` receives any shared steps."""

    @abstractmethod
    def compute_total_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return twice the loss of `y` under `weights` minus twice the saturated model's, for each model in `eta`."""

    @abstractmethod
    def compute_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the derivative in `eta` of the log-likelihood of `y` under the row `weights`.

        With a canonical link, it is `weights * (y - mean)`.
        """

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the unweighted deviance of each row of `y` at `eta`. Requires `has_diagonal_hessian`."""
        raise NotImplementedError(f"The family '{self.name}' has no unit deviance.")

    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the first and the negated second derivative in `eta` of the log-likelihood of each row of `y`.

        They are unweighted. Requires `has_diagonal_hessian`.
        """
        raise NotImplementedError(f"The family '{self.name}' has no diagonal Hessian.")

    def compute_slope_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the vector whose inner product with a column is the score of that column's slope at `eta`.

        The score is that of the outcome `y` under the row `weights`. With several slopes per column there is
        one such vector for each slope of `penalized_family`.
        """
        return self.compute_gradient(y, eta, weights)

    @abstractmethod
    def compute_curvature(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the Fisher information about a slope at `eta` in each row of `y`, multiplied by `weights`.

        It is for a column whose value is 1.
        """

    @abstractmethod
    def fit_null_model(self, y: FloatArray, weights: FloatArray, offset: FloatArray) -> FloatArray:
        """Return the free intercepts of the model of `y` that has no columns, given each row's `offset`.

        The result has shape (..., intercepts) for `weights` of shape (..., rows).
        """

    def create_gradient_function(self, y: FloatArray) -> Callable[[FloatArray, FloatArray], FloatArray]:
        """Return `compute_gradient` as a function of `eta` and `weights`, with `y` preprocessed once."""
        return partial(self.compute_gradient, y)

    def get_conditioning_strata(self, y: FloatArray) -> IntArray | None:
        """Return each row's stratum if the likelihood of `y` compares rows only within strata, or else None."""
        return None

    def center_within_strata(self, y: FloatArray, columns: FloatArray, curvature: FloatArray) -> FloatArray:
        """Return `columns` (columns, rows) less their means under `curvature` in any conditioning strata of `y`.

        Differences between such strata carry no information about a slope.
        """
        codes = self.get_conditioning_strata(y)
        if codes is None:
            return columns
        membership = csr_array((curvature, (np.arange(len(y)), codes)))
        return columns - (columns @ membership / np.maximum(membership.sum(axis=0), 1e-300))[:, codes]

    def get_predictor_scale(self, residual_std: FloatArray) -> FloatArray:
        """Return the scale of the linear predictor: the null model's `residual_std` for an identity link, else 1."""
        return np.ones_like(residual_std)

    # The likelihood as a function of the parameters. The defaults are for one linear predictor.

    @property
    def intercept_count(self) -> int:
        """The number of free intercepts."""
        return 1

    @property
    def slopes_per_column(self) -> int:
        """The number of free parameters that each column has."""
        return 1

    @property
    def contrasts(self) -> dict[tuple[str, ...], FloatArray]:
        """A column's effects as weights on its free slopes, keyed by the pair of classes compared, or by `()`."""
        return {(): np.ones(1)}

    @property
    def penalized_family(self) -> Family:
        """The same family, parameterized so that the penalty applies to the Euclidean norm of a column's slopes."""
        return self

    def pack_parameters(self, intercept: FloatArray, slopes: FloatArray) -> FloatArray:
        """Return one model's parameter vector from `intercept` and `slopes`: the inverse of `unpack_parameters`."""
        return np.append(intercept, slopes)

    def unpack_parameters(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Split `parameters` into each predictor's intercept and the slopes, with the columns on the last axis."""
        return parameters[..., 0], parameters[..., 1:]

    def compute_linear_predictor(self, x: ModelMatrix, parameters: FloatArray) -> FloatArray:
        """Return the linear predictor of `parameters` on the rows of `x`, without any offset."""
        return x.combine_columns(parameters)

    def compute_score(self, x: ModelMatrix, gradient: FloatArray) -> FloatArray:
        """Return the log-likelihood's derivative in the parameters of `x`, from its `gradient` in the predictor."""
        return x.dot_columns(gradient)

    @property
    def term_coding(self) -> FloatArray:
        """The square matrix that maps a column's free slopes to its coefficients in each of the model's terms."""
        return np.ones((1, 1))

    def create_term_gradient_function(self, y: FloatArray) -> TermGradientFunction:
        """Return the gradient of the log-likelihood of `y`, for a solver that multiplies the columns itself."""
        compute_gradient = self.create_gradient_function(y)

        def compute_term_gradient(intercepts: FloatArray, terms: FloatArray, weights: FloatArray) -> TermGradient:
            gradient = compute_gradient(terms[:, 0] + intercepts, weights)
            return gradient.sum(axis=1, keepdims=True), gradient[:, None]

        return compute_term_gradient

    def compute_information(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the information matrix of the parameters of `x`, for one model of `y` at `eta` under `weights`."""
        return x.compute_gram(self.compute_curvature(y, eta, weights))

    def compute_row_scores(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return each row's nearly independent contribution to the score at `eta`, with shape (parameters, rows).

        The score is that of the parameters of `x`, for the outcome `y` under the row `weights`.
        """
        return x.to_dense() * self.compute_gradient(y, eta, weights)

    # The unpenalized refit

    @abstractmethod
    def fit_statsmodels(self, refit: RefitData) -> Any:
        """Return a statsmodels results object for `refit`, whose parameters are already estimated."""

    def convert_to_statsmodels(self, parameters: FloatArray, column_names: list[str]) -> StatsmodelsParameters:
        """Return `parameters` as `fit_statsmodels` reports them. `column_names` starts with the constant's name."""
        first_index = int(self.is_relative)
        indices = np.arange(first_index, len(parameters))
        return StatsmodelsParameters.from_indices(column_names[first_index:], parameters, indices)

    def conditions_on(self, y: FloatArray, cluster_codes: IntArray | None) -> bool:
        """Return whether the likelihood of `y` conditions out any effect that each of `cluster_codes` shares."""
        return False

    def estimate_dispersion(self, mean_pearson: float) -> float:
        """Return the multiplier on model-based variances. `mean_pearson` is Pearson's χ² per degree of freedom."""
        return 1.0

    def compute_firth_gradient(
        self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray, covariance_root: FloatArray
    ) -> FloatArray:
        """Return the derivative in `eta` of Firth's (1993) penalty, half the log determinant of the information.

        The information is that of the parameters of `x`, for the outcome `y` under the row `weights`. The
        derivative is a sum of the loss's third derivatives along the rows of `covariance_root`, a square root
        of the inverse information. This default takes them by central differences of the gradient.
        """
        compute_gradient = self.create_gradient_function(y)
        direction_count = len(covariance_root)
        chunk_count = min(direction_count, 1 + direction_count * eta.size // MAX_FINITE_DIFFERENCE_CELLS)
        total = np.zeros_like(eta)
        for directions in np.array_split(covariance_root, chunk_count):
            step = FINITE_DIFFERENCE_STEP * self.compute_linear_predictor(x, directions)
            total += np.sum(compute_gradient(eta + step, weights) + compute_gradient(eta - step, weights), axis=0)
        return (direction_count * compute_gradient(eta, weights) - total / 2) / FINITE_DIFFERENCE_STEP**2

    def compute_overdispersion_shape(self, mean: FloatArray, dispersion: float) -> FloatArray:
        """Return how the ratio of excess to model variance varies with the fitted `mean`, up to a constant factor.

        A family may choose the form by `dispersion`, the estimated multiplier on the model's variance.
        """
        return np.ones_like(mean)

    def compute_neg2_log_likelihood(self, mean_deviance: FloatArray, row_count: int) -> FloatArray:
        """Return minus twice the log-likelihood of `row_count` rows with `mean_deviance`, up to a constant."""
        return row_count * mean_deviance

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        """Return the constant that `compute_neg2_log_likelihood` omits for `y` under the row `weights`.

        It is NaN if it has no closed form.
        """
        return 0.0

    def compute_fit_statistics(
        self, deviance: float, null_deviance: float, row_count: int, rank: int
    ) -> dict[str, float]:
        """Return in-sample goodness-of-fit statistics by label, for an unpenalized fit with `rank` parameters.

        `deviance` is that of the fit and `null_deviance` that of the null model, both over `row_count` rows.
        """
        return {"Deviance explained": 1 - deviance / null_deviance, "Deviance": deviance}

    # Held-out measures

    def compute_mean_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the deviance of `y` at `eta` per unit of `weights`, as cross-validation scores it."""
        return self.compute_total_deviance(y, eta, weights) / weights.sum()

    @property
    def measures(self) -> dict[str, Measure]:
        """The measures that can choose λ, keyed by their value of the `measure` setting."""
        return {"deviance": Measure("deviance", "Mean deviance", self.compute_mean_deviance)}

    def get_measure(self, name: str) -> Measure:
        """Return the entry `name` of `measures`, or raise `InputError` if this family has no such measure."""
        if name not in self.measures:
            raise InputError(
                f"The measure '{name}' is not available for {self.model_name}. "
                f"Set `measure` to one of: {', '.join(self.measures)}.",
                code="unsupported_measure",
            )
        return self.measures[name]
