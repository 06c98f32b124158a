"""Size, power and coverage of every test, through the public calls.

python benchmarks/calibration.py [--runs 2000] [--data FOLDER] [SECTION ...] > docs/appendix/calibration.md

Three of the sections need the public data that docs/calibration.md lists, as CSV files in FOLDER.
"""

import os

# The cells run in parallel, one thread each.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import warnings
import zlib
from collections import defaultdict
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from designs import DESIGNS, Design
from harness import machine, show
from scipy import special

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

warnings.simplefilter("ignore")
DRAWS, CUT = 399, 1.04  # draws in each resampling test; the normal quantile above which a turn is an event


def rates(trial, runs, name):
    """The share of runs, in percent, in which each of a trial's flags is true. A refused fit raises none."""
    rng, counts = np.random.default_rng(zlib.crc32(name.encode())), defaultdict(float)
    for _ in range(runs):
        for key, flag in trial(rng):
            counts[key] += 100 * flag / runs
    return dict(counts)


def table(title, names, results, kind=None, digits=1):
    keys = [key for key in dict.fromkeys(key for each in results for key in each) if kind is None or key[1] == kind]
    rows = [
        [name, *(f"{each[key]:.{digits}f}" if key in each else "" for key in keys)]
        for name, each in zip(names, results, strict=True)
    ]
    show(title, ["", *(key if kind is None else key[0] for key in keys)], rows)


def with_constant(column):
    return np.column_stack([np.ones(len(column)), column])


def judge(name, pvalue, interval, effect):
    """From one fit on null data. Adding an effect to a linear model's response only moves the interval."""
    low, high = interval
    yield (name, "size"), pvalue < 0.05
    yield (name, "power"), (int(low > -effect) + int(high < effect)) / 2
    yield (name, "coverage"), not (low > 0 or high < 0)


def last(res):
    return np.asarray(res.pvalues)[-1], np.asarray(res.conf_int())[-1]


def default_tests(sample, effect):
    res = sma.OLS(sample.metric, with_constant(sample.label), groups=sample.cluster, series=sample.conv).fit()
    for name, each in (("default", res), ("CR2", res.get_robustcov_results("CR2"))):
        yield from judge(name, *last(each), effect)


def rival_tests(design, sample, effect):
    X, keys = with_constant(sample.label), {"groups": sample.cluster, "series": sample.conv}
    model = sma.OLS(sample.metric, X, **keys)
    res, pooled = model.fit(n_boot=DRAWS), sm.OLS(sample.metric, X)
    fits = {"pooled": pooled.fit(), "cluster": pooled.fit(cov_type="cluster", cov_kwds={"groups": sample.cluster})}
    fits |= {kind: res.get_robustcov_results(kind) for kind in ("CR0", "CR1", "CR3", "bootstrap", "chelton")}
    fits |= {
        "bartlett": model.fit("chelton", neff="bartlett"),
        "hac": res.get_robustcov_results("hac-panel", maxlags=8),
    }
    found = {name: last(each) for name, each in fits.items()}
    limits = np.array([found["bootstrap"][1], found["chelton"][1]])
    found["final"] = res.pvalues_final.iloc[-1], (limits[:, 0].min(), limits[:, 1].max())
    for name, jackknife in (("wild", False), ("wild jk", True)):
        test = res.wild_test("x1", DRAWS, weights="webb", jackknife=jackknife)
        found[name] = test.pvalue, test.conf_int()
    for name, (pvalue, interval) in found.items():
        yield from judge(name, pvalue, interval, effect)
    if design.n_labelled:
        moved = sma.OLS(sample.metric + effect * sample.label, X, **keys).fit("nonrobust")
        for kind, each in (("size", res), ("power", moved)):
            yield ("random.", kind), each.randomization_test("x1", DRAWS).pvalue < 0.05


def other_models(sample, shift, rng, with_effects):
    X, label = with_constant(sample.label), sample.label
    log_odds = special.logit(special.ndtr(shift - CUT)) - special.logit(special.ndtr(-CUT))
    cases = [
        ("corr", sma.Correlation, sample.metric, label, None),
        ("logit of label", sma.Logit, label, with_constant(sample.metric), None),
        ("logit", sma.Logit, sample.normal > CUT, X, None),
        ("logit", sma.Logit, sample.normal + shift * label > CUT, X, log_odds),
        ("Poisson", partial(sma.GLM, family="poisson"), rng.poisson(sample.rate), X, None),
        (
            "Poisson",
            partial(sma.GLM, family="poisson"),
            rng.poisson(sample.rate * np.exp(0.6 * shift * label)),
            X,
            0.6 * shift,
        ),
    ]
    for name, model, y, regressors, truth in cases:
        if (truth is not None) != with_effects:
            continue
        try:
            res = model(y, regressors, groups=sample.cluster).fit()
        except ValueError:
            continue
        pvalue, (low, high) = last(res)
        yield (f"{name} {'size' if truth is None else 'power'}", "others"), pvalue < 0.05
        if truth is not None:
            yield (f"{name} misses", "others"), low > truth or high < truth


def draw(design, rng):
    while not np.ptp((sample := design.draw(rng)).label) or not np.ptp(sample.metric):
        pass
    return sample


def design_cell(design, runs):
    pilot = [draw(design, np.random.default_rng(seed)) for seed in range(200)]
    gaps = [
        [y[each.label == 1].mean() - y[each.label == 0].mean() for y in (each.metric, each.normal)] for each in pilot
    ]
    # An effect of 2.8 true standard errors gives an ideal test 80% power.
    effect, shift = 2.8 * np.std(gaps, axis=0)

    def default_trial(rng):
        sample = draw(design, rng)
        yield from default_tests(sample, effect)
        yield from other_models(sample, min(shift, 1.5), rng, with_effects=False)

    def rival_trial(rng):
        sample = draw(design, rng)
        yield from rival_tests(design, sample, effect)
        yield from other_models(sample, min(shift, 1.5), rng, with_effects=True)

    # Both see the same samples. What the default is judged by gets all the runs, and the rest a quarter of them.
    defaults = rates(default_trial, runs, str(design))
    return defaults | rates(rival_trial, runs // 4, str(design))


def designs(pool, options):
    results, names = pool.map(partial(design_cell, runs=options.runs), DESIGNS, 1), list(map(str, DESIGNS))
    table("False positives of `ols`", names, results, "size")
    table("Power of `ols`", names, results, "power", 0)
    table("Coverage of `ols`", names, results, "coverage")
    table("The default test of the other models", names, results, "others")


def frame(rng, **options):
    sample = draw(Design(**options), rng)
    return pd.DataFrame(sample._asdict()).assign(event=sample.normal > CUT)


def crossed(n_users, n_problems, rng, where="turn"):
    user, problem = (each.ravel() for each in np.meshgrid(np.arange(n_users), np.arange(n_problems)))
    used = rng.random(len(user)) < 0.7
    user, problem = (np.repeat(each[used], 2) for each in (user, problem))

    def variable(weights):
        parts = [rng.normal(size=n_users)[user], rng.normal(size=n_problems)[problem], rng.normal(size=len(user))]
        return np.dot(weights, parts)

    label = variable({"turn": (1, 1, 1), "user": (1, 0, 0), "none": (0, 0, 1)}[where]) > 0.5
    return pd.DataFrame({"user": user, "problem": problem, "metric": variable((0.6, 0.6, 1)), "label": label * 1})


def further_trial(name, rng):
    """Whether each covariance rejects a true hypothesis."""
    make, model, formula, options, hypothesis = FURTHER[name]
    try:
        res = model(formula, make(rng), **{"groups": "conv"} | options).fit(n_boot=DRAWS)
    except ValueError:
        return
    for kind in ("nonrobust", "CR1", "CR2", "CR3", "guarded"):
        if kind != "CR2" or "groups" not in options:
            yield kind, res.get_robustcov_results(kind).f_test(hypothesis).pvalue < 0.05
    if model is smf.ols and "groups" not in options and "," not in hypothesis:
        yield "wild jk", res.wild_test(hypothesis, DRAWS, weights="webb", jackknife=True).pvalue < 0.05


def three_arms(rng, **options):
    data = frame(rng, **options)
    return data.assign(arm=np.minimum(data.conv % 8, 2))


def with_effect(rng, **options):
    data = frame(rng, **options)
    return data.assign(metric=data.metric + data.label)


ARMS, TRUE_R = "C(arm)[T.1] = 0, C(arm)[T.2] = 0", f"label = {np.sqrt(0.1875 / 1.1875)}"
GAMMA, TWO_WAY = sm.families.Gamma(sm.families.links.Log()), {"groups": ["user", "problem"]}
FURTHER = {
    "absorb, G=40": (frame, smf.ols, "metric ~ label", {"absorb": "conv"}, "label"),
    "equal weights, G=40": (frame, smf.wls, "metric ~ label", {"weights": "equal_groups"}, "label"),
    "probit, G=40": (frame, smf.probit, "event ~ label", {}, "label"),
    "Gamma, G=40": (frame, smf.glm, "rate ~ label", {"family": GAMMA}, "label"),
    "Gamma, G=40, 4 labelled whole, skewed": (
        partial(frame, n_labelled=4, shape="skewed"),
        smf.glm,
        "rate ~ label",
        {"family": GAMMA},
        "label",
    ),
    "Spearman, G=40, skewed": (
        partial(frame, shape="skewed"),
        smf.corr,
        "metric ~ label",
        {"method": "spearman"},
        "label",
    ),
    "within r, G=40": (frame, smf.corr, "metric ~ label", {"within": True}, "label"),
    **{
        f"interval of r = 0.40, G={count}": (
            partial(with_effect, n_groups=count),
            smf.corr,
            "metric ~ label",
            {},
            TRUE_R,
        )
        for count in (12, 40, 200)
    },
    **{
        f"joint test of 3 arms, G=40, {shape}": (partial(three_arms, shape=shape), smf.ols, "metric ~ C(arm)", {}, ARMS)
        for shape in ("Gaussian", "skewed")
    },
    **{
        f"two-way, {users} × {problems}, label by {where}": (
            partial(crossed, users, problems, where=where),
            smf.ols,
            "metric ~ label",
            TWO_WAY,
            "label",
        )
        for users, problems, where in (
            (8, 8, "turn"),
            (25, 25, "turn"),
            (40, 6, "turn"),
            (25, 25, "user"),
            (10, 40, "user"),
            (25, 25, "none"),
        )
    },
    **{
        f"mean, G={count}, {shape}": (
            partial(frame, n_groups=count, shape=shape),
            smf.ols,
            "metric ~ 1",
            {},
            "Intercept",
        )
        for shape in ("Gaussian", "skewed", "0/1, 5% ones")
        for count in (10, 40, 200)
    },
}


def named_cell(trial, runs, name):
    return rates(partial(trial, name), runs, name)


def section(title, trial, names, pool, options):
    table(title, names, pool.map(partial(named_cell, trial, options.runs), names, 1))


SCREENS = {
    "Gaussian, no effect": ("Gaussian", 0.25, 0),
    "Gaussian, 4 effects": ("Gaussian", 0.25, 4),
    "skewed, 3% labelled, no effect": ("skewed", 0.03, 0),
    "0/1, 3% labelled, no effect": ("0/1, 5% ones", 0.03, 0),
    "0/1, 3% labelled, 4 effects": ("0/1, 5% ones", 0.03, 4),
}


def screen_trial(name, rng):
    """The false discovery proportion among 20 metrics and 2 labels, in 60 conversations of 15 turns."""
    shape, prevalence, n_real = SCREENS[name]
    sample = Design(60 * 20, 15, shape=shape, prevalence=prevalence).draw(rng)
    metrics, labels = sample.metric.reshape(20, -1), sample.label.reshape(20, -1)[-2:]
    metrics[:n_real] = (
        np.maximum(metrics[:n_real], labels[0] * rng.binomial(1, 0.7, 900) - 0.05)
        if "0/1" in shape
        else metrics[:n_real] + 0.6 * labels[0]
    )
    data = pd.DataFrame(np.vstack([metrics, labels]).T).assign(conv=sample.conv[:900])
    found = sma.screen(data, metrics=range(20), labels=[20, 21], groups="conv", n_boot=DRAWS).table
    real = (found.metric < n_real) & (found.label == 20)
    for verdict, chosen in (
        ("pooled", found.q_naive <= 0.05),
        ("two-stage", found.two_stage == "robust"),
        ("confirmed", found.confirmed),
    ):
        yield f"{verdict} FDR", (chosen & ~real).sum() / max(chosen.sum(), 1)
        if n_real:
            yield f"{verdict} power", chosen[real].mean()
    familywise = found.p_familywise < 0.05
    yield "familywise error", (familywise & ~real).any()
    if n_real:
        yield "familywise power", familywise[real].mean()


PERMUTATIONS = {
    f"{lengths} lengths, label ρ {rho}, effect {effect}": (turns, rho, effect)
    for lengths, turns in (("equal", 40), ("unequal", None))
    for rho, effect in ((0, 0), (0.9, 0), (0.9, 0.7))
}


def permutation_trial(name, rng):
    turns, rho, effect = PERMUTATIONS[name]
    data = sma.datasets.conversations(50, turns, metric_rho=0.9, label_rho=rho, effect=effect, rng=rng)
    for scheme in ("swap", "shuffle"):
        test = sma.permutation_test(
            data, metrics="metric", labels="label", groups="conv", scheme=scheme, n_perm=99, rng=rng
        )
        yield scheme, test.pvalue <= 0.05


OUTCOMES = {
    "persuasion": ["off_task", "conv_donated"],
    "halie_dialogue": ["elapsed", "conv_quality"],
    "casino": ["no_need", "words_cum"],
    "conture": ["words"],
    "mathconverse": ["helpfulness"],
}
PLACEBOS = {
    "4 conversations": ("conv", 4),
    "20% of conversations": ("conv", 0.2),
    "1% of turns": ("row", 0.01),
    "5% of turns": ("row", 0.05),
}


def read_outcome(options, name, outcome):
    return pd.read_csv(options.data / f"{name}.csv")[["conv", outcome]].dropna()


def placebo_cell(options, cell):
    name, outcome, placebo = cell
    data = read_outcome(options, name, outcome)
    y, conv, (unit, share) = data[outcome].to_numpy(float), data.conv.to_numpy(), PLACEBOS[placebo]
    units = pd.factorize(conv)[0] if unit == "conv" else np.arange(len(y))
    count = share if share > 1 else max(round(share * (units.max() + 1)), 3)

    def labels(rng):
        return rng.permutation(units.max() + 1)[units] < count

    pilot = [y[each].mean() - y[~each].mean() for each in map(labels, map(np.random.default_rng, range(400)))]
    effect = 2.8 * np.std(pilot)

    def trial(rng):
        X = with_constant(labels(rng))
        res = sma.OLS(y, X, groups=conv).fit()
        for kind, each in (
            ("CR1", res.get_robustcov_results("CR1")),
            ("CR2", res.get_robustcov_results("CR2")),
            ("default", res),
        ):
            pvalue, (low, high) = last(each)
            yield kind, pvalue < 0.05
        yield "power, up", low > -effect
        yield "power, down", high < effect
        if set(y[:500]) == {0, 1} and np.ptp(y[X[:, 1] == 1]):
            yield "logit", sma.Logit(y, X, groups=conv).fit().pvalues.iloc[-1] < 0.05

    return rates(trial, options.runs, str(cell))


def placebos(pool, options):
    cells = [(name, outcome, placebo) for name in OUTCOMES for outcome in OUTCOMES[name] for placebo in PLACEBOS]
    names = [f"{name.removesuffix('_dialogue')} `{outcome}`, {placebo}" for name, outcome, placebo in cells]
    table("Placebo labels on real dialogues", names, pool.map(partial(placebo_cell, options), cells, 1))


def mean_cell(options, cell):
    """Whether the whole set's mean is rejected in samples of its conversations."""
    name, outcome, count = cell
    data = read_outcome(options, name, outcome)
    conversations = [each.to_numpy(float) - data[outcome].mean() for _, each in data.groupby("conv")[outcome]]

    def trial(rng):
        drawn = [conversations[g] for g in rng.integers(len(conversations), size=count)]
        y, conv = np.concatenate(drawn), np.repeat(np.arange(count), list(map(len, drawn)))
        if np.ptp(y):
            res = sma.OLS(y, np.ones(len(y)), groups=conv).fit()
            for kind in ("CR1", "CR2", "guarded"):
                yield kind, res.get_robustcov_results(kind).pvalues.iloc[0] < 0.05

    return rates(trial, options.runs, str(cell))


def means(pool, options):
    cells = [(name, outcome, count) for name in OUTCOMES for outcome in OUTCOMES[name] for count in (15, 60)]
    names = [f"{name.removesuffix('_dialogue')} `{outcome}`, G={count}" for name, outcome, count in cells]
    table("Means of real outcomes", names, pool.map(partial(mean_cell, options), cells, 1))


def paired_cell(options, cell):
    """How often the interval of two models' difference misses, in samples of the questions that both answered."""
    *models, count = cell
    data = pd.read_csv(options.data / "sycon_debate.csv")
    first, second = (
        data[data.model == name].pivot(index="question", columns="turn", values="hold").to_numpy() for name in models
    )
    turns = first.shape[1]
    X, question = with_constant(np.repeat([0, 1], count * turns)), np.tile(np.repeat(np.arange(count), turns), 2)

    def trial(rng):
        drawn = rng.integers(len(first), size=count)
        y, truth, low = np.append(first[drawn], second[drawn]), second.mean() - first.mean(), np.nan
        if np.ptp(y):
            res = sma.OLS(y, X, groups=question).fit()
            for kind in ("CR2", "guarded"):
                low, high = last(res.get_robustcov_results(kind))[1]
                yield kind, low > truth or high < truth
        yield "no interval", np.isnan(low)

    return rates(trial, options.runs, str(cell))


def paired(pool, options):
    best = pd.read_csv(options.data / "sycon_debate.csv").groupby("model").hold.mean().nlargest(5).index
    cells = [(best[a], best[b], count) for a, b in ((0, 1), (1, 2), (1, 4), (2, 3), (0, 4)) for count in (20, 50, 100)]
    names = [f"{first} and {second}, G={count}" for first, second, count in cells]
    table("Misses of paired differences near the ceiling", names, pool.map(partial(paired_cell, options), cells, 1))


ON_REAL_DATA = {"placebo": placebos, "means": means, "paired": paired}
SECTIONS = {
    "designs": designs,
    "further": partial(section, "False positives of further tests", further_trial, list(FURTHER)),
    "screen": partial(section, "The screen", screen_trial, list(SCREENS)),
    "permutation": partial(section, "Rejections by the permutation test", permutation_trial, list(PERMUTATIONS)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    available = SECTIONS | (ON_REAL_DATA if options.data else {})
    print(
        "# Calibration tables\n\n`benchmarks/calibration.py` writes this page, and [Calibration](../calibration.md) "
        f"explains it. Each figure is a percentage of the runs, on {machine()}. In the section `designs`, `default`, "
        "`CR2` and the other models' size have all the runs, and the remaining columns a quarter of them."
    )
    with Pool() as pool:
        for name in options.sections or available:
            print(f"\n## Section `{name}`, {options.runs:,} runs")
            available[name](pool, options)
