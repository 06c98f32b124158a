"""A design under changes of its variables: what marginal effects differentiate."""

from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.design import Design
from ..data.variables import Regressor, RightSide

# For each variable, one value or level, or an array with one for each row.
Changes = Mapping[str, Any]

# The step of a central difference, relative to the variable's spread.
STEP = 1e-5


class Changeable(Protocol):
    """Variables, and the columns that they make."""

    @property
    def variables(self) -> dict[str, Regressor]: ...

    def values(self, name: str) -> pd.Series: ...

    def columns_at(self, changes: Changes) -> dict[str, Array]:
        """The columns that depend on some variables, when those take one given value, or one for each row."""


class AdditiveColumns:
    """A design in which each variable is one column, or one factor's columns. These rows need not be the fit's."""

    def __init__(self, design: Design, variables: dict[str, Regressor], rows: Array) -> None:
        self.design, self.variables, self.rows = design, variables, rows

    def values(self, name: str) -> pd.Series:
        return pd.Series(self.rows[self.design.names.index(name)], name=name)

    def columns_at(self, changes: Changes) -> dict[str, Array]:
        columns: dict[str, Hashable | Array] = {}
        for name, value in changes.items():
            variable, coding = self.variables[name], self.design.coding
            if coding and variable.is_factor and (factor := coding.factor(variable.label)):
                levels, contrasts = factor
                columns |= zip(coding.terms[variable.label], contrasts[levels.index(value)], strict=True)
            else:
                columns[name] = value
        return {name: np.broadcast_to(np.asarray(value, float), self.rows.shape[1]) for name, value in columns.items()}


def read_variables(design: Design, is_constant: Array) -> tuple[Changeable, bool]:
    """The design's variables, and whether it is additive in them. Without a formula each column is a variable."""
    if design.coding is None:
        variables = {name: Regressor(name, name) for name in np.compress(~is_constant, design.names).tolist()}
        return AdditiveColumns(design, variables, design.regressors), True
    side = RightSide(design)
    own_terms = {variable.label for variable in side.variables.values() if not variable.obstacle}
    is_additive = own_terms == set(design.coding.terms) - {"Intercept"} and all(
        design.coding.factor(each.label) if each.is_factor else each.name in design.names
        for each in side.variables.values()
    )
    return AdditiveColumns(design, side.variables, design.regressors) if is_additive else side, is_additive


def derivatives(source: Changeable, name: str, base: Changes, x: Array) -> dict[str, Array]:
    """∂column/∂x in each row, by central differences, which are exact for terms up to the second degree."""
    if isinstance(source, AdditiveColumns):
        return {name: np.ones(len(x))}
    observed = source.values(name).to_numpy(float)
    least, most = np.minimum(np.nanmin(observed), x), np.maximum(np.nanmax(observed), x)

    def difference(step: Array | float) -> tuple[list[str], Array, Array]:
        """The columns' names, their slopes, and a bound on those slopes' rounding."""
        # A spline ends at the outermost values, so the differences stay within them.
        low, high = np.maximum(x - step, least), np.minimum(x + step, most)
        below, above = (source.columns_at({**base, name: each}) for each in (low, high))
        lower, upper = np.array(list(below.values())), np.array(list(above.values()))
        with np.errstate(all="ignore"):
            return list(below), (upper - lower) / (high - low), 1e-15 * abs(upper) / (high - low)

    step = STEP * (np.nanstd(observed) or 1)
    names, slopes, _ = difference(step)
    if (near_zero := abs(x) < 1e3 * step).any():
        # A logarithm or a root bends too fast there for that step, and needs one in proportion to x.
        _, finer, rounding = difference(np.where(near_zero, np.where(x == 0, step / 16, STEP * abs(x)), step))
        typical = np.median(abs(slopes), axis=1, keepdims=True) + abs(slopes[:, ~near_zero]).max(initial=0)
        unsettled = (x == 0) & (abs(finer) > 2 * abs(slopes)) & (abs(finer) > 1e-2 * typical)
        slopes = np.where(unsettled, np.inf, np.where(abs(finer - slopes) <= rounding, slopes, finer))
    if not np.isfinite(slopes).all():
        column, row = np.argwhere(~np.isfinite(slopes))[0]
        raise ValueError(
            f"{names[column]} has no derivative where {name} is {x[row]:g}, so {name} has no marginal effect."
        )
    return dict(zip(names, slopes, strict=True))
