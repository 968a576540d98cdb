"""Methods sentences on the sample size and the nomogram."""

from collections.abc import Iterator

from shortlist.analysis.sample_size import assess_sample_size
from shortlist.analysis.sample_size_criteria import MultinomialCriteria
from shortlist.report.check_results import CheckResults
from shortlist.report.nomogram import build_nomogram_section
from shortlist.report.sample_size import format_r2_assumption, format_study_size


def describe_sample_size(checks: CheckResults) -> Iterator[str]:
    """Compare the rows in `checks` with the minimum sample size, if a criterion applies."""
    size = assess_sample_size(checks.selection.design, checks.selection.settings)
    if size.required_rows is not None:
        citation = "Pate et al., 2023" if isinstance(size.criteria, MultinomialCriteria) else "Riley et al., 2020"
        yield (
            f"We had {format_study_size(size)}; assuming {format_r2_assumption(size)}, the minimum sample size for a "
            f"prediction model is {size.required_rows:,} ({citation})."
        )


def describe_nomogram(checks: CheckResults) -> Iterator[str]:
    """Name the model that the nomogram of `checks` shows, if one is drawn."""
    if build_nomogram_section(checks).blocks:
        yield "The nomogram (Harrell, 2015) shows the penalized model, with 100 points for the widest range of effects."
