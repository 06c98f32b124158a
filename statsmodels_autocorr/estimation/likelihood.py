"""Maximum likelihood for a generalized linear model, ending in the whitened regression at the estimates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.families import Family, links

from ..arrays import Array
from ..data.design import Design
from ..exceptions import SeparationWarning, warn
from ..inference import response
from ..inference.guard import MisfitGuard
from ..inference.regression import Regression
from ..inference.whitened_rows import WhitenedRows
from ..options import listing
from ..shards import Shards
from .basis import Basis, Pooled
from .fit import Fit
from .least_squares import LeastSquaresFit, least_squares
from .metrics import residual_pairs
from .newton import MAX_ITERATIONS, Likelihood, maximise, score_and_weight
from .refit import NewtonRefit, Refit
from .separation import Separation, drop_separated

FIXED_SCALE = (families.Binomial, families.Poisson, families.NegativeBinomial)


@dataclass(eq=False, kw_only=True)
class LikelihoodFit(Fit):
    statistic: Regression
    family: Family
    scale: float
    n_iterations: int
    separations: list[Separation]
    working_weights: Shards[Array]

    @property
    def link(self) -> links.Link:
        return self.family.link

    @cached_property
    def refit(self) -> Refit:
        return NewtonRefit(self.statistic, self.likelihood, self.scale)

    def likelihood(self, units: Array | None = None) -> Likelihood:
        """The model around its estimates, in the whitened coordinates."""
        design = self.designs.only()
        whitened = self.statistic.shards.only().rows[:, :-1].T / np.sqrt(self.working_weights.only())
        linear = self.statistic.effects @ whitened + design.offset
        return Likelihood(self.family, design.response, design.prior_weights, whitened, linear, units)

    def residualised(self, design: Design) -> tuple[Array, Array]:
        """Least squares knows no offset, so with one these are the working rows of the model's own fit."""
        if not np.ndim(design.offset):
            return super().residualised(design)
        linear = design.offset
        if design.names:
            linear = _newton(least_squares(Shards(design), None), self.family, MAX_ITERATIONS)[0]
        values, weights = _working_regression(design, self.family, linear)
        return Basis(Pooled.of(values, weights)).whiten(values, weights)[:-1], weights

    def notes(self) -> Iterator[str]:
        for separation in self.separations:
            yield separation.describe(self.response_name)

    def forget_rows(self) -> None:
        super().forget_rows()
        self.working_weights.remove()


def check_response(design: Design, family: Family) -> None:
    low, high = design.response.min(), design.response.max()
    if isinstance(family, families.Binomial):
        valid, allowed = low >= 0 and high <= 1 and np.min(design.extras.get("trials", 1)) > 0, "between 0 and 1"
    elif isinstance(family, families.Gamma | families.InverseGaussian):
        valid, allowed = low > 0, "above 0"
    else:
        valid, allowed = low >= 0 or isinstance(family, families.Gaussian), "0 or more"
    if not valid:
        raise ValueError(
            f"The {type(family).__name__} family needs a response {allowed}, and {design.response_name!r} runs from "
            f"{low:g} to {high:g}."
        )


def _newton(linear_fit: LeastSquaresFit, family: Family, maxiter: int) -> tuple[Array, Array, int]:
    """The linear predictor at the estimates, its change in the last step, and the iterations."""
    design = linear_fit.designs.only()
    weights = 1.0 if design.weights is None else design.weights
    prior = 1.0 if design.prior_weights is None else design.prior_weights
    columns = linear_fit.statistic.shards.only().rows[:, :-1].T
    if design.weights is not None:
        columns = columns / np.sqrt(weights)

    # Start from the nearest that the model can come to a constant mean.
    level = family.link(np.average(design.response, weights=design.prior_weights)) - np.mean(design.offset)
    constant = np.ones(len(design.index))
    if not linear_fit.has_constant:
        constant = columns @ (constant * weights) @ columns
    start = level * constant + design.offset

    with np.errstate(all="ignore"):
        score, weight = score_and_weight(family, design.response, start.copy())
        dispersion = np.mean(prior * score**2 / weight)
        # A step cannot be finer than the rounding of the linear predictor.
        rounding = 1e-31 * np.sum(prior * weight * start**2)
        likelihood = Likelihood(family, design.response, design.prior_weights, columns, start)
        columns = likelihood.columns[:-1]
        columns /= np.sqrt(np.mean(weight * prior / weights))
        derivatives = likelihood.derivatives(np.zeros((1, len(columns))), None)
    variance = min(dispersion, 1e3) if isinstance(family, FIXED_SCALE) else dispersion
    solutions, steps, iterations = maximise(likelihood, derivatives, None, 1e-12 * variance + rounding, maxiter)
    if not np.isfinite(solutions).all():
        raise ValueError(
            f"The fit did not converge in {maxiter} iterations. Raise maxiter, or choose a link that keeps the mean "
            "in range, such as the log."
        )
    return likelihood.linear(solutions[0, :, 0]), steps[0] @ columns, iterations


def _heading_for_a_limit(design: Design, family: Family, linear: Array, last_step: Array) -> Array:
    """The rows whose fitted mean is still on its way to a limit that the response sits on."""
    if not (moving := abs(last_step) > 1e-3).any():
        return moving
    is_binomial = isinstance(family, families.Binomial)
    with np.errstate(all="ignore"):
        falling = (design.response == 0) & (last_step * family.link.inverse_deriv(linear) <= 0)
        distance = abs(family.link.inverse(linear) - design.response)
    rising = (design.response == 1) & is_binomial
    unit = 1 if is_binomial else abs(design.response).mean()
    return moving & (falling | rising) & (distance < 1e-4 * unit)


def maximum_likelihood(linear_fit: LeastSquaresFit, family: Family, maxiter: int) -> LikelihoodFit:
    """Fit by Newton's method in the least-squares fit's basis, dropping separated rows until none is left."""
    separations: list[Separation] = []
    while True:
        design = linear_fit.designs.only("A further fit")
        linear, last_step, iterations = _newton(linear_fit, family, maxiter)
        suspects = _heading_for_a_limit(design, family, linear, last_step)
        if not suspects.any() or not (found := drop_separated(design, suspects)):
            return _whitened_at(linear_fit, family, linear, iterations, separations)
        remaining, separation = found
        warn(separation.describe(design.response_name), SeparationWarning)
        separations.append(separation)
        linear_fit = least_squares(Shards(remaining), remaining.coding)


def _working_regression(design: Design, family: Family, linear: Array) -> tuple[Array, Array]:
    """The columns with the working response η + (y − μ) dη/dμ, and the working weights (McCullagh and Nelder 1989)."""
    with np.errstate(over="ignore"):
        score, weight = score_and_weight(family, design.response, linear.copy())
    # A row far out in a tail has no weight, but must not become 0 / 0.
    weight = np.maximum(weight, 1e-150)
    values = np.vstack([design.regressors, linear - design.offset + score / weight])
    return values, weight if design.prior_weights is None else weight * design.prior_weights


def _whitened_at(
    linear_fit: LeastSquaresFit, family: Family, linear: Array, iterations: int, separations: list[Separation]
) -> LikelihoodFit:
    design, pooled = linear_fit.rows(), linear_fit.statistic
    values, weights = _working_regression(design, family, linear)
    basis = Basis(Pooled.of(values, weights))
    if basis.dropped:
        raise ValueError(f"The data hold no information on {listing(design.names[j] for j in basis.dropped)}.")
    whitened = Shards(WhitenedRows(basis.whiten(values, weights), design.panel))
    scale = 1.0 if isinstance(family, FIXED_SCALE) else float(basis.ssr / pooled.df_resid)

    options: dict[str, object] = {"ordinary": scale * np.eye(len(basis.effects)), "by_likelihood": True}
    if isinstance(family, families.Binomial) and set(linear_fit.sample.response_values) == {0, 1}:
        carriers = min(
            response.effective_carriers(response.outcome_counts(design.response, way)) for way in design.panel.ways
        )
        prior = 1.0 if design.prior_weights is None else design.prior_weights
        options["df_cap"] = max(carriers - 1, 1)
        options["guard"] = MisfitGuard(whitened.defer(methodcaller("squared_scores", prior)))
    statistic = Regression(
        whitened,
        basis.effects,
        basis.ssr,
        # The working response has no steps of its own.
        pooled.response._replace(step=np.zeros(())),
        pooled.nobs,
        pooled.way_sizes,
        pooled.rank,
        pooled.df_resid,
        is_exact=basis.ssr <= 1e-20 * basis.centered_tss,
        **options,
    )
    return LikelihoodFit(
        designs=linear_fit.designs,
        sample=linear_fit.sample,
        regressors=linear_fit.regressors,
        params=basis.params,
        to_params=basis.to_params,
        statistic=statistic,
        metric_sums=linear_fit.metric_sums,
        residual_pairs=whitened.defer(residual_pairs),
        n_conversation_effects=linear_fit.n_conversation_effects,
        family=family,
        scale=scale,
        n_iterations=iterations,
        separations=separations,
        working_weights=Shards(weights),
    )
