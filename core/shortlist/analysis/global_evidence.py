"""What the global test implies for a selection, and the best few candidates to offer beside an empty one."""

from typing import NamedTuple

import numpy as np

from shortlist.selection.automatic_penalty import MAX_GLOBAL_P_VALUE, SignalKind
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.lambda_rules import has_significant_variable
from shortlist.solvers.penalties import AUTO

MIN_OFFERED_CANDIDATES = 3
MAX_OFFERED_CANDIDATES = 5


class BestCandidates(NamedTuple):
    """The `names` of the first unforced variables in order of entry, and the `lambda_` that selects them."""

    names: list[str]
    lambda_: float


def get_signal_kind(selection: FittedSelection) -> SignalKind | None:
    """Return the kind of signal that chose the penalty of `selection`, or None if the user named the penalty.

    A preconditioned Lasso that was requested by name also has a `signal`, but was never tested for a strong one.
    """
    return selection.signal.kind if selection.signal and selection.settings.penalty == AUTO.name else None


def is_selection_empty(selection: FittedSelection) -> bool:
    """Return whether `selection` has unforced candidates, and selects none of them."""
    is_forced = selection.curve.blocks.forced
    return bool(is_forced[selection.active_variables].all() and not is_forced.all())


def get_reported_p_value(selection: FittedSelection) -> float | None:
    """Return the global p-value of `selection` if it bears on the list, and otherwise None without computing it.

    It bears on an empty list, on the preconditioned Lasso, and on any other list without clear evidence of a signal.
    In time-ordered rows no signal is clear without it, since unrelated series that drift fit one another closely.
    """
    curve = selection.curve
    if not curve.penalty.is_sparse or curve.blocks.forced.all():
        return None
    is_time_ordered = selection.design.structure.times is not None
    if not (is_selection_empty(selection) or curve.penalty.kind.is_preconditioned or is_time_ordered):
        is_signal_clear = get_signal_kind(selection) in (SignalKind.STRONG, SignalKind.SPARSE)
        if is_signal_clear or has_significant_variable(selection.solver):
            return None
    return selection.prepared.global_p_value


def is_signal_undetected(selection: FittedSelection) -> bool:
    """Return whether the global test bears on `selection`, with a p-value above `MAX_GLOBAL_P_VALUE`."""
    p_value = get_reported_p_value(selection)
    return p_value is not None and p_value > MAX_GLOBAL_P_VALUE


def is_selection_unproven(selection: FittedSelection) -> bool:
    """Return whether `selection` has unforced variables, although the global test found no signal."""
    return not is_selection_empty(selection) and is_signal_undetected(selection)


def find_best_candidates(selection: FittedSelection) -> BestCandidates | None:
    """Return the first few variables to enter the path of `selection`, if its rule selected none.

    The λ is the largest that adds `MIN_OFFERED_CANDIDATES` to `MAX_OFFERED_CANDIDATES` variables. If the path skips
    that range, it is the λ whose non-zero count is nearest to it.
    """
    if selection.settings.at_lambda is not None or not is_selection_empty(selection):
        return None
    curve = selection.curve
    forced_names = selection.selected
    counts = curve.n_selected - len(forced_names)
    if not counts.any():
        return None
    distances = np.abs(counts - np.clip(counts, MIN_OFFERED_CANDIDATES, MAX_OFFERED_CANDIDATES))
    lambda_index = int(np.argmin(np.where(counts > 0, distances, np.inf)))
    unlisted_variables = np.append(curve.blocks.interactions[:, 0], selection.design.fixed_effect_variables)
    indices = np.setdiff1d(curve.get_selected_indices(lambda_index), unlisted_variables)
    names = [name for name in selection.design.get_variable_names(indices) if name not in forced_names]
    entry_lambdas = selection.variables.loc[names, "enters_at"].sort_values(ascending=False, kind="stable")
    return BestCandidates(entry_lambdas.index.tolist(), float(curve.lambdas[lambda_index]))
