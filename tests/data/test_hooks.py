"""Each use of patsy's or formulaic's insides, tested where it would otherwise fail silently."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from formulaic.transforms import center as formulaics_center
from pytest import approx

from statsmodels_autocorr.data.formulas.hooks import is_stateful, learn_state, unboxed, with_contrast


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
