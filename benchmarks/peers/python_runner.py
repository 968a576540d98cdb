"""Usage: python python_runner.py CASE_DIRECTORY TASK. speed.py describes the directory's files and the protocol.

Each `prepare_*` function takes a case and returns the call to time. Each imports its own library, because adelie and
scikit-survival run in a separate environment, whose Python may predate `lazy import`.
"""

import csv
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
from scipy import sparse

TimedCall = Callable[[], np.ndarray]
# Takes the mask of held-out rows, fits on the others, and returns the held-out deviance summed at each λ.
FoldScorer = Callable[[np.ndarray], np.ndarray]

CORE_COUNT = 2
# A task is repeated until it has run for this long, or this many times.
MIN_TOTAL_SECONDS = 1.5
MAX_REPEATS = 9
# glmnet clips probabilities to [1e-5, 1 - 1e-5] in the binomial deviance.
MAX_LOG_ODDS = np.log(1e5 - 1)

# Holds the current `FoldScorer`. A closure cannot be pickled, so forked workers inherit it from here.
_inherited_scorer: list[FoldScorer] = []


@dataclass
class BenchmarkCase:
    """The content of a case directory. For Cox, `y` has two columns: time and status."""

    x: Any
    y: np.ndarray
    folds: np.ndarray
    lambdas: np.ndarray
    family: str
    l1_ratio: float

    def standardize_predictors(self) -> Any:
        """Return `x` with unit-variance columns. They are also centred, unless `x` is sparse."""
        if not sparse.issparse(self.x):
            return (self.x - self.x.mean(axis=0)) / self.x.std(axis=0)
        stds = np.sqrt(np.ravel(self.x.power(2).mean(axis=0)) - np.ravel(self.x.mean(axis=0)) ** 2)
        return sparse.csc_matrix(self.x @ sparse.diags(1 / np.maximum(stds, 1e-12)))

    @property
    def outcome_scale(self) -> float:
        """The divisor of `y` and `lambdas` that turns glmnet's objective into that of the other peers."""
        return float(self.y.std()) if self.family == "gaussian" else 1.0


def _bind_select(case: BenchmarkCase) -> Callable[[], Any]:
    """Return a call of `shortlist.select` on `case`, with its folds and λ grid and with no term search."""
    import pandas as pd

    import shortlist
    from shortlist.io.input_adapters import to_table_source

    response = {"y": case.y} if case.y.ndim == 1 else {"time": case.y[:, 0], "y": case.y[:, 1]}
    frame = pd.concat([to_table_source(case.x), pd.DataFrame(response | {"fold": case.folds})], axis=1)
    settings = {
        "duration": "time" if "time" in response else None,
        "family": case.family,
        "penalty": "elastic_net",
        "l1_ratio": case.l1_ratio,
        "lambdas": case.lambdas,
    }
    return lambda: shortlist.select(frame, "y", fold_column="fold", rule="1se", shapes=False, **settings)


def prepare_shortlist(case: BenchmarkCase) -> TimedCall:
    """Return a call that computes Shortlist's CV curve for `case`."""
    run_select = _bind_select(case)
    return lambda: run_select().cv["mean"].to_numpy()


def prepare_converged_shortlist(case: BenchmarkCase) -> TimedCall:
    """Return a call that computes the reference CV curve for `case`: Shortlist's, at a much tighter tolerance."""
    from shortlist.solvers import solver

    tolerance = 1e-5 if sparse.issparse(case.x) else 1e-8
    solver.FULL_FIT_TOLERANCE = tolerance
    solver.FOLD_FIT_TOLERANCE = tolerance
    return prepare_shortlist(case)


def prepare_stability_selection(case: BenchmarkCase) -> TimedCall:
    """Return a call that runs stability selection on `case`, and gives the mean number of variables selected."""
    from shortlist.sensitivity.stability import assess_stability
    from shortlist.utils.progress import ignore_progress

    selection = _bind_select(case)().selection
    return lambda: np.array([assess_stability(selection, ignore_progress).mean_size])


def prepare_sklearn(case: BenchmarkCase) -> TimedCall:
    """Return a call that computes scikit-learn's CV curve for `case`. It standardizes once, not in each fold."""
    from joblib import parallel_config
    from sklearn.linear_model import ElasticNetCV, RidgeCV
    from sklearn.model_selection import PredefinedSplit

    def compute_cv_curve() -> np.ndarray:
        x = case.standardize_predictors()
        y = case.y / case.outcome_scale
        alphas = case.lambdas / case.outcome_scale
        folds = PredefinedSplit(case.folds)
        if case.l1_ratio == 0:
            with parallel_config("threading", n_jobs=CORE_COUNT):
                RidgeCV(alphas * len(y), cv=folds).fit(x, y)
            return np.full(len(alphas), np.nan)  # RidgeCV stores no curve for explicit folds
        model = ElasticNetCV(l1_ratio=case.l1_ratio, alphas=alphas, cv=folds, n_jobs=CORE_COUNT).fit(x, y)
        return np.average(model.mse_path_, axis=1, weights=np.bincount(case.folds)) * case.outcome_scale**2

    return compute_cv_curve


def prepare_leave_one_out_ridge(case: BenchmarkCase) -> TimedCall:
    """Return a call of `RidgeCV` on `case` in its fastest mode: leave-one-out CV from a single decomposition."""
    from sklearn.linear_model import RidgeCV

    alphas = case.lambdas / case.outcome_scale * len(case.y)
    return lambda: np.array([RidgeCV(alphas).fit(case.standardize_predictors(), case.y).alpha_])


def _prepare_cross_validation(case: BenchmarkCase, create_scorer: Callable[[], FoldScorer]) -> TimedCall:
    """Return a call that scores each fold of `case`, also fits on all rows, and gives the mean deviance at each λ.

    Successive calls alternate between a forked worker for each core and a single process, which is faster for a
    short job.
    """
    use_fork_cycle = cycle([True, False])
    holdout_masks = [case.folds == fold for fold in np.unique(case.folds)]
    holdout_masks.append(np.zeros(len(case.folds), bool))

    def compute_cv_curve() -> np.ndarray:
        _inherited_scorer[:] = [create_scorer()]
        if not next(use_fork_cycle):
            return sum(map(_call_inherited_scorer, holdout_masks)) / len(case.y)
        with multiprocessing.get_context("fork").Pool(CORE_COUNT) as pool:
            return sum(pool.map(_call_inherited_scorer, holdout_masks, 1)) / len(case.y)

    return compute_cv_curve


def _call_inherited_scorer(holdout_mask: np.ndarray) -> np.ndarray:
    """Call the current `FoldScorer` on `holdout_mask`."""
    return _inherited_scorer[0](holdout_mask)


def prepare_adelie(case: BenchmarkCase) -> TimedCall:
    """Return a call that computes adelie's CV curve for `case`. For Cox and multinomial, it fits without scoring.

    adelie's own CV accepts neither folds nor a grid, so this copies its method: held-out rows get zero weight.
    """
    import adelie

    def build_glm(y: np.ndarray, weights: np.ndarray) -> Any:
        if case.family == "cox":
            return adelie.glm.cox(np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy(), weights=weights)
        if case.family == "multinomial":
            y = np.eye(int(y.max()) + 1)[y.astype(int)]
        return getattr(adelie.glm, case.family)(y, weights=weights)

    def create_scorer() -> FoldScorer:
        x = case.standardize_predictors()
        y = case.y / case.outcome_scale
        matrix = adelie.matrix.sparse(x) if sparse.issparse(x) else np.asfortranarray(x)
        # adelie divides the multinomial loss by the number of classes, and multiplies the penalty by its square root.
        lambda_scale = (y.max() + 1) ** 1.5 if case.family == "multinomial" else case.outcome_scale
        lambdas = case.lambdas / lambda_scale
        options = {"alpha": case.l1_ratio, "lmda_path": lambdas, "early_exit": False, "progress_bar": False}

        def score_fold(holdout_mask: np.ndarray) -> np.ndarray:
            weights = ~holdout_mask / np.sum(~holdout_mask)
            path = adelie.grpnet(matrix, build_glm(y, weights), **options)
            if case.family in ("cox", "multinomial"):
                return np.full(len(lambdas), np.nan)
            eta = path.betas @ x[holdout_mask].T
            if sparse.issparse(eta):
                eta = eta.toarray()
            eta = eta + path.intercepts[:, None]
            deviances = np.zeros(len(lambdas))
            deviances[: len(eta)] = _compute_deviance(case.family, y[holdout_mask], eta).sum(axis=1)
            return deviances * case.outcome_scale**2

        return score_fold

    return _prepare_cross_validation(case, create_scorer)


def prepare_sksurv(case: BenchmarkCase) -> TimedCall:
    """Return a call that fits scikit-survival's Cox path on each fold of `case`, without scoring."""
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    def create_scorer() -> FoldScorer:
        x = case.standardize_predictors()
        y = Surv.from_arrays(case.y[:, 1] > 0, case.y[:, 0])

        def fit_fold(holdout_mask: np.ndarray) -> np.ndarray:
            CoxnetSurvivalAnalysis(alphas=case.lambdas, l1_ratio=case.l1_ratio).fit(x[~holdout_mask], y[~holdout_mask])
            return np.full(len(case.lambdas), np.nan)

        return fit_fold

    return _prepare_cross_validation(case, create_scorer)


def _compute_deviance(family: str, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Return the unit deviance of `y` at the linear predictor `eta`, for a Gaussian, binomial or Poisson `family`."""
    if family == "gaussian":
        return (y - eta) ** 2
    if family == "binomial":
        return 2 * np.logaddexp(0, np.clip(eta * (1 - 2 * y), -MAX_LOG_ODDS, MAX_LOG_ODDS))
    return 2 * (y * (np.log(np.maximum(y, 1e-12)) - eta) - y + np.exp(eta))


def load_case() -> BenchmarkCase:
    """Read the case in the current directory."""
    with open("metadata.csv") as file:
        metadata = next(csv.DictReader(file))
    shape = (int(metadata["rows"]), int(metadata["columns"]))
    x = np.fromfile("x")
    if int(metadata["sparse"]):
        indices = np.fromfile("indices").astype(np.int32)
        indptr = np.fromfile("indptr").astype(np.int32)
        x = sparse.csc_matrix((x, indices, indptr), shape)
    else:
        x = x.reshape(shape, order="F")
    return BenchmarkCase(
        x=x,
        y=np.fromfile("y").reshape(shape[0], -1, order="F").squeeze(),
        folds=np.fromfile("folds").astype(int),
        lambdas=np.fromfile("lambdas"),
        family=metadata["family"],
        l1_ratio=float(metadata["l1_ratio"]),
    )


TASKS = {
    "shortlist": prepare_shortlist,
    "converged": prepare_converged_shortlist,
    "stability": prepare_stability_selection,
    "sklearn": prepare_sklearn,
    "leave_one_out": prepare_leave_one_out_ridge,
    "adelie": prepare_adelie,
    "sksurv": prepare_sksurv,
}


def main(case_directory: str, task: str) -> None:
    """Warm up on a subset of the case in `case_directory`, time `task`, and write its best time and its output."""
    warnings.simplefilter("ignore")
    os.chdir(case_directory)
    case = load_case()
    prepare_task = TASKS[task]
    warm_up_case = replace(case, x=case.x[:150, :200], y=case.y[:150], folds=case.folds[:150], lambdas=case.lambdas[:5])
    prepare_task(warm_up_case)()

    timed_call = prepare_task(case)
    max_repeats = 1 if task == "converged" else MAX_REPEATS  # only the output of "converged" is used
    print("ready", flush=True)
    times = []
    while sum(times) < MIN_TOTAL_SECONDS and len(times) < max_repeats:
        start = time.perf_counter()
        output = timed_call()
        times.append(time.perf_counter() - start)
    np.append(min(times), output).tofile("result")


if __name__ == "__main__":
    main(*sys.argv[1:])
