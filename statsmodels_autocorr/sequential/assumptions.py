"""The test of ``metric ~ label`` in studies drawn from ``datasets.conversations``.

Its large-sample variance is exact. With few conversations, or few that carry the label, the estimate and its error are
far from normal and χ², and the noncentral t is up to 14 points out. That part is found by simulating the test itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, special

from .. import datasets
from ..arrays import CACHE, Array, spans
from ..data.panel import AS_GIVEN, Grouping, Sequences
from ..estimation.reml import reml
from ..inference.covariances import CR2
from ..inference.estimates import Contrasts, Estimates, critical
from ..inference.group_scores import ScoreArrays
from ..inference.statistic import Statistic
from ..shards import Shards
from .plan import ScaledTest

# The sizes at which studies are simulated, up to the first with ENOUGH_DF, and how many of each.
SIMULATED_SIZES = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024])
ENOUGH_DF = 30
N_STUDIES = 4_000
# They are drawn from a pool of conversations with about this many turns in all.
POOL_TURNS, SMALLEST_POOL, LARGEST_POOL = 500_000, 2_000, 20_000


@dataclass(frozen=True, eq=False)
class Assumptions:
    """``lengths`` are equally likely. The rest are as in ``sma.power``."""

    lengths: Array
    metric_rho: float
    label_rho: float
    levels: float
    prevalence: float
    label_per: Literal["turn", "conversation"]
    model: str

    def draw(self, lengths: Array) -> pd.DataFrame:
        return datasets.conversations(
            len(lengths),
            lengths,
            metric_rho=self.metric_rho,
            label_rho=self.label_rho,
            levels=self.levels,
            prevalence=self.prevalence,
            label_per=self.label_per,
        )

    @property
    def _turns(self) -> Array:
        return np.arange(self.lengths.max())

    def metric_covariance(self) -> Array:
        """Σ, over the turns of the longest conversation."""
        turns = self._turns
        own = np.minimum.outer(turns, turns) + 1 if self.metric_rho == 1 else linalg.toeplitz(self.metric_rho**turns)
        return self.levels + (1 - self.levels) * own

    def label_covariance(self) -> Array:
        """C. Two normals with correlation r both pass z with probability π − 2T(z, √((1 − r)/(1 + r))) (Owen 1956)."""
        levels = 1 if self.label_per == "conversation" else self.levels
        r = np.minimum(levels + (1 - levels) * self.label_rho**self._turns, 1)
        both = self.prevalence - 2 * special.owens_t(special.ndtri(self.prevalence), np.sqrt((1 - r) / (1 + r)))
        return linalg.toeplitz(both - self.prevalence**2)

    def working_covariance(self) -> Array:
        """The mixed model's V. It is Σ, but for a random walk, to which REML fits the nearest stationary series."""
        if self.metric_rho < 1:
            return self.metric_covariance()
        lengths, data = self._sample()
        metric, sequences = data.metric.to_numpy(), Sequences(AS_GIVEN, lengths, data.turn.to_numpy() - 1)
        rows = np.stack([np.full(len(metric), len(metric) ** -0.5), metric - metric.mean()])
        fitted = reml(rows, sequences).covariance
        return fitted.level_ratio + linalg.toeplitz(fitted.rho**self._turns)

    @cached_property
    def whitener(self) -> Array:
        """W, with W′W = V⁻¹. It is triangular, so its corner serves a shorter conversation."""
        factor = np.linalg.cholesky(self.working_covariance())
        return linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)

    def unit_variance(self) -> float:
        """G times the slope's variance: E tr(CΣ)/(E tr C)² over lengths. The mixed model whitens C and Σ first."""
        label, metric, last = self.label_covariance(), self.metric_covariance(), self.lengths - 1
        if self.model == "mixedlm":
            label, metric = (self.whitener @ each @ self.whitener.T for each in (label, metric))
        meat = (label * metric).cumsum(axis=0).cumsum(axis=1).diagonal()
        bread = label.diagonal().cumsum()
        return float(meat[last].mean() / bread[last].mean() ** 2)

    def _sample(self) -> tuple[Array, pd.DataFrame]:
        """Many conversations with no effect, shortest first, after their lengths."""
        size = int(np.clip(POOL_TURNS / self.lengths.mean(), SMALLEST_POOL, LARGEST_POOL))
        lengths = np.quantile(self.lengths, (np.arange(size) + 0.5) / size, method="inverted_cdf")
        return lengths, self.draw(lengths)

    def pool(self) -> Array:
        """The cross-products of [1, label − π, metric] in many conversations with no effect, whitened by the model."""
        lengths, data = self._sample()
        rows = np.stack([np.ones(len(data)), data.label - self.prevalence, data.metric])
        distinct, counts = np.unique(lengths, return_counts=True)
        products = []
        for length, alike in zip(distinct, np.split(rows, np.cumsum(distinct * counts)[:-1], axis=1), strict=True):
            series = alike.reshape(3, -1, length)
            if self.model == "mixedlm":
                series = series @ self.whitener[:length, :length].T
            products.append(np.einsum("agt,bgt->gab", series, series))
        return np.concatenate(products)


def _slopes(products: Array) -> Estimates:
    """The slope, with its CR2 error and df, in several studies. Axis 1 of ``products`` has the conversations."""
    n_studies, n_groups = products.shape[:2]
    totals = products.sum(axis=1)
    to_params = np.linalg.inv(np.linalg.cholesky(totals[:, :2, :2])).mT
    params = to_params @ to_params.mT @ totals[:, :2, 2:]
    to_rows = np.block([[to_params, -params], [np.zeros((n_studies, 1, 2)), np.ones((n_studies, 1, 1))]])
    both_sides = np.einsum("sac,sbd->sabcd", to_rows, to_rows).reshape(n_studies, 9, 9)
    whitened = (products.reshape(n_studies, n_groups, 9) @ both_sides).reshape(products.shape)

    groups = Grouping(np.arange(n_groups), pd.RangeIndex(n_groups))
    scores = ScoreArrays(groups, whitened[..., :2, 2], whitened[..., :2, :2])
    sizes = np.full(n_studies, n_groups)
    statistic = Statistic(Shards(scores), np.zeros((n_studies, 2, 2)), sizes, [sizes], 2, sizes)
    # to_params is triangular, so the slope is a multiple of the last whitened coefficient.
    last = CR2(statistic).estimates(Contrasts(params[:, 1], np.array([[0.0], [1.0]]), np.array([[False, True]])))
    return Estimates(params[:, 1, 0], last.se[:, 0] * to_params[:, 1, 1], last.df[:, 0])


class SimulatedTest:
    """The noncentral t's power, plus the amount by which simulated studies differ from it.

    That amount is measured at a few sizes, at the same noncentrality, and is linear in 1/G between and beyond them.
    """

    def __init__(self, assumptions: Assumptions) -> None:
        self.pool = assumptions.pool()
        information, scores = self.pool[:, 1, 1], self.pool[:, 1, 2]
        df_share = information.mean() ** 2 / (information**2).mean()
        self.large_sample = ScaledTest(np.sqrt(assumptions.unit_variance()), df_share)
        self._sizes = SIMULATED_SIZES[: self.large_sample.df(SIMULATED_SIZES).searchsorted(ENOUGH_DF) + 1]
        # The simulated studies are measured against the pool's own error, so that its luck cancels.
        self._pool_slope = scores.sum() / information.sum()
        spread = scores - information * self._pool_slope
        self._pool_unit_se = np.sqrt((spread**2).mean()) / information.mean()
        self._thresholds: dict[tuple[int, float], Array] = {}

    def se(self, n_groups: ArrayLike) -> Array:
        return self.large_sample.se(n_groups)

    def power(self, effect: float, n_groups: ArrayLike, alpha: float) -> Array:
        correction = np.vectorize(self._correction)(abs(effect) / self.se(n_groups), n_groups, alpha)
        return np.clip(self.large_sample.power(effect, n_groups, alpha) + correction, 0, 1)

    def _correction(self, noncentrality: float, n_groups: float, alpha: float) -> float:
        above = int(self._sizes.searchsorted(n_groups))
        near = self._sizes[max(above - 1, 0) : above + 1][::-1]
        excess = [self._excess(noncentrality, int(size), alpha) for size in near]
        return float(np.interp(1 / n_groups, [0, *(1 / near)], [0, *excess]))

    def _excess(self, noncentrality: float, n_groups: int, alpha: float) -> float:
        """The simulated power less the noncentral t's."""
        if (n_groups, alpha) not in self._thresholds:
            self._thresholds[n_groups, alpha] = self._simulate(n_groups, alpha)
        thresholds = self._thresholds[n_groups, alpha]
        n_rejected = thresholds.searchsorted(noncentrality) + thresholds.searchsorted(-noncentrality)
        effect = noncentrality * float(self.se(n_groups))
        return float(n_rejected / (2 * N_STUDIES) - self.large_sample.power(effect, n_groups, alpha))

    def _simulate(self, n_groups: int, alpha: float) -> Array:
        """The noncentralities beyond which studies reject, in order.

        An effect moves the estimate and nothing else, so a study rejects once the effect is above its interval's half
        width less its slope. Each study counts twice, since its errors are as likely with the other sign.
        """
        draws = np.random.default_rng(n_groups).integers(len(self.pool), size=(N_STUDIES, n_groups))
        thresholds = [np.empty(0)]
        for span in spans(N_STUDIES, CACHE // n_groups):
            products = self.pool[draws[span]]
            totals = products.sum(axis=1)
            # A study whose label never varies has no slope, and finds nothing.
            has_slope = totals[:, 0, 1] ** 2 < (1 - 1e-10) * totals[:, 0, 0] * totals[:, 1, 1]
            if has_slope.any():
                slopes = _slopes(products[has_slope])
                half_width, error = slopes.se * critical(alpha, slopes.df), slopes.effect - self._pool_slope
                thresholds += [half_width - error, half_width + error]
        return np.sort(np.concatenate(thresholds)) * np.sqrt(n_groups) / self._pool_unit_se
