"""Scores in words and tables: the summary, and the tables for a paper."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from string import Template
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Array
from ...exceptions import OptionError
from ...options import as_list, check_count, check_flag, listing, suggestion
from ..tables.cells import format_cell
from ..tables.grid import DataNote
from ..tables.table import Table, Text, frame_table
from ..wording.formatting import counted, coverage_text, format_number, paragraph, plural
from ..wording.guard import Moves, legend, marks
from ..wording.nouns import Nouns
from .methods import MAX_T, methods_paragraph

# A longer leaderboard is printed without ranks, which take a test of every pair.
MOST_RANKED = 120
MOST_SUMMARISED = 60
# A frame of pairs ends in this many columns of ours. Its labels are counted from there, as they may have any name.
N_PAIR_NUMBERS = 8
IN_UNITS = ("estimate", "se", "ci_low", "ci_high", "difference")
FORMATS = dict.fromkeys(["n", "n_groups", "n_at_risk", "n_shared"], "count") | {
    "df": ".1f",
    "p": "p",
    "p_adjusted": "p",
}
MARGIN_COLUMNS = ["p_noninferior", "p_equivalent"]
FORMATS |= dict.fromkeys(MARGIN_COLUMNS, "p")
# The first is on data that comparisons allow for, and the last on data that they cannot allow for.
GAP_MARK, UNPAIRED_MARK, SHORT_MARK = "‡", "§", "¶"
UNEVEN_NOTE = "The estimates differ in how many $rows they have in a shared $group, which may bias their differences."
TIME_NOTE = "Name the turn with time=, to compare them on the turns that both have."
SERIES_NOTE = "If a $group has several conversations or trials, name them with series=, to compare on those in both."
UNIT_NAMES = {"group": "$groups", "series": "$series", "time": "$rows", "turn": "$rows", "row": "$rows"}


class Advice(str):
    """A note for the user, which the paragraph for a paper leaves out."""


class ScoreFacts(NamedTuple):
    quantity: str
    groups: Hashable
    nouns: Nouns
    nobs: int
    n_groups: int
    alpha: float
    method: Sequence[str]
    left_out: Sequence[str]  # sentences on the data that no row used
    lacking: Sequence[str]  # the kinds of unit that some rows lack
    uneven: Sequence[str]  # a sentence on unequal numbers of turns in shared groups, and then advice
    has_unpaired: bool  # whether some two rows share too few groups to be compared on those


class Mark(NamedTuple):
    """A sign on the rows whose data is incomplete in some way."""

    sign: str
    rows: Array  # whether each row has it
    meaning: str  # such as "lacks questions that others have"
    consequence: str

    def take(self, rows: Array) -> "Mark":
        return self._replace(rows=self.rows[rows])

    def note(self, subject: str = "") -> str:
        sentence = f"{subject} {self.meaning}".lstrip()
        return f"{self.sign} {sentence[0].upper()}{sentence[1:]}, {self.consequence}."


def signs(row_marks: Sequence[Mark], n_rows: int) -> Array:
    """Each row's signs, as text."""
    found = np.full(n_rows, "")
    for sign in dict.fromkeys(mark.sign for mark in row_marks):
        has_sign = np.logical_or.reduce([mark.rows for mark in row_marks if mark.sign == sign])
        found = np.char.add(found, np.where(has_sign, sign, ""))
    return found


def gap_mark(lacks: Array, facts: ScoreFacts) -> Mark:
    proviso = ", or all the data of two rows that share half or less" if facts.has_unpaired else ""
    lacking = f"lacks {unit_names(facts.lacking, facts.nouns)} that others have"
    matched = f"so its estimate is not comparable with theirs. Differences and ranks use those that both have{proviso}"
    return Mark(GAP_MARK, lacks, lacking, matched)


def short_mark(has_fewer: Array, nouns: Nouns) -> Mark:
    fewer = f"has fewer {nouns.rows()} than others in the same {nouns.groups()}"
    return Mark(SHORT_MARK, has_fewer, fewer, "which may bias its differences and its rank")


class ScoreView(NamedTuple):
    table: pd.DataFrame  # with the ranks, if it is a leaderboard
    marks: Sequence[Mark]  # those that some row has
    reasons: pd.Series
    facts: ScoreFacts

    @property
    def signs(self) -> Array:
        return signs(self.marks, len(self.table))


class ComparisonsView(NamedTuple):
    table: pd.DataFrame
    moves: Moves
    has_gap: Array  # whether either row of each pair lacks groups
    is_unpaired: Array  # whether they share too few groups to be compared on those
    is_on_shared: bool
    is_by_family: bool
    is_relative: bool = False
    margin: float | None = None
    marks: Sequence[Mark] = ()  # of the pairs in which A or B has such a mark


class TableStyle(NamedTuple):
    percent: bool = False
    digits: int | None = None
    headings: Mapping[Hashable, str] = {}
    notes: str | Sequence[str] | None = None
    caption: str | None = None
    label: str | None = None
    wide: bool = False


def row_name(label: Hashable) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def worded(text: str, nouns: Nouns) -> str:
    """Our own text with the user's words in place of $group, $groups, $row, $rows and $series."""
    plurals = {"groups": nouns.groups(), "rows": nouns.rows(), "series": plural(nouns.series)}
    return Template(text).safe_substitute(plurals, group=nouns.group, row=nouns.row)


def unit_names(units: Sequence[str], nouns: Nouns) -> str:
    return " or ".join(dict.fromkeys(worded(UNIT_NAMES[unit], nouns) for unit in units))


def left_out(n_unscored: int, n_unplaced: int, nouns: Nouns) -> Iterator[str]:
    if n_unscored:
        yield f"Unscored {nouns.rows()}, left out for a missing score or weight: {n_unscored:,}."
    if n_unplaced:
        yield f"Rows dropped for a missing value of groups, series or by: {n_unplaced:,}."


def _data_notes(facts: ScoreFacts, *gap_notes: str) -> list[str]:
    """What every export says, whatever notes the user gives."""
    is_marked = any(note.startswith(SHORT_MARK) for note in gap_notes)
    uneven = [] if is_marked else facts.uneven[:1]
    return [note for note in (*gap_notes, *uneven, *facts.left_out) if note]


def _reason_notes(reasons: pd.Series) -> Iterator[str]:
    for reason, rows in reasons.groupby(reasons, sort=False):
        names = listing(f"({row_name(each)})" if isinstance(each, tuple) else each for each in rows.index)
        yield f"No interval for {names}: {reason}."


def _row_notes(view: ScoreView) -> list[str]:
    return _data_notes(view.facts, *_reason_notes(view.reasons), *(mark.note() for mark in view.marks))


def _marked(frame: pd.DataFrame, signs: Array) -> pd.DataFrame:
    """With a last column of marks if any row has one, so that a spreadsheet's labels and numbers stay as they are."""
    return pd.concat([frame, pd.Series(signs, frame.index, name="gap")], axis=1) if (signs != "").any() else frame


def _enough_digits(frame: pd.DataFrame) -> int:
    """Decimals that show the narrower intervals' widths to about two significant digits."""
    widths = (frame.ci_high - frame.ci_low).to_numpy()
    widths = widths[np.isfinite(widths) & (widths > 0)]
    return int(np.clip(np.ceil(1.3 - np.log10(np.quantile(widths, 0.25))), 0, 12)) if len(widths) else 3


def _limit(value: float, digits: int) -> str:
    return ("-∞" if value < 0 else "∞") if np.isinf(value) else format_number(value, digits)


def _with_intervals(frame: pd.DataFrame, style: TableStyle) -> tuple[pd.DataFrame, int]:
    """The frame in the units to show, with its intervals as text, and the decimals."""
    if check_flag("percent", style.percent):
        frame = frame.assign(**{name: 100 * frame[name] for name in IN_UNITS if name in frame})
    digits = _enough_digits(frame) if style.digits is None else check_count("digits", style.digits, 0)
    limits = zip(frame.ci_low, frame.ci_high, strict=True)
    texts = ["" if np.isnan(low) else f"[{_limit(low, digits)}, {_limit(high, digits)}]" for low, high in limits]
    return frame.assign(interval=texts), digits


def _cells(view: ScoreView, style: TableStyle) -> tuple[pd.DataFrame, int]:
    frame, digits = _with_intervals(view.table, style)
    frame["interval"] += marks(frame.guard_rule != "")
    if "rank" in frame:
        limits = zip(frame.rank_low, frame.rank_high, strict=True)
        frame["rank_interval"] = ["" if pd.isna(a) else str(a) if a == b else f"{a}–{b}" for a, b in limits]
    return frame, digits


def _headings(facts: ScoreFacts, percent: bool) -> dict[Hashable, str]:
    unit, level = " (%)" if percent else "", coverage_text(facts.alpha)
    return {
        "estimate": f"Estimate{unit}",
        "difference": f"A − B{unit}",
        "se": "SE",
        "interval": f"{level} CI",
        "ci_low": f"{level} low",
        "ci_high": f"{level} high",
        "n": facts.nouns.rows().capitalize(),
        "n_groups": facts.nouns.groups().capitalize(),
        "n_at_risk": "At risk",
        "n_shared": f"Shared {facts.nouns.groups()}",
        "rank": "Rank",
        "rank_low": "Best rank",
        "rank_high": "Worst rank",
        "rank_interval": "Rank range",
        "p_adjusted": "Adjusted p",
        "p_noninferior": "No worse, p",
        "p_equivalent": "Equivalent, p",
        "gap": "Note",
    }


def label_heading(name: Hashable) -> str:
    """With a capital, except for the symbols of a quantile and of a number of tries."""
    return str(name) if name in ("q", "k") else str(name)[:1].upper() + str(name)[1:]


def _label_text(value: object) -> str:
    """A whole number may be an id, so it keeps every digit. Any other loses only its rounding error."""
    if isinstance(value, float):
        return format_cell(value, 0, ".0f" if value.is_integer() and abs(value) <= 2**53 else ".12g")
    return format_cell(value, 3)


def _table(
    frame: pd.DataFrame,
    n_labels: int,
    digits: int,
    facts: ScoreFacts,
    style: TableStyle,
    notes: list[str],
    data_notes: Sequence[str] = (),
    is_grid: bool = False,
) -> Table:
    """``frame`` starts with ``n_labels`` columns of labels. In a grid the others are named by the user's values."""
    # Columns go by position, since the user's names may be the same as ours.
    names = list(frame.columns)
    cells = frame.set_axis(range(len(names)), axis="columns")
    for j in range(n_labels):
        cells[j] = [_label_text(value) for value in cells[j].astype(object)]
    known = {} if is_grid else _headings(facts, style.percent)
    headings = [*map(label_heading, names[:n_labels]), *(known.get(name, name) for name in names[n_labels:])]
    formats = FORMATS | dict.fromkeys(IN_UNITS, f"z,.{digits}f")
    table = frame_table(
        cells,
        index=False,
        headings={j: style.headings.get(name, headings[j]) for j, name in enumerate(names)},
        formats={j: formats.get(name, "") for j, name in enumerate(names)},
        notes=notes if style.notes is None else style.notes,
        caption=style.caption,
        label=style.label,
        wide=style.wide,
    )
    # Intervals are text, which would be set flush left and with hyphens for minus signs.
    alignment = "l" * n_labels + ("c" if is_grid else "r") * (len(names) - n_labels)
    return replace(table, alignment=alignment, values=frame, notes=[*table.notes, *map(DataNote, data_notes)])


def _labelled(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.reset_index(allow_duplicates=True)


def _sample(facts: ScoreFacts) -> str:
    return (
        f"{facts.quantity}, from {facts.nouns.rows(facts.nobs)} in {facts.nouns.groups(facts.n_groups)}, "
        f"clustered by {facts.groups}."
    )


def _table_notes(view: ScoreView, shows_ranks: bool, shows_intervals: bool = True) -> Iterator[str]:
    if shows_ranks:
        yield f"The rank ranges hold jointly, with {coverage_text(view.facts.alpha)} confidence."
    if shows_intervals:
        yield from legend(view.table.guard_rule)


def _counts(frame: pd.DataFrame) -> list[str]:
    """The columns that say how much data a row has."""
    return ["n_at_risk" if "n_at_risk" in frame else "n", "n_groups"]


def long_table(view: ScoreView, columns: Sequence[str] | None, style: TableStyle) -> Table:
    frame, digits = _cells(view, style)
    if columns is None:
        counts = [name for name in _counts(frame) if frame[name].nunique() > 1]
        columns = ["estimate", "interval", *(name for name in ("rank", "rank_interval") if name in frame), *counts]
    for name in (columns := as_list(columns)):
        if name not in frame:
            raise OptionError(
                f"columns names {name!r}, which is not one of {listing(frame, 20)}.{suggestion(name, frame)}"
            )
    notes = [" ".join([_sample(view.facts), *_table_notes(view, "rank_interval" in columns, "interval" in columns)])]
    shown = _marked(_labelled(frame[columns]), view.signs)
    return _table(shown, frame.index.nlevels, digits, view.facts, style, notes, _row_notes(view))


def grid_table(views: Sequence[ScoreView], style: TableStyle, averaging: Sequence[str] = ()) -> Table:
    """The last level across the page, with two lines for each value of the other levels.

    A second view holds the averages over that level. They make a last column, and set the order of the rows.
    """
    view = views[0]
    _, digits = _cells(view, style)
    frame, *overall = (_grid_cells(each, style._replace(digits=digits)) for each in views)
    last = frame.index.get_level_values(-1)
    rows = overall[0].index if overall else frame.index.droplevel(-1).unique()
    across = last.unique().sort_values() if last.dtype.kind in "iufmM" else last.unique()

    def spread(name: str) -> Array:
        return np.column_stack([frame[name].unstack().reindex(rows, columns=across), *(each[name] for each in overall)])

    body = []
    for label, upper, lower in zip(rows, spread("estimate"), spread("interval"), strict=True):
        names = list(map(str, label)) if rows.nlevels > 1 else [str(label)]
        body += [[*names, *upper], [*[""] * len(names), *lower]]
    prefix = f"{last.name} " if last.dtype.kind in "iuf" else ""
    headings = [*rows.names, *(f"{prefix}{value}" for value in across), *["Average"] * len(overall)]
    cells = pd.DataFrame(body, columns=headings).fillna("")

    unit, marks_best = "Percentages, with" if style.percent else "With", "is_best" in frame
    notes = [_sample(view.facts), f"{unit} {coverage_text(view.facts.alpha)} intervals below.", *averaging]
    if marks_best:
        notes.append("Bold: no other row in the column is significantly better.")
    notes += legend(pd.concat([each.table.guard_rule for each in views]))
    if overall and (overall[0].estimate == "").any():
        notes.append("A row with an empty cell has no average.")
    table = _table(cells, rows.nlevels, digits, view.facts, style, [" ".join(notes)], _row_notes(view), is_grid=True)
    best = np.argwhere(spread("is_best") == 1).tolist() if marks_best else []

    # A spreadsheet gets one line a row, with the unrounded estimate and limits of each column, and the marks.
    parts = {"number": "", "ci_low": " low", "ci_high": " high"} | ({"gap": " note"} if view.marks else {})
    values = np.stack([spread(name).astype(object) for name in parts], axis=-1).reshape(len(rows), -1)
    titles = [f"{heading}{suffix}" for heading in table.headings[rows.nlevels :] for suffix in parts.values()]
    sheet = frame_table(pd.DataFrame(np.column_stack([rows.to_frame().to_numpy(object), values])), index=False)
    sheet = replace(
        sheet,
        headings=[*table.headings[: rows.nlevels], *titles],
        notes=table.notes,
        caption=table.caption,
        bold={(i, rows.nlevels + len(parts) * j) for i, j in best},
    )
    bold = {(2 * i, rows.nlevels + j) for i, j in best}
    return replace(table, bold=bold, is_main=marks_best or bool(overall), sheet=sheet)


def _grid_cells(view: ScoreView, style: TableStyle) -> pd.DataFrame:
    frame, digits = _cells(view, style)
    estimates = ["" if np.isnan(value) else format_number(value, digits) for value in frame.estimate]
    return frame.assign(number=frame.estimate, gap=view.signs, estimate=np.char.add(estimates, view.signs))


def pairs_table(view: ComparisonsView, facts: ScoreFacts, style: TableStyle) -> Table:
    if view.table.empty:
        raise ValueError("There is no pair to show: no two rows differ in the compared column alone.")
    claims = [] if view.margin is None else MARGIN_COLUMNS
    pairs, n_labels = view.table, view.table.shape[1] - N_PAIR_NUMBERS - len(claims)
    if view.is_relative:
        style = style._replace(headings={"difference": "A/B − 1" + " (%)" * style.percent, **style.headings})
    numbers, digits = _with_intervals(pairs.iloc[:, n_labels:], style)
    numbers["interval"] += marks(view.moves.interval != "")
    # Where no two rows share a group, as in an experiment's arms, nothing is amiss.
    is_unpaired = view.is_unpaired & numbers.n_shared.any()
    columns = [
        "difference",
        "interval",
        "p_adjusted",
        *claims,
        *["n_shared"] * bool((view.has_gap | is_unpaired).any()),
    ]
    pair_signs = np.char.add(np.where(view.has_gap, GAP_MARK, ""), np.where(is_unpaired, UNPAIRED_MARK, ""))
    pair_signs = np.char.add(pair_signs, signs(view.marks, len(pairs)))
    frame = _marked(pd.concat([pairs.iloc[:, :n_labels], numbers[columns]], axis=1), pair_signs)
    within = f" for each {listing(pairs.columns[: n_labels - 2])}" if n_labels > 2 and view.is_by_family else ""
    paired = "paired and clustered" if numbers.n_shared.any() and not is_unpaired.any() else "clustered"
    kind = "relative differences" if view.is_relative else "differences"
    note = (
        f"{facts.quantity}: {kind}, {paired} by {facts.groups}. "
        f"The intervals and p-values hold jointly{within} (max-t)."
    )
    if view.margin is not None:
        margin = f"{100 * view.margin:g}%" if view.is_relative else f"{view.margin * (100 if style.percent else 1):g}"
        note += f" One-sided tests ask whether A is no worse than B, and equivalent to it, within a margin of {margin}."
    outcome = "so both are estimated on those that they share" if view.is_on_shared else "which may bias the difference"
    lacking = unit_names(facts.lacking, facts.nouns)
    gap_note = f"{GAP_MARK} A or B lacks some {lacking}, {outcome}." if view.has_gap.any() else ""
    unpaired_note = (
        f"{UNPAIRED_MARK} A and B share half of their {facts.nouns.groups()} or fewer, so each is estimated on all its "
        f"own, and the difference also reflects which {facts.nouns.groups()} each has."
    )
    gap_notes = [gap_note, unpaired_note if is_unpaired.any() else "", *(mark.note("A or B") for mark in view.marks)]
    notes = [note, *legend([*view.moves.pvalue, *view.moves.interval])]
    if numbers.difference.isna().any():
        gap_notes.append("A pair is empty if A or B has no estimate on the data that they are compared on.")
    if (numbers.ci_low.isna() & np.isinf(numbers.difference)).any():
        gap_notes.append("A pair has no interval if A or B is infinite on the data that they are compared on.")
    if (numbers.ci_low.isna() & np.isfinite(numbers.difference)).any():
        notes.append(
            f"A pair has no interval if its difference is the same in every {facts.nouns.group}, as between copies, or "
            f"if it rests on too few {facts.nouns.groups()}."
        )
    table = _table(frame, n_labels, digits, facts, style, notes, _data_notes(facts, *gap_notes))
    rows = [list(row) for row in table.rows]
    for row, mark in zip(rows, marks(view.moves.pvalue != ""), strict=True):
        row[n_labels + columns.index("p_adjusted")] += mark
    # A spreadsheet also gets the limits as numbers.
    with_limits = pd.concat([frame, numbers[["ci_low", "ci_high"]]], axis=1)
    sheet = replace(_table(with_limits, n_labels, digits, facts, style, notes), notes=table.notes)
    return replace(table, rows=rows, sheet=sheet)


def _comparisons(pairs: ComparisonsView, facts: ScoreFacts, has_ranks: bool) -> Iterator[str]:
    shares_groups, n_unpaired = pairs.table.iloc[:, -2].any(), int(pairs.is_unpaired.sum())
    paired = f"paired within {facts.nouns.groups()}, and " if shares_groups and not n_unpaired else ""
    yield f"Differences were {paired}adjusted for all {counted(len(pairs.table), 'comparison')} by {MAX_T}."
    if n_cut := int(pairs.has_gap.sum()):
        lacking = unit_names(facts.lacking, facts.nouns)
        yield f"For {counted(n_cut, 'pair')}, both sides were estimated again on the {lacking} that they share."
    if shares_groups and n_unpaired:
        yield (
            f"In {counted(n_unpaired, 'pair')} the sides shared half of their {facts.nouns.groups()} or fewer, so each "
            "kept all its own." + " The others were paired." * (n_unpaired < len(pairs.table))
        )
    if has_ranks:
        yield "The ranks' limits follow from these tests and hold jointly (Mogstad, Romano, Shaikh and Wilhelm 2024)."


def methods(view: ScoreView, cited: str, pairs: ComparisonsView | None, is_curve: bool) -> Text:
    """The paragraph for a paper."""
    facts, rules = view.facts, view.table.guard_rule.to_numpy(object)
    sample = re.sub("^[A-Z](?=[a-z])", lambda capital: capital[0].lower(), _sample(facts))
    sentences = [
        f"We report the {sample}",
        f"Each {coverage_text(facts.alpha)} interval holds by itself.",
        *(note for note in facts.method if not isinstance(note, Advice)),
        cited,
        *facts.left_out,
        *facts.uneven[:1],
    ]
    for mark in view.marks:
        n_marked = int(mark.rows.sum())
        sentences.append(f"Of the estimates, {'one' if n_marked == 1 else f'each of {n_marked:,}'} {mark.meaning}.")
    if is_curve:
        sentences.append(f"Bands hold for a whole curve, by {MAX_T}.")
    moves, names = Moves(np.full_like(rules, ""), rules), [row_name(each) for each in view.table.index]
    if pairs:
        sentences += _comparisons(pairs, facts, "rank" in view.table)
        moves = Moves(*(np.concatenate(both) for both in zip(moves, pairs.moves, strict=True)))
        labels = pairs.table.iloc[:, :-N_PAIR_NUMBERS].itertuples(index=False)
        names += [f"{a} − {b}" + (f" ({row_name(tuple(rest))})" if rest else "") for *rest, a, b in labels]
    return methods_paragraph([*sentences, *moves.methods(names)])


def summary(view: ScoreView) -> str:
    frame, digits = _cells(view, TableStyle())
    columns = [name for name in ("estimate", "se", "interval", "rank_interval", *_counts(frame)) if name in frame]
    shown = _marked(_labelled(frame[columns]), view.signs).head(MOST_SUMMARISED)
    table = _table(shown, frame.index.nlevels, digits, view.facts, TableStyle(headings={"rank_interval": "Ranks"}), [])

    notes = [*view.facts.method, *_table_notes(view, "rank" in frame), *_row_notes(view)]
    notes += [" ".join(advice)] if (advice := view.facts.uneven[1:]) else []
    if len(frame) > MOST_SUMMARISED:
        notes.insert(0, f"These are the first {MOST_SUMMARISED} of {len(frame):,} rows. All are in .table.")
    return "\n\n".join([paragraph(_sample(view.facts)), table.as_text(), "\n".join(map(paragraph, notes))])
