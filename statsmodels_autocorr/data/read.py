"""The way in for any frame: one in memory becomes one shard, and a Dask frame becomes many."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ..hints import Frame
from ..shards import Shards
from . import partitions
from .build import from_formula
from .design import Design, Roles
from .formulas.coding import Coding
from .formulas.formula import Formula
from .source import Source, is_dask


def read_designs(
    data: Frame, formula: str, roles: Roles, scope: Mapping[str, Any], *, ordinal: bool = False
) -> tuple[Shards[Design], Coding]:
    """A formula's designs, each of whole conversations, and the coding that they share.

    With ``ordinal`` the response may be an ordered Categorical, which arrives as codes: see ``response_levels``.
    """
    if is_dask(data):
        return partitions.designs(data, formula, roles, scope)
    table = Source(data)
    design = from_formula(table, Formula(formula, table, scope, ordinal=ordinal), roles)
    assert design.coding is not None
    return Shards(design), design.coding


def read_frames(data: Frame, roles: Roles, columns: Iterable[Hashable], role: str) -> Shards[Frame]:
    """Frames of whole conversations that hold ``columns`` and whatever ``roles`` names.

    ``role`` is the option that named the columns, for the error if one is unknown.
    """
    if not is_dask(data):
        return Shards(data)
    header = partitions.header(data)
    return partitions.open_frame(data, roles, [header.column(name, role).name for name in columns])[0]
