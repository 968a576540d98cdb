"""The expression language: its values against SQLite and closed forms, and its errors."""

import math
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shortlist.transforms.expressions.expression import Expression
from shortlist.transforms.expressions.syntax import ExpressionError

NAN = math.nan
NUMBERS = [-2.5, 0.0, 1.0, 3.0, NAN]
GRID = pd.DataFrame([(a, b) for a in NUMBERS for b in NUMBERS], columns=["a", "b"])
FRAME = pd.DataFrame(
    {
        "x": [2.0, 3.0, NAN],
        "body mass": [60, 80, 70],
        "体重": [1.0, 2.0, 3.0],
        "Sepal.Length": [5.0, 6.0, 7.0],
        "sex": pd.Categorical(["Female", "Male", None]),
        "smoker": pd.Categorical(["Yes", "No", None]),
        "start": pd.to_datetime(["2024-02-28", "2023-12-31", None]),
        "end": pd.to_datetime(["2024-03-01 12:00", "2024-12-31 00:00", "2024-01-01 05:00"]),
    }
)


def evaluate_text(text, frame=FRAME):
    return Expression.from_text(text, "`where`", frame).evaluate(frame)


@pytest.mark.parametrize(
    "text",
    [
        "a + b * 2 - 1",
        "a / b",
        "-a - -b",
        "a > 0 and b > 0",
        "a > 0 or b > 0",
        "not a >= b",
        "a > 0 or b > 0 and a < b",
        "a = b",
        "a <> b",
        "a in (1, b)",
        "a not in (0, b)",
        "a between b and 2",
        "a not between b and 2",
        "a is null",
        "a is not null and b <= 1",
        "coalesce(a, b, 9)",
        "nullif(a, b)",
        "round(a) + abs(b)",
        "(a > 0) + (b > 0)",
    ],
)
def test_values_and_missing_values_equal_sqlite(text):
    with closing(sqlite3.connect(":memory:")) as connection:
        GRID.to_sql("grid", connection)
        expected = np.array(connection.execute(f"SELECT {text} FROM grid").fetchall(), float)[:, 0]
    assert_allclose(evaluate_text(text, GRID), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"body mass" / x ** 2', [15, 80 / 9, NAN]),
        ("`body mass` * .5 + 体重", [31, 42, 38]),
        ("Sepal.Length % 3", [2, 0, 1]),
        ("-x ** 2", [-4, -9, NAN]),
        ("(-x) ^ 2", [4, 9, NAN]),
        ("x ** 0", [1, 1, NAN]),
        ("x == 2 | 体重 > 2 & !(x is null)", [1, 0, NAN]),
        ("LOG(x - 2)", [NAN, 0, NAN]),
        ("log10(x * 50) + log2(x * 2) + log1p(x - 2)", [4, math.log10(150) + math.log2(6) + math.log(2), NAN]),
        ("sqrt(2 - x) + exp(x)", [math.e**2, NAN, NAN]),
        ("x ** 1e6", [NAN, NAN, NAN]),
        ("floor(x / 2) + ceil(x / 2) + round(x / 8, 1)", [2.3, 3.4, NAN]),
        ("least(x, 2.5) + greatest(x, 2.5)", [4.5, 5.5, NAN]),
        ("if(x < 3, 10, x < 4, 20, 30)", [10, 20, NAN]),
        ("if(x is null, 0, x > 2, null, x)", [2, NAN, 0]),
        ("sex = 'female '", [1, 0, NAN]),
        ("coalesce(sex, 'none') in ('Male', 'none')", [0, 1, 1]),
        ("contains(sex, 'FE')", [1, 0, NAN]),
        ("smoker and smoker = true", [1, 0, NAN]),
        ("end - start", [2.5, 366, NAN]),
        ("days_between(start + 1, end - 0.5)", [1, 364.5, NAN]),
        ("years_between('2020-02-28', start)", [4, 1402 / 365.25, NAN]),
        ("start >= '2024-01-01'", [1, 0, NAN]),
        ("year(start) * 10000 + month(start) * 100 + day(start)", [20240228, 20231231, NAN]),
        ("weekday(end) * 100 + hour(end)", [512, 200, 105]),
        ("day(coalesce(start, end))", [28, 31, 1]),
    ],
)
def test_values_equal_closed_forms(text, expected):
    assert_allclose(evaluate_text(text), expected)


@pytest.mark.parametrize(
    ("text", "fault", "advice"),
    [
        ("x + sexx", "sexx", 'Did you mean "sex"?'),
        ('sex == "F"', '"F"', "single quotes"),
        ("body mass > 3", "body mass", "double quotes"),
        ("'body mass' > 3", "'body mass' > 3", "uses no column"),
        ("x + mean(x)", "mean(x", "no function 'mean'"),
        ("log(x, 2)", "log(x, 2", "takes 1 argument"),
        ("(x + 1", "(", "not closed"),
        ("x + 1)", ")", "never opened"),
        ("sex = 'F", "'F", "not closed"),
        ("x * 2 +", "+", "missing"),
        ("1 < x < 3", "1 < x < 3", "chained"),
        ("x ** 2 ** 3", "x ** 2 ** 3", "parentheses"),
        ("x = null", "x", "is null"),
        ("x > 1 and sex > 3", "sex > 3", "not a number"),
        ("start > 2020", "start > 2020", "not a date"),
        ("start > 'today'", "start > 'today'", "not a date"),
        ("x > 1 and 体重", "x > 1 and 体重", "not a condition"),
        ("x; x", ";", "not an operator"),
        ("x[0]", "[", "not an operator"),
        ("x + 1e999", "1e999", "finite"),
        ("__import__('math') + x", "__import__('math'", "no function"),
        ("(select x)", "select x", "operator is missing"),
    ],
)
def test_error_points_at_the_fault(text, fault, advice):
    with pytest.raises(ExpressionError) as caught:
        evaluate_text(text)
    start, stop = caught.value.span
    assert text[start:stop] == fault
    assert advice in caught.value.problem
    assert str(caught.value).startswith(f"`where` has an error at character {start + 1},")


@pytest.mark.parametrize("text", ["(" * 200 + "x" + ")" * 200, "x + " * 5000 + "x", "not " * 499 + "x", " "])
def test_oversized_or_empty_expression_is_an_input_error(text):
    with pytest.raises(ExpressionError):
        evaluate_text(text)


def test_sum_of_a_hundred_items_is_within_the_limits():
    assert_allclose(evaluate_text(" + ".join(["x"] * 100)), [200, 300, NAN])


def test_error_survives_pickling_between_processes():
    with pytest.raises(ExpressionError) as caught:
        evaluate_text("x +")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
