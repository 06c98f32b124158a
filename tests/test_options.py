"""The checks of options."""

import pytest

import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import OptionError


def test_an_unknown_option_is_answered_with_the_nearest(df):
    with pytest.raises(OptionError, match="'absorb'"):
        smf.ols("metric ~ x", df, groups="conv", absorbs="conv")
    with pytest.raises(OptionError, match="Repeat the rows"):
        smf.glm("metric ~ x", df, groups="conv", freq_weights="count")


def test_two_values_of_maxlags_are_refused(df):
    with pytest.raises(OptionError, match="disagree"):
        smf.ols("metric ~ x", df, groups="conv").fit("hac-panel", maxlags=2, cov_kwds={"maxlags": 3})


def test_a_subset_may_be_a_set_of_labels_but_not_a_frame(df):
    assert smf.ols("metric ~ x", df, groups="conv", subset=set(df.index[::2])).fit().nobs == len(df.index[::2])
    with pytest.raises(ValueError, match="two dimensions"):
        smf.ols("metric ~ x", df, groups="conv", subset=df[["x"]] > 0)
