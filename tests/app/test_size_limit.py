"""The input for the maximum number of variables, together with the other controls of λ."""

from shortlist import Settings
from shortlist.ui.state.setting_changes import apply_changes


def test_limit_does_not_return_after_a_manual_lambda_empties_its_input(textbook_app):
    app = textbook_app.open_page("tuning").open_expander("size limit").set_value("max_variables", 1)
    assert "keeps 1 of 50" in app.text
    app.change_settings(at_lambda=float(app.analysis.selection.curve.lambdas[30])).open_page("tuning")
    assert app.get_widget("max_variables").value is None

    app.set_value("rule", "min")
    assert app.get_widget("max_variables").value is None
    assert "keeps 1 of 50" not in app.text


def test_flat_charts_are_explained_under_the_automatic_penalty(textbook_app):
    app = textbook_app.change_settings(penalty="auto", max_variables=2).open_page("tuning")
    assert "keeps 2 of 50" in app.text
    assert "best subset of 2 variables" in app.text


def test_limit_that_a_recipe_stores_beside_a_manual_lambda_is_reset_with_it():
    settings = Settings(target="y", max_variables=1, at_lambda=0.1)
    assert apply_changes(settings, rule="min", at_lambda=None).max_variables is None
    assert apply_changes(settings, max_variables=2, at_lambda=None).max_variables == 2
