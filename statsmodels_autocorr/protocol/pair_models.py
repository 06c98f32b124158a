"""How a screen fits one pair from its rows. A further ``method`` is a function of the same form as the one here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..data.panel import Grouping, Panel
from ..estimation.basis import Basis, Pooled
from ..inference.regression import Regression
from ..inference.response import ResponseFacts
from ..inference.whitened_rows import RegressionScores, WhitenedRows
from ..shards import Shards


@dataclass(frozen=True, eq=False)
class PairRows:
    """One pair on the rows where both columns are present, which come in series and time order."""

    # One row each: the constant, the covariates, the label and the metric. The first two kinds are orthogonal to all.
    variables: Array
    panel: Panel
    response: ResponseFacts  # of the metric
    n_absorbed: int  # the conversation means that were removed
    factors: Sequence[Grouping] = ()  # large ones whose dummies may be among the covariates


class PairFit(NamedTuple):
    """The regression of a metric on a label, or a batch of such regressions. The label is the last column."""

    regression: Regression
    slope_unit: Array  # the slope, in the metric's units for each of the label's, when its whitened coefficient is 1
    factors: Sequence[Grouping] = ()


class UntestablePairError(Exception):
    """A model cannot test this pair. The message becomes the pair's note."""


PairModel: TypeAlias = Callable[[PairRows], PairFit]


def pair_regression(
    scores: Shards[RegressionScores],
    effects: Array,
    ssr: ArrayLike,
    response: ResponseFacts,
    nobs: ArrayLike,
    n_groups: ArrayLike,
    n_columns: ArrayLike,
    n_absorbed: ArrayLike,
) -> Regression:
    """A regression of ``n_columns`` with a constant, which is one of the absorbed effects if there are any."""
    df_resid = residual_df(nobs, n_columns, n_absorbed)
    return Regression(scores, effects, ssr, response, nobs, np.array([n_groups]), rank=n_columns, df_resid=df_resid)


def residual_df(nobs: ArrayLike, n_columns: ArrayLike, n_absorbed: ArrayLike) -> Array:
    return np.asarray(np.subtract(nobs, n_columns) - np.maximum(np.subtract(n_absorbed, 1), 0))


def fit_by_least_squares(pair: PairRows) -> PairFit:
    basis = Basis(Pooled.of(pair.variables))
    scores = WhitenedRows(basis.whiten(pair.variables), pair.panel)
    regression = pair_regression(
        Shards(scores),
        basis.effects,
        basis.ssr,
        pair.response,
        nobs=pair.variables.shape[1],
        n_groups=len(pair.panel.groups),
        n_columns=len(basis.kept),
        n_absorbed=pair.n_absorbed,
    )
    return PairFit(regression, basis.to_params[-1, -1], pair.factors)
