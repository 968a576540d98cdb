"""A change of one setting resets the settings that it contradicts."""

from shortlist import Settings
from shortlist.ui.state.setting_changes import apply_changes, restrict_to_columns

POISSON_SETTINGS = Settings(target="a", family="poisson", exposure="e", keep=("b", "c"), group="g", at_lambda=0.1)
TERM_SETTINGS = Settings(target="a", pairs=[("b", "c")], curved=["c"], holdout="h", holdout_levels=["x"])


def test_change_resets_conflicting_settings():
    assert apply_changes(POISSON_SETTINGS, target="b") == Settings(target="b", keep=("c",), group="g")
    assert apply_changes(POISSON_SETTINGS, exclude=("c",)).keep == ("b",)
    assert apply_changes(POISSON_SETTINGS, time="t").group is None
    assert apply_changes(POISSON_SETTINGS, family="gaussian").exposure is None


def test_change_that_preserves_curve_keeps_manual_lambda():
    assert apply_changes(POISSON_SETTINGS, goal="explain").at_lambda == 0.1


def test_change_resets_dependent_interactions_and_holdout_levels():
    assert apply_changes(TERM_SETTINGS, no_pairs=(("b", "c"),), straight=("c",)).pairs == ()
    assert apply_changes(TERM_SETTINGS, target="b").pairs == ()
    assert apply_changes(TERM_SETTINGS, holdout=None).holdout_levels == ()


def test_restriction_drops_roles_and_list_items_of_absent_columns():
    settings, absent_columns = restrict_to_columns(POISSON_SETTINGS, ["a", "b", "e"])
    assert settings.keep == ("b",)
    assert settings.group is None
    assert absent_columns == ["g", "c"]


def test_restriction_drops_interactions_and_holdout_of_absent_columns():
    assert restrict_to_columns(TERM_SETTINGS, ["a", "c"]) == (Settings(target="a", curved=["c"]), ["h", "b"])
