"""A result's figures: which of its numbers each one shows."""

from typing import Any

import numpy as np
import pandas as pd

from ..estimation.sample import metric_series
from ..inference.autocorrelation import by_lag
from ..options import check_count, check_share
from ..report import plots
from .analysis import Analysis

INTERVAL_KINDS = {"naive": "nonrobust", "Chelton": "chelton", "bootstrap": "bootstrap"}


class Figures:
    _analysis: Analysis
    _robust_choice: Any
    boot_params: Any

    def plot_forest(self, terms: Any = None, alpha: float = 0.05, ax: Any = None) -> Any:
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
        fit = self._analysis.fit
        kinds = {label: (kind, None) for label, kind in INTERVAL_KINDS.items()}
        choices = kinds | {f"robust ({self._robust_choice[0]})": self._robust_choice}
        limits = {
            label: self._analysis.coefficients(*choice).interval(check_share("alpha", alpha))
            for label, choice in choices.items()
        }
        if terms is None:
            terms = list(np.compress(fit.shown, fit.names))
        return plots.forest(
            pd.Series(self._analysis.params, fit.names), limits, terms, self._analysis.quantity, alpha, ax
        )

    def plot_bootstrap(self, term: str | None = None, alpha: float = 0.05, ax: Any = None) -> Any:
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
        names = self._analysis.fit.names
        j = names.index(plots.choose_term(term, names))
        naive = self._analysis.coefficients("nonrobust").se[j]
        return plots.bootstrap(
            self.boot_params[names[j]], self._analysis.params[j], naive, check_share("alpha", alpha), ax
        )

    def plot_autocorrelation(self, term: str | None = None, max_lag: int = 20, ax: Any = None) -> Any:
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
        fit = self._analysis.fit
        metric = self._analysis.dependence.metrics[fit.names.index(plots.choose_term(term, fit.names))]
        series = metric_series(fit.rows("plot_autocorrelation"), metric)
        return plots.autocorrelation(*by_lag(*series, check_count("max_lag", max_lag)), metric, ax)
