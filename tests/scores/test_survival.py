import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from pandas.testing import assert_frame_equal
from pytest import approx

import statsmodels_autocorr as sma

REFERENCE = Path(__file__).parents[1] / "reference"
FROM_R = json.loads((REFERENCE / "survival.json").read_text())
DATA = pd.read_csv(REFERENCE / "data.csv").assign(failed=lambda d: d.metric > 1.2)
BENCHMARK = sma.datasets.benchmark(40, 5).assign(failed=lambda d: 1.0 - d.passed)
NUMBERS = ["estimate", "se", "ci_low", "ci_high", "df"]
PAIRED = ["a", "b", "difference", "se", "n_shared"]


def by_model(frame, **options):
    return sma.survival(frame, "failed", time="turn", by="model", groups="question", **options)


def logs(*conversations):
    """A conversation from each string, in which x is a failure, . a pass and ? a missing verdict."""
    rows = [(k, t, {"x": 1, ".": 0}.get(c)) for k, text in enumerate(conversations) for t, c in enumerate(text, 1)]
    return pd.DataFrame(rows, columns=["conv", "turn", "failed"])


def of(frame):
    return sma.survival(frame, "failed", time="turn", groups="conv")


@pytest.mark.parametrize(
    ("case", "groups", "weights"), [("conv", "conv", None), ("user", "user", None), ("weighted", "user", "weight")]
)
def test_the_curve_equals_r(case, groups, weights):
    curve = sma.survival(DATA, "failed", time="turn", groups=groups, series="conv", weights=weights)
    expected = FROM_R[case]
    table = curve.table.loc[expected["time"]]
    assert list(table.estimate) == approx(expected["estimate"])
    assert list(table.se) == approx(expected["se"])
    assert weights or list(table.n_at_risk) == expected["at_risk"]


def test_independent_conversations_have_greenwoods_error_and_rs_restricted_mean():
    curve, factor = of(DATA), np.sqrt(1 - 1 / DATA.conv.nunique())
    greenwood = pd.DataFrame(FROM_R["greenwood"]).apply(pd.to_numeric, errors="coerce").dropna()
    assert list(factor * curve.table.se[greenwood.time]) == approx(list(greenwood.se))
    row = curve.mean_turns(8).table.iloc[0]
    assert [row.estimate, factor * row.se] == approx(list(FROM_R["restricted"].values()))


def test_without_censoring_it_is_a_mean():
    frame = BENCHMARK.assign(lasts=1 - BENCHMARK.groupby(["model", "question"]).failed.cummax())
    curve, means = by_model(frame), sma.means(frame, "lasts", by=["model", "turn"], groups="question")
    assert_frame_equal(curve.table[NUMBERS], means.table[NUMBERS])
    assert_frame_equal(curve.bands(), means.bands())
    assert_frame_equal(curve.pairs()[PAIRED], means.pairs()[PAIRED])

    totals = frame.groupby(["model", "question"], as_index=False).lasts.sum()
    board = sma.means(totals, "lasts", by="model", groups="question", bounds=(0, 5))
    assert_frame_equal(curve.mean_turns(5).table[NUMBERS], board.table[NUMBERS])
    assert_frame_equal(curve.mean_turns(5).pairs()[PAIRED], board.pairs()[PAIRED])


def test_differences_under_censoring_have_the_errors_of_numerical_influences():
    frame = BENCHMARK[BENCHMARK.model.isin(["huge", "small"]) & (BENCHMARK.question <= 12)]
    frame = frame[frame.turn <= 2 + (frame.question + (frame.model == "huge")) % 4]

    def gap(weights=None):
        estimate = by_model(frame, weights=weights).mean_turns(4).table.estimate
        return estimate["huge"] - estimate["small"]

    influences = [(gap(1 + 1e-6 * (frame.question == each)) - gap()) / 1e-6 for each in range(1, 13)]
    se = by_model(frame).mean_turns(4).pairs().se[0]
    assert se == approx(np.linalg.norm(influences) * np.sqrt(12 / 11), rel=1e-4)


@pytest.mark.parametrize("number", [lambda t: t - 1, lambda t: 2 * t + 1, lambda t: t / 10])
def test_neither_the_numbering_nor_the_order_of_turns_matters(number):
    other = by_model(BENCHMARK.assign(turn=number(BENCHMARK.turn)).sample(frac=1, random_state=0))
    assert_frame_equal(other.mean_turns(4).table, by_model(BENCHMARK).mean_turns(4).table)
    assert other.table.index[0][1] == number(1)


def test_a_missing_verdict_and_an_absent_turn_both_censor():
    frame = logs(".?x", "..x", "...", ".x?", "?..", "x..")
    for curve in (of(frame), of(frame.dropna())):
        assert list(curve.table.n_at_risk) == [5, 3, 2]
        assert list(curve.table.estimate) == approx([4 / 5, 4 / 5 * 2 / 3, 4 / 5 * 2 / 3 / 2])
        for result in (curve, curve.mean_turns(2)):
            text = " ".join(result.to_table(notes="Mine.").as_text().split())
            assert "verdict at turn 1: 1." in text and "later turns are not used: 1." in text


def test_an_opening_turn_that_is_never_judged_does_not_count():
    assert of(logs("?.x", "?..", "?x.")).mean_turns(2).table.estimate.item() == approx(1)
    assert "counted from there" in of(logs("?.x", "?..", "?x.")).as_latex(notes=[])


def test_a_later_turn_that_is_never_judged_is_not_skipped():
    with pytest.raises(ValueError, match="No conversation has a value of 'failed' at turn = 2"):
        of(logs(".?x", ".?.", "x?."))


def test_no_failure_still_has_an_interval_that_widens_as_conversations_end():
    table = of(logs(*["."] * 30, *["..."] * 10)).table
    assert (table.estimate == 1).all() and (table.ci_high == 1).all()
    assert table.ci_low[1] > 0.9 > table.ci_low[3]
    assert table.ci_low[3] == approx(of(logs(*["..."] * 10)).table.ci_low[3])


def test_a_curve_that_ends_before_k_has_no_mean_unless_it_reached_zero():
    parts = {"long": logs("....", "..x", "...x"), "short": logs("..", ".x", ".."), "gone": logs("x", ".x", "x")}
    frame = pd.concat(parts, names=["model", None]).reset_index("model").reset_index(drop=True)
    curve = by_model(frame.rename(columns={"conv": "question"}))
    assert curve.table.estimate["gone", 4] == 0 and np.isnan(curve.table.estimate["short", 3])
    board = curve.mean_turns(4)
    assert list(board.table.estimate[["long", "gone"]]) == approx([3, 1 / 3])
    assert board.reasons.to_dict() == {"short": "no conversation is followed that far"}
    assert "3 in" not in board.summary() and "2 in short" in " ".join(board.summary().split())
    assert curve.pairs().p.notna().any() and curve.bands().band_low.notna().sum() == 10
    assert curve.mean_turns(10**9).table.estimate["gone"] == approx(1 / 3)
    with pytest.raises(ValueError, match="past the end of every curve"):
        of(parts["long"]).mean_turns(5)


def test_a_model_that_timed_out_on_hard_questions_ties_with_its_copy():
    whole = BENCHMARK[BENCHMARK.model == "large"]
    is_hard = whole.groupby("question").failed.transform("sum") > 2
    curve = by_model(pd.concat([whole, whole.assign(model="slow", failed=whole.failed.mask(is_hard))]))
    board = curve.mean_turns(5)
    assert board.table.estimate["slow"] > board.table.estimate["large"] + 0.5
    assert board.pairs().difference[0] == approx(0) and "‡" in board.summary()
    assert list(curve.pairs().difference) == approx([0] * 5)


def test_a_model_with_no_verdict_has_a_reason():
    curve = by_model(BENCHMARK.assign(failed=BENCHMARK.failed.mask(BENCHMARK.model == "small")))
    assert curve.mean_turns(3).reasons.to_dict() == {"small": "it has no scored turn"}
    assert curve.table.estimate["small"].isna().all() and "small" in curve.summary()


def test_repeated_runs_need_a_series_and_add_no_information_if_they_are_copies():
    twice = pd.concat([BENCHMARK.assign(run=1), BENCHMARK.assign(run=2)])
    with pytest.raises(ValueError, match=r"two verdicts where question = 1 and model = huge.*series="):
        by_model(twice)
    columns = ["estimate", "se", "df"]
    assert_frame_equal(by_model(twice, series="run").table[columns], by_model(BENCHMARK).table[columns])

    uneven = twice[(twice.run == 1) | ((twice.question < 9) & (twice.model == "small"))]
    differences = by_model(uneven, series="run").pairs("small").sort_values(["turn", "a"]).difference
    assert list(differences) == approx(list(by_model(BENCHMARK).pairs("small").sort_values(["turn", "a"]).difference))
    assert "equal_groups" in by_model(uneven, series=["model", "run"]).summary()
    equal = by_model(uneven, series="run", weights="equal_groups")
    assert_frame_equal(equal.table[columns], by_model(BENCHMARK).table[columns])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"turn": BENCHMARK.turn - (BENCHMARK.model == "small")}, "starts at 0 in some logs"),
        ({"turn": np.arange(len(BENCHMARK))}, "timestamps"),
        ({"failed": 3 * BENCHMARK.failed}, "threshold"),
        ({"failed": np.where(BENCHMARK.passed, "pass", "fail")}, "True at a failure"),
        ({"turn": 2**BENCHMARK.turn}, "not evenly spaced"),
    ],
)
def test_ambiguous_logs_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        by_model(BENCHMARK.assign(**change)).mean_turns(3)


def test_the_numbers_at_risk_stand_in_the_table_and_under_the_plot():
    curve = pickle.loads(pickle.dumps(of(logs(*["x"] * 7, *[".x"] * 11, *["..."] * 13))))
    assert list(curve.table.n_at_risk) == [31, 24, 13]
    assert "At risk" in curve.to_table().as_text() and "At risk" in curve.summary()
    (ax,) = curve.plot().axes
    assert [text.get_text() for text in ax.texts] == ["31", "24", "13"] and "at risk" in ax.get_xlabel()
    pyplot.close("all")


def test_mean_turns_average_over_benchmarks():
    frame = BENCHMARK.assign(benchmark=np.where(BENCHMARK.question <= 15, "a", "b"))
    board = sma.survival(frame, "failed", time="turn", by=["model", "benchmark"], groups="question").mean_turns(5)
    average = board.average("benchmark").table.sort_index()
    assert list(average.estimate) == approx(list(board.table.estimate.unstack().mean(axis=1).sort_index()))
    assert list(average.se) == approx(list(np.linalg.norm(board.table.se.unstack().sort_index(), axis=1) / 2))


def test_two_models_that_never_fail_may_differ_by_whole_conversations():
    never = BENCHMARK.assign(failed=0)
    share = sma.means(never, "failed", by="model", groups="question").pairs()
    assert list(by_model(never).mean_turns(5).pairs().ci_high) == approx(list(5 * share.ci_high))


def test_mean_turns_notes_and_marks_only_the_censoring_within_its_turns():
    frame = logs("....", "..", ".?..", "x...", "....", "...x").assign(model=lambda d: np.where(d.conv < 4, "a", "b"))
    curve = sma.survival(frame, "failed", time="turn", by="model", groups="conv")
    one, two, three = (" ".join(curve.mean_turns(k).as_text(notes=[]).split()) for k in (1, 2, 3))
    assert "censored" not in one and "¶" not in one
    assert "not used: 1 (1 in a)" in two and "end before" not in two
    assert "end before turn 3 with no failure, and are taken to last like the others: 1 (1 in a)" in three
    assert curve.mean_turns(2).to_frame().Note.to_dict() == {"a": "¶", "b": ""}


def test_the_mark_for_censoring_reaches_averages_and_pairs():
    frame = BENCHMARK.assign(part=BENCHMARK.question % 2)
    frame = frame[~((frame.model == "huge") & (frame.part == 1) & (frame.turn > 2) & (frame.question < 20))]
    lasts = sma.survival(frame, "failed", time="turn", by=["model", "part"], groups="question").mean_turns(4)
    average = lasts.average("part")
    assert average.to_frame().Note.to_dict() == {name: "¶" * (name == "huge") for name in frame.model.unique()}
    assert all((row[-1] == "¶") == ("huge" in row) for row in average.pairs_table().rows)


@pytest.mark.parametrize("weights", [None, "weight"])
def test_the_curve_equals_a_loop_over_shuffled_conversations_with_holes(weights):
    rng = np.random.default_rng(0)
    frame = logs(*("".join(rng.choice(list("x.?"), rng.integers(1, 7), p=[0.15, 0.75, 0.1])) for _ in range(60)))
    frame = frame.assign(weight=rng.integers(1, 4, len(frame)) if weights else 1).sample(frac=0.93, random_state=0)
    alive, share, expected = set(frame.conv), 1, []
    for turn in range(1, 6):
        rows = frame[(frame.turn == turn) & frame.conv.isin(alive)].dropna()
        expected.append(share := share * (1 - np.average(rows.failed, weights=rows.weight)))
        alive = set(rows.conv[rows.failed == 0])
    found = sma.survival(frame, "failed", time="turn", groups="conv", weights=weights)
    assert list(found.table.estimate[:5]) == approx(expected)


def test_a_repeat_is_refused_even_past_a_gap():
    frame = logs("......", "......", ".????.")
    with pytest.raises(ValueError, match="turn = 6 has two verdicts where conv = 2"):
        of(pd.concat([frame, frame.tail(1)]))


def test_equal_groups_are_weighted_again_on_the_trials_that_two_models_share():
    runs = BENCHMARK.rename(columns={"model": "trial"}).assign(model="whole")
    copy = runs[(runs.trial == "small") | (runs.question > 20)].assign(model="copy")
    curve = by_model(pd.concat([runs, copy]), series="trial", weights="equal_groups")
    assert curve.mean_turns(5).table.estimate.diff().abs().max() > 0.1
    assert list(curve.pairs().difference) + list(curve.mean_turns(5).pairs().difference) == approx([0] * 6)


def test_weights_that_change_by_turn_are_no_gap():
    curve = by_model(BENCHMARK, weights=0.9**BENCHMARK.turn)
    assert "Note" not in curve.to_frame() and "in how many" not in curve.mean_turns(5).summary()
