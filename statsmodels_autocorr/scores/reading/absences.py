"""Which models lack votes that they should have had.

A model with no votes on the hard prompts has too high a rating, as it would have too high a mean. But an arena draws
its pairs at random, and a model that was not drawn for a prompt lacks nothing. Only the pattern of the votes tells the
two apart. Here a *unit* is a group, or a turn or series within one, and a *meeting* is all the votes between two models
in one unit.
"""

from functools import cached_property

import numpy as np
from scipy import optimize, sparse, special

from ...arrays import Array, ratio
from ...estimation.bradley_terry import Votes

# A schedule may lack some verdicts. So this share of the units counts as all, and it may miss this share of the
# meetings that random draws would miss.
NEARLY_ALL, MISSED = 0.9, 0.5
# A shortfall that random draws would bring about less often than this is not put down to chance.
BY_CHANCE = 1e-3
# The same for the median model, whose shortfall only shows how the votes were drawn.
MEDIAN_BY_CHANCE = 0.05


def loses_more(lost: Array, n: Array) -> Array:
    """Whether each model loses far more of its n votes than the others in its cell do. A row is a cell."""
    expected = n * ratio(lost.sum(axis=1), n.sum(axis=1))[:, None]
    return np.asarray((lost > 0) & (special.pdtrc(lost - 1, expected) < BY_CHANCE))


class Attendance:
    """The units in which each model has votes. ``presence`` is units × models, with 1 at those."""

    def __init__(self, votes: Votes, unit: Array, presence: sparse.csr_array) -> None:
        self.votes, self.unit, self.presence = votes, unit, presence
        self.n_models_in_unit = np.diff(presence.indptr)
        self.n_units = np.count_nonzero(self.n_models_in_unit)
        self.n_present = np.bincount(presence.indices, minlength=votes.n_models)

    @property
    def is_dense(self) -> bool:
        """Whether two models are in most units. Otherwise an absence shows nothing."""
        return bool(np.count_nonzero(2 * self.n_present > self.n_units) >= 2)

    @cached_property
    def unit_of_meeting(self) -> Array:
        votes = self.votes
        pair = np.minimum(votes.a, votes.b) * votes.n_models + np.maximum(votes.a, votes.b)
        return np.unique(self.unit * votes.n_models**2 + pair) // votes.n_models**2

    @cached_property
    def chances(self) -> sparse.csr_array:
        """Units × models: how many of the opponents that a model ever meets are in each of its units."""
        met = self.votes.by_pair(None)
        return self.presence.multiply(self.presence @ sparse.csr_array((met + met.T > 0).astype(float))).tocsr()

    @cached_property
    def is_scheduled(self) -> bool:
        """Whether two models that ever meet seldom fail to in a unit that has both, as against a baseline.

        Random draws, of λ votes for each such chance to meet, would miss a share e^−λ of them. A unit of two models
        shows nothing, since they must have met. If no model is in nearly all units and no unit has all models, those
        in a unit were themselves drawn.
        """
        is_anchored = self.n_present.max() >= NEARLY_ALL * self.n_units
        if not self.is_dense or not (is_anchored or self.n_models_in_unit.max() == np.count_nonzero(self.n_present)):
            return False
        has_three = self.n_models_in_unit >= 3
        n_chances, n_votes = self.chances.sum(axis=1)[has_three].sum() / 2, np.count_nonzero(has_three[self.unit])
        n_missed = n_chances - np.count_nonzero(has_three[self.unit_of_meeting])
        return bool(n_missed < MISSED * n_chances * np.exp(-ratio(n_votes, n_chances)))

    def lacks_units(self) -> Array:
        """Whether each model is absent from units that it should have been in.

        Under a schedule every absence counts. Otherwise a model with a share p of the votes is expected to miss
        Σ_u (1 − p)^(c n_u) units, of n_u votes each, with c = 1. If the median model plainly misses more, one draw
        brings several votes, and c is lowered to fit that model. Absences count if they far exceed those expected, by
        Poisson's tail, and the model was expected in most units.
        """
        n_absent = self.n_units - self.n_present
        if not self.is_dense or not n_absent.any():
            return np.zeros(len(n_absent), bool)
        if self.is_scheduled:
            return np.asarray(n_absent > 0)
        n_votes = np.bincount(self.unit)
        sizes, n_of_size = np.unique(n_votes[n_votes > 0], return_counts=True)
        share = self.votes.by_model(None) / len(self.unit)

        def expected(c: float) -> Array:
            return np.asarray((1 - share[:, None]) ** (c * sizes) @ n_of_size)

        def excess(c: float) -> float:
            return float(np.median((n_absent - expected(c))[share > 0]))

        def chance(c: float) -> Array:
            return np.where(n_absent > 0, special.pdtrc(n_absent - 1, expected(c)), 1)

        c = optimize.brentq(excess, 0, 1) if np.median(chance(1)[share > 0]) < MEDIAN_BY_CHANCE and excess(1) > 0 else 1
        return np.asarray((2 * expected(c) < self.n_units) & (chance(c) < BY_CHANCE))

    def has_fewer_votes(self) -> Array:
        """Whether each model has far fewer votes for each chance to meet than is usual in its units."""
        n_votes = np.bincount(self.unit, minlength=self.presence.shape[0])
        usual = np.nan_to_num(ratio(n_votes, self.chances.sum(axis=1) / 2), posinf=0)
        return np.asarray(special.pdtr(self.votes.by_model(None), usual @ self.chances) < BY_CHANCE)

    def in_units_of(self, model: int) -> Array:
        """Whether each vote is in a unit that has this model."""
        return np.asarray(self.presence[:, [model]].toarray()[self.unit, 0] > 0)
