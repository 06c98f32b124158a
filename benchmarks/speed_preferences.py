"""Ratings for 100 models from a million votes, beside evalica and arena-rank, which must be installed.

evalica gives bare ratings. arena-rank's intervals take the votes as independent, and its time leaves out compiling.
"""

import evalica
import numpy as np
import pandas as pd
from arena_rank.models.bradley_terry import BradleyTerry
from arena_rank.utils.data_utils import PairDataset
from harness import TINY, duration, machine, peak_megabytes, seconds, show

import statsmodels_autocorr as sma

N_VOTES = 20_000 if TINY else 1_000_000
OUTCOMES = {"model_a": evalica.Winner.X, "model_b": evalica.Winner.Y, "tie": evalica.Winner.Draw}


def arena(n_models):
    rng = np.random.default_rng(0)
    names, strength = np.array([f"model-{k}" for k in range(n_models)]), rng.normal(0, 0.7, n_models)
    a = rng.integers(n_models, size=N_VOTES)
    b, longer = (a + rng.integers(1, n_models, N_VOTES)) % n_models, rng.normal(size=N_VOTES)
    lead = strength[a] - strength[b] + 0.3 * longer + rng.logistic(size=N_VOTES)
    winner = np.array(["model_b", "tie", "model_a"])[np.digitize(lead, [-0.4, 0.4])]
    votes = pd.DataFrame({"model_a": names[a], "model_b": names[b], "winner": winner, "longer": longer})
    # A voter's share of the votes falls with the voter's rank, as in Zipf's law.
    voter = ((N_VOTES / 10) ** rng.random(N_VOTES)).astype(int)
    return votes.assign(vote=np.arange(N_VOTES), prompt=rng.integers(N_VOTES // 10, size=N_VOTES), voter=voter)


def against_a_baseline(n_models):
    """805 prompts, on which the judge fails 3 times in 1,000."""
    rng, (model, prompt) = np.random.default_rng(0), np.indices((n_models, 805)).reshape(2, -1)
    votes = pd.DataFrame({"model_a": model, "model_b": -1, "prompt": prompt, "longer": rng.normal(size=len(model))})
    lead = model / n_models + 0.3 * votes.longer + rng.normal(size=805)[prompt] + rng.logistic(size=len(model))
    return votes.assign(winner=np.where(lead > 0.5, "a", "b"))[rng.random(len(model)) > 0.003]


def with_arena_rank(votes):
    dataset = PairDataset.from_pandas(votes)
    return np.asarray(BradleyTerry(len(dataset.competitors)).compute_ratings_and_cis(dataset)["rating_lower"])


def main():
    votes = arena(100)
    winners = votes.winner.map(OUTCOMES).tolist()
    calls = {
        "evalica": lambda: evalica.bradley_terry(votes.model_a, votes.model_b, winners),
        "arena-rank": lambda: with_arena_rank(votes),
        "each vote its own group": lambda: sma.preferences(votes, "winner", groups="vote"),
        "10 votes a prompt": lambda: sma.preferences(votes, "winner", groups="prompt"),
        "  with ranks": lambda: sma.preferences(votes, "winner", groups="prompt").ranks(),
        "  with two controls": lambda: sma.preferences(votes, "winner", groups="prompt", covar="longer", position=True),
        "heavy voters": lambda: sma.preferences(votes, "winner", groups="voter"),
    }
    times = seconds(*calls.values())
    rows = [
        [name, duration(t), f"{times[0] / t:.2f}", f"{times[1] / t:.2f}"] for name, t in zip(calls, times, strict=True)
    ]
    show(machine("evalica", "arena-rank"), ["", "time", "evalica ÷ this", "arena-rank ÷ this"], rows)

    holed = against_a_baseline(6 if TINY else 60)
    waits = {
        name: seconds(lambda covar=covar: sma.preferences(holed, "winner", groups="prompt", covar=covar).ranks())
        for name, covar in {"none": None, "length": "longer"}.items()
    }
    show(
        "Ranks of 60 models that lack a few prompts", ["control", "time"], [[k, duration(*t)] for k, t in waits.items()]
    )

    frames = {n_models: arena(n_models) for n_models in (25, 100, 400)}
    peaks = {
        k: peak_megabytes(lambda own=own: sma.preferences(own, "winner", groups="vote")) for k, own in frames.items()
    }
    show("Memory, with each vote its own group", ["models", "MB"], [[k, f"{peak:.0f}"] for k, peak in peaks.items()])
    ours, theirs = calls["10 votes a prompt"]().table.estimate, 400 * np.log10(calls["evalica"]().scores)
    gap = (ours - 1000 - (theirs - theirs.mean())).abs().max()
    print(f"\nThe ratings differ from evalica's by at most {gap:.1g} points.")


if __name__ == "__main__":
    main()
