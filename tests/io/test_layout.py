"""Detection of separators, headers and non-data rows in delimited text."""

import pytest

from assertions import raises_input_error
from shortlist.io.loading import read_table

EXPECTED_COLUMNS = {"x": [1, 3, 5], "y": [2, 4, 6]}


def read_columns(text, **options):
    """Read `text` under `options`, and return the values as lists by column name."""
    return read_table(text.encode(), **options).to_dict("list")


@pytest.mark.parametrize(
    "text",
    [
        "x,y\r1,2\r3,4\r5,6",
        "x,y\r\r\n1,2\r\r\n3,4\r\r\n5,6\r\r\n",
        "x|y\n1|2\n3|4\n5|6\n\x1a",
        'x, y\n1, "2"\n3, 4\n  \n5, 6\n',
        "  x   y\n  1   2\n  3 \t4\n  5   6 \n",
        "# a comment, with commas\n" * 500 + "x;y\n1;2\n3;4\n5;6\n",
        "!Series\tsome text\n" * 70 + "\n!table_begin\nx\ty\n1\t2\n3\t4\n5\t6\n!table_end\n",
        "# x y\n1 2\n3 4\n5 6\n",
        "x,y\n1,2,\n3,4,\n5,6,\n",
        "x,y,\n1,2\n3,4\n5,6\n",
        "My study, part 2\n\nx;y\n1;2\n3;4\n5;6\n",
        "Title,\nx,y\n1,2\n3,4\n5,6\n",
        "Exported,2024-01-01\n\nx,y\n1,2\n3,4\n5,6\n",
        "```csv\nx,y\n1,2\n3,4\n5,6\n```\n",
        "| x | y |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n| 5 | 6 |\n",
        "x,y\nkg,cm\n1,2\n3,4\n5,6\n",
        "x,y\n1,2\nx,y\n3,4\n5,6\n",
        "x,y\n1,2\n3,4\n5,6\n(3 rows)\n",
        "x,y\n1,2\n3,4\n5,6\nTotal,12\n\nSource: a survey,\n",
        "x,y\n1,2\n3,4\n5,6\nMean,4\nSD,2\n",
        ",x,y\na,1,2\nb,3,4\nc,5,6\n",
        "x\ty\na\t1\t2\nb\t3\t4\nc\t5\t6\n",
    ],
    ids=lambda text: repr(text[:40]),
)
def test_common_layout_is_detected(text):
    assert read_columns(text) == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5;2,5\n3,5;4,5\n", {"column 1": [1.5, 3.5], "column 2": [2.5, 4.5]}),
        ("Price, EUR;Mass, kg\n1,5;2,5\n3,5;4,5\n", {"Price, EUR": [1.5, 3.5], "Mass, kg": [2.5, 4.5]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ("city\nNew York\nLos Angeles\n", {"city": ["New York", "Los Angeles"]}),
        ("x\n1,5\n2,5\n3\n", {"x": [1.5, 2.5, 3]}),
        (
            '18.0   8  1\t"a b"\n15.0  10  2\t"c"\n',
            {"column 1": [18, 15], "column 2": [8, 10], "column 3": [1, 2], "column 4": ["a b", "c"]},
        ),
        ('x,note\n1,"two\nlines"\n2,5" pipe\n', {"x": [1, 2], "note": ["two lines", '5" pipe']}),
        ("land,2019,2020\nA,1,2\nB,3,4\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 4]}),
        (",0,1\n0,.5,.3\n1,.1,.7\n", {"0": [0.5, 0.1], "1": [0.3, 0.7]}),
        ("id,7157,672\na,.5,.3\nb,.1,.7\n", {"id": ["a", "b"], "7157": [0.5, 0.1], "672": [0.3, 0.7]}),
        (",x\n0.5,1\n0.7,2\n", {"column 1": [0.5, 0.7], "x": [1, 2]}),
        ("x,x\n1,2\n3,4\n", {"x": [1, 3], "x (2)": [2, 4]}),
        (
            "Before,,After,\nM,SD,M,SD\n1,2,3,4\n",
            {"Before M": [1], "Before SD": [2], "After M": [3], "After SD": [4]},
        ),
        ("A,A\nx,y\n1,2\n3,4\n5,6\n", {"A x": EXPECTED_COLUMNS["x"], "A y": EXPECTED_COLUMNS["y"]}),
    ],
)
def test_ambiguous_header_and_separator_are_resolved(text, expected):
    assert read_columns(text) == expected


def test_subtotals_with_matching_sums_are_dropped():
    text = "g,x,y\nA,1,2\nA,2,3\nA total,3,5\nB,4,5\nB,5,6\nB total,9,11\nGrand Total,12,16\n"
    assert read_columns(text)["x"] == [1, 2, 4, 5]
    assert len(read_columns(text, keep_all_rows=True)["x"]) == 7


def test_unlabelled_total_is_dropped_only_if_sums_match():
    rows = "".join(f"{x},{x * x}\n" for x in range(1, 11))
    assert read_columns(f"x,y\n{rows}55,385\n")["x"] == list(range(1, 11))
    assert read_columns(f"x,y\n{rows}55,999\n")["x"][-1] == 55


@pytest.mark.parametrize(
    "rows",
    [
        "Ann,1\nBob,2\nCy,4\nMax,4",
        "Good,1\nPoor,2\nGood,3\nAverage,9",
        "Total,1\nPartial,2\nPartial,5\nTotal,4",
        "Hip,1\nHip,2\nTotal knee,3\nHip,5\nTotal knee,7\nTotal knee,1",
        "Hip,3\nHip,4\nTotal knee,7\nHip,5",
        "A,1\nB,2\nC,3\nD,",
        "A,\nB,2\nC,3\nD,4",
    ],
)
def test_data_rows_resembling_totals_or_footnotes_are_kept(rows):
    assert len(read_columns(f"g,x\n{rows}\n")["g"]) == rows.count("\n") + 1


@pytest.mark.parametrize(
    ("text", "code", "fragments"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "ragged_rows", ["Line 3", "2 cells"]),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "ragged_rows", ["Line 4", "2 cells"]),
        ("a,b\n1,2\nlost\n3,4\n", "ragged_rows", ["Line 3", "1 cell"]),
        ("id,pay\n1,1,234\n2,2,345\n", "ragged_rows", ["Line 2", "3 cells"]),
        ("a,b,\n1,2,\n1,234,5,\n3,4,\n", "ragged_rows", ["Line 3", "4 cells"]),
        ('a,b\n1,"x\n2,z\n', "unclosed_quote", ["Line 2"]),
        ('a,b\n1,"x\n2,"z\n3,w\n', "unclosed_quote", ["Line 2"]),
        ('a,b,c\n1,",3\n2,",4\n5,x,6\n', "unclosed_quote", ["Line 2"]),
        ('{"a": [1, 2]}', "unsupported_format", ["JSON"]),
        ("<html><table></table></html>", "unsupported_format", ["web page"]),
    ],
)
def test_malformed_text_raises_error_naming_line_or_format(text, code, fragments):
    with raises_input_error(code, *fragments):
        read_columns(text)


@pytest.mark.parametrize(
    ("invalid_line", "code", "fragment_templates"),
    [
        ("1,2,x,4", "ragged_rows", ["Line {} ", "4 cells"]),
        ('1,2,"x', "unclosed_quote", ["Line {} "]),
        ("1,oops,x", "invalid_number", ["row {} ", "'oops'"]),
    ],
)
@pytest.mark.parametrize("line_number", [700, 2999])
def test_error_in_long_file_reports_line_number(invalid_line, code, fragment_templates, line_number):
    lines = ["a,b,c", *(f"{row},{row}.5,x" for row in range(3000))]
    lines[line_number - 1] = invalid_line
    with raises_input_error(code, *(template.format(line_number) for template in fragment_templates)):
        read_columns("\r\n".join(lines))


def test_header_row_option_overrides_detection():
    assert read_columns("1,2\n3,4\n", header_row=1) == {"1": [3], "2": [4]}
    assert read_columns("a,b\nc,d\n", header_row=0) == {"column 1": ["a", "c"], "column 2": ["b", "d"]}
    assert read_columns("a,b\nx,y\n1,2\n3,4\n5,6\n", header_row=2) == EXPECTED_COLUMNS
    with raises_input_error("empty_header_row", "Row 9"):
        read_columns("x,y\n1,2\n", header_row=9)


def test_separator_option_overrides_detection():
    assert read_columns("x:y\n1:2\n3:4\n5:6\n", separator=":") == EXPECTED_COLUMNS


def test_keep_all_rows_pads_short_rows():
    assert read_columns("x,y,z\n1,2,\n3,4\n5,6\n", keep_all_rows=True) == EXPECTED_COLUMNS


def test_encoding_option_overrides_detection():
    assert read_table("город\nОмск\n".encode("cp1251"), encoding="cp1251")["город"][0] == "Омск"
    with raises_input_error("wrong_encoding", "utf-8"):
        read_table("x\né\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("level", ["ÅÄÖ", "Ñandú", "Сола", "é"])
def test_valid_utf8_is_detected_as_utf8(level):
    assert read_columns(f"g,x\n{level},1\nEast,2\n")["g"] == [level, "East"]


@pytest.mark.parametrize(
    "text",
    [
        "gene,s1,s2,s3\nx,1,3,5\ny,2,4,6\n",
        ",s1,s2,s3\nx,1,3,5\ny,2,4,6\n",
        "s1\ts2\ts3\nx\t1\t3\t5\ny\t2\t4\t6\n",
        "x,1,3,5\ny,2,4,6\n",
        "gene,about,s1,s2,s3\nx,a kinase,1,3,5\ny,a channel,2,4,6\n",
        ",gene,s1,s2,s3\n1,x,1,3,5\n2,y,2,4,6\n",
    ],
)
def test_transpose_reads_variables_from_rows(text):
    actual = read_columns(text, transpose=True)
    assert actual.pop("gene", ["s1", "s2", "s3"]) == ["s1", "s2", "s3"]
    assert actual == EXPECTED_COLUMNS


def test_transposed_variables_are_typed_individually():
    assert read_columns("id,a,b\nx,1,2\ng,u,v\n", transpose=True) == {"id": ["a", "b"], "x": [1, 2], "g": ["u", "v"]}


def test_error_in_transposed_table_reports_source_column():
    with raises_input_error("invalid_number", "'x'", "column 3", "'oops'"):
        read_columns("id,a,b,c\nx,1,oops,3\ny,4,5,6\n", transpose=True)
