"""The rows that a score uses, each with its cell (its values of ``by``) and its conversation."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Array, stable_order
from ...data.panel import Grouping, factorize
from ...data.source import Source, cut, numbers, plain
from ...exceptions import OptionError
from ...hints import Frame, Variable, Variables
from ...report.wording.nouns import Nouns, noun_of

# What two rows of a table can have in common, finest first: a row of the data, a time within a series, a series, a time
# within a group, and a group.
Unit: TypeAlias = Literal["row", "turn", "series", "time", "group"]


def _grouping(keys: Array, n_possible: int) -> Grouping:
    """Group by small whole numbers. Where most of them occur, counting is several times faster than hashing."""
    if n_possible > 2 * len(keys):
        return Grouping.of(pd.Series(keys))
    counts = np.bincount(keys, minlength=n_possible)
    occurs = counts > 0
    grouping = Grouping(keys if occurs.all() else (np.cumsum(occurs) - 1)[keys], pd.Index(np.flatnonzero(occurs)))
    grouping.sizes = counts[occurs]
    return grouping


def _crossed(left: Array, right: Array) -> Array:
    """A number from 0 for each distinct pair of codes."""
    n_left, n_right = (int(each.max(initial=0)) + 1 for each in (left, right))
    return _grouping(left * n_right + right, n_left * n_right).codes


def one_id(outer: Hashable, inner: Hashable) -> str:
    """Advice for ids that restart in each value of another column."""
    return f"build one id, as in groups=df[{outer!r}].astype(str) + '/' + df[{inner!r}].astype(str)"


class Entries:
    """The turns that one conversation has in one cell form an entry. Every error is a sum over entries."""

    def __init__(self, cell: Array, n_cells: int, group: Array, n_groups: int) -> None:
        self.turns = _grouping(cell * n_groups + group, n_cells * n_groups)
        self.cell, self.group = np.divmod(self.turns.ids.to_numpy(), max(n_groups, 1))
        self.shape = n_cells, n_groups

    def __len__(self) -> int:
        return len(self.cell)

    def sum(self, per_turn: Array) -> Array:
        """Each entry's total."""
        return self.turns.sum(per_turn)

    def by_cell(self, per_entry: Array) -> Array:
        """Each cell's total."""
        return np.bincount(self.cell, per_entry, self.shape[0]).astype(float)

    def count(self) -> Array:
        """Each cell's number of conversations."""
        return np.bincount(self.cell, minlength=self.shape[0])

    def matrix(self, per_entry: Array) -> sparse.csr_array:
        """One value an entry, as a matrix of cells × conversations."""
        order, columns, starts = self._layout
        return sparse.csr_array((per_entry[order], columns, starts), shape=self.shape)

    @cached_property
    def _layout(self) -> tuple[Array | slice, Array, Array]:
        keys = self.turns.ids
        order = slice(None) if keys.is_monotonic_increasing else keys.argsort()
        return order, self.group[order], np.append(0, np.cumsum(self.count()))


@dataclass(eq=False)
class Turns:
    """Rows by cell and conversation. A cell or a conversation keeps its number when its rows are dropped."""

    cell: Array
    labels: pd.DataFrame  # a row a cell, and a column for each of ``by``
    group: Array
    n_groups: int
    series: Array | None = None  # the conversation, where the user named one within the group
    place: Array | None = None  # among the rows that were read, once some have been dropped
    time: Array | None = None  # a code for each value of the user's ``time``

    @cached_property
    def entries(self) -> Entries:
        return Entries(self.cell, len(self.labels), self.group, self.n_groups)

    @property
    def named_units(self) -> list[Unit]:
        """Those that the user's columns tell apart, finest first."""
        has_series, has_time = self.series is not None, self.time is not None
        is_named: dict[Unit, bool] = {"turn": has_series and has_time, "series": has_series, "time": has_time}
        return [*(unit for unit in is_named if is_named[unit]), "group"]

    def units(self, unit: Unit) -> Array:
        """The number of each row's unit."""
        if unit == "row":
            return np.arange(len(self.cell)) if self.place is None else self.place
        whole = self.group if unit in ("time", "group") or self.series is None else self.series
        return whole if unit in ("series", "group") or self.time is None else _crossed(whole, self.time)

    def take(self, keep: Array) -> Self:
        return self if keep.all() else self.at(keep)

    def at(self, rows: Array) -> Self:
        return self._at(rows, self.cell[rows], self.labels)

    def in_new_cells(self, rows: Sequence[Array]) -> Self:
        """A cell with no label for each set of rows. A row may be in several."""
        cell = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
        return self._at(np.concatenate(rows), cell, pd.DataFrame(index=range(len(rows))))

    def _at(self, rows: Array, cell: Array, labels: pd.DataFrame) -> Self:
        series, time = (None if each is None else each[rows] for each in (self.series, self.time))
        return type(self)(cell, labels, self.group[rows], self.n_groups, series, self.units("row")[rows], time)

    @classmethod
    def joined(cls, parts: Sequence["Turns"]) -> Self:
        """Several choices from the same rows, with the cells numbered on from one to the next."""
        first, n_cells = parts[0], len(parts[0].labels)
        return cls(
            np.concatenate([k * n_cells + part.cell for k, part in enumerate(parts)]),
            pd.DataFrame(index=range(len(parts) * n_cells)),
            np.concatenate([part.group for part in parts]),
            first.n_groups,
            None if first.series is None else np.concatenate([part.units("series") for part in parts]),
            np.concatenate([part.units("row") for part in parts]),
            None if first.time is None else np.concatenate([np.asarray(part.time) for part in parts]),
        )

    def counts(self, unit: Unit) -> sparse.csr_array:
        """The number of rows, with a row a cell and a column a unit."""
        if unit == "group":
            return self.entries.matrix(self.entries.turns.sizes.astype(float))
        units = self.units(unit)
        shape = len(self.labels), int(units.max(initial=0)) + 1
        return sparse.csr_array((np.ones(len(units)), (self.cell, units)), shape=shape)

    def by_cell(self, per_turn: Array) -> Array:
        return np.bincount(self.cell, per_turn, len(self.labels))

    def sizes(self) -> Array:
        return np.bincount(self.cell, minlength=len(self.labels))

    def equal_weights(self) -> Array:
        """A weight for each row, such that a group's rows in a cell weigh 1 in all."""
        entries = self.entries.turns
        return entries.spread(1 / entries.sizes)

    def rows_by_cell(self) -> list[Array]:
        """The positions of each cell's turns."""
        return np.split(stable_order(self.cell), np.cumsum(self.sizes())[:-1])

    def among(self, labels: pd.DataFrame) -> Self:
        """The same rows, numbered by ``labels``: the sorted cells of all the shards."""
        if labels is self.labels:
            return self
        codes, _ = distinct_rows(pd.concat([labels, self.labels], ignore_index=True))
        place = np.argsort(codes[: len(labels)])
        return replace(self, cell=place[codes[len(labels) :]][self.cell], labels=labels)

    def order_by(self, values: Array) -> Array:
        """The rows cell after cell, and by rising ``values`` within each."""
        order = np.argsort(values)
        return order if len(self.labels) == 1 else order[stable_order(self.cell[order])]


def distinct_rows(labels: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """The sorted distinct rows of a small frame, and each row's place among them."""
    codes = np.zeros(len(labels), np.intp)
    for _, column in labels.items():
        level, levels = factorize(column, sort=True)
        codes = np.unique(codes * len(levels) + level, return_inverse=True)[1]
    return codes, labels.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)


def cell_names(labels: pd.DataFrame, chosen: Array) -> list[str]:
    """Some cells as a message names them."""
    rows = labels[chosen].astype(str).to_numpy().tolist()
    return [
        " and ".join(f"{name} = {value}" for name, value in zip(labels, row, strict=True)) or "the data" for row in rows
    ]


def _cells(columns: list[pd.Series], n_rows: int) -> tuple[Array, pd.DataFrame]:
    if not columns:
        return np.zeros(n_rows, np.intp), pd.DataFrame(index=range(1))
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        raise OptionError("by has two columns of the same name. Name each once, and give Series names of their own.")
    factors = [Grouping.of_levels(column) for column in columns]
    cells, levels = factors[0], [np.arange(len(factors[0]))]
    for other in factors[1:]:
        cells = cells.crossed(other)
        so_far, level = np.divmod(cells.ids.to_numpy(), len(other))
        levels = [*(each[so_far] for each in levels), level]
    named = zip(columns, factors, levels, strict=True)
    found = pd.DataFrame({own.name: plain(pd.Series(of.ids[level]).astype(own.dtype)) for own, of, level in named})
    place, labels = distinct_rows(found)
    return place[cells.codes], labels


class Provenance(NamedTuple):
    """What a result remembers of the columns that it was read by."""

    groups: Hashable
    has_series: bool
    time: list[Hashable]
    notes: list[str]  # what a reader of logs left out, from the frame's ``attrs``
    nouns: Nouns


@dataclass(eq=False)
class Reading:
    """The user's columns on the chosen rows that have a conversation and a cell."""

    table: Source
    placed: Array  # which of the table's rows those are
    turns: Turns
    groups: Grouping
    n_unplaced: int
    provenance: Provenance
    clocks: list[pd.Series]  # the columns of ``time``, on all the table's rows

    @classmethod
    def of(
        cls,
        data: Frame,
        groups: Variable,
        by: Variables | None,
        subset: Variable | None,
        series: Variables | None = None,
        time: Variables | None = None,
    ) -> Self:
        table = Source(data)
        ids, parts, factors = table.several(groups, "groups"), table.several(series, "series"), table.several(by, "by")
        if len(ids) != 1:
            outer, inner = (ids[0].name, ids[-1].name) if ids else ("benchmark", "question")
            raise OptionError(
                "groups must be one column: the unit that was sampled, such as the conversation or the question. "
                f"If its ids restart in each {outer}, {one_id(outer, inner)}. For two-way clustering, use smf.ols."
            )
        chosen = table.subset(subset)
        placed = chosen & ~np.logical_or.reduce([np.asarray(each.array.isna()) for each in ids + parts + factors])
        grouping = Grouping.of(cut(ids[0], placed))
        cell, labels = _cells([cut(factor, placed) for factor in factors], len(grouping.codes))
        # The ids of series may restart in each group.
        conversations = reduce(Grouping.crossed, (Grouping.of(cut(part, placed)) for part in parts), grouping)
        turns = Turns(cell, labels, grouping.codes, len(grouping), conversations.codes if parts else None)

        notes = data.attrs.get("notes", []) if isinstance(data, pd.DataFrame) else []
        notes = [str(note) for note in notes] if isinstance(notes, list) else []
        clocks = table.several(time, "time")
        times = [column.name for column in clocks]
        nouns = Nouns.of([grouping.ids.name], [*times, *(column.name for column in parts + factors)])
        if len(parts) == 1 and parts[0].name != "series":
            nouns = nouns._replace(series=noun_of(parts[0].name) or nouns.series)
        provenance = Provenance(grouping.ids.name, bool(parts), times, notes, nouns)
        return cls(table, placed, turns, grouping, int(np.count_nonzero(chosen)) - len(cell), provenance, clocks)

    def timed_turns(self, *samples: Array) -> Turns:
        """The turns with their times, if ``time`` was given. No time may occur twice in the rows of one mask."""
        if not self.clocks:
            return self.turns
        clocks = [cut(each, self.placed) for each in self.clocks]
        codes = [factorize(each)[0] + 1 for each in clocks]  # 0 where it is missing
        turns = replace(self.turns, time=reduce(_crossed, codes))
        keys, has_time = _crossed(turns.cell, turns.units("turn")), np.logical_and.reduce(codes)
        for scored in samples:
            if (counts := np.bincount(keys[scored & has_time])).max(initial=0) > 1:
                row = int(np.argmax(keys == counts.argmax()))
                when = ", ".join(f"{each.name} = {each.iloc[row]}" for each in clocks)
                advice = one_id("benchmark", self.groups.ids.name)
                raise ValueError(
                    f"{when} occurs twice where {self.where(turns, row)} ({np.maximum(counts - 1, 0).sum():,} repeats "
                    "in all). If these are different conversations, such as several runs of one question, name the "
                    "column that tells them apart with series= or by=. If a run was logged twice, keep one with "
                    f"drop_duplicates. If the ids restart in each benchmark, {advice}."
                )
        return turns

    def where(self, turns: Turns, row: int) -> str:
        """A row's group and cell, as a message names them."""
        group = f"{self.groups.ids.name} = {self.groups.ids[turns.group[row]]}"
        cell = cell_names(turns.labels, np.arange(len(turns.labels)) == turns.cell[row])[0]
        return group if turns.labels.columns.empty else f"{group} and {cell}"

    def column(self, spec: Variable, role: str) -> pd.Series:
        return cut(self.table.values(spec, role), self.placed)

    def listed(self, spec: Variables) -> list[Variable]:
        """An option that takes one column or several, as a list. Only a list as long as the data can be values."""
        if isinstance(spec, list | tuple | pd.Index) and len(spec) != len(self.table) and spec not in self.table:
            return list(spec)
        return self.table.listed(spec)

    def columns(self, specs: Sequence[Variable], role: str) -> list[pd.Series]:
        columns = [self.column(spec, role) for spec in specs]
        names: list[Hashable] = [column.name for column in columns]
        if not names:
            raise OptionError(f"{role} is empty. Name at least one column.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise OptionError(f"{role} has two columns named {twice[0]!r}. Name each once.")
        return columns

    def weights(self, spec: Variable | None) -> Array:
        """Each row's weight."""
        if spec is None:
            return np.ones(len(self.turns.cell))
        column = self.column(spec, "weights")
        weights = numbers(column, "weights")
        if (weights < 0).any():
            raise ValueError(f"weights must not be negative, and {column.name!r} is in places.")
        return weights

    def coverage(self, scored: Array) -> Array:
        """The counts that ``Coverage`` holds, as an array, so that they add up over shards."""
        n_scored = np.count_nonzero(scored)
        n_groups = len(self.groups if n_scored == len(scored) else self.groups.take(scored))
        return np.array([n_scored, n_groups, len(scored) - n_scored, self.n_unplaced])


@dataclass(frozen=True)
class Coverage:
    """How many of the chosen rows were used, and why the others were not."""

    nobs: int
    n_groups: int
    n_unscored: int
    n_unplaced: int

    @classmethod
    def of(cls, counts: Array, needed: str) -> Self:
        """Refuse data in which no row has what is ``needed``."""
        coverage = cls(*counts.tolist())
        if coverage.nobs:
            return coverage
        if coverage.n_unscored:
            raise ValueError(f"None of the {coverage.n_unscored:,} rows has {needed}.")
        if coverage.n_unplaced:
            raise ValueError("Every row lacks its value of groups, series or by, so none is left.")
        raise ValueError("There are no rows: the data is empty, or subset leaves none.")
