"""Many columns of one frame, with their rows in series and time order."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..arrays import Array
from ..data.build import Rows
from ..data.design import Roles
from ..data.panel import Panel
from ..data.source import Source, cut, numbers, too_large
from ..exceptions import OptionError


def as_names(spec: Any, role: str) -> list[Hashable]:
    names = list(spec) if is_list_like(spec) else [spec]
    if not names:
        raise ValueError(f"{role} is empty. Name at least one column.")
    if len(set(names)) < len(names):
        raise ValueError(f"{role} names {next(name for name in names if names.count(name) > 1)!r} twice.")
    return names


@dataclass(eq=False)
class Columns:
    """The usable rows of a table. Values are read when they are asked for, so that memory follows the batch."""

    table: Source
    rows: Array | None  # each usable row's place in the table; None if that is all of them, in order
    panel: Panel
    covar: Array | None
    n_unplaced: int

    @classmethod
    def of(cls, data: Any, roles: Roles) -> "Columns":
        table = Source(data)
        rows = Rows(table, roles)
        if len(rows.panel.ways) > 1:
            raise OptionError("The protocol takes one column in groups. For two-way clustering, use smf.corr.")
        order, panel = rows.panel.sequences.arrange, rows.panel.arranged()
        places = None if rows.placed.all() and panel is rows.panel else order(np.flatnonzero(rows.placed))
        if not (panel.sequences.steps == 0).any():
            # With no repeated time there is nothing left to check.
            panel = replace(panel, time=[])
        covar = order(rows.extras["covar"]) if "covar" in rows.extras else None
        return cls(table, places, panel, covar, int(rows.n_chosen) - len(panel.groups.codes))

    def read(self, names: list[Any]) -> Array:
        """One row a column, NaN where it is missing."""
        values = np.empty((len(names), len(self.panel.groups.codes)))
        for row, name in zip(values, names, strict=True):
            column = self.table.column(name, "metrics or labels")
            row[:] = numbers(column if self.rows is None else column.take(self.rows), "The column")
            if (abs(row) >= 1e100).any():
                raise too_large(name)
        return values

    def complete(self, values: Array) -> tuple[Array, Panel]:
        """The rows in which ``values`` and the covariates are all present, and their panel."""
        keep: Any = ~np.isnan(values).any(axis=0)
        if self.covar is not None:
            keep &= ~np.isnan(self.covar).any(axis=0)
        panel = self.panel.take(keep)
        panel.check_times()
        return keep, panel

    def present(self, values: Array) -> tuple[Array, Panel]:
        """One column without its gaps."""
        keep, panel = self.complete(values[None])
        return cut(values, keep), panel


def check_conversations(n_groups: int) -> None:
    if n_groups < 2:
        raise ValueError(
            f"groups has {n_groups} usable conversation{'s' * (not n_groups)}, and clustering needs two or more."
        )
