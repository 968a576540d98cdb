"""`Result.to_dict`, the content of result.json."""

import json

import pytest

from export.fixtures import make_checks_fail, select_quickly
from shortlist.analysis.analysis import CHECKS
from shortlist.examples import textbook
from shortlist.persistence.json_envelope import serialize_json
from shortlist.report.check_results import RESAMPLING_CHECKS


@pytest.mark.slow
def test_content_round_trips_through_strict_json(result):
    content = result.to_dict()
    assert json.loads(json.dumps(content, allow_nan=False)) == content
    assert json.loads(serialize_json(content)) == content


def test_content_matches_the_result_attributes(result):
    content = result.to_dict()
    assert content["rows"] == 160
    assert type(content["rows"]) is int
    assert content["selected"] == result.selected
    assert "identifier" in content["set_aside"]["id"]
    assert content["lambda"] == result.lambda_ == content["lambda_1se"]
    assert content["coefficients"] == result.coefficients.to_dict()
    assert content["cv"] == result.cv.to_dict("records")
    assert content["evidence"]["area"]["p_adjusted"] == result.evidence.at["area", "p_adjusted"]
    assert content["evidence"]["district"]["estimate"] is None
    assert content["stability"]["area"]["verdict"] == "solid"
    assert content["performance"]["r2"] == result.performance["r2"]
    assert content["refit"]["coefficients"]["area"] == pytest.approx(result.refit.params["area"])


@pytest.mark.slow
def test_trust_false_skips_the_resampling_checks(uncached_result):
    content = uncached_result.to_dict(trust=False)
    for check in RESAMPLING_CHECKS:
        assert check.name not in content
        assert not uncached_result.analysis.is_cached(check)


@pytest.mark.slow
def test_content_is_independent_of_the_file_dialect(houses, tmp_path):
    houses.to_csv(tmp_path / "a.csv", index=False)
    houses.to_csv(tmp_path / "b.txt", index=False, sep=";", decimal=",", encoding="utf-16")
    expected = select_quickly(tmp_path / "a.csv", "price").to_dict(trust=False)
    assert select_quickly(tmp_path / "b.txt", "price").to_dict(trust=False) == expected


def test_unavailable_check_is_null_with_its_reason(uncached_result, monkeypatch):
    make_checks_fail(monkeypatch)
    content = uncached_result.to_dict()
    for name in {name for name, check in CHECKS.items() if check.is_routine} - {"effect_curves", "false_discovery"}:
        assert content[name] is None
        assert content["unavailable"][name] == f"No {name} at this size."


@pytest.mark.slow
def test_refit_is_unavailable_with_more_variables_than_rows():
    content = select_quickly(textbook(20, 25), "y", penalty="ridge").to_dict(trust=False)
    assert content["refit"] is None
    assert "refit" in content["unavailable"]["refit"]
