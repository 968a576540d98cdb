"""Every format shows the same coefficient table, which is that of a plain statsmodels fit."""

import html
import io
import re

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from export.fixtures import select_quickly
from shortlist.cli.rendering import render_summary
from shortlist.export.files import build_file_renderers
from shortlist.report.check_results import CheckResults

TERMS = ["dose", "weight"]
NUMBER_PATTERN = re.compile(r"[-+]?\d+(?:\.\d+)?")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    predictors = pd.DataFrame(rng.standard_normal((300, 2)), columns=TERMS)
    return predictors.assign(y=(predictors @ [1.5, -1.0] + rng.logistic(size=300) > 0).astype(int))


@pytest.fixture(scope="module")
def analysis(frame):
    return select_quickly(frame, "y", shapes=False).analysis


@pytest.fixture(scope="module")
def expected(frame):
    """By term, statsmodels' coefficient, standard error and z."""
    fit = sm.Logit(frame["y"], sm.add_constant(frame[TERMS])).fit(disp=False)
    return pd.DataFrame({"coefficient": fit.params, "se": fit.bse, "z": fit.tvalues}).loc[TERMS]


def extract_lines(analysis, output_name):
    """Return the lines of the output `output_name` for `analysis`, with each table row on one line and no markup."""
    if output_name == "terminal":
        return render_summary(CheckResults.from_analysis(analysis, include_resampling=False)).splitlines()
    content = build_file_renderers(analysis, trust=False)[output_name]()
    if output_name == "tables.docx":
        tables = docx.Document(io.BytesIO(content)).tables
        return [" ".join(cell.text for cell in row.cells) for table in tables for row in table.rows]
    if output_name == "report.html":
        rows = re.findall(r"(?s)<tr.*?</tr>", content.decode())
        return [html.unescape(re.sub(r"<[^>]+>", " ", row)) for row in rows]
    return re.sub(r"[|&$]", " ", content.decode().replace("$-$", "-")).splitlines()


@pytest.mark.parametrize(
    "output_name", ["report.html", "tables.docx", "coefficients.tex", "coefficients.md", "terminal"]
)
def test_text_formats_show_the_statsmodels_table(analysis, expected, output_name, monkeypatch):
    monkeypatch.setattr("shortlist.export.formats.html_report.build_charts", lambda analysis, names: {})
    lines = extract_lines(analysis, output_name)
    header_index = next(index for index, line in enumerate(lines) if line.split()[:3] == ["Term", "Coefficient", "SE"])
    for term, expected_row in expected.iterrows():
        line = next(line for line in lines[header_index:] if line.split()[:1] == [term])
        assert_allclose([float(text) for text in NUMBER_PATTERN.findall(line)[:3]], expected_row, rtol=0.006)


def test_workbook_has_the_statsmodels_table_at_full_precision(analysis, expected):
    content = build_file_renderers(analysis, trust=False)["report.xlsx"]()
    _, titles, *rows = openpyxl.load_workbook(io.BytesIO(content))["Refit"].values
    sheet = pd.DataFrame(rows, columns=titles).set_index("Term")
    assert_allclose(sheet.loc[TERMS, ["Coefficient", "SE", "z"]].to_numpy(float), expected, rtol=1e-5)
