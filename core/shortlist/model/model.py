"""The fitted `Model`, which holds everything needed to score new rows, and the `ScoredRows` that it returns."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.encoding import Encoding
from shortlist.design.row_structure import to_positive_floats
from shortlist.families import Family
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.options import ReadOptions
from shortlist.io.prediction_data import read_prediction_data
from shortlist.io.table import DataTable
from shortlist.io.types.durations import get_time_conversion_factor
from shortlist.messages.errors import InputError
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.model.absolute_risk import DEFAULT_RISK_INPUTS, BaselineHazard, RiskInputs
from shortlist.model.contributions import Contributions, split_by_variable
from shortlist.model.input_validation import check_binary_coding, check_unit
from shortlist.model.prediction_intervals import DEFAULT_COVERAGE, ConformalIntervals, count_required_rows
from shortlist.model.risk_inputs import get_risk_column_types, read_risk_inputs
from shortlist.model.row_filter import describe_ineligible_rows
from shortlist.model.sql.dialects import DEFAULT_DIALECT
from shortlist.settings import Settings
from shortlist.solvers.problem import add_intercept
from shortlist.terms.category_levels import UNSEEN_CODE, is_missing_value
from shortlist.terms.linear import to_dense_columns
from shortlist.transforms import TransformSequence
from shortlist.transforms.derived_columns import FILTER_COLUMN, RowFilter
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress
lazy from shortlist.model.formula import build_formula
lazy from shortlist.model.sql.query import render_query


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """A model's predictions for new rows, with counts of the cells that differ from the training data.

    Attributes:
        model: The model that scored the rows.
        table: The rows, as `Model.read_rows` returned them.
        eta: The linear predictor, including any offset.
        missing: The number of missing values, by column, apart from those that are a level of the model.
        unseen: The number of cells with a level that the model does not list, by column.
        beyond: The number of values outside the training range, by column.
        notes: The reader's notes on the input.
        horizon: For a survival model, the time by which `predictions` gives the probability of the event.
        filter_warning: The one of `notes` that counts the rows outside the model's row filter, if there are any.
        risk_inputs: For a survival model, the rows' entry times, strata and competing linear predictors.
        risk_notes: Sentences on any entry times or strata that were missing or unknown.
    """

    model: Model
    table: DataTable
    eta: FloatArray
    missing: Mapping[str, int]
    unseen: Mapping[str, int]
    beyond: Mapping[str, int]
    notes: tuple[str, ...]
    horizon: float | None = None
    filter_warning: str | None = None
    risk_inputs: RiskInputs = DEFAULT_RISK_INPUTS
    risk_notes: tuple[str, ...] = ()

    @cached_property
    def predictions(self) -> FloatArray:
        """The predictions on the outcome's scale, with shape (rows,) or, for several classes, (rows, classes)."""
        return self.model.to_outcome_scale(self.eta, self.horizon, self.risk_inputs)

    def with_horizon(self, horizon: float | None) -> ScoredRows:
        """Return a copy whose `predictions` are the probabilities of the event by time `horizon`."""
        return replace(self, horizon=horizon)

    def compute_interval(self, level: float = DEFAULT_COVERAGE) -> FloatArray:
        """Return the lower and upper prediction bounds at coverage `level`, with shape (2, rows).

        Raises:
            InputError: If the model has no prediction intervals, or `level` is not supported.
        """
        intervals = self.model.intervals
        if intervals is None:
            raise InputError(
                "This model has no prediction intervals. They need a continuous outcome, no `fixed_effects` and "
                f"{count_required_rows(DEFAULT_COVERAGE)} rows, and are calibrated by nested cross-validation: export "
                "the model again without skipping the resampling checks.",
                code="no_prediction_intervals",
            )
        smearing = self.model.smearing
        if smearing is None:
            return intervals.compute_bounds(self.predictions, level)
        return np.exp(intervals.compute_bounds(np.log(self.predictions / smearing), level))

    def emit_warnings(self) -> None:
        """Warn the caller's caller of unseen categories, unknown entry times or strata, and ineligible rows."""
        risk_notes = () if self.horizon is None else self.risk_notes
        for note in filter(None, [*self.category_notes, *risk_notes, self.filter_warning]):
            warnings.warn(note, stacklevel=3)

    @property
    def missing_numbers(self) -> dict[str, int]:
        """The entries of `missing` for the numeric columns."""
        categorical_names = {term.name for term in self.model.encoding.categorical_terms}
        return {name: count for name, count in self.missing.items() if name not in categorical_names}

    @property
    def category_notes(self) -> list[str]:
        """Sentences that count the categorical cells in `missing` and in `unseen`, and say how they were scored."""
        missing_numbers = self.missing_numbers
        missing_levels = {name: count for name, count in self.missing.items() if name not in missing_numbers}
        notes = []
        for counts, description in (
            (missing_levels, "with a missing category"),
            (self.unseen, "with a level unseen or rare in training"),
        ):
            if counts:
                terms = [term for term in self.model.encoding.categorical_terms if term.name in counts]
                treatment = "with no level indicator set"
                if any(term.fallback_level for term in terms):
                    treatment = "as the pooled or the most frequent level"
                cell_count = pluralize(sum(counts.values()), "cell")
                notes.append(f"{cell_count} {description}, scored {treatment}, in {format_quoted_list(list(counts))}.")
        return notes


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted regression model and its input encoding.

    `slopes`, `means` and `stds` follow `encoding.column_names`, in the columns' original units.

    Attributes:
        intercept: A scalar, or an array for a multinomial or ordinal outcome.
        slopes: Shape (columns,), or (classes, columns) for a multinomial outcome.
        means: The training means, which also impute missing values.
        exposure: The column whose logarithm is the offset.
        smearing: For a log-transformed outcome, Duan's factor on exp(eta).
        missing_codes: The codes that mean missing in every column.
        missing_in: The codes that mean missing, by column.
        outcome: The name of the outcome column.
        event: The outcome level that is the event.
        training_read_options: The options with which the training file was read.
        units: The unit of each column that had one, such as '%'. None if the model was saved without units.
        stds: The training standard deviations. None if the model was saved without them.
        is_refit: Whether the coefficients are from the unpenalized refit.
        roles: The training columns that had another role, by setting name.
        intervals: The calibration of the prediction intervals.
        baseline_hazard: For a survival model, the cumulative hazards from which absolute risks follow.
        transforms: The column transforms that are applied to raw rows before `encoding`.
        outcome_values: The `event` and the other outcome levels in training. Empty if the model has none stored.
        identifiers: The training columns that identified a row or a group.
        level_types: "number" or "date", for each categorical column whose levels were parsed as such in training.
            New rows are parsed likewise, so that '007' matches the level 7, and 2.50 the level 2.5.
    """

    encoding: Encoding
    family: Family
    intercept: float | FloatArray
    slopes: FloatArray
    means: FloatArray
    exposure: str | None = None
    smearing: float | None = None
    missing_codes: tuple[str, ...] = ()
    missing_in: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    outcome: str = ""
    event: str | None = None
    training_read_options: ReadOptions = field(default_factory=ReadOptions)
    units: Mapping[str, str] | None = None
    stds: FloatArray | None = None
    is_refit: bool = False
    roles: Mapping[str, str] = field(default_factory=dict)
    intervals: ConformalIntervals | None = None
    baseline_hazard: BaselineHazard | None = None
    transforms: TransformSequence = field(default_factory=TransformSequence)
    outcome_values: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    level_types: Mapping[str, str] = field(default_factory=dict)

    @property
    def response_settings(self) -> Settings:
        """The settings that define the outcome and the column roles, for evaluating the model on another table."""
        values: dict[str, Any] = {
            **self.roles,
            "target": self.outcome,
            "family": self.family.name,
            "event": self.event,
            "log_outcome": self.smearing is not None,
            "exposure": self.exposure,
        }
        if self.family.is_ordered:
            values["order"] = self.family.levels
        return Settings.from_dict(values)

    @property
    def column_types(self) -> dict[str, str]:
        """The type of each column that scoring requires, by name, after `transforms`."""
        column_types = self.encoding.column_types
        if self.baseline_hazard is not None:
            column_types = get_risk_column_types(self.roles) | column_types
        if self.exposure:
            column_types = column_types | {self.exposure: "number"}
        return self._apply_level_types(column_types)

    def _apply_level_types[T: str | None](self, column_types: Mapping[str, T]) -> dict[str, T | str]:
        """Return `column_types` with the type from `level_types` for each column that has one."""
        return {name: self.level_types.get(name, column_type) for name, column_type in column_types.items()}

    @property
    def row_filter(self) -> RowFilter | None:
        """The condition `where` that the training rows met, if there was one."""
        return next(iter(self.transforms.list_steps(RowFilter)), None)

    def read_rows(
        self,
        source: Any,
        options: ReadOptions | None = None,
        progress: ProgressCallback = ignore_progress,
        extra_columns: Mapping[str, str | None] | None = None,
    ) -> DataTable:
        """Read the model's input columns from `source`, with the types, transforms and missing codes of training.

        If `source` has the columns of `row_filter`, its output is included. No row is removed.

        Args:
            source: A DataFrame, a file or a matrix.
            options: Read options that override those of the training file.
            progress: Receives the progress of reading.
            extra_columns: Further columns to read, each with its type, or with None to infer the type.

        Raises:
            InputError: If a column is absent, or its unit or level coding differs from that in training.
        """
        column_types = {**self._apply_level_types(extra_columns or {}), **self.column_types}
        if self.row_filter is None:
            return self._read_columns(source, options, progress, column_types)
        try:
            return self._read_columns(source, options, progress, column_types | {FILTER_COLUMN: None})
        except InputError:  # the filter's columns are optional; any other error is raised again
            table = self._read_columns(source, options, progress, column_types)
        text = (
            f"The model was trained only on rows with {self.row_filter.expression.text}. That was not checked, "
            "because a column of the condition is absent or unreadable."
        )
        return replace(table, notes=(*table.notes, DataNote(text, DataNoteTopic.ROWS)))

    def _read_columns(
        self,
        source: Any,
        options: ReadOptions | None,
        progress: ProgressCallback,
        column_types: Mapping[str, str | None],
    ) -> DataTable:
        """Read the columns in `column_types`, or their sources, from `source` with `options` and `progress`."""
        transforms = self.transforms.select_outputs(column_types)
        source_types = transforms.get_source_types(column_types)
        known_types = {name: column_type for name, column_type in source_types.items() if column_type}
        read_options = build_read_options(known_types, self.missing_codes, options)
        table = read_prediction_data(
            source,
            tuple(source_types),
            read_options,
            self.training_read_options,
            progress,
            keep_unmatched_rows=self.outcome not in column_types,  # an evaluation uses the matched rows, as a fit does
        )
        table = self._convert_time_units(table)
        table = replace(table, frame=mask_missing_codes(transforms.apply(table.frame), self.missing_in))
        for term in self.encoding.categorical_terms:
            check_binary_coding(table.frame[term.name], term)
        self._check_units(table)
        return table

    def _convert_time_units(self, table: DataTable) -> DataTable:
        """Return `table` with each column of durations in its training unit."""
        for name, training_unit in (self.units or {}).items():
            factor = get_time_conversion_factor(table.units.get(name, ""), training_unit)
            if factor is not None and name in table.frame:
                frame = table.frame.assign(**{name: table.frame[name] * factor})
                table = replace(table, frame=frame, units={**table.units, name: training_unit})
        return table

    def _check_units(self, table: DataTable) -> None:
        """Raise `InputError` if an input column of `table` is not in its training unit."""
        if self.units is None or self.stds is None:
            return
        units = table.units
        input_columns = self.transforms.get_source_types(self.column_types)
        moments = dict(zip(self.encoding.column_names, zip(self.means, self.stds, strict=True), strict=True))
        for name in {**self.units, **units}:
            if name in input_columns:
                mean, std = moments.get(name, (1.0, 0.0))
                check_unit(table.frame[name], units.get(name, ""), self.units.get(name, ""), mean, std)

    def compute_linear_predictor(self, frame: pd.DataFrame) -> FloatArray:
        """Return eta, including any offset, for `frame`, which is from `read_rows` or from the training table."""
        contribution = self.compute_contribution(self.encoding.variables, frame)
        return add_intercept(contribution, self.eta_at_means) + self.compute_offset(frame)

    @property
    def eta_at_means(self) -> FloatArray:
        """The linear predictor, without any offset, of a row with every encoded column at its training mean."""
        return np.asarray(self.intercept + self.slopes @ self.means)

    def split_linear_predictor(self, frame: pd.DataFrame) -> Contributions:
        """Return the `compute_contribution` of every variable for the rows of `frame`, with the rest of eta."""
        values = split_by_variable(self.encoding, self.means, self.slopes, frame)
        return Contributions(self.encoding, values, self.eta_at_means, self.compute_offset(frame))

    def compute_contribution(self, variables: Collection[str], frame: pd.DataFrame) -> FloatArray:
        """Return the part of eta that `variables` contribute in each row of `frame`. Its training mean is zero."""
        encoding = self.encoding.select_variables(variables)
        indices = pd.Index(self.encoding.column_names).get_indexer(encoding.column_names)
        return encoding.encode(frame).combine_columns(
            np.arange(len(indices)), self.means[indices], self.slopes[..., indices], np.arange(len(frame))
        )

    def compute_competing_predictor(self, frame: pd.DataFrame) -> FloatArray | float:
        """Return the competing event's linear predictor for the rows of `frame`, or 0 if the model has none."""
        if self.baseline_hazard is None or self.baseline_hazard.competing_slopes is None:
            return 0.0
        competing_model = replace(self, slopes=self.baseline_hazard.competing_slopes)
        return competing_model.compute_contribution(self.encoding.variables, frame)

    def compute_offset(self, frame: pd.DataFrame) -> FloatArray:
        """Return the log exposure of each row of `frame`, or zeros if the model has no exposure.

        An exposure of zero gives -inf, and therefore a predicted count of zero.
        """
        if self.exposure is None:
            return np.zeros(len(frame))
        exposure = frame[self.exposure]
        log_exposure = np.log(to_positive_floats(exposure.mask(exposure == 0, 1), "exposure column"))
        return np.where(exposure == 0, -np.inf, log_exposure)

    def to_outcome_scale(
        self, eta: FloatArray, horizon: float | None = None, risk_inputs: RiskInputs = DEFAULT_RISK_INPUTS
    ) -> FloatArray:
        """Convert the linear predictor `eta` to the mean or, with `horizon`, to the event probability by that time.

        That probability also depends on `risk_inputs`.
        """
        if horizon is not None:
            return self.get_baseline_hazard(horizon).compute_risk(horizon, eta, risk_inputs)
        if self.smearing is not None:
            return np.exp(eta) * self.smearing
        return self.family.compute_mean(eta).T

    def get_baseline_hazard(self, horizon: float) -> BaselineHazard:
        """Return `baseline_hazard`, or raise `InputError` if it is undefined at time `horizon`."""
        if self.baseline_hazard is None:
            raise InputError(
                "`horizon` applies only to a survival model, and this model has another outcome. Remove it.",
                code="horizon_requires_survival",
            )
        max_time = self.baseline_hazard.max_time
        if not (isinstance(horizon, Real) and 0 <= horizon <= max_time):
            raise InputError(
                f"The horizon must be a time from 0 to {max_time:,.6g}, the longest follow-up, not {horizon!r}.",
                code="invalid_horizon",
            )
        return self.baseline_hazard

    def score(
        self, source: Any, options: ReadOptions | None = None, progress: ProgressCallback = ignore_progress
    ) -> ScoredRows:
        """Read `source` with `options`, and return its predictions with the counts of missing and unusual cells.

        Reading reports to `progress`.
        """
        return self.score_table(self.read_rows(source, options, progress))

    def score_table(self, table: DataTable) -> ScoredRows:
        """Score `table`, the output of `read_rows`."""
        frame = table.frame
        sparse_names = set(self.encoding.sparse_names)
        numeric_names = [
            name
            for name, column_type in self.encoding.column_types.items()
            if column_type in ("number", "date") and name not in sparse_names
        ]
        values = dict(zip(numeric_names, to_dense_columns(frame, numeric_names), strict=True))
        missing_counts = {name: int(np.isnan(column).sum()) for name, column in values.items()}
        out_of_range_counts = {
            name: int(np.sum((values[name] < low) | (values[name] > high)))
            for name, (low, high) in self.encoding.inlier_ranges.items()
        }
        unseen_counts: dict[str, int] = {}
        for step in self.transforms.select_outputs(self.column_types).steps:
            if all(name in frame for name in step.source_types):  # a holdout set has only the outputs
                unseen_counts |= step.count_unseen_cells(frame)
        for term in self.encoding.categorical_terms:
            is_unlisted = term.encode_levels(frame[term.name]) == UNSEEN_CODE
            is_missing = is_missing_value(frame[term.name]).to_numpy()
            missing_counts[term.name] = int(np.sum(is_unlisted & is_missing))
            unseen_counts[term.name] = int(np.sum(is_unlisted & ~is_missing))
        filter_warning = describe_ineligible_rows(frame, self.row_filter)
        risk_inputs, risk_notes = read_risk_inputs(
            frame, self.family, self.roles, self.compute_competing_predictor(frame)
        )
        return ScoredRows(
            model=self,
            table=table,
            eta=self.compute_linear_predictor(frame),
            missing=_drop_zero_counts(missing_counts),
            unseen=_drop_zero_counts(unseen_counts),
            beyond=_drop_zero_counts(out_of_range_counts),
            notes=tuple(map(str, filter(None, [*table.notes, filter_warning]))),
            filter_warning=filter_warning,
            risk_notes=risk_notes,
            risk_inputs=risk_inputs,
        )

    def predict(self, source: Any, horizon: float | None = None) -> FloatArray | pd.DataFrame:
        """Return predictions for `source` on the outcome's scale, and warn of unseen categories and ineligible rows.

        A multinomial or ordinal model returns a DataFrame of class probabilities. A survival model returns the
        relative risk or, with `horizon`, the probability of the event by that time.
        """
        scored = self.score(source).with_horizon(horizon)
        scored.emit_warnings()
        if not self.family.levels:
            return scored.predictions
        return pd.DataFrame(scored.predictions, _get_row_index(source, scored), list(self.family.levels))

    def explain(self, source: Any) -> pd.DataFrame:
        """Return each listed variable's contribution and a `baseline`, which sum to eta, for each row of `source`."""
        scored = self.score(source)
        scored.emit_warnings()
        contributions = self.split_linear_predictor(scored.table.frame)
        return contributions.to_frame(self.family, _get_row_index(source, scored))

    def to_sql(self, table: str, dialect: str = DEFAULT_DIALECT, *, horizon: float | None = None) -> str:
        """Return one SELECT in `dialect` that adds a `prediction` column, equal to `predict`, to the rows of `table`.

        With several classes, `prediction` is the most probable one, and each has a column with its probability. With
        `horizon`, a survival model predicts the probability of the event by that time.

        Raises:
            InputError: If `dialect` is unknown, or a part of the model cannot be computed exactly in it.
        """
        return render_query(build_formula(self, horizon), table, dialect)

    @property
    def coefficients(self) -> pd.Series | pd.DataFrame:
        """`slopes`, indexed by encoded column name."""
        return label_slopes(self.slopes, self.encoding, self.family)


def label_slopes(slopes: FloatArray, encoding: Encoding, family: Family) -> pd.Series | pd.DataFrame:
    """Index `slopes` by the column names of `encoding`. 2-D `slopes` give a column for each class of `family`."""
    if slopes.ndim == 1:
        return pd.Series(slopes, index=encoding.column_names, name="coefficient")
    return pd.DataFrame(slopes.T, encoding.column_names, list(family.levels))


def _get_row_index(source: Any, scored: ScoredRows) -> pd.Index | None:
    """Return the index of `source` if it is a DataFrame with a row for each of `scored`, or else None."""
    return source.index if isinstance(source, pd.DataFrame) and len(source) == len(scored.table.frame) else None


def _drop_zero_counts(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}


def build_read_options(
    column_types: Mapping[str, str], missing_codes: tuple[str, ...], options: ReadOptions | None = None
) -> ReadOptions:
    """Return `options` with the training data's `column_types`, and with its `missing_codes` added."""
    options = options or ReadOptions()
    return replace(options, column_types=column_types, missing_codes=(*missing_codes, *options.missing_codes))
