import brute
import numpy as np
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
