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

# The first step of a central difference, relative to the variable's spread.
STEP = 1e-5
# The step is divided by SHRINKAGE until two slopes agree to this share. The later one is then far closer than that.
SHRINKAGE, AGREEMENT, MOST_REFINEMENTS = 32, 1e-4, 8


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
    """∂column/∂x in each row, by central differences, whose step shrinks in each row until two of them agree."""
    if isinstance(source, AdditiveColumns):
        return {name: np.ones(len(x))}
    observed = source.values(name).to_numpy(float)
    least, most = np.minimum(np.nanmin(observed), x), np.maximum(np.nanmax(observed), x)

    def difference(step: Array) -> tuple[list[str], Array, Array]:
        """The columns' names, their slopes, and a bound on those slopes' rounding."""
        step = np.maximum(step, 2 * np.spacing(abs(x)))
        # A spline ends at the outermost values, so the differences stay within them.
        low, high = np.maximum(x - step, least), np.minimum(x + step, most)
        if not (high > low).all():
            low, high = x - step, x + step
        below, above = (source.columns_at({**base, name: each}) for each in (low, high))
        lower, upper = (np.array(list(each.values())).reshape(len(each), len(x)) for each in (below, above))
        rounding = 1e-15 * (abs(upper) + _typical(upper))
        return list(below), (upper - lower) / (high - low), rounding / (high - low)

    step = np.full(len(x), STEP * (np.nanstd(observed) or 1))
    with np.errstate(all="ignore"):
        names, slopes, _ = difference(step)
        unsettled, typical = np.ones(slopes.shape, bool), _typical(slopes)
        for _ in range(MOST_REFINEMENTS):
            step = step / SHRINKAGE
            _, finer, rounding = difference(step)
            gap, is_growing = abs(finer - slopes), ~(abs(finer) <= abs(slopes))
            unsettled &= ~(gap <= rounding)
            slopes = np.where(unsettled, finer, slopes)
            unsettled &= ~(gap <= AGREEMENT * (abs(finer) + typical))
            if not unsettled.any():
                break
            # A logarithm or a root may need a step in proportion to x, however small that is.
            step = np.where(x == 0, step, np.minimum(step, abs(x)))
    if (infinite := (unsettled & is_growing) | ~np.isfinite(slopes)).any():
        column, row = np.argwhere(infinite)[0]
        raise ValueError(
            f"{names[column]} has no derivative where {name} is {x[row]:g}, so {name} has no marginal effect."
        )
    return dict(zip(names, slopes, strict=True))


def _typical(columns: Array) -> Array:
    """The median size of each column, from a thousand or so of its rows."""
    return np.median(abs(columns[:, :: max(columns.shape[1] // 1000, 1)]), axis=1, keepdims=True)
