"""Sentences on the monotone constraints: which of them bind, and what they cost in cross-validation."""

from shortlist.analysis.analysis import CONSTRAINTS
from shortlist.messages.phrases import format_quoted_list
from shortlist.report.check_results import CheckResults
from shortlist.report.number_formats import format_number, format_with_standard_error
from shortlist.validation.constraint_comparison import ConstraintComparison, UnconstrainedEffect

_VIOLATION_PHRASES = {
    UnconstrainedEffect.OPPOSITE: "would go in the opposite direction",
    UnconstrainedEffect.NOT_MONOTONE: "would change direction",
    UnconstrainedEffect.INTERACTS: "would have an interaction",
}


def describe_constraints(checks: CheckResults) -> list[str]:
    """Return the sentences on the constraints in `checks`, or none if there are no constraints."""
    comparison = checks.get(CONSTRAINTS)
    if comparison is None:
        return []
    sentences = [_describe_binding(comparison)]
    is_binding = comparison.table["binds"].any()
    if is_binding or not comparison.is_tied:
        sentences.append(_describe_cost(comparison, checks.selection.curve.measure.label))
    if is_binding:
        sentences.append("The verdicts and p-values are unconstrained.")
    return [" ".join(sentences)]


def _describe_binding(comparison: ConstraintComparison) -> str:
    """Say how many constraints of `comparison` bind, and what their variables would do without them."""
    table = comparison.table
    binding_count = int(table["binds"].sum())
    if not binding_count:
        if len(table) == 1:
            return "The monotone constraint does not bind: the unconstrained model satisfies it too."
        return f"None of the {len(table):,} monotone constraints binds: the unconstrained model satisfies them too."

    if len(table) == 1:
        subject = "The monotone constraint binds"
    elif binding_count == len(table):
        subject = "Every monotone constraint binds"
    else:
        verb = "binds" if binding_count == 1 else "bind"
        subject = f"{binding_count:,} of the {len(table):,} monotone constraints {verb}"
    clauses = [
        f"{format_quoted_list(names)} {phrase}"
        for effect, phrase in _VIOLATION_PHRASES.items()
        if (names := table.index[table["unconstrained"] == effect].tolist())
    ]
    return f"{subject}. Unconstrained, {'; '.join(clauses)}."


def _describe_cost(comparison: ConstraintComparison, measure_label: str) -> str:
    """Compare the two cross-validated scores of `comparison`, whose measure has the name `measure_label`."""
    scores = (
        f"{measure_label} in cross-validation is {format_number(comparison.error)}, against "
        f"{format_number(comparison.unconstrained_error)} unconstrained"
    )
    difference = format_with_standard_error(abs(comparison.cost), comparison.cost_se)
    if comparison.is_tied:
        return f"{scores}: the difference of {difference} is within noise."
    return f"{scores}: {'worse' if comparison.cost > 0 else 'better'} by {difference}."
