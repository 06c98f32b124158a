"""A Gaussian response may be negative, although a log link's mean cannot."""

import dask.dataframe as dd
import numpy as np
import pytest
from pytest import approx
from scipy import optimize
from statsmodels.genmod import families

import statsmodels_autocorr.formula.api as smf

LOG_GAUSSIAN = {"groups": "conv", "time": "turn", "family": families.Gaussian(families.links.Log())}


@pytest.mark.parametrize("mean", [-0.02, 0, 1e-12])
def test_a_log_link_fits_a_response_that_does_not_average_above_zero(df, mean):
    y = np.exp(2 * df.x / df.x.std() - 3) + np.random.default_rng(0).normal(0, 0.3, len(df))
    df["y"] = y - y.mean() + mean
    want = optimize.least_squares(lambda b: np.exp(b[0] + b[1] * df.x) - df.y, [0, 1], ftol=1e-14, xtol=1e-14).x
    assert list(smf.glm("y ~ x", df, **LOG_GAUSSIAN).fit().params) == approx(want, rel=1e-5)


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize("level, lost", [(4, "label"), (-5, "Intercept")])
def test_a_log_link_refuses_rows_that_average_below_zero(df, level, lost, on_dask):
    df["y"] = level - 5 * df.label + np.random.default_rng(0).normal(size=len(df))
    with pytest.raises(ValueError, match=f"no finite estimate of {lost}"):
        smf.glm("y ~ label", dd.from_pandas(df, npartitions=3) if on_dask else df, **LOG_GAUSSIAN).fit()
