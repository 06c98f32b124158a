"""The mixed model's speed, beside the random-intercept models of statsmodels and lme4, which estimate no ρ.

python benchmarks/speed_mixed.py

Ours is timed from the formula to the guarded CR2 p-values, and the peers to their own unclustered errors.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import statsmodels.formula.api as pooled
from harness import duration, machine, peak_megabytes, seconds, show, turns

import statsmodels_autocorr.formula.api as smf

warnings.simplefilter("ignore")
# The name, the conversations, their length (a float is the mean of unequal ones), the share of turns that are missing,
# and whether statsmodels is timed. It takes minutes on many short conversations.
SHAPES = [
    ("13,000 turns", 200, 65.0, 0, True),
    ("13,000 turns, a fifth missing", 200, 65.0, 0.2, True),
    ("13,000 turns, 4 a conversation", 3_250, 4, 0, True),
    ("1M turns", 15_000, 66.7, 0, True),
    ("1M turns, a fifth missing", 15_000, 66.7, 0.2, False),
    ("1M turns, 4 a conversation", 250_000, 4, 0, False),
]


def lmer_seconds(data, formula):
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy(float).T.tofile(file.name)
        script = ["Rscript", Path(__file__).with_suffix(".R"), file.name, str(len(data)), ",".join(data), formula]
        return float(subprocess.run(script, capture_output=True, text=True, check=True).stdout)


def row(name, n_groups, length, missing, with_statsmodels):
    data, terms = turns(n_groups, length)
    data["metric"] = data.metric.mask(np.random.default_rng(2).random(len(data)) < missing)
    formula, complete = f"metric ~ {terms}", data.dropna()

    def ours():
        return smf.mixedlm(formula, data, groups="conv", time="turn").fit().pvalues

    def theirs():
        return pooled.mixedlm(formula, complete, groups="conv").fit().pvalues

    own, *peers = seconds(ours, theirs) if with_statsmodels else seconds(ours)
    cells = [f"{duration(peer)} ({peer / own:.1f}×)" for peer in (lmer_seconds(data, formula), *peers)]
    return [name, duration(own), f"{peak_megabytes(ours):.0f} MB", *cells]


if __name__ == "__main__":
    print(machine())
    headers = ["", "`mixedlm`", "its peak memory", "lme4's `lmer`", "statsmodels' `MixedLM`"]
    show("A constant and four regressors", headers, [row(*shape) for shape in SHAPES])
