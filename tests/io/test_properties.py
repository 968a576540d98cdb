"""Randomized tests: tables round-trip through random dialects, and any bytes give a table or an `InputError`."""

import contextlib
import csv
import gzip
import io
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from assertions import raises_input_error
from shortlist.io.loading import load_table
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError

DATA_DIRECTORY = Path(__file__).parent / "files"
LEVELS = ["North", "South East", "None", "NA", "Zürich", "a, b", "c; d", 'the "best"', "it's"]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
FUZZ_TOKENS = [
    *',,;;\t\n\n\n\r"" .-%$()e\0é€',
    "1",
    "23",
    "4.5",
    "1,234",
    "NA",
    "x",
    "Total",
    "01/02/2024",
    "inf",
    "1e999",
]


def generate_frame(rng):
    """Return a random table of numeric, categorical and date columns, drawn with the `random.Random` `rng`."""
    row_count = rng.choice([4, 9, 40, 300])
    numpy_rng = np.random.default_rng(rng.getrandbits(32))
    # The first row determines the decimal mark and the date order, so the file is never ambiguous.
    columns = {"y": np.r_[0.5, numpy_rng.normal(0, 50, row_count - 1).round(2)]}
    for index in range(rng.randint(1, 7)):
        column_kind = rng.choice(["amount", "count", "level", "day"])
        if column_kind == "amount":
            values = numpy_rng.normal(0, 10 ** rng.randint(0, 6), row_count).round(rng.randint(0, 4))
        elif column_kind == "count":
            values = numpy_rng.integers(0, 5000, row_count).astype(float)
        elif column_kind == "level":
            values = ["West", *rng.choices(LEVELS, k=row_count - 1)]
        else:
            day_offsets = np.r_[0, numpy_rng.integers(0, 999, row_count - 1)].astype("m8[D]")
            values = np.datetime64("2020-01-31", "us") + day_offsets
        is_missing = np.r_[False, numpy_rng.random(row_count - 1) < rng.choice([0, 0.2])]
        column = pd.Series(values).mask(is_missing)
        name = f"{column_kind}{rng.choice(['_', ' ', ', '])}{index}"
        columns[name] = column.astype("category") if column_kind == "level" else column
    return pd.DataFrame({name: columns[name] for name in rng.sample(list(columns), len(columns))})


def format_rows(frame, rng):
    """Return the rows of `frame` as text, with number, date and missing-value formats chosen by `rng`."""
    decimal_mark = rng.choice(".,")
    thousands_mark = rng.choice(["", "", "\u00a0", "." if decimal_mark == "," else ","])
    translations = {ord(","): thousands_mark, ord("."): decimal_mark}
    date_format = rng.choice(DATE_FORMATS)
    columns = []
    for _, column in frame.items():
        positive_template, negative_template = rng.choice(
            [("{}", "-{}"), ("{}", "({})"), ("${}", "-${}"), ("{} €", "-{} €"), ("{}%", "-{}%")]
        )
        missing_token = "" if column.dtype == "category" else rng.choice(["", "NA", "n/a", "#N/A", "."])
        cells = []
        for value in column:
            if pd.isna(value):
                cells.append(missing_token)
            elif isinstance(value, float):
                digits = f"{abs(value):,}".removesuffix(".0").translate(translations)
                cells.append((negative_template if value < 0 else positive_template).format(digits))
            else:
                cells.append(value if isinstance(value, str) else value.strftime(date_format))
        columns.append(cells)
    return [list(row) for row in zip(*columns, strict=True)]


def add_non_data_rows(names, rows, rng, *, pad_rows):
    """Return `names` and `rows` with, at random, row names, an empty row, a title and a footnote.

    If `pad_rows`, the added rows are padded to the table's width.
    """
    if rng.random() < 0.2:
        names = ["", *names]
        rows = [[str(row_number), *row] for row_number, row in enumerate(rows, 1)]
    empty_row = [""] * len(names) if pad_rows else []
    padding = empty_row[1:]
    if rng.random() < 0.2:
        rows.insert(rng.randint(1, len(rows)), empty_row)
    title_rows = rng.choice([[], [], [["Survey results", *padding]], [["Table 1. All sites", *padding], []]])
    footer_rows = rng.choice([[], [], [[], ["Source: our records", *padding]]])
    return [*title_rows, names, *rows, *footer_rows]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(80))
def test_delimited_text_round_trips_in_random_dialect(seed):
    rng = random.Random(seed)
    expected = generate_frame(rng)
    buffer = io.StringIO()
    writer = csv.writer(
        buffer,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows(add_non_data_rows(list(expected), format_rows(expected, rng), rng, pad_rows=rng.random() < 0.5))
    data = buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    if rng.random() < 0.2:
        data = gzip.compress(data)
    pd.testing.assert_frame_equal(load_table(data).frame, expected, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_workbook_round_trips_in_random_layout(seed):
    rng = random.Random(seed)
    expected = generate_frame(rng)
    if seed % 2:
        rows = format_rows(expected, rng)
    else:
        rows = expected.astype(object).where(expected.notna(), "").values.tolist()
    first_row = rng.randint(0, 3)
    first_column = rng.randint(0, 3)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy", "in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(add_non_data_rows(list(expected), rows, rng, pad_rows=False), first_row):
            sheet.write_row(row_index, first_column, row)
    pd.testing.assert_frame_equal(load_table(buffer.getvalue()).frame, expected, check_exact=True)


def assert_valid_table_or_input_error(data, rng):
    """Assert that `data`, read with options chosen by `rng`, gives a well-formed table or raises `InputError`."""
    option_sets = [
        {},
        {},
        {"transpose": True},
        {"keep_all_rows": True},
        {"header_row": rng.randint(0, 2)},
        {"separator": " "},
    ]
    with contextlib.suppress(InputError):
        frame = load_table(data, ReadOptions(**rng.choice(option_sets))).frame
        assert frame.size
        assert frame.columns.is_unique
        assert isinstance(frame.index, pd.RangeIndex)
        assert set(frame.dtypes.astype(str)) <= {"float64", "category", "datetime64[us]"}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(10))
def test_random_bytes_give_table_or_input_error(seed):
    rng = random.Random(seed)
    for _ in range(15):
        assert_valid_table_or_input_error(rng.randbytes(rng.choice([1, 5, 300])), rng)
        text = "".join(rng.choices(FUZZ_TOKENS, k=rng.choice([2, 6, 15, 60])))
        assert_valid_table_or_input_error(text.encode(), rng)


@pytest.mark.slow
@pytest.mark.parametrize(
    "file_name",
    ["title_and_footnote.csv", "report.xlsx", "old_excel.xls", "table.parquet", "labels.dta", "labels.sav"],
)
def test_corrupted_file_gives_table_or_input_error(file_name):
    rng = random.Random(0)
    trial_count = 2 if file_name.startswith("labels") else 12  # each Stata or SPSS read starts a subprocess
    for _ in range(trial_count):
        data = bytearray((DATA_DIRECTORY / file_name).read_bytes())
        for _ in range(rng.choice([1, 3, 20])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        truncated_length = rng.choice([None, None, rng.randrange(len(data))])
        assert_valid_table_or_input_error(bytes(data[:truncated_length]), rng)


def test_readstat_crash_is_reported_as_corrupt_file():
    data = bytearray((DATA_DIRECTORY / "labels.sav").read_bytes())
    data[584] = 137
    with raises_input_error("corrupt_file", "SPSS"):
        load_table(bytes(data))
