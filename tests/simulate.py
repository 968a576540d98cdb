"""Seeded tables that tests share."""

import numpy as np
import pandas as pd

# The model that glmnet fits.
TEXTBOOK_SETTINGS = {"penalty": "lasso", "rule": "1se", "shapes": False}


def simulate_arrays(rows, columns, family="gaussian", rho=0.0, seed=0, density=1.0):
    """Return `rows` by `columns` AR(1) predictors with correlation `rho`, and an outcome that depends on five."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    x *= rng.random(x.shape) < density
    signal = x[:, :5] @ [3, -2, 1.5, 1, -1]
    if family == "binomial":
        return x, (signal + rng.logistic(size=rows) > 0).astype(float)
    if family == "poisson":
        return x, rng.poisson(np.exp(0.5 + signal / 5)).astype(float)
    if family == "cox":
        event, censored = rng.exponential(np.exp(-signal / 3)), rng.exponential(3, rows)
        return x, np.column_stack([np.minimum(event, censored), event < censored])
    if family == "matched":  # sets of four rows, with any number of cases
        is_case = signal / 3 + rng.logistic(size=rows) > 0.5
        return x, np.column_stack([np.ones(rows), is_case, -np.ones(rows), np.arange(rows) // 4, np.zeros(rows)])
    if family == "multinomial":
        class_scores = np.array([0 * signal, signal / 2, x[:, 0] - 2 * x[:, 4], x[:, 2] - 0.5])
        return x, np.argmax(class_scores + rng.gumbel(size=class_scores.shape), axis=0).astype(float)
    if family == "ordinal":
        return x, np.digitize(signal / 2 + rng.logistic(size=rows), [-2, 0, 1.5]).astype(float)
    if family == "share":
        return x, rng.binomial(12, 1 / (1 + np.exp(-signal / 4))) / 12
    if family == "gamma":
        return x, rng.gamma(2, 500 * np.exp(signal / 5))
    if family == "tweedie":
        return x, rng.gamma(2.0 * rng.poisson(np.exp(signal / 8)), 50 * np.exp(signal / 8))
    return x, signal + rng.standard_normal(rows)


def build_frame(x, y, folds=None):
    """Return columns x0, x1, ... and `y`, with a `fold` column if the number of `folds` is given."""
    frame = pd.concat([pd.DataFrame(x).add_prefix("x"), pd.Series(y, name="y")], axis=1)
    return frame if folds is None else frame.assign(fold=np.arange(len(y)) % folds)


def simulate_mixed_table(rows=300, seed=0):
    """Return numeric and categorical columns with missing values. `y` depends on `size`, `age` and `region`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(100, 20, rows),
            "age": rng.normal(40, 10, rows),
            "noise": rng.standard_normal(rows),
            "region": rng.choice(["north", "south", "east", "west"], rows, p=[0.4, 0.3, 0.2, 0.1]),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "member": rng.choice(["yes", "no"], rows),
        }
    )
    effect = frame["region"].map({"north": 0, "south": 3, "east": -2, "west": 0.2})
    frame["y"] = 0.1 * frame["size"] - 0.2 * frame["age"] + effect + rng.standard_normal(rows)
    frame.loc[rng.choice(rows, rows // 10, replace=False), "age"] = np.nan
    return frame
