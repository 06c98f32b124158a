"""The likelihood of a cumulative link model (McCullagh 1980), for one fit or for many bootstrap draws at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import CACHE, Array, spans, stable_order
from ..inference import bootstrap
from ..inference.bootstrap import Units, packed_index
from . import newton
from .latent import Latent, with_ends
from .refit import NewtonRefit

# Up to this many columns, the products of every pair are formed once and shared by the draws.
MAX_PAIRED_COLUMNS = 24


@dataclass(frozen=True)
class Ratings:
    """The turns, sorted by category."""

    order: Array  # each one's place in the design
    counts: Array  # of each category
    columns: Array  # one row a regressor
    offset: Array

    @classmethod
    def of(cls, codes: Array, columns: Array, offset: Array | float) -> "Ratings":
        order = stable_order(codes)
        sorted_columns = np.ascontiguousarray(columns.take(order, axis=1))
        return cls(order, np.bincount(codes), sorted_columns, np.broadcast_to(offset, len(codes))[order])

    @property
    def codes(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)


@dataclass(frozen=True)
class OrdinalLikelihood:
    """P(y ≤ k) = F(τ_k − x′β − offset), in coordinates c in which (β, τ) = ``origin`` + ``axes`` @ c."""

    latent: Latent
    ratings: Ratings
    origin: Array
    axes: Array
    units: Array | None = None  # which of a draw's counts applies to each rating

    canonical = True

    def split(self, params: Array) -> tuple[Array, Array]:
        """β, and τ with its two ends."""
        n_slopes = len(self.ratings.columns)
        return params[..., :n_slopes], with_ends(params[..., n_slopes:])

    def whitened_at(self, params: Array) -> tuple["OrdinalLikelihood", Array]:
        """The same model with ``params`` at 0 and the identity as its information there, and the score."""
        plain = replace(self, origin=params, axes=np.eye(len(params)))
        score, information = plain.derivatives(np.zeros((1, len(params))), None)
        axes = np.linalg.inv(np.linalg.cholesky(information[0])).T
        return replace(plain, axes=axes), score @ axes

    def bounds(self, params: Array) -> tuple[Array, Array]:
        """The limits of each rating's latent error."""
        slopes, cuts = self.split(params)
        linear, counts = slopes @ self.ratings.columns + self.ratings.offset, self.ratings.counts
        return np.repeat(cuts[:-1], counts) - linear, np.repeat(cuts[1:], counts) - linear

    @cached_property
    def _unit_counts(self) -> Array:
        """The turns of each category, one row a unit."""
        assert self.units is not None
        n_units, n_categories = self.units.max() + 1, len(self.ratings.counts)
        cells = self.units * n_categories + self.ratings.codes
        return np.bincount(cells, minlength=n_units * n_categories).reshape(n_units, -1).astype(float)

    def present(self, counts: Array) -> Array:
        """Whether each draw has each category."""
        return counts[:, : len(self._unit_counts)] @ self._unit_counts > 0

    def derivatives(self, coefficients: Array, counts: Array | None) -> tuple[Array, Array]:
        """The score and the observed information of each draw; NaN where its thresholds are out of order."""
        slopes, cuts = self.split(self.origin + coefficients @ self.axes.T)
        (n_draws, p), n_categories = slopes.shape, len(self.ratings.counts)
        present = np.ones((n_draws, n_categories), bool) if counts is None else self.present(counts)
        lower_cuts, upper_cuts = _cuts_in_use(present)

        # Over β, then τ with its ends.
        draw, size = np.arange(n_draws), p + n_categories + 1
        score, information = np.zeros((n_draws, size)), np.zeros((n_draws, size, size))
        for k in range(n_categories):
            lower, upper = cuts[draw, lower_cuts[:, k]], cuts[draw, upper_cuts[:, k]]
            own_score, own_information = self._category(k, slopes, lower, upper, counts)
            own_score[upper <= lower] = np.nan
            places = np.column_stack([np.tile(np.arange(p), (n_draws, 1)), p + lower_cuts[:, k], p + upper_cuts[:, k]])
            score[draw[:, None], places] += own_score
            information[draw[:, None, None], places[:, :, None], places[:, None]] += own_information
        axes = np.insert(self.axes, [p, len(self.axes)], 0, axis=0)
        return score @ axes, axes.T @ information @ axes

    def _category(self, k: int, slopes: Array, lower: Array, upper: Array, counts: Array | None) -> tuple[Array, Array]:
        """The score and the information of one category's turns, over β and its lower and upper thresholds."""
        (n_draws, p), ratings = slopes.shape, self.ratings
        paired, pair = n_draws > p and p <= MAX_PAIRED_COLUMNS, np.triu_indices(p)
        sums = np.zeros((5, n_draws, p + 1))  # of each of the RatingTerms times [x, 1]
        squares = np.zeros((n_draws, len(pair[0])) if paired else (n_draws, p, p))  # of (w_a + w_b) xx′
        first, n_rows = ratings.counts[:k].sum(), ratings.counts[k]
        for span in spans(n_rows, 1024 if paired and n_draws > 8 else 8192):
            rows = slice(first + span.start, first + span.stop)
            columns = ratings.columns[:, rows]
            with_ones = np.vstack([columns, np.ones(columns.shape[1])]).T
            products = (columns[pair[0]] * columns[pair[1]]).T if paired else columns.T
            for draws in spans(n_draws, CACHE // (4 * columns.shape[1]) if paired else 1):
                linear = slopes[draws] @ columns + ratings.offset[rows]
                terms = list(self.latent.terms(linear, lower[draws, None], upper[draws, None]))
                repeats = np.ones(linear.shape)
                if counts is not None and self.units is not None:
                    repeats = counts[draws].take(self.units[rows], axis=1)
                terms = [term * repeats for term in terms]
                for total, term in zip(sums, terms, strict=True):
                    total[draws] += term @ with_ones
                weight = terms[2] + terms[3]
                squares[draws] += (weight if paired else columns * weight) @ products

        shift_score, upper_score, upper_weight, lower_weight, gap_weight = sums
        score = np.column_stack([-shift_score[:, :p], shift_score[:, p] - upper_score[:, p], upper_score[:, p]])
        information = np.empty((n_draws, p + 2, p + 2))
        information[:, :p, :p] = squares[:, packed_index(p)] if paired else squares
        for j, weight in ((p, lower_weight), (p + 1, upper_weight)):
            information[:, j, :p] = information[:, :p, j] = -weight[:, :p]
            information[:, j, j] = weight[:, p] + gap_weight[:, p]
        information[:, p, p + 1] = information[:, p + 1, p] = -gap_weight[:, p]
        return score, information


def _cuts_in_use(present: Array) -> tuple[Array, Array]:
    """The places, among the thresholds with their ends, of each category's lower and upper one.

    A draw that lacks a category is fitted without it: its neighbours share one threshold, and the other has no
    estimate. The missing category itself runs from end to end, so that its turns have no say.
    """
    n_categories = present.shape[1]
    own_upper = np.where(present, np.arange(1, n_categories + 1), 0)
    highest_so_far = np.maximum.accumulate(own_upper, axis=1)
    lower = np.column_stack([np.zeros(len(present), int), highest_so_far[:, :-1]]) * present
    upper = np.where(present & (own_upper < highest_so_far[:, -1:]), own_upper, n_categories)
    return lower, upper


class OrdinalRefit(NewtonRefit):
    """True refits, also of draws that lack a category."""

    objective: Callable[[Units], OrdinalLikelihood]

    def solutions(self, units: Units, batches: Iterable[Array]) -> Array:
        likelihood, products = self.objective(units), bootstrap.unit_products(self.statistic)[0]
        p, tolerance, found = self.statistic.n_columns, newton.draw_tolerance(likelihood, 1), []
        for counts in batches:
            solutions, is_whole = np.empty((len(counts), p, 3)), likelihood.present(counts).all(axis=1)
            if is_whole.any():
                solutions[is_whole] = newton.refit(likelihood, products, [counts[is_whole]], 1)
            if len(lacking := counts[~is_whole]):
                # These have fewer thresholds than the fit, so its cross-products do not give their first step.
                start = likelihood.derivatives(np.zeros((len(lacking), p)), lacking)
                solutions[~is_whole] = newton.maximise(likelihood, start, lacking, tolerance).solutions
            found.append(solutions)
        return np.concatenate(found)
