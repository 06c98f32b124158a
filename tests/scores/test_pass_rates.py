import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import statsmodels_autocorr as sma


@pytest.fixture
def trials():
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([["a", "b"], range(40), range(5)], names=["model", "task", "trial"])
    frame = frame.to_frame(index=False)
    return frame.assign(solved=1.0 * (rng.normal(size=40)[frame.task] + rng.normal(size=len(frame)) > 0))


def by_enumeration(frame, k, require):
    def rate(outcomes):
        return np.mean([{"any": any, "all": all}[require](drawn) for drawn in combinations(outcomes, k)])

    return frame.groupby(["model", "task"]).solved.agg(rate).unstack("model")


@pytest.mark.parametrize("require", ["any", "all"])
def test_rates_equal_an_enumeration_of_every_k_trials(trials, require):
    uneven = trials[(trials.trial < 4) | (trials.task % 3 > 0)].sample(frac=1, random_state=0)
    found = sma.pass_rates(uneven, "solved", k=[3, 1], require=require, by="model", groups="task")
    assert found.table.index.names == ["model", "k"]
    for k in (1, 3):
        each, rows = by_enumeration(uneven, k, require), found.table.xs(k, level="k").sort_index()
        assert list(rows.estimate) == approx(list(each.mean())) and list(rows.se) == approx(list(each.sem()))
        assert list(rows.n) == [186, 186] and list(rows.n_groups) == [40, 40]
        pair = found.pairs("b").set_index("k").loc[k]
        assert (pair.difference, pair.se) == approx(((each.a - each.b).mean(), stats.sem(each.a - each.b)))
    assert "28 fewer in all" in found.as_markdown(notes="Mine.")


def test_models_are_compared_on_the_tasks_that_both_tried(trials):
    some = trials[(trials.model == "a") | (trials.task < 30)]
    each = by_enumeration(some, 2, "any").dropna()
    pair = sma.pass_rates(some, "solved", k=2, by="model", groups="task").pairs("b").iloc[0]
    assert (pair.difference, pair.se, pair.n_shared) == approx(((each.a - each.b).mean(), (each.a - each.b).sem(), 30))


def test_a_crashed_trial_needs_a_decision(trials):
    crashed = trials.assign(solved=trials.solved.mask((trials.solved == 0) & (trials.trial == 0)))
    with pytest.raises(ValueError, match="missing='fail'"):
        sma.pass_rates(crashed, "solved", by="model", groups="task")
    whole = sma.pass_rates(trials, "solved", k=2, by="model", groups="task")
    failed = sma.pass_rates(crashed, "solved", k=2, by="model", groups="task", missing="fail")
    pd.testing.assert_frame_equal(failed.table, whole.table)
    assert "counted as failures" in failed.as_latex(notes="Mine.")
    dropped = sma.pass_rates(crashed, "solved", k=2, by="model", groups="task", missing="drop")
    assert dropped.table.estimate["a"] == approx(by_enumeration(crashed.dropna(), 2, "any").a.mean())
    assert dropped.n_unscored == crashed.solved.isna().sum()


def test_a_perfect_rate_has_wilsons_interval_on_the_tasks(trials):
    row = sma.pass_rates(trials.assign(solved=True, model="a"), "solved", k=5, groups="task").table.loc[5]
    assert (row.ci_low, row.ci_high) == approx((40 / (40 + stats.t.ppf(0.975, 39) ** 2), 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 6, "by": "model"}, "6 scored trials of every task, and task = 0 has 5 in model = a"),
        ({"k": 0}, "whole number"),
        ({"k": [1, 2.5]}, "whole number"),
        ({"k": []}, "empty"),
        ({"require": "most"}, "require="),
        ({"series": "trial"}, "whole trial"),
        ({"score": "trial"}, "pass or fail"),
    ],
)
def test_bad_input_is_explained(trials, options, message):
    with pytest.raises(ValueError, match=message):
        sma.pass_rates(
            trials.drop(columns=[] if "by" in options else "model"), **{"score": "solved", "groups": "task"} | options
        )


def test_ids_that_restart_in_each_benchmark_are_found(trials):
    df = trials.rename(columns={"task": "id", "model": "task"})
    with pytest.raises(ValueError, match="span several values of 'task'") as refusal:
        sma.pass_rates(df, "solved", k=4, groups="id")
    ids = eval(re.search(r"groups=(df.*\)),", str(refusal.value))[1])
    expected = by_enumeration(trials, 4, "any").to_numpy().mean()
    assert sma.pass_rates(df, "solved", k=4, groups=ids).table.estimate.item() == approx(expected)
    with pytest.raises(ValueError, match=r"restart in each task, build one id"):
        sma.pass_rates(df, "solved", groups=["task", "id"])
    with pytest.warns(UserWarning, match="restart"):
        assert "pooled" in sma.pass_rates(trials, "solved", groups="task").as_latex(notes=[])


def test_fewer_trials_on_every_task_get_a_note_or_are_matched(trials):
    own = trials[trials.model == "a"]
    data = pd.concat([own, own[own.trial < 3].assign(model="copy")])
    assert "fewer trials" in sma.pass_rates(data, "solved", k=2, by="model", groups="task").pairs_table().as_text()
    found = sma.pass_rates(data, "solved", k=2, by="model", groups="task", series="trial")
    assert found.pairs().difference.item() == 0 and "Lacks trials" in found.summary()


def test_weights_and_ascending(trials):
    found = sma.pass_rates(trials, "solved", k=2, by="model", groups="task", weights=trials.task, ascending=True)
    each = by_enumeration(trials, 2, "any")
    expected = sorted(np.average(each, axis=0, weights=each.index))
    assert list(found.table.estimate) == approx(expected) and found.ranks()["rank"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="same in all the trials"):
        sma.pass_rates(trials, "solved", by="model", groups="task", weights=trials.trial)
