"""The sentences and the report section on whether the study is large enough."""

import pandas as pd

from shortlist.analysis.sample_size import SampleSize, assess_sample_size, estimate_adjusted_r2
from shortlist.analysis.sample_size_criteria import ContinuousCriteria, MultinomialCriteria
from shortlist.messages.phrases import pluralize
from shortlist.report.blocks import BulletList, ReportBlock, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults

SAMPLE_SIZE_TITLE = "Sample size"
# With fewer rows per parameter, the required rows are too remote to be useful, and the study is called exploratory.
_MIN_ROWS_PER_PARAMETER = 2


def format_r2_assumption(size: SampleSize) -> str:
    """Return the anticipated performance in `size`, such as "a Nagelkerke R² of 0.15"."""
    if size.c_statistic:
        return f"a C-statistic of {size.c_statistic:g}"
    return _format_r2(size, size.r2)


def _format_r2(size: SampleSize, r2: float) -> str:
    """Return `r2` with the name that it has for the outcome of `size`."""
    return f"{'an' if isinstance(size.criteria, ContinuousCriteria) else 'a Nagelkerke'} R² of {r2:.2g}"


def format_study_size(size: SampleSize) -> str:
    """Return the counts in `size`, such as "189 rows (59 events) for 9 candidate parameters"."""
    events = "" if size.event_count is None else f" ({pluralize(size.event_count, 'event')})"
    return f"{pluralize(size.row_count, 'row')}{events} for {pluralize(size.parameter_count, 'candidate parameter')}"


def summarize_sample_size(size: SampleSize) -> str:
    """Return the verdict on `size` as one line."""
    counts = format_study_size(size)
    if size.required_rows is None:
        return f"Sample size: {counts}. No published criterion applies to this type of outcome."
    if size.row_count < _MIN_ROWS_PER_PARAMETER * size.parameter_count:
        return f"Exploratory study: {counts}. It can screen candidates, but any model needs confirming on new data."
    verdict = "Large enough"
    if size.is_too_small:
        verdict = "Small unless the signal is strong" if size.is_borderline else "Small study"
    return f"{verdict}: {counts}. Riley's criteria require {size.required_rows:,} rows at {format_r2_assumption(size)}."


def list_sample_size_details(size: SampleSize, has_dependent_rows: bool) -> list[ReportBlock]:
    """Return the criteria, advice and assumptions behind `size`, with a caveat if the design `has_dependent_rows`."""
    if size.criteria is None:
        return [TextBlock("Criteria are published for continuous, binary, multinomial and survival outcomes.", "small")]
    frame = pd.DataFrame(
        [(str(criterion), rows, rows <= size.row_count) for criterion, rows in size.rows_by_criterion.items()],
        columns=["criterion", "required_rows", "is_met"],
    )
    frame["is_met"] = frame["is_met"].map({True: "yes", False: "no"})
    titles = {"criterion": "Criterion", "required_rows": "Rows required", "is_met": "Met"}

    notes = [
        "The criteria are for developing a prediction model, not for testing one effect. A numeric candidate is one "
        "parameter, and a categorical one has one for each level but the first. Splines and interactions add more."
    ]
    if size.is_default_r2:
        notes.append(
            f"Without an earlier model to go by, Riley et al. advise assuming {format_r2_assumption(size)}. A stronger "
            "signal usually needs fewer rows."
        )
    if isinstance(size.criteria, MultinomialCriteria):
        notes.append("As Pate et al. advise, shrinkage is limited for every pair of classes, so the rarest decide.")
    if has_dependent_rows:
        notes.append("The criteria assume independent rows. These rows are dependent, so more may be needed.")
    return [
        ReportTable(SAMPLE_SIZE_TITLE, frame, titles=titles),
        BulletList(_list_advice(size)),
        TextBlock(" ".join(notes), "small"),
    ]


def _list_advice(size: SampleSize) -> list[str]:
    """Return what would make `size` sufficient, or nothing if it is."""
    if not size.is_too_small:
        return []
    sentences = []
    if (supported_count := size.supported_parameters or 0) < size.parameter_count:
        supported = f"about {pluralize(supported_count, 'parameter')}" if supported_count else "no parameter"
        sentences.append(
            f"These rows support {supported} without much overfitting. Set candidates aside on prior knowledge, and "
            "never by their association with the outcome."
        )
    if sufficient_r2 := size.find_sufficient_r2():
        sentences.append(f"The rows would suffice at {_format_r2(size, sufficient_r2)}.")
    sentences.append(
        "A penalty limits overfitting, but with few rows the list and the predictions vary from sample to sample. "
        "Judge them by their stability and held-out accuracy, and validate them on new data."
    )
    return sentences


def _assess_selection(checks: CheckResults) -> tuple[SampleSize, float | None]:
    """Return the sample size of `checks`, and the fit's adjusted R² if only the default R² makes it too small."""
    selection = checks.selection
    size = assess_sample_size(selection.design, selection.settings)
    if size.is_too_small and size.is_default_r2 and (sufficient_r2 := size.find_sufficient_r2()):
        adjusted_r2 = estimate_adjusted_r2(selection, size)
        if adjusted_r2 is not None and adjusted_r2 >= sufficient_r2:
            return size, adjusted_r2
    return size, None


def list_sample_size_cautions(checks: CheckResults) -> list[str]:
    """Return the verdict if the study in `checks` is too small, unless the fit shows the default R² to be too low."""
    size, adjusted_r2 = _assess_selection(checks)
    return [summarize_sample_size(size)] if size.is_too_small and adjusted_r2 is None else []


def build_sample_size_section(checks: CheckResults) -> Section:
    """Build the section with the verdict on the sample size of `checks`, and its details."""
    size, adjusted_r2 = _assess_selection(checks)
    summary = summarize_sample_size(size)
    if adjusted_r2 is not None:
        summary += f" The fit reached {_format_r2(size, adjusted_r2)} after adjustment, so that assumption is cautious."
    details = list_sample_size_details(size, checks.selection.design.source.cluster_count > 0)
    return Section(SAMPLE_SIZE_TITLE, [TextBlock(summary), *details])
