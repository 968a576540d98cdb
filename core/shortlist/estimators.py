"""`ShortlistCV`: the whole selection procedure as a scikit-learn estimator and feature selector."""

import inspect
from dataclasses import MISSING, fields
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from shortlist.api import build_settings, select_from_table
from shortlist.design.column_roles import MIN_ROWS
from shortlist.design.outcome import Outcome
from shortlist.design.survival_design import read_survival_outcome
from shortlist.io.input_adapters import DEFAULT_OUTCOME_NAME, append_outcome, open_table
from shortlist.io.options import ReadOptions
from shortlist.io.types.levels import normalize_level
from shortlist.keywords import SelectKeywords
from shortlist.messages.errors import InputError
from shortlist.settings import Settings
from shortlist.utils.arrays import BoolArray, FloatArray

# The other read options describe a file, or would change which rows and columns `X` has.
_READ_PARAMETERS = ("missing_codes", "column_types", "decimal", "day_first", "undo")
_DEFAULT_PARAMETERS = frozendict(
    {
        field.name: None if field.default is MISSING else field.default
        for field in (*fields(Settings), *(field for field in fields(ReadOptions) if field.name in _READ_PARAMETERS))
        if field.name not in ("target", "reading")
    }
)
_CLASSIFICATION_FAMILIES = ("binomial", "multinomial", "ordinal")
_DEFAULT_DURATION_NAME = "follow-up time"


class ShortlistCV(SelectorMixin, BaseEstimator):
    """Select variables and fit the penalized model, choosing the terms and λ by cross-validation within `fit`.

    Nothing is learned before `fit`, so `cross_val_score` and `GridSearchCV` give unbiased estimates. The parameters
    are the keywords of `shortlist.select`. Those that name a column, such as `group` or `weights`, refer to `X`.

    With `family="auto"`, `fit` decides from `y` whether this is a regressor or a classifier. Name the family if
    scikit-learn must know earlier, as it must to stratify folds.

    Attributes:
        result_: The `Result` of the selection. It holds the training rows.
        classes_: For a classifier, the sorted labels, in the order of the columns of `predict_proba`.
        support_: Whether each column of `X` is selected.
    """

    def __init__(self, **choices: Unpack[SelectKeywords]) -> None:
        if unknown_names := sorted(choices.keys() - _DEFAULT_PARAMETERS.keys()):
            raise TypeError(f"ShortlistCV() got an unexpected keyword argument '{unknown_names[0]}'.")
        for name, value in {**_DEFAULT_PARAMETERS, **choices}.items():
            setattr(self, name, value)

    # scikit-learn reads the parameters from this signature, so a new field of `Settings` needs no change here.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in _DEFAULT_PARAMETERS.items()
            ),
        ]
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if self._is_classifier():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=vars(self)["family"] != "binomial")
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Run the selection procedure.

        Args:
            X: A DataFrame with columns of any type, an array or a sparse matrix. It may have missing values.
            y: Numbers or labels, paired with the rows of `X` by position. For survival, either the status, with
                `duration` naming a column of `X`; or, with `family="cox"`, two columns: the time and the status.
        """
        if y is None:
            raise ValueError("ShortlistCV requires y to be passed, but the target y is None.")
        parameters = {name: value for name, value in self.get_params().items() if value is not None}
        settings = build_settings("", parameters | {"keep_all_rows": True})
        predictors = self._validate_predictors(X, reset=True)
        table = open_table(predictors, settings.reading, excluded_columns=settings.exclude)

        if settings.family == "cox" and settings.duration is None:
            time, y = _split_survival_target(y)
            name = _find_unused_name(_DEFAULT_DURATION_NAME, table.frame.columns)
            table, name = append_outcome(table, pd.Series(time, name=name), None)
            settings = settings.replace(duration=name)
        name = _find_unused_name(str(getattr(y, "name", None) or DEFAULT_OUTCOME_NAME), table.frame.columns)
        labels = _validate_target(y, settings.family)
        check_consistent_length(predictors, labels)
        # An ordered categorical `y` keeps its order.
        outcome = pd.Series(y.array if isinstance(y, pd.Series) else labels, name=name)
        table, name = append_outcome(table, outcome, None)

        # The training folds of a table that `select` accepts may have fewer events than it requires.
        result = select_from_table(table, settings.replace(target=name), allow_few_events=True)
        design = result.selection.design
        if hasattr(self, "classes_"):
            del self.classes_
        if _is_categorical_outcome(design.outcome):
            self._store_classes(labels[design.row_indices], design.problem.y, design.outcome)
        selected_types = design.encoding.select_variables(result.selected).column_types
        source_types = result.selection.model.transforms.get_source_types(selected_types)
        self.support_ = self._get_column_names().isin(source_types)
        self.result_ = result
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return for each row of `X` the most probable label, the mean outcome or, for survival, the relative risk."""
        check_is_fitted(self)
        if self._is_classifier():
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return np.asarray(self.result_.predict(self._validate_predictors(X)))

    @available_if(lambda estimator: estimator._is_classifier())
    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probability of each of `classes_` for each row of `X`."""
        check_is_fitted(self)
        probabilities = np.asarray(self.result_.predict(self._validate_predictors(X)))
        if probabilities.ndim == 1:
            probabilities = np.column_stack([1 - probabilities, probabilities])
        return probabilities[:, self._class_codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy for labels, Harrell's C-index for survival, or else R², of the predictions for `X`.

        `y` holds the observed outcomes. For survival, it has the two columns time and status, or only the
        status if `X` has the duration column. `sample_weight` has one weight per row, or is None for equal
        weights.
        """
        predictions = self.predict(X)
        outcome = self.result_.selection.design.outcome
        if not outcome.family.is_relative:
            metric = accuracy_score if self._is_classifier() else r2_score
            return float(metric(y, predictions, sample_weight=sample_weight))
        settings = self.result_.selection.design.settings
        role_names = [name for name in (settings.entry, settings.strata) if name]
        columns = {name: np.asarray(self._validate_predictors(X)[name]) for name in role_names}
        if np.ndim(y) == 2:
            columns[str(outcome.duration)], y = map(np.asarray, _split_survival_target(y))
        elif outcome.duration:
            columns[outcome.duration] = np.asarray(self._validate_predictors(X)[outcome.duration])
        frame = pd.DataFrame(columns | {outcome.name: np.asarray(y)})
        survival = read_survival_outcome(frame, outcome.encode_column(frame[outcome.name]), outcome, settings)
        weights = np.ones(len(predictions)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        return float(outcome.family.get_measure("c_index").score(survival, np.log(predictions), weights))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_

    def _is_classifier(self) -> bool:
        """Return whether the fitted outcome is categorical or, before `fit`, whether the parameters say so."""
        if self.__sklearn_is_fitted__():
            return hasattr(self, "classes_")
        parameters = vars(self)
        if any(parameters[name] is not None for name in ("duration", "strata", "trials")):
            return False
        if parameters["family"] == "auto":
            return parameters["event"] is not None or np.size(parameters["order"]) > 0
        return parameters["family"] in _CLASSIFICATION_FAMILIES

    def _validate_predictors(self, X: Any, reset: bool = False) -> Any:
        """Check the columns of `X` against those seen in `fit`, and return it as a DataFrame or a sparse matrix.

        If `reset`, record the columns instead, and require `MIN_ROWS` rows unless `X` is a DataFrame.
        """
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            min_rows = MIN_ROWS if reset else 1
            checks = {"accept_sparse": "csc", "ensure_all_finite": "allow-nan", "ensure_min_samples": min_rows}
            X = validate_data(self, X, reset=reset, dtype=np.float64, **checks)
        if sparse.issparse(X):
            return X
        return pd.DataFrame(X).set_axis(self._get_column_names(), axis=1).reset_index(drop=True)

    def _get_column_names(self) -> pd.Index:
        """Return the names of the columns of `X`: those of a DataFrame, if they are text, or else x0, x1, ..."""
        if hasattr(self, "feature_names_in_"):
            return pd.Index(self.feature_names_in_)
        return pd.Index([f"x{j}" for j in range(self.n_features_in_)])

    def _store_classes(self, labels: np.ndarray, codes: FloatArray, outcome: Outcome) -> None:
        """Set `classes_` from the training `labels`, and keep the model's code for each from the matching `codes`.

        Raises:
            InputError: If `outcome` has an event level, but there are more than two distinct labels.
        """
        if outcome.event is not None and len({normalize_level(label) for label in pd.unique(labels)}) > 2:
            raise InputError(
                f"`y` has more than two labels, so `event` would merge some. Fit to `y == {outcome.event!r}` instead.",
                code="event_with_multiclass_target",
            )
        _, first_rows = np.unique(codes, return_index=True)
        self._class_codes = np.argsort(labels[first_rows])
        self.classes_ = labels[first_rows][self._class_codes]


def _is_categorical_outcome(outcome: Outcome) -> bool:
    """Return whether `outcome` is binary, multinomial or ordinal. A survival or matched one is not."""
    return not outcome.family.is_relative and (outcome.event is not None or bool(outcome.family.levels))


def _validate_target(y: Any, family: str) -> np.ndarray:
    """Return `y` as a one-dimensional array. Raise `ValueError` if it has missing values, or does not suit `family`."""
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    if family in _CLASSIFICATION_FAMILIES:
        check_classification_targets(labels)
        class_count = len(np.unique(labels))
        if class_count == 1:
            raise ValueError("`y` has only one class.")
        if class_count > 2 and family == "binomial":
            raise ValueError(
                f'Only binary classification is supported with family="binomial", not {class_count} classes.'
            )
    return labels


def _split_survival_target(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the time column and the status column of `y`."""
    if np.ndim(y) != 2 or np.shape(y)[1] != 2:
        raise InputError(
            f'With family="cox", `y` must have two columns, the time and the status, not shape {np.shape(y)}. '
            "Otherwise name the time column of `X` as `duration`.",
            code="invalid_survival_target",
        )
    frame = pd.DataFrame(y)
    return frame.iloc[:, 0].to_numpy(), frame.iloc[:, 1].to_numpy()


def _find_unused_name(name: str, columns: pd.Index) -> str:
    """Return `name`, with underscores appended until it is not in `columns`."""
    while name in columns:
        name += "_"
    return name
