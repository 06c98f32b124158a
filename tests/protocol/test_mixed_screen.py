"""``screen(method="mixed")`` gives each pair the numbers of ``mixedlm``."""

import numpy as np
import pytest
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

KEYS = {"groups": "conv", "time": "turn"}


def whitened_correlation(df, res):
    """The partial correlation of the response and the last column, from the inverse of their weighted products."""
    lags, same = abs(np.subtract.outer(df.turn.values, df.turn.values)), np.equal.outer(*[df.conv.values] * 2)
    columns = np.column_stack([res.model.exog, res.model.endog])
    covariance = same * (res.icc + (1 - res.icc) * res.rho**lags)
    inverse = np.linalg.inv(columns.T @ np.linalg.solve(covariance, columns))
    return -inverse[-1, -2] / np.sqrt(inverse[-1, -1] * inverse[-2, -2])


@pytest.mark.parametrize("covar", [[], ["model", "turn"]])
def test_pairs_equal_single_fits(df, covar):
    df = df.assign(total=df.groupby("conv").seconds.cumsum(), x=df.x.mask(df.turn % 4 == 0), arm=df.conv % 2)
    df = df.sample(frac=1, random_state=0)
    found = sma.screen(df, ["x", "total", "wins"], ["label", "arm"], method="mixed", covar=covar or None, **KEYS)
    for pair in found.table.itertuples():
        res = smf.mixedlm(f"{pair.metric} ~ {' + '.join([*covar, pair.label])}", df, **KEYS).fit()
        single = res.summary_frame().loc[pair.label]
        assert pair.r == approx(whitened_correlation(df.dropna(subset=pair.metric), res), rel=1e-5)
        assert (pair.p_robust, pair.p_naive) == approx((single.p, single.p_naive), rel=1e-4)
        assert pair.n_eff_cluster == approx(single.n_eff_cluster, rel=1e-4)
        assert (pair.ci_low > 0 or pair.ci_high < 0) == (pair.p_robust < 0.05)


def test_degenerate_pairs(df):
    df = df.assign(twice=2 * df.label, first=df.metric.where(df.turn == 1))
    table = sma.screen(df, ["twice", "first"], "label", method="mixed", **KEYS).table.set_index("metric")
    plain = smf.corr("first ~ label", df, **KEYS).fit()
    assert list(table.r[["twice", "first"]]) == approx([1, plain.r])
    assert table.p_robust["first"] == approx(plain.pvalues.item())
