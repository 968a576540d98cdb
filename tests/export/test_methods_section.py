"""The methods paragraph describes the analysis that was run, and has a reference for every citation."""

import re

import numpy as np
import pytest

from export.fixtures import make_binary_outcome, select_quickly
from shortlist.analysis.analysis import EVIDENCE
from shortlist.examples import textbook
from shortlist.export.methods_section import build_methods_section
from shortlist.export.references import REFERENCES
from shortlist.report.check_results import CheckResults
from shortlist.solvers.penalties import PENALTIES


def build_methods(result):
    """Return the methods paragraph of `result` and its list of references."""
    checks = CheckResults.from_analysis(result.analysis, include_resampling=False)
    paragraph, references = build_methods_section(checks).blocks
    return paragraph.text, references.items


@pytest.mark.parametrize("penalty", PENALTIES)
def test_references_match_the_citations(houses, penalty):
    paragraph, references = build_methods(select_quickly(houses, "price", penalty=penalty))
    citations = re.findall(r"[(;] ?([A-Z][a-zA-Z .]+, \d{4})\)", paragraph)
    assert citations
    assert len(citations) == len(re.findall(r", \d{4}\)", paragraph))
    assert references == sorted({REFERENCES[citation] for citation in citations})


def test_paragraph_reflects_the_settings(houses):
    result = select_quickly(houses, "price", time="sold", log_outcome=True, keep=["noise"], rule="min", seed=3)
    paragraph, _ = build_methods(result)
    for expected in ("log(price)", "kept 'noise'", "best cross-validation score", "jackknife", "seed 3"):
        assert expected in paragraph
    assert "later values of 'sold'" in paragraph
    assert "standard error of the best" not in paragraph
    assert "HC3" not in paragraph


def test_concavity_is_described_as_rescaled_only_for_a_non_quadratic_loss(houses):
    binary_table = houses.assign(price=make_binary_outcome(houses))
    assert "γ = 3, divided by" in build_methods(select_quickly(binary_table, "price", penalty="mcp"))[0]
    assert "γ = 3." in build_methods(select_quickly(houses, "price", penalty="mcp"))[0]


def test_refit_intervals_p_values_and_imputations_are_described_separately(result):
    paragraph, _ = build_methods(result)
    imputation_count = result.analysis.run_check(EVIDENCE).method.imputation_count
    assert "pointwise and conditional on the selection" in paragraph
    assert "by Holm's method (Holm, 1979), and their simultaneous intervals by Bonferroni's method" in paragraph
    assert "(q-values; Benjamini and Hochberg, 1995)" in paragraph
    assert f"imputed {imputation_count} times" in paragraph


@pytest.mark.parametrize(
    ("family", "expected_citation"), [("gaussian", "(Belloni et al., 2014)"), ("cox", "(Belloni et al., 2016)")]
)
def test_double_selection_is_cited_by_family(family, expected_citation):
    frame = textbook(60, 80)
    settings = {}
    if family == "cox":
        frame = frame.assign(days=frame["y"].rank(), y=np.arange(60) % 5 > 0)
        settings = {"duration": "days"}
    paragraph, _ = build_methods(select_quickly(frame, "y", penalty="lasso", rule="min", **settings))
    assert re.findall(r"\(Belloni.*?\)", paragraph) == [expected_citation]
    assert ("MacKinnon" in paragraph) == (family == "gaussian")
    assert ("likelihood-ratio" in paragraph) == (family == "cox")
