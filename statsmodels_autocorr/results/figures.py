"""A result's figures: which of its numbers each one shows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..estimation.metrics import metric_series
from ..inference.autocorrelation import by_lag
from ..options import check_count, check_share
from ..report import plots
from .analysis import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_forest(
    self: Result, terms: Sequence[str] | Mapping[str, str] | None = None, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Figure":
    """Plot each coefficient with its naive, Chelton, bootstrap and robust intervals.

    Parameters
    ----------
    terms : list of str or dict, optional
        The coefficients to show, or a mapping from them to labels. By default all but the constant.
    alpha : float, default 0.05
        One less the intervals' level.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis, robust = self._inference.analysis, self._inference.robust
    fit = analysis.fit
    kinds = {"naive": analysis.naive, "Chelton": analysis.chelton, "bootstrap": analysis.bootstrapped}
    kinds[f"robust ({robust.covariance.name})"] = robust.coefficients
    limits = {label: estimates.interval(check_share("alpha", alpha)) for label, estimates in kinds.items()}
    if terms is None:
        terms = list(np.compress(fit.regressors.shown, fit.names))
    return plots.forest(pd.Series(analysis.params, fit.names), limits, terms, analysis.quantity, alpha, ax)


def plot_bootstrap(self: Result, term: str | None = None, alpha: float = 0.05, ax: "Axes | None" = None) -> "Figure":
    """Plot the bootstrap's draws of one coefficient, with the curve that the pooled test assumes.

    Parameters
    ----------
    term : str, optional
        The coefficient; by default the last.
    alpha : float, default 0.05
        One less the level of the marked interval.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis, names = self._inference.analysis, self._inference.fit.names
    j = names.index(plots.choose_term(term, names))
    naive = analysis.naive.se[j]
    return plots.bootstrap(
        pd.Series(analysis.bootstrapped.values[:, j], name=names[j]),
        analysis.params[j],
        naive,
        check_share("alpha", alpha),
        ax,
    )


def plot_autocorrelation(
    self: Result, term: str | None = None, max_lag: int = 20, ax: "Axes | None" = None
) -> "Figure":
    """Plot the metric's autocorrelation within conversations by lag, against the AR(1) curve that Chelton assumes.

    Parameters
    ----------
    term : str, optional
        The coefficient whose metric is shown; by default the last.
    max_lag : int, default 20
        Lags that fewer than a tenth of the conversations reach are left out too.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis, fit = self._inference.analysis, self._inference.fit
    metric = analysis.dependence.metrics[fit.names.index(plots.choose_term(term, fit.names))]
    series = metric_series(fit.designs.only("plot_autocorrelation"), metric)
    return plots.autocorrelation(*by_lag(*series, check_count("max_lag", max_lag)), str(metric), ax)
