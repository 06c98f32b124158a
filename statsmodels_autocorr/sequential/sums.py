"""All that a monitor keeps of its turns: sums, from which the regression on every turn so far follows exactly.

Let V hold the rows [1, regressors − shift, response − shift], and V = ZR be its QR decomposition. The sums are those of
the orthonormal Z, so a timestamp, its square or a close fit costs them no digits. A batch B updates the decomposition,

    [R; B] = [T; Z_B] R_new,

after which the earlier rows are ZT (Golub and Van Loan, Matrix Computations, section 6.5). So the old sums are turned
by T, and those of Z_B are added. Nothing is inverted, and a column that is still constant needs no special care.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import CACHE, Array, few_values, quadratic, spans
from ..data.panel import Grouping
from ..estimation.basis import Basis, Pooled
from ..inference import response
from ..inference.autocorrelation import pooled_lag_one
from ..inference.moments import Block, ProductBlock, reduce_rows
from ..inference.regression import Regression
from ..inference.response import COARSE_VALUES, ResponseFacts
from ..inference.whitened_rows import RegressionScores
from ..shards import Shards
from .ledger import Arrivals, Ledger, extended

# Up to this width, one large product with T ⊗ T is faster than two small ones for each conversation.
KRONECKER_WIDTH = 8


def _congruent(products: Array, transform: Array, out: Array) -> Array:
    """T′PT for each matrix P of a stack, written to the contiguous ``out``."""
    width, new_width = transform.shape
    if width > KRONECKER_WIDTH:
        return np.matmul(transform.T @ products, transform, out=out)
    both_sides = (transform[:, None, :, None] * transform[:, None]).reshape(width**2, -1)
    np.matmul(products.reshape(-1, width**2), both_sides, out=out.reshape(-1, new_width**2))
    return out


def _turned(moments: Array, transform: Array) -> Array:
    """The moments of zT, from those of z."""
    shape = (transform.shape[1],) * moments.ndim
    for _ in shape:
        moments = moments.reshape(len(transform), -1).T @ transform
    return moments.reshape(shape)


def _moments(rows: Array, order: int) -> Array:
    """Σz⊗z⊗z or Σz⊗z⊗z⊗z. Each product of two columns is worked out once."""
    width = rows.shape[1]
    first, second = np.triu_indices(width)
    place = np.empty((width, width), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    sums = np.zeros((len(first), width if order == 3 else len(first)))
    for span in spans(len(rows), max(CACHE // len(first), 1024)):
        columns = rows[span].T.copy()
        pairs = columns[first] * columns[second]
        sums += pairs @ (columns if order == 3 else pairs).T
    return sums[place] if order == 3 else sums[place][..., place]


@dataclass(frozen=True)
class RunningSums:
    """With w columns in Z, G conversations and S series."""

    shift: Array  # w − 1: a value that each column had in the first batch
    factor: Array  # w × w: R
    sizes: Array  # G: each conversation's usable turns
    products: Array  # G × w × w: each conversation's Z_g′Z_g
    third: Array  # w × w × w: the rows' third moments, for the guard
    fourth: Array  # w × w × w × w while the response is coarse, and then empty
    adjacent: Array  # 2w × 2w: the cross-products of [z, the next turn's z], for the pooled autocorrelation
    latest: Array  # S × w: each series' latest z, which its next turn will pair with
    response_values: Array  # the distinct ones, or more than COARSE_VALUES of them
    response_range: Array  # G × 2: each conversation's least and greatest response

    @classmethod
    def empty(cls, shift: Array) -> "RunningSums":
        w = len(shift) + 1
        return cls(
            shift,
            np.zeros((w, w)),
            np.zeros(0, np.int64),
            np.zeros((0, w, w)),
            np.zeros((w,) * 3),
            np.zeros((w,) * 4),
            np.zeros((2 * w, 2 * w)),
            np.zeros((0, w)),
            np.zeros(0),
            np.zeros((0, 2)),
        )

    @classmethod
    def starting_with(cls, values: Array) -> "RunningSums":
        """No sums yet. The shift is one of each column's own values, so that a constant becomes exact zeros."""
        return cls.empty(np.quantile(values[:: max(len(values) // 64, 1)], 0.5, axis=0, method="lower"))

    @property
    def nobs(self) -> int:
        return int(self.sizes.sum())

    def add(self, values: Array, arrivals: Arrivals, ledger: Ledger) -> "RunningSums":
        """The sums with more rows of [regressors, response]. ``ledger`` has admitted them already."""
        width, n_groups = len(self.factor), len(ledger.conversations)
        shifted = np.column_stack([np.ones(len(values)), values - self.shift])
        orthonormal, factor = np.linalg.qr(np.vstack([self.factor, shifted]))
        turn, rows = orthonormal[:width], orthonormal[width:]

        groups = Grouping.of(pd.Series(arrivals.conversations))
        places = groups.ids.to_numpy()
        sizes = extended(self.sizes, n_groups)
        sizes[places] += groups.sizes
        products = np.empty((n_groups, width, width))
        _congruent(self.products, turn, out=products[: len(self.sizes)])
        products[len(self.sizes) :] = 0
        for block in reduce_rows(extended(rows, len(rows) + 1), groups):
            products[places[block.members]] += block.products()

        response_range = np.vstack([self.response_range, np.tile([np.inf, -np.inf], (n_groups - len(self.sizes), 1))])
        np.minimum.at(response_range[:, 0], arrivals.conversations, values[:, -1])
        np.maximum.at(response_range[:, 1], arrivals.conversations, values[:, -1])
        response_values = np.array(few_values(np.append(self.response_values, values[:, -1]), COARSE_VALUES))
        third = _turned(self.third, turn) + _moments(rows, 3)
        is_coarse = len(response_values) <= COARSE_VALUES
        fourth = _turned(self.fourth, turn) + _moments(rows, 4) if is_coarse else np.zeros((0,) * 4)

        latest = extended(self.latest @ turn, len(ledger.series))
        pairs = _adjacent_pairs(rows, arrivals, latest)
        adjacent = _turned(self.adjacent, np.kron(np.eye(2), turn)) + pairs.T @ pairs
        closes = np.diff(arrivals.series, append=-1) != 0
        latest[arrivals.series[closes]] = rows[closes]
        return RunningSums(
            self.shift, factor, sizes, products, third, fourth, adjacent, latest, response_values, response_range
        )

    def response_facts(self) -> ResponseFacts:
        # Whether the response varies in a conversation shows in its least and greatest values alone.
        least, greatest = self.response_range.T
        varies = least != greatest
        telling = np.flatnonzero(varies)[:2] if np.count_nonzero(varies) > 1 else np.arange(len(varies))
        ends = Grouping(np.repeat(np.arange(len(telling)), 2), pd.RangeIndex(len(telling)))
        return ResponseFacts.of(self.response_values, response.variation(self.response_range[telling].ravel(), ends))


def _adjacent_pairs(rows: Array, arrivals: Arrivals, latest: Array) -> Array:
    """[z, the next turn's z], where the first of a pair may have come in an earlier batch."""
    previous = np.roll(rows, 1, axis=0)
    opens = np.diff(arrivals.series, prepend=-1) != 0
    previous[opens] = latest[arrivals.series[opens]]
    return np.hstack([previous, rows])[arrivals.follows]


class SummedScores(RegressionScores):
    """A regression's scores from running sums, where [Q, e] = Z @ ``to_rows``."""

    def __init__(self, sums: RunningSums, to_rows: Array) -> None:
        n_groups = len(sums.sizes)
        super().__init__([Grouping(np.arange(n_groups), pd.RangeIndex(n_groups))])
        self.sums, self.to_rows = sums, to_rows

    def reduce(self, grouping: Grouping) -> list[Block]:
        width, blocks = self.to_rows.shape[1], list[Block]()
        for span in spans(len(grouping), max(CACHE // width**2, 256)):
            products = np.empty((span.stop - span.start, width, width))
            blocks.append(
                ProductBlock(grouping.codes[span], _congruent(self.sums.products[span], self.to_rows, products))
            )
        return blocks

    def sizes(self, way: int = 0) -> Array:
        return self.sums.sizes

    def totals(self, way: int = 0) -> Array:
        # Z's first column is the constant 1/R₀₀.
        return self.sums.products[:, 0] @ (self.sums.factor[0, 0] * self.to_rows)

    def residual_powers(self) -> Array:
        residual = self.to_rows[:, -1:]
        total = self.sums.factor[:, 0] @ residual
        return np.array([total.item(), _turned(self.sums.third, residual).item()])

    def weight_power(self, contrasts: Array, power: int) -> Array:
        weights = self.to_rows[:, :-1] @ contrasts
        squares = (weights[:, None] * weights).reshape(len(weights) ** 2, -1)
        if power == 4:
            return quadratic(self.sums.fourth.reshape(len(squares), -1), squares)
        return (self.sums.third.reshape(len(weights), -1) @ squares * weights).sum(axis=0)


class SummedFit:
    """Least squares on all the turns behind some running sums."""

    def __init__(self, sums: RunningSums, has_intercept: bool) -> None:
        factor, shift = sums.factor, sums.shift
        if has_intercept:
            # The sums leave the intercept out, since Z has a constant already. Less its shift of 1, it is all zeros.
            factor, shift = np.insert(factor, 1, 0, axis=1), np.append(1, shift)
        pooled = Pooled(shift, extended(factor, factor.shape[1]))
        self.sums, self.basis, self._lengths = sums, Basis(pooled), np.linalg.norm(pooled.stand_in, axis=0)
        used = np.array([-1, *self.basis.kept, len(shift) - 1]) + 1
        self.to_rows = factor[:, used] @ self.basis.to_rows

    @property
    def df_resid(self) -> int:
        return self.sums.nobs - len(self.basis.kept)

    @property
    def has_errors(self) -> bool:
        """Whether ``ols`` would fit these turns."""
        sums = self.sums
        return len(sums.sizes) > 1 and len(sums.response_values) > 1 and self.df_resid > 0 and bool(self.basis.kept)

    def statistic(self) -> Regression:
        sums, basis = self.sums, self.basis
        return Regression(
            Shards(SummedScores(sums, self.to_rows)),
            basis.effects,
            basis.ssr,
            sums.response_facts(),
            sums.nobs,
            [len(sums.sizes)],
            rank=len(basis.kept),
            df_resid=self.df_resid,
            is_exact=basis.ssr <= 1e-24 * basis.centered_tss,
        )

    def is_identified(self) -> Array:
        """Whether each kept coefficient means what it will once the columns that were left out can be estimated."""
        basis = self.basis
        # How much of each left-out column only this kept one can supply, beside the left-out column's whole length.
        own_part = abs(basis.aliases) / np.linalg.norm(basis.to_params, axis=1)[:, None]
        return (own_part <= 1e-12 * self._lengths[basis.dropped]).all(axis=1)

    @property
    def rho1_pooled(self) -> float:
        width = len(self.to_rows)
        to_pairs = np.zeros((2 * width, 3))  # [1, e, the next turn's e]
        to_pairs[:width, 0] = self.sums.factor[:, 0]
        to_pairs[:width, 1] = to_pairs[width:, 2] = self.to_rows[:, -1]
        return pooled_lag_one(_turned(self.sums.adjacent, to_pairs))
