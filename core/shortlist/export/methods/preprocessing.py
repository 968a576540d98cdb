"""Methods sentences on encoding, exclusions, winsorization and down-weighting."""

from collections.abc import Iterator

from shortlist.messages.notes import DataNoteTopic
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import group_columns_by_reason
from shortlist.selection.robust.downweighting import OUTLIER_Z_THRESHOLD, WINSORIZED_ROW_T_THRESHOLD


def describe_encoding(checks: CheckResults) -> Iterator[str]:
    """Describe how the predictors of `checks` were standardized, imputed and coded, and which were forced in."""
    selection = checks.selection
    design = selection.design
    encoding = design.encoding
    if design.source.columns_with_missing.size and design.absorbed_effects:
        yield "Predictors were standardized, and missing values replaced by the value that the fixed effects predict."
    elif design.source.columns_with_missing.size:
        yield "Predictors were standardized, and missing values replaced by the mean, within each training set."
    else:
        yield "Predictors were standardized within each training set."
    if len(encoding.categorical_terms) > len(design.fixed_effect_variables):
        sentence = "Each categorical variable was coded by indicators"
        if selection.curve.penalty.is_sparse:
            sentence += " and selected as a group (Yuan and Lin, 2006)"
        if any(term.pooled_levels for term in encoding.categorical_terms):
            sentence += "; rare levels were pooled"
        yield f"{sentence}."
    if text_columns := [term.name for term in encoding.bag_of_words_terms]:
        yield f"The text in {format_quoted_list(text_columns)} gave an indicator for each word."
    if selection.settings.keep:
        yield f"We kept {format_quoted_list(selection.settings.keep, 20)} in the model without a penalty."


def describe_exclusions(checks: CheckResults) -> Iterator[str]:
    """Describe the dropped rows, column transforms, automatic repairs and excluded columns of `checks`."""
    selection = checks.selection
    design = selection.design
    row_messages = [note.text for note in (*design.table.notes, *design.notes) if note.topic is DataNoteTopic.ROWS]
    repair_messages = [repair.message for repair in design.resolution.repairs]
    transform_messages = [step.describe() for step in selection.model.transforms.steps]
    yield from dict.fromkeys([*row_messages, *transform_messages, *repair_messages])  # a transform may be in two
    columns_by_reason = group_columns_by_reason(design.excluded_columns)
    if exclusions := [f"{format_quoted_list(names)} ({reason})" for reason, names in columns_by_reason.items()]:
        yield f"These columns were not candidates: {format_list(exclusions, 8)}."


def describe_winsorization(checks: CheckResults) -> Iterator[str]:
    """Describe the values that `checks` winsorized, if any."""
    selection = checks.selection
    if winsorized_values := selection.adjustments.winsorized_values:
        columns = list(dict.fromkeys(value.column for value in winsorized_values))
        yield (
            f"We winsorized {pluralize(len(winsorized_values), 'extreme value')} of {format_quoted_list(columns)}, "
            "each further from its column's central 98% than that range is wide."
        )


def describe_reweighting(checks: CheckResults) -> Iterator[str]:
    """Describe the down-weighted rows and the reduced penalty factors of `checks`."""
    selection = checks.selection
    adjustments = selection.adjustments
    if adjustments.outlier_weights:
        threshold = f"{OUTLIER_Z_THRESHOLD} (Belsley et al., 1980)"
        if adjustments.winsorized_values:
            threshold += f", or beyond {WINSORIZED_ROW_T_THRESHOLD} if winsorized,"
        yield (
            f"We down-weighted {pluralize(len(adjustments.outlier_weights), 'influential row')} with a studentized "
            f"residual beyond {threshold} in selecting the variables and estimating the penalized slopes. "
            "The refit, the tests and the performance estimates gave every row its full weight."
        )
    if adjustments.suppressor_factors and selection.curve.penalty.is_sparse:
        suppressors = format_quoted_list(list(adjustments.suppressor_factors), 10)
        yield (
            f"For {suppressors}, significant in an unpenalized pilot fit and correlated with its other predictors, "
            "we divided the penalty by the square root of the variance inflation factor."
        )
