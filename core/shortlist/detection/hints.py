"""Find possible problems in a table, each as a hint with the change of settings that would fix it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.detection import missing_codes, outcome_hints
from shortlist.detection.column_sample import ColumnSample, list_edge_columns, sample_row_runs
from shortlist.detection.exposure import is_plausible_exposure
from shortlist.detection.group_column import MANY_GROUPS, compute_intraclass_correlations
from shortlist.detection.leakage import find_leak
from shortlist.detection.transposition import is_likely_transposed
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.table import DataTable
from shortlist.messages.notes import TRANSPOSE_FIX, SettingsHint, SettingsQuestion, build_fix
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.settings import Settings
from shortlist.transforms.suggestions import suggest_transforms
from shortlist.utils.arrays import FloatArray
from shortlist.utils.known_words import is_known_word, normalize_words

_MIN_EXPOSURE_CORRELATION = 0.5
_MIN_ROWS_PER_CODE = 5
# Sampling weights vary far more than body weights, by their coefficient of variation.
_MIN_WEIGHT_VARIATION = 0.45
_NORMALIZED_MEAN_TOLERANCE = 1e-5
_PRESCREEN_ROWS = 1000


def find_hints(design: Design) -> list[SettingsHint]:
    """Return all hints for `design`. For a partitioned design, they are computed on its in-memory sample."""
    sample = design.sample
    if sample is not None:
        sample_size = len(sample.row_indices)
        prefix = f"In a sample of {sample_size:,} rows: " if sample_size < len(design.row_indices) else ""
        return [replace(hint, message=prefix + hint.message) for hint in find_hints(sample)]
    detectors = (
        outcome_hints.suggest_survival_outcome,
        outcome_hints.suggest_binary_outcome,
        _suggest_exposure,
        _suggest_missing_codes,
        _suggest_leakage_exclusion,
        _suggest_weights,
        outcome_hints.suggest_outcome_scale,
        outcome_hints.suggest_ordinal_outcome,
        outcome_hints.suggest_rare_class_fix,
        outcome_hints.suggest_frequency_column,
        _suggest_categorical_codes,
    )
    resolution = design.resolution
    hints = [*find_file_hints(design.table), *resolution.hints]
    hints += suggest_transforms(design.table, resolution.requested_settings)
    for detector in detectors:
        hints.extend(detector(design))
    return hints


def find_file_hints(table: DataTable) -> list[SettingsHint]:
    """Return the hints about `table` that do not depend on the outcome."""
    hints = list(table.hints)
    if is_likely_transposed(table):
        message = "Each row looks like a variable, and each column like a case, as in a table of genes."
        hints.append(replace(TRANSPOSE_FIX, kind="turn", message=message, urgent=True))
    return hints


def _suggest_exposure(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if the predictor in `design` most correlated with a count outcome may be its exposure."""
    settings = design.settings
    if settings.exposure is not None:
        return
    correlations = design.outcome_correlations
    name = design.encoding.source_columns[int(np.argmax(correlations))]
    if correlations.max() > _MIN_EXPOSURE_CORRELATION and is_plausible_exposure(design, name):
        yield SettingsHint(
            "exposure",
            f"'{settings.target}' rises in proportion to '{name}'. If that is the time or the size that it was "
            "counted over, make it the exposure, and effects become rate ratios.",
            "Use it as the exposure",
            {"exposure": name},
        )


def _suggest_missing_codes(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint for each set of possible missing-value codes in the predictors or the outcome of `design`.

    Codes that are already in `missing_in` are not reported.
    """
    settings = design.settings
    column_sets = [(design.problem.matrix.dense, design.encoding.linear_names)]
    outcome = mask_missing_codes(design.table.frame[[settings.target]], settings.missing_in)[settings.target]
    if outcome.dtype.kind in "fi":
        column_sets.append((outcome.to_numpy(np.float64)[None], (settings.target,)))
    columns_by_label: dict[str, dict[str, missing_codes.MissingCodes]] = defaultdict(dict)
    for values, names in column_sets:
        for name, codes in _find_unrepaired_codes(values, names, settings):
            y = design.problem.y
            is_predictor = name != settings.target and y.ndim == 1 and not design.outcome.family.levels
            if not (is_predictor and missing_codes.fits_outcome_trend(values[names.index(name)], codes.values, y)):
                columns_by_label[format_list(codes.labels)][name] = codes

    for label, codes_by_column in columns_by_label.items():
        # The change applies per column: 99 can be a code for the number of children, and also a real age.
        missing_in = {
            name: (*settings.missing_in.get(name, ()), *codes.values) for name, codes in codes_by_column.items()
        }
        cell_count = pluralize(sum(codes.cell_count for codes in codes_by_column.values()), "cell")
        yield SettingsHint(
            "missing_code",
            f"{label} may stand for missing in {cell_count} of {format_quoted_list(list(codes_by_column))}, being far "
            "from the other values. For now, those cells count as real numbers.",
            f"Treat {label} as missing",
            {"missing_in": {**design.resolution.requested_settings.missing_in, **missing_in}},
            urgent=True,
        )


def _find_unrepaired_codes(
    values: FloatArray, names: tuple[str, ...], settings: Settings
) -> Iterator[tuple[str, missing_codes.MissingCodes]]:
    """Yield (name, codes) for the columns `names`, which are the leading columns of `values` (columns, rows).

    Sentinel codes are skipped in a column whose repair is in `settings.reading.undo`, because undoing it
    already answers the hint.
    """
    minima = np.fmin.reduce(values[: len(names)], axis=1)
    maxima = np.fmax.reduce(values[: len(names)], axis=1)
    for j in np.flatnonzero(missing_codes.flag_candidate_columns(minima, maxima)).tolist():
        if f"missing_code:{names[j]}" not in settings.reading.undo:
            for codes in missing_codes.find_missing_codes(values[j]):
                yield names[j], codes
    # Indicator and genotype columns, whose maximum is 1 or 2, are skipped for speed.
    for j in np.flatnonzero((minima == 0) & (maxima != 1) & (maxima != 2)).tolist():
        if zero_count := missing_codes.count_isolated_zeros(values[j]):
            yield names[j], missing_codes.MissingCodes((0.0,), zero_count, is_unambiguous=False)


def _suggest_leakage_exclusion(design: Design) -> Iterator[SettingsHint]:
    """Yield a question if predictors in `design` all but determine the outcome."""
    leak = find_leak(design)
    if leak is None:
        return
    verb, pronoun = ("determine", "them") if len(leak.names) > 1 else ("determines", "it")
    message = (
        f"{format_quoted_list(leak.names, len(leak.names))} all but {verb} '{leak.outcome_name}', which suggests "
        "target leakage. A column that defines the outcome, or is known only afterwards, should not be a predictor."
    )
    change = {"exclude": (*design.settings.exclude, *leak.names)}
    hint = SettingsHint("restates_outcome", message, f"Set {pronoun} aside", change, urgent=True)
    if leak.has_absurd_ratio:
        keep_fix = build_fix(f"Keep {pronoun}", include=(*design.resolution.requested_settings.include, *leak.names))
        message += " Nothing is confirmed until you answer."
        hint = SettingsQuestion(hint.kind, message, hint.action, change, urgent=True, others=(keep_fix,))
    yield hint


def _suggest_weights(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if a predictor in `design` may hold sampling weights, and it has no weights."""
    settings = design.settings
    if settings.weights or settings.frequency:
        return
    for name in filter(design.encoding.index_by_variable.__contains__, list_edge_columns(design.frame, set())):
        if design.frame[name].dtype.kind in "fiu" and _resembles_weights(design.frame[name]):
            message = f"'{name}' may hold sampling weights. If so, it should weight the rows, and not be a predictor."
            yield SettingsHint("weights", message, "Use it as the weights", {"weights": name}, urgent=True)
            return


def _resembles_weights(column: pd.Series) -> bool:
    """Return whether `column` is non-negative, and is normalized to a mean of 1 or is named like sampling weights."""
    name = str(column.name)
    values = column.to_numpy(np.float64)
    may_be_normalized = abs(values[:_PRESCREEN_ROWS].mean() - 1) < 0.5
    if not (may_be_normalized or is_known_word("weight_name", name)) or np.nanmin(values) < 0:
        return False
    mean = np.nanmean(values)
    if abs(mean - 1) < _NORMALIZED_MEAN_TOLERANCE and (values % 1 > 0).any():
        return True
    is_plain_name = len(normalize_words(name).split()) == 1 and is_known_word("weight_name", name)
    is_variable = is_plain_name and np.nanstd(values) > _MIN_WEIGHT_VARIATION * mean
    return bool(is_variable or is_known_word("sampling_weight_name", name))


def _suggest_categorical_codes(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint for the integer predictors in `design` that have few distinct values and may be category codes.

    Such a column is named like a code, or its effect on the outcome jumps from each value to the next.
    """
    settings = design.settings
    matrix = design.problem.matrix
    rows = sample_row_runs(matrix.row_count)
    outcome = ColumnSample.from_series(design.get_training_columns([settings.target])[settings.target], rows)
    edge_names = set(list_edge_columns(design.frame, set()))
    code_names = []
    for j in np.flatnonzero(matrix.column_moments.is_integer).tolist():
        name = design.encoding.linear_names[j]
        has_code_name = is_known_word("code_name", name)
        if not has_code_name and name not in edge_names:
            continue
        column = ColumnSample.from_series(pd.Series(matrix.dense[j]), rows)
        may_be_code = column.is_nearly_consecutive and len(column.levels) >= MANY_GROUPS
        is_code = has_code_name or (may_be_code and compute_intraclass_correlations(column, outcome.ranks[:, None])[0])
        if is_code and 2 < len(column.levels) <= matrix.row_count / _MIN_ROWS_PER_CODE:
            code_names.append(name)
    if code_names:
        yield SettingsHint(
            "codes",
            f"{format_quoted_list(code_names)} may hold category codes rather than measurements. As a number, a code "
            "is fitted with a linear effect.",
            "Treat as categories",
            {"categories": (*design.resolution.requested_settings.categories, *code_names)},
        )
