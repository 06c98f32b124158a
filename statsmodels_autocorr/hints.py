"""Types of what users pass to the public calls."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Columnar(Protocol):
    """A pandas, polars or Dask frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


Frame: TypeAlias = Columnar | Mapping[Any, Any]
# A column's name, a Series that is matched by index, or values that are matched by position.
Variable: TypeAlias = Hashable | pd.Series | ArrayLike
Variables: TypeAlias = Variable | Sequence[Variable]
Seed: TypeAlias = int | Sequence[int] | np.random.Generator | np.random.SeedSequence | None
