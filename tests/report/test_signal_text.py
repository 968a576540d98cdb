"""Each output states the global test's finding, labels unproven candidates, and says how λ was chosen."""

import json

import numpy as np
import pytest

from export.fixtures import select_quickly
from report.signal_tables import make_noise_table, make_weak_signal_table
from shortlist.analysis.global_evidence import find_best_candidates
from shortlist.analysis.penalty_recommendation import REASON_BY_SIGNAL
from shortlist.cli.rendering import render_summary
from shortlist.export.formats.reproduction_script import render_reproduction_script
from shortlist.export.methods_section import build_methods_section
from shortlist.persistence.recipe import serialize_recipe
from shortlist.report.charts.catalog import build_chart
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import explain_penalty_choice
from shortlist.report.signal_text import describe_signal, offer_best_candidates
from shortlist.report.summary_text import format_headline
from shortlist.selection.automatic_penalty import SignalKind
from simulate import build_frame, simulate_arrays

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def noise_result():
    return select_quickly(make_noise_table(), "y")


@pytest.fixture(scope="module")
def weak_result():
    return select_quickly(make_weak_signal_table(), "y")


def run_quick_checks(result):
    return CheckResults.from_analysis(result.analysis, include_resampling=False)


def get_terminal_text(result):
    """Return the terminal summary of `result` without its line breaks."""
    return " ".join(render_summary(run_quick_checks(result)).split())


def get_methods_text(result):
    return build_methods_section(run_quick_checks(result)).blocks[0].text


def get_signal_text(result):
    return " ".join(describe_signal(result.analysis.selection))


def test_empty_selection_states_the_global_p_value_and_names_candidates(noise_result):
    assert noise_result.selected == []
    p_statement = f"(p = {noise_result.global_p_value:.3f})"
    text = get_terminal_text(noise_result)
    assert p_statement in text
    assert "candidates, unproven: 'x6', 'x7'" in text
    assert "--at-lambda" in text
    assert p_statement in get_methods_text(noise_result)
    assert "global p-value exceeded 0.1" in get_methods_text(noise_result)
    assert "The global test chose this λ" in build_chart(noise_result.analysis, "cv_curve").caption
    content = noise_result.to_dict(trust=False)
    assert content["global_p_value"] == noise_result.global_p_value
    assert (content["signal"], content["unproven"]) == ("undetected", False)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"keep": ["x0"]}, {"penalty": "lasso", "rule": "1se"}])
def test_offered_candidates_are_selected_and_labelled_unproven(settings):
    frame = make_noise_table()
    selection = select_quickly(frame, "y", **settings).analysis.selection
    names = find_best_candidates(selection).names
    assert 3 <= len(names) <= 5
    assert names[0] == frame.drop(columns="y").corrwith(frame["y"]).abs().idxmax()

    (hint,) = offer_best_candidates(selection)
    result = select_quickly(frame, "y", **settings, **hint.change)
    assert set(result.selected) == {*names, *settings.get("keep", ())}
    assert not offer_best_candidates(result.analysis.selection)
    assert result.to_dict(trust=False)["unproven"]
    script = render_reproduction_script(result.analysis).decode()
    compile(script, "reproduce.py", "exec")
    for text in (format_headline(result.analysis), get_terminal_text(result), get_methods_text(result), script):
        assert "unproven candidates" in text


@pytest.mark.slow
def test_weak_signal_is_described_as_a_list_chosen_to_predict(weak_result):
    assert "other variables might serve as well" in get_terminal_text(weak_result)
    assert "evidence of any signal is weak" not in get_signal_text(weak_result)
    explanation = " ".join(explain_penalty_choice(run_quick_checks(weak_result)))
    assert explanation.count(REASON_BY_SIGNAL[SignalKind.WEAK]) == 1
    assert "also what Shortlist recommends" in explanation
    content = weak_result.to_dict(trust=False)
    assert (content["penalty"], content["signal"]) == ("preconditioned_lasso", "weak")
    assert json.loads(serialize_recipe(weak_result.analysis))["settings"]["penalty"] == "auto"


def test_projection_rule_is_not_described_as_the_one_se_rule(weak_result):
    methods = get_methods_text(weak_result)
    assert "Paul et al., 2008" in methods
    assert "Piironen et al., 2020" in methods
    assert "one standard error" not in methods
    assert build_chart(weak_result.analysis, "cv_curve").caption.startswith("The reference model chose this λ")

    one_se_analysis = weak_result.analysis.with_settings(weak_result.settings.replace(rule="1se"))
    assert "reference model chose" not in build_chart(one_se_analysis, "cv_curve").caption


def test_borderline_p_value_is_described_as_weak_evidence():
    result = select_quickly(make_weak_signal_table(effect=0.2), "y")
    assert 0.01 < result.global_p_value <= 0.1
    assert "The evidence of any signal is weak" in get_signal_text(result)
    assert "unproven" not in format_headline(result.analysis)


@pytest.mark.parametrize("penalty", ["auto", "lasso", "ridge"])
def test_strong_signal_does_not_compute_the_global_test(penalty):
    result = select_quickly(build_frame(*simulate_arrays(300, 5)), "y", penalty=penalty)
    assert "global test" not in get_terminal_text(result).lower()
    assert "global_p_value" not in vars(result.analysis.selection.prepared)


def test_requested_preconditioned_lasso_does_not_call_a_strong_signal_weak():
    result = select_quickly(build_frame(*simulate_arrays(300, 5)), "y", penalty="preconditioned_lasso")
    assert "weak" not in get_signal_text(result)
    assert result.to_dict(trust=False)["signal"] is None


def test_manual_empty_selection_does_not_deny_a_strong_signal():
    result = select_quickly(build_frame(*simulate_arrays(300, 5)), "y", at_lambda=np.finfo(np.float32).max.item())
    assert "found evidence of a signal" in get_signal_text(result)
    assert not offer_best_candidates(result.analysis.selection)
