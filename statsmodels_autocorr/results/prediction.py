"""Predictions on new data, and their intervals under the result's covariance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.genmod.families import links

from ..arrays import Array
from ..data.build import as_columns
from ..data.source import Source, numbers
from ..estimation.least_squares import Fit
from ..inference.estimates import Estimates, critical
from ..options import check_choice, check_share


def as_table(exog: Any, fit: Fit) -> Source:
    """New data for a formula: a frame, a mapping, or a Series that is one row or one named column."""
    if isinstance(exog, pd.Series):
        exog = exog.to_frame() if exog.name in fit.coding.formula.columns else exog.to_frame().T.infer_objects()
    elif isinstance(exog, Mapping) and all(np.ndim(value) == 0 for value in exog.values()):
        exog = pd.DataFrame([exog])
    return Source(exog)


def design_rows(fit: Fit, exog: Any, transform: bool) -> tuple[Array, Any]:
    """Rows over the kept columns, and their labels."""
    if transform and fit.coding:
        table = as_table(exog, fit)
        rows = fit.coding.for_new_data(table)
        wanted = [fit.coding.names.index(name) for name in fit.all_names]
        return fit.restrict(rows if len(wanted) == rows.shape[1] else rows[:, wanted]), table.index
    if np.ndim(exog) < 2 and len(fit.all_names) > 1:
        exog = exog.to_frame().T if isinstance(exog, pd.Series) else np.atleast_2d(exog)
    frame = as_columns(exog, "x1").rename(columns=str)
    if isinstance(exog, pd.DataFrame) and set(fit.all_names) <= set(frame.columns):
        frame = frame[fit.all_names]
    if frame.shape[1] not in (len(fit.all_names), len(fit.names)):
        raise ValueError(f"exog must have the model's {len(fit.all_names)} columns, not {frame.shape[1]}.")
    rows = np.column_stack([numbers(column, "The column") for _, column in frame.items()])
    labels = frame.index if isinstance(exog, pd.DataFrame | pd.Series) else None
    return fit.restrict(rows) if rows.shape[1] == len(fit.all_names) else rows, labels


class Prediction:
    """Predicted means with their errors and intervals, under the names that statsmodels uses.

    Attributes
    ----------
    predicted_mean, se_mean, df : ndarray
        Each prediction has its own degrees of freedom. ``predicted`` and ``se`` are the same as the first two.
    """

    def __init__(
        self, linear: Estimates, row_labels: Any, link: Any = None, var_resid: Any = None, discrete: bool = False
    ) -> None:
        self._linear, self._link, self._discrete = linear, link or links.Identity(), discrete
        self.row_labels, self.var_resid = row_labels, var_resid
        se, self.df = linear.error()
        self.predicted = self.predicted_mean = self._link.inverse(linear.effect)
        self.se = self.se_mean = abs(self._link.inverse_deriv(linear.effect)) * se
        self.var_pred = self.var_pred_mean = self.se**2
        self.dist, self.dist_args = stats.t, (self.df,)

    @property
    def se_obs(self) -> Array:
        """The error of a new turn's value, for least squares."""
        if self.var_resid is None:
            raise AttributeError("Only least squares has intervals for new observations.")
        return np.sqrt(self.var_pred + self.var_resid)

    @property
    def tvalues(self) -> Array:
        return self.predicted / self.se

    def conf_int(self, obs: bool = False, alpha: float = 0.05, method: str = "endpoint") -> Array:
        """Intervals, one row a prediction.

        Parameters
        ----------
        obs : bool, default False
            For a new turn's value, not its mean.
        alpha : float, default 0.05
            One less the intervals' level.
        method : {"endpoint", "delta"}
            Transform the linear predictor's limits, or use the mean's own error.
        """
        check_share("alpha", alpha)
        if obs or check_choice("method", method, ("endpoint", "delta")) == "delta":
            width = critical(alpha, self.df) * (self.se_obs if obs else self.se)
            return np.column_stack([self.predicted - width, self.predicted + width])
        return np.sort(self._link.inverse(self._linear.interval(alpha)), axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, errors and intervals, with statsmodels' column names.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the intervals' level.
        """
        columns = [self.predicted, self.se, *self.conf_int(alpha=alpha).T]
        names = (
            ["predicted", "se", "ci_lower", "ci_upper"]
            if self._discrete
            else ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        )
        if self.var_resid is not None:
            columns, names = [*columns, *self.conf_int(True, alpha).T], [*names, "obs_ci_lower", "obs_ci_upper"]
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index=self.row_labels)


def centred_on(estimates: Estimates, effect: Array) -> Estimates:
    """The same uncertainty around other values: after an offset, or for the function that a gradient stands for."""
    if hasattr(estimates, "values"):
        return replace(estimates, effect=effect, values=estimates.values + (effect - estimates.effect))  # type: ignore[call-arg]
    return replace(estimates, effect=effect)
