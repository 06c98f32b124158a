"""Estimates with their uncertainty, and the tests and intervals that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Array, ratio


def two_sided(statistic: ArrayLike, df: ArrayLike) -> Array:
    """The two-sided p-value of a t statistic; infinite ``df`` gives the normal."""
    return 2 * special.stdtr(df, -np.abs(statistic))


def critical(alpha: float, df: ArrayLike) -> Array:
    """The t quantile that leaves alpha / 2 in each tail; infinite ``df`` gives the normal's."""
    df = np.asarray(df, dtype=float)
    normal = -special.ndtri(alpha / 2)
    if df.size > 2_000 and (finite := np.isfinite(df)).any():
        # The quantile is smooth in 1/df, and costs far more than a Chebyshev series that matches it to 1e-10.
        domain = [0.99 / df[finite].max(), 1.01 / df[finite].min()]
        series = np.polynomial.Chebyshev.interpolate(lambda x: np.log(critical(alpha, 1 / x)), 30, domain)
        return np.where(np.isinf(df), normal, np.exp(series.trim(1e-13)(np.clip(1 / df, *domain))))
    return np.where(np.isinf(df), normal, -special.stdtrit(df, alpha / 2))


def _differ(first: Array, second: Array) -> Array:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


class Test(NamedTuple):
    se: Array
    df: Array
    statistic: Array
    pvalue: Array


class JointTest(NamedTuple):
    fvalue: float
    df_num: int
    df_denom: float
    wald: float  # the quadratic form, before any small-sample scaling
    pvalue: float
    guarded: bool = False  # whether the guard raised the p-value above that of F

    @classmethod
    def of(cls, fvalue: float, df_num: int, df_denom: float, wald: float) -> "JointTest":
        """The F test. With infinite ``df_denom`` it is the χ² test of df_num × F."""
        if np.isinf(df_denom):
            pvalue = special.chdtrc(df_num, fvalue * df_num)
        else:
            pvalue = special.fdtrc(df_num, df_denom, fvalue)
        return cls(float(fvalue), df_num, float(df_denom), float(wald), float(pvalue))

    @classmethod
    def undefined(cls, df_num: int) -> "JointTest":
        return cls(np.nan, df_num, np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Contrasts:
    """Linear combinations of the coefficients."""

    effect: Array
    whitened: Array  # one column a contrast, in the orthonormal basis
    involved: Array  # one row a contrast: whether each coefficient is in it


@dataclass(frozen=True)
class Rival:
    """A second test that must also reject, for nulls below the estimate (``lower``) or above it (``upper``)."""

    se: Array
    df: Array
    lower: Array
    upper: Array

    @property
    def applies(self) -> Array:
        """Whether each estimate meets this test on either side."""
        return self.lower | self.upper

    def only_where(self, applies: Array) -> Self:
        return replace(self, lower=self.lower & applies, upper=self.upper & applies)


@dataclass(frozen=True)
class Estimates:
    """Estimates, their errors and df, and any rival tests. Rivals move p-values and intervals, and nothing else."""

    effect: Array
    se: Array
    df: Array
    rivals: tuple[Rival, ...] = ()

    def deciding_test(self, null: ArrayLike = 0.0) -> Test:
        """The least significant of the tests that apply, with its own error and df."""
        distance = self.effect - np.asarray(null)
        se, df = self.se, self.df
        pvalue = two_sided(ratio(distance, se), df)
        for rival in self.rivals:
            applies = np.where(distance > 0, rival.lower, rival.upper)
            rival_pvalue = two_sided(ratio(distance, rival.se), rival.df)
            # Where the sandwich has no error, a rival that has one stands alone.
            decides = applies & ((rival_pvalue > pvalue) | (np.isnan(pvalue) & ~np.isnan(rival_pvalue)))
            se = np.where(decides, rival.se, se)
            df = np.where(decides, rival.df, df)
            pvalue = np.where(decides, rival_pvalue, pvalue)
        return Test(se, df, ratio(distance, se), pvalue)

    def test(self, null: ArrayLike = 0.0) -> Test:
        """t = (estimate − null) / se, with the p-value of the deciding test."""
        statistic = ratio(self.effect - np.asarray(null), self.se)
        return Test(self.se, self.df, statistic, self.deciding_test(null).pvalue)

    def widths(self, critical_t: Callable[[Array], Array]) -> tuple[Array, Array]:
        """How far below and above the estimate some test fails to reject, given the critical |t| for any df."""
        below = above = self.se * critical_t(self.df)
        for rival in self.rivals:
            width = rival.se * critical_t(rival.df)
            below = np.where(rival.lower, np.fmax(below, width), below)
            above = np.where(rival.upper, np.fmax(above, width), above)
        return below, above

    def interval(self, alpha: float) -> Array:
        """The nulls that ``test`` does not reject."""
        below, above = self.widths(partial(critical, alpha))
        return np.stack([self.effect - below, self.effect + above], axis=-1)

    def unguarded(self) -> Self:
        return replace(self, rivals=())

    def guarded(self, alpha: float = 0.05, null: ArrayLike = 0.0) -> Array:
        """Whether a rival moved each p-value or interval."""
        plain = self.unguarded()
        moved_interval = _differ(self.interval(alpha), plain.interval(alpha)).any(axis=-1)
        return moved_interval | _differ(self.test(null).pvalue, plain.test(null).pvalue)

    def centred_on(self, effect: Array) -> Self:
        """The same uncertainty around other values: after an offset, or for the function behind a gradient."""
        return replace(self, effect=effect)

    def rescaled(self, effect: Array, se: Array) -> "Estimates":
        """The same tests for another quantity, with every error in proportion."""
        factor = np.nan_to_num(ratio(se, self.se), nan=0, posinf=0)
        rivals = tuple(replace(rival, se=np.where(factor > 0, rival.se * factor, np.nan)) for rival in self.rivals)
        return Estimates(effect, np.where(np.isnan(self.se), np.nan, se), self.df, rivals)
