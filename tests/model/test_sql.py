"""`Model.to_sql`, run in SQLite and DuckDB, against `Model.predict`."""

import numpy as np
import pandas as pd
import pytest
import sqlglot

from formula_cases import CASE_NAMES, CITY, SPECIAL_LEVELS, SPECIAL_NAMES, FormulaCase, build_case, build_model
from shortlist.formula.builder import UnsupportedFormulaError
from shortlist.messages.errors import InputError
from shortlist.model.sql.dialects import VERIFIED_DIALECTS, list_dialects
from shortlist.terms import CategoricalTerm, FixedEffectTerm, LinearTerm
from sql_engines import ENGINES, TABLE, extract_predictions, run_in_duckdb, run_in_sqlite


def assert_sql_equals_predict(case, dialect):
    scored_rows = ENGINES[dialect](case.model.to_sql(TABLE, dialect, horizon=case.horizon), case.rows)
    case.assert_predictions_equal(extract_predictions(scored_rows, case.model))
    assert list(scored_rows.columns[: -1 - len(case.model.family.levels)]) == list(case.rows.columns)


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize("name", CASE_NAMES)
def test_sql_equals_predict_and_keeps_the_columns(name, dialect):
    assert_sql_equals_predict(build_case(name), dialect)


@pytest.mark.parametrize("dialect", ENGINES)
def test_prediction_of_several_classes_is_the_most_probable(dialect):
    case = build_case("multinomial")
    rows = case.rows.drop(columns="prediction")
    scored_rows = ENGINES[dialect](case.model.to_sql(TABLE, dialect), rows)
    assert scored_rows["prediction"].tolist() == [case.model.family.levels[index] for index in case.predict().argmax(1)]


@pytest.mark.parametrize("dialect", ENGINES)
def test_table_name_stays_text(dialect):
    table = 'my "rows"; -- 表'
    sql = build_model([CITY]).to_sql(table, dialect)
    assert list(ENGINES[dialect](sql, pd.DataFrame({"city": ["Rome"]}), table)) == ["city", "prediction"]


@pytest.mark.parametrize("levels", [("no", "yes"), ("N", "Y"), ("F", "T")])
def test_boolean_column_scores_as_the_labels_that_it_was_converted_from(levels):
    model = build_model([CategoricalTerm("has_record", levels)])
    booleans = pd.DataFrame({"has_record": [False, True]})
    expected = model.predict(pd.DataFrame({"has_record": levels}))
    np.testing.assert_allclose(model.predict(booleans), expected)
    np.testing.assert_allclose(run_in_duckdb(model.to_sql(TABLE, "duckdb"), booleans)["prediction"], expected)


@pytest.mark.parametrize("dialect", ENGINES)
def test_levels_match_in_other_scripts_and_spellings(dialect):
    levels = ("съешь же ещё этих мягких французских булок", "Straße", "m²", "3", "v1", "1-2")
    cells = [levels[0].upper(), "STRASSE", "M²", "m2", "3.000", "3.", "v1.0", "v1.", "1-2.0", "\tv1\xa0"]
    model = build_model([CategoricalTerm("sl1_label", levels)])
    assert_sql_equals_predict(FormulaCase(model, pd.DataFrame({"sl1_label": cells})), dialect)


@pytest.mark.slow
def test_thousands_of_variables_and_levels_stay_within_the_limits_of_sqlite():
    names = tuple(f"x{index}" for index in range(1100))
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(3, len(names))), columns=names).assign(unit=[5, 2999, -1])
    model = build_model([LinearTerm(names), FixedEffectTerm("unit", tuple(map(str, range(3000))))])
    assert_sql_equals_predict(FormulaCase(model, rows), "sqlite")


def test_sqlite_reads_numbers_from_text_and_gives_null_for_other_text():
    model = build_model([LinearTerm(("dose",))])
    scored_rows = run_in_sqlite(model.to_sql(TABLE, "sqlite"), pd.DataFrame({"dose": ["1.5", "", "NA", "$1,200"]}))
    expected = model.predict(pd.DataFrame({"dose": [1.5, np.nan, np.nan]}))
    np.testing.assert_allclose(scored_rows["prediction"], [*expected, np.nan])


def test_absent_column_is_an_error_in_sqlite():
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        run_in_sqlite(build_model([CITY]).to_sql(TABLE, "sqlite"), pd.DataFrame({"town": ["Rome"]}))


@pytest.mark.parametrize("dialect", [name for name in list_dialects() if name not in VERIFIED_DIALECTS[1:]])
def test_every_dialect_parses_back_with_the_same_names_and_levels(dialect):
    (query,) = sqlglot.parse(build_case("special text").model.to_sql(TABLE, dialect), dialect)
    assert {node.name for node in query.find_all(sqlglot.exp.Identifier)} >= set(SPECIAL_NAMES)
    texts = {node.name for node in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert texts >= {level.lower() for level in SPECIAL_LEVELS if level.isascii()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["terms", "competing"])
def test_portable_sql_equals_predict(name):
    case = build_case(name)
    sql = case.model.to_sql(TABLE, "snowflake", horizon=case.horizon)
    case.assert_predictions_equal(
        run_in_duckdb(sqlglot.transpile(sql, "snowflake", "duckdb")[0], case.rows).iloc[:, -1]
    )


def test_part_without_an_exact_form_is_refused_by_name():
    with pytest.raises(UnsupportedFormulaError, match="'comment: good"):
        build_case("words").model.to_sql(TABLE, "mysql")


@pytest.mark.parametrize(
    ("table", "dialect", "horizon", "code"),
    [
        ("risk.", "sqlite", None, "invalid_table_name"),
        (TABLE, "excel", None, "unknown_dialect"),
        (TABLE, "PostgreSQL", 5, "horizon_requires_survival"),
    ],
)
def test_invalid_argument_is_an_input_error(table, dialect, horizon, code):
    with pytest.raises(InputError) as error:
        build_model([CITY]).to_sql(table, dialect, horizon=horizon)
    assert error.value.code == code
