"""Marginal effects against finite differences of predictions, marginaleffects and statsmodels."""

import pickle

import marginaleffects
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from pytest import approx
from scipy import special

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import AliasedTermWarning, AutocorrWarning, SeparationWarning, UnavailableError

KEYS = {"groups": "conv", "time": "turn"}
STEP = 1e-6


@pytest.fixture
def df(df):
    return df.assign(
        loud=df.weight > 1.5,
        flag=(df.exposure > 2) * 1,
        tone=np.array(["calm", "curt", "warm"])[df.index % 3],
        tiny=df.seconds**8 / 1e4,
    )


class Brute:
    """Effects from statsmodels' design of changed frames, with gradients by finite differences in the coefficients."""

    def __init__(self, res, right, frame, mean=special.expit, weights=None, offset=0.0):
        self.res, self.frame, self.mean, self.weights, self.offset = res, frame, mean, weights, offset
        self.coder = plain.ols(f"turn ~ {right}", frame).fit()
        # With the identity for coefficients, predictions are the design itself.
        self.coder._results.params = np.eye(len(self.coder.params))

    def level(self, frame=None, **changes):
        rows = self.coder.predict((self.frame if frame is None else frame).assign(**changes))
        rows = rows.set_axis(self.coder.model.exog_names, axis=1)[self.res.params.index].to_numpy()
        return lambda params: self.mean(rows @ params + self.offset)

    def difference(self, name, low, high, units=1, frame=None):
        below, above = self.level(frame, **{name: low}), self.level(frame, **{name: high})
        return lambda params: (above(params) - below(params)) / np.asarray(units)

    def slope(self, name, frame=None, step=STEP):
        x = (self.frame if frame is None else frame)[name]
        return self.difference(name, x - step, x + step, 2 * step, frame)

    def check(self, margins, row, by_row, where=slice(None), rel=2e-5):
        weights = None if self.weights is None else np.asarray(self.weights)[where]

        def effect(params):
            return np.average(by_row(params)[where], weights=weights)

        params, steps = self.res.params.to_numpy(), np.diag(np.minimum(self.res.bse * 1e-3, 1e-4))
        gradient = np.array([(effect(params + h) - effect(params - h)) / (2 * h.sum()) for h in steps])
        got, want = margins.summary_frame().loc[row], self.res.t_test(gradient)
        assert got.iloc[0] == approx(effect(params), rel=rel, abs=1e-9)
        assert got["Std. Err."] == approx(np.sqrt(gradient @ self.res.cov_params() @ gradient), rel=20 * rel)
        assert got.iloc[5] - got.iloc[4] == approx(np.ptp(want.conf_int()), rel=20 * rel)


def own(right, df):
    return smf.logit(f"label ~ {right}", df, **KEYS).fit()


def wrapped(right, df):
    return sma.wrap(plain.logit(f"label ~ {right}", df).fit(disp=0), **KEYS)


@pytest.mark.parametrize(
    "build, right",
    [
        (own, "x * metric * flag + I(x**2) + I(x**3)"),
        (own, "np.exp(x / 3) + center(x):tone + np.arctan(x * metric)"),
        (wrapped, "standardize(x) * loud + I(x**2)"),
        (own, "0 + tone + tone:x"),
        (wrapped, "bs(x, df=5, lower_bound=-9, upper_bound=9) + metric"),
        (own, "cr(x, df=4, constraints='center') * flag"),
    ],
)
def test_a_numbers_effect_is_its_whole_derivative(df, build, right, engine):
    res = build(right, df)
    margins = res.get_margeff()
    brute = Brute(res, right, df)
    brute.check(margins, "x", brute.slope("x"))
    by_predict = (res.predict(df.assign(x=df.x + STEP)) - res.predict(df.assign(x=df.x - STEP))) / (2 * STEP)
    assert margins.params["x"] == approx(by_predict.mean(), rel=1e-5)


def test_a_spline_is_differenced_within_its_outermost_knots(df, engine):
    res = own("bs(x, df=5)", df)
    low, high = (df.x - STEP).clip(lower=df.x.min()), (df.x + STEP).clip(upper=df.x.max())
    brute = Brute(res, "bs(x, df=5)", df)
    brute.check(res.get_margeff(), "x", brute.difference("x", low, high, high - low))


@pytest.mark.parametrize("term", ["np.log(tiny)", "np.sqrt(tiny)", "np.log(tiny):x"])
def test_logarithms_and_roots_near_zero(df, term):
    assert df.tiny.min() < 1e-9 * df.tiny.std()
    res = own(term, df)
    brute = Brute(res, term, df)
    slope = brute.slope("tiny", step=df.tiny * 1e-5)
    assert res.get_margeff("all", variables="tiny").margeff[:, 0] == approx(slope(res.params), rel=1e-4)
    brute.check(res.get_margeff(method="dyex"), "tiny", lambda b: slope(b) * df.tiny.to_numpy())


@pytest.mark.parametrize("shift, unit", [(1.7e9, 1.0), (1.7e9, 1e5), (0, 1e-9), (0, 1e9), (2000, 1e-2)])
def test_effects_follow_a_variables_units(df, shift, unit):
    want = own("center(x) * flag + I(center(x)**2)", df).get_margeff(variables="x")
    got = own("center(x) * flag + I(center(x)**2)", df.assign(x=shift + unit * df.x)).get_margeff(variables="x")
    assert np.r_[got.margeff, got.margeff_se] * unit == approx(np.r_[want.margeff, want.margeff_se], rel=1e-4)


def test_a_logarithm_of_a_shifted_heavy_tail(df):
    df["tokens"] = np.floor(df.seconds**12)
    assert df.tokens.min() == 0 and df.tokens.std() > 1e5
    res = own("np.log1p(tokens)", df)
    mean = res.predict()
    want = mean * (1 - mean) * res.params.iloc[1] / (1 + df.tokens)
    assert res.get_margeff("all").margeff[:, 0] == approx(want.to_numpy(), rel=1e-4)


@pytest.mark.parametrize("power", [1.1, 1.5, 2])
def test_a_power_is_flat_at_zero(df, power):
    res = smf.ols(f"metric ~ I(count**{power})", df, **KEYS).fit()
    want = res.params.iloc[1] * power * df["count"] ** (power - 1)
    assert res.get_margeff().margeff[0] == approx(want.mean(), rel=1e-2 if power < 1.5 else 1e-4)


def test_a_root_has_no_derivative_at_zero(df):
    with pytest.raises(ValueError, match="no derivative where count is 0"):
        own("np.sqrt(count)", df).get_margeff()


@pytest.mark.parametrize(
    "build, term, rest, reference",
    [
        (own, "tone", "+ x - 1", "calm"),
        (own, "C(tone, Treatment('warm'))", "* x", "warm"),
        (wrapped, "C(tone, Treatment('warm'))", "+ x", "warm"),
        (own, "C(tone, Treatment('warm'))", "+ x - 1", "warm"),
        (own, "C(tone, Sum)", "+ x", "calm"),
        (wrapped, "C(tone, Helmert)", "* x", "calm"),
        (own, "C(tone, Poly)", "* x", "calm"),
    ],
)
def test_a_factors_effect_is_a_change_from_its_reference(df, build, term, reference, rest, engine):
    res = build(f"{term} {rest}", df)
    margins, brute = res.get_margeff(variables="tone"), Brute(res, f"{term} {rest}", df)
    others = [level for level in ("calm", "curt", "warm") if level != reference]
    assert [name.split("[")[-1] for name in margins.params.index] == [f"T.{level}]" for level in others]
    for name, level in zip(margins.params.index, others, strict=True):
        brute.check(margins, name, brute.difference("tone", reference, level))


@pytest.mark.parametrize("right", ["loud + x", "loud * x", "C(exposure) + x:C(exposure)"])
def test_booleans_and_numbers_in_c_are_factors(df, right, engine):
    name = right.split()[0].removeprefix("C(").removesuffix(")")
    low, high = sorted(df[name].unique().tolist())[:2]
    res = own(right, df)
    brute = Brute(res, right, df)
    brute.check(res.get_margeff(), f"{right.split()[0]}[T.{high}]", brute.difference(name, low, high))


def test_a_categoricals_order_gives_the_reference(df, engine):
    df["tone"] = pd.Categorical(df.tone, ["unused", "warm", "calm", "curt"])
    res = own("tone * x", df)
    want = res.predict(df.assign(tone="curt")) - res.predict(df.assign(tone="warm"))
    assert res.get_margeff().params["tone[T.curt]"] == approx(want.mean())


def test_a_lag_is_a_variable_of_its_own(df, engine):
    got = own("lag(x) * x + I(lag(x)**2)", df).get_margeff().summary_frame()
    want = own("before * x + I(before**2)", df.assign(before=df.groupby("conv").x.shift())).get_margeff()
    assert got.loc[["lag(x)", "x"]].to_numpy() == approx(want.summary_frame().loc[["before", "x"]].to_numpy())


def test_a_variable_that_jumps_is_left_out_with_a_warning(df):
    res = own("x + I(x > 0) + metric", df)
    with pytest.warns(AutocorrWarning, match="x is left out"):
        assert res.get_margeff().params.index.tolist() == ["metric"]
    with pytest.raises(ValueError, match="jumps"):
        res.get_margeff(variables="x")


@pytest.mark.parametrize("at", ["overall", "mean", "median", "zero"])
@pytest.mark.parametrize("method", ["dydx", "eyex", "dyex", "eydx"])
def test_every_point_and_method(df, at, method):
    right = "x * seconds + I(x**2)"
    res = own(right, df)
    frame = {"overall": df, "zero": df[["x", "seconds"]][:1] * 0}.get(at)
    frame = df[["x", "seconds"]].agg([at]) if frame is None else frame
    brute = Brute(res, right, df, special.log_expit if method.startswith("ey") else special.expit)
    slope, factor = brute.slope("x", frame), frame.x.to_numpy() if method.endswith("ex") else 1
    margins = res.get_margeff(at, method)
    if at == "zero" and method.endswith("ex"):
        assert margins.margeff.tolist() == [0, 0]
    else:
        brute.check(margins, "x", lambda b: slope(b) * factor)


def test_at_the_mean_a_factor_is_at_its_shares(df):
    res = own("tone * x", df)
    shares, x, b = df.tone.value_counts(normalize=True), df.x.mean(), res.params
    slope = b["x"] + sum(shares[level] * b[f"tone[T.{level}]:x"] for level in ("curt", "warm"))
    level = b["Intercept"] + sum(shares[level] * b[f"tone[T.{level}]"] for level in ("curt", "warm"))
    mean = special.expit(level + slope * x)
    assert res.get_margeff("mean").params["x"] == approx(mean * (1 - mean) * slope)


@pytest.mark.parametrize("right", ["x + tone + seconds", "x * tone * np.log(seconds)"])
def test_atexog_holds_variables(df, right, engine):
    default, held = own(right, df), {"tone": "warm", "seconds": 20.0}
    res = default.get_robustcov_results("CR2")
    brute, margins = Brute(res, right, df), res.get_margeff(atexog=held)
    # The event is rare at these values, so the default's interval reaches further from 0.
    guarded = default.get_margeff(atexog=held)
    assert list(guarded.bse) == approx(list(margins.bse))
    x = list(margins.params.index).index("x")
    assert np.ptp(guarded.conf_int()[x]) > 1.05 * np.ptp(margins.conf_int()[x])
    brute.check(margins, "x", brute.slope("x", df.assign(**held)))
    brute.check(margins, "seconds", brute.slope("seconds", df.assign(**held)))
    brute.check(margins, "tone[T.curt]", brute.difference("tone", "calm", "curt", frame=df.assign(**held)))


def test_dummies_and_counts_change_through_their_interactions(df):
    right = "flag * x + count + I(count**2)"
    res = own(right, df)
    brute, margins = Brute(res, right, df), res.get_margeff(dummy=True, count=True)
    brute.check(margins, "flag", brute.difference("flag", 0, 1))
    brute.check(margins, "count", brute.difference("count", df["count"] - 1, df["count"] + 1, 2))
    brute.check(margins, "x", brute.slope("x"))


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_by_averages_within_cells(df, at):
    df["x"] = df.x.mask(df.index % 7 == 0)
    df = df.sample(frac=1, random_state=0)
    res, used = own("x * metric", df), df.dropna()
    brute, margins = Brute(res, "x * metric", used), res.get_margeff(at, by=["tone", df.loud])
    assert margins.summary_frame().index.names == ["variable", "tone", "loud"] and len(margins.params) == 12
    cell = ((used.tone == "curt") & used.loud).to_numpy()
    if at == "mean":
        brute.check(margins, ("x", "curt", True), brute.slope("x", used[cell][["x", "metric"]].agg(["mean"])))
    else:
        brute.check(margins, ("x", "curt", True), brute.slope("x"), cell)


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_weights_and_offsets(df, at):
    options = {"family": "poisson", "exposure": "exposure", "weights": "weight"}
    res = smf.glm("count ~ x * metric", df, **KEYS, **options).fit()
    offset, weights, frame = np.log(df.exposure.to_numpy()), df.weight, df
    if at == "mean":
        frame = pd.DataFrame({name: [np.average(df[name], weights=weights)] for name in ("x", "metric")})
        offset, weights = np.average(offset, weights=weights), None
    brute = Brute(res, "x * metric", df, np.exp, weights, offset)
    brute.check(res.get_margeff(at), "x", brute.slope("x", frame))


@pytest.mark.parametrize(
    "family, response",
    [
        (sm.families.Gamma(sm.families.links.Log()), "seconds"),
        (sm.families.Poisson(sm.families.links.Sqrt()), "exposure"),
        (sm.families.Binomial(sm.families.links.CLogLog()), "label"),
        (sm.families.Binomial(sm.families.links.Probit()), "label"),
    ],
)
def test_other_links(df, family, response):
    res = smf.glm(f"{response} ~ x * flag", df, family=family, **KEYS).fit()
    brute = Brute(res, "x * flag", df, family.link.inverse)
    brute.check(res.get_margeff(), "x", brute.slope("x"))


def test_least_squares(df):
    res = smf.wls("metric ~ x * tone + I(x**2)", df, weights="weight", **KEYS).fit()
    brute, margins = Brute(res, "x * tone + I(x**2)", df, np.asarray, df.weight), res.get_margeff()
    brute.check(margins, "x", brute.slope("x"))
    brute.check(margins, "tone[T.warm]", brute.difference("tone", "calm", "warm"))


@pytest.mark.parametrize("cov_type", ["guarded", "CR1", "CR3", "bootstrap", "nonrobust"])
def test_an_additive_linear_models_effects_are_its_coefficients(df, cov_type):
    res = smf.ols("seconds ~ tone + x", df, **KEYS).fit(cov_type, n_boot=199)
    want = res.summary_frame()[["coef", "se", "t", "p", "ci_low", "ci_high"]][1:]
    assert res.get_margeff().summary_frame().to_numpy() == approx(want.to_numpy())


def test_absorbed_effects_act_as_dummies_do(df):
    df = df[df.groupby("conv").turn.transform("size") > 1]
    got = smf.ols("metric ~ x * tone", df, absorb="conv", **KEYS).fit()
    with pytest.warns(AutocorrWarning, match="No robust error"):
        want = smf.ols("metric ~ x * tone + C(conv)", df, **KEYS).fit()
    pd.testing.assert_frame_equal(
        got.get_margeff().summary_frame(), want.get_margeff(variables=["tone", "x"]).summary_frame(), check_like=True
    )
    with pytest.raises(UnavailableError, match="absorb"):
        got.get_margeff(method="eydx")


def test_an_absorbed_variable_has_no_effect_but_its_interaction_counts(df):
    with pytest.warns(AliasedTermWarning):
        res = smf.ols("metric ~ x * model", df, absorb="conv", **KEYS).fit()
    with pytest.warns(AliasedTermWarning):
        effects = res.get_margeff().params
    slopes = res.params["x"] + sum((df.model == level) * res.params[f"x:model[T.{level}]"] for level in "bc")
    assert effects["x"] == approx(slopes.mean()) and effects.drop("x").isna().all()


def test_an_aliased_variable_has_no_effect(df):
    with pytest.warns(AliasedTermWarning):
        res = own("x + twice + metric", df.assign(twice=2 * df.x))
    with pytest.warns(AliasedTermWarning):
        effects = res.get_margeff().summary_frame()
    assert effects.loc[["x", "twice"]].isna().all(axis=None)
    assert list(effects.loc["metric"]) == approx(
        list(own("x + metric", df).get_margeff().summary_frame().loc["metric"])
    )


def test_a_redundant_term_changes_nothing(df):
    with pytest.warns(AliasedTermWarning):
        res = own("x + I(2 * x) + metric", df)
    pd.testing.assert_frame_equal(
        res.get_margeff().summary_frame(), own("x + metric", df).get_margeff().summary_frame()
    )


@pytest.mark.parametrize("level, right", [("calm", "tone * x"), ("warm", "tone + x")])
def test_after_separation_the_effects_are_those_of_the_other_rows(df, level, right, engine):
    df.loc[df.tone == level, "label"] = 0
    with pytest.warns(SeparationWarning):
        res = own(right, df)
    want = own(right, df[df.tone != level]).get_margeff(by="loud")
    pd.testing.assert_frame_equal(res.get_margeff(by="loud").summary_frame(), want.summary_frame(), rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"at": "mean"}, {"at": "median", "method": "eyex"}, {"dummy": True}])
def test_arrays_keep_statsmodels_values(df, options):
    exog = df[["x", "flag", "seconds"]].assign(const=1)
    want = sm.Probit(df.label, exog).fit(disp=0)
    got = sma.Probit(df.label, exog, groups=df.conv).fit("nonrobust")
    for res in (got, sma.wrap(want, df.conv, cov_type="nonrobust")):
        margins = res.get_margeff(**options)
        pd.testing.assert_frame_equal(margins.summary_frame(), want.get_margeff(**options).summary_frame(), rtol=1e-4)
        assert margins.margeff_cov == approx(want.get_margeff(**options).margeff_cov, rel=1e-4)


@pytest.mark.parametrize("by", [False, "loud"])
def test_against_marginaleffects(df, by):
    res = own("x * tone + I(x**2) + np.log(seconds) + loud", df)
    theirs = marginaleffects.avg_slopes(res, variables=["x", "seconds", "tone"], by=by or True)
    ours = res.get_margeff(variables=["x", "seconds", "tone"], by=by or None)
    order = np.argsort(theirs["estimate"].to_numpy())
    assert np.sort(ours.margeff) == approx(theirs["estimate"].to_numpy()[order], rel=1e-3)
    assert ours.margeff_se[np.argsort(ours.margeff)] == approx(theirs["std_error"].to_numpy()[order], rel=2e-3)


@pytest.mark.parametrize("build", [own, wrapped])
def test_pickles(df, build, engine):
    res = build("center(x) * tone + np.log(seconds)", df)
    margins = res.get_margeff(by="tone")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(margins)).summary_frame(), margins.summary_frame())
    again = pickle.loads(pickle.dumps(res)).get_margeff(by="tone")
    pd.testing.assert_frame_equal(again.summary_frame(), margins.summary_frame())


def test_tables_and_summaries(df):
    logit, linear = own("x * tone", df), smf.ols("label ~ x * tone", df, **KEYS).fit()
    margins = [logit.get_margeff(), linear.get_margeff(), logit.get_margeff(variables="x", by="loud")]
    table = str(sma.regression_table(margins))
    for each in margins:
        assert all(f"({se:.3f})" in table for se in each.margeff_se)
        assert all(name in str(each.summary()) for name in each.params.index)
    assert "dy/dx" in table and "Intercept" not in table


def test_the_covariance_is_that_of_the_gradients(df):
    res = smf.ols("metric ~ x * flag", df, **KEYS).fit()
    gradients = np.array([[0, 1, 0, df.flag.mean()], [0, 0, 1, df.x.mean()]])
    assert res.get_margeff().margeff_cov == approx(gradients @ res.cov_params().to_numpy() @ gradients.T)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"variables": "metrik"}, "metric"),
        ({"variables": []}, "variable"),
        ({"atexog": {"tone": "rude"}}, "not one of"),
        ({"atexog": {"z": 1}}, "lacks"),
        ({"atexog": {99: 1}}, "lacks"),
        ({"atexog": {"x": "high"}}, "one number"),
        ({"atexog": {"x": [1, 2]}}, "one number"),
        ({"atexog": np.ones((1, 8))}, "dict"),
        ({"at": "all", "by": "tone"}, "by="),
        ({"at": "zero"}, "no value"),
        ({"by": "nothing"}, "nothing"),
        ({"dummy": True, "method": "eyex"}, "dummy"),
    ],
)
def test_bad_options_name_their_cause(df, options, cause):
    with pytest.raises((ValueError, KeyError), match=cause):
        own("x * tone + metric + np.log(seconds)", df).get_margeff(**options)


def test_after_remove_data(df):
    res = own("x", df)
    margins = res.get_margeff()
    want = margins.summary_frame()
    res.remove_data()
    pd.testing.assert_frame_equal(margins.summary_frame(), want)
    with pytest.raises(UnavailableError, match="get_margeff"):
        res.get_margeff()
