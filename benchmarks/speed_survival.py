"""Survival curves on 1M turns, beside pandas with lifelines. The target is to be twice as fast.

The peer reduces each conversation to its length and its outcome, and fits a curve for each model. Its errors are not
clustered, and it does not look for repeated or absent turns.
"""

from functools import partial

import numpy as np
from harness import TINY, duration, machine, seconds, show
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time

import statsmodels_autocorr as sma

N_TURNS = 10_000 if TINY else 1_000_000


def logs(n_models, turns):
    """``turns`` is the length of every conversation, or None for unequal lengths of up to 507."""
    frame = sma.datasets.conversations(N_TURNS // (turns or 58), turns, prevalence=0.1 if turns else 0.02)
    question, model = np.divmod(frame.conv - 1, n_models)
    names = np.array([f"model-{k}" for k in range(n_models)])
    return frame.assign(question=question, model=names[model], failed=frame.label == 1)


def ours(frame):
    curve = sma.survival(frame, "failed", time="turn", by="model", groups="question")
    return curve.mean_turns(10).table.estimate.to_dict()


def theirs(frame):
    frame = frame.assign(failure=frame.turn.where(frame.failed))
    ends = frame.groupby(["model", "question"]).agg(last=("turn", "max"), failure=("failure", "min"))
    fits = {
        model: KaplanMeierFitter().fit(own.failure.fillna(own["last"]), own.failure.notna())
        for model, own in ends.groupby("model")
    }
    return {model: restricted_mean_survival_time(fit, 11) - 1 for model, fit in fits.items()}


def compare(n_models, turns, is_shuffled=False):
    frame = logs(n_models, turns)
    if is_shuffled:
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    found, expected = ours(frame), theirs(frame)
    assert all(np.isclose(found[model], expected[model], rtol=1e-3) for model in expected)
    own, peer = seconds(partial(ours, frame), partial(theirs, frame))
    order = "shuffled" if is_shuffled else "in order"
    return n_models, turns or "unequal", order, duration(own), duration(peer), f"{peer / own:.1f}"


if __name__ == "__main__":
    shapes = [(1, 10), (3, 10), (5, 10), (10, 10), (10, 10, True), (40, 10), (10, None)]
    headings = ["models", "turns", "rows", "ours", "pandas with lifelines", "times faster"]
    show(f"Survival, on {machine()}", headings, [compare(*shape) for shape in shapes])
