"""One class for each ``cov_type``: how sure a contrast is, and how a joint test is made."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array, ratio
from . import degrees, sandwich
from .bootstrap import DrawnEstimates, Draws
from .estimates import Contrasts, Estimates, JointTest, Rival
from .guard import Guard, misfit_rival
from .regression import Regression, WhitenedRows, column, quadratic


def orthonormal(contrasts: Contrasts) -> tuple[Array, Array]:
    """The same hypothesis as independent, orthonormal constraints, and their estimates."""
    lengths = np.linalg.norm(contrasts.whitened, axis=0)
    lengths[lengths == 0] = 1
    basis, values, mixing = np.linalg.svd(contrasts.whitened / lengths, full_matrices=False)
    rank = np.count_nonzero(values > 1e-12)
    effect = contrasts.effect / lengths
    along = mixing[:rank] @ effect
    if not rank or np.linalg.norm(effect - along @ mixing[:rank]) > 1e-6 * np.linalg.norm(effect):
        raise ValueError("The constraints are empty or contradict one another.")
    return basis[:, :rank], along / values[:rank]


def wald_test(matrix: Array, basis: Array, effect: Array, df: float) -> JointTest:
    """An F test on ``df``; NaN where the covariance of the constraints is singular."""
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    wald = float(((effect @ vectors) ** 2 / values).sum()) if values[0] > 1e-12 * values[-1] else np.nan
    return JointTest(wald / len(effect), len(effect), float(df), wald)


def _least_significant(tests: list[JointTest]) -> JointTest:
    return max(tests, key=lambda test: np.inf if np.isnan(test.pvalue) else test.pvalue)


class Covariance:
    """A fixed matrix with fixed df. As it stands, this is the ordinary covariance."""

    robust = False
    clipped = False  # whether negative eigenvalues were set to zero

    def __init__(self, regression: Regression, matrix: Array, df: Any) -> None:
        self.regression, self.matrix, self.df = regression, matrix, df

    def _se(self, whitened: Array) -> Array:
        # Where the response is constant on a contrast's rows, both estimate and variance are rounding, not a finding.
        rounding = 1e-14 * column(self.regression.ssr / self.regression.nobs) * (whitened**2).sum(axis=0)
        se = np.sqrt(np.maximum(quadratic(self.matrix, whitened), rounding))
        return np.where(self.regression.lone(whitened), np.nan, se) if self.robust else se

    def estimates(self, contrasts: Contrasts) -> Estimates:
        se = self._se(contrasts.whitened)
        return Estimates(contrasts.effect, se, np.where(np.isnan(se), np.nan, column(self.df)))

    def between(self, whitened: Array) -> Array:
        """The covariances of some contrasts, before they are scaled to the errors that their tests use."""
        return whitened.T @ self.matrix @ whitened

    def past_limit(self, n_constraints: int) -> bool:
        return False

    def joint(self, contrasts: Contrasts) -> JointTest:
        basis, effect = orthonormal(contrasts)
        if self.robust and (len(effect) >= self.regression.n_groups or self.regression.lone(basis).any()):
            return JointTest(np.nan, len(effect), np.nan, np.nan)
        return self._joint(contrasts, basis, effect)

    def _joint(self, contrasts: Contrasts, basis: Array, effect: Array) -> JointTest:
        return wald_test(self.matrix, basis, effect, self.df)


class Chelton(Covariance):
    """The ordinary covariance, widened to the effective df. A contrast takes the least df of its coefficients."""

    def __init__(self, ordinary: Covariance, term_df: Array) -> None:
        super().__init__(ordinary.regression, ordinary.matrix, term_df)

    def _df(self, contrasts: Contrasts) -> Array:
        if contrasts.involved is None:
            return self.df
        return np.where(contrasts.involved, self.df, self.regression.df_resid).min(axis=1)

    def estimates(self, contrasts: Contrasts) -> Estimates:
        df = self._df(contrasts)
        widening = np.sqrt(column(self.regression.df_resid) / df)
        return Estimates(contrasts.effect, self._se(contrasts.whitened) * widening, df)

    def _joint(self, contrasts: Contrasts, basis: Array, effect: Array) -> JointTest:
        df = self._df(contrasts).min()
        return wald_test(self.matrix * self.regression.df_resid / df, basis, effect, df)


class Clustered(Covariance):
    """CR0, CR1 or CR3, clustered one way or two, on one df fewer than there are clusters."""

    robust = True

    def __init__(self, regression: Regression, kind: str) -> None:
        self.parts = [sandwich.one_way(regression, kind, way) for way in regression.ways]
        matrix = self.parts[0]
        if len(self.parts) == 2:
            matrix = self.parts[0] + self.parts[1] - sandwich.one_way(regression, kind, 2)
            values, vectors = np.linalg.eigh(matrix)
            if values[0] < -1e-12 * abs(values).max():
                matrix, self.clipped = (vectors * np.maximum(values, 0)) @ vectors.T, True
        super().__init__(regression, matrix, regression.n_groups - 1.0)


class CR2(Clustered):
    """Bell and McCaffrey's estimator, with Satterthwaite df and the HTZ joint test."""

    def __init__(self, regression: Regression) -> None:
        self.degrees = degrees.DegreesOfFreedom(regression)
        super().__init__(regression, "CR2")

    def past_limit(self, n_constraints: int) -> bool:
        return n_constraints * len(self.matrix) > degrees.MAX_JOINT_SIZE

    def estimates(self, contrasts: Contrasts) -> Estimates:
        se = self._se(contrasts.whitened)
        df = np.full(se.shape, np.nan)
        if (wanted := ~np.isnan(se).reshape(-1, se.shape[-1]).all(axis=0)).any():
            df[..., wanted] = self.degrees.satterthwaite(contrasts.whitened[:, wanted])
        return Estimates(contrasts.effect, se, np.where(np.isnan(se), np.nan, df))

    def _joint(self, contrasts: Contrasts, basis: Array, effect: Array) -> JointTest:
        q = len(effect)
        eta = self.degrees.satterthwaite(basis)[0] if q == 1 else self.degrees.hotelling(basis)
        test = wald_test(self.matrix, basis, effect, eta - q + 1 if eta > q - 1 else np.nan)
        return test._replace(fvalue=test.fvalue * test.df_denom / eta)


class Guarded(Covariance):
    """The default. A hypothesis is rejected only if the sandwich and every rival that applies reject it.

    One way, the sandwich is CR2. Two ways, it is the jackknife, and each one-way jackknife is a rival too.
    """

    robust = True

    def __init__(self, regression: Regression) -> None:
        self.base = CR2(regression) if len(regression.ways) == 1 else Clustered(regression, "CR3")
        self.floors = self.base.parts if len(regression.ways) == 2 else []
        self.guards = [Guard(regression, way) for way in regression.ways if regression.misfit is None]
        self.clipped = self.base.clipped
        super().__init__(regression, self.base.matrix, self.base.df)

    def past_limit(self, n_constraints: int) -> bool:
        return self.base.past_limit(n_constraints)

    def estimates(self, contrasts: Contrasts) -> Estimates:
        plain = self.base.estimates(contrasts)
        rivals = [
            Rival(np.sqrt(abs(quadratic(floor, contrasts.whitened))), self.df, True, True) for floor in self.floors
        ]
        guarded = [rival for guard in self.guards for rival in guard.rivals(contrasts.whitened, plain)]
        if not self.guards:
            guarded.append(misfit_rival(self.regression, contrasts.whitened, plain))
        return Estimates(plain.effect, plain.se, plain.df, (*rivals, *filter(None, guarded)))

    def _joint(self, contrasts: Contrasts, basis: Array, effect: Array) -> JointTest:
        if len(effect) == 1:
            test = self.estimates(Contrasts(effect, basis)).test()
            return JointTest(float(test.statistic[0] ** 2), 1, float(test.df[0]), float(test.statistic[0] ** 2))
        tests = [self.base._joint(contrasts, basis, effect)]
        tests += [wald_test(floor, basis, effect, self.df) for floor in self.floors]
        plain = self.base.estimates(contrasts)
        guards = (guard for guard in self.guards if guard.rivals(contrasts.whitened, plain)[0])
        return _least_significant(
            tests + [wald_test(guard.matrix(), basis, effect, float(guard.df)) for guard in guards]
        )


class Bootstrap(Covariance):
    """The spread of the conversation bootstrap's draws. Single contrasts use their percentiles."""

    robust = True

    def __init__(self, regression: Regression, draws: Callable[[], Draws]) -> None:
        self.regression, self.draws, self.df = regression, draws, regression.n_groups - 1.0

    def between(self, whitened: Array) -> Array:
        return self.draws().covariance(whitened)

    def estimates(self, contrasts: Contrasts) -> Estimates:
        values = contrasts.effect + self.draws().steps(contrasts.whitened)
        values[:, self.regression.lone(contrasts.whitened)] = np.nan
        ordinary = np.sqrt(self.regression.scale) * np.linalg.norm(contrasts.whitened, axis=0)
        return DrawnEstimates.of(contrasts.effect, values, ordinary, self.df)

    def _joint(self, contrasts: Contrasts, basis: Array, effect: Array) -> JointTest:
        return wald_test(self.between(basis), np.eye(len(effect)), effect, self.df)


class NeweyWest(Covariance):
    """Newey-West within each series, with Bartlett weights and statsmodels' n / (n − p) correction."""

    robust = True

    def __init__(self, regression: Regression, maxlags: int) -> None:
        meat = regression.shards.sum(_lagged_meat, maxlags)
        super().__init__(regression, meat * ratio(regression.nobs, regression.df_resid), regression.n_groups - 1.0)


def _lagged_meat(shard: WhitenedRows, maxlags: int) -> Array:
    sequences = shard.panel.sequences
    rows = shard.rows[sequences.row(slice(None))]
    scores = rows[:, :-1] * rows[:, -1:]
    remaining = np.repeat(sequences.starts + sequences.sizes, sequences.sizes) - np.arange(len(rows))
    ahead = scores / 2
    for lag in range(1, min(maxlags, sequences.sizes.max() - 1) + 1):
        ahead[:-lag] += scores[lag:] * ((remaining[:-lag, None] > lag) * (1 - lag / (maxlags + 1)))
    half = scores.T @ ahead
    return half + half.T
