"""How every model is built, from arrays or from a formula, and fitted."""

import copy
import inspect
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..compat import ModelData
from ..data import partitions
from ..data.build import from_arrays, from_formula
from ..data.design import Design, Roles
from ..data.formulas.formula import Formula
from ..data.source import Source, is_dask
from ..estimation.least_squares import Fit
from ..exceptions import OptionError, depth_of_caller
from ..inference.bootstrap import Resampling
from ..options import as_seed, check_choice, check_count, check_known, check_memory
from ..results.analysis import Analysis
from ..results.base import refused
from ..results.dependence import NEFF_RULES, Dependence
from ..shards import Shards

COMMON_OPTIONS = ("groups", "time", "series", "metric", "subset", "missing")
ROLES = {field.name for field in fields(Roles)}
ROW_ATTRIBUTES = ("endog", "exog", "wendog", "wexog", "weights")


def caller_scope(eval_env: Any) -> Mapping[str, Any]:
    """The names that a formula can see: those of the first caller outside this package, or of one further out."""
    if isinstance(eval_env, Mapping):
        return eval_env
    frame: Any = inspect.currentframe()
    for _ in range(depth_of_caller() + check_count("eval_env", eval_env, -1)):
        frame = frame.f_back
    return {} if eval_env < 0 else ChainMap(frame.f_locals, frame.f_globals)


class ClusteredModel:
    """Goes before a statsmodels model among a class's bases."""

    own_options: ClassVar[tuple[str, ...]] = ()
    takes_dask = False
    analysis_class = Analysis
    results_class: Any
    data: Any
    formula: str
    _fit: Fit
    _data_attr: list[str]

    def __init__(self, endog: Any, exog: Any, *, groups: Any, **options: Any) -> None:
        roles, own = self._read_options({"groups": groups, **options})
        self._start(from_arrays(endog, exog, roles), options.get("missing"), **own)

    @classmethod
    def from_formula(
        cls, formula: str, data: Any, subset: Any = None, *, groups: Any, eval_env: Any = 0, **options: Any
    ) -> Self:
        """Build the model from a formula. See :func:`statsmodels_autocorr.formula.api.ols` for the options."""
        model = cls.__new__(cls)
        roles, own = cls._read_options({"groups": groups, "subset": subset, **options})
        if cls.takes_dask and is_dask(data):
            if options.get("missing") == "raise":
                raise OptionError("missing='raise' is not available on a Dask frame.")
            model._metric = roles.metric
            model._estimate(*partitions.designs(data, formula, roles, caller_scope(eval_env)), None, **own)
        else:
            table = Source(data)
            model._start(
                from_formula(table, Formula(formula, table, caller_scope(eval_env)), roles),
                options.get("missing"),
                **own,
            )
        model.formula = formula
        return model

    @classmethod
    def _read_options(cls, options: dict[str, Any]) -> tuple[Roles, dict[str, Any]]:
        check_known(options, (*COMMON_OPTIONS, *cls.own_options), cls.__name__)
        check_choice("missing", options.pop("missing", "drop"), ("drop", "raise"))
        roles = Roles(**{name: value for name, value in options.items() if name in ROLES})
        return roles, {name: value for name, value in options.items() if name not in ROLES}

    def _start(self, design: Design, missing: Any, **own: Any) -> None:
        if missing == "raise" and design.n_missing:
            raise ValueError(f"{design.n_missing:,} rows have missing values, and missing='raise'.")
        if "trials" in design.extras and "family" not in self.own_options:
            raise ValueError(
                "The model takes one response. For successes and failures, use glm with a binomial family."
            )
        self._metric = design.metric
        self._estimate(Shards(design), design.coding, design, **own)

    def _estimate(self, designs: Shards, coding: Any, design: Design | None, **own: Any) -> None:
        raise NotImplementedError

    def _statsmodels_options(self, design: Design) -> dict[str, Any]:
        return {}

    def _become(self, fit: Fit) -> None:
        """Set up the statsmodels model on the rows and columns that the fit kept."""
        self._fit, design = fit, fit.design
        if design:
            endog, exog, index = design.response, design.regressors[fit.reported].T, design.index
        else:
            endog, exog, index = np.zeros(2), np.zeros((2, len(fit.names))), pd.RangeIndex(2)
        self.data = ModelData(endog, exog, fit.response_name, fit.names, index)
        options = self._statsmodels_options(design) if design else {}
        super().__init__(endog, exog, hasconst=False, **options)  # type: ignore[call-arg]
        self._data_attr.append("data.row_labels")
        for name in () if design else ROW_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.data.coding = design and fit.coding
        self.k_constant = self.data.k_constant = int(fit.has_constant)
        self.data.const_idx = int(fit.is_constant.argmax()) if fit.is_constant.any() else None
        self.nobs, self.df_resid = fit.regression.nobs, float(fit.regression.df_resid)
        self.rank = self.nobs - fit.regression.df_resid
        self.df_model = float(self.rank - self.k_constant)

    def _handle_data(self, endog: Any, exog: Any, missing: str, hasconst: Any, **extras: Any) -> ModelData:
        self.__dict__.update(extras)
        return self.data

    def __getattr__(self, name: str) -> Any:
        if name in ROW_ATTRIBUTES and "_fit" in self.__dict__ and self._fit.design is None:
            self._fit.rows(name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _solve(self, **options: Any) -> Fit:
        if options.pop("use_t", True) is not True:
            raise OptionError("use_t can only be True: clustered tests always use their own degrees of freedom.")
        check_known(options, ("cov_type", "n_boot", "rng", "neff", "maxlags", "cov_kwds"), "fit")
        return self._fit

    def fit(
        self,
        cov_type: str = "guarded",
        n_boot: int = 2000,
        rng: Any = 0,
        *,
        neff: str = "ar1",
        maxlags: int | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Fit the model.

        Parameters
        ----------
        cov_type : str, default "guarded"
            What ``bse``, ``pvalues``, ``conf_int`` and every test follow: "guarded", "CR0", "CR1" (or "cluster"),
            "CR2", "CR3", "bootstrap", "chelton", "hac-panel" or "nonrobust".
        n_boot : int, default 2000
            Draws for the conversation bootstrap, which runs when it is first needed.
        rng : int or numpy.random.Generator, default 0
            Anything that ``numpy.random.default_rng`` takes. None and generators become a seed here.
        neff : {"ar1", "bartlett"}
            The rule for ``n_eff``: the paper's, from the metric's lag-1 autocorrelation, or Bartlett's, from all
            lags of both the response and the term.
        maxlags : int, optional
            For "hac-panel", which needs it.
        cov_kwds : dict, optional
            ``{"maxlags": ...}``, as statsmodels spells it.
        **options
            Likelihood models take ``maxiter`` (default 100), and ``disp``, with nothing to print.

        Returns
        -------
        ClusteredResults
            Also the statsmodels results of the model's kind.
        """
        check_known(cov_kwds or {}, ("maxlags",), "cov_kwds (groups and time go to the model)")
        resampling = Resampling(check_count("n_boot", n_boot, 2), as_seed(rng))
        rule = check_choice("neff", neff, NEFF_RULES)
        fit = self._solve(**options)
        if rule == "bartlett":
            fit.rows("neff='bartlett'")
        check_memory(8 * resampling.n_boot * len(fit.all_names), f"n_boot={n_boot:,}", "Use fewer draws.")
        model = self
        if fit.separated[0]:
            model = copy.copy(self)
            model._become(fit)
        analysis = self.analysis_class(fit, Dependence(fit, self._metric, rule), resampling)
        return model.results_for(analysis, analysis.check(cov_type, (cov_kwds or {}).get("maxlags", maxlags)))

    def results_for(self, analysis: Analysis, choice: tuple[str, int | None]) -> Any:
        results = self.results_class(self, analysis)
        results._adopt(analysis, choice)
        return self.results_class.wrapper_class(results)

    fit_regularized = refused("fit_regularized", "Use statsmodels' own model for a penalised fit.")
    fit_constrained = refused("fit_constrained", "Write the constraint into the formula.")
