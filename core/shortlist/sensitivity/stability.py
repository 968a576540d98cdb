"""Complementary-pairs stability selection (Shah and Samworth, 2013): selection frequencies over half-samples."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from shortlist.design.design import Design
from shortlist.design.row_structure import RowStructure
from shortlist.inference.verdicts import count_candidates
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.folds import assign_folds
from shortlist.sensitivity.resampling import map_resamples
from shortlist.sensitivity.reselection import FixedLambdaSelector
from shortlist.solvers.problem import RegularizationPath
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback
from shortlist.utils.threads import split_range

# The values of the `verdict` column.
SOLID = "solid"
FRAGILE = "fragile"
INTERCHANGEABLE = "interchangeable"
WANDERING = "wandering"
FORCED = "forced in"

DEFAULT_SUBSAMPLE_PAIRS = 50
# A non-quadratic fit reads every row, so above this many cells it uses fewer pairs of half-samples.
REDUCED_PAIRS_CELL_THRESHOLD = 1_000_000
REDUCED_SUBSAMPLE_PAIRS = 20
SUBSAMPLE_BATCH_SIZE = 25
SUBSAMPLE_FOLD_COUNT = 60
TIME_BLOCK_COUNT = 20
MIN_SOLID_FREQUENCY = 0.75
MIN_NOTABLE_FREQUENCY = 0.5
# The minimum absolute correlation of a proxy with a variable below MIN_SOLID_FREQUENCY, and with any other variable.
MIN_PROXY_CORRELATION = 0.7
MIN_SOLID_PROXY_CORRELATION = 0.9
MIN_PROXY_FREQUENCY = 0.2
# A variable and its proxy must each be selected without the other in this fraction of the half-samples.
MIN_REPLACEMENT_FREQUENCY = 0.1
MAX_COMPARED_VARIABLES = 1500
MAX_EFFECT_CELLS = 10_000_000
MIN_TIMES_PER_BLOCK = 4
# The probability that independent candidates are judged to be correlated, which withholds the error bound.
INDEPENDENCE_TEST_ALPHA = 0.01
STABILITY_STATUS_TEXT = "Running stability selection"


@dataclass(frozen=True, eq=False)
class StabilityResult:
    """The output of `assess_stability`.

    Attributes:
        table: By candidate variable: its selection `frequency`, its `verdict`, whether it is `selected` on all rows,
            its proxies (`stand_ins`), and the `joint_frequency` with which it or a proxy is selected.
        subsample_count: The number of half-samples; 0 for a penalty that is not sparse.
        mean_size: The mean number of variables selected in a half-sample.
        false_picks: The upper bound on the expected number of false positives among the solid variables; infinite
            where the bound's assumptions fail.
    """

    table: pd.DataFrame
    subsample_count: int
    mean_size: float
    false_picks: float

    @property
    def frequent_unselected(self) -> pd.DataFrame:
        """The rows of `table` that are not selected but have a frequency of at least `MIN_NOTABLE_FREQUENCY`."""
        return self.table[~self.table["selected"] & (self.table["frequency"] >= MIN_NOTABLE_FREQUENCY)]

    @property
    def notable_variables(self) -> pd.DataFrame:
        """The rows of `table` that are selected, interchangeable or in `frequent_unselected`."""
        table = self.table
        is_frequent = table["frequency"] >= MIN_NOTABLE_FREQUENCY
        return table[table["selected"] | is_frequent | (table["verdict"] == INTERCHANGEABLE)]


def assess_stability(selection: FittedSelection, progress: ProgressCallback) -> StabilityResult:
    """Repeat `selection` at its λ on complementary half-samples, and classify each variable by its frequency.

    The fits report to `progress`.
    """
    design = selection.design
    blocks = selection.curve.blocks
    table = pd.DataFrame(index=pd.Index(design.variables, name="variable"))
    is_selected = np.isin(np.arange(len(blocks)), selection.active_variables)
    if not selection.curve.penalty.is_sparse:
        table = table.assign(frequency=1.0, verdict="", selected=is_selected, stand_ins=None, joint_frequency=np.nan)
        return StabilityResult(table.iloc[:0], subsample_count=0, mean_size=0.0, false_picks=0.0)

    cell_count = len(design.row_indices) * blocks.starts[-1]
    is_expensive = not selection.family.is_quadratic and cell_count > REDUCED_PAIRS_CELL_THRESHOLD
    pair_count = REDUCED_SUBSAMPLE_PAIRS if is_expensive else DEFAULT_SUBSAMPLE_PAIRS
    paths = _fit_half_samples(selection, pair_count, progress)
    supports = _build_support_matrix(selection, paths)

    frequency = np.where(blocks.forced, 1.0, supports.mean(axis=0))
    verdict = np.select([blocks.forced, frequency >= MIN_SOLID_FREQUENCY], [FORCED, SOLID], FRAGILE).astype(object)
    proxy_names: list[tuple[str, ...]] = [()] * len(blocks)
    joint_frequency = np.full(len(blocks), np.nan)
    for variable, proxies in _find_proxies(design, paths, supports, is_selected).items():
        verdict[variable] = INTERCHANGEABLE
        proxy_names[variable] = tuple(design.variables[proxy] for proxy in proxies)
        joint_frequency[variable] = supports[:, [variable, *proxies]].any(axis=1).mean()
    stable_variables = np.flatnonzero(np.isin(verdict, [SOLID, INTERCHANGEABLE]))
    verdict[stable_variables[_detect_drift(design, paths, stable_variables)]] = WANDERING
    table = table.assign(
        frequency=frequency,
        verdict=verdict,
        selected=is_selected,
        stand_ins=proxy_names,
        joint_frequency=joint_frequency,
    )

    mean_size = np.delete(supports, blocks.interactions[:, 0], axis=1).sum() / len(supports)
    false_positive_bound = compute_false_positive_bound(mean_size, count_candidates(design), pair_count)
    if np.isfinite(false_positive_bound) and _has_correlated_candidate(design, paths, np.flatnonzero(verdict == SOLID)):
        false_positive_bound = np.inf
    order = np.lexsort((-frequency, ~is_selected))
    order = order[~np.isin(order, design.fixed_effect_variables)]
    return StabilityResult(table.iloc[order], len(paths), mean_size, false_positive_bound)


def compute_false_positive_bound(mean_size: float, candidate_count: int, pair_count: int) -> float:
    """Return Shah and Samworth's bound, for unimodal selection frequencies, on the expected false solid variables.

    Each half of `pair_count` pairs selects `mean_size` of `candidate_count` variables on average. The bound is infinite
    if that fraction is too large for their theorem.
    """
    selected_fraction = mean_size / candidate_count
    if 0.5 + min(selected_fraction**2, 1 / (2 * pair_count) + 0.75 * selected_fraction**2) >= MIN_SOLID_FREQUENCY:
        return np.inf
    return mean_size * selected_fraction / (2 * (2 * MIN_SOLID_FREQUENCY - 1 - 1 / (2 * pair_count)))


def _has_correlated_candidate(design: Design, paths: list[RegularizationPath], variables: IntArray) -> bool:
    """Return whether the mean effect over `paths` of any of `variables` correlates with another variable of `design`.

    The error bound assumes that no noise variable is selected more often than the average one. A correlate of a true
    predictor is, so the bound says nothing about a variable that may be such a correlate.
    """
    blocks = design.blocks
    interactions = blocks.interactions[:, 0]
    variables = np.setdiff1d(variables, interactions)
    if not len(variables):
        return False
    effects, rows = _compute_mean_effects(design, paths, variables)
    matrix = design.problem.matrix
    if len(rows) < matrix.row_count:
        matrix = matrix.take_rows(rows)
    (mean,), (inverse_scale,) = matrix.compute_standardization(np.full((1, len(rows)), 1 / len(rows)))
    df = len(rows) - 2
    critical_t = stdtrit(df, INDEPENDENCE_TEST_ALPHA / (2 * len(variables) * matrix.column_count))
    critical_correlation = np.sqrt(critical_t**2 / (critical_t**2 + df))
    for variable, effect in zip(variables, effects - effects.mean(axis=1, keepdims=True), strict=True):
        covariances = matrix.dot_centered_columns(mean, effect) * inverse_scale / len(rows)
        covariances[blocks.get_columns(np.append(interactions, variable))] = 0
        if np.abs(covariances).max() > critical_correlation * effect.std():
            return True
    return False


def draw_complementary_halves(
    structure: RowStructure, seed: int, pair_count: int = DEFAULT_SUBSAMPLE_PAIRS
) -> tuple[IntArray, BoolArray]:
    """Draw `pair_count` pairs of disjoint half-samples that keep the groups or time blocks of `structure` intact.

    `seed` determines the random folds and their division into halves.

    Returns:
        The fold of each row, and a mask of shape (2 * pair_count, folds) in which rows 2i and 2i + 1 form a
        pair.
    """
    if structure.times is None:
        fold_id = assign_folds(structure, SUBSAMPLE_FOLD_COUNT, (seed, 7, 0))
    else:
        fold_id = structure.assign_time_blocks(TIME_BLOCK_COUNT)
    fold_count = int(fold_id.max()) + 1
    rng = np.random.default_rng((seed, 7, 1))
    fold_order = np.tile(np.arange(fold_count), (pair_count, 1))
    if structure.strata is None or structure.times is not None:
        fold_order = rng.permuted(fold_order, axis=1)
    # Adjacent stratified folds have similar class counts, so assigning one to each half preserves the proportions.
    adjacent_folds = rng.permuted(fold_order[:, : fold_count // 2 * 2].reshape(pair_count, -1, 2), axis=2)
    folds_by_half = adjacent_folds.transpose(0, 2, 1).reshape(2 * pair_count, -1)
    masks = np.zeros((2 * pair_count, fold_count), bool)
    np.put_along_axis(masks, folds_by_half, True, axis=1)
    return fold_id, masks


def _fit_half_samples(
    selection: FittedSelection, pair_count: int, progress: ProgressCallback
) -> list[RegularizationPath]:
    """Return the fit at the λ of `selection` on each half of `pair_count` pairs, reporting to `progress`."""
    fold_id, masks = draw_complementary_halves(selection.design.structure, selection.settings.seed, pair_count)
    selector = FixedLambdaSelector.from_fit(
        replace(selection, lambda_index=_center_lambda_index(selection)), fold_id, progress
    )
    batches = [masks[batch] for batch in split_range(len(masks), SUBSAMPLE_BATCH_SIZE)]
    paths_by_batch = map_resamples(selector.fit_subsets, batches, progress, STABILITY_STATUS_TEXT)
    return [path for paths in paths_by_batch for path in paths]


def _center_lambda_index(selection: FittedSelection) -> int:
    """Return the index of the λ at which to repeat `selection`: its own, unless the penalty is relaxed.

    A relaxed fit is nearly the same at every λ that gives its list, so the rule for λ stops where the weakest variable
    has just entered, and half of all subsamples would lose that variable. The middle of the range represents the list.
    """
    curve = selection.curve
    first = last = selection.lambda_index
    if curve.penalty.kind.relaxation is None or curve.subset_size is not None:
        return first
    while last + 1 < len(curve.lambdas) and np.array_equal(
        curve.get_selected_indices(last + 1), selection.active_variables
    ):
        last += 1
    return (first + last) // 2


def _build_support_matrix(selection: FittedSelection, paths: list[RegularizationPath]) -> BoolArray:
    """Return whether each of `paths` selects each variable of `selection`, with shape (paths, variables).

    Forced variables are False.
    """
    blocks = selection.curve.blocks
    supports = np.zeros((len(paths), len(blocks)), bool)
    for support, path in zip(supports, paths, strict=True):
        support[blocks.column_to_variable[path.columns[path.column_norms[0] > 0]]] = True
    if selection.curve.penalty.kind.relaxation is None:
        supports = blocks.include_parents(supports | blocks.forced)
    else:
        supports = blocks.include_interactions(supports | blocks.forced)
    return supports & ~blocks.forced


def _detect_drift(design: Design, paths: list[RegularizationPath], variables: IntArray) -> BoolArray:
    """Return whether each of `variables` is a drifting time series, judged by its mean effect over `paths`.

    Such a series has the same spurious correlation with a drifting outcome in every half-sample. All are
    False if `design` has no times.
    """
    if design.structure.times is None or not len(variables):
        return np.zeros(len(variables), bool)
    effects, rows = _compute_mean_effects(design, paths, variables)
    return design.structure.flag_drifting_series(effects, rows, MIN_TIMES_PER_BLOCK)


def _find_proxies(
    design: Design, paths: list[RegularizationPath], supports: BoolArray, is_selected: BoolArray
) -> dict[int, IntArray]:
    """Map each interchangeable variable of `design` to its proxies, ordered by how often they replace it.

    A variable is interchangeable if it or a proxy is selected in at least `MIN_SOLID_FREQUENCY` of the
    half-samples.

    Args:
        paths: The half-sample fits. A proxy's mean effect in them must correlate with the variable's.
        supports: Whether each half-sample selects each variable, with shape (half-samples, variables).
        is_selected: The mask of the full fit's variables, which have priority for the
            `MAX_COMPARED_VARIABLES` that are compared.
    """
    frequency = supports.mean(axis=0)
    frequency[design.blocks.interactions[:, 0]] = 0  # an interaction is not a column of the table, so it is no proxy
    ranked_variables = np.argsort(-(frequency + is_selected), kind="stable")[:MAX_COMPARED_VARIABLES]
    variables = np.sort(ranked_variables[frequency[ranked_variables] >= MIN_PROXY_FREQUENCY])
    if len(variables) < 2:
        return {}
    with np.errstate(invalid="ignore", divide="ignore"):
        effects, _ = _compute_mean_effects(design, paths, variables)
        correlations = np.abs(np.corrcoef(effects))
    supports = supports[:, variables]

    proxies_by_variable: dict[int, IntArray] = {}
    for index, variable in enumerate(variables.tolist()):
        is_solid = frequency[variable] >= MIN_SOLID_FREQUENCY
        min_correlation = MIN_SOLID_PROXY_CORRELATION if is_solid else MIN_PROXY_CORRELATION
        correlated = np.flatnonzero(correlations[index] >= min_correlation)
        has_variable = supports[:, [index]]
        proxy_only_frequency = (supports[:, correlated] & ~has_variable).mean(axis=0)
        variable_only_frequency = (has_variable & ~supports[:, correlated]).mean(axis=0)
        is_proxy = np.minimum(proxy_only_frequency, variable_only_frequency) >= MIN_REPLACEMENT_FREQUENCY
        proxies = correlated[is_proxy][np.argsort(-proxy_only_frequency[is_proxy], kind="stable")]
        if len(proxies) and supports[:, [index, *proxies]].any(axis=1).mean() >= MIN_SOLID_FREQUENCY:
            proxies_by_variable[variable] = variables[proxies]
    return proxies_by_variable


def _compute_mean_effects(
    design: Design, paths: list[RegularizationPath], variables: IntArray
) -> tuple[FloatArray, IntArray]:
    """Represent each of the sorted `variables` by one centered series, on a regular sample of the rows of `design`.

    The series of a variable with several columns is proportional to its fitted effect, averaged over
    `paths`.

    Returns:
        The series, with shape (variables, sampled rows), and the indices of the sampled rows.
    """
    blocks = design.problem.blocks
    row_count = len(design.row_indices)
    total_slopes = reduce(add, (path.expand_slopes(blocks.starts[-1]) for path in paths))
    slopes = blocks.select_strongest_class_slopes(total_slopes)
    columns = blocks.get_columns(variables)
    column_variables = blocks.column_to_variable[columns]
    loadings = np.where(blocks.widths[column_variables] > 1, slopes[columns], 1.0)
    coordinates = (np.searchsorted(variables, column_variables), np.arange(len(columns)))
    loading_matrix = sparse.csr_array((loadings, coordinates)).toarray()
    rows = np.arange(0, row_count, 1 + row_count * len(variables) // MAX_EFFECT_CELLS)
    return design.problem.matrix.combine_columns(columns, design.scaling[0][columns], loading_matrix, rows), rows
