"""Second-order Taylor expansions of each fold's deviance, which replace the rows for a non-quadratic loss.

A *model* is a coefficient vector over the intercept and the columns of a `CrossProductLayout`, without the outcome. An
*expansion point* is a model at which a pass has computed the deviance and the gradient. The Hessian costs far more, so
it is computed at only a few points. The error of an expansion at a model is about the model's distance from its point
times its distance from the point of the Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shortlist.design.row_chunk import MAX_DENSIFIED_COLUMNS, FitColumns, RowChunk
from shortlist.solvers.problem import Problem
from shortlist.solvers.sufficient_statistics import CrossProductLayout, SufficientStats, build_sparse_columns
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix
from shortlist.utils.progress import ProgressCallback

MAX_HESSIANS_PER_PASS = 6
MAX_GRADIENT_BYTES = 50_000_000
MAX_HESSIAN_BYTES = 200_000_000
# The curvature of a level with a smaller fraction of the rows depends mostly on its own coefficient. So it is computed
# at every point, and a Hessian is corrected if its log ratio to that value exceeds the maximum.
RARE_LEVEL_FRACTION = 0.02
MAX_LOG_CURVATURE_RATIO = 0.1
# The models move after each pass, so a pass aims at an error this many times smaller than their tolerance.
TOLERANCE_SAFETY_FACTOR = 5
# Within this distance, a Hessian is accurate to a few percent.
MAX_HESSIAN_DISTANCE = 0.12
# Stands for an infinite offset in each coefficient, before there is any expansion point.
INITIAL_OFFSET = 1e6
# A tile of this many rows by this many models fits in the CPU cache.
TILE_ROWS = 2500
TILE_MODELS = 16

# The deviances, gradients, curvatures and Hessians of `compute_expansion_sums`.
type ExpansionSums = tuple[FloatArray, FloatArray, FloatArray, FloatArray]


def compute_expansion_sums(
    problem: Problem,
    layout: CrossProductLayout,
    fold_ids: IntArray,
    n_folds: int,
    points: FloatArray,
    hessian_count: int,
    rare_columns: IntArray,
) -> ExpansionSums:
    """Expand the loss of each fold of `problem` at each of `points`, which has shape (points, parameters).

    The parameters are the intercept and the columns of `layout`. `fold_ids` holds each row's fold index,
    which is less than `n_folds`.

    Returns:
        The deviances, with shape (points, folds). The log-likelihood gradients, with shape (points, folds,
        parameters). The total curvature and that of each of `rare_columns`, with shape (points, folds,
        1 + rare columns). The negative Hessians at the first `hessian_count` points, with shape (hessians,
        folds, parameters, parameters).
    """
    family = problem.family
    column_count = layout.size - 2
    parameter_count = column_count + 1
    dense_count = len(problem.matrix.dense)
    centers = np.append(layout.shift, np.zeros(len(layout.columns_with_missing)))
    densified_count = column_count if column_count - dense_count <= MAX_DENSIFIED_COLUMNS else dense_count
    columns = FitColumns(np.arange(column_count), centers, np.ones(column_count), densified_count)
    fold_order = np.argsort(fold_ids, kind="stable")
    sparse_columns = build_sparse_columns(problem, layout)
    rows = RowChunk.from_problem(problem, columns, fold_order, fold_order, None, sparse_columns)
    rare_indicators = sparse_columns[:, rare_columns - dense_count - 1][fold_order]

    deviances = np.zeros((len(points), n_folds))
    gradients = np.zeros((len(points), n_folds, parameter_count))
    level_curvatures = np.zeros((len(points), n_folds, 1 + len(rare_columns)))
    hessians = np.zeros((hessian_count, n_folds, parameter_count, parameter_count))
    fold_bounds = np.searchsorted(fold_ids[fold_order], np.arange(n_folds + 1))
    for fold, (fold_start, fold_stop) in enumerate(pairwise(fold_bounds)):
        for tile_start in range(fold_start, fold_stop, TILE_ROWS):
            tile = slice(tile_start, min(tile_start + TILE_ROWS, fold_stop))
            x = ModelMatrix(
                np.ascontiguousarray(rows.dense[:, tile]), None if rows.sparse is None else rows.sparse[tile]
            )
            y = rows.y[tile]
            weights = rows.weights[tile]
            rare_weights = (rare_indicators[tile].T * weights).tocsr() if len(rare_columns) else None
            for first_point in range(0, len(points), TILE_MODELS):
                point_slice = slice(first_point, first_point + TILE_MODELS)
                eta = x.combine_columns(points[point_slice]) + rows.offset[tile]
                scores, curvatures = family.compute_derivatives(y, eta)
                deviances[point_slice, fold] += family.compute_mean_deviance(y, eta, weights) * weights.sum()
                gradients[point_slice, fold] += x.dot_columns(scores * weights)
                if rare_weights is not None:
                    rare_curvatures = (rare_weights @ curvatures.T).T
                    level_curvatures[point_slice, fold] += np.column_stack([curvatures @ weights, rare_curvatures])
                for point, curvature in zip(range(first_point, hessian_count), curvatures, strict=False):
                    hessians[point, fold] += x.compute_gram(curvature * weights)
    return deviances, gradients, level_curvatures, hessians


@dataclass(frozen=True, eq=False)
class ModelMetric:
    """The distance between two models: the root mean square of the difference between their linear predictors.

    Attributes:
        gram_root: A matrix `root` such that `root @ root.T` is the mean cross-product matrix of the columns.
        rare_columns: The parameter indices of the levels with under `RARE_LEVEL_FRACTION` of the rows.
        rare_fractions: The fraction of the rows in each rare level.
        rare_centroids: The mean row of each rare level, minus the mean row of the table.
    """

    gram_root: FloatArray
    rare_columns: IntArray
    rare_fractions: FloatArray
    rare_centroids: FloatArray

    @classmethod
    def from_stats(cls, stats: SufficientStats, dense_count: int) -> ModelMetric:
        """Build the metric from `stats`, whose first `dense_count` predictor columns are not level indicators."""
        without_outcome = np.delete(np.arange(stats.layout.size), 1)
        all_folds = np.ones(len(stats.cross_products), bool)
        gram = stats.average_folds(all_folds)[np.ix_(without_outcome, without_outcome)]
        scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        eigenvalues, eigenvectors = np.linalg.eigh(gram / scale / scale[:, None])
        level_columns = np.arange(1 + dense_count, 1 + len(stats.layout.shift))
        rare_columns = level_columns[gram[0, level_columns] < RARE_LEVEL_FRACTION]
        rare_fractions = gram[0, rare_columns]
        return cls(
            gram_root=scale[:, None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)),
            rare_columns=rare_columns,
            rare_fractions=rare_fractions,
            rare_centroids=gram[rare_columns] / rare_fractions[:, None] - gram[0],
        )

    def compute_norms(self, offsets: FloatArray) -> FloatArray:
        """Return the length of each row of `offsets`, which are differences between models."""
        return np.linalg.norm(offsets @ self.gram_root, axis=-1)

    def estimate_errors(self, models: FloatArray, point_offsets: FloatArray, hessian_offsets: FloatArray) -> FloatArray:
        """Estimate the expansion error of each of `models`, which has shape (models, parameters).

        `point_offsets` and `hessian_offsets` hold each model's offsets from its expansion point and from its
        Hessian's point. Rare levels are bounded separately, since their rows can move far while the overall
        distance is small.
        """
        level_changes = point_offsets @ self.rare_centroids.T
        # The coefficient of a level with no events decreases without bound, and matters less the lower it is.
        level_weights = self.rare_fractions * np.exp(np.minimum(models @ self.rare_centroids.T, 0))
        curvature_errors = np.minimum(MAX_LOG_CURVATURE_RATIO + np.abs(level_changes) / 2, 1)
        level_errors = np.sqrt(np.vecdot((level_changes * curvature_errors) ** 2, level_weights)) / 4
        point_distances = self.compute_norms(point_offsets)
        overall_errors = point_distances * (self.compute_norms(hessian_offsets) + point_distances / 2)
        return np.maximum(overall_errors, level_errors) / 2

    def damp_steps(self, steps: FloatArray) -> FloatArray:
        """Shorten each long Newton step in `steps` to about the logarithm of its length (Sun and Tran-Dinh, 2019).

        Curvature can change by a factor of e for each unit of the linear predictor, so a long step is unreliable.
        """
        level_changes = steps @ self.rare_centroids.T
        steps = steps.copy()
        steps[:, self.rare_columns] -= level_changes * (1 - _compute_damping_factors(np.abs(level_changes)))
        return steps * _compute_damping_factors(2 * self.compute_norms(steps))[..., None]


def _compute_damping_factors(lengths: FloatArray) -> FloatArray:
    """Return `(1 + log(length)) / length` for each of `lengths` above 1, and 1 for the others."""
    lengths = np.maximum(lengths, 1)
    return (1 + np.log(lengths)) / lengths


class _NearestAnchors(NamedTuple):
    """For each model, its offset and distance from the nearest anchor: an expansion point, or a Hessian's point."""

    offsets: FloatArray
    distances: FloatArray

    def add_anchor(self, index: int, models: FloatArray, coordinates: FloatArray) -> BoolArray:
        """Make row `index` of `models` an anchor, and return a mask of the models whose nearest anchor it is.

        Their `offsets` and `distances` are updated in place. Euclidean distances between the rows of
        `coordinates` are the distances between `models`.
        """
        new_distances = np.linalg.norm(coordinates - coordinates[index], axis=1)
        is_nearer = new_distances < self.distances
        self.offsets[is_nearer] = models[is_nearer] - models[index]
        self.distances[is_nearer] = new_distances[is_nearer]
        return is_nearer


class QuadraticExpansions:
    """The expansions at all points evaluated so far.

    Args:
        metric: The distance between models.
        n_folds: The number of folds.
        run_pass: Called as `run_pass(points, hessian_count, rare_columns, progress)`. It returns the sum of
            `compute_expansion_sums` over the table.

    Attributes:
        points: The expansion points. The first is the null model.
        deviances, gradients, level_curvatures: The results of `compute_expansion_sums` for `points`.
        hessians: The negative Hessians, each with shape (folds, parameters, parameters).
        hessian_points: The index in `points` of each Hessian.
    """

    def __init__(self, metric: ModelMetric, n_folds: int, run_pass: Callable[..., ExpansionSums]) -> None:
        parameter_count = len(metric.gram_root)
        self.metric = metric
        self.points = np.empty((0, parameter_count))
        self.deviances = np.empty((0, n_folds))
        self.gradients = np.empty((0, n_folds, parameter_count))
        self.level_curvatures = np.empty((0, n_folds, 1 + len(metric.rare_columns)))
        self.hessians: list[FloatArray] = []
        self.hessian_points = np.empty(0, np.int64)
        self._run_pass = run_pass
        gradient_bytes = 8 * n_folds * parameter_count
        self._max_points_per_pass = MAX_GRADIENT_BYTES // gradient_bytes
        affordable_hessians = MAX_HESSIAN_BYTES // (gradient_bytes * parameter_count)
        self._max_hessians_per_pass = int(np.clip(affordable_hessians, 2, MAX_HESSIANS_PER_PASS))

    def find_nearest(self, models: FloatArray) -> tuple[IntArray, IntArray]:
        """Return the index of the nearest point, and that of the nearest Hessian, for each of `models`."""
        # Squared distances, without the term that is constant for each model.
        distances = self._squared_norms - 2 * models @ self.metric.gram_root @ self._coordinates.T
        return distances.argmin(axis=1), distances[:, self.hessian_points].argmin(axis=1)

    def _compute_offsets(
        self, models: FloatArray, point_indices: IntArray, hessian_indices: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the offsets of `models` from the points at `point_indices` and from those of `hessian_indices`."""
        return models - self.points[point_indices], models - self.points[self.hessian_points[hessian_indices]]

    def estimate_errors(self, models: FloatArray, point_indices: IntArray, hessian_indices: IntArray) -> FloatArray:
        """Estimate the error of each of `models` under the expansion given by `point_indices` and `hessian_indices`."""
        return self.metric.estimate_errors(models, *self._compute_offsets(models, point_indices, hessian_indices))

    def compute_log_curvature_ratios(
        self, hessian: FloatArray, point_index: int, fold_weights: FloatArray
    ) -> FloatArray:
        """Return the log ratio of each rare level's curvature at `point_index` to its curvature in `hessian`.

        Both are relative to the total curvature. The folds at the point are combined with `fold_weights`.
        """
        rare_columns = self.metric.rare_columns
        point_curvatures = fold_weights @ self.level_curvatures[point_index]
        exact = point_curvatures[1:]
        implied = hessian[0, rare_columns] / hessian[0, 0] * point_curvatures[0]
        return np.log(np.divide(exact, implied, out=np.ones(len(rare_columns)), where=(implied > 0) & (exact > 0)))

    def build_corrected_hessian(self, point_index: int, hessian_index: int, fold_weights: FloatArray) -> FloatArray:
        """Combine the folds of Hessian `hessian_index` with `fold_weights`, and correct it for point `point_index`.

        The correction rescales the mean linear predictor of each rare level, which changes only that level's curvature.
        """
        hessian = np.tensordot(fold_weights, self.hessians[hessian_index], 1)
        log_ratios = self.compute_log_curvature_ratios(hessian, point_index, fold_weights)
        is_stale = np.abs(log_ratios) > MAX_LOG_CURVATURE_RATIO / 2
        if is_stale.any():
            stale_columns = self.metric.rare_columns[is_stale]
            factors = np.expm1(log_ratios[is_stale] / 2) / hessian[0, stale_columns]
            rescaling = hessian[stale_columns] * factors[:, None]
            hessian += hessian[:, stale_columns] @ rescaling
            hessian += rescaling.T @ hessian[stale_columns]
        return hessian

    def approximate_deviances(self, models: FloatArray, fold_mask: BoolArray) -> FloatArray:
        """Approximate the total deviance of each of `models` on the folds in `fold_mask`, by its nearest expansion."""
        point_indices, hessian_indices = self.find_nearest(models)
        offsets = models - self.points[point_indices]
        linear_terms = np.vecdot(fold_mask @ self.gradients[point_indices], offsets)
        deviances = self.deviances[point_indices] @ fold_mask - 2 * linear_terms
        for hessian_index in np.unique(hessian_indices):
            uses_hessian = hessian_indices == hessian_index
            hessian = np.tensordot(fold_mask, self.hessians[hessian_index], 1)
            deviances[uses_hessian] += np.vecdot(offsets[uses_hessian] @ hessian, offsets[uses_hessian])
        return deviances

    def refine_near_models(self, models: FloatArray, tolerances: FloatArray, progress: ProgressCallback) -> None:
        """Run one pass at enough of `models` to bring each one's error within its item of `tolerances`.

        Hessians are placed by farthest-point selection. Further points are placed greedily, with priority for
        earlier `models`. The first call places a Hessian at `models[0]`. The pass reports to `progress`.
        """
        metric = self.metric
        is_first_pass = not len(self.points)
        if is_first_pass:
            point_offsets, hessian_offsets = np.full((2, *models.shape), INITIAL_OFFSET)
        else:
            point_indices, hessian_indices = self.find_nearest(models)
            origins = self.points[point_indices]
            models = origins + metric.damp_steps(models - origins)
            point_offsets, hessian_offsets = self._compute_offsets(models, point_indices, hessian_indices)
        coordinates = models @ metric.gram_root
        nearest_points = _NearestAnchors(point_offsets, metric.compute_norms(point_offsets))
        nearest_hessians = _NearestAnchors(hessian_offsets, metric.compute_norms(hessian_offsets))

        chosen_indices: list[int] = []
        while len(chosen_indices) < self._max_hessians_per_pass:
            if chosen_indices and not nearest_hessians.distances.max() > MAX_HESSIAN_DISTANCE:
                break
            index = 0 if is_first_pass and not chosen_indices else int(nearest_hessians.distances.argmax())
            chosen_indices.append(index)
            nearest_hessians.add_anchor(index, models, coordinates)
            nearest_points.add_anchor(index, models, coordinates)
        hessian_count = len(chosen_indices)

        def compute_error_ratios(subset: BoolArray | slice) -> FloatArray:
            errors = metric.estimate_errors(models[subset], point_offsets[subset], hessian_offsets[subset])
            return TOLERANCE_SAFETY_FACTOR * errors / tolerances[subset]

        error_ratios = compute_error_ratios(slice(None))
        while len(chosen_indices) < self._max_points_per_pass and error_ratios.max() > 1:
            index = int(np.argmax(error_ratios > 1))
            chosen_indices.append(index)
            is_updated = nearest_points.add_anchor(index, models, coordinates)
            error_ratios[is_updated] = compute_error_ratios(is_updated)
            error_ratios[index] = 0
        new_points = models[chosen_indices]
        self._append_points(new_points, self._run_pass(new_points, hessian_count, metric.rare_columns, progress))

    def _append_points(self, points: FloatArray, sums: ExpansionSums) -> None:
        """Store the new `points` with their `sums`."""
        deviances, gradients, level_curvatures, hessians = sums
        self.hessian_points = np.append(self.hessian_points, len(self.points) + np.arange(len(hessians)))
        self.hessians = [*self.hessians, *hessians]
        self.points = np.vstack([self.points, points])
        self.deviances = np.vstack([self.deviances, deviances])
        self.gradients = np.vstack([self.gradients, gradients])
        self.level_curvatures = np.vstack([self.level_curvatures, level_curvatures])
        self._coordinates = self.points @ self.metric.gram_root
        self._squared_norms = np.vecdot(self._coordinates, self._coordinates)
