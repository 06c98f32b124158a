import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import special, stats

import statsmodels_autocorr as sma
from statsmodels_autocorr.exceptions import AutocorrWarning, UnavailableError

REFERENCE = Path(__file__).parents[1] / "reference"
NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])


def arena(n=400, groups=None, names=NAMES):
    rng, k = np.random.default_rng(0), len(names)
    a = rng.integers(k, size=n)
    b, longer = (a + rng.integers(1, k, n)) % k, rng.normal(size=n)
    wins = np.digitize(1.5 * (a - b) / k + 0.5 * longer + rng.logistic(size=n), [-0.4, 0.4]) / 2
    prompt = np.arange(n) // 10 if groups is None else groups
    return pd.DataFrame({"model_a": names[a], "model_b": names[b], "wins": wins, "longer": longer, "prompt": prompt})


def rate(votes, winner="wins", **options):
    return sma.preferences(votes, winner, **{"groups": "prompt", "scale": "logit"} | options)


def with_votes(*rows):
    return pd.concat([arena(), pd.DataFrame(rows, columns=["model_a", "model_b", "wins", "prompt"])], ignore_index=True)


def design(votes):
    """The first model has strength 0."""
    return np.column_stack([1.0 * (votes.model_a == name) - (votes.model_b == name) for name in NAMES[1:]])


def literal(votes, x, weights):
    """statsmodels' fit, and each group's CR2 contribution by the definition."""
    fit = sm.GLM(votes.wins.to_numpy(), x, family=sm.families.Binomial(), var_weights=weights).fit(tol=1e-13)
    root = np.sqrt(weights * fit.mu * (1 - fit.mu))
    x, e = x * root[:, None], weights * (votes.wins.to_numpy() - fit.mu) / root
    bread, parts = np.linalg.inv(x.T @ x), {}
    for group, rows in votes.groupby("prompt").indices.items():
        values, vectors = np.linalg.eigh(np.eye(len(rows)) - x[rows] @ bread @ x[rows].T)
        parts[group] = bread @ x[rows].T @ (vectors / np.sqrt(values)) @ vectors.T @ e[rows]
    return fit.params, pd.DataFrame(parts).T


CENTRING = (np.eye(5) - 1 / 5)[:, 1:]


def test_equals_clubsandwich():
    d, expected = pd.read_csv(REFERENCE / "data.csv"), json.loads((REFERENCE / "preferences.json").read_text())
    i = np.arange(1, len(d) + 1)
    a = (i + d.conv) % 4
    b = (a + 1 + i // 5 % 3) % 4
    lead = d.metric + 0.4 * (a - b) + 0.5 * np.sin(i)
    votes = d.assign(model_a=a, model_b=b, longer=np.sin(i), wins=np.digitize(lead, [-0.3, 0.3]))
    board = rate(votes, votes.wins.map({0: "b", 1: "tie", 2: "a"}), groups="conv", covar="longer", position=True)
    pairs, controls = board.pairs(0).set_index("a").sort_index(), board.covariates
    assert [controls.estimate["position"], *pairs.difference, controls.estimate["longer"]] == approx(
        expected["estimate"]
    )
    errors = [controls.se["position"], *pairs.se, controls.se["longer"]]
    assert errors == approx(expected["se"], rel=1e-3)
    assert errors == approx(expected["glm_se"], rel=0.01)
    assert list(controls.df) == approx([expected["df"][4], expected["df"][0]], rel=0.1)


@pytest.mark.parametrize(
    ("groups", "tolerance"),
    [(np.arange(400) // 20, 1e-7), (np.maximum(np.arange(400), 200) // 4, 1e-3), (np.arange(400), 5e-3)],
    ids=["equal", "one heavy voter", "one vote each"],
)
def test_equals_the_definition_with_weights_and_controls(groups, tolerance):
    votes, weights = arena(groups=groups), 1.0 + np.arange(400) % 3
    params, parts = literal(votes, np.column_stack([design(votes), votes.longer, np.ones(400)]), weights)
    board = rate(votes, covar="longer", position=True, weights=weights)
    assert list(board.table.estimate[NAMES]) == approx(CENTRING @ params[:4], abs=1e-8)
    assert list(board.table.se[NAMES]) == approx(
        np.linalg.norm(parts.values[:, :4] @ CENTRING.T, axis=0), rel=tolerance
    )
    assert list(board.covariates.estimate) == approx(params[4:], abs=1e-8)
    assert list(board.covariates.se) == approx(np.linalg.norm(parts.values[:, 4:], axis=0), rel=tolerance)


def test_many_groups_equal_statsmodels_clustered_errors():
    votes = arena(10_000)
    model = sm.GLM(votes.wins, design(votes), family=sm.families.Binomial())
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": votes.prompt})
    pairs = rate(votes).pairs("ant").set_index("a").loc[NAMES[1:]]
    assert list(pairs.difference) == approx(list(fit.params), abs=1e-7)
    assert list(pairs.se) == approx(list(fit.bse), rel=2e-3)


def test_elo_is_the_same_in_other_units():
    logit, elo, unit = rate(arena(), covar="longer"), rate(arena(), covar="longer", scale="elo"), 400 / np.log(10)
    columns = ["estimate", "ci_low", "ci_high"]
    assert elo.table[columns].values == approx(1000 + unit * logit.table[columns].values)
    assert elo.covariates[columns].values == approx(unit * logit.covariates[columns].values)
    assert list(elo.pairs().p) == approx(list(logit.pairs().p))


@pytest.mark.parametrize(
    "words",
    [
        ("model_b", "tie (bothbad)", "model_a"),
        ("B", "Tie", " a "),
        ("[[B]]", "both_bad", "[[A]]"),
        ("model_2", "tie (inconsistent)", "Model 1"),
        ("right", "draw", "left"),
        ("0", "0.5", "1"),
    ],
)
def test_spellings_of_a_winner(words):
    votes = arena()
    assert rate(votes, votes.wins.map(dict(zip((0, 0.5, 1), words, strict=True)))).table.equals(rate(votes).table)


def test_a_winner_may_be_a_name_even_one_like_a_side():
    for names in (NAMES, np.array(["a", "b", "c", "tie-fighter", "e"])):
        votes = arena(names=names)
        winner = np.select([votes.wins == 1, votes.wins == 0], [votes.model_a, votes.model_b], "tie")
        assert rate(votes, winner).table.equals(rate(votes).table)


def test_a_winner_that_is_unclear_is_refused():
    votes = arena()
    for winner, message in [(votes.wins + 1, "pass 2 - "), (["error"] * 400, "error"), (["ant"] * 400, "ant")]:
        with pytest.raises(ValueError, match=message):
            rate(votes, winner)
    with pytest.raises(ValueError, match="the side that won or the model"):
        rate(arena(names=np.array(["A", "B"])), np.where(votes.wins > 0, "A", "B"))
    with pytest.warns(AutocorrWarning, match="differ only by case"):
        rate(votes.replace({"model_b": {"ant": "Ant"}}))


def test_votes_that_are_left_out_are_counted_in_every_export():
    board = rate(with_votes(("ant", "ant", 1, 0), ("ant", "bee", np.nan, 0), (None, "bee", 1, 0), ("new", "ant", 1, 0)))
    assert board.table.estimate[NAMES].equals(rate(arena()).table.estimate[NAMES])
    text = " ".join(board.to_table(notes="Mine.").as_text().split())
    assert "and itself, left out: 1" in text and "no finite rating: 1" in text and board.n_unscored == 2


def test_models_with_no_finite_rating_are_named_and_spoil_no_other():
    board = rate(
        with_votes(
            *[("top", "ant", 1, g) for g in range(3)],
            *[("bee", "low", 1, g) for g in range(3)],
            *[("far", "away", 0.5, g) for g in range(3)],
            *[("twin", other, wins, g) for other, wins in [("sister", 0.5), ("cat", 1)] for g in range(3)],
            ("once", "cat", 0.5, 0),
        )
    )
    words = {"top": "never loses", "low": "never wins", "far": "never meets", "twin": "no chain", "once": "one prompt"}
    assert all(word in board.reasons[name] for name, word in words.items())
    assert list(board.table.estimate[["top", "twin", "low"]]) == [np.inf, np.inf, -np.inf]
    columns = ["estimate", "se", "ci_low", "ci_high"]
    assert board.table.loc[NAMES, columns].values == approx(rate(arena()).table.loc[NAMES, columns].values)
    assert board.ranks()["rank"]["top"] == 1 and board.ranks()["rank"][NAMES].min() == 4
    assert "never loses" in board.summary()


def test_a_clean_sweep():
    board = rate(pd.DataFrame({"model_a": "new", "model_b": "old", "wins": 1, "prompt": range(9)}))
    assert board.table.estimate.to_dict() == {"new": np.inf, "old": -np.inf} and "never wins" in board.summary()


@pytest.mark.parametrize("n_links", [1, 3])
def test_a_difference_across_a_thin_link_rests_on_that_link(n_links):
    other = arena(names=np.array(list("vwxyz"))).assign(prompt=lambda d: d.prompt + 100)
    links = [("ant", "v", wins, 200 + g) for g in range(n_links) for wins in (1, 0, g % 2)]
    board = rate(pd.concat([with_votes(*links), other]))
    pairs, alone = board.pairs("ant").set_index("a"), rate(arena()).pairs("ant").set_index("a")
    assert pairs.p["bee"] == approx(alone.p["bee"], rel=0.02)
    if n_links == 1:
        assert np.isnan(pairs.p["v"]) and "one prompt alone" in board.reasons["ant"]
    else:
        assert pairs.p["v"] == approx(2 * stats.t.sf(abs(pairs.difference["v"] / pairs.se["v"]), 2))


def test_one_baseline_gives_the_logit_of_each_win_rate():
    votes = pd.DataFrame({"model_a": NAMES.repeat(60), "model_b": "ant", "prompt": np.tile(range(60), 5)})
    votes["wins"] = np.random.default_rng(0).beta(1, 3, 300)
    pairs = rate(votes).pairs("ant").set_index("a")
    shares = votes.groupby("model_a").wins.agg(["mean", "sem"]).loc[pairs.index]
    assert list(pairs.difference) == approx(list(special.logit(shares["mean"])))
    assert list(pairs.se) == approx(list(shares["sem"] / shares["mean"] / (1 - shares["mean"])))
    with pytest.raises(ValueError, match="'position' follows from which models meet"):
        rate(votes, position=True)


def test_votes_that_do_not_vary_still_leave_doubt():
    """Both orders, and a judge that always takes the first; then a model that is all but shut out."""
    votes = pd.DataFrame({"model_a": ["x", "y"] * 20, "model_b": ["y", "x"] * 20, "prompt": np.arange(40) // 2})
    pair = rate(votes.assign(wins=1)).pairs().iloc[0]
    assert pair.se == approx(0, abs=1e-9) and pair.ci_high > 0.05 and pair.p == approx(1)
    board = rate(votes.assign(wins=[0.999, 0.001] * 20))
    pair = board.pairs().iloc[0]
    assert 0.8 < special.expit(pair.ci_low) < 0.9 and 2 * board.table.ci_low["x"] == approx(pair.ci_low)
    assert rate(votes.assign(wins=[0.999, 0.001] * 20), alpha=pair.p).pairs().ci_low[0] == approx(0, abs=1e-6)


def test_controls_that_separate_or_repeat():
    votes = arena().assign(leak=lambda d: 1.0 * (d.wins == 1) * (d.prompt < 5), twice=lambda d: 2 * d.longer, none=0)
    assert rate(votes, covar="leak").reasons.str.contains("perfectly").all()
    assert rate(votes, covar="none").table.estimate.values == approx(rate(votes).table.estimate.values)
    huge = rate(votes, covar=1e6 * votes.longer).table
    assert huge.ci_low.values == approx(rate(votes, covar="longer").table.ci_low.values, rel=1e-4)
    with pytest.raises(ValueError, match="'twice' follows"):
        rate(votes, covar=["longer", "twice"])


def test_cells_are_fits_of_their_own_and_are_compared_on_the_models_that_both_rate():
    votes = arena(600, np.arange(600) // 30).assign(topic=["code", "math"] * 300)
    extra = pd.DataFrame({"model_a": "fox", "model_b": "eel", "wins": [1, 1, 1, 0] * 5, "prompt": range(20)})
    board = rate(pd.concat([votes, extra.assign(topic="code")], ignore_index=True), by="topic")
    alone = rate(votes, subset=votes.topic == "math").table
    assert board.table.xs("math", level="topic").ci_low[NAMES].values == approx(alone.ci_low[NAMES].values)

    (code, u), (math, v) = (literal(own, design(own), np.ones(300)) for _, own in votes.groupby("topic"))
    found = board.pairs(across="topic").set_index("model").loc[NAMES]
    assert list(found.difference) == approx(CENTRING @ (code - math))
    assert list(found.se) == approx(np.linalg.norm((u - v).values @ CENTRING.T, axis=0))
    assert list(rate(votes, by="topic", covar="longer").covariates.index) == [("longer", "code"), ("longer", "math")]


def test_equal_groups_tames_a_heavy_voter():
    votes = arena(groups=np.maximum(np.arange(400), 200) // 4)
    weights = 1 / votes.groupby("prompt").wins.transform("size")
    assert rate(votes, weights="equal_groups").table.se.values == approx(rate(votes, weights=weights).table.se.values)


def test_memory_does_not_grow_with_votes_times_models():
    votes = arena(50_000, np.arange(50_000), np.array([f"m{k}" for k in range(150)]))
    tracemalloc.start()
    rate(votes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 150 * 8 / 2


def test_margins_work_and_ratios_and_averages_are_refused():
    board = rate(arena().assign(topic=["code", "math"] * 200), by="topic")
    assert (board.pairs(margin=5).p_equivalent < 0.01).all()
    with pytest.raises(UnavailableError, match="no average"):
        board.average("topic")
    with pytest.raises(UnavailableError, match="zero is arbitrary"):
        rate(arena(), scale="elo").pairs(relative=True)


def test_other_types_of_column():
    votes = arena().query("wins != 0.5")
    expected, numbers = rate(votes).table.ci_low.values, dict(zip(NAMES, range(5), strict=True))
    numbered = votes.assign(model_a=votes.model_a.map(numbers), model_b=votes.model_b.map(numbers))
    for board in (
        rate(votes, votes.wins == 1),
        rate(votes.astype("category")),
        rate(votes.convert_dtypes()),
        rate(numbered),
        rate(numbered, numbered.model_a.where(votes.wins == 1, numbered.model_b)),
    ):
        assert board.table.ci_low.values == approx(expected) and "Ranks" in board.summary()


def test_a_choice_in_capitals_is_described_as_it_is_carried_out():
    board = rate(arena().assign(topic=["code", "math"] * 200), by="topic", scale="Elo")
    assert board.description.quantity == "Rating (Elo)"
    assert "jointly for each topic" in board.pairs_table(jointly="Family").notes[0]


def scheduled(opponents):
    """Every pair in ``opponents`` meets on each of 60 prompts. The first 20 are those on which "cat" does worst."""
    rng = np.random.default_rng(1)
    votes = pd.DataFrame([(a, b, k) for k in range(60) for a, b in opponents], columns=["model_a", "model_b", "prompt"])
    votes["longer"] = rng.normal(size=len(votes))
    lead = 0.5 * votes.longer - 2 * (votes.model_a == "cat") * (votes.prompt < 20) + rng.logistic(size=len(votes))
    return votes.assign(wins=1.0 * (lead > 0))


def has(votes, model):
    return (votes.model_a == model) | (votes.model_b == model)


def pair(board, a, b, **options):
    return board.pairs(b, **options).set_index("a").loc[a, ["difference", "se", "p", "n_shared"]].tolist()


DESIGNS = {
    "baseline": scheduled([(name, "ant") for name in NAMES[1:]]),
    "all pairs": scheduled([(a, b) for a in NAMES for b in NAMES if a > b]),
    "drawn at random": arena(600),
}


@pytest.mark.parametrize("options", [{}, {"covar": "longer"}, {"weights": "equal_groups"}])
@pytest.mark.parametrize("name", DESIGNS)
def test_a_model_that_lacks_prompts_is_compared_on_those_that_it_has(name, options):
    votes = DESIGNS[name]
    votes = votes[~(has(votes, "cat") & (votes.prompt < 20)) & ~(has(votes, "dog") & (votes.prompt >= 50))]
    board = rate(votes, **options)
    for other, prompts in {"bee": range(20, 60), "ant": range(20, 60), "dog": range(20, 50)}.items():
        shared = votes[votes.prompt.isin(prompts)]
        assert pair(board, "cat", other) == approx(pair(rate(shared, **options), "cat", other, shared=False), rel=5e-3)
    estimate = board.table.estimate
    assert pair(board, "eel", "bee")[0] == approx(estimate["eel"] - estimate["bee"])
    assert pair(board, "cat", "bee", shared=False)[0] == approx(estimate["cat"] - estimate["bee"])
    marks = board.to_frame().Note
    assert set(marks.index[marks == "‡"]) == {"cat", "dog"}


def test_a_copy_that_timed_out_on_hard_prompts_ties_with_its_original():
    votes = scheduled([("cat", "ant")])
    board = rate(pd.concat([votes, votes[votes.prompt >= 20].assign(model_a="copy")]))
    assert board.table.estimate["copy"] > board.table.estimate["cat"] + 0.3
    assert pair(board, "copy", "cat")[0] == approx(0, abs=1e-9)


@pytest.mark.parametrize("n_votes", [1, 2, 3, 6, 10, 30])
@pytest.mark.parametrize("n_models", [3, 5, 12])
def test_a_model_that_was_not_drawn_for_a_prompt_lacks_nothing(n_models, n_votes):
    board = rate(arena(3000, np.arange(3000) // n_votes, np.arange(n_models)))
    assert "‡" not in board.summary() and board.pairs().equals(board.pairs(shared=False))


def test_two_judges_are_compared_on_the_prompts_that_both_judged():
    votes = DESIGNS["baseline"]
    board = rate(pd.concat([votes.assign(judge="x"), votes[votes.prompt >= 20].assign(judge="y")]), by="judge")
    assert list(board.pairs(across="judge").difference) == approx([0] * 5, abs=1e-9)
    assert abs(board.pairs(across="judge", shared=False).difference).max() > 0.3


def test_a_control_that_the_shared_prompts_cannot_estimate_leaves_the_pair_empty():
    votes = DESIGNS["baseline"].assign(longer=lambda d: d.longer.where(d.prompt < 20, d.model_a == "bee"))
    board = rate(votes[~(has(votes, "cat") & (votes.prompt < 20))].astype({"longer": float}), covar="longer")
    assert np.isnan(pair(board, "cat", "bee")[0]) and "A pair is empty" in board.pairs_table().as_text()


def test_votes_that_lack_a_control_are_counted_by_model_and_no_model_vanishes():
    votes = arena()
    n = has(votes, "dog").sum()
    board = rate(votes.assign(longer=votes.longer.mask(has(votes, "dog"))), covar="longer")
    assert board.reasons.to_dict() == {"dog": "it has no scored vote"}
    assert f"lack a value of longer: {n} ({n} of {n} for dog," in " ".join(board.summary().split())
    others = rate(votes[~has(votes, "dog")], covar="longer")
    assert board.table.drop("dog").estimate.to_dict() == approx(others.table.estimate.to_dict())


def test_cells_with_other_models_get_a_note_and_a_cell_with_no_vote_a_reason():
    votes = arena().assign(topic=lambda d: np.array(["chat", "code"])[d.prompt % 2])
    assert "centred" not in rate(votes, by="topic").summary()
    assert "centred" in rate(votes[~(has(votes, "ant") & (votes.topic == "code"))], by="topic").as_latex(notes=[])
    board = rate(votes.assign(wins=votes.wins.where(votes.topic == "chat")), by="topic")
    assert board.reasons.to_dict() == {(name, "code"): "it has no scored vote" for name in NAMES}


def test_later_edits_to_the_frame_do_not_reach_the_pairs():
    votes = DESIGNS["baseline"][lambda d: ~(has(d, "cat") & (d.prompt < 20))].assign(weight=1.0)
    board, expected = rate(votes, weights="weight"), rate(votes).pairs()
    votes.loc[:, ["wins", "weight"]] = 0.0
    assert pickle.loads(pickle.dumps(board)).pairs().equals(expected)


@pytest.mark.parametrize("n_repeats", [2, 6])
@pytest.mark.parametrize("n_draws", [2, 4])
def test_a_pair_that_is_drawn_once_and_judged_several_times_is_still_drawn_at_random(n_draws, n_repeats):
    votes = arena(1200, np.arange(1200) // n_draws)
    votes = pd.concat([votes] * n_repeats)
    assert "Note" not in rate(votes).to_frame()
    timed_out = votes[~(has(votes, "cat") & (votes.prompt < 100))]
    assert n_draws == 2 or rate(timed_out).to_frame().Note.to_dict() == dict.fromkeys(NAMES, "") | {"cat": "‡"}


def test_all_pairs_of_some_models_drawn_for_each_prompt_lack_nothing():
    votes = DESIGNS["all pairs"]
    left_out = np.random.default_rng(0).choice(NAMES, 60)[votes.prompt]
    assert "Note" not in rate(votes[~has(votes, left_out)]).to_frame()


def test_months_with_other_voters_lack_nothing():
    votes = arena(3000, np.random.default_rng(1).integers(1500, size=3000)).assign(month=np.arange(3000) % 3)
    assert "Note" not in rate(votes, by="month").to_frame()


@pytest.mark.parametrize("name", ["baseline", "all pairs"])
@pytest.mark.parametrize("key", ["time", "series"])
def test_a_model_that_lacks_turns_is_marked_and_compared_on_those_that_it_has(name, key):
    votes = DESIGNS[name].assign(turn=lambda d: d.prompt // 20, prompt=lambda d: d.prompt % 20)
    votes = pd.concat([votes, votes.assign(prompt=votes.prompt + 20)])
    votes = votes[~(has(votes, "cat") & (votes.turn < 2))]
    board, unnamed = rate(votes, **{key: "turn"}), rate(votes)
    assert pair(board, "cat", "bee") == approx(pair(rate(votes[votes.turn == 2]), "cat", "bee"), rel=5e-3)
    for found, sign in ((board, "‡"), (unnamed, "¶")):
        assert found.to_frame().Note.to_dict() == dict.fromkeys(NAMES, "") | {"cat": sign}
        assert [row[-1] == sign for row in found.pairs_table().rows] == [
            "cat" in row for row in found.pairs_table().rows
        ]


@pytest.mark.parametrize("options", [{}, {"covar": "longer", "weights": "equal_groups"}])
def test_a_difference_stands_only_if_a_new_fit_would_hardly_move_it(options):
    rng = np.random.default_rng(2)
    votes = pd.DataFrame([(a, "base", k) for k in range(400) for a in NAMES], columns=["model_a", "model_b", "prompt"])
    votes = votes.assign(wins=1.0 * (rng.random(2000) < 0.4), longer=rng.normal(size=2000))[rng.random(2000) > 0.005]
    board, stood = rate(votes, **options), []
    for row, unmatched in zip(board.pairs().itertuples(), board.pairs(shared=False).difference, strict=True):
        shared = set(votes.prompt[has(votes, row.a)]) & set(votes.prompt[has(votes, row.b)])
        exact = pair(rate(votes[votes.prompt.isin(shared)], **options), row.a, row.b, shared=False)
        stood.append(row.difference == unmatched)
        assert row.difference == approx(exact[0], abs=0.11 * exact[1] if stood[-1] else 1e-8)
        assert (row.se, row.n_shared) == approx((exact[1], exact[3]), rel=0.02)
    assert any(stood) and not all(stood)


def test_a_clean_sweep_of_the_shared_prompts_is_explained():
    votes = DESIGNS["baseline"].assign(wins=lambda d: d.wins.mask((d.model_a == "bee") & (d.prompt >= 20), 1))
    board = rate(votes[~(has(votes, "cat") & (votes.prompt < 20))])
    assert pair(board, "bee", "cat")[0] == np.inf and "is infinite on" in board.pairs_table().as_latex()


def marked(board):
    marks = board.to_frame().Note
    return marks[marks != ""].to_dict()


def test_equal_groups_are_weighted_again_on_the_trials_that_two_models_share():
    votes = DESIGNS["all pairs"].assign(trial=lambda d: d.prompt // 20, prompt=lambda d: d.prompt % 20)
    is_shared = (votes.trial == 2) | (votes.prompt < 10)
    board = rate(votes[is_shared | ~has(votes, "cat")], series="trial", weights="equal_groups")
    assert pair(board, "cat", "bee") == approx(pair(rate(votes[is_shared], weights="equal_groups"), "cat", "bee"))


def test_a_schedule_is_told_even_if_every_model_times_out_often():
    votes, rng = DESIGNS["all pairs"], np.random.default_rng(0)
    for name in NAMES:
        votes = votes[~(has(votes, name) & votes.prompt.isin(rng.choice(60, 12, replace=False)))]
    assert marked(rate(votes)) == dict.fromkeys(NAMES, "‡")


@pytest.mark.parametrize("time", [None, "stamp"])
def test_a_model_that_lacks_some_of_its_pairings_is_marked(time):
    votes = pd.concat([DESIGNS["all pairs"].assign(prompt=lambda d, k=k: d.prompt + 60 * k) for k in range(3)])
    votes = votes[~(has(votes, "cat") & (has(votes, "ant") | has(votes, "bee")) & (votes.prompt % 60 < 40))]
    assert marked(rate(votes.assign(stamp=np.arange(len(votes))), time=time)) == {"cat": "¶"}


def test_a_model_whose_votes_go_missing_in_an_arena_is_marked():
    votes = arena(2000, np.arange(2000))
    assert marked(rate(votes.assign(wins=votes.wins.mask(has(votes, "cat") & (votes.longer > 1))))) == {"cat": "¶"}
    assert "Note" not in rate(votes.assign(wins=votes.wins.mask(votes.longer > 1))).to_frame()
