"""Rows that cover different groups are compared on those that they share."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from pandas.testing import assert_frame_equal
from pytest import approx

import statsmodels_autocorr as sma

KEYS = {"groups": "question", "series": "model", "time": "turn"}
NUMBERS = ["difference", "se", "p", "n_shared"]
CALLS = {
    "mean": lambda data, **options: sma.means(data, "quality", **options),
    "share": lambda data, **options: sma.means(data, "passed", **options),
    "skewed": lambda data, **options: sma.means(data, "tokens", **options),
    "weighted": lambda data, **options: sma.means(data, "quality", weights="turn", **options),
    "equal groups": lambda data, **options: sma.means(data, "quality", weights="equal_groups", **options),
    "gold": lambda data, **options: sma.means(data, "probe", gold="human", **options),
    "quantiles": lambda data, **options: sma.quantiles(data, "quality", q=[0.3, 0.5], **options),
    "auc": lambda data, **options: sma.auc(data, "passed", "probe", **options),
    "agreement": lambda data, **options: sma.agreement(data, ["passed", "judge"], **options),
}


@pytest.fixture
def rated(bench):
    probe = bench.quality + np.random.default_rng(0).normal(size=len(bench))
    human = bench.quality.where((bench.question + bench.turn) % 2 == 0)
    return bench.assign(probe=probe, judge=1 * (probe > 0), human=human, tokens=np.exp(bench.quality))


@pytest.fixture
def timed_out(bench):
    """The model "good" has no score on its twelve hardest questions."""
    hardest = bench[bench.model == "good"].groupby("question").quality.mean().nsmallest(12).index
    return bench.assign(quality=bench.quality.mask((bench.model == "good") & bench.question.isin(hardest)))


@pytest.fixture
def ending_early():
    """A conversation's score never changes, and the solved ones end sooner."""
    rng = np.random.default_rng(0)
    solved = rng.random(120) < 0.5
    conv = np.repeat(np.arange(120), np.where(solved, 2, 5) + rng.integers(0, 4, 120))
    frame = pd.DataFrame({"conv": conv, "task": conv // 4, "trial": conv % 4, "solved": 1.0 * solved[conv]})
    return frame.assign(turn=frame.groupby("conv").cumcount() + 1)


def board(data, **options):
    return sma.means(data, "quality", **{"by": "model", "groups": "question"} | options)


def with_holes(data, share, seed=0):
    answer = data.groupby(["model", "question"]).ngroup()
    return data[np.random.default_rng(seed).random(answer.max() + 1)[answer] > share]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("call", CALLS)
def test_hiding_groups_never_separates_a_row_from_its_copy(rated, call, seed):
    rng, own = np.random.default_rng(seed), rated[rated.model == "fair"]
    ease = own.groupby("question").quality.mean() * (-1) ** seed + seed // 2 * rng.normal(size=40)
    copy = own[own.question.isin(ease.nlargest(rng.integers(8, 39)).index)].assign(model="copy")
    found = CALLS[call](pd.concat([rated, copy.sample(frac=1, random_state=seed)]), by="model", **KEYS)
    pair = found.pairs("fair").query("a == 'copy'")
    assert list(pair.difference) == approx([0] * len(pair), abs=1e-12) and not (pair.p < 0.99).any()
    assert set(pair.n_shared) == {copy.question.nunique()}
    alone = CALLS[call](pd.concat([own, copy]), by="model", **KEYS).ranks()
    assert (alone.to_numpy() == [1, 1, 2]).all()


MORE_CALLS = {
    "ratio": lambda data, **options: sma.means(data, "tokens", per="passed", **options),
    "pass rates": lambda data, **options: sma.pass_rates(data.drop(columns="task"), "passed", k=[1, 2], **options),
    "bootstrap": lambda data, **options: sma.bootstrap(data, lambda f: f.quality.mean(), n_boot=20, **options),
    "average": lambda data, by, **options: sma.means(data, "passed", by=[by, "task"], **options).average("task"),
}


@pytest.mark.parametrize("named", [{"time": "turn"}, {"series": "turn"}, {"series": ["model", "turn"], "time": "turn"}])
@pytest.mark.parametrize("call", CALLS | MORE_CALLS)
def test_hiding_turns_or_trials_never_separates_a_row_from_its_copy(rated, call, named):
    own = rated[rated.model == "fair"].assign(task=rated.question % 3)
    # One task loses its hard turns, one loses whole questions, and one is as it was.
    is_hidden = np.choose(own.task, [(own.quality < 0.5) & (own.turn > 2), own.question < 9, False])
    data = pd.concat([own, own[~is_hidden].assign(model="copy").sample(frac=1, random_state=0)])
    found = (CALLS | MORE_CALLS)[call](data, by="model", groups="question", **named)
    pairs = found.pairs()
    assert list(pairs.difference) == approx([0] * len(pairs), abs=1e-12) and not (pairs.p < 0.99).any()
    assert found.pairs(shared=False).difference.abs().max() > 1e-3 and "‡" in found.pairs_table().as_text()


@pytest.mark.parametrize("as_dask", [False, True])
def test_turns_of_trials_are_compared_on_those_that_both_rows_have(bench, as_dask):
    data = bench.query("model in ['best', 'good']").assign(trial=bench.question % 2, question=bench.question // 2)
    data = data.sample(frac=0.6, random_state=0)
    wide = data.pivot(index=["question", "trial", "turn"], columns="model", values="quality").dropna()
    found = board(dd.from_pandas(data, 3) if as_dask else data, series="trial", time="turn")
    assert found.pairs("good").difference.item() == approx((wide.best - wide.good).mean())


def test_times_that_rows_do_not_share_leave_them_paired_by_group(bench):
    assert_frame_equal(board(bench.assign(clock=bench.index), time="clock").pairs(), board(bench).pairs())


@pytest.mark.parametrize("call", CALLS | MORE_CALLS)
def test_a_repeated_run_is_refused(rated, call):
    data = pd.concat([rated, rated.query("model == 'good' and question == 3")]).assign(task=0)
    with pytest.raises(ValueError, match=r"turn = 1 occurs twice where question = 3 and model = good.*5 repeats"):
        (CALLS | MORE_CALLS)[call](data, by="model", groups="question", time="turn")


def test_a_crashed_run_beside_its_repeat_is_no_duplicate(bench):
    data = pd.concat([bench.head(20).assign(quality=np.nan), bench])
    assert_frame_equal(board(data, time="turn").table, board(bench).table)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_shared", [0, 1])
def test_raters_are_compared_on_their_shared_rows_however_few(rated, n_shared):
    is_easy, is_shared = rated.probe.abs() > 1.5, rated.turn <= n_shared
    halves = {"easy": is_easy | is_shared, "hard": ~is_easy | is_shared}
    judged, probed = (rated.assign(**{k: rated[x].where(own) for k, own in halves.items()}) for x in ("judge", "probe"))
    judges = sma.agreement(judged, list(halves), truth="passed", groups="question")
    for found in (judges, sma.auc(probed, "passed", list(halves), groups="question")):
        assert found.pairs().difference.tolist() == approx(
            [0 if n_shared else np.nan] * len(found.pairs()), nan_ok=True
        )
        assert found.pairs(shared=False).p.min() < 0.01 and "‡" in found.summary()


def test_a_judge_and_the_panel_are_compared_on_the_rows_that_both_rated(rated):
    is_easy = rated.probe.abs() > 1.5
    rated = rated.assign(other=rated.judge.where(is_easy | (rated.turn == 1)))
    rated = rated.assign(judge=rated.judge.where(~is_easy | (rated.turn == 1)))
    found, expected = (
        sma.agreement(each, ["judge"], truth=["passed", "other"], groups="question").pairs("panel")
        for each in (rated, rated.dropna(subset=["judge", "other"]))
    )
    assert found[NUMBERS].to_numpy(float) == approx(expected[NUMBERS].to_numpy(float))


@pytest.mark.parametrize("hidden", ["question", "turn"])
def test_a_bootstrap_finds_the_gaps_that_its_function_skips(bench, hidden):
    own = bench[bench.model == "good"]
    copy = own.quality.mask((own.question < 9) if hidden == "question" else (own.quality < 1.5) & (own.turn > 1))
    long = pd.concat([own, own.assign(model="copy", quality=copy)])
    by_rows = sma.bootstrap(long, lambda f: f.quality.mean(), by="model", groups="question", time="turn", n_boot=20)
    wide = own.assign(copy=copy)
    by_columns = sma.bootstrap(wide, lambda f: f[["quality", "copy"]].mean(), groups="question", n_boot=20)
    for found in (by_rows, by_columns):
        assert found.pairs().difference.item() == 0 and found.table.n["copy"] == copy.count() and "‡" in found.summary()
    assert by_rows.n_unscored == copy.isna().sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", ["mean", "gold", "quantiles", "auc", "agreement", "bootstrap"])
def test_a_model_with_no_score_leaves_the_others_as_they_are(rated, call):
    data = rated.astype({"judge": float})
    data.loc[data.model == "best", ["quality", "probe", "judge", "human"]] = np.nan
    found, expected = (
        (CALLS | MORE_CALLS)[call](each, by="model", **KEYS) for each in (data, data[data.model != "best"])
    )
    assert_frame_equal(found.table.drop("best", level=0 if found.table.index.nlevels > 1 else None), expected.table)
    assert "has no scored turn" in " ".join(found.summary().split()) and found.n_unscored == 200


def test_gold_labels_count_where_the_judge_gave_no_score(rated, tmp_path):
    is_hard = rated.quality < 0.5
    found = sma.means(rated.assign(probe=rated.probe.mask(is_hard)), "probe", gold="human", groups="question")
    filled = rated.assign(probe=rated.probe.mask(is_hard, rated.probe[~is_hard].mean()))
    assert_frame_equal(found.table, sma.means(filled, "probe", gold="human", groups="question").table)
    assert found.table.ci_low.item() < rated.quality.mean() < found.table.ci_high.item()
    found.save(tmp_path / "gold.csv")
    text = (tmp_path / "gold.csv").read_text(encoding="utf-8")
    assert all(each in text for each in ("400 gold labels", "at random", f"did not score {is_hard.sum()} "))


def test_the_main_tables_spreadsheet_has_unrounded_numbers(timed_out, tmp_path):
    found = board(timed_out, by=["model", "turn"])
    found.to_table(grid=True, average=True, best="bold").save(tmp_path / "main.csv")
    saved = pd.read_csv(tmp_path / "main.csv", index_col="Model")
    assert saved["turn 2 low"].to_dict() == approx(found.table.ci_low[:, 2].to_dict(), rel=1e-14)
    assert saved.Average.to_dict() == approx(found.average("turn").table.estimate.to_dict(), rel=1e-14)
    assert saved["turn 2 note"].dropna().to_dict() == {"good": "‡"}


@pytest.mark.parametrize("hidden", ["question", "turn"])
def test_a_detector_or_a_judge_is_not_separated_from_its_copy(rated, hidden):
    is_wrong = rated.judge != rated.passed
    is_hidden = is_wrong if hidden == "turn" else is_wrong.groupby(rated.question).transform("mean") > 0.15
    rated = rated.assign(probe_copy=rated.probe.mask(is_hidden), judge_copy=rated.judge.mask(is_hidden))
    detectors = sma.auc(rated, "passed", ["probe", "probe_copy"], **KEYS)
    judges = sma.agreement(rated, ["judge", "judge_copy"], truth="passed", **KEYS)
    for found in (detectors, judges):
        assert (found.pairs().difference == 0).all() and found.pairs(shared=False).difference.abs().max() > 0.01
        assert f"Lacks {hidden}s" in found.summary()


@pytest.mark.parametrize("call", CALLS)
def test_each_pair_is_that_of_the_data_cut_to_its_shared_groups(rated, call):
    data = with_holes(rated, 0.15).query("model != 'best'")
    pairs = CALLS[call](data, by="model", **KEYS).pairs()
    for (a, b), own in pairs.groupby(["a", "b"]):
        both = data[data.model.isin([a, b])]
        both = both[both.groupby("question").model.transform("nunique") == 2]
        expected = CALLS[call](both, by="model", **KEYS).pairs(b, shared=False)
        assert own[NUMBERS].to_numpy(float) == approx(expected[NUMBERS].to_numpy(float), rel=1e-8, nan_ok=True)


def test_many_pairs_in_many_families_are_paired_t_tests():
    rng = np.random.default_rng(0)
    levels = {"model": list("abcdefghijkl"), "task": ["x", "y"], "question": range(30)}
    data = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    data["quality"] = np.where((rng.random(len(data)) < 0.1) & (data.model > "c"), np.nan, rng.normal(size=len(data)))
    pairs, wide = board(data, by=["model", "task"]).pairs(), data.set_index(list(levels)).quality
    gaps = [wide[a, task] - wide[b, task] for task, a, b in pairs[["task", "a", "b"]].to_numpy()]
    expected = [[each.mean(), each.sem(), each.count()] for each in gaps]
    assert pairs[["difference", "se", "n_shared"]].to_numpy() == approx(np.array(expected))


@pytest.mark.parametrize(("first_shared", "is_paired"), [(14, True), (15, False)])
def test_rows_are_paired_if_they_share_more_than_half_of_the_smaller(bench, first_shared, is_paired):
    data = bench.query("model == 'best' and 10 <= question < 20 or model == 'good' and question >= @first_shared")
    found = board(data)
    assert found.pairs().equals(found.pairs(shared=False)) != is_paired
    text = " ".join(found.pairs_table().as_text().split())
    assert ("paired" in text, "‡" in text, "§" in text) == (is_paired, is_paired, not is_paired)
    assert "‡" in found.summary() and ("paired within" in found.methods_text().replace("\n", " ")) == is_paired


def test_rows_that_lie_within_a_third_are_compared_on_the_few_groups_that_they_share(bench):
    own = bench[bench.model == "good"]
    parts = own, own[own.question < 22].assign(model="first"), own[own.question >= 16].assign(model="last")
    found = board(pd.concat(parts))
    assert (found.pairs().difference == 0).all() and found.pairs().n_shared.min() == 6
    assert "§" not in found.pairs_table().as_text() and "no interval" in found.pairs_table().as_text()
    averaged = board(pd.concat(parts), by=["model", "turn"]).average("turn")
    assert averaged.pairs().difference.abs().max() < 1e-12


def test_a_pair_is_not_marked_for_what_it_lacks_beside_a_third_row(bench):
    found = board(bench[(bench.model == "best") | (bench.question < 30)])
    for shared in (True, False):
        assert all((row[-1] == "‡") == ("best" in row) for row in found.pairs_table(shared=shared).rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", CALLS)
def test_shared_groups_too_few_to_estimate_on_give_no_test_and_no_error(rated, call):
    rated.loc[(rated.model == "best") & (rated.question == 0), ["passed", "human"]] = [1, np.nan]
    rated.loc[(rated.model == "tiny") & (rated.question == 0), "passed"] = [0, 1, 0, 1, 0]
    found = CALLS[call](rated.query("model == 'best' or model == 'tiny' and question == 0"), by="model", **KEYS)
    assert found.pairs().p.isna().all() and (found.pairs().n_shared == 1).all() and "‡" in found.summary()


def test_ranks_follow_the_differences_and_estimates_keep_all_their_data(timed_out):
    found = board(timed_out)
    assert found.table.estimate.to_dict() == approx(timed_out.groupby("model").quality.mean().to_dict())
    pairs = found.pairs()
    behind = pd.concat([pairs.b[pairs.difference > 0], pairs.a[pairs.difference < 0]]).value_counts()
    assert found.ranks()["rank"].to_dict() == {model: 1 + behind.get(model, 0) for model in found.table.index}
    assert found.ranks(shared=False)["rank"].tolist() == [1, 2, 3, 4]


def test_a_printed_leaderboard_is_in_the_order_of_its_ranks(timed_out):
    timed_out.loc[timed_out.model == "good", "quality"] -= 0.4
    found = board(timed_out)
    assert list(found.table.index[:2]) == ["good", "best"] == list(found.to_frame().index[1::-1])


@pytest.mark.parametrize("weights", [None, "equal_groups"])
@pytest.mark.parametrize("keys", [{"groups": "conv"}, {"series": "conv"}, {"series": "trial"}])
def test_turns_are_compared_on_the_conversations_that_reach_both(ending_early, keys, weights):
    curve = sma.means(ending_early, "solved", by="turn", weights=weights, **{"groups": "task"} | keys)
    assert curve.pairs().difference.abs().max() < 1e-12 and curve.pairs(1, shared=False).difference.min() < -0.3
    assert "in how many" not in curve.summary()


@pytest.mark.parametrize("weights", [None, "equal_groups"])
def test_conversations_that_end_within_a_group_ask_for_series(ending_early, weights):
    curve = sma.means(ending_early, "solved", by="turn", groups="task", weights=weights)
    assert "series=" in curve.summary() and "in how many turns" in curve.pairs_table(1).as_text()


def test_time_names_a_turn_that_is_no_number(ending_early):
    data = ending_early.assign(turn=ending_early.turn.map("turn {}".format))
    found = sma.means(data, "solved", by="turn", groups="task", series="conv", time="turn")
    assert found.pairs().difference.abs().max() < 1e-12


def test_a_dask_frame_is_cut_on_its_workers(ending_early):
    options = {"by": "turn", "groups": "task", "series": "conv", "weights": "equal_groups"}
    data = ending_early.assign(y=np.sin(ending_early.index)).query("task < 20 or turn < 3")
    expected, found = (sma.means(each, "y", **options) for each in (data, dd.from_pandas(data, 3)))
    assert_frame_equal(found.pairs(1), expected.pairs(1), check_dtype=False)
    assert found.summary() == expected.summary()


def test_a_result_keeps_its_own_copy_of_the_turns(bench):
    data = with_holes(bench, 0.1).copy()
    found, expected = board(data), board(data).pairs()
    data.loc[:, "quality"] = 0.0
    assert_frame_equal(pickle.loads(pickle.dumps(found)).pairs(), expected)


def test_unequal_turns_in_shared_groups_get_a_note(bench):
    data = bench[(bench.model != "good") | (bench.turn <= 1 + bench.question % 5)]
    assert "equal_groups" in board(data).summary() and "‡" not in board(data).summary()
    assert "in how many" not in board(data, time="turn").summary() + board(bench).summary()
    for found in (board(data), board(data, weights="equal_groups")):
        assert "time=" in found.summary() and "in how many" in " ".join(found.methods_text().split())
        for table in (found.to_table(notes=[]), found.pairs_table(notes=[])):
            assert "fewer rows" in table.as_latex() and "time=" not in table.as_latex()
            assert [row[-1] == "¶" for row in table.rows] == ["good" in row for row in table.rows]


@pytest.mark.parametrize("suffix", ["txt", "tex", "html", "md", "csv", "xlsx", "docx"])
def test_every_export_keeps_the_notes_on_missing_data(timed_out, tmp_path, suffix):
    timed_out.loc[:6, "question"] = np.nan
    timed_out.attrs["notes"] = ["Crashed"]
    found, grid = board(timed_out), board(timed_out, by=["model", "turn"]).to_table(grid=True, notes="Mine.")
    path = tmp_path / f"table.{suffix}"
    for table in (found.to_table(columns=["estimate"], notes=[]), found.pairs_table(notes="Mine."), grid):
        table.save(path)
        if suffix == "xlsx":
            text = pd.read_excel(path).to_csv()
        elif suffix == "docx":
            text = " ".join(each.text for each in pytest.importorskip("docx").Document(path).paragraphs)
        else:
            text = path.read_text(encoding="utf-8")
        assert all(each in text for each in ("Unscored", " 60.", " 7.", "Crashed")) and "lacks" in text.lower()


def test_only_the_rows_that_lack_groups_are_marked(timed_out):
    found = board(timed_out)
    assert found.to_frame().Note.to_dict() == {"best": "", "good": "‡", "fair": "", "tiny": ""}
    assert [row[-1] == "‡" for row in found.pairs_table().rows] == ["good" in row for row in found.pairs_table().rows]
    (ax,) = found.plot().axes
    assert [label.get_text() for label in ax.get_yticklabels() if "‡" in label.get_text()] == ["good ‡"]
    (ax,) = board(timed_out, by=["model", "turn"]).plot().axes
    assert "good ‡" in [text.get_text() for text in ax.get_legend().get_texts()] and "‡ lacks" in ax.get_xlabel()
    pyplot.close("all")


def test_a_curve_shows_how_many_conversations_remain(ending_early):
    (ax,) = sma.means(ending_early, "solved", by="turn", groups="task", series="conv").plot().axes
    remaining = ending_early.turn.value_counts()
    assert len(ax.texts) > 2 and all(text.get_text() == str(remaining[text.xy[0]]) for text in ax.texts)
    pyplot.close("all")


def test_power_plans_for_the_comparison_on_shared_groups(timed_out):
    complete = timed_out[timed_out.quality.notna().groupby(timed_out.question).transform("all")]
    plans = [board(data).power("best", "good", effect=0.2) for data in (timed_out, complete)]
    assert plans[0].summary() == plans[1].summary() and plans[0].pilot_n_groups == 28


def test_power_refuses_an_effect_that_the_bounds_rule_out(bench):
    with pytest.raises(ValueError, match="bounds"):
        sma.means(bench, "passed", by="model", groups="question").power("best", "good", effect=2)


def test_adjusted_pvalues_allow_for_every_pair_of_the_table(bench):
    data = bench.query("model in ['best', 'good']")
    found = board(data, by=["model", "turn"], groups=data.question * 5 + data.turn)
    pairs, apart = found.pairs(), found.pairs(jointly="family")
    assert list(pairs.p_adjusted) == approx(list(1 - (1 - pairs.p) ** 5), abs=0.01)
    assert list(apart.p_adjusted) == approx(list(apart.p)) and (apart.ci_high < pairs.ci_high).all()
    assert "for each turn" in found.pairs_table(jointly="family").notes[0]


def test_pairs_that_were_estimated_again_take_no_credit_for_the_tables_correlation(timed_out):
    timed_out["quality"] -= timed_out.groupby("model").quality.transform("mean").where(timed_out.model != "good", 1.5)
    pairs = board(timed_out).pairs("good")
    assert list(pairs.p_adjusted) == approx(list(1 - (1 - pairs.p) ** 3), abs=0.005)


def test_a_model_with_fewer_turns_is_marked_until_the_turn_is_named(bench):
    data = bench[(bench.model != "good") | (bench.turn <= 2)]
    assert board(data).to_frame().Note.to_dict() == {"best": "", "good": "¶", "fair": "", "tiny": ""}
    assert board(data, time="turn").to_frame().Note["good"] == "‡"
    (ax,) = board(data).plot().axes
    assert "good ¶" in [label.get_text() for label in ax.get_yticklabels()] and "¶ has fewer" in ax.get_xlabel()
    pyplot.close("all")
    suite = board(data.assign(part=data.question % 2), by=["model", "part"])
    table = suite.to_table(grid=True, average=True, wide=True)
    assert [row[0] for row in table.rows if all("¶" in cell for cell in row[1:])] == ["good"]
    assert r"$^{\P}$" in table.as_latex()


def test_series_are_called_by_their_columns_name(bench):
    data = bench.rename(columns={"turn": "epoch"})[lambda d: (d.model != "good") | (d.epoch <= 2)]
    assert "Lacks epochs" in board(data, series="epoch").summary()


def test_one_row_has_no_table_of_pairs(bench):
    with pytest.raises(ValueError, match="no pair"):
        board(bench[bench.model == "good"]).pairs_table()


def test_a_csv_file_says_why_a_row_is_empty(bench, tmp_path):
    board(bench.assign(quality=bench.quality.mask(bench.model == "good"))).save(path := tmp_path / "board.csv")
    assert "No interval for good: it has no scored" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_a_grid_takes_true_and_false_as_its_columns(bench, dtype):
    found = board(bench.assign(late=(bench.turn > 2).astype(dtype)), by=["model", "late"])
    cells = found.to_frame(grid=True, digits=6).loc["good"].astype(float)
    assert cells.to_dict() == approx(found.table.estimate["good"].rename(str).to_dict(), abs=1e-6)


def test_a_spreadsheet_of_pairs_has_the_limits_unrounded(bench, tmp_path):
    board(bench).pairs_table().save(path := tmp_path / "pairs.csv")
    assert pd.read_csv(path)[["95% low", "95% high"]].to_numpy() == approx(board(bench).pairs()[["ci_low", "ci_high"]])
