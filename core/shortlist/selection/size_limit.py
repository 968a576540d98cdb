"""`max_variables` under `penalty="auto"`: the best subset of that size replaces the path's larger models."""

from dataclasses import replace

import numpy as np

from shortlist.selection.cross_validation import CrossValidator
from shortlist.selection.cv_curve import CVCurve
from shortlist.selection.lambda_rules import choose_lambda_index
from shortlist.settings import Settings
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.solvers.penalties import AUTO
from shortlist.solvers.solver import Solver
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress


def choose_model(curve: CVCurve, solver: Solver, settings: Settings) -> tuple[int, int | None]:
    """Return the λ index that `settings` chooses on the unlimited `curve`, and the size of any best subset to fit.

    The size is None unless `settings.max_variables` binds under the automatic penalty, with the rows of `solver`
    in memory.
    """
    max_variables = settings.max_variables
    if (
        max_variables is not None
        and settings.at_lambda is None
        and settings.penalty == AUTO.name
        and solver.problem is not None
    ):
        blocks = curve.blocks
        is_required = blocks.include_parents(blocks.forced)
        is_required[[member for members in blocks.groups for member in members[1:]]] = False
        forced_count = np.delete(is_required, blocks.interactions[:, 0]).sum()
        lambda_index = choose_lambda_index(curve, solver, settings.replace(max_variables=None))
        if forced_count - curve.fixed_effect_count < max_variables < curve.model_sizes[lambda_index]:
            return lambda_index, max_variables
    return choose_lambda_index(curve, solver, settings), None


def limit_curve(
    curve: CVCurve, cross_validation: CrossValidator, subset_size: int, progress: ProgressCallback = ignore_progress
) -> CVCurve:
    """Return `curve` with the best subset of `subset_size` variables from the first λ that selects more.

    Each fold of `cross_validation` repeats the search on its own training rows, so the scores allow for it.
    Those searches report to `progress`.
    """
    start = int(np.argmax(curve.model_sizes > subset_size))
    replaced_count = len(curve.lambdas) - start
    reference = curve.penalty.reference
    solver_size = subset_size + curve.fixed_effect_count
    repeat_count = len(curve.repeats)
    repeats = []
    unconverged_count = 0
    for index, ((solver, folds), scores) in enumerate(zip(cross_validation.repeats, curve.repeats, strict=True)):
        repeat_progress = scale_progress(progress, index / repeat_count, (index + 1) / repeat_count)
        fits = fit_best_subsets(solver, folds.train, solver_size, reference, repeat_progress)
        values = scores.values.copy()
        values[:, start:] = [solver.score_path(*split, curve.measure) for split in zip(fits, folds.test, strict=True)]
        repeats.append(replace(scores, values=values))
        unconverged_count += sum(not fit.converged[0] for fit in fits)

    solver = cross_validation.solver
    (fit,) = fit_best_subsets(solver, solver.all_folds[None], solver_size, reference)
    path = curve.path.take_lambdas(slice(start)).concatenate(fit.take_lambdas(np.zeros(replaced_count, np.int64)))
    return replace(
        curve,
        repeats=tuple(repeats),
        path=path,
        unconverged_count=curve.unconverged_count + unconverged_count + int(not fit.converged[0]),
        subset_size=subset_size,
        base_curve=curve,
    )
