"""Ratings compared on what two models share.

A model *covers* all the votes of its cell, but for those in groups, series or turns that it should have been in and is
not. Two ratings are matched on what they cover, as two means are on what they have.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ...arrays import Array
from ...progress import progress_bar
from ...shards import Postponed
from ..intervals.ratings import CellVotes, RatingRows, Ratings, presence_of, rate
from ..intervals.sample import Cells, Sample
from ..reading.absences import Attendance
from ..reading.turns import Unit
from .shared_groups import UNITS, Batch, Matching, Recuts, estimated_again, match_cells

# A new fit is not worth its time if it would drop under the first share of the votes, and move the difference by under
# the second share of its error.
FEW_VOTES, SLIGHT_MOVE = 0.02, 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedRatings(RatingRows):
    @cached_property
    def units(self) -> dict[Unit, Array]:
        """The number of each vote's unit, for each kind that the user named, finest first."""
        turns = self.cells[0].source.turns
        return {unit: turns.units(unit) for unit in turns.named_units}

    def _attendance(self, ratings: Ratings, unit: Unit) -> Attendance:
        votes, numbers = ratings.source.votes, self.units[unit]
        own = numbers[ratings.source.rows]
        presence = ratings.presence if unit == "group" else presence_of(votes, own, int(numbers.max()) + 1)
        return Attendance(votes, own, presence)

    @cached_property
    def _attendances(self) -> list[list[Attendance]]:
        """For each cell, one for each kind of unit."""
        return [[self._attendance(ratings, unit) for unit in self.units] for ratings in self.cells]

    @cached_property
    def has_fewer_votes(self) -> Array:
        """For each row, whether it lacks votes within the finest units that follow a schedule."""
        found = []
        for ratings, attendances in zip(self.cells, self._attendances, strict=True):
            finest = next((each for each in attendances if each.is_scheduled), None)
            found.append(finest.has_fewer_votes() if finest else np.zeros(len(ratings.n), bool))
        return np.concatenate(found)

    @property
    def lacks_units(self) -> Array:
        """For each row, whether it covers less than its cell."""
        sets, own_set = self.covered
        n_covered, n_in_cell = np.array(list(map(len, sets))), np.array([len(each.source.rows) for each in self.cells])
        return np.asarray(n_covered[own_set] < n_in_cell[self.cell])

    @cached_property
    def covered(self) -> tuple[list[Array], Array]:
        """Sets of votes, and the set that each row covers."""
        sets: list[Array] = []
        own_set = np.empty(len(self.cell), np.intp)
        for cell, (ratings, attendances) in enumerate(zip(self.cells, self._attendances, strict=True)):
            votes, rows = ratings.source.rows, np.flatnonzero(self.cell == cell)
            own_set[rows] = len(sets)
            sets.append(votes)
            lacks = np.array([each.lacks_units() for each in attendances]) | (ratings.n == 0)
            for model in np.flatnonzero(lacks.any(axis=0)).tolist():
                own_set[rows[model]] = len(sets)
                kept = [attendances[k].in_units_of(model) for k in np.flatnonzero(lacks[:, model])]
                sets.append(votes[np.logical_and.reduce(kept)])
        return sets, own_set

    def _sets_as_cells(self) -> Cells:
        """A cell for each set, with one vote from each of its finest units."""
        finest = next(iter(self.units.values()))
        one_each = [votes[np.unique(finest[votes], return_index=True)[1]] for votes in self.covered[0]]
        return Cells(Sample(self.cells[0].source.turns.in_new_cells(one_each)))

    @cached_property
    def _as_cells(self) -> Postponed[Cells]:
        return Postponed(self._sets_as_cells)

    def matchings(self, families: Sequence[Array]) -> list[Matching | None]:
        sets, own_set = self.covered
        return match_cells(self._as_cells, [own_set[rows] for rows in families], len(sets))


def _hardly_moves(ratings: Ratings, keep: Array, a: Array, b: Array) -> Array:
    """Whether each difference is much the same on the votes that are kept, by one step of Newton's method."""
    if 1 - keep.mean() >= FEW_VOTES or not ratings.n_used:
        return np.zeros(len(a), bool)
    votes, is_fitted = ratings.source.votes, np.isfinite(ratings.estimate)
    dropped = votes.take(np.flatnonzero(~keep))
    residuals, _ = dropped.at(np.where(is_fitted, ratings.estimate, 0))
    score = dropped.design.T @ (residuals * is_fitted[dropped.a] * is_fitted[dropped.b])
    move = score[is_fitted] @ ratings.bread
    variance = ratings.covariance[a, a] + ratings.covariance[b, b] - 2 * ratings.covariance[a, b]
    return np.asarray(is_fitted[a] & is_fitted[b] & ((move[a] - move[b]) ** 2 < SLIGHT_MOVE**2 * variance))


def _rated_on(source: CellVotes, keep: Array, compared: Array | slice) -> Ratings:
    """Without controls, a model with one opponent has no bearing on the others' differences, so it is left out."""
    source = source.take(keep).weighted()
    votes = source.votes
    if not source.names:
        met = votes.by_pair(None)
        matters = np.count_nonzero(met + met.T, axis=0) > 1
        matters[compared] = True
        source = source.take(matters[votes.a] & matters[votes.b])
    try:
        return rate(source)
    except ValueError:
        # In these votes a control follows from which models meet, so nothing can be rated.
        return rate(source.take(np.zeros(len(source.rows), bool)))


def _batch(places: Array, measurement: RatingRows, rows: Array) -> Batch:
    (family,) = measurement.families([np.unique(rows)])
    return Batch(places, measurement, family, *np.searchsorted(family.rows, rows))


@estimated_again.register
def _rated_again(measurement: MatchedRatings, recuts: Recuts, families: Sequence[Array]) -> Iterator[Batch]:
    """All of a cell's ratings are fitted again, once for each two sets that are compared."""
    sets, own_set = measurement.covered

    @cache
    def has_unit(own: int, unit: Unit) -> Array:
        return np.bincount(measurement.units[unit][sets[own]], minlength=measurement.units[unit].max() + 1) > 0

    needs = np.vstack([measurement.cell[recuts.rows], np.sort(own_set[recuts.rows], axis=0), recuts.units])
    distinct, fit_of_pair = np.unique(needs, axis=1, return_inverse=True)
    stands = np.zeros(len(recuts.places), bool)
    with progress_bar(distinct.shape[1], "shared groups", "fits") as bar:
        for k, (one, other, first_set, second_set, place) in enumerate(distinct.T.tolist()):
            pairs, unit = np.flatnonzero(fit_of_pair.ravel() == k), UNITS[place]
            is_shared = has_unit(first_set, unit) & has_unit(second_set, unit)
            cells = [measurement.cells[cell] for cell in dict.fromkeys([one, other])]
            kept = [is_shared[measurement.units[unit][each.source.rows]] for each in cells]
            # To drop part of a group would also change the equal weights of its other votes.
            if one == other and (unit == "group" or not cells[0].source.equal_groups):
                stands[pairs] = _hardly_moves(cells[0], kept[0], *measurement.place[recuts.rows[:, pairs]])
            if len(pairs := pairs[~stands[pairs]]):
                a, b = models = measurement.place[recuts.rows[:, pairs]]
                # Across two cells, a rating is centred on all the models.
                compared = models if one == other else slice(None)
                again = [_rated_on(each.source, keep, compared) for each, keep in zip(cells, kept, strict=True)]
                rows = np.array([a, b + len(again[0].n) * (one != other)])
                yield _batch(recuts.places[pairs], RatingRows.of(again, measurement.scale), rows)
            bar.update()
    if stands.any():
        yield _batch(recuts.places[stands], measurement, recuts.rows[:, stands])
