"""What marginal effects are effects on: a model's mean, or means, as functions of the linear predictor η."""

from functools import singledispatch
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from statsmodels.genmod.families import links

from ..arrays import Array
from ..estimation.fit import Fit
from ..exceptions import UnavailableError


class Tangent(NamedTuple):
    """A function of η at some points, with its derivatives."""

    value: Array
    by_linear: Array
    by_own: Array  # a row for each of the model's parameters that are not in η, such as thresholds

    @classmethod
    def in_linear_alone(cls, value: Array, by_linear: Array) -> "Tangent":
        return cls(value, by_linear, np.empty((0, len(value))))


class Curve(Protocol):
    def level(self, linear: Array) -> Tangent:
        """m(η)."""

    def slope(self, linear: Array) -> Tangent:
        """m′(η)."""


class Mean:
    """The inverse of a link."""

    def __init__(self, link: links.Link) -> None:
        self.link = link

    def level(self, linear: Array) -> Tangent:
        return Tangent.in_linear_alone(self.link.inverse(linear), self.link.inverse_deriv(linear))

    def slope(self, linear: Array) -> Tangent:
        return Tangent.in_linear_alone(self.link.inverse_deriv(linear), self.link.inverse_deriv2(linear))


class Logarithm:
    """log m(η), whose slope is m′/m."""

    def __init__(self, curve: Curve) -> None:
        self.curve = curve

    def _positive_level(self, linear: Array) -> Tangent:
        mean = self.curve.level(linear)
        if (mean.value <= 0).any():
            raise ValueError("This method takes the logarithm of the fitted mean, which is not always above 0.")
        return mean

    def level(self, linear: Array) -> Tangent:
        mean = self._positive_level(linear)
        return Tangent(np.log(mean.value), mean.by_linear / mean.value, mean.by_own / mean.value)

    def slope(self, linear: Array) -> Tangent:
        mean, slope = self._positive_level(linear), self.curve.slope(linear)
        value = slope.value / mean.value
        by_linear = (slope.by_linear - value * mean.by_linear) / mean.value
        return Tangent(value, by_linear, (slope.by_own - value * mean.by_own) / mean.value)


class Outcomes(NamedTuple):
    """A model's curves, with a row of labels for each. A single mean needs no label."""

    curves: list[Curve]
    labels: pd.DataFrame


@singledispatch
def outcomes(fit: Fit, logarithm: bool) -> Outcomes:
    """A fit's mean, or its logarithm. A kind of fit with several, such as an ordinal one, registers its own."""
    is_straight = type(fit.link) is (links.Log if logarithm else links.Identity)
    if fit.n_absorbed and not is_straight:
        raise UnavailableError(
            "With absorb=, these marginal effects need the absorbed effects, which have no honest error. A linear "
            "model has method='dydx' and 'dyex', and one with a log link has 'eydx' and 'eyex'."
        )
    mean = Mean(links.Identity() if is_straight else fit.link)
    return Outcomes([Logarithm(mean) if logarithm and not is_straight else mean], pd.DataFrame(index=[0]))
