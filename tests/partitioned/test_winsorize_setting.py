"""The setting `winsorize` on a partitioned table with more rows than its sample."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from partitioned.helpers import write_partitions

pytestmark = pytest.mark.usefixtures("small_sample")


def test_disabling_winsorization_keeps_the_extreme_values_of_every_partition(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((3000, 3)), columns=list("abc"))
    frame["y"] = frame.a**2 + frame.b + 0.5 * rng.standard_normal(3000)
    frame.loc[40, ["a", "y"]] = 9, 40
    frame.loc[2500, "b"] = 20
    frame.loc[41, "y"] = -60
    result = shortlist.select(write_partitions(frame, tmp_path), "y", repeats=1, winsorize=False)
    assert result.shapes["a"] == "curve"
    assert not result.selection.adjustments.winsorized_values
    assert result.selection.design.encoding.inlier_ranges == {"a": (frame.a.min(), 9)}
    assert result.predict(frame).mean() == pytest.approx(frame.y.mean())
