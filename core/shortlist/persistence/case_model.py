"""Read from model.json what a form for one case needs."""

from typing import Any

from shortlist.model.case import CaseModel
from shortlist.model.case_inputs import build_case_inputs, check_input_count, skip_one_hot_merges
from shortlist.model.confidence_intervals import PredictionCovariance
from shortlist.persistence.json_envelope import JsonSource, open_document
from shortlist.persistence.model_file import read_trained_models
from shortlist.terms.base import parse_finite_floats
from shortlist.validation.metrics import PENALIZED_PREFIX, REFIT_PREFIX


def read_case_model(source: JsonSource) -> CaseModel:
    """Read a `CaseModel` from `source`, the path or the bytes of a model.json.

    Raises:
        InputError: If the file is not a valid model file, or the model has more than `MAX_CASE_INPUTS` inputs.
    """
    trained = read_trained_models(source)
    model = skip_one_hot_merges(trained.models[PENALIZED_PREFIX])
    check_input_count(model)
    with open_document(source, "model") as content:
        summary = content.get("inputs") or {}
        row_count = summary.get("rows") or (trained.training_sketch and trained.training_sketch.row_count)
        refit = None
        covariance = None
        if stored_covariance := content.get("covariance"):
            refit = skip_one_hot_merges(trained.models[REFIT_PREFIX])
            covariance = PredictionCovariance.from_json(stored_covariance, len(refit.means))
        inputs = build_case_inputs(model, summary.get("columns", {}))
        derived_ranges = {name: _parse_range(bounds) for name, bounds in summary.get("derived_ranges", {}).items()}
        return CaseModel(model, inputs, refit, covariance, int(row_count or 0), trained.nested_metrics, derived_ranges)


def _parse_range(bounds: Any) -> tuple[float, float]:
    low, high = parse_finite_floats(bounds, 2)
    return low, high
