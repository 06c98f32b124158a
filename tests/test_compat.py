"""Each hook into statsmodels, patsy or formulaic, tested by what would go wrong if it were no longer called."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as plain
from formulaic.transforms import center as formulaics_center
from pytest import approx
from scipy import stats

import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.compat import ModelData, is_stateful, learn_state, unboxed, with_contrast
from statsmodels_autocorr.exceptions import UnavailableError

MODELS = [smf.ols, smf.logit, smf.probit, smf.glm, smf.corr]


@pytest.mark.parametrize("model", MODELS)
def test_statsmodels_takes_our_data_as_it_is(df, model):
    data = model("label ~ x", df[5:], groups="conv").data
    assert type(data) is ModelData and data.orig_endog.index.equals(df.index[5:])
    pd.testing.assert_frame_equal(data.frame, df[5:][["label", "x"]], check_index_type=False)
    with pytest.raises(UnavailableError, match="anova_lm"):
        data.model_spec  # noqa: B018


def test_statsmodels_labels_results_through_our_data(df):
    res = smf.ols("metric ~ x", df, groups="conv").fit()
    before = list(res.bse)
    res.model.data.xnames[:] = ["a", "b"]
    assert res.bse.to_dict() == dict(zip("ab", before, strict=True))


@pytest.mark.parametrize("model", MODELS)
def test_remove_data_wipes_the_row_labels(df, model):
    res = model("label ~ x", df.set_axis("private " + df.index.astype(str)), groups="conv").fit(n_boot=5)
    res.remove_data()
    assert res.model.data.row_labels is None and b"private 1" not in pickle.dumps(res)


@pytest.mark.parametrize("model", MODELS[:4])
def test_the_wrapper_calls_our_intervals_and_covariance(df, model):
    res = pickle.loads(pickle.dumps(model("label ~ x", df, groups="conv").fit("CR2")))
    half_width = stats.t.ppf(0.975, res.df_inference) * res.bse
    assert list(res.conf_int()[1] - res.params) == approx(list(half_width))
    assert np.diag(res.cov_params()) == approx(res.bse.to_numpy() ** 2)


def test_statsmodels_does_not_guess_at_separation(df):
    steep = df.assign(label=(12 * df.x + np.random.default_rng(0).logistic(size=len(df)) > 0) * 1)
    assert "separation" in str(plain.logit("label ~ x", steep).fit(disp=0).summary())
    assert "separation" not in str(smf.logit("label ~ x", steep, groups="conv").fit(n_boot=5).summary())


def test_patsy_reads_a_factors_contrast():
    factor = with_contrast(pd.Categorical([*"abc"]), patsy.Sum)
    assert patsy.dmatrix("f", {"f": factor}).design_info.column_names == ["Intercept", "f[S.a]", "f[S.b]"]


def test_patsys_box_gives_up_its_values():
    values = pd.Series([1, 2])
    assert unboxed(patsy.builtins.C(values)) is values and unboxed(values) is values


@pytest.mark.parametrize("center", [patsy.center, formulaics_center])
def test_a_stateful_function_keeps_what_it_learnt(center):
    assert is_stateful(center) and not is_stateful(np.log)
    learnt = pickle.loads(pickle.dumps(learn_state(center, np.array([1.0, 3.0]))))
    assert list(learnt(np.array([10.0, np.nan]))) == approx([8, np.nan], nan_ok=True)
