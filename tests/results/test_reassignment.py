"""The randomization test."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as plain
from pytest import approx
from scipy import stats

import statsmodels_autocorr.formula.api as smf


@pytest.fixture
def few(df):
    return df[df.conv.between(5, 12)].reset_index(drop=True)


@pytest.mark.parametrize("stratified", [False, True])
def test_randomization_against_a_loop(few, stratified):
    few = few.assign(arm=few.conv.isin([5, 6, 9]) * 1, block=few.conv > 8)
    res = smf.wls("seconds ~ arm + x", few, groups="conv", weights="weight").fit()
    arms = [arm for arm in combinations(range(5, 13), 3) if not stratified or sum(c > 8 for c in arm) == 1]
    slopes = [
        plain.wls("seconds ~ arm + x", few.assign(arm=few.conv.isin(arm) * 1), weights=few.weight).fit().params.arm
        for arm in arms
    ]
    test = res.randomization_test("arm", strata="block" if stratified else None)
    assert (test.n_perm, test.statistic) == approx((len(arms), res.params["arm"]))
    assert test.pvalue == approx(np.mean(np.abs(slopes) >= abs(res.params["arm"]) - 1e-12))


def test_random_assignments_agree_with_enumeration(df):
    res = smf.logit("label ~ arm", df.assign(arm=df.conv % 7 == 0), groups="conv").fit()
    exact, drawn = (res.randomization_test("arm", n_perm) for n_perm in (30_000, 9999))
    assert exact.n_perm == 27_405 and not drawn.enumerated
    assert drawn.pvalue == approx(exact.pvalue, abs=0.015)


def test_a_dummy_is_exchanged_with_its_reference_only(few):
    three = smf.ols("metric ~ model", few, groups="conv").fit().randomization_test("model[T.b]")
    two = smf.ols("metric ~ model", few[few.model != "c"], groups="conv").fit().randomization_test("model")
    assert (three.n_perm, three.pvalue) == approx((two.n_perm, two.pvalue))


@pytest.mark.parametrize(
    "formula, term, strata, cause",
    [
        ("metric ~ label", "label", None, "constant within"),
        ("metric ~ user * x", "user", None, "user:x"),
        ("metric ~ user", "usr", None, "'user'"),
        ("metric ~ user", "user", "turn", "whole conversation"),
        ("metric ~ user", "user", "conv", "every stratum"),
    ],
)
def test_randomization_refusals(df, formula, term, strata, cause):
    with pytest.raises(ValueError, match=cause):
        smf.ols(formula, df, groups="conv").fit().randomization_test(term, strata=strata)


def test_strata_follow_the_rows_that_were_used(df):
    df = df.assign(arm=df.conv % 2, metric=df.metric.mask(df.index % 5 == 0)).sample(frac=1, random_state=0)
    res = smf.ols("metric ~ arm", df, groups="conv", subset=df.x < 2).fit()
    want = smf.ols("metric ~ arm", df[df.x < 2].dropna(), groups="conv").fit().randomization_test("arm", strata="user")
    assert res.randomization_test("arm", strata="user").pvalue == want.pvalue
    assert pickle.loads(pickle.dumps(res)).randomization_test("arm", strata=df.user).pvalue == want.pvalue


@pytest.mark.parametrize("strata", [None, "block"])
def test_large_strata_give_the_hypergeometric_p(strata):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"conv": range(2600), "y": rng.random(2600) < 0.3, "arm": np.arange(2600) % 2})
    data["block"] = np.maximum(data.conv - 2498, 0) // 2
    # In the small blocks both conversations have the same outcome, so only the large one matters.
    data["y"] = data.y.where((data.block == 0) | (strata is None), False)
    used = data if strata is None else data[data.block == 0]
    test = smf.ols("y ~ arm", data, groups="conv").fit().randomization_test("arm", strata=strata)
    assert test.pvalue == approx(stats.fisher_exact(pd.crosstab(used.arm, used.y)).pvalue, abs=0.015)
