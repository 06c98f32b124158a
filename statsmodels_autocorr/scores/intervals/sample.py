"""The turns that a statistic reads, and the same turns cut down to what two cells share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ...arrays import Array
from ..reading.turns import Turns, Unit
from .contributions import products, rows_of


@dataclass(eq=False)
class Sample:
    """One shard's usable turns. A subclass adds what its statistic reads, as arrays whose last axis is the turn."""

    turns: Turns

    @property
    def arrays(self) -> dict[str, Array]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "turns"}

    @property
    def counted(self) -> Turns:
        """The rows that say how much data a cell has in each unit."""
        return self.turns

    def take(self, keep: Array) -> Self:
        """The turns of a mask. They are copied, so later edits to the user's frame do not reach a result."""
        is_whole = keep.all()
        arrays = {name: each.copy() if is_whole else each[..., keep] for name, each in self.arrays.items()}
        return replace(self, turns=self.turns.take(keep), **arrays)


class Overlap(NamedTuple):
    """Sums over units, for every two cells. They add up over shards."""

    n_shared: Array
    n_turns: Array  # the first cell's, in the units that they share
    unevenness: Array  # the squared differences between the two cells' numbers of turns, in the units that they share


class Cut(NamedTuple):
    """The turns of one cell in the units that another has too."""

    cell: int
    other: int
    unit: Unit


class Cells:
    """The cells of one shard's samples, numbered on from one sample to the next."""

    def __init__(self, *samples: Sample) -> None:
        self.samples = samples
        self._counts: dict[Unit, sparse.csr_array] = {}
        self._units: dict[Unit, list[Array]] = {}  # of each cell's rows

    def counts(self, unit: Unit) -> sparse.csr_array:
        """The number of turns, with a row a cell and a column a unit."""
        if unit not in self._counts:
            parts = [each.counted for each in self.samples] if unit == "group" else [self._joined.counted]
            self._counts[unit] = sparse.vstack([each.counts(unit) for each in parts], format="csr")
        return self._counts[unit]

    def n_units(self, unit: Unit) -> Array:
        return np.diff(self.counts(unit).indptr)

    def named_units(self) -> list[Unit]:
        return self.samples[0].turns.named_units

    def differ(self, unit: Unit) -> int:
        """1 unless every cell has the same units, with the same numbers of turns."""
        counts, n_units = self.counts(unit), self.n_units(unit)
        if (n_units != n_units[0]).any():
            return 1
        units, turns = (each.reshape(len(n_units), n_units[0]) for each in (counts.indices, counts.data))
        return int((units != units[0]).any() or (turns != turns[0]).any())

    def overlaps(self, families: Sequence[Array], unit: Unit) -> tuple[Overlap, ...]:
        def overlap(cells: Array) -> Overlap:
            turns = rows_of(self.counts(unit), cells)
            has = (turns > 0).astype(float)
            n_shared = products(has, has)
            if not turns.size or turns.max() <= 1:
                return Overlap(n_shared, n_shared, np.zeros(()))
            squares = products(turns * turns, has)
            return Overlap(n_shared, products(turns, has), squares + squares.T - 2 * products(turns, turns))

        return tuple(overlap(cells) for cells in families)

    @cached_property
    def _joined(self) -> Sample:
        first, *others = self.samples
        if not others:
            return first
        arrays = {name: np.concatenate([each.arrays[name] for each in self.samples], axis=-1) for name in first.arrays}
        return replace(first, turns=Turns.joined([each.turns for each in self.samples]), **arrays)

    @cached_property
    def _rows_by_cell(self) -> list[Array]:
        return self._joined.turns.rows_by_cell()

    def _rows_kept(self, cut: Cut) -> Array:
        if cut.unit not in self._units:
            units = self._joined.turns.units(cut.unit)
            self._units[cut.unit] = [units[rows] for rows in self._rows_by_cell]
        own, others = self._units[cut.unit][cut.cell], self._units[cut.unit][cut.other]
        # As np.isin, whose checks take longer than this where there are thousands of small cuts.
        has_unit = np.zeros(max(own.max(initial=0), others.max(initial=0)) + 1, bool)
        has_unit[others] = True
        return np.asarray(self._rows_by_cell[cut.cell][has_unit[own]])

    def cut(self, cuts: Sequence[Cut]) -> Sample:
        """A sample with a cell for each cut."""
        sample, kept = self._joined, [self._rows_kept(each) for each in cuts]
        rows = np.concatenate(kept)
        arrays = {name: values.take(rows, axis=-1) for name, values in sample.arrays.items()}
        return replace(sample, turns=sample.turns.in_new_cells(kept), **arrays)
