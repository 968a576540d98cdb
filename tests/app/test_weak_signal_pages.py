"""The pages on a table with no signal, and on one with a weak, spread-out signal."""

import pytest

from report.signal_tables import make_noise_table, make_weak_signal_table

pytestmark = pytest.mark.slow


def test_best_candidates_take_one_click_and_stay_labelled(app):
    app.upload_table(make_noise_table(), "y").change_settings(folds=4, repeats=1)
    assert "The global test found no evidence" in app.open_page("survivors").text

    app.click_button("Show the best")
    assert 3 <= len(app.analysis.selection.selected) <= 5
    assert "unproven candidates" in app.text
    assert "unproven candidates" in app.open_page("refit").text
    assert "unproven candidates" in app.open_export_files().text
    assert "unproven candidates" in app.open_page("tuning").text

    app.click_button("Back to the rule's list")
    assert app.analysis.selection.selected == []


def test_weak_signal_is_explained_on_the_penalty_and_tuning_pages(app):
    app.upload_table(make_weak_signal_table(), "y").change_settings(folds=4, repeats=1)
    app.open_page("penalty")
    assert app.get_widget("penalty").options[0] == "Automatic"
    assert "This table gets the preconditioned Lasso" in app.text
    assert ":primary[**A weak signal, spread over many variables**]" in app.text
    assert "| Preconditioned Lasso |" in app.select_tab("penalty set", "basic").text

    app.open_page("tuning").open_expander("term options")
    assert {"Cross-validation curve", "Coefficient paths"} <= set(app.chart_titles)
    assert "The reference model chose this λ" in app.text
    assert "other variables might serve as well" in app.text
    assert not app.errors
