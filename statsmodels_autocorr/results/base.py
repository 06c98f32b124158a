"""What every result has, whichever model made it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base import wrapper

from ..arrays import Array, ratio
from ..compat import labelled
from ..exceptions import LoneConversationWarning, UnavailableError, warn
from ..inference.estimates import Estimates, Test
from ..options import check_share, listing
from ..report.regression_table import TableFacts
from ..report.summary import Summary, dependence_table
from .analysis import Analysis
from .figures import Figures
from .further_tests import FurtherTests
from .notes import describe_covariance, notes
from .prediction import design_rows


def refused(name: str, alternative: str) -> Any:
    """A property that stands in for an inherited method or attribute with no clustered answer."""

    def refuse(_: Any) -> None:
        raise UnavailableError(f"{name} would treat turns as independent. {alternative}")

    return property(refuse, doc=f"Not available. {alternative}")


class ClusteredResults(FurtherTests, Figures):
    """The attributes and methods that all results share, beside those that they inherit from statsmodels."""

    model: Any
    params: Array
    wrapper_class: Any
    _final_summary: Summary | None = None

    def _adopt(self, analysis: Analysis, choice: tuple[str, int | None]) -> None:
        self._analysis, self._choice = analysis, choice
        self.cov_type = choice[0]
        self.use_t = not (choice[0] == "nonrobust" and analysis.fit.family)
        self.cov_kwds = {"description": describe_covariance(analysis, *choice)}
        if choice[0] not in ("nonrobust", "chelton"):
            self._warn_of_lone_terms()

    def _warn_of_lone_terms(self) -> None:
        fit = self._analysis.fit
        # Building the covariance first lets shards on disk answer both from one read.
        self._analysis.covariance(*self._choice)
        if not (lone := fit.regression.lone(fit.to_params.T)).any():
            return
        cause = f"{fit.response_name!r} varies in only one conversation" if fit.regression.response_is_lone else None
        if not cause and (constant := np.flatnonzero(lone & fit.is_constant)).size:
            # A reference level is the cause if the other levels' own means are sound.
            sound = ~fit.regression.lone((fit.to_params + fit.to_params[constant[0]]).T) & lone
            if term := next((term for term, columns in fit.terms.items() if sound[columns].any()), None):
                cause = f"the reference level of {term} occurs in only one conversation (choose another reference)"
        warn(
            f"No robust error or p-value for {listing(np.compress(lone, fit.names))}: "
            f"{cause or 'without some one conversation there is no estimate'}.",
            LoneConversationWarning,
        )

    @property
    def _coefficients(self) -> Estimates:
        return self._analysis.coefficients(*self._choice)

    @cached_property
    def _test(self) -> Test:
        return self._coefficients.test()

    @property
    def _robust_choice(self) -> tuple[str, int | None]:
        """The result's own covariance if that is robust, and otherwise the default."""
        if self.cov_type not in ("nonrobust", "chelton"):
            return self._choice
        return ("CR1" if self._analysis.absorbs_across_ways else "guarded"), None

    def _by_term(self, values: Array) -> pd.Series:
        return labelled(values, self._analysis.fit.names)

    @property
    def bse(self) -> Array:
        """The standard errors under ``cov_type``."""
        return self._test.se.copy()

    @property
    def tvalues(self) -> Array:
        """The t statistics under ``cov_type``."""
        return self._test.statistic.copy()

    @property
    def pvalues(self) -> Array:
        """The two-sided p-values under ``cov_type``."""
        return self._test.pvalue.copy()

    @property
    def df_inference(self) -> pd.Series:
        """The degrees of freedom of each term's test."""
        return self._by_term(self._test.df)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Confidence intervals under ``cov_type``.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the intervals' level.
        """
        return self._coefficients.interval(check_share("alpha", alpha))

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: Any = None, cov_p: Any = None, other: Any = None
    ) -> Array:
        """The coefficients' covariance, with ``bse`` squared on its diagonal. Options are as in statsmodels."""
        if scale is not None:
            raise UnavailableError("scale= applies to the ordinary covariance only. Use normalized_cov_params.")
        if cov_p is None and r_matrix is not None and other is None and column is None:
            matrix = np.atleast_2d(r_matrix)
            return self._covariance_of(matrix, self._estimates(matrix).test().se)
        if cov_p is None:
            cov_p = self._covariance_of(np.eye(len(self.params)), self._test.se)
        return super().cov_params(r_matrix, column, None, cov_p, other)  # type: ignore[misc]

    def _covariance_of(self, matrix: Array, se: Array) -> Array:
        if len(matrix) == 1:
            return se[:, None] ** 2
        between = self._analysis.covariance(*self._choice).between(self._analysis.contrasts(matrix).whitened)
        spread = np.sqrt(abs(np.diag(between)))
        correlations = np.nan_to_num(ratio(between, np.outer(spread, spread)))
        np.fill_diagonal(correlations, 1)
        return correlations * np.outer(se, se)

    @property
    def n_groups(self) -> int:
        """The number of conversations used. Under two-way clustering, the smaller count."""
        return int(self._analysis.regression.n_groups)

    @property
    def rho1(self) -> pd.Series:
        """The metric's mean lag-1 autocorrelation within conversations."""
        return self._by_term(self._analysis.dependence.rho1)

    @property
    def n_eff(self) -> pd.Series:
        """The effective number of turns behind Chelton's test."""
        return self._by_term(self._analysis.dependence.n_eff)

    @property
    def n_eff_cluster(self) -> pd.Series:
        """The number of independent turns that would give the robust error: n × (naive / robust)²."""
        analysis = self._analysis
        naive, robust = analysis.slopes("nonrobust").se, analysis.slopes(*self._robust_choice).test().se
        return self._by_term(analysis.regression.nobs * ratio(naive, robust) ** 2)

    def _pvalues(self, kind: str) -> pd.Series:
        return self._by_term(self._analysis.coefficients(kind).test().pvalue)

    @property
    def pvalues_naive(self) -> pd.Series:
        """The pooled p-values, which treat turns as independent."""
        return self._pvalues("nonrobust")

    @property
    def pvalues_chelton(self) -> pd.Series:
        """The p-values on the effective number of turns."""
        return self._pvalues("chelton")

    @property
    def pvalues_boot(self) -> pd.Series:
        """The conversation bootstrap's p-values."""
        return self._pvalues("bootstrap")

    @property
    def pvalues_final(self) -> pd.Series:
        """The larger of the Chelton and bootstrap p-values: the paper's rule."""
        return self._by_term(np.maximum(self.pvalues_chelton.to_numpy(), self.pvalues_boot.to_numpy()))

    @property
    def bse_boot(self) -> pd.Series:
        """The standard deviation of the bootstrap's draws."""
        return self._by_term(self._analysis.coefficients("bootstrap").se)

    @property
    def boot_params(self) -> pd.DataFrame:
        """The bootstrap's draws, NaN where a draw has no estimate. The bootstrap runs once, when first needed."""
        draws: Any = self._analysis.coefficients("bootstrap")
        return pd.DataFrame(draws.values, columns=self._analysis.fit.names, copy=True)

    def get_robustcov_results(self, cov_type: str = "guarded", *, maxlags: int | None = None) -> Any:
        """The same fit under another covariance, with no refit.

        Parameters
        ----------
        cov_type, maxlags
            As in ``fit``.
        """
        return self.model.results_for(self._analysis, self._analysis.check(cov_type, maxlags))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Every per-term number, one row a term.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the intervals' level.
        """
        low, high = self.conf_int(alpha).T
        columns = {"coef": self.params, "se": self.bse, "t": self.tvalues, "df": self.df_inference, "p": self.pvalues}
        columns |= {"ci_low": low, "ci_high": high, "rho1": self.rho1, "n_eff": self.n_eff}
        columns |= {
            "n_eff_cluster": self.n_eff_cluster,
            "p_naive": self.pvalues_naive,
            "p_chelton": self.pvalues_chelton,
        }
        columns |= {"p_boot": self.pvalues_boot, "p_final": self.pvalues_final, "se_boot": self.bse_boot}
        return pd.DataFrame(np.column_stack([*columns.values()]), self._analysis.fit.names, list(columns))

    def _transform_predict_exog(self, exog: Any, transform: bool = True) -> tuple[Any, Any]:
        return (None, None) if exog is None else design_rows(self._analysis.fit, exog, transform)

    def _table_facts(self) -> TableFacts:
        fit = self._analysis.fit
        terms = {term: [fit.names[j] for j in columns] for term, columns in fit.terms.items()}
        return TableFacts(
            *self._kind_and_fit(), fit.response_name, terms, fit.shown, fit.absorbed_name, len(fit.regression.ways) == 2
        )

    def _kind_and_fit(self) -> tuple[str, dict[str, float]]:
        """The model's name in a table, and its measures of fit."""
        raise NotImplementedError

    def _standard_summary(self, **options: Any) -> Any:
        return super().summary(**options)  # type: ignore[misc]

    def summary(
        self, yname: Any = None, xname: Any = None, title: Any = None, alpha: float = 0.05, **options: Any
    ) -> Summary:
        """statsmodels' summary, then the dependence table and notes.

        Parameters
        ----------
        yname, xname, title, alpha, **options
            As in statsmodels. ``alpha`` also sets what the notes call significant.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        if self._final_summary and (yname, xname, title, alpha, options) == (None, None, None, 0.05, {}):
            return self._final_summary
        if self._final_summary:
            raise UnavailableError("After remove_data(), summary takes no options.")
        frame, fit = self.summary_frame(alpha), self._analysis.fit
        standard = self._standard_summary(yname=yname, xname=xname, title=title, alpha=alpha, **options)
        frame.index = frame.index if xname is None else list(xname)
        shown = frame[fit.shown]
        table = dependence_table(shown, self.cov_type, self._analysis.regression.way_sizes)
        return Summary([*standard.tables, table], standard.extra_txt, notes(self, frame.index, shown, alpha))

    def summary2(self, *args: Any, **options: Any) -> Summary:
        """The same as ``summary``."""
        return self.summary(*args, **options)

    def remove_data(self) -> None:
        """Drop the rows, to save memory, after working out everything that the summary and a table need."""
        self._final_summary = self.summary()
        self._analysis.forget_rows()
        super().remove_data()  # type: ignore[misc]


def wrapped_by(base: type) -> Any:
    """Give a results class a statsmodels wrapper that calls its own ``conf_int`` and ``cov_params``."""

    def decorate(results: Any) -> Any:
        names = {"__module__": results.__module__, "__qualname__": f"{results.__name__}.wrapper_class"}
        results.wrapper_class = type(
            f"{results.__name__}Wrapper", (base,), names | {"conf_int": _conf_int, "cov_params": _cov_params}
        )
        return results

    return decorate


def _conf_int(self: wrapper.ResultsWrapper, alpha: float = 0.05) -> pd.DataFrame:
    return self.model.data.wrap_output(self._results.conf_int(alpha), "columns")


def _cov_params(self: wrapper.ResultsWrapper, *args: Any, **options: Any) -> Any:
    matrix = self._results.cov_params(*args, **options)
    return matrix if args or options.keys() & {"r_matrix", "column"} else self.model.data.wrap_output(matrix, "cov")


_conf_int.__doc__, _cov_params.__doc__ = ClusteredResults.conf_int.__doc__, ClusteredResults.cov_params.__doc__
