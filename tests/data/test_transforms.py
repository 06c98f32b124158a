import numpy as np
import pandas as pd
import pytest
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import AutocorrWarning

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


def by_merge(data, column, shift):
    """The value at ``turn − shift``, by a join."""
    earlier = data[["conv", "turn", column]].assign(turn=data.turn + shift)
    return data[["conv", "turn"]].merge(earlier, how="left")[column].to_numpy()


@pytest.fixture
def holed(df):
    return df.sample(frac=0.7, random_state=0)


@pytest.mark.parametrize("periods", [-2, -1, 0, 1, 3])
def test_leads_and_steps(holed, periods):
    keys = {"groups": "conv", "time": "turn"}
    want = by_merge(holed, "x", periods)
    np.testing.assert_array_equal(sma.lag(holed, "x", periods, step=1, **keys), want)
    np.testing.assert_array_equal(sma.diff(holed, "x", periods, step=1, **keys), holed.x - want)
    np.testing.assert_array_equal(sma.lag(holed, "x", periods, step=2, **keys), by_merge(holed, "x", 2 * periods))
    by_rows = holed.sort_values("turn").groupby("conv").x.shift(periods)[holed.index]
    np.testing.assert_array_equal(sma.lag(holed, "x", periods, step="rows", **keys), by_rows)


@pytest.mark.parametrize(
    "clock, step",
    [
        (lambda turn: turn * 0.1, 0.1),
        (lambda turn: (turn + 100).astype("uint8"), 1),
        (lambda turn: turn + 2**60, 1),
        (lambda turn: pd.Timestamp("2026", tz="UTC") + pd.to_timedelta(turn, "h"), pd.Timedelta("1h")),
        (lambda turn: pd.to_datetime(turn, unit="D").dt.date, pd.Timedelta("1D")),
    ],
)
def test_a_step_in_any_unit(holed, clock, step):
    got = sma.lag(holed, "x", step=step, groups="conv", time=clock(holed.turn))
    np.testing.assert_array_equal(got, by_merge(holed, "x", 1))


@pytest.mark.parametrize("options", [{"step": 0}, {"step": "1h"}, {"step": True}, {"step": 1, "time": None}])
def test_a_step_must_suit_the_time(options):
    with pytest.raises(ValueError, match="step"):
        sma.lag(TWO, "x", **{"groups": "conv", "time": "turn"} | options)


def test_counting_rows_across_holes_warns(df, holed):
    keys = {"groups": "conv", "time": "turn"}
    with pytest.warns(AutocorrWarning, match="step=1"):
        sma.diff(holed, "x", **keys)
    with pytest.warns(AutocorrWarning, match=r"lag\(x\).*step=5"):
        smf.ols("metric ~ center(lag(x))", holed.assign(turn=5.0 * holed.turn), **keys)
    with pytest.warns(AutocorrWarning, match="subset.*step="):
        smf.ols("metric ~ lag(x)", df, subset=df.turn % 2 == 1, groups="conv")
    with pytest.warns(AutocorrWarning, match="weight of 0"):
        smf.wls("metric ~ diff(x)", df, weights=df.turn % 2, **keys)


def test_counting_rows_is_quiet_where_nothing_is_skipped(df, holed):
    seconds = np.random.default_rng(0).integers(1, 90, len(df)).cumsum()
    for time in (2 * df.turn, seconds):
        assert sma.lag(df, "x", groups="conv", time=time).equals(df.groupby("conv").x.shift())
    assert smf.ols("metric ~ lag(x)", df, subset=df.turn > 3, groups="conv", time="turn").nobs == (df.turn > 4).sum()
    assert smf.ols("metric ~ lag(x, step='rows')", holed, groups="conv").nobs == len(holed) - holed.conv.nunique()


@pytest.mark.parametrize(
    "values",
    [
        lambda d: d.model.where(d.x < 1),
        lambda d: d.model.astype(pd.CategoricalDtype([*"cba"], ordered=True)),
        lambda d: pd.to_datetime(d.turn, unit="D"),
        lambda d: (d.turn + 2**60).astype("Int64"),
    ],
)
def test_a_lag_keeps_the_type_of_what_is_no_number(df, values):
    df["z"] = values(df)
    pd.testing.assert_series_equal(
        sma.lag(df[::-1], "z", groups="conv", time="turn")[::-1], df.groupby("conv").z.shift()
    )


@pytest.mark.parametrize("name", ["span", "halflife", "com"])
def test_ewma_takes_pandas_spellings(df, name):
    want = df.groupby("conv").x.transform(lambda x: x.ewm(**{name: 4}, adjust=False).mean())
    np.testing.assert_allclose(sma.ewma(df, "x", groups="conv", **{name: 4}), want)
    assert smf.ols(f"ewma(x, {name}=4) ~ 1", df, groups="conv").endog == approx(want.to_numpy())
    with pytest.raises(ValueError, match=f"alpha and {name}"):
        sma.ewma(df, "x", 0.5, groups="conv", **{name: 4})


@pytest.mark.parametrize(
    "groups, series, sequence",
    [
        (["user", "problem"], "judge", ["user", "problem", "judge"]),
        (["user", "problem"], ["conv", "judge"], ["conv", "judge"]),
        (["conv", "turn"], "judge", ["conv", "judge"]),
        (["conv", "turn"], ["conv", "judge"], ["conv", "judge"]),
        (["label", "conv"], ["conv", "judge"], ["conv", "judge"]),
    ],
)
def test_series_under_two_way_clustering(df, groups, series, sequence):
    df = df.assign(user=df.conv % 10, problem=df.conv % 7)
    long = pd.concat([df.assign(judge="A"), df.assign(judge="B", x=df.metric)], ignore_index=True)
    assert sma.lag(long, "x", groups=groups, series=series, time="turn").equals(long.groupby(sequence).x.shift())


def test_the_lag_of_long_negative_ids_is_exact():
    ids = [-(2**60) - k for k in range(3)]
    assert sma.lag({"conv": [1, 1, 1], "id": ids}, "id", groups="conv")[1:].tolist() == ids[:2]
