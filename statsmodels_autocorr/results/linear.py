"""The results of least squares."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.regression import linear_model

from ..arrays import Array
from ..exceptions import UnavailableError
from ..report.summary import basic_summary
from .analysis import Analysis
from .base import ClusteredResults, refused, wrapped_by
from .prediction import Prediction, as_table

USE_F_TEST = "Use f_test or wald_test_terms on the larger model."
USE_COV_TYPE = "Use bse, under the cov_type that you want."


@wrapped_by(linear_model.RegressionResultsWrapper)
class LinearResults(ClusteredResults, linear_model.OLSResults):
    """The results of ``ols`` and ``wls``."""

    def __init__(self, model: Any, analysis: Analysis) -> None:
        fit = analysis.fit
        super().__init__(model, fit.params.copy(), fit.to_params @ fit.to_params.T)
        self.scale = fit.regression.scale

    @cached_property
    def eigenvals(self) -> Array:
        return np.linalg.svd(self._analysis.fit.basis.triangle, compute_uv=False) ** 2

    @property
    def nobs(self) -> int:
        return self._analysis.regression.nobs

    @property
    def ssr(self) -> float:
        return self._analysis.fit.basis.ssr

    @cached_property
    def centered_tss(self) -> float:
        fit = self._analysis.fit
        return super().centered_tss if fit.sample.n_absorbed else fit.basis.centered_tss

    @cached_property
    def uncentered_tss(self) -> float:
        fit = self._analysis.fit
        return super().uncentered_tss if fit.sample.n_absorbed else fit.basis.uncentered_tss

    @property
    def rsquared_within(self) -> float:
        """The share explained of the variance that is left within the absorbed factor."""
        if not self._analysis.fit.sample.n_absorbed:
            raise UnavailableError("rsquared_within needs absorb=.")
        return 1 - self.ssr / self._analysis.fit.basis.uncentered_tss

    @cached_property
    def llf(self) -> float:
        design = self._analysis.fit.design
        weighting = np.log(design.weights).sum() if design and design.weights is not None else 0
        with np.errstate(divide="ignore"):
            return (weighting - self.nobs * (np.log(2 * np.pi * self.ssr / self.nobs) + 1)) / 2

    @property
    def wresid(self) -> Array:
        return self._analysis.regression.shards.only("resid").rows[:, -1].copy()

    @property
    def resid(self) -> Array:
        return self.wresid / np.sqrt(self.model.weights)

    @property
    def fittedvalues(self) -> Array:
        return self._analysis.fit.rows("fittedvalues").response - self.resid

    @property
    def fvalue(self) -> float:
        """The F statistic of all terms but the constant, under ``cov_type``."""
        return self._overall.fvalue

    @property
    def f_pvalue(self) -> float:
        """The p-value of ``fvalue``."""
        return self._overall.pvalue

    def predict(self, exog: Any = None, transform: bool = True) -> Any:
        """Predicted values, with any absorbed effects added.

        Parameters
        ----------
        exog : DataFrame, dict or array_like, optional
            New data. By default the rows of the fit.
        transform : bool, default True
            Pass ``exog`` through the formula.
        """
        fit = self._analysis.fit
        if exog is None:
            return self.fittedvalues
        predicted = super().predict(exog, transform)
        if not fit.sample.n_absorbed:
            return predicted
        design = fit.rows("predict")
        factor: Any = design.absorb
        if not (fit.coding and transform):
            raise UnavailableError("With absorb=, predict on new data needs a formula and a frame.")
        levels = as_table(exog, fit).column(factor.ids.name, "absorb")
        if (unseen := ((places := factor.ids.get_indexer(levels)) < 0) & levels.notna()).any():
            raise ValueError(
                f"{factor.ids.name!r} has the value {levels[unseen].iloc[0]}, whose effect was not estimated."
            )
        effects = (self.fittedvalues - self.params @ design.regressors)[factor.first_rows]
        return predicted + np.append(effects, np.nan)[places]

    def get_prediction(
        self, exog: Any = None, transform: bool = True, weights: Any = None, row_labels: Any = None
    ) -> Prediction:
        """Predicted means, with errors and intervals under ``cov_type``.

        Parameters
        ----------
        exog, transform
            As in ``predict``.
        weights : array_like, optional
            The new rows' weights, for the intervals of new observations.
        row_labels : array_like, optional

        Returns
        -------
        Prediction
        """
        fit = self._analysis.fit
        if fit.sample.n_absorbed:
            raise UnavailableError("An absorbed effect rests on one conversation, so predictions have no honest error.")
        rows, labels = self._transform_predict_exog(exog, transform)
        if exog is None:
            rows, labels = self.model.exog, self.model.data.row_labels
            weights = self.model.weights if weights is None else weights
        var_resid = self.scale / np.asarray(1 if weights is None else weights)
        return Prediction(self._estimates(rows), labels if row_labels is None else row_labels, var_resid=var_resid)

    def get_influence(self) -> Any:
        """statsmodels' influence of single turns. For whole conversations, use ``group_influence``."""
        design = self._analysis.fit.rows("get_influence")
        if design.absorb or design.weights is not None:
            raise UnavailableError("get_influence knows no weights or absorbed effects. Use group_influence().")
        return linear_model.OLS(self.model.data.orig_endog, self.model.data.orig_exog).fit().get_influence()

    def _standard_summary(self, **options: Any) -> Any:
        if self._analysis.fit.design:
            return super()._standard_summary(**options)
        figures = {"R-squared": self.rsquared, "Adj. R-squared": self.rsquared_adj, "F-statistic": self.fvalue}
        figures |= {"Prob (F-statistic)": self.f_pvalue, "Log-Likelihood": self.llf, "AIC": self.aic, "BIC": self.bic}
        return basic_summary(self, "Least Squares", figures, **options)

    def _kind_and_fit(self) -> tuple[str, dict[str, float]]:
        within = {"Within R²": self.rsquared_within} if self._analysis.fit.sample.n_absorbed else {}
        return type(self.model).__name__, {"R²": self.rsquared} | within

    def _model_notes(self) -> Iterator[str]:
        fit = self._analysis.fit
        if fit.sample.n_absorbed:
            yield (
                f"{fit.sample.n_absorbed:,} fixed effects are absorbed. The within R-squared is "
                f"{self.rsquared_within:.3f}, and the F-statistic leaves the effects out."
            )
        yield "The likelihood, AIC, BIC and any residual tests above treat turns as independent."

    compare_f_test = refused("compare_f_test", USE_F_TEST)
    compare_lr_test = refused("compare_lr_test", USE_F_TEST)
    compare_lm_test = refused("compare_lm_test", USE_F_TEST)
    el_test = refused("el_test", "Use t_test or wild_test.")
    conf_int_el = refused("conf_int_el", "Use conf_int or wild_test.")
    outlier_test = refused("outlier_test", "Use group_influence.")
    HC0_se = HC1_se = HC2_se = HC3_se = cov_HC0 = cov_HC1 = cov_HC2 = cov_HC3 = refused("An HC error", USE_COV_TYPE)
