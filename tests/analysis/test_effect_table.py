"""Every reported effect, word and plot comes from the statsmodels refit, which the exported rows reproduce."""

import io
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import shortlist
from assertions import raises_input_error
from shortlist.analysis.analysis import EFFECT_CURVES
from shortlist.export.selected_data import extract_refit_data, extract_selected_data
from shortlist.report.charts.refit import get_forest_rows
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_tables import build_all_candidates_tables, build_selected_table
from shortlist.report.refit_tables import build_estimate_comparison_table, build_refit_table
from shortlist.report.shape_text import describe_trend
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

ROW_COUNT = 600
SETTINGS_BY_FAMILY = {
    "gaussian": {},
    "binomial": {},
    "poisson": {},
    "gamma": {},
    "tweedie": {"power": 1.5},
    "share": {"trials": "trials"},
    "cox": {"duration": "time"},
    "multinomial": {},
    "ordinal": {"order": ["a", "b", "c"]},
}
LINEAR_SETTINGS = TEXTBOOK_SETTINGS | {"repeats": 1, "folds": 3}
INTERVAL_COLUMNS = ["estimate", "ci_low", "ci_high"]


def simulate_outcome(family, eta, rng):
    """Return the outcome columns of `family` for the linear predictor `eta`."""
    mean = np.exp(eta / 2)
    match family:
        case "gaussian":
            return {"y": eta + rng.standard_normal(len(eta))}
        case "binomial":
            return {"y": rng.binomial(1, special.expit(eta))}
        case "poisson":
            return {"y": rng.poisson(mean * rng.gamma(2, 1, len(eta)))}
        case "gamma":
            return {"y": rng.gamma(4, mean)}
        case "tweedie":
            return {"y": rng.poisson(mean) * rng.gamma(9, 1, len(eta))}
        case "share":
            return {"y": rng.binomial(8, special.expit(eta)), "trials": 8}
        case "cox":
            return {"y": rng.binomial(1, 0.8, len(eta)), "time": rng.exponential(np.exp(-eta))}
        case _:
            return {"y": np.array(list("abc"))[np.digitize(eta + rng.logistic(size=len(eta)), [-1, 1])]}


@cache
def select_with_every_term(family, is_grouped=False):
    """Return a result with a slope, an indicator, a category, a U-shaped spline and an interaction."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "income": rng.normal(5000, 1000, ROW_COUNT),
            "age": rng.uniform(20, 80, ROW_COUNT),
            "smoker": rng.binomial(1, 0.4, ROW_COUNT),
            "region": rng.choice(["north", "south", "west"], ROW_COUNT, p=[0.5, 0.3, 0.2]),
            "noise": rng.standard_normal(ROW_COUNT),
        }
    )
    income = (frame["income"] - 5000) / 1000
    eta = income * (1.8 * frame["smoker"] - 0.2) + frame["smoker"] + ((frame["age"] - 50) / 17) ** 2 - 1.5
    eta += frame["region"].map({"north": 0, "south": 1, "west": -1})
    settings = SETTINGS_BY_FAMILY[family] | {"family": family, "repeats": 1, "folds": 3, "rule": "min"}
    if is_grouped:
        frame["site"] = np.arange(ROW_COUNT) % 40
        settings["group"] = "site"
    frame = frame.assign(**simulate_outcome(family, eta.to_numpy(), rng))
    return shortlist.select(frame, "y", penalty="lasso", curved=["age"], **settings)


def get_checks(result):
    return CheckResults.from_analysis(result.analysis, include_resampling=False)


def flatten_parameters(values):
    return np.asarray(values).ravel(order="F")


def encode_row(result, **values):
    """Return the terms of `result.refit` for a fixed row in which `values` are replaced."""
    row = pd.DataFrame([{"income": 5000, "age": 50, "smoker": 0, "region": "north", "noise": 0} | values])
    encoded = {}
    for term in result.selection.model.encoding.terms:
        columns = term.encode(row)
        encoded |= zip(term.column_names, columns[:, 0] if term.is_dense else columns.toarray()[0], strict=True)
    return pd.Series(encoded)


def parse_value(text):
    return text if text.isalpha() else float(text.replace(",", ""))


def build_weights_from_label(result, variable, label):
    """Return the change in the terms of `result.refit` that the contrast `label` of `variable` describes in words."""
    if match := re.fullmatch(r"(\w+) (\S+) against (\S+), where (\w+) is (\S+)(?: rather than (\S+))?", label):
        focal, value, reference, moderator, *levels = match.groups()
        changes = [
            encode_row(result, **{focal: parse_value(value), moderator: parse_value(level)})
            - encode_row(result, **{focal: parse_value(reference), moderator: parse_value(level)})
            for level in filter(None, levels)
        ]
        return changes[0] - sum(changes[1:])
    if match := re.fullmatch(r"per ([\d,.]*\d)(?:, on average)?", label):
        return pd.Series({variable: parse_value(match[1])})
    value, reference = map(parse_value, label.split(" against "))
    change = encode_row(result, **{variable: value}) - encode_row(result, **{variable: reference})
    return change[~change.index.str.contains("×")]


def estimate_with_statsmodels(result, variable, label):
    """Return the estimate and interval of the contrast `label` of `variable`, from `result.refit` alone."""
    refit = result.refit
    label, _, class_pair = label.partition(", for ")
    weights = build_weights_from_label(result, variable, label).reindex(refit.model.exog_names, fill_value=0.0)
    if class_pair:
        favored, other = class_pair.split(" rather than ")
        weights = np.kron([(level == favored) - (level == other) for level in "bc"], weights)
    estimate = weights @ flatten_parameters(refit.params)
    se = np.sqrt(weights @ np.asarray(refit.cov_params()) @ weights)
    distribution = stats.t(getattr(refit, "df_resid_inference", refit.df_resid)) if refit.use_t else stats.norm
    return estimate + se * np.array([0, *distribution.interval(0.95)])


@pytest.mark.slow
@pytest.mark.parametrize("family", SETTINGS_BY_FAMILY)
def test_every_effect_is_a_contrast_of_the_statsmodels_refit(family):
    result = select_with_every_term(family)
    summary = get_checks(result).summary
    headline_rows = pd.concat([summary.table, summary.interactions]).reset_index()
    assert {"income", "age", "smoker", "region"} <= set(headline_rows["variable"])
    assert len(summary.interactions) == 1
    assert (headline_rows["model"] == "refit").all()
    for row in pd.concat([headline_rows, summary.contrasts]).itertuples():
        expected = estimate_with_statsmodels(result, row.variable, row.contrast)
        assert_allclose([row.estimate, row.ci_low, row.ci_high], expected, rtol=1e-4, atol=1e-6, err_msg=row.contrast)
    forest_rows = get_forest_rows(result.analysis)
    assert len(forest_rows.merge(summary.contrasts, on=["variable", "contrast", *INTERVAL_COLUMNS])) == len(forest_rows)


@pytest.mark.slow
@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("family", SETTINGS_BY_FAMILY)
def test_refit_table_equals_the_statsmodels_refit(family, is_grouped):
    result = select_with_every_term(family, is_grouped)
    refit = result.refit
    table = result.refit_table
    statistics = {"coefficient": refit.params, "se": refit.bse, "statistic": refit.tvalues, "p": refit.pvalues}
    for column, expected in statistics.items():
        assert_allclose(table[column], flatten_parameters(expected), rtol=1e-4, atol=1e-8, err_msg=column)
    assert_allclose(table[["ci_low", "ci_high"]], np.asarray(refit.conf_int()), rtol=1e-4, atol=1e-6)
    if family == "gaussian":
        assert "ratio" not in table
    else:
        slopes = table.dropna(subset="ratio")
        assert_allclose(slopes["ratio"], np.exp(slopes["coefficient"]))
    assert "income" in str(refit.summary())


def fit_plain_statsmodels(family, rows):
    """Fit the exported `rows` of `family` from scratch, with no help from the package."""
    y = rows["y"]
    x = rows.drop(columns=["y", "time", "(weight)", "(cluster)"], errors="ignore")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": rows["(cluster)"]}} if "(cluster)" in rows else {}
    match family:
        case "gaussian":
            return sm.OLS(y, sm.add_constant(x)).fit(**options)
        case "cox":
            return sm.PHReg(rows["time"], x, y, ties="efron").fit()
        case "multinomial":
            return sm.MNLogit(y, sm.add_constant(x)).fit(disp=False)
        case "ordinal":
            return OrderedModel(y, x / x.std(), distr="logit").fit(method="newton", disp=False)
    log_link = sm.families.links.Log()
    glm_family = {
        "binomial": sm.families.Binomial(),
        "share": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(log_link),
        "tweedie": sm.families.Tweedie(log_link, 1.5),
    }[family]
    model = sm.GLM(y, sm.add_constant(x), glm_family, var_weights=rows.get("(weight)"))
    return model.fit(tol=1e-12, scale="X2" if family == "poisson" else None, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "is_grouped"),
    [*((family, False) for family in SETTINGS_BY_FAMILY), ("gaussian", True), ("binomial", True)],
)
def test_exported_rows_reproduce_the_refit_in_plain_statsmodels(family, is_grouped):
    result = select_with_every_term(family, is_grouped)
    rows = pd.read_csv(io.StringIO(extract_refit_data(result.analysis).to_csv(index=False)))
    expected = fit_plain_statsmodels(family, rows)
    table = result.refit_table[["coefficient", "se"]]
    if family == "ordinal":
        table = table.mul(rows.std().reindex(table.index, fill_value=1), axis=0)
    assert_allclose(table["coefficient"], flatten_parameters(expected.params), rtol=1e-4, atol=1e-6)
    assert_allclose(table["se"], flatten_parameters(expected.bse), rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family", SETTINGS_BY_FAMILY)
def test_shape_words_agree_with_the_plotted_points(family):
    result = select_with_every_term(family)
    effect = result.analysis.run_check(EFFECT_CURVES).variables["age"]
    x, y = effect.points[["value", "effect"]].to_numpy().T
    turning_point = re.fullmatch(r"decreases until age = (\d+), then increases", describe_trend(effect))[1]
    assert float(turning_point) == pytest.approx(x[y.argmin()], abs=0.5)
    label = ", for ".join(filter(None, [f"{x[-1]} against {x[0]}", " rather than ".join(effect.classes)]))
    assert y[-1] - y[0] == pytest.approx(estimate_with_statsmodels(result, "age", label)[0], abs=1e-5)


@pytest.mark.slow
def test_spline_with_a_turning_point_reports_each_side():
    checks = get_checks(select_with_every_term("gaussian"))
    sides = checks.summary.contrasts.query("variable == 'age' and is_primary").sort_values("estimate")
    falling, rising = sides.itertuples()
    points = checks.get(EFFECT_CURVES).variables["age"].points.set_index("value")
    assert float(falling.value) == float(rising.against) == round(points["effect"].idxmin())
    assert falling.ci_high < 0 < rising.ci_low


@pytest.mark.slow
def test_monotone_spline_compares_its_quartiles_and_its_path_has_the_sign_of_its_slope():
    rng = np.random.default_rng(0)
    weight = np.linspace(1, 9, 401)
    frame = pd.DataFrame({"weight": weight, "y": 20 / weight + rng.standard_normal(401), "noise": rng.random(401)})
    result = shortlist.select(frame.sample(frac=1, random_state=0), "y", repeats=1, folds=3, curved=["weight"])
    assert get_checks(result).summary.table.loc["weight", "contrast"] == "7 against 3"
    assert result.variables.loc["weight", "standardized"] < 0


def simulate_suppressor():
    """Return a table in which `tax` has a negative effect, but a positive one without its correlate `roads`."""
    rng = np.random.default_rng(0)
    tax, noise, other, error = rng.standard_normal((4, 800))
    roads = tax + 0.3 * noise
    return pd.DataFrame({"tax": tax, "roads": roads, "other": other, "y": 3 * roads - tax + other + error})


def test_forced_effect_is_from_the_all_candidates_fit_and_says_that_the_signs_differ():
    frame = simulate_suppressor()
    result = shortlist.select(frame, "y", keep="tax", **LINEAR_SETTINGS | {"lambdas": [0.5]})
    assert result.selected == ["tax", "other"]
    summary = result.summary
    assert summary["model"].to_dict() == {"tax": "all candidates", "other": "refit", "roads": "all candidates"}
    expected = sm.OLS.from_formula("y ~ tax + roads + other", frame).fit().params
    assert_allclose(summary.loc[["tax", "roads"], "estimate"], expected[["tax", "roads"]])
    assert summary.loc["tax", "estimate"] < 0 < result.refit.params["tax"]
    assert "opposite signs" in summary.loc["tax", "note"]

    checks = get_checks(result)
    tables = [build_selected_table(checks), *build_all_candidates_tables(checks)]
    assert [table.format_columns()[0].cells for table in tables] == [["other"], ["tax ‡"], ["roads"]]
    comparison = build_estimate_comparison_table(checks).frame
    assert dict(zip(comparison["variable"], comparison["sign"], strict=True)) == {"tax": "opposite", "other": ""}


def test_collinear_variables_have_the_signs_of_the_refit_and_one_joint_test_row():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 1)) + 0.02 * rng.standard_normal((300, 4))
    frame = build_frame(x, x.sum(axis=1) + rng.standard_normal(300))
    result = shortlist.select(frame, "y", **LINEAR_SETTINGS | {"penalty": "ridge"})
    checks = get_checks(result)
    expected = sm.OLS(frame["y"], sm.add_constant(frame.drop(columns="y"))).fit().params.drop("const")
    assert expected.min() < 0 < expected.max()
    assert_allclose(checks.summary.table.loc[expected.index, "estimate"], expected)
    table = build_selected_table(checks).frame
    assert table.dropna(subset="p_adjusted")["contrast"].tolist() == ["joint test (collinear)"]


def test_separation_gives_no_absurd_interval_and_is_named():
    x, _ = simulate_arrays(200, 8)
    result = shortlist.select(build_frame(x, x[:, :3].sum(axis=1) > 0), "y", **LINEAR_SETTINGS | {"lambdas": [0.01]})
    summary = result.summary
    assert summary["estimate"].notna().all()
    assert not (summary["ci_high"] - summary["ci_low"] > np.log(1e4)).any()
    assert not (result.refit_table["ratio_high"] / result.refit_table["ratio_low"] > 1e4).any()
    notes = summary.loc[summary["ci_low"].isna(), "note"]
    assert len(notes) > 0
    assert notes.str.contains("no interval, because .*separation").all()


def test_ordinal_refit_does_not_depend_on_units():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(300)
    outcome = simulate_outcome("ordinal", x, rng)
    settings = LINEAR_SETTINGS | {"family": "ordinal", "order": list("abc")}
    expected = OrderedModel(pd.factorize(outcome["y"], sort=True)[0], x, distr="logit").fit(method="newton", disp=False)
    for unit in (1e-6, 1e6):
        refit = shortlist.select(pd.DataFrame({"x": unit * x, **outcome}), "y", **settings).refit
        assert_allclose(refit.tvalues, expected.tvalues, rtol=1e-4)


def test_ordinal_refit_that_does_not_converge_is_reported():
    x = np.random.default_rng(0).standard_normal(90)
    frame = pd.DataFrame({"x": x, "y": np.array(list("abc"))[np.digitize(x, [-0.5, 0.5])]})
    result = shortlist.select(frame, "y", **LINEAR_SETTINGS | {"family": "ordinal", "order": list("abc")})
    assert "separation" in result.part("refit").notes[0]
    with raises_input_error("statsmodels_unsupported_fit", "separation"):
        _ = result.refit


def test_selected_data_has_the_winsorized_values_of_the_refit():
    x, y = simulate_arrays(200, 6)
    x[0, 0] = 500
    y[1] = 9000
    result = shortlist.select(build_frame(x, y), "y", repeats=1, folds=3)
    rows = extract_selected_data(result.analysis)
    assert rows["x0"].max() < 5
    assert rows["y"].max() < 20
    assert result.selection.design.frame[["x0", "y"]].max().tolist() == [500, 9000]
    assert_allclose(sm.OLS(rows["y"], sm.add_constant(rows[result.selected])).fit().params, result.refit.params)


def test_interval_of_a_proxy_for_a_half_missing_predictor_contains_zero():
    rng = np.random.default_rng(0)
    cause, noise, error = rng.standard_normal((3, 1000))
    frame = pd.DataFrame({"cause": np.where(np.arange(1000) % 2, cause, np.nan), "proxy": cause + noise})
    result = shortlist.select(frame.assign(y=cause + error), "y", **LINEAR_SETTINGS)
    mean_imputed = sm.OLS(cause + error, sm.add_constant(frame.fillna(frame.mean()))).fit()
    assert mean_imputed.conf_int().loc["proxy", 0] > 0.2
    assert_allclose(result.refit.params, mean_imputed.params)
    low, high = result.refit.conf_int().loc["proxy"]
    assert low < 0 < high
    assert result.refit_table.loc["proxy", "ci_low"] == pytest.approx(low)


@pytest.mark.slow
def test_ridge_with_more_columns_than_rows_says_that_there_is_no_refit():
    result = shortlist.select(build_frame(*simulate_arrays(40, 45)), "y", **LINEAR_SETTINGS | {"penalty": "ridge"})
    checks = get_checks(result)
    assert (checks.summary.table["model"] == "all candidates").all()
    assert "There is no refit" in build_selected_table(checks).caption
    assert build_refit_table(checks) is None
    with raises_input_error("refit_unavailable", "45 columns for 40 rows"):
        _ = result.refit_table
