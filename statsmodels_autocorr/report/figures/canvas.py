"""What all figures share: their size, colours and labels. matplotlib is imported only when one is drawn."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from ..extras import require
from ..wording.formatting import one_line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

# Okabe and Ito's colours, which stay apart under colour blindness. Markers and dashes differ too.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#767676"
PURPLE, SKY = "#CC79A7", "#56B4E9"
# One column of a paper, in inches, and its type size in points.
COLUMN_WIDTH, FONT = 3.4, 8
# About a character's width in that type, in inches.
CHARACTER = 0.06
# Where a point's name may go: points to the right, points up, and which end of the name is there.
NAME_PLACES = [
    (0, 7, "center"),
    (0, -8, "center"),
    (7, 0, "left"),
    (-7, 0, "right"),
    (0, 15, "center"),
    (0, -16, "center"),
]


def series_styles() -> Iterator[tuple[str, str]]:
    """A colour and a marker for each series. Seven colours and eight markers give 56 before any pair recurs."""
    colours = [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY]
    return zip(itertools.cycle(colours), itertools.cycle("os^DvPX*"))


def new_figure(width: float, height: float) -> "Figure":
    pyplot = require("matplotlib.pyplot", "plot", "Drawing a figure")
    return pyplot.figure(figsize=(width, height), layout="constrained")


def new_axes(ax: "Axes | None", height: float, longest_name: int = 0) -> "Axes":
    """The user's axes, or new ones that are ``height`` inches high and wide enough for the rows' names."""
    if ax is None:
        width = max(COLUMN_WIDTH, 1.7 + CHARACTER * longest_name)
        ax = new_figure(width, height).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT)
    return ax


def label_axes(ax: "Axes", x: str, y: str = "", below: Sequence[str] = ()) -> "Figure":
    """Label the axes with plain text, and return their figure. ``below`` has further lines for the x axis.

    That label is centred in the room that the rows' names leave, so it is folded to fit there.
    """
    names = [line for label in ax.get_yticklabels() for line in label.get_text().splitlines()]
    room = ax.figure.bbox.width / ax.figure.dpi / CHARACTER - max(map(len, names), default=0) - 2
    width = int(np.clip(room, 20, 48))
    ax.set_xlabel(
        "\n".join(textwrap.fill(one_line(each), width) for each in (x, *below)), fontsize=FONT, parse_math=False
    )
    ax.set_ylabel(textwrap.fill(one_line(y), 36), fontsize=FONT, parse_math=False)
    return cast("Figure", ax.figure)


def name_rows(ax: "Axes", names: Sequence[str], size: float = FONT) -> None:
    """Name the rows at heights 0, 1 and so on, from the top down."""
    ax.set_yticks(range(len(names)), names, fontsize=size, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def folded(name: str, width: int = 20) -> str:
    """A long name on several lines, broken after a space, an underscore or a colon."""
    lines = [""]
    for word in re.split(r"(?<=[ _:])", one_line(name)):
        if lines[-1] and len(lines[-1]) + len(word) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def add_legend(ax: "Axes", columns: int = 2, named: "Sequence[tuple[str, Artist]]" = ()) -> None:
    """A legend above the axes: of the ``named`` artists, or else of all that have a label.

    Users' names go in ``named``, since matplotlib skips a label that starts with an underscore.
    """
    artists, names = ax.get_legend_handles_labels()
    entries = named or list(zip(names, artists, strict=True))
    legend = ax.legend(
        [artist for _, artist in entries],
        ["name"] * len(entries),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        frameon=False,
        fontsize=FONT,
        borderaxespad=0.1,
        columnspacing=1,
        handlelength=1.6,
    )
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=one_line(name), parse_math=False)


def name_points(ax: "Axes", names: Iterable[object], xs: ArrayLike, ys: ArrayLike) -> None:
    """Name points, each in the first place around it that is free. One with no such place goes unnamed."""
    cast("Figure", ax.figure).draw_without_rendering()
    frame = ax.get_window_extent().padded(4)
    points = np.column_stack([xs, ys])
    pixels = ax.transData.transform(points)
    taken: list[Bbox] = []
    for name, point in zip(names, points, strict=True):
        for right, up, side in NAME_PLACES:
            text = ax.annotate(one_line(name), tuple(point), (right, up), textcoords="offset points", in_layout=False)
            text.set(ha=side, va="center", fontsize=FONT - 2, parse_math=False)
            box = text.get_window_extent()
            is_free = not box.count_overlaps(taken) and not box.padded(2).count_contains(pixels)
            is_inside = frame.count_contains(box.corners()) == 4
            if is_free and is_inside:
                taken.append(box.padded(1))
                break
            text.remove()
