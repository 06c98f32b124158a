"""Comparisons on what two rows share.

A model that timed out on the hard questions has a higher mean than its own copy that answered them all. So if two rows
are paired and either has groups, series or turns that the other lacks, the statistic is worked out again on those that
they share. Many such pairs are the cells of one call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple, get_args

import numpy as np

from ...arrays import Array
from ...inference.estimates import Estimates
from ...progress import progress_bar
from ...shards import Shards
from ..intervals.measurement import Family, Measurement, Origin
from ..intervals.sample import Cells, Cut, Overlap
from ..reading.turns import Unit

# One call of a statistic has about this many cells at most. It has twice the data's turns at most, if that is more.
MOST_CELLS, MOST_TURNS = 128, 2**16
UNITS: tuple[Unit, ...] = get_args(Unit)


class Matching(NamedTuple):
    """What each two rows a and b of a family are compared on."""

    unit: Array  # a place in UNITS
    has_more: Array  # whether a and b are paired, and a has units that b lacks
    stand_in: Array  # the first cell of the family that has just the same of those units as b
    is_unpaired: Array  # whether both have data, and each keeps all of its own
    overlaps: Array  # whether they are unpaired, but have some groups in common
    is_uneven: bool  # whether some pair has unequal numbers of turns in a unit that it is compared on
    has_fewer: Array  # whether a has fewer turns than b in all the units that they are compared on


def _are_paired(n_shared: Array) -> Array:
    """Whether more than half of the smaller row's groups are in the other, or both rows' lie within a third's.

    Rows within a third were set the same questions, so they are paired on as few as give an error.
    """
    n_groups = np.diag(n_shared)
    is_within = (n_shared == n_groups[:, None]).astype(np.float32)
    share_most = 2 * n_shared > np.minimum.outer(n_groups, n_groups)
    return np.asarray(share_most | ((is_within @ is_within.T > 0) & (n_shared >= 2)))


def _matching(cells: Array, overlaps: dict[Unit, Overlap], same_rows: Array) -> Matching:
    """Paired rows are cut to the finest unit whose ids they share, if that cuts more than their groups do.

    Ids are shared if there is one in common for most shared groups, which timestamps or each model's own ids are not.
    Raters and detectors of the ``same_rows`` are always paired.
    """
    groups = overlaps["group"]
    both_have_data = np.outer(np.diag(groups.n_shared), np.diag(groups.n_shared)) > 0
    is_paired = _are_paired(groups.n_shared) | (same_rows & both_have_data)

    unit_of, stand_in = np.full(is_paired.shape, UNITS.index("group"), np.int8), np.tile(cells, (len(cells), 1))
    is_free, is_uneven = is_paired.copy(), False
    has_more, has_fewer = np.zeros_like(is_paired), np.zeros_like(is_paired)
    for unit, overlap in overlaps.items():
        shares_ids = same_rows if unit == "row" else 2 * overlap.n_shared > groups.n_shared
        cuts_more = overlap.n_turns < groups.n_turns
        chosen = is_free if unit == "group" else is_free & shares_ids & (cuts_more | cuts_more.T)
        is_within = overlap.n_shared == np.diag(overlap.n_shared)[:, None]
        unit_of[chosen] = UNITS.index(unit)
        np.copyto(stand_in, cells[(is_within & is_within.T).argmax(axis=1)], where=chosen)
        has_more |= chosen & ~is_within
        is_uneven |= bool((chosen & (overlap.unevenness > 0)).any())
        has_fewer |= chosen & (overlap.n_turns < overlap.n_turns.T)
        is_free = is_free & ~chosen
    is_unpaired = both_have_data & ~is_paired
    share_some = is_unpaired & (groups.n_shared > 0)
    return Matching(unit_of, has_more, stand_in, is_unpaired, share_some, is_uneven, has_fewer)


@singledispatch
def matchings(origin: Origin | None, families: Sequence[Array]) -> list[Matching | None]:
    """One for each family, or None where its rows cover the same turns. Averages have a form of their own."""
    if origin is None:
        return [None] * len(families)
    return match_cells(origin.cells, [origin.cell(rows) for rows in families], origin.n_cells, origin.samples_differ)


def match_cells(
    data: Shards[Cells], families: Sequence[Array], n_cells: int, samples_differ: bool = False
) -> list[Matching | None]:
    """The same for families of cells. Each sample has ``n_cells``."""
    found: list[Matching | None] = [None] * len(families)
    cells = {k: own for k, own in enumerate(families) if len(own) and np.ptp(own)}
    if not cells:
        return found
    spans_samples = samples_differ and any(np.ptp(own // n_cells) for own in cells.values())
    named = {*data.sum(Cells.named_units), *["row"] * spans_samples}
    units = [unit for unit in UNITS if unit in named]
    if not data.sum(Cells.differ, units[0]):
        return found

    sums = {unit: data.sum(Cells.overlaps, list(cells.values()), unit) for unit in units}
    for place, (k, own) in enumerate(cells.items()):
        same_rows = np.equal.outer(own % n_cells, own % n_cells)
        found[k] = _matching(own, {unit: Overlap(*sums[unit][place]) for unit in units}, same_rows)
    return found


@dataclass(frozen=True)
class Gaps:
    """What a reader should know about the data behind rows that are compared."""

    lacks: Array  # for each row, whether a row that it overlaps has units that it lacks
    units: list[Unit]  # the kinds of unit that are lacking
    is_uneven: bool  # whether paired rows have unequal numbers of turns in a unit
    has_fewer: Array  # for each row, whether it has fewer turns than another in the units that they share
    has_unpaired: bool  # whether some two rows each keep all their data, though they cover different groups

    @classmethod
    def of(cls, n_rows: int, families: Sequence[Array], matched: Sequence[Matching | None]) -> "Gaps":
        lacks, has_fewer, units = np.zeros(n_rows, bool), np.zeros(n_rows, bool), set()
        found = [(rows, own) for rows, own in zip(families, matched, strict=True) if own is not None]
        for rows, own in found:
            lacks[rows] |= (own.has_more | own.overlaps).any(axis=0)
            has_fewer[rows] |= own.has_fewer.any(axis=1)
            units |= {UNITS[place] for place in np.unique(own.unit[own.has_more | own.overlaps])}
        is_uneven, has_unpaired = any(own.is_uneven for _, own in found), any(own.is_unpaired.any() for _, own in found)
        return cls(lacks, sorted(units), is_uneven, has_fewer, has_unpaired)


class ComparedRows(NamedTuple):
    """Rows of a measurement, and which of them are compared: those at ``first`` less those at ``second``."""

    rows: Array
    first: Array
    second: Array


class Batch(NamedTuple):
    """Some of the pairs asked for, in a measurement on the turns that they are compared on."""

    places: Array  # among all the pairs, which are counted on from one family to the next
    measurement: Measurement
    family: Family
    first: Array
    second: Array

    def differences(self) -> Estimates:
        return self.measurement.differences(self.family, self.first, self.second)


class Recuts(NamedTuple):
    """Comparisons to estimate again. Each of the two rows keeps the units that some cell has, which may be its own."""

    places: Array
    rows: Array  # 2 × pairs
    kept: Array  # 2 × pairs: those cells
    patterns: Array  # 2 × pairs: the rows' stand-ins
    units: Array  # places in UNITS


def batches(
    measurement: Measurement,
    asked: Sequence[ComparedRows],
    families: Sequence[Family],
    matched: Sequence[Matching | None],
) -> Iterator[Batch]:
    """Each pair once: as it stands in ``measurement``, or estimated again if ``matched`` shows a gap."""
    recuts, start = [], 0
    for (rows, first, second), family, matching in zip(asked, families, matched, strict=True):
        places, stands = start + np.arange(len(first)), np.ones(len(first), bool)
        start += len(first)
        if matching is not None:
            sides = np.array([first, second])
            has_more, patterns = matching.has_more[sides, sides[::-1]], matching.stand_in[sides[::-1], sides]
            kept, stands = np.where(has_more, patterns[::-1], patterns), ~has_more.any(axis=0)
            recut = places, rows[sides], kept, patterns, matching.unit[first, second]
            recuts.append(Recuts(*(each[..., ~stands] for each in recut)))
        if stands.any():
            yield Batch(places[stands], measurement, family, first[stands], second[stands])
    if recuts:
        joined = Recuts(*(np.concatenate(each, axis=-1) for each in zip(*recuts, strict=True)))
        yield from estimated_again(measurement, joined, [pairs.rows for pairs in asked])


@singledispatch
def on_shared(origin: Origin, cuts: Sequence[Cut], families: Sequence[Array]) -> Measurement:
    """The statistic, with a cell for each cut. Averages need the ``families`` in which their rows were matched."""
    return origin.statistic(origin.cells.map(Cells.cut, cuts))


@singledispatch
def estimated_again(measurement: Measurement, recuts: Recuts, families: Sequence[Array]) -> Iterator[Batch]:
    """The pairs, each on what its two rows share. Ratings from votes have a form of their own."""
    origin = measurement.origin
    assert origin is not None
    cells, outputs = origin.cell(recuts.rows), origin.output(recuts.rows)
    # Comparisons of the same two patterns come together, since they need the same new cells.
    order = np.lexsort([*cells[::-1], *recuts.patterns[::-1]])
    sizes = np.zeros(origin.n_samples * origin.n_cells, int)
    sizes[origin.cell(np.arange(len(measurement.n)))] = measurement.n
    needs = np.stack(np.broadcast_arrays(cells, recuts.kept, recuts.units), axis=-1).swapaxes(0, 1)[order]

    with progress_bar(len(order), "shared groups", "pairs") as bar:
        for span, cuts, new_cells in _calls(needs, sizes):
            again, chosen = on_shared(origin, cuts, families), order[span]
            new_rows = outputs[:, chosen] * len(cuts) + new_cells.T
            by_output = [outputs[0, chosen] == output for output in np.unique(outputs[0, chosen])]
            distinct = [np.unique(new_rows[:, own]) for own in by_output]
            for own, family in zip(by_output, again.families(distinct), strict=True):
                first, second = np.searchsorted(family.rows, new_rows[:, own])
                yield Batch(recuts.places[chosen[own]], again, family, first, second)
            bar.update(len(chosen))


def _calls(needs: Array, sizes: Array) -> Iterator[tuple[slice, list[Cut], Array]]:
    """Runs of pairs that fit one call: the run, its distinct cuts, and which two of those each pair needs."""
    most_turns = max(MOST_TURNS, 2 * sizes.sum())
    cuts: dict[Cut, int] = {}
    needed: list[list[int]] = []
    n_turns = 0
    for stop, pair in enumerate(needs.tolist(), 1):
        both = [Cut(cell, other, UNITS[unit]) for cell, other, unit in pair]
        for cut in both:
            if cut not in cuts:
                cuts[cut] = len(cuts)
                n_turns += sizes[cut.cell]
        needed.append([cuts[cut] for cut in both])
        if len(cuts) >= MOST_CELLS or n_turns > most_turns or stop == len(needs):
            yield slice(stop - len(needed), stop), list(cuts), np.array(needed)
            cuts, needed, n_turns = {}, [], 0
