"""Every public call beside the fastest Python peer for that job, on a small and a large frame. Fits use CR1."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as plain
from harness import duration, machine, r_seconds, seconds, show, turns
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col
from statsmodels.tsa.stattools import acf

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

warnings.simplefilter("ignore")
KEYS = {"groups": "conv", "time": "turn"}


def cases(n_groups):
    """Each job, our call, and its peers by name."""
    data, _ = turns(n_groups, 40.0, 6, rng=2)
    rng = np.random.default_rng(0)
    data = data.assign(
        model=np.array([*"abcd"])[data.conv % 4],
        count=rng.poisson(np.exp(data.metric / 2)),
        w=1 + rng.random(len(data)),
    )
    data = data.assign(arm=data.conv % 2.0, problem=rng.integers(30, size=len(data)))
    cluster, crv = {"cov_type": "cluster", "cov_kwds": {"groups": data.conv}}, {"vcov": {"CRV1": "conv"}}
    ols, logit, poisson = (
        f"{lhs} + x1 + x2 + C(model)" for lhs in ("metric ~ label", "label ~ metric", "count ~ label")
    )
    y, X = data.metric.to_numpy(), sm.add_constant(data[["label", "x1", "x2"]].to_numpy())
    ours, theirs = smf.ols(ols, data, **KEYS).fit("CR1"), plain.ols(ols, data).fit(**cluster)
    our_logit, their_logit = smf.logit(logit, data, **KEYS).fit("CR1"), plain.logit(logit, data).fit(disp=0, **cluster)
    fixest, pooled = pyfixest.feols(ols, data, **crv), plain.ols(ols, data).fit()
    metrics, (first, second) = ["metric", "x1", "x2", "x3", "x4", "x5"], sma.split(data, "conv")
    out = sma.screen(first, metrics=metrics, labels="label", **KEYS)
    haclags = {"groups": data.conv, "maxlags": 4}

    def fit(model, formula, **options):
        return lambda: model(formula, data, **KEYS | options).fit("CR1").pvalues

    def each_pair(rows):
        return [
            plain.ols(f"{name} ~ label", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.conv}).pvalues
            for name in metrics
        ]

    def by_conversation():
        return data.sort_values(["conv", "turn"]).groupby("conv").metric

    return {
        "`ols`": (
            fit(smf.ols, ols),
            {
                "statsmodels": lambda: plain.ols(ols, data).fit(**cluster).pvalues,
                "pyfixest": lambda: pyfixest.feols(ols, data, **crv).pvalue(),
            },
        ),
        "`wls`": (
            fit(smf.wls, ols, weights="w"),
            {
                "statsmodels": lambda: plain.wls(ols, data, weights=data.w).fit(**cluster).pvalues,
                "pyfixest": lambda: pyfixest.feols(ols, data, weights="w", **crv).pvalue(),
            },
        ),
        "`logit`": (
            fit(smf.logit, logit),
            {
                "statsmodels": lambda: plain.logit(logit, data).fit(disp=0, **cluster).pvalues,
                "pyfixest": lambda: pyfixest.feglm(logit, data, "logit", **crv).pvalue(),
            },
        ),
        "`probit`": (
            fit(smf.probit, logit),
            {"statsmodels": lambda: plain.probit(logit, data).fit(disp=0, **cluster).pvalues},
        ),
        "`glm`, Poisson": (
            fit(smf.glm, poisson, family="poisson"),
            {
                "statsmodels": lambda: plain.poisson(poisson, data).fit(disp=0, **cluster).pvalues,
                "pyfixest": lambda: pyfixest.fepois(poisson, data, **crv).pvalue(),
            },
        ),
        "`corr`": (
            fit(smf.corr, "metric ~ label"),
            {"statsmodels": lambda: plain.ols("metric ~ label", data).fit(**cluster).pvalues},
        ),
        "two-way CR1": (
            fit(smf.ols, ols, groups=["conv", "problem"], series="conv"),
            {
                "pyfixest": lambda: pyfixest.feols(ols, data, vcov={"CRV1": "conv+problem"}).pvalue(),
                "statsmodels": lambda: (
                    plain.ols(ols, data)
                    .fit(cov_type="cluster", cov_kwds={"groups": data[["conv", "problem"]].to_numpy()})
                    .pvalues
                ),
            },
        ),
        "`hac-panel`": (
            lambda: smf.ols(ols, data, **KEYS).fit("hac-panel", maxlags=4).pvalues,
            {"statsmodels": lambda: plain.ols(ols, data).fit(cov_type="hac-panel", cov_kwds=haclags).pvalues},
        ),
        "`OLS` on arrays": (
            lambda: sma.OLS(y, X, groups=data.conv).fit("CR1").pvalues,
            {"statsmodels": lambda: sm.OLS(y, X).fit(**cluster).pvalues},
        ),
        "`Logit` on arrays": (
            lambda: sma.Logit(y > 0, X, groups=data.conv).fit("CR1").pvalues,
            {"statsmodels": lambda: sm.Logit(y > 0, X).fit(disp=0, **cluster).pvalues},
        ),
        "`wrap`, CR3": (
            lambda: sma.wrap(pooled, "conv", cov_type="CR3").pvalues,
            {"statsmodels CR3": lambda: pooled.get_robustcov_results("cluster-crv3", groups=data.conv).pvalues},
        ),
        "fit and `summary`": (
            lambda: str(smf.ols(ols, data, **KEYS).fit("CR1").summary()),
            {"statsmodels, no bootstrap": lambda: str(plain.ols(ols, data).fit(**cluster).summary())},
        ),
        "`t_test`": (lambda: ours.t_test("x1 = x2").pvalue, {"statsmodels": lambda: theirs.t_test("x1 = x2").pvalue}),
        "`wald_test_terms`": (ours.wald_test_terms, {"statsmodels": theirs.wald_test_terms}),
        "`t_test_pairwise`": (
            lambda: ours.t_test_pairwise("C(model)"),
            {"statsmodels": lambda: theirs.t_test_pairwise("C(model)")},
        ),
        "`predict`": (
            lambda: ours.predict(data),
            {"statsmodels": lambda: theirs.predict(data), "pyfixest": lambda: fixest.predict(data)},
        ),
        "`get_prediction`": (
            lambda: ours.get_prediction(data).summary_frame(),
            {"statsmodels": lambda: theirs.get_prediction(data).summary_frame()},
        ),
        "`get_margeff`": (
            lambda: our_logit.get_margeff().pvalues,
            {"statsmodels": lambda: their_logit.get_margeff().pvalues},
        ),
        "`wild_test`, 999 draws": (
            lambda: ours.wild_test("label", 999).conf_int(),
            {"pyfixest": lambda: fixest.wildboottest(param="label", reps=999)} if n_groups < 1000 else {},
        ),
        "fit and `group_influence`": (
            lambda: smf.ols(ols, data, **KEYS).fit().group_influence(),
            {
                "statsmodels CR3": lambda: plain.ols(ols, data).fit(
                    cov_type="cluster-crv3", cov_kwds={"groups": data.conv}
                )
            },
        ),
        "`randomization_test`, 199 draws": (
            lambda: smf.ols("metric ~ arm + x1", data, **KEYS).fit().randomization_test("arm", 199),
            {
                "pyfixest": lambda: pyfixest.feols("metric ~ arm + x1", data, **crv).ritest(
                    "arm", cluster="conv", reps=199
                )
            }
            if n_groups < 1000
            else {},
        ),
        "`screen`, 6 pairs": (
            lambda: sma.screen(data, metrics=metrics, labels="label", **KEYS),
            {"statsmodels, no bootstrap": lambda: each_pair(data)},
        ),
        "`replicate`": (lambda: out.replicate(second), {"statsmodels, no bootstrap": lambda: each_pair(second)}),
        "`diagnose`": (
            lambda: sma.diagnose(data, metrics="metric", **KEYS),
            {"statsmodels `acf`": lambda: by_conversation().apply(lambda x: acf(x, True, 1)[-1])},
        ),
        "`split`": (
            lambda: sma.split(data, "conv"),
            {
                "pandas": lambda: [
                    data[mask]
                    for held in [data.conv.isin(pd.Series(data.conv.unique()).sample(frac=0.25))]
                    for mask in (~held, held)
                ]
            },
        ),
        "`diff`": (lambda: sma.diff(data, "metric", **KEYS), {"pandas": lambda: by_conversation().diff()}),
        "`ewma`": (
            lambda: sma.ewma(data, "metric", **KEYS),
            {"pandas": lambda: by_conversation().ewm(alpha=0.3, adjust=False).mean()},
        ),
        "`regression_table`": (
            lambda: sma.regression_table([ours] * 3).as_latex(),
            {
                "`summary_col`": lambda: summary_col([theirs] * 3).as_latex(),
                "stargazer": lambda: Stargazer([theirs] * 3).render_latex(),
            },
        ),
    }


def compare(ours, peers):
    own, *others = seconds(ours, *peers.values(), budget=0.4)
    return (
        [
            duration(own),
            list(peers)[np.argmin(others)],
            f"{min(others) / own:.2g}×" if min(others) < 10 * own else f"{min(others) / own:,.0f}×",
        ]
        if peers
        else [duration(own), "", ""]
    )


def against_club_sandwich():
    """The only peer whose tests, like ours, work out their own degrees of freedom."""
    data, _ = turns(120, 40.0, 3, rng=2)
    data, formula = data.assign(model=data.conv % 4), "metric ~ label + x1 + x2 + C(model)"
    res = smf.ols(formula, data, **KEYS).fit()
    ours = seconds(lambda: res.t_test([0, 0, 0, 0, 0, 1, -1]), lambda: res.f_test(np.eye(7)[1:4]))
    theirs = r_seconds(data, formula, "contrast", "joint").values()
    return [
        [job, duration(a), duration(b), f"{b / a:,.0f}×"]
        for job, a, b in zip(("`t_test`", "`f_test`"), ours, theirs, strict=True)
    ]


def importing(module):
    return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)


if __name__ == "__main__":
    small, large = cases(120), cases(12_000)
    rows = [[job, *compare(*small[job]), *compare(*large[job])] for job in small]
    peers = {"statsmodels": importing("statsmodels.formula.api")}
    rows.append(["import", *compare(importing("statsmodels_autocorr.formula.api"), peers), "", "", ""])
    show("Calls", ["call", "4,800 turns", "peer", "ratio", "480,000 turns", "peer", "ratio"], rows)
    show("Tests on 4,800 turns", ["call", "ours", "clubSandwich", "ratio"], against_club_sandwich())
    print(machine("pyfixest"))
