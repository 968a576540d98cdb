"""`increasing` and `decreasing`: monotone predictions, the constrained refit, and the report on what binds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize

import shortlist
from shortlist.analysis.analysis import REFIT
from shortlist.export.methods_section import build_methods_section
from shortlist.inference.notes import InferenceNoteKind
from shortlist.messages.errors import InputError
from shortlist.persistence.model_file import serialize_model
from shortlist.report.check_results import CheckResults
from shortlist.report.constraints import describe_constraints
from shortlist.terms import MonotoneSplineTerm, SplineTerm
from simulate import build_frame, simulate_arrays

CONSTRAINTS = {"increasing": ["hump", "linear", "modified"], "decreasing": ["valley", "opposed"]}
SIGNS = {"hump": 1, "linear": 1, "modified": 1, "valley": -1, "opposed": -1}


@pytest.fixture(scope="module")
def frame():
    """A table in which only `linear` satisfies its constraint. `valley` has informative missing values."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (500, 6)), columns=[*SIGNS, "modifier"])
    table["y"] = (
        3 * np.sin(1.5 * table["hump"])
        + table["linear"]
        + table["modified"] * (1 + table["modifier"])
        + (table["valley"] - 1) ** 2
        + table["opposed"]
        + rng.standard_normal(len(table))
    )
    table.loc[:39, "valley"] = np.nan
    table.loc[:39, "y"] += 4
    return table


@pytest.fixture(scope="module")
def result(frame):
    return shortlist.select(frame, "y", repeats=1, **CONSTRAINTS)


@pytest.mark.parametrize("knots", [(1.0, 9.0, 5.0), (1.0, 9.0, 5.0, 3.0, 7.0, 0.0, 9.9)])
def test_monotone_basis_spans_the_restricted_cubic_spline_and_never_decreases(knots):
    values = np.linspace(0, 10, 401)
    spline = SplineTerm.from_values("x", values, np.ones(len(values)), np.array(knots), False, False)
    basis = MonotoneSplineTerm.from_spline(spline).expand_basis(values)
    expected = spline.expand_basis(values)
    design = sm.add_constant(basis.T)
    assert basis.shape == expected.shape
    assert_allclose(design @ np.linalg.lstsq(design, expected.T)[0], expected.T, atol=1e-9)
    assert (np.diff(basis) >= 0).all()
    assert_allclose(np.diff(basis.sum(axis=0)), np.diff(values))  # equal coefficients give a line of that slope


@pytest.mark.slow
@pytest.mark.parametrize("refit", [False, True])
def test_saved_model_is_monotone_beyond_the_training_range(frame, result, refit):
    model = shortlist.read_model(serialize_model(result.analysis), refit=refit)
    grid = np.linspace(-20, 20, 801)
    assert result.shapes["hump"] == "curve"
    assert result.shapes["valley"] == "curve and blank"
    assert not result.interactions
    assert_allclose(model.predict(frame), result.predict(frame, refit=refit))
    for name, sign in SIGNS.items():
        rows = frame.iloc[[100] * len(grid)].assign(**{name: grid})
        steps = sign * np.diff(model.predict(rows))
        assert steps.min() > -1e-12
        assert (steps.sum() > 1) == (name != "opposed")


@pytest.mark.slow
def test_plotted_curves_and_effects_follow_the_constraints(result):
    effects = result.part("effect_curves").variables
    for name in SIGNS.keys() - {"opposed"}:
        assert (SIGNS[name] * np.diff(effects[name].points["effect"])).min() > -1e-12
        assert SIGNS[name] * result.summary.loc[name, "estimate"] > 0


@pytest.mark.slow
def test_interval_of_a_partly_flat_spline_has_the_unconstrained_width():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 200)
    table = pd.DataFrame({"x": x, "y": 4 * np.maximum(x - 0.3, 0) + rng.standard_normal(200)})
    settings = {"shapes": False, "curved": ["x"], "repeats": 1}
    actual = shortlist.select(table, "y", increasing=["x"], **settings)
    unconstrained = shortlist.select(table, "y", **settings)
    points, expected = (fit.part("effect_curves").variables["x"].points for fit in (actual, unconstrained))
    assert len(actual.refit_table) < len(unconstrained.refit_table)
    assert_allclose(points["high"] - points["low"], expected["high"] - expected["low"], rtol=0.02)


@pytest.mark.slow
def test_standardized_coefficient_is_the_signed_standard_deviation_of_the_effect(frame, result):
    for name in ("hump", "valley"):
        predictions = result.predict(frame.iloc[[100] * len(frame)].assign(**{name: frame[name].to_numpy()}))
        assert result.variables.loc[name, "standardized"] == pytest.approx(SIGNS[name] * np.std(predictions))


@pytest.mark.slow
def test_comparison_names_each_binding_constraint_and_its_cost(frame, result):
    comparison = result.part("constraints")
    unconstrained = shortlist.select(frame, "y", repeats=1)
    assert comparison.table["unconstrained"].to_dict() == {
        "hump": "not monotone",
        "linear": "agrees",
        "modified": "has an interaction",
        "valley": "not monotone",
        "opposed": "opposite direction",
    }
    error, unconstrained_error = (
        fit.cv.set_index("lambda").loc[fit.lambda_, "mean"] for fit in (result, unconstrained)
    )
    assert comparison.cost == pytest.approx(error - unconstrained_error)

    checks = CheckResults.from_cache(result.analysis)
    (sentence,) = describe_constraints(checks)
    assert sentence.startswith("4 of the 5 monotone constraints bind. Unconstrained, 'opposed' would go in the opp")
    assert "worse by" in sentence
    assert "of 'valley' and 'opposed' to be decreasing" in build_methods_section(checks).blocks[0].text


@pytest.mark.slow
def test_constraint_that_the_data_satisfy_changes_nothing():
    table = build_frame(*simulate_arrays(200, 5))
    actual = shortlist.select(table, "y", shapes=False, increasing=["x0"], decreasing=["x1"])
    assert_allclose(actual.coefficients, shortlist.select(table, "y", shapes=False).coefficients, rtol=1e-5)
    assert not actual.part("constraints").table["binds"].any()


@pytest.mark.slow
def test_least_squares_refit_equals_bounded_least_squares():
    x, y = simulate_arrays(120, 8, rho=0.9)
    table = build_frame(x, y)
    names = list(table.columns[:-1])
    actual = shortlist.select(table, "y", shapes=False, keep=names[:7], increasing=names[:7], penalty="lasso")
    columns = table[actual.selected]
    lower_bounds = [-np.inf, *(0 if name != "x7" else -np.inf for name in columns)]
    expected = pd.Series(lsq_linear(sm.add_constant(columns), y, (lower_bounds, np.inf), "bvls").x[1:], columns.columns)
    free_names = expected.index[expected != 0].tolist()
    bound_names = expected.index[expected == 0].tolist()

    assert len(bound_names) >= 2
    assert_allclose(actual.refit_table["coefficient"].iloc[1:], expected[free_names], atol=1e-9)
    assert_allclose(actual.refit_table["se"], sm.OLS(y, sm.add_constant(table[free_names])).fit().bse)
    assert actual.analysis.run_check(REFIT).notes == ((InferenceNoteKind.CONSTRAINT_ACTIVE, tuple(bound_names), ()),)
    assert (actual.summary.loc[names[:7], "estimate"] >= 0).all()
    assert actual.summary.loc["x1", "estimate"] == 0


@pytest.mark.parametrize("seed", range(4))
def test_logistic_refit_equals_the_bounded_maximum_likelihood(seed):
    x, y = simulate_arrays(300, 12, "binomial", rho=-0.95, seed=seed)
    table = build_frame(x, y)
    names = list(table.columns[:-1])
    actual = shortlist.select(table, "y", shapes=False, penalty="ols", keep=names, increasing=names, repeats=1)
    logit = sm.Logit(y, sm.add_constant(x))
    expected = minimize(
        lambda parameters: (-logit.loglike(parameters), -logit.score(parameters)),
        np.zeros(13),
        jac=True,
        bounds=[(None, None), *[(0, None)] * 12],
        options={"ftol": 0, "gtol": 1e-9},
    ).x
    coefficients = actual.refit_table["coefficient"].reindex(["const", *names], fill_value=0)
    assert_allclose(coefficients, expected, atol=1e-5)


@pytest.mark.slow
def test_refit_needs_no_correction_for_separation_in_the_forbidden_direction():
    x, y = simulate_arrays(100, 5, "binomial")
    table = build_frame(x, y).assign(separator=lambda rows: (rows["y"] == 1) * (rows["x3"] > 1) * rows["x3"])
    actual = shortlist.select(
        table, "y", shapes=False, keep=["separator", "x0"], decreasing=["separator"], repeats=1, penalty="lasso"
    )
    others = [name for name in actual.selected if name != "separator"]
    expected = sm.Logit(y, sm.add_constant(table[others])).fit(disp=0).params
    assert_allclose(actual.refit_table["coefficient"], expected, atol=1e-6)


@pytest.mark.slow
def test_absorbed_fixed_effects_keep_the_constraint():
    x, y = simulate_arrays(200, 5)
    units = np.arange(200) % 20
    table = build_frame(x, y + units).assign(unit=[f"u{unit}" for unit in units])
    actual = shortlist.select(table, "y", fixed_effects=["unit"], keep=["x1"], increasing=["x0", "x1"])
    free_names = [name for name in actual.selected if name != "x1"]
    expected = sm.OLS(table["y"], pd.get_dummies(table[[*free_names, "unit"]], dtype=float)).fit()
    assert actual.coefficients["x1"] == 0
    assert_allclose(actual.refit_table.loc[free_names, "coefficient"], expected.params[free_names])
    assert_allclose(actual.predict(table, refit=True), expected.fittedvalues)


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"increasing": ["colour"]}, "constrained_column_not_numeric"),
        ({"increasing": ["x0"], "pairs": [("x0", "x1")]}, "constrained_column_in_interaction"),
        ({"increasing": ["x0"], "decreasing": ["x0"]}, "conflicting_settings"),
        ({"target": "colour", "decreasing": ["x0"]}, "unsupported_combination"),
    ],
)
def test_unsuitable_constraint_is_refused(settings, code):
    table = build_frame(*simulate_arrays(60, 5)).assign(colour=["red", "green", "blue"] * 20)
    with pytest.raises(InputError) as error:
        shortlist.select(table, **{"target": "y", "shapes": False} | settings)
    assert error.value.code == code
