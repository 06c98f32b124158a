import brute
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as plain
from pytest import approx
from scipy import stats

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


def partial(rows, controls):
    y, x = (plain.ols(f"{name} ~ {controls}", rows).fit().resid for name in ("metric", "label"))
    return np.corrcoef(x, y)[0, 1]


@pytest.mark.filterwarnings("ignore::statsmodels_autocorr.exceptions.LoneConversationWarning")
@pytest.mark.parametrize(
    "options, controls",
    [
        ({}, "1"),
        ({"covar": "turn"}, "turn"),
        ({"covar": ["turn", "model"]}, "turn + model"),
        ({"within": True}, "C(conv)"),
        ({"within": True, "covar": "x"}, "C(conv) + x"),
    ],
)
def test_r_its_test_jackknife_and_bootstrap(df, options, controls):
    res = smf.corr("metric ~ label", df, groups="conv", **options).fit(n_boot=25)
    slope = smf.ols(f"metric ~ label + {controls}", df, groups="conv").fit(n_boot=25)
    assert res.r == approx(partial(df, controls))
    for name in ("pvalues", "df_inference", "pvalues_naive", "pvalues_chelton", "pvalues_boot", "n_eff_cluster"):
        assert getattr(res, name)["label"] == approx(getattr(slope, name)["label"])

    without = np.array([partial(df[df.conv != conv], controls) for conv in range(1, 31)])
    se = np.sqrt(29 * np.arctanh(without).var())
    width = stats.t.ppf(0.975, res.df_inference["label"]) * se
    assert res.bse["label"] == approx(se * (1 - res.r**2))
    assert res.r > 0 and res.conf_int().iloc[0, 1] == approx(np.tanh(np.arctanh(res.r) + width))
    for alpha in (0.05, 0.6):
        assert [res.t_test(f"label = {limit}").pvalue for limit in res.conf_int(alpha).iloc[0]] == approx([alpha] * 2)
    assert res.conf_int(res.pvalues["label"]).iloc[0, 0] == approx(0, abs=1e-9)
    assert list(res.group_influence().params_without.label) == approx(without)
    assert list(res.boot_params.label) == approx([partial(rows, controls) for rows in brute.resamples(df, 25)])


def test_independent_intervals_are_scipys_and_cheltons(df):
    res, want = smf.corr("metric ~ x", df, groups="conv").fit("nonrobust"), stats.pearsonr(df.metric, df.x)
    assert (res.pvalues["x"], *res.conf_int().loc["x"]) == approx((want.pvalue, *want.confidence_interval()))
    chelton, alone = res.get_robustcov_results("chelton"), sma.chelton_test(res.r, len(df), res.rho1["x"], 30)
    assert (chelton.pvalues["x"], *chelton.conf_int().loc["x"]) == approx((alone.pvalue, *alone.conf_int()))


def test_spearman_is_pearson_on_the_ranks_of_the_used_rows(df):
    df.loc[::7, "count"] = np.nan
    res = smf.corr("seconds ~ count", df, groups="conv", method="spearman").fit(n_boot=50)
    assert res.r == approx(stats.spearmanr(df.seconds, df["count"], nan_policy="omit").statistic)
    ranks = df.dropna().rank().reindex(df.index).assign(conv=df.conv)
    pd.testing.assert_frame_equal(
        res.summary_frame(), smf.corr("seconds ~ count", ranks, groups="conv").fit(n_boot=50).summary_frame()
    )


def test_the_term_is_named_after_the_right_hand_side(df, engine):
    want = sma.Correlation(df.metric, df.label, groups=df.conv).fit().params
    for label in (df.label == 1, df.label.map({0: "no", 1: "yes"})):
        pd.testing.assert_series_equal(
            smf.corr("metric ~ label", df.assign(label=label), groups="conv").fit().params, want
        )


def test_two_way(df):
    options = {"groups": ["user", "problem"], "series": "conv"}
    res = smf.corr("metric ~ x", df, **options).fit()
    assert res.pvalues["x"] == approx(smf.ols("metric ~ x", df, **options).fit().pvalues["x"])
    assert (
        res.bse["x"] >= max(smf.corr("metric ~ x", df, groups=way).fit().bse["x"] for way in options["groups"]) - 1e-12
    )


def test_a_perfect_correlation(df):
    res = smf.corr("I(2 * x + 1) ~ x", df, groups="conv").fit()
    assert (res.r, res.pvalues["x"], *res.conf_int().loc["x"]) == approx((1, 0, 1, 1))


@pytest.mark.parametrize(
    "formula, options, cause",
    [
        ("metric ~ label + x", {}, "covar"),
        ("metric ~ model", {}, "two-level"),
        ("metric ~ 1", {}, "one number"),
        ("metric ~ user", {"within": True}, "constant within"),
        ("metric ~ x", {"covar": "x"}, "explained by covar"),
        ("metric ~ x", {"covar": "metric"}, "explained by covar"),
        ("metric ~ x", {"method": "kendall"}, "spearman"),
    ],
)
def test_refused(df, formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        smf.corr(formula, df, groups="conv", **options).fit()
