"""Counts of ratings by conversation, the statistics of agreement as functions of them, and their jackknife."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array, ratio
from ..memory import check_memory
from ..shards import Shards
from .contributions import Contributions
from .limits import BoundedEstimates, pseudo_share
from .measurement import Measurement, missing_reasons
from .turns import Entries, Turns

# A sample that lacks the conversations richest in a rare class understates that class's bursts by about this factor.
CLASS_BURST = 1.5


class Tallies(NamedTuple):
    """Counts for each entry, or each cell, along the last axis.

    A turn with m ratings has m(m − 1) ordered pairs of them, each of weight 1/(m − 1), as in Krippendorff's
    coincidence matrix.
    """

    turns: Array
    ratings: Array
    mismatches: Array  # the weight of the pairs that differ
    distance: Array  # the same, times how far they differ
    both_positive: Array  # the turns in which the first two raters give the positive class
    first: Array  # a row a class: the first rater's ratings
    others: Array  # the other raters'

    @classmethod
    def of(cls, entries: Entries, codes: list[Array], distances: Array, positive: int) -> "Tallies":
        n_classes = len(distances)
        check_memory(8 * n_classes * len(entries), "Agreement on so many classes", "Merge the rare classes.")
        n_ratings = np.sum([own >= 0 for own in codes], axis=0)
        mismatches, distance = np.zeros(len(n_ratings)), np.zeros(len(n_ratings))
        for i, left in enumerate(codes):
            for right in codes[:i]:
                differ = (left >= 0) & (right >= 0) & (left != right)
                mismatches += differ
                distance += np.where(differ, distances[left, right], 0)
        pair_weight = 2 / (n_ratings - 1)

        def by_class(own: Array) -> Array:
            places = (own * len(entries) + entries.turns.codes)[own >= 0]
            return np.bincount(places, minlength=n_classes * len(entries)).reshape(n_classes, -1).astype(float)

        return cls(
            entries.turns.sizes.astype(float),
            entries.sum(n_ratings),
            entries.sum(mismatches * pair_weight),
            entries.sum(distance * pair_weight),
            entries.sum((codes[0] == positive) & (codes[1] == positive)),
            by_class(codes[0]),
            np.sum([by_class(own) for own in codes[1:]], axis=0),
        )

    @property
    def pooled(self) -> Array:
        return self.first + self.others


def _between(left: Array, distances: Array, right: Array) -> Array:
    """The total distance between every rating in ``left`` and every one in ``right``."""
    return (left * (distances @ right)).sum(axis=0)


def accuracy(tallies: Tallies) -> Array:
    return 1 - ratio(tallies.mismatches, tallies.ratings)


def cohen_kappa(tallies: Tallies, distances: Array) -> Array:
    """1 − D_o/D_e, where chance pairs the first rater's ratings with the second's (Cohen 1960, 1968)."""
    by_chance = ratio(_between(tallies.first, distances, tallies.others), tallies.turns**2)
    return 1 - ratio(ratio(tallies.distance, tallies.ratings), by_chance)


def fleiss_kappa(tallies: Tallies, distances: Array) -> Array:
    """1 − D_o/D_e, where chance draws two of all the ratings, with replacement (Fleiss 1971)."""
    return 1 - ratio(tallies.distance * tallies.ratings, _between(tallies.pooled, distances, tallies.pooled))


def krippendorff_alpha(tallies: Tallies, distances: Array) -> Array:
    """The same without replacement (Krippendorff 2004)."""
    return 1 - ratio(tallies.distance * (tallies.ratings - 1), _between(tallies.pooled, distances, tallies.pooled))


class JackknifeErrors(NamedTuple):
    estimate: Array
    se: Array
    df: Array
    cubes: Array
    contributions: Contributions


class Jackknife:
    """Each cell's statistics with the error √((G − 1)/G × Σ_g (θ̂_(g) − θ̂)²), from leaving out each conversation."""

    def __init__(self, turns: Turns, tallies: Tallies) -> None:
        self.entries, self.tallies = turns.entries, tallies
        self.totals = Tallies(*(np.apply_along_axis(self.entries.by_cell, -1, each) for each in tallies))
        pairs = zip(self.totals, tallies, strict=True)
        self.left_out = Tallies(*(total[..., self.entries.cell] - own for total, own in pairs))

    def share(self, statistic: Callable[[Tallies], Array], trials: Array, undefined: str) -> Measurement:
        """A statistic that is a share of some turns. ``trials`` counts those in each entry."""
        found, n = self._errors(statistic, trials), self.entries.by_cell(trials)
        jump = pseudo_share(self.entries.by_cell(trials > 0), n, found.se, found.cubes)
        estimates = BoundedEstimates(found.estimate, found.se, found.df, (), jump, 0.0, 1.0, n)
        return self._measurement(estimates, found.contributions, undefined)

    def chance_corrected(self, statistic: Callable[[Tallies, Array], Array], distances: Array) -> Measurement:
        """A statistic 1 − D_o/D_e, which the conversations that hold the rarer classes carry."""
        entries, own, n_groups, n = self.entries, self.tallies.pooled, self.entries.count(), self.totals.turns
        shares = ratio(self.totals.pooled, self.totals.ratings)
        rarity = (distances @ shares)[:, entries.cell]
        found = self._errors(lambda tallies: statistic(tallies, distances), (own * rarity**2).sum(axis=0))

        # The chance that two ratings differ, and each conversation's contribution to half of it.
        chance = 1 - (shares**2).sum(axis=0)
        v = (own * (1 - shares - chance)[:, entries.cell]).sum(axis=0) / self.totals.ratings[entries.cell]
        spread = np.sqrt(entries.by_cell(v**2))
        # Disagreements may come in bursts, and so may the rare class, which matters as far as the raters disagree.
        by_errors = pseudo_share(n_groups, n, found.se * chance, found.cubes * chance**3)
        by_classes = np.where(spread > 1e-12, pseudo_share(n_groups, n, spread, entries.by_cell(v**3)), 0)
        share = np.maximum(by_errors, CLASS_BURST * by_classes * np.clip(1 - found.estimate, 0, 1))
        # That share of turns, if the raters differ on all of them, raises D_o/D_e by this much.
        jump = np.minimum(ratio(share, chance), 1)
        estimates = BoundedEstimates(found.estimate, found.se, found.df, (), jump, -1.0, 1.0)
        return self._measurement(estimates, found.contributions, "all its ratings are of one class")

    def _errors(self, statistic: Callable[[Tallies], Array], carried: Array) -> JackknifeErrors:
        """The df are (Σc)²/Σc² − 1, where c is how much of the statistic a conversation has ``carried``."""
        entries, n_groups = self.entries, self.entries.count()
        estimate = statistic(self.totals)
        u = (estimate[entries.cell] - statistic(self.left_out)) * np.sqrt(1 - 1 / n_groups[entries.cell])
        variance = entries.by_cell(u**2)
        has_error = np.isfinite(variance) & (n_groups > 1)
        se = np.where(has_error, np.where(variance < 1e-26, 0, np.sqrt(variance)), np.nan)
        df = np.maximum(ratio(entries.by_cell(carried) ** 2, entries.by_cell(carried**2)) - 1, 1)
        df = np.where(has_error, df, np.nan)
        return JackknifeErrors(estimate, se, df, entries.by_cell(u**3), Contributions.of(entries, u))

    def _measurement(self, estimates: BoundedEstimates, contributions: Contributions, undefined: str) -> Measurement:
        n_groups = self.entries.count()
        has_no_value = np.isnan(estimates.effect) & (n_groups > 0)
        reasons = np.where(has_no_value, undefined, missing_reasons(n_groups, estimates.se))
        return Measurement(estimates, self.totals.turns.astype(int), n_groups, reasons, Shards(contributions))
