"""A table as LaTeX that fits its column. It needs only booktabs, and longtable if it outgrows a page."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from ...exceptions import AutocorrWarning, warn
from ..wording.formatting import SMALL_TYPE, escape_latex, latex_stand_ins
from .grid import Grid, column_lengths, note_lines, with_bold

# In points. The ACL's columns are among the narrowest, and its small type among the largest.
COLUMN_WIDTH, PAGE_WIDTH, GAP = 219, 455, 6
ESTIMATE_TYPE, INTERVAL_TYPE = 9, 8
# With three lines for each, more names than this would outgrow the page.
MOST_NAMES_ABOVE = 18
MAX_FLOAT_ROWS = 45
# In ems: a little over an average character's width, and the space between two columns.
CHARACTER_WIDTH, COLUMN_GAP = 0.52, 1.2

NUMBER = r"<?-?(?:\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?%?|inf)"
# One number with its stars, or a range or an interval, perhaps in brackets.
NUMERIC_CELL = re.compile(rf"[(\[]?{NUMBER}(?:(?:, | to ){NUMBER})?[)\]]?[*†‡¶]*")
DECIMAL_CELL = re.compile(r"(?P<before>\(?<?-?\d[\d,]*)\.(?P<after>\d+%?\)?[*†‡¶]*)")
SIGNS = str.maketrans({"-": "$-$", "<": "$<$", "%": r"\%", "[": "{[}", "]": "{]}"})
DAGGERS = str.maketrans({"†": r"\dagger", "‡": r"\ddagger", "¶": r"\P"})


def _ems(character: str) -> float:
    """About a character's width in Times, which is that of Computer Modern one point smaller."""
    if character in " .,:;()[]-ijlftrI":
        return 0.29
    if character in "mwMW%@":
        return 0.85
    return 0.7 if character.isupper() else 0.5


def _column_widths(grid: Grid) -> list[float]:
    sizes = [ESTIMATE_TYPE, *[ESTIMATE_TYPE, INTERVAL_TYPE] * (len(grid.rows) // 2)]
    return [
        max(size * sum(map(_ems, cell)) for size, cell in zip(sizes, cells, strict=True))
        for cells in zip(grid.headings, *grid.rows, strict=True)
    ]


def needs_names_above(grid: Grid) -> bool:
    """Whether the table fits only if each name has a line of its own. If it does not fit even so, warn."""
    widths, n_labels = _column_widths(grid), grid.alignment.count("l")
    names, numbers = (sum(part) + GAP * (len(part) - 1) for part in (widths[:n_labels], widths[n_labels:]))
    room, beside = PAGE_WIDTH if grid.wide else COLUMN_WIDTH, names + GAP + numbers
    if beside <= room:
        return False
    if max(names, numbers) <= room and len(grid.rows) <= 2 * MOST_NAMES_ABOVE:
        return True
    outcome = (
        f"a page has about {PAGE_WIDTH}. Split it"
        if grid.wide
        else f"one column of a two-column page has about {COLUMN_WIDTH}. It needs both: pass wide=True, which does "
        "no harm on a one-column page"
    )
    warn(
        f"This table is about {math.ceil(beside)} points wide in small type, and {outcome}. Fewer digits= and shorter "
        "headings= also make it narrower.",
        AutocorrWarning,
    )
    return False


def warn_of_length(grid: Grid) -> None:
    warn(
        f"With {len(grid.rows):,} lines this table is a longtable, which needs a one-column page. On a two-column page "
        "it needs both: pass wide=True.",
        AutocorrWarning,
    )


def as_latex(grid: Grid) -> str:
    headings = [grid.headings, *grid.rows[: grid.n_subheadings]]
    head = ["\\toprule", *(_row([escape_latex(heading) for heading in row]) for row in headings), "\\midrule"]
    foot = ["\\bottomrule"]
    for line in note_lines(grid):
        foot.append(_row([rf"\multicolumn{{{len(grid.headings)}}}{{l}}{{\footnotesize {escape_latex(line)}}}"]))
    title = []
    if grid.caption:
        title.append(rf"\caption{{{escape_latex(grid.caption)}}}")
    if grid.label:
        title.append(rf"\label{{{grid.label}}}")
    size = _type_size(grid)

    # A longtable cannot span two columns, so a wide table stays a float at any length.
    if len(grid.rows) > MAX_FLOAT_ROWS and not grid.wide:
        if grid.is_main:
            warn_of_length(grid)
        first_head = [_row(["".join(title)]), *head] if title else head
        lines = [*first_head, "\\endfirsthead", *head, "\\endhead", *_body(grid), *foot]
        latex = "{" + size + _environment("longtable", lines, grid.alignment) + "}"
    else:
        lines = [*head, *_body(grid), *foot]
        tabular = _main_tabular(grid) if grid.is_main else _environment("tabular", lines, grid.alignment)
        if title or grid.wide:
            latex = _environment(
                "table*" if grid.wide else "table", ["\\centering", *title, "\\smallskip", size + tabular]
            )
        else:
            latex = "{" + size + tabular + "}"
    return latex_stand_ins(latex) + latex + "\n"


def _main_tabular(grid: Grid) -> str:
    """With small intervals, and notes that fold at the column's width. The names stand above if there is no room."""
    n_labels, cells = grid.alignment.count("l"), _typeset_rows(grid)
    first = n_labels if needs_names_above(grid) else 0
    lines = ["\\toprule", _row([escape_latex(heading) for heading in grid.headings[first:]]), "\\midrule"]
    for estimates, intervals in zip(cells[::2], cells[1::2], strict=True):
        if first:
            names = ", ".join(estimates[:first])
            lines.append(_row([rf"\multicolumn{{{len(estimates) - first}}}{{@{{}}l@{{}}}}{{{names}}}"]))
        small = [rf"{{\scriptsize {cell}}}".replace(", ", r",\,") if cell else "" for cell in intervals]
        lines += [_row(estimates[first:]) + "[-2pt]", _row(small[first:]) + "[2pt]"]
    tabular = _environment("tabular", [*lines, "\\bottomrule"], f"@{{}}{grid.alignment[first:]}@{{}}")
    notes = " ".join(map(escape_latex, grid.notes))
    return tabular + (f"\n\\par\\smallskip\\noindent\\parbox{{\\linewidth}}{{\\footnotesize {notes}}}" if notes else "")


def _environment(name: str, lines: Sequence[str], columns: str = "") -> str:
    argument = f"{{{columns}}}" if columns else ""
    return "\n".join([rf"\begin{{{name}}}{argument}", *lines, rf"\end{{{name}}}"])


def _type_size(grid: Grid) -> str:
    """A line that turns to small type if the table is wider than the text, whose width only the document knows."""
    width = sum(CHARACTER_WIDTH * length + COLUMN_GAP for length in column_lengths(grid))
    # TeX has no lengths beyond about 1,600 ems.
    return rf"\ifdim\linewidth<{min(width, 500):.0f}em {SMALL_TYPE.strip()}\fi" + "\n"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _typeset_rows(grid: Grid) -> list[list[str]]:
    """The rows under the headings."""
    above, rows = grid.rows[: grid.n_subheadings], grid.rows[grid.n_subheadings :]
    columns = [_column([row[j] for row in rows], letter) for j, letter in enumerate(grid.alignment)]
    return with_bold(grid, [*above, *zip(*columns, strict=True)], r"\textbf{{{}}}")[len(above) :]


def _body(grid: Grid) -> list[str]:
    lines: list[str] = []
    for position, cells in enumerate(_typeset_rows(grid), grid.n_subheadings):
        if lines and position in grid.rules:
            lines.append("\\midrule")
        lines.append(_row(cells))
    return lines


def _column(cells: list[str], alignment: str) -> list[str]:
    """A column's cells, with decimal numbers padded to equal widths on each side of the point, so that they align."""
    if alignment == "l":
        return [escape_latex(cell) for cell in cells]
    decimals = {cell: match for cell in cells if (match := DECIMAL_CELL.fullmatch(cell))}
    room_before, room_after = Counter[str](), Counter[str]()
    for match in decimals.values():
        room_after |= _glyphs(match["after"])
        if alignment == "c":
            room_before |= _glyphs(match["before"])

    def typeset(cell: str) -> str:
        if cell in decimals:
            before = _phantom(room_before - _glyphs(decimals[cell]["before"]))
            after = _phantom(room_after - _glyphs(decimals[cell]["after"]))
            return before + _typeset_numbers(cell) + after
        return _typeset_numbers(cell) if NUMERIC_CELL.fullmatch(cell) else escape_latex(cell)

    return [typeset(cell) for cell in cells]


def _glyphs(text: str) -> Counter[str]:
    """How many of each character there are. Digits are equally wide, so all count as 0."""
    return Counter(re.sub(r"\d", "0", text))


def _phantom(glyphs: Counter[str]) -> str:
    return rf"\phantom{{{_typeset_numbers(''.join(sorted(glyphs.elements())))}}}" if glyphs else ""


def _typeset_numbers(text: str) -> str:
    """True minus signs, powers of ten, and raised stars and daggers."""
    pieces = re.split(r"e([+-]\d+)", text)
    pieces[0::2] = [piece.translate(SIGNS).replace("inf", r"$\infty$") for piece in pieces[0::2]]
    pieces[1::2] = [rf"${{\times}}10^{{{int(exponent)}}}$" for exponent in pieces[1::2]]
    return re.sub(r"[*†‡¶]+", lambda marks: f"$^{{{marks[0].translate(DAGGERS)}}}$", "".join(pieces))
