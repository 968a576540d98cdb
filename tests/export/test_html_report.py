"""The content of report.html."""

import html
import re

import numpy as np
import pytest

from export.fixtures import make_binary_outcome, select_quickly
from shortlist.examples import textbook
from shortlist.export.formats.html_report import render_html_report
from shortlist.messages.errors import InputError
from shortlist.report.check_results import CheckResults
from shortlist.report.summary_text import describe_accuracy


def render_page(result, include_resampling=True):
    return render_html_report(CheckResults.from_analysis(result.analysis, include_resampling)).decode()


def extract_text(page):
    """Return the visible text of `page`, asserting that no NaN, infinity or None was formatted into it."""
    without_tags = re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", page)
    text = " ".join(html.unescape(without_tags).split())
    assert not re.search(r"\b(nan|inf|None)\b(?!:)", text)
    return text


@pytest.fixture(scope="module")
def houses_page(result):
    return render_page(result)


def test_sections_are_present_with_the_overview_first(result, houses_page):
    text = extract_text(houses_page)
    expected_fragments = [
        f"keeps {len(result.selected)} of 7 variables",
        "'price', in 160 rows",
        "All 160 rows were used",
        "(identifier",
        "Change in price (95% interval)",
        *describe_accuracy(CheckResults.from_cache(result.analysis)),
        "Appendix A.",
        "Term Coefficient SE",
        "Normal Q-Q",
        "Selection frequency",
        "Cross-validation curve",
        "Why this penalty",
        "Tibshirani, R. (1996)",
    ]
    assert [fragment for fragment in expected_fragments if fragment not in text] == []
    offsets = [text.index(fragment) for fragment in expected_fragments]
    assert offsets == sorted(offsets)


def test_no_bullet_or_chart_is_repeated(houses_page):
    items = re.findall(r"<li>(.*?)</li>|<figcaption>(.*?)</figcaption>", houses_page)
    assert len(items) > 10
    assert len(items) == len(set(items))


def test_page_references_no_external_resource(houses_page):
    assert not re.search(r"<(script|link|img|image)|(src|href)=|url\((?!#)|@import", houses_page)


def test_svg_ids_are_unique_and_every_reference_resolves(houses_page):
    ids = re.findall(r' id="([^"]+)"', houses_page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r"url\(#([^)]+)\)", houses_page)) <= set(ids)


def test_binary_report_shows_odds_ratios_and_notes_the_skipped_checks(houses):
    outcome = make_binary_outcome(houses)
    result = select_quickly(houses.drop(columns="price").assign(expensive=outcome), "expensive")
    text = extract_text(render_page(result, include_resampling=False))
    assert "Odds ratio (95% interval)" in text
    assert f"with {sum(outcome == 'yes')} events" in text
    assert "ROC curve" in text
    assert "Q-Q" not in text

    (sentence_on_nested_cv,) = [sentence for sentence in text.split(". ") if "nested" in sentence.lower()]
    assert "were skipped" in sentence_on_nested_cv


def test_ridge_report_size_is_bounded_for_a_wide_table(monkeypatch):
    monkeypatch.setattr("shortlist.inference.evidence.MAX_TESTED_VARIABLES", 5)
    page = render_page(select_quickly(textbook(12, 3000), "y", penalty="ridge"), include_resampling=False)
    assert "selects nothing" in extract_text(page)
    assert "The first 15 of 3,000 rows" in page
    assert len(page) < 500_000


def test_chart_error_is_shown_in_place_of_the_chart(result, monkeypatch):
    def raise_render_error(chart, id_prefix, **size):
        raise InputError("Cannot render <this>.")

    monkeypatch.setattr("shortlist.export.formats.html_report.render_svg_markup", raise_render_error)
    page = render_page(result, include_resampling=False)
    assert "Cannot render &lt;this&gt;." in page
    assert "<svg" not in page
    assert "(95% interval)" in page


def test_empty_selection_is_reported_as_a_valid_result():
    noise_table = textbook(60, 8).assign(y=np.random.default_rng(5).standard_normal(60))
    text = extract_text(render_page(select_quickly(noise_table, "y")))
    assert "keeps none of 8 variables" in text
    assert "does not prove" in text
    assert "e-1" not in text  # rounding error is not shown in scientific notation


@pytest.mark.parametrize("undo", [(), "all"], ids=["repair", "urgent_hint"])
def test_missing_code_is_reported_in_the_overview(houses, undo):
    result = select_quickly(houses.fillna(-999), "price", undo=undo)
    text = extract_text(render_page(result, include_resampling=False))
    assert text.index("-999 ") < text.index("Appendix A.")
