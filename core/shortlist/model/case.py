"""The prediction for one case that is entered by hand, with its intervals and the steps of its waterfall."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.messages.errors import InputError
from shortlist.model.case_inputs import CaseInput
from shortlist.model.confidence_intervals import PredictionCovariance
from shortlist.model.model import Model, ScoredRows
from shortlist.model.prediction_intervals import DEFAULT_COVERAGE
from shortlist.solvers.problem import add_intercept
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray

# By column name, a value in the form of `CaseInput.default`.
type CaseValues = Mapping[str, float | str | None]


@dataclass(frozen=True, eq=False)
class CaseModel:
    """What is needed to predict one case, all of which model.json holds.

    Attributes:
        model: The penalized fit, whose inputs are `inputs`.
        inputs: The fields of the form.
        refit: The unpenalized refit, if it has a `covariance`.
        covariance: The source of the confidence intervals, if there are any.
        row_count: The number of training rows, or 0 if it is unknown.
        metrics: The metrics of nested cross-validation, if it was run.
        derived_ranges: The training (min, max) of each numeric column that a transform computes.
    """

    model: Model
    inputs: tuple[CaseInput, ...]
    refit: Model | None = None
    covariance: PredictionCovariance | None = None
    row_count: int = 0
    metrics: Mapping[str, float] | None = None
    derived_ranges: Mapping[str, tuple[float, float]] = frozendict()

    @property
    def ranged_columns(self) -> list[CaseInput]:
        """The entered and derived columns whose training ranges are known."""
        encoding = self.model.encoding
        ranges = {**self.derived_ranges, **encoding.inlier_ranges}
        fields = {
            name: CaseInput(name, column_type, value_range=ranges[name])
            for name, column_type in encoding.column_types.items()
            if name in ranges
        }
        fields |= {field.name: field for field in self.inputs}
        return [field for field in fields.values() if field.value_range]

    @property
    def coverage(self) -> float | None:
        """The coverage of the prediction interval, or None if the model has none."""
        intervals = self.model.intervals
        return None if intervals is None else min(DEFAULT_COVERAGE, intervals.levels[-1])


class Waterfall(NamedTuple):
    """How a prediction changes as each variable's contribution is added to an average case, the largest first.

    Attributes:
        variables: The variables and interactions, in the order in which they are added.
        predictions: The prediction before any is added, and then after each.
        class_index: For several classes, the class whose probability that is; if ordered, it or any higher class.
    """

    variables: list[str]
    predictions: FloatArray
    class_index: int | None


@dataclass(frozen=True, eq=False)
class CasePrediction:
    """The output of `predict_case`.

    Attributes:
        scored: The penalized fit's prediction, as one row.
        waterfall: The steps from an average case to that prediction.
        prediction_interval: The bounds of the conformal interval, if the model has one.
        confidence_interval: The refit's prediction and its lower and upper confidence bounds, if it has any.
        out_of_range: The entered or derived columns whose values are outside their training ranges.
    """

    scored: ScoredRows
    waterfall: Waterfall
    prediction_interval: FloatArray | None
    confidence_interval: FloatArray | None
    out_of_range: list[CaseInput]


def predict_case(case_model: CaseModel, values: CaseValues, horizon: float | None = None) -> CasePrediction:
    """Predict the case with `values` by `case_model`. For survival, `horizon` gives the probability of the event.

    Raises:
        InputError: If the model rejects one of `values`, such as a missing exposure, or `horizon`.
    """
    model = replace(case_model.model, units=None)  # the values are entered in the training units
    parsed_values = {field.name: field.parse_value(values[field.name]) for field in case_model.inputs}
    frame = _build_case_frame(case_model, parsed_values)
    if model.exposure in frame and not frame[model.exposure].iloc[0] >= 0:
        raise InputError(f"Enter the exposure, '{model.exposure}', as 0 or more.", code="invalid_exposure")
    scored = model.score(frame).with_horizon(horizon)
    coverage = case_model.coverage
    return CasePrediction(
        scored,
        _compute_waterfall(scored),
        None if coverage is None else scored.compute_interval(coverage)[:, 0],
        _compute_confidence_interval(case_model, scored),
        _find_out_of_range_columns(case_model, frame.join(scored.table.frame.drop(columns=frame.columns))),
    )


def _find_out_of_range_columns(case_model: CaseModel, frame: pd.DataFrame) -> list[CaseInput]:
    """Return those of `case_model.ranged_columns` whose value in the one row of `frame` is outside the range."""
    fields = case_model.ranged_columns
    values = to_dense_columns(frame, [field.name for field in fields])[:, 0]
    lows, highs = np.reshape([field.value_range for field in fields], (-1, 2)).T
    return list(compress(fields, (values < lows) | (values > highs)))


def _build_case_frame(case_model: CaseModel, values: CaseValues) -> pd.DataFrame:
    """Return one row of the parsed `values`, with the types of the inputs of `case_model`."""
    columns = {}
    for field in case_model.inputs:
        cells = [values[field.name]]
        if field.column_type in ("number", "date"):
            numbers = pd.Series(cells, dtype=float)
            columns[field.name] = pd.to_datetime(numbers, unit="D") if field.column_type == "date" else numbers
        else:
            columns[field.name] = pd.Series(cells, dtype="str")
    return pd.DataFrame(columns, pd.RangeIndex(1))


def _compute_waterfall(scored: ScoredRows) -> Waterfall:
    """Return the waterfall of the one row of `scored`. Its offset and `risk_inputs` apply at every step."""
    model = scored.model
    parts = model.split_linear_predictor(scored.table.frame)
    contributions = parts.values[..., 0]
    magnitudes = np.ptp(contributions, axis=1) if contributions.ndim == 2 else np.abs(contributions)
    order = np.argsort(-magnitudes, kind="stable")
    totals = np.cumulative_sum(contributions[order], axis=0, include_initial=True).T
    eta = add_intercept(totals, parts.eta_at_means) + parts.offset
    predictions = model.to_outcome_scale(eta, scored.horizon, scored.risk_inputs)
    variables = [model.encoding.variables[index] for index in order]
    if not model.family.levels:
        return Waterfall(variables, predictions, None)
    class_index = int(scored.predictions[0].argmax())
    if not model.family.is_ordered:
        return Waterfall(variables, predictions[:, class_index], class_index)
    class_index = max(class_index, 1)  # the probability of a single middle class is not monotone in eta
    return Waterfall(variables, predictions[:, class_index:].sum(axis=1), class_index)


def _compute_confidence_interval(case_model: CaseModel, scored: ScoredRows) -> FloatArray | None:
    """Return the prediction and confidence bounds of the refit of `case_model` for the row of `scored`, or None."""
    refit = case_model.refit
    covariance = case_model.covariance
    if refit is None or covariance is None or (matrix := covariance.get_matrix(refit, scored.horizon)) is None:
        return None
    frame = scored.table.frame
    columns = refit.encoding.encode(frame).center_columns(np.arange(len(refit.means)), refit.means, np.arange(1))
    gradient = np.append(1, columns)
    half_width = covariance.critical_value * np.sqrt(max(gradient @ matrix @ gradient, 0))
    eta = refit.compute_linear_predictor(frame) + np.array([0, -half_width, half_width])
    return refit.to_outcome_scale(eta, scored.horizon)
