"""The guard: further tests that must also reject, for the cases in which a sandwich is far too small.

A sandwich takes a coefficient's variance from the rows that carry it. When those are few, they can miss a skewed
outcome's large values, tie on a coarse one, or pull a logit's curve towards themselves.
"""

from functools import cached_property
from operator import methodcaller

import numpy as np

from ..arrays import Array, ratio
from .estimates import Estimates, Rival
from .regression import Reducible, Regression, column, quadratic

WEIGHT_SKEW = 0.5
RESIDUAL_SKEW = 1.0
# A response with at most this many values is coarse, and is guarded under this many df.
COARSE_VALUES = 12
COARSE_DF = 15
# An estimate more skewed than this has its error widened towards the tail.
ESTIMATE_SKEW = 0.1
# The most widening: alone, as for a mean, and beside the random-effects test.
WIDEST_ALONE, WIDEST_BESIDE = 3, 2.25
# A binary model misfits a contrast's rows when their residuals are this many times the size that it expects.
MISFIT = 1.2


def level_sums(shard: Reducible, way: int) -> tuple[Array, Array, Array]:
    """The totals of [Q, e], the cross-products of their per-conversation totals, and the pairs of turns."""
    totals, sizes = shard.totals(way), shard.sizes(way)
    return totals.sum(axis=-2), totals.mT @ totals, (sizes * (sizes - 1.0)).sum(axis=-1)


def _skewness(n: Array, first: Array, second: Array, third: Array) -> Array:
    mean = first / n
    variance = second / n - mean**2
    skewness = ratio(third / n - 3 * mean * variance - mean**3, np.maximum(variance, 0) ** 1.5)
    return np.where(variance > 1e-10 * second / n, skewness, 0)


def residual_skew(regression: Regression) -> Array:
    powers = regression.residual_powers
    return _skewness(column(regression.nobs), powers[..., :1], column(regression.ssr), powers[..., 1:])


def _widened(plain: Estimates, factor: Array, lower: Array, upper: Array) -> Rival | None:
    return Rival(plain.se * factor, plain.df, lower, upper) if (lower | upper).any() else None


def misfit_rival(regression: Regression, contrasts: Array, plain: Estimates) -> Rival | None:
    """For a binary likelihood. Rows far out on a regressor bend the fit, which shrinks their own residuals."""
    excess = np.sqrt(ratio(abs(quadratic(regression.misfit, contrasts)), (contrasts**2).sum(axis=0)))
    return _widened(plain, 1 + 2 * (excess - 1) / np.sqrt(plain.df), excess > MISFIT, excess > MISFIT)


class Guard:
    """For every model but a binary likelihood."""

    def __init__(self, regression: Regression, way: int = 0) -> None:
        self.regression, self.way = regression, way

    @cached_property
    def sums(self) -> tuple[Array, Array, Array]:
        return self.regression.shards.sum(level_sums, self.way)

    @property
    def df(self) -> Array:
        return self.regression.n_clusters(self.way) - 1.0

    def matrix(self) -> Array:
        """The covariance of the whitened coefficients if errors are a conversation's level plus a turn's noise."""
        _, products, pairs = self.sums
        ssr = self.regression.ssr
        between = np.where(pairs > 0, np.maximum(ratio(products[..., -1, -1] - ssr, pairs), 0), 0)
        within = np.maximum(ssr / self.regression.nobs - between, 0)
        identity = np.eye(products.shape[-1] - 1)
        return within[..., None, None] * identity + between[..., None, None] * products[..., :-1, :-1]

    def rivals(self, contrasts: Array, plain: Estimates) -> tuple[Rival | None, Rival | None]:
        """The random-effects test and the sandwich widened for skew; None for one that applies to no contrast."""
        regression, tail = self.regression, residual_skew(self.regression)
        tail = np.where(abs(tail) > RESIDUAL_SKEW, tail, 0)
        coarse = column(regression.response_is_coarse) & (plain.df < COARSE_DF)
        if not (tail.any() or coarse.any()):
            return None, None
        cubes = regression.shards.sum(methodcaller("weight_cubes", contrasts))
        n, squares = column(regression.nobs), (contrasts**2).sum(axis=0)
        weight_skew = _skewness(n, self.sums[0][..., :-1] @ contrasts, squares, cubes)
        # Rows that miss the long tail pull the estimate away from it and shrink its error, so only one limit is at
        # risk. Rows that catch the tail inflate the error, and the sandwich is then cautious by itself.
        rare = abs(weight_skew) > WEIGHT_SKEW
        lower, upper = (rare & (coarse | (side * weight_skew * tail > 0)) for side in (-1, 1))
        pooled = None
        if (lower | upper).any():
            pooled = Rival(np.sqrt(quadratic(self.matrix(), contrasts)), column(self.df), lower, upper)
        # The estimate's skewness if turns were independent, raised as its error is by their dependence.
        skew = ratio(tail * cubes * plain.se, squares**2 * np.sqrt(column(regression.ssr) / n))
        # Rare rows can have a longer tail than the rest show, unless the response has only a few values.
        skew = np.where(rare & column(regression.response_is_coarse), 0, skew)
        widening = np.minimum(1 + abs(skew) + 2 * skew**2, np.where(rare, WIDEST_BESIDE, WIDEST_ALONE))
        return pooled, _widened(plain, widening, skew < -ESTIMATE_SKEW, skew > ESTIMATE_SKEW)
