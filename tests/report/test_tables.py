import shutil
import subprocess
from html.parser import HTMLParser

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

ODD = ["a_b", "50%", "x & y", "<b>", "a|b", "=SUM(1)", r"\input{x}", "$#~^", "[1]", "*ρ*"]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and pdftotext")


@pytest.fixture
def results(df):
    return [
        smf.ols("metric ~ label + model", df, groups="conv").fit(),
        smf.logit("label ~ metric", df, groups="conv").fit("CR1"),
        smf.corr("metric ~ label", df, groups="conv").fit("chelton"),
    ]


@pytest.fixture
def odd(df):
    """A result, and a table of each kind, full of names that mean something in some format."""
    columns = pd.DataFrame(np.random.default_rng(0).normal(size=(len(df), len(ODD))), columns=ODD)
    res = sma.OLS(df.metric.rename("y_1 <b>"), columns, groups=df.conv).fit(n_boot=20)
    out = sma.screen(columns.join(df[["conv", "label"]]), metrics=ODD, labels="label", groups="conv", n_boot=20)
    table = sma.regression_table([res], model_names=["=A1 & <b>"], caption="5% of <b> & x_1", label="tab:a_b")
    return res, [table, out.to_table(), sma.diagnose(columns.join(df.conv), metrics=ODD, groups="conv").to_table()]


def test_cells_come_from_each_result(results):
    frame = sma.regression_table(results, pvalues=True, stats=["n_eff", "cov_type"]).to_frame()
    at = list(frame.index).index("label")
    for res, column in ((results[0], "(1)"), (results[2], "(3)")):
        stars = "*" * sum(res.pvalues["label"] < level for level in (0.1, 0.05, 0.01))
        assert list(frame[column][at : at + 2]) == [f"{res.params['label']:.3f}{stars}", f"({res.bse['label']:.3f})"]
        assert frame[column].iloc[at + 4] == f"{res.pvalues_boot['label']:.3f}"
        assert frame[column]["n_eff (Schessl)"] == f"{res.n_eff['label']:.0f}"
    assert frame["(2)"].iloc[at] == ""
    assert list(frame.loc["Errors"]) == ["guarded CR2", "CR1", "Chelton"]
    assert list(sma.regression_table(results).to_frame().loc["R²"]) == [f"{results[0].rsquared:.3f}", "", ""]


def test_options(results):
    table = sma.regression_table(
        dict(zip("ABC", results, strict=True)),
        below="ci",
        odds_ratios=True,
        digits=2,
        drop="Intercept",
        order=["metric", "model"],
        term_labels={"label": "Flag"},
    )
    frame, (low, high) = table.to_frame(), np.exp(results[1].conf_int().loc["metric"])
    assert [name for name in frame.index if name][:4] == ["metric", "model = b", "model = c", "Flag"]
    assert frame["B"].iloc[4] == f"[{low:.2f}, {high:.2f}]"
    assert "model =" not in sma.regression_table(results, keep="label").as_text()
    for options, cause in (
        ({"keep": "lable"}, "'label'"),
        ({"model_names": ["A"]}, "3 results"),
        ({"label": "a}b"}, "LaTeX"),
    ):
        with pytest.raises(ValueError, match=cause):
            sma.regression_table(results, **options)


def test_a_tiny_coefficient_does_not_print_as_zero(df):
    res = smf.ols("metric ~ x", df.assign(x=df.x * 1e6), groups="conv").fit()
    assert f"{res.params['x']:.1e}***" in sma.regression_table(res).as_text()


class Texts(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(html)

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)


def test_names_stay_text_in_html_and_markdown(odd):
    res, tables = odd
    for parsed in (Texts(each.as_html()) for each in (res.summary(), *tables)):
        assert "b" not in parsed.tags and all(name in parsed.text for name in ODD)
    for table in tables:
        rows = [line for line in table.as_markdown().splitlines() if line.startswith("|")]
        assert len({row.replace(r"\\", "").replace(r"\|", "").count("|") for row in rows}) == 1
        assert all(name in "".join(rows) for name in (r"\<b>", r"\*ρ\*", r"\[1\]", r"x \& y"))


def test_names_stay_text_in_files(odd, tmp_path):
    for table in odd[1]:
        for suffix in ("xlsx", "docx", "csv", "tex", "html", "md", "txt"):
            table.save(tmp_path / f"table.{suffix}")
        cells = [cell for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active for cell in row]
        assert set(ODD) <= {cell.value for cell in cells} and all(cell.data_type != "f" for cell in cells)
        assert set(ODD) <= {cell.text for cell in docx.Document(tmp_path / "table.docx").tables[0].columns[0].cells}
        assert "'=SUM(1)" in pd.read_csv(tmp_path / "table.csv").iloc[:, 0].tolist()
    assert "'=SUM(1)" in odd[0].summary().as_csv()
    with pytest.raises(ValueError, match=r"\.docx"):
        table.save(tmp_path / "table.pdf")


@needs_latex
def test_latex_compiles_and_shows_the_names(odd, results, tmp_path):
    corpus = sma.datasets.paper_corpus()
    long = sma.screen(corpus.data, metrics=corpus.metrics, labels=corpus.labels, groups="conv", n_boot=20)
    parts = (
        [res.summary() for res in (odd[0], *results)]
        + odd[1]
        + [long.to_table(caption="All pairs"), results[1].get_margeff().summary()]
    )
    body = "\\clearpage\n".join(part.as_latex() for part in parts)
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,longtable}"
    (tmp_path / "page.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", encoding="utf-8")
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "page.tex"], cwd=tmp_path, capture_output=True, check=False
    )
    assert run.returncode == 0, run.stdout[-2000:]
    text = subprocess.run(
        ["pdftotext", "-layout", "page.pdf", "-"], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert all(text.replace(" ", "").count(name.replace(" ", "")) >= 4 for name in ODD) and "cumulative_5" in text
