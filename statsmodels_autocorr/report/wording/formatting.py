"""Numbers as text, and text made safe for each output format."""

import html
import math
import re
import textwrap
import unicodedata

WIDTH = 78
GUARD_MARK = "†"
IRREGULAR_PLURALS = {"epoch": "epochs", "person": "people", "child": "children", "series": "series", "quiz": "quizzes"}
SMALL_TYPE = "\\footnotesize\\setlength{\\tabcolsep}{3pt}\n"
# Control characters other than tabs and line ends, and the code points that XML or UTF-8 cannot hold.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _commands(characters: str, names: str) -> dict[str, str]:
    return {character: "\\" + name for character, name in zip(characters, names.split(), strict=True)}


# Only commands of LaTeX itself, so that no package is needed.
LATEX_MATH = {
    **_commands("αβγδεζηθικλμ", "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu"),
    **_commands("νξπρςστυφχψω", "nu xi pi rho varsigma sigma tau upsilon varphi chi psi omega"),
    **_commands("ϵϕϑϖϱµ", "epsilon phi vartheta varpi varrho mu"),
    **_commands("ΓΔΘΛΞΠΣΥΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"),
    **_commands("≤≥≠≈≡∼∝≪≫∈∉⊂", "leq geq neq approx equiv sim propto ll gg in notin subset"),
    **_commands("×±∓÷⋅∗∩∪∧∨†‡", "times pm mp div cdot ast cap cup wedge vee dagger ddagger"),
    **_commands("→←↔↑↓⇒", "rightarrow leftarrow leftrightarrow uparrow downarrow Rightarrow"),
    **_commands("∞∂∇∆∑∏√ℓ∅‖", "infty partial nabla Delta sum prod surd ell emptyset Vert"),
    **{character: f"_{plain}" for character, plain in zip("₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₜ", "0123456789+-ijt", strict=True)},
    **{character: f"^{plain}" for character, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "0123456789+-n", strict=True)},
    "<": "<",
    ">": ">",
    "|": "|",
    "−": "-",
    "′": "'",
}
# These are errors in LaTeX's default font encoding, so they are taken from the T1 encoding.
LATEX_T1 = {
    **_commands("ÐðÞþĐđŊŋ", "DH dh TH th DJ dj NG ng"),
    **_commands("«»‹›„‚", "guillemotleft guillemotright guilsinglleft guilsinglright quotedblbase quotesinglbase"),
}
OGONEKS = dict(zip("ĄąĘęĮįǪǫŲų˛", "AaEeIiOoUu ", strict=True))
LATEX = str.maketrans(
    {
        **{character: rf"\UseTextSymbol{{T1}}{{{command}}}" for character, command in LATEX_T1.items()},
        **{character: rf"\UseTextAccent{{T1}}{{\k}}{{{letter}}}" for character, letter in OGONEKS.items()},
        **{character: rf"\ensuremath{{{command}}}" for character, command in LATEX_MATH.items()},
        **{character: "\\" + character for character in "&%$#_{}"},
        # LaTeX has no commands for the Greek letters that look like Latin ones.
        **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        # Straight after a line break, a bracket or a star would be read as that command's option.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def printable(text: object) -> str:
    r"""The text with each control character spelt out, as in ``\x1b``, so that names which differ still do."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: object) -> str:
    """Printable text, with a space for each line end or tab."""
    return " ".join(printable(text).splitlines()).replace("\t", " ")


def escape_latex(text: object) -> str:
    composed = unicodedata.normalize("NFC", one_line(text))
    return re.sub("-(?=-)", "-{}", composed.translate(LATEX))


def latex_stand_ins(latex: str) -> str:
    """Lines to put before ``latex``, so that pdflatex prints [U+1F600] for a character that would otherwise stop it.

    They change nothing under XeLaTeX or LuaLaTeX, or where the document has set the character up.
    """
    beyond_latin = sorted({character for character in latex if character > "\xff"})
    return "".join(
        rf"\expandafter\providecommand\csname u8:\detokenize{{{character}}}\endcsname{{{{[U+{ord(character):04X}]}}}}%"
        "\n"
        for character in beyond_latin
    )


def escape_html(text: object) -> str:
    # A notebook would typeset whatever lies between two dollar signs.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def escape_markdown(text: object) -> str:
    # An underscore inside a word, and a "<" before a digit or space, are plain already.
    return re.sub(r"[\\`*\[\]|$~&#]|<(?![\d ])|^>|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def escape_spreadsheet(text: object) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cell = printable(text)
    starts_formula = re.match(r"\s*[=@+-]", cell)
    is_number = re.fullmatch(r"\s*[+-](?:(?:\d[\d,]*\.?\d*|\.\d+)(?:e[+-]?\d+)?\**†?|inf|)\s*", cell)
    return "'" + cell if starts_formula and not is_number else cell


def format_p(pvalue: float, digits: int = 3) -> str:
    if math.isnan(pvalue):
        return ""
    return f"<{10**-digits:.{digits}f}" if pvalue < 10**-digits else f"{pvalue:.{digits}f}"


def p_clause(pvalue: float) -> str:
    """Such as "p = 0.042" or "p < 0.001"."""
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"


def format_number(value: float, digits: int = 3) -> str:
    """Fixed decimals with separators for thousands, and nothing for NaN."""
    return "" if math.isnan(value) else f"{value:z,.{digits}f}"


def format_faithfully(value: float, digits: int = 3) -> str:
    """As `format_number`, but with an exponent where that would show a false zero or digits that a float lacks."""
    shows_as_zero = value != 0 and float(f"{value:.{digits}f}") == 0
    if shows_as_zero:
        return f"{value:.1e}"
    if abs(value) > 2**53:
        return f"{value:.{digits}e}"
    return format_number(value, digits)


def coverage_text(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def plural(noun: str) -> str:
    first, space, last = noun.rpartition(" ")
    if last in IRREGULAR_PLURALS:
        return first + space + IRREGULAR_PLURALS[last]
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "sh", "ch")) else "s")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)
