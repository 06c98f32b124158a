"""wrap takes the conversations only from rows that it can match with the fit."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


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


def test_listed_groups_cover_all_rows_or_those_kept(df):
    df = df.assign(metric=df.metric.mask(df.index % 17 == 3))
    by_formula = plain.ols("metric ~ x", df).fit()
    on_arrays = sm.OLS(df.metric.to_numpy(), sm.add_constant(df.x.to_numpy()), missing="drop").fit()
    ways = df[["conv", "problem"]]
    want = list(sma.wrap(by_formula, ["conv", "problem"]).bse)
    assert list(sma.wrap(by_formula, ["conv", df.problem]).bse) == approx(want)
    for theirs in (by_formula, on_arrays):
        for rows in (ways, ways[df.metric.notna()]):
            assert list(sma.wrap(theirs, [rows.conv.to_numpy(), rows.problem.to_numpy()]).bse) == approx(want)


def test_a_dropped_row_is_a_gap_when_groups_is_a_list(df):
    df = df.assign(metric=df.metric.mask(df.index % 17 == 3))
    theirs = sm.OLS(df.metric, sm.add_constant(df.x), missing="drop").fit()
    want = smf.ols("metric ~ x", df, groups="conv").fit().rho1["x"]
    assert sma.wrap(theirs, [df.conv]).rho1["x"] == approx(want)
