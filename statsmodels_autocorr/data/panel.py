"""Which rows belong together and in what order: the only place that reads groups, series and time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from ..arrays import Array, stable_order
from .source import Source, cut, plain

ORDERED_KINDS = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")


@dataclass(eq=False)
class Grouping:
    """A partition of the rows. ``codes`` index ``ids``, and every id has a row."""

    codes: Array
    ids: pd.Index

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        raw: Any = values.values
        if isinstance(raw, np.ndarray) and raw.dtype.kind in "iu" and len(raw) and (raw[1:] >= raw[:-1]).all():
            edges = np.flatnonzero(np.concatenate([[True], raw[1:] != raw[:-1], [True]]))
            starts, sizes = edges[:-1], edges[1:] - edges[:-1]
            grouping = cls(np.repeat(np.arange(len(starts)), sizes), pd.Index(raw[starts], name=values.name))
            grouping.sizes, grouping.starts, grouping.order = sizes, starts, None
            return grouping
        codes, ids = factorize(values)
        if isinstance(ids, pd.CategoricalIndex):
            ids = ids.astype(ids.categories.dtype)
        _check_ids(ids, values.name)
        return cls(codes, ids.rename(values.name))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=len(self))

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def order(self) -> Array | None:
        """The rows, group after group; None if they are in that order already."""
        return None if (self.codes[1:] >= self.codes[:-1]).all() else stable_order(self.codes)

    @cached_property
    def first_rows(self) -> Array:
        return self.starts if self.order is None else self.order[self.starts]

    @cached_property
    def by_id(self) -> Array:
        """The groups in the order of their sorted ids, on which random draws are defined."""
        return np.argsort(factorize(self.ids, sort=True)[0])

    def sum(self, values: Array) -> Array:
        """Totals by group along the last axis."""
        if self.order is None and values.strides[-1] == values.itemsize:
            return np.add.reduceat(values, self.starts, axis=-1, dtype=float)
        if values.ndim == 1:
            return np.bincount(self.codes, values, len(self))
        if values.flags.c_contiguous:
            return np.array([self.sum(row) for row in values]).reshape(*values.shape[:-1], len(self))
        n = len(self.codes)
        return (sparse.csc_array((np.ones(n), self.codes, np.arange(n + 1)), shape=(len(self), n)) @ values.T).T

    def spread(self, per_group: Array) -> Array:
        """Each group's value on each of its rows."""
        if self.order is None:
            return np.repeat(per_group, self.sizes, axis=-1)
        return per_group.take(self.codes, axis=-1)

    def varies(self, values: Array) -> Array:
        """Whether ``values`` differ within each group."""
        differs = values != self.spread(values[self.first_rows])
        return np.logical_or.reduceat(differs, self.starts) if self.order is None else self.sum(differs) > 0

    def demean(self, values: Array, weights: Array | None = None) -> Array:
        # Starting from each group's first value turns a constant into exact zeros.
        shifted = values - self.spread(values[..., self.first_rows])
        means = self.sum(shifted) / self.sizes if weights is None else self.sum(shifted * weights) / self.sum(weights)
        shifted -= self.spread(means)
        return shifted

    def runs(self, n_rows: int) -> Iterator[tuple[slice, slice, "Grouping"]]:
        """About ``n_rows`` rows at a time, as whole groups: the rows, the groups and their grouping."""
        if self.order is not None or len(self.codes) <= n_rows:
            yield slice(None), slice(None), self
            return
        edges = np.unique(np.append(self.starts.searchsorted(np.arange(0, len(self.codes), n_rows)), len(self)))
        for first, stop in pairwise(edges):
            rows = slice(self.starts[first], self.starts[stop - 1] + self.sizes[stop - 1])
            run = Grouping(self.codes[rows] - first, self.ids[first:stop])
            run.sizes, run.order = self.sizes[first:stop], None
            yield rows, slice(first, stop), run

    def nested_in(self, other: "Grouping") -> bool:
        return not self.varies(other.codes).any()

    def crossed(self, other: "Grouping") -> "Grouping":
        return Grouping.of(pd.Series(self.codes * len(other) + other.codes))

    def take(self, keep: Array) -> "Grouping":
        codes = self.codes[keep]
        sizes = np.bincount(codes, minlength=len(self))
        used = sizes > 0
        taken = Grouping(codes, self.ids) if used.all() else Grouping((np.cumsum(used) - 1)[codes], self.ids[used])
        taken.sizes = sizes[used]
        return taken


def factorize(ids: Any, sort: bool = False) -> tuple[Array, pd.Index]:
    """``pd.factorize``, which by itself takes Python strings to end at their first NUL unless a gap is among them."""
    if ids.dtype != object and getattr(ids.dtype, "storage", None) != "python":
        return pd.factorize(ids, sort=sort)
    codes, distinct = pd.factorize(np.append(ids.to_numpy(object), np.array([None])), sort=sort)
    return codes[:-1], pd.Index(distinct, dtype=object, tupleize_cols=False)


def hash_ids(ids: Any) -> Array:
    """A hash that is the same for an id whichever dtype holds it."""
    values = np.asarray(ids)
    if values.dtype == object:
        values = np.asarray(pd.Index(values).infer_objects())
    if values.dtype.kind in "iub" or (values.dtype.kind == "f" and (values % 1 == 0).all()):
        values = values.astype(np.int64)
    return pd.util.hash_array(values, categorize=False)


def _check_ids(ids: pd.Index, name: Any) -> None:
    if ids.dtype.kind == "f" and len(ids) and not abs(ids).max() < 2**53:
        raise ValueError(
            f"{name!r} holds floats too large to tell neighbouring ids apart. Read it as text or with dtype='Int64'."
        )
    if ids.dtype == object and ids.inferred_type.startswith("mixed") and (twice := ids.astype(str).duplicated()).any():
        raise ValueError(f"{name!r} holds {ids[twice][0]} both as text and as a number. Give the column one type.")


@dataclass(eq=False)
class Sequences:
    """The rows laid out series after series, each in time order.

    ``position`` counts turns from the start of the series before any row was dropped, so that a gap stays a gap.
    """

    order: Array | None
    sizes: Array
    position: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def steps(self) -> Array:
        """Turns from each row to the next; −1 at the end of a series."""
        steps = np.empty_like(self.position)
        np.subtract(self.position[1:], self.position[:-1], out=steps[:-1])
        steps[self.starts + self.sizes - 1] = -1
        return steps

    @cached_property
    def breaks(self) -> Array:
        """The rows that the next row is not adjacent to."""
        return np.flatnonzero(self.steps != 1)

    @cached_property
    def n_adjacent(self) -> Array:
        """Each series' number of adjacent pairs."""
        return self.sizes - self.breaks.searchsorted(self.starts + self.sizes) + self.breaks.searchsorted(self.starts)

    def by_turn(self, arranged: Array) -> tuple[Array, Array, Array | None]:
        """Values with one place a turn, those turns, and each row's place if rows share any.

        Of rows that share a turn, one at most has a value.
        """
        if not (shares_next := self.steps == 0).any():
            return arranged, self.position, None
        opens = np.append(True, ~shares_next[:-1])
        return np.fmax.reduceat(arranged, np.flatnonzero(opens), axis=-1), self.position[opens], np.cumsum(opens) - 1

    @property
    def lengths(self) -> Array:
        """Each series' number of turns, up to its last row."""
        return self.position[self.starts + self.sizes - 1] + 1

    def arrange(self, values: Array) -> Array:
        return values if self.order is None else values.take(self.order, axis=-1)

    def restore(self, arranged: Array) -> Array:
        """Undo ``arrange``."""
        if self.order is None:
            return arranged
        values = np.empty_like(arranged)
        values[self.order] = arranged
        return values

    def row(self, place: Any) -> Any:
        return place if self.order is None else self.order[place]

    def take(self, keep: Array) -> "Sequences":
        kept = self.arrange(keep)
        sizes = np.add.reduceat(kept, self.starts, dtype=np.intp) if len(kept) else self.sizes
        order = None if self.order is None else (np.cumsum(keep) - 1)[self.order[kept]]
        return Sequences(order, sizes[sizes > 0], self.position[kept])


@dataclass(eq=False)
class Panel:
    """The clusters (one way or two) and the series of a set of rows."""

    ways: list[Grouping]
    series: Grouping
    time: list[pd.Series]
    known_sequences: Sequences | None = None
    series_keys: Sequence[Grouping] = ()  # the columns that name a series; ``take`` does not keep them

    @property
    def groups(self) -> Grouping:
        return self.ways[0]

    @property
    def sequences(self) -> Sequences:
        if self.known_sequences is None:
            self.known_sequences = _sequence(self.series, self.time)
        return self.known_sequences

    def take(self, keep: Array) -> "Panel":
        if keep.all():
            return self
        ways = [way.take(keep) for way in self.ways]
        series = ways[0] if self.series is self.groups else self.series.take(keep)
        return Panel(ways, series, [cut(each, keep) for each in self.time], self.sequences.take(keep))

    def arranged(self) -> "Panel":
        """The panel of the same rows once ``sequences.arrange`` has put them in order."""
        order, sizes, position = self.sequences.order, self.sequences.sizes, self.sequences.position
        if order is None:
            return self
        moved = {each: Grouping(each.codes[order], each.ids) for each in {*self.ways, self.series, *self.series_keys}}
        ways, keys = ([moved[each] for each in groupings] for groupings in (self.ways, self.series_keys))
        time = [each.iloc[order] for each in self.time]
        return Panel(ways, moved[self.series], time, Sequences(None, sizes, position), keys)

    def check_times(self) -> None:
        """Refuse a series that has the same time twice."""
        if not self.time or not (repeats := np.flatnonzero(self.sequences.steps == 0)).size:
            return
        row = self.sequences.row(repeats[0])
        where = " and ".join(f"{way.ids.name} = {way.ids[way.codes[row]]}" for way in self.ways)
        when = ", ".join(f"{each.name} = {each.iloc[row]}" for each in self.time)
        raise ValueError(
            f"{when} occurs twice where {where} ({len(repeats):,} repeats in all), so the order of turns is unknown. "
            "If a conversation holds several sequences (two judges, two speakers), name them with series=. Otherwise "
            "pass a list for time= that breaks the ties, or leave time= out to use the order of the rows."
        )

    def check_times_of(self, values: Array) -> None:
        """The same for the rows in which ``values`` is present."""
        if self.time and (self.sequences.steps == 0).any():
            self.take(~np.isnan(values)).check_times()


class Keys:
    """The columns behind ``groups``, ``series`` and ``time``."""

    def __init__(self, table: Source, groups: Any, series: Any = None, time: Any = None) -> None:
        self.groups = table.several(groups, "groups")
        self.series = table.several(series, "series")
        self.time = table.several(time, "time")
        if not 1 <= len(self.groups) <= 2:
            raise ValueError("groups must name the conversation's column, or two columns for two-way clustering.")

    def present(self) -> Array:
        """The rows that have all their keys."""
        return ~np.logical_or.reduce([np.asarray(each.array.isna()) for each in self.groups + self.series + self.time])

    def panel(self, keep: Array) -> Panel:
        ways = [Grouping.of(cut(each, keep)) for each in self.groups]
        parts = [Grouping.of(cut(each, keep)) for each in self.series]
        # Under one-way clustering a series never spans groups, so its ids may restart in each.
        series, *others = keys = ways + parts if len(ways) == 1 or not parts else parts
        for other in others:
            series = series.crossed(other)
        return Panel(ways, series, [_orderable(cut(each, keep)) for each in self.time], None, keys)


def _orderable(time: pd.Series) -> pd.Series:
    if isinstance(time.dtype, pd.CategoricalDtype):
        if time.cat.ordered:
            return time
        time = time.astype(time.cat.categories.dtype)
    time = plain(time)
    if time.dtype.kind not in "biufmM" and infer_dtype(time) not in ORDERED_KINDS:
        raise ValueError(
            f"time names {time.name!r}, which holds text such as {time.iloc[0]!r}, and text sorts '10' before '2'. "
            "Convert it with pd.to_numeric or pd.to_datetime, or make it an ordered Categorical."
        )
    if time.dtype.kind == "f" and np.isinf(time).any():
        raise ValueError(f"time names {time.name!r}, which has infinite values. Correct them, or set them to NaN.")
    return time


def _ranks(time: pd.Series) -> Array:
    """Small non-negative integers in the order of ``time``."""
    if isinstance(time.dtype, np.dtype) and time.dtype.kind in "iu":
        raw = time.to_numpy()
        if int(raw.max()) - int(raw.min()) < 2**30:
            return (raw - raw.min()).astype(np.int64, copy=False)
    if time.dtype.kind in "ifmM" and not isinstance(time.dtype, pd.ArrowDtype):
        return np.unique(time.array.asi8 if time.dtype.kind in "mM" else time.to_numpy(), return_inverse=True)[1]
    return pd.factorize(time, sort=True)[0]


def _in_order(series: Grouping, time: pd.Series) -> bool:
    if series.order is not None or not isinstance(time.dtype, np.dtype):
        return False
    rises = time.to_numpy()[1:] > time.to_numpy()[:-1]
    rises[series.starts[1:] - 1] = True
    return bool(rises.all())


def _sequence(series: Grouping, time: list[pd.Series]) -> Sequences:
    n = len(series.codes)
    order, slots = series.order if not time else None, np.arange(n)
    if time and n and not _in_order(series, time[0]):
        key = series.codes
        for count, each in enumerate(time):
            ranks = _ranks(each)
            key = (np.unique(key, return_inverse=True)[1] if count else key) * (int(ranks.max()) + 1) + ranks
        order = stable_order(key)
        # Rows at the same time share a turn, so a twin that is dropped later leaves no gap.
        slots = np.cumsum(np.diff(key[order], prepend=-1) > 0)
    slots -= np.repeat(slots[series.starts], series.sizes)
    return Sequences(order, series.sizes, slots)
