"""Kaplan and Meier's (1958) curve and its restricted mean, for many cells.

At turn s a cell has the weight Y(s) at risk, of which a share h(s) fails, and S(t) = Π_{s≤t} (1 − h(s)). Let
q(s) = 1/(Y(s)(1 − h(s))), and let H(t) = Σ_{s≤t} h(s)q(s) be Greenwood's sum. A conversation of weight w whose last
turn is b, with d = 1 if that is a failure, has this influence on S(t):

    −S(t) w (d q(b) − H(b))    if b ≤ t
     S(t) w H(t)               if it goes on

A group's contribution is the sum over its conversations, as in R's ``survfit(cluster=)``. It is divided by √(1 − the
group's share of the cell), as CR2 does, so that a curve without censoring has the errors of a mean.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np

from ...arrays import Array, ratio, stable_order
from ...inference.guard.bounded import run_share
from ...shards import Postponed
from ..reading.turns import Turns
from .contributions import Contributions
from .limits import BoundedEstimates
from .measurement import Measurement, missing_reasons
from .sample import Sample

ENDED = "no conversation is followed that far"
# A sum under this share of its terms is rounding.
CANCELLED = 1e-10


@dataclass(eq=False)
class Exits(Sample):
    """A row for each conversation's last turn at risk. If its weight changes, rows for those turns come before it."""

    position: Array  # the turn, counted from 0
    leaving: Array  # the weight that is no longer at risk after this turn; negative if the weight rises
    failed: Array
    is_last: Array

    @property
    def counted(self) -> Turns:
        return self.turns.take(self.is_last)

    @cached_property
    def life_table(self) -> "LifeTable":
        """If each group is one conversation of weight 1, those that end alike are copies, and one stands for all."""
        if len(self.turns.entries) < len(self.position) or (self.leaving != 1).any():
            return LifeTable(replace(self))  # a cycle of references would keep the arrays alive
        shape = len(self.turns.labels), int(self.position.max(initial=0)) + 1, 2
        counts = np.bincount(np.ravel_multi_index((self.turns.cell, self.position, self.failed), shape))
        kinds = np.flatnonzero(counts)
        cell, position, failed = np.unravel_index(kinds, shape)
        turns, ones = Turns(cell, self.turns.labels, np.arange(len(kinds)), len(kinds)), np.ones(len(kinds))
        return LifeTable(Exits(turns, position, ones, failed == 1, ones == 1), counts[kinds])


class Followed(NamedTuple):
    """How much of a cell censoring has left: what an uncensored sample with as many at risk would have started with."""

    n: Array  # conversations, by Kish's count
    n_groups: Array
    df: Array


def _from_here_on(by_turn: Array) -> Array:
    return np.cumsum(by_turn[::-1], axis=0)[::-1]


class LifeTable:
    """Each array has a row a turn and a column a cell, unless it says otherwise.

    The last row is one turn past the data. It shows whether a curve has reached 0 or is unknown from there on.
    ``copies`` is the number of groups that each entry stands for, by default one.
    """

    def __init__(self, exits: Exits, copies: Array | None = None) -> None:
        self.exits, self.entries = exits, exits.turns.entries
        self.copies = np.ones(len(self.entries)) if copies is None else copies
        self.exit_copies = self.entries.turns.spread(self.copies)
        self.shape = int(exits.position.max(initial=0)) + 2, len(exits.turns.labels)
        self.place = exits.position * self.shape[1] + exits.turns.cell  # for each exit, in the flattened table
        self.n_at_risk = _from_here_on(self._of_exits(exits.is_last)).astype(int)
        self.at_risk = _from_here_on(self._of_exits(exits.leaving))
        self.hazard = np.nan_to_num(ratio(self._of_exits(exits.leaving * exits.failed), self.at_risk))
        product = np.cumprod(1 - self.hazard, axis=0)
        # Once nobody is at risk the curve is unknown, unless it has reached 0.
        self.survival = np.where((self.n_at_risk > 0) | (product == 0), product, np.nan)
        self.q = np.where(self.survival > 0, ratio(1, self.at_risk * (1 - self.hazard)), 0)
        self.greenwood = np.cumsum(self.hazard * self.q, axis=0)

        # For each entry: its conversations, and CR2's factor.
        self.n_conversations = self.entries.sum(exits.is_last)
        share = self.entries.sum(exits.leaving) / self.at_risk[0, self.entries.cell]
        self.adjustment = np.where(share < 1, ratio(1, np.sqrt(abs(1 - share))), 0)
        # For each cell: its groups, and Kish's numbers of conversations and of groups.
        self.n_groups = self.entries.by_cell(self.copies).astype(int)
        self.effective_n = ratio(self.at_risk[0] ** 2, self.squares_by_conversation(exits.leaving))
        self.effective_groups = ratio(1, self.by_cell(share**2))

    def _total(self, place: Array, values: Array) -> Array:
        return np.bincount(place, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def _of_exits(self, per_exit: Array) -> Array:
        return self._total(self.place, self.exit_copies * per_exit)

    def by_cell(self, per_entry: Array) -> Array:
        return self.entries.by_cell(self.copies * per_entry)

    def squares_by_conversation(self, per_exit: Array) -> Array:
        """Each cell's sum of the squares of its conversations' totals."""
        is_last = self.exits.is_last
        totals = per_exit if is_last.all() else np.bincount(np.cumsum(is_last) - is_last, per_exit)
        return np.bincount(self.exits.turns.cell[is_last], self.exit_copies[is_last] * totals**2, self.shape[1])

    def exit_terms(self, q: Array) -> Array:
        """w (d q(b) − Σ_{s≤b} h(s)q(s)), for each exit."""
        expected = np.cumsum(self.hazard * q, axis=0)
        return self.exits.leaving * (self.exits.failed * q.take(self.place) - expected.take(self.place))

    def up_to(self, k: int) -> tuple[Array, Array, Array]:
        """Each cell's S(1) + … + S(k), each exit's influence on it, and each entry's contribution.

        In the influence, q(s)(S(s) + … + S(k)) takes the place of S(t)q(s).
        """
        counts = np.arange(self.shape[0])[:, None] < k
        still_to_come = _from_here_on(np.where(counts, self.survival, 0))
        influence = -self.exit_terms(self.q * still_to_come)
        return still_to_come[0], influence, self.adjustment * self.entries.sum(influence)

    def squares_and_cubes(self) -> tuple[Array, Array]:
        """Σu² and Σu³ at every turn, without forming each group's u at each turn.

        A group has u = S(t)(B H(t) − A), where B is its weight that goes on, and A is the sum of its exits' terms.
        These change only at an exit. So the binomial theorem gives the sums from running totals of AⁱBʲ.
        """
        grouping, adjustment = self.entries.turns, self.entries.turns.spread(self.adjustment)
        order = stable_order(grouping.codes * self.shape[0] + self.exits.position)
        exit_terms, leaving = (adjustment * self.exit_terms(self.q))[order], (adjustment * self.exits.leaving)[order]

        def within_entry(values: Array) -> Array:
            totals = np.append(0, np.cumsum(values))
            return totals[1:] - np.repeat(totals[grouping.starts], grouping.sizes)

        at_start = np.add.reduceat(leaving, grouping.starts)
        a, b = within_entry(exit_terms), np.repeat(at_start, grouping.sizes) - within_entry(leaving)
        a_after, b_after, a_before, b_before = (
            (np.ones(1), each, each * each, each * each * each) for each in (a, b, a - exit_terms, b + leaving)
        )
        place, copies = self.place[order], self.exit_copies[order]

        def term(i: int, j: int) -> Array:
            changes = self._total(place, copies * (a_after[i] * b_after[j] - a_before[i] * b_before[j]))
            total = np.cumsum(changes, axis=0) + (0 if i else self.by_cell(at_start**j))
            return comb(i + j, i) * (-1) ** i * self.greenwood**j * total

        squares, cubes = (np.array([term(i, power - i) for i in range(power + 1)]) for power in (2, 3))
        is_rounding = squares.sum(axis=0) < CANCELLED * abs(squares).sum(axis=0)
        return self.survival**2 * np.where(is_rounding, 0, squares.sum(axis=0)), self.survival**3 * cubes.sum(axis=0)

    @cached_property
    def followed(self) -> Followed:
        """One more failure at turn t would move the curve by S(t − 1)/Y(t), as it would a mean of Y(t)/S(t − 1)."""
        before = np.pad(self.survival[:-1], ((1, 0), (0, 0)), constant_values=1)
        last_turn = np.zeros(len(self.entries), np.intp)
        np.maximum.at(last_turn, self.entries.turns.codes, self.exits.position)
        groups_at_risk = _from_here_on(self._total(last_turn * self.shape[1] + self.entries.cell, self.copies))
        # The shares cannot rise, and they stay as they are once the curve has reached 0.
        of_weight, of_groups = (
            np.fmin.accumulate(ratio(each, before * each[0]), axis=0) for each in (self.at_risk, groups_at_risk)
        )
        df = np.maximum(self.effective_groups * of_groups - 1, 1)
        return Followed(self.effective_n * of_weight, groups_at_risk[0] * of_groups, df)

    def estimates(
        self, effect: Array, squares: Array, cubes: Array, followed: Followed, span: int, most_trials: Array
    ) -> BoundedEstimates:
        """A bounded mean's interval from 0 to ``span``, with the groups and conversations that are still followed."""
        has_error = (self.n_groups > 1) & ~np.isnan(effect)
        se, df = np.where(has_error, [np.sqrt(squares), followed.df], np.nan)
        jump = span * run_share(followed.n_groups, followed.n, se / span, cubes / span**3)
        step = span * ratio(self.n_at_risk[0], followed.n)
        effect, se, df, step, jump, most = map(np.ravel, np.broadcast_arrays(effect, se, df, step, jump, most_trials))
        return BoundedEstimates(effect, se, df, step=step, low=0.0, high=float(span), jump=jump, most_trials=most)


def _reasons(estimates: BoundedEstimates, n_groups: Array) -> Array:
    return np.where(np.isnan(estimates.effect) & (n_groups > 0), ENDED, missing_reasons(n_groups, estimates.se))


@dataclass(frozen=True, eq=False)
class Curve(Measurement):
    n_at_risk: Array


def _curve_contributions(exits: Exits, turns: Array) -> Contributions:
    """Every group's to S(t), turn after turn. Only comparisons and bands need them."""
    table = LifeTable(exits)
    entries, exit_terms, by_turn = table.entries, table.exit_terms(table.q), []
    for turn, survival, greenwood in zip(turns, table.survival[turns], table.greenwood[turns], strict=True):
        terms = np.where(exits.position <= turn, exit_terms, -exits.leaving * greenwood[exits.turns.cell])
        u = -survival[entries.cell] * table.adjustment * entries.sum(terms)
        by_turn.append(Contributions.of(entries, u, table.n_conversations))
    return Contributions.stacked(by_turn)


def curve(exits: Exits, n_turns: int) -> Curve:
    """S(t), with an output for each turn."""
    table = exits.life_table
    turns = np.minimum(np.arange(n_turns), table.shape[0] - 1)
    squares, cubes = table.squares_and_cubes()
    followed = Followed(*(each[turns] for each in table.followed))
    estimates = table.estimates(table.survival[turns], squares[turns], cubes[turns], followed, 1, table.effective_n)
    n_at_risk, n_groups = table.n_at_risk[turns], np.tile(table.n_groups, n_turns)
    n = np.cumsum(n_at_risk, axis=0).ravel()
    contributions = Postponed(_curve_contributions, exits, turns)
    return Curve(estimates, n, n_groups, _reasons(estimates, n_groups), contributions, n_at_risk.ravel())


def _mean_contributions(exits: Exits, k: int) -> Contributions:
    """The guard reads a conversation as k turns, since one failure can take them all."""
    table = LifeTable(exits)
    *_, u = table.up_to(k)
    return Contributions.of(table.entries, u, k * table.n_conversations)


def restricted_mean(exits: Exits, k: int) -> Measurement:
    """S(1) + … + S(k)."""
    table = exits.life_table
    mean, influence, u = table.up_to(k)

    # As for any bounded mean, the trials are at most those of independent conversations.
    squares, if_independent = table.by_cell(u * u), table.squares_by_conversation(influence)
    varies = np.sqrt(if_independent) > CANCELLED
    most_trials = np.where(varies, ratio(mean * (k - mean), if_independent), table.effective_n)
    squares = np.where(varies & (squares > CANCELLED * if_independent), squares, 0)
    # An unseen failure moves the sum by what it moves each turn, so the counts have their harmonic mean.
    followed = Followed(*(ratio(1, np.mean(ratio(1, each[:k]), axis=0)) for each in table.followed))
    estimates = table.estimates(mean, squares, table.by_cell(u * u * u), followed, k, most_trials)
    n, reasons = table.n_at_risk[:k].sum(axis=0), _reasons(estimates, table.n_groups)
    return Measurement(estimates, n, table.n_groups, reasons, Postponed(_mean_contributions, exits, k))
