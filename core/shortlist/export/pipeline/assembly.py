"""Assemble and fit the pipeline of a `FittedSelection`."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from shortlist.design.design import Design, raise_requires_memory
from shortlist.export.pipeline.penalized_models import (
    PenalizedClassifier,
    PenalizedCox,
    PenalizedModel,
    PenalizedMulticlass,
    PenalizedRegressor,
)
from shortlist.export.pipeline.transformers import OffsetScaler, TermEncoder
from shortlist.messages.errors import InputError
from shortlist.selection.fitted import FittedSelection

# With more indicator or sparse columns than this, the pipeline keeps its matrix sparse.
MAX_DENSE_INDICATORS = 1000


def fit_pipeline(selection: FittedSelection) -> Pipeline:
    """Return the steps `prepare`, `scale` and `model` at the terms and λ of `selection`, fitted on its rows."""
    design = selection.design
    if not design.is_in_memory:
        raise_requires_memory("The scikit-learn pipeline")
    if design.absorbed_effects:
        raise InputError(
            "The scikit-learn pipeline cannot be used with `fixed_effects` and a continuous outcome, because its "
            "transformers never see the outcome. Use `result.predict`, the saved model or `ShortlistCV`.",
            code="unsupported_combination",
        )
    problem = selection.weighted_design.problem
    penalty = selection.curve.penalty
    earlier_lambdas = selection.curve.lambdas[: selection.lambda_index]
    parameters: dict[str, Any] = {
        "lam": selection.lambda_,
        "penalty": penalty.kind.name,
        "l1_ratio": penalty.l1_ratio,
        "pilot_lambda": penalty.pilot_lambda,
        "reference": penalty.reference,
        "subset_size": selection.curve.solver_subset_size,
        "blocks": problem.blocks,
        "lambdas": tuple(earlier_lambdas.tolist()) if penalty.kind.shape else (),
    }
    model, y = _build_model_step(design, parameters)

    is_sparse = bool(design.encoding.sparse_names) or problem.matrix.sparse.shape[1] > MAX_DENSE_INDICATORS
    encoder = TermEncoder(design.encoding, selection.model, design.settings.missing_in, is_sparse)
    scaler_class = StandardScaler if design.settings.exposure is None else OffsetScaler
    pipeline = Pipeline([("prepare", encoder), ("scale", scaler_class(with_mean=not is_sparse)), ("model", model)])
    fit_parameters = {f"{step}__sample_weight": problem.weights for step in pipeline.named_steps}
    if selection.intercept_weights is not None:
        fit_parameters["model__intercept_weight"] = selection.intercept_weights
    return pipeline.fit(design.source_frame.iloc[design.row_indices], y, **fit_parameters)


def _build_model_step(design: Design, parameters: dict[str, Any]) -> tuple[PenalizedModel, np.ndarray]:
    """Return the estimator with `parameters` for the outcome of `design`, and the `y` to fit it to."""
    outcome = design.outcome
    y = design.problem.y
    if outcome.family.is_relative:
        return PenalizedCox(**parameters, family=outcome.family.name), y
    if outcome.family.levels:
        order = outcome.family.levels if outcome.family.is_ordered else ()
        return PenalizedMulticlass(**parameters, order=order), _get_labels(design)
    if outcome.event is not None:
        return PenalizedClassifier(**parameters, event=outcome.event), _get_labels(design)
    regressor = PenalizedRegressor(
        **parameters,
        family=outcome.family.name,
        log_outcome=outcome.is_log_transformed,
        has_offset=design.settings.exposure is not None,
        power=design.settings.power,
    )
    return regressor, np.exp(y) if outcome.is_log_transformed else y


def _get_labels(design: Design) -> np.ndarray:
    """Return the outcome column of the usable rows of `design`. scikit-learn takes fractional labels as text only."""
    labels = np.array(design.frame[design.outcome.name].iloc[design.row_indices].tolist())
    if labels.dtype.kind != "f":
        return labels
    return labels.astype(str) if (labels % 1).any() else labels.astype(np.int64)
