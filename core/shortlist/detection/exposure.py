"""Distinguish an exposure from target leakage: a count is proportional to the time or size it was counted over."""

import numpy as np

from shortlist.design.design import Design

# The range of the log-log slope of the count on an exposure. Exact proportionality is 1.
_MIN_ELASTICITY = 0.7
_MAX_ELASTICITY = 1.3
# The minimum variance-to-mean ratio of the count about its proportional fit. A Poisson count has 1; leakage has less.
_MIN_DISPERSION = 0.5


def is_plausible_exposure(design: Design, name: str) -> bool:
    """Return whether the outcome of `design` is a count proportional to column `name`, with Poisson-like scatter."""
    if name == design.settings.exposure:
        return True
    if "exposure" not in design.outcome.family.setting_names or name not in design.encoding.linear_names:
        return False
    exposure = design.problem.matrix.dense[design.encoding.linear_names.index(name)]
    counts = design.problem.y
    may_be_component_of_count = ((exposure <= counts) & (exposure % 1 == 0)).all()
    if (counts % 1).any() or not (exposure >= 0).all() or may_be_component_of_count:
        return False
    is_upper_half = exposure > np.median(exposure)
    if not (is_upper_half.any() and exposure[~is_upper_half].any() and counts[~is_upper_half].any()):
        return False

    count_ratio = max(counts[is_upper_half].mean(), 1e-9) / counts[~is_upper_half].mean()
    exposure_ratio = exposure[is_upper_half].mean() / exposure[~is_upper_half].mean()
    elasticity = np.log(count_ratio) / np.log(exposure_ratio)
    expected_counts = exposure * counts.sum() / exposure.sum()
    has_count_dispersion = ((counts - expected_counts) ** 2).sum() > _MIN_DISPERSION * counts.sum()
    return bool(_MIN_ELASTICITY < elasticity < _MAX_ELASTICITY and has_count_dispersion)
