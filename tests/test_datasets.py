import brute
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from statsmodels_autocorr import datasets


def test_appendix_d():
    data = datasets.appendix_d()
    lengths = data.groupby("conv").size()
    assert len(lengths) == 100 and lengths.between(30, 500).all()
    for rho, rows in data.groupby("rho"):
        assert (rows.conv.nunique(), brute.autocorrelation(rows, "metric")) == approx((20, rho), abs=0.04)
    samples = map(datasets.appendix_d, [0.1] * 40, range(40))
    assert np.mean([sample.metric.corr(sample.label) for sample in samples]) == approx(0.1, abs=0.003)


def test_conversations_have_the_properties_asked_for():
    data = datasets.conversations(20_000, 4, metric_rho=0.8, label_rho=0, prevalence=0.1, effect=0.5)
    noise = (data.metric - 0.5 * data.label).to_numpy().reshape(-1, 4)
    assert np.cov(noise.T) == approx(0.8 ** abs(np.arange(4)[:, None] - np.arange(4)), abs=0.03)
    assert np.corrcoef(noise[1:, 0], noise[:-1, -1])[0, 1] == approx(0, abs=0.02)
    assert data.label.mean() == approx(0.1, abs=0.005)
    walk = datasets.conversations(5000, 9, metric_rho=1)
    assert list(walk.groupby("turn").metric.var()) == approx(range(1, 10), rel=0.08)


def test_paper_corpus_has_the_papers_shape():
    corpus = datasets.paper_corpus()
    lengths = corpus.data.groupby("conv").size()
    assert (lengths.sum(), len(lengths), len(corpus.metrics), corpus.truth.real.sum()) == (11_639, 202, 66, 40)
    assert (lengths.min(), lengths.median(), lengths.max()) == approx((11, 36, 507), abs=1)


@pytest.mark.parametrize("options", [{"metric_rho": 2}, {"prevalence": 0}, {"turns": [1, 2]}, {"levels": -1}])
def test_refusals(options):
    with pytest.raises(ValueError, match="must"):
        datasets.conversations(**options)


@pytest.mark.parametrize("options", [{"label_rho": 2}, {"levels": 2}, {"n_real": 199}])
def test_paper_corpus_refusals(options):
    with pytest.raises(ValueError, match="must"):
        datasets.paper_corpus(**options)


def test_the_benchmark_has_its_stated_pass_rates():
    rates = datasets.benchmark(20_000, 2).groupby(["model", "turn"]).passed.mean()
    for (model, turn), rate in rates.items():
        margin = datasets.BENCHMARK_SKILLS[model] - 0.15 * turn
        assert rate == approx(stats.norm.cdf(margin / np.sqrt(1.5**2 + 1)), abs=0.015)
