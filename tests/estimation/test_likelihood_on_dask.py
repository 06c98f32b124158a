"""Likelihood models on a Dask frame equal those in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

KEYS = {"groups": "conv", "time": "turn"}
CASES = {
    "logit": (smf.logit, "label ~ metric + model", {}),
    "probit": (smf.probit, "label ~ 0 + metric + x", {}),
    "poisson": (smf.glm, "count ~ label + x", {"family": "poisson", "exposure": "exposure", "weights": "weight"}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_number_is_the_same(df, case):
    model, formula, options = CASES[case]
    df.loc[::11, "x"] = np.nan
    res, want = (
        model(formula, data, **KEYS, **options).fit(n_boot=20) for data in (dd.from_pandas(df, npartitions=3), df)
    )
    pd.testing.assert_frame_equal(res.summary_frame(), want.summary_frame(), rtol=1e-6)
    for name in ("llf", "llnull", "llr_pvalue", "rho1_pooled", "df_resid", "nobs"):
        assert getattr(res, name) == approx(getattr(want, name))
    assert list(res.predict(df.dropna())) == approx(list(want.predict(df.dropna())))
    assert sma.regression_table(res).as_text() == sma.regression_table(want).as_text()
    assert str(res.summary().tables[1]) == str(want.summary().tables[1])


def test_a_fit_reads_the_data_at_most_twice_for_each_newton_step(df):
    reads = []

    def counted(part):
        reads.append(1)
        return part

    frame = dd.from_pandas(df, npartitions=1).map_partitions(counted, meta=df)
    with dask.config.set(scheduler="synchronous"):
        res = smf.logit("label ~ metric + x", frame, **KEYS).fit()
        assert res.pvalues.notna().all()
    assert 0 < len(reads) <= 2 * (res._fit.n_iterations + 1)


def test_separation_is_refused_by_name(df):
    frame = dd.from_pandas(df.assign(y=df.label * (df.model != "c")), npartitions=3)
    with pytest.raises(ValueError, match=r"separation.*model\[T.c\]"):
        smf.logit("y ~ model", frame, **KEYS).fit()


@pytest.mark.parametrize("model", [smf.ols, smf.glm])
def test_only_a_binomial_takes_successes_and_failures(df, model):
    frame = dd.from_pandas(df, npartitions=2)
    with pytest.raises(ValueError, match="successes and failures"):
        model("wins + losses ~ x", frame, **KEYS)
