"""A table of text cells, and its export. pandas, tabulate, python-docx and openpyxl do the rendering."""

import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..options import check_count
from .text import SMALL_TYPE, escape_html, escape_latex, escape_markdown, escape_spreadsheet, format_number, format_p

# A longer table breaks across pages, and needs LaTeX's longtable package.
MAX_FLOAT_ROWS = 45
RULE = "1px solid currentColor"


class Text(str):
    """A string that a prompt or a notebook shows as it reads."""

    markdown: bool

    def __new__(cls, text: str, markdown: bool = False) -> "Text":
        self = super().__new__(cls, text)
        self.markdown = markdown
        return self

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str | None:
        return str(self) if self.markdown else None


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table ready for a paper. It prints as text, renders in a notebook, and keeps names as text in every format."""

    headings: list[str]
    rows: list[list[str]]
    alignment: str  # a letter a column: l for text, c or r for numbers
    rules: Sequence[int] = ()  # the rows that have a line above them
    notes: Sequence[str] = ()
    caption: str | None = None
    label: str | None = None
    values: pd.DataFrame | None = None  # the unrounded numbers, where each cell holds one

    def __post_init__(self) -> None:
        if self.label is not None and not re.fullmatch(r"[\w:.+/ -]+", self.label, re.ASCII):
            raise ValueError(f"label={self.label!r} is no LaTeX label. Use letters, digits and :._-, as in 'tab:main'.")

    def _cells(self, escape: Callable[[Any], str]) -> tuple[list[str], list[list[str]]]:
        return list(map(escape, self.headings)), [list(map(escape, row)) for row in self.rows]

    def _tabulated(self, headings: list[str], rows: list[Any], style: str) -> str:
        # Imported here because it takes longer to load than all of this package.
        from tabulate import tabulate

        names = [{"l": "left", "c": "center", "r": "right"}[letter] for letter in self.alignment]
        return tabulate(rows, headings, style, disable_numparse=True, colalign=names if rows else None)

    def _styler(self, headings: list[str], rows: list[list[str]]) -> Any:
        return pd.DataFrame(rows, columns=range(len(headings))).style.hide().format_index(headings.__getitem__, axis=1)

    def _note_lines(self) -> list[str]:
        """The notes, folded to about the table's width."""
        width = sum(max(map(len, cells)) + 2 for cells in zip(self.headings, *self.rows, strict=True))
        return [line for note in self.notes for line in textwrap.wrap(note, max(width, 45))]

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, with the first column as the index."""
        index = pd.Index([row[0] for row in self.rows], name=self.headings[0] or None)
        return pd.DataFrame([row[1:] for row in self.rows], index, self.headings[1:])

    def as_text(self) -> str:
        """The table as plain text."""
        from tabulate import SEPARATING_LINE

        headings, cells = self._cells(lambda text: " ".join(str(text).splitlines()))
        rows: list[Any] = [
            line for i, row in enumerate(cells) for line in [SEPARATING_LINE] * (i in self.rules) + [row]
        ]
        return "\n".join(
            [*filter(None, [self.caption]), self._tabulated(headings, rows, "simple"), *self._note_lines()]
        )

    def as_markdown(self) -> str:
        """The table as a Markdown pipe table."""
        parts = [*filter(None, [self.caption]), *self.notes]
        texts = [escape_markdown(part) for part in parts]
        texts.insert(bool(self.caption), self._tabulated(*self._cells(escape_markdown), "pipe"))
        return "\n\n".join(texts) + "\n"

    def as_html(self) -> str:
        """The table as HTML."""
        styler = self._styler(*self._cells(escape_html)).set_uuid(
            "autocorr" + self.alignment + "_".join(map(str, self.rules))
        )
        styles = {
            "": f"border-collapse: collapse; border-top: {RULE}; border-bottom: {RULE}",
            "th, td": "padding: 0.1em 0.8em",
        }
        styles |= {"thead": f"border-bottom: {RULE}"} | {f"td.row{i}": f"border-top: {RULE}" for i in self.rules}
        sides = {"l": "left", "c": "center", "r": "right"}
        styles |= {f".col{j}": f"text-align: {sides[letter]}" for j, letter in enumerate(self.alignment)}
        styler.set_table_styles([{"selector": selector, "props": props} for selector, props in styles.items()])
        notes = "".join(f"<p><small>{escape_html(note)}</small></p>\n" for note in self.notes)
        return styler.to_html(caption=self.caption and escape_html(self.caption)) + notes

    def as_latex(self) -> str:
        """The table as LaTeX. It needs the booktabs package, and longtable beyond 45 rows."""
        headings, rows = self._cells(escape_latex)
        for i, row in enumerate(rows):
            row[:] = [
                cell if letter == "l" else _typeset_number(cell)
                for cell, letter in zip(row, self.alignment, strict=True)
            ]
            row[0] = "\\midrule\n" * (i in self.rules) + row[0]
        long = len(rows) > MAX_FLOAT_ROWS
        floating = not long and (self.caption or self.label)
        latex = self._styler(headings, rows).to_latex(
            column_format=self.alignment,
            hrules=True,
            environment="longtable" if long else "table" if floating else None,
            position_float="centering" if floating else None,
            caption=self.caption and escape_latex(self.caption),
            label=self.label,
        )
        notes = "".join(
            f"\\multicolumn{{{len(headings)}}}{{l}}{{\\footnotesize {escape_latex(line)}}} \\\\\n"
            for line in self._note_lines()
        )
        latex = latex.replace("\\bottomrule\n", "\\bottomrule\n" + notes)
        # Ten columns fit a page's width only in smaller type.
        return latex if len(headings) < 8 else _in_small_type(latex)

    def save(self, path: Any) -> None:
        """Write the table in the format that the file's extension names.

        Parameters
        ----------
        path : str or Path
            Ending in .tex, .html, .md, .txt, .csv, .xlsx or .docx. The last two need the ``office`` extra.
        """
        path = Path(path)
        texts = {".tex": self.as_latex, ".html": self._html_page, ".md": self.as_markdown, ".txt": self.as_text}
        files = {".csv": self._save_csv, ".xlsx": self._save_xlsx, ".docx": self._save_docx}
        if (suffix := path.suffix.lower()) in texts:
            path.write_text(texts[suffix](), encoding="utf-8")
        elif suffix in files:
            files[suffix](path)
        else:
            raise ValueError(f"Cannot save {path.name!r}: the extension must be one of {', '.join(texts | files)}.")

    def _html_page(self) -> str:
        return '<!DOCTYPE html>\n<meta charset="utf-8">\n' + self.as_html()

    def _sheet(self) -> pd.DataFrame:
        return (
            pd.DataFrame(self.rows, columns=self.headings)
            if self.values is None
            else self.values.set_axis(self.headings, axis=1)
        )

    def _save_csv(self, path: Path) -> None:
        sheet = self._sheet().map(lambda cell: escape_spreadsheet(cell) if isinstance(cell, str) else cell)
        sheet.to_csv(path, index=False, header=list(map(escape_spreadsheet, self.headings)), encoding="utf-8-sig")

    def _save_xlsx(self, path: Path) -> None:
        with pd.ExcelWriter(path, engine="openpyxl") as writer:
            self._sheet().to_excel(writer, index=False)
            sheet = writer.book.active
            for line in [*filter(None, [self.caption]), *self.notes]:
                sheet.append([line])
            for cell in (cell for row in sheet for cell in row if isinstance(cell.value, str)):
                cell.data_type = "s"

    def _save_docx(self, path: Path) -> None:
        import docx
        from docx.enum.text import WD_ALIGN_PARAGRAPH as Align

        document = docx.Document()
        if self.caption:
            document.add_paragraph(self.caption, style="Caption")
        # Without its bands, this built-in style has just the rules of a journal's table.
        style = document.styles["Light Shading"]
        for shading in style.element.xpath(".//w:shd"):
            shading.getparent().remove(shading)
        table = document.add_table(0, len(self.headings), style=style)
        for row in (self.headings, *self.rows):
            for cell, text, letter in zip(table.add_row().cells, row, self.alignment, strict=True):
                cell.text = text
                cell.paragraphs[0].alignment = {"l": Align.LEFT, "c": Align.CENTER, "r": Align.RIGHT}[letter]
        for note in self.notes:
            document.add_paragraph(note)
        document.save(str(path))

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def _typeset_number(cell: str) -> str:
    """True minus signs, and stars that are raised and take no room."""
    cell = re.sub(r"(?<![\w}])-(?=\d)", r"$-$", cell)
    return re.sub(r"(?<=\d)((?:\{\*\})+)$", lambda stars: rf"\rlap{{$^{{{'*' * (len(stars[1]) // 3)}}}$}}", cell)


def _in_small_type(latex: str) -> str:
    return (
        latex.replace("\\centering\n", "\\centering\n" + SMALL_TYPE)
        if "\\centering\n" in latex
        else f"{{{SMALL_TYPE}{latex}}}\n"
    )


def frame_table(
    frame: pd.DataFrame,
    *,
    headings: Mapping[Any, str] | None = None,
    index: bool = True,
    digits: int = 3,
    caption: str | None = None,
    label: str | None = None,
) -> Table:
    """Any DataFrame, such as ``by_family()`` or ``summary_frame()``, as a table for a paper.

    Parameters
    ----------
    frame : DataFrame
        Columns named ``p``, ``p_*`` or ``q_*`` are shown as p-values, and ``n_eff*`` as whole numbers.
    headings : dict, optional
        Other names for columns.
    index : bool, default True
        Show the index as the first column.
    digits : int, default 3
        Decimals.
    caption, label : str, optional
        The caption, as plain text, and the LaTeX label.

    Returns
    -------
    Table
    """
    digits = check_count("digits", digits, 0)
    frame = (
        frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True) if index else frame
    )
    columns = [_formatted(str(name), values, digits) for name, values in frame.items()]
    alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in frame.dtypes)
    names = [str((headings or {}).get(name, name)) for name in frame.columns]
    return Table(names, list(map(list, zip(*columns, strict=True))), alignment, (), (), caption, label, frame)


def _formatted(name: str, values: pd.Series, digits: int) -> list[str]:
    if values.dtype.kind == "b":
        return ["" if pd.isna(value) else "yes" if value else "no" for value in values]
    if values.dtype.kind not in "iuf":
        return ["" if pd.isna(value) else str(value) for value in values]
    floats = values.to_numpy(float, na_value=float("nan"))
    if re.match(r"[pq](_|$)", name):
        return [format_p(value, max(digits, 3)) for value in floats]
    return [
        format_number(value, 0 if values.dtype.kind != "f" or name.startswith("n_eff") else digits) for value in floats
    ]


class Exportable:
    """A result with a table for a paper. Each method passes its options to ``to_table``."""

    to_table: Callable[..., Table]

    def as_text(self, **options: Any) -> str:
        """The table as plain text."""
        return self.to_table(**options).as_text()

    def as_latex(self, **options: Any) -> str:
        """The table as LaTeX."""
        return self.to_table(**options).as_latex()

    def as_html(self, **options: Any) -> str:
        """The table as HTML."""
        return self.to_table(**options).as_html()

    def as_markdown(self, **options: Any) -> str:
        """The table as Markdown."""
        return self.to_table(**options).as_markdown()

    def to_frame(self, **options: Any) -> pd.DataFrame:
        """The table's cells as text."""
        return self.to_table(**options).to_frame()

    def save(self, path: Any, **options: Any) -> None:
        """Write the table in the format that the file's extension names."""
        self.to_table(**options).save(path)
