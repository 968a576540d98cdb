"""Simulated tables with known coefficients, for calibration.py.

Throughout, `n` is the number of rows, `p` the number of numeric predictors, `beta` the coefficients of the first
predictors, and `eta` the linear predictor. Each `draw_*` function returns an outcome for each element of `eta`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from real_tables import DECOY_PREFIX, MAX_DECOYS, list_table_specs, load_real_table
from scipy.signal import lfilter
from scipy.special import expit

type OutcomeSampler = Callable[[Generator, np.ndarray], np.ndarray]

TEXTBOOK_BETA = (3, -2, 1.5, 1, -1)
MODERATE_BETA = (1, -0.8, 0.6)
SMALL_BETA = (0.5, -0.4, 0.3)
LOGNORMAL_STD = 2.16  # of exp(Z), for standard normal Z
MAX_REAL_TABLE_ROWS = 1000
NONLINEAR_EFFECTS = (lambda z: z**2, lambda z: np.exp(z) / 1.3, lambda z: 2 * np.maximum(z - 0.3, 0))


@dataclass(frozen=True)
class SimulatedTable:
    """A table and its data-generating truth.

    Attributes:
        coefficients: Of each variable that has an effect; NaN if the effect is not a single known coefficient.
        settings: The keywords to pass to `shortlist.select`.
        is_support_known: If false, `coefficients` lists every variable that might have an effect.
    """

    frame: pd.DataFrame
    coefficients: dict[str, float]
    settings: dict[str, Any] = field(default_factory=dict)
    target: str = "y"
    is_support_known: bool = True

    def assign_columns(self, **columns: Any) -> SimulatedTable:
        """Return a copy with `columns` added to the frame, or replaced in it."""
        return replace(self, frame=self.frame.assign(**columns))

    def mask_coefficients(self) -> SimulatedTable:
        """Return a copy with the same true variables but NaN coefficients, so that coverage ignores them."""
        return replace(self, coefficients=dict.fromkeys(self.coefficients, np.nan))


def generate_ar1(rng: Generator, shape: tuple[int, ...], rho: float, axis: int) -> np.ndarray:
    """Return standard normal values with lag-one correlation `rho` along `axis`, or a random walk if `rho` is 1."""
    innovations = np.moveaxis(rng.standard_normal(shape), axis, 0)
    innovations[1:] *= np.sqrt(1 - rho**2) if rho < 1 else 0.2
    return np.moveaxis(lfilter([1], [1, -rho], innovations, axis=0), 0, axis)


def draw_gaussian(rng: Generator, eta: np.ndarray) -> np.ndarray:
    """Return `eta` plus standard normal errors."""
    return eta + rng.standard_normal(len(eta))


def draw_skewed_outcome(rng: Generator, eta: np.ndarray) -> np.ndarray:
    """Return `eta` plus lognormal errors, standardized to mean 0 and variance 1."""
    return eta + (rng.lognormal(size=len(eta)) - np.exp(0.5)) / LOGNORMAL_STD


def draw_binary(rng: Generator, eta: np.ndarray, intercept: float = 0.0) -> np.ndarray:
    """Return Bernoulli outcomes with log odds `eta + intercept`."""
    return (rng.random(len(eta)) < expit(eta + intercept)).astype(float)


def draw_poisson(rng: Generator, eta: np.ndarray) -> np.ndarray:
    """Return Poisson counts with mean exp(0.5 + `eta`)."""
    return rng.poisson(np.exp(0.5 + eta))


def draw_overdispersed_counts(rng: Generator, eta: np.ndarray) -> np.ndarray:
    """Return negative binomial counts with mean exp(1 + `eta`) and shape 1."""
    return rng.poisson(np.exp(1 + eta) * rng.gamma(1, 1, len(eta)))


def draw_gamma(rng: Generator, eta: np.ndarray) -> np.ndarray:
    """Return Gamma outcomes with mean exp(`eta`) and shape 1.5."""
    return rng.gamma(1.5, np.exp(eta) / 1.5)


def draw_tweedie(rng: Generator, eta: np.ndarray) -> np.ndarray:
    """Return Tweedie outcomes with mean exp(`eta`) and power 1.5: sums of a Poisson number of exponentials."""
    sqrt_mean = np.exp(eta / 2)
    return rng.gamma(rng.poisson(0.7 * sqrt_mean), sqrt_mean / 0.7)


# The families that `shortlist.select` does not detect from the outcome's values.
FAMILY_BY_SAMPLER = {
    draw_poisson: "poisson",
    draw_overdispersed_counts: "poisson",
    draw_gamma: "gamma",
    draw_tweedie: "tweedie",
}


def build_table(
    rng: Generator,
    x: np.ndarray,
    beta: tuple[float, ...],
    draw_outcome: OutcomeSampler = draw_gaussian,
    offset: float | np.ndarray = 0,
    **settings: Any,
) -> SimulatedTable:
    """Return the columns of `x` as x0, x1 and so on, with an outcome y drawn at `x[:, :len(beta)] @ beta + offset`."""
    y = draw_outcome(rng, x[:, : len(beta)] @ beta + offset)
    frame = pd.DataFrame(np.column_stack([x, y]), columns=[*(f"x{j}" for j in range(x.shape[1])), "y"])
    if draw_outcome in FAMILY_BY_SAMPLER:
        settings = {"family": FAMILY_BY_SAMPLER[draw_outcome]} | settings
    coefficients = {f"x{j}": coefficient for j, coefficient in enumerate(beta) if coefficient}
    return SimulatedTable(frame, coefficients, settings)


def simulate_linear(
    rng: Generator, n: int, p: int, beta: tuple[float, ...] = TEXTBOOK_BETA, rho: float = 0, **keywords: Any
) -> SimulatedTable:
    """Simulate normal predictors with correlation `rho` between adjacent columns. `keywords` go to `build_table`."""
    return build_table(rng, generate_ar1(rng, (n, p), rho, 1), beta, **keywords)


def simulate_collinear_pairs(rng: Generator, n: int, p: int) -> SimulatedTable:
    """Simulate `p` predictors in pairs that correlate at 0.95. Only x0 has an effect."""
    x = np.repeat(rng.standard_normal((n, p // 2)), 2, axis=1) + 0.23 * rng.standard_normal((n, p))
    return build_table(rng, x, (1,))


def simulate_heteroscedastic(rng: Generator, n: int, p: int, is_skewed: bool = False) -> SimulatedTable:
    """Simulate errors whose variance depends on x5 to x7, which do not affect the mean.

    If `is_skewed`, both the predictors and the errors are lognormal.
    """
    x = rng.lognormal(size=(n, p)) / LOGNORMAL_STD if is_skewed else rng.standard_normal((n, p))
    error_std = np.sqrt(np.mean(x[:, 5:8] ** 2, axis=1))
    draw_errors = draw_skewed_outcome if is_skewed else draw_gaussian
    return build_table(rng, x, TEXTBOOK_BETA, lambda rng, eta: eta + error_std * draw_errors(rng, np.zeros(n)))


def simulate_rare_indicators(
    rng: Generator, n: int, draw_outcome: OutcomeSampler, noise_ratio: float = 1
) -> SimulatedTable:
    """Simulate 5 normal predictors, and 30 indicators without an effect that are each 1 in 1 to 15 rows.

    In the rows of five of the indicators, the standard deviation of the errors is `noise_ratio` times as large.
    """
    indicators = np.array([rng.permutation(n) < 1 + j // 2 for j in range(30)]).T
    extra_noise = indicators[:, 9::5].any(axis=1) * np.sqrt(noise_ratio**2 - 1) * rng.standard_normal(n)
    x = np.column_stack([rng.standard_normal((n, 5)), indicators])
    return build_table(rng, x, MODERATE_BETA, draw_outcome, extra_noise)


def simulate_categorical(
    rng: Generator, n: int, p: int, draw_outcome: OutcomeSampler = draw_gaussian, level_count: int = 6
) -> SimulatedTable:
    """Simulate `p` numeric and 10 unbalanced categorical predictors. c0 has an effect; c1 only correlates with x0."""
    x = rng.standard_normal((n, p))
    level_weights = 1 / np.arange(1, level_count + 1)
    codes = rng.choice(level_count, (10, n), p=level_weights / level_weights.sum())
    codes[1] = np.digitize(x[:, 0] + rng.standard_normal(n), [-1, 0, 1])
    table = build_table(rng, x, MODERATE_BETA, draw_outcome, 2.0 * (codes[0] % 2) - 1)
    table = table.assign_columns(**{f"c{k}": np.char.add("level ", codes[k].astype(str)) for k in range(len(codes))})
    return replace(table, coefficients=table.coefficients | {"c0": np.nan})


def simulate_weighted(rng: Generator, n: int, p: int) -> SimulatedTable:
    """Simulate the textbook case with lognormal row weights, which are unrelated to the error variance."""
    return simulate_linear(rng, n, p, weights="w").assign_columns(w=rng.lognormal(size=n))


def simulate_grouped(
    rng: Generator,
    group_count: int,
    group_size: int,
    p: int,
    draw_outcome: OutcomeSampler = draw_gaussian,
    unequal_sizes: bool = False,
) -> SimulatedTable:
    """Simulate `group_count` groups, each with a random intercept.

    The last quarter of the `p` predictors are constant within a group, and half of those are binary.
    """
    sizes = np.ceil(group_size * rng.lognormal(-0.5, 1, group_count)).astype(int) if unequal_sizes else group_size
    group_ids = np.repeat(np.arange(group_count), sizes)
    group_values = rng.standard_normal((group_count, p))
    x = 0.8 * rng.standard_normal((len(group_ids), p)) + 0.6 * group_values[group_ids]
    group_values[:, ::2] = group_values[:, ::2].argsort(axis=0) < max(group_count // 4, 2)
    x[:, -(p // 4) :] = group_values[group_ids, -(p // 4) :]

    scale = 0.5 if draw_outcome is draw_poisson else 1
    beta = tuple(scale * coefficient for coefficient in MODERATE_BETA)
    random_intercepts = scale * rng.standard_normal(group_count)[group_ids]
    table = build_table(rng, x, beta, draw_outcome, random_intercepts, group="g").assign_columns(g=group_ids)
    # A random intercept attenuates the marginal log odds ratios, so they do not equal `beta`.
    return table.mask_coefficients() if draw_outcome is draw_binary else table


def simulate_time_series(
    rng: Generator, n: int, p: int, rho: float, draw_outcome: OutcomeSampler | None = None
) -> SimulatedTable:
    """Simulate predictors and errors that are each AR(1) over the rows, with coefficient `rho`.

    With `draw_outcome`, the errors are added to the linear predictor, which attenuates the marginal coefficients.
    """
    x = generate_ar1(rng, (n, p), rho, 0)
    errors = generate_ar1(rng, (n,), rho, 0)
    table = build_table(rng, x, MODERATE_BETA, draw_outcome or (lambda rng, eta: eta), errors, time="t")
    table = table.assign_columns(t=np.arange(n))
    return table.mask_coefficients() if draw_outcome else table


def simulate_proxy(rng: Generator, n: int, p: int, noise_std: float = 0.5) -> SimulatedTable:
    """Simulate a last predictor that has no effect, but is a noisy sum of 20 predictors with small effects."""
    x = rng.standard_normal((n, p))
    x[:, -1] = x[:, 3:23].sum(axis=1) / np.sqrt(20) + noise_std * rng.standard_normal(n)
    return build_table(rng, x, (3, -2, 1.5, *[0.2] * 20))


def simulate_missing(
    rng: Generator,
    n: int,
    p: int,
    missing_fraction: float,
    mechanism: str = "random",
    draw_outcome: OutcomeSampler = draw_gaussian,
    is_skewed: bool = False,
) -> SimulatedTable:
    """Simulate missing values in x0, which has an effect. x3 correlates with x0 at 0.7 and has none; x2's is weak.

    Args:
        mechanism: "random" for completely at random, "value" where x0 is high, "outcome" where y is high, or
            "everywhere" for completely at random in every predictor.
    """
    x = rng.standard_normal((n, p))
    x[:, 3] = 0.7 * x[:, 0] + 0.714 * x[:, 3]
    if is_skewed:
        x = np.exp(0.6 * x) / 0.8 - 1.5
    scale = 0.5 if draw_outcome in FAMILY_BY_SAMPLER else 1
    weak_coefficient = (7 if draw_outcome is draw_binary else 3.5) * scale / np.sqrt(n)
    table = build_table(rng, x, (scale, -0.6 * scale, weak_coefficient), draw_outcome)

    frame = table.frame
    propensity = {"value": x[:, 0], "outcome": frame["y"]}.get(mechanism, 0) + rng.standard_normal(n)
    if mechanism == "everywhere":
        columns = [f"x{j}" for j in range(p)]
        is_missing = rng.random((n, p)) < missing_fraction
    else:
        columns = ["x0"]
        is_missing = propensity > np.quantile(propensity, 1 - missing_fraction)
    frame[columns] = frame[columns].mask(np.reshape(is_missing, (n, -1)))
    # Missingness that depends on the outcome biases every nonzero coefficient.
    return table.mask_coefficients() if mechanism == "outcome" else table


def simulate_missing_collinear_pair(rng: Generator, n: int) -> SimulatedTable:
    """Simulate x0 and x4, which correlate at 0.9 and are missing in nearly the same 30% of rows.

    The categorical predictor `band` correlates with x0 and has no effect.
    """
    x = rng.standard_normal((n, 8))
    x[:, 4] = 0.9 * x[:, 0] + 0.44 * x[:, 4]
    table = build_table(rng, x, MODERATE_BETA)
    both_missing = rng.random(n) < 0.3
    band = np.array(list("abcd"))[np.digitize(x[:, 0] + 0.7 * rng.standard_normal(n), [-1, 0, 1])]
    masked_columns = {name: table.frame[name].mask(both_missing | (rng.random(n) < 0.03)) for name in ("x0", "x4")}
    return table.assign_columns(band=band, **masked_columns)


def simulate_missing_by_group(rng: Generator, group_count: int, group_size: int) -> SimulatedTable:
    """Simulate a group-level x0 that is missing in a third of the groups, and an x3 that correlates with it at 0.7."""
    group_ids = np.repeat(np.arange(group_count), group_size)
    group_values = rng.standard_normal((group_count, 3))
    x = rng.standard_normal((len(group_ids), 8))
    x[:, 0] = group_values[group_ids, 0]
    x[:, 3] = (0.7 * group_values[:, 0] + 0.714 * group_values[:, 1])[group_ids]
    table = build_table(rng, x, MODERATE_BETA, offset=0.7 * group_values[group_ids, 2], group="g")
    return table.assign_columns(g=group_ids, x0=table.frame["x0"].mask(group_ids % 3 == 0))


def simulate_nonlinear(
    rng: Generator,
    n: int,
    effect_size: float = 1,
    draw_outcome: OutcomeSampler = draw_gaussian,
    missing_fraction: float = 0,
) -> SimulatedTable:
    """Simulate a quadratic, exponential or hinge effect of `age`. The indicator `old` (age > 65) has no effect."""
    age = rng.normal(55, 13, n).clip(18, 95)
    x = rng.standard_normal((n, 6))
    effect = effect_size * NONLINEAR_EFFECTS[rng.integers(len(NONLINEAR_EFFECTS))]((age - 55) / 13)
    table = build_table(rng, x, MODERATE_BETA, draw_outcome, effect - effect.mean())
    table = table.assign_columns(age=np.where(rng.random(n) < missing_fraction, np.nan, age), old=(age > 65) * 1.0)
    return replace(table, coefficients=table.coefficients | {"age": np.nan})


def simulate_interaction(rng: Generator, n: int) -> SimulatedTable:
    """Simulate an interaction of x0 and x1. The indicator `both` (both are positive) has no further effect."""
    x = rng.standard_normal((n, 8))
    table = build_table(rng, x, MODERATE_BETA, offset=0.6 * x[:, 0] * x[:, 1])
    return table.assign_columns(both=(x[:, :2] > 0).all(axis=1) * 1.0).mask_coefficients()


def simulate_linear_dependencies(rng: Generator, n: int) -> SimulatedTable:
    """Simulate predictors that others determine exactly or almost exactly.

    x0 is the sum of x3 to x5, and the categorical c0 determines x1; both have effects. x9 is the sum of x10 to x12,
    and c1 determines x8; neither has an effect.
    """
    x = rng.standard_normal((n, 13))
    codes = rng.integers(0, 12, (2, n))
    x[:, 0] = x[:, 3:6].sum(axis=1) / 1.7
    x[:, 9] = x[:, 10:].sum(axis=1) + 0.01 * x[:, 9]
    x[:, [1, 8]] = codes.T / 3.5 + 0.01 * x[:, [1, 8]]
    table = build_table(rng, x, MODERATE_BETA)
    return table.assign_columns(**{f"c{k}": np.char.add("g", codes[k].astype(str)) for k in (0, 1)})


def simulate_forced_treatment(rng: Generator, n: int, p: int) -> SimulatedTable:
    """Simulate a forced binary treatment, the last predictor, which has no effect but is confounded by x0.

    Only the treatment can count as a false positive.
    """
    x = rng.standard_normal((n, p))
    x[:, -1] = x[:, 0] + x[:, -1] > 0
    table = build_table(rng, x, MODERATE_BETA, goal="effect", keep=(f"x{p - 1}",))
    return replace(table, coefficients=dict.fromkeys(table.frame.columns[:-2], np.nan), is_support_known=False)


def simulate_survival(rng: Generator, simulate_base: Callable[..., SimulatedTable], *arguments: Any) -> SimulatedTable:
    """Simulate `simulate_base(rng, *arguments)` with proportional hazards, and about a third of the rows censored."""
    table = simulate_base(rng, *arguments, draw_outcome=lambda rng, eta: rng.exponential(np.exp(-eta)))
    event_times = table.frame["y"]
    censoring_times = rng.exponential(2.5, len(table.frame))
    table = table.assign_columns(
        y=(event_times <= censoring_times) * 1.0, days=np.minimum(event_times, censoring_times)
    )
    table = replace(table, settings=table.settings | {"duration": "days"})
    return table if simulate_base is simulate_linear else table.mask_coefficients()


def simulate_classes(rng: Generator, n: int, p: int, is_ordinal: bool) -> SimulatedTable:
    """Simulate four classes: from a proportional odds model if `is_ordinal`, and otherwise from a multinomial one."""
    levels = ["low", "fair", "good", "top"]
    x = rng.standard_normal((n, p))
    eta = x[:, :3] @ MODERATE_BETA
    if is_ordinal:
        codes = np.digitize(eta + rng.logistic(size=n), [-1.5, 0, 1.5])
        table = build_table(rng, x, MODERATE_BETA, family="ordinal", order=levels)
    else:
        codes = np.argmax(np.outer(eta, [0, 1, -0.5, 0.3]) + rng.gumbel(size=(n, 4)), axis=1)
        table = build_table(rng, x, MODERATE_BETA).mask_coefficients()
    return table.assign_columns(y=np.array(levels)[codes])


def simulate_proportions(rng: Generator, n: int, p: int) -> SimulatedTable:
    """Simulate beta-binomial (overdispersed) proportions of 5 to 40 trials."""
    trials = rng.integers(5, 41, n)

    def draw_proportions(rng: Generator, eta: np.ndarray) -> np.ndarray:
        return rng.binomial(trials, rng.beta(8 * expit(eta), 8 * expit(-eta))) / trials

    return simulate_linear(rng, n, p, SMALL_BETA, draw_outcome=draw_proportions, trials="n").assign_columns(n=trials)


def simulate_undeclared_dependence(
    rng: Generator, simulate_base: Callable[..., SimulatedTable], *arguments: Any
) -> SimulatedTable:
    """Simulate `simulate_base(rng, *arguments)` without its `group` or `time` setting, which must be detected."""
    table = simulate_base(rng, *arguments)
    frame = table.frame.rename(columns={"g": "pig", "t": "year"})
    if "year" in frame:
        frame = frame.assign(year=frame["year"] + 1700)
    return SimulatedTable(frame, table.coefficients)


def simulate_duplicate_rows(rng: Generator, n: int) -> SimulatedTable:
    """Simulate `n` rows with a binary outcome, and repeat each row that has the event five times."""
    table = simulate_linear(rng, n, 10, (0.8,), draw_outcome=partial(draw_binary, intercept=-1.5))
    frame = table.frame
    return replace(table, frame=frame.loc[frame.index.repeat(np.where(frame["y"], 5, 1))])


def simulate_skewed_predictors(rng: Generator, n: int, p: int, draw_outcome: OutcomeSampler) -> SimulatedTable:
    """Simulate lognormal predictors, whose largest values have high leverage."""
    return build_table(rng, rng.lognormal(size=(n, p)) / LOGNORMAL_STD, SMALL_BETA, draw_outcome)


def simulate_near_duplicate(rng: Generator, n: int, draw_outcome: OutcomeSampler) -> SimulatedTable:
    """Simulate two indicators without an effect, x4 and x5, that differ only in the first row."""
    x = rng.standard_normal((n, 6))
    x[:, 4] = x[:, 5] = x[:, 4] > 0
    x[0, 5] = 1 - x[0, 4]
    return build_table(rng, x, MODERATE_BETA, draw_outcome)


def simulate_marker(rng: Generator, n: int, p: int, shift: float) -> SimulatedTable:
    """Simulate equally many cases and controls, whose x0 differs by `shift` standard deviations."""
    y = np.arange(n) % 2.0
    x = rng.standard_normal((n, p))
    x[:, 0] += shift * y
    # The log odds ratio of a normal variable with unit variance in both classes is its shift.
    return build_table(rng, x, (shift,), lambda rng, eta: y)


def simulate_batch_effect(rng: Generator, n: int, p: int) -> SimulatedTable:
    """Simulate a batch, x0, that agrees with the binary outcome in 90% of rows and shifts every other predictor."""
    batch = rng.permutation(n) % 2.0
    x = rng.standard_normal((n, p)) + np.outer(batch, rng.normal(0, 1.5, p))
    x[:, 0] = batch
    return build_table(rng, x, (2 * np.log(9),), partial(draw_binary, intercept=-np.log(9)))


def simulate_latent_factors(rng: Generator, n: int, p: int) -> SimulatedTable:
    """Simulate predictors that share half of their variance through three latent factors, as genes do."""
    x = rng.standard_normal((n, 3)) @ rng.normal(0, 3**-0.5, (3, p)) + rng.standard_normal((n, p))
    return build_table(rng, x, MODERATE_BETA)


def simulate_forced_alias(rng: Generator, n: int) -> SimulatedTable:
    """Simulate a forced x0, and an x3 without an effect that is the exact sum of x0 and x4."""
    x = rng.standard_normal((n, 8))
    x[:, 3] = x[:, 0] + x[:, 4]
    return build_table(rng, x, MODERATE_BETA, keep=("x0",))


_load_cached_real_table = cache(load_real_table)


def sample_real_table(rng: Generator, table_set: str) -> SimulatedTable:
    """Sample up to `MAX_REAL_TABLE_ROWS` rows of a random table in `table_set`, and add decoy columns."""
    specs = list_table_specs(table_set)
    spec = specs[rng.integers(len(specs))]
    full_table = _load_cached_real_table(spec)
    frame = full_table.iloc[rng.permutation(len(full_table))[:MAX_REAL_TABLE_ROWS]].reset_index(drop=True)
    predictors = frame.columns.drop(spec.outcome)
    decoys = frame[rng.permutation(predictors)[:MAX_DECOYS]].iloc[rng.permutation(len(frame))].reset_index(drop=True)
    return SimulatedTable(
        frame.join(decoys.add_prefix(DECOY_PREFIX)),
        dict.fromkeys(predictors, np.nan),
        target=spec.outcome,
        is_support_known=False,
    )


def _bind_arguments(
    simulate_table: Callable[..., SimulatedTable], *arguments: Any, **keywords: Any
) -> Callable[[Generator], SimulatedTable]:
    """Return `simulate_table` with every argument bound except the first, `rng`."""
    return lambda rng: simulate_table(rng, *arguments, **keywords)


# Each name is part of its scenario's random seed, so renaming a scenario changes its tables.
SCENARIOS = {
    "No signal, 2,000 × 20": _bind_arguments(simulate_linear, 2000, 20, ()),
    "Textbook, 100 × 50": _bind_arguments(simulate_linear, 100, 50),
    "Five weak effects, 100 × 50": _bind_arguments(simulate_linear, 100, 50, (0.4,) * 5),
    "AR(1) 0.8, 100 × 50": _bind_arguments(simulate_linear, 100, 50, rho=0.8),
    "Twins, 500 × 20": _bind_arguments(simulate_collinear_pairs, 500, 20),
    "Small, 25 × 8": _bind_arguments(simulate_linear, 25, 8, (2, -2)),
    "Barely enough rows, 75 × 50": _bind_arguments(simulate_linear, 75, 50),
    "Skewed errors, 100 × 50": _bind_arguments(simulate_linear, 100, 50, draw_outcome=draw_skewed_outcome),
    "Heteroscedastic, all skewed, 200 × 20": _bind_arguments(simulate_heteroscedastic, 200, 20, is_skewed=True),
    "Uneven weights, 200 × 20": _bind_arguments(simulate_weighted, 200, 20),
    "Rare dummies with louder noise, 300 × 35": _bind_arguments(simulate_rare_indicators, 300, draw_gaussian, 4),
    "Categories of 15 levels, skewed errors, 400 rows": _bind_arguments(
        simulate_categorical, 400, 5, draw_skewed_outcome, 15
    ),
    "40 groups of 5, 20 columns": _bind_arguments(simulate_grouped, 40, 5, 20),
    "12 uneven groups, 12 columns": _bind_arguments(simulate_grouped, 12, 20, 12, unequal_sizes=True),
    "4 groups of 30, 8 columns": _bind_arguments(simulate_grouped, 4, 30, 8),
    "Time, AR(1) 0.9, 200 × 20": _bind_arguments(simulate_time_series, 200, 20, 0.9),
    "Time, AR(1) 0.98, 2,000 × 10": _bind_arguments(simulate_time_series, 2000, 10, 0.98),
    "Time, random walks, 300 × 10": _bind_arguments(simulate_time_series, 300, 10, 1),
    "Logistic, 500 × 50": _bind_arguments(simulate_linear, 500, 50, MODERATE_BETA, draw_outcome=draw_binary),
    "Logistic, barely enough events, 200 × 50": _bind_arguments(
        simulate_linear, 200, 50, MODERATE_BETA, draw_outcome=draw_binary
    ),
    "Logistic, near separation, 300 × 30": _bind_arguments(
        simulate_linear, 300, 30, (5, -4, 3), draw_outcome=draw_binary
    ),
    "Logistic, 5% events, 1,000 × 20": _bind_arguments(
        simulate_linear, 1000, 20, MODERATE_BETA, draw_outcome=partial(draw_binary, intercept=-3.8)
    ),
    "Logistic, categories, 600 rows": _bind_arguments(simulate_categorical, 600, 5, draw_binary),
    "Logistic, 40 groups of 10": _bind_arguments(simulate_grouped, 40, 10, 20, draw_binary),
    "Logistic, time, AR(1) 0.9, 600 × 10": _bind_arguments(simulate_time_series, 600, 10, 0.9, draw_binary),
    "Overdispersed counts, 200 × 30": _bind_arguments(
        simulate_linear, 200, 30, SMALL_BETA, draw_outcome=draw_overdispersed_counts
    ),
    "Counts, 40 groups of 10": _bind_arguments(simulate_grouped, 40, 10, 20, draw_poisson),
    "Gamma, 300 × 20": _bind_arguments(simulate_linear, 300, 20, SMALL_BETA, draw_outcome=draw_gamma),
    "Tweedie, 500 × 20": _bind_arguments(simulate_linear, 500, 20, SMALL_BETA, draw_outcome=draw_tweedie),
    "Overdispersed shares, 200 × 15": _bind_arguments(simulate_proportions, 200, 15),
    "Cox, 200 × 20": _bind_arguments(simulate_survival, simulate_linear, 200, 20, MODERATE_BETA),
    "Cox, 40 groups of 6": _bind_arguments(simulate_survival, simulate_grouped, 40, 6, 8),
    "Four classes, 400 × 12": _bind_arguments(simulate_classes, 400, 12, is_ordinal=False),
    "Four ordered classes, 250 × 15": _bind_arguments(simulate_classes, 250, 15, is_ordinal=True),
    "Blanks: 30%, Cox": _bind_arguments(simulate_survival, simulate_missing, 400, 8, 0.3),
    "Blanks: 20%, 500 × 10": _bind_arguments(simulate_missing, 500, 10, 0.2),
    "Blanks: 50%, 500 × 10": _bind_arguments(simulate_missing, 500, 10, 0.5),
    "Blanks: 90%, 1,000 × 20": _bind_arguments(simulate_missing, 1000, 20, 0.9),
    "Blanks: 5%, 5,000 × 10": _bind_arguments(simulate_missing, 5000, 10, 0.05),
    "Blanks: 10% of every column, 500 × 10": _bind_arguments(simulate_missing, 500, 10, 0.1, "everywhere"),
    "Blanks: 30% where the value is high": _bind_arguments(simulate_missing, 500, 10, 0.3, "value"),
    "Blanks: 30% where the outcome is high": _bind_arguments(simulate_missing, 500, 10, 0.3, "outcome"),
    "Blanks: 30%, logistic, skewed columns": _bind_arguments(
        simulate_missing, 1000, 10, 0.3, draw_outcome=draw_binary, is_skewed=True
    ),
    "Blanks: 30%, counts": _bind_arguments(simulate_missing, 500, 10, 0.3, draw_outcome=draw_poisson),
    "Blanks: 30% of two twins, beside a category": _bind_arguments(simulate_missing_collinear_pair, 1000),
    "Blanks: a third of 60 groups": _bind_arguments(simulate_missing_by_group, 60, 8),
    "Curve: 800 rows": _bind_arguments(simulate_nonlinear, 800),
    "Curve: faint, 800 rows": _bind_arguments(simulate_nonlinear, 800, 0.2),
    "Curve: 20,000 rows": _bind_arguments(simulate_nonlinear, 20_000),
    "Curve: logistic, 1,500 rows": _bind_arguments(simulate_nonlinear, 1500, draw_outcome=draw_binary),
    "Curve: 20% blank, 800 rows": _bind_arguments(simulate_nonlinear, 800, missing_fraction=0.2),
    "Interaction, 800 rows": _bind_arguments(simulate_interaction, 800),
    "Sums, and numbers that a category determines": _bind_arguments(simulate_linear_dependencies, 500),
    "A forced treatment, 200 × 20": _bind_arguments(simulate_forced_treatment, 200, 20),
    "Unnamed: 60 subjects with 5 visits": _bind_arguments(simulate_undeclared_dependence, simulate_grouped, 60, 5, 12),
    "Unnamed: random walks by year": _bind_arguments(simulate_undeclared_dependence, simulate_time_series, 150, 8, 1),
    "Unnamed: copied rows": _bind_arguments(simulate_duplicate_rows, 300),
    "Decoys on real tables": _bind_arguments(sample_real_table, "judging"),
    "Cox, skewed columns, 400 × 8": _bind_arguments(simulate_survival, simulate_skewed_predictors, 400, 8),
    "Cox, few events, 80 × 20": _bind_arguments(simulate_survival, simulate_linear, 80, 20, MODERATE_BETA),
    "Cox, a near-duplicate column": _bind_arguments(simulate_survival, simulate_near_duplicate, 200),
    "Logistic, rare dummies, 300 × 35": _bind_arguments(simulate_rare_indicators, 300, draw_binary),
    "Rare dummies, skewed errors, 300 × 35": _bind_arguments(simulate_rare_indicators, 300, draw_skewed_outcome),
    "A forced part of an exact sum": _bind_arguments(simulate_forced_alias, 200),
    "Clean: linear, 500 × 20": _bind_arguments(simulate_linear, 500, 20, (0.14,) * 5),
    "Clean: logistic, 600 × 12": _bind_arguments(simulate_linear, 600, 12, (0.26,) * 5, draw_outcome=draw_binary),
    "Clean: counts, 500 × 20": _bind_arguments(simulate_linear, 500, 20, (0.105,) * 5, draw_outcome=draw_poisson),
    "Clean: Cox, 400 × 10": _bind_arguments(simulate_survival, simulate_linear, 400, 10, (0.18,) * 5),
    "Wide: five effects of 1, 100 × 10,000": _bind_arguments(simulate_linear, 100, 10_000, (1,) * 5),
    "Wide: a 3 SD marker, 60 × 200": _bind_arguments(simulate_marker, 60, 200, 3),
    "Wide: a confounded batch, 60 × 40": _bind_arguments(simulate_batch_effect, 60, 40),
    "Wide: latent factors, 100 × 300": _bind_arguments(simulate_latent_factors, 100, 300),
    "Wide: no signal, 100 × 1,000": _bind_arguments(simulate_linear, 100, 1000, ()),
    "Wide: textbook, 100 × 10,000": _bind_arguments(simulate_linear, 100, 10_000),
    "Wide: 30% blank, 200 × 500": _bind_arguments(simulate_missing, 200, 500, 0.3),
    "Wide: a forced treatment, 150 × 300": _bind_arguments(simulate_forced_treatment, 150, 300),
    "Wide: AR(1) 0.8, 100 × 500": _bind_arguments(simulate_linear, 100, 500, rho=0.8),
    "Wide: twins, 100 × 500": _bind_arguments(simulate_collinear_pairs, 100, 500),
    "Wide: heteroscedastic, all skewed, 100 × 300": _bind_arguments(simulate_heteroscedastic, 100, 300, is_skewed=True),
    "Wide: categories, 120 × 200": _bind_arguments(simulate_categorical, 120, 200),
    "Wide: 30 groups of 5, 200 columns": _bind_arguments(simulate_grouped, 30, 5, 200),
    "Wide: time, AR(1) 0.8, 150 × 200": _bind_arguments(simulate_time_series, 150, 200, 0.8),
    "Wide: logistic, 200 × 500": _bind_arguments(simulate_linear, 200, 500, (1.5, -1.2, 1), draw_outcome=draw_binary),
    "Wide: overdispersed counts, 200 × 300": _bind_arguments(
        simulate_linear, 200, 300, SMALL_BETA, draw_outcome=draw_overdispersed_counts
    ),
    "Wide: stand-in, 100 × 1,000": _bind_arguments(simulate_proxy, 100, 1000),
    "Wide: stand-in, 300 × 1,000": _bind_arguments(simulate_proxy, 300, 1000),
}
# Independent normal predictors, the family's own errors and many more rows than columns: statsmodels' tests are valid.
CLEAN_SCENARIOS = [name for name in SCENARIOS if name.startswith("Clean")]
# The verdict "supported" claims only that a variable has signal that the strong predictors lack. A proxy does, so
# these scenarios are excluded from the total.
PROXY_SCENARIOS = [name for name in SCENARIOS if "stand-in" in name]
