"""Each coefficient's autocorrelation, effective sample size and Chelton df."""

from collections import Counter
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..estimation.basis import Basis, Pooled
from ..estimation.least_squares import Fit
from ..estimation.sample import autocorrelations
from ..inference.autocorrelation import bartlett_inflation, mean_lag_one
from ..inference.chelton import chelton_df, effective_n

NEFF_RULES = ("ar1", "bartlett")


class Dependence:
    def __init__(self, fit: Fit, metric: str | None, rule: str) -> None:
        self.fit, self.metric, self.rule = fit, metric, rule

    @cached_property
    def _summaries(self) -> tuple[Array, list[str | None], Counter[int]]:
        fit = self.fit
        sums, values, lengths = fit.designs.sum(autocorrelations) or ()
        columns = np.array([(fit.design.names if fit.design else fit.all_names).index(name) for name in fit.names])
        own = np.array([len(fit.sample.response_values) == 2 and len(values[j]) > 2 for j in columns])
        metrics = [name if is_own else None for name, is_own in zip(fit.names, own, strict=True)]
        return sums[np.where(own, columns + 1, 0)], metrics, lengths

    @property
    def metrics(self) -> list[str]:
        """For each coefficient, the variable whose autocorrelation counts."""
        return [name or self.metric or self.fit.response_name for name in self._summaries[1]]

    @property
    def rho1(self) -> Array:
        return mean_lag_one(self._summaries[0])

    @property
    def n_series(self) -> Array:
        """How many series stand behind each ρ₁."""
        return self._summaries[0][:, 1].astype(int)

    @property
    def median_length(self) -> float:
        lengths, counts = np.array(sorted(self._summaries[2].items())).T
        middle = (counts.sum() - 1) / 2
        return float(lengths[np.searchsorted(counts.cumsum(), [np.floor(middle), np.ceil(middle)], "right")].mean())

    @cached_property
    def n_eff(self) -> Array:
        n, n_groups = self.fit.regression.nobs, self.fit.regression.n_groups
        if self.rule == "ar1":
            return effective_n(n, self.rho1, n_groups)
        design = self.fit.rows("neff='bartlett'").within()
        basis = Basis(Pooled.of(design.values, design.weights))
        rows = design.panel.sequences.arrange(basis.whiten(design.values, design.weights)[:-1].T)
        contrasts = basis.to_params[self.fit.reported]
        columns = contrasts / (contrasts**2).sum(axis=1, keepdims=True) @ rows[:-1]
        responses = rows[-1] + basis.params[self.fit.reported, None] * columns
        return np.clip(n / np.maximum(bartlett_inflation(columns, responses, design.panel.sequences), 1), n_groups, n)

    @property
    def df(self) -> Array:
        rank = self.fit.regression.rank - max(self.fit.n_conversation_effects - 1, 0)
        return chelton_df(self.n_eff, rank, self.fit.regression.df_resid)
