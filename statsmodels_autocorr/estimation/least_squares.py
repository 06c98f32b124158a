"""Least squares on a design, with every check that needs the whole sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.design import Design
from ..exceptions import AliasedTermWarning, warn
from ..inference import response
from ..inference.guard import COARSE_VALUES
from ..inference.regression import Regression, WhitenedRows
from ..options import listing
from ..shards import Shards
from .basis import Basis
from .newton import Likelihood
from .sample import Sample, autocorrelations, survey

# How many turns back, and over how many rows, a regressor is compared with the response.
LAGS_CHECKED, ROWS_CHECKED = 4, 5_000


def _select(design: Design, columns: list[int]) -> Design | None:
    return design.select(columns) if len(design.index) else None


def whiten(design: Design, basis: Basis) -> WhitenedRows:
    return WhitenedRows(basis.whiten(design.values, design.weights), design.panel)


@dataclass(eq=False)
class Fit:
    """A model's estimates, and the whitened regression behind them."""

    design: Design | None  # None when the rows are on Dask's workers
    designs: Shards  # on Dask, these still have the columns that were left out
    sample: Sample
    screening: Basis  # of all the columns: it knows which were left out, and why
    basis: Basis
    regression: Regression
    coding: Any
    reported: slice  # the kept columns that results show
    ordinary: Array | None = None  # the whitened ordinary covariance, where it is not scale × I
    family: Any = None
    n_iterations: int = 0
    carriers: float = np.inf  # effective conversations with a binary response's rarer outcome
    separated: tuple[int, tuple[str, ...]] = (0, ())  # rows dropped for separation, and the terms behind it
    absorbed_name: Any = None

    @property
    def response_name(self) -> str:
        return next(iter(self.sample.names))[0]

    @property
    def all_names(self) -> list[str]:
        return list(next(iter(self.sample.names))[1:])

    @cached_property
    def names(self) -> list[str]:
        return [self.all_names[j] for j in self.screening.kept][self.reported]

    @property
    def aliased(self) -> list[str]:
        return [self.all_names[j] for j in self.screening.dropped]

    @property
    def params(self) -> Array:
        return self.basis.params[self.reported]

    @property
    def to_params(self) -> Array:
        return self.basis.to_params[self.reported]

    @property
    def is_constant(self) -> Array:
        return self.screening.is_constant[self.screening.kept][self.reported]

    @property
    def shown(self) -> Array:
        """The coefficients that reports describe: all but the constant, unless it stands alone."""
        return ~self.is_constant | self.is_constant.all()

    @property
    def has_constant(self) -> bool:
        return self.screening.has_constant or self.sample.n_absorbed > 0

    @cached_property
    def terms(self) -> dict[str, list[int]]:
        """Each term's columns among those reported."""
        place = {name: j for j, name in enumerate(self.names)}
        terms = self.coding.terms if self.coding else {name: [name] for name in place}
        found = {term: [place[name] for name in names if name in place] for term, names in terms.items()}
        return {term: columns for term, columns in found.items() if columns} or {self.names[0]: [0]}

    def restrict(self, rows: Array) -> Array:
        """Rows over all the columns as rows over the kept ones; NaN where that would change their meaning."""
        if not self.screening.dropped:
            return rows
        kept, dropped, aliases = rows[:, self.screening.kept], rows[:, self.screening.dropped], self.screening.aliases
        if self.sample.n_absorbed:
            return kept
        size = abs(dropped) + abs(kept) @ abs(aliases)
        if (unknown := (abs(dropped - kept @ aliases) > 1e-6 * size + 1e-9).any(axis=1)).any():
            warn(
                f"{unknown.sum():,} of the values need {listing(self.aliased)}, which has no estimate.",
                AliasedTermWarning,
            )
        return np.where(unknown[:, None], np.nan, kept)

    def rows(self, purpose: str = "This") -> Design:
        return self.designs.only(purpose)

    @cached_property
    def n_conversation_effects(self) -> int:
        """How many columns do no more than give each conversation, or each series, its own level."""
        if self.design is None:
            return 0
        rows = self.regression.shards.only().rows
        for grouping in (self.design.panel.series, *self.design.panel.ways):
            if len(grouping) < rows.shape[1] < len(rows):
                weights = np.ones(len(rows)) if self.whitening is None else self.whitening
                totals = grouping.sum((rows[:, :-1] * np.sqrt(weights)[:, None]).T)
                if np.allclose((totals**2).sum(axis=0), grouping.sum(weights), rtol=1e-8):
                    return len(grouping)
        return 0

    @cached_property
    def whitening(self) -> Array | None:
        """The weights under which the regression was whitened."""
        return self.rows().weights

    def likelihood(self, units: Array | None) -> Likelihood:
        """The model around its estimates, in the whitened coordinates."""
        design = self.rows()
        whitened = self.regression.shards.only().rows[:, :-1].T / np.sqrt(self.whitening)  # type: ignore[arg-type]
        linear = self.basis.effects @ whitened + design.offset
        return Likelihood(self.family, design.response, design.prior_weights, whitened, linear, units)


def least_squares(designs: Shards, coding: Any, design: Design | None, reported: slice = slice(None)) -> Fit:
    """Fit the shards. ``design`` is the one shard, if the rows are in memory."""
    within = designs if design is None else Shards(design.within())
    designs.defer(autocorrelations)
    sample = Sample(*(designs.sum(survey) if design is None else survey(design, within.only())))
    _check_sample(sample, design)
    basis = Basis(sample.pooled)
    kept = designs.map(_select, basis.kept)
    whitened = (within.map(_select, basis.kept) if sample.n_absorbed else kept).map(whiten, basis)
    df_resid = sample.nobs - len(basis.kept) - sample.n_absorbed
    regression = Regression(
        whitened,
        basis.effects,
        basis.ssr,
        sample.nobs,
        df_resid,
        sample.way_sizes.tolist(),
        basis.ssr / max(df_resid, 1),
        response.varies_in_one(sample.variation),
        len(sample.response_values) <= COARSE_VALUES,
        rank=len(basis.kept) + (sample.n_absorbed > 0),
    )
    fit = Fit(design and kept.only(), kept if design else designs, sample, basis, basis, regression, coding, reported)
    fit.absorbed_name = design and design.absorb and design.absorb.ids.name
    if df_resid < 1:
        raise ValueError(f"The model has as many columns as the data has usable rows ({sample.nobs}). Use fewer terms.")
    if fit.design and (fit.design.absorb or fit.n_conversation_effects):
        _check_no_lagged_response(fit.design)
    return fit


def _check_sample(sample: Sample, design: Design | None) -> None:
    if not sample.nobs:
        raise ValueError("No row has all the values that the model needs.")
    if sample.way_sizes.min() < 2:
        name = design.panel.ways[sample.way_sizes.argmin()].ids.name if design else "groups"
        raise ValueError(
            f"The usable rows hold one conversation ({name!r} has one value); clustering needs two or more."
        )
    name = next(iter(sample.names))[0]
    if len(sample.response_values) < 2:
        raise ValueError(f"The response {name!r} is constant on the usable rows, so there is nothing to explain.")
    if design and design.absorb:
        factor = design.absorb.ids.name
        if not any(design.absorb.nested_in(way) for way in design.panel.ways):
            raise ValueError(
                f"absorb takes a factor nested in groups, and {factor!r} is not. Write C({factor}) instead."
            )
        if not sample.variation[0]:
            raise ValueError(f"The response {name!r} is constant within {factor!r}, so absorbing that leaves nothing.")


def check_columns(fit: Fit) -> None:
    """Report the columns that were left out, and refuse a model that is left with no regressor."""
    empty = [term for term, names in fit.coding.terms.items() if not names] if fit.coding else []
    if not (lost := fit.aliased + empty) and fit.names:
        return
    cause = "constant within the absorbed factor, or collinear" if fit.sample.n_absorbed else "constant or collinear"
    if fit.is_constant.all():
        raise ValueError(
            f"No regressor is left: {listing(lost)} is {cause}." if lost else "The model has no regressor."
        )
    warn(f"Left out as {cause} with the other columns: {listing(lost)}.", AliasedTermWarning)


def _check_no_lagged_response(design: Design) -> None:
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
