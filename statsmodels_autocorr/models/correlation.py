"""Pearson's and Spearman's correlation: plain, partial or within conversations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper, Model

from ..arrays import Array
from ..data import partitions
from ..data.build import as_columns
from ..data.design import Design, Roles
from ..data.panel import Grouping
from ..estimation.least_squares import least_squares
from ..exceptions import OptionError, UnavailableError
from ..inference import correlation
from ..options import check_choice, check_flag, listing
from ..report.summary import basic_summary
from ..results.analysis import Analysis, CorrelationAnalysis
from ..results.base import ClusteredResults, wrapped_by
from ..shards import Shards
from .base import ClusteredModel


@wrapped_by(LikelihoodResultsWrapper)
class CorrelationResults(ClusteredResults, LikelihoodModelResults):
    """The results of ``corr``. ``params`` holds r, and ``tvalues`` and ``pvalues`` are those of the slope."""

    def __init__(self, model: Any, analysis: Analysis) -> None:
        super().__init__(model, analysis.params)
        self._cache: dict[str, Any] = {}
        self.nobs, self.df_resid, self.df_model = model.nobs, model.df_resid, 1.0

    @property
    def r(self) -> float:
        """The correlation."""
        return float(self.params[0])

    @property
    def llf(self) -> float:
        raise UnavailableError("A correlation has no likelihood.")

    def predict(self, *args: Any, **options: Any) -> Any:
        """Not available: a correlation predicts nothing."""
        raise UnavailableError("A correlation predicts nothing. Fit ols with the same formula.")

    def _params_without(self, groups: Grouping) -> Array:
        return correlation.without_each(self._analysis.regression)[groups.by_id, None]

    def _standard_summary(self, **options: Any) -> Any:
        figures = {"No. Conversations": self.n_groups, "r": self.r, "r-squared": self.r**2}
        options["title"] = options["title"] or "Correlation Results"
        summary = basic_summary(self, self.model.method.title(), figures, **options)
        summary.tables[1][0][1].data = "r"
        return summary

    def _kind_and_fit(self) -> tuple[str, dict[str, float]]:
        return f"{self.model.method.title()} r", {}

    def _model_notes(self) -> Iterator[str]:
        yield from self.model._notes
        if self.cov_type not in ("nonrobust", "chelton", "bootstrap"):
            yield (
                "t and p are those of the slope in ols. The error and interval of r come from the jackknife on "
                "Fisher's z."
            )


def as_regression(design: Design, name: str, method: str, within: bool) -> Design:
    """The constant, any covariates and the one regressor, ranked or to be demeaned as asked."""
    if not len(design.index):
        return design
    covariates = design.extras.get("covar", np.empty((0, len(design.index))))
    values = np.vstack([covariates, design.values[-2:]])
    if method == "spearman":
        values = stats.rankdata(values, axis=1)
    names = [*(f"covar {j}" for j in range(len(covariates))), name]
    if within:
        return replace(design, values=values, names=names, absorb=design.panel.groups)
    return replace(design, values=np.vstack([np.ones(len(design.index)), values]), names=["Intercept", *names])


class Correlation(ClusteredModel, Model):
    """The correlation of two arrays, clustered by conversation.

    Parameters
    ----------
    endog : array_like
        The metric.
    exog : array_like
        The label: one column, with no constant.
    groups, time, series, metric, subset
        As in :class:`OLS`.
    method, within, covar
        As in :func:`statsmodels_autocorr.formula.api.corr`.
    """

    own_options = ("method", "within", "covar")
    takes_dask = True
    analysis_class, results_class = CorrelationAnalysis, CorrelationResults

    def __init__(self, endog: Any, exog: Any, *, groups: Any, **options: Any) -> None:
        if (width := as_columns(exog, "x1").shape[1]) != 1:
            raise ValueError(f"exog must be one column with no constant, not {width}. Pass further ones as covar=.")
        super().__init__(endog, exog, groups=groups, **options)

    @classmethod
    def _read_options(cls, options: dict[str, Any]) -> tuple[Roles, dict[str, Any]]:
        roles, own = super()._read_options(options)
        method, within = (
            check_choice("method", own.get("method", "pearson"), correlation.METHODS),
            check_flag("within", own.get("within", False)),
        )
        return roles, {"method": method, "within": within}

    def _estimate(self, designs: Shards, coding: Any, design: Any, **own: Any) -> None:
        self.method, within, self._notes = own["method"], own["within"], []
        if design is None:
            partitions.check_correlation(self.method, within)
        if within and len(design.panel.ways) > 1:
            raise OptionError("within=True needs one column in groups. For two, use ols with absorb=.")
        name = self._term(coding) if coding else design.names[0]
        designs = designs.map(as_regression, name, self.method, within)
        fit = least_squares(designs, coding, design and designs.only(), slice(-1, None))
        if name in fit.aliased:
            raise ValueError(
                f"{name!r} is constant{' within conversations' * within}, or explained by covar, so it has no "
                "correlation."
            )
        if fit.basis.ssr + fit.basis.effects[-1] ** 2 <= 1e-14 * fit.basis.centered_tss:
            raise ValueError(f"{fit.response_name!r} is explained by covar, so it has no partial correlation.")
        if within:
            self._notes.append(
                "Each conversation's mean is removed from both variables (repeated-measures correlation)."
            )
        if design and "covar" in design.extras:
            self._notes.append("This is a partial correlation, given covar.")
        self._become(fit)

    def _term(self, coding: Any) -> str:
        terms = {term: names for term, names in coding.terms.items() if term != "Intercept"}
        if "Intercept" not in coding.terms or len(terms) != 1 or len(names := next(iter(terms.values()))) > 1:
            raise ValueError(
                f"corr takes one number or two-level factor on the right, as in 'metric ~ label', not "
                f"{listing(coding.names)}. Pass further columns as covar=, or use ols."
            )
        term = next(iter(terms))
        if not names:
            raise ValueError(f"{term!r} is constant, so it has no correlation.")
        if factor := coding.factor(term):
            self._notes.append(f"A positive r means higher values where {term} is {factor[0][factor[1].argmax()]}.")
        return term
