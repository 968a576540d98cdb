"""The notes that accompany the nested cross-validation metrics."""

import pytest

import shortlist
from shortlist import examples
from shortlist.analysis.analysis import PERFORMANCE
from shortlist.report.accuracy import build_accuracy_section
from shortlist.report.check_results import CheckResults
from shortlist.report.summary_text import describe_accuracy


@pytest.mark.slow
@pytest.mark.parametrize("extreme_column", ["y", "x0"])
def test_raw_scoring_is_reported_only_for_winsorized_outcome(extreme_column):
    frame = examples.textbook(150, 6)
    frame.loc[6, extreme_column] = 1000
    checks = CheckResults(shortlist.select(frame, "y", folds=3, repeats=1).analysis)
    assert [cell.column for cell in checks.selection.adjustments.winsorized_values] == [extreme_column]
    checks.run_check(PERFORMANCE)

    _, notes = build_accuracy_section(checks).blocks
    is_outcome_winsorized = extreme_column == "y"
    assert ("raw value of 'y' in data row 7 (1,000)" in " ".join(notes.sentences)) == is_outcome_winsorized
    assert ("raw outcome" in describe_accuracy(checks)[0]) == is_outcome_winsorized
