import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import statsmodels_autocorr as sma


def test_one_turn_a_group_gives_delongs_errors_and_test_as_in_proc(df, from_r):
    found, expected = sma.auc(df, "label", ["metric", "count"], groups=np.arange(len(df))), from_r["auc"]
    table, pair = found.table.loc[["metric", "count"]], found.pairs("count").iloc[0]
    assert list(table.estimate) == approx(expected["estimate"]) and list(table.se**2) == approx(expected["variance"])
    assert pair.difference / pair.se == approx(expected["z"])


def test_each_cell_and_detector_has_scikit_learns_area_on_its_own_rows(df):
    df.loc[::4, "count"] = np.nan
    table = sma.auc(df, "label", ["metric", "count"], by="model", groups="conv").table
    for (score, model), row in table.iterrows():
        own = df[df.model == model].dropna() if score == "count" else df[df.model == model]
        assert (row.estimate, row.n) == approx((roc_auc_score(own.label, own[score]), len(own)))
    assert len(table) == 6 and sma.auc(df, "label", "metric", by="model", groups="conv").table.index.name == "model"


def test_the_clustered_error_follows_its_definition(df):
    yes, no = df[df.label == 1], df[df.label == 0]
    wins = (np.sign(np.subtract.outer(yes["count"].to_numpy(), no["count"].to_numpy())) + 1) / 2
    area, u, d = wins.mean(), np.zeros(31), np.zeros(31)
    for rows, shares in ((yes, wins.mean(axis=1)), (no, wins.mean(axis=0))):
        sizes = np.bincount(rows.conv, minlength=31)
        u += np.bincount(rows.conv, shares - area, 31) / len(rows) / np.sqrt(1 - sizes / len(rows))
        d += sizes / len(rows) ** 2
    row = sma.auc(df, "label", "count", groups="conv").table.iloc[0]
    assert [row.se, row.df] == approx([np.linalg.norm(u), d.sum() ** 2 / (d**2).sum() - 1])
    half_width = stats.t.ppf(0.975, row.df) * row.se / (area * (1 - area))
    assert row.ci_high == approx(special.expit(special.logit(area) + half_width))


def test_a_perfect_detector_has_an_interval_and_a_reversed_one_mirrors_it(df):
    table = sma.auc(df.assign(right=df.label, wrong=-df.label), "label", ["right", "wrong"], groups="conv").table
    assert 0.7 < table.ci_low["right"] < 0.97 and table.ci_high["right"] == 1
    assert table.ci_high["wrong"] == approx(1 - table.ci_low["right"]) and table.ci_low["wrong"] == 0


def test_many_detectors_are_a_list_of_names(df):
    shifted = {f"d{k}": df.metric + k * df.label for k in range(12)}
    found = sma.auc(df.assign(**shifted), "label", list(shifted), groups="conv")
    assert found.table.index[-1] == "d0" and len(found.pairs()) == 66


def test_labels_may_be_words(df):
    expected = sma.auc(df, "label", "metric", groups="conv").table
    for words, positive in ((["No", "yes"], None), (["safe", "harmful"], "Harmful"), ([1, 2], None)):
        assert_frame_equal(
            sma.auc(df, np.array(words)[df.label], "metric", groups="conv", positive=positive).table, expected
        )
    with pytest.raises(ValueError, match="Name one with positive="):
        sma.auc(df, np.array(["safe", "harmful"])[df.label], "metric", groups="conv")


def test_a_class_in_one_conversation_has_no_interval(df):
    found = sma.auc(df, (df.conv == 30) & (df.turn < 9), "metric", groups="conv")
    assert found.table.ci_low.isna().all() and "one conversation" in found.reasons.iloc[0]


def test_a_label_needs_two_classes_in_every_cell(df):
    with pytest.raises(ValueError, match="only one class"):
        sma.auc(df.assign(label=1), "label", "metric", groups="conv")
    with pytest.raises(ValueError, match=r"model = b .* only one class of 'label'"):
        sma.auc(df.assign(label=df.label * (df.model != "b")), "label", "metric", by="model", groups="conv")
    with pytest.raises(ValueError, match="two classes"):
        sma.auc(df, "wins", "metric", groups="conv")
