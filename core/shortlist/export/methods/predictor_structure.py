"""Methods sentences on ordered predictors and variable groups."""

from collections.abc import Iterator

from shortlist.analysis.analysis import EVIDENCE, REFIT
from shortlist.design.variable_groups import find_variable_groups
from shortlist.messages.phrases import format_list, format_quoted_list
from shortlist.report.check_results import CheckResults

_MAX_LISTED_NAMES = 10


def describe_variable_groups(checks: CheckResults) -> Iterator[str]:
    """Name the variable groups in `checks`, and state how they were selected and tested."""
    selection = checks.selection
    design = selection.design
    groups = [
        f"'{name}' ({format_quoted_list([design.variables[index] for index in members], _MAX_LISTED_NAMES)})"
        for name, members in find_variable_groups(design).items()
    ]
    if not groups:
        return
    yield f"Prespecified groups of variables were {format_list(groups, _MAX_LISTED_NAMES)}."
    if selection.curve.blocks.groups and selection.curve.penalty.is_sparse:
        yield "Each group was one block of the penalty, so its members entered or left the model together."
    if checks.get(EVIDENCE):
        yield "Each group was tested jointly, and counted as one hypothesis."


def describe_trend_tests(checks: CheckResults) -> Iterator[str]:
    """Describe the tests for trend in the refit of `checks`, if it has any."""
    refit = checks.get(REFIT)
    if refit and refit.is_available and len(refit.trend_tests):
        names = format_quoted_list(refit.trend_tests.index.unique().tolist(), _MAX_LISTED_NAMES)
        yield (
            f"A trend over the ordered levels of {names} was tested by the linear contrast of their coefficients in "
            "the refit (Wald test, equally spaced scores), conditional on the selected variables."
        )
