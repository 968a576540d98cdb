"""Assemble a formula's steps into one SELECT, with a common table expression for each level of dependency."""

from collections.abc import Mapping

from shortlist.formula.builder import UnsupportedFormulaError
from shortlist.messages.errors import InputError
from shortlist.model.formula import PREDICTION, ModelFormula
from shortlist.model.sql.dialects import Layout, resolve_dialect, translate_template
from shortlist.model.sql.engines import create_renderer
from shortlist.model.sql.expressions import ROW_ALIAS, SqlRenderer

_STAGE_PREFIX = "shortlist_stage_"


def render_query(formula: ModelFormula, table: str, dialect: str) -> str:
    """Return a SELECT in `dialect` of the columns of `table`, followed by the predictions of `formula`.

    A full stop in `table` separates a schema from the table's name.

    Raises:
        InputError: If `table` is not a name, `dialect` is unknown, or a part of the model has no exact form in it.
    """
    if not isinstance(table, str) or not all(table.split(".")):
        raise InputError(
            f"{table!r} is not a table name. Give one such as 'loans' or 'risk.loans'.", code="invalid_table_name"
        )
    renderer = create_renderer(formula, resolve_dialect(dialect))
    renderer.render_steps()
    outputs = _render_outputs(renderer)
    table_name = ".".join(map(renderer.quote_name, table.split(".")))
    source = f"{table_name} {ROW_ALIAS}"  # Oracle allows no AS here

    match renderer.profile.layout:
        case Layout.LATERAL:
            subquery = _render_row_query(renderer, outputs)
            return f"SELECT {ROW_ALIAS}.*, scores.*\nFROM {source}\nCROSS JOIN LATERAL (\n{subquery}\n) AS scores"
        case Layout.SCALAR_SUBQUERY:
            columns = [f"(\n{_render_row_query(renderer, {name: code})}\n) AS {name}" for name, code in outputs.items()]
            return f"SELECT {ROW_ALIAS}.*, {', '.join(columns)}\nFROM {source}"
    return _render_table_query(renderer, outputs, source)


def _render_outputs(renderer: SqlRenderer) -> dict[str, str]:
    """Return the code of each prediction column of `renderer` by its quoted name, which no input column has."""
    formula = renderer.formula
    step_names = {PREDICTION: formula.prediction}
    step_names |= {f"probability of {level}": step for level, step in formula.probabilities.items()}
    rejection = None
    if renderer.rejections:
        rejection = renderer.define_step("is unreadable", renderer.join_operands("\n      OR ", renderer.rejections))
    used_names = {node.name.lower() for node in formula.inputs}
    outputs = {}
    for name, step_name in step_names.items():
        while name.lower() in used_names:
            name += "_"
        used_names.add(name.lower())
        code = renderer.identifiers[step_name]
        outputs[renderer.quote_name(name)] = f"CASE WHEN {rejection} THEN NULL ELSE {code} END" if rejection else code
    return outputs


def _group_into_stages(renderer: SqlRenderer, outputs: Mapping[str, str]) -> list[list[str]]:
    """Return the identifiers of the steps of `renderer` that `outputs` need. A stage reads only earlier stages."""
    required = set(renderer.list_dependencies(" ".join(outputs.values())))
    for identifier, step in reversed(renderer.sql_steps.items()):
        if identifier in required:
            required |= step.dependencies
    depths: dict[str, int] = {}
    for identifier, step in renderer.sql_steps.items():
        if identifier in required:
            depths[identifier] = 1 + max((depths[dependency] for dependency in step.dependencies), default=-1)
    stages: list[list[str]] = [[] for _ in range(max(depths.values()) + 1)]
    for identifier, depth in depths.items():
        stages[depth].append(identifier)
    return stages


def _format_select(columns: list[str], source: str | None) -> str:
    select = "SELECT\n    " + ",\n    ".join(columns)
    return f"{select}\n  FROM {source}" if source else select


def _list_definitions(renderer: SqlRenderer, identifiers: list[str]) -> list[str]:
    return [f"{renderer.sql_steps[identifier].code} AS {identifier}" for identifier in identifiers]


def _join_stages(selects: list[str], columns: list[str], outputs: Mapping[str, str]) -> str:
    """Return a query of `columns` and `outputs` from the last of the common table expressions `selects`."""
    stages = (f"{_STAGE_PREFIX}{number} AS (\n  {select}\n)" for number, select in enumerate(selects, 1))
    columns = [*columns, *(f"{code} AS {name}" for name, code in outputs.items())]
    return f"WITH {', '.join(stages)}\n{_format_select(columns, f'{_STAGE_PREFIX}{len(selects)}')}"


def _render_table_query(renderer: SqlRenderer, outputs: Mapping[str, str], source: str) -> str:
    """Return the query in which each stage of `renderer` adds columns to the table `source`, and the last `outputs`."""
    stages = _group_into_stages(renderer, outputs)
    selects = []
    alias = ROW_ALIAS
    for number, identifiers in enumerate(stages, 1):
        selects.append(_format_select([f"{alias}.*", *_list_definitions(renderer, identifiers)], source))
        alias = source = f"{_STAGE_PREFIX}{number}"
    star = f"{alias}.*"
    if renderer.profile.layout is Layout.EXCLUDE:
        template = translate_template("SELECT * EXCEPT ({0})", renderer.dialect).removeprefix("SELECT ")
        star = template.format(", ".join(identifier for identifiers in stages for identifier in identifiers))
    return _join_stages(selects, [star], outputs)


def _render_row_query(renderer: SqlRenderer, outputs: Mapping[str, str]) -> str:
    """Return the subquery that computes `outputs` from the outer query's current row, by the steps of `renderer`."""
    stages = _group_into_stages(renderer, outputs)
    max_columns = renderer.profile.max_columns
    required = set(renderer.list_dependencies(" ".join(outputs.values())))
    selects = []
    for index, identifiers in reversed(list(enumerate(stages))):
        required.difference_update(identifiers)
        carried = [identifier for identifier in renderer.sql_steps if identifier in required]
        if max_columns and len(carried) + len(identifiers) > max_columns:
            raise UnsupportedFormulaError.from_size(max_columns, renderer.form)
        columns = [*([", ".join(carried)] if carried else []), *_list_definitions(renderer, identifiers)]
        select = _format_select(columns, f"{_STAGE_PREFIX}{index}" if index else None)
        selects.append(f"{select} {renderer.profile.barrier}")
        required.update(*(renderer.sql_steps[identifier].dependencies for identifier in identifiers))
    return _join_stages(selects[::-1], [], outputs)
