"""The default: a sandwich whose p-values and intervals must also satisfy the guard."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ..estimates import Contrasts, Estimates, JointTest
from ..statistic import Statistic
from .covariance import Covariance, least_significant, wald_test
from .sandwich import CR2, LargestJackknife


class Guarded(Covariance):
    """A hypothesis is rejected only if the sandwich and every rival that applies reject it.

    Errors, statistics and df are the sandwich's: CR2's one way, and the largest jackknife's two ways.
    """

    name = "guarded"

    def __init__(self, statistic: Statistic) -> None:
        super().__init__(statistic)
        self.sandwich = LargestJackknife(statistic) if statistic.two_way else CR2(statistic)

    @property
    def label(self) -> str:
        return "two-way guarded CR3" if self.statistic.two_way else "guarded CR2"

    @property
    def description(self) -> str:
        if self.statistic.two_way:
            return "Errors are clustered two ways (guarded jackknife)."
        return "Errors are clustered by {name} (guarded CR2, Satterthwaite df)."

    def notes(self, whitened: Array) -> Iterator[str]:
        return self.sandwich.notes(whitened)

    def between(self, whitened: Array) -> Array:
        return self.sandwich.between(whitened)

    def estimates(self, contrasts: Contrasts) -> Estimates:
        plain = self.sandwich.estimates(contrasts)
        # What rests on one conversation has no df, and no rival may test it either.
        testable = ~np.isnan(plain.df) & (not self.statistic.is_exact)
        rivals = self.statistic.guard.rivals(contrasts.whitened, plain)
        return replace(plain, rivals=tuple(rival.only_where(testable) for rival in rivals))

    def orthonormal_test(self, hypothesis: Contrasts) -> JointTest:
        plain, basis, q = self.sandwich.orthonormal_test(hypothesis), hypothesis.whitened, len(hypothesis.effect)
        if q == 1:
            pvalue = float(self.estimates(hypothesis).test().pvalue[0])
        else:
            rivals = self.statistic.guard.joint_rivals(basis, plain.df_denom + q - 1)
            tests = [wald_test(basis.T @ matrix @ basis, hypothesis.effect, df) for matrix, df in rivals]
            pvalue = least_significant([plain, *tests]).pvalue
        return plain._replace(pvalue=pvalue, guarded=bool(pvalue > plain.pvalue * (1 + 1e-9)))
