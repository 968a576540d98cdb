"""The refit's coefficient table and effects for a partitioned table that is larger than its sample."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shortlist
from partitioned.helpers import write_partitions

pytestmark = [pytest.mark.usefixtures("small_sample"), pytest.mark.slow]

ROW_COUNT = 1500


def test_refit_table_and_effects_equal_statsmodels_on_all_rows(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.standard_normal((ROW_COUNT, 2)), columns=["dose", "age"])
    y = x["dose"] + rng.standard_normal(ROW_COUNT)
    result = shortlist.select(write_partitions(x.assign(y=y), tmp_path), "y", penalty="ols", shapes=False)
    expected = sm.OLS(y, sm.add_constant(x)).fit()
    assert_allclose(result.refit_table[["coefficient", "se", "p"]].T, [expected.params, expected.bse, expected.pvalues])
    assert_allclose(result.summary.loc[list(x), ["ci_low", "ci_high"]], expected.conf_int().loc[list(x)])


def test_standard_error_of_a_group_level_variable_is_cluster_robust(tmp_path):
    rng = np.random.default_rng(0)
    subjects = np.arange(ROW_COUNT) % 30
    age, subject_effect = rng.standard_normal((2, 30))[:, subjects]
    frame = pd.DataFrame({"subject": subjects, "age": age, "y": age + subject_effect + 0.2 * rng.random(ROW_COUNT)})
    result = shortlist.select(write_partitions(frame, tmp_path), "y", group="subject", penalty="ols", shapes=False)
    expected = sm.OLS.from_formula("y ~ age", frame).fit(cov_type="cluster", cov_kwds={"groups": subjects})
    assert_allclose(result.refit_table["coefficient"], expected.params)
    assert_allclose(result.refit_table["se"], expected.bse, rtol=0.1)
