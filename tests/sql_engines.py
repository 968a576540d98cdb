"""Run a model's SQL on a DataFrame, in SQLite or DuckDB."""

import sqlite3
from contextlib import closing

import duckdb
import pandas as pd

TABLE = "new_rows"


def run_in_sqlite(sql, rows, table=TABLE):
    with closing(sqlite3.connect(":memory:")) as connection:
        rows.to_sql(table, connection, index=False)
        return pd.read_sql(sql, connection)


def run_in_duckdb(sql, rows, table=TABLE):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register(table, rows)
        return connection.sql(sql).df()


ENGINES = {"sqlite": run_in_sqlite, "duckdb": run_in_duckdb}


def extract_predictions(scored_rows, model):
    """Return the columns of `scored_rows`, the result of the SQL of `model`, that correspond to `predict`."""
    class_count = len(model.family.levels)
    return scored_rows.iloc[:, -class_count:] if class_count else scored_rows.iloc[:, -1]
