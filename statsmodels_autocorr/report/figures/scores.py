"""Figures of scores: points with intervals, and curves with bands.

Each takes a frame of ``estimate``, ``low`` and ``high``, indexed like the result's table. Its column ``signs``
has the marks of incomplete data, and for curves ``remaining`` counts the conversations at each point.
"""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from ...arrays import Array
from ...options import as_list, listing, suggestion
from ..text.scores import Mark, label_heading, row_name
from ..wording.formatting import coverage_text, one_line
from .canvas import (
    BLUE,
    COLUMN_WIDTH,
    FONT,
    add_legend,
    folded,
    label_axes,
    name_rows,
    new_axes,
    new_figure,
    series_styles,
)

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More bands than this hide one another, so each curve gets a panel.
MOST_OVERLAID = 4
MOST_PANELS, MOST_POINTS = 48, 300
PANELS_ACROSS = 4


def chosen_rows(rows: pd.DataFrame, only: Sequence[Hashable] | None) -> pd.DataFrame:
    if only is None:
        return rows
    first, wanted = rows.index.get_level_values(0), as_list(only)
    for name in wanted or [None]:
        if name not in first:
            known = first.unique()
            raise ValueError(f"only names {name!r}, which is not one of {listing(known)}.{suggestion(name, known)}")
    return rows.iloc[np.concatenate([np.flatnonzero(first == name) for name in wanted])]


def _series(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows for each value of all levels but the last, indexed by the last."""
    if rows.index.nlevels == 1:
        return {"": rows}
    keys = rows.index.droplevel(-1)
    flat = rows.set_axis(rows.index.get_level_values(-1))
    series = {row_name(key): flat[keys.isin([key])] for key in keys.unique()}
    return {_marked(name, own): own for name, own in series.items()}


def _signs(rows: pd.DataFrame) -> str:
    return "".join(dict.fromkeys("".join(rows.signs)))


def _marked(name: str, rows: pd.DataFrame) -> str:
    return f"{name} {signs}" if (signs := _signs(rows)) else name


def _mark_lines(rows: pd.DataFrame, marks: Sequence[Mark]) -> list[str]:
    """Further lines for an axis' label, to explain the marks."""
    return [f"{mark.sign} {mark.meaning}" for mark in marks if mark.sign in _signs(rows)]


def _extent(rows: pd.DataFrame) -> Array:
    """The ends of the quantity's axis. An infinite limit runs to them."""
    values = rows[["estimate", "low", "high"]].to_numpy()
    values = values[np.isfinite(values)]
    if not len(values):
        raise ValueError("No row has an estimate, so there is nothing to draw.")
    margin = 0.04 * (np.ptp(values) or abs(values[0]) or 1)
    return np.array([values.min() - margin, values.max() + margin])


def _legend(ax: "Axes", named: "list[tuple[str, Artist]]") -> None:
    """As many entries to a line as fit one column of a page."""
    longest = max(len(name) for name, _ in named)
    if longest < 11 and len(named) != 4:  # four look better as two by two
        add_legend(ax, 3, named)
    else:
        add_legend(ax, 2 if longest < 22 else 1, named)


def _check_size(count: int, most: int, things: str) -> None:
    if count > most:
        raise ValueError(f"A figure of {count:,} {things} cannot be read; the limit is {most}. Choose some with only=.")


def points(rows: pd.DataFrame, quantity: str, alpha: float, ax: "Axes | None", marks: Sequence[Mark]) -> "Figure":
    """A line for each row. With several levels, the last is told apart by colour."""
    _check_size(len(rows), MOST_POINTS, "rows")
    has_series, extent = rows.index.nlevels > 1, _extent(rows)
    line, lines = (rows.index.droplevel(-1) if has_series else rows.index).factorize()
    kind, kinds = rows.index.get_level_values(-1).factorize() if has_series else (np.zeros(len(rows), int), [""])
    names = [folded(_marked(row_name(each), rows[line == k]), 36) for k, each in enumerate(lines)]
    name_lines = [text for name in names for text in name.splitlines()] or [""]
    line_height = max(0.09 * len(kinds) + 0.09, 0.18 if len(name_lines) == len(names) else 0.28)
    legend_height = 0.25 if has_series else 0
    mark_lines = _mark_lines(rows, marks)
    height = 0.6 + 0.24 * len(mark_lines) + legend_height + line_height * len(lines)
    ax = new_axes(ax, height, max(map(len, name_lines)))
    prefix = f"{rows.index.names[-1]} = " if rows.index.get_level_values(-1).dtype.kind in "iuf" else ""

    named: list[tuple[str, Artist]] = []
    for k, (name, (colour, marker)) in enumerate(zip(kinds, series_styles(), strict=False)):
        own, heights = rows[kind == k], line[kind == k] + 0.75 * ((k + 0.5) / len(kinds) - 0.5)
        ax.hlines(heights, own.low.clip(*extent), own.high.clip(*extent), color=colour, linewidth=1.2)
        named.append((f"{prefix}{name}", ax.plot(own.estimate, heights, marker, color=colour, markersize=3.5)[0]))
        for limit, end, arrow in ((own.low, extent[0], "<"), (own.high, extent[1], ">")):
            if (is_open := np.isinf(limit.to_numpy())).any():
                ax.plot(np.full(is_open.sum(), end), heights[is_open], arrow, color=colour, markersize=3, clip_on=False)
    ax.set_xlim(*extent)
    ax.set_axisbelow(True)
    ax.grid(axis="x" if has_series else "both", color="0.92", linewidth=0.5)
    ax.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    name_rows(ax, names)
    if has_series:
        _legend(ax, named)
    return label_axes(ax, f"{quantity} ({coverage_text(alpha)} CI)", below=mark_lines)


def _draw_curve(ax: "Axes", curve: pd.DataFrame, extent: Array, colour: str, marker: str) -> "Artist":
    low, high = curve.low.clip(*extent), curve.high.clip(*extent)
    ax.fill_between(curve.index, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.set_ylim(*extent)
    if curve.index.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True, nbins=6)
    elif curve.index.dtype.kind == "M":
        from matplotlib.dates import AutoDateFormatter, AutoDateLocator

        ax.xaxis.set_major_locator(few_dates := AutoDateLocator(minticks=2, maxticks=4))
        ax.xaxis.set_major_formatter(AutoDateFormatter(few_dates))
    marks = marker if len(curve) <= 20 else ""
    return ax.plot(curve.index, curve.estimate, color=colour, marker=marks, markersize=2.5, linewidth=1.2)[0]


def _count_remaining(ax: "Axes", counts: Sequence[tuple[pd.Series, str]], size: float) -> None:
    """A line of numbers under the ticks for each curve, in its colour. They are those of the nearest points."""
    points = pd.Index(np.concatenate([remaining.index for remaining, _ in counts])).unique().sort_values()
    positions, (left, right) = np.asarray(ax.convert_xunits(points), float), ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if left <= tick <= right]
    nearest = np.unique([abs(positions - tick).argmin() for tick in ticks])
    for line, (remaining, colour) in enumerate(counts):
        offset = (0, -(size + 9) - line * (size + 1))
        for position, count in zip(positions[nearest], remaining.reindex(points[nearest], fill_value=0), strict=True):
            text = ax.annotate(f"{count:,}", (position, 0), offset, ("data", "axes fraction"), "offset points")
            text.set(ha="center", va="top", fontsize=size - 1, color=colour, annotation_clip=False)
    ax.xaxis.labelpad += len(counts) * (size + 1) + 2


def curves(
    rows: pd.DataFrame, quantity: str, alpha: float, ax: "Axes | None", marks: Sequence[Mark], counted: str
) -> "Figure":
    series, extent = _series(rows), _extent(rows)
    along, band = str(rows.index.names[-1]), f"{coverage_text(alpha)} simultaneous band"
    along = label_heading(along)
    if thins_out := any(curve.remaining.nunique() > 1 for curve in series.values()):
        along += f", and the {counted}"
    mark_lines = _mark_lines(rows, marks) if rows.index.nlevels > 1 else []
    if ax is None and len(series) > MOST_OVERLAID:
        return _panels(
            series, extent, "\n".join(map(one_line, [along, *mark_lines])), f"{quantity} ({band})", thins_out
        )
    legend_height = {1: 0, 2: 0.2}.get(len(series), 0.35)
    ax = new_axes(ax, 2.3 + legend_height + 0.125 * (thins_out * len(series) + len(mark_lines)))
    styles = zip(series.items(), series_styles(), strict=False)
    named = [(name, _draw_curve(ax, curve, extent, *style)) for (name, curve), style in styles]
    if rows.index.nlevels > 1:
        _legend(ax, named)
    label_axes(ax, along, below=mark_lines)
    if thins_out:
        styles = zip(series.items(), series_styles(), strict=False)
        _count_remaining(ax, [(curve.remaining, colour) for (_, curve), (colour, _) in styles], FONT)
    ax.set_ylabel(f"{folded(quantity, 36)}\n({band})", fontsize=FONT, parse_math=False)
    return cast("Figure", ax.figure)


def _panels(series: dict[str, pd.DataFrame], extent: Array, along: str, quantity: str, thins_out: bool) -> "Figure":
    """A panel for each curve across both columns of a page, with the other curves in grey behind it."""
    _check_size(len(series), MOST_PANELS, "curves")
    n_across = 3 if len(series) in (5, 6, 9) else PANELS_ACROSS
    n_down = math.ceil(len(series) / n_across)
    figure = new_figure(2 * COLUMN_WIDTH + 0.2, 0.35 + (1.55 if thins_out else 1.3) * n_down)
    axes = figure.subplots(n_down, n_across, sharex=True, sharey=True).ravel()
    for place, (ax, (name, curve)) in enumerate(zip(axes, series.items(), strict=False)):
        new_axes(ax, 0)
        for other in series.values():
            ax.plot(other.index, other.estimate, color="0.85", linewidth=0.6, zorder=0)
        _draw_curve(ax, curve, extent, BLUE, "o")
        ax.set_title(folded(name, 28), fontsize=FONT, parse_math=False, pad=3)
        ax.tick_params(labelbottom=thins_out or place + n_across >= len(series), labelsize=FONT - 1)
        if thins_out:
            _count_remaining(ax, [(curve.remaining, BLUE)], FONT - 1)
    for ax in axes[len(series) :]:
        ax.remove()
    figure.supxlabel(along, fontsize=FONT, parse_math=False)
    figure.supylabel(folded(quantity, 20 * n_down + 10), fontsize=FONT, parse_math=False, ma="center")
    return figure
