"""Transforms over turns that never cross the edge of a series."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.indexers import BaseIndexer
from scipy.linalg import blas

from ..arrays import Array
from ..exceptions import OptionError
from ..options import check_count, check_flag
from .panel import Keys, Panel
from .source import Source, cut, numbers

# Each transform takes the values, series after series, and each one's turn in its series, counted from 0.


def _lag(values: Array, turn: Array, periods: int = 1) -> Array:
    return np.where(turn >= check_count("periods", periods), np.roll(values, periods), np.nan)


def _diff(values: Array, turn: Array, periods: int = 1) -> Array:
    return values - _lag(values, turn, periods)


def _ewma(values: Array, turn: Array, alpha: float = 0.3, adjust: bool = False) -> Array:
    """pandas' recursion as one bidiagonal system, which spares its Python loop over the series."""
    if not 0 < alpha <= 1:
        raise OptionError(f"alpha must be above 0 and at most 1, not {alpha!r}.")
    adjust, present = check_flag("adjust", adjust), np.flatnonzero(~np.isnan(values))
    gaps = np.diff(present, prepend=-1)
    opens = gaps > turn[present]
    decay = np.where(opens, 0, ((1.0 - alpha) ** np.arange(gaps.max(initial=0) + 1))[gaps])
    # Measured from its first value, a constant series stays exactly constant.
    first = values[present[opens]][np.cumsum(opens) - 1]
    changes, result = values[present] - first, np.full(len(values), np.nan)
    if adjust:
        result[present] = first + _recursion(1, decay, changes) / _recursion(1, decay, np.ones(len(present)))
    else:
        result[present] = first + _recursion(decay + alpha, decay, alpha * changes)
    return result


def _recursion(own: Any, previous: Array, added: Array) -> Array:
    """Solve own[t] × y[t] = previous[t] × y[t − 1] + added[t]."""
    bands = np.zeros((len(added), 2)).T
    bands[0], bands[1, :-1] = own, -previous[1:]
    return blas.dtbsv(1, bands, added, lower=True) if len(added) else added


class _Window(BaseIndexer):
    def get_window_bounds(self, num_values=0, min_periods=None, center=None, closed=None, step=None):  # type: ignore[no-untyped-def]
        stops = np.arange(1, num_values + 1)
        return stops - np.minimum(self.index_array + 1, self.window_size), stops


def _rolling_mean(values: Array, turn: Array, window: int, min_periods: int = 1) -> Array:
    if check_count("min_periods", min_periods) > check_count("window", window):
        raise OptionError(f"min_periods={min_periods} must be at most window={window}.")
    means = pd.Series(values).rolling(_Window(turn, window), min_periods).mean()
    return np.where(np.isnan(values), np.nan, means)


def _cumsum(values: Array, turn: Array) -> Array:
    return pd.Series(values).groupby(np.cumsum(turn == 0), sort=False).cumsum().to_numpy()


ARITHMETIC: dict[str, Callable[..., Array]] = {
    "diff": _diff,
    "lag": _lag,
    "ewma": _ewma,
    "rolling_mean": _rolling_mean,
    "cumsum": _cumsum,
}


def within_series(name: str, panel: Panel, values: Any, /, *args: Any, **options: Any) -> pd.Series:
    """Apply the named transform to one value for each of the panel's rows."""
    floats = numbers(pd.Series(values), f"The argument of {name},")
    panel.check_times_of(floats)
    sequences = panel.sequences
    arranged = sequences.arrange(floats)
    by_turn, turn, places = sequences.by_turn(arranged)
    transformed = ARITHMETIC[name](by_turn, turn, *args, **options)
    if places is not None:
        # Of two rows that share a turn, the result belongs to the one that has the value.
        transformed = np.where(np.isnan(arranged) & ~np.isnan(by_turn)[places], np.nan, transformed[places])
    return pd.Series(sequences.restore(transformed), copy=False)


def for_formula(panel: Panel) -> dict[str, Callable[..., pd.Series]]:
    return {name: partial(within_series, name, panel) for name in ARITHMETIC}


def _on_frame(name: str, data: Any, columns: Any, groups: Any, time: Any, series: Any, **options: Any) -> Any:
    table = Source(data)
    keys = Keys(table, groups, series, time)
    placed = keys.present()
    panel = keys.panel(placed)

    def transform(column: Any) -> pd.Series:
        values = table.values(column, "columns")
        result = np.full(len(table), np.nan)
        result[placed] = within_series(name, panel, cut(values, placed), **options).to_numpy()
        return pd.Series(result, index=table.index, name=values.name, copy=False)

    if isinstance(columns, list):
        return pd.concat([transform(column) for column in columns], axis=1)
    return transform(columns)


def _documented(function: Callable[..., Any]) -> Callable[..., Any]:
    """Put the parameters that every transform shares around its own."""
    summary, _, own = (function.__doc__ or "").partition("\n\n")
    function.__doc__ = f"""{summary}

    Parameters
    ----------
    data : DataFrame
        One row a turn, in any order.
    columns : str or list of str
        What to transform.
    {own.strip()}
    groups, time, series
        As in :func:`statsmodels_autocorr.formula.api.ols`.

    Returns
    -------
    Series or DataFrame
        With the rows and index of ``data``; a DataFrame if ``columns`` is a list.
    """.replace("\n    \n", "\n")
    return function


@_documented
def diff(data: Any, columns: Any, periods: int = 1, *, groups: Any, time: Any = None, series: Any = None) -> Any:
    """The change since an earlier turn of the same series.

    periods : int, default 1
        How many turns back. The first ``periods`` turns are missing.
    """
    return _on_frame("diff", data, columns, groups, time, series, periods=periods)


@_documented
def lag(data: Any, columns: Any, periods: int = 1, *, groups: Any, time: Any = None, series: Any = None) -> Any:
    """The value at an earlier turn of the same series.

    periods : int, default 1
        How many turns back. The first ``periods`` turns are missing.
    """
    return _on_frame("lag", data, columns, groups, time, series, periods=periods)


@_documented
def ewma(
    data: Any,
    columns: Any,
    alpha: float = 0.3,
    adjust: bool = False,
    *,
    groups: Any,
    time: Any = None,
    series: Any = None,
) -> Any:
    """The exponentially weighted mean of the series so far. A missing turn stays missing.

    alpha : float, default 0.3
        The weight of the current turn.
    adjust : bool, default False
        As in pandas. False is the recursion ``alpha * x + (1 - alpha) * previous``.
    """
    return _on_frame("ewma", data, columns, groups, time, series, alpha=alpha, adjust=adjust)


@_documented
def rolling_mean(
    data: Any, columns: Any, window: int, min_periods: int = 1, *, groups: Any, time: Any = None, series: Any = None
) -> Any:
    """The mean of the latest turns of the series. A missing turn stays missing.

    window : int
        How many turns, the current one included.
    min_periods : int, default 1
        The fewest values that give a mean.
    """
    return _on_frame("rolling_mean", data, columns, groups, time, series, window=window, min_periods=min_periods)


@_documented
def cumsum(data: Any, columns: Any, *, groups: Any, time: Any = None, series: Any = None) -> Any:
    """The sum of the series so far. A missing turn stays missing and adds nothing."""
    return _on_frame("cumsum", data, columns, groups, time, series)


FRAME_TRANSFORMS = (diff, lag, ewma, rolling_mean, cumsum)
