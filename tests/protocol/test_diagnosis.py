import brute
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


def test_against_pandas_and_anova(df):
    df.loc[::9, "metric"] = np.nan
    row = sma.diagnose(df[::-1], metrics=["metric", "x"], groups="conv", time="turn").table.loc["metric"]
    rho1, sizes = brute.autocorrelation(df, "metric"), df.dropna().groupby("conv").size()
    each = [brute.autocorrelation(rows, "metric") for _, rows in df.groupby("conv") if rows.metric.count() >= 4]
    between, within = sm.stats.anova_lm(plain.ols("metric ~ C(conv)", df.dropna()).fit()).mean_sq
    typical = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / (len(sizes) - 1)
    following = df.groupby("conv").metric.shift(-1)
    mean = smf.ols("metric ~ 1", df, groups="conv").fit()
    assert row.to_dict() == approx(
        {
            "n": sizes.sum(),
            "n_groups": len(sizes),
            "rho1_pooled": df.metric.corr(following),
            "n_eff_cluster": mean.n_eff_cluster.item(),
            "rho1": rho1,
            "rho1_sd": np.std(each, ddof=1),
            "n_eff": sizes.sum() * (1 - rho1) / (1 + rho1),
            "reduction": (1 + rho1) / (1 - rho1),
            "high_rho": max(rho1, df.metric.corr(following)) > 0.5,
            "rho1_diff": brute.autocorrelation(df.assign(change=df.groupby("conv").metric.diff()), "change"),
            "icc": (between - within) / (between + (typical - 1) * within),
        }
    )


def test_levels_show_in_the_icc_and_not_in_rho():
    data = sma.datasets.conversations(400, 50, metric_rho=0, levels=0.4).assign(flat=0.1, empty=np.nan)
    table = sma.diagnose(data, metrics=["metric", "flat", "empty"], groups="conv").table
    assert (table.icc["metric"], table.rho1["metric"]) == approx((0.4, 0), abs=0.04)
    assert table.loc[["flat", "empty"], ["rho1", "icc"]].isna().all(axis=None)


def test_short_conversations_show_their_dependence():
    diagnosis = sma.diagnose(sma.datasets.conversations(400, 5, metric_rho=0.9), "metric", groups="conv", time="turn")
    row = diagnosis.table.loc["metric"]
    assert row.rho1_pooled == approx(0.9, abs=0.03) and row.rho1 < 0.2 and row.high_rho and row.n_eff_cluster < 550
    cells = diagnosis.to_frame().iloc[0]
    assert (cells["Pooled ρ₁"], cells["Effective n"]) == (f"{row.rho1_pooled:.2f}", f"{row.n_eff_cluster:.0f}")
    assert cells["n_eff (S)"] == f"{row.n_eff:,.0f}" and "Schessl (2026)" in repr(diagnosis)
    ax = diagnosis.plot().axes[0]
    assert (ax.patches[0].get_width(), *ax.lines[0].get_xdata()) == approx((row.rho1_pooled, row.rho1))


@pytest.mark.parametrize("scattered", [False, True])
def test_dask_equals_memory(df, scattered):
    df = df.assign(big=df.x + 1e8, late=df.x.where(df.conv > 25), one=df.x.where(df.conv == 30), flat=0.1, none=np.nan)
    df = df.sample(frac=1, random_state=0, ignore_index=True) if scattered else df
    options = {"metrics": ["metric", "big", "late", "one", "flat", "none"], "groups": "conv", "time": "turn"}
    want = sma.diagnose(df, **options).table
    pd.testing.assert_frame_equal(sma.diagnose(dd.from_pandas(df, npartitions=5), **options).table, want, rtol=1e-7)
    assert want.loc[["flat", "none"], ["rho1_pooled", "n_eff_cluster"]].isna().all(axis=None)
