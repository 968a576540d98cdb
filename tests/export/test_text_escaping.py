"""Column names and values that contain special characters are escaped in every export format."""

import ast
import codecs
import csv
import io
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from export.fixtures import select_quickly
from shortlist.examples import textbook
from shortlist.export.files import build_all_file_renderers, build_file_renderers
from shortlist.export.formats.csv_file import render_csv
from shortlist.persistence.model_file import read_model

COLUMN_NAMES = ["<b>x</b>", "=1+1", "a.b[0]", "50%_x", 'it\'s "so"', "面积", "a|b\\c", "{{ 7*7 }}"]
LEVELS = ["-ve", "@home", "<b>中</b>"]
OUTCOME_NAME = "</title><b>y</b>"


@pytest.fixture(scope="module")
def special_result():
    """A result that selects all of `COLUMN_NAMES`, and a categorical variable with `LEVELS`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((90, len(COLUMN_NAMES))), columns=COLUMN_NAMES)
    frame["+kind"] = rng.choice(LEVELS, 90)
    frame[OUTCOME_NAME] = 3 * (frame["+kind"] == "-ve") - frame[COLUMN_NAMES].sum(axis=1) + rng.normal(0, 0.3, 90)
    result = select_quickly(frame, OUTCOME_NAME)
    assert result.selected == [*COLUMN_NAMES, "+kind"]
    return result


@pytest.fixture(scope="module")
def renderers(special_result):
    return build_all_file_renderers(special_result.analysis)


def extract_chart_texts(renderers):
    return set(ElementTree.fromstring(renderers["charts/coefficients.svg"]()).itertext())


def test_html_report_escapes_markup(renderers):
    tags = set()
    texts = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.add
    parser.feed(renderers["report.html"]().decode())
    assert texts >= set(COLUMN_NAMES)
    assert "svg" in tags
    assert "b" not in tags


def test_svg_chart_escapes_markup(renderers):
    assert extract_chart_texts(renderers) >= set(COLUMN_NAMES)


def test_chart_replaces_forbidden_xml_characters_and_truncates_emoji():
    frame = textbook(40, 5).rename(columns={"x0": "a\x1b\x00b\uffff", "x1": "a" + "😀" * 60})
    assert "a\ufffd\ufffdb\ufffd" in extract_chart_texts(build_file_renderers(select_quickly(frame, "y").analysis))


def test_workbook_contains_no_formula(renderers):
    workbook = openpyxl.load_workbook(io.BytesIO(renderers["report.xlsx"]()))
    cells = [cell for sheet in workbook for row in sheet.iter_rows() for cell in row]
    assert {cell.value for cell in cells} >= set(COLUMN_NAMES)
    assert [cell for cell in cells if cell.data_type == "f"] == []


@pytest.mark.parametrize("file_name", ["selected.csv", "selected_data.csv"])
def test_csv_escapes_formulas_but_not_negative_numbers(renderers, file_name):
    content = renderers[file_name]()
    assert content.startswith(codecs.BOM_UTF8)
    cells = {cell for row in csv.reader(io.StringIO(content.decode("utf-8-sig"))) for cell in row}
    assert {cell.removeprefix("'") for cell in cells} >= set(COLUMN_NAMES)
    unescaped_values = [float(cell) for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert unescaped_values
    assert max(unescaped_values) < 0


def test_csv_does_not_escape_numeric_text_or_a_lone_sign():
    content = render_csv(pd.DataFrame({"a": ["-3", "+", "-1+1", " =1", None], "b": -0.5})).decode()
    assert [row[0] for row in csv.reader(io.StringIO(content))] == ["a", "-3", "+", "'-1+1", "' =1", ""]


def test_escaped_selected_data_gives_the_same_predictions(special_result, renderers):
    scored = read_model(renderers["model.json"]()).score(renderers["selected_data.csv"]())
    assert not scored.unseen
    assert_allclose(scored.predictions, special_result.predict(special_result.selection.design.table.frame))


def test_markdown_escapes_special_characters(renderers):
    markdown = renderers["coefficients.md"]().decode()
    for expected in (r"| \<b\>x\</b\> |", r"| a.b\[0\] |", r"| 50%\_x |", r"| a\|b\\c |", "| 面积 |"):
        assert expected in markdown


def test_latex_escapes_special_characters(renderers):
    latex = renderers["coefficients.tex"]().decode()
    for expected in (r"50\%\_x &", r"\textless{}b\textgreater{}x", r"a\textbar{}b\textbackslash{}c", r"\{\{ 7"):
        assert expected in latex


def test_json_preserves_names(renderers):
    assert json.loads(renderers["result.json"]())["selected"][:-1] == COLUMN_NAMES


def test_reproduction_script_has_names_as_string_literals(renderers):
    tree = ast.parse(renderers["reproduce.py"]())
    literals = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert literals >= {*COLUMN_NAMES, OUTCOME_NAME}
