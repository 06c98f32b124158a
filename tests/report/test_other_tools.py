"""Table and effects packages show our errors and p-values, not pooled ones."""

import maketables
import marginaleffects
import pytest
from pytest import approx
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


@pytest.fixture
def data():
    return sma.datasets.conversations(metric_rho=0.9, label_rho=0.9, rng=6)


@pytest.fixture(
    params=[
        (smf.ols, "metric ~ label"),
        (smf.corr, "metric ~ label"),
        (smf.logit, "label ~ metric"),
        (smf.glm, "metric ~ label"),
    ]
)
def res(request, data):
    """A result whose pooled test would earn three stars, and whose own earns none."""
    result = request.param[0](request.param[1], data, groups="conv").fit()
    assert result.pvalues_naive.iloc[-1] < 0.01 and result.pvalues.iloc[-1] > 0.1
    return result


def test_summary_col(res):
    cells = summary_col([res], stars=True).tables[0].iloc[:, 0].tolist()
    assert cells[cells.index(f"{res.params.iloc[-1]:.4f}") + 1] == f"({res.bse.iloc[-1]:.4f})"


def test_stargazer(res):
    html = Stargazer([res]).render_html()
    assert f"{res.params.iloc[-1]:.3f}<sup></sup>" in html and f"({res.bse.iloc[-1]:.3f})" in html


def test_maketables(res):
    cells = maketables.ETable([res], coef_fmt="b:.3f* (se:.3f) p:.3f").df.iloc[:, 0].tolist()
    assert f"{res.params.iloc[-1]:.3f} ({res.bse.iloc[-1]:.3f}) {res.pvalues.iloc[-1]:.3f}" in cells


@pytest.mark.parametrize("model, formula", [(smf.ols, "metric ~ turn + label"), (smf.logit, "label ~ turn + metric")])
def test_marginaleffects_uses_our_covariance(data, model, formula):
    res = model(formula, data, groups="conv").fit()
    slope = marginaleffects.avg_slopes(res, variables="turn")
    own = (
        (res.params["turn"], res.bse["turn"])
        if model is smf.ols
        else (res.get_margeff().margeff[0], res.get_margeff().margeff_se[0])
    )
    assert (slope["estimate"][0], slope["std_error"][0]) == approx(own, rel=1e-3)
