"""Maximum likelihood for a generalized linear model, for one fit or for many bootstrap draws at once."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.families import Family

from ..arrays import CACHE, Array, copy_columns, spans
from ..inference.bootstrap import packed_index, solve

MAX_ITERATIONS = 100
# The curvature along a step, relative to the start, under which the step is heading for infinity.
FLAT = 1e-10
# Up to this many columns, the products of every pair are formed once and shared by the draws.
MAX_PAIRED_COLUMNS = 24


def is_logit(family: Family) -> bool:
    return type(family) is families.Binomial and type(family.link) is families.links.Logit


def is_log_poisson(family: Family) -> bool:
    return type(family) is families.Poisson and type(family.link) is families.links.Log


def score_and_weight(family: Family, response: Array, linear: Array) -> tuple[Array, Array]:
    """Each row's score and working weight; NaN where its mean is out of range. ``linear`` is overwritten."""
    if is_logit(family):
        # In place, and several times faster than the general route below.
        mean = np.exp(np.negative(linear, out=linear), out=linear)
        mean += 1
        np.reciprocal(mean, out=mean)
        weight = 1 - mean
        weight *= mean
        return np.subtract(response, mean, out=mean), weight
    if is_log_poisson(family):
        mean = np.exp(np.minimum(linear, 300, out=linear), out=linear)
        return response - mean, mean
    mean, slope = family.link.inverse(linear), family.link.inverse_deriv(linear)
    factor = slope / family.variance(mean)
    if not isinstance(family, families.Gaussian):
        factor[(mean < 0) | (mean > (1 if isinstance(family, families.Binomial) else np.inf))] = np.nan
    return (response - mean) * factor, slope * factor


class Objective(Protocol):
    """A log-likelihood, in coordinates in which the starting point is 0 and has about the identity as information."""

    canonical: bool  # whether the information is the exact Hessian, so that convergence is quadratic

    def derivatives(self, coefficients: Array, counts: Array | None) -> tuple[Array, Array]:
        """The score and the information at each row of ``coefficients``, with units repeated by a row of ``counts``."""


class Likelihood:
    """A model in coordinates in which ``linear`` is at 0 and has the identity as its information.

    ``design`` has one row a column. ``units`` says which of a draw's counts applies to each observation.
    """

    def __init__(
        self,
        family: Family,
        response: Array,
        weights: Array | None,
        design: Array,
        linear: Array,
        units: Array | None = None,
    ) -> None:
        self.family, self.response, self.weights, self.units = family, response, weights, units
        # Not vstack, which would keep a transposed design's layout and slow every pass.
        self.columns = np.empty((len(design) + 1, len(linear)))
        copy_columns(design, self.columns[:-1])
        self.columns[-1] = linear
        self.canonical = is_logit(family) or is_log_poisson(family)

    def linear(self, coefficients: Array) -> Array:
        return np.append(coefficients, 1) @ self.columns

    def derivatives(self, coefficients: Array, counts: Array | None) -> tuple[Array, Array]:
        """The score and the information of each draw."""
        n_draws, p = coefficients.shape
        paired = n_draws > p and p <= MAX_PAIRED_COLUMNS
        upper: Any = paired and np.triu_indices(p)
        extended = np.column_stack([coefficients, np.ones(n_draws)])
        score, information = np.zeros((n_draws, p)), np.zeros((n_draws, len(upper[0])) if paired else (n_draws, p, p))
        for rows in spans(len(self.response), 1024 if paired else max(CACHE // (2 * p), 2048)):
            columns = self.columns[:, rows]
            weighted = columns[:-1] if self.weights is None else columns[:-1] * self.weights[rows]
            pairs = (weighted[upper[0]] * columns[upper[1]]).T if paired else None
            for draws in spans(n_draws, 32 if paired else 1):
                residual, weight = score_and_weight(self.family, self.response[rows], extended[draws] @ columns)
                if counts is not None and self.units is not None:
                    repeats = counts[draws].take(self.units[rows], axis=1)
                    if not self.canonical:
                        residual[repeats == 0] = weight[repeats == 0] = 0
                    residual *= repeats
                    weight *= repeats
                score[draws] += residual @ weighted.T
                information[draws] += weight @ pairs if paired else (weighted * weight) @ columns[:-1].T
        return score, information[:, packed_index(p)] if paired else information


def _curvature(information: Array, steps: Array) -> Array:
    return np.einsum("bi,bij,bj->b", steps, information, steps)


def maximise(
    likelihood: Objective,
    start: tuple[Array, Array],
    counts: Array | None,
    tolerance: float,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Array, Array, int]:
    """Newton's method from 0, given the derivatives there, until each squared step is under ``tolerance``.

    Returns the solutions in the form of ``solve`` (NaN without convergence), the last steps, and the iterations.
    A draw with separation stops once the information along its step has vanished, and so comes out singular.
    """
    score, information = (part.copy() for part in start)
    solutions = solve(information, score).copy()
    position, steps, active = np.zeros_like(score), solutions[..., 0].copy(), np.arange(len(score))
    fresh = np.ones(len(score), bool)
    with np.errstate(all="ignore"):
        for iteration in range(1, max_iterations + 1):  # noqa: B007
            lengths = (steps[active] ** 2).sum(axis=1)
            curvature = _curvature(information[active], steps[active])
            moving = ~fresh[active] | ((lengths >= tolerance) & (curvature >= FLAT * lengths))
            active, curvature = active[moving], curvature[moving]
            if not len(active):
                break
            step = steps[active]
            trial = likelihood.derivatives(position[active] + step, None if counts is None else counts[active])
            before, after = (score[active] * step).sum(axis=1), (trial[0] * step).sum(axis=1)
            # Still climbing, or only just past the top of a surface that is still curved: either way it has risen.
            risen = (after >= 0) | ((after >= -0.5 * before) & (_curvature(trial[1], step) >= 0.3 * curvature))
            risen |= np.isfinite(after) & (curvature < tolerance)
            accepted, fresh[active] = active[risen], risen
            position[accepted] += step[risen]
            score[accepted], information[accepted] = trial[0][risen], trial[1][risen]
            solutions[accepted] = solve(information[accepted], score[accepted])
            steps[accepted] = solutions[accepted, :, 0]
            steps[active[~risen]] /= 2
    solutions[..., 0] = position + steps
    solutions[active] = np.nan
    return solutions, steps, iteration


def refit(likelihood: Objective, products: Array, batches: Iterable[Array], scale: float) -> Array:
    """Fit again under each row of counts. The first step comes from the units' packed cross-products."""
    index = packed_index(math.isqrt(2 * products.shape[1]))[:-1]
    # After a step of this size Newton's method is within 1e-7 errors; Fisher scoring converges more slowly.
    tolerance = scale * (1e-6 if likelihood.canonical else 1e-10)
    solutions = []
    for counts in batches:
        sums = (counts @ products)[:, index]
        solutions.append(maximise(likelihood, (sums[..., -1], sums[..., :-1]), counts, tolerance)[0])
    return np.concatenate(solutions)
