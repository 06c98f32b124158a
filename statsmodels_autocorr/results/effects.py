"""Marginal effects and their gradients, from which the delta method gives their errors.

With η = x′β + offset and a curve m(η), which is the mean or its logarithm, a numeric variable v has the effect
m′(η) × (∂x/∂v)′β, and a change from x₀ to x₁ has the effect m(η₁) − m(η₀).
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.genmod.families import links

from ..arrays import Array
from ..data.panel import Grouping
from ..data.variables import Regressor
from ..estimation.fit import Fit
from ..options import listing, suggestion
from .changes import AdditiveColumns, Changes, derivatives, read_variables

AtExog = Mapping[str | int, Hashable] | ArrayLike


class Curve:
    """The mean, or its logarithm, as a function of the linear predictor, with two derivatives."""

    def __init__(self, link: links.Link, logarithm: bool) -> None:
        self.link, self.logarithm = link, logarithm

    def value(self, linear: Array) -> Array:
        return np.log(self.link.inverse(linear)) if self.logarithm else self.link.inverse(linear)

    def slope(self, linear: Array) -> Array:
        return self.link.inverse_deriv(linear) / (self.link.inverse(linear) if self.logarithm else 1)

    def bend(self, linear: Array) -> Array:
        second = self.link.inverse_deriv2(linear)
        return second / self.link.inverse(linear) - self.slope(linear) ** 2 if self.logarithm else second

    @property
    def is_straight(self) -> bool:
        """Whether an effect is the same at any level of the linear predictor."""
        return type(self.link) is (links.Log if self.logarithm else links.Identity)


class Effect(NamedTuple):
    name: str
    by_point: Array
    gradients: Array  # of each cell's average, over all the design's columns


class Points:
    """The rows at which effects are taken, in cells that are averaged separately.

    With ``at`` "mean", "median" or "zero", numeric variables are first set to that value, and a cell's rows then
    become one point, in which a factor's columns are at their shares (or medians, or reference).
    """

    def __init__(self, fit: Fit, at: str, atexog: AtExog | None, cells: Grouping) -> None:
        design, basis = fit.designs.only("get_margeff"), fit.regressors.basis
        self.at, self.cells, self.design = at, cells, design
        self.source, self._is_additive = read_variables(design, basis.is_constant[:-1])
        self.params = np.zeros(len(design.names))
        self.params[basis.kept] = fit.params
        self.rows, offset = design.regressors, design.offset
        weights = np.ones(len(design.index)) if design.prior_weights is None else design.prior_weights

        self.base: dict[str, Hashable | Array] = {}
        if isinstance(atexog, Mapping):
            self._hold(atexog)
        elif atexog is not None:
            self._replace_rows(np.atleast_2d(np.asarray(atexog, float)), basis.kept, fit)
            offset, weights = np.mean(offset), np.ones(self.rows.shape[1])
        self.shares = weights / self.cells.spread(self.cells.sum(weights))
        self.is_collapsed = at not in ("overall", "all")
        if self.is_collapsed:
            self._hold_the_rest()
        self.rows = self._with(self.rows, self.source.columns_at(self.base))
        self.points = self.collapse(self.rows)
        if not np.isfinite(self.points).all():
            raise ValueError(f"The formula has no value at the point that at={at!r} and atexog give.")
        if self.is_collapsed and np.ndim(offset):
            offset = self.cells.sum(self.shares * offset)
        self.linear = self.params @ self.points + offset

    def _with(self, rows: Array, columns: Mapping[str, ArrayLike]) -> Array:
        rows = rows.copy() if columns else rows
        for name, column in columns.items():
            rows[self.design.names.index(name)] = column
        return rows

    def _use_rows(self, rows: Array) -> None:
        if not self._is_additive:
            raise ValueError(
                "In a model with interactions or transforms, atexog must be a dict of the formula's variables: "
                f"{listing(self.source.variables)}."
            )
        self.rows, self.source = rows, AdditiveColumns(self.design, self.source.variables, rows)

    def _hold(self, atexog: Mapping[str | int, Hashable]) -> None:
        for key, value in atexog.items():
            name = key if isinstance(key, str) else self.design.names[key]
            if variable := self.source.variables.get(name):
                if variable.is_factor and value not in variable.levels:
                    raise ValueError(f"atexog sets {name} to {value!r}, not one of {listing(variable.levels)}.")
                self.base[name] = value
            elif name in self.design.names:
                self._use_rows(self._with(self.rows, {name: np.asarray(value, float)}))
            else:
                raise ValueError(
                    f"atexog names {name!r}, which the model lacks.{suggestion(name, self.source.variables)}"
                )

    def _replace_rows(self, points: Array, kept: list[int], fit: Fit) -> None:
        if points.shape[1] != len(kept) or len(self.cells) > 1:
            raise ValueError(
                f"As an array, atexog must have the model's {len(kept)} columns, and does not go with by=."
            )
        rows = np.empty((len(self.design.names), len(points)))
        rows[kept], rows[fit.regressors.basis.dropped] = points.T, (points @ fit.regressors.basis.aliases).T
        self._use_rows(rows)
        self.cells = Grouping.of(pd.Series(np.zeros(len(points), int)))

    def _hold_the_rest(self) -> None:
        for name, variable in self.source.variables.items():
            if name in self.base or variable.obstacle:
                continue
            if self.at == "zero":
                self.base[name] = variable.reference if variable.is_factor else 0.0
            elif not variable.is_factor:
                self.base[name] = self.cells.spread(self.collapse(self.values(name)))

    def values(self, name: str) -> Array:
        """A numeric variable in each row, as it is held."""
        values = self.base[name] if name in self.base else self.source.values(name)
        return np.broadcast_to(np.asarray(values, float), self.rows.shape[1])

    def collapse(self, values: Array) -> Array:
        """From one value a row to one a point, along the last axis."""
        if not self.is_collapsed:
            return values
        if self.at == "median":
            return (
                pd.DataFrame(values.T).groupby(self.cells.codes).median().to_numpy().T.reshape(*values.shape[:-1], -1)
            )
        return self.cells.sum(values * self.shares)

    def average(self, by_point: Array) -> Array:
        """From one value a point to one a cell, along the last axis."""
        return by_point if self.is_collapsed else self.cells.sum(by_point * self.shares)

    def _average_of_points(self, factor: Array) -> Array:
        """Each cell's average of factor × x, one row a cell."""
        if len(self.cells) == 1 and not self.is_collapsed:
            return (self.points @ (factor * self.shares))[None]
        return self.average(self.points * factor).T

    def _stacked(self, columns: Mapping[str, Array]) -> tuple[list[int], Array]:
        places = [self.design.names.index(name) for name in columns]
        return places, self.collapse(np.array(list(columns.values())).reshape(len(places), self.rows.shape[1]))

    def derivative(self, curve: Curve, name: str, per_log_unit: bool) -> Effect:
        x = self.values(name)
        places, slopes = self._stacked(derivatives(self.source, name, self.base, x))
        if per_log_unit:
            slopes = slopes * self.collapse(x)
        inner, outer = self.params[places] @ slopes, curve.slope(self.linear)
        gradients = self._average_of_points(curve.bend(self.linear) * inner)
        gradients[:, places] += self.average(outer * slopes).T
        return Effect(name, outer * inner, gradients)

    def _level(self, curve: Curve, changes: Changes) -> tuple[Array, Array]:
        """The curve at each point under some changes, and the gradients of its averages."""
        columns = self.source.columns_at({**self.base, **changes})
        places, changed = self._stacked(columns)
        moves = changed - self.points[places]
        linear = self.linear + self.params[places] @ moves
        gradients = self._average_of_points(curve.slope(linear))
        gradients[:, places] += self.average(curve.slope(linear) * moves).T
        return curve.value(linear), gradients

    def change(self, curve: Curve, name: str, low: Changes, high: Changes, units: float = 1) -> Effect:
        (bottom, bottom_gradients), (top, top_gradients) = self._level(curve, low), self._level(curve, high)
        return Effect(name, (top - bottom) / units, (top_gradients - bottom_gradients) / units)

    def effects(self, curve: Curve, variable: Regressor, method: str, dummy: bool, count: bool) -> Iterator[Effect]:
        """A factor's changes from its reference, or a number's derivative or change, as the options ask."""
        name = variable.name
        if variable.is_factor:
            for level in variable.levels:
                if level != variable.reference:
                    yield self.change(curve, f"{variable.label}[T.{level}]", {name: variable.reference}, {name: level})
            return
        observed = (
            self.design.regressors[self.design.names.index(name)] if self._is_additive else self.source.values(name)
        )
        is_dummy = (dummy or count) and bool(np.isin(observed, (0, 1)).all())
        if dummy and is_dummy:
            yield self.change(curve, name, {name: 0.0}, {name: 1.0})
        elif count and not is_dummy and observed.min() >= 0 and (observed % 1 == 0).all():
            yield self.change(curve, name, {name: self.values(name) - 1}, {name: self.values(name) + 1}, units=2)
        else:
            yield self.derivative(curve, name, per_log_unit=method.endswith("ex"))
