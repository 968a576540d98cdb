"""The report section on the proportional hazards or proportional odds assumption."""

from typing import NamedTuple

import pandas as pd

from shortlist.analysis.analysis import ASSUMPTION, Analysis
from shortlist.inference.assumptions import PROPORTIONAL_HAZARDS, PROPORTIONAL_ODDS, AssumptionCheck
from shortlist.inference.coefficient_tests import ALPHA
from shortlist.messages.phrases import format_quoted_list
from shortlist.report.blocks import BulletList, ChartRow, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_scale import ESTIMATE_FIELDS, get_effect_scale
from shortlist.report.number_formats import format_number, format_p_statement

STAGE_CHARTS = "stages"  # the catalog name that expands to one chart per variable, smallest p-value first
MAX_STAGE_CHARTS = 6
MAX_DESCRIBED_VIOLATIONS = 3


class _AssumptionText(NamedTuple):
    """The wording for one assumption. A stage is a follow-up period (Cox) or a cut point (ordinal)."""

    dimension: str  # completes "the ratio changes ..."
    stage_noun: str
    stage_prefix: str  # precedes a stage label
    definition: str
    test_description: str
    suggested_fix: str


_ASSUMPTION_TEXTS = {
    PROPORTIONAL_HAZARDS: _AssumptionText(
        dimension="over the follow-up",
        stage_noun="period",
        stage_prefix="from time",
        definition="Cox regression assumes that each hazard ratio is constant throughout the follow-up.",
        test_description="Grambsch and Therneau's test for a time-varying effect, in the refit. It can flag a variable "
        "because a correlated one has a time-varying effect.",
        suggested_fix="Report the ratios by period too, or censor the follow-up at the time of interest.",
    ),
    PROPORTIONAL_ODDS: _AssumptionText(
        dimension="across cut points",
        stage_noun="cut point",
        stage_prefix="for a level",
        definition="Ordinal regression assumes that each odds ratio is the same at every cut point of the scale.",
        test_description="Brant's test, in the refit.",
        suggested_fix="Report the ratios by cut point too, or model the outcome as multinomial.",
    ),
}


def describe_assumption_test(checks: CheckResults) -> list[str]:
    """Return a sentence stating whether the family's proportionality assumption holds, if `checks` tested it."""
    assumption = checks.get(ASSUMPTION)
    if not assumption:
        return []
    name = assumption.name.capitalize()
    dimension = _ASSUMPTION_TEXTS[assumption.name].dimension

    if violating_names := assumption.violating_variables:
        ratio_name = checks.selection.family.ratio_name
        if len(violating_names) == 1:
            consequence = f"its {ratio_name} changes {dimension}, so the reported one is an average"
        else:
            consequence = f"their {ratio_name}s change {dimension}, so each reported one is an average"
        return [f"{name} does not hold for {format_quoted_list(violating_names)}: {consequence}."]

    p_statement = format_p_statement(assumption.overall["p"])
    if assumption.overall["p"] < ALPHA:
        return [
            f"{name} is in doubt in the global test ({p_statement}), though no single variable clearly violates it."
        ]
    return [f"{name}: no clear sign that any effect changes {dimension} ({p_statement})."]


def format_stage_labels(analysis: Analysis, stages: pd.DataFrame) -> list[str]:
    """Return a label for each row of `stages`: 'above <level>' for a cut point, or '<start> to <end>' for a period.

    The stages are cut points if the family of `analysis` has levels.
    """
    if levels := analysis.selection.family.levels:
        return [f"above {levels[int(start)]}" for start in stages["start"]]
    return [
        f"{format_number(start)} to {format_number(end)}"
        for start, end in zip(stages["start"], stages["end"], strict=True)
    ]


def get_variable_stages(assumption: AssumptionCheck, name: str) -> pd.DataFrame:
    """Return the per-period or per-cut-point estimates of variable `name` in `assumption`."""
    return assumption.stages[assumption.stages["variable"] == name]


def _describe_violations(analysis: Analysis, assumption: AssumptionCheck) -> list[str]:
    """Give the first and last stage's ratio for the variables that violate `assumption`, and a suggested fix.

    At most `MAX_DESCRIBED_VIOLATIONS` variables are described. `analysis` supplies the effect scale and the
    levels that label the stages.
    """
    if not assumption.violating_variables:
        return []
    text = _ASSUMPTION_TEXTS[assumption.name]
    scale = get_effect_scale(analysis.selection.design.outcome)
    contrasts = assumption.table.loc[assumption.violating_variables, "contrast"]

    sentences = []
    for name, contrast in contrasts[contrasts != ""].head(MAX_DESCRIBED_VIOLATIONS).items():
        end_stages = get_variable_stages(assumption, name).iloc[[0, -1]]
        ratios = scale(end_stages[ESTIMATE_FIELDS]).to_numpy()
        first, last = (
            f"{scale.format_interval(*ratio)} {text.stage_prefix} {label}"
            for ratio, label in zip(ratios, format_stage_labels(analysis, end_stages), strict=True)
        )
        sentences.append(f"'{name}', {contrast}: {scale.noun} {first}, and {last}.")
    return [*sentences, text.suggested_fix]


def build_assumption_section(checks: CheckResults) -> Section:
    """Build the section with the verdict, charts and tests of the assumption in `checks`.

    It is empty if none was tested.
    """
    assumption = checks.get(ASSUMPTION)
    if not assumption:
        return Section("", [])
    title = assumption.name.capitalize()
    text = _ASSUMPTION_TEXTS[assumption.name]

    global_test = pd.DataFrame([assumption.overall], index=["Global test"])
    tests = pd.concat([assumption.table.drop(columns="contrast"), global_test]).reset_index(names="variable")
    note = f"{text.test_description} Adjusted p-values use Holm's correction for the number of selected variables."
    if checks.selection.design.structure.source_label:
        note += " The test assumes independent rows, which these are not, so it may give false positives."

    legend = (
        f"{text.definition} Each dot is the ratio at one {text.stage_noun}, with a 95% interval. The solid line is the "
        "refit's constant ratio."
    )
    if len(assumption.table) > MAX_STAGE_CHARTS:
        legend += f" The {MAX_STAGE_CHARTS} variables with the smallest p-values are plotted."

    return Section(
        title,
        [
            TextBlock(describe_assumption_test(checks)[0], "headline"),
            BulletList(_describe_violations(checks.analysis, assumption)),
            TextBlock(legend, "small"),
            ChartRow([STAGE_CHARTS]),
            ReportTable(title, tests, note),
        ],
    )
