"""Weights and absorbed effects against R's fits with dummies (reference/panels.R)."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import statsmodels_autocorr.formula.api as smf

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "panels.json").read_text())
TERMS = ["label", "x"]


@pytest.mark.parametrize("name", REFERENCE)
def test_errors_df_and_joint_test(df, name):
    case = REFERENCE[name]
    data = df.assign(position=np.minimum(df.turn, 12), speaker=df.turn % 2).sample(frac=1, random_state=0)
    options = {"groups": case["groups"], "absorb": case["absorb"] or None}
    if case["weights"]:
        options["weights"] = "equal_groups" if case["weights"] == "equal" else case["weights"]
    response = "metric"
    if case["model"] == "poisson":
        response, options["exposure"] = "count", "exposure"
    res = getattr(smf, case["model"])(f"{response} ~ label + x", data, **options).fit("CR2")
    joint = res.f_test("label = 0, x = 0")
    found = {"coef": res.params, "CR2": res.bse, "df": res.df_inference}
    found |= {kind: res.get_robustcov_results(kind).bse for kind in ("CR0", "CR1")}
    found["naive"] = res.get_robustcov_results("nonrobust").bse
    found = {key: list(values[TERMS]) for key, values in found.items()}
    found["joint"] = [float(joint.fvalue), joint.df_denom, float(joint.pvalue)]
    for key, expected in case["values"].items():
        assert (found[key] if key in found else getattr(res, key)) == approx(expected, rel=1e-6), key
