"""The default OLS fit on awkward shapes, beside every peer's clustered fit, and how the cost grows.

The R peers need Debian's r-cran-estimatr, r-cran-sandwich and r-cran-clubsandwich.
"""

import warnings

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.formula.api as plain
from harness import duration, machine, peak_megabytes, r_seconds, seconds, show, turns

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

warnings.simplefilter("ignore")


def with_dummies():
    data, _ = turns(2000, 25.0, 1)
    return data.assign(topic=np.random.default_rng(0).integers(200, size=len(data))), "label + C(topic)"


def shuffled_text_ids():
    data, terms = turns(18_000, 55.6)
    return data.assign(conv="conversation-" + data.conv.astype(str)).sample(frac=1, random_state=0), terms


SHAPES = {
    "500 turns": lambda: turns(25, 20.0),
    "11,000 turns": lambda: turns(200, 55.0),
    "10M turns": lambda: turns(180_000, 55.6),
    "1M conversations of 2 turns": lambda: turns(1_000_000, 2),
    "10 of 100,000 turns": lambda: turns(10, 100_000),
    "200 dummies, 50,000 turns": with_dummies,
    "1M shuffled, text ids": shuffled_text_ids,
}


def calls(data, formula):
    return {
        "ours": lambda: smf.ols(formula, data, groups="conv", time="turn").fit().pvalues,
        "our CR1": lambda: smf.ols(formula, data, groups="conv", time="turn").fit("CR1").pvalues,
        "statsmodels CR1": lambda: (
            plain.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(data.conv)[0]}).pvalues
        ),
        "pyfixest CR1": lambda: pyfixest.feols(formula, data, vcov={"CRV1": "conv"}).pvalue(),
    }


def shape_row(name):
    data, terms = SHAPES[name]()
    python = calls(data, f"metric ~ {terms}")
    times = dict(zip(python, seconds(*python.values()), strict=True))
    # R's CR2 forms a square matrix of each conversation, and is out of reach on the larger shapes.
    cr2_peers = ["estimatr CR2"] * (len(data) < 60_000) + ["clubSandwich CR2"] * (len(data) < 20_000)
    times |= r_seconds(data, f"metric ~ {terms}", "estimatr CR1", "sandwich CR1", *cr2_peers)
    own, own_cr1 = times.pop("ours"), times.pop("our CR1")
    cr1, cr2 = ({peer: time for peer, time in times.items() if kind in peer} for kind in ("CR1", "CR2"))
    fastest = min(cr1, key=cr1.get)
    memory = [f"{peak_megabytes(python[each]):,.1f}" for each in ("ours", "statsmodels CR1")]
    return [
        name,
        duration(own_cr1),
        fastest.removesuffix(" CR1"),
        f"{cr1[fastest] / own_cr1:.1f}×",
        duration(own),
        f"{min(cr2.values()) / own:.1f}×" if cr2 else "",
        f"{cr1[fastest] / own:.1f}×",
        " / ".join(memory),
    ]


def fit_with_summary(size):
    data, terms = turns(size // 55, 55.0)
    return lambda: smf.ols(f"metric ~ {terms}", data, groups="conv", time="turn").fit().summary()


def screen(n_metrics, n_turns):
    data, _ = turns(n_turns // 55, 55.0, n_metrics + 1)
    labels = {f"label{k}": np.roll(data.label, 1000 * k) for k in range(3)}
    data = pd.concat([data, pd.DataFrame(labels)], axis=1)
    return lambda: sma.screen(
        data, metrics=[f"x{j + 1}" for j in range(n_metrics)], labels=list(labels), groups="conv", time="turn"
    )


def default_fit(size):
    data, terms = turns(size // 55, 55.0)
    return calls(data, f"metric ~ {terms}")["ours"]


GROWTH = {
    "`ols`, 1M to 10M turns": lambda factor: default_fit(factor * 10**6),
    "with `summary`, 100,000 to 1M turns": lambda factor: fit_with_summary(factor * 10**5),
    "`screen`, 100 to 1,000 metrics": lambda factor: screen(100 * factor, 11_639),
    "`screen` of 66 × 3, 100,000 to 1M turns": lambda factor: screen(66, factor * 10**5),
}


def growth_row(name):
    pair = [GROWTH[name](factor) for factor in (1, 10)]
    (short, long), (small, large) = seconds(*pair), map(peak_megabytes, pair)
    return [name, duration(long), f"{long / short:.1f}×", f"{large:,.0f}", f"{large / small:.1f}×"]


if __name__ == "__main__":
    headers = [
        "shape",
        "our CR1",
        "fastest CR1",
        "ratio",
        "our default",
        "ratio to R's CR2",
        "ratio to that CR1",
        "MB, ours / statsmodels",
    ]
    show("Shapes", headers, list(map(shape_row, SHAPES)))
    show("Ten times the input", ["work", "time", "growth", "MB", "growth"], list(map(growth_row, GROWTH)))
    print(machine("pyfixest"))
