"""The rows that a score uses, each with its cell (its values of ``by``) and its conversation."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Array, stable_order
from ..data.build import EQUAL_GROUPS
from ..data.ids import factorize
from ..data.panel import Grouping
from ..data.source import Source, cut, numbers, plain
from ..exceptions import OptionError
from ..hints import Frame, Variable, Variables


def _grouping(keys: Array, n_possible: int) -> Grouping:
    """Group by small whole numbers. Where most of them occur, counting is several times faster than hashing."""
    if n_possible > 2 * len(keys):
        return Grouping.of(pd.Series(keys))
    occurs = np.bincount(keys, minlength=n_possible) > 0
    return Grouping(keys if occurs.all() else (np.cumsum(occurs) - 1)[keys], pd.Index(np.flatnonzero(occurs)))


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


@dataclass(eq=False)
class Turns:
    """Rows by cell and conversation. A cell or a conversation keeps its number when its rows are dropped."""

    cell: Array
    labels: pd.DataFrame  # a row a cell, and a column for each of ``by``
    group: Array
    n_groups: int

    @cached_property
    def entries(self) -> Entries:
        return Entries(self.cell, len(self.labels), self.group, self.n_groups)

    def take(self, keep: Array) -> Self:
        return self if keep.all() else replace(self, cell=self.cell[keep], group=self.group[keep])

    def by_cell(self, per_turn: Array) -> Array:
        return np.bincount(self.cell, per_turn, len(self.labels))

    def sizes(self) -> Array:
        return np.bincount(self.cell, minlength=len(self.labels))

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
    cells, *others = (Grouping.of_levels(column) for column in columns)
    for other in others:
        cells = cells.crossed(other)
    some_row = np.empty(len(cells), np.intp)
    some_row[cells.codes] = np.arange(n_rows)
    found = pd.DataFrame({column.name: plain(column.take(some_row).reset_index(drop=True)) for column in columns})
    place, labels = distinct_rows(found)
    return place[cells.codes], labels


@dataclass(eq=False)
class Reading:
    """The user's columns on the chosen rows that have a conversation and a cell."""

    table: Source
    placed: Array  # which of the table's rows those are
    turns: Turns
    groups: Grouping
    n_unplaced: int

    @classmethod
    def of(cls, data: Frame, groups: Variable, by: Variables | None, subset: Variable | None) -> Self:
        table = Source(data)
        ids, factors = table.several(groups, "groups"), table.several(by, "by")
        if len(ids) != 1:
            raise OptionError(
                "groups must be one column: the unit that was sampled, such as the conversation or the question. "
                "For two-way clustering, use smf.ols."
            )
        chosen = table.subset(subset)
        placed = chosen & ~np.logical_or.reduce([np.asarray(each.array.isna()) for each in ids + factors])
        grouping = Grouping.of(cut(ids[0], placed))
        cell, labels = _cells([cut(factor, placed) for factor in factors], len(grouping.codes))
        turns = Turns(cell, labels, grouping.codes, len(grouping))
        return cls(table, placed, turns, grouping, int(np.count_nonzero(chosen)) - len(cell))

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

    def weights(self, spec: Variable | None, scored: Array) -> Array:
        """Each row's weight. Under ``"equal_groups"``, a conversation's ``scored`` turns in a cell weigh 1 in all."""
        if spec is None:
            return np.ones(len(scored))
        if isinstance(spec, str) and spec == EQUAL_GROUPS:
            entries = self.turns.entries.turns
            return entries.spread(1 / np.maximum(entries.sum(scored), 1))
        column = self.column(spec, "weights")
        weights = numbers(column, "weights")
        if (weights < 0).any():
            raise ValueError(f"weights must not be negative, and {column.name!r} is in places.")
        return weights

    def coverage(self, scored: Array) -> Array:
        """The counts that ``Coverage`` holds, as an array, so that they add up over shards."""
        n_scored = np.count_nonzero(scored)
        n_groups = np.count_nonzero(np.bincount(self.turns.group[scored]))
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
            raise ValueError("Every row lacks its value of groups or by, so no conversation is left.")
        raise ValueError("There are no rows: the data is empty, or subset leaves none.")
