"""The form for one case, on the Export page."""

import pandas as pd

from app.driver import AppDriver
from export.fixtures import SAMPLES_DIRECTORY
from shortlist import read_model
from shortlist.persistence.case_model import read_case_model
from shortlist.report.number_formats import format_number


def test_uploaded_model_predicts_the_entered_case_and_keeps_the_identifier():
    path = SAMPLES_DIRECTORY / "v1" / "model.json"
    app = AppDriver().open_page("export").open_expander("scoring").upload_file("model", "model.json", path.read_bytes())
    fields = read_case_model(path).inputs
    row = pd.DataFrame([{field.name: field.default for field in fields}])
    for field in fields:
        if field.column_type == "date":
            row[field.name] = pd.to_datetime(row[field.name], unit="D")
    edited_field = next(field for field in fields if field.column_type == "number")
    for value in (2 * edited_field.default, None):
        row[edited_field.name] = pd.Series([value], dtype=float)
        app.set_value(f"case {edited_field.name} {hash(edited_field)}", value)
        assert list(app.metrics.values()) == [format_number(read_model(path).predict(row)[0])]
    assert app.download_file("calculator.html").startswith(b"<!DOCTYPE html>")

    app.upload_file("rows", "new.csv", row.assign(customer_id="007").to_csv(index=False).encode())
    header, cells = app.set_value("reason count", 1).download_file("predictions.csv").decode().splitlines()
    assert header.endswith("fit,customer_id,reason 1,reason 1 value,reason 1 direction")
    assert '"007"' in cells
