"""The app, the terminal, the report, the workbook, the CSV and the JSON agree on each verdict and effect."""

import html
import io
import json
import re
from itertools import cycle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shortlist.cli.rendering import render_summary
from shortlist.export.files import build_file_renderers
from shortlist.families import FAMILIES
from shortlist.report.check_results import CheckResults
from shortlist.result import Result
from shortlist.solvers.penalties import PENALTIES

EFFECT_COLUMNS = ["estimate", "ci_low", "ci_high"]
ROW_COUNT = 240
ORDERED_LEVELS = ["low", "mid", "top"]
P_VALUE_PATTERN = r"<0\.001|\d\.\d{3}"


def draw_ordinal_outcome(rng, eta):
    """Draw one of `ORDERED_LEVELS` per row from a proportional-odds model with linear predictor `eta`."""
    return np.array(ORDERED_LEVELS)[np.digitize(2 * eta + rng.logistic(size=ROW_COUNT), [-1, 1])]


# By family: a function that draws the outcome from the linear predictor, and the settings that the family requires.
OUTCOMES = {
    "gaussian": (lambda rng, eta: eta + rng.normal(size=ROW_COUNT), {}),
    "binomial": (lambda rng, eta: np.where(rng.logistic(size=ROW_COUNT) < 2 * eta, "Yes", "No"), {}),
    "poisson": (lambda rng, eta: rng.poisson(np.exp(eta)), {}),
    "gamma": (lambda rng, eta: rng.gamma(3, np.exp(eta) / 3), {}),
    "tweedie": (lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta)), 1), {}),
    "share": (lambda rng, eta: rng.binomial(5, 1 / (1 + np.exp(-eta))) / 5, {"trials": "extra"}),
    "cox": (lambda rng, eta: (rng.random(ROW_COUNT) < 0.8).astype(int), {"duration": "extra"}),
    "multinomial": (draw_ordinal_outcome, {}),
    "ordinal": (draw_ordinal_outcome, {"order": ORDERED_LEVELS}),
    "matched": (lambda rng, eta: (rng.logistic(size=ROW_COUNT) < 2 * eta).astype(int), {"strata": "extra"}),
}


def simulate_table(family):
    """Return a table whose outcome `y` is of `family`. The column `extra` holds its trials, follow-up time or set."""
    rng = np.random.default_rng(3)
    dose, weak, noise = rng.normal(size=(3, ROW_COUNT))
    site = rng.choice(["north", "south", "east"], ROW_COUNT)
    smokes = rng.choice(["No", "Yes"], ROW_COUNT)
    eta = 0.7 * dose + 0.15 * weak + 0.9 * (site == "east") - 0.8 * (smokes == "Yes")
    columns = {"dose": 300 * dose, "weak": weak, "noise": noise, "site": site, "smokes": smokes}
    extra_by_family = {"share": 5, "cox": rng.exponential(np.exp(-eta)), "matched": np.arange(ROW_COUNT) // 4}
    if family in extra_by_family:
        columns["extra"] = extra_by_family[family]
    draw_outcome, _ = OUTCOMES[family]
    return pd.DataFrame(columns | {"y": draw_outcome(rng, eta)}).round(4)


def extract_table_rows(report_html):
    """Return the text of each table row in `report_html`."""
    return [html.unescape(re.sub(r"<[^>]+>", " ", row)) for row in re.findall(r"(?s)<tr.*?</tr>", report_html)]


def read_effect_sheets(workbook_content):
    """Return each variable's first row on the sheets of effects in `workbook_content`."""
    frames = []
    for sheet in openpyxl.load_workbook(io.BytesIO(workbook_content)):
        if sheet.title in ("Selected", "Not selected"):
            _, titles, *cells = sheet.values
            frames.append(pd.DataFrame(cells, columns=titles))
    return pd.concat(frames).drop_duplicates("Variable").set_index("Variable")


def strip_markdown(line):
    """Return `line` without backslashes, badge markup and table borders, and with whitespace collapsed."""
    return " ".join(re.sub(r":\w+-badge\[|[]|]", " ", line.replace("\\", "")).split())


def assert_line_matches_summary(lines, name, expected_row, to_display_scale):
    """Assert that the first of `lines` to start with `name` shows `expected_row`, up to its displayed precision."""
    line = next(line for line in map(strip_markdown, lines) if line.startswith(f"{name} "))
    p_text = re.search(rf"({P_VALUE_PATTERN})(?: (?:{P_VALUE_PATTERN}))? {expected_row['verdict']}$", line)[1]  # then q
    assert expected_row["contrast"][:20] in line
    if p_text.startswith("<"):
        assert expected_row["p_adjusted"] < 0.001
    else:
        assert float(p_text) == pytest.approx(expected_row["p_adjusted"], abs=5e-4)
    if not np.isnan(expected_row["estimate"]):
        effect_texts = re.search(r"(\S+) \((\S+) to (\S+)\)", line.replace(",", "")).groups()
        expected_values = to_display_scale(expected_row[EFFECT_COLUMNS].astype(float))
        for text, expected in zip(effect_texts, expected_values, strict=True):
            decimal_count = len(text.partition(".")[2])
            assert float(text) == pytest.approx(expected, abs=0.501 * 10.0**-decimal_count)


@pytest.mark.parametrize(("family", "penalty"), list(zip(FAMILIES, cycle(PENALTIES))))
def test_every_output_matches_summary(app, monkeypatch, family, penalty):
    monkeypatch.setattr("shortlist.export.formats.html_report.build_charts", lambda analysis, names: {})
    monkeypatch.setattr("shortlist.ui.views.sections.build_charts", lambda analysis, names: {})
    monkeypatch.setattr("shortlist.sensitivity.stability.DEFAULT_SUBSAMPLE_PAIRS", 5)
    _, family_settings = OUTCOMES[family]
    app.upload_table(simulate_table(family), "y")
    app.change_settings(family=family, penalty=penalty, folds=2, repeats=1, **family_settings)
    refit_lines = app.open_page("refit").select_tab("refit tab", "Allowing for selection").text.splitlines()
    survivors_lines = app.open_page("survivors").text.splitlines()
    result = Result(app.analysis)
    summary = result.summary
    renderers = build_file_renderers(result.analysis, trust=True)
    to_display_scale = (lambda values: values) if family == "gaussian" else np.exp
    assert {"dose", "site", "smokes"} <= set(summary.index)
    assert "Yes against No" in summary.at["smokes", "contrast"]

    terminal_text = render_summary(CheckResults.from_analysis(result.analysis, True))
    report_html = renderers["report.html"]().decode()
    markdown_lines = renderers["coefficients.md"]().decode().splitlines()
    outputs = [
        survivors_lines,
        refit_lines,
        terminal_text.splitlines(),
        extract_table_rows(report_html),
        markdown_lines,
    ]
    sheet = read_effect_sheets(renderers["report.xlsx"]())
    lower_bound_index = sheet.columns.get_loc("95% low")
    sheet_effects = sheet.iloc[:, lower_bound_index - 1 : lower_bound_index + 2]
    selected_csv = pd.read_csv(io.BytesIO(renderers["selected.csv"]()), index_col="variable")
    json_summary = pd.DataFrame(json.loads(renderers["result.json"]())["summary"]).T

    assert sorted(selected_csv.index) == sorted(result.selected)
    numeric_columns = [*EFFECT_COLUMNS, "p_adjusted"]
    for name, row in summary.iterrows():
        for lines in outputs:
            assert_line_matches_summary(lines, name, row, to_display_scale)
        for table in (json_summary, selected_csv) if row["selected"] else (json_summary,):
            assert table.at[name, "verdict"] == row["verdict"]
            assert_allclose(table.loc[name, numeric_columns].to_numpy(float), row[numeric_columns].to_numpy(float))
        assert sheet.at[name, "Verdict"] == row["verdict"]
        assert_allclose(sheet_effects.loc[name].to_numpy(float), to_display_scale(row[EFFECT_COLUMNS].to_numpy(float)))
        if not np.isnan(row["estimate"]):
            assert row["ci_low"] < row["estimate"] < row["ci_high"]
    accuracy_text = re.search(r"In nested cross-validation, .*? ± [\d.]*\d", " ".join(survivors_lines))[0]
    assert accuracy_text in " ".join(terminal_text.split())
    assert accuracy_text in report_html
