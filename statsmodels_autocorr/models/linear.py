"""Ordinary and weighted least squares."""

from typing import Any

import numpy as np
from statsmodels.regression import linear_model

from ..data.design import Design
from ..estimation.least_squares import check_columns, least_squares
from ..exceptions import AutocorrWarning, OptionError, warn
from ..results.linear import LinearResults
from ..shards import Shards
from .base import ClusteredModel


def _without_intercept(design: Design) -> Design:
    """Absorbed effects take the place of a formula's intercept, or of a column of ones."""
    ones = [
        name in ("Intercept", "const") and (row == 1).all()
        for name, row in zip(design.names, design.regressors, strict=True)
    ]
    return design.select(np.flatnonzero(np.logical_not(ones)).tolist())


class LeastSquares(ClusteredModel):
    results_class = LinearResults

    def _estimate(self, designs: Shards, coding: Any, design: Design | None, **own: Any) -> None:
        if design and design.absorb:
            design = _without_intercept(design)
            designs = Shards(design)
        fit = least_squares(designs, coding, design)
        check_columns(fit)
        if fit.basis.ssr <= 1e-24 * fit.basis.centered_tss:
            warn(
                f"The terms give {fit.response_name!r} exactly, so its errors and p-values are rounding.",
                AutocorrWarning,
            )
        self._become(fit)


class OLS(LeastSquares, linear_model.OLS):
    """Least squares on arrays, clustered by conversation. As in statsmodels, no constant is added.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The regressors, one column each.
    groups, time, series, metric, subset, absorb
        As in :func:`statsmodels_autocorr.formula.api.ols`, as values or as names of index levels or columns of
        ``exog``.
    """

    own_options = ("absorb",)
    takes_dask = True


class WLS(LeastSquares, linear_model.WLS):
    """Weighted least squares on arrays, clustered by conversation.

    Parameters
    ----------
    endog, exog
        As in :class:`OLS`.
    weights : array_like or "equal_groups"
        As in :func:`statsmodels_autocorr.formula.api.wls`.
    groups, time, series, metric, subset, absorb
        As in :class:`OLS`.
    """

    own_options = ("weights", "absorb")

    def __init__(self, endog: Any, exog: Any, weights: Any = None, *, groups: Any, **options: Any) -> None:
        super().__init__(endog, exog, groups=groups, weights=weights, **options)

    def _statsmodels_options(self, design: Design) -> dict[str, Any]:
        if design.weights is None:
            raise OptionError("wls needs weights=: a column, values, or 'equal_groups'.")
        return {"weights": design.weights}
