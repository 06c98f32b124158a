"""Romano and Wolf's (2005) step-down, in the form for p-values that Romano and Wolf (2016) give.

The bootstrap alone rejects too often with few conversations or a rare 0/1 metric. So each pair enters with the normal
score of its own p-value, and the draws say only how the pairs move together.
"""

import numpy as np
from scipy import special

from ..arrays import CACHE, Array, spans

# Draws of a correlation that spread less than this differ only by rounding.
LEAST_SPREAD = 1e-7


def standardised(draws: Array, estimates: Array) -> Array:
    """|r* − r| over its root mean square, one row a pair. A draw with no estimate counts as r."""
    # fmax passes over NaN.
    distances = np.fmax(abs(draws - estimates[:, None]), 0)
    spread = np.sqrt(np.vecdot(distances, distances) / draws.shape[1])
    distances /= np.where(spread > LEAST_SPREAD, spread, np.inf)[:, None]
    return distances


def step_down(pvalues: Array, draws: Array) -> Array:
    """p-values that hold the chance of any false finding. Those that are NaN stay so, and do not count.

    Sort the m pairs by p, and let z_k be the normal score of the k-th. Of the B ``standardised`` draws, c_k are those
    in which some pair from the k-th on reaches z_k. The k-th adjusted value is (1 + c_k)/(B + 1), kept between p_k and
    Holm's (m − k + 1)p_k, and then raised to the largest before it.
    """
    order = np.argsort(pvalues, kind="stable")[: np.count_nonzero(~np.isnan(pvalues))]
    ordered, n_boot = pvalues[order], draws.shape[1]
    scores = -special.ndtri(ordered / 2)
    n_reaching = np.zeros(len(order))
    for span in spans(n_boot, max(16 * CACHE // max(len(order), 1), 16)):
        largest_from_here = np.maximum.accumulate(draws[order[::-1], span])[::-1]
        n_reaching += np.count_nonzero(largest_from_here >= scores[:, None], axis=1)
    holm = ordered * np.arange(len(order), 0, -1)
    stepwise = np.clip((1 + n_reaching) / (n_boot + 1), ordered, holm)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(stepwise)
    return adjusted
