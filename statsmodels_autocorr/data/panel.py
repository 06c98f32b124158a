"""Ids, and which rows belong together and in what order: the only place that reads groups, series and time."""

import unicodedata
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from ..arrays import Array, stable_order
from ..exceptions import AutocorrWarning, warn
from ..hints import Variables
from .source import Source, cut, odd_text, plain

# What str.strip removes, and the zero-width marks that pasted text and files' first cells carry.
SPACES = "".join(chr(code) for code in range(0x3001) if chr(code).isspace()) + "\u200b\ufeff"
NOT_ASCII = r"[^\x00-\x7f]"
COMPOSE_ADVICE = "clean the column with .str.normalize('NFC')"
ORDERED_KINDS = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
AS_GIVEN = slice(None)


def factorize(ids: pd.Series | pd.Index, sort: bool = False) -> tuple[Array, pd.Index]:
    """``pd.factorize``, which by itself takes Python strings to end at their first NUL unless a gap is among them."""
    if ids.dtype != object and getattr(ids.dtype, "storage", None) != "python":
        return pd.factorize(ids, sort=sort)
    codes, distinct = pd.factorize(np.append(ids.to_numpy(object), np.array([None])), sort=sort)
    return codes[:-1], pd.Index(distinct, dtype=object, tupleize_cols=False)


def hash_ids(ids: pd.Index) -> Array:
    """A hash of each id that depends neither on the type of its column nor on the other ids."""
    values = np.asarray(ids)
    if values.dtype.kind in "iub":
        return pd.util.hash_array(values.astype(np.int64))
    if values.dtype.kind == "f":
        values = values.astype(float)
        is_whole = (values == np.floor(values)) & (abs(values) < 2**63)
        return pd.util.hash_array(
            np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64), values.view(np.int64))
        )
    if values.dtype.kind in "mM":
        return pd.util.hash_array(values.astype(f"{values.dtype.kind}8[us]"))
    if pd.api.types.infer_dtype(values) == "string":
        return pd.util.hash_array(values, categorize=False)
    return _hash_mixed(values)


def _hash_mixed(values: Array) -> Array:
    hashes = pd.util.hash_array(np.array([str(each) for each in values], object), categorize=False)
    whole = [j for j, each in enumerate(values) if isinstance(each, Real) and each % 1 == 0]
    hashes[whole] = pd.util.hash_array(np.array([int(values[j]) % 2**64 for j in whole], np.uint64))
    fractional = [j for j, each in enumerate(values) if isinstance(each, Real) and each % 1 != 0]
    hashes[fractional] = hash_ids(pd.Index(values[fractional].astype(float)))
    return hashes


def composed(text: str) -> str:
    """One form (NFC) of text that Unicode can spell in several, as "ü" is one character or "u" and a mark."""
    return unicodedata.normalize("NFC", text)


def in_form(ids: pd.Index, form: Literal["NFC", "NFD"]) -> pd.Index:
    """The ids with those that are text in one of Unicode's forms."""
    if ids.dtype.kind not in "OU" or (isinstance(ids.dtype, pd.StringDtype) and not ids.str.contains(NOT_ASCII).any()):
        return ids
    normal = [unicodedata.normalize(form, each) if isinstance(each, str) else each for each in ids.tolist()]
    return pd.Index(normal, dtype=object, tupleize_cols=False)


def as_they_look(ids: pd.Index) -> pd.Index:
    """The ids in one Unicode form, and without spaces around those that are text."""
    if isinstance(ids, pd.CategoricalIndex):
        ids = ids.astype(ids.categories.dtype)
    ids = in_form(ids, "NFC")
    if ids.dtype == object:
        bare = [each.strip(SPACES) if isinstance(each, str) else each for each in ids.tolist()]
        return pd.Index(bare, dtype=object, tupleize_cols=False)
    return ids.str.strip(SPACES) if pd.api.types.is_string_dtype(ids.dtype) else ids


def check_types(ids: pd.Index, name: Hashable) -> None:
    """Refuse distinct ids whose type has merged or split them."""
    if ids.dtype.kind == "f" and len(ids) and not abs(ids).max() < (2**24 if ids.dtype.itemsize == 4 else 2**53):
        raise ValueError(
            f"{name!r} holds floats too large to tell neighbouring ids apart. Read it as text or with dtype='Int64'."
        )
    if ids.dtype == object and ids.inferred_type.startswith("mixed") and (twice := ids.astype(str).duplicated()).any():
        raise ValueError(f"{name!r} holds {ids[twice][0]} both as text and as a number. Give the column one type.")


def check_spellings(ids: pd.Index, name: Hashable) -> None:
    """Refuse distinct ids that differ only by the spaces around them, or by their Unicode form."""
    bare = as_they_look(ids)
    if bare.equals(ids):
        return
    codes, distinct = factorize(bare)
    if len(distinct) < len(ids):
        first, second = ids[codes == np.bincount(codes).argmax()][:2]
        if first.strip(SPACES) != second.strip(SPACES):
            raise ValueError(
                f"{name!r} holds {first!r} in two Unicode forms, {first!a} and {second!a}. If they are one id, "
                f"{COMPOSE_ADVICE}. If they are two, rename one."
            )
        raise ValueError(
            f"{name!r} holds both {first!r} and {second!r}, which differ only by spaces. If they are one id, clean the "
            "column with .str.strip(). If they are two, rename one."
        )


def warn_of_twin_levels(levels: Sequence[Hashable] | pd.Index, name: Hashable) -> None:
    """Warn of a factor's levels that differ only by case, spaces or Unicode form, or by rounding."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            spellings.setdefault("".join(composed(level).strip(SPACES).split()).casefold(), []).append(str(level))
    if twins := [" and ".join(map(repr, each)) for each in spellings.values() if len(each) > 1]:
        more = f" (and {len(twins) - 3:,} more)" if len(twins) > 3 else ""
        warn(
            f"{name} has levels that differ only by case or spaces, or by Unicode form, and they count as different: "
            f"{'; '.join(twins[:3])}{more}. If they are the same, {COMPOSE_ADVICE}.str.strip().str.lower().",
            AutocorrWarning,
        )
    rising = np.sort([level for level in levels if isinstance(level, float) and abs(level) < 2**40])
    if (close := np.flatnonzero(np.isclose(rising[:-1], rising[1:], rtol=1e-14, atol=0))).size:
        warn(
            f"{name} has levels that differ only by rounding, and they count as different: {rising[close[0]]} and "
            f"{rising[close[0] + 1]}. If they are the same, clean the column with .round().",
            AutocorrWarning,
        )


class Run(NamedTuple):
    """Some successive groups."""

    rows: slice
    groups: slice
    grouping: "Grouping"


@dataclass(eq=False)
class Grouping:
    """A partition of the rows. ``codes`` index ``ids``, and every id has a row."""

    codes: Array
    ids: pd.Index

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        """Group by ids. Those that differ only by surrounding spaces or Unicode form are refused."""
        grouping = cls._exact(values)
        check_spellings(grouping.ids, values.name)
        return grouping

    @classmethod
    def of_levels(cls, values: pd.Series) -> Self:
        """Group by a factor's levels. Those that differ only by case or spaces get a warning."""
        grouping = cls._exact(values)
        if grouping.ids.dtype.kind not in "biumM":
            warn_of_twin_levels(grouping.ids, values.name)
        return grouping

    @classmethod
    def _exact(cls, values: pd.Series) -> Self:
        raw = values.to_numpy() if values.dtype.kind in "iu" else np.empty(0)
        if raw.dtype.kind in "iu" and len(raw) and (raw[1:] >= raw[:-1]).all():
            # Sorted integers need no hash table.
            edges = np.flatnonzero(np.concatenate([[True], raw[1:] != raw[:-1], [True]]))
            codes = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
            return cls(codes, pd.Index(raw[edges[:-1]], name=values.name))
        codes, ids = factorize(values)
        if isinstance(ids, pd.CategoricalIndex):
            ids = ids.astype(ids.categories.dtype)
        check_types(ids, values.name)
        return cls(codes, ids.rename(values.name))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def sizes(self) -> Array:
        # A search takes about as long as counting ten rows.
        if self.in_order and 10 * len(self) < len(self.codes):
            return np.diff(self.codes.searchsorted(np.arange(len(self) + 1)))
        return np.bincount(self.codes, minlength=len(self))

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def in_order(self) -> bool:
        """Whether the rows come group after group."""
        return bool((self.codes[1:] >= self.codes[:-1]).all())

    @property
    def is_unbroken(self) -> bool:
        """Whether each group's rows lie together, in whatever order the groups come."""
        return self.in_order or int(np.count_nonzero(np.diff(self.codes))) < len(self)

    @cached_property
    def order(self) -> Array:
        """The rows, group after group."""
        return np.arange(len(self.codes)) if self.in_order else stable_order(self.codes)

    @cached_property
    def first_rows(self) -> Array:
        return self.starts if self.in_order else self.order[self.starts]

    @cached_property
    def by_id(self) -> Array:
        """The groups in the order of their sorted ids, on which random draws are defined."""
        return np.argsort(factorize(self.ids, sort=True)[0])

    def sum(self, values: Array) -> Array:
        """Totals by group along the last axis."""
        if self.in_order and values.strides[-1] == values.itemsize:
            return np.add.reduceat(values, self.starts, axis=-1, dtype=float)
        if values.ndim == 1:
            return np.bincount(self.codes, values, len(self))
        if values.flags.c_contiguous:
            return np.array([self.sum(row) for row in values]).reshape(*values.shape[:-1], len(self))
        n = len(self.codes)
        return (sparse.csc_array((np.ones(n), self.codes, np.arange(n + 1)), shape=(len(self), n)) @ values.T).T

    def spread(self, per_group: Array) -> Array:
        """Each group's value on each of its rows."""
        if self.in_order:
            return np.repeat(per_group, self.sizes, axis=-1)
        return per_group.take(self.codes, axis=-1)

    def varies(self, values: Array) -> Array:
        """Whether ``values`` differ within each group."""
        differs = values != self.spread(values[self.first_rows])
        return np.logical_or.reduceat(differs, self.starts) if self.in_order else self.sum(differs) > 0

    def demean(self, values: Array, weights: Array | None = None) -> Array:
        # Starting from each group's first value turns a constant into exact zeros.
        shifted = values - self.spread(values[..., self.first_rows])
        means = self.sum(shifted) / self.sizes if weights is None else self.sum(shifted * weights) / self.sum(weights)
        shifted -= self.spread(means)
        return shifted

    def runs(self, n_rows: int) -> Iterator[Run]:
        """About ``n_rows`` rows at a time, as whole groups."""
        if not self.in_order or len(self.codes) <= n_rows:
            yield Run(slice(None), slice(None), self)
            return
        edges = np.unique(np.append(self.starts.searchsorted(np.arange(0, len(self.codes), n_rows)), len(self)))
        for first, stop in pairwise(edges):
            rows = slice(self.starts[first], self.starts[stop - 1] + self.sizes[stop - 1])
            yield Run(rows, slice(first, stop), Grouping(self.codes[rows] - first, self.ids[first:stop]))

    def nested_in(self, other: "Grouping") -> bool:
        return not self.varies(other.codes).any()

    def crossed(self, other: "Grouping") -> "Grouping":
        return Grouping.of(pd.Series(self.codes * len(other) + other.codes))

    def take(self, keep: Array) -> "Grouping":
        codes = self.codes[keep]
        used = np.bincount(codes, minlength=len(self)) > 0
        return Grouping(codes, self.ids) if used.all() else Grouping((np.cumsum(used) - 1)[codes], self.ids[used])


@dataclass(eq=False)
class Sequences:
    """The rows laid out series after series, each in time order.

    ``position`` counts turns from the start of the series before any row was dropped, so that a gap stays a gap.
    Where it also counts turns that the data never had, ``row_position`` is the count without them.
    """

    order: Array | slice  # the rows in that layout; AS_GIVEN if they are in it already
    sizes: Array
    position: Array
    row_position: Array | None = None

    @property
    def by_rows(self) -> "Sequences":
        """The same with no place for absent turns."""
        return self if self.row_position is None else Sequences(self.order, self.sizes, self.row_position)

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

    @cached_property
    def opens_turn(self) -> Array:
        """Whether each row is the first of its turn. Rows at the same time share one."""
        opens = np.ones(len(self.position), bool)
        opens[1:] = self.steps[:-1] != 0
        return opens

    def by_turn(self, arranged: Array) -> tuple[Array, Array]:
        """Values with one place a turn, and those turns. Of rows that share a turn, one at most has a value."""
        if self.opens_turn.all():
            return arranged, self.position
        return np.fmax.reduceat(arranged, np.flatnonzero(self.opens_turn), axis=-1), self.position[self.opens_turn]

    @property
    def lengths(self) -> Array:
        """Each series' number of turns, up to its last row."""
        return self.position[self.starts + self.sizes - 1] + 1

    def arrange(self, values: Array) -> Array:
        return values if isinstance(self.order, slice) else values.take(self.order, axis=-1)

    def restore(self, arranged: Array) -> Array:
        """Undo ``arrange``."""
        if isinstance(self.order, slice):
            return arranged
        values = np.empty_like(arranged)
        values[self.order] = arranged
        return values

    def row(self, place: Any) -> Any:
        """The row at a place of the layout, or the rows at an array of places."""
        return place if isinstance(self.order, slice) else self.order[place]

    def take(self, keep: Array) -> "Sequences":
        kept = self.arrange(keep)
        sizes = np.add.reduceat(kept, self.starts, dtype=np.intp) if len(kept) else self.sizes
        order = AS_GIVEN if isinstance(self.order, slice) else (np.cumsum(keep) - 1)[self.order[kept]]
        row_position = None if self.row_position is None else self.row_position[kept]
        return Sequences(order, sizes[sizes > 0], self.position[kept], row_position)


@dataclass(eq=False)
class Panel:
    """The clusters (one way or two) and the series of a set of rows."""

    ways: list[Grouping]
    series: Grouping
    time: list[pd.Series]
    inherited: Sequences | None = None  # the sequences, with their gaps, of rows that were taken from a larger panel
    series_keys: Sequence[Grouping] = ()  # the columns that name a series
    rows_are_ordered: bool = False  # the user has vouched for their order, with step="rows"

    @property
    def groups(self) -> Grouping:
        return self.ways[0]

    @cached_property
    def sequences(self) -> Sequences:
        return self.inherited or _sequence(self.series, self.time)

    def take(self, keep: Array) -> "Panel":
        if keep.all():
            return self
        time = [cut(each, keep) for each in self.time]
        return self._regrouped(lambda grouping: grouping.take(keep), time, self.sequences.take(keep))

    @property
    def by_rows(self) -> "Panel":
        """The same with no place for absent turns."""
        return self if self.sequences.row_position is None else replace(self, inherited=self.sequences.by_rows)

    def arranged(self) -> "Panel":
        """The panel of the same rows once ``sequences.arrange`` has put them in order."""
        order = self.sequences.order
        if isinstance(order, slice):
            return self
        time, sequences = [each.iloc[order] for each in self.time], replace(self.sequences, order=AS_GIVEN)
        return self._regrouped(lambda grouping: Grouping(grouping.codes[order], grouping.ids), time, sequences)

    def _regrouped(
        self, change: Callable[[Grouping], Grouping], time: list[pd.Series], sequences: Sequences
    ) -> "Panel":
        """The panel with each grouping changed. One that plays several parts stays one object."""
        new = {each: change(each) for each in {*self.ways, self.series, *self.series_keys}}
        ways, keys = [new[each] for each in self.ways], [new[each] for each in self.series_keys]
        return Panel(ways, new[self.series], time, sequences, keys, self.rows_are_ordered)

    @property
    def is_interleaved(self) -> bool:
        """Whether only the rows' order tells that of the turns, and the rows of a conversation do not lie together."""
        return not (self.time or self.rows_are_ordered or self.series.is_unbroken or self.groups.is_unbroken)

    @property
    def has_order(self) -> bool:
        """Whether to report autocorrelations. No shuffle puts all first rows first, then all second ones, and so on."""
        return not self.is_interleaved or bool((np.diff(self.sequences.restore(self.sequences.position)) >= 0).all())

    def check_order(self, purpose: str) -> None:
        if self.is_interleaved:
            raise unknown_order(purpose)

    def check_times(self) -> None:
        """Refuse a series that has the same time twice."""
        if not self.time or not (repeats := np.flatnonzero(self.sequences.steps == 0)).size:
            return
        row = self.sequences.row(repeats[0])
        where = " and ".join(f"{way.ids.name} = {way.ids[way.codes[row]]}" for way in self.ways)
        when = ", ".join(f"{each.name} = {each.iloc[row]}" for each in self.time)
        raise ValueError(
            f"{when} occurs twice where {where} ({len(repeats):,} repeats in all), so their order is unknown. "
            "If a run was repeated, keep one row of each, as with drop_duplicates, or it would count twice. If the "
            "rows are different sequences (two judges, two speakers), name them with series=. If they are different "
            "steps, pass a list for time= that breaks the ties, or leave time= out to use the order of the rows."
        )

    def check_times_of(self, values: Array) -> None:
        """The same for the rows in which ``values`` is present."""
        if self.time and (self.sequences.steps == 0).any():
            self.take(~np.isnan(values)).check_times()


def unknown_order(purpose: str) -> ValueError:
    return ValueError(
        f"{purpose} needs the order in time, and the rows of different groups are interleaved, so they "
        "may be shuffled. Pass time=. If each group's rows are in order already, pass step='rows' where the "
        "call takes it, or bring them together with sort_values(groups, kind='stable')."
    )


class Keys:
    """The columns behind ``groups``, ``series`` and ``time``."""

    def __init__(self, table: Source, groups: Variables, series: Variables = None, time: Variables = None) -> None:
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
        keys = self._enclosing(ways, parts) + parts
        series = reduce(Grouping.crossed, keys)
        return Panel(ways, series, [_orderable(cut(each, keep)) for each in self.time], series_keys=keys)

    def _enclosing(self, ways: list[Grouping], parts: list[Grouping]) -> list[Grouping]:
        """The clusterings within which the series' ids restart."""
        if len(ways) == 1:
            return ways
        # Clustering by turn as well does not make each turn a series of its own.
        is_time = [any(column.equals(time) for time in self.time) for column in self.groups]
        across = [way for way, skip in zip(ways, is_time, strict=True) if not skip] or ways
        if parts and any(map(reduce(Grouping.crossed, parts).nested_in, across)):
            # The ids name conversations, which may then cross the other clustering.
            return []
        return across


def _orderable(time: pd.Series) -> pd.Series:
    if isinstance(time.dtype, pd.CategoricalDtype):
        if time.cat.ordered:
            return time
        time = time.astype(time.cat.categories.dtype)
    time = plain(time)
    if time.dtype.kind not in "biufmM" and infer_dtype(time) not in ORDERED_KINDS:
        raise ValueError(
            f"time names {time.name!r}, which holds text such as {odd_text(time)!r}, and text sorts '10' before '2'. "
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
    if not series.in_order or not isinstance(time.dtype, np.dtype):
        return False
    rises = time.to_numpy()[1:] > time.to_numpy()[:-1]
    rises[series.starts[1:] - 1] = True
    return bool(rises.all())


def _sequence(series: Grouping, time: list[pd.Series]) -> Sequences:
    n = len(series.codes)
    order = AS_GIVEN if time or series.in_order else series.order
    slots = np.arange(n)
    if time and n and not _in_order(series, time[0]):
        key = series.codes
        for count, each in enumerate(time):
            if count:
                # Renumbered from 0, so that the next product cannot overflow.
                key = np.unique(key, return_inverse=True)[1]
            ranks = _ranks(each)
            key = key * (int(ranks.max()) + 1) + ranks
        order = stable_order(key)
        # Rows at the same time share a turn, so a twin that is dropped later leaves no gap.
        slots = np.cumsum(np.diff(key[order], prepend=-1) > 0)
    slots -= np.repeat(slots[series.starts], series.sizes)
    return Sequences(order, series.sizes, slots)
