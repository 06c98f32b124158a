"""Models in which each conversation has a level of its own, whether absorbed or written as dummies."""

import numpy as np

from ..arrays import Array
from ..data.design import Design
from ..data.panel import Grouping
from ..inference.autocorrelation import adjacent_sums
from ..inference.whitened_rows import WhitenedRows
from .basis import Basis

# How many turns back, and over how many rows, a regressor is compared with the response.
LAGS_CHECKED, ROWS_CHECKED = 4, 5_000


def spanned_groupings(design: Design, whitened: WhitenedRows) -> list[Grouping]:
    """The series and ways of clustering whose dummies all lie in the span of the columns."""
    q = whitened.rows[:, :-1]
    candidates = [each for each in (design.panel.series, *design.panel.ways) if len(each) <= q.shape[1] < len(q) - 1]
    if not candidates:
        return []
    weights = np.ones(len(q)) if design.weights is None else design.weights
    weighted = (q * np.sqrt(weights)[:, None]).T
    # A dummy d lies in the span if its projection is as long as itself: |Q′d|² = |d|².
    return [each for each in candidates if np.allclose((each.sum(weighted) ** 2).sum(axis=0), each.sum(weights), 1e-8)]


def residual_pairs_with_levels(design: Design, basis: Basis, effects: Grouping) -> Array:
    """The ``adjacent_sums`` of residuals that keep the effects. Taking each mean out would bias ρ far down."""
    design = design.select(basis.kept)
    varies = np.array([effects.varies(column).any() for column in design.regressors], bool)
    residuals = design.response - basis.params[varies] @ design.regressors[varies]
    residuals -= np.average(residuals, weights=design.weights)
    if design.weights is not None:
        residuals *= np.sqrt(design.weights)
    return adjacent_sums(design.panel.sequences.arrange(residuals), design.panel.sequences)


def check_no_lagged_response(design: Design) -> None:
    """Refuse a regressor that is the response at an earlier turn, for the bias that Nickell (1981) describes."""
    lagged = ["a transform of the response"] if design.coding and design.coding.formula.lags_response else []
    sequences = design.panel.sequences
    values = design.values[:, sequences.row(np.arange(min(ROWS_CHECKED, len(design.index))))]
    adjacent = same_series = sequences.steps[: values.shape[1] - 1] == 1
    for lag in range(1, LAGS_CHECKED + 1):
        earlier, later = values[-1, :-lag][adjacent], values[:-1, lag:][:, adjacent]
        if len(earlier) > 10 and np.ptp(earlier) > 0:
            lagged += np.compress(np.isclose(later, earlier, rtol=1e-9, atol=0).all(axis=1), design.names).tolist()
        adjacent = adjacent[:-1] & same_series[lag:]
    if lagged:
        raise ValueError(
            f"A lagged response ({lagged[-1]}) with conversation effects gives biased estimates and invalid tests "
            "(Nickell bias). Leave out the lag or the conversation effects."
        )
