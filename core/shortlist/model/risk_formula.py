"""The formula of a survival model's absolute risk, equal to `BaselineHazard.compute_risk`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shortlist.design.survival_design import encode_strata
from shortlist.families.cox import Cox
from shortlist.families.survival_outcome import NO_ENTRY
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import (
    Node,
    TableColumn,
    TableSum,
    call,
    choose,
    exponentiate,
    fill_missing,
    look_up,
    to_node,
)
from shortlist.model.absolute_risk import BaselineHazard, list_incidence_steps
from shortlist.terms.level_formulas import build_level_index
from shortlist.utils.arrays import FloatArray

_POOLED_CODE = -1
_MIN_HAZARD = 1e-100  # avoids 0 / 0


def build_risk_formula(
    builder: FormulaBuilder,
    hazard: BaselineHazard,
    family: Cox,
    roles: Mapping[str, str],
    horizon: float,
    relative_risks: list[Node],
) -> Node:
    """Return the probability of the event by `horizon`.

    Args:
        builder: Holds the entry and stratum columns, and receives the steps.
        hazard: The model's baseline hazards.
        family: The model's family, which lists the strata.
        roles: The names of any "entry" and "strata" columns.
        horizon: The time.
        relative_risks: The relative risk of the event, then that of any competing event.
    """
    tables = {
        code: table[table[:, 0] <= horizon]
        for code, table in {_POOLED_CODE: hazard.pooled, **hazard.by_stratum}.items()
    }
    stratum = to_node(_POOLED_CODE)
    if hazard.by_stratum:

        def find_code(label: str) -> int:
            code = int(encode_strata(pd.Series([label]), family.stratum_levels)[0])
            return code if code in tables else _POOLED_CODE

        stratum = build_level_index(builder, roles["strata"], family.stratum_levels, find_code, _POOLED_CODE)

    entry_hazards = [to_node(0)] * len(relative_risks)
    if "entry" in roles:
        entry = builder.get_number(roles["entry"])
        builder.violations.append(fill_missing(entry, 0) < 0)
        entry = builder.share("entry time", fill_missing(entry, NO_ENTRY))
        increments = {
            code: np.column_stack([table[:, 0], np.diff(table[:, 1:], axis=0, prepend=0)])
            for code, table in tables.items()
        }
        entry_hazards = [
            builder.share(
                "hazard at entry",
                _sum_stratum_rows(stratum, increments, choose(TableColumn(0) <= entry, TableColumn(1 + cause), 0)),
            )
            for cause in range(len(relative_risks))
        ]

    if len(relative_risks) > 1:
        return _build_incidence(stratum, tables, relative_risks, entry_hazards)
    totals = {code: float(table[:, 1].max(initial=0)) for code, table in tables.items()}
    total = look_up(stratum, totals, totals[_POOLED_CODE])
    return 1 - exponentiate(-(_subtract_hazard(total, entry_hazards[0]) * relative_risks[0]), 0)


def _subtract_hazard(hazard: Node, entry_hazard: Node) -> Node:
    """Return the part of the cumulative `hazard` that follows `entry_hazard`."""
    return hazard if entry_hazard == to_node(0) else call("max", hazard - entry_hazard, 0)


def _sum_stratum_rows(stratum: Node, tables: Mapping[int, FloatArray], summand: Node) -> Node:
    """Return the sum of `summand` over the rows of the one of `tables` whose key is `stratum`."""
    rows = tuple((*row, float(code)) for code, table in tables.items() for row in table.tolist())
    if not rows:
        return to_node(0)
    if len(tables) == 1:
        return TableSum(tuple(row[:-1] for row in rows), summand)
    return TableSum(rows, choose(call("=", TableColumn(len(rows[0]) - 1), stratum), summand, 0))


def _build_incidence(
    stratum: Node, tables: Mapping[int, FloatArray], relative_risks: list[Node], entry_hazards: list[Node]
) -> Node:
    """Return the cumulative incidence over the baseline table in `tables` of `stratum`.

    `relative_risks` and `entry_hazards` have one item for the event and one for the competing event.
    """

    def scale_hazard(step_end: int, cause: int) -> Node:
        return _subtract_hazard(TableColumn(2 * step_end + cause), entry_hazards[cause]) * relative_risks[cause]

    start_total, end_total = (scale_hazard(step_end, 0) + scale_hazard(step_end, 1) for step_end in (0, 1))
    exit_probability = exponentiate(-start_total, 0) - exponentiate(-end_total, 0)
    event, competing = (scale_hazard(1, cause) - scale_hazard(0, cause) for cause in (0, 1))
    summand = exit_probability * event / call("max", event + competing, _MIN_HAZARD)
    steps = {code: np.hstack(list_incidence_steps(table)) for code, table in tables.items()}
    return _sum_stratum_rows(stratum, steps, summand)
