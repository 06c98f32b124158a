"""Romano and Wolf's (2005) step-down, in the form for p-values that Romano and Wolf (2016) give.

The bootstrap alone rejects too often with few conversations or a rare 0/1 metric. So each pair enters with the normal
score of its own p-value, and the draws say only how the pairs move together.
"""

import numpy as np
from scipy import special

from ..arrays import CACHE, Array, spans
from ..shards import total

# Draws of a correlation that spread less than this differ only by rounding.
LEAST_SPREAD = 1e-7
# Under this p-value a step reads the tails of the draws, which may be too light.
TAIL = 0.05


def standardised(draws: Array, estimates: Array) -> Array:
    """|r* − r| over its root mean square, one row a pair. A draw with no estimate counts as r."""
    # fmax passes over NaN.
    distances = np.fmax(abs(draws - estimates[:, None]), 0)
    spread = np.sqrt(np.vecdot(distances, distances) / draws.shape[1])
    distances /= np.where(spread > LEAST_SPREAD, spread, np.inf)[:, None]
    return distances


def _n_draws_reaching(draws: Array, scores: Array) -> Array:
    """For each step k, the draws in which some pair from the k-th on reaches z_k."""
    largest_from_here = np.maximum.accumulate(draws[::-1])[::-1]
    return np.asarray(np.count_nonzero(largest_from_here >= scores[:, None], axis=1))


def _n_times_reached(draws: Array, scores: Array) -> Array:
    """For each of the first steps k, how often the pairs from the k-th on reach z_k. ``scores`` are those steps'."""
    # The scores fall, so a value of pair j counts from the first step whose score it reaches until step j.
    last_steps = np.minimum(np.arange(len(draws)), len(scores) - 1)
    counts_somewhere = draws >= scores[last_steps, None]
    first_steps = np.searchsorted(-scores, -draws[counts_somewhere])
    entering = np.bincount(first_steps, minlength=len(scores))
    leaving = np.bincount(last_steps, counts_somewhere.sum(axis=1))
    return np.cumsum(entering) - np.cumsum(leaving) + leaving


def step_down(pvalues: Array, draws: Array) -> Array:
    """p-values that hold the chance of any false finding. Those that are NaN stay so, and do not count.

    Sort the m pairs by p, and let z_k be the normal score of the k-th. Among the pairs from the k-th on, the B
    ``standardised`` draws reach z_k a total of t_k times, in c_k different draws. Romano and Wolf's value is
    (1 + c_k)/(B + 1). That is too small if the draws have lighter tails than the normal, so if p_k < 0.05 it is
    raised to h_k (1 + c_k)/(1 + t_k), where h_k = (m − k + 1)p_k is Holm's bound. The result is kept between p_k and
    h_k, and then raised to the largest before it.
    """
    adjusted = np.full(len(pvalues), np.nan)
    order = np.argsort(pvalues, kind="stable")[: np.count_nonzero(~np.isnan(pvalues))]
    if not len(order):
        return adjusted
    ordered, n_boot = pvalues[order], draws.shape[1]
    scores = -special.ndtri(ordered / 2).astype(draws.dtype)
    holm = ordered * np.arange(len(order), 0, -1)
    chunks = list(spans(n_boot, max(2 * CACHE // len(order), 16)))
    n_draws = total(_n_draws_reaching(draws[order, span], scores) for span in chunks)
    stepwise = (1 + n_draws) / (n_boot + 1)
    if (in_tail := ordered < TAIL).any():
        n_times = total(_n_times_reached(draws[order, span], scores[in_tail]) for span in chunks)
        holm_less_overlap = holm[in_tail] * (1 + n_draws[in_tail]) / (1 + n_times)
        stepwise[in_tail] = np.maximum(stepwise[in_tail], holm_less_overlap)
    stepwise = np.clip(stepwise, ordered, holm)
    adjusted[order] = np.minimum(np.maximum.accumulate(stepwise), 1)
    return adjusted
