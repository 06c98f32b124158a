"""What each conversation contributes to each row of a table. Products of contributions are covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from ...arrays import CACHE, Array, ratio, spans
from ...inference.guard.sums import GuardSums
from ...progress import progress_bar
from ..reading.turns import Entries

# Above this share of filled places, a dense product is the faster.
DENSE = 0.05

Matrix: TypeAlias = Array | sparse.csr_array


def rows_of(matrix: sparse.csr_array, rows: Array) -> Matrix:
    """Some rows, in the form in which their products are the faster."""
    chosen = matrix[rows]
    size = len(rows) * matrix.shape[1]
    return chosen.toarray() if size <= CACHE or chosen.nnz > DENSE * size else chosen


def products(left: Matrix, right: Matrix) -> Array:
    found = left @ right.T
    return found if isinstance(found, np.ndarray) else found.toarray()


def column_products(left: sparse.csr_array, right: sparse.csr_array) -> Array:
    """left′right, for matrices with a row a group. They are dense only a few rows at a time, if that is faster."""
    n_rows, n_columns = left.shape
    if left.nnz <= DENSE * n_rows * n_columns:
        return np.asarray((left.T @ right).toarray())
    total = np.zeros((n_columns, right.shape[1]))
    for span in spans(n_rows, 4 * CACHE // n_columns):
        block = left[span].toarray()
        total += block.T @ (block if right is left else right[span].toarray())
    return total


class Linearised(NamedTuple):
    """Each cell's estimate in the guard's terms: a weight a and a residual e for each turn, whose product is its part.

    With ``repeats``, a and e are given for each entry, and stand for that many turns.
    """

    entries: Entries
    a: Array
    e: Array
    repeats: Array | None = None

    def by_entry(self) -> GuardSums:
        if self.repeats is None:
            return GuardSums.by_group(self.a, self.e, self.entries.sum, self.entries.turns.sizes)
        return GuardSums.by_group(self.a, self.e, partial(np.multiply, self.repeats), self.repeats)

    def difference_by_group(self, first: int, second: int, groups: Array) -> GuardSums:
        """The part that each of some conversations has in the sums of one cell less another."""
        cell, group = (self.entries.turns.spread(each) for each in (self.entries.cell, self.entries.group))
        turns = np.flatnonzero((cell == first) | (cell == second))
        a = np.where(cell[turns] == first, self.a[turns], -self.a[turns])
        sum_rows = partial(np.bincount, np.searchsorted(groups, group[turns]), minlength=len(groups))
        return GuardSums.by_group(a, self.e[turns], sum_rows, sum_rows(np.ones(len(turns))))


class GroupTotals(NamedTuple):
    """Each conversation's turns, and its totals of a, e and u = ae, with a row for each row of the table."""

    n: sparse.csr_array
    a: sparse.csr_array
    e: sparse.csr_array
    u: sparse.csr_array


class GuardProducts(NamedTuple):
    """Sums over conversations of the products of their totals, for every two rows x and y."""

    both: Array  # the conversations that are in both
    n: Array
    a: Array
    e: Array
    u: Array
    u2_u: Array  # Σ u_x² u_y

    @classmethod
    def of(cls, totals: GroupTotals, rows: Array) -> Self:
        n, a, e, u = (rows_of(each, rows) for each in totals)
        has = (n > 0).astype(float)
        return cls(*(products(left, right) for left, right in [(has, has), (n, n), (a, a), (e, e), (u, u), (u * u, u)]))


class FamilySums(NamedTuple):
    """Sums over conversations, for every two rows a and b of a family. They add up over shards."""

    covariance: Array  # Σ u_a u_b
    n_shared: Array
    working: Array  # for means, the tr(P_a P_b) behind a difference's df; otherwise empty
    own: GuardSums  # of each row by itself
    cross: GuardProducts

    def of_differences(self, first: Array, second: Array, factor: Array | float = 1.0) -> GuardSums:
        """The guard's sums for the rows at ``first`` less ``factor`` times those at ``second``, as in a regression.

        Sums over turns add. A conversation's totals add before they are squared or cubed, which brings in products.
        """
        x, y = self.own.each(lambda sums: sums[first]), self.own.each(lambda sums: sums[second]).times(-factor)
        sums, cross = GuardSums(*map(np.add, x, y)), self.cross
        return sums._replace(
            n_groups=sums.n_groups - cross.both[first, second],
            group_n2=sums.group_n2 + 2 * cross.n[first, second],
            group_a2=sums.group_a2 - 2 * factor * cross.a[first, second],
            group_e2=sums.group_e2 + 2 * cross.e[first, second],
            group_u2=abs(sums.group_u2 - 2 * factor * cross.u[first, second]),
            group_u3=sums.group_u3 - 3 * factor * (cross.u2_u[first, second] - factor * cross.u2_u[second, first]),
        )


@dataclass(frozen=True, eq=False)
class Contributions:
    """The u_g of an error that is √Σu_g², with a row for each row of the table and a column a conversation."""

    effects: sparse.csr_array
    presence: sparse.csr_array  # 1 where the conversation has a turn in that row
    linearised: tuple[Linearised, ...]  # their cells, one after another, are the rows

    @classmethod
    def of(cls, entries: Entries, effects: Array, turns: Array | None = None) -> Self:
        """From each entry's contribution alone. The guard takes it as spread evenly over the entry's turns.

        If only some of those bear on the statistic, ``turns`` counts them.
        """
        finite = np.where(np.isfinite(effects), effects, 0)
        turns = entries.turns.sizes if turns is None else turns
        n = entries.by_cell(turns)[entries.cell]
        a, e = np.where(turns > 0, [ratio(1, n), ratio(finite * n, turns)], 0)
        return cls(entries.matrix(finite), entries.matrix(np.ones(len(entries))), (Linearised(entries, a, e, turns),))

    @classmethod
    def stacked(cls, parts: Sequence["Contributions"]) -> Self:
        effects = sparse.vstack([part.effects for part in parts], format="csr")
        presence = sparse.vstack([part.presence for part in parts], format="csr")
        return cls(effects, presence, tuple(each for part in parts for each in part.linearised))

    @cached_property
    def _for_guard(self) -> tuple[GuardSums, GroupTotals]:
        sums, totals = [], []
        for each in self.linearised:
            parts, entries = each.by_entry(), each.entries
            u = np.copysign(np.sqrt(parts.group_u2), parts.group_u3)
            sums.append(parts.each(entries.by_cell))
            totals.append([entries.matrix(values) for values in (parts.n, parts.a, parts.e, u)])
        stacked = (sparse.vstack(matrices, format="csr") for matrices in zip(*totals, strict=True))
        return GuardSums(*np.hstack(sums)), GroupTotals(*stacked)

    def guard_sums(self) -> GuardSums:
        """Those of each row by itself."""
        return self._for_guard[0]

    def group_totals(self) -> GroupTotals:
        return self._for_guard[1]

    def working_products(self, rows: Array) -> Array:
        return np.empty((0, 0))

    def family_sums(self, families: Sequence[Array]) -> tuple[FamilySums, ...]:
        own, totals = self._for_guard

        def sums(rows: Array) -> FamilySums:
            effects, presence = rows_of(self.effects, rows), rows_of(self.presence, rows)
            return FamilySums(
                products(effects, effects),
                products(presence, presence),
                self.working_products(rows),
                own.each(lambda each: each[rows]),
                GuardProducts.of(totals, rows),
            )

        found = []
        with progress_bar(len(families), "covariances", "families") as bar:
            for rows in families:
                found.append(sums(rows))
                bar.update()
        return tuple(found)
