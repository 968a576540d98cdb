"""`build_formula`, which converts a `Model` to named steps. Terms, transforms and families supply their own parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from shortlist.design.encoding import Encoding
from shortlist.families import Family
from shortlist.families.cox import Cox
from shortlist.formula.builder import FormulaBuilder, select_required_steps
from shortlist.formula.nodes import (
    MISSING,
    Call,
    Constant,
    Input,
    Node,
    Reference,
    add_all,
    call,
    choose,
    combine_conditions,
    exponentiate,
    fill_missing,
    find_maximum,
    is_missing,
    propagate_missing,
    to_indicator,
)
from shortlist.io.input_adapters import expand_missing_codes
from shortlist.io.options import ReadOptions
from shortlist.io.types.numbers import NUMERIC_MISSING_TOKENS
from shortlist.model.absolute_risk import BaselineHazard
from shortlist.model.input_formula import add_input
from shortlist.model.risk_formula import build_risk_formula
from shortlist.terms.level_formulas import mask_codes
from shortlist.transforms import TransformSequence
from shortlist.utils.arrays import FloatArray

PREDICTION = "prediction"


class FittedModel(Protocol):
    """The members of `Model` that define its predictions. `Model` imports this module, for `to_sql`."""

    @property
    def encoding(self) -> Encoding: ...
    @property
    def family(self) -> Family: ...
    @property
    def intercept(self) -> float | FloatArray: ...
    @property
    def slopes(self) -> FloatArray: ...
    @property
    def means(self) -> FloatArray: ...
    @property
    def exposure(self) -> str | None: ...
    @property
    def smearing(self) -> float | None: ...
    @property
    def missing_codes(self) -> tuple[str, ...]: ...
    @property
    def missing_in(self) -> Mapping[str, tuple[float, ...]]: ...
    @property
    def training_read_options(self) -> ReadOptions: ...
    @property
    def roles(self) -> Mapping[str, str]: ...
    @property
    def transforms(self) -> TransformSequence: ...
    @property
    def column_types(self) -> dict[str, str]: ...
    def get_baseline_hazard(self, horizon: float) -> BaselineHazard: ...


@dataclass(frozen=True)
class LinearPredictor:
    """One linear predictor, by the names of its steps.

    Attributes:
        level: The class of a multinomial model, or else None.
        baseline: Its value at the training means. It is 0 for an ordinal model, whose thresholds are added later.
        contributions: The step of each variable's contribution, equal to `Model.compute_contribution`, by variable.
        total: The step that adds `baseline`, `contributions` and any offset.
    """

    level: str | None
    baseline: float
    contributions: Mapping[str, str]
    total: str


@dataclass(frozen=True)
class ModelFormula:
    """A model as a sequence of steps.

    Attributes:
        steps: The expression of each step, by name. Each refers only to earlier steps, and none is a condition. An
            `Input` is always a whole step.
        predictors: The linear predictors: one, or one for each class of a multinomial model.
        offset: The step of the log exposure, if the model has an exposure.
        probabilities: For several classes, the step of each one's probability, by class.
        prediction: The step of the prediction or, for several classes, of the most probable class. Like
            `probabilities`, it is missing in a row that `predict` rejects.
        spellings: The texts with which normalized cells are compared, for a renderer that lacks Unicode folding.
        missing_tokens: The texts, in lower case, that mean missing in a numeric or date column.
    """

    steps: Mapping[str, Node]
    predictors: tuple[LinearPredictor, ...]
    offset: str | None
    probabilities: Mapping[str, str]
    prediction: str
    spellings: tuple[str, ...]
    missing_tokens: tuple[str, ...]

    @property
    def inputs(self) -> list[Input]:
        """The columns that the formula reads."""
        return [node for node in self.steps.values() if isinstance(node, Input)]

    @cached_property
    def text_steps(self) -> set[str]:
        """The names of the steps whose values are texts."""
        names: set[str] = set()

        def is_text(node: Node) -> bool:
            match node:
                case Constant(value=str()) | Input(column_type="category" | "text") | Call(operator="normalize"):
                    return True
                case Call(operator="if", operands=operands):
                    return any(map(is_text, (*operands[1::2], operands[-1])))
            return isinstance(node, Reference) and node.name in names

        for name, expression in self.steps.items():
            if is_text(expression):
                names.add(name)
        return names


def build_formula(model: FittedModel, horizon: float | None = None) -> ModelFormula:
    """Return the formula of `model`. With `horizon`, a survival model predicts the probability of the event by then.

    Raises:
        UnsupportedFormulaError: If a part of the model has no exact formula.
        InputError: If `horizon` is invalid for the model.
    """
    builder = FormulaBuilder()
    _add_columns(builder, model)
    offset = _add_offset(builder, model.exposure) if model.exposure else None
    predictors, etas = _add_linear_predictors(builder, model, offset)
    means = _build_means(builder, model, etas, horizon)
    if builder.violations:
        is_invalid = builder.share("is invalid", to_indicator(combine_conditions("or", builder.violations)))
        means = [choose(is_invalid > 0, MISSING, mean) for mean in means]

    probabilities = {}
    if model.family.levels:
        for level, mean in zip(model.family.levels, means, strict=True):
            probabilities[level] = builder.add_step(f"probability {level}", mean).name
        prediction = builder.add_step(PREDICTION, _build_modal_class(builder, probabilities))
    else:
        prediction = builder.add_step(PREDICTION, means[0])
    steps = select_required_steps(builder.steps, [prediction.name, *(predictor.total for predictor in predictors)])
    return ModelFormula(
        steps,
        predictors,
        offset.name if offset else None,
        probabilities,
        prediction.name,
        (*builder.spellings, *model.missing_codes),
        ("", *NUMERIC_MISSING_TOKENS, *map(str.lower, model.missing_codes)),
    )


def build_column_steps(model: FittedModel) -> tuple[dict[str, Node], list[str]]:
    """Return steps that compute each encoded column of `model` minus its mean, and the name of each column's step."""
    builder = FormulaBuilder()
    _add_columns(builder, model)
    encoding = model.encoding
    names: list[str] = []
    for index, variable in enumerate(encoding.variables):
        term = encoding.get_single_variable_term(variable)
        means = model.means[slice(*encoding.block_starts[index : index + 2])]
        for weights, mean in zip(np.eye(len(means)), means.tolist(), strict=True):
            names.append(builder.add_step(f"column {len(names)}", term.build_formula(builder, weights, mean)).name)
    return select_required_steps(builder.steps, names), names


def _add_columns(builder: FormulaBuilder, model: FittedModel) -> None:
    """Add to `builder` the columns of `model` as `Model.read_rows` returns them."""
    transforms = model.transforms.select_outputs(model.column_types)
    for name, column_type in transforms.get_source_types(model.column_types).items():
        assert column_type is not None
        add_input(builder, Input(name, column_type), model.missing_codes, model.training_read_options)
    for transform in transforms.steps:
        transform.add_formulas(builder)
    for name, codes in model.missing_in.items():
        if column := builder.columns.get(name):
            builder.set_column(name, mask_codes(column, expand_missing_codes(codes)), column.value_type)


def _add_offset(builder: FormulaBuilder, name: str) -> Reference:
    """Add to `builder` the logarithm of the exposure column `name`. It is 0 unless the exposure is positive."""
    exposure = builder.get_number(name)
    builder.violations.append(fill_missing(exposure, -1) < 0)
    return builder.add_step("offset", choose(is_missing(exposure), 0, exposure <= 0, 0, call("ln", exposure)))


def _build_contributions(builder: FormulaBuilder, model: FittedModel, slopes: FloatArray) -> dict[str, Node]:
    """Return by variable of `model` its centered contribution under `slopes`. Shared steps are added to `builder`."""
    encoding = model.encoding
    contributions = {}
    for index, variable in enumerate(encoding.variables):
        block = slice(*encoding.block_starts[index : index + 2])
        term = encoding.get_single_variable_term(variable)
        contributions[variable] = term.build_formula(builder, slopes[block], float(slopes[block] @ model.means[block]))
    return contributions


def _add_linear_predictors(
    builder: FormulaBuilder, model: FittedModel, offset: Reference | None
) -> tuple[tuple[LinearPredictor, ...], list[Node]]:
    """Add the linear predictors of `model`, with `offset`, to `builder`. Also return the family's `eta` as nodes."""
    eta_at_means = np.atleast_1d(model.intercept + model.slopes @ model.means)
    has_thresholds = model.family.is_ordered
    levels = model.family.levels if model.slopes.ndim == 2 else (None,)
    predictors = []
    for index, (level, slopes) in enumerate(zip(levels, np.atleast_2d(model.slopes), strict=True)):
        suffix = "" if level is None else f" for {level}"
        contributions = {
            variable: builder.add_step(f"{variable} contribution{suffix}", expression)
            for variable, expression in _build_contributions(builder, model, slopes).items()
        }
        baseline = 0.0 if has_thresholds else float(eta_at_means[index])
        total = builder.add_step(f"linear predictor{suffix}", add_all([baseline, *contributions.values(), offset or 0]))
        step_names = {variable: reference.name for variable, reference in contributions.items()}
        predictors.append(LinearPredictor(level, baseline, step_names, total.name))
    totals: list[Node] = [Reference(predictor.total) for predictor in predictors]
    return tuple(predictors), [totals[0] + threshold for threshold in eta_at_means] if has_thresholds else totals


def _build_means(builder: FormulaBuilder, model: FittedModel, etas: list[Node], horizon: float | None) -> list[Node]:
    """Return `model.to_outcome_scale` of `etas` at `horizon`: one node, or one per class. `builder` gets the steps."""
    family = model.family
    if horizon is not None:
        hazard = model.get_baseline_hazard(horizon)
        assert isinstance(family, Cox)
        if hazard.competing_slopes is not None:
            competing_eta = add_all(_build_contributions(builder, model, hazard.competing_slopes).values())
            etas = [*etas, builder.share("competing linear predictor", competing_eta)]
        risks = [builder.share("relative risk", family.build_mean_formulas(builder, [eta])[0]) for eta in etas]
        return [build_risk_formula(builder, hazard, family, model.roles, horizon, risks)]
    if model.smearing is not None:
        return [exponentiate(etas[0] + np.log(model.smearing))]
    means = family.build_mean_formulas(builder, etas)
    if model.exposure:
        exposure = fill_missing(builder.get_number(model.exposure), 0)
        return [choose(exposure <= 0, 0, mean) for mean in means]
    return means


def _build_modal_class(builder: FormulaBuilder, probabilities: Mapping[str, str]) -> Node:
    """Return the first class whose step in `probabilities` is the largest. The maximum is added to `builder`."""
    nodes: list[Node] = [Reference(name) for name in probabilities.values()]
    largest = builder.share("largest probability", propagate_missing(nodes[:1], find_maximum(nodes)))
    *branches, _, last = (
        part for level, node in zip(probabilities, nodes, strict=True) for part in (node >= largest, level)
    )
    return propagate_missing([largest], choose(*branches, last))
