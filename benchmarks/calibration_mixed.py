"""The mixed model's false positives and precision, and what biases it. It writes docs/appendix/mixed.md.

python benchmarks/calibration_mixed.py [--runs 1000] [--more-runs 3000] [--peer-runs 60] [--cache FOLDER]

Runs come in seeded batches. With ``--cache``, finished batches are kept in FOLDER and not run again.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from designs import DESIGNS
from harness import machine
from tabulate import tabulate
from tqdm import tqdm

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

warnings.simplefilter("ignore")
PAGE = Path(__file__).parents[1] / "docs" / "appendix" / "mixed.md"
KEYS = {"groups": "conv", "time": "turn"}
MOST_FALSE_POSITIVES, MOST_VARIANCE = 6.5, 1.1
BATCH, SUSPECT = 100, 5.5  # a design that rejects more than this percentage gets more runs
RIVALS = ["OLS", "absorb", "diff"]


def slope(x, y):
    return x @ y / (x @ x) if x @ x > 1e-9 else np.nan


def rival_estimates(conv, label, metric):
    """The label's coefficient in ``ols``: as it stands, with ``absorb="conv"``, and with ``diff`` on both sides."""
    codes, same = pd.factorize(conv)[0], conv[1:] == conv[:-1]
    changes = np.diff(label)[same]
    return {
        "OLS": slope(label - label.mean(), metric),
        "absorb": slope(label - (np.bincount(codes, label) / np.bincount(codes))[codes], metric),
        "diff": slope(changes - changes.mean(), np.diff(metric)[same]),
    }


def draw(design, rng):
    while not np.ptp((sample := design.draw(rng)).label) or not np.ptp(sample.metric):
        pass
    return sample, np.column_stack([np.ones(len(sample.label)), sample.label])


def peer_trial(design, rng):
    sample, exog = draw(design, rng)
    found = {}
    for model, options in ((sm.MixedLM, {}), (sm.GEE, {"cov_struct": sm.cov_struct.Exchangeable()})):
        try:
            found[model.__name__] = model(sample.metric, exog, sample.cluster, **options).fit().pvalues[1]
        except (ValueError, np.linalg.LinAlgError):
            found[model.__name__] = np.nan
    return found


def null_trial(design, rng):
    sample, exog = draw(design, rng)
    res = sma.MixedLM(sample.metric, exog, groups=sample.cluster, series=sample.conv).fit()
    found = {"mixed": res.params.iloc[1], "p": res.pvalues.iloc[1], "p compare": res.compare_pooled().p.iloc[1]}
    return found | rival_estimates(sample.conv, sample.label, sample.metric)


def conversations(rng, turns=20, **options):
    return sma.datasets.conversations(40, turns, levels=0.3, rng=rng, **options)


def lagged_effect(rng):
    """The label adds 0.5 to the next turn's metric."""
    df = conversations(rng)
    return df.assign(metric=df.metric + 0.5 * df.groupby("conv").label.shift(fill_value=0))


def feedback(rng, turns=20, noise=0.0):
    """A turn is labelled when the last turn's metric, plus noise of variance 1, is over 1."""
    df = conversations(rng, turns)
    df["metric"] += noise * rng.normal(size=len(df))
    last = df.groupby("conv").metric.shift(fill_value=0)
    return df.assign(label=(last + rng.normal(size=len(df)) > 1) * 1)


def related_levels(rng, turns=20):
    """A conversation's level rises by twice its share of labelled turns."""
    df = conversations(rng, turns)
    return df.assign(metric=df.metric + 2 * df.groupby("conv").label.transform("mean"))


def random_slopes(rng):
    """The label's effect differs between conversations, with mean 0 and standard deviation 1."""
    df = conversations(rng)
    return df.assign(metric=df.metric + rng.normal(size=40)[df.conv - 1] * df.label)


# In each, the label has no effect on the same turn's metric, on average.
DEPARTURES = {
    "lagged effect": (lagged_effect, "label"),
    "lagged effect, with `lag(label)` in the formula": (lagged_effect, "label + lag(label)"),
    "feedback": (feedback, "label"),
    "feedback, 5 turns": (partial(feedback, turns=5), "label"),
    "feedback, noisy metric": (partial(feedback, noise=1), "label"),
    "levels go with the label": (related_levels, "label"),
    "levels go with the label, 5 turns": (partial(related_levels, turns=5), "label"),
    "random slopes": (random_slopes, "label"),
}


def departure_trial(name, rng):
    make, terms = DEPARTURES[name]
    df = make(rng)
    res = smf.mixedlm(f"metric ~ {terms}", df, **KEYS).fit()
    comparison = res.compare_pooled().loc["label"]
    found = {"mixed": comparison.mixed, "p": res.pvalues["label"], "p compare": comparison.p}
    return found | (rival_estimates(df.conv.values, df.label.values, df.metric.values) if terms == "label" else {})


def batch(trial, case, number, size, cache):
    seed = zlib.crc32(f"{case} {number}".encode())
    path = cache and cache / f"{trial.__name__}-{seed}-{size}.pickle"
    if path and path.exists():
        return pd.read_pickle(path)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame([trial(case, rng) for _ in range(size)])
    if path:
        frame.to_pickle(path)
    return frame


def run(trial, case, runs, cache):
    """One row a run."""
    sizes = np.diff([*range(0, runs, BATCH), runs])
    return pd.concat([batch(trial, case, *each, cache) for each in enumerate(sizes)], ignore_index=True)


def run_design(design, options):
    frame = run(null_trial, design, options.runs, options.cache)
    return run(null_trial, design, options.more_runs, options.cache) if rejections(frame.p) > SUSPECT else frame


def rejections(pvalues):
    """In percent of the runs that gave a p-value."""
    return 100 * (pvalues.dropna() < 0.05).mean()


def number(value, spec, limit=np.inf):
    return "" if np.isnan(value) else f"**{value:{spec}}**" if value > limit else f"{value:{spec}}"


def size_row(name, frame, peers):
    own = number(rejections(frame.p), ".1f", MOST_FALSE_POSITIVES)
    others = [number(rejections(pvalues), ".0f") for _, pvalues in peers.items()]
    return [name, f"{frame.p.count():,}", own, *others, number(rejections(frame["p compare"]), ".1f")]


def variance_row(design, frame):
    # An estimator is compared on the runs in which it exists.
    ratios = np.array([(frame[name] ** 2).mean() / (frame.mixed[frame[name].notna()] ** 2).mean() for name in RIVALS])
    return [design, *(number(each, ",.2f") for each in ratios), number(1 / np.nanmin(ratios), ".2f", MOST_VARIANCE)]


def departure_row(name, frame):
    means = [number(frame[each].mean(), "z.2f") if each in frame else "" for each in ("mixed", *RIVALS)]
    return [name, *means, *(number(rejections(frame[each]), ".0f") for each in ("p", "p compare"))]


def table(headers, rows):
    aligned = ["left", *["right"] * len(headers)]
    return tabulate(rows, ["design", *headers], "pipe", disable_numparse=True, colalign=aligned)


def margin(runs):
    """How far from 5% a true 5% reads in 19 cells of 20."""
    return f"{196 * np.sqrt(0.05 * 0.95 / runs):.1f}"


def page(designs, peers, departures, options):
    sizes = [size_row(design, frame, peers[design]) for design, frame in designs.items()]
    first_runs = pd.concat(frame[: options.runs] for frame in designs.values())
    sizes.append(size_row("all designs, weighted alike", first_runs, pd.concat(peers.values())))
    variances = [variance_row(design, frame) for design, frame in designs.items() if design.shape == "Gaussian"]
    biases = [departure_row(*each) for each in departures.items()]
    kinds = "\n".join(f"- **{name}.** {make.__doc__}" for name, (make, _) in DEPARTURES.items() if "," not in name)
    return f"""# Calibration of the mixed model

[The mixed model](../mixed.md) has the findings. `python benchmarks/calibration_mixed.py` wrote this page, on
{machine()}.

Unless its name says otherwise, a design has unequal conversations (median 12 turns), ρ = 0.7 in the metric and in the
series behind the label, levels that hold 30% of the variance, and 25% of turns labelled.

## False positives

The share of true nulls that each test rejects at 5%, in percent, among the runs that gave a p-value. Bold is over
{MOST_FALSE_POSITIVES}. A design has {options.runs:,} runs, or {options.more_runs:,} if those read over {SUSPECT}.
The 95% margins are then {margin(options.runs)} and {margin(options.more_runs)} points.

statsmodels' `MixedLM` is a random intercept with its own errors, and its `GEE` is exchangeable, with a sandwich. They
are slow, so they have {options.peer_runs} runs a design. Their margin is {margin(options.peer_runs)} points or more:
read them for gross failures, and in the last row.

{table(["runs", "`mixedlm`", "statsmodels' `MixedLM`", "statsmodels' `GEE`", "`compare_pooled`"], sizes)}

## Variance

The variance of each least-squares estimator over the mixed model's, in the Gaussian designs. `absorb` and `diff` have
no estimate where the label is fixed per conversation. Bold is over {MOST_VARIANCE}.

{table(["OLS", "`absorb`", "`diff`", "mixed over the best of the three"], variances)}

## Where the model is wrong

Each design has 40 conversations of 20 turns unless stated, and noise of variance 1. On average the label has no effect
on the same turn's metric. The table gives each estimator's mean over {options.runs:,} runs, and rejections at 5%
in percent. A noisy metric has a further, independent noise of variance 1, so that it is no longer AR(1).

{kinds}

{table(["mixed", "OLS", "`absorb`", "`diff`", "`mixedlm` rejects", "`compare_pooled` rejects"], biases)}
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--more-runs", type=int, default=3000)
    parser.add_argument("--peer-runs", type=int, default=60)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    departures = {name: run(departure_trial, name, options.runs, options.cache) for name in tqdm(DEPARTURES)}
    designs = {design: run_design(design, options) for design in tqdm(DESIGNS)}
    peers = {design: run(peer_trial, design, options.peer_runs, options.cache) for design in tqdm(DESIGNS)}
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(page(designs, peers, departures, options), encoding="utf-8")
