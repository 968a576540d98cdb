"""Example tables for the app and the documentation. The simulated ones record their true coefficients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.datasets import load_breast_cancer, load_diabetes

from shortlist.io.loading import load_table
from shortlist.io.table import DataTable
from shortlist.settings import Settings

TEXTBOOK_COEFFICIENTS = (3.0, -2.0, 1.5, 1.0, -1.0)
_GROUP_SIZE = 5
_GROUP_COEFFICIENTS = {
    f"{group}{member}": coefficient
    for group, coefficient in {"a": 0.6, "b": -0.4, "c": 0.3}.items()
    for member in range(1, _GROUP_SIZE + 1)
}
_CLAIM_COEFFICIENTS = {"driver_age": -0.02, "thousand_km": 0.05, "urban": 0.5}
_TRIAL_COEFFICIENTS = {"treated": -0.7, "age": 0.04, "tumour_mm": 0.04, "albumin": -0.08}
# These affect the utility of bicycle, bus and car respectively.
_COMMUTE_COEFFICIENTS = {"distance_km": -0.3, "minutes_to_stop": -0.15, "free_parking": 1.5}


@dataclass(frozen=True)
class Example:
    """An example table with the settings to analyse it.

    Attributes:
        label: The example's title, and the name of its table.
        description: One sentence on the data and its source.
        make: Returns the table. Exported reproduce.py scripts call it by this name.
        choices: Keywords for `shortlist.select`, including `target`.
        true_coefficients: The nonzero coefficients of a simulation by column name. Empty for real data.
    """

    label: str
    description: str
    make: Callable[[], pd.DataFrame]
    choices: Mapping[str, Any]
    true_coefficients: Mapping[str, float] = field(default_factory=dict)

    def load_table(self) -> DataTable:
        """Build the example's data and load it as a `DataTable` named `label`."""
        return load_table(self.make(), name=self.label)

    @property
    def settings(self) -> Settings:
        """`choices` as a `Settings` object."""
        return Settings.from_dict(self.choices)

    def compare_selection(self, selected: Sequence[str]) -> dict[str, list[str]]:
        """Return the true positives ("found"), false negatives ("missed") and false positives ("noise").

        The variable names in `selected` are compared with those in `true_coefficients`.
        """
        return {
            "found": [name for name in self.true_coefficients if name in selected],
            "missed": [name for name in self.true_coefficients if name not in selected],
            "noise": [name for name in selected if name not in self.true_coefficients],
        }


def textbook(rows: int = 100, columns: int = 50, seed: int = 0, prefix: str = "x") -> pd.DataFrame:
    """Simulate a sparse linear model with `rows` rows and `columns` independent standard normal predictors.

    The predictors are named `prefix` plus their index. The outcome `y` is the first five times
    `TEXTBOOK_COEFFICIENTS`, plus standard normal noise. `seed` initializes the random number generator.
    """
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    y = x[:, : len(TEXTBOOK_COEFFICIENTS)] @ TEXTBOOK_COEFFICIENTS + rng.standard_normal(rows)
    return pd.concat([pd.DataFrame(x).add_prefix(prefix), pd.Series(y, name="y")], axis=1)


def _draw_noise_columns(rng: np.random.Generator, row_count: int, column_count: int, prefix: str) -> pd.DataFrame:
    """Draw `column_count` standard normal columns of `row_count` rows from `rng`.

    They are rounded to two decimals, and named `prefix` plus their index.
    """
    return pd.DataFrame(rng.standard_normal((row_count, column_count)).round(2)).add_prefix(prefix)


def _simulate_correlated_groups() -> pd.DataFrame:
    """Simulate a linear model in which each group of `_GROUP_SIZE` predictors shares one latent factor."""
    rng = np.random.default_rng(0)
    row_count = 150
    factors = np.repeat(rng.standard_normal((row_count, 3)), _GROUP_SIZE, axis=1)
    frame = pd.DataFrame(factors + 0.2 * rng.standard_normal(factors.shape), columns=list(_GROUP_COEFFICIENTS))
    y = frame.to_numpy() @ np.array(list(_GROUP_COEFFICIENTS.values())) + 2 * rng.standard_normal(row_count)
    noise_columns = pd.DataFrame(rng.standard_normal((row_count, 25))).add_prefix("noise")
    return frame.join(noise_columns).assign(y=y)


def _load_diabetes() -> pd.DataFrame:
    """Load scikit-learn's diabetes data in its original units, with the outcome named `progression`."""
    return load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})


def _load_breast_cancer() -> pd.DataFrame:
    """Load scikit-learn's breast cancer data, with the class names in a `diagnosis` column."""
    dataset = load_breast_cancer(as_frame=True)
    return dataset.data.assign(diagnosis=dataset.target_names[dataset.target])


def _load_concrete() -> pd.DataFrame:
    """Load the concrete strength data from the package's data directory."""
    return pd.read_csv(Path(__file__).with_name("data") / "concrete.csv")


def _simulate_claims() -> pd.DataFrame:
    """Simulate Poisson claim counts with log rate `_CLAIM_COEFFICIENTS` and exposure `years_insured`."""
    rng = np.random.default_rng(0)
    row_count = 2000
    frame = pd.DataFrame(
        {
            "driver_age": rng.integers(18, 80, row_count),
            "thousand_km": rng.gamma(4, 3, row_count).round(1),
            "urban": rng.integers(0, 2, row_count),
            "car_age": rng.integers(0, 20, row_count),
            "engine_kw": rng.normal(90, 25, row_count).round(),
            "colour": rng.choice(["grey", "black", "white", "blue", "red"], row_count),
            "years_insured": rng.uniform(0.5, 5, row_count).round(1),
        }
    ).join(_draw_noise_columns(rng, row_count, 14, "survey"))
    annual_rate = np.exp(-1.0 + frame[list(_CLAIM_COEFFICIENTS)] @ pd.Series(_CLAIM_COEFFICIENTS))
    return frame.assign(claims=rng.poisson(annual_rate * frame["years_insured"]))


def _simulate_trial() -> pd.DataFrame:
    """Simulate Weibull survival times in months, right-censored by the end of the trial or by dropout."""
    rng = np.random.default_rng(0)
    row_count = 600
    frame = pd.DataFrame(
        {
            "treated": rng.integers(0, 2, row_count),
            "age": rng.normal(62, 10, row_count).round(),
            "tumour_mm": rng.gamma(5, 5, row_count).round(),
            "albumin": rng.normal(38, 5, row_count).round(1),
            "sex": rng.choice(["female", "male"], row_count),
            "bmi": rng.normal(26, 4, row_count).round(1),
        }
    ).join(_draw_noise_columns(rng, row_count, 20, "marker"))
    eta = frame[list(_TRIAL_COEFFICIENTS)] @ pd.Series(_TRIAL_COEFFICIENTS)
    event_times = 50 * (rng.exponential(size=row_count) / np.exp(eta - eta.mean())) ** (1 / 1.3)
    censoring_times = np.minimum(rng.uniform(36, 72, row_count), rng.exponential(200, row_count))
    return frame.assign(
        months=np.minimum(event_times, censoring_times).round(1),
        status=np.where(event_times < censoring_times, "died", "alive"),
    )


def _simulate_commutes() -> pd.DataFrame:
    """Simulate a multinomial logistic choice of travel mode, as the highest utility under Gumbel noise."""
    rng = np.random.default_rng(0)
    row_count = 900
    frame = pd.DataFrame(
        {
            "distance_km": rng.gamma(4, 2, row_count).round(1),
            "minutes_to_stop": rng.integers(1, 21, row_count),
            "free_parking": rng.integers(0, 2, row_count),
            "age": rng.integers(18, 66, row_count),
            "household_size": rng.integers(1, 6, row_count),
            "sector": rng.choice(["office", "shop", "factory", "school"], row_count),
        }
    ).join(_draw_noise_columns(rng, row_count, 14, "survey"))
    predictors = frame[list(_COMMUTE_COEFFICIENTS)]
    mean_utilities = (predictors - predictors.mean()) * pd.Series(_COMMUTE_COEFFICIENTS)
    utilities = mean_utilities.set_axis(["bicycle", "bus", "car"], axis=1) + rng.gumbel(size=mean_utilities.shape)
    return frame.assign(travels_by=utilities.idxmax(axis=1))


EXAMPLES = {
    "textbook": Example(
        "Textbook case",
        "Simulated: 100 rows and 50 variables, of which five have an effect.",
        textbook,
        {"target": "y"},
        {f"x{j}": coefficient for j, coefficient in enumerate(TEXTBOOK_COEFFICIENTS)},
    ),
    "genomics": Example(
        "Genomics",
        "Simulated: 100 patients and 10,000 genes, of which five have an effect.",
        lambda: textbook(100, 10_000, prefix="gene"),
        {"target": "y"},
        {f"gene{j}": coefficient for j, coefficient in enumerate(TEXTBOOK_COEFFICIENTS)},
    ),
    "groups": Example(
        "Correlated groups",
        "Simulated: three groups of five highly correlated variables, all with effects, and 25 columns of noise.",
        _simulate_correlated_groups,
        {"target": "y"},
        _GROUP_COEFFICIENTS,
    ),
    "diabetes": Example(
        "Diabetes",
        "Real: disease progression in 442 patients (Efron, Hastie, Johnstone and Tibshirani, 2004).",
        _load_diabetes,
        {"target": "progression"},
    ),
    "concrete": Example(
        "Concrete",
        "Real, nonlinear: the strength of 1,030 samples, by mix and age in days (© I-Cheng Yeh, 1998; CC BY 4.0).",
        _load_concrete,
        {"target": "strength"},
    ),
    "breast_cancer": Example(
        "Breast cancer",
        "Real, binary: 569 tumours and 30 measurements (Wolberg, Street and Mangasarian, 1995).",
        _load_breast_cancer,
        {"target": "diagnosis"},
    ),
    "claims": Example(
        "Insurance claims",
        "Simulated counts: claims on 2,000 policies held for different lengths of time.",
        _simulate_claims,
        {"target": "claims", "family": "poisson", "exposure": "years_insured"},
        _CLAIM_COEFFICIENTS,
    ),
    "survival": Example(
        "Survival",
        "Simulated survival times: a trial of 600 patients, followed for up to six years.",
        _simulate_trial,
        {"target": "status", "family": "cox", "duration": "months"},
        _TRIAL_COEFFICIENTS,
    ),
    "commutes": Example(
        "Getting to work",
        "Simulated, multinomial: 900 people who go by bicycle, bus or car; three of 20 variables have an effect.",
        _simulate_commutes,
        {"target": "travels_by"},
        _COMMUTE_COEFFICIENTS,
    ),
}
