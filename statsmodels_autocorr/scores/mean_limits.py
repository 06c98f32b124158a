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


class WhitenedCells(NamedTuple):
    """The sums that the guard reads, for each cell's regression on a constant: Q = √(w/Σw) and e = √w × residual."""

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


def _whitened(scored: Scored, totals: CellTotals) -> tuple[WhitenedCells, list[Array]]:
    """The guard's sums, and the most that removing one conversation takes from each cell's Σe²."""
    entries, cell, root = scored.turns.entries, scored.turns.cell, np.sqrt(scored.weights)
    q, e = root / np.sqrt(totals.weight)[cell], root * (scored.values - totals.mean[cell])
    level_q, level_e, squares, sizes = entries.sum(q), entries.sum(e), entries.sum(e * e), entries.turns.sizes
    powers = [level_q, level_e, entries.sum(q * q * q), squares, entries.sum(e * e * e)]
    levels = [level_q**2, level_q * level_e, level_e**2, sizes * (sizes - 1.0)]

    rest = totals.weight[entries.cell] - entries.sum(scored.weights)
    removed, most = squares + np.where(rest > 0, ratio(entries.sum(root * e) ** 2, rest), 0), np.zeros(len(totals.n))
    np.maximum.at(most, entries.cell, removed)
    return WhitenedCells(*map(entries.by_cell, powers + levels)), [most]


def guarded_estimates(shards: Shards[Scored], means: CellMeans, scale: Scale) -> RowEstimates:
    """A score that is constant outside one conversation has no interval."""
    totals = means.totals
    sums, removed = shards.sum(_whitened, totals)
    cells, shape = WhitenedCells(*sums), totals.n.shape
    is_lone = (np.max(removed, axis=0) > (1 - 1e-12) * cells.e_squares) | (means.turn_variance == 0)
    se, df = np.where(is_lone | (means.se == 0), np.nan, means.se), np.where(is_lone, np.nan, means.df)

    # The guard takes one contrast for the whole batch, so each mean is measured in units of 1/√Σw.
    unit = ratio(1, np.sqrt(totals.weight))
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
