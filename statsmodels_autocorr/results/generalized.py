"""The results of logit, probit and generalized linear models."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.discrete import discrete_model
from statsmodels.genmod import families, generalized_linear_model

from ..arrays import Array
from ..data.source import numbers
from ..estimation.newton import is_logit
from ..exceptions import OptionError
from ..options import check_choice
from .analysis import Analysis
from .base import ClusteredResults, refused, wrapped_by
from .margins import Margins
from .prediction import Prediction, as_table, centred_on


class GeneralizedResults(ClusteredResults):
    """What the results of ``logit``, ``probit`` and ``glm`` share."""

    def _linear(self, exog: Any, transform: bool, offset: Any, exposure: Any) -> tuple[Array, Array, Any]:
        """Design rows, their linear predictor and their labels."""
        fit = self._analysis.fit
        rows, labels = self._transform_predict_exog(exog, transform)
        given = {"offset": offset, "exposure": exposure}
        if exog is None:
            design = fit.rows("A prediction without new data")
            rows, labels = self.model.exog, design.index
            given = {role: design.extras.get(role) if value is None else value for role, value in given.items()}
        elif transform and fit.coding:
            for role, name in self.model._named.items():
                if given[role] is None:
                    given[role] = numbers(as_table(exog, fit).column(name, role), role)
        offset, exposure = (
            np.asarray(default if given[role] is None else given[role])
            for role, default in (("offset", 0), ("exposure", 1))
        )
        return rows, rows @ self.params + offset + np.log(exposure), labels

    def predict(
        self, exog: Any = None, transform: bool = True, *, offset: Any = None, exposure: Any = None, which: str = "mean"
    ) -> Any:
        """Predicted values.

        Parameters
        ----------
        exog : DataFrame, dict or array_like, optional
            New data. By default the rows of the fit.
        transform : bool, default True
            Pass ``exog`` through the formula.
        offset, exposure : array_like, optional
            If the model named a column for one, it is read from the new data by default.
        which : {"mean", "linear", "var"}
            The mean, the linear predictor, or the family's variance at the mean.
        """
        which = check_choice("which", which, ("mean", "linear", "var", "var_unscaled"))
        family = self._analysis.fit.family
        _, values, labels = self._linear(exog, transform, offset, exposure)
        if which != "linear":
            values = family.link.inverse(values) if which == "mean" else family.variance(family.link.inverse(values))
        return values if exog is None or labels is None else pd.Series(values, index=labels)

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        which: str | None = None,
        offset: Any = None,
        exposure: Any = None,
        average: bool = False,
        agg_weights: Any = None,
        row_labels: Any = None,
    ) -> Prediction:
        """Predictions, with errors and intervals under ``cov_type``.

        Parameters
        ----------
        exog, transform, offset, exposure
            As in ``predict``.
        which : {"mean", "linear"}, optional
            By default the mean.
        average : bool, default False
            Give the average of the predictions, not each one.
        agg_weights : array_like, optional
            Factors for the rows in that average, as in statsmodels.
        row_labels : array_like, optional

        Returns
        -------
        Prediction
        """
        linear_scale = check_choice("which", which or "mean", ("mean", "linear")) == "linear"
        link = families.links.Identity() if linear_scale else self._analysis.fit.family.link
        discrete = which is not None or isinstance(self, BinaryResults)
        rows, linear, labels = self._linear(exog, transform, offset, exposure)
        if not average:
            if agg_weights is not None:
                raise OptionError("agg_weights needs average=True.")
            labels = labels if row_labels is None else row_labels
            return Prediction(centred_on(self._estimates(rows), linear), labels, link, discrete=discrete)
        shares = np.broadcast_to(1 if agg_weights is None else agg_weights, linear.shape) / len(linear)
        gradient, mean = shares * link.inverse_deriv(linear) @ rows, shares @ link.inverse(linear)
        return Prediction(centred_on(self._estimates(gradient[None]), np.array([mean])), row_labels, discrete=discrete)

    def get_margeff(
        self, at: str = "overall", method: str = "dydx", atexog: Any = None, dummy: bool = False, count: bool = False
    ) -> Margins:
        """Marginal effects, with errors and degrees of freedom under ``cov_type``.

        Parameters
        ----------
        at, method, atexog, dummy, count
            As in statsmodels. Averages use the model's weights and offsets.

        Returns
        -------
        statsmodels.discrete.discrete_margins.DiscreteMargins
        """
        return Margins(self, (at, method, atexog, dummy, count))

    def _model_notes(self) -> Iterator[str]:
        fit = self._analysis.fit
        yield self.cov_kwds["description"]
        if self.cov_type in ("guarded", "CR2") and (self._coefficients.df == fit.regression.df_cap).any():
            yield f"The rarer outcome lies in effectively {fit.carriers:.1f} conversations, which caps the df."
        yield "The likelihood and the figures made from it treat turns as independent."

    score_test = refused("score_test", "Fit the larger model and use wald_test.")


class BinaryResults(GeneralizedResults):
    def __init__(self, model: Any, analysis: Analysis) -> None:
        fit = analysis.fit
        self._analysis = analysis
        ordinary = fit.to_params @ analysis.covariance("nonrobust").matrix @ fit.to_params.T
        solution = LikelihoodModelResults(model, fit.params.copy(), ordinary)
        solution.mle_retvals = {"converged": True, "iterations": fit.n_iterations}
        super().__init__(model, solution)  # type: ignore[call-arg]
        # True separation has been dealt with, so statsmodels' guess at it would only mislead.
        self._separation_etext: list[str] = []

    @cached_property
    def llnull(self) -> float:
        design = self._analysis.fit.rows("llnull")
        if np.ndim(design.offset):
            plain = discrete_model.Logit if isinstance(self, LogitResults) else discrete_model.Probit
            return plain(design.response, np.ones(len(design.index)), offset=design.offset).fit(disp=0).llf
        share = design.response.mean()
        return -len(design.index) * float(special.entr(share) + special.entr(1 - share))

    @property
    def llr_pvalue(self) -> float:
        """The p-value of the Wald test of all terms under ``cov_type``. A likelihood ratio cannot be clustered."""
        return self._overall.pvalue

    def _kind_and_fit(self) -> tuple[str, dict[str, float]]:
        return type(self.model).__name__, {"Pseudo R²": self.prsquared}  # type: ignore[attr-defined]

    def _standard_summary(self, **options: Any) -> Any:
        summary = super()._standard_summary(**options)
        for row in summary.tables[0]:
            for cell in row:
                cell.data = str(cell.data).replace("LLR p-value: ", "Wald p-value:")
        return summary


@wrapped_by(discrete_model.BinaryResultsWrapper)
class LogitResults(BinaryResults, discrete_model.LogitResults):
    """The results of ``logit``."""


@wrapped_by(discrete_model.BinaryResultsWrapper)
class ProbitResults(BinaryResults, discrete_model.ProbitResults):
    """The results of ``probit``."""


@wrapped_by(generalized_linear_model.GLMResultsWrapper)
class GLMResults(GeneralizedResults, generalized_linear_model.GLMResults):
    """The results of ``glm``."""

    def __init__(self, model: Any, analysis: Analysis) -> None:
        fit = analysis.fit
        super().__init__(model, fit.params.copy(), fit.to_params @ fit.to_params.T, fit.regression.scale)
        self.method, self.converged, self.fit_history = "Newton", True, {"iteration": fit.n_iterations}
        model.scale = self.scale

    def _kind_and_fit(self) -> tuple[str, dict[str, float]]:
        kind = (
            "Logit"
            if is_logit(self.family)
            else f"{type(self.family).__name__} ({type(self.family.link).__name__.lower()})"
        )
        return kind, {"Deviance explained": 1 - self.deviance / self.null_deviance}
