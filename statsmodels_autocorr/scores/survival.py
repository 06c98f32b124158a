"""How many turns a conversation lasts: from each turn's verdict to curves and a leaderboard of mean turns."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.answers import VOCABULARIES, as_scores
from ..data.design import EQUAL_GROUPS
from ..data.source import cut, numbers
from ..exceptions import OptionError
from ..hints import Frame, Variable, Variables
from ..options import check_count, check_share, listing, with_checked_options
from ..report.text.scores import SHORT_MARK, Mark
from .intervals.life_table import Curve, Exits, curve, restricted_mean
from .intervals.measurement import Measurement, measure
from .reading.turns import Coverage, Entries, Reading, Turns, cell_names
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult

EMPTY, PASSED, FAILED = 0, 1, 2
CITED = (
    "The share of conversations with no failure so far is the product-limit estimate (Kaplan and Meier 1958). "
    "Intervals are on an effective number of conversations (Wilson 1927; Korn and Graubard 1998)."
)
IF_CENSORED = "which flatters it if they were about to fail"
IF_UNEVEN = f'Each $group counts by its conversations, unless weights="{EQUAL_GROUPS}".'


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
    slots = Slots.of(reading.turns.take(scored), position, cut(failures == 1, scored))
    _check_repeats(slots, axis, reading)
    exits, losses = _follow(slots, axis)
    if weighting.by_column:
        exits = _weighted(exits, slots, cut(row_weights, scored))

    provenance = reading.provenance._replace(notes=[*reading.provenance.notes, *opening_notes])
    method = [f"Errors sum the Kaplan-Meier influences by {provenance.nouns.group}; intervals are Wilson's."]
    method += weighting.notes(provenance.nouns)
    if_uneven = "" if weighting.is_used else IF_UNEVEN
    quantity = f"Share with no failure ({verdicts.name})"
    description = Description(quantity, provenance, coverage, method, if_uneven, cited=CITED)
    return SurvivalResult(exits, losses, weighting, axis, verdicts.name, description, alpha)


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


class Slots(NamedTuple):
    """The verdicts laid out conversation after conversation and turn after turn, with no sort.

    A conversation of n rows cannot be followed beyond n turns. So it gets a slot for each of those, and one more, which
    stays empty. A row of a later turn lies past a gap, and has no slot.
    """

    turns: Turns
    position: Array
    conversations: Entries
    starts: Array  # each conversation's first slot
    slot: Array  # of each row; the very last one for a row that has none
    verdicts: Array  # in each slot: EMPTY, PASSED or FAILED

    @classmethod
    def of(cls, turns: Turns, position: Array, failed: Array) -> "Slots":
        series = turns.units("series")
        conversations = Entries(turns.cell, len(turns.labels), series, int(series.max()) + 1)
        rows = conversations.turns
        starts = rows.starts + np.arange(len(rows))
        verdicts = np.full(len(position) + len(rows), EMPTY, np.int8)
        slot = rows.spread(starts) + position
        slot[position >= rows.spread(rows.sizes)] = len(verdicts) - 1
        verdicts[slot] = failed + np.int8(PASSED)
        verdicts[-1] = EMPTY
        return cls(turns, position, conversations, starts, slot, verdicts)


def _check_repeats(slots: Slots, axis: pd.Index, reading: Reading) -> None:
    def repeats(rows: Array | slice) -> Array:
        return pd.Index(slots.conversations.turns.codes[rows] * len(axis) + slots.position[rows]).duplicated()

    has_no_slot = np.flatnonzero(slots.slot == len(slots.verdicts) - 1)
    have_own_slots = np.count_nonzero(slots.verdicts) + len(has_no_slot) == len(slots.slot)
    if have_own_slots and not repeats(has_no_slot).any():
        return
    repeated = np.flatnonzero(repeats(slice(None)))
    row = int(repeated[slots.turns.cell[repeated].argmin()])
    raise ValueError(
        f"{axis.name} = {axis[slots.position[row]]} has two verdicts where {reading.where(slots.turns, row)}. If these "
        "are different conversations, such as several runs of one question, name the column that tells them apart "
        "with series= or by=. If a run was logged twice, keep one with drop_duplicates."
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


def _follow(slots: Slots, axis: pd.Index) -> tuple[Exits, Losses]:
    """Follow each conversation from the first turn for as long as it has a verdict at every turn, and no failure."""
    turns, conversations = slots.turns, slots.conversations
    not_passed = np.flatnonzero(slots.verdicts != PASSED)
    stop = not_passed[not_passed.searchsorted(slots.starts)]
    failed = slots.verdicts[stop] == FAILED
    n_followed = stop - slots.starts + failed

    has_start = n_followed > 0
    no_start = conversations.by_cell(~has_start).astype(int)
    if (starts_later := no_start > np.maximum(conversations.count() - no_start, 1)).any():
        raise ValueError(
            f"The first turn is {axis.name} = {axis[0]}, and in {listing(cell_names(turns.labels, starts_later))} most "
            "conversations have no verdict there. survival needs a row for each turn, numbered alike in every "
            "conversation. If time holds timestamps, or starts at 0 in some logs and at 1 in others, number the turns "
            "again, as with groupby(...).cumcount()."
        )

    def by_turn(chosen: Array) -> Array:
        place = (n_followed[chosen] - 1) * len(turns.labels) + conversations.cell[chosen]
        return np.bincount(place, minlength=len(axis) * len(turns.labels)).reshape(len(axis), -1)

    is_censored, has_later = has_start & ~failed, n_followed < conversations.turns.sizes
    losses = Losses(no_start, by_turn(is_censored & has_later), by_turn(is_censored & ~has_later))

    cell, series, last, failed = (
        cut(each, has_start) for each in (conversations.cell, conversations.group, n_followed - 1, failed)
    )
    of_exits = Turns(cell, turns.labels, series, turns.n_groups)
    if turns.series is not None:
        group_of_series = np.empty(conversations.shape[1], np.intp)
        group_of_series[turns.series] = turns.group
        of_exits = replace(of_exits, group=group_of_series[series], series=series)
    return Exits(of_exits, last, np.ones(len(last)), failed, np.ones(len(last), bool)), losses


def _weighted(exits: Exits, slots: Slots, weights: Array) -> Exits:
    """Each conversation's exit with its weight, after one for each turn at which that changes."""
    by_slot = np.zeros(len(slots.verdicts))
    by_slot[slots.slot] = weights
    starts, n_followed = slots.starts[slots.verdicts[slots.starts] != EMPTY], exits.position + 1
    # These have an entry for each turn at risk.
    own = np.repeat(np.arange(len(starts)), n_followed)
    position = np.arange(len(own)) - (np.cumsum(n_followed) - n_followed)[own]
    weight, is_last = by_slot[starts[own] + position], position == exits.position[own]
    leaving = weight - np.roll(weight, -1) * ~is_last

    own, position, leaving, is_last = (each[leaving != 0] for each in (own, position, leaving, is_last))
    return Exits(exits.turns.at(own), position, leaving, exits.failed[own] & is_last, is_last)


def _with_equal_groups(statistic: Callable[[Exits], Measurement], exits: Exits) -> Measurement:
    """The weights are set here, since a group has fewer conversations once it is cut to those that two rows share."""
    return statistic(replace(exits, leaving=exits.turns.equal_weights()))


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
        self,
        exits: Exits,
        losses: Losses,
        weighting: Weighting,
        axis: pd.Index,
        event: Hashable,
        description: Description,
        alpha: float,
    ) -> None:
        self._exits, self._losses, self._axis, self._event = exits, losses, axis, event
        self._weighting, self._without_losses = weighting, description
        cells, n_turns = exits.turns.labels, int(exits.position.max()) + 1
        labels = cells.iloc[np.tile(np.arange(len(cells)), n_turns)].reset_index(drop=True)
        labels[axis.name] = axis[:n_turns].repeat(len(cells))
        curves = cast(Curve, self._measure(partial(curve, n_turns=n_turns)))
        super().__init__(curves, labels, _with_losses(description, losses, cells, axis), alpha)
        self._n_at_risk = curves.n_at_risk
        self.table.insert(self.table.columns.get_loc("n_groups") + 1, "n_at_risk", curves.n_at_risk[self._layout.order])

    def _measure(self, statistic: Callable[[Exits], Measurement]) -> Measurement:
        return measure(
            partial(_with_equal_groups, statistic) if self._weighting.equal_groups else statistic, self._exits
        )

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
        measurement = self._measure(partial(restricted_mean, k=k))
        if np.isnan(measurement.estimates.effect).all():
            most = exits.position.max() + 1
            raise ValueError(f"k={k} is past the end of every curve. The longest has {most:,} turns.")
        notes = [f"Each estimate is the sum of a curve's first {k:,} values, from {axis.name} {axis[0]}."]
        quantity = f"Mean turns before a failure ({self._event}), of the first {k:,}"
        description = replace(self._without_losses, quantity=quantity, notes=[*notes, *self.description.notes])
        description = _with_losses(description, self._losses, exits.turns.labels, axis[:k])
        _, at_gap, ended = self._losses.within(min(k, len(axis)))
        censored = Mark(SHORT_MARK, at_gap + ended > 0, "has censored conversations", IF_CENSORED)
        return ScoreResult(measurement, exits.turns.labels, description, self.alpha, marks=[censored])
