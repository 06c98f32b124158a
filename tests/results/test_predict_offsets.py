"""An offset or exposure that is given for a prediction."""

import numpy as np
from pytest import approx

import statsmodels_autocorr.formula.api as smf


def test_a_series_is_matched_by_its_index_and_an_array_by_position(df):
    df = df.assign(count=df.metric.abs().round(), minutes=np.arange(1.0, len(df) + 1))
    res = smf.poisson("count ~ x", df, groups="conv", exposure="minutes").fit()
    new = df.iloc[:5]
    expected = np.exp(res.params["Intercept"] + res.params["x"] * new.x) * new.minutes
    for exposure in (new.minutes[::-1], df.minutes, new.minutes.to_numpy()):
        assert list(res.predict(new, exposure=exposure)) == approx(list(expected))
