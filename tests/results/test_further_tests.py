"""The wild bootstrap, the randomization test and per-conversation influence."""

import pickle
from itertools import combinations, product

import brute
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as plain
from pytest import approx
from scipy import stats
from wildboottest.wildboottest import wildboottest

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import LoneConversationWarning
from statsmodels_autocorr.inference.wild import WEIGHTS


@pytest.fixture
def few(df):
    return df[df.conv.between(5, 12)].reset_index(drop=True)


def wild_by_loop(X, y, groups, null, weights, jackknife):
    """The test of the last coefficient, over every choice of weights."""
    y, ids = y - null * X[:, -1], np.unique(groups)
    fitted = X[:, :-1] @ brute.ols(X[:, :-1], y)
    residuals = y - fitted
    for g in ids if jackknife else ():
        residuals[groups == g] = (y - X[:, :-1] @ brute.ols(X[groups != g, :-1], y[groups != g]))[groups == g]

    def statistic(response):
        return abs(brute.ols(X, response)[-1]) / np.sqrt(brute.cr1(X, response, groups)[-1, -1])

    draws = product(weights, repeat=len(ids))
    return np.mean(
        [statistic(fitted + np.array(v)[np.searchsorted(ids, groups)] * residuals) > statistic(y) - 1e-8 for v in draws]
    )


@pytest.mark.parametrize("jackknife", [False, True])
@pytest.mark.parametrize("weights, last", [("rademacher", 12), ("webb", 8)])
def test_wild_against_a_loop(few, weights, last, jackknife):
    few = few[few.conv <= last]
    res = smf.wls("metric ~ label + x", few, groups="conv", weights="weight").fit()
    test = res.wild_test("x = 0.2", weights=weights, jackknife=jackknife)
    assert test.enumerated and test.n_boot == len(WEIGHTS[weights]) ** few.conv.nunique()
    assert test.pvalue == approx(
        wild_by_loop(res.model.wexog, res.model.wendog, few.conv.to_numpy(), 0.2, WEIGHTS[weights], jackknife)
    )
    for limit, inward in zip(test.conf_int(0.2), (1e-6, -1e-6), strict=True):
        inside, outside = (
            res.wild_test(f"x = {limit + s}", weights=weights, jackknife=jackknife).pvalue for s in (inward, -inward)
        )
        assert outside < 0.2 <= inside


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("jackknife, kind", [(False, "11"), (True, "31")])
def test_wild_against_wildboottest(few, jackknife, kind):
    theirs = wildboottest(
        plain.ols("metric ~ x + label", few), 9999, few.conv, "label", bootstrap_type=kind, show=False, parallel=False
    )
    ours = smf.ols("metric ~ x + label", few, groups="conv").fit().wild_test("label", jackknife=jackknife)
    assert ours.statistic == approx(theirs.statistic.iloc[0])
    # wildboottest leaves it to rounding whether the two draws that repeat the sample count.
    assert 256 * (ours.pvalue - theirs["p-value"].iloc[0]) in ((0,) if jackknife else (0, 1, 2))


@pytest.mark.parametrize("weights", WEIGHTS)
def test_random_wild_draws_agree_with_enumeration(df, weights):
    res = smf.ols("metric ~ label", df[df.conv.between(5, 20 if weights == "rademacher" else 10)], groups="conv").fit()
    exact, drawn = (res.wild_test("label = 0.1", n_boot, weights=weights) for n_boot in (10**5, 9999))
    assert exact.enumerated and not drawn.enumerated
    assert drawn.pvalue == approx(exact.pvalue, abs=0.015)


def test_wild_with_absorb_and_in_any_row_order(df):
    test = smf.ols("metric ~ label + x", df, groups="conv", absorb="conv").fit().wild_test("label - x")
    with pytest.warns(LoneConversationWarning):
        dummies = smf.ols("metric ~ label + x + C(conv)", df.sample(frac=1, random_state=0), groups="conv").fit()
    assert dummies.wild_test("label - x").conf_int() == approx(test.conf_int())
    assert "95% interval" in str(test)


def test_wild_is_refused_where_it_has_no_form(df):
    for res in (smf.logit("label ~ x", df, groups="conv"), smf.ols("label ~ x", df, groups=["user", "problem"])):
        with pytest.raises(ValueError, match="wild_test"):
            res.fit().wild_test("x")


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
