"""Cluster-robust sandwiches, in the orthonormal basis."""

import numpy as np

from ..arrays import Array, ratio
from ..shards import total
from .regression import Reducible, Regression

# The power of (I − A_g) that each estimator applies to a conversation's scores.
EXPONENTS = {"CR0": 0.0, "CR1": 0.0, "CR2": -0.5, "CR3": -1.0}


def meat(shard: Reducible, way: int, exponent: float) -> Array:
    return total(scores.mT @ scores for scores in (block.scores(exponent) for block in shard.blocks(way)))


def small_sample_factor(regression: Regression, kind: str, n_groups: Array) -> Array:
    if kind == "CR1":
        return ratio(n_groups, n_groups - 1) * (regression.nobs - 1) / (regression.nobs - regression.rank)
    return ratio(n_groups - 1, n_groups) if kind == "CR3" else np.ones(np.shape(n_groups))


def one_way(regression: Regression, kind: str, way: int = 0) -> Array:
    """The covariance of the whitened coefficients."""
    factor = small_sample_factor(regression, kind, regression.n_clusters(way))
    return regression.shards.sum(meat, way, EXPONENTS[kind]) * factor[..., None, None]
