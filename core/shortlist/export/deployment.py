"""model.sql and calculator.xlsx. Both are rendered from model.json, so they hold nothing that it omits."""

import textwrap

from shortlist.export.formula_workbook.workbook import FormulaWorkbook
from shortlist.model.case_inputs import build_case_inputs
from shortlist.model.model import Model
from shortlist.model.sql.dialects import DEFAULT_DIALECT, DEFAULT_TABLE, resolve_dialect
from shortlist.persistence.json_envelope import JsonSource, open_document
from shortlist.persistence.model_file import read_model
from shortlist.report.prediction_text import describe_prediction_scale

SQL_FILE_NAME = "model.sql"
WORKBOOK_FILE_NAME = "calculator.xlsx"
_COMMENT_WIDTH = 100


def render_sql_file(
    model: Model, table: str = DEFAULT_TABLE, dialect: str = DEFAULT_DIALECT, horizon: float | None = None
) -> bytes:
    """Return `model.to_sql` for `table`, `dialect` and `horizon`, after a comment that says what it computes."""
    query = model.to_sql(table, dialect, horizon=horizon)
    sentences = [f"Written by Shortlist for {resolve_dialect(dialect)}.", describe_prediction_scale(model, horizon)]
    sentences.append("Numbers and dates must be stored as such, in the units of the training table.")
    if model.row_filter is not None:
        sentences.append(f"The model was trained only on rows with {model.row_filter.expression.text}.")
    # Splitting at all whitespace removes each line break, which would end the comment.
    comment = textwrap.fill(" ".join(" ".join(sentences).split()), _COMMENT_WIDTH)
    return f"{textwrap.indent(comment, '-- ')}\n{query};\n".encode()


def render_workbook_file(source: JsonSource, refit: bool = False, horizon: float | None = None) -> bytes:
    """Return calculator.xlsx for the model.json `source`, or for its `refit`, with any survival `horizon`."""
    model = read_model(source, refit)
    with open_document(source, "model") as content:
        fields = build_case_inputs(model, (content.get("inputs") or {}).get("columns", {}))
    return FormulaWorkbook(model, fields, horizon).render()


def check_workbook_support(model: Model) -> None:
    """Raise `UnsupportedFormulaError` if a part of `model` has no exact form in a workbook."""
    FormulaWorkbook(model).render_steps()
