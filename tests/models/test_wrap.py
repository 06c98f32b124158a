"""wrap takes the conversations only from rows that it can match with the fit."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from pytest import approx

import statsmodels_autocorr as sma


@pytest.mark.parametrize("formula", ["metric ~ x", "np.exp(metric) ~ model", "np.exp(metric) ~ np.exp(x)"])
def test_a_reordered_frame_is_refused(df, formula, engine):
    theirs = plain.ols(formula, df).fit()
    with pytest.raises(ValueError, match="no longer matches"):
        sma.wrap(theirs, "conv", data=df.sort_values("weight", ignore_index=True))
    want = sma.wrap(theirs, "conv").bse
    for same in (df.sort_values("weight"), df[["conv"]], df.convert_dtypes()):
        assert list(sma.wrap(theirs, "conv", data=same).bse) == approx(list(want))
    theirs.model.data.frame[list(df)] = df.sort_values("weight", ignore_index=True)
    with pytest.raises(ValueError, match="no longer matches"):
        sma.wrap(theirs, "conv")


@pytest.mark.parametrize("as_array", [np.asarray, lambda values: values])
def test_a_reordered_frame_is_refused_beside_arrays(df, as_array):
    theirs = sm.OLS(as_array(df.metric), as_array(sm.add_constant(df[["x"]]))).fit()
    assert list(sma.wrap(theirs, "conv", data=df).bse) == approx(list(sma.wrap(theirs, df.conv).bse))
    with pytest.raises(ValueError, match="no longer matches"):
        sma.wrap(theirs, "conv", data=df.sort_values("weight", ignore_index=True))
