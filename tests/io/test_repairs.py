"""Repairs and hints, on synthetic tables with known true values that a naive reader would silently misread."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import shortlist
from assertions import raises_input_error
from shortlist import Settings, read_table
from shortlist.detection.hints import find_hints
from shortlist.detection.resolve import prepare_design
from shortlist.io.loading import load_table
from shortlist.io.options import ReadOptions
from shortlist.messages.notes import FixableInputError
from shortlist.persistence.model_file import serialize_model
from shortlist.persistence.recipe import serialize_recipe
from simulate import TEXTBOOK_SETTINGS, simulate_mixed_table

DATA_DIRECTORY = Path(__file__).parent / "files" / "field"
FAST_SETTINGS = TEXTBOOK_SETTINGS | {"repeats": 1}


def load_design(source, target, **keywords):
    """Return the design for `target` under `keywords`. A string `source` names a file in `DATA_DIRECTORY`."""
    settings = Settings(target=target).replace(**keywords)
    table = load_table(DATA_DIRECTORY / source if isinstance(source, str) else source, settings.reading)
    return prepare_design(table, settings)


def collect_hints(source, target, **keywords):
    """Return the hints for the design of `source` and `target`, by kind."""
    return {hint.kind: hint for hint in find_hints(load_design(source, target, **keywords))}


def compute_slope(design, column):
    """Return the least-squares slope of the outcome on `column`, over the rows of `design` where it is observed."""
    x = design.problem.matrix.dense[design.encoding.linear_names.index(column)]
    is_observed = ~np.isnan(x)
    return np.polyfit(x[is_observed], design.problem.y[is_observed], 1)[0]


def build_csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False).encode()


def round_trip_model(result):
    """Serialize the model of `result`, and return it as read back."""
    return shortlist.read_model(serialize_model(result.analysis))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "target", "kind", "column", "expected"),
    [
        ("codes_98_99.csv", "wellbeing", "missing_code", "trust", 0.48),
        ("stata_98_99.dta", "wellbeing", "missing_code", "trust", 0.48),
        ("birth_two_digit_year.csv", "frailty", "century", "date_of_birth", -0.1 / 365.25),
    ],
)
def test_repair_recovers_true_slope_and_undo_reverts_it(file_name, target, kind, column, expected):
    design = load_design(file_name, target, undo="date_parts")
    (repair,) = design.resolution.repairs
    assert repair.undo_names == [f"{kind}:{column}"]
    assert compute_slope(design, column) == pytest.approx(expected, rel=0.05)
    unrepaired_design = load_design(file_name, target, **repair.change)
    assert not unrepaired_design.resolution.repairs
    assert compute_slope(unrepaired_design, column) != pytest.approx(expected, rel=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "target", "column"),
    [
        ("float32_code.dta", "y", "x"),
        ("stays.sav", "y", "stay"),
        ("durations.csv", "vo2", "run_time"),
        ("years_of_school.csv", "wage", "school"),
        ("steps_of_one.csv", "yield", "temperature"),
        ("part_percent.xlsx", "y", "ratio"),
        ("redcap_repeating.csv", "score", "arm"),
    ],
)
def test_true_predictor_is_selected_and_saved_model_reproduces_fit(file_name, target, column):
    result = shortlist.select(DATA_DIRECTORY / file_name, target, **FAST_SETTINGS)
    selection = result.selection
    assert column in result.selected
    assert selection.design.outcome_correlations.max() > 0.6
    training_frame = selection.design.frame.replace(float(np.float32(-999.9)), np.nan)
    expected = selection.model.compute_linear_predictor(training_frame)
    assert round_trip_model(result).predict(DATA_DIRECTORY / file_name) == pytest.approx(expected)


def test_prediction_uses_pivot_year_of_training_data():
    model = round_trip_model(shortlist.select(DATA_DIRECTORY / "birth_two_digit_year.csv", "frailty", **FAST_SETTINGS))
    actual = model.predict(build_csv(x1=[0], x2=[0], date_of_birth=["21/07/38"]))
    expected = model.predict(build_csv(x1=[0], x2=[0], date_of_birth=["21/07/1938"]))
    assert actual == pytest.approx(expected)


def test_recipe_records_repairs_and_version_1_recipe_applies_none():
    result = shortlist.select(DATA_DIRECTORY / "years_of_school.csv", "wage", **FAST_SETTINGS)
    recipe = json.loads(serialize_recipe(result.analysis))
    assert recipe["repairs"][0]["names"] == ["not_identifier:school"]
    del recipe["repairs"], recipe["settings"]["reading"]["undo"]
    version_1_recipe = json.dumps(recipe | {"version": 1, "found": {"selected": []}}).encode()
    replayed_result = shortlist.replay(version_1_recipe, DATA_DIRECTORY / "years_of_school.csv")
    assert not replayed_result.repairs
    assert "identifier" in replayed_result.set_aside["school"]


RATINGS = np.tile(np.arange(1.0, 11), 30)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (RATINGS, (97, 98, 99)),
        (RATINGS, (-9, -8)),
        (RATINGS * 7.3, (-999, 999)),
        (RATINGS - 5, (-66, -77, -88)),
        (RATINGS + 89, ()),
        (RATINGS - 10, ()),
        (np.append(np.random.default_rng(0).geometric(0.15, 299), 99), ()),
        (np.append(RATINGS[1:] * 1000, -5000), ()),
    ],
)
def test_missing_codes_are_detected_only_if_unambiguous(values, codes):
    values = np.append(values[: 300 - 4 * len(codes)], np.repeat(codes, 4))
    assert set(load_design(simulate_mixed_table().assign(x=values), "y").settings.missing_in.get("x", ())) == set(codes)


def test_nonresponse_labels_become_missing_and_similar_responses_are_kept(tmp_path):
    frame = pd.DataFrame({"loan": [1, 2, 1, 2], "smokes": [1, 2, 9, 1], "teeth": [1, 2, 3, 1]})
    labels = {
        "loan": {1: "Approved", 2: "Refused"},
        "smokes": {1: "Yes", 2: "No", 9: "Don't know/Refused"},
        "teeth": {1: "Sound", 2: "Filled", 3: "Missing teeth"},
    }
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    assert read_table(tmp_path / "a.sav").isna().sum().tolist() == [0, 1, 0]


def test_zero_as_missing_code_is_a_hint_and_not_a_repair():
    assert not load_design("zero_means_missing.csv", "risk").resolution.repairs
    hint = collect_hints("zero_means_missing.csv", "risk")["missing_code"]
    design = load_design("zero_means_missing.csv", "risk", **hint.change)
    assert compute_slope(design, "blood_pressure") == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("placeholder", ["9999-12-31", "1900-01-01"])
def test_placeholder_dates_are_missing_in_every_format(placeholder):
    valid_dates = np.datetime64("2020-01-01", "us") + np.arange(12) * np.timedelta64(1, "D")
    dates = np.append(valid_dates, np.full(2, np.datetime64(placeholder, "us")))
    table = pa.table({"end": dates, "x": np.arange(14)})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, use_deprecated_int96_timestamps=True, store_schema=False)
    for source in (buffer.getvalue(), table.to_pandas(), build_csv(end=dates, x=range(14))):
        assert read_table(source)["end"].isna().tolist() == [False] * 12 + [True] * 2


def test_column_of_one_or_missing_is_binary():
    frame = simulate_mixed_table().assign(box=np.where(np.arange(300) % 3, np.nan, 1))
    result = shortlist.select(frame.assign(y=frame["y"] + 5 * frame["box"].notna()), "y", **FAST_SETTINGS)
    checked_prediction = result.predict(frame[:1].assign(box=1.0))[0]
    unchecked_prediction = result.predict(frame[:1].assign(box=np.nan))[0]
    assert checked_prediction - unchecked_prediction == pytest.approx(5, abs=0.8)


def test_declared_number_type_coerces_text_and_reports_counts():
    cells = ["1.5", "<0.5", "<0.5", "10 - 20", "7.5 H", ">200", "lost", "2024-01-31", "$3"]
    table = load_table(build_csv(x=cells, y=range(9)), ReadOptions(column_types={"x": "number"}))
    np.testing.assert_equal(table.frame["x"].to_numpy(), [1.5, 0.25, 0.25, 15, 7.5, 200, np.nan, np.nan, 3])
    assert "2 cells below a limit" in table.notes[0].text
    assert "2 cells with no number" in table.notes[0].text


def test_every_suggested_fix_succeeds_and_prediction_still_rejects_invalid_values():
    frame = simulate_mixed_table()
    frame["noise"] = frame["noise"].astype(str).mask(frame.index == 5, "spoilt")
    with raises_input_error("invalid_number") as exception_info:
        shortlist.select(frame, "y")
    fixes = exception_info.value.suggested_fixes
    assert len(fixes) == 4
    for fix in fixes:
        result = shortlist.select(frame, "y", **FAST_SETTINGS, **fix.change)
    with raises_input_error("invalid_number", "'big'"):
        result.predict(simulate_mixed_table().assign(size="big"))


def test_outcome_series_is_aligned_by_index():
    frame = simulate_mixed_table()
    x = frame.drop(columns="y").sort_values("noise")
    y = frame["y"]
    assert shortlist.select(x, y, **FAST_SETTINGS).selection.design.problem.y == pytest.approx(y[x.index])
    with raises_input_error("outcome_index_mismatch"):
        shortlist.select(x, y.set_axis(y.index + 1))


@pytest.mark.parametrize("label", ["Total 2024", "All stores", "Overall", ""])
def test_final_row_summing_one_column_is_dropped_whatever_its_label(label):
    sales = np.random.default_rng(0).uniform(100, 900, 30).round(1)
    data = build_csv(store=[*map("S{}".format, range(30)), label], area=[*range(30), None], sales=[*sales, sales.sum()])
    assert len(read_table(data)) == 30
    assert len(read_table(data, undo="totals")) == 31


def test_hidden_rows_are_counted_and_can_be_skipped():
    hint = collect_hints("filtered_rows.xlsx", "y")["hidden_rows"]
    assert "20 rows" in hint.message
    table = load_design("filtered_rows.xlsx", "y", **hint.change).table
    assert table.frame["status"].tolist() == ["ok"] * 80
    assert list(map(str, table.notes)) == ["Dropped 20 hidden rows."]


def test_unformatted_number_among_percentages_is_not_rescaled():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in (["rate", "y"], [0.125, 1], [0.2, 2], [15, 3]):
        sheet.append(row)
    sheet["A2"].number_format = sheet["A3"].number_format = "0.0%"
    buffer = io.BytesIO()
    workbook.save(buffer)
    assert read_table(buffer.getvalue())["rate"].tolist() == [12.5, 20, 15]


@pytest.mark.parametrize(
    ("majority_level", "minority_level", "expected"),
    [
        ("1:DECEASED", "0:LIVING", "1:DECEASED"),
        ("Fraud", "NotFraud", "Fraud"),
        ("relapse", "no-relapse", "relapse"),
        ("b", "a", "a"),
    ],
)
def test_event_level_is_chosen_by_name_before_frequency(majority_level, minority_level, expected):
    frame = simulate_mixed_table().assign(y=np.where(np.arange(300) % 3, majority_level, minority_level))
    assert load_design(frame, "y").outcome.event == expected


def test_hint_locates_and_removes_invalid_value_of_binary_outcome():
    hint = collect_hints("binary_with_one_stray.csv", "Status")["stray_outcome"]
    design = load_design("binary_with_one_stray.csv", "Status", **hint.change)
    assert "data row 18" in hint.message
    assert len(design.row_indices) == 299
    assert design.outcome.event == "2"


def test_strong_predictor_is_not_flagged_as_leakage():
    assert collect_hints("strong_marker.csv", "malignant") == {}


def test_exposure_column_is_suggested_and_not_flagged_as_leakage():
    rng = np.random.default_rng(0)
    size = rng.lognormal(3, 1.2, 300)
    hints = collect_hints(simulate_mixed_table().assign(size=size, y=rng.poisson(2 * size)), "y", family="poisson")
    assert "restates_outcome" not in hints
    assert hints["exposure"].change == {"exposure": "size"}


@pytest.mark.parametrize(
    ("file_name", "options", "row_count", "column", "dtype_kind"),
    [
        ("surveymonkey_text.csv", {}, 80, "Area", "O"),
        ("headerless_text.data", {}, 60, "column 1", "O"),
        ("cbioportal_header.txt", {}, 90, "AGE", "f"),
        ("geo_series_matrix.txt", {"transpose": True}, 24, "disease", "O"),
    ],
)
def test_header_repair_recovers_rows_and_column_types(file_name, options, row_count, column, dtype_kind):
    frame = read_table(DATA_DIRECTORY / file_name, **options)
    assert len(frame) == frame[column].count() == row_count
    assert frame[column].dtype.kind == dtype_kind


def test_transposition_is_suggested_by_hint_and_by_errors():
    path = DATA_DIRECTORY / "genes_in_rows.csv"
    assert collect_hints(path, "S000")["turn"].change == {"transpose": True}
    data = path.read_bytes()
    data_with_text_row = data + b"group" + b",case,control" * 20 + b"\n" + data.splitlines()[-1]
    for source in (path, data_with_text_row):
        with pytest.raises(FixableInputError) as exception_info:
            shortlist.select(source, "drug_response")
        assert exception_info.value.suggested_fixes[0].change == {"transpose": True}


@pytest.mark.parametrize(
    ("data", "code", "fragment"),
    [
        (b"% A comment\n@relation demo\n@attribute x numeric\n@data\n1\n", "unsupported_format", "ARFF"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 3\n", "unsupported_format", "Matrix Market"),
        (b"Error 403: Forbidden\nYou do not have permission to download this file.\n", "not_a_table", "Error 403"),
    ],
)
def test_non_tabular_text_is_rejected_with_description(data, code, fragment):
    with raises_input_error(code, fragment):
        read_table(data)


def test_empty_line_in_single_column_file_is_missing_value():
    np.testing.assert_equal(read_table(b"x\n1\n\n3\n\n")["x"].to_numpy(), [1, np.nan, 3])


def test_sas_transport_file_round_trips(tmp_path):
    expected = pd.DataFrame({"AGE": [31.0, np.nan], "ARM": ["a", "b"]})
    pyreadstat.write_xport(expected, tmp_path / "trial.xpt")
    pd.testing.assert_frame_equal(read_table(tmp_path / "trial.xpt").astype({"ARM": "str"}), expected)


def build_ods(*rows):
    """Return the bytes of a minimal ODS workbook whose only sheet has the XML elements `rows`."""
    namespaces = "".join(
        f' xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
        for prefix in ("office", "table", "text")
    )
    content = (
        f"<office:document-content{namespaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="S">{"".join(rows)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    return buffer.getvalue()


def build_ods_row(value_type, values, row_attributes=""):
    """Return an ODS row element with `row_attributes`, and a cell of `value_type` for each of `values`."""
    attribute = "string-value" if value_type == "string" else "value"
    cells = (f'<table:table-cell office:value-type="{value_type}" office:{attribute}="{value}"/>' for value in values)
    return f"<table:table-row {row_attributes}>{''.join(cells)}</table:table-row>"


def test_ods_percentages_repeated_rows_and_hidden_rows_are_read():
    data = build_ods(
        build_ods_row("string", "ab"),
        build_ods_row("percentage", [0.125, 0.5], 'table:number-rows-repeated="2"'),
        build_ods_row("percentage", [1, 2], 'table:visibility="filter"'),
    )
    assert read_table(data).to_dict("list") == {"a": [12.5, 12.5, 100], "b": [50, 50, 200]}
    assert len(read_table(data, skip_hidden_rows=True)) == 2


def test_ods_with_oversized_row_repetition_is_rejected():
    repeated_row = build_ods_row("float", [1, 2], 'table:number-rows-repeated="90000000"')
    with raises_input_error("sheet_too_large"):
        read_table(build_ods(build_ods_row("string", "ab"), repeated_row))


def test_text_without_spaces_is_tokenized_into_character_bigrams():
    rng = np.random.default_rng(0)
    is_positive = rng.random(200) < 0.5
    prefixes = ["".join(rng.choice(list("天地玄黄宇宙洪荒日月盈昃"), 4)) for _ in is_positive]
    suffixes = np.where(is_positive, "服务满意。", "服务。")
    reviews = [f"{prefix}{suffix}" for prefix, suffix in zip(prefixes, suffixes, strict=True)]
    frame = pd.DataFrame({"review": reviews, "y": 3 * is_positive + rng.normal(size=200)})
    result = shortlist.select(frame, "y", words="review", **FAST_SETTINGS)
    assert {"review: 满意", "review: 务满"} & set(result.selected)
    assert round_trip_model(result).predict(frame) == pytest.approx(result.predict(frame))
