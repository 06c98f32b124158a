"""Separation names its cell, and says what becomes of the other coefficients."""

import numpy as np
import pytest
import statsmodels.formula.api as plain
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import SeparationWarning


@pytest.mark.parametrize("scale", [1e-7, 1, 1e7, 1e12])
@pytest.mark.parametrize("level", "ac")
def test_a_level_without_events_at_any_scale(df, scale, level):
    df["y"] = scale * df["count"] * (df.model != level)
    with pytest.warns(
        SeparationWarning, match=f"model = {level} predicts 'y' perfectly in {(df.model == level).sum()} "
    ):
        res = smf.glm("y ~ model + x", df, groups="conv", family="poisson").fit()
    want = smf.glm("count ~ model + x", df[df.model != level], groups="conv", family="poisson").fit()
    assert [*res.params[1:], *res.bse[1:]] == approx([*want.params[1:], *want.bse[1:]], rel=1e-5)


def test_a_new_reference_level_is_announced(df):
    with pytest.warns(SeparationWarning, match="reference level of model is now b"):
        res = smf.logit("I(label * (model != 'a')) ~ model", df, groups="conv").fit(n_boot=2)
    assert "reference level of model is now b" in " ".join(str(res.summary()).split())


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_a_wrapped_model_says_what_its_coefficient_now_means(df):
    df["y"] = df.label * (df.model != "a")
    with pytest.warns(SeparationWarning, match=r"model = a.*model\[T.b\] now stands for model\[T.b\] − model\[T.c\]"):
        res = sma.wrap(plain.logit("y ~ model", df).fit(disp=0), "conv")
    odds = df.groupby("model").y.mean().pipe(lambda share: share / (1 - share))
    assert res.params["model[T.b]"] == approx(np.log(odds.b / odds.c))


def test_a_cell_of_an_interaction(df):
    df = df.assign(late=(df.turn > 5) * 1).assign(y=lambda d: d.label * ~((d.model == "a") & (d.late == 1)))
    with pytest.warns(SeparationWarning, match=r"model = a and late = 1 predicts.*now stands for"):
        res = smf.logit("y ~ model * late", df, groups="conv").fit()
    with pytest.warns(sma.exceptions.AliasedTermWarning):
        shares = res.predict(df)
    others = (df.model != "a") | (df.late == 0)
    assert shares[~others].isna().all()
    assert list(shares[others]) == approx(list(df.groupby(["model", "late"]).y.transform("mean")[others]))
