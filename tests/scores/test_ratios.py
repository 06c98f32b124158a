"""Ratios of totals, and lifts. R's values are from reference/ratios.R."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import OptionError

REFERENCE = Path(__file__).parents[1] / "reference"
LIMITS = ["ci_low", "ci_high"]


@pytest.fixture
def costs(bench):
    rng = np.random.default_rng(1)
    return bench.assign(cost=rng.lognormal(0, 0.8, len(bench)), words=rng.lognormal(bench.quality / 4, 0.5))


def board_of(frame, **options):
    return sma.means(frame, "cost", **{"per": "passed", "by": "model", "groups": "question", **options})


def test_ratios_differences_and_lifts_equal_those_of_survey():
    wanted, data = json.loads((REFERENCE / "ratios.json").read_text()), pd.read_csv(REFERENCE / "data.csv")
    data["phase"] = np.where(data.turn % 2, "odd", "even")
    balanced = data[(data.turn <= 4) & (data.groupby("conv").turn.transform("size") >= 4)]
    ratios, means = (sma.means(balanced, "seconds", per=per, by="phase", groups="conv") for per in ("count", None))
    found = {
        "whole": sma.means(balanced, "seconds", per="count", groups="conv").table[["estimate", "se"]],
        "difference": ratios.pairs("odd")[["difference", "se"]],
        "lift_of_ratios": ratios.pairs("odd", relative=True)[["difference", "se"]],
        "lift_of_means": means.pairs("odd", relative=True)[["difference", "se"]],
    }
    for name, frame in found.items():
        assert list(frame.iloc[0]) == approx(list(wanted[name].values())), name
    weighted = sma.means(data, "seconds", per="count", groups="conv", weights="weight").table
    assert weighted.estimate.item() == approx(wanted["weighted"]["estimate"])


@pytest.mark.parametrize("per", ["passed", "words"])
@pytest.mark.parametrize("weights", [None, "turn"])
def test_the_default_regression_of_y_less_rx_just_rejects_at_the_limits(costs, per, weights):
    own = costs[costs.model == "fair"].iloc[3:]
    row = sma.means(own, "cost", per=per, groups="question", weights=weights).table.iloc[0]
    for limit in row[LIMITS]:
        gap = own.assign(gap=own.cost - limit * own[per], w=own[weights] if weights else 1)
        assert smf.wls("gap ~ 1", gap, groups="question", weights="w").fit().pvalues.item() == approx(0.05, abs=1e-6)


@pytest.mark.parametrize("score", ["cost", "passed"])
def test_the_default_test_of_a_less_rb_just_rejects_at_a_lifts_limits(costs, score):
    two = costs[costs.model.isin(["fair", "good"]) & ((costs.question < 12) == (costs.model == "good"))]
    lift = sma.means(two, score, by="model", groups="question").pairs("fair", relative=True).iloc[0]
    fit = smf.ols(f"{score} ~ 0 + model", two, groups="question").fit()
    for limit in lift[LIMITS]:
        assert fit.t_test([-1 - limit, 1]).pvalue == approx(0.05, abs=1e-6)


def test_a_lift_has_the_p_value_of_the_difference(costs):
    options = {"by": "model", "groups": "question"}
    for board in sma.means(costs.iloc[12:], "words", **options), sma.quantiles(costs, "words", q=0.5, **options):
        lifts = board.pairs(relative=True)
        assert list(lifts.p_adjusted) == approx(list(board.pairs().p_adjusted))
        assert ((lifts.p_adjusted < 0.05) == (lifts.ci_low * lifts.ci_high > 0)).all()


def test_a_quantiles_lift_is_where_the_scaled_rows_just_differ(costs):
    two = costs[costs.model.isin(["best", "tiny"])]
    lift = sma.quantiles(two, "words", q=0.5, by="model", groups="question").pairs("tiny", relative=True).iloc[0]
    for limit in lift[LIMITS]:
        scaled = two.assign(words=two.words * np.where(two.model == "tiny", 1 + limit, 1))
        assert sma.quantiles(scaled, "words", q=0.5, by="model", groups="question").pairs().p.item() == approx(0.05)


def test_a_lift_over_a_score_of_zero_has_a_lower_limit(costs):
    costs.loc[costs.model == "tiny", "passed"] = 0
    lifts = sma.means(costs, "passed", by="model", groups="question").pairs("tiny", relative=True)
    assert np.isinf(lifts[["difference", "ci_high"]]).all(axis=None) and lifts.ci_low.between(1, 100).all()


def test_a_difference_of_ratios_combines_the_rows_own_limits(costs):
    two = costs[costs.model.isin(["fair", "tiny"]) & ((costs.question < 20) == (costs.model == "tiny"))]
    board = board_of(two, per="words")
    a, b, pair = board.table.loc["tiny"], board.table.loc["fair"], board.pairs("fair").iloc[0]
    below = np.hypot(a.estimate - a.ci_low, b.ci_high - b.estimate)
    above = np.hypot(a.ci_high - a.estimate, b.estimate - b.ci_low)
    assert [pair.difference - pair.ci_low, pair.ci_high - pair.difference] == approx([below, above], rel=3e-3)


def test_a_model_that_solved_nothing_is_infinitely_dear_and_last(costs):
    costs.loc[costs.model == "tiny", "passed"] = 0
    board = board_of(costs, ascending=True)
    row, pairs = board.table.iloc[-1], board.pairs()
    assert row.name == "tiny" and row.estimate == row.ci_high == np.inf and board.reasons.empty
    # The successes that it may lack are t² whole questions of the 40.
    assert row.ci_low == approx(costs.cost[costs.model == "tiny"].mean() / (2.02269**2 / 40), rel=1e-4)
    assert list(board.ranks().loc["tiny"]) == [4, 4, 4]
    assert ((pairs.p_adjusted < 0.05) == (pairs.ci_low * pairs.ci_high > 0)).all()
    assert "so the ratio is infinite" in " ".join(board.summary().split()) and "infty" in board.to_table().as_latex()
    assert board.plot().axes
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(board)).pairs(), pairs)


def test_one_success_is_enough_to_be_plainly_dearer(costs):
    costs.loc[costs.model == "tiny", "passed"] = 1 * (np.arange(200) == 0)
    pair = board_of(costs).pairs("best").set_index("a").loc["tiny"]
    assert pair.difference < 1.1 * pair.se and pair.ci_low > 0 and pair.ci_high == np.inf


def test_a_perfect_model_at_a_flat_price_may_yet_fail(costs):
    costs = costs.assign(cost=costs.model.map({"best": 2.5, "good": 0.01}), passed=1)
    table = board_of(costs.dropna()).table
    assert list(table.ci_high / table.estimate) == approx([1 / (1 - 2.02269**2 / 40)] * 2, rel=1e-4)


def test_ratios_are_compared_on_shared_groups(costs):
    two = costs[costs.model.isin(["best", "fair"])]
    lacking = two[(two.model == "best") | (two.question < 30)]
    for relative in (False, True):
        found, wanted = (board_of(d).pairs("best", relative=relative) for d in (lacking, two[two.question < 30]))
        pd.testing.assert_frame_equal(found, wanted)


def test_cells_that_have_no_ratio_or_no_error_say_why(costs):
    costs.loc[costs.model == "tiny", ["cost", "words"]] = 0
    costs.loc[costs.model == "fair", "cost"] = 0.1 * costs.words
    board = board_of(costs[(costs.model != "good") | (costs.question == 0)], per="words")
    assert board.reasons.to_dict() == {
        "tiny": "both of its totals are 0",
        "fair": "its ratio is the same in every question",
        "good": "it rests on one question",
    }
    assert board.table.loc[board.reasons.index, LIMITS].isna().all(axis=None)


def test_dask_gives_the_same_ratios(costs):
    lazy = board_of(dd.from_pandas(costs.sort_values("question", ignore_index=True), npartitions=2))
    assert lazy.pairs().p.to_numpy() == approx(board_of(costs).pairs().p.to_numpy(), rel=1e-5)


def test_a_row_needs_both_columns_and_bad_input_is_refused(costs):
    assert board_of(costs.assign(passed=costs.passed.mask(costs.index < 7))).n_unscored == 7
    with pytest.raises(ValueError, match="per must not be negative"):
        board_of(costs, per="quality")
    with pytest.raises(ValueError, match="those of the ratio"):
        board_of(costs, bounds=(0, 1))
    with pytest.raises(OptionError, match="no form for a ratio"):
        board_of(costs, gold="words")
    with pytest.raises(ValueError, match="must not be negative"):
        sma.means(costs, "quality", by="model", groups="question").pairs("tiny", relative=True)


def test_a_quantile_that_is_a_timeout_has_a_lift_with_a_lower_limit(costs):
    two = costs[costs.model.isin(["best", "tiny"])]
    two = two.assign(cost=two.cost.mask(two.model == "tiny", (two.cost + 5).mask(two.question < 22, np.inf)))
    board = sma.quantiles(two, "cost", q=0.5, by="model", groups="question")
    lift = board.pairs("best", relative=True).iloc[0]
    assert lift.ci_low == approx(board.table.ci_low["tiny"] / board.table.ci_high["best"] - 1, rel=1e-4)


def test_a_cost_with_no_outcome_is_counted_in_a_note():
    runs = pd.DataFrame({"task": range(8), "cost": [1, 2, 3, 4, 9, 9, np.nan, np.nan]})
    runs["solved"] = [1, 0, 1, 1, np.nan, np.nan, 1, np.nan]
    text = " ".join(sma.means(runs, "cost", per="solved", groups="task").as_text(notes=[]).split())
    assert "whose cost is in no total, because their solved is missing: 2." in text
    assert "whose solved is in no total, because their cost is missing: 1." in text
