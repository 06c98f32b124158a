import brute
import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def res(df):
    return smf.ols("metric ~ label + x", df, groups="conv").fit(n_boot=200)


@pytest.fixture
def out(df):
    return sma.screen(df, metrics=["metric", "x", "seconds"], labels="label", groups="conv", n_boot=200)


def test_each_figure_takes_an_axes(res, out, df):
    plots = [res.plot_forest, res.plot_bootstrap, res.plot_autocorrelation, res.group_influence().plot]
    plots += [out.plot_rho, out.plot_survival, out.plot_funnel, sma.diagnose(df, metrics="x", groups="conv").plot]
    for plot in plots:
        figure, ax = pyplot.subplots()
        assert plot(ax=ax) is figure and ax.has_data() and plot() is not figure


def test_forest_draws_the_four_intervals(res):
    lines = res.plot_forest(["x"]).axes[0].collections
    for drawn, kind in zip(lines, ("nonrobust", "chelton", "bootstrap", "guarded"), strict=True):
        assert drawn.get_segments()[0][:, 0] == approx(res.get_robustcov_results(kind).conf_int().loc["x"].to_numpy())


def test_autocorrelation_by_lag_against_pandas(df):
    df.loc[::9, "metric"] = np.nan
    _, observed, assumed = (
        smf.ols("metric ~ label", df, groups="conv").fit().plot_autocorrelation(max_lag=5).axes[0].lines
    )
    want = [brute.autocorrelation(df, "metric", lag=lag) for lag in range(6)]
    assert observed.get_ydata() == approx(want) and assumed.get_ydata() == approx(want[1] ** np.arange(6))


def test_bars_are_the_screens_numbers(out):
    assert [bar.get_width() for bar in out.plot_funnel().axes[0].patches] == list(out.funnel)
    assert [bar.get_width() for bar in out.plot_rho().axes[0].patches] == approx(sorted(out.table.rho1, reverse=True))


def test_many_long_names_neither_overlap_nor_leave_the_figure():
    corpus = sma.datasets.paper_corpus()
    names = {metric: f"embedding_$distance_to_first_turn_{metric}$" for metric in corpus.metrics}
    figure = sma.diagnose(corpus.data.rename(columns=names), metrics=list(names.values()), groups="conv").plot()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 66 and all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)
