"""Models with every kind of term, transform and family, and rows on which each rendered form must equal `predict`.

The coefficients are random, because the forms must agree for any coefficients, and nothing then needs a fit.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from shortlist import read_model
from shortlist.design.encoding import Encoding
from shortlist.families import FAMILIES
from shortlist.io.options import ReadOptions
from shortlist.model.absolute_risk import BaselineHazard
from shortlist.model.formula import build_formula
from shortlist.model.model import Model
from shortlist.terms import (
    BagOfWordsTerm,
    CategoricalTerm,
    FixedEffectTerm,
    InteractionTerm,
    LinearTerm,
    MonotoneSplineTerm,
    SparseLinearTerm,
    SplineTerm,
)
from shortlist.terms.interaction import InteractionFactor
from shortlist.terms.linear import WinsorLimits, to_dense_columns
from shortlist.transforms import TransformSequence
from shortlist.transforms.count_normalization import MEDIAN_OF_RATIOS, TOTAL_COUNT, CountNormalization
from shortlist.transforms.date_parts import LEVELS_BY_PART, DateParts
from shortlist.transforms.derived_columns import DerivedColumn
from shortlist.transforms.expressions.expression import Expression
from shortlist.transforms.one_hot import OneHotMerge
from shortlist.transforms.splitting import NumberPairSplit, OptionListSplit

TOLERANCE = 1e-6
ROW_COUNT = 60
SPECIAL_NAMES = ['a "b" -- c\\', "it's /* 年龄 */\nnext", "=1+1"]
SPECIAL_LEVELS = (
    "=1+1",
    "it's",
    'say "hi"',
    "back\\slash",
    "-- /*",
    "北京（市）",
    "a*",
    "a?",
    "Élan",
    "100%",
    "</script>",
)
RELEASED_MODEL_PATHS = {
    "released v1": "export/samples/v1/model.json",
    "released v1 stays": "export/samples/v1-stays/model.json",
    "released v2 stays": "export/samples/v2-stays/model.json",
    "released cohort": "families/files/released/cohort_model.json",
}
DERIVED_NUMBERS = (
    "count / 2 + weight / (count - 1) - count % 3 + (0 - weight) % 2.5",
    "log(count) + log10(weight) + floor(log2(count)) + log1p(count - 2) + sqrt(count - 2)",
    "exp(count * 300 - 900) > 1 or (count - 2) ** 0.5 > 1 or (count - 2) ** -1 < 0",
    "round(weight / 4) + round(-weight / 7, 1) + ceil(weight / 9) + abs(-count) ** 2",
    "least(count, weight, 3) + greatest(count, 2) + coalesce(nullif(count, 2), weight, 7)",
    "if(weight > 70, 1, count between 1 and 3, 2, 3)",
    "city = 'PARIS' and not (count in (1, 2, null))",
    "city in ('rome', 'new york') or weight is null",
    "contains(city, 'OR') + (city != genotype) + smoker * 2",
    "year(visit) - 2000 + month(visit) + day(visit + 45) + weekday(visit) + hour(visit)",
    "years_between('2001-02-03', visit) + (visit - 30 > '2020-06-01') + (visit - period) / 100",
)


@dataclass(frozen=True)
class FormulaCase:
    """A `model`, the `rows` to score, and any `horizon`."""

    model: Model
    rows: pd.DataFrame
    horizon: float | None = None

    def build_formula(self):
        return build_formula(self.model, self.horizon)

    def predict(self):
        """Return `Model.predict` as an array of shape (rows,) or (rows, classes)."""
        return self._predictions

    @cached_property
    def _predictions(self):
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(self.model.predict(self.rows, self.horizon))

    def list_input_rows(self):
        """Return each row as the values of the formula's `Input` nodes, by column name."""
        columns = {}
        for node in self.build_formula().inputs:
            if node.column_type in ("number", "date"):
                values = to_dense_columns(self.rows, [node.name])[0].tolist()
            else:
                values = [value if pd.isna(value) else str(value).strip() or None for value in self.rows[node.name]]
            columns[node.name] = [None if pd.isna(value) else value for value in values]
        return [{name: values[index] for name, values in columns.items()} for index in range(len(self.rows))]

    def assert_predictions_equal(self, actual):
        np.testing.assert_allclose(np.array(actual, float), self.predict(), rtol=TOLERANCE, atol=1e-9, equal_nan=False)


def draw_values(rng, values):
    """Return `ROW_COUNT` of `values` in random order, with each at least once."""
    return [values[index] for index in rng.permutation(ROW_COUNT) % len(values)]


@cache
def build_rows():
    """Return rows with missing values, missing codes, unseen levels, other spellings and extremes."""
    rng = np.random.default_rng(0)
    draw = partial(draw_values, rng)
    dates = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 24 * 900, 30), "h")
    edge_dates = ["1900-03-01", "1969-12-31 23:00", "2000-02-29", "2100-03-01", "2020-12-31 23:59:59", None]
    edge_dates += ["9999-12-31", "1970-01-01"]
    indicators = draw([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0), (None, None, None), (None, 1, 0)])
    columns = {
        "age": draw([*rng.uniform(10, 95, 30), None, -1e9, 1e9, 999, 40]),
        "income": draw([*rng.lognormal(3, 1.5, 30), None, 0, 1e12, -999]),
        "weight": draw([*rng.integers(40, 120, 20).tolist(), None, 1e6, -5, 155, 150]),
        "count": draw([0, 1, 2, 3, 4, 8]),
        "dose": draw([0.5, 2, None, -1e5, 1e5, 1, 0, 3, -99.9]),
        "city": draw(["Paris", "Rome", "New York", " new   york ", "PARIS.", "Oslo", None, "", "N/A", "unknown"]),
        "genotype": draw(["AA", "Aa", "aa", "aA", "Rome", None]),
        "grade": draw([1.0, 2.0, 3.0, 10.0, 2.5, None]),
        "smoker": draw([True, False]),
        "visit": pd.to_datetime(draw([*dates, *map(pd.Timestamp, edge_dates)])),
        "period": pd.to_datetime(draw(["2020-01-01", "2020-02-01", "2020-03-01", "2024-01-01", None])),
        "years": draw([0, 0.5, 1, 20]),
        "start": draw([0, 1, 2.5, 5, 7, 30, None]),
        "pressure": draw(["120/80", "135 / 85 mmHg", "99,5x-60.25", None, "missing"]),
        "travel": draw(["Bus;Bike", "bike ; CAR", "Minibus", "Other (tram;bus;boat)", "Bus；Walk", None]),
        "comment": draw(["Good, not bad", "goodness", "BAD!", "so_good", "égood", "très bad", None]),
        SPECIAL_NAMES[0]: draw([*SPECIAL_LEVELS, "ab", "éLAN", "北京(市)", "2", None]),
        SPECIAL_NAMES[1]: draw([1.5, 2, None]),
        SPECIAL_NAMES[2]: draw([1, 2, 5]),
        "prediction": draw([1, 2, 3]),
        **{f"arm_{level}": [row[index] for row in indicators] for index, level in enumerate("abc")},
        **{f"gene{index}": [0, *draw([0, 0, 3, 10, 250, 41, None])[1:]] for index in range(4)},
    }
    return pd.DataFrame(columns)


def build_model(terms, family=FAMILIES["gaussian"], transforms=(), **fields):
    """Return a model of `family` with `terms`, `transforms`, other `fields` and random coefficients."""
    rng = np.random.default_rng(1)
    encoding = Encoding.from_terms(terms)
    column_count = len(encoding.column_names)
    scales = np.array([0.02 if name.startswith(("age", "weight", "income")) else 0.5 for name in encoding.column_names])
    scales[[name == "visit" for name in encoding.column_names]] = 1e-5
    class_shape = (len(family.levels),) if family.name == "multinomial" else ()
    intercept = np.array([1.0, -0.5]) if family.is_ordered else rng.normal(size=class_shape)
    slopes = scales * rng.normal(size=(*class_shape, column_count))
    means = rng.uniform(size=column_count)
    return Model(encoding, family, intercept, slopes, means, transforms=TransformSequence(transforms), **fields)


def build_spline(name, values, knots, has_missing_indicator):
    values = np.append(values, np.nan)
    return SplineTerm.from_values(name, values, np.ones(len(values)), np.array(knots), has_missing_indicator, False)


CITY = CategoricalTerm("city", ("Paris", "Rome", "New York", "(blank)"))
WEIGHT = LinearTerm(("weight",), limits={"weight": WinsorLimits(20, 40, 120, 150)})
AGE = build_spline("age", np.linspace(18, 90, 50), [25.0, 80, 40, 60], True)
# Nothing limits 'dose', so its extremes test overflow and underflow.
FAMILY_TERMS = (LinearTerm(("dose",)), AGE, CITY)


def build_terms_model():
    factors = [
        InteractionFactor(AGE, (0.02, 0.5, 0.3, -0.2), 1.1, (0.5, 1.6), 0.9),
        InteractionFactor(CITY, (0.4, -0.3, 0.1, 0.9), 0.1, (-0.3, 0.5), 0.05),
        InteractionFactor(WEIGHT, (1.0,), 75.0, (45, 110), 70),
    ]
    terms = [
        replace(WEIGHT, names=("weight", "visit"), date_names=("visit",)),
        AGE,
        build_spline("dose", np.linspace(0, 2.5, 9), [], True),
        MonotoneSplineTerm.from_spline(build_spline("income", np.geomspace(1, 1e4, 50), [3.0, 200, 12, 40], True)),
        InteractionTerm((factors[0], factors[1]), (-0.1, 0.2)),
        InteractionTerm((factors[2], factors[1]), (-np.inf, np.inf)),
        SparseLinearTerm(("gene0",)),
        CITY,
        CategoricalTerm("genotype", ("AA", "Aa", "(rare levels)"), {"aa": "(rare levels)"}, "(rare levels)"),
        CategoricalTerm("grade", ("1", "2", "10", "2.5"), fallback_level="2"),
        CategoricalTerm("smoker", ("0", "1")),
        FixedEffectTerm("period", tuple(f"2020-0{month}-01 00:00:00" for month in (1, 2, 3))),
    ]
    options = ReadOptions(learned={"missing_code:weight": "-5 -6", "placeholder_date:visit": "1970-01-01"})
    return build_model(
        terms,
        training_read_options=options,
        missing_codes=("-999", "Unknown", "2020-02-01"),
        missing_in={"age": (999.0,), "dose": (-99.9,)},
        level_types={"period": "date"},
    )


def build_derived_model():
    rows = build_rows().astype({"smoker": "str"}).astype(dict.fromkeys(["city", "genotype", "smoker"], "category"))
    texts = {f"derived {index}": text for index, text in enumerate(DERIVED_NUMBERS)}
    terms = [LinearTerm(tuple(texts)), CategoricalTerm("size", ("small", "large", "(blank)"))]
    terms.append(CategoricalTerm("half", ("0", "1", "1.5")))
    texts |= {"size": "if(weight < 70, 'small', 'large')", "half": "count / 2"}
    steps = tuple(DerivedColumn(Expression.from_text(text, name, rows), name) for name, text in texts.items())
    return build_model(terms, transforms=steps)


def build_transform_model(transform, terms=None):
    return build_model(terms or [LinearTerm(transform.output_columns)], transforms=(transform,))


def build_count_model(method):
    genes = tuple(f"gene{index}" for index in range(4))
    return build_transform_model(CountNormalization(genes[:2], method, genes, (20.0, 5.0, 80.0, 11.0)))


def build_survival_model(*, has_strata=False, has_entry=False, has_competing=False):
    """Return a Cox model with random baseline hazards at the times 1 to 12."""
    rng = np.random.default_rng(2)
    pooled, *by_stratum = (
        np.column_stack([np.arange(1.0, 13), rng.exponential(0.05, (12, 1 + has_competing)).cumsum(axis=0)])
        for _ in range(3)
    )
    family = replace(FAMILIES["cox"], stratum_levels=("AA", "Aa", "aa") if has_strata else ())
    roles = ({"strata": "genotype"} if has_strata else {}) | ({"entry": "start"} if has_entry else {})
    model = build_model(FAMILY_TERMS, family, roles=roles)
    competing_slopes = model.slopes * rng.normal(size=len(model.slopes)) if has_competing else None
    hazard = BaselineHazard(pooled, dict(enumerate(by_stratum)) if has_strata else {}, competing_slopes)
    return replace(model, baseline_hazard=hazard)


def build_family_model(name, **fields):
    family = FAMILIES[name]
    if name in ("multinomial", "ordinal"):
        family = type(family)(("low", "it's", "=high"))
    return build_model(FAMILY_TERMS, family, **fields)


MODEL_BUILDERS = {
    **{name: partial(build_family_model, name) for name in FAMILIES},
    "exposure": partial(build_family_model, "poisson", exposure="years"),
    "log outcome": lambda: build_model([WEIGHT, AGE, CITY], smearing=1.2),
    "no variables": lambda: build_model([], FAMILIES["poisson"], exposure="years"),
    "terms": build_terms_model,
    "special text": lambda: build_model(
        [LinearTerm((*SPECIAL_NAMES[1:], "prediction")), CategoricalTerm(SPECIAL_NAMES[0], SPECIAL_LEVELS)]
    ),
    "derived columns": build_derived_model,
    "date parts": lambda: build_transform_model(
        DateParts("visit", tuple(LEVELS_BY_PART)),
        [CategoricalTerm(f"visit ({part})", levels) for part, levels in LEVELS_BY_PART.items()],
    ),
    "one-hot": lambda: build_transform_model(
        OneHotMerge("arm", ("arm_a", "arm_b", "arm_c"), tuple("abc")), [CategoricalTerm("arm", (*"abc", "(blank)"))]
    ),
    "total count": partial(build_count_model, TOTAL_COUNT),
    "median of ratios": partial(build_count_model, MEDIAN_OF_RATIOS),
    "number pair": lambda: build_transform_model(NumberPairSplit("pressure", ("systolic", "diastolic"))),
    "option list": lambda: build_transform_model(
        OptionListSplit("travel", ";", ("Bus", "Bike", "Car", "Other (tram;bus;boat)"))
    ),
    "words": lambda: build_model([BagOfWordsTerm("comment", ("good", "bad", "très"))]),
}
HORIZON_MODEL_BUILDERS = {
    "horizon": build_survival_model,
    "horizon with strata and entry": partial(build_survival_model, has_strata=True, has_entry=True),
    "competing": partial(build_survival_model, has_competing=True),
    "competing with strata and entry": partial(
        build_survival_model, has_strata=True, has_entry=True, has_competing=True
    ),
}
CASE_NAMES = [*MODEL_BUILDERS, *HORIZON_MODEL_BUILDERS, *RELEASED_MODEL_PATHS]


def draw_rows_for_model(model):
    """Return random rows for `model`, which has no transforms, with missing values, unseen levels and extremes."""
    rng = np.random.default_rng(3)
    levels = {term.name: term.levels for term in model.encoding.categorical_terms}
    means = dict(zip(model.encoding.column_names, model.means, strict=True))
    columns = {}
    for name, column_type in model.column_types.items():
        if column_type in ("category", "text"):
            words = [word for term in model.encoding.bag_of_words_terms for word in term.vocabulary]
            columns[name] = draw_values(rng, [*levels.get(name, words), "never seen", None])
        elif name == model.exposure:
            columns[name] = draw_values(rng, [0.5, 1, 3])
        else:
            values = draw_values(rng, [*(means.get(name, 1) * np.linspace(0.2, 3, 15)).round(2), np.nan])
            columns[name] = pd.to_datetime(np.round(values), unit="D") if column_type == "date" else values
    return pd.DataFrame(columns)


@cache
def build_case(name):
    """Return the `FormulaCase` called `name`, one of `CASE_NAMES`."""
    if name in RELEASED_MODEL_PATHS:
        model = read_model(Path(__file__).parent / RELEASED_MODEL_PATHS[name])
        return FormulaCase(model, draw_rows_for_model(model))
    if name in HORIZON_MODEL_BUILDERS:
        return FormulaCase(HORIZON_MODEL_BUILDERS[name](), build_rows(), 9.5)
    return FormulaCase(MODEL_BUILDERS[name](), build_rows())
