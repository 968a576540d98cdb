"""The sample size criteria against pmsampsize and published examples, and what is said about a study's size."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

import shortlist
from glmnet.pmsampsize_cases import C_STATISTIC_GRID, GRID, REFERENCE_PATH
from shortlist.analysis.sample_size import SampleSize, estimate_adjusted_r2
from shortlist.analysis.sample_size_criteria import (
    BinaryCriteria,
    ContinuousCriteria,
    Criterion,
    MultinomialCriteria,
    SurvivalCriteria,
)
from shortlist.cli.rendering import render_brief_summary
from shortlist.messages.errors import InputError
from shortlist.report.check_results import CheckResults
from shortlist.report.sample_size import list_sample_size_cautions, summarize_sample_size
from shortlist.result import Result
from shortlist.settings import Settings
from simulate import TEXTBOOK_SETTINGS

REFERENCE = json.loads(REFERENCE_PATH.read_text())


def select_quickly(frame, **choices):
    """Return the textbook Lasso's result for the column "y" of `frame`, with `choices`."""
    return shortlist.select(frame, "y", folds=3, repeats=1, **TEXTBOOK_SETTINGS | choices)


@pytest.fixture(scope="module")
def small_study():
    """A selection with 59 events in 189 rows, from seven numeric candidates and one with three levels."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(189, 7))).add_prefix("x").assign(race=rng.choice(list("abc"), 189))
    return select_quickly(frame.assign(y=(frame["x0"] + rng.normal(0, 2, 189)).rank() > 130))


@pytest.mark.parametrize(
    ("family", "build_criteria"),
    [
        ("gaussian", lambda value: ContinuousCriteria(2 * value - 0.1, 1)),
        ("binomial", BinaryCriteria),
        ("cox", SurvivalCriteria),
    ],
)
def test_required_rows_equal_pmsampsize(family, build_criteria):
    actual = [max(build_criteria(value).count_rows(count, r2).values()) for count, r2, value in GRID]
    assert actual == REFERENCE[f"{family}-r2-1.0"]


def test_c_statistic_agrees_with_the_simulation_of_pmsampsize():
    for (count, c_statistic, prevalence), expected in zip(C_STATISTIC_GRID, REFERENCE["binomial-c-1.0"], strict=True):
        criteria = BinaryCriteria(prevalence)
        rows = criteria.count_rows(count, criteria.convert_c_statistic(c_statistic))
        assert max(rows.values()) == pytest.approx(expected, rel=0.02)


def test_survival_c_index_converts_to_the_r2_of_a_simulated_cox_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    times = rng.exponential(np.exp(-0.7 * x))
    c_index = np.mean(x[:, None] > x, where=times[:, None] < times)
    model = PHReg(times, x[:, None])
    cox_snell_r2 = -np.expm1(-2 * (model.loglike([0.7]) - model.loglike([0.0])) / len(x))
    criteria = SurvivalCriteria(1.0)
    # The published conversion is an approximation.
    assert criteria.convert_c_statistic(c_index) * criteria.max_r2 == pytest.approx(cox_snell_r2, rel=0.15)


def test_multinomial_criteria_match_the_ovarian_tumour_example_of_pate():
    counts = np.array([2557, 186, 176, 467, 120])
    rows = MultinomialCriteria(tuple(counts / counts.sum())).count_rows(17, 0.15)
    assert rows[Criterion.OPTIMISM] == 1477
    assert rows[Criterion.OVERALL_RISK] == 524
    # The two rarest classes decide: the binary criterion for that pair, divided by the pair's share of the rows.
    pair_rows = BinaryCriteria(120 / 296).count_rows(17, 0.15)[Criterion.SHRINKAGE]
    assert rows[Criterion.SHRINKAGE] == pytest.approx(pair_rows * counts.sum() / 296, rel=0.005)


def test_small_study_counts_parameters_and_is_reported_in_the_terminal(small_study):
    size = small_study.part("sample_size")
    assert (size.row_count, size.event_count, size.parameter_count) == (189, 59, 9)
    assert size.required_rows == REFERENCE["binomial-r2-1.0"][GRID.index((9, 0.15, 59 / 189))]
    text = " ".join(render_brief_summary(CheckResults.from_analysis(small_study.analysis, False)).split())
    assert text.count("Small study: 189 rows (59 events) for 9 candidate parameters") == 1


def test_anticipated_r2_changes_the_requirement_without_a_new_fit(small_study):
    small_study.part("sample_size")
    settings = small_study.settings.replace(anticipated_r2=0.5)
    assert settings.matches_through_stage("curve", small_study.settings)
    size = Result(small_study.analysis.with_settings(settings)).part("sample_size")
    assert size.required_rows == REFERENCE["binomial-r2-1.0"][GRID.index((9, 0.5, 59 / 189))]


def test_strong_fit_withdraws_the_caution_that_rests_on_the_default_r2():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 10))).add_prefix("x")
    frame["y"] = 50 + 2 * frame["x0"] + rng.normal(size=300)
    result = select_quickly(frame, penalty="ols")
    size = result.part("sample_size")
    assert size.is_too_small
    assert estimate_adjusted_r2(result.selection, size) == pytest.approx(result.refit.rsquared_adj)
    assert list_sample_size_cautions(CheckResults(result.analysis)) == []


def test_supported_parameters_is_the_largest_count_without_overfitting():
    criteria = BinaryCriteria(0.5)
    count = SampleSize(1000, 500, 50, criteria).supported_parameters
    assert SampleSize(1000, 500, count, criteria).required_rows <= 1000
    assert SampleSize(1000, 500, count + 1, criteria).required_rows > 1000


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (SampleSize(100, 40, 10_000, BinaryCriteria(0.4)), "Exploratory study"),
        (SampleSize(5000, 4, 10, BinaryCriteria(0.0008)), "Small study"),
        (SampleSize(506, None, 13, ContinuousCriteria(22, 9)), "Small unless the signal is strong"),
        (SampleSize(5000, 2000, 10, BinaryCriteria(0.4)), "Large enough"),
        (SampleSize(100, None, 10, None), "No published criterion"),
    ],
)
def test_verdict(size, expected):
    assert expected in summarize_sample_size(size)


@pytest.mark.parametrize(
    "values", [{"anticipated_r2": 0}, {"anticipated_c": 1}, {"anticipated_r2": 0.2, "anticipated_c": 0.7}]
)
def test_impossible_anticipated_values_are_refused(values):
    with pytest.raises(InputError, match="anticipated"):
        Settings(target="y", **values)
