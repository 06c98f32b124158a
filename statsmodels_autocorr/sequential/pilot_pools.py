"""A pilot's conversations as a pool for simulated studies."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, ratio
from ..inference.estimates import Estimates, Rival
from ..inference.guard import GuardedRows
from ..inference.guard_sums import GuardSums
from ..inference.statistic import Statistic
from .studies import Pool

MOST_COEFFICIENTS = 8
# For each set of guarded rows, a conversation has its number of turns, its Σa², and its GuardSums.
N_PARTS = 2 + len(GuardSums._fields)


def _parts(rows: GuardedRows) -> list[Array]:
    groups = rows.groups
    sums = GuardSums.by_conversation(rows.weights, rows.residuals, groups.sum, groups.sizes)
    return [groups.sizes, groups.sum(rows.weights**2), *sums]


@dataclass(frozen=True, eq=False)
class FitPool(Pool):
    """For the guard, a study keeps the pilot's residuals, and its row weights a up to a factor."""

    is_coarse: list[bool]  # for each set of guarded rows

    @classmethod
    def of(cls, statistic: Statistic, contrast: Array) -> "FitPool":
        """For a whitened contrast c. The other coefficients are those in whose directions A_g c varies most."""
        shard, unit = statistic.shards.only(), contrast[:, None] / np.linalg.norm(contrast)
        responses = shard.by_conversation(lambda block: block.responses(unit)[..., 0])
        others = np.linalg.qr(unit, "complete").Q[:, 1:]
        directions = np.linalg.eigh(others.T @ (responses.T @ responses) @ others).eigenvectors
        basis = np.hstack([others @ directions, unit])[:, -MOST_COEFFICIENTS:]
        information = shard.by_conversation(lambda block: basis.T @ block.responses(basis))
        scores = shard.by_conversation(lambda block: block.scores() @ basis)
        guarded = statistic.guard.guarded_rows(unit[:, 0])
        parts = np.column_stack([np.empty((len(scores), 0)), *(part for rows in guarded for part in _parts(rows))])
        return cls(information, scores, parts, [rows.is_coarse for rows in guarded])

    def rivals(self, totals: Array, n_groups: int, plain: Estimates) -> list[Rival]:
        rivals = []
        for start, is_coarse in zip(range(0, totals.shape[1], N_PARTS), self.is_coarse, strict=True):
            nobs, squares, *sums = totals[:, start : start + N_PARTS].T
            # To estimate the same thing, a study divides the weights by its share of the pilot's Σa².
            unit = ratio(self.guard_parts[:, start + 1].sum(), np.sqrt(squares))
            normalised = GuardSums(*sums).with_weights_times(ratio(1, np.sqrt(squares)))
            rivals += normalised.rivals(plain, unit, nobs, np.full(len(nobs), n_groups), is_coarse)
        return rivals
