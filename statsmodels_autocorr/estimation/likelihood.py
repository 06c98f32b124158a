"""Maximum likelihood on a design, ending in the whitened regression at the estimates."""

from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.genmod import families

from ..arrays import Array
from ..data.design import Design
from ..exceptions import SeparationWarning, warn
from ..inference import response
from ..inference.regression import WhitenedRows
from ..options import listing
from ..shards import Shards
from .basis import Basis, Pooled
from .least_squares import Fit, least_squares
from .newton import Likelihood, maximise, score_and_weight

FIXED_SCALE = (families.Binomial, families.Poisson, families.NegativeBinomial)


def check_response(design: Design, family: Any) -> None:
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


def _newton(linear_fit: Fit, family: Any, maxiter: int) -> tuple[Array, Array, int]:
    """The linear predictor at the estimates, its change in the last step, and the iterations."""
    design = linear_fit.rows()
    prior = 1.0 if design.prior_weights is None else design.prior_weights
    columns = linear_fit.regression.shards.only().rows[:, :-1].T
    if design.weights is not None:
        columns = columns / np.sqrt(design.weights)
    # Start from the nearest that the model can come to a constant mean.
    level = family.link(np.average(design.response, weights=design.prior_weights)) - np.mean(design.offset)
    constant = np.ones(len(design.index))
    if not linear_fit.has_constant:
        constant = columns @ (constant if design.weights is None else design.weights) @ columns
    start = level * constant + design.offset
    with np.errstate(all="ignore"):
        residual, weight = score_and_weight(family, design.response, start.copy())
        dispersion = np.mean(prior * residual**2 / weight)
    likelihood = Likelihood(family, design.response, design.prior_weights, columns, start)
    columns = likelihood.columns[:-1]
    columns /= np.sqrt(np.mean(weight * (prior / (1 if design.weights is None else design.weights))))
    with np.errstate(all="ignore"):
        derivatives = likelihood.derivatives(np.zeros((1, len(columns))), None)
    solutions, steps, iterations = maximise(likelihood, derivatives, None, 1e-12 * min(dispersion, 1e3), maxiter)
    if not np.isfinite(solutions).all():
        raise ValueError(
            f"The fit did not converge in {maxiter} iterations. Raise maxiter, or choose a link that keeps the mean "
            "in range, such as the log."
        )
    return likelihood.linear(solutions[0, :, 0]), steps[0] @ columns, iterations


def _separated(design: Design, family: Any, linear: Array, last_step: Array) -> Array:
    """The rows whose fitted mean is still on its way to a limit that the response sits on."""
    falling = (design.response == 0) & (last_step * family.link.inverse_deriv(linear) <= 0)
    rising = (design.response == 1) & isinstance(family, families.Binomial)
    return (falling | rising) & (abs(last_step) > 1e-3) & (abs(family.link.inverse(linear) - design.response) < 1e-4)


def maximum_likelihood(linear_fit: Fit, whole: Design, family: Any, maxiter: int) -> Fit:
    """Fit from the least-squares fit of ``whole``, dropping separated rows together with the terms behind them."""
    n_rows, terms = len(whole.index), list[str]()
    while True:
        design = linear_fit.rows()
        linear, last_step, iterations = _newton(linear_fit, family, maxiter)
        if abs(last_step).max() < 0.01:
            break
        with np.errstate(all="ignore"):
            keep = ~_separated(design, family, linear, last_step)
        rest = Basis(Pooled.of(design.values[:, keep])) if keep.any() else None
        if rest and not rest.dropped:
            break
        lost = rest.dropped if rest else np.flatnonzero(~linear_fit.is_constant)
        terms += _blamed(linear_fit, [design.names[j] for j in lost], whole.recoded(keep))
        if not rest or rest.is_constant[rest.kept].all() or rest.is_constant[-1]:
            raise ValueError(
                f"{listing(terms)} predicts {design.response_name!r} perfectly in {np.count_nonzero(~keep):,} rows "
                "(separation), and without them no model is left. Compare the rates with ols instead."
            )
        whole = whole.recoded(keep)
        linear_fit = least_squares(Shards(whole), whole.coding, whole)
    if terms:
        warn(
            f"{listing(terms)} predicts {design.response_name!r} perfectly in {n_rows - len(whole.index):,} rows "
            "(separation). It is left out with those rows.",
            SeparationWarning,
        )
    fit = _whitened_at(linear_fit, family, linear)
    fit.n_iterations, fit.separated = iterations, (n_rows - len(whole.index), tuple(terms))
    return fit


def _blamed(fit: Fit, columns: list[str], recoded: Design) -> list[str]:
    """The levels that lost all their rows, which a reference level can be, or else the columns themselves."""
    if not (fit.coding and recoded.coding):
        return columns
    for term, names in fit.coding.terms.items():
        before, after = fit.coding.factor(term), recoded.coding.factor(term)
        if before and after and before[0][0] not in after[0]:
            gone = [f"{term} = {level}" for level in before[0] if level not in after[0]]
            columns = [name for name in columns if name not in names] + gone
    return columns


def _whitened_at(linear_fit: Fit, family: Any, linear: Array) -> Fit:
    design = linear_fit.rows()
    with np.errstate(over="ignore"):
        residual, weight = score_and_weight(family, design.response, linear.copy())
    # A row far out in a tail has no weight, but must not become 0 / 0.
    weight = np.maximum(weight, 1e-150)
    values = np.vstack([design.regressors, linear - design.offset + residual / weight])
    if design.prior_weights is not None:
        weight *= design.prior_weights
    basis = Basis(Pooled.of(values, weight))
    if basis.dropped:
        raise ValueError(f"The data hold no information on {listing(design.names[j] for j in basis.dropped)}.")
    whitened = WhitenedRows(basis.whiten(values, weight), design.panel)
    regression = replace(
        linear_fit.regression,
        shards=Shards(whitened),
        effects=basis.effects,
        ssr=basis.ssr,
        scale=1.0 if isinstance(family, FIXED_SCALE) else basis.ssr / linear_fit.regression.df_resid,
    )
    fit = replace(linear_fit, basis=basis, regression=regression, family=family)
    fit.whitening = weight
    if isinstance(family, families.Binomial) and set(linear_fit.sample.response_values) == {0, 1}:
        counts = (response.outcome_counts(design.response, way) for way in design.panel.ways)
        fit.carriers = min(map(response.effective_carriers, counts))
        regression.df_cap = max(fit.carriers - 1, 1)
        regression.misfit = whitened.squared_scores(design.prior_weights)
    return fit
