"""A spreadsheet finds no formula in an exported CSV file, or in one that a table in the app downloads."""

from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from shortlist import read_table
from shortlist.export.formats.csv_file import render_csv
from shortlist.ui.views import display

PROJECT_DIRECTORY = Path(__file__).parents[2]


@pytest.mark.parametrize("sign", "=+-@＝＋－＠﹦﹢﹣﹫")
def test_every_form_of_a_formula_sign_is_escaped(sign):
    content = render_csv(pd.DataFrame({f"{sign}A1": [f"\N{IDEOGRAPHIC SPACE}{sign}1+1"]})).decode("utf-8-sig")
    assert content.splitlines() == [f"'{sign}A1", f'"\'\N{IDEOGRAPHIC SPACE}{sign}1+1"']


def test_escaped_full_width_sign_is_restored_on_reading():
    frame = pd.DataFrame({"note": ["＝A1", "＋ve", "=B2"], "dose": [1.5, 2.5, 3.5]})
    assert read_table(render_csv(frame))["note"].tolist() == frame["note"].tolist()


def test_table_holds_escaped_values_and_displays_the_original_text(monkeypatch):
    dataframe = Mock()
    monkeypatch.setattr(display.st, "dataframe", dataframe)
    display.show_dataframe(pd.DataFrame({"=A1": ["=1+1", "-5", None], "dose": [1234.5678, -2.0, None]}), "Preview")
    styler = dataframe.call_args.args[0]
    assert styler.data.to_csv(index=False).splitlines() == ["'=A1,dose", "'=1+1,1234.5678", "-5,-2.0", ","]
    assert styler.to_string(delimiter="|").splitlines()[1:] == ["0|=1+1|1234.5678", "1|-5|-2", "2||"]


def test_only_show_dataframe_calls_streamlit_dataframe():
    paths = [*PROJECT_DIRECTORY.glob("core/**/*.py"), *PROJECT_DIRECTORY.glob("pages/*.py")]
    assert [path.name for path in paths if "st.dataframe(" in path.read_text(encoding="utf-8")] == ["display.py"]
