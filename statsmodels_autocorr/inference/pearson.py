"""The correlation behind a regression's last column, given the columns before it.

In the orthonormal basis that column is x with the others partialled out, and the response is e + γx. So r, its
jackknife and its bootstrap all come from the per-conversation cross-products, for one pair or for many at once.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import CACHE, Array, per_contrast, ratio, spans
from ..exceptions import OptionError
from ..progress import with_progress
from ..shards import total
from .bootstrap import DrawnEstimates, Resampling, packed_index, unit_products
from .chelton import fisher_interval, fisher_z
from .estimates import Estimates, Test, two_sided
from .group_scores import CELLS, GroupScores
from .moments import Block
from .regression import Regression

METHODS = ("pearson", "spearman")
# A sum of squares under this share of the whole sample's is rounding: the variable is constant there.
NO_SPREAD = 1e-11


def check_options(method: str, within: bool, in_memory: bool) -> None:
    if not in_memory and (within or method != "pearson"):
        raise OptionError(f"{'within=True' if within else 'Spearman'} is not available on a Dask frame.")


def _response_parts(regression: Regression) -> tuple[Array, Array]:
    """The response, scaled to length 1, is r × x + residual_weight × e."""
    slope = regression.effects[..., -1]
    length = np.sqrt(slope**2 + regression.ssr)
    return np.clip(ratio(slope, length), -1, 1), ratio(1, length)


def coefficient(regression: Regression) -> Array:
    return _response_parts(regression)[0]


def _swap_in_response(packed: list[Array], r: Array, residual_weight: Array) -> list[Array]:
    """Packed cross-products of [Q, e] as those of [Q, response]."""
    index, result = packed_index(int(np.sqrt(2 * len(packed)))), list(packed)
    for with_x, with_e in index[:-1, -2:]:
        result[with_e] = r * packed[with_x] + residual_weight * packed[with_e]
    result[-1] = r * (result[-2] + residual_weight * packed[-2]) + residual_weight**2 * packed[-1]
    return result


def _partial(packed: list[Array]) -> Array:
    """The correlation of the last two variables given the others; NaN if either is then constant."""
    index, sums = packed_index(int(np.sqrt(2 * len(packed)))), list(packed)
    for j in range(len(index) - 2):
        inverse = 1 / np.where(sums[index[j, j]] > NO_SPREAD, sums[index[j, j]], np.inf)
        for a in range(j + 1, len(index)):
            loading = sums[index[j, a]] * inverse
            for b in range(a, len(index)):
                sums[index[a, b]] = sums[index[a, b]] - loading * sums[index[j, b]]
    xx, xy, yy = sums[-3:]
    return xy / np.sqrt(np.where(np.minimum(xx, yy) > NO_SPREAD, xx * yy, np.nan))


def _without_each(block: Block, r: Array, residual_weight: Array) -> Array:
    products = block.products()
    upper = np.triu_indices(products.shape[-1])
    own = _swap_in_response([products[..., a, b] for a, b in zip(*upper, strict=True)], r, residual_weight)
    whole: list[Any] = list(np.eye(products.shape[-1])[upper])
    whole[-2] = r
    return _partial([a - b for a, b in zip(whole, own, strict=True)])


def without_each(regression: Regression) -> Array:
    """r with each conversation left out."""
    return regression.shards.only().by_conversation(lambda block: _without_each(block, *_response_parts(regression)))


def jackknife_sums(shard: GroupScores, way: int, r: Array, residual_weight: Array) -> tuple[Array, Array]:
    """The sum and the sum of squares of the changes in Fisher's z as each conversation is left out."""
    changes = (fisher_z(_without_each(block, r, residual_weight)) - fisher_z(r) for block in shard.blocks(way))
    return total((change.sum(axis=-1), (change**2).sum(axis=-1)) for change in changes)


class Jackknife:
    """The leave-one-conversation-out error of Fisher's z. Two ways, it is no less than either one-way error."""

    def __init__(self, regression: Regression) -> None:
        self.regression = regression
        ways = [*regression.ways, CELLS] if regression.two_way else regression.ways
        parts = [per_contrast(part) for part in _response_parts(regression)]
        self._sums = {way: regression.shards.defer(jackknife_sums, way, *parts) for way in ways}

    def _variance(self, way: int) -> Array:
        """(G − 1)/G × Σ_g (z_(g) − mean z_(g))²."""
        n_groups = self.regression.n_clusters(way)
        first, second = self._sums[way].value
        return np.maximum(second - ratio(first**2, n_groups), 0) * ratio(n_groups - 1, n_groups)

    @property
    def se(self) -> Array:
        variances = [self._variance(way) for way in self.regression.ways]
        if self.regression.two_way:
            variances.append(variances[0] + variances[1] - self._variance(CELLS))
        return np.sqrt(np.maximum.reduce(variances))


def bootstrap(regression: Regression, resampling: Resampling) -> DrawnEstimates:
    """Draws of r. Each regression draws from the conversations that it uses."""
    packed, present = unit_products(regression)
    shape = (*packed.shape[2:], 1)
    r, residual_weight = (part.ravel() for part in _response_parts(regression))
    packed, present = packed.reshape(*packed.shape[:2], -1), present.reshape(len(present), -1)
    packed = np.stack(_swap_in_response(list(packed.swapaxes(0, 1)), r, residual_weight)).transpose(2, 0, 1)
    last = np.eye(regression.effects.shape[-1])[:, -1:]
    by_size = defaultdict(list)
    for pair in np.flatnonzero(~regression.lone(last).ravel()):
        by_size[int(present[:, pair].sum())].append(pair)
    values = np.full((len(r), resampling.n_boot), np.nan)
    batches = (counts for n_units in by_size for counts in resampling.counts(n_units))
    done: dict[int, int] = defaultdict(int)
    products = {
        n: np.stack([packed[pair][:, present[:, pair]] for pair in pairs], axis=1) for n, pairs in by_size.items()
    }
    for counts in with_progress(batches, resampling.n_boot * len(by_size), "bootstrap"):
        n_units = counts.shape[1]
        draws = slice(done[n_units], done[n_units] + len(counts))
        for span in spans(len(by_size[n_units]), max(CACHE // (4 * len(counts)), 32)):
            chosen = products[n_units][:, span]
            sums = (chosen.reshape(-1, n_units) @ counts.T).reshape(len(chosen), -1, len(counts))
            values[by_size[n_units][span], draws] = _partial(list(sums))
        done[n_units] = draws.stop
    ordinary_se = 1 / np.sqrt(per_contrast(regression.df_resid))
    return DrawnEstimates.of(
        r.reshape(shape), values.T.reshape(-1, *shape), ordinary_se, per_contrast(regression.n_groups - 1)
    )


@dataclass(frozen=True, kw_only=True)
class IndependentCorrelation(Estimates):
    """r from N independent pairs: the slope's t test against 0, and Fisher's z, of variance 1/(N − 3), otherwise."""

    slope: Estimates

    @classmethod
    def of(cls, regression: Regression, slope: Estimates) -> Self:
        """From a slope whose df are N − 2."""
        r = per_contrast(coefficient(regression))
        return cls(r, np.sqrt((1 - r**2) / slope.df), slope.df, slope=slope)

    def deciding_test(self, null: ArrayLike = 0.0) -> Test:
        if not np.any(null):
            return self.slope.deciding_test()._replace(se=self.se)
        statistic = (fisher_z(self.effect) - fisher_z(null)) * np.sqrt(np.maximum(self.df - 1, 0))
        return Test(self.se, self.df, statistic, two_sided(statistic, np.inf))

    def test(self, null: ArrayLike = 0.0) -> Test:
        return self.deciding_test(null)

    def interval(self, alpha: float) -> Array:
        return fisher_interval(self.effect, self.df + 2, alpha)


@dataclass(frozen=True, kw_only=True)
class RobustCorrelation(Estimates):
    """r under a sandwich, tested on Fisher's scale z with an error that depends on the null.

    At a null of 0 the error is s₀ = z/t, with t the slope's statistic, so the test is the slope's. At the estimate and
    beyond it is the jackknife's, s₁. In between it moves linearly from one to the other. The interval inverts this
    test, so it excludes 0 exactly when the slope's p-value is under α.
    """

    slope: Estimates
    jackknife_se: Array

    @classmethod
    def of(cls, jackknife: Jackknife, slope: Estimates) -> Self:
        r = per_contrast(coefficient(jackknife.regression))
        z_se = np.where(np.isnan(slope.se), np.nan, per_contrast(jackknife.se))
        return cls(r, z_se * (1 - r**2), slope.df, slope=slope, jackknife_se=z_se)

    @property
    def _z(self) -> Array:
        return fisher_z(self.effect)

    @property
    def _se_at_zero(self) -> Array:
        return np.where(abs(self.effect) > 1e-12, ratio(self._z * self.slope.se, self.slope.effect), self.jackknife_se)

    def _on_fisher_scale(self, null: ArrayLike) -> Estimates:
        along = np.clip(np.nan_to_num(ratio(fisher_z(null), self._z)), 0, 1)
        return self.slope.rescaled(self._z, (1 - along) * self._se_at_zero + along * self.jackknife_se)

    def deciding_test(self, null: ArrayLike = 0.0) -> Test:
        if not np.any(null):
            return self.slope.deciding_test()
        return self._on_fisher_scale(null).deciding_test(fisher_z(null))

    def test(self, null: ArrayLike = 0.0) -> Test:
        test = self._on_fisher_scale(null).test(fisher_z(null)) if np.any(null) else self.slope.test()
        return test._replace(se=self.se)

    def interval(self, alpha: float) -> Array:
        z = self._z[..., None]
        by_slope = self.slope.rescaled(self._z, self._se_at_zero).interval(alpha)
        by_jackknife = self.slope.rescaled(self._z, self.jackknife_se).interval(alpha)
        # A limit L between 0 and z solves z − L = (1 − L/z)(z − by_slope) + (L/z)(z − by_jackknife).
        in_between = ratio(z * by_slope, by_slope + z - by_jackknife)
        towards_zero = np.where(by_slope * z > 0, in_between, by_slope)
        faces_zero = z * [1, -1] > 0
        return np.tanh(np.where(faces_zero, towards_zero, by_jackknife))

    def unguarded(self) -> Self:
        return replace(self, slope=self.slope.unguarded())
