"""Reading the drawn nomogram or the exported scorecard by hand gives `Result.predict`."""

import html
import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import shortlist
from shortlist.analysis.nomogram import NomogramAxis
from shortlist.export.files import build_file_renderers
from shortlist.export.formats.chart_images import render_svg
from shortlist.report.charts.catalog import build_charts
from shortlist.report.nomogram_layout import (
    LABEL_FONT_SIZE,
    WIDTH,
    estimate_text_width,
    lay_out_nomogram,
    place_labels,
    to_pixels,
)
from shortlist.report.nomogram_lines import LineKind, NomogramLine, Tick, _build_axis_lines
from shortlist.report.nomogram_outcomes import list_risk_horizons
from shortlist.result import Result
from simulate import TEXTBOOK_SETTINGS

ROW_COUNT = 600
AGE = "患者的年龄"
SITE = "<b>a.b[0]</b>"


def simulate_table():
    """Return predictors and a linear predictor with a U shape, missing values, levels and an interaction."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            AGE: rng.uniform(20, 80, ROW_COUNT).round(),
            "income": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.uniform(0, 5000, ROW_COUNT).round()),
            SITE: rng.choice(["north", "south", "=1+1"], ROW_COUNT),
            "dose": rng.uniform(-5, 5, ROW_COUNT).round(1),
            "member": rng.choice(["no", "yes"], ROW_COUNT),
        }
    )
    eta = ((frame[AGE] - 45) / 20) ** 2 - frame["income"].fillna(0) / 2500 + (frame[SITE] == "north")
    return frame, eta + frame["dose"] * np.where(frame["member"] == "yes", 0.35, 0.05) - 0.5, rng


@pytest.fixture(scope="module")
def binary_case():
    """A binary table, and its selection with a spline and one interaction."""
    frame, eta, rng = simulate_table()
    interaction = ("dose", "member")
    other_interactions = set(combinations(sorted(frame), 2)) - {interaction}
    terms = {"curved": [AGE], "pairs": [interaction], "no_pairs": other_interactions, "keep": list(frame)}
    frame["y"] = rng.random(ROW_COUNT) < expit(eta)
    return frame, shortlist.select(frame, "y", event="True", folds=3, repeats=1, rule="min", **terms)


def fit_survival(**choices):
    """Return a table with the status "y", in which 2 is a competing event, and its selection with `choices`."""
    frame, eta, rng = simulate_table()
    frame["time"] = 1 + (100 * rng.exponential(np.exp(-eta)) * np.where(frame["member"] == "yes", 2, 1)).round()
    frame["y"] = rng.choice([0, 1, 1, 2 if choices.get("competing") else 1], ROW_COUNT)
    settings = TEXTBOOK_SETTINGS | {"duration": "time", "event": 1, "folds": 3, "repeats": 1} | choices
    return frame, shortlist.select(frame, "y", **settings)


def read_lines(result):
    """Return the position of each drawn label of the nomogram of `result`, by its line's title and "if" condition."""
    nomogram = result.part("points")
    lines = {}
    for row in lay_out_nomogram(nomogram, list_risk_horizons(result.selection, nomogram.model)):
        condition = next((text for text in row.line.conditions if text.startswith("if ")), "")
        lines.setdefault((row.line.title, condition), {}).update(
            {label.text: label.tick.position for label in row.labels}
        )
    return lines


def parse_scale(position_by_label):
    """Return the increasing numbers among the labels of `position_by_label`, and their positions."""
    pairs = [
        (float(number.replace(",", "")), position)
        for label, position in position_by_label.items()
        for number in label.split(" to ")
        if label != "missing"
    ]
    return np.array(sorted(pairs)).T


def read_position(position_by_label, value):
    """Return where a reader finds `value` among `position_by_label`, or NaN if it is beyond the line."""
    if isinstance(value, str) or np.isnan(value):
        return position_by_label[value if isinstance(value, str) else "missing"]
    return np.interp(value, *parse_scale(position_by_label), left=np.nan, right=np.nan)


def read_prediction(lines, row, outcome_title):
    """Add the points of `row` on `lines`, and read the line `outcome_title` below the total."""
    conditions = {"", *(f"if {name} = {value}" for name, value in row.items())}
    applicable_lines = {title: line for (title, condition), line in lines.items() if condition in conditions}
    total = sum(100 * read_position(line, row[title]) for title, line in applicable_lines.items() if title in row)
    position = np.interp(total, *parse_scale(applicable_lines["Total points"]), left=np.nan, right=np.nan)
    return np.interp(position, *parse_scale(applicable_lines[outcome_title])[::-1], left=np.nan, right=np.nan)


def assert_reading_matches(lines, frame, outcome_title, expected):
    """Assert that most rows of `frame` can be read on `lines`, and that `outcome_title` then gives `expected`."""
    actual = np.array([read_prediction(lines, row, outcome_title) for row in frame.to_dict("records")])
    assert np.isfinite(actual).mean() > 0.8
    assert np.nanmax(np.abs(actual - expected)) < 0.025


@pytest.mark.slow
def test_reading_the_drawing_gives_the_predicted_probability(binary_case):
    frame, result = binary_case
    lines = read_lines(result)
    assert {("dose", "if member = no"), ("dose", "if member = yes")} <= lines.keys()
    assert "missing" in lines["income", ""]
    assert_reading_matches(lines, frame, list(lines)[-1][0], result.predict(frame))


@pytest.mark.slow
def test_reading_the_drawing_gives_the_risk_by_each_horizon_and_stratum():
    frame, result = fit_survival(strata="member")
    lines = read_lines(result)
    titles = {title for title, _ in lines if title.startswith("Risk by time")}
    assert len(titles) == 3
    for title in titles:
        horizon = float(title.split()[-1].replace(",", ""))
        assert_reading_matches(lines, frame.head(150), title, result.predict(frame.head(150), horizon=horizon))

    requested = Result(result.analysis.with_settings(result.settings.replace(horizons=[30, 1e9])))
    assert {title for title, _ in read_lines(requested) if title.startswith("Risk")} == {"Risk by time 30"}


@pytest.mark.slow
def test_competing_events_refuse_an_absolute_risk_by_name():
    _, result = fit_survival(competing=[2])
    assert not any(title.startswith("Risk") for title, _ in read_lines(result))
    assert "with competing events" in build_charts(result.analysis, ["nomogram"])["nomogram"].caption


@pytest.mark.slow
def test_chart_draws_each_tick_at_its_position_and_names_as_text(binary_case):
    _, result = binary_case
    positions = [position for line in read_lines(result).values() for position in line.values()]
    chart = build_charts(result.analysis, ["nomogram"])["nomogram"]
    ticks = pd.concat(chart.spec["datasets"].values()).query("kind != 'guide' and x == x2 and y != y2")
    assert set(ticks["x"]) == set(map(to_pixels, positions))
    svg = render_svg(chart).decode()
    assert "<b>" not in svg
    assert {f">{text}<" in html.unescape(svg) for text in (AGE, SITE, "=1+1")} == {True}


def test_bend_of_a_skewed_effect_keeps_its_label():
    values = np.array([0, 2000, 5000, 8000, 10_000, 20_000, 30_000, 40_000, 50_000, np.nan])
    points = np.array([26.6, 20.5, 12.8, 8.2, 6.5, 4.3, 2.9, 1.4, 0, 12])
    (line,) = _build_axis_lines(NomogramAxis("assets", pd.DataFrame({"assets": values}), points))
    position_by_label = {label.text: label.tick.position for row in place_labels(line) for label in row.labels}
    assert_allclose([100 * read_position(position_by_label, value) for value in values], points, atol=1.5)


def test_crowded_levels_are_all_labelled_without_overlap():
    rng = np.random.default_rng(0)
    ticks = [Tick(f"{'很长的名字' * (index % 9)}{index}", rng.random() ** 3, is_required=True) for index in range(25)]
    rows = place_labels(NomogramLine(LineKind.VARIABLE, "site", ticks))
    assert len({label.text for row in rows for label in row.labels}) == len(ticks)
    for row in rows:
        for label in row.labels:
            assert label.right - label.left == pytest.approx(estimate_text_width(label.text, LABEL_FONT_SIZE))
            assert label.left <= to_pixels(label.tick.position) <= label.right <= WIDTH
        for first, second in combinations(row.labels, 2):
            assert first.side != second.side or first.right < second.left or second.right < first.left


def read_score(card, row):
    """Return the score of `row` by the rules of the exported scorecard `card`."""
    score = card["points"].iloc[0]
    conditions = {"", *(f"{name} = {value}" for name, value in row.items())}
    for name, entries in card[card["condition"].isin(conditions)].iloc[1:].groupby("variable"):
        entries = entries.set_index("value")
        value = row[name]
        if isinstance(value, str):
            score += entries["points"].get(value, entries["points"].get("any other value"))
        elif np.isnan(value):
            score += entries.at["missing", "points"]
        else:
            entries = entries.drop("missing").rename(lambda label: float(label.replace(",", "")))
            lower = entries.loc[:value].iloc[-1]
            score += lower["points"] + np.nan_to_num(lower["points_per_unit"]) * (value - lower.name)
    return score


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unseen")
@pytest.mark.parametrize(("points_to_double", "base_score", "base_odds"), [(20, 600, 50), (40, 200, 0.5)])
def test_exported_scorecard_matches_the_closed_form(binary_case, points_to_double, base_score, base_odds):
    frame, result = binary_case
    settings = result.settings.replace(points_to_double=points_to_double, base_score=base_score, base_odds=base_odds)
    rescaled = Result(result.analysis.with_settings(settings))
    assert rescaled.selection.curve is result.selection.curve
    card = pd.read_csv(io.BytesIO(build_file_renderers(rescaled.analysis)["scorecard.csv"]()), dtype={"value": str})
    assert "'=1+1" in card["value"].tolist()
    card = card.assign(value=card["value"].str.removeprefix("'"), condition=card["condition"].fillna(""))

    rows = frame.head(40).copy()
    rows.loc[0, [SITE, "dose", AGE]] = ["unseen", np.nan, np.nan]
    probabilities = result.predict(rows)
    expected = base_score + points_to_double * np.log2((1 - probabilities) / probabilities / base_odds)
    # Interpolation errs by at most 0.1% of the widest variable's points, on the spline and on the interaction.
    tolerance = 0.002 * card["points"].iloc[1:].max()
    assert_allclose([read_score(card, row) for row in rows.to_dict("records")], expected, atol=tolerance)
    assert_allclose(rescaled.part("scorecard").scale.compute_odds(expected), (1 - probabilities) / probabilities)
