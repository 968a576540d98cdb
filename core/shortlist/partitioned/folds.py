"""Fold assignment for batches of rows, equal to the in-memory assignment wherever that is feasible."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from shortlist.design.outcome import Outcome
from shortlist.design.response import read_outcome_values
from shortlist.design.row_structure import RowStructure
from shortlist.partitioned.column_stats import PartitionedColumnStats
from shortlist.partitioned.group_folds import GroupFoldAssigner
from shortlist.partitioned.input.cluster import PartialSum
from shortlist.partitioned.input.table import RowBatch
from shortlist.selection.folds import assign_folds, assign_shuffled_folds, choose_repeat_count
from shortlist.settings import Settings
from shortlist.terms import CategoricalTerm
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ignore_progress

# Global stratification sorts all the rows. With more rows than this, each batch is stratified separately.
MAX_GLOBALLY_STRATIFIED_ROWS = 2_000_000


@dataclass(frozen=True, eq=False)
class BatchFoldAssigner:
    """Assigns cross-validation folds to any batch, independently of the other batches.

    Attributes:
        row_count: The number of usable rows in the table.
        n_folds: The number of folds.
        repeats: The number of cross-validation repeats.
        seed: The seed of the shuffles.
        fold_term: The encoder of the user's fold column, if there is one.
        stratified_fold_ids: For each repeat, the fold of every row, if the table is stratified globally.
        group_folds: The assigner of the groups' folds, if the rows are grouped.
    """

    row_count: int
    n_folds: int
    repeats: int
    seed: int
    fold_term: CategoricalTerm | None = None
    stratified_fold_ids: tuple[IntArray, ...] = ()
    group_folds: GroupFoldAssigner | None = None

    @classmethod
    def from_stats(
        cls, stats: PartitionedColumnStats, outcome: Outcome, column_count: int, settings: Settings, group: str | None
    ) -> BatchFoldAssigner:
        """Create the assigner that `settings` specifies for the table of `stats`, with `column_count` encoded columns.

        Global stratification by `outcome`, or keeping the rows of each value of the column `group` together, takes one
        pass over the table.
        """
        row_count = stats.row_count
        seed = settings.seed
        if settings.fold_column is not None:
            levels = tuple(stats.level_counts[settings.fold_column].counts)
            return cls(row_count, len(levels), 1, seed, CategoricalTerm(settings.fold_column, levels))
        group_folds = None if group is None else GroupFoldAssigner.from_table(stats.table, group)
        unit_count = row_count if group_folds is None else len(group_folds.listed_hashes)
        n_folds = min(settings.folds, unit_count)
        repeats = 1
        if n_folds < unit_count:
            repeats = settings.repeats or choose_repeat_count(row_count, column_count, outcome.family, settings)
        if group_folds is not None:
            return cls(row_count, n_folds, repeats, seed, group_folds=group_folds)
        strata = outcome.family.get_strata(read_outcome_values(stats.frame, outcome))
        if strata is None or row_count > MAX_GLOBALLY_STRATIFIED_ROWS:
            return cls(row_count, n_folds, repeats, seed)
        if not stats.has_all_rows:
            (batch_strata,) = stats.table.map_reduce(partial(_read_strata, outcome), [], ignore_progress)
            strata = np.concatenate(batch_strata)
        structure = RowStructure(row_count, strata)
        fold_ids = tuple(assign_folds(structure, n_folds, (seed, repeat)) for repeat in range(repeats))
        return cls(row_count, n_folds, repeats, seed, stratified_fold_ids=fold_ids)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that `get_fold_ids` reads from a batch."""
        return [source.name for source in (self.fold_term, self.group_folds) if source is not None]

    def get_fold_ids(self, batch: RowBatch, strata: IntArray | None, repeat: int) -> IntArray:
        """Return the fold index of each row of `batch` in `repeat`. `strata` is None for an unstratified family."""
        if self.fold_term is not None:
            return self.fold_term.encode_levels(batch.frame[self.fold_term.name])
        if self.group_folds is not None:
            return self.group_folds.get_fold_ids(batch, self.n_folds, (self.seed, repeat))
        batch_size = len(batch.frame)
        start = batch.design_offset
        stop = start + batch_size
        if strata is None:
            return assign_shuffled_folds(start, stop, self.row_count, self.n_folds, (self.seed, repeat))
        if self.stratified_fold_ids:
            return self.stratified_fold_ids[repeat][start:stop]
        # Shuffle the batch, sort it by stratum, and assign folds round-robin.
        permutation = np.random.default_rng((self.seed, repeat, start)).permutation(batch_size)
        order = permutation[np.argsort(strata[permutation].astype(np.int8), kind="stable")]
        fold_ids = np.empty(batch_size, np.int16)
        fold_ids[order] = np.arange(start, stop) % self.n_folds
        return fold_ids


def _read_strata(outcome: Outcome, batch: RowBatch) -> PartialSum:
    """Return the stratum of `outcome` for each row of `batch`, as a partial sum that concatenates."""
    return ([outcome.family.get_strata(read_outcome_values(batch.frame, outcome))],)
