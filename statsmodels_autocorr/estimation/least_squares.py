"""Least squares on designs, in two passes: one finds the basis, and one whitens the rows in it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..data.design import Design
from ..data.formulas.coding import Coding
from ..data.source import too_large
from ..inference import response
from ..inference.regression import Regression
from ..inference.response import ResponseFacts
from ..inference.whitened_rows import WhitenedRows
from ..shards import Deferred, Shards
from . import conversation_effects
from .basis import Basis, Pooled
from .fit import Fit
from .metrics import metric_sums, residual_pairs
from .regressors import Regressors
from .sample import Sample


@dataclass(eq=False, kw_only=True)
class LeastSquaresFit(Fit):
    statistic: Regression
    varies_within_groups: bool  # whether the response does, in any conversation
    mean_weight: float
    absorbs_across_ways: bool

    @property
    def basis(self) -> Basis:
        return self.regressors.basis

    @property
    def has_full_leverage(self) -> bool:
        return not self.absorbs_across_ways

    def notes(self) -> Iterator[str]:
        sample = self.sample
        if not self.varies_within_groups and sample.nobs > sample.way_sizes[0] and not sample.layout.equal_groups:
            yield (
                f"{self.response_name} is constant within conversations, so long ones count more. wls with "
                "weights='equal_groups' counts each once."
            )


def _cross_products(design: Design) -> tuple[Pooled, tuple[int, Counter[float]]] | None:
    if not len(design.index):
        return None
    try:
        pooled = Pooled.of(design.values, design.weights)
    except OverflowError as error:
        raise too_large([*design.names, design.response_name][error.args[0]]) from None
    return pooled, response.variation(design.response, design.panel.groups)


def _whiten(design: Design, basis: Basis) -> WhitenedRows | None:
    if not len(design.index):
        return None
    return WhitenedRows(basis.whiten(design.select(basis.kept).values, design.weights), design.panel)


def _absorb(designs: Shards[Design]) -> tuple[Shards[Design], int, bool]:
    """The designs less the absorbed effects, the number of those, and whether some way of clustering cuts them."""
    if not designs.in_memory or not (design := designs.only()).absorbed:
        return designs, 0, False
    within, factor = design.within(), design.absorbed[0]
    name, nested = factor.ids.name, [factor.nested_in(way) for way in design.panel.ways]
    if not any(nested):
        raise ValueError(f"absorb takes a factor nested in groups, and {name!r} is not. Write C({name}) instead.")
    if np.ptp(design.response) and not within.response.any():
        raise ValueError(
            f"The response {design.response_name!r} is constant within {name!r}, so absorbing that leaves nothing."
        )
    return Shards(within), len(factor), not all(nested)


def least_squares(
    designs: Shards[Design], coding: Coding | None, n_controls: int = 0, *, perfect_is_exact: bool = True
) -> LeastSquaresFit:
    """β̂ = (X′WX)⁻¹X′Wy, with every check that needs the whole sample. ``n_controls`` is as in ``Regressors``."""
    within, n_absorbed, absorbs_across_ways = _absorb(designs)
    metrics, cross_products = designs.defer(metric_sums), within.defer(_cross_products)
    sample = Sample.of(designs)
    assert cross_products.value is not None
    pooled, variation = cross_products.value
    basis = Basis(pooled)
    df_resid = sample.nobs - len(basis.kept) - n_absorbed
    if df_resid < 1:
        raise ValueError(f"The model has as many columns as the data has usable rows ({sample.nobs}). Use fewer terms.")

    whitened, mean_weight = within.map(_whiten, basis), pooled.total_weight / sample.nobs
    statistic = Regression(
        whitened,
        basis.effects,
        basis.ssr,
        ResponseFacts.of(sample.response_values, variation, unit=np.sqrt(mean_weight)),
        sample.nobs,
        sample.way_sizes,
        # As in Stata, effects that are nested in the clusters count as one column.
        rank=len(basis.kept) + min(n_absorbed, 1),
        df_resid=df_resid,
        is_exact=perfect_is_exact and basis.ssr <= 1e-24 * basis.centered_tss,
    )
    regressors = Regressors(sample.layout.column_names, basis, coding, n_controls)
    pairs: Deferred[Array] = whitened.defer(residual_pairs)
    n_dummies = 0
    if designs.in_memory:
        design = designs.only()
        dummies = conversation_effects.spanned_groupings(design, whitened.only())  # type: ignore[arg-type]
        n_dummies = max(map(len, dummies), default=0)
        if effects := design.absorbed + dummies:
            conversation_effects.check_no_lagged_response(design.select(basis.kept))
            pairs = designs.defer(conversation_effects.residual_pairs_with_levels, basis, effects[0])
    return LeastSquaresFit(
        designs=designs,
        sample=sample,
        regressors=regressors,
        params=basis.params[regressors.reported],
        to_params=basis.to_params[regressors.reported],
        statistic=statistic,
        metric_sums=metrics,
        residual_pairs=pairs,
        n_conversation_effects=n_dummies,
        varies_within_groups=variation[0] > 0,
        mean_weight=mean_weight,
        absorbs_across_ways=absorbs_across_ways,
    )
