import sys

import brute
import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf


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


def test_many_long_names_neither_overlap_nor_leave_the_figure():
    corpus = sma.datasets.paper_corpus()
    names = {metric: f"embedding_$distance_to_first_turn_{metric}$" for metric in corpus.metrics}
    figure = sma.diagnose(corpus.data.rename(columns=names), metrics=list(names.values()), groups="conv").plot()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 66 and all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)


def drawn(figure):
    """The intervals of each series, as an array of segments."""
    return [np.array([each for each in lines.get_segments() if len(each)]) for lines in figure.axes[0].collections]


def test_results_side_by_side(res, df):
    other = smf.ols("metric ~ x + model", df, groups="conv").fit("CR1")
    figure = sma.plot_forest({"_first": res, "$5 or $6": other}, ["x", "model"], alpha=0.1)
    first, second = drawn(figure)
    assert first[:, :, 0] == approx(res.conf_int(0.1).loc[["x"]].to_numpy())
    assert second[:, :, 0] == approx(other.conf_int(0.1).loc[["x", "model[T.b]", "model[T.c]"]].to_numpy())
    assert first[0, 0, 1] < second[0, 0, 1]
    ax = figure.axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x", "model = b", "model = c"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_first", "$5 or $6"]


@pytest.fixture
def events():
    data = sma.datasets.conversations(40, 4)
    return data.assign(event=data.turn.map({1: -10, 2: -1, 3: 0, 4: 2}), arm=data.conv % 2)


def test_a_factor_along_its_values(events, engine):
    study = smf.ols("metric ~ C(event, Treatment(-1)) + label", events, groups="conv").fit()
    figure = study.plot_forest(along="event", intervals="robust")
    (segments,) = drawn(figure)
    assert list(segments[:, 0, 0]) == [-10, 0, 2]
    assert segments[:, :, 1] == approx(study.conf_int().filter(like="event", axis=0).to_numpy())
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[-1, 0]]


def test_an_interaction_along_its_factor(events, engine):
    study = smf.ols("metric ~ C(event) * C(arm)", events, groups="conv").fit()
    (segments,) = drawn(sma.plot_forest(study, along="event:arm", reference=-10))
    assert list(segments[:, 0, 0]) == [-1, 0, 2]
    assert segments[:, :, 1] == approx(study.conf_int().filter(like=":", axis=0).to_numpy())


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"along": "label"}, "one factor"),
        ({"along": "evnt"}, "Did you mean 'event'"),
        ({"along": "event", "reference": 2}, "has a coefficient"),
        ({"along": "event", "terms": "label"}, "not both"),
        ({"reference": 2}, "goes with along"),
        ({"terms": []}, "no coefficient"),
    ],
)
def test_a_forest_that_cannot_be_drawn_says_why(events, options, cause):
    with pytest.raises(ValueError, match=cause):
        sma.plot_forest(smf.ols("metric ~ C(event) + label", events, groups="conv").fit(), **options)


def test_a_missing_extra_is_named(res, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        res.plot_forest()


def test_the_default_interval_alone(res):
    figure = res.plot_forest({"x": "The x"}, intervals="robust")
    (segments,) = drawn(figure)
    assert segments[:, :, 0] == approx(res.conf_int().loc[["x"]].to_numpy())
    assert figure.axes[0].get_legend() is None and figure.axes[0].get_yticklabels()[0].get_text() == "The x"
    with pytest.raises(ValueError, match="'robust'"):
        res.plot_forest(intervals="default")


@pytest.mark.parametrize(
    "model, formula", [(smf.ols, "metric ~ x"), (smf.corr, "metric ~ x"), (smf.logit, "label ~ x")]
)
def test_markers_are_the_coefficients(df, model, formula):
    res = model(formula, df, groups="conv").fit(n_boot=50)
    _, *markers = res.plot_forest("x").axes[0].lines
    assert [marker.get_xdata()[0] for marker in markers] == approx([res.params["x"]] * 4)


@pytest.mark.parametrize("name", ["small", "Llama-3.3-70B-Instruct", "meta-llama/Llama-3.3-70B-Instruct-Turbo"])
def test_a_long_label_stays_on_the_page_beside_long_names(name):
    df = sma.datasets.benchmark(20, 4).replace({"model": {"small": name}}).iloc[2:]
    board = sma.means(df, "passed", by="model", groups="question")
    figure = board.plot(quantity="Mean turns before a failure (passed), of the first 3, averaged over benchmark")
    figure.draw_without_rendering()
    label = figure.axes[0].xaxis.label.get_window_extent()
    assert figure.bbox.count_contains(label.corners()) == 4 and "¶" in figure.axes[0].get_xlabel()
