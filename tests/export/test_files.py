"""The content of the exported tables, and when each file runs the checks."""

import io
import zipfile

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from assertions import raises_input_error
from export.fixtures import make_checks_fail
from shortlist import write_exports
from shortlist.analysis.analysis import REFIT
from shortlist.export.files import FILE_DESCRIPTIONS, build_all_file_renderers, build_file_renderers, render_zip
from shortlist.report.check_results import RESAMPLING_CHECKS
from shortlist.report.column_formats import get_column_format

DEFAULT_FILE_NAMES = {
    "report.html",
    "report.xlsx",
    "selected.csv",
    "model.json",
    "recipe.json",
    "reproduce.py",
    "result.json",
    "contents.txt",
}


def read_selected_csv(renderers):
    return pd.read_csv(io.BytesIO(renderers["selected.csv"]()), index_col=0)


def load_workbook(renderers):
    return openpyxl.load_workbook(io.BytesIO(renderers["report.xlsx"]()))


def read_sheet_column(sheet, field_name):
    """Return the values of the field `field_name` in a table's `sheet`, keyed by the first column."""
    _, titles, *rows = sheet.values
    column_index = titles.index(get_column_format(field_name).title)
    return {row[0]: row[column_index] for row in rows}


def test_only_the_html_and_xlsx_reports_run_resampling_checks(uncached_result):
    analysis = uncached_result.analysis
    renderers = build_file_renderers(analysis)
    assert not analysis.is_cached(REFIT)
    for name in FILE_DESCRIPTIONS.keys() - {"report.html", "report.xlsx", "scorecard.csv"}:
        assert renderers[name]()
    assert not any(map(analysis.is_cached, RESAMPLING_CHECKS))
    assert "stability" not in read_selected_csv(renderers)

    renderers["report.xlsx"]()
    assert read_selected_csv(renderers).at["area", "stability"] == "solid"


def test_selected_csv_matches_the_result(result):
    actual = read_selected_csv(build_file_renderers(result.analysis))
    assert sorted(actual.index) == sorted(result.selected)
    numeric_names = ["area", "age", "sold"]
    assert_allclose(actual.loc[numeric_names, "coefficient"], result.coefficients[numeric_names])
    assert_allclose(actual.loc[numeric_names, "refit"], result.refit.params[numeric_names])
    assert_allclose(actual["ci_low_per_unit"], result.evidence["ci_low"][actual.index])


def test_selected_data_csv_preserves_every_row_and_value(result, houses):
    content = build_file_renderers(result.analysis)["selected_data.csv"]()
    actual = pd.read_csv(io.BytesIO(content), parse_dates=["sold"])
    pd.testing.assert_frame_equal(actual, houses[[*result.selected, "price"]], check_dtype=False)


def test_workbook_stores_numeric_cells_and_lists_every_column(result, houses):
    workbook = load_workbook(build_file_renderers(result.analysis))
    assert {"Summary", "Selected", "Refit", "Stability", "Accuracy", "Methods"} <= set(workbook.sheetnames)
    coefficients = read_sheet_column(workbook["Refit"], "penalized")
    assert coefficients["age"] == pytest.approx(result.coefficients["age"])
    expected_columns = houses.columns.tolist()
    date_index = expected_columns.index("sold")
    expected_columns[date_index + 1 : date_index + 1] = ["sold (weekday)", "sold (month)"]
    assert [row[0] for row in workbook["Columns"].values][2:] == expected_columns


def test_workbook_has_one_number_format_per_column(result):
    for sheet in load_workbook(build_file_renderers(result.analysis)):
        for column in sheet.iter_cols(min_row=3):
            assert len({cell.number_format for cell in column if isinstance(cell.value, int | float)}) <= 1


def test_workbook_omits_the_range_of_an_identifier(result):
    maxima = read_sheet_column(load_workbook(build_file_renderers(result.analysis))["Columns"], "max")
    assert maxima["id"] is None
    assert maxima["age"] == 59


def test_output_directory_and_zip_have_identical_files(result, tmp_path):
    output_directory = tmp_path / "new" / "out"
    written = write_exports(result, output_directory, extra_files="all")
    names = {path.relative_to(output_directory).as_posix() for path in written.files}
    assert names >= {
        *FILE_DESCRIPTIONS.keys() - {"scorecard.csv"},
        "charts/nomogram.svg",
        "charts/stability.png",
        "charts/forest.png",
    }
    assert (output_directory / "charts/paths.png").read_bytes().startswith(b"\x89PNG")

    all_renderers = build_all_file_renderers(result.analysis)
    renderers = {name: all_renderers[name] for name in all_renderers if name.endswith((".csv", ".json", ".svg"))}
    with zipfile.ZipFile(io.BytesIO(render_zip(renderers))) as archive:
        for name in renderers:
            assert archive.read(name) == (output_directory / name).read_bytes(), name


def test_default_export_has_no_chart_file_and_no_data_row(result, tmp_path):
    write_exports(result, tmp_path, trust=False)
    assert {path.name for path in tmp_path.iterdir()} == DEFAULT_FILE_NAMES


def test_extra_files_add_purposes_and_single_files_to_the_default(result, tmp_path, monkeypatch):
    monkeypatch.setattr("shortlist.export.formats.html_report.build_charts", lambda analysis, names: {})
    extra_files = ["continue", "coefficients.tex", "charts/forest.svg", "charts/roc.svg"]
    written = write_exports(result, tmp_path, trust=False, extra_files=extra_files)
    names = {path.relative_to(tmp_path).as_posix() for path in written.files}
    assert names - DEFAULT_FILE_NAMES == {
        "selected_data.csv",
        "refit_data.csv",
        "candidates.csv",
        "coefficients.tex",
        "charts/forest.svg",
    }
    assert list(written.left_out) == ["charts/roc.svg"]


def test_unknown_extra_file_is_refused_before_anything_is_written(result, tmp_path):
    with raises_input_error("unknown_export", "'report.pdf'", "tables.docx"):
        write_exports(result, tmp_path, extra_files=["report.pdf"])
    assert list(tmp_path.iterdir()) == []


def test_every_format_reports_why_a_check_is_unavailable(uncached_result, monkeypatch):
    make_checks_fail(monkeypatch)
    renderers = build_all_file_renderers(uncached_result.analysis)
    expected_reason = "No summary at this size."
    assert f"{expected_reason}</li>".encode() in renderers["report.html"]()
    assert any(text.endswith(expected_reason) for (text,) in load_workbook(renderers)["Summary"].values if text)
    assert b"No refit at this size." in renderers["model.json"]()
    assert sorted(read_selected_csv(renderers).index) == sorted(uncached_result.selected)
    with raises_input_error("evidence_unavailable", "No evidence at this size."):
        renderers["coefficients.md"]()
