"""What differs between SQL dialects: how inputs are read, and how the steps are attached to the table's rows."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

lazy import sqlglot

from shortlist.messages.errors import InputError

DEFAULT_DIALECT = "postgres"
DEFAULT_TABLE = "new_rows"
_ALIASES = {"postgresql": "postgres", "sqlserver": "tsql", "mssql": "tsql"}
# sqlglot's base dialect, and its languages that have no common table expressions.
_NON_SQL_DIALECTS = ("", "dax", "prql", "solr", "tableau")


class Layout(Enum):
    """How a query returns the table's columns and the predictions."""

    # Common table expressions add columns to the table. The intermediate ones stay in the result.
    APPEND = auto()
    # The same, but `SELECT * EXCEPT` removes the intermediate columns.
    EXCLUDE = auto()
    # A lateral subquery computes the predictions from one row.
    LATERAL = auto()
    # A scalar subquery computes each prediction column from one row.
    SCALAR_SUBQUERY = auto()


@dataclass(frozen=True)
class DialectProfile:
    """The properties of a dialect that sqlglot does not supply. In a template, {0} stands for a column.

    Attributes:
        layout: The shape of the query.
        number: The template that reads a double. None stands for sqlglot's cast.
        text: The template that reads a text that compares exactly. None stands for sqlglot's cast.
        seconds: The template of the seconds since 1970-01-01. None stands for sqlglot's, and "" for unsupported.
        exponent: The suffix that makes a literal a double. If None, a literal is a decimal, and each step is cast.
        string_prefix: What precedes a string literal.
        replace_function: The name of the function that replaces a substring.
        barrier: A clause that stops the planner from inlining a step into each use, at exponential cost.
        max_columns: The limit on the columns of one SELECT, if it is low enough to matter.
    """

    layout: Layout = Layout.APPEND
    number: str | None = None
    text: str | None = None
    seconds: str | None = None
    exponent: str | None = "e0"
    string_prefix: str = ""
    replace_function: str = "REPLACE"
    barrier: str = ""
    max_columns: int | None = None


_SQL_SERVER = DialectProfile(
    text="CAST({0} AS NVARCHAR(4000)) COLLATE Latin1_General_BIN2",
    seconds="DATEDIFF_BIG(SECOND, '19700101', {0})",
    string_prefix="N",
)
_PROFILES = {
    "postgres": DialectProfile(
        Layout.LATERAL,
        # A Boolean has no cast to a double.
        number="CAST(CASE CAST({0} AS TEXT) WHEN 'true' THEN '1' WHEN 'false' THEN '0' WHEN 'NaN' THEN NULL "
        "ELSE NULLIF(CAST({0} AS TEXT), '') END AS DOUBLE PRECISION)",
        seconds="DATE_PART('epoch', CAST({0} AS TIMESTAMP))",
        exponent=None,
        barrier="OFFSET 0",
        max_columns=1664,
    ),
    "sqlite": DialectProfile(
        Layout.SCALAR_SUBQUERY,
        # CAST alone would read any text as 0.
        number="CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL) "
        "ELSE CASE LOWER({0}) WHEN 'true' THEN 1.0 WHEN 'false' THEN 0.0 END END",
        seconds="CASE WHEN {0} GLOB '????-??-??*' THEN ROUND((JULIANDAY({0}) - 2440587.5) * 86400000) / 1000 END",
        exponent="",
        barrier="LIMIT -1 OFFSET 0",
        max_columns=2000,
    ),
    "duckdb": DialectProfile(
        Layout.EXCLUDE, number="NULLIF(CAST({0} AS DOUBLE), 'NaN')", seconds="EPOCH(CAST({0} AS TIMESTAMP))"
    ),
    "bigquery": DialectProfile(Layout.EXCLUDE),
    "clickhouse": DialectProfile(Layout.EXCLUDE),
    "databricks": DialectProfile(Layout.EXCLUDE),
    "snowflake": DialectProfile(Layout.EXCLUDE, exponent=None),
    "redshift": DialectProfile(Layout.EXCLUDE, exponent=None),
    "materialize": DialectProfile(exponent=None),
    "risingwave": DialectProfile(exponent=None),
    "mysql": DialectProfile(
        text="CAST({0} AS CHAR) COLLATE utf8mb4_bin", seconds="TIMESTAMPDIFF(SECOND, '1970-01-01', {0})"
    ),
    "oracle": DialectProfile(
        text="TO_CHAR({0})", seconds="ROUND((CAST({0} AS DATE) - DATE '1970-01-01') * 86400)", exponent=None
    ),
    "tsql": _SQL_SERVER,
    "fabric": DialectProfile(seconds=_SQL_SERVER.seconds),
    "teradata": DialectProfile(text="CAST({0} AS VARCHAR(4000))", seconds="", replace_function="OREPLACE"),
    **dict.fromkeys(["dremio", "drill", "druid"], DialectProfile(seconds="")),
}
# The dialects whose queries are run against `predict`.
VERIFIED_DIALECTS = ("postgres", "sqlite", "duckdb")


def list_dialects() -> list[str]:
    """Return the name of each dialect, starting with `VERIFIED_DIALECTS`."""
    names = sorted(dialect.value for dialect in sqlglot.Dialects if dialect.value not in _NON_SQL_DIALECTS)
    return list(dict.fromkeys([*VERIFIED_DIALECTS, *names]))


def resolve_dialect(dialect: str) -> str:
    """Return the name in `list_dialects` for `dialect`, in any case. Raise `InputError` if there is none."""
    name = str(dialect).lower()
    name = _ALIASES.get(name, name)
    if name not in list_dialects():
        raise InputError(
            f"'{dialect}' is not a SQL dialect. Choose from: {', '.join(list_dialects())}.", code="unknown_dialect"
        )
    return name


def get_profile(dialect: str) -> DialectProfile:
    return _PROFILES.get(dialect, DialectProfile())


@cache
def translate_template(template: str, dialect: str, source_dialect: str = "") -> str:
    """Translate `template`, whose operands are {0}, {1} and so on, from `source_dialect` to `dialect`."""
    (sql,) = sqlglot.transpile(
        re.sub(r"\{(\d)\}", r"operand_\1", template),
        source_dialect,
        dialect,
        unsupported_level=sqlglot.ErrorLevel.IGNORE,
    )
    # sqlglot leaves its own name for a function of which it has no translation.
    sql = re.sub(r"STR_POSITION\((\w+), ([\w'.]+)\)", r"POSITION(\2 IN \1)", sql)
    sql = sql.replace("REPLACE(", f"{get_profile(dialect).replace_function}(")
    return re.sub(r"operand_(\d)", r"{\1}", sql)
