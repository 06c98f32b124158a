"""Estimates with their uncertainty, and the tests and intervals that follow from them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..arrays import Array, ratio


def two_sided(statistic: Any, df: Any) -> Array:
    """The two-sided p-value of a t statistic; infinite ``df`` gives the normal."""
    return 2 * special.stdtr(df, -np.abs(statistic))


def critical(alpha: float, df: Any) -> Array:
    df = np.asarray(df, dtype=float)
    if df.size > 2_000 and (finite := np.isfinite(df)).any():
        # The quantile is smooth in 1/df, and costs far more than a Chebyshev series that matches it to 1e-10.
        low, high = 1 / df[finite].max(), 1 / df[finite].min()
        domain = [low * 0.99, high * 1.01]
        series = np.polynomial.Chebyshev.interpolate(lambda x: np.log(critical(alpha, 1 / x)), 30, domain)
        return np.where(np.isinf(df), -special.ndtri(alpha / 2), np.exp(series.trim(1e-13)(np.clip(1 / df, *domain))))
    return np.where(np.isinf(df), -special.ndtri(alpha / 2), -special.stdtrit(df, alpha / 2))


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
    own_pvalue: float | None = None  # where it does not come from the F distribution

    @property
    def pvalue(self) -> float:
        if self.own_pvalue is not None:
            return self.own_pvalue
        if np.isinf(self.df_denom):
            return float(special.chdtrc(self.df_num, self.fvalue * self.df_num))
        return float(special.fdtrc(self.df_num, self.df_denom, self.fvalue))


@dataclass(frozen=True)
class Contrasts:
    """Linear combinations of the coefficients."""

    effect: Array
    whitened: Array  # one column a contrast, in the orthonormal basis
    involved: Array | None = None  # one row a contrast: the coefficients in it


@dataclass(frozen=True)
class Rival:
    """A second test that must also reject, for nulls below the estimate (``lower``) or above it (``upper``)."""

    se: Array
    df: Any
    lower: Any
    upper: Any


@dataclass(frozen=True)
class Estimates:
    effect: Array
    se: Array
    df: Array
    rivals: tuple[Rival, ...] = ()

    def test(self, null: Any = 0.0) -> Test:
        """The least significant of the tests that apply, with its own error and df."""
        distance = self.effect - null
        se, df = self.se, self.df
        pvalue = two_sided(ratio(distance, se), df)
        for rival in self.rivals:
            other = two_sided(ratio(distance, rival.se), rival.df)
            binds = np.where(distance > 0, rival.lower, rival.upper) & (rival.se > se) & (other >= pvalue)
            se, df, pvalue = (
                np.where(binds, rival.se, se),
                np.where(binds, rival.df, df),
                np.where(binds, other, pvalue),
            )
        return Test(se, df, ratio(distance, se), pvalue)

    def error(self) -> tuple[Array, Array]:
        """The error and df to quote where there is no null: those behind the wider half of a 95% interval."""
        se, df = self.se, self.df
        for rival in self.rivals:
            binds = (rival.lower | rival.upper) & (rival.se * critical(0.05, rival.df) > se * critical(0.05, df))
            se, df = np.where(binds, rival.se, se), np.where(binds, rival.df, df)
        return se, df

    def interval(self, alpha: float) -> Array:
        """The nulls that ``test`` does not reject."""
        below = above = self.se * critical(alpha, self.df)
        for rival in self.rivals:
            width = rival.se * critical(alpha, rival.df)
            below = np.where(rival.lower, np.maximum(below, width), below)
            above = np.where(rival.upper, np.maximum(above, width), above)
        return np.stack([self.effect - below, self.effect + above], axis=-1)

    def rescaled(self, effect: Array, se: Array) -> "Estimates":
        """The same tests for another quantity, with every error in proportion."""
        factor = np.nan_to_num(ratio(se, self.se), nan=0, posinf=0)
        rivals = tuple(replace(rival, se=rival.se * factor) for rival in self.rivals)
        return Estimates(effect, np.where(np.isnan(self.se), np.nan, se), self.df, rivals)
