"""The guard of a regression that was whitened across turns.

Whitening turns a response into its changes, so it hides what the guard looks for. Rare rows get weights of both signs,
a long tail shows on both sides, and a coarse response loses its steps. So further tests join in.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array, quadratic, ratio
from ..shards import Shards
from .covariances import CR0, Guarded
from .estimates import Contrasts, Estimates, Rival
from .guard import GuardedRows, ResidualGuard, skew_rival
from .regression import Regression
from .whitened_rows import WhitenedRows

# The constants of the tests for a tail that the sample lacks. They come from simulation.
WIDEST_RARE, SPREAD_MARGIN = 4, 2
HUBER_STEPS = 5


def bulk_spread_slopes(rows: Array) -> Array:
    """Q′ℓ/√n, from rows of [Q, e], where ℓ is each row's log spread, to first order, with no regard to the tail.

    The residuals r are those of a robust fit, by Huber's (1981, section 7.8) steps on clipped residuals. Then
    ℓ = 2(√|r|/mean √|r| − 1), and its regression on Q is a variance function as in Harvey (1976).
    """
    design, residuals = rows[:, :-1], rows[:, -1].copy()
    for _ in range(HUBER_STEPS):
        limit = np.median(abs(residuals))
        residuals -= design @ (np.clip(residuals, -limit, limit) @ design)
    roots = np.sqrt(abs(residuals))
    log_spread = 2 * (roots / roots.mean() - 1)
    return log_spread @ design / np.sqrt(len(rows))


class MixedGuard(ResidualGuard):
    """``pooled`` is the regression before whitening, and ``to_pooled`` takes coefficients to its coordinates."""

    def __init__(self, shards: Shards[WhitenedRows], ssr: Array, pooled: Regression, to_pooled: Array) -> None:
        stepless = pooled.response._replace(step=np.zeros(()))
        super().__init__(shards, pooled.nobs, pooled.way_sizes, ssr, stepless)
        assert isinstance(pooled.guard, ResidualGuard)
        self.pooled, self.pooled_guard, self.to_pooled = pooled, pooled.guard, to_pooled

    def rivals(self, contrasts: Array, plain: Estimates) -> list[Rival]:
        rivals = super().rivals(contrasts, plain)
        pooled_contrasts = np.linalg.solve(self.to_pooled.T, contrasts)
        if self.pooled_guard.is_skewed or self.response.is_coarse:
            rivals += self._pooled_tests(pooled_contrasts, plain)
        if self.pooled_guard.is_skewed or self.is_skewed:
            rivals.append(self._contribution_skew_test(contrasts, plain))
        if self.pooled_guard.unseen_tail.any():
            unit_contrasts = ratio(pooled_contrasts, np.linalg.norm(pooled_contrasts, axis=0))
            rivals += [self._rare_tail_test(unit_contrasts, plain), self._wide_side_test(unit_contrasts, plain)]
        return rivals

    def guarded_rows(self, contrast: Array) -> list[GuardedRows]:
        """The whitened rows, and those of least squares with weights narrowed in the ratio of the two errors."""
        pooled_contrast = np.linalg.solve(self.to_pooled.T, contrast)
        scores = self.shards.only().by_conversation(lambda block: block.scores() @ contrast)
        pooled_se = np.sqrt(CR0(self.pooled).variance(pooled_contrast[:, None]).item())
        narrowing = min(np.linalg.norm(scores) / pooled_se, 1)
        return super().guarded_rows(contrast) + self.pooled_guard.guarded_rows(narrowing * pooled_contrast)

    @cached_property
    def _pooled_covariance(self) -> Guarded:
        return Guarded(self.pooled)

    def _pooled_tests(self, contrasts: Array, plain: Estimates) -> list[Rival]:
        """The guard's tests of the same contrasts in least squares, narrowed in the ratio of the two sandwiches."""
        same = Contrasts(plain.effect, contrasts, np.ones(contrasts.T.shape, bool))
        pooled = self._pooled_covariance.estimates(same)
        narrowing = np.fmin(ratio(plain.se, pooled.se), 1)
        return [replace(rival, se=rival.se * narrowing) for rival in pooled.rivals]

    def _contribution_skew_test(self, contrasts: Array, plain: Estimates) -> Rival:
        """The skew test with κ = Σu³/(Σu²)^1.5 from the rows' contributions u = ae."""
        shard = self.shards.only()
        contributions = WhitenedRows(np.vstack([shard.rows * shard.rows[:, -1:], 0 * shard.rows[:1]]), shard.panel)
        squares = abs(quadratic(shard.squared_scores(1.0), contrasts))
        kappa = ratio(contributions.weight_power(contrasts, 3), squares**1.5)
        return skew_rival(plain, kappa)

    def _rare_tail_test(self, unit_contrasts: Array, plain: Estimates) -> Rival:
        """The skew test with least squares' κ = skew(e) Σa³/(Σa²)^1.5, which a collapsed error cannot shrink."""
        kappa = self.pooled_guard.tail * self.pooled.shards.only().weight_power(unit_contrasts, 3)
        return skew_rival(plain, kappa, WIDEST_RARE)

    @cached_property
    def _spread_slopes(self) -> Array:
        return bulk_spread_slopes(self.pooled.shards.only().rows)

    def _wide_side_test(self, unit_contrasts: Array, plain: Estimates) -> Rival:
        """s(1 + 2 min(|L|, 1) min(|skew(e)| − 1, 3)/√df), towards the tail of the side that varies more.

        That side has the longer tail too, even in a sample that lacks it. For two equal arms, L is the log ratio of
        their spreads.
        """
        log_ratio = 2 * self._spread_slopes @ unit_contrasts
        margin = SPREAD_MARGIN * np.minimum(abs(log_ratio), 1) * self.pooled_guard.unseen_tail / np.sqrt(plain.df)
        direction = log_ratio * self.pooled_guard.tail
        return Rival(plain.se * (1 + margin), plain.df, direction < -1e-9, direction > 1e-9)
