"""REML reaches the maximum of the likelihood as dense matrices give it, in every hard case."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import LoneConversationWarning

KEYS = {"groups": "conv", "time": "turn"}


def dense_likelihood(df):
    """The restricted log-likelihood of metric ~ label, as a function of ρ and the level's relative variance."""
    values = np.column_stack([np.ones(len(df)), df.label, df.metric])
    lags, same_series = abs(np.subtract.outer(df.turn.values, df.turn.values)), np.equal.outer(*[df.conv.values] * 2)

    def likelihood(rho, level_ratio):
        matrix = same_series * ((rho ** np.arange(lags.max() + 1))[lags] + level_ratio)
        products = values.T @ np.linalg.solve(matrix, values)
        information, df_resid = np.linalg.slogdet(products[:2, :2])[1], len(df) - 2
        scale = np.exp(np.linalg.slogdet(products)[1] - information) / df_resid
        return -(np.linalg.slogdet(matrix)[1] + information + df_resid * (1 + np.log(2 * np.pi * scale))) / 2

    return likelihood


def draw(n_groups=15, turns=8, **options):
    return sma.datasets.conversations(n_groups, turns, rng=3, **options)


def cumulative():
    df = draw()
    return df.assign(metric=(10 + df.metric).groupby(df.conv).cumsum())


def with_gaps(df, share=0.4):
    return df.assign(metric=df.metric.mask(np.random.default_rng(0).random(len(df)) < share))


def opposed_slopes():
    """Within series the slope is 1, and between them -9, so the likelihood has two peaks in the level's variance."""
    df, rng = draw(12, 3, metric_rho=0), np.random.default_rng(1)
    between, within = rng.normal(size=12)[df.conv - 1], 0.1 * rng.normal(size=36)
    return df.assign(label=between + within, metric=within - 9 * between + 0.1 * df.metric)


CASES = {
    "cumulative": cumulative,
    "cumulative with gaps": lambda: with_gaps(cumulative()),
    "random walk": lambda: draw(metric_rho=1, levels=0.9),
    "no level": lambda: draw(metric_rho=0, levels=0),
    "large level": lambda: draw(levels=0.9999),
    "negative": lambda: draw(metric_rho=-0.95, levels=0.3),
    "negative with gaps": lambda: with_gaps(draw(metric_rho=-0.6, levels=0.3)),
    "every second turn": lambda: draw().pipe(lambda df: df.assign(metric=df.metric.mask(df.turn % 2 == 0))),
    "two turns": lambda: draw(30, 2),
    "two turns, negative": lambda: draw(30, 2, metric_rho=-0.6),
    "mostly one turn": lambda: draw(20, [1] * 17 + [2, 3, 4]),
    "many of one length": lambda: with_gaps(draw(70, 3, levels=0.4), 0.1),
    "two conversations": lambda: draw(2, 30),
    "opposed slopes": opposed_slopes,
}


@pytest.mark.parametrize("case", CASES)
def test_reaches_the_maximum(case):
    df = CASES[case]()
    res, likelihood = smf.mixedlm("metric ~ label", df, **KEYS).fit("nonrobust"), dense_likelihood(df.dropna())
    assert res.converged
    assert res.llf == approx(likelihood(res.rho, res.icc / (1 - res.icc)), abs=1e-6)

    def loss(point):
        return -likelihood(np.tanh(point[0]), np.expm1(point[1]))

    for start in ([0, 0.1], [-1, 8], [2, 1]):
        assert res.llf >= -optimize.minimize(loss, start, bounds=[(-5, 6), (0, 16)], tol=1e-6).fun - 1e-6


def test_levels_that_dwarf_the_errors_leave_the_within_fit():
    df = draw(40, 10, effect=0.5)
    fits = [
        smf.mixedlm("metric ~ label + I(conv % 2)", df.assign(metric=df.metric + size * np.sin(df.conv)), **KEYS).fit()
        for size in (1e3, 1e7)
    ]
    assert fits[1].params["label"] == approx(fits[0].params["label"], rel=1e-3)
    assert (fits[1].rho, fits[1].scale, fits[1].bse["label"]) == approx(
        (fits[0].rho, fits[0].scale, fits[0].bse["label"]), rel=1e-3
    )
    assert fits[1].cov_re.iloc[0, 0] == approx(1e8 * fits[0].cov_re.iloc[0, 0], rel=1e-2)


def test_units_and_origins_change_nothing():
    df = draw(40, 10, levels=0.3)
    plain = smf.mixedlm("metric ~ label", df, **KEYS).fit()
    moved = smf.mixedlm(
        "metric ~ label", df.assign(metric=1e-9 * (df.metric + 1e6), label=df.label + 1e9), **KEYS
    ).fit()
    assert (moved.rho, moved.icc, moved.pvalues["label"]) == approx(
        (plain.rho, plain.icc, plain.pvalues["label"]), 1e-5
    )


def test_single_turns_give_least_squares():
    df = draw(50, 1)
    res = smf.mixedlm("metric ~ label", df, **KEYS).fit()
    pd.testing.assert_frame_equal(res.summary_frame(), smf.ols("metric ~ label", df, **KEYS).fit().summary_frame())
    assert np.isnan([res.rho, res.icc, *res.compare_pooled().p]).all()
    assert "one turn" in str(res.summary())


@pytest.mark.parametrize("rho", [0.6, -0.6])
def test_two_turns_give_their_correlation_to_one_parameter(rho):
    res = smf.mixedlm("metric ~ label", draw(2000, 2, metric_rho=rho), **KEYS).fit()
    assert (res.rho, res.icc) == approx((min(rho, 0), max(rho, 0)), abs=0.04)
    assert "cannot be told apart" in " ".join(res.summary().notes)


def test_dummies_leave_the_level_no_variance():
    with pytest.warns(LoneConversationWarning):
        res = smf.mixedlm("metric ~ label + C(conv)", draw(10, 100, levels=0.5), **KEYS).fit()
    assert (res.rho, res.icc) == approx((0.7, 0), abs=0.05)
