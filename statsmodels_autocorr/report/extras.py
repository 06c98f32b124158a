"""Imports of the packages that only an extra installs."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import ``module``, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{purpose} needs the {extra} extra. In the project\'s folder, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
