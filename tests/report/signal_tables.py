"""Seeded tables with no signal, and with a weak signal that is spread over many variables."""

import numpy as np
import pandas as pd


def make_noise_table():
    """Return 80 rows in which `y` is independent of 30 predictors."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("x").assign(y=rng.normal(size=80))


def make_weak_signal_table(effect=0.6):
    """Return 80 rows in which `y` has slope `effect` on a latent factor that 40 of 100 predictors measure."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=80)
    predictors = rng.normal(size=(80, 100))
    predictors[:, :40] += 0.7 * factor[:, None]
    return pd.DataFrame(predictors).add_prefix("x").assign(y=effect * factor + rng.normal(size=80))
