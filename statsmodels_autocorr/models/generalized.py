"""Logit, probit and generalized linear models."""

import copy
from typing import Any

import numpy as np
from scipy import special
from statsmodels.discrete import discrete_model
from statsmodels.genmod import families, generalized_linear_model

from ..data.design import Design, Roles
from ..estimation.least_squares import Fit, check_columns, least_squares
from ..estimation.likelihood import check_response, maximum_likelihood
from ..estimation.newton import MAX_ITERATIONS
from ..exceptions import OptionError, UnavailableError
from ..options import check_count, suggestion
from ..results.generalized import GLMResults, LogitResults, ProbitResults
from ..shards import Shards
from .base import ClusteredModel

FAMILIES = {
    "gaussian": families.Gaussian,
    "binomial": families.Binomial,
    "poisson": families.Poisson,
    "gamma": families.Gamma,
    "inverse_gaussian": families.InverseGaussian,
}


class Generalized(ClusteredModel):
    def _choose_family(self, design: Design, **own: Any) -> Any:
        raise NotImplementedError

    def _estimate(self, designs: Shards, coding: Any, design: Any, **own: Any) -> None:
        self._family = self._choose_family(design, **own)
        check_response(design, self._family)
        self._linear_fit = least_squares(designs, coding, design)
        check_columns(self._linear_fit)
        self._whole, self._named = design, design.named
        self._become(self._linear_fit)
        self._data_attr += ["_whole", "_linear_fit", "_fit"]

    def _solve(self, maxiter: int = MAX_ITERATIONS, disp: Any = False, **options: Any) -> Fit:
        super()._solve(**options)
        if self._whole is None:
            raise UnavailableError("The model cannot be fitted again after remove_data().")
        return maximum_likelihood(self._linear_fit, self._whole, self._family, check_count("maxiter", maxiter))


class Binary(Generalized):
    own_options = ("offset",)
    link_class: Any

    def _choose_family(self, design: Design, **own: Any) -> Any:
        if (other := design.response[(design.response != 0) & (design.response != 1)]).size:
            raise ValueError(
                f"The response {design.response_name!r} must be 0 or 1, and has the value {other[0]:g}. Recode it, as "
                f"in I({design.response_name} > ...), or use glm with a binomial family for shares."
            )
        return families.Binomial(self.link_class())

    def _statsmodels_options(self, design: Design) -> dict[str, Any]:
        return {"offset": design.extras.get("offset"), "check_rank": False}


class Logit(Binary, discrete_model.Logit):
    """Logistic regression on arrays, clustered by conversation.

    Parameters
    ----------
    endog : array_like
        The response: 0 and 1, or booleans.
    exog, groups, time, series, metric, subset
        As in :class:`OLS`.
    offset : array_like, optional
        Added to the linear predictor.
    """

    results_class, link_class = LogitResults, families.links.Logit


class Probit(Binary, discrete_model.Probit):
    """Probit regression on arrays, clustered by conversation.

    Parameters
    ----------
    endog, exog, groups, time, series, metric, subset, offset
        As in :class:`Logit`.
    """

    results_class, link_class = ProbitResults, families.links.Probit

    def _solve(self, maxiter: int = MAX_ITERATIONS, disp: Any = False, **options: Any) -> Fit:
        fit = super()._solve(maxiter, disp, **options)
        # The pooled probit of statsmodels and Stata uses the observed information.
        likelihood = fit.likelihood(None)
        columns, signed = likelihood.columns[:-1], likelihood.columns[-1] * (2 * likelihood.response - 1)
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-signed / np.sqrt(2))
        fit.ordinary = np.linalg.inv(columns * (hazard * (hazard + signed)) @ columns.T)
        return fit


class GLM(Generalized, generalized_linear_model.GLM):
    """A generalized linear model on arrays, clustered by conversation.

    Parameters
    ----------
    endog : array_like
        The response. For a binomial family it may be two columns, successes and failures.
    exog, groups, time, series, metric, subset
        As in :class:`OLS`.
    family, offset, exposure, weights
        As in :func:`statsmodels_autocorr.formula.api.glm`.
    """

    own_options = ("family", "offset", "exposure", "weights", "var_weights")
    results_class = GLMResults

    def __init__(self, endog: Any, exog: Any, family: Any = None, *, groups: Any, **options: Any) -> None:
        super().__init__(endog, exog, groups=groups, family=family, **options)

    @classmethod
    def _read_options(cls, options: dict[str, Any]) -> tuple[Roles, dict[str, Any]]:
        if options.pop("freq_weights", None) is not None:
            raise OptionError("freq_weights are not supported: repeated turns have no order. Repeat the rows instead.")
        if (var_weights := options.pop("var_weights", None)) is not None:
            if options.get("weights") is not None:
                raise OptionError("weights and var_weights are the same option. Pass one.")
            options["weights"] = var_weights
        return super()._read_options(options)

    def _choose_family(self, design: Design, family: Any = None, **own: Any) -> Any:
        family = FAMILIES.get(family.lower(), family) if isinstance(family, str) else family or families.Gaussian
        family = family() if isinstance(family, type) else family
        if not isinstance(family, families.Family):
            raise OptionError(
                f"family={family!r} is not a statsmodels family or one of "
                f"{', '.join(FAMILIES)}.{suggestion(family, FAMILIES)}"
            )
        if "trials" in design.extras and not isinstance(family, families.Binomial):
            raise ValueError("Only the binomial family takes two responses, successes and failures.")
        return family

    def initialize(self) -> None:
        self.wnobs = len(self.exog)

    def _statsmodels_options(self, design: Design) -> dict[str, Any]:
        options = {role: design.extras.get(role) for role in ("offset", "exposure")}
        # statsmodels keeps the trials in the family, which the user may share between models.
        options["var_weights"], family = design.weights, copy.copy(self._family)
        if isinstance(family, families.Binomial):
            family.n = design.extras.get("trials", 1)
            options["n_trials"] = family.n * np.ones(len(design.index))
        return options | {"family": family}
