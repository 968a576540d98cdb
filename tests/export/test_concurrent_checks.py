"""Running checks concurrently changes no result."""

import pytest

from export.fixtures import select_quickly
from shortlist.analysis.analysis import PERFORMANCE, SUMMARY
from shortlist.report import check_results
from shortlist.report.check_results import CheckResults
from shortlist.utils.threads import run_concurrently


@pytest.mark.slow
def test_concurrent_checks_equal_serial_checks(houses, uncached_result, monkeypatch):
    serial = CheckResults.from_analysis(uncached_result.analysis, include_resampling=True)

    calls = []
    monkeypatch.setattr(check_results, "MIN_CONCURRENT_CELLS", 0)
    monkeypatch.setattr(check_results, "get_worker_count", lambda: 2)
    monkeypatch.setattr(check_results, "run_concurrently", lambda *tasks: calls.append(run_concurrently(*tasks)))
    concurrent = CheckResults.from_analysis(select_quickly(houses, "price").analysis, include_resampling=True)

    assert len(calls) == 1
    assert list(concurrent.completed) == list(serial.completed)
    assert dict(concurrent.get(PERFORMANCE)) == pytest.approx(dict(serial.get(PERFORMANCE)), rel=1e-9, nan_ok=True)
    assert concurrent.get(SUMMARY).table.to_string() == serial.get(SUMMARY).table.to_string()
