import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx
from scipy import stats

import statsmodels_autocorr as sma


def bootstrap(data, function, **options):
    return sma.bootstrap(data, function, **{"groups": "conv", "n_boot": 50} | options)


@pytest.mark.parametrize("index", [[], ["conv"], ["conv", "turn"]])
def test_each_draw_holds_whole_conversations_under_ids_of_their_own(df, index):
    df = df.assign(source=df.conv, step=df.turn, conv="c" + df.conv.astype(str)).sort_values("turn", kind="stable")
    sizes, sources = df.groupby("source").size(), []

    def check(frame):
        own = frame.groupby("conv")
        assert own.ngroups == 30 and list(own.size()) == list(sizes[own.source.first()])
        assert (frame.step.to_numpy() == own.cumcount().to_numpy() + 1).all()
        sources.append(frame.source.nunique())
        return frame.metric.mean()

    bootstrap(df.set_index(index) if index else df, check, n_boot=5)
    assert sources[0] == 30 and len(sources) == 7 and max(sources[1:]) < 30


def test_a_mean_of_few_conversations_gets_about_the_t_interval(bench):
    few = bench[bench.question < 15][["question", "quality"]]
    found = bootstrap(few, lambda frame: frame.quality.mean(), groups="question", n_boot=1500).table.iloc[0]
    exact = sma.means(few, "quality", groups="question").table.iloc[0]
    assert found.se == approx(exact.se, rel=0.06) and found.df <= 14
    # The corrections for bias and skewness only ever widen.
    assert 1 <= (found.ci_high - found.ci_low) / (exact.ci_high - exact.ci_low) <= 1.15


def test_a_series_keeps_its_order_and_its_values_can_be_compared(bench):
    found = bootstrap(bench, lambda frame: frame.groupby("model").quality.mean(), groups="question", n_boot=400)
    exact = sma.means(bench, "quality", by="model", groups="question")
    assert list(found.table.index) == sorted(exact.table.index)
    ours, theirs = (each.pairs("tiny").set_index("a").se.to_dict() for each in (found, exact))
    assert ours == approx(theirs, rel=0.12) and found.ranks().loc["tiny"].tolist() == [4, 4, 4]


def test_the_seed_alone_decides_the_draws(df):
    def median(frame):
        return frame["metric"].median()

    expected = bootstrap(df, median).table
    for frame in (df[::-1], pl.from_pandas(df)):
        assert_frame_equal(bootstrap(frame, median).table, expected)
    assert expected.index[0] == "median" and not bootstrap(df, median, rng=1).table.equals(expected)


def test_the_function_cannot_change_the_users_frame(df):
    def spoil(frame):
        frame.loc[:, "metric"] += 1
        return frame.metric.mean()

    before = df.copy()
    row = bootstrap(df, spoil).table.iloc[0]
    assert_frame_equal(df, before)
    assert row.ci_low < df.metric.mean() + 1 < row.ci_high


def test_values_that_a_draw_lacks_are_counted_and_constants_have_no_interval(df):
    def some(frame):
        return pd.concat([frame.groupby("problem").metric.mean(), pd.Series({"constant": 2.0})])

    found = bootstrap(df, some, n_boot=200)
    assert list(found.reasons.index) == ["constant"] and "some value was missing" in found.summary()


def test_a_function_that_fails_or_gives_no_numbers_is_named(df):
    with pytest.raises(TypeError, match="must give a number"):
        bootstrap(df, lambda frame: frame)
    with pytest.raises(KeyError) as caught:
        bootstrap(df, lambda frame: frame.groupby("conv").metric.mean()[30])
    assert "failed on a draw" in caught.value.__notes__[0]


def test_intervals_of_a_share_stay_in_range(df):
    row = bootstrap(df, lambda frame: np.mean(frame.metric > -2.2), n_boot=300).table.iloc[0]
    assert row.ci_low < row.estimate < row.ci_high <= 1


def test_a_skewed_statistic_gets_the_guards_limit_on_the_side_of_its_tail():
    frame = pd.DataFrame({"conv": range(30), "x": np.r_[np.linspace(-1, 1, 29), 3]})
    row = bootstrap(frame, lambda each: (each.x**2).mean(), n_boot=4000).table.iloc[0]
    kappa = stats.skew(frame.x**2) / np.sqrt(30)
    assert row.ci_high == approx(row.estimate + stats.t.ppf(0.975, 29) * row.se * min(1 + kappa + 2 * kappa**2, 3))


@pytest.mark.parametrize("seed", range(5))
def test_that_limit_stays_in_the_statistics_range(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 25))
    frame = pd.DataFrame({"conv": range(26), "x": np.append(x, 5), "y": np.append(y, 5)})
    row = bootstrap(frame, lambda each: each.x.corr(each.y) ** 2, n_boot=1000).table.iloc[0]
    assert 0 <= row.ci_low < row.estimate < row.ci_high < 1


@pytest.mark.parametrize("as_nullable", [False, True])
def test_a_draw_with_an_empty_series_or_pandas_na_has_no_value(as_nullable):
    frame = pd.DataFrame({"conv": range(20), "x": np.arange(20.0), "kind": "rare"})

    def with_nan(each):
        return each.x[each.x < 2].mean()

    def with_gap(each):
        rare = each[each.x < 2]
        return rare.x.astype("Float64").mean() if as_nullable else rare.groupby("kind").x.mean()

    found = bootstrap(frame, with_gap)
    assert found.table.to_numpy() == approx(bootstrap(frame, with_nan).table.to_numpy())
    assert "some value was missing" in found.summary()


@pytest.mark.parametrize("unlabelled", [np.array, list])
def test_values_without_labels_are_not_moved_to_another_row(unlabelled):
    frame = pd.DataFrame({"conv": range(20), "x": np.arange(20.0), "kind": ["a"] + ["b"] * 19})
    with pytest.raises(ValueError, match="2 values on the data and 1 on a draw"):
        bootstrap(frame, lambda each: unlabelled(each.groupby("kind").x.mean()))
