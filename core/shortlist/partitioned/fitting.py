"""Selection on a partitioned table: settings and terms come from an in-memory sample, and the fit from all rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shortlist.design.column_roles import check_column_names
from shortlist.design.design import Design, ExpandedDesign, raise_requires_memory
from shortlist.design.row_structure import RowStructure
from shortlist.detection.column_transforms import transform_table
from shortlist.detection.resolve import prepare_design
from shortlist.messages.notes import DataNote
from shortlist.messages.repairs import DEPENDENCE_REPAIR_KINDS, Repair
from shortlist.partitioned.column_stats import PartitionedColumnStats
from shortlist.partitioned.input.loading import open_partitioned_table
from shortlist.partitioned.newton_solver import PartitionedNewtonSolver
from shortlist.partitioned.row_source import PartitionedRowSource
from shortlist.partitioned.sampling import draw_sample
from shortlist.partitioned.term_extension import UNBOUNDED, extend_terms
from shortlist.selection.cross_validation import CrossValidator, CVRepeat
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.folds import Folds, make_repeated_folds
from shortlist.selection.prepared import PreparedDesign
from shortlist.selection.procedure import build_memory_folds, fit_selection
from shortlist.settings import Settings
from shortlist.solvers.solver import Solver, SufficientStatsSolver
from shortlist.transforms.table import get_transforms
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress


def fit_partitions(data: Any, settings: Settings, scheduler: Any, progress: ProgressCallback) -> FittedSelection:
    """Run the selection that `settings` specifies on `data`, reporting to `progress`.

    `data` is a directory or a Dask DataFrame. `scheduler` is a Dask scheduler's address or a client, or
    None for local threads.

    Raises:
        InputError: If the data are invalid, or `settings` needs all rows in memory.
    """
    _check_settings_supported(settings)
    open_progress = scale_progress(progress, 0, 0.1)
    table = open_partitioned_table(data, settings.reading, scheduler, open_progress, settings.exclude)
    check_column_names(table.columns, settings, table.set_aside)
    table, sample = draw_sample(table, settings, scale_progress(progress, 0.1, 0.25, "Drawing a sample"))
    sample = transform_table(sample, settings)
    table = replace(table, transforms=get_transforms(sample))
    has_all_rows = len(sample.frame) == table.row_count
    stats_progress = scale_progress(progress, 0.25, 0.45, "Computing column statistics")
    stats = PartitionedColumnStats(table, has_all_rows, stats_progress)
    design = prepare_design(sample, settings, stats)

    fit_progress = scale_progress(progress, 0.45, 1)
    if has_all_rows and design.structure.source_label:
        # In-memory folds also respect duplicate rows and time order, and balance the groups' sizes and outcomes.
        return fit_selection(design, settings, fit_progress)
    _check_family_supported(design, stats, settings)
    backend_progress = 0.9 if design.outcome.family.is_quadratic else 0.45
    backend = partial(_build_partitioned_folds, stats)
    return fit_selection(design, settings, fit_progress, backend=backend, backend_progress=backend_progress)


def _check_settings_supported(settings: Settings) -> None:
    """Raise `InputError` if `settings` has an option that needs all rows in memory. No row is read."""
    for value, operation in (
        (settings.duration, "A survival outcome (`duration`)"),
        (settings.strata, "Matched sets (`strata`)"),
        (settings.trials or settings.frequency, "Aggregated data (`trials` or `frequency`)"),
        (settings.time, "Time-ordered cross-validation (`time`)"),
        (settings.fixed_effects, "Absorbing fixed effects (`fixed_effects`)"),
        (settings.holdout, "A holdout column (`holdout`)"),
        (settings.penalty == "preconditioned_lasso", "The preconditioned Lasso"),
        (settings.increasing or settings.decreasing, "A monotone constraint (`increasing` or `decreasing`)"),
        (settings.variable_groups, "A variable group (`variable_groups`)"),
        (settings.words, "Bag-of-words encoding (`words`)"),
        (settings.where or settings.derive, "An expression (`where` or `derive`)"),
        (settings.split or settings.normalize, "A column transform (`split` or `normalize`)"),
    ):
        if value:
            raise_requires_memory(operation)


def _check_family_supported(sample: Design, stats: PartitionedColumnStats, settings: Settings) -> None:
    """Raise `InputError` if the family of `sample`, or `settings.measure`, is not a sum over rows.

    Any measure is allowed if `stats.has_all_rows`, which means that the sample is the whole table.
    """
    family = sample.outcome.family
    if not family.has_diagonal_hessian:
        raise_requires_memory(family.model_name[0].upper() + family.model_name[1:])
    if family.get_measure(settings.measure).name != "deviance" and not stats.has_all_rows:
        raise_requires_memory(f"Choosing λ by the measure '{settings.measure}', and not by the deviance,")


def _build_partitioned_folds(
    stats: PartitionedColumnStats, prepared: PreparedDesign, settings: Settings, progress: ProgressCallback
) -> tuple[PreparedDesign, CrossValidator]:
    """Extend `prepared` from the sample to every partition of the table of `stats`, and set up cross-validation.

    Cross-validation uses sums over the partitions, with the folds and measure in `settings`. The passes
    that compute the sums report to `progress`.
    """
    prepared, outcome_range = extend_terms(prepared, stats, settings)
    if prepared.adjustments.outlier_weights:
        # Partitioned sums cannot down-weight rows. Outlier weights exist only if the sample is the whole table.
        return build_memory_folds(prepared, settings, progress)
    sample = prepared.design
    sums_fraction = 0.95 if sample.outcome.family.is_quadratic else 0.5
    rows = PartitionedRowSource(stats, sample, settings, outcome_range, scale_progress(progress, 0, sums_fraction))
    validator = _build_cross_validator(rows, sample, settings, scale_progress(progress, sums_fraction, 1))
    design = _extend_design(sample, rows, stats)
    if isinstance(design, ExpandedDesign):
        linear_rows = PartitionedRowSource(stats, sample.linear_design, settings, UNBOUNDED, ignore_progress)
        design = replace(design, base_design=_extend_design(sample.linear_design, linear_rows, stats))
    return replace(prepared, design=design), validator


def _build_cross_validator(
    rows: PartitionedRowSource, sample: Design, settings: Settings, progress: ProgressCallback
) -> CrossValidator:
    """Return a cross-validator for `rows` with the measure in `settings`, and a solver for each repeat.

    Least squares uses sufficient statistics. Other families use quadratic expansions, or the in-memory
    solver if `sample` has all the rows, and their setup reports to `progress`.
    """
    stats_by_repeat = rows.sufficient_stats
    solvers: list[Solver]
    if rows.family.is_quadratic:
        solvers = [SufficientStatsSolver(fold_stats, rows.blocks, rows.row_count) for fold_stats in stats_by_repeat]
        if len(sample.row_indices) == rows.row_count:  # with every row in memory, a reference model can be fitted
            repeated_folds = make_repeated_folds(sample.structure, settings.folds, len(solvers), settings.seed)
            for solver, memory_folds in zip(solvers, repeated_folds, strict=False):
                solver.problem = sample.problem
                solver.fold_id = memory_folds.fold_id
    elif len(sample.row_indices) == rows.row_count:
        return CrossValidator.from_problem(sample.problem, sample.structure, settings, progress)
    else:
        repeats = range(len(stats_by_repeat))
        solvers = [PartitionedNewtonSolver(rows, repeat, sample.problem, progress) for repeat in repeats]
    folds = Folds.from_fold_ids(np.empty(0, np.int16), rows.folds.n_folds)
    return CrossValidator([CVRepeat(solver, folds) for solver in solvers], rows.family.get_measure(settings.measure))


def _extend_design(sample: Design, rows: PartitionedRowSource, stats: PartitionedColumnStats) -> Design:
    """Return the design with the encoding of `sample` and all of `rows`, noting what was inferred from the sample.

    `stats` tells whether the sample is the whole table, and which columns have incomplete level counts.
    """
    excluded_columns = dict(sample.excluded_columns)
    for name, levels in stats.level_counts.items():
        if not levels.is_complete and name in excluded_columns:
            reason = excluded_columns[name]
            excluded_columns[name] = replace(reason, text=f"{reason} (judged by the first rows)")
    notes = sample.notes
    if not stats.has_all_rows:
        notes = (*notes, _build_sample_note(sample, rows.row_count))
    repairs = sample.resolution.repairs
    if sample.settings.group is None:
        repairs = tuple(_qualify_dependence_repair(repair, sample.structure) for repair in repairs)
    return replace(
        sample.without_frame(),
        resolution=replace(sample.resolution, repairs=repairs),
        # Only the length is used, and a broadcast array takes no memory.
        row_indices=np.broadcast_to(0, rows.row_count),
        source=rows,
        structure=RowStructure(rows.row_count, source_label=sample.structure.source_label),
        excluded_columns=excluded_columns,
        notes=notes,
        sample=sample,
    )


def _build_sample_note(sample: Design, row_count: int) -> DataNote:
    """Return the note that says what was detected in `sample` instead of in all `row_count` rows."""
    features = "Splines, interactions, missing codes" if isinstance(sample, ExpandedDesign) else "Missing codes"
    return DataNote(
        f"{features} and dependent rows were searched for in a sample of {len(sample.row_indices):,} of the "
        f"{row_count:,} rows. The fit uses all the rows."
    )


def _qualify_dependence_repair(repair: Repair, structure: RowStructure) -> Repair:
    """Return `repair` with a message that partitioned folds ignore `structure`, if it concerns dependent rows."""
    if repair.kind not in DEPENDENCE_REPAIR_KINDS:
        return repair
    message = (
        f"In a sample, the rows are dependent, by {structure.source_label}. The tests use cluster-robust standard "
        "errors on that sample. The folds of a partitioned table cannot respect the dependence, so the "
        "cross-validated error may be too low."
    )
    return replace(repair, message=message)
