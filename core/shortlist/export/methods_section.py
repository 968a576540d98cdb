"""The methods paragraph for a paper, which describes only the steps that this analysis performed."""

from collections.abc import Callable, Iterable

from shortlist.export.methods import (
    constraints,
    false_discovery,
    fixed_effects,
    model,
    nonlinear_terms,
    post_selection_tests,
    predictor_structure,
    preprocessing,
    publishing,
    refit,
    survival,
    tuning,
    validation,
)
from shortlist.export.references import find_cited_references
from shortlist.persistence.recipe import get_library_versions
from shortlist.report.blocks import BulletList, Section, TextBlock
from shortlist.report.check_results import CheckResults

# In the order of the paragraph. Each yields sentences only if its step ran, and cites a work by its `REFERENCES` key.
SENTENCE_BUILDERS: tuple[Callable[[CheckResults], Iterable[str]], ...] = (
    model.describe_model,
    survival.describe_survival_design,
    preprocessing.describe_encoding,
    preprocessing.describe_exclusions,
    publishing.describe_sample_size,
    fixed_effects.describe_fixed_effects,
    preprocessing.describe_winsorization,
    nonlinear_terms.describe_term_search,
    preprocessing.describe_reweighting,
    nonlinear_terms.describe_nonlinear_terms,
    constraints.describe_constraints,
    predictor_structure.describe_variable_groups,
    tuning.describe_penalty_choice,
    tuning.describe_preconditioning,
    tuning.describe_global_test,
    tuning.describe_tuning,
    refit.describe_refit,
    predictor_structure.describe_trend_tests,
    post_selection_tests.describe_tests,
    post_selection_tests.describe_multiplicity,
    false_discovery.describe_q_values,
    validation.describe_validation,
    validation.describe_validation_details,
    publishing.describe_nomogram,
)


def build_methods_section(checks: CheckResults) -> Section:
    """Return the methods paragraph for the analysis and completed `checks`, followed by the works that it cites."""
    sentences = [sentence for build_sentences in SENTENCE_BUILDERS for sentence in build_sentences(checks)]
    software = f"Shortlist {get_library_versions().get('shortlist', '')}".strip()
    paragraph = " ".join([*sentences, f"The analysis used {software}, with seed {checks.selection.settings.seed}."])
    references = BulletList(find_cited_references(paragraph), "References", "references")
    return Section("Methods", [TextBlock(paragraph, "quoted"), references])
