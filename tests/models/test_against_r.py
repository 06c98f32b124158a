"""Against R's clubSandwich and sandwich. reference/reference.R made the frozen numbers."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from statsmodels.genmod.families import Gamma, links

import statsmodels_autocorr.formula.api as smf

R = json.loads((Path(__file__).parents[1] / "reference" / "reference.json").read_text())
TERMS = "label + x + model"
MODELS = {
    "ols": (smf.ols, f"metric ~ {TERMS}", {}),
    "wls": (smf.wls, f"metric ~ {TERMS}", {"weights": "weight"}),
    "equal_groups": (smf.wls, f"metric ~ {TERMS}", {"weights": "equal_groups"}),
    "absorb": (smf.ols, "metric ~ label + x", {"absorb": "conv"}),
    "absorb_wls": (smf.wls, "metric ~ label + x", {"absorb": "conv", "weights": "weight"}),
    "logit": (smf.logit, "label ~ metric + x + model", {}),
    "probit": (smf.probit, "label ~ metric + x + model", {}),
    "poisson": (smf.glm, f"count ~ {TERMS}", {"family": "poisson", "exposure": "exposure"}),
    "gamma_log": (smf.glm, f"seconds ~ {TERMS}", {"family": Gamma(links.Log()), "var_weights": "weight"}),
    "gamma_inverse": (smf.glm, f"seconds ~ {TERMS}", {"family": "gamma"}),
    "trials": (smf.glm, f"wins + losses ~ {TERMS}", {"family": "binomial"}),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("name", MODELS)
def test_errors_df_contrast_and_joint_test(df, name, engine):
    model, formula, options = MODELS[name]
    res = model(formula, df.sample(frac=1, random_state=0), groups="conv", time="turn", **options).fit("CR2")
    want, binary = R[name], name in ("logit", "probit")
    terms = ["metric" if binary else "label", "x", "model[T.b]", "model[T.c]"][: len(want["coef"])]
    ones = df.groupby("conv").label.sum()
    cap = ones.sum() ** 2 / (ones**2).sum() - 1 if binary else np.inf

    assert list(res.params[terms]) == approx(want["coef"], rel=1e-6)
    assert list(res.bse[terms]) == approx(want["CR2"], rel=1e-6)
    assert list(res.df_inference[terms]) == approx(np.minimum(want["df"], cap), rel=1e-6)
    # R counts the absorbed dummies in CR1, and its probit has the expected information. Both are tested elsewhere.
    kinds = {"CR0"} | ({"CR1", "CR3"} if "CR3" in want else set()) | ({"naive"} if name != "probit" else set())
    for kind in kinds:
        other = res.get_robustcov_results({"naive": "nonrobust", "CR1": "cluster"}.get(kind, kind))
        assert list(other.bse[terms]) == approx(want[kind], rel=1e-6)
    if "CR1" in kinds:
        stata = want["CR1"] if model in (smf.ols, smf.wls) else np.multiply(want["CR0"], np.sqrt(30 / 29))
        assert list(res.get_robustcov_results("CR1").bse[terms]) == approx(stata, rel=1e-6)

    contrast = res.t_test(f"{terms[0]} - x = 0")
    assert (contrast.sd[0], contrast.df_denom) == approx((want["contrast"][0], min(want["contrast"][1], cap)), rel=1e-6)
    joint, (fvalue, df_denom, pvalue) = res.f_test(", ".join(terms)), want["joint"]
    if df_denom + len(terms) - 1 < cap:
        assert (joint.fvalue, joint.df_denom, joint.pvalue) == approx((fvalue, df_denom, pvalue), rel=1e-5)
    else:
        assert joint.df_denom == approx(cap - len(terms) + 1)


def test_two_way_cr1(df):
    res = smf.ols("metric ~ label + x", df, groups=["user", "problem"], series="conv").fit("CR1")
    assert list(res.bse) == approx(R["two_way_CR1"], rel=1e-8)
    assert list(res.df_inference) == [6] * 3
