"""The guard of a regression that was whitened across turns.

Whitening turns a response into its changes, so it hides what the guard looks for. Rare rows get weights of both signs,
a long tail shows on both sides, and a coarse response loses its steps. So two further kinds of test join in.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array, quadratic, ratio
from ..shards import Shards
from .covariances import Guarded
from .estimates import Contrasts, Estimates, Rival
from .guard import ESTIMATE_SKEW, WIDEST_ALONE, ResidualGuard
from .regression import Regression
from .whitened_rows import WhitenedRows


class MixedGuard(ResidualGuard):
    """``pooled`` is the regression before whitening, and ``to_pooled`` takes coefficients to its coordinates."""

    def __init__(self, shards: Shards[WhitenedRows], ssr: Array, pooled: Regression, to_pooled: Array) -> None:
        stepless = pooled.response._replace(step=np.zeros(()))
        super().__init__(shards, pooled.nobs, pooled.way_sizes, ssr, stepless)
        self.pooled, self.to_pooled = pooled, to_pooled

    def rivals(self, contrasts: Array, plain: Estimates) -> list[Rival]:
        rivals = super().rivals(contrasts, plain)
        if self.pooled.guard.is_skewed or self.response.is_coarse:
            rivals += self._pooled_tests(contrasts, plain)
        if self.pooled.guard.is_skewed or self.is_skewed:
            rivals.append(self._contribution_skew_test(contrasts, plain))
        return rivals

    @cached_property
    def _pooled_covariance(self) -> Guarded:
        return Guarded(self.pooled)

    def _pooled_tests(self, contrasts: Array, plain: Estimates) -> list[Rival]:
        """The guard's tests of the same contrasts in least squares, narrowed in the ratio of the two sandwiches."""
        same = Contrasts(plain.effect, np.linalg.solve(self.to_pooled.T, contrasts), np.ones(contrasts.T.shape, bool))
        pooled = self._pooled_covariance.estimates(same)
        narrowing = np.fmin(ratio(plain.se, pooled.se), 1)
        return [replace(rival, se=rival.se * narrowing) for rival in pooled.rivals]

    def _contribution_skew_test(self, contrasts: Array, plain: Estimates) -> Rival:
        """s(1 + |κ| + 2κ²) on the side of κ's sign, with κ = Σu³/(Σu²)^1.5 from the rows' contributions u = ae."""
        shard = self.shards.only()
        contributions = WhitenedRows(np.vstack([shard.rows * shard.rows[:, -1:], 0 * shard.rows[:1]]), shard.panel)
        squares = abs(quadratic(shard.squared_scores(1.0), contrasts))
        kappa = ratio(contributions.weight_power(contrasts, 3), squares**1.5)
        widening = np.minimum(1 + abs(kappa) + 2 * kappa**2, WIDEST_ALONE)
        return Rival(plain.se * widening, plain.df, kappa < -ESTIMATE_SKEW, kappa > ESTIMATE_SKEW)
