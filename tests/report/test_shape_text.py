"""Text and charts for splines, missing indicators, interactions, winsorized values and the guarded 1-SE rule."""

import re

import altair as alt
import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.analysis.analysis import EFFECT_CURVES
from shortlist.export.methods_section import build_methods_section
from shortlist.inference.monotone_segments import MonotoneSegment
from shortlist.inference.partial_effects import PartialEffect
from shortlist.report.charts.catalog import build_chart, build_charts
from shortlist.report.charts.style import inline_datasets
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_tables import build_selected_table
from shortlist.report.shape_text import describe_trend
from shortlist.report.summary_text import describe_winsorized_values, format_headline

CHOICES = {"shapes": True, "penalty": "relaxed_lasso", "rule": "guarded_1se", "repeats": 1, "folds": 5}


@pytest.fixture(scope="module")
def analysis():
    """An analysis with a spline in age, a dose × sex interaction, informative missing income and one extreme dose."""
    rng = np.random.default_rng(0)
    row_count = 800
    age = rng.uniform(18, 80, row_count)
    dose, income, noise = rng.normal(10, 2, (3, row_count))
    sex = rng.choice(["f", "m"], row_count)
    is_missing = rng.random(row_count) < 0.2
    dose_effect = (dose - 8) * np.where(sex == "f", 1.5, 0.5)
    y = 0.3 * np.minimum(age, 40) + dose_effect + 3 * is_missing + rng.normal(0, 1, row_count)
    frame = pd.DataFrame({"age": age, "dose": dose, "sex": sex, "income": np.where(is_missing, np.nan, income)})
    frame = frame.assign(noise=noise, y=y, constant=1)
    frame.loc[6, "dose"] = 120
    frame.loc[:2, "y"] = np.nan
    return shortlist.select(frame, "y", **CHOICES).analysis


def test_headline_counts_interactions_separately_from_variables(analysis):
    assert format_headline(analysis).endswith("keeps 4 of 5 variables, with 1 interaction.")


def test_winsorized_value_is_reported_with_its_row_number(analysis):
    assert "'dose' in data row 7 (120 to 1" in describe_winsorized_values(analysis)[0]


def test_methods_section_reports_terms_and_exclusions(analysis):
    paragraph, references = build_methods_section(CheckResults.from_cache(analysis)).blocks
    expected_fragments = (
        "3 rows with",
        "'constant' (",
        "winsorized 1 extreme",
        "splines in 'age'",
        "'income'",
        "'dose × sex'",
        "beyond the observed range",
    )
    for fragment in expected_fragments:
        assert fragment in paragraph.text
    assert any("Harrell" in reference for reference in references.items)


def test_cv_caption_explains_guarded_lambda_only_when_it_differs_from_1se():
    x = np.random.default_rng(1).normal(size=(300, 4))
    y = x @ [3, 2, 1, 1]
    y[0] += 90
    frame = pd.DataFrame(x, columns=list("abcd")).assign(y=y)
    guarded = shortlist.select(frame, "y", **CHOICES | {"penalty": "lasso", "shapes": False})
    textbook = guarded.at("1se")
    assert guarded.lambda_ < textbook.lambda_
    expected = f"would take λ = {textbook.lambda_:.4g} and keep {len(textbook.selected)} variable"
    assert expected in build_chart(guarded.analysis, "cv_curve").caption
    assert "would take" not in build_chart(textbook.analysis, "cv_curve").caption


def test_selected_table_describes_functional_form_of_each_variable(analysis):
    table = build_selected_table(CheckResults.from_analysis(analysis, include_resampling=False))
    shapes = table.frame.dropna(subset="shape").set_index("variable")["shape"]
    breakpoint_age = int(re.fullmatch(r"increases until age = (\d+), then levels off", shapes["age"])[1])
    assert 35 <= breakpoint_age <= 45
    assert shapes["dose"] == "linear; stronger where sex is f"
    assert shapes["income"] == "linear; missing indicator"
    assert shapes["sex"] == "2 levels; interacts with dose"


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        ([(-1, -1, 1203), (1, 2, 5000)], "decreases until x = 1,200, then increases"),
        (
            [(0, 0, 990), (1, 1, 3040), (1, 3, 5000)],
            "is constant until x = 1,000, then increases until x = 3,000, then more steeply",
        ),
        ([(1, 1, 1000), (1, 3, 2000), (1, 9, 5000)], "increases until x = 1,000, then more steeply"),
        (
            [(-1, -1, 500), (1, 1, 1300), (1, 3, 1600), (-1, -1, 5000)],
            "decreases until x = 500, then increases until x = 1,600, then decreases",
        ),
        ([(-1, -1, 5000)], "decreases, with slight curvature"),
    ],
)
def test_spline_is_described_by_its_monotone_segments(segments, expected):
    points = pd.DataFrame({"value": [0.0, 5000]})
    effect = PartialEffect("x", "number", points, None, None, [MonotoneSegment(*segment) for segment in segments])
    assert describe_trend(effect) == expected


def test_partial_effect_charts_use_original_units_and_include_histogram(analysis):
    effects = CheckResults.from_analysis(analysis, include_resampling=False).get(EFFECT_CURVES)
    specs = {chart.title: inline_datasets(chart.spec) for chart in build_charts(analysis, ["effects"]).values()}
    assert set(specs) == {"age", "dose", "income", "sex", "dose by sex"}
    for spec in specs.values():
        alt.LayerChart.validate(spec)

    histogram, _, line = map(pd.DataFrame, specs["age"]["datasets"].values())
    pd.testing.assert_frame_equal(line[["value", "effect", "low", "high"]], effects.variables["age"].points)
    assert histogram["top"].max() < line["low"].min()
    assert histogram["value"].min() == pytest.approx(18, abs=1)

    lines_by_sex = pd.DataFrame(specs["dose by sex"]["datasets"]["rows0"]).groupby("name")
    slopes = {sex: np.polyfit(points["value"], points["effect"], 1)[0] for sex, points in lines_by_sex}
    assert slopes == pytest.approx({"f": 1.5, "m": 0.5}, abs=0.1)
