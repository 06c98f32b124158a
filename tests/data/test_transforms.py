import numpy as np
import pandas as pd
import pytest
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

nan = np.nan
TWO = pd.DataFrame({"conv": [*"aaaabbb"], "turn": [1, 2, 3, 4, 1, 2, 3], "x": [1, 3, nan, 7, 10, 20, 40]})


@pytest.mark.parametrize(
    "name, options, want",
    [
        ("diff", {}, [nan, 2, nan, nan, nan, 10, 20]),
        ("lag", {"periods": 2}, [nan, nan, 1, 3, nan, nan, 10]),
        ("cumsum", {}, [1, 4, nan, 11, 10, 30, 70]),
        ("rolling_mean", {"window": 2}, [1, 2, nan, 7, 10, 15, 30]),
        ("ewma", {"alpha": 1.0}, [1, 3, nan, 7, 10, 20, 40]),
    ],
)
def test_values(name, options, want):
    shuffled = TWO.sample(frac=1, random_state=1)
    result = getattr(sma, name)(shuffled, "x", groups="conv", time="turn", **options)
    assert result.index.equals(shuffled.index)
    assert list(result.sort_index()) == approx(want, nan_ok=True)


def test_ewma_is_the_recursion_and_lists_give_frames():
    result = sma.ewma(TWO, ["x", "turn"], 0.25, groups="conv")
    assert list(result.x[4:]) == approx([10, 12.5, 19.375]) and list(result.columns) == ["x", "turn"]


@pytest.mark.parametrize(
    "name, options, theirs",
    [
        ("ewma", {"alpha": 0.3}, lambda x: x.ewm(alpha=0.3, adjust=False).mean()),
        ("ewma", {"alpha": 0.05, "adjust": True}, lambda x: x.ewm(alpha=0.05).mean()),
        ("rolling_mean", {"window": 5, "min_periods": 3}, lambda x: x.rolling(5, 3).mean()),
        ("diff", {"periods": 3}, lambda x: x.diff(3)),
        ("diff", {"periods": 10**6}, lambda x: x.diff(10**6)),
        ("cumsum", {}, lambda x: x.cumsum()),
    ],
)
@pytest.mark.parametrize("missing", [0, 0.4, 1])
def test_against_pandas_on_gaps_and_unequal_scales(df, name, options, theirs, missing):
    df["x"] = (df.x * 1e9 ** (df.conv % 3)).mask(np.random.default_rng(0).random(len(df)) < missing)
    ours = getattr(sma, name)(df[::-1], "x", groups="conv", time="turn", **options)[::-1]
    np.testing.assert_allclose(ours, df.groupby("conv").x.transform(theirs).where(df.x.notna()), rtol=1e-9)


@pytest.mark.parametrize("adjust", [False, True])
def test_the_ewma_of_a_constant_is_exact(df, adjust):
    df["level"] = df.conv / 7
    assert sma.ewma(df, "level", adjust=adjust, groups="conv").equals(df.level)


def test_in_formulas(df, engine):
    df.loc[::11, "x"] = nan
    keys = {"groups": "conv", "time": "turn"}
    res = smf.ols("ewma(metric,alpha=0.3) ~ label:lag(x, 2) + diff(cumsum(np.sqrt(seconds)))", df[::-1], **keys).fit()
    by_conv = df.assign(root=np.sqrt(df.seconds)).groupby("conv")
    df = df.assign(y=by_conv.metric.transform(lambda x: x.ewm(alpha=0.3, adjust=False).mean()), a=by_conv.x.shift(2))
    want = smf.ols("y ~ label:a + b", df.assign(b=np.sqrt(df.seconds).where(df.turn > 1)), **keys).fit()
    assert res.summary_frame().to_numpy() == approx(want.summary_frame().to_numpy())
    assert res.model.endog_names == "ewma(metric, alpha=0.3)" and "label:lag(x, 2)" in res.params


def test_predict_is_right_or_refuses(df):
    assert smf.ols("diff(metric) ~ x", df, groups="conv").fit().predict({"x": [0]}).notna().all()
    with pytest.raises(ValueError, match=r"lag\(x\) depends on earlier turns"):
        smf.ols("metric ~ lag(x)", df, groups="conv").fit().predict(df)


def test_a_function_of_the_same_name_is_not_silently_replaced(df):
    with pytest.raises(ValueError, match="Rename yours"):
        smf.ols("diff(metric) ~ x", df, groups="conv", eval_env={"diff": np.diff})


def test_repeated_times_are_refused():
    with pytest.raises(ValueError, match="occurs twice"):
        sma.lag(TWO.assign(turn=1), "x", groups="conv", time="turn")
