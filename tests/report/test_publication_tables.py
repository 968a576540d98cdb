"""The descriptive table, and the table of unadjusted and adjusted effects."""

import io

import docx
import numpy as np
import pytest
import statsmodels.formula.api as smf

import shortlist
from shortlist.analysis.analysis import UNIVARIABLE_EFFECTS
from shortlist.export.files import build_file_renderers
from shortlist.report.check_results import CheckResults
from shortlist.report.publication_tables import build_adjustment_table, build_descriptive_table
from simulate import TEXTBOOK_SETTINGS, simulate_mixed_table

FRAME = simulate_mixed_table()
FRAME["y"] = np.where(FRAME["y"] + 2 * FRAME.pop("noise") > 2.5, "yes", "no")
FRAME.loc[:9, "region"] = None


@pytest.fixture(scope="module")
def checks():
    """The checks without resampling, for a logistic selection on `FRAME`."""
    result = shortlist.select(FRAME, "y", folds=3, repeats=1, keep=["region", "age"], **TEXTBOOK_SETTINGS)
    return CheckResults.from_analysis(result.analysis, include_resampling=False)


@pytest.mark.slow
def test_descriptive_table_has_quartiles_counts_and_missing_values_by_outcome(checks):
    table = build_descriptive_table(checks)
    cells = table.frame.rename(columns=table.titles).set_index(["variable", "value"])
    events = FRAME[FRAME["y"] == "yes"]
    assert list(cells) == ["All (n = 300)", f"y = no (n = {300 - len(events)})", f"y = yes (n = {len(events)})"]

    overall_cells, _, event_cells = (cells[title] for title in cells)
    median, low, high = events["age"].quantile([0.5, 0.25, 0.75])
    assert event_cells["age", "median (IQR)"] == f"{median:.4g} ({low:.4g} to {high:.4g})"
    assert overall_cells["age", "missing"] == "30 (10.0%)"
    assert overall_cells["region", "missing"] == "10 (3.3%)"
    is_south = events["region"] == "south"
    assert event_cells["region", "south"] == f"{is_south.sum()} ({is_south.mean():.1%})"


def test_unadjusted_effect_matches_univariable_logistic_regression(checks):
    actual = checks.run_check(UNIVARIABLE_EFFECTS).set_index("variable").loc["size"]
    reference_fit = smf.logit("I(1 * (y == 'yes')) ~ size", FRAME).fit(disp=False)
    design = checks.selection.design
    contrast_size = design.build_contrasts(design.encoding.index_by_variable["size"])[0].weights[0]
    assert actual["estimate"] == pytest.approx(contrast_size * reference_fit.params["size"])
    expected_interval = contrast_size * reference_fit.conf_int().loc["size"].to_numpy()
    assert actual[["ci_low", "ci_high"]].tolist() == pytest.approx(expected_interval, rel=0.05)


def test_adjusted_effect_matches_summary(checks):
    cell = build_adjustment_table(checks).frame.set_index("variable").at["size", "adjusted"]
    expected = np.exp(checks.summary.table.at["size", "estimate"])
    assert float(cell.split()[0]) == pytest.approx(expected, rel=0.05)


def test_docx_export_contains_both_tables(checks):
    document = docx.Document(io.BytesIO(build_file_renderers(checks.analysis)["tables.docx"]()))
    report_tables = (build_descriptive_table(checks), build_adjustment_table(checks))
    actual = [[[cell.text for cell in column.cells] for column in table.columns] for table in document.tables]
    for report_table in report_tables:
        expected = [[column.title, *column.cells] for column in report_table.format_columns()]
        assert expected in actual


@pytest.mark.slow
def test_every_spline_contrast_has_unadjusted_and_adjusted_effect():
    frame = simulate_mixed_table()
    frame["y"] += 0.005 * (frame["size"] - 100) ** 2
    analysis = shortlist.select(frame, "y", folds=3, repeats=1).analysis
    table = build_adjustment_table(CheckResults.from_analysis(analysis, include_resampling=False)).frame
    assert (table["variable"] == "size").sum() > 2
    assert table[["unadjusted", "adjusted"]].ne("").all(axis=None)
