"""Preferences.

Each prompt or voter has a taste of its own for each model, so its votes go together. The truth is the fit to 100,000
groups. `worst rating` is the model that is missed most often, among the runs in which it has an interval, so chance
alone puts it about a point above the others. Where some model has no finite rating, the truth is centred on the rest.
`all pairs jointly` is how often any interval of `pairs()` misses, which bounds the same for the rank ranges.
Where a model times out, the truth of its differences is that on the groups that it has.
"""

from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import statsmodels_autocorr as sma

from .cells import Cell, detectable, judge, misses


class Arena(NamedTuple):
    strengths: tuple[float, ...] = (0, 0.3, 0.6, 0.9, 1.2)
    votes: int = 10  # in a group
    taste: float = 1.0  # the SD of a group's taste for a model, in logits
    ties: float = 0.4  # a vote within this many logits of even is a tie
    layout: str = "random"  # or "baseline", where all meet the first model, or "both orders"
    is_fractional: bool = False
    heavy_share: float = 0.0  # of the votes, from the first group
    rare_share: float = 1.0  # how often the last model is drawn, beside the others
    has_controls: bool = False
    timeouts: float = 0.0  # the second model has no votes in this share of the groups, those where it does worst

    def draw(self, n_groups, rng):
        k = len(self.strengths)
        if self.layout == "random":
            sizes = np.full(n_groups, self.votes)
            sizes[0] += round(self.heavy_share / (1 - self.heavy_share) * sizes.sum())
            group = np.repeat(np.arange(n_groups), sizes)
            chances = np.append(np.ones(k - 1), self.rare_share)
            a, b = np.argsort(rng.exponential(size=(len(group), k)) / chances)[:, :2].T
        else:
            pairs = [(m, 0) for m in range(1, k)]
            if self.layout == "both orders":
                pairs = [each for pair in combinations(range(k), 2) for each in (pair, pair[::-1])]
            group, (a, b) = np.arange(n_groups).repeat(len(pairs)), np.tile(np.transpose(pairs), n_groups)
        quality = np.add(self.strengths, self.taste * rng.normal(size=(n_groups, k)))
        longer = (a - b) / k + rng.normal(size=len(a))
        lead = quality[group, a] - quality[group, b] + self.has_controls * (0.3 + 0.5 * longer)
        lead += rng.logistic(size=len(a))
        wins = special.expit(3 * lead) if self.is_fractional else np.digitize(lead, [-self.ties, self.ties]) / 2
        names = np.array(list("ABCDEFGHIJKLMNOPQRST"))
        votes = pd.DataFrame({"model_a": names[a], "model_b": names[b], "wins": wins, "longer": longer, "group": group})
        is_hard = quality[:, 1] - quality[:, 0] < np.diff(self.strengths)[0] + 2**0.5 * special.ndtri(self.timeouts)
        return votes[~(is_hard[group] & ((a == 1) | (b == 1)))]

    def rate(self, votes):
        controls = {"covar": "longer", "position": True} if self.has_controls else {}
        return sma.preferences(votes, "wins", groups="group", scale="logit", **controls)


ARENAS = {
    "5 models, 10 votes a group": Arena(),
    "one vote a group, 3 models": Arena((0, 0.4, 0.8), votes=1),
    "12 models": Arena(tuple(np.linspace(0, 2, 12)), votes=12),
    "length and position": Arena(has_controls=True),
    "both orders, with position": Arena(layout="both orders", has_controls=True, taste=2),
    "mostly ties": Arena(ties=4),
    "one voter casts a third": Arena(heavy_share=1 / 3),
    "a model with few votes": Arena(rare_share=0.1),
    "a model wins 95%": Arena((0, 0.3, 0.6, 0.9, 4.3), ties=0),
    "a model wins 95%, and loses in bursts": Arena((0, 0.3, 0.6, 0.9, 8), votes=20, taste=3, ties=0),
    "a model times out on a quarter": Arena(timeouts=0.25),
    "one baseline, and a model times out on a quarter": Arena(layout="baseline", timeouts=0.25),
    "one baseline, fractional wins": Arena((0, -1.5, -0.5, 0.5), layout="baseline", is_fractional=True),
    "one baseline, fractional wins of 2% to 10%": Arena((0, -5, -4, -3), layout="baseline", is_fractional=True),
    "one baseline, and six weak models of eight": Arena(
        (0, -4, -4, -4, -4, -3, -3, -2, 0), layout="baseline", is_fractional=True
    ),
}


def worst(limits, name):
    """The runs of the row that is missed most often. ``limits`` has a row for each run and row of the table."""
    judged = []
    for _, own in limits.groupby(level=0):
        own = own[own.ci_low.notna()]
        figures = pd.DataFrame(judge(own.truth, own.ci_low, own.ci_high, detectable(own.estimate - own.truth)))
        judged.append(figures.assign(**{"no test": 1 - len(own) / limits.run.nunique()}, row=name))
    return max(judged, key=lambda each: each.miss.mean())


@cache
def truths(arena):
    """The ratings, and the difference of each two models in either order."""
    board = arena.rate(arena._replace(heavy_share=0).draw(100_000, np.random.default_rng(0)))
    gaps = board.pairs().set_index(["a", "b"]).difference
    return board.table.estimate, pd.concat([gaps, -gaps.swaplevel()]).to_dict()


def simulate(arena, n_groups, runs, rng):
    (truth, gaps), ratings, pairs = truths(arena), [], []
    for run in range(runs):
        board = arena.rate(arena.draw(n_groups, rng))
        rated = board.table.index[np.isfinite(board.table.estimate)]
        ratings.append(board.table.assign(truth=truth - truth[rated].mean(), run=run))
        found = board.pairs()
        true_gaps = np.array([gaps.get(pair) for pair in zip(found.a, found.b, strict=True)])
        missed = misses(true_gaps, found.ci_low, found.ci_high)
        pairs.append({"miss": missed.any(), "no test": found.ci_low.isna().any(), "row": ", all pairs jointly"})
    return pd.concat([worst(pd.concat(ratings), ", worst rating"), pd.DataFrame(pairs)])


def cells(options):
    for name, arena in ARENAS.items():
        for n_groups in (20, 50, 200):
            yield Cell("Ratings", f"{name}, G={n_groups}", partial(simulate, arena, n_groups))
