"""Penalties as priors: the posterior mode, computed from densities on a grid, compared with the solver's fit."""

from typing import NamedTuple

import numpy as np

from shortlist.learn.simulation import build_exact_sample, fit_penalized_regression
from shortlist.utils.arrays import FloatArray

ROW_COUNT = 25
NOISE_SD = 2.0
COEFFICIENT_GRID = np.arange(-40_000, 40_001) / 10_000
PRIOR_NAMES = {"ridge": "Gaussian", "lasso": "Laplace"}


class BayesianFit(NamedTuple):
    """Densities of one coefficient on `COEFFICIENT_GRID`, with the equivalent λ and the penalized estimate at it."""

    prior: FloatArray
    likelihood: FloatArray
    posterior: FloatArray
    lambda_: float
    penalized_estimate: float

    @property
    def posterior_mode(self) -> float:
        """The grid point with the highest posterior density."""
        return float(COEFFICIENT_GRID[np.argmax(self.posterior)])

    @property
    def posterior_mean(self) -> float:
        """The mean of the grid, weighted by the posterior density."""
        return float(np.average(COEFFICIENT_GRID, weights=self.posterior))


def compute_posterior(penalty_name: str, ols_estimate: float, prior_sd: float) -> BayesianFit:
    """Compute the posterior of one standardized variable's coefficient, with the noise variance known.

    Args:
        penalty_name: "ridge" for a Gaussian prior, or "lasso" for a Laplace prior.
        ols_estimate: The OLS slope of the simulated sample.
        prior_sd: The standard deviation of the zero-mean prior.
    """
    x_matrix, y = build_exact_sample(np.array([ols_estimate]), np.eye(1), ROW_COUNT, NOISE_SD)
    x = x_matrix[:, 0]
    beta = COEFFICIENT_GRID
    log_likelihood = -(y @ y - 2 * beta * (x @ y) + beta**2 * (x @ x)) / (2 * NOISE_SD**2)
    if penalty_name == "ridge":
        log_prior = -(beta**2) / (2 * prior_sd**2)
        lambda_ = y.std() * NOISE_SD**2 / (ROW_COUNT * prior_sd**2)
    else:
        laplace_scale = prior_sd / np.sqrt(2)
        log_prior = -np.abs(beta) / laplace_scale
        lambda_ = NOISE_SD**2 / (ROW_COUNT * laplace_scale)
    penalized_fit = fit_penalized_regression(x_matrix, y, penalty_name, np.array([lambda_]))
    return BayesianFit(
        prior=_normalize_density(log_prior),
        likelihood=_normalize_density(log_likelihood),
        posterior=_normalize_density(log_prior + log_likelihood),
        lambda_=float(lambda_),
        penalized_estimate=float(penalized_fit.slopes[0, 0]),
    )


def _normalize_density(log_density: FloatArray) -> FloatArray:
    """Exponentiate the unnormalized `log_density`, and scale it to integrate to 1 over `COEFFICIENT_GRID`."""
    density = np.exp(log_density - log_density.max())
    return density / np.trapezoid(density, COEFFICIENT_GRID)
