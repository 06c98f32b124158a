"""Each conversation's influence."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as plain
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


@pytest.mark.parametrize("model, formula", [("ols", "metric ~ label + x"), ("logit", "label ~ metric + x")])
def test_leave_one_out_against_refits(df, model, formula):
    influence = getattr(smf, model)(formula, df[::-1], groups="conv").fit().group_influence()
    want = [getattr(plain, model)(formula, df[df.conv != conv]).fit(disp=0).params for conv in range(1, 31)]
    assert influence.params_without.to_numpy() == approx(np.array(want), abs=1e-6)
    assert influence.turns.to_dict() == df.groupby("conv").size().to_dict()


def test_leverage_against_the_hat_matrix(df):
    influence = smf.ols("metric ~ label + x", df, groups="conv").fit().group_influence()
    hat = pd.Series(plain.ols("metric ~ label + x", df).fit().get_influence().hat_matrix_diag)
    partial = (plain.ols("x ~ label", df).fit().resid ** 2).groupby(df.conv).sum()
    assert list(influence.leverage) == approx(list(hat.groupby(df.conv).sum()))
    assert list(influence.partial_leverage.x) == approx(list(partial / partial.sum()))
    assert influence.effective_groups["x"] == approx(partial.sum() ** 2 / (partial**2).sum())
    assert influence.summary_frame().shape == (30, 8)


def test_the_summary_names_a_conversation_that_flips_a_sign():
    data = sma.datasets.conversations(12, 30, metric_rho=0, label_rho=0)
    data["metric"] += data.label * np.where(data.conv == 7, 40, -1)
    text = " ".join(str(smf.ols("metric ~ label", data, groups="conv").fit("nonrobust").summary()).split())
    assert "Leaving out conversation 7 changes the sign of label" in text
