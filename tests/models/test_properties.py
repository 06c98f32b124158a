"""What must change nothing, on random designs."""

import brute
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

MODELS = st.sampled_from([(smf.ols, "metric ~ label + x"), (smf.logit, "label ~ metric + x"), (smf.corr, "metric ~ x")])
PVALUES = ["p", "df", "rho1", "n_eff", "p_naive", "p_chelton"]
seeds = st.integers(0, 2**32 - 1)
pytestmark = pytest.mark.filterwarnings("ignore::statsmodels_autocorr.exceptions.LoneConversationWarning")


@st.composite
def frames(draw):
    lengths = [20, 20, 20, *draw(st.lists(st.integers(1, 40), min_size=3, max_size=25))]
    rng = np.random.default_rng(draw(seeds))
    data = sma.datasets.conversations(len(lengths), lengths, label_rho=0.3, prevalence=0.4, rng=rng)
    data["metric"] = np.exp(data.metric) if draw(st.booleans()) else data.metric
    return data.assign(x=np.where(rng.random(len(data)) < 0.1, np.nan, rng.exponential(size=len(data))))


def summary(model, data):
    return (
        model[0](model[1], data, groups="conv", time="turn")
        .fit(n_boot=30)
        .summary_frame()
        .drop("Intercept", errors="ignore")
    )


@given(frames(), MODELS, seeds)
def test_row_order(data, model, seed):
    shuffled = data.sample(frac=1, random_state=seed)
    assert summary(model, shuffled).to_numpy() == approx(summary(model, data).to_numpy(), rel=1e-6, nan_ok=True)


@given(frames(), MODELS, st.integers(-12, 12), st.floats(-1e6, 1e6))
def test_units_and_offsets(data, model, exponent, offset):
    moved = data.assign(metric=(data.metric + offset) * 10.0**exponent, x=(data.x - offset) / 10.0**exponent)
    columns = [*PVALUES, "p_boot"]
    assert summary(model, moved)[columns].to_numpy() == approx(summary(model, data)[columns].to_numpy(), rel=1e-5)


@given(frames(), MODELS, st.lists(st.text(), min_size=29, max_size=29, unique_by=str.strip))
def test_id_spelling(data, model, names):
    renamed = data.assign(conv=[names[conv] for conv in data.conv])
    assert summary(model, renamed)[PVALUES].to_numpy() == approx(summary(model, data)[PVALUES].to_numpy(), rel=1e-6)


@given(frames(), seeds)
def test_fast_bootstrap_equals_a_loop_over_rows(data, seed):
    draws = smf.ols("metric ~ label + x", data, groups="conv").fit(n_boot=10, rng=seed).boot_params.to_numpy()
    for rows, draw in zip(brute.resamples(data.dropna(), 10, seed=seed), draws, strict=True):
        X = np.column_stack([np.ones(len(rows)), rows.label, rows.x])
        if np.linalg.matrix_rank(X) == 3:
            assert draw == approx(brute.ols(X, rows.metric), rel=1e-7, abs=1e-9)
        else:
            assert np.isnan(draw).any()
