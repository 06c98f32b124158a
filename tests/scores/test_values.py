"""Scores and ratings as they arrive give the result of the clean values."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import statsmodels_autocorr as sma


@pytest.fixture
def rated():
    rng = np.random.default_rng(0)
    human = rng.integers(0, 6, 300)
    judge = np.clip(human + rng.integers(-1, 2, 300), 0, 5)
    return pd.DataFrame({"conv": np.arange(300) // 5, "model": ["a", "b"] * 150, "human": human, "judge": judge})


def agreement(frame, **options):
    return sma.agreement(frame, ["human", "judge"], groups="conv", **options)


@pytest.mark.parametrize(
    "rounded",
    [
        lambda x: 0.1 * x,
        lambda x: (0.1 * x).astype("float32"),
        lambda x: (0.1 * x).astype("float16"),
        lambda x: (0.1 * x).astype("float32").astype(float).astype(str),
        lambda x: (0.1 * x + 0.1 + 0.2) - 0.3,
    ],
)
def test_ratings_that_differ_by_rounding_are_one_class(rated, rounded):
    found = agreement(rated.assign(human=rated.human / 10, judge=rounded(rated.judge)), positive=0.1 * 3)
    assert_frame_equal(found.table, agreement(rated, positive=3).table)


@pytest.mark.parametrize("first", [10**6, 2**60])
def test_neighbouring_whole_numbers_stay_apart(rated, first):
    found = agreement(rated.assign(human=rated.human + first, judge=(rated.judge + first).astype(str)))
    assert_frame_equal(found.table, agreement(rated).table)


@pytest.mark.parametrize("word", ["None", "N/A", "null"])
def test_a_word_for_missing_is_no_value_among_numbers_and_a_class_among_text(rated, word):
    gaps = rated.assign(judge=rated.judge.mask(rated.index % 7 == 0))
    text = gaps.assign(judge=gaps.judge.astype(str).where(gaps.judge.notna(), word))
    assert_frame_equal(agreement(text).table, agreement(gaps).table)
    assert repr(word) in agreement(text).summary()
    assert_frame_equal(*(sma.means(each, "judge", groups="conv").table for each in (text, gaps)))
    names = np.array([word, *"abcde"])
    found = agreement(rated.assign(human=names[rated.human], judge=names[rated.judge]))
    assert_frame_equal(found.table, agreement(rated).table)


def test_a_mean_of_ratings_is_not_nominal(rated):
    averaged = rated.assign(human=(2 * rated.human + rated.judge) / 3)
    with pytest.raises(ValueError, match="'human' has fractions"):
        agreement(averaged)
    assert agreement(averaged, distance="quadratic").table.estimate["kappa"] > 0.9
    assert agreement(averaged.astype({"human": "category"})).table.estimate["accuracy"] == approx(
        (rated.human == rated.judge).mean()
    )


@pytest.mark.parametrize(
    "typed",
    [
        lambda x: x.replace({0: -np.inf, 5: np.inf}),
        lambda x: x + 2**60,
        lambda x: (x + 2**60).astype("Int64"),
        lambda x: x.astype(object) + 10**30,
        lambda x: (x + 2**60).astype(str),
        lambda x: pd.Categorical.from_codes(x, ["None", *"edcba"], ordered=True),
        lambda x: pd.Categorical.from_codes(x, [6, 5, 4, 3, 2, 1], ordered=True),
    ],
)
def test_an_auc_reads_only_the_order(rated, typed):
    found, expected = (
        sma.auc(each, rated.human > 2, "judge", groups="conv")
        for each in (rated.assign(judge=typed(rated.judge)), rated)
    )
    assert_frame_equal(found.table, expected.table)


def test_quantiles_of_ordered_categories_are_their_places(rated):
    graded = rated.assign(judge=pd.Categorical.from_codes(rated.judge, list("fedcba"), ordered=True))
    found, expected = (sma.quantiles(each, "judge", groups="conv") for each in (graded, rated))
    assert_frame_equal(found.table, expected.table)
    assert "0 = f" in found.summary()


@pytest.mark.parametrize("q", [0.2, 0.5, 0.75, 0.9])
def test_a_timeout_ranks_above_every_wait(rated, q):
    wait = pd.Series(np.random.default_rng(1).exponential(size=300)) * np.where(rated.model == "a", 1, 3)
    found, capped = (
        sma.quantiles(rated.assign(wait=wait.mask(wait > 4, cap)), "wait", q=q, by="model", groups="conv")
        for cap in (np.inf, 1e9)
    )
    expected = capped.table[["estimate", "ci_low", "ci_high"]]
    assert_frame_equal(found.table[expected.columns], expected.mask(expected > 4, np.inf))
    assert found.reasons.empty and found.ranks()["rank"].equals(capped.ranks()["rank"])
    assert "nan" not in found.summary()


def test_numbers_as_python_prints_them():
    values = [0.5, 7e-05, -2.5e-09, 2e16, 3]
    found = sma.quantiles({"y": list(map(str, values))}, "y", q=[0.25, 0.75], groups=range(5))
    assert found.table.estimate.tolist() == [7e-05, 3]


def test_the_advice_for_percentages_puts_them_on_the_scale_of_shares():
    df = pd.DataFrame({"y": ["0.5", "60%", "7.5 %", None]})
    with pytest.raises(ValueError, match="Take off the unit") as refusal:
        sma.means(df, "y", groups=range(4))
    assert eval(re.search(r"pd\.to_numeric.*\)", str(refusal.value))[0])[:3].tolist() == [0.5, 0.6, 0.075]


def test_float32_values_at_a_bound_are_within_it():
    y = np.array([0.1, 0.3, 0.3, 0.1], np.float32)
    assert sma.means({"y": y}, "y", groups=range(4), bounds=(0.1, 0.3)).table.estimate.item() == pytest.approx(0.2)
    with pytest.raises(ValueError, match="outside bounds"):
        sma.means({"y": y}, "y", groups=range(4), bounds=(0.1, 0.29999))


@pytest.mark.parametrize("form", ["${}", "{} ms", "{}/10"])
def test_the_advice_for_a_unit_works(rated, form):
    df = rated.assign(judge=rated.judge.map(form.format).mask(rated.index == 0))
    with pytest.raises(ValueError, match="Take off the unit") as refusal:
        sma.means(df, "judge", groups="conv")
    advice = re.search(r"pd\.to_numeric.*\)", str(refusal.value))[0]
    assert eval(advice)[1:].tolist() == rated.judge[1:].tolist()


@pytest.mark.parametrize("dtype", ["float16", "Int8", "category", "int64[pyarrow]", object])
def test_cells_keep_their_labels_whatever_their_type(dtype):
    frame = pd.DataFrame({"y": np.arange(12.0) ** 2, "g": np.arange(12) // 6, "a": np.arange(12) % 2})
    frame["b"] = pd.Series([3, 1, 2] * 4).astype(dtype)
    found = sma.means(frame, "y", by=["a", "b"], groups="g").table.estimate
    assert found.to_dict() == frame.groupby(["a", frame.b.astype(int)]).y.mean().to_dict()
