"""Assignment of rows to cross-validation folds: shuffled, stratified, grouped, or ordered in time."""

from dataclasses import dataclass, replace

import numpy as np

from shortlist.design.row_structure import RowStructure
from shortlist.families import Family
from shortlist.messages.errors import InputError
from shortlist.settings import MAX_FOLDS, Settings
from shortlist.utils.arrays import BoolArray, IntArray

# Independent rows are shuffled in blocks, so a partition can compute its rows' folds without the other rows.
SHUFFLE_BLOCK_ROWS = 65_536
# Cross-validation is not repeated above this many rows, or if both dimensions exceed MAX_REPEATED_DIMENSION.
MAX_REPEATED_ROWS = 10_000
MAX_REPEATED_DIMENSION = 500
# The repeat count for tables of up to each number of cells (rows times columns).
REPEATS_BY_MAX_CELLS = {20_000: 10, 500_000: 5, 2_000_000: 3}
# The cost of Newton steps on blocks of columns, relative to least squares.
NEWTON_COST_FACTOR = 10


@dataclass(frozen=True, eq=False)
class Folds:
    """A partition of the rows into folds, and the train/test splits of those folds.

    Attributes:
        fold_id: The fold of each row.
        train: Shape (splits, folds). Whether each split trains on each fold.
        test: Shape (splits, folds). Whether each split is scored on each fold.
    """

    fold_id: IntArray
    train: BoolArray
    test: BoolArray

    @classmethod
    def from_fold_ids(cls, fold_id: IntArray, fold_count: int | None = None) -> Folds:
        """Build K-fold splits that each hold out one fold. `fold_count` defaults to `fold_id.max() + 1`."""
        test = np.eye(fold_count or int(fold_id.max()) + 1, dtype=bool)
        return cls(fold_id, ~test, test)


def choose_repeat_count(row_count: int, column_count: int, family: Family, settings: Settings) -> int:
    """Return the default number of cross-validation repeats for a `row_count` by `column_count` design.

    Small tables get the most repeats: their selection depends most on the seed, and they are the cheapest to
    refit. With `settings.shapes`, a `family` that needs Newton steps counts as `NEWTON_COST_FACTOR` times as many
    cells.
    """
    if row_count > MAX_REPEATED_ROWS or min(row_count, column_count) > MAX_REPEATED_DIMENSION:
        return 1
    cell_count = row_count * column_count
    if settings.shapes and not family.is_quadratic:
        cell_count *= NEWTON_COST_FACTOR
    for max_cells, repeat_count in REPEATS_BY_MAX_CELLS.items():
        if cell_count <= max_cells:
            return repeat_count
    return 1


def assign_shuffled_folds(start: int, stop: int, row_count: int, fold_count: int, seed: tuple[int, ...]) -> IntArray:
    """Return the random fold, below `fold_count`, of each row from `start` up to but excluding `stop`.

    The table has `row_count` independent rows. For one `seed`, a row's fold does not depend on the range.
    """
    first_block_start = start // SHUFFLE_BLOCK_ROWS * SHUFFLE_BLOCK_ROWS
    blocks = []
    for block_start in range(first_block_start, max(stop, first_block_start + 1), SHUFFLE_BLOCK_ROWS):
        block_rows = np.arange(block_start, min(block_start + SHUFFLE_BLOCK_ROWS, row_count))
        blocks.append(np.random.default_rng([*seed, block_start]).permutation(block_rows % fold_count))
    return np.concatenate(blocks)[start - first_block_start : stop - first_block_start].astype(np.int16)


def assign_folds(structure: RowStructure, fold_count: int, seed: tuple[int, ...]) -> IntArray:
    """Assign each row to one of at most `fold_count` random folds, balanced in size and in `structure.strata`.

    All rows of one of `structure.groups` get the same fold. `seed` determines the assignment.
    """
    if structure.groups is None and structure.strata is None:
        return assign_shuffled_folds(0, structure.row_count, structure.row_count, fold_count, seed)
    group_id = np.arange(structure.row_count) if structure.groups is None else structure.groups
    group_sizes = np.bincount(group_id)
    group_count = len(group_sizes)
    if structure.strata is None:
        mean_stratum = np.zeros(group_count)
    else:
        mean_stratum = np.bincount(group_id, structure.strata) / group_sizes
    # Sort groups by stratum and log2 size, then assign folds round-robin to balance both.
    tie_breaker = np.random.default_rng(seed).random(group_count)
    order = np.lexsort((tie_breaker, np.log2(group_sizes).round(), np.ceil(mean_stratum * 3)))
    fold_by_group = np.empty(group_count, np.int16)
    fold_by_group[order] = np.arange(group_count) % fold_count
    return fold_by_group[group_id]


def make_folds(structure: RowStructure, fold_count: int, seed: tuple[int, ...]) -> Folds:
    """Build the splits that `structure` requires: user-defined folds, expanding time windows, or random folds.

    The last two have at most `fold_count` splits, and only random folds depend on `seed`.

    Raises:
        InputError: If there are over `MAX_FOLDS` user-defined folds, or too few distinct times.
    """
    if structure.folds is not None:
        if structure.folds.max() >= MAX_FOLDS:
            raise InputError(
                f"The fold column has over {MAX_FOLDS:,} distinct values. Use it as `group` instead of `fold_column`.",
                code="too_many_folds",
            )
        return Folds.from_fold_ids(structure.folds)
    if structure.times is not None:
        return _make_expanding_window_folds(structure, fold_count)
    if structure.splits_groups:
        structure = replace(structure, groups=None, strata=structure.groups)
    return Folds.from_fold_ids(assign_folds(structure, fold_count, seed))


def make_repeated_folds(structure: RowStructure, fold_count: int, repeat_count: int, seed: int) -> list[Folds]:
    """Build `repeat_count` independent sets of folds, or a single set if the assignment is deterministic.

    Each set is the result of `make_folds` for `structure` and `fold_count`, seeded by `seed` and the repeat's index.
    """
    unit_count = structure.row_count if structure.groups is None else int(structure.groups.max()) + 1
    if structure.folds is not None or structure.times is not None or fold_count >= unit_count:
        repeat_count = 1
    return [make_folds(structure, fold_count, (seed, repeat)) for repeat in range(repeat_count)]


def _make_expanding_window_folds(structure: RowStructure, fold_count: int) -> Folds:
    """Build up to `fold_count` splits that each test one time block of `structure` and train on all the earlier ones.

    The first half of the time span is never tested, because a smaller training set would favor too large a λ.
    """
    time_block = structure.assign_time_blocks(2 * fold_count)
    last_block = int(time_block.max())
    if last_block < 2:
        raise InputError(
            "Nearly all rows share one or two values of the time column, so there are no later rows to test on. "
            "Choose a `time` column with more distinct values.",
            code="too_few_distinct_times",
        )
    split_count = max(2, (last_block + 1) // 2)
    return Folds(
        fold_id=np.maximum(time_block - (last_block - split_count), 0),
        train=np.tri(split_count, split_count + 1, dtype=bool),
        test=np.eye(split_count, split_count + 1, 1, dtype=bool),
    )
