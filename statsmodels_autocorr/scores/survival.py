"""How many turns a conversation lasts: Kaplan and Meier's (1958) curve and its restricted mean, for many cells.

At turn s a cell has the weight Y(s) at risk, of which a share h(s) fails, and S(t) = Π_{s≤t} (1 − h(s)). Let
q(s) = 1/(Y(s)(1 − h(s))), and let H(t) = Σ_{s≤t} h(s)q(s) be Greenwood's sum. A conversation of weight w whose last
turn is b, with d = 1 if that is a failure, has this influence on S(t):

    −S(t) w (d q(b) − H(b))    if b ≤ t
     S(t) w H(t)               if it goes on

A group's contribution is the sum over its conversations, as in R's ``survfit(cluster=)``. It is divided by √(1 − the
group's share of the cell), as CR2 does, so that a curve without censoring has the errors of a mean.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from ..arrays import Array, ratio, stable_order
from ..data.answers import VOCABULARIES, as_scores
from ..data.design import EQUAL_GROUPS
from ..data.source import cut, numbers
from ..exceptions import OptionError
from ..hints import Frame, Variable, Variables
from ..inference.guard.bounded import run_share
from ..options import check_count, check_share, listing, with_checked_options
from ..report.text.scores import CENSORED_MARK, Mark
from ..shards import Postponed, Shards
from .intervals.contributions import Contributions
from .intervals.limits import BoundedEstimates
from .intervals.measurement import Measurement, measure, missing_reasons
from .intervals.sample import Sample
from .reading.turns import Coverage, Reading, Turns, cell_names
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult

ENDED = "no conversation is followed that far"
# A sum under this share of its terms is rounding.
CANCELLED = 1e-10
CITED = (
    "The share of conversations with no failure so far is the product-limit estimate (Kaplan and Meier 1958). "
    "Intervals are on an effective number of conversations (Wilson 1927; Korn and Graubard 1998)."
)
IF_CENSORED = "which flatters it if they were about to fail"
IF_UNEVEN = f'Each $group counts by its conversations, unless weights="{EQUAL_GROUPS}".'


@dataclass(eq=False)
class Exits(Sample):
    """A row for each conversation's last turn at risk. If its weight changes, rows for those turns come before it."""

    position: Array  # the turn, counted from 0
    leaving: Array  # the weight that is no longer at risk after this turn; negative if the weight rises
    failed: Array
    is_last: Array

    @cached_property
    def life_table(self) -> "LifeTable":
        # It gets a copy, since a cycle of references would keep the arrays alive.
        return LifeTable(replace(self))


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
    """

    def __init__(self, exits: Exits) -> None:
        self.exits, self.entries = exits, exits.turns.entries
        self.shape = int(exits.position.max(initial=0)) + 2, len(exits.turns.labels)
        self.place = exits.position * self.shape[1] + exits.turns.cell  # for each exit, in the flattened table
        self.n_at_risk = _from_here_on(self._total(self.place, exits.is_last)).astype(int)
        self.at_risk = _from_here_on(self._total(self.place, exits.leaving))
        self.hazard = np.nan_to_num(ratio(self._total(self.place, exits.leaving * exits.failed), self.at_risk))
        product = np.cumprod(1 - self.hazard, axis=0)
        # Once nobody is at risk the curve is unknown, unless it has reached 0.
        self.survival = np.where((self.n_at_risk > 0) | (product == 0), product, np.nan)
        self.q = np.where(self.survival > 0, ratio(1, self.at_risk * (1 - self.hazard)), 0)
        self.greenwood = np.cumsum(self.hazard * self.q, axis=0)

        # For each entry: its conversations, and CR2's factor.
        self.n_conversations = self.entries.sum(exits.is_last)
        share = self.entries.sum(exits.leaving) / self.at_risk[0, self.entries.cell]
        self.adjustment = np.where(share < 1, ratio(1, np.sqrt(abs(1 - share))), 0)
        # For each cell: Kish's numbers of conversations and of groups.
        self.effective_n = ratio(self.at_risk[0] ** 2, self.squares_by_conversation(exits.leaving))
        self.effective_groups = ratio(1, self.entries.by_cell(share**2))

    def _total(self, place: Array, values: Array | None = None) -> Array:
        return np.bincount(place, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def squares_by_conversation(self, per_exit: Array) -> Array:
        """Each cell's sum of the squares of its conversations' totals."""
        is_last = self.exits.is_last
        totals = per_exit if is_last.all() else np.bincount(np.cumsum(is_last) - is_last, per_exit)
        return np.bincount(self.exits.turns.cell[is_last], totals**2, self.shape[1])

    def exit_terms(self, q: Array) -> Array:
        """w (d q(b) − Σ_{s≤b} h(s)q(s)), for each exit."""
        expected = np.cumsum(self.hazard * q, axis=0)
        return self.exits.leaving * (self.exits.failed * q.take(self.place) - expected.take(self.place))

    def contributions(self, turns: Array) -> Contributions:
        """Those to S(t), turn after turn."""
        exits, entries, exit_terms, by_turn = self.exits, self.entries, self.exit_terms(self.q), []
        for turn, survival, greenwood in zip(turns, self.survival[turns], self.greenwood[turns], strict=True):
            terms = np.where(exits.position <= turn, exit_terms, -exits.leaving * greenwood[exits.turns.cell])
            u = -survival[entries.cell] * self.adjustment * entries.sum(terms)
            by_turn.append(Contributions.of(entries, u, self.n_conversations))
        return Contributions.stacked(by_turn)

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
        place = self.place[order]

        def term(i: int, j: int) -> Array:
            changes = self._total(place, a_after[i] * b_after[j] - a_before[i] * b_before[j])
            total = np.cumsum(changes, axis=0) + (0 if i else self.entries.by_cell(at_start**j))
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
        groups_at_risk = _from_here_on(self._total(last_turn * self.shape[1] + self.entries.cell))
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
        has_error = (self.entries.count() > 1) & ~np.isnan(effect)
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


def curve(exits: Exits, n_turns: int) -> Curve:
    """S(t), with an output for each turn."""
    table = exits.life_table
    turns = np.minimum(np.arange(n_turns), table.shape[0] - 1)
    squares, cubes = table.squares_and_cubes()
    followed = Followed(*(each[turns] for each in table.followed))
    estimates = table.estimates(table.survival[turns], squares[turns], cubes[turns], followed, 1, table.effective_n)
    n_at_risk, n_groups = table.n_at_risk[turns], np.tile(table.entries.count(), n_turns)
    n = np.cumsum(n_at_risk, axis=0).ravel()
    # These grow with the groups times the turns, and only comparisons and bands need them.
    contributions = Postponed(partial(table.contributions, turns))
    return Curve(estimates, n, n_groups, _reasons(estimates, n_groups), contributions, n_at_risk.ravel())


def restricted_mean(exits: Exits, k: int) -> Measurement:
    """S(1) + … + S(k). In the influences on it, q(s)(S(s) + … + S(k)) takes the place of S(t)q(s)."""
    table = exits.life_table
    entries, counts = table.entries, np.arange(table.shape[0])[:, None] < k
    still_to_come = _from_here_on(np.where(counts, table.survival, 0))
    mean, influence = still_to_come[0], -table.exit_terms(table.q * still_to_come)
    u = table.adjustment * entries.sum(influence)

    # As for any bounded mean, the trials are at most those of independent conversations.
    squares, if_independent = entries.by_cell(u * u), table.squares_by_conversation(influence)
    varies = np.sqrt(if_independent) > CANCELLED
    most_trials = np.where(varies, ratio(mean * (k - mean), if_independent), table.effective_n)
    squares = np.where(varies & (squares > CANCELLED * if_independent), squares, 0)
    # An unseen failure moves the sum by what it moves each turn, so the counts have their harmonic mean.
    followed = Followed(*(ratio(1, np.mean(ratio(1, each[:k]), axis=0)) for each in table.followed))
    estimates = table.estimates(mean, squares, entries.by_cell(u * u * u), followed, k, most_trials)
    # The guard reads a conversation as k turns, since one failure can take them all.
    n, contributions = table.n_at_risk[:k].sum(axis=0), Contributions.of(entries, u, k * table.n_conversations)
    return Measurement(estimates, n, entries.count(), _reasons(estimates, entries.count()), Shards(contributions))


@with_checked_options
def survival(
    data: Frame,
    failed: Variable,
    *,
    groups: Variable,
    time: Variable,
    series: Variables | None = None,
    by: Variables | None = None,
    weights: Variable | None = None,
    subset: Variable | None = None,
    alpha: float = 0.05,
) -> "SurvivalResult":
    """The share of conversations with no failure up to and including each turn, with clustered intervals.

    Parameters
    ----------
    data : DataFrame
        One row a turn, in any order.
    failed : str or array-like
        1, True or yes at a turn that fails. Turns after a conversation's first failure play no part.
    groups : str or array-like
        The unit that was sampled. If the models answered the same questions, name the question, and comparisons are
        paired. Otherwise name the conversation.
    time : str or array-like
        The turn's number. It may count from 0, from 1 or from any other number, if all conversations start alike.
    series : str or list of str, optional
        The conversation, where a group has several in one cell, such as repeated runs of a question.
    by : str or list of str, optional
        A curve for each of their values.
    weights : str or array-like, optional
        Each turn's weight, or ``"equal_groups"`` to count every group of a cell equally.
    subset : array-like, optional
        The rows to use, as a boolean mask or as index labels.
    alpha : float, default 0.05
        One less the intervals' coverage.

    Returns
    -------
    SurvivalResult
        Indexed by ``by`` and then the turn.

    Notes
    -----
    The estimate is Kaplan and Meier's. A conversation that ends without a failure is censored: it counts for as long
    as it was seen. So is one that comes to an absent turn or a missing verdict, since its first failure may have been
    there. The curve takes censored conversations to last like those that go on. If they would not, as when a model
    times out where it is about to fail, count the timeout as a failure. docs/methods.md has the definitions.

    Examples
    --------
    >>> import statsmodels_autocorr as sma
    >>> df = sma.datasets.benchmark()
    >>> curve = sma.survival(df, ~df.passed, time="turn", by="model", groups="question")
    >>> int(curve.table.n_at_risk["small", 1])
    150
    >>> curve.mean_turns(6).table.index[-1]
    'small'
    """
    alpha = check_share("alpha", alpha)
    reading = Reading.of(data, groups, by, subset, series, time)
    if len(reading.provenance.time) != 1:
        raise OptionError("time must be one column: the number of the turn within its conversation.")
    verdicts, clock = reading.column(failed, "failed"), reading.column(reading.listed(time)[0], "time")
    if clock.name in reading.turns.labels:
        raise OptionError(f"by names {clock.name!r}, which is the time. Leave it out: the curve runs along it already.")
    failures, (weighting, row_weights) = _failures(verdicts), Weighting.read(reading, weights)
    has_verdict, counts = ~np.isnan(failures), clock.notna().to_numpy() & (row_weights > 0)
    scored = has_verdict & counts
    needed = weighting.needs(f"values of {verdicts.name!r} and {clock.name!r}")
    coverage = Coverage.of(reading.coverage(scored), needed)

    position, axis = _turn_axis(cut(clock, scored))
    opening_notes = list(_blank_turns(clock[counts & ~has_verdict], axis, verdicts.name))
    rows = slice(None) if scored.all() else scored
    spells = _spells(reading.turns.take(scored), position, failures[rows] == 1, row_weights[rows])
    _check_repeats(spells, axis, reading)
    exits, losses = _follow(spells, axis)
    if weighting.equal_groups:
        entries = exits.turns.entries.turns
        exits = replace(exits, leaving=entries.spread(1 / entries.sizes))

    provenance = reading.provenance._replace(notes=[*reading.provenance.notes, *opening_notes])
    method = [f"Errors sum the Kaplan-Meier influences by {provenance.nouns.group}; intervals are Wilson's."]
    method += weighting.notes(provenance.nouns)
    if_uneven = "" if weighting.is_used else IF_UNEVEN
    quantity = f"Share with no failure ({verdicts.name})"
    description = Description(quantity, provenance, coverage, method, if_uneven, cited=CITED)
    return SurvivalResult(exits, losses, axis, verdicts.name, description, alpha)


def _failures(column: pd.Series) -> Array:
    values = as_scores(column, "failed")
    if (is_odd := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise ValueError(
            f"failed must be 1 or True at a failure and 0 or False elsewhere, and {column.name!r} has values such as "
            f"{values[is_odd][0]:g}. Compare it with a threshold first."
        )
    # As scores, "fail" and "incorrect" are 0, which here would turn the curve upside down.
    words = set() if column.dtype.kind in "biuf" else {str(each).strip().casefold() for each in column.unique()}
    if grades := sorted(word for vocabulary in VOCABULARIES[1:] for word in words & vocabulary.keys()):
        raise ValueError(f"{column.name!r} holds {listing(grades)}. Use .map() to make it True at a failure.")
    return values


def _turn_axis(clock: pd.Series) -> tuple[Array, pd.Index]:
    """The turns at which some conversation has a verdict, in order, and each row's position among them."""
    codes, distinct = pd.factorize(clock)
    values, place = np.unique(numbers(pd.Series(distinct, name=clock.name), "time"), return_inverse=True)
    is_whole = (values % 1 == 0).all() and abs(values).max() < 2**53
    return place[codes], pd.Index(values.astype(int) if is_whole else values, name=clock.name)


def _blank_turns(unscored_times: pd.Series, axis: pd.Index, failed: Hashable) -> Iterator[str]:
    """Opening turns that are never judged set the scene, and get a note. Such a turn later on is refused."""
    blank = np.setdiff1d(numbers(unscored_times.drop_duplicates(), "time"), axis)
    if len(within := blank[(axis[0] < blank) & (blank < axis[-1])]):
        raise ValueError(
            f"No conversation has a value of {failed!r} at {axis.name} = {listing(f'{each:g}' for each in within)}, "
            "where its first failure may have been. If none can fail there, fill in 0 or leave those rows out with "
            "subset=. Otherwise keep only the earlier turns."
        )
    if (blank < axis[0]).any():
        yield f"No conversation has a verdict before {axis.name} {axis[0]}, so the turns are counted from there."


class Spells(NamedTuple):
    """Runs of successive turns with one weight, by conversation and then by turn."""

    turns: Turns
    first: Array
    last: Array
    first_failure: Array  # after ``last`` if there is none
    weights: Array
    has_next: Array  # whether the next spell is of the same conversation


def _spells(turns: Turns, position: Array, failed: Array, weights: Array) -> Spells:
    """Neighbouring rows are joined before the sort, which leaves little to sort in a log that is mostly in order."""
    cell, series = turns.cell, turns.units("series")
    breaks = np.diff(position) != 1
    for each in (cell, series, weights):
        breaks |= each[1:] != each[:-1]
    starts = np.flatnonzero(np.append(True, breaks))
    first, lengths = position[starts], np.diff(starts, append=len(position))
    failing_rows = np.flatnonzero(np.append(failed, True))
    first_failure = first + failing_rows[failing_rows.searchsorted(starts)] - starts

    cell, series = cell[starts], series[starts]
    conversation = cell * (int(series.max()) + 1) + series
    order = stable_order(conversation * (int(first.max()) + 1) + first)
    has_next = np.append(np.diff(conversation[order]) == 0, False)
    first, last, first_failure = first[order], (first + lengths - 1)[order], first_failure[order]
    group = turns.group[starts][order]
    of_spells = Turns(cell[order], turns.labels, group, turns.n_groups, None if turns.series is None else series[order])
    return Spells(of_spells, first, last, first_failure, weights[starts][order], has_next)


def _check_repeats(spells: Spells, axis: pd.Index, reading: Reading) -> None:
    if not (overlaps := spells.has_next[:-1] & (spells.first[1:] <= spells.last[:-1])).any():
        return
    row = int(overlaps.argmax()) + 1
    where = reading.where(spells.turns, row)
    raise ValueError(
        f"{axis.name} = {axis[spells.first[row]]} has two verdicts where {where}. If these are different "
        "conversations, such as several runs of one question, name the column that tells them apart with series= or "
        "by=. If a run was logged twice, keep one with drop_duplicates."
    )


class Losses(NamedTuple):
    """Each cell's conversations that are not followed to a failure."""

    no_start: Array  # with no verdict at the first turn
    # These have a row for each turn, and count those that are censored after it.
    at_gap: Array  # with a later verdict
    ended: Array  # with none

    def within(self, n_turns: int) -> tuple[Array, Array, Array]:
        """Each cell's three counts, of those that are lost before the last of so many turns."""
        return self.no_start, self.at_gap[: n_turns - 1].sum(axis=0), self.ended[: n_turns - 1].sum(axis=0)


def _follow(spells: Spells, axis: pd.Index) -> tuple[Exits, Losses]:
    """Follow each conversation from the first turn for as long as it has a verdict at every turn, and no failure."""
    turns, first, last, first_failure, weights, has_next = spells
    failed, last = first_failure <= last, np.minimum(last, first_failure)
    goes_on = has_next & ~failed & (np.roll(first, -1) == last + 1)
    # Spells that go on from one another form a chain, which is at risk if it starts at the first turn.
    chains = np.flatnonzero(~np.roll(goes_on, 1))
    at_risk = np.repeat(first[chains] == 0, np.diff(chains, append=len(first)))
    is_censored = at_risk & ~goes_on & ~failed

    def by_cell(chosen: Array) -> Array:
        return np.bincount(turns.cell[chosen], minlength=len(turns.labels))

    def by_turn(chosen: Array) -> Array:
        place = last[chosen] * len(turns.labels) + turns.cell[chosen]
        return np.bincount(place, minlength=len(axis) * len(turns.labels)).reshape(len(axis), -1)

    no_start = by_cell(~np.roll(has_next, 1) & ~at_risk)
    losses = Losses(no_start, by_turn(is_censored & has_next), by_turn(is_censored & ~has_next))
    if (starts_later := no_start > np.maximum(by_cell(first == 0), 1)).any():
        raise ValueError(
            f"The first turn is {axis.name} = {axis[0]}, and in {listing(cell_names(turns.labels, starts_later))} most "
            "conversations have no verdict there. survival needs a row for each turn, numbered alike in every "
            "conversation. If time holds timestamps, or starts at 0 in some logs and at 1 in others, number the turns "
            "again, as with groupby(...).cumcount()."
        )
    leaving = weights - np.roll(weights, -1) * goes_on
    rows = np.flatnonzero(at_risk & (leaving != 0))
    series = None if turns.series is None else turns.series[rows]
    of_exits = Turns(turns.cell[rows], turns.labels, turns.group[rows], turns.n_groups, series)
    return Exits(of_exits, last[rows], leaving[rows], failed[rows], ~goes_on[rows]), losses


def _with_losses(description: Description, losses: Losses, labels: pd.DataFrame, axis: pd.Index) -> Description:
    notes = [*description.provenance.notes, *_data_notes(losses, labels, axis)]
    return replace(description, provenance=description.provenance._replace(notes=notes))


def _data_notes(losses: Losses, labels: pd.DataFrame, axis: pd.Index) -> Iterator[str]:
    texts = (
        f"Conversations left out for want of a verdict at {axis.name} {axis[0]}",
        "Conversations censored at an absent turn or a missing verdict, whose later turns are not used",
        f"Conversations that end before {axis.name} {axis[-1]} with no failure, and are taken to last like the others",
    )
    for text, counts in zip(texts, losses.within(len(axis)), strict=True):
        if counts.any():
            most_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            names = labels.iloc[most_first].astype(str).to_numpy().tolist()
            cells = (f"{count:,} in {' / '.join(name)}" for count, name in zip(counts[most_first], names, strict=True))
            yield f"{text}: {counts.sum():,}" + (f" ({listing(cells)})." if len(labels) > 1 else ".")


class SurvivalResult(ScoreResult):
    """The result of :func:`survival`: a score result with a row for each cell and turn.

    Its ``table`` also has ``n_at_risk``, the conversations that come to a turn with no earlier failure and have a
    verdict there. ``n`` adds these up over the turns so far, and ``n_groups`` counts the groups at the first turn.
    """

    def __init__(
        self, exits: Exits, losses: Losses, axis: pd.Index, event: Hashable, description: Description, alpha: float
    ) -> None:
        self._exits, self._losses, self._axis, self._event = exits, losses, axis, event
        self._without_losses = description
        cells, n_turns = exits.turns.labels, int(exits.position.max()) + 1
        labels = cells.iloc[np.tile(np.arange(len(cells)), n_turns)].reset_index(drop=True)
        labels[axis.name] = axis[:n_turns].repeat(len(cells))
        curves = cast(Curve, measure(partial(curve, n_turns=n_turns), exits))
        super().__init__(curves, labels, _with_losses(description, losses, cells, axis), alpha)
        self._n_at_risk = curves.n_at_risk
        self.table.insert(self.table.columns.get_loc("n_groups") + 1, "n_at_risk", curves.n_at_risk[self._layout.order])

    def _remaining(self) -> tuple[str, Array]:
        return "conversations at risk", self._n_at_risk

    @with_checked_options
    def mean_turns(self, k: int) -> ScoreResult:
        """The mean number of turns before the first failure, among the first ``k``, as a leaderboard.

        Parameters
        ----------
        k : int
            The number of turns that count, whether they are numbered from 0 or from 1. A conversation that fails at
            its first turn scores 0, and one with no failure in these turns scores ``k``.

        Returns
        -------
        ScoreResult
            A row for each curve, with the sum of its first ``k`` values. A curve that ends earlier has no estimate,
            unless it has reached 0.
        """
        k, exits, axis = check_count("k", k), self._exits, self._axis
        steps = np.diff(axis[:k])
        if not np.allclose(steps, steps[:1]):
            raise ValueError(
                f"mean_turns counts turns, and the values of {axis.name!r} that have a verdict are not evenly spaced: "
                f"{listing(axis[:k], 12)}. To count each as one turn, number them 1, 2, 3 and so on."
            )
        measurement = measure(partial(restricted_mean, k=k), exits)
        if np.isnan(measurement.estimates.effect).all():
            most = exits.position.max() + 1
            raise ValueError(f"k={k} is past the end of every curve. The longest has {most:,} turns.")
        notes = [f"Each estimate is the sum of a curve's first {k:,} values, from {axis.name} {axis[0]}."]
        quantity = f"Mean turns before a failure ({self._event}), of the first {k:,}"
        description = replace(self._without_losses, quantity=quantity, notes=[*notes, *self.description.notes])
        description = _with_losses(description, self._losses, exits.turns.labels, axis[:k])
        _, at_gap, ended = self._losses.within(min(k, len(axis)))
        censored = Mark(CENSORED_MARK, at_gap + ended > 0, "has censored conversations", IF_CENSORED)
        return ScoreResult(measurement, exits.turns.labels, description, self.alpha, marks=[censored])
