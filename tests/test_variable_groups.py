"""`variable_groups` from `select` to the tests and the report."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

import shortlist
from assertions import raises_input_error
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_tables import build_selected_table
from shortlist.solvers.penalties import PENALTY_CHOICES

GROUPS = {"mood": ["q1", "q2", "shift"], "noise": ["n1", "n2"]}
SPARSE_PENALTIES = [name for name, kind in PENALTY_CHOICES.items() if kind.is_sparse]


@pytest.fixture(scope="module")
def frame():
    """`y` depends on 'x' and 'q1' only. The members of the groups are not adjacent, and 'shift' is categorical."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 6)), columns=["q1", "n1", "x", "q2", "z", "n2"])
    frame["shift"] = rng.choice(["day", "night", "weekend"], len(frame))
    return frame.assign(y=frame["x"] + 0.8 * frame["q1"] + rng.normal(size=len(frame)))


def select_grouped(frame, **choices):
    return shortlist.select(frame, "y", **{"variable_groups": GROUPS, "shapes": False, "repeats": 1} | choices)


@pytest.fixture(scope="module")
def result(frame):
    return select_grouped(frame)


@pytest.mark.parametrize("penalty", SPARSE_PENALTIES)
def test_members_are_nonzero_together_at_every_lambda(frame, penalty):
    selection = select_grouped(frame, penalty=penalty, folds=3).analysis.selection
    variables, norms = selection.curve.variable_norms
    is_nonzero = pd.DataFrame(norms > 0, columns=np.array(selection.design.variables)[variables])
    for members in GROUPS.values():
        assert set(is_nonzero.reindex(columns=members, fill_value=False).sum(axis=1)) <= {0, len(members)}
    assert {"x", *GROUPS["mood"]} <= set(selection.selected)


@pytest.mark.parametrize("penalty", ["auto", "lasso"])
@pytest.mark.parametrize(("limit", "expected"), [(1, ["x"]), (2, ["q1", "x", "q2", "shift"])])
def test_group_counts_once_towards_max_variables(frame, penalty, limit, expected):
    frame = frame.assign(y=frame["y"] + 0.25 * frame["z"])
    groups = {"mood": GROUPS["mood"]}
    selected = select_grouped(frame, variable_groups=groups, penalty=penalty, max_variables=limit, rule="min").selected
    assert selected == expected


def test_interaction_of_a_member_selects_its_group(frame):
    assert {"n1", "n2"} <= set(select_grouped(frame, pairs=[("n1", "x")]).selected)


def test_joint_tests_match_statsmodels(frame, result):
    model = smf.ols("y ~ q1 + n1 + x + q2 + z + n2 + shift", frame)
    fit = model.fit()
    robust_covariance = fit.cov_HC3 * fit.df_resid / fit.nobs
    for name, members in GROUPS.items():
        restrictions = np.eye(len(model.exog_names))[[term.split("[")[0] in members for term in model.exog_names]]
        expected = max(fit.f_test(restrictions).pvalue, fit.f_test(restrictions, cov_p=robust_covariance).pvalue)
        assert result.group_tests.at[name, "p_value"] == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(("method", "column"), [("holm", "p_adjusted"), ("fdr_bh", "q_value")])
def test_each_group_is_one_hypothesis(result, method, column):
    p_values = result.part("false_discovery").table["p_value"][["x", "z", "q1", "n1"]]
    expected = multipletests(p_values, method=method)[1]
    assert result.summary.loc[["x", *GROUPS["mood"]], column].tolist() == pytest.approx(
        expected[[0, 2, 2, 2]], rel=1e-9, abs=0
    )


def test_members_keep_their_own_effects(frame, result):
    expected = smf.ols("y ~ q1 + x + q2 + shift", frame).fit().params
    np.testing.assert_allclose(result.summary.loc[["q1", "q2"], "estimate"], expected[["q1", "q2"]])
    assert set(result.summary.loc[GROUPS["mood"], "verdict"]) == {"confirmed as a group"}


def test_interval_of_a_member_without_effect_includes_zero(result):
    assert result.evidence.at["q1", "ci_low"] > 0
    assert result.evidence.at["q2", "ci_low"] < 0 < result.evidence.at["q2", "ci_high"]


def test_effect_table_has_the_joint_test_above_the_members(result):
    result.summary  # noqa: B018 - runs the checks
    table = build_selected_table(CheckResults.from_cache(result.analysis)).frame
    assert table["variable"].tolist()[:3] == ["x", "mood (group)", "q1"]
    assert table.loc[table["p_adjusted"].notna(), "variable"].tolist() == ["x", "mood (group)"]


@pytest.mark.slow
def test_double_selection_tests_a_group_jointly():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(120, 150))).add_prefix("g")
    members = ["g3", "g50", "g70", "g140"]
    frame["y"] = 0.45 * frame[members[:3]].sum(axis=1) + rng.normal(size=len(frame))
    result = select_grouped(frame, variable_groups={"pathway": members})
    assert result.group_tests.at["pathway", "verdict"] == "supported"
    assert result.summary.loc[members, ["p_adjusted", "q_value"]].nunique().tolist() == [1, 1]


def test_pipeline_refits_the_same_model(frame, result):
    np.testing.assert_allclose(result.pipeline.predict(frame), result.predict(frame), atol=1e-4)


def test_excluded_member_leaves_the_rest_of_its_group(frame):
    assert select_grouped(frame, exclude="q2").group_tests.at["mood", "members"] == ("q1", "shift")


@pytest.mark.parametrize(
    ("choices", "code"),
    [
        ({"variable_groups": {"a": ["q1", "q2"], "b": ["q2", "x"]}}, "overlapping_variable_groups"),
        ({"variable_groups": {"a": ["q1", "y"]}}, "invalid_group_member"),
        ({"variable_groups": {"a": ["q1", "q9"]}}, "column_not_found"),
        ({"variable_groups": {"a": ["q1"]}}, "invalid_setting_type"),
        ({"variable_groups": ["q1", "q2"]}, "invalid_setting_type"),
        ({"keep": "q1"}, "partly_forced_variable_group"),
    ],
)
def test_invalid_groups_are_refused(frame, choices, code):
    with raises_input_error(code):
        select_grouped(frame, **choices)
