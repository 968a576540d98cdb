"""Covariate shift between the training rows and new rows: standardized mean differences and population stability."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.model.model import Model
from shortlist.terms import BagOfWordsTerm, CategoricalTerm, FixedEffectTerm
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray, IntArray

# A variable is flagged if its mean differs by more than both this many standard deviations and standard errors.
MIN_STANDARDIZED_SHIFT = 0.25
MIN_SHIFT_STANDARD_ERRORS = 3.0
# The conventional limits of the population stability index (PSI) for a moderate and for a large shift.
MIN_MODERATE_PSI = 0.1
MIN_LARGE_PSI = 0.25
# The level of the test of a PSI, which is that of `MIN_SHIFT_STANDARD_ERRORS`.
PSI_ALPHA = 0.0027
MAX_PSI_BINS = 10
MIN_ROWS_PER_PSI_BIN = 10
# The count of a bin that is empty in one sample only.
EMPTY_BIN_COUNT = 0.5
MAX_PSI_TRAINING_ROWS = 100_000
# A model with more variables stores only the distribution of its score.
MAX_PSI_VARIABLES = 200


class StabilityIndex(NamedTuple):
    """A PSI `value`, and whether it `is_significant`: small samples have a large PSI by chance."""

    value: float
    is_significant: bool


@dataclass(frozen=True, eq=False)
class Histogram:
    """The `counts` of the values between consecutive `edges`, below the first and above the last, then of NaNs."""

    edges: FloatArray
    counts: FloatArray | IntArray

    @classmethod
    def from_edges(cls, edges: FloatArray, values: FloatArray) -> Self:
        """Count `values` in the bins that `edges` separate."""
        bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
        return cls(edges, np.bincount(bins, minlength=len(edges) + 2))

    @classmethod
    def from_quantiles(cls, values: FloatArray) -> Self:
        """Count `values` in bins of about equal size. Each edge lies between two values, so it is no row's value."""
        distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        midpoints = (distinct_values[1:] + distinct_values[:-1]) / 2
        if not len(midpoints):
            return cls.from_edges(midpoints, values)
        bin_count = np.clip(counts.sum() // MIN_ROWS_PER_PSI_BIN, 2, MAX_PSI_BINS)
        targets = counts.sum() * np.arange(1, bin_count) / bin_count
        nearest = np.interp(targets, np.cumsum(counts)[:-1], np.arange(len(midpoints))).round().astype(int)
        return cls.from_edges(midpoints[np.unique(nearest)], values)

    def compute_stability_index(self, values: FloatArray) -> StabilityIndex:
        """Return the PSI of `values` against this histogram, with the χ² test of Yurdakul and Naranjo (2020)."""
        counts = np.array([self.counts, self.from_edges(self.edges, values).counts])
        counts = np.maximum(counts[:, counts.any(axis=0)], EMPTY_BIN_COUNT)
        totals = counts.sum(axis=1)
        training, here = counts / totals[:, None]
        psi = float((here - training) @ np.log(here / training))
        return StabilityIndex(psi, bool(chdtrc(counts.shape[1] - 1, psi / np.sum(1 / totals)) < PSI_ALPHA))

    def to_json(self) -> dict[str, Any]:
        """Return the entry of model.json."""
        return {"edges": self.edges, "counts": self.counts}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Parse `stored`, the output of `to_json`. Raise `ValueError` unless it is a valid histogram."""
        edges = np.array(stored["edges"], np.float64)
        counts = np.array(stored["counts"], np.float64)
        is_finite = np.isfinite(edges).all() and np.isfinite(counts).all()
        if not (is_finite and edges.ndim == 1 and counts.shape == (len(edges) + 2,) and counts.min() >= 0):
            raise ValueError("a histogram's counts do not match its edges")
        return cls(edges, counts)


class TrainingDistributions(NamedTuple):
    """The training histograms of each linear predictor of the `score`, and of the model's `variables` by name."""

    score: list[Histogram]
    variables: dict[str, Histogram]


def summarize_training_distributions(model: Model, design: Design) -> TrainingDistributions:
    """Return the histograms of `model` on the rows of `design`, or on a sample if they are many or partitioned."""
    frame = (design.sample or design).get_training_columns(model.encoding.column_types)
    if len(frame) > MAX_PSI_TRAINING_ROWS:
        frame = frame.sample(MAX_PSI_TRAINING_ROWS, random_state=0)
    level_counts = {term.name: len(term.levels) for term in model.encoding.categorical_terms}
    variables = {}
    for name, values in _read_variable_values(model.encoding, frame).items():
        if name in level_counts:  # a bin for unseen levels, and one for each level
            variables[name] = Histogram.from_edges(np.arange(level_counts[name]) - 0.5, values)
        else:
            variables[name] = Histogram.from_quantiles(values)
    return TrainingDistributions(list(map(Histogram.from_quantiles, _compute_scores(model, frame))), variables)


def _compute_scores(model: Model, frame: pd.DataFrame) -> FloatArray:
    """Return the linear predictors of `model` for `frame`, without intercept or offset, as (predictors, rows)."""
    return np.atleast_2d(model.compute_contribution(model.encoding.variables, frame)).round(10)


def _read_variable_values(encoding: Encoding, frame: pd.DataFrame) -> dict[str, FloatArray]:
    """Return each main effect of `encoding` in `frame`: its raw numbers, its level codes or a word's indicator."""
    terms = [term for term in encoding.terms if not (term.parents or isinstance(term, FixedEffectTerm))]
    if sum(len(term.variables) for term in terms) > MAX_PSI_VARIABLES:
        return {}
    values: dict[str, FloatArray] = {}
    for term in terms:
        if isinstance(term, CategoricalTerm):
            values[term.name] = term.encode_levels(frame[term.name]).astype(float)
        elif isinstance(term, BagOfWordsTerm):
            values |= zip(term.variables, term.encode(frame).toarray().T, strict=True)
        else:
            values |= zip(term.variables, to_dense_columns(frame, term.variables), strict=True)
    return values


def measure_score_stability(
    model: Model, frame: pd.DataFrame, distributions: TrainingDistributions | None
) -> StabilityIndex | None:
    """Return the PSI of the score of `model` in `frame`, or None without `distributions`.

    For a multinomial model, it is the largest PSI of any class's score.
    """
    if distributions is None:
        return None
    return max(map(Histogram.compute_stability_index, distributions.score, _compute_scores(model, frame)), default=None)


def measure_covariate_shift(
    model: Model, frame: pd.DataFrame, distributions: TrainingDistributions | None
) -> pd.DataFrame:
    """Compare the predictors in `frame` with the training means stored in `model`, and with any `distributions`.

    Returns:
        A frame indexed by variable, largest shift first: its encoded `column` with the largest shift, that column's
        mean in `training` and `here`, the standardized mean difference `shift`, the variable's `psi`, and whether
        either shows that it is `shifted`. The mean of a level or a word is its proportion of the rows.
    """
    encoding = model.encoding
    training_statistics = pd.DataFrame(
        {
            "training": model.means,
            "training_std": np.nan if model.stds is None else model.stds,
            "variable": np.repeat(encoding.variables, np.diff(encoding.block_starts)),
        },
        encoding.column_names,
    )
    new_statistics = _summarize_columns(encoding, frame)
    table = training_statistics.join(new_statistics, how="inner").rename_axis("column").reset_index()
    shift = (table["here"] - table["training"]) / table["training_std"].fillna(table["std"])
    standard_error_threshold = MIN_SHIFT_STANDARD_ERRORS / np.sqrt(table["row_count"].astype(float))
    is_shifted = shift.abs() > np.maximum(MIN_STANDARDIZED_SHIFT, standard_error_threshold)
    table = table.assign(shift=shift, shifted=is_shifted).sort_values("shift", key=abs, ascending=False)
    table = table.drop_duplicates("variable").set_index("variable").assign(psi=np.nan)
    histograms = distributions.variables if distributions else {}
    for name, values in _read_variable_values(encoding, frame).items():
        if name in histograms and name in table.index:
            index = histograms[name].compute_stability_index(values)
            table.loc[name, "psi"] = index.value
            table.loc[name, "shifted"] |= index.is_significant and index.value > MIN_LARGE_PSI
    return table[["column", "training", "here", "shift", "psi", "shifted"]]


def _summarize_columns(encoding: Encoding, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the mean (`here`), `std` and `row_count` in `frame` of each raw numeric or sparse column of `encoding`."""
    numeric_names = [name for term in encoding.terms if term.is_dense and not term.parents for name in term.variables]
    numeric = pd.DataFrame(to_dense_columns(frame, numeric_names).T, columns=numeric_names)
    numeric_statistics = pd.DataFrame(
        {"here": numeric.mean(), "std": numeric.std(ddof=0), "row_count": numeric.count()}
    )
    sparse_encoding = Encoding.from_terms(
        term for term in encoding.terms if not (term.is_dense or isinstance(term, FixedEffectTerm))
    )
    sparse_matrix = sparse_encoding.encode_sparse(frame)
    if sparse_matrix is None:
        return numeric_statistics
    mean = sparse_matrix.mean(axis=0)
    std = np.sqrt(np.maximum(sparse_matrix.power(2).mean(axis=0) - mean**2, 0))
    sparse_statistics = pd.DataFrame({"here": mean, "std": std, "row_count": len(frame)}, sparse_encoding.column_names)
    return pd.concat([numeric_statistics, sparse_statistics])
