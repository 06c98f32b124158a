"""Dask frames for the callers that do not go through ``read``."""

from collections.abc import Hashable, Iterable
from typing import Any

from ..exceptions import OptionError
from .dask import frames
from .dask.designs import designs
from .dask.frames import header
from .dask.lazy import LazyShards
from .design import Roles

__all__ = ["check_correlation", "designs", "header", "open_frame"]


def open_frame(frame: Any, roles: Roles, columns: Iterable[Hashable]) -> tuple[LazyShards, Roles]:
    frames.check_time(roles)
    return frames.open_frame(frame, roles, columns), roles


def check_correlation(method: str, within: bool) -> None:
    if within or method != "pearson":
        raise OptionError(f"{'within=True' if within else 'Spearman'} is not available on a Dask frame.")
