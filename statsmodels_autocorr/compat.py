"""The labelled data that statsmodels expects on a model, made from a fit's own arrays."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import pandas as pd
from statsmodels.base.data import PandasData

from .arrays import Array
from .exceptions import UnavailableError

# An index of text takes longer to build than a small fit's test does.
_index_of = lru_cache(64)(lambda names: pd.Index(list(names)))


def labelled(values: Array, names: Sequence[str]) -> pd.Series:
    return pd.Series(values, index=_index_of(tuple(names)).view(), copy=True)


class ModelData(PandasData):
    """The arrays are checked already, and the pandas copies are made only if something asks for them."""

    coding: Any = None
    row_labels: Any = None

    def __init__(self, endog: Array, exog: Array, ynames: str, xnames: list[str], row_labels: pd.Index) -> None:
        self._cache: dict[str, Any] = {}
        self.endog, self.exog, self.k_constant = endog.view(), exog.view(), 0
        self.endog.flags.writeable = self.exog.flags.writeable = False
        self.ynames, self.xnames, self.row_labels = ynames, list(xnames), row_labels

    @cached_property
    def orig_endog(self) -> pd.Series | None:
        return None if self.endog is None else pd.Series(self.endog, self.row_labels, name=self.ynames, copy=True)

    @cached_property
    def orig_exog(self) -> pd.DataFrame | None:
        return None if self.exog is None else pd.DataFrame(self.exog, self.row_labels, self.xnames, copy=True)

    def attach_columns(self, result: Array) -> Any:
        return labelled(result, self.param_names) if result.ndim == 1 else super().attach_columns(result)

    @property
    def frame(self) -> pd.DataFrame:
        """The formula's columns on the rows used, where other packages look for them."""
        if self.coding is None or self.row_labels is None or not self.coding.covers(len(self.row_labels)):
            raise UnavailableError("This model holds no frame.")
        return pd.DataFrame(self.coding.columns).set_axis(self.row_labels)

    @property
    def model_spec(self) -> Any:
        raise UnavailableError("anova_lm and its like would ignore the clustering. Use wald_test_terms().")
