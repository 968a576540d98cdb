"""The scorecard as a table of points, and a table of the odds at each score."""

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import SCORECARD
from shortlist.analysis.nomogram import NomogramAxis
from shortlist.analysis.nomogram_ticks import compute_round_ticks
from shortlist.analysis.scorecard import Scorecard
from shortlist.report.blocks import ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.nomogram_lines import format_tick_labels
from shortlist.terms.linear import to_dense_columns

BASE_POINTS_LABEL = "(base points)"
MAX_SCORECARD_ROWS = 400
_SCORE_STEPS = 12
_POINTS_DECIMALS = 2


def build_scorecard_frame(scorecard: Scorecard) -> pd.DataFrame:
    """Return the base points of `scorecard`, then a row for each tabulated `value` of each `variable`.

    A number from `value` up to the next row's gets `points`, plus `points_per_unit` for each unit above `value`. A row
    with a `condition` applies only at that value of another variable.
    """
    base_row = pd.DataFrame({"variable": [BASE_POINTS_LABEL], "points": scorecard.base_points})
    frame = pd.concat([base_row, *map(_tabulate_axis, scorecard.axes)], ignore_index=True)
    frame = frame.reindex(columns=["variable", "condition", "value", "points", "points_per_unit"])
    return frame.fillna({"condition": "", "value": ""}).round({"points": _POINTS_DECIMALS})


def _tabulate_axis(axis: NomogramAxis) -> pd.DataFrame:
    """Return the rows of `build_scorecard_frame` for `axis`."""
    name, *moderators = axis.values.columns
    values = axis.values[name]
    rows = pd.DataFrame(
        {"variable": axis.focal_name, "condition": "", "value": format_tick_labels(values), "points": axis.points}
    )
    for moderator in moderators:
        rows["condition"] = [f"{moderator} = {label}" for label in format_tick_labels(axis.values[moderator])]
    if values.dtype.kind in "fM":
        numbers = rows[["points"]].assign(number=to_dense_columns(axis.values, [name])[0])
        steps = numbers.groupby(rows["condition"]).diff(-1)
        rows["points_per_unit"] = steps["points"] / steps["number"] + 0.0
    return rows.iloc[np.argsort(pd.factorize(rows["condition"])[0], kind="stable")]


def build_scorecard_section(checks: CheckResults) -> Section:
    """Build the section with the scorecard's scale, points and odds. The check is run and recorded in `checks`."""
    title = "Scorecard"
    scorecard = checks.run_check(SCORECARD)
    if not scorecard:
        return Section(title, [])
    scale = scorecard.scale
    outcome = checks.selection.design.outcome.description
    introduction = (
        f"A score of {scale.base_score:,g} means odds of {scale.base_odds:,g} to 1 against '{outcome}', and every "
        f"{scale.points_to_double:,g} points more double those odds. Add each variable's points to the base points."
    )
    frame = build_scorecard_frame(scorecard)
    note = (
        "For a number between two rows, take the lower row's points and add the points per unit above it. Interpolate "
        "likewise between numeric conditions. Beyond the listed values, score with the model itself."
    )
    points_table = ReportTable(
        title,
        frame,
        note,
        titles={"condition": "If", "points_per_unit": "Points per unit above"},
        max_rows=MAX_SCORECARD_ROWS,
        indented_rows=set(np.flatnonzero(frame["variable"] == frame["variable"].shift()).tolist()),
    )
    scores = compute_round_ticks(*scorecard.score_range, _SCORE_STEPS)
    odds = scale.compute_odds(scores)
    odds_table = ReportTable(
        "Odds by score",
        pd.DataFrame({"score": scores, "odds": odds, "event_probability": 1 / (1 + odds)}),
        titles={"odds": "Odds against, to 1", "event_probability": f"Probability of '{outcome}'"},
    )
    return Section(title, [TextBlock(introduction), points_table, odds_table])
