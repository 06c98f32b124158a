"""The rows and columns that a model uses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..hints import Variable, Variables
from .formulas.coding import Coding
from .panel import Grouping, Panel
from .source import Source, cut


@dataclass(frozen=True)
class Roles:
    """What the user passed for each part that a column can play."""

    groups: Variables
    time: Variables = None
    series: Variables = None
    metric: Variable = None
    subset: Variable = None
    weights: Variable = None
    offset: Variable = None
    exposure: Variable = None
    absorb: Variables = None
    covar: Variables = None


@dataclass(eq=False)
class Design:
    """The rows that a model uses, in the user's order."""

    values: Array  # one row a regressor, then the response
    names: list[str]
    response_name: str
    index: pd.Index
    panel: Panel
    n_missing: int
    # Further numbers a row: any of its place in the source, weights, offset, exposure, trials, metric and covar.
    extras: dict[str, Array] = field(default_factory=dict)
    equal_groups: bool = False
    coding: Coding | None = None
    metric: Hashable = None  # the name of the variable whose autocorrelation counts, if the user chose one
    source: Source | None = None
    named: dict[str, str] = field(default_factory=dict)  # the columns behind offset and exposure
    absorbed: list[Grouping] = field(default_factory=list)  # each factor's ids carry its name
    absorbed_by_name: list[bool] = field(default_factory=list)  # whether that name is a column of the data
    # The labels, lowest first, that an ordered response's codes stand for. Empty when the response is numbers.
    response_levels: list[Hashable] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        # The source holds every column of the user's frame, conversation text included.
        return self.__dict__ | {"source": None}

    def lookup(self, spec: Variable, role: str) -> pd.Series:
        """A further column on the rows used."""
        if self.source is None:
            return Source(pd.DataFrame(index=self.index)).values(spec, role)
        return self.source.values(spec, role).iloc[self.extras.get("row", slice(None))]

    @property
    def regressors(self) -> Array:
        return self.values[:-1]

    @property
    def response(self) -> Array:
        return self.values[-1]

    @cached_property
    def weights(self) -> Array | None:
        return (
            self.panel.groups.spread(1 / self.panel.groups.sizes) if self.equal_groups else self.extras.get("weights")
        )

    @cached_property
    def prior_weights(self) -> Array | None:
        """The weights, times the number of trials behind a binomial response."""
        trials = self.extras.get("trials")
        if trials is None:
            return self.weights
        return trials if self.weights is None else trials * self.weights

    @cached_property
    def offset(self) -> Any:
        return self.extras.get("offset", 0.0) + np.log(self.extras.get("exposure", 1.0))

    def take(self, keep: Array) -> "Design":
        """Fewer rows, with the same columns."""
        return replace(
            self,
            values=cut(self.values, keep),
            index=self.index[keep],
            panel=self.panel.take(keep),
            extras={"row": np.flatnonzero(keep)} | {name: cut(each, keep) for name, each in self.extras.items()},
            coding=self.coding and self.coding.on(self.coding.inputs.take(keep)),
            absorbed=[factor.take(keep) for factor in self.absorbed],
        )

    def recoded(self, keep: Array) -> "Design":
        """Fewer rows, and no columns for the factor levels that went with them."""
        design = self.take(keep)
        old = design.coding
        if old is None or old.formula.as_written or not old.engine.levels or not keep.any():
            return design
        coding = Coding.learn(old.formula, old.inputs)
        if coding.names == old.names:
            return design
        values = np.vstack([coding.matrix()[0][: len(coding.names)], design.response])
        return replace(design, values=values, names=coding.names, coding=coding)

    def select(self, columns: Sequence[int]) -> "Design":
        """These regressors, in this order."""
        if list(columns) == list(range(len(self.names))):
            return self
        names, extras = [self.names[j] for j in columns], self.extras
        if self.metric in self.names and self.metric not in names:
            extras = extras | {"metric": self.values[self.names.index(self.metric)]}
        return replace(self, values=self.values[[*columns, -1]], names=names, extras=extras)
