"""What the formula layer uses of patsy's and formulaic's insides."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array


def with_contrast(factor: pd.Categorical, contrast: object) -> pd.Categorical:
    """A factor that patsy codes with ``contrast``, as it does the result of its own ``C``."""
    factor.contrast = contrast
    return factor


def unboxed(value: Any) -> Any:
    """The values behind the result of patsy's ``C``."""
    return value if hasattr(value, "__len__") else value.data


def is_stateful(function: object) -> bool:
    """Whether a function learns from the data, as ``center`` and ``bs`` do in either engine."""
    return hasattr(function, "__patsy_stateful_transform__") or hasattr(function, "__is_stateful_transform__")


def learn_state(function: Any, *args: Any, **options: Any) -> Callable[..., Any]:
    """A stateful function with its centre or knots fixed at those of ``args``. It can be pickled."""
    if hasattr(function, "__is_stateful_transform__"):
        learnt = partial(function, _state={})
        learnt(*args, **options)
        return learnt
    transform = function.__patsy_stateful_transform__()
    transform.memorize_chunk(*args, **options)
    transform.memorize_finish()
    return partial(_patsy_transform, type(transform), vars(transform))


def _patsy_transform(kind: type, state: dict[str, Any], *args: Any, **options: Any) -> Any:
    """patsy's splines take no gaps, so rows with one are left out and come back as NaN."""
    transform = kind()
    vars(transform).update(state)
    present, complete_args = without_gaps(*args)
    values = transform.transform(*complete_args, **options)
    if present.all():
        return values
    filled = np.full((len(present), *np.shape(values)[1:]), np.nan)
    filled[present] = values
    return filled


def without_gaps(*args: Any) -> tuple[Array, list[Any]]:
    """The rows in which no argument is missing, and the arguments on those rows. Settings pass as they are."""
    n_rows = len(args[0])
    by_row = [isinstance(each, np.ndarray | pd.Series | pd.DataFrame) and len(each) == n_rows for each in args]
    present = np.ones(n_rows, bool)
    for each, has_rows in zip(args, by_row, strict=True):
        if has_rows:
            gaps = np.asarray(pd.isna(each))
            present &= ~(gaps if gaps.ndim == 1 else gaps.any(axis=1))
    if present.all():
        return present, list(args)
    return present, [each[present] if has_rows else each for each, has_rows in zip(args, by_row, strict=True)]
