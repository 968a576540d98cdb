"""model.sql, calculator.xlsx and their commands. benchmarks/deployment.py recalculates the workbook in LibreOffice."""

import io
import re
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from formula_cases import CITY, RELEASED_MODEL_PATHS, SPECIAL_LEVELS, SPECIAL_NAMES, build_case, build_model
from shortlist.cli import main
from shortlist.export.deployment import check_workbook_support, render_sql_file
from shortlist.export.formula_workbook.workbook import CALCULATOR_SHEET, FIRST_ROW, HEADER_ROW, FormulaWorkbook
from shortlist.formula.builder import UnsupportedFormulaError
from shortlist.model.case_inputs import build_case_inputs
from shortlist.terms import LinearTerm
from shortlist.transforms.one_hot import OneHotMerge
from sql_engines import run_in_sqlite

MODEL_PATH = str(Path(__file__).parents[1] / RELEASED_MODEL_PATHS["released v1"])


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr("shortlist.export.formula_workbook.workbook._MAX_ROWS", 2)


def render_workbook(model):
    return io.BytesIO(FormulaWorkbook(model, build_case_inputs(model, {})).render())


def read_example_row(file):
    """Return the cached values of the first row of the workbook `file`."""
    return pd.read_excel(file, header=HEADER_ROW, nrows=1, engine="openpyxl")


@pytest.mark.parametrize("name", ["terms", "exposure", "multinomial"])
def test_cached_prediction_equals_predict_on_the_example_row(name):
    model = build_case(name).model
    row = read_example_row(render_workbook(model))
    columns = [f"probability of {level}" for level in model.family.levels] or "prediction"
    replace(build_case(name), rows=row).assert_predictions_equal(row[columns])


def test_cached_contributions_and_baseline_sum_to_the_linear_predictor():
    row = read_example_row(render_workbook(build_case("binomial").model)).iloc[0]
    total = row[["baseline", "dose contribution", "age contribution", "city contribution"]].sum()
    assert total == pytest.approx(row["linear predictor"])


def test_names_and_levels_are_text_cells_and_in_no_formula():
    workbook = openpyxl.load_workbook(render_workbook(build_case("special text").model))
    cells = [cell for sheet in workbook for row in sheet for cell in row]
    formulas = " ".join(cell.value for cell in cells if cell.data_type == "f")
    assert {cell.value for cell in cells if cell.data_type == "s"} >= {*SPECIAL_NAMES, *SPECIAL_LEVELS}
    assert [text for text in (*SPECIAL_NAMES, *SPECIAL_LEVELS) if text in formulas] == []


def test_category_input_offers_its_levels_and_is_formatted_as_text():
    workbook = openpyxl.load_workbook(render_workbook(build_model([CITY])))
    sheet = workbook[CALCULATOR_SHEET]
    (validation,) = sheet.data_validations.dataValidation
    sheet_name, cell_range = validation.formula1.split("!")
    assert [cell.value for (cell,) in workbook[sheet_name][cell_range]] == ["Paris", "Rome", "New York"]
    assert sheet.cell(FIRST_ROW + 1, 2).number_format == "@"


def build_wide_model():
    names = tuple(f"x{index}" for index in range(300))
    merge = OneHotMerge("city", names, names)
    return build_model([LinearTerm(names), CITY], transforms=(merge,))


@pytest.mark.parametrize(
    "build", [lambda: replace(build_case("terms"), model=build_wide_model()), lambda: build_case("competing")]
)
def test_formulas_stay_within_the_limits_of_excel(build):
    case = build()
    renderer, _ = FormulaWorkbook(case.model, horizon=case.horizon).render_steps()
    for column in renderer.columns:
        parentheses = re.findall("[()]", column.code)
        assert len(column.code) < 8000
        assert max(accumulate(1 if symbol == "(" else -1 for symbol in parentheses), default=0) < 60


def test_workbook_refuses_words_by_name():
    with pytest.raises(UnsupportedFormulaError, match="'comment: good"):
        check_workbook_support(build_case("words").model)


def test_outcome_name_cannot_end_the_comment_of_the_sql_file():
    model = replace(build_model([CITY]), outcome="price\r\nSELECT 1; */")
    scored_rows = run_in_sqlite(render_sql_file(model, dialect="sqlite").decode(), pd.DataFrame({"city": ["Rome"]}))
    assert list(scored_rows) == ["city", "prediction"]


def test_sql_command_scores_the_named_table(capsys):
    assert main(["sql", MODEL_PATH, "--dialect", "sqlite", "--table", "houses"]) == 0
    case = build_case("released v1")
    case.assert_predictions_equal(run_in_sqlite(capsys.readouterr().out, case.rows, "houses")["prediction"])


def test_workbook_command_creates_a_file_and_replaces_none(tmp_path):
    path = tmp_path / "houses.xlsx"
    assert main(["workbook", MODEL_PATH, str(path)]) == 0
    assert read_example_row(path)["prediction"].notna().all()
    assert main(["workbook", MODEL_PATH, str(path)]) == 2
