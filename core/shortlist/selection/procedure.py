"""The selection procedure. `select`, nested cross-validation and every other caller run it as `fit_selection`."""

from collections.abc import Callable
from dataclasses import replace

from shortlist.design.basis_expansion import expand_blocks, expand_matrix
from shortlist.design.design import Design
from shortlist.design.unsupported import check_supported_combinations
from shortlist.design.variable_groups import apply_variable_groups
from shortlist.selection.automatic_penalty import SignalKind, assess_signal
from shortlist.selection.constraints import check_constraint_requests, constrain_slopes, constrain_terms
from shortlist.selection.cross_validation import CrossValidator
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.preconditioned_tuning import tune_preconditioned_lasso
from shortlist.selection.prepared import (
    Adjustments,
    PreparedDesign,
    index_outlier_weights,
    list_winsorized_values,
    winsorize_problem_outcome,
)
from shortlist.selection.rank_check import check_column_count, check_unique_solution
from shortlist.selection.size_limit import choose_model, limit_curve
from shortlist.selection.term_search.search import check_term_requests, search_terms
from shortlist.settings import Settings
from shortlist.solvers.penalties import AUTO, PENALTY_CHOICES
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

# Sets up the folds. It may replace the prepared design by one that covers more rows, as partitioned tables do.
type FoldBackend = Callable[[PreparedDesign, Settings, ProgressCallback], tuple[PreparedDesign, CrossValidator]]

TERM_SEARCH_PROGRESS = 0.25
FOLD_SETUP_PROGRESS = 0.1
SUBSET_SEARCH_PROGRESS = 0.3


def build_memory_folds(
    prepared: PreparedDesign, settings: Settings, progress: ProgressCallback
) -> tuple[PreparedDesign, CrossValidator]:
    """Set up the cross-validation of `settings` on the in-memory rows of `prepared`, reporting to `progress`.

    This is the default `FoldBackend`.
    """
    problem = prepared.weighted_design.problem
    return prepared, CrossValidator.from_problem(problem, prepared.design.structure, settings, progress)


def fit_selection(
    design: Design,
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
    *,
    training_rows: IntArray | None = None,
    backend: FoldBackend = build_memory_folds,
    backend_progress: float = FOLD_SETUP_PROGRESS,
) -> FittedSelection:
    """Run the whole selection procedure on the linear `design`, reporting to `progress`.

    Args:
        training_rows: Indices of the usable rows to fit on; by default all. No other row's outcome is read.
        backend: Sets up the cross-validation folds.
        backend_progress: The fraction of the time after the term search that `backend` is expected to take.

    Raises:
        InputError: If `settings` requests a term that a column cannot take, or OLS has no unique solution.
    """
    training = design if training_rows is None else _take_training_rows(design, training_rows)
    search_end = TERM_SEARCH_PROGRESS if settings.needs_term_search else 0.0
    setup_end = search_end + backend_progress * (1 - search_end)

    # A training subset may lack a rare level, so only the whole table is required to have full rank.
    requires_full_rank = training_rows is None and not PENALTY_CHOICES[settings.penalty].is_tuned
    if requires_full_rank:  # before the term search, which is slow on a wide table and only adds columns
        check_column_count(design.blocks, design.source.row_count)

    check_constraint_requests(design, settings)
    if not settings.needs_term_search:
        prepared = PreparedDesign(training.absorb_fixed_effects())
    else:
        check_term_requests(design, settings)
        # An extreme value is usually ordinary for its unit, whose variation winsorization would erase.
        search_settings = settings.replace(winsorize=False) if design.absorbed_effects else settings
        # 1. Winsorize the outcome.
        problem = winsorize_problem_outcome(training.problem, search_settings)
        # 2. Search for winsorization limits, splines, interactions, suppressors and outlying rows.
        search_progress = scale_progress(progress, 0, search_end)
        terms = search_terms(
            problem, design.encoding, training.structure, search_settings, search_progress, training.absorbed_effects
        )
        # 3. Expand the columns in those terms, in a monotone basis where they are constrained.
        terms = terms._replace(encoding=constrain_terms(terms.encoding, settings))
        problem = replace(
            problem,
            matrix=expand_matrix(problem.matrix, design.encoding, terms.encoding),
            blocks=expand_blocks(design.problem, design.encoding, terms.encoding, settings, terms.suppressor_factors),
        )
        adjustments = Adjustments(
            winsorized_values=list_winsorized_values(training, terms.encoding, problem.y),
            suppressor_factors=terms.suppressor_factors,
            outlier_weights=index_outlier_weights(training, terms.row_factors),
        )
        prepared = PreparedDesign(training.with_terms(terms.encoding, problem), adjustments, terms.row_factors)

    # 4. Apply any monotone constraints and variable groups, and assign the folds.
    prepared = constrain_slopes(prepared, settings)
    prepared = replace(prepared, design=apply_variable_groups(prepared.design))
    prepared, cross_validation = backend(prepared, settings, scale_progress(progress, search_end, setup_end))
    if requires_full_rank:
        check_unique_solution(cross_validation.solver, prepared.design.variables)
    # 5. Cross-validate the penalty's path, and choose λ.
    return tune_penalty(prepared, cross_validation, settings, scale_progress(progress, setup_end, 1))


def tune_penalty(
    prepared: PreparedDesign, cross_validation: CrossValidator, settings: Settings, progress: ProgressCallback
) -> FittedSelection:
    """Cross-validate `settings.penalty` on the folds of `cross_validation`, and choose the model within any limit.

    `prepared` is the design that the folds were set up for. Both steps report to `progress`.
    """
    check_supported_combinations(settings, prepared.design.outcome.family.name)
    kind = PENALTY_CHOICES[settings.penalty]
    curve_end = 1 - SUBSET_SEARCH_PROGRESS if kind is AUTO and settings.max_variables else 1.0
    subset_progress = scale_progress(progress, curve_end, 1)
    progress = scale_progress(progress, 0, curve_end)
    signal = None
    if kind is AUTO or kind.is_preconditioned:
        signal_progress = scale_progress(progress, 0, 0, "Assessing the signal")
        signal = assess_signal(prepared, cross_validation.solver, kind.is_preconditioned, signal_progress)
    if signal is None:
        curve = cross_validation.tune_penalty(settings, progress)
    elif signal.reference is None:
        curve = cross_validation.tune_penalty(settings.replace(penalty="relaxed_lasso"), progress)
    else:
        curve = tune_preconditioned_lasso(prepared, cross_validation, signal, settings, progress)
    index_by_variable = prepared.design.encoding.index_by_variable
    curve = replace(
        curve,
        suppressors=tuple(index_by_variable[name] for name in prepared.adjustments.suppressor_factors),
        fixed_effect_count=len(prepared.design.fixed_effect_variables),
        absorbed_df=prepared.design.source.absorbed_df,
    )
    if signal is not None and signal.kind is SignalKind.UNDETECTED:
        curve = replace(curve, projection_index=0)
    lambda_index, subset_size = choose_model(curve, cross_validation.solver, settings)
    if subset_size is not None:
        curve = limit_curve(curve, cross_validation, subset_size, subset_progress)
    return FittedSelection(prepared, settings, cross_validation, curve, lambda_index, signal)


def _take_training_rows(design: Design, training_rows: IntArray) -> Design:
    """Restrict `design` to `training_rows`. Use random folds if under three user-defined folds remain."""
    training = design.take_rows(training_rows)
    folds = training.structure.folds
    if folds is not None and folds.max() < 2:
        return replace(training, structure=replace(training.structure, folds=None))
    return training
