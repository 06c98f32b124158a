"""Ratings compared on the groups that two models share.

A model with no votes on the hard prompts has too high a rating, as it would have too high a mean. But an arena draws
its pairs at random, and a model that was not drawn for a prompt lacks nothing. So a model *covers* all the groups of
its cell, unless the votes show that it should have been in those that it is absent from.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse, special

from ...arrays import Array, ratio
from ...progress import progress_bar
from ..intervals.contributions import column_products, products, rows_of
from ..intervals.ratings import CellVotes, RatingRows, Ratings, rate
from ..intervals.sample import Overlap
from .shared_groups import Batch, Matching, Recuts, estimated_again, matching_of

# A fixed schedule may lack some verdicts, so it may miss this share of the meetings that random draws would miss.
SCHEDULED = 0.5
# Absences that random draws would bring about less often than this are not put down to chance.
BY_CHANCE = 1e-3


def _is_scheduled(ratings: Ratings) -> bool:
    """Whether two models that ever meet do so in nearly every group that has both, as against a baseline.

    Random draws, of λ votes for each such chance to meet, would miss a share e^−λ of them. A group of two models shows
    nothing, since they must have met.
    """
    votes, group, *_ = ratings.source
    has_three = np.diff(ratings.presence.indptr) >= 3
    pair = np.minimum(votes.a, votes.b) * votes.n_models + np.maximum(votes.a, votes.b)
    ever_meet = np.bincount(pair, minlength=votes.n_models**2) > 0
    presence = ratings.presence[has_three]
    n_chances = column_products(presence, presence).ravel()[ever_meet].sum()

    meetings = np.sort((group * votes.n_models**2 + pair)[has_three[group]])
    n_missed = n_chances - np.count_nonzero(np.diff(meetings, prepend=-1))
    return bool(n_missed < SCHEDULED * n_chances * np.exp(-ratio(len(meetings), n_chances)))


def lacks_groups(ratings: Ratings) -> Array:
    """Whether each model is absent from groups that it should have been in.

    That can be told only if some model is in most groups. Under a fixed schedule every absence then counts. Otherwise a
    model with a share p of the votes is expected to miss Σ_g (1 − p)^n_g groups, of n_g votes each. Its absences count
    if they far exceed that, by Poisson's tail, and it was expected in most groups.
    """
    sizes, n_of_size = np.unique(np.bincount(ratings.source.group), return_counts=True)
    sizes, n_of_size = sizes[sizes > 0], n_of_size[sizes > 0]
    n_groups = n_of_size.sum()
    n_absent = n_groups - ratings.n_groups
    if not n_absent.any() or 2 * ratings.n_groups.max() <= n_groups:
        return np.zeros(len(n_absent), bool)
    if _is_scheduled(ratings):
        return np.asarray(n_absent > 0)
    expected = (1 - ratings.n[:, None] / len(ratings.source.group)) ** sizes @ n_of_size
    return np.asarray((2 * expected < n_groups) & (special.pdtrc(n_absent - 1, expected) < BY_CHANCE))


def _covered(rows: RatingRows) -> tuple[sparse.csr_array, Array]:
    """Sets of groups, as the rows of a 0/1 matrix, and the set that each of the table's rows covers."""
    sets, own_set = [], []
    n_sets = 0
    for ratings in rows.cells:
        lacks = lacks_groups(ratings)
        whole_cell = sparse.csr_array([np.diff(ratings.presence.indptr) > 0], dtype=float)
        sets += [whole_cell, *([ratings.presence[:, lacks].T] if lacks.any() else [])]
        own_set.append(n_sets + lacks * np.cumsum(lacks))
        n_sets += 1 + int(lacks.sum())
    return sparse.vstack(sets, format="csr"), np.concatenate(own_set)


def vote_matchings(rows: RatingRows, families: Sequence[Array]) -> list[Matching | None]:
    """One for each family, or None where its rows cover the same groups."""
    sets, own_set = _covered(rows)

    def matching(family: Array) -> Matching | None:
        distinct, place = np.unique(own_set[family], return_inverse=True)
        if len(distinct) < 2:
            return None
        covered, has_votes = rows_of(sets, distinct), rows.n[family] > 0
        n_shared = products(covered, covered)[np.ix_(place, place)] * np.outer(has_votes, has_votes)
        return matching_of(family, {"group": Overlap(n_shared, n_shared, np.zeros(()))}, np.zeros((), bool))

    return [matching(family) for family in families]


def _rated_on(source: CellVotes, groups: Array, compared: Array | slice) -> Ratings:
    """Without controls, a model with one opponent has no bearing on the others' differences, so it is left out."""
    votes, keep = source.votes, groups[source.group]
    if not source.names:
        met = votes.by_pair(None)
        matters = np.count_nonzero(met + met.T, axis=0) > 1
        matters[compared] = True
        keep &= matters[votes.a] & matters[votes.b]
    try:
        return rate(source.take(keep))
    except ValueError:
        # In these groups a control follows from which models meet, so nothing can be rated.
        return rate(source.take(np.zeros(len(source.group), bool)))


@estimated_again.register
def _rated_again(measurement: RatingRows, recuts: Recuts, families: Sequence[Array]) -> Iterator[Batch]:
    """All of a cell's ratings are fitted again, once for each set of shared groups."""
    sets, own_set = _covered(measurement)
    needs = np.concatenate([measurement.cell[recuts.rows], np.sort(own_set[recuts.rows], axis=0)])
    distinct, fit_of_pair = np.unique(needs, axis=1, return_inverse=True)

    with progress_bar(len(recuts.places), "shared groups", "pairs") as bar:
        for k, (one, other, *two_sets) in enumerate(distinct.T):
            pairs, shared = np.flatnonzero(fit_of_pair.ravel() == k), sets[two_sets].sum(axis=0) == 2
            places = measurement.place[recuts.rows[:, pairs]]
            # Across two cells, a rating is centred on all the models.
            compared = {one: places} if one == other else {one: np.s_[:], other: np.s_[:]}
            cells = [_rated_on(measurement.cells[cell].source, shared, own) for cell, own in compared.items()]
            again = RatingRows.of(cells, measurement.scale)
            new_rows = np.array([places[0], places[1] + len(cells[0].n) * (one != other)])
            (family,) = again.families([np.unique(new_rows)])
            yield Batch(recuts.places[pairs], again, family, *np.searchsorted(family.rows, new_rows))
            bar.update(len(pairs))
