import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import statsmodels_autocorr as sma


@pytest.mark.parametrize("score", ["seconds", "count"])
def test_estimates_are_numpys_and_lie_in_their_intervals(df, score):
    table = sma.quantiles(df, score, q=[0.9, 0.1, 0.5], by="model", groups="conv").table
    assert table.estimate.to_dict() == approx(df.groupby("model")[score].quantile([0.1, 0.5, 0.9]).to_dict())
    assert table.estimate.between(table.ci_low, table.ci_high).all()
    assert sma.quantiles(df, score, by="model", groups="conv").table.index.name == "model"


def test_the_median_has_woodruffs_interval_as_in_survey(df, from_r):
    balanced, expected = df[(df.turn <= 4) & (df.groupby("conv").turn.transform("size") >= 4)], from_r["balanced"]
    row = sma.quantiles(balanced, "metric", groups="conv").table.iloc[0]
    assert [row.estimate, row.se] == approx([expected["median"], expected["median_se"]])
    # Ours are rounded outwards to the values seen.
    assert balanced.metric.between(row.ci_low, expected["low"]).sum() in (1, 2)
    assert balanced.metric.between(expected["high"], row.ci_high).sum() in (1, 2)


def test_independent_turns_give_about_the_exact_interval():
    values = np.random.default_rng(0).exponential(size=2000)
    row = sma.quantiles({"y": values, "conv": range(2000)}, "y", q=0.9, groups="conv").table.iloc[0]
    assert [row.ci_low, row.ci_high] == approx(stats.quantile_test(values, p=0.9).confidence_interval(), rel=0.01)


def test_a_quantile_beyond_the_data_has_an_open_limit(df):
    found = sma.quantiles(df, "seconds", q=0.99, by="model", groups="conv")
    assert np.isinf(found.table.ci_high).all() and "∞]" in found.summary()
    assert (found.pairs().p == 1).all()


def test_a_difference_has_the_error_of_the_bootstrap():
    frame = sma.datasets.conversations(300, 8, levels=0.5)
    noisy = frame.metric + np.random.default_rng(0).normal(0.5, 0.5, len(frame))
    long = pd.concat([frame.assign(model="a"), frame.assign(model="b", metric=noisy)])
    wide = np.stack([frame.metric, noisy]).reshape(2, 300, 8)
    draws = np.median(wide[:, np.random.default_rng(0).integers(300, size=(500, 300))], axis=(2, 3))
    pair = sma.quantiles(long, "metric", by="model", groups="conv").pairs().iloc[0]
    assert pair.se == approx(np.std(draws[0] - draws[1]), rel=0.2) and pair.ci_low < 0.5 < pair.ci_high


def test_cells_with_one_conversation_or_none_have_no_interval(df):
    df = df.assign(cell=df.conv.clip(28).astype(str), seconds=df.seconds.where(df.conv != 29))
    table = sma.quantiles(df, "seconds", by="cell", groups="conv").table
    assert table.ci_low.notna().to_dict() == {"28": True, "29": False, "30": False} and np.isnan(table.estimate["29"])


@pytest.mark.parametrize("q", [95, 0, [], [0.5, 0.5], "median"])
def test_bad_levels_are_refused(df, q):
    with pytest.raises(ValueError, match="q must"):
        sma.quantiles(df, "seconds", q=q, groups="conv")


def test_medians_that_ties_hold_in_place_can_still_differ():
    ratings = np.random.default_rng(0).choice([2, 3, 4], 2000, p=[0.1, 0.8, 0.1])
    frame = pd.DataFrame({"model": ["a", "b"] * 1000, "conv": np.arange(2000) // 10, "y": ratings + [0, 1] * 1000})
    found = sma.quantiles(frame, "y", by="model", groups="conv")
    assert (found.table.ci_low == found.table.ci_high).all() and found.pairs().p[0] < 1e-6
