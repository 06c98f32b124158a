"""The ordinal model beside statsmodels' OrderedModel, and R's clm with sandwich.

python benchmarks/speed_ordinal.py [--small]

Ours gives the default test, and clm gives CR1. OrderedModel gives only pooled errors, which spares it some work.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import duration, machine, peak_megabytes, seconds, show, turns
from statsmodels.miscmodels.ordinal_model import OrderedModel

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

# Conversations, their mean length, and the links to time.
SIZES = [(200, 65.0, ["logit", "probit"]), (20_000, 50.0, ["logit"])]
# OrderedModel is stopped after this many seconds.
PATIENCE = 30


def clm_seconds(data, formula, link):
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy(float).T.tofile(file.name)
        script = [Path(__file__).with_suffix(".R"), file.name, len(data), ",".join(data), formula, link]
        return float(subprocess.run(["Rscript", *map(str, script)], capture_output=True, check=True).stdout)


def ordered_model(data, formula, link):
    """By L-BFGS, which is faster here than its default optimiser, BFGS and Newton's method."""
    deadline = time.perf_counter() + PATIENCE

    def check_time(_):
        if time.perf_counter() > deadline:
            raise TimeoutError

    model = OrderedModel.from_formula(formula, data, distr=link)
    return model.fit(method="lbfgs", disp=0, callback=check_time).pvalues


def compare(data, right, link):
    formula, exog = f"rating ~ {right}", data[right.split(" + ")]
    calls = [
        lambda: smf.ordinal(formula, data, groups="conv", link=link).fit().pvalues,
        lambda: sma.Ordinal(data.rating, exog, groups=data.conv, link=link).fit().pvalues,
    ]
    by_formula, on_arrays = seconds(*calls)
    try:
        (statsmodels,), bound = (
            seconds(lambda: ordered_model(data, formula, link), most=4 if len(data) < 1e5 else 1),
            "",
        )
    except TimeoutError:
        statsmodels, bound = PATIENCE, "over "
    clm = clm_seconds(data, formula, link)
    times = [duration(by_formula), duration(on_arrays), bound + duration(statsmodels), duration(clm)]
    lead = min(statsmodels, clm) / by_formula
    return [f"{len(data):,}", link, *times, f"{lead:.1f}×", f"{peak_megabytes(calls[0]):.0f} MB"]


def further_calls(data, right):
    res = smf.ordinal(f"rating ~ {right}", data, groups="conv").fit()
    calls = [res.predict, res.get_margeff, res.summary]
    return [f"{len(data):,}", *(duration(seconds(call, most=1)[0]) for call in calls)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--small", action="store_true", help="leave out the million turns")
    warnings.simplefilter("ignore")
    fits, others = [], []
    for n_groups, length, links in SIZES[: 1 if parser.parse_args().small else None]:
        data, right = turns(n_groups, length)
        data["rating"] = np.digitize(data.metric, [-1.5, -0.7, 0.1, 1]) + 1
        fits += [compare(data, right, link) for link in links]
        others.append(further_calls(data, right))
    print(machine())
    headers = ["turns", "link", "`smf.ordinal`", "`sma.Ordinal`", "`OrderedModel`", "`clm` with sandwich"]
    show("A fit with its tests", [*headers, "our lead", "our memory"], fits)
    show("After the fit", ["turns", "`predict`", "`get_margeff`", "`summary`, with 2,000 draws"], others)
