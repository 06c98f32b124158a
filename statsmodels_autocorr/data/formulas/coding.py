"""A formula together with the levels and centres that it learnt from the data."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import statsmodels.formula

from ...arrays import Array
from ..source import Source, cut, plain
from .engines import ENGINES, Columns, DesignError, Factor, check_size
from .formula import Formula, scan


class Coding:
    """Turns columns into design rows, the same way for the fit and for every prediction."""

    def __init__(self, formula: Formula, columns: Columns, engine_name: str | None = None) -> None:
        self.formula, self.columns = formula, columns if formula.as_written else formula.prepare(columns)
        self.engine_name = engine_name or statsmodels.formula.options.formula_engine

    @contextmanager
    def _explained(self, columns: Columns) -> Iterator[None]:
        try:
            # A value outside a function's domain becomes NaN or infinite, and the design deals with that by name.
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, DesignError):
                cause = cause.__cause__
            raise ValueError(str(cause)) if cause else self.formula.explain(error, columns) from error

    @cached_property
    def engine(self) -> Any:
        for name, values in self.columns.items():
            factor = any(use.name == name and use.calls == ("C",) for use in self.formula.uses)
            if isinstance(values.dtype, pd.CategoricalDtype) or (factor and self.engine_name != "patsy"):
                check_size(values.nunique(), len(values), f"The factor {name!r}")
        with self._explained(self.columns):
            return ENGINES[self.engine_name].learn(self.formula, self.columns)

    @property
    def names(self) -> list[str]:
        return [self.formula.restore(name) for name in self.engine.names]

    @property
    def terms(self) -> dict[str, list[str]]:
        """Each term's column names."""
        names = self.names
        return {self.formula.restore(term): [names[j] for j in span] for term, span in self.engine.terms.items()}

    def factor(self, term: str) -> Factor | None:
        """The levels and coding of a term that is one factor."""
        return self.engine.factor(next(name for name in self.engine.terms if self.formula.restore(name) == term))

    def terms_sharing_columns(self, term: str) -> list[str]:
        """The other terms that are made from any of this term's columns."""
        known = {*self.formula.columns, *self.formula.outside}
        sources = {each: {use.name for use in scan(each)[0]} & known for each in self.terms}
        return [each for each in sources if each != term and sources[each] & sources.get(term, set())]

    def matrix(self, columns: Columns, n_rows: int) -> tuple[Array, list[str]]:
        """The regressors and then the response, one row a variable, and the response's names."""
        width = len(self.engine.names)
        check_size(width, n_rows, "The formula")
        with self._explained(columns):
            responses = self.engine.responses(columns)
            values = np.empty((width + len(responses), n_rows))
            self.engine.fill(columns, values[:width])
            for row, (name, response) in zip(values[width:], responses.items(), strict=True):
                if np.shape(response) != (n_rows,) or np.asarray(response).dtype.kind not in "biuf":
                    raise DesignError(f"The response {name} must be one column of numbers or booleans.")
                row[:] = response
        return values, [self.formula.restore(name) for name in responses]

    def for_new_data(self, table: Source) -> Array:
        """Design rows for a prediction; NaN where a value is missing."""
        if lagged := [self.formula.transforms[u.name] for u in self.formula.uses if self._is_lagged_regressor(u)]:
            raise ValueError(
                f"{lagged[0]} depends on earlier turns, which new data may lack. To predict, add it as a column "
                "(with sma.lag, sma.diff and so on) and fit with that column."
            )
        columns = self.formula.read(table, np.ones(len(table), bool), None)
        keep = self.formula.complete(columns, len(table))
        columns = {name: self._like_training(name, plain(cut(values, keep))) for name, values in columns.items()}
        present = np.empty((len(self.engine.names), np.count_nonzero(keep)))
        if keep.any():
            with self._explained(columns):
                self.engine.fill(columns, present)
        if keep.all():
            return present.T
        rows = np.full((len(present), len(table)), np.nan)
        rows[:, keep] = present
        return rows.T

    def _is_lagged_regressor(self, use: Any) -> bool:
        return use.name in self.formula.transforms and not use.in_response

    def _like_training(self, name: str, values: pd.Series) -> pd.Series:
        trained = self.columns.get(name, values).dtype
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.remove_unused_categories()
        if trained.kind == "f" and values.dtype.kind in "iu":
            return values.astype(float)
        return values.astype(bool) if trained.kind == "b" and values.isin([0, 1]).all() else values

    def covers(self, n_rows: int) -> bool:
        """Whether ``columns`` are a design's rows, one for one."""
        return not self.formula.as_written and all(len(values) == n_rows for values in self.columns.values())

    def take(self, keep: Array) -> "Coding":
        return Coding(self.formula, {name: cut(each, keep) for name, each in self.columns.items()}, self.engine_name)

    def __getstate__(self) -> dict[str, Any]:
        # Engines do not pickle, so one is learnt again on first use. Plain pickle cannot hold local functions.
        formula = copy.copy(self.formula)
        formula.unknown = {}
        return {"formula": cloudpickle.dumps(formula), "columns": self.columns, "engine_name": self.engine_name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, formula=cloudpickle.loads(state["formula"]))
