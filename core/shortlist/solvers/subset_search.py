"""Local search for the best subset of variables under a least-squares objective that is given by its moments."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shortlist.solvers.problem import VariableBlocks
from shortlist.solvers.sign_constraints import project_onto_signs
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# A swap must raise the score by this fraction, so that round-off cannot make the search cycle.
MIN_RELATIVE_IMPROVEMENT = 1e-9
MAX_SWAP_PASSES = 20
# Each step of backward elimination removes this fraction of the surplus variables, and at least one.
ELIMINATION_FRACTION = 0.25


class SubsetSearch:
    """Maximizes the explained variance of a subset of `blocks`, less the `costs` of its variables.

    A subset is a list of optional variables. Its model also has the required variables, and each interaction whose
    parents it has. Sign constraints are applied only to the variable being added, so the score is then approximate.
    """

    def __init__(
        self,
        blocks: VariableBlocks,
        gram: FloatArray,
        covariances: FloatArray,
        costs: FloatArray,
        is_required: BoolArray,
    ) -> None:
        """Store the objective.

        Args:
            blocks: The partition of the columns into variables, with their interactions.
            gram: The columns' covariance matrix, with an L2 term that makes it positive definite.
            covariances: The columns' covariances with the target, as (targets, columns).
            costs: By variable, the amount that it subtracts from the score.
            is_required: By variable, whether every model has it.
        """
        self.blocks = blocks
        self.gram = gram
        self.covariances = covariances.T
        self.costs = costs
        self.is_required = is_required
        self.is_optional = ~is_required
        self.is_optional[blocks.interactions[:, 0]] = False
        self._width_groups = list(_group_by_width(blocks))
        self._constrained_variables = np.unique(blocks.column_to_variable[blocks.column_signs != 0]).tolist()
        self._addition_scores: dict[frozenset[int], FloatArray] = {}

    def build_mask(self, subset: list[int]) -> BoolArray:
        """Return which variables are in the model of `subset`."""
        mask = self.is_required.copy()
        mask[subset] = True
        return self.blocks.include_interactions(mask)

    def list_starts(self, size: int) -> list[list[int]]:
        """Return starts of at most `size` variables for `select_forward`: no variable, and each interaction's parents.

        Parents that have no effect alone would never be added one at a time.
        """
        starts = [parents[self.is_optional[parents]].tolist() for parents in self.blocks.interactions[:, 1:]]
        return [[], *(start for start in starts if 1 < len(start) <= size)]

    def select_forward(self, start: list[int], size: int) -> list[int]:
        """Return the subset of `size` variables that forward selection finds from the subset `start`."""
        subset = list(start)
        while len(subset) < min(size, int(self.is_optional.sum())):
            subset.append(int(np.argmax(self._score_additions(subset))))
        return subset

    def eliminate_backward(self, size: int) -> list[int]:
        """Return the subset of `size` variables that backward elimination leaves, without regard to interactions.

        Unlike forward selection, it finds variables that are useful only together.
        """
        subset = np.flatnonzero(self.is_optional)
        while len(subset) > size:
            variables = np.union1d(subset, np.flatnonzero(self.is_required))
            columns = self.blocks.get_columns(variables)
            inverse = np.linalg.inv(self.gram[np.ix_(columns, columns)])
            width_groups = list(_group_by_width(self.blocks.take_variables(variables)))
            losses = _compute_block_forms(inverse, inverse @ self.covariances[columns], width_groups)
            net_losses = losses[np.searchsorted(variables, subset)] - self.costs[subset]
            removed_count = max(1, int(ELIMINATION_FRACTION * (len(subset) - size)))
            subset = subset[np.argsort(net_losses, kind="stable")[removed_count:]]
        return subset.tolist()

    def improve_by_swaps(self, subset: list[int]) -> list[int]:
        """Return `subset` after replacing one variable at a time, until no replacement raises the score."""
        subset = list(subset)
        for _ in range(MAX_SWAP_PASSES):
            previous_subset = list(subset)
            for index, variable in enumerate(previous_subset):
                scores = self._score_additions(subset[:index] + subset[index + 1 :])
                if scores.max() - scores[variable] > MIN_RELATIVE_IMPROVEMENT * abs(scores[variable]):
                    subset[index] = int(np.argmax(scores))
            if subset == previous_subset:
                break
        return subset

    def list_best_swaps(self, subset: list[int], count: int) -> list[list[int]]:
        """Return up to `count` of the best-scoring subsets that differ from `subset` in one variable."""
        remainders = [subset[:index] + subset[index + 1 :] for index in range(len(subset))]
        scores = np.reshape([self._score_additions(remainder) for remainder in remainders], (-1, len(self.blocks)))
        scores[:, subset] = -np.inf
        best_cells = np.argsort(-scores, axis=None, kind="stable")[: min(count, np.isfinite(scores).sum())]
        return [[*remainders[cell // len(self.blocks)], cell % len(self.blocks)] for cell in best_cells.tolist()]

    def _score_additions(self, subset: list[int]) -> FloatArray:
        """Return, by variable, the score of `subset` with that variable added; -inf if it cannot be added."""
        key = frozenset(subset)
        if key in self._addition_scores:
            return self._addition_scores[key]
        mask = self.build_mask(subset)
        columns = np.flatnonzero(mask[self.blocks.column_to_variable])
        cross_products = self.gram[columns]
        projection = np.linalg.solve(cross_products[:, columns], cross_products)
        residual_gram = self.gram - cross_products.T @ projection
        residual_gram[columns, columns] += 1  # keeps the blocks of the model's own variables invertible
        residual_covariances = self.covariances - projection.T @ self.covariances[columns]
        gains = _compute_block_forms(residual_gram, residual_covariances, self._width_groups) - self.costs
        for variable in self._constrained_variables:
            block = slice(*self.blocks.starts[variable : variable + 2])
            solve = partial(np.linalg.solve, residual_gram[block, block])
            block_covariances = residual_covariances[block, 0]
            slopes = project_onto_signs(solve(block_covariances), self.blocks.column_signs[block], solve)
            gains[variable] = slopes @ block_covariances - self.costs[variable]

        parents = self.blocks.interactions[:, 1:]
        for variable in np.unique(parents[mask[parents[:, ::-1]] & ~mask[parents]]).tolist():
            is_added = self.build_mask([*subset, variable]) & ~mask
            added = np.flatnonzero(is_added[self.blocks.column_to_variable])
            explained = _compute_explained_variance(residual_gram, residual_covariances, added)
            gains[variable] = explained - self.costs[is_added].sum()

        score = _compute_explained_variance(self.gram, self.covariances, columns) - self.costs[mask].sum()
        self._addition_scores[key] = np.where(self.is_optional & ~mask, score + gains, -np.inf)
        return self._addition_scores[key]


def _group_by_width(blocks: VariableBlocks) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield, for each width in `blocks`, the variables that have it and their columns as (variables, width)."""
    for width in np.unique(blocks.widths):
        variables = np.flatnonzero(blocks.widths == width)
        yield variables, blocks.starts[variables, None] + np.arange(width)


def _compute_block_forms(
    matrix: FloatArray, vectors: FloatArray, width_groups: list[tuple[IntArray, IntArray]]
) -> FloatArray:
    """Return trace(V' M⁻¹ V) by variable, where M is its diagonal block of `matrix` and V its rows of `vectors`.

    `width_groups` lists the variables and their columns, as `_group_by_width` yields them.
    """
    forms = np.empty(sum(len(variables) for variables, _ in width_groups))
    for variables, columns in width_groups:
        matrices = matrix[columns[:, :, None], columns[:, None, :]]
        values = vectors[columns]
        solutions = values / matrices if columns.shape[1] == 1 else np.linalg.solve(matrices, values)
        forms[variables] = np.sum(values * solutions, axis=(1, 2))
    return forms


def _compute_explained_variance(gram: FloatArray, covariances: FloatArray, columns: IntArray) -> float:
    """Return the variance that `columns` explain, given `gram` and the (columns, targets) array `covariances`."""
    values = covariances[columns]
    return float(np.vdot(values, np.linalg.solve(gram[np.ix_(columns, columns)], values)))
