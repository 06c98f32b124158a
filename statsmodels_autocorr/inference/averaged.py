"""Crossed effects with too many levels for each conversation's leverage. Their leverage is allowed for on average.

In the notation of ``crossed``, with t_g = D_g′Q_g, the effects take Σ_g t_g′(D′MD)⁺t_g from the scores' expected sum
of squares, which would otherwise be I. That *shortfall* C is computed with D′MD replaced by its diagonal, which is
exact if one factor alone is absorbed. CR2's scores are then multiplied by (I − C)^(−1/2), and the jackknife's by
(I − C)⁻¹.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..arrays import Array, stable_order
from ..data.panel import Grouping
from .dummies import REDUNDANT, Sweep, unit_dummies
from .moments import Block, CR2Block, LeverageBlock
from .stacks import LONE, symmetric_power

# The diagonal can overstate the shortfall, which in truth is under 1.
GREATEST_SHORTFALL = 0.9
# A conversation that alone informs some contrast is looked for among those with this much leverage in Q.
SUSPECT_LEVERAGE = 0.1


def shortfall(
    q: Array,
    groups: Grouping,
    nested: list[Grouping],
    crossed: list[Grouping],
    weights: Array,
    variances: Array | float,
) -> Array:
    """C, if the whitened errors have these ``variances`` V.

    It is Σ_g Σ_l (t′r + r′t − v_l t′t)/(D′MD)_ll, where t and r are level l's rows of D_g′Q_g and D_g′M_g V_g Q_g, and
    v_l is that level's mean variance.
    """
    result = np.zeros((q.shape[1],) * 2)
    nested_dummies = unit_dummies(nested, weights)
    scaled = q
    if np.ndim(variances):
        scaled = q * np.asarray(variances)[:, None]
        scaled -= nested_dummies @ (nested_dummies.T @ scaled)
    for factor in crossed:
        dummies = unit_dummies([factor], weights)
        diagonal = 1 - ((nested_dummies.T @ dummies) ** 2).sum(axis=0)
        entries = dummies.data / factor.spread(np.sqrt(np.where(diagonal > REDUNDANT, diagonal, np.inf)))

        cells = groups.codes * len(factor) + factor.codes
        order = stable_order(cells)
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        add_up = sparse.csr_array((entries[order], order, np.append(starts, len(q))), shape=(len(starts), len(q)))
        t = add_up @ q
        if np.ndim(variances):
            r = add_up @ scaled
            level_variances = factor.sum(dummies.data**2 * variances)[factor.codes[order[starts]]]
            result += t.T @ r + r.T @ t - t.T * level_variances @ t
        else:
            result += t.T @ t
    return result


def in_range(shortfall: Array) -> Array:
    values, vectors = np.linalg.eigh(shortfall)
    return (vectors * np.minimum(values, GREATEST_SHORTFALL)) @ vectors.T


def correction(shortfall: Array, exponent: float) -> Array:
    """(I − C)^exponent."""
    return symmetric_power(np.eye(len(shortfall)) - shortfall, exponent)


def lone_directions(blocks: list[Block], q: Array, groups: Grouping, sweep: Sweep) -> Iterator[tuple[int, Array]]:
    """Each conversation and direction of the coefficients on which the effects leave no information without it."""
    for block in blocks:
        places = np.flatnonzero(block.hat_traces() > SUSPECT_LEVERAGE)
        greatest = np.linalg.eigvalsh(block.core[places])[:, -1]
        for g in block.members[places[greatest > SUSPECT_LEVERAGE]]:
            without = Sweep(sweep.factors, np.where(groups.codes == g, 0, sweep.weights))
            left = np.array([without.residuals(column) for column in q.T / np.sqrt(sweep.weights)])
            information, vectors = np.linalg.eigh(left * without.weights @ left.T)
            yield from ((g, vector) for vector in vectors.T[information <= LONE])


class RescaledBlock(CR2Block):
    """Another block, with CR2's scores times a matrix."""

    def __init__(self, inner: CR2Block, matrix: Array) -> None:
        self.inner, self.members, self.matrix = inner, inner.members, matrix

    def cr2_scores(self) -> Array:
        return self.inner.cr2_scores() @ self.matrix.T

    @property
    def signs(self) -> Array:
        return self.inner.signs

    def own_covariances(self, contrasts: Array) -> Array:
        return self.inner.own_covariances(contrasts)

    def own_variances(self, contrasts: Array) -> Array:
        return self.inner.own_variances(contrasts)

    def loadings(self, contrasts: Array) -> Array:
        return self.inner.loadings(contrasts)

    def loading_factors(self, contrasts: Array) -> tuple[Array, Array]:
        return self.inner.loading_factors(contrasts)


class AveragedBlock(RescaledBlock, LeverageBlock):
    """Conversations with their own leverage in Q, and the crossed effects' on average."""

    inner: Block

    def __init__(self, inner: Block, shortfall: Array, lone: list[tuple[int, Array]]) -> None:
        super().__init__(inner, correction(shortfall, -0.5))
        self.shortfall, self.lone = shortfall, [(g, direction) for g, direction in lone if g in inner.members]

    def scores(self, exponent: float = 0) -> Array:
        return self.inner.scores(exponent) @ correction(self.shortfall, exponent)

    def lone_directions(self) -> tuple[tuple[Array, ...], Array]:
        places = np.array([np.argmax(self.members == g) for g, _ in self.lone], int)
        return (places,), np.reshape([direction for _, direction in self.lone], (-1, len(self.shortfall)))
