"""Ratings from votes between two models: which models can be rated, their strengths, and their differences.

Every vote bears on every rating, so the contributions are a dense matrix of groups × models. The sums that the result
asks for come from the sparse scores instead.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...arrays import Array, quadratic, ratio
from ...estimation.bradley_terry import Votes, fit, inverse_root
from ...exceptions import UnavailableError
from ...inference.cr2.sparse_rows import Adjusted, SparseRows, adjust, group_sums
from ...inference.estimates import Estimates
from ...inference.guard.bounded import WilsonTest, run_share, unseen_error, unseen_when_centred
from ...inference.guard.sums import GuardSums
from ...shards import Shards
from ..reading.turns import Turns
from .contributions import FamilySums, GuardProducts, column_products
from .limits import RowEstimates
from .measurement import CANCELLED, NO_TURNS, ONE_CONVERSATION, Family, Measurement

NEVER_LOSES, NEVER_WINS = "it never loses or ties", "it never wins or ties"
ALWAYS_ABOVE = "no chain of wins or ties leads to it from the rated models"
ALWAYS_BELOW = "no chain of wins or ties leads from it to the rated models"
NEVER_MEETS = "it never meets the rated models, even through others"
NOT_ORDERED = "no chain of wins or ties links it with the rated models"
SEPARATED = "the controls tell some wins from losses perfectly"
LONE_LINK = "one $group alone links some of the models to the others"


class CellVotes(NamedTuple):
    """The usable votes of one cell."""

    votes: Votes
    turns: Turns  # of all the cells
    rows: Array  # the votes' places among those
    models: Array  # the numbers that this cell's models have in all the cells
    names: Sequence[Hashable]  # of the covariates
    equal_groups: bool

    def take(self, keep: Array) -> "CellVotes":
        return self._replace(votes=self.votes.take(np.flatnonzero(keep)), rows=self.rows[keep])

    def weighted(self) -> "CellVotes":
        """With weights of mean 1. Those of ``equal_groups`` depend on which votes are left."""
        weights = self.turns.at(self.rows).equal_weights() if self.equal_groups else self.votes.weights
        return self._replace(votes=replace(self.votes, weights=weights * ratio(len(weights), weights.sum())))


@dataclass(frozen=True, eq=False)
class Ratings:
    """A row for each of a cell's models, and then one for each covariate. Strengths are in logits."""

    source: CellVotes
    estimate: Array
    reasons: Array  # why a row has no finite estimate
    n: Array
    presence: sparse.csr_array  # groups × models: 1 where the model has a vote
    n_used: int  # the votes behind the finite estimates
    # The contributions, groups × rows, are scores @ bread. That product is dense, so it is never formed.
    scores: sparse.csr_array
    bread: Array
    # For each row less another, and in a last column for each row by itself.
    df: Array
    unseen: Array  # for each row, the error that a run of unseen votes would bring
    lead: Array  # for each row, the share of wins less that of losses

    @cached_property
    def covariance(self) -> Array:
        return self.bread.T @ column_products(self.scores, self.scores) @ self.bread

    def covariance_with(self, other: "Ratings") -> Array:
        """Σ_g u_g u_g′ between these rows and a cell's."""
        if other is self:
            return self.covariance
        return self.bread.T @ column_products(self.scores, other.scores) @ other.bread

    def n_shared(self, other: "Ratings") -> Array:
        """The groups in which each of these models and each of a cell's both have a vote."""
        return column_products(self.presence, other.presence)

    @property
    def rated(self) -> Array:
        """The models that have a finite rating, by their numbers in all the cells."""
        return self.source.models[np.isfinite(self.estimate[: len(self.n)])]

    @cached_property
    def n_groups(self) -> Array:
        return np.bincount(self.presence.indices, minlength=self.presence.shape[1])


class Standing(NamedTuple):
    is_rated: Array
    limit: Array  # for the other models: ±∞ if the likelihood rises without end, and otherwise NaN
    reasons: Array


def _largest_circle(beats: Array, n: Array) -> Array:
    """The most models, and then the most votes, among which a chain of wins leads from each to each other."""
    component = csgraph.connected_components(beats, connection="strong")[1]
    return component == np.lexsort([np.bincount(component, n), np.bincount(component)])[-1]


def _reached(edges: Array, start: Array) -> Array:
    return np.isfinite(csgraph.dijkstra(edges, indices=np.flatnonzero(start), min_only=True))


def standing(votes: Votes, n: Array, n_groups: Array) -> Standing:
    """Strengths are finite only within a circle of wins (Ford 1957), in which a tie is a win for both.

    A model that one group alone has seen is left out too. Its error is unknown, and through the mean that the
    strengths are centred on it would make every other error unknown.
    """
    beats = (votes.by_pair(votes.wins) + votes.by_pair(1 - votes.wins).T) > 0
    in_circle = _largest_circle(beats, n)
    is_rated = _largest_circle(beats & np.outer(n_groups > 1, n_groups > 1), n)
    if is_rated.sum() < 2:
        is_rated = in_circle
    never_loses, never_wins = ~beats.any(axis=0), ~beats.any(axis=1)
    if is_rated.sum() < 2:
        is_rated, above, below, is_linked = np.zeros(len(n), bool), never_loses, never_wins, np.ones(len(n), bool)
    else:
        above, below, is_linked = (_reached(edges, is_rated) for edges in (beats.T, beats, beats | beats.T))
    cases = {
        "": is_rated,
        NO_TURNS: n == 0,
        NEVER_MEETS: ~is_linked,
        NEVER_LOSES: never_loses,
        NEVER_WINS: never_wins,
        ONE_CONVERSATION: above & below & (n_groups == 1),
        LONE_LINK: above & below,
        ALWAYS_ABOVE: above,
        ALWAYS_BELOW: below,
    }
    limit = np.select([above & ~below, below & ~above], [np.inf, -np.inf], np.nan)
    return Standing(is_rated, limit, np.select(list(cases.values()), list(cases), NOT_ORDERED).astype(object))


def _unseen(votes: Votes, scores: sparse.csr_array, information: Array, n: Array, n_groups: Array) -> Array:
    """The guard's ``unseen_error`` for each model's share of wins."""
    k, total = votes.n_models, votes.by_model(votes.weights)
    powers = sparse.csr_array((scores.data**2, scores.indices, scores.indptr), scores.shape)
    squares = powers.sum(axis=0)[:k]
    powers.data *= scores.data
    cubes = powers.sum(axis=0)[:k]
    spread, se = np.diag(information)[:k] / total, np.sqrt(squares) / total
    return unseen_error(spread, run_share(n_groups, n, np.where(se > 1e-12, se, 0), cubes / total**3))


def presence_of(votes: Votes, group: Array, n_groups: int) -> sparse.csr_array:
    """Groups × models, with 1 where the model has a vote."""
    places = np.sort((group * votes.n_models + np.array([votes.a, votes.b])).ravel())
    places = places[np.append(True, places[1:] != places[:-1])[: len(places)]]
    starts = np.append(0, np.cumsum(np.bincount(places // votes.n_models, minlength=n_groups)))
    # Narrow types halve the memory of a million groups.
    parts = np.ones(len(places), np.float32), (places % votes.n_models).astype(np.int32), starts.astype(np.int32)
    return sparse.csr_array(parts, (n_groups, votes.n_models))


def _cr2(votes: Votes, coefficients: Array, group: Array, n_groups: int) -> tuple[Array, Array, Adjusted]:
    """The information, its inverse root, and the adjusted residuals."""
    residuals, working_weights = votes.at(coefficients)
    information = votes.information(working_weights)
    root = inverse_root(information, votes.n_models)
    rows = SparseRows(votes.design, residuals, working_weights, group, n_groups)
    return information, root, adjust(rows, information, root, working_weights * votes.quadratic(root @ root.T))


def rate(source: CellVotes) -> Ratings:
    """Fit the models that can be rated, on the votes among them."""
    # The copy keeps the design, which it will cache, out of the result.
    votes, names = replace(source.votes), source.names
    group, n_groups = source.turns.group[source.rows], source.turns.n_groups
    n, presence = votes.by_model(None), presence_of(votes, group, n_groups)
    groups_of_model = np.bincount(presence.indices, minlength=votes.n_models)
    is_rated, limit, reasons = standing(votes, n, groups_of_model)
    size = votes.n_models + len(names)
    estimate, unseen, lead = np.append(limit, np.full(len(names), np.nan)), np.zeros(size), np.zeros(size)
    df = np.full((size, size + 1), np.nan)
    no_scores, no_bread = sparse.csr_array((n_groups, 0)), np.empty((0, size))
    unrated = Ratings(source, estimate, reasons, n, presence, 0, no_scores, no_bread, df, unseen, lead)
    if not is_rated.any():
        return unrated

    if not is_rated.all():
        used, place = np.flatnonzero(is_rated[votes.a] & is_rated[votes.b]), np.cumsum(is_rated) - 1
        votes, group = votes.take(used), group[used]
        votes = replace(votes, a=place[votes.a], b=place[votes.b], n_models=int(is_rated.sum()))
        groups_of_model = np.bincount(presence_of(votes, group, n_groups).indices)
    # A covariate that is 0 in all these votes changes nothing, and has no estimate.
    if not (varies := np.asarray(votes.covariates.any(axis=1))).all():
        votes = replace(votes, covariates=votes.covariates[varies])
    coefficients = fit(votes, [name for name, keep in zip(names, varies, strict=True) if keep])
    if coefficients is None:
        return replace(unrated, reasons=np.where(is_rated, SEPARATED, reasons))

    information, root, adjusted = _cr2(votes, coefficients, group, n_groups)
    scores = group_sums(votes.design, adjusted.residuals, group, n_groups)

    # The light groups are not in the effective number, so the groups that have either model bound it.
    n_all = np.count_nonzero(np.bincount(group))
    counts = np.append(groups_of_model, np.full(varies.sum(), n_all))
    most = np.minimum(counts[:, None] + np.append(counts, 0), n_all)
    own_df = np.maximum(np.fmin(adjusted.effective_groups, most) - 1, 1)

    fitted, bread = np.flatnonzero(np.append(is_rated, varies)), np.zeros((len(coefficients), size))
    estimate[fitted], bread[:, fitted] = coefficients, root @ root.T
    df[np.ix_(fitted, np.append(fitted, size))] = np.where(adjusted.is_lone, np.nan, own_df)
    unseen[fitted[: votes.n_models]] = _unseen(votes, scores, information, votes.by_model(None), groups_of_model)
    margins = votes.by_pair(votes.weights * (2 * votes.wins - 1))
    lead[fitted[: votes.n_models]] = (margins - margins.T).sum(axis=1) / votes.by_model(votes.weights)
    return Ratings(source, estimate, reasons, n, presence, len(group), scores, bread, df, unseen, lead)


class Scale(NamedTuple):
    centre: float
    logit: float  # one logit, in the scale's points


def _estimates(effect: Array, variance: Array, df: Array, unseen: Array, logit: Array) -> RowEstimates:
    se = np.where(np.isnan(df), np.nan, np.sqrt(np.maximum(variance, 0)))
    error = np.where(np.isnan(df), 0, unseen * logit)
    return RowEstimates(effect, se, df, (WilsonTest("step", error, error, df, logit=logit),))


class Contrast(NamedTuple):
    """Differences of strengths, in logits."""

    effect: Array
    variance: Array
    df: Array
    unseen: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingRows(Measurement):
    """The rows come cell after cell."""

    cells: Sequence[Ratings]
    cell: Array
    place: Array  # within the cell
    scale: Scale

    why_no_average = (
        "Ratings from different cells have no average. For an overall rating, leave out by=, and use weights= if the "
        "cells should count equally."
    )

    @classmethod
    def of(cls, cells: Sequence[Ratings], scale: Scale) -> Self:
        def joined(values: Callable[[Ratings], Array]) -> Array:
            return np.concatenate([values(each)[: len(each.n)] for each in cells])

        sizes = [len(each.n) for each in cells]
        cell, strength = np.repeat(np.arange(len(cells)), sizes), joined(lambda each: each.estimate)
        # A change in one model's strength moves the mean too.
        own_share = 1 - 1 / np.maximum(np.bincount(cell, np.isfinite(strength))[cell], 2)
        estimates = _estimates(
            scale.centre + scale.logit * strength,
            scale.logit**2 * joined(lambda each: np.diag(each.covariance)),
            joined(lambda each: each.df[:, -1]),
            joined(lambda each: unseen_when_centred(each.unseen, each.lead, np.diag(each.covariance))),
            scale.logit * own_share,
        )
        n_groups, reasons = joined(lambda each: each.n_groups), joined(lambda each: each.reasons)
        lacks_error = np.isnan(estimates.se) & (reasons == "")
        reasons = np.where(lacks_error, np.where(n_groups == 1, ONE_CONVERSATION, LONE_LINK), reasons)
        place = np.concatenate([np.arange(size) for size in sizes])
        n = joined(lambda each: each.n)
        return cls(
            estimates,
            n,
            n_groups,
            reasons,
            Shards(cells),  # type: ignore[arg-type]  # ``families`` stands in for the contributions
            cells=cells,
            cell=cell,
            place=place,
            scale=scale,
        )

    def _products(self, rows: Array, of_cells: Callable[[Ratings, Ratings], Array]) -> Array:
        found = np.empty((len(rows), len(rows)))
        parts = [(self.cells[k], np.flatnonzero(self.cell[rows] == k)) for k in np.unique(self.cell[rows])]
        for stop, (one, down) in enumerate(parts, 1):
            for other, across in parts[:stop]:
                block = of_cells(one, other)[np.ix_(self.place[rows[down]], self.place[rows[across]])]
                found[np.ix_(down, across)], found[np.ix_(across, down)] = block, block.T
        return found

    def families(self, rows: Sequence[Array]) -> Iterator[Family]:
        for own in rows:
            covariance = self.scale.logit**2 * self._products(own, Ratings.covariance_with)
            # A rating is bounded in the guard's terms, so it needs none of the sums that the other rules read.
            sums = GuardSums(*np.zeros((len(GuardSums._fields), len(own))))
            cross = GuardProducts(*np.zeros((len(GuardProducts._fields), 0, 0)))
            yield Family(own, FamilySums(covariance, self._products(own, Ratings.n_shared), np.empty(0), sums, cross))

    def covariance(self, family: Family) -> Array:
        return family.sums.covariance

    def lifts(self, family: Family, first: Array, second: Array) -> Estimates:
        raise UnavailableError(
            "A rating's zero is arbitrary, so a ratio of two means nothing. A difference in logits is the log of the "
            "odds that a beats b."
        )

    def differences(self, family: Family, first: Array, second: Array, factor: Array | float = 1.0) -> Estimates:
        """Only ``lifts`` gives a ``factor``."""
        a, b = family.rows[first], family.rows[second]
        found = np.empty((len(Contrast._fields), len(a)))
        for one, other in set(zip(self.cell[a].tolist(), self.cell[b].tolist(), strict=True)):
            own = (self.cell[a] == one) & (self.cell[b] == other)
            i, j = self.place[a[own]], self.place[b[own]]
            with np.errstate(invalid="ignore"):  # two strengths may be infinite
                found[:, own] = _within(self.cells[one], i, j) if one == other else self._between(one, other, i, j)
        effect, variance, df, unseen = found
        logit = np.full(len(a), self.scale.logit)
        return _estimates(logit * effect, logit**2 * variance, df, unseen, logit)

    def _between(self, one: int, other: int, i: Array, j: Array) -> Contrast:
        """A model's strength in one cell less that in another, both centred on the models that both cells rate."""
        x, y = self.cells[one], self.cells[other]
        rated = [each.rated for each in (x, y)]
        shared = np.intersect1d(rated[0], rated[1])

        def centred(k: int, places: Array) -> tuple[Array, Array]:
            estimate, common = self.cells[k].estimate, np.searchsorted(self.cells[k].source.models, shared)
            contrasts = np.eye(len(estimate))[:, places]
            contrasts[common] -= ratio(1, len(shared))
            return estimate[places] - (estimate[common].mean() if len(shared) > 1 else np.nan), contrasts

        (in_x, c), (in_y, d) = centred(one, i), centred(other, j)
        apart = quadratic(x.covariance, c) + quadratic(y.covariance, d)
        variance = apart - 2 * (c * (x.covariance_with(y) @ d)).sum(axis=0)
        df = np.where(np.isnan(in_x - in_y), np.nan, np.minimum(x.df[i, -1], y.df[j, -1]))
        variance = np.where(variance < CANCELLED * apart, 0, variance)
        return Contrast(in_x - in_y, variance, df, np.maximum(x.unseen[i], y.unseen[j]))


def _within(cell: Ratings, i: Array, j: Array) -> Contrast:
    apart = cell.covariance[i, i] + cell.covariance[j, j]
    variance = apart - 2 * cell.covariance[i, j]
    variance = np.where(variance < CANCELLED * apart, 0, variance)
    unseen = np.maximum(cell.unseen[i], cell.unseen[j])
    return Contrast(cell.estimate[i] - cell.estimate[j], variance, cell.df[i, j], unseen)
