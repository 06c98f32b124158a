"""Everything that is worked out from one fit, shared by its results under every covariance."""

from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..estimation import newton
from ..estimation.least_squares import Fit
from ..exceptions import OptionError
from ..inference import bootstrap, correlation, influence
from ..inference.bootstrap import Draws, Resampling
from ..inference.covariance import CR2, Bootstrap, Chelton, Clustered, Covariance, Guarded, NeweyWest
from ..inference.estimates import Contrasts, Estimates
from ..options import check_choice, check_count
from ..shards import RemovedShards
from .dependence import Dependence

COV_TYPES = ("guarded", "CR0", "CR1", "cluster", "CR2", "CR3", "bootstrap", "chelton", "nonrobust", "hac-panel")
# From this many conversations, carriers of a binary outcome and df, one Newton step stands in for a refit.
ONE_STEP_GROUPS, ONE_STEP_CARRIERS, ONE_STEP_DF = 1_000, 200, 50


class Analysis:
    quantity = "coefficient"

    def __init__(self, fit: Fit, dependence: Dependence, resampling: Resampling) -> None:
        self.fit, self.dependence, self.resampling = fit, dependence, resampling
        self.regression = fit.regression
        self.two_way = len(fit.regression.ways) == 2
        design = fit.design
        self.weighs_groups_equally = bool(design and design.equal_groups)
        self.absorbs_across_ways = bool(
            self.two_way and design and design.absorb and not all(map(design.absorb.nested_in, design.panel.ways))
        )
        self._covariances: dict[tuple[str, int | None], Covariance] = {}
        self._coefficients: dict[tuple[str, int | None], Estimates] = {}

    @property
    def params(self) -> Array:
        return self.fit.params

    def check(self, cov_type: Any, maxlags: Any = None) -> tuple[str, int | None]:
        """The covariance that the options name, if this fit can have it."""
        kind = check_choice("cov_type", cov_type, COV_TYPES)
        if (kind == "hac-panel") != (maxlags is not None):
            raise OptionError("maxlags goes with cov_type='hac-panel', and each needs the other.")
        if self.two_way and kind in ("CR2", "bootstrap"):
            raise OptionError(f"cov_type={kind!r} has no two-way form. Use the default, 'CR1' or 'CR3'.")
        if self.absorbs_across_ways and kind in ("guarded", "CR3"):
            raise OptionError(
                f"The two-way jackknife (cov_type={kind!r}) cannot absorb a factor that is nested in only one of the "
                "groups. Write the factor with C(), or use cov_type='CR1'."
            )
        return kind, None if maxlags is None else check_count("maxlags", maxlags, 0)

    def covariance(self, kind: str, maxlags: int | None = None) -> Covariance:
        if (kind, maxlags) not in self._covariances:
            self._covariances[kind, maxlags] = self._build(kind, maxlags)
        return self._covariances[kind, maxlags]

    def _build(self, kind: str, maxlags: Any) -> Covariance:
        regression = self.regression
        match kind:
            case "nonrobust":
                matrix = (
                    regression.scale * np.eye(len(regression.effects))
                    if self.fit.ordinary is None
                    else self.fit.ordinary
                )
                return Covariance(regression, matrix, np.inf if self.fit.family else regression.df_resid)
            case "chelton":
                return Chelton(self.covariance("nonrobust"), self.dependence.df)
            case "bootstrap":
                return Bootstrap(regression, self.get_draws)
            case "hac-panel":
                return NeweyWest(regression, maxlags)
        estimator = {"guarded": "CR2", "cluster": "CR1"}.get(kind, kind)
        if kind == "guarded":
            return Guarded(regression)
        return CR2(regression) if kind == "CR2" else Clustered(regression, estimator)

    def contrasts(self, matrix: Array, constants: Any = 0) -> Contrasts:
        """The rows of ``matrix`` as combinations of the coefficients, less ``constants``."""
        return Contrasts(matrix @ self.fit.params - constants, (matrix @ self.fit.to_params).T, matrix != 0)

    def estimates(self, matrix: Array, kind: str, maxlags: int | None = None) -> Estimates:
        return self.covariance(kind, maxlags).estimates(self.contrasts(matrix))

    def coefficients(self, kind: str, maxlags: int | None = None) -> Estimates:
        if (kind, maxlags) not in self._coefficients:
            identity = np.eye(len(self.fit.names))
            if kind == "bootstrap" and self.two_way:
                nothing = np.full((self.resampling.n_boot, len(identity)), np.nan)
                self._coefficients[kind, maxlags] = bootstrap.DrawnEstimates.of(self.params, nothing, 0.0, np.nan)
            else:
                self._coefficients[kind, maxlags] = self.estimates(identity, kind, maxlags)
        return self._coefficients[kind, maxlags]

    def slopes(self, kind: str, maxlags: int | None = None) -> Estimates:
        """The regression's coefficients, also where the result reports something else."""
        return self.coefficients(kind, maxlags)

    @cached_property
    def sign_changes(self) -> dict[int, list[Any]]:
        """For each coefficient, the conversations without which it has the other sign."""
        found: dict[int, list[Any]] = {}
        if not self.two_way:
            changes = self.regression.shards.sum(influence.sign_changes, self.fit.to_params.T, self.fit.params)
            for j, conversation in sorted(changes, key=str):
                found.setdefault(j, []).append(conversation)
        return found

    def forget_rows(self) -> None:
        if self.fit.design:
            self.regression.shards.only().padded_rows = None
            self.fit.design, self.fit.designs = None, RemovedShards()
            self.fit.whitening = None

    @cached_property
    def one_step(self) -> bool:
        """Whether a likelihood model's draws are one Newton step from the fit."""
        large = self.regression.n_groups >= ONE_STEP_GROUPS and self.fit.carriers >= ONE_STEP_CARRIERS
        return bool(self.fit.family and large and (self.coefficients("CR2").df >= ONE_STEP_DF).all())

    def get_draws(self) -> Draws:
        return self._draws

    @cached_property
    def _draws(self) -> Draws:
        if not self.fit.family or self.one_step:
            return bootstrap.linear_draws(self.regression, self.resampling)
        n_units = min(self.regression.n_groups, bootstrap.MAX_UNITS)
        return Draws(self.refit(self.resampling.counts(n_units), self.resampling.n_boot, "bootstrap"))

    def refit(self, counts: Any, n_draws: int, name: str) -> Array:
        """True refits of a likelihood model under each row of counts, whose columns are the bootstrap's units."""
        groups = self.fit.rows(name).panel.groups
        units = groups.spread(bootstrap.units_of(groups.ids, bootstrap.sorted_ids(self.regression)))
        p = len(self.regression.effects)
        # Batches of a second or so keep the bar moving.
        most = min(2**27 // (len(units) * p), 2**22 // p**2)
        batches = bootstrap.with_progress(counts, n_draws, name, max(most, min(32, 2**22 // p**2)))
        products = bootstrap.unit_products(self.regression)[0]
        return newton.refit(self.fit.likelihood(units), products, batches, self.regression.scale)


class CorrelationAnalysis(Analysis):
    """The slope's tests, restated for r."""

    quantity = "correlation"

    @property
    def params(self) -> Array:
        return correlation.coefficient(self.regression)[None]

    def check(self, cov_type: Any, maxlags: Any = None) -> tuple[str, int | None]:
        if str(cov_type).lower() == "hac-panel":
            raise OptionError("cov_type='hac-panel' gives no interval for a correlation. Use it with ols.")
        return super().check(cov_type, maxlags)

    def slopes(self, kind: str, maxlags: int | None = None) -> Estimates:
        return super().estimates(np.eye(1), kind)

    def estimates(self, matrix: Array, kind: str, maxlags: int | None = None) -> Estimates:
        if not np.array_equal(matrix, [[1]]):
            raise ValueError(f"A correlation has one term. Test it as in '{self.fit.names[0]} = 0.1'.")
        if kind == "bootstrap":
            return correlation.bootstrap(self.regression, self.resampling)
        if self.covariance(kind).robust:
            return correlation.CorrelationEstimates.robust(self.regression, self.slopes(kind))
        return correlation.CorrelationEstimates.independent(self.regression, self.slopes(kind))
