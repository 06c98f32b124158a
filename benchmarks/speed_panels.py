"""Absorbed effects at 1M turns and 4 regressors beside pyfixest, and a summary with a wide factor."""

import warnings

import numpy as np
import pyfixest
from harness import duration, machine, peak_megabytes, seconds, show, turns

import statsmodels_autocorr.formula.api as smf


def panel(n_groups=18_000, length=56):
    data, terms = turns(n_groups, length)
    generator = np.random.default_rng(0)
    item = generator.integers(5_000, size=len(data))
    metric = data.metric + generator.normal(size=5_000)[item]
    count = generator.poisson(np.exp(0.5 + 0.3 * data.metric + 0.1 * data.x1))
    return data.assign(item=item, metric=metric, count=count, weight=generator.lognormal(0, 0.5, len(data))), terms


def row(work, data, terms, model, absorb):
    formula = f"{'count' if model is smf.poisson else 'metric'} ~ {terms}"
    options = {"weights": "weight"} if model is smf.wls else {}
    peer = pyfixest.fepois if model is smf.poisson else pyfixest.feols

    def ours(cov_type):
        return lambda: model(formula, data, groups="conv", time="turn", absorb=absorb, **options).fit(cov_type).pvalues

    def theirs():
        return peer(f"{formula} | {' + '.join(absorb)}", data, vcov={"CRV1": "conv"}, **options).pvalue()

    cr1, default, other = seconds(ours("CR1"), ours("guarded"), theirs)
    times = [duration(other), duration(cr1), f"{other / cr1:.1f}×", duration(default), f"{other / default:.1f}×"]
    return [work, *times, f"{peak_megabytes(ours('guarded')):,.0f}"]


def wide_summary(n_groups):
    data, _ = turns(n_groups, 20_000 // n_groups, 1)
    data = data.assign(topic=np.random.default_rng(0).integers(100, size=len(data)), skewed=np.exp(data.metric))

    def call():
        return smf.ols("skewed ~ C(topic)", data, groups="conv", time="turn").fit().summary()

    return [f"{n_groups:,}", duration(*seconds(call)), f"{peak_megabytes(call):,.0f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    equal, unequal = panel(), panel(length=55.6)
    rows = [
        row("conversations and turns", *equal, smf.ols, ["conv", "turn"]),
        row("the same, of unequal lengths", *unequal, smf.ols, ["conv", "turn"]),
        row("conversations and 5,000 items", *equal, smf.ols, ["conv", "item"]),
        row("weighted, conversations and turns", *equal, smf.wls, ["conv", "turn"]),
        row("Poisson, conversations and turns", *equal, smf.poisson, ["conv", "turn"]),
    ]
    show("Absorbed effects", ["effects", "pyfixest CR1", "our CR1", "ratio", "our default", "ratio", "its MB"], rows)
    title = "`summary()` of a skewed response on a factor of 100 levels, 20,000 turns"
    show(title, ["conversations", "time", "MB"], [wide_summary(n_groups) for n_groups in (400, 1_000)])
    print(f"\n{machine('pyfixest')}")
