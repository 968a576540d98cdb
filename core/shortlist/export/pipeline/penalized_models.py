"""scikit-learn estimators that fit one penalized model, at a fixed λ, with Shortlist's solvers."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from shortlist.design.outcome import compute_smearing_factor
from shortlist.families import FAMILIES, Family
from shortlist.io.types.levels import normalize_level
from shortlist.selection.robust.intercept import compute_intercept_shift
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.solvers.grouped_solver import create_grouped_solver
from shortlist.solvers.penalties import Penalty, ReferenceModel
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, VariableBlocks, add_intercept
from shortlist.utils.arrays import BoolArray, FloatArray

TOLERANCE = 1e-9


def validate_sample_weight(sample_weight: Any, row_count: int) -> FloatArray:
    """Return `sample_weight` as `row_count` floats, or ones if it is None. Raise `ValueError` if it is invalid."""
    if sample_weight is None:
        return np.ones(row_count)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (row_count,) or weights.min() < 0 or not weights.any():
        raise ValueError(f"sample_weight must hold {row_count} weights: none negative, and not all zero.")
    return weights


def _compute_column_ranges(X: Any) -> FloatArray:
    """Return the maximum minus the minimum of each column of the dense or sparse matrix `X`."""
    ranges = X.max(axis=0) - X.min(axis=0)
    return np.ravel(ranges.toarray() if sparse.issparse(ranges) else ranges)


@dataclass(eq=False, repr=False)
class PenalizedModel(BaseEstimator):
    """The shared part of the estimators. The objective standardizes the columns; `coef_` is in their own units.

    Attributes:
        lam: The regularization strength λ.
        pilot_lambda: The λ of the adaptive Lasso's pilot fit; by default `lam`.
        reference: The reference model of the preconditioned Lasso, which requires it.
        blocks: Groups each category's indicator columns, and marks the forced variables.
        lambdas: Larger values of λ to fit first. MCP and SCAD have local minima, so their solution depends on these.
        subset_size: If not None, fit the best subset of this many variables instead of the penalty at `lam`.
    """

    lam: float = 0.01
    penalty: str = "lasso"
    l1_ratio: float = 0.5
    pilot_lambda: float | None = None
    reference: ReferenceModel | None = None
    blocks: VariableBlocks | None = None
    lambdas: tuple[float, ...] = ()
    subset_size: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def _fit_coefficients(
        self, X: Any, y: FloatArray, family: Family, weights: FloatArray, offset: FloatArray | None = None
    ) -> None:
        """Set `coef_` and `intercept_` to the penalized fit of `y`, encoded as `family` expects, on `X`.

        `weights` has one weight per row, and is rescaled to a mean of 1. `offset`, if given, is added to each row's
        linear predictor.
        """
        blocks = VariableBlocks.from_column_count(X.shape[1]) if self.blocks is None else self.blocks
        # The solvers expect a category's indicators to have a range of one, as they did before scaling.
        ranges = _compute_column_ranges(X)
        scales = np.where(blocks.sum_to_one[blocks.column_to_variable] & (ranges > 0), ranges, 1.0)
        matrix = PredictorMatrix.from_rows(X @ sparse.diags_array(1 / scales))
        offset = np.zeros(len(y)) if offset is None else offset
        solver = create_grouped_solver(Problem(matrix, blocks, family, y, weights / weights.mean(), offset))

        pilot_lambda = self.lam if self.pilot_lambda is None else self.pilot_lambda
        penalty = replace(Penalty.from_name(self.penalty, self.l1_ratio, pilot_lambda), reference=self.reference)
        final_lambda = self.lam if penalty.kind.is_tuned else 0.0
        lambdas = np.array([*(lam for lam in self.lambdas if lam > self.lam), final_lambda])
        if self.subset_size is None:
            path = solver.fit_paths(solver.all_folds[None], penalty, lambdas, tolerance=TOLERANCE)[0].last_fit
        else:
            (path,) = fit_best_subsets(solver, solver.all_folds[None], self.subset_size, self.reference)
        if not path.converged[0]:
            warnings.warn(f"The fit did not converge to tolerance {TOLERANCE}.", ConvergenceWarning, stacklevel=3)
        self.coef_ = path.expand_slopes(X.shape[1]) / scales
        self.intercept_ = path.intercept[0] - path.slopes[0] @ path.mean

    def _validate_new_rows(self, X: Any) -> Any:
        """Return `X` as a float matrix with the training columns. Raise `NotFittedError` before `fit`."""
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse=("csr", "csc"), dtype=np.float64, reset=False)

    def _compute_linear_predictor(self, X: Any) -> FloatArray:
        return self._validate_new_rows(X) @ self.coef_ + self.intercept_


@dataclass(eq=False, repr=False)
class PenalizedRegressor(RegressorMixin, PenalizedModel):
    """Penalized regression of a continuous, count, Gamma, Tweedie or proportion outcome.

    Attributes:
        log_outcome: Fit log(y), and predict y with Duan's smearing factor.
        has_offset: Add the last column to the linear predictor, with no coefficient.
        power: The Tweedie variance power.
    """

    family: str = "gaussian"
    log_outcome: bool = False
    has_offset: bool = False
    power: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, intercept_weight: Any = None) -> Self:
        """Fit the model to the matrix `X` and the numeric outcome `y`.

        If `intercept_weight` is given, it replaces `sample_weight` for the intercept and the smearing factor.
        """
        X, y = validate_data(self, X, y, accept_sparse="csc", dtype=np.float64, y_numeric=True)
        X, offset = self._split_offset(X)
        y = np.log(y.astype(np.float64)) if self.log_outcome else y.astype(np.float64)
        weights = validate_sample_weight(sample_weight, len(y))
        family = FAMILIES[self.family].replace_parameters(power=self.power)
        self._fit_coefficients(X, y, family, weights, offset)
        if intercept_weight is not None:
            weights = validate_sample_weight(intercept_weight, len(y))
            self.intercept_ += compute_intercept_shift(family, y, X @ self.coef_ + self.intercept_ + offset, weights)
        if self.log_outcome:
            self.smearing_ = compute_smearing_factor(y - X @ self.coef_ - self.intercept_, weights)
        return self

    def predict(self, X: Any) -> FloatArray:
        """Return the predicted mean outcome of each row of `X`."""
        X, offset = self._split_offset(self._validate_new_rows(X))
        eta = X @ self.coef_ + self.intercept_ + offset
        return np.exp(eta) * self.smearing_ if self.log_outcome else FAMILIES[self.family].compute_mean(eta)

    def _split_offset(self, X: Any) -> tuple[Any, FloatArray]:
        """Return the predictor columns of `X`, and its offset column or zeros."""
        if not self.has_offset:
            return X, np.zeros(X.shape[0])
        return X[:, :-1], X[:, -1:] @ np.ones(1)


@dataclass(eq=False, repr=False)
class PenalizedClassifier(ClassifierMixin, PenalizedModel):
    """Penalized logistic regression. `classes_` is sorted, and the coefficients are for its second label.

    Attributes:
        event: If `y` has more than two labels, this one is modelled against the rest, and `classes_` is False, True.
    """

    event: str | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to the matrix `X` and the labels `y`, weighting rows by `sample_weight` if given."""
        X, y = validate_data(self, X, y, accept_sparse="csc", dtype=np.float64)
        check_classification_targets(y)
        target_type = type_of_target(y, input_name="y")
        self.is_one_vs_rest_ = self.event is not None and target_type == "multiclass"
        if self.is_one_vs_rest_:
            y = self._match_event(y)
        elif target_type != "binary":
            raise ValueError(f"Only binary classification is supported. The type of the target is {target_type}.")
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("`y` has only one class.")
        is_positive = (y == self.classes_[1]).astype(np.float64)
        self._fit_coefficients(X, is_positive, FAMILIES["binomial"], validate_sample_weight(sample_weight, len(y)))
        return self

    def decision_function(self, X: Any) -> FloatArray:
        """Return the log odds of `classes_[1]` for each row of `X`."""
        return self._compute_linear_predictor(X)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probability of each of `classes_` for each row of `X`."""
        probabilities = FAMILIES["binomial"].compute_mean(self.decision_function(X))
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> np.ndarray:
        """Return the more probable label for each row of `X`."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X`, weighting rows by `sample_weight` if given.

        For one label against the rest, `y` may hold the labels or booleans.
        """
        check_is_fitted(self)
        if self.is_one_vs_rest_ and np.asarray(y).dtype != bool:
            y = self._match_event(y)
        return super().score(X, y, sample_weight)

    def _match_event(self, y: Any) -> BoolArray:
        """Return whether each label of `y` is `event`, ignoring case and spacing."""
        labels, codes = np.unique(np.asarray(y), return_inverse=True)
        return np.array([normalize_level(label) == normalize_level(self.event) for label in labels])[codes]


@dataclass(eq=False, repr=False)
class PenalizedMulticlass(ClassifierMixin, PenalizedModel):
    """Penalized multinomial regression or, given the labels' `order` from low to high, proportional odds."""

    order: tuple[Any, ...] = ()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to the matrix `X` and the labels `y`, weighting rows by `sample_weight` if given.

        A label whose rows all have zero weight is ignored.
        """
        X, y = validate_data(self, X, y, accept_sparse="csc", dtype=np.float64)
        check_classification_targets(y)
        weights = validate_sample_weight(sample_weight, len(y))
        if not weights.all():
            rows = np.flatnonzero(weights)
            X, y, weights = X[rows], y[rows], weights[rows]
        self.classes_, class_codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("`y` has only one class.")

        labels = [normalize_level(label) if self.order else str(label) for label in self.classes_]
        levels = [level for level in map(normalize_level, self.order) if level in labels] if self.order else labels
        if unordered_labels := sorted(set(labels) - set(levels)):
            raise ValueError(f"`y` has labels that are not in `order`: {unordered_labels}.")
        self.family_ = FAMILIES["ordinal" if self.order else "multinomial"].replace_parameters(classes=levels)
        self.level_indices_ = np.array([levels.index(label) for label in labels])
        self._fit_coefficients(X, self.level_indices_[class_codes].astype(np.float64), self.family_, weights)
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probability of each of `classes_` for each row of `X`."""
        eta = add_intercept((self._validate_new_rows(X) @ self.coef_.T).T, self.intercept_)
        return self.family_.compute_mean(eta)[self.level_indices_].T

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


@dataclass(eq=False, repr=False)
class PenalizedCox(PenalizedModel):
    """Penalized Cox regression. `y` has two columns: the follow-up time, and 1 for the event or 0 for censoring.

    With entry times or strata, it has the five columns of `shortlist.families.survival_outcome`.

    Attributes:
        family: "cox", or "matched" for conditional logistic regression.
    """

    family: str = "cox"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to the matrix `X` and the outcome `y`, weighting rows by any `sample_weight`."""
        X, y = validate_data(self, X, y, accept_sparse="csc", dtype=np.float64, multi_output=True, y_numeric=True)
        self._fit_coefficients(
            X, y.astype(np.float64), FAMILIES[self.family], validate_sample_weight(sample_weight, len(y))
        )
        return self

    def predict(self, X: Any) -> FloatArray:
        """Return the relative risk of each row of `X`."""
        return FAMILIES["cox"].compute_mean(self._compute_linear_predictor(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's C-index of the predictions for `X` against `y`, weighting rows by any `sample_weight`."""
        weights = validate_sample_weight(sample_weight, len(y))
        c_index = FAMILIES["cox"].get_measure("c_index")
        return float(c_index.score(np.asarray(y, np.float64), self._compute_linear_predictor(X), weights))
