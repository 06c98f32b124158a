"""Marginal effects, with statsmodels' options, and errors and df from the result's covariance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_margins import DiscreteMargins
from statsmodels.iolib.summary import summary_params, summary_top

from ..arrays import Array
from ..options import check_choice, check_share
from ..report.summary import Summary
from .analysis import Result

HEADINGS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


class Margins(DiscreteMargins):
    """statsmodels' marginal effects, as t tests. ``df`` has each effect's degrees of freedom."""

    def get_margeff(
        self, at: str = "overall", method: str = "dydx", atexog: Any = None, dummy: bool = False, count: bool = False
    ) -> None:
        results, fit = self.results, self.results._fit
        at = check_choice("at", at, ("overall", "mean", "median", "zero", "all"))
        method = check_choice("method", method, HEADINGS)
        if (dummy or count) and (method.endswith("ex") or at in ("median", "zero")):
            raise ValueError(f"dummy and count do not go with method={method!r} and at={at!r}.")
        self.margeff_options = {"method": method, "at": at}
        design, varying = fit.rows("get_margeff"), np.flatnonzero(~fit.regressors.is_constant)
        self._names = [fit.names[j] for j in varying]
        rows, offset, shares = _points(design, fit, at, atexog)
        curve = _Curve(fit.link, method.startswith("ey"))
        linear = rows @ results.params + offset

        slope, bend = curve.slope(linear), curve.bend(linear)
        effects, gradients = [], []
        for j in varying.tolist():
            column = design.regressors[j]
            is_dummy = (dummy or count) and bool(((column == 0) | (column == 1)).all())
            if (dummy and is_dummy) or (count and not is_dummy and column.min() >= 0 and (column % 1 == 0).all()):
                low, high = (0, 1) if is_dummy else (rows[:, j] - 1, rows[:, j] + 1)
                effect, gradient = _difference(curve, rows, linear, shares, j, results.params[j], low, high)
            else:
                size = rows[:, j] if method.endswith("ex") else 1
                effect, gradient = slope * size * results.params[j], (shares * bend * size) @ rows * results.params[j]
                gradient[j] += shares @ (slope * size)
            effects.append(effect if at == "all" else shares @ effect)
            gradients.append(gradient)
        self.margeff = np.array(effects).T
        if at != "all":
            self._estimates = results._inference.estimates(np.array(gradients)).centred_on(self.margeff)
            self._test = self._estimates.test()
            self.margeff_se, self.df = self._test.se, self._test.df
            self.margeff_cov = results._inference.covariance_of(np.array(gradients), self.margeff_se)

    def _tested(self) -> Any:
        if self.margeff_options["at"] == "all":
            raise ValueError("With at='all' there are only the effects themselves, in margeff.")
        return self._test

    @property
    def tvalues(self) -> Array:
        return self._tested().statistic

    @property
    def pvalues(self) -> Array:
        return self._tested().pvalue

    def conf_int(self, alpha: float = 0.05) -> Array:
        self._tested()
        return self._estimates.interval(check_share("alpha", alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        # statsmodels' own column names, so that code written for it still finds them.
        names = [
            HEADINGS[self.margeff_options["method"]],
            "Std. Err.",
            "z",
            "Pr(>|z|)",
            "Conf. Int. Low",
            "Cont. Int. Hi.",
        ]
        table = np.column_stack([self.margeff, self._tested().se, self.tvalues, self.pvalues, self.conf_int(alpha)])
        return pd.DataFrame(table, index=self._names, columns=names)

    def summary(self, alpha: float = 0.05) -> Summary:
        results, options = self.results, self.margeff_options
        left = [("Dep. Variable:", None), ("Method:", [options["method"]]), ("At:", [options["at"]])]
        top = summary_top(results, f"{type(results.model).__name__} Marginal Effects", left, [])
        numbers = (results, self.margeff, self._tested().se, self.tvalues, self.pvalues, self.conf_int(alpha))
        table = summary_params(numbers, xname=self._names, alpha=alpha, use_t=results.use_t)
        table[0][1].data = HEADINGS[options["method"]]
        return Summary([top, table], None, [results.cov_kwds["description"]])


class _Curve:
    """The mean, or its logarithm, as a function of the linear predictor, with two derivatives."""

    def __init__(self, link: Any, logarithm: bool) -> None:
        self.link, self.logarithm = link, logarithm

    def value(self, linear: Array) -> Array:
        return np.log(self.link.inverse(linear)) if self.logarithm else self.link.inverse(linear)

    def slope(self, linear: Array) -> Array:
        return self.link.inverse_deriv(linear) / (self.link.inverse(linear) if self.logarithm else 1)

    def bend(self, linear: Array) -> Array:
        second = self.link.inverse_deriv2(linear)
        return second / self.link.inverse(linear) - self.slope(linear) ** 2 if self.logarithm else second


def _points(design: Any, fit: Any, at: str, atexog: Any) -> tuple[Array, Any, Array]:
    """The rows at which effects are taken, their offsets, and each one's share of the average."""
    rows, offset, weights = design.regressors.T, design.offset, design.prior_weights
    if isinstance(atexog, Mapping):
        rows = rows.copy(order="K")
        for key, value in atexog.items():
            rows[:, fit.names.index(key) if isinstance(key, str) else key] = value
    elif atexog is not None:
        rows, offset, weights = np.atleast_2d(np.asarray(atexog, float)), np.mean(offset), None
        if rows.shape[1] != len(fit.names):
            raise ValueError(f"atexog must have the model's {len(fit.names)} columns.")
    shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    if at in ("overall", "all"):
        return rows, offset, shares
    point = (
        shares @ rows
        if at == "mean"
        else np.median(rows, axis=0)
        if at == "median"
        else rows[0] * fit.regressors.is_constant
    )
    return point[None], np.sum(shares * offset), np.ones(1)


def _difference(
    curve: _Curve, rows: Array, linear: Array, shares: Array, j: int, coefficient: float, low: Any, high: Any
) -> tuple[Array, Array]:
    """The change per unit as column j goes from ``low`` to ``high``, and the gradient of its average."""
    bottom, top = (linear + (value - rows[:, j]) * coefficient for value in (low, high))
    below, above = (shares * curve.slope(each) / (high - low) for each in (bottom, top))
    gradient = (above - below) @ rows
    gradient[j] = np.sum(above * high - below * low)
    return (curve.value(top) - curve.value(bottom)) / (high - low), gradient


def get_margeff(
    self: Result,
    at: str = "overall",
    method: str = "dydx",
    atexog: Any = None,
    dummy: bool = False,
    count: bool = False,
) -> Margins:
    """Marginal effects, with errors and degrees of freedom under ``cov_type``."""
    return Margins(self, (at, method, atexog, dummy, count))
