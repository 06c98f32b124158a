"""Any function of a frame, with an interval from resampling whole conversations.

A function that groups by an id needs each copy to have an id of its own. One that reads an id needs the id as it was.
Only the function knows which it does, so it is tried on frames where the choice must make no difference.
"""

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.panel import Grouping, factorize
from ..data.source import Source
from ..exceptions import OptionError, UnavailableError
from ..hints import Frame, Seed, Variable, Variables
from ..inference.guard.rules import skewed
from ..inference.resampling.bootstrap import Resampling
from ..options import as_seed, check_count, check_flag, check_share, listing, with_checked_options
from ..progress import progress_bar
from ..report.wording.nouns import Nouns
from ..shards import Shards
from .intervals.measurement import Origin
from .intervals.percentiles import Drawn, DrawnMeasurement, drawn_measurement, influences, skewness
from .intervals.sample import Cells, Sample
from .reading.turns import Coverage, Reading, Turns, cell_names
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult

# A median or a maximum may survive one change of ids by luck, but hardly this many.
N_TRIALS = 8
# The column that carries the rows' weights through a draw. The user's function does not see it.
WEIGHTS = "__weights__"

Evaluate = Callable[[pd.DataFrame], Array]
UserFunction = Callable[..., float | pd.Series | dict[Hashable, float] | Array]
# Beyond the draws, the function is called on at most this many frames that repeat one conversation.
MOST_PROBES = 50


class NestedColumn(NamedTuple):
    """A column or a level of the index whose every value lies within one group, as an id's does."""

    values: pd.Series
    place: int
    in_index: bool
    rank: Array  # each row's value among those of its group, from 0; NaN where it has none
    n_values: Array  # in each group

    def put(self, frame: pd.DataFrame, values: Array | pd.Index) -> None:
        if not self.in_index:
            frame.isetitem(self.place, values)
        elif frame.index.nlevels == 1:
            frame.index = pd.Index(values, name=frame.index.name)
        else:
            levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
            levels[self.place] = pd.Index(values)
            frame.index = pd.MultiIndex.from_arrays(levels, names=frame.index.names)

    @property
    def is_text(self) -> bool:
        return pd.api.types.infer_dtype(self.values.to_numpy(object)) == "string"

    @property
    def is_whole(self) -> bool:
        values = self.values.dropna().to_numpy()
        return values.dtype.kind in "iuf" and bool((values == np.floor(values)).all())

    @property
    def looks_like_an_id(self) -> bool:
        """Whole numbers or single words that repeat, and not measurements or prose."""
        if self.n_values.sum() == self.values.count():
            return False
        return not any(" " in each.strip() for each in self.values.dropna().unique()) if self.is_text else self.is_whole


class Conversations:
    """A frame from which whole groups are drawn. ``groups`` numbers them in the order of their sorted ids."""

    def __init__(self, frame: pd.DataFrame, groups: Grouping) -> None:
        self.frame, self.groups = frame, groups

    def rows(self, picks: Array) -> Array:
        """The positions of the picked groups' rows, group after group."""
        sizes = self.groups.sizes[picks]
        shifts = self.groups.starts[picks] - (np.cumsum(sizes) - sizes)
        return self.groups.order[np.repeat(shifts, sizes) + np.arange(sizes.sum())]

    def drawn(self, picks: Array, renumbered: Sequence[NestedColumn]) -> pd.DataFrame:
        """The picked groups, with the ``renumbered`` ids counting from 0 through all of them."""
        rows = self.rows(picks)
        frame = self.frame.take(rows)
        for column in renumbered:
            n_values = column.n_values[picks]
            column.put(frame, np.repeat(np.cumsum(n_values) - n_values, self.groups.sizes[picks]) + column.rank[rows])
        return frame

    def nested_columns(self) -> Iterator[NestedColumn]:
        index, n_groups = self.frame.index, len(self.groups)
        levels = [(pd.Series(index.get_level_values(k)), k, True) for k in range(index.nlevels)]
        columns = [(values, j, False) for j, (name, values) in enumerate(self.frame.items()) if name != WEIGHTS]
        for values, place, in_index in levels + columns:
            try:
                codes, distinct = factorize(values, sort=True)
            except TypeError:
                continue  # lists and dicts are no ids
            if values.dtype.kind == "f" and len(distinct) == values.count() and (distinct % 1 != 0).any():
                continue  # nor are fractions that never repeat
            present, group_of = codes >= 0, np.empty(len(distinct), np.intp)
            group_of[codes[present]] = self.groups.codes[present]
            is_nested = np.array_equal(group_of[codes[present]], self.groups.codes[present])
            if is_nested and len(distinct) > n_groups / 2:
                ranks = pd.Series(group_of).groupby(group_of).cumcount().to_numpy()[codes]
                rank = ranks if present.all() else np.where(present, ranks, np.nan)
                yield NestedColumn(values, place, in_index, rank, np.bincount(group_of, minlength=n_groups))


def ids_to_renumber(evaluate: Evaluate, data: Conversations, estimate: Array, groups: Hashable) -> list[NestedColumn]:
    """The nested columns whose values the function does not read. An id that it reads is kept, if that is safe."""
    if len(data.groups) < 2:
        return []
    renumbered: list[NestedColumn] = []
    read: list[NestedColumn] = []
    for column in data.nested_columns():
        (renumbered if _ignores_values(evaluate, data, estimate, renumbered, column) else read).append(column)
    for column in read:
        is_id = column.values.name == groups or column.looks_like_an_id
        if is_id and not _ignores_repeats(evaluate, data, renumbered, column):
            raise _refusal(column, is_repeatable=same(tried(evaluate, data.frame.copy()), estimate))
    return renumbered


def _ignores_values(
    evaluate: Evaluate, data: Conversations, estimate: Array, others: list[NestedColumn], column: NestedColumn
) -> bool:
    """Whether new ids change nothing: on all the groups in any order, or on some of them in their own order."""
    n_groups, generator = len(data.groups), np.random.default_rng(0)
    orders = [generator.permutation(n_groups) for _ in range(N_TRIALS)]
    halves = [np.sort(order[: (n_groups + 1) // 2]) for order in orders]

    def on(picks: Array, renumbered: list[NestedColumn]) -> Array | None:
        return tried(evaluate, data.drawn(picks, renumbered))

    # Ids from 0 may serve as positions, and then only the whole frame shows the function's right value.
    may_be_positions = column.in_index or column.looks_like_an_id
    if may_be_positions and all(same(on(order, [*others, column]), estimate) for order in orders):
        return True
    return all(same(on(picks, [*others, column]), on(picks, others)) for picks in [np.arange(n_groups), *halves])


def _ignores_repeats(evaluate: Evaluate, data: Conversations, others: list[NestedColumn], column: NestedColumn) -> bool:
    """Whether it changes nothing that a draw's copies share an id, rather than have ids that barely differ."""
    n_groups, generator = len(data.groups), np.random.default_rng(0)

    def is_unchanged(picks: Array, direction: int) -> bool:
        copy = np.repeat(np.arange(n_groups) - picks.searchsorted(picks), data.groups.sizes[picks])
        values, apart = column.values.take(data.rows(picks)), data.drawn(picks, others)
        if column.is_text:
            padded = [text + " " * k if isinstance(text, str) else text for text, k in zip(values, copy, strict=True)]
            column.put(apart, pd.Index(padded))
        else:
            numbers = values.to_numpy(float, na_value=np.nan)
            column.put(apart, numbers + direction * copy * np.spacing(np.maximum(abs(numbers), 1)))
        return same(tried(evaluate, apart), tried(evaluate, data.drawn(picks, others)))

    draws = np.sort(generator.integers(n_groups, size=(N_TRIALS, n_groups)))
    # A comparison with a threshold survives a step in one of the two directions.
    directions = [1] if column.is_text else [1, -1] if column.is_whole and column.values.map(abs).max() < 2**48 else []
    return any(all(is_unchanged(picks, direction) for picks in draws) for direction in directions)


def tried(evaluate: Evaluate, frame: pd.DataFrame) -> Array | None:
    """The function's values on a trial frame. To fail there is one way of noticing a change of ids."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return evaluate(frame)
        except Exception:
            return None


def same(left: Array | None, right: Array | None) -> bool:
    if left is None or right is None:
        return left is right
    return np.allclose(left, right, rtol=1e-9, atol=1e-14, equal_nan=True)


def _refusal(column: NestedColumn, *, is_repeatable: bool) -> ValueError:
    name = "the index" if column.values.name is None else repr(column.values.name)
    if not is_repeatable:
        return ValueError(
            f"function gives different values on the same data, so there is no telling whether it reads {name}, whose "
            "ids a draw must change. Give its random numbers a fixed seed."
        )
    return ValueError(
        f"function reads the values of {name}, and a draw must change those ids to keep the copies of a group apart. "
        "Work out what it needs from them beforehand, as a column of the data, such as "
        "df['hard'] = df['task'].isin(hard_tasks). Grouping by an id is fine."
    )


def is_number(value: object) -> bool:
    return value is pd.NA or isinstance(value, Real | np.bool_) or (isinstance(value, np.ndarray) and not value.ndim)


def as_series(value: object, name: str) -> pd.Series:
    """What the function gave, as floats."""
    if is_number(value):
        return pd.Series([np.nan if value is pd.NA else value], [name if name.isidentifier() else "statistic"], float)
    is_row = isinstance(value, pd.Series | dict | list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    try:
        if is_row and len(series := pd.Series(value).astype(float)) and series.index.is_unique:
            return series
    except (TypeError, ValueError):
        pass
    raise TypeError(f"function must give a number, or a Series of numbers with distinct labels, not {value!r:.200}.")


def with_weights(function: UserFunction) -> UserFunction:
    """The function for frames that carry their weights in a column."""
    try:
        inspect.signature(function).bind_partial(weights=None)
    except TypeError:
        raise OptionError(
            "Only your function knows how weights enter its statistic, so with weights= it must take them, as in "
            "lambda frame, weights: np.average(frame.score, weights=weights)."
        ) from None

    @wraps(function)
    def weighted(frame: pd.DataFrame) -> Any:
        return function(frame.drop(columns=WEIGHTS), weights=frame[WEIGHTS].rename("weights"))

    return weighted


@dataclass(eq=False)
class FrameRows(Sample):
    rows: Array  # each turn's position in the frame


@dataclass(eq=False)
class PartRows(FrameRows):
    value: Array  # which of the function's values the turn's cell is for, if they rest on different rows


@dataclass(frozen=True, eq=False)
class UserStatistic:
    function: UserFunction
    names: pd.Index  # of the function's values
    frame: pd.DataFrame
    group_order: Array  # for each row, the place of its group among the sorted ids
    groups: Hashable
    resampling: Resampling
    weighting: Weighting
    label_of: Array | None = None  # for each row, the one value that rests on it, if the values part the rows
    skips: Array | None = None  # values × rows: the rows that each value skips, if those differ between values

    @property
    def is_parted(self) -> bool:
        """Whether the values rest on different rows."""
        return self.label_of is not None or self.skips is not None

    def rests_on(self, k: int, rows: Array) -> Array:
        """Which of some rows the kth value rests on."""
        if self.label_of is not None:
            return np.asarray(self.label_of[rows] == k)
        return np.ones(len(rows), bool) if self.skips is None else ~self.skips[k, rows]

    def evaluate(self, frame: pd.DataFrame) -> Array:
        """The function's values in the order of ``names``, with NaN for those that it does not give."""
        value = self.function(frame)
        if isinstance(value, float | np.ndarray) and np.size(value) == len(self.names):
            return np.array(value, float).ravel()
        if isinstance(value, pd.Series | dict) and not len(value):
            return np.full(len(self.names), np.nan)
        series = as_series(value, getattr(self.function, "__name__", ""))
        if isinstance(value, np.ndarray | list | tuple) and np.ndim(value) and len(series) != len(self.names):
            raise ValueError(
                f"function gave {len(self.names):,} values on the data and {len(series):,} on a draw, and without "
                "labels they cannot be matched. Let it give a Series or a dict."
            )
        return (series if series.index.equals(self.names) else series.reindex(self.names)).to_numpy()

    def weights(self, rows: Array, group: Array) -> Array:
        """Those of one cell's rows. Groups that count equally do so within each label too."""
        if not self.weighting.equal_groups:
            return self.frame[WEIGHTS].to_numpy()[rows] if self.weighting.by_column else np.ones(len(rows))
        keys = group if self.label_of is None else group * (len(self.names) + 1) + self.label_of[rows]
        _, entry, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return 1 / sizes[entry]

    def on(self, rows: Array) -> Array | None:
        return tried(self.evaluate, self.frame.take(rows))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickle holds neither the function, which is often a lambda, nor the frame."""
        return Unpickled, ()

    def __deepcopy__(self, memo: object) -> "UserStatistic":
        return self


class Unpickled:
    """What stands in for the statistic in a result that was loaded."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise UnavailableError(
            "These rows cover different groups, so comparing them calls your function again, and a pickle does not "
            "hold it. Call summary() or pairs() before saving the result, or pass shared=False."
        )


def with_labels(statistic: UserStatistic, turns: Turns) -> UserStatistic:
    """The statistic with ``label_of``, if its values are labelled by columns and each rests on its label's rows alone.

    A mean by model does, since the function gives the same value on those rows. A label's share of the rows does not.
    """
    names, frame = statistic.names, statistic.frame
    if not all(list(frame.columns).count(name) == 1 for name in names.names):
        return statistic
    keys = pd.MultiIndex.from_frame(frame[names.names]) if names.nlevels > 1 else frame[names.name]
    label_of = names.get_indexer(keys)
    for rows in turns.rows_by_cell():
        for k, value in enumerate(statistic.evaluate(frame.take(rows))):
            own = rows[label_of[rows] == k]
            alone = statistic.on(own) if len(own) else np.full(len(names), np.nan)
            if alone is None or not same(alone[k], value):
                return statistic
    return replace(statistic, label_of=label_of)


def _parted(statistic: UserStatistic, sample: FrameRows) -> list[Array]:
    """The turns behind each row of the table: a cell's, or those of one label in a cell."""
    cells = sample.turns.rows_by_cell()
    if not statistic.is_parted:
        return cells
    return [own[statistic.rests_on(k, sample.rows[own])] for k in range(len(statistic.names)) for own in cells]


def skipped_rows(statistic: UserStatistic, sample: FrameRows) -> Array:
    """For each of the function's values, the turns that it skips because a column is missing there.

    Such a turn is not one that the cell shares with another. Where the function reads some turns with a gap, it may
    still skip the groups that have the gap throughout.
    """
    is_missing, skips = statistic.frame.isna().to_numpy(), np.zeros((len(statistic.names), len(sample.rows)), bool)
    for missing in is_missing[sample.rows].T[is_missing.any(axis=0)]:
        for part in _parted(statistic, sample):
            group, rows = sample.turns.group[part], sample.rows[part]
            in_blank_group = ~np.isin(group, group[~missing[part]])
            for is_gap in np.unique([missing[part], in_blank_group], axis=0) if missing[part].any() else []:
                skips[:, part] |= np.outer(_ignores(statistic, rows, is_gap), is_gap)
    if statistic.label_of is None:
        return skips
    return np.broadcast_to(skips[statistic.label_of[sample.rows], np.arange(len(sample.rows))], skips.shape)


def _ignores(statistic: UserStatistic, rows: Array, is_gap: Array) -> Array:
    """For each value: whether there is none on the gaps alone, and the same one without them."""
    nothing = np.full(len(statistic.names), np.nan)

    def on(chosen: Array) -> Array:
        return nothing if not len(chosen) or (found := statistic.on(chosen)) is None else found

    if not (has_none := np.isnan(on(rows[is_gap])) & is_gap.any()).any() or is_gap.all():
        return np.asarray(has_none)
    return np.asarray(has_none & np.isclose(on(rows[~is_gap]), on(rows), rtol=1e-9, atol=1e-14))


def measure_draws(statistic: UserStatistic, sample: FrameRows) -> DrawnMeasurement:
    """A row for each of the function's values in each cell, which can be drawn again on the turns that two share."""
    parts, n_values, n_cells = _parted(statistic, sample), len(statistic.names), len(sample.turns.labels)
    turns = sample.turns.in_new_cells(parts)
    cells = Shards(Cells(PartRows(turns, sample.rows[np.concatenate(parts)], turns.cell // n_cells)))
    again = partial(_measure_again, statistic)
    if statistic.skips is not None:
        # Like detectors, the values are samples from the same rows.
        origin = Origin(again, cells, n_values, 1, n_cells, samples_differ=True)
    else:
        origin = Origin(again, cells, 1, 1 if statistic.is_parted else n_values, len(parts))
    return replace(drawn_measurement(_draw_cells(statistic, sample), sample.turns.n_groups), origin=origin)


def _measure_again(statistic: UserStatistic, shards: Shards[PartRows]) -> DrawnMeasurement:
    sample = shards.only()
    found, cells = _draw_cells(statistic, sample), sample.turns.rows_by_cell()
    if statistic.is_parted:
        # Each of these cells is for one value.
        found = [found[sample.value[own].max(initial=0) * len(cells) + j] for j, own in enumerate(cells)]
    return drawn_measurement(found, sample.turns.n_groups)


def _draw_cells(statistic: UserStatistic, sample: FrameRows) -> list[Drawn]:
    """Every cell draws its own groups from the one seed, so cells that have the same groups have the same draws."""
    turns = sample.turns
    with progress_bar(statistic.resampling.n_boot * len(turns.labels), "bootstrap") as bar:
        cells = [_draw(statistic, sample.rows[own], turns.group[own], bar.update) for own in turns.rows_by_cell()]
    return [cell[k] for k in range(len(statistic.names)) for cell in cells]


def _draw(statistic: UserStatistic, rows: Array, group: Array, count_draw: Callable[[], object]) -> list[Drawn]:
    """Each of the function's values on one cell's rows."""
    how = statistic.resampling
    if not len(rows):
        none = np.empty(0, np.intp)
        return [Drawn(np.nan, np.full(how.n_boot, np.nan), none, none, none, none, np.nan, np.nan)] * len(
            statistic.names
        )
    order, codes = np.unique(statistic.group_order[rows], return_inverse=True)
    frame, weights = statistic.frame.take(rows), statistic.weights(rows, group)
    if statistic.weighting.equal_groups:
        frame = frame.assign(**{WEIGHTS: weights})
    data = Conversations(frame, Grouping(codes, pd.Index(order)))
    estimate = statistic.evaluate(data.frame.copy())
    renumbered = ids_to_renumber(statistic.evaluate, data, estimate, statistic.groups)

    def on_draw(counts: Array) -> Array:
        try:
            return statistic.evaluate(data.drawn(np.repeat(np.arange(len(order)), counts.astype(np.intp)), renumbered))
        except Exception as error:
            error.add_note("The function failed on a draw of groups. Let it give NaN where a draw has no value.")
            raise

    draws = np.empty((how.n_boot, len(statistic.names)))
    for draw, counts in zip(draws, chain.from_iterable(how.counts(len(order))), strict=True):
        draw[:] = on_draw(counts)
        count_draw()
    influence = influences(estimate, draws, how.counts(len(order)))
    least, greatest = _bounds(on_draw, np.vstack([estimate, draws]), influence, counts)

    found = []
    for k in range(len(estimate)):
        behind = statistic.rests_on(k, rows)
        sizes, totals = (np.bincount(codes[behind], each, len(order)) for each in (None, weights[behind]))
        own = np.flatnonzero(sizes)
        groups = group[data.groups.first_rows[own]]
        found.append(
            Drawn(estimate[k], draws[:, k], groups, sizes[own], totals[own], influence[own, k], least[k], greatest[k])
        )
    return found


def _bounds(
    on_draw: Callable[[Array], Array], seen: Array, influence: Array, some_counts: Array
) -> tuple[Array, Array]:
    """The least and greatest values that each statistic is known to be able to take.

    A skewed statistic's interval must pass beyond its draws, but not out of its range, which only the function knows.
    So it is also called on a draw whose repeats all go to the conversation that pulls it furthest into its tail.
    """
    skew = skewness(influence)
    # An estimate's skewness is that of its conversations over the root of their number.
    has_tail = skewed(skew * np.sqrt(len(influence))) > 0
    pullers = (influence * np.sign(skew)).argmax(axis=0)[has_tail]
    known = [np.fmin.reduce(seen), np.fmax.reduce(seen)]
    for puller in pd.unique(pullers)[:MOST_PROBES]:
        counts = np.minimum(some_counts, 1)
        counts[puller] += len(counts) - counts.sum()
        known.append(on_draw(counts))
    return np.fmin.reduce(known), np.fmax.reduce(known)


@with_checked_options
def bootstrap(
    data: Frame,
    function: UserFunction,
    *,
    groups: Variable,
    series: Variables | None = None,
    time: Variables | None = None,
    by: Variables | None = None,
    weights: Variable | None = None,
    subset: Variable | None = None,
    n_boot: int = 2000,
    rng: Seed = 0,
    ascending: bool = False,
    alpha: float = 0.05,
) -> ScoreResult:
    """An interval for any statistic, from drawing whole conversations with replacement.

    Parameters
    ----------
    data : DataFrame
        One row a turn. Every draw copies all its columns, so pass only those that ``function`` needs.
    function : callable
        Takes a pandas frame of whole conversations, and gives a number or a Series of them. NaN marks a draw that has
        no value. It may group by ``groups`` or by any id within them, since each copy in a draw gets ids of its own.
        If it reads an id's value, the ids are kept where that is safe, and otherwise the call is refused.
    groups : str or array-like
        The unit that was sampled: the conversation, or the question that the models share.
    series, time : str or list of str, optional
        The conversation within a group, and the turn, as in :func:`means`. A group's rows keep their order.
    by : str or list of str, optional
        The cells, as in :func:`means`. The function is given one cell's rows at a time.
    weights : str or array-like, optional
        Each row's weight, or ``"equal_groups"``, as in :func:`means`. The function is then called as
        ``function(frame, weights=...)``, with a Series of the weights of that frame's rows, and must use them.
    subset : array-like, optional
        The rows to use, as a boolean mask or as index labels.
    n_boot : int, default 2000
        The number of draws. A progress bar appears if they take over two seconds.
    rng : int or Generator, default 0
        The seed.
    ascending : bool, default False
        Whether less is better, for ``ranks()``.
    alpha : float, default 0.05
        One less the intervals' coverage.

    Returns
    -------
    ScoreResult
        A row for each cell and each of the function's values, which keep their order.

    Notes
    -----
    Plain percentiles cover too little with few conversations. These are widened by t on the effective number of
    conversations, and further on the side of a long tail. docs/methods.md has the definitions.

    Examples
    --------
    >>> import statsmodels_autocorr as sma
    >>> df = sma.datasets.conversations(50)
    >>> def ever_labelled(frame):
    ...     return frame.groupby("conv").label.max().mean()
    >>> row = sma.bootstrap(df, ever_labelled, groups="conv", n_boot=200).table.iloc[0]
    >>> bool(row.ci_low < row.estimate <= row.ci_high)
    True
    """
    alpha, ascending = check_share("alpha", alpha), check_flag("ascending", ascending)
    resampling = Resampling(check_count("n_boot", n_boot, 2), as_seed(rng))
    if not callable(function):
        raise TypeError(f"function must take a frame and give a number or a Series, and {function!r} is no function.")
    reading = Reading.of(data, groups, by, subset, series, time)
    weighting, given = Weighting.read(reading, weights)
    usable = given > 0
    Coverage.of(reading.coverage(usable), "a weight above 0")  # which refuses data with no rows
    turns, frame = reading.turns.take(usable), _as_pandas(reading.table).iloc[np.flatnonzero(reading.placed)[usable]]
    if (is_empty := turns.sizes() == 0).any():
        raise ValueError(
            f"No row in {listing(cell_names(turns.labels, is_empty))} has a weight above 0. Leave such cells out "
            "with subset=."
        )
    if weighting.is_used:
        frame = frame.assign(**{WEIGHTS: turns.equal_weights() if weighting.equal_groups else given[usable]})
        function = with_weights(function)
    first_values = [function(frame.take(own)) for own in turns.rows_by_cell()]
    names = _names([as_series(each, getattr(function, "__name__", "")) for each in first_values])
    group_order = np.argsort(reading.groups.by_id)[turns.group]
    statistic = UserStatistic(function, names, frame, group_order, reading.groups.ids.name, resampling, weighting)
    statistic = with_labels(statistic, turns)
    skips = skipped_rows(statistic, FrameRows(turns, np.arange(len(frame))))
    statistic = replace(statistic, skips=skips if (skips != skips[0]).any() else None)
    scored = np.asarray(~skips.all(axis=0))
    positions = np.flatnonzero(usable)
    samples = (positions[scored & statistic.rests_on(k, np.arange(len(frame)))] for k in range(len(names)))
    timed = reading.timed_turns(*(np.bincount(each, minlength=len(usable)) > 0 for each in samples if reading.clocks))
    sample = FrameRows(timed.take(usable), np.arange(len(frame)))
    usable[positions[~scored]] = False
    coverage = Coverage.of(reading.coverage(usable), "a value")
    measurement = measure_draws(statistic, sample.take(scored))

    has_cells, is_one_number = not turns.labels.columns.empty, all(map(is_number, first_values))
    labels = turns.labels if has_cells and is_one_number else _labels(turns.labels, names)
    lists_statistics = has_cells and not is_one_number and names.dtype.kind not in "iufmM"
    notes = [*_method(measurement, reading.provenance.nouns), *weighting.notes(reading.provenance.nouns)]
    cited = "The percentiles follow Hesterberg (2015), with the corrections of Efron (1987) where they widen."
    description = Description("Estimate", reading.provenance, coverage, notes, weighting.if_uneven, cited=cited)
    return ScoreResult(
        measurement,
        labels,
        description,
        alpha,
        ascending=ascending,
        lists_statistics=lists_statistics,
        keep_order=not has_cells,
    )


def _names(values: list[pd.Series]) -> pd.Index:
    """The labels that the function gives in any cell, in the order in which they first occur."""
    return values[0].index.append([each.index for each in values[1:]]).unique()


def _labels(cells: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """All the cells for the function's first value, then for its second, and so on."""
    labels = pd.concat([cells] * len(names), ignore_index=True)
    for k, name in enumerate(names.names):
        level = names.get_level_values(k).repeat(len(cells))
        values = level if level.dtype.kind in "iufmM" else pd.Categorical(level, level.dropna().unique())
        labels.insert(labels.shape[1], "statistic" if name is None else name, values, allow_duplicates=True)
    return labels


def _method(measurement: DrawnMeasurement, nouns: Nouns) -> Iterator[str]:
    draws = measurement.draws[:, ~np.isnan(measurement.estimates.effect)]
    yield f"Errors and intervals come from {len(draws):,} draws of {nouns.groups()}; the percentiles are widened by t."
    if n_lacking := int(np.isnan(draws).any(axis=1).sum()):
        yield f"In {n_lacking:,} draws some value was missing, and was left out."
    if n_infinite := int(np.isinf(draws).any(axis=1).sum()):
        yield f"In {n_infinite:,} draws some value was infinite. Its differences go by the limits of the two intervals."


def _as_pandas(table: Source) -> pd.DataFrame:
    if isinstance(table.data, pd.DataFrame):
        return table.data
    return pd.DataFrame({name: table.column(name, "data") for name in table.names})
