"""Methods sentences on the fixed effects."""

from collections.abc import Iterator

from shortlist.report.check_results import CheckResults


def describe_fixed_effects(checks: CheckResults) -> Iterator[str]:
    """Describe how the selection in `checks` controls for any fixed effects, and what its accuracy then measures."""
    fixed_effects = checks.selection.design.fixed_effects
    if fixed_effects is None:
        return
    subject = f"Every model included fixed effects for {fixed_effects.description}"
    if not fixed_effects.is_absorbed:
        yield f"{subject}, as unpenalized indicators; deviance explained is relative to them alone."
        return
    yield (
        f"{subject}, absorbed from the outcome and from each term by the within transformation and counted in the "
        "degrees of freedom; R² refers to the remaining variation."
    )
