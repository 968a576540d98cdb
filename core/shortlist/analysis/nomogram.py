"""A nomogram: the linear predictor of a model as a sum of points, with one axis per variable or interaction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortlist.analysis.nomogram_ticks import (
    TRIMMED_TAIL_FRACTION,
    choose_axis_values,
    compute_round_ticks,
    refine_ticks,
)
from shortlist.model.model import Model
from shortlist.selection.fitted import FittedSelection
from shortlist.solvers.problem import add_intercept
from shortlist.terms import FixedEffectTerm, InteractionTerm, Term
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback

MAX_FIXED_EFFECT_LEVELS = 12
MAX_NOMOGRAM_VARIABLES = 25
# The span, in points, of the axis with the widest range of effects.
MAX_AXIS_POINTS = 100.0
AXIS_STEPS = 8
MODERATOR_STEPS = 3
TOTAL_AXIS_STEPS = 14
# Interpolation along an axis should err by at most these fractions of the widest axis.
INTERPOLATION_TOLERANCE = 0.005
EXHAUSTIVE_TOLERANCE = 0.001
# A level that no model lists.
UNLISTED_LEVEL = "\0"


@dataclass(frozen=True, eq=False)
class NomogramAxis:
    """The `points` for tabulated `values` of one variable or interaction. Other numeric values are interpolated.

    `values` has a row for each entry of `points`. For an interaction it has two columns: the focal variable and the
    moderator. Its points then include the main effect of either one that has no other axis.
    """

    name: str
    values: pd.DataFrame
    points: FloatArray

    @property
    def focal_name(self) -> str:
        """The variable whose values run along the axis."""
        return self.name if self.values.shape[1] == 1 else str(self.values.columns[0])


@dataclass(frozen=True, eq=False)
class Nomogram:
    """The `axes` of `model`, and the conversion from total points to the linear predictor.

    Attributes:
        intercept: The linear predictor at zero points; one per threshold for an ordinal outcome.
        eta_per_point: The increase in the linear predictor for each point.
        totals: Round point totals that span the range of the training rows.
    """

    model: Model
    axes: tuple[NomogramAxis, ...]
    intercept: FloatArray
    eta_per_point: float
    totals: FloatArray

    def compute_linear_predictor(self, totals: FloatArray) -> FloatArray:
        """Convert the point `totals` to linear predictors."""
        return add_intercept(self.eta_per_point * totals, self.intercept)


@dataclass(frozen=True, eq=False)
class _AxisGrid:
    """The `variables` of `model` whose contributions one axis sums, and the `ticks` of each of their columns."""

    model: Model
    variables: list[str]
    ticks: list[pd.Series]

    def tabulate_values(self, ticks: Sequence[pd.Series]) -> pd.DataFrame:
        """Return every combination of `ticks`, with the first varying slowest and any dates converted from days."""
        values = pd.MultiIndex.from_product(ticks).to_frame(index=False)
        for name in self.model.encoding.date_names:
            if name in values:
                values[name] = pd.to_datetime(values[name], unit="D")
        return values

    def compute_effects(self, ticks: Sequence[pd.Series]) -> FloatArray:
        """Return the contribution at each combination of `ticks`, with a row for each value of the first."""
        return self.model.compute_contribution(self.variables, self.tabulate_values(ticks)).reshape(len(ticks[0]), -1)

    def refine(self, frame: pd.DataFrame, tolerance: float) -> None:
        """Add ticks within the range of `frame` until the first column's effect interpolates within `tolerance`."""
        first, *others = self.ticks
        self.ticks[0] = refine_ticks(
            first, frame[first.name], lambda values: self.compute_effects([values, *others]), tolerance
        )
        # Each value of a moderator costs a line of the drawing, so its tolerance is wider.
        for moderator in others:
            self.ticks[1] = refine_ticks(
                moderator,
                frame[moderator.name],
                lambda values: self.compute_effects([values, first]),
                tolerance * AXIS_STEPS,
            )


def is_within_nomogram_limit(model: Model) -> bool:
    """Return whether `model` has from 1 to `MAX_NOMOGRAM_VARIABLES` variables and interactions.

    Its fixed effects may have at most `MAX_FIXED_EFFECT_LEVELS` levels, since each level is written out.
    """
    fixed_effects = model.encoding.get_terms(FixedEffectTerm)
    has_few_levels = sum(len(term.levels) for term in fixed_effects) <= MAX_FIXED_EFFECT_LEVELS
    return has_few_levels and 0 < len(model.encoding.variables) - len(fixed_effects) <= MAX_NOMOGRAM_VARIABLES


def build_nomogram(selection: FittedSelection, progress: ProgressCallback) -> Nomogram | None:
    """Build the nomogram of the penalized model of `selection`.

    Return None if the model has no variables or too many, has class-specific slopes, or its rows are not in
    memory. `progress` is unused.
    """
    model = selection.model
    if not (is_within_nomogram_limit(model) and model.slopes.ndim == 1 and selection.design.is_in_memory):
        return None
    return tabulate_points(model, selection.design.get_training_columns(model.encoding.column_types))


def tabulate_points(model: Model, frame: pd.DataFrame, *, is_exhaustive: bool = False) -> Nomogram:
    """Build the nomogram of `model` over the range of its training columns `frame`.

    If `is_exhaustive`, the axes are finer, and also cover the tails, a missing number and `UNLISTED_LEVEL`.
    """
    grids = _build_axis_grids(model, frame, 0 if is_exhaustive else TRIMMED_TAIL_FRACTION)
    relative_tolerance = EXHAUSTIVE_TOLERANCE if is_exhaustive else INTERPOLATION_TOLERANCE
    tolerance = relative_tolerance * max(np.ptp(grid.compute_effects(grid.ticks)) for grid in grids.values())
    for grid in grids.values():
        grid.refine(frame, float(tolerance))
        if is_exhaustive:
            grid.ticks[:] = map(_append_fallback_value, grid.ticks)

    effects = {name: grid.compute_effects(grid.ticks).ravel() for name, grid in grids.items()}
    eta_per_point = float(max(np.ptp(effect) for effect in effects.values())) / MAX_AXIS_POINTS or 1.0
    axes = [
        NomogramAxis(name, grid.tabulate_values(grid.ticks), (effects[name] - effects[name].min()) / eta_per_point)
        for name, grid in grids.items()
    ]
    # Single variables precede interactions, and wider axes come first.
    axes.sort(key=lambda axis: (axis.values.shape[1], -axis.points.max()))
    min_total_effect = sum(effect.min() for effect in effects.values())
    row_totals = (model.compute_contribution(model.encoding.variables, frame) - min_total_effect) / eta_per_point
    row_totals = row_totals.clip(0, sum(axis.points.max() for axis in axes))
    return Nomogram(
        model=model,
        axes=tuple(axes),
        intercept=np.asarray(model.intercept + model.slopes @ model.means + min_total_effect),
        eta_per_point=eta_per_point,
        totals=compute_round_ticks(row_totals.min(), row_totals.max(), TOTAL_AXIS_STEPS),
    )


def _append_fallback_value(ticks: pd.Series) -> pd.Series:
    """Return `ticks` ending in NaN if they are numeric, or else in `UNLISTED_LEVEL`, unless "" stands for that."""
    if ticks.dtype.kind == "f":
        return pd.Series([*ticks.dropna(), np.nan], name=ticks.name)
    return ticks if ticks.iloc[-1] == "" else pd.Series([*ticks, UNLISTED_LEVEL], name=ticks.name)


def _build_axis_grids(model: Model, frame: pd.DataFrame, tail_fraction: float) -> dict[str, _AxisGrid]:
    """Return the grid of each axis of `model` by name, over `frame` without `tail_fraction` at each end.

    An interaction's focal variable has no axis of its own: its effect is added to the first such interaction. The
    same holds for a moderator that is tabulated at all of its values.
    """

    def choose_values(term: Term, step_count: int = AXIS_STEPS) -> pd.Series:
        return choose_axis_values(term, frame, step_count, tail_fraction)

    def count_distinct_values(term: Term) -> int:
        return frame[next(iter(term.column_types))].nunique()

    terms = {name: model.encoding.get_single_variable_term(name) for name in model.encoding.variables}
    grids = {
        name: _AxisGrid(model, [name], [choose_values(term)])
        for name, term in terms.items()
        if not isinstance(term, InteractionTerm)
    }
    for name, term in terms.items():
        if isinstance(term, InteractionTerm):
            moderator, focal = sorted((factor.term for factor in term.factors), key=count_distinct_values)
            moderator_values = choose_values(moderator, MODERATOR_STEPS)
            is_enumerated = moderator_values.dtype.kind != "f" or count_distinct_values(moderator) <= len(
                moderator_values
            )
            parents = [*focal.variables, *(moderator.variables if is_enumerated else [])]
            grids[name] = _AxisGrid(
                model,
                [name, *(parent for parent in parents if grids.pop(parent, None))],
                [choose_values(focal), moderator_values],
            )
    return grids
