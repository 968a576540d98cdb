"""The table of the ordered predictors' tests for trend."""

from shortlist.analysis.analysis import REFIT
from shortlist.report.blocks import ReportBlock, ReportTable, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_scale import get_effect_scale

_MAX_SHOWN_LEVELS = 7


def build_trend_blocks(checks: CheckResults) -> list[ReportBlock]:
    """Return a heading and the table of the tests for trend in the refit of `checks`; nothing if it has none."""
    refit = checks.get(REFIT)
    if not (refit and refit.is_available and len(refit.trend_tests)):
        return []
    tests = refit.trend_tests.reset_index()
    scale = get_effect_scale(checks.selection.design.outcome)
    estimates = scale(tests[["estimate", "ci_low", "ci_high"]].to_numpy())
    frame = tests[["variable"]].assign(
        order=tests["levels"].map(format_level_order),
        trend=[scale.format_interval(*row) for row in estimates],
        contrast=tests["contrast"],
        p=tests["p"],
    )
    note = (
        "The linear contrast of the levels' effects in the refit, at equally spaced scores. These p-values and "
        "intervals are conditional on the list: they do not allow for selection."
    )
    titles = {"order": "Levels, low to high", "trend": f"{scale.label} (95% interval)", "p": "p for trend"}
    return [TextBlock("Tests for trend", "heading"), ReportTable("Trend", frame, note, titles)]


def format_level_order(levels: tuple[str, ...]) -> str:
    """Join `levels` with arrows. Of over `_MAX_SHOWN_LEVELS`, only the first two and the last are shown."""
    return " → ".join(levels if len(levels) <= _MAX_SHOWN_LEVELS else (*levels[:2], "…", levels[-1]))
