"""The pilot fit: the linear working model from which the term search starts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from shortlist.design.absorption import Absorber
from shortlist.design.encoding import Encoding
from shortlist.design.fixed_effects import FixedEffects, absorb_problem
from shortlist.design.row_structure import RowStructure
from shortlist.selection.cross_validation import CrossValidator
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.selection.term_search.within_model import WithinWorkingModel
from shortlist.settings import Settings
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback

# Enough effective rows to detect any term whose gain is large enough to keep.
SEARCH_SAMPLE_ROWS = 8000
MAX_SEARCH_CELLS = 10_000_000
# If random rows would leave fewer in a level of a fixed effect, whole levels are sampled.
MIN_SAMPLED_ROWS_PER_LEVEL = 20
# Multiples of the largest λ, ten per decade. Only the first WIDE_GRID_POINTS are used with more columns than rows.
PILOT_GRID = np.logspace(0, -2.3, 24)
WIDE_GRID_POINTS = 16
PILOT_TOLERANCE = 1e-3  # as a fraction of λ; the pilot only selects variables, which are then refitted
THREE_FOLD_ROW_THRESHOLD = 1000
MAX_PILOT_COLUMNS = 150
MIN_ROWS_PER_COLUMN = 3
# A categorical variable with more columns enters the working model as one column: its fitted effect in the pilot.
MAX_CATEGORY_COLUMNS = 30


def count_informative_rows(problem: Problem) -> int:
    """Return the effective rows of `problem` for judging a whole model: with several slopes per column, their sum."""
    return problem.family.count_effective_rows(problem.y) * problem.family.slopes_per_column


def sample_search_rows(problem: Problem, seed: int, absorbed_effects: FixedEffects | None = None) -> IntArray:
    """Return the sorted indices of the rows of `problem` to search on: all, or a random sample of a large table.

    The sample has `SEARCH_SAMPLE_ROWS` rows, or more where events are rare, up to `MAX_SEARCH_CELLS`. It is drawn
    with `seed`, without regard to groups or times, but in whole levels of the largest of any `absorbed_effects`.
    """
    row_count = len(problem.y)
    required_rows = SEARCH_SAMPLE_ROWS * row_count // max(count_informative_rows(problem), 1)
    max_rows = max(SEARCH_SAMPLE_ROWS, MAX_SEARCH_CELLS // max(len(problem.matrix.dense), 50))
    sample_size = min(required_rows, max_rows)
    if row_count <= sample_size:
        return np.arange(row_count)
    rng = np.random.default_rng((seed, 13))
    if absorbed_effects is None or max(absorbed_effects.level_counts) * MIN_SAMPLED_ROWS_PER_LEVEL <= sample_size:
        return np.sort(rng.choice(row_count, sample_size, replace=False))
    codes = absorbed_effects.codes[np.argmax(absorbed_effects.level_counts)]
    return np.sort(np.argsort(rng.permutation(codes.max() + 1)[codes], kind="stable")[:sample_size])


def fit_pilot(
    problem: Problem,
    linear_encoding: Encoding,
    structure: RowStructure,
    settings: Settings,
    required_variables: Iterable[str],
    progress: ProgressCallback,
    absorber: Absorber | None = None,
) -> WorkingModel:
    """Fit an unpenalized working model on the variables that the relaxed Lasso selects, plus `required_variables`.

    `problem` has the columns of `linear_encoding`. The weakest variables are dropped if there are too many
    columns. The Lasso is cross-validated with the seed in `settings`, reporting to `progress`. `structure`
    determines its folds, and the clusters of the model's robust tests. Both fits apply any `absorber`.
    """
    blocks = problem.blocks
    lasso_problem = absorb_problem(problem, absorber)[0] if absorber else problem
    lasso_fit = _fit_relaxed_lasso(lasso_problem, structure, settings, progress)
    slopes = blocks.select_strongest_class_slopes(lasso_fit.expand_slopes(blocks.starts[-1]))
    if structure.times is None:
        clusters = structure.groups
    else:
        clusters = structure.assign_time_blocks(int(structure.row_count**0.6))
    model = WithinWorkingModel(problem, clusters, absorber) if absorber else WorkingModel(problem, clusters)

    def build_variable_columns(variable: int) -> FloatArray:
        if blocks.widths[variable] <= MAX_CATEGORY_COLUMNS:
            return model.build_linear_columns(variable)
        columns = np.arange(blocks.starts[variable], blocks.starts[variable + 1])
        means = model.scaling[0][columns]
        # A required variable that the Lasso did not select is encoded by its level frequencies.
        level_effects = slopes[columns] if slopes[columns].any() else means
        return problem.matrix.combine_columns(columns, means, level_effects[None], np.arange(structure.row_count))

    variables, norms = lasso_fit.compute_variable_norms(blocks)
    ranked_variables = variables[np.argsort(-norms[0] / np.maximum(blocks.penalty_factors[variables], 1e-9))]
    column_counts = np.where(blocks.widths > MAX_CATEGORY_COLUMNS, 1, blocks.df)[ranked_variables]
    max_columns = min(MAX_PILOT_COLUMNS, problem.family.count_effective_rows(problem.y) // MIN_ROWS_PER_COLUMN)
    selected_indices = ranked_variables[np.cumsum(column_counts) <= max_columns].tolist()
    required_indices = [linear_encoding.index_by_variable[name] for name in required_variables]
    for variable in dict.fromkeys(selected_indices + required_indices):
        model.add_term(linear_encoding.variables[variable], build_variable_columns(variable))
    model.fit()
    return model


def _fit_relaxed_lasso(
    problem: Problem, structure: RowStructure, settings: Settings, progress: ProgressCallback
) -> RegularizationPath:
    """Return the relaxed Lasso fit of `problem` at the λ of `PILOT_GRID` with the lowest cross-validated deviance.

    The folds follow `structure` and the seed in `settings`. The fits report to `progress`.
    """
    fold_count = 3 if structure.row_count > THREE_FOLD_ROW_THRESHOLD else 5
    pilot_settings = settings.replace(repeats=1, folds=fold_count, measure="deviance")
    validator = replace(CrossValidator.from_problem(problem, structure, pilot_settings), tolerance=PILOT_TOLERANCE)
    penalty = Penalty.from_name("relaxed_lasso")
    lambda_max = validator.solver.compute_lambda_max(penalty) or 1.0
    grid = PILOT_GRID[:WIDE_GRID_POINTS] if problem.matrix.column_count > structure.row_count else PILOT_GRID
    curve = validator.find_minimum(penalty, lambda_max * grid, progress)
    return curve.path.take_lambdas(slice(curve.best_index, curve.best_index + 1))
