"""A mean's interval: Wilson's if the score has two bounds, and otherwise the guarded one that ``ols`` gives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, ratio
from ..inference.estimates import Estimates, Rival
from ..inference.guard import ResidualGuard
from ..inference.response import COARSE_VALUES, ResponseFacts
from ..shards import Shards
from .cell_means import CellMeans, CellTotals, Scored
from .limits import BoundedEstimates, RowEstimates


class Scale(NamedTuple):
    """What is known of a score's values."""

    low: float
    high: float
    values: Array  # the distinct ones, or more than COARSE_VALUES of them

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.high - self.low))

    @property
    def is_coarse(self) -> bool:
        return len(self.values) <= COARSE_VALUES

    @property
    def step(self) -> float:
        """The least gap between a coarse score's values; 0 for any other."""
        return float(np.diff(self.values).min()) if self.is_coarse and len(self.values) > 1 else 0.0


def bounded_estimates(means: CellMeans, low: float, high: float) -> BoundedEstimates:
    """The effective trials are at most those of independent turns, n·p(1 − p)/σ², which is n for a 0/1 score."""
    totals, mean = means.totals, np.clip(means.totals.mean, low, high)
    largest_variance = (mean - low) * (high - mean)
    gain = np.where(largest_variance > 1e-12 * (high - low) ** 2, ratio(largest_variance, means.turn_variance), 1)
    jump = (high - low) * means.pseudo_share(high - low)
    return BoundedEstimates(mean, means.se, means.df, (), jump, low, high, totals.effective_n * gain)


class GuardSums(NamedTuple):
    """The sums that the guard reads, for each cell: of the row weights q = w/√Σw², and of the residuals e."""

    q: Array
    e: Array
    q_cubes: Array
    e_squares: Array
    e_cubes: Array
    level_qq: Array  # Σ_g (Σq)²
    level_qe: Array
    level_ee: Array
    n_pairs: Array

    def residual_powers(self) -> Array:
        return np.stack([self.e, self.e_cubes], axis=-1)

    def level_sums(self, way: int) -> tuple[Array, Array, Array]:
        products = np.array([[self.level_qq, self.level_qe], [self.level_qe, self.level_ee]])
        return np.stack([self.q, self.e], axis=-1), np.moveaxis(products, -1, 0), self.n_pairs

    def weight_power(self, contrasts: Array, power: int) -> Array:
        # A mean is no difference, so the guard never asks for the fourth power.
        assert power == 3
        return self.q_cubes[:, None] * contrasts**3


def _guard_sums(scored: Scored, totals: CellTotals) -> GuardSums:
    entries, cell = scored.turns.entries, scored.turns.cell
    q, e = scored.weights / np.sqrt(totals.squared_weight)[cell], scored.values - totals.mean[cell]
    level_q, level_e, sizes = entries.sum(q), entries.sum(e), entries.turns.sizes
    powers = [level_q, level_e, entries.sum(q * q * q), entries.sum(e * e), entries.sum(e * e * e)]
    levels = [level_q**2, level_q * level_e, level_e**2, sizes * (sizes - 1.0)]
    return GuardSums(*map(entries.by_cell, powers + levels))


def _most_removed(scored: Scored, totals: CellTotals) -> list[Array]:
    """The most that leaving out one conversation takes from each cell's Σwe²."""
    entries, e = scored.turns.entries, scored.values - totals.mean[scored.turns.cell]
    rest, weighted = totals.weight[entries.cell] - entries.sum(scored.weights), scored.weights * e
    removed = entries.sum(weighted * e) + np.where(rest > 0, ratio(entries.sum(weighted) ** 2, rest), 0)
    most = np.zeros(len(totals.n))
    np.maximum.at(most, entries.cell, removed)
    return [most]


def guarded_estimates(shards: Shards[Scored], means: CellMeans, scale: Scale) -> RowEstimates:
    """A score that is constant outside one conversation has no interval."""
    totals, shape = means.totals, means.se.shape
    sums, removed = shards.defer(_guard_sums, totals), shards.defer(_most_removed, totals)
    cells = GuardSums(*sums.value)
    is_lone = (np.max(removed.value, axis=0) > (1 - 1e-12) * means.turn_variance * totals.weight) | (
        means.turn_variance == 0
    )
    se, df = np.where(is_lone | (means.se == 0), np.nan, means.se), np.where(is_lone, np.nan, means.df)

    # The guard takes one contrast for the whole batch, so each mean is measured in units of √Σw²/Σw.
    unit = ratio(1, np.sqrt(totals.effective_n))
    response = ResponseFacts(is_lone, np.full(shape, scale.is_coarse), np.zeros(shape))
    guard = ResidualGuard(Shards(cells), totals.n, totals.n_groups[None], cells.e_squares, response)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = guard.rivals(np.ones((1, 1)), Estimates(totals.mean[:, None], (se / unit)[:, None], df[:, None]))
    rivals = [Rival(each.se[:, 0] * unit, each.df[:, 0], each.lower[:, 0], each.upper[:, 0]) for each in found]
    rivals = [replace(each, lower=each.lower & ~np.isnan(se), upper=each.upper & ~np.isnan(se)) for each in rivals]
    jump = scale.step * means.pseudo_share(scale.step or 1)
    return RowEstimates(totals.mean, se, df, tuple(rivals), jump, scale.low, scale.high)


def mean_estimates(shards: Shards[Scored], means: CellMeans, scale: Scale) -> RowEstimates:
    if scale.is_bounded:
        return bounded_estimates(means, scale.low, scale.high)
    return guarded_estimates(shards, means, scale)
