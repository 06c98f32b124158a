"""A judge's mean, corrected by people's labels on a random part L of the turns: prediction-powered inference.

With y the labels and f the judge's scores, the estimate is ȳ_L − λ(f̄_L − f̄), where λ is the slope of y on f in L, and
at least 0 (Angelopoulos, Duchi and Zrnic 2023). Conversation g contributes A_g − λ(B_g − C_g), where A, B and C are
its CR2 contributions to ȳ_L, f̄_L and f̄. The df are those of ȳ_L, less 1.
"""

from collections.abc import Hashable
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, ratio
from ..exceptions import AutocorrWarning, warn
from ..inference.estimates import two_sided
from ..options import listing
from ..shards import Shards
from .cell_means import CellTotals, Scored, cell_means, cell_totals, shard_errors
from .contributions import Contributions
from .limits import BoundedEstimates
from .mean_limits import Scale, mean_estimates
from .measurement import Measurement, missing_reasons
from .turns import cell_names

# The labelled turns plainly differ from the rest if the test of that, over all cells, has a p-value under this.
PLAINLY = 0.001


class Judged(NamedTuple):
    everywhere: Scored  # f on all turns
    labelled: Scored  # f on L
    gold: Scored  # y on L

    @classmethod
    def of(cls, judge: Scored, gold: Array) -> "Judged":
        has_label = ~np.isnan(gold)
        labelled = judge.take(has_label)
        return cls(judge, labelled, replace(labelled, values=gold[has_label]))


def _totals(shard: Judged) -> tuple[CellTotals, ...]:
    return tuple(cell_totals(each) for each in shard)


def _slope_sums(shard: Judged, judge_mean: Array, gold_mean: Array) -> Array:
    turns, weights = shard.gold.turns, shard.gold.weights
    f, y = shard.labelled.values - judge_mean[turns.cell], shard.gold.values - gold_mean[turns.cell]
    return np.array([turns.by_cell(weights * f * y), turns.by_cell(weights * f * f)], float)


class Corrected(NamedTuple):
    contributions: Contributions
    imbalance: sparse.csr_array  # B − C


def _corrected(shard: Judged, totals: list[CellTotals], slope: Array) -> Corrected:
    c, b, a = (shard_errors(each, own).contributions for each, own in zip(shard, totals, strict=True))
    imbalance = b.effects - c.effects
    effects = a.effects - sparse.diags_array(slope) @ imbalance
    return Corrected(replace(a, effects=effects.tocsr(), presence=c.presence), imbalance)


def _variances(shard: Corrected) -> Array:
    return np.array([shard.contributions.effects.power(2).sum(axis=1), shard.imbalance.power(2).sum(axis=1)])


def corrected_means(
    shards: Shards[Judged], labels: pd.DataFrame, scale: Scale, name: Hashable
) -> tuple[Measurement, list[str]]:
    """The corrected means, and what a reader should know about them."""
    totals = [CellTotals(*each) for each in shards.sum(_totals)]
    everywhere, labelled, gold = totals
    if (unlabelled := (gold.n == 0) & (everywhere.n > 0)).any():
        raise ValueError(
            f"gold={name!r} has no label in {listing(cell_names(labels, unlabelled))}, so the judge's bias there is "
            "unknown. Label a random part of every cell, or leave such cells out with subset=."
        )
    cross, squares = shards.sum(_slope_sums, labelled.mean, gold.mean)
    judge_varies = squares > 1e-24 * labelled.weight * labelled.mean**2
    slope = np.where(judge_varies, np.maximum(ratio(cross, squares), 0), 0)
    gap = labelled.mean - everywhere.mean
    estimate = np.clip(gold.mean - slope * gap, scale.low, scale.high)

    corrected = shards.map(_corrected, totals, slope)
    variance, gap_variance = corrected.sum(_variances)
    gold_shards = shards.map(attrgetter("gold"))
    alone = mean_estimates(gold_shards, cell_means(gold_shards), scale)
    has_error = (gold.n_groups > 2) & ~np.isnan(alone.se)
    se, df = np.where(has_error, np.sqrt(variance), np.nan), np.where(has_error, np.maximum(alone.df - 1, 1), np.nan)
    # A skewed score widens this interval as it would widen that of the labels alone.
    estimates = replace(alone, effect=estimate, se=se, df=df, rivals=alone.rescaled(estimate, se).rivals)
    if isinstance(estimates, BoundedEstimates):
        gain = np.fmax(ratio(alone.se, se) ** 2, 1)
        estimates = replace(estimates, most_trials=estimates.most_trials * gain)

    too_few = "its gold labels lie in under three conversations, or hardly vary"
    reasons = missing_reasons(everywhere.n_groups, se, too_few)
    contributions = corrected.map(attrgetter("contributions"))
    notes = [
        f"The judge's scores are corrected by {gold.n.sum():,} gold labels (prediction-powered inference), which "
        "assumes that the labelled turns were chosen at random."
    ]
    is_partial = has_error & (gold.n < everywhere.n) & judge_varies
    if (differs := is_partial & (two_sided(ratio(gap, np.sqrt(gap_variance)), df) < PLAINLY / len(gap))).any():
        notes.append(
            f"In {listing(cell_names(labels, differs))}, the judge scores the labelled turns plainly differently from "
            "the rest, so they do not look chosen at random, and the correction may be biased."
        )
        warn(notes[-1], AutocorrWarning)
    return Measurement(estimates, everywhere.n, everywhere.n_groups, reasons, contributions, is_mean=True), notes
