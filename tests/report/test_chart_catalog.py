"""Which charts apply to an analysis, and the validity and data of their specs."""

import html
import json

import altair as alt
import numpy as np
import pandas as pd
import pytest
import vl_convert

import shortlist
from shortlist import examples
from shortlist.analysis.analysis import CHECKS, SUMMARY
from shortlist.report.charts.catalog import build_chart, build_charts
from shortlist.report.charts.style import build_log_scale, inline_datasets
from shortlist.report.charts.tuning import plot_coefficient_paths, plot_cv_curve
from simulate import TEXTBOOK_SETTINGS

SPECIAL_CHARACTER_NAMES = ["<b>x</b>", "=1+1", "a.b[0]", 'it\'s "q"', "价格"]


def run_checks(result, *check_names):
    """Run and cache the checks in `check_names`, and return `result`."""
    for name in check_names:
        result.analysis.run_check(CHECKS[name])
    return result


def get_first_dataset(spec):
    """Return the records of the first layer's dataset in `spec`."""
    return inline_datasets(spec)["datasets"]["rows0"]


def render_svg(spec):
    """Render `spec` to SVG. Serialization fails if it contains NaN or infinity."""
    return vl_convert.vegalite_to_svg(json.dumps(inline_datasets(spec), allow_nan=False))


@pytest.fixture(scope="module")
def result():
    """A selection whose five true variables have `SPECIAL_CHARACTER_NAMES`, with the checks that charts need."""
    new_names = {f"x{index}": name for index, name in enumerate(SPECIAL_CHARACTER_NAMES)}
    frame = examples.textbook(100, 12).rename(columns=new_names)
    return run_checks(shortlist.select(frame, "y"), "refit", "effect_curves", "evidence", "stability", "worth")


@pytest.mark.slow
def test_building_charts_runs_no_check():
    analysis = shortlist.select(examples.textbook(), "y").analysis
    assert list(build_charts(analysis)) == ["cv_curve", "paths", "price", "coefficients"]
    assert not any(map(analysis.is_cached, CHECKS.values()))


@pytest.mark.slow
def test_every_chart_is_valid_and_renders_names_as_literal_text(result):
    charts = build_charts(result.analysis)
    assert {"forest", "stability", "worth", *result.selection.family.diagnostic_plots} <= set(charts)
    for chart_name, chart in charts.items():
        svg = render_svg(chart.spec)
        alt.LayerChart.validate(inline_datasets(chart.spec))
        assert "<b>" not in svg
        if chart_name in ("paths", "coefficients", "stability", "worth", "forest"):
            assert all(f">{name}" in html.unescape(svg) for name in SPECIAL_CHARACTER_NAMES), chart_name


def test_cv_curve_data_matches_cv_table(result):
    records = get_first_dataset(build_chart(result.analysis, "cv_curve").spec)
    assert [record["lambda"] for record in records] == result.cv["lambda"].tolist()
    assert [record["high"] - record["low"] for record in records] == pytest.approx(2 * result.cv["se"].to_numpy())


def test_forest_plot_data_matches_summary(result):
    records = get_first_dataset(build_chart(result.analysis, "forest").spec)
    assert [record["name"] for record in records] == [f"{name}, per 1" for name in result.summary.index]
    assert [record["ci_low"] for record in records] == result.summary["ci_low"].tolist()


@pytest.mark.slow
def test_spec_size_is_bounded_for_wide_and_tall_tables():
    wide = shortlist.select(examples.textbook(40, 5000), "y", penalty="ridge", repeats=1).analysis
    tall = run_checks(shortlist.select(examples.textbook(50_000, 6), "y"), "refit").analysis
    for chart in [*build_charts(wide).values(), *build_charts(tall).values()]:
        assert len(json.dumps(inline_datasets(chart.spec))) < 300_000
    assert "The first 30 of 5,000" in build_chart(wide, "coefficients").caption


@pytest.mark.slow
@pytest.mark.parametrize("choices", [{"penalty": "ols"}, {"at_lambda": 1e9}, {"lambdas": [1, 0.1, 0], "rule": "min"}])
def test_charts_render_without_nan_for_ols_empty_selection_and_zero_lambda(choices):
    frame = examples.textbook(100, 6)
    frame["y"] = np.where(frame["y"] + np.random.default_rng(0).normal(0, 4, 100) > 0, "yes", "no")
    result = run_checks(shortlist.select(frame, "y", repeats=1, **choices), "refit", "evidence")
    charts = build_charts(result.analysis)
    assert ("cv_curve" in charts) == ("penalty" not in choices)
    for chart in charts.values():
        assert "NaN" not in render_svg(chart.spec)


@pytest.mark.parametrize("plot_chart", [plot_cv_curve, plot_coefficient_paths])
def test_changing_lambda_reuses_layout_and_replaces_datasets(result, plot_chart):
    stronger_result = result.at(3 * result.lambda_)
    original_spec = plot_chart(result.analysis)
    updated_spec = plot_chart(stronger_result.analysis)
    assert updated_spec["layer"] is original_spec["layer"]
    assert original_spec["datasets"]["chosen"]["lambda"][0] == result.lambda_
    assert updated_spec["datasets"]["chosen"]["lambda"][0] == stronger_result.lambda_


@pytest.mark.slow
def test_linear_and_categorical_effect_charts_use_summary_intervals():
    frame = examples.textbook(200, 6).assign(x0=lambda rows: 500 * rows["x0"])
    frame["x1"] = pd.cut(frame["x1"], [-9, -0.6, 0.6, 9], labels=["low", "mid", "high"]).astype(str)
    result = run_checks(
        shortlist.select(frame, "y", repeats=1, folds=3, **TEXTBOOK_SETTINGS), "effect_curves", "evidence"
    )
    datasets = {chart.title: chart.spec["datasets"] for chart in build_charts(result.analysis, ["effects"]).values()}
    summary = result.analysis.run_check(SUMMARY)

    line = datasets["x0"]["rows2"]
    contrast_size = float(summary.table.at["x0", "contrast"].removeprefix("per ").replace(",", ""))
    contrasts_from_mean = (line["value"].iloc[-1] - frame["x0"].mean()) / contrast_size
    expected = contrasts_from_mean * summary.table.loc["x0", ["estimate", "ci_low", "ci_high"]].to_numpy(float)
    assert line[["effect", "low", "high"]].iloc[-1].tolist() == pytest.approx(expected)

    levels = datasets["x1"]["rows0"]
    levels = levels.set_index(levels["name"].str.split().str[0])
    assert levels.at["low", "effect"] == 0  # the lowest level of a known scale is the reference
    assert levels.loc[summary.levels["value"], "low"].tolist() == pytest.approx(summary.levels["ci_low"].tolist())


def test_log_scale_has_few_ticks_over_extreme_ratios_from_separation():
    ticks = build_log_scale(1e-304, 1e304)["axis"]["values"]
    assert 3 <= len(ticks) <= 8
    assert 1 in ticks
