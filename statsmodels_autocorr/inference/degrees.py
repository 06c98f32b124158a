"""CR2's degrees of freedom, in the orthonormal basis.

For a contrast c put h_g = (I − A_g)^(−1/2) A_g c. Under independent errors CR2's variance is a quadratic form whose
G × G matrix has c′A_g c on its diagonal and −h_g·h_j off it. Every df here is a ratio of that matrix's moments,
and none needs the matrix itself.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, per_contrast, quadratic, quadratic_forms, ratio, spans
from ..shards import Deferred, total
from .group_scores import GroupScores
from .moments import Block, stacked_product
from .statistic import Statistic

# Constraints × columns. The HTZ test needs the square of this in memory.
MAX_JOINT_SIZE = 10_000
# Up to this many columns, the moments that serve every test cost about as much as the coefficients' own.
NARROW = 12
# Up to this many, they also replace the work on each contrast once there are more than columns² contrasts.
MAX_TENSOR_COLUMNS = 40
# An |h_g|² above this, from a leverage near 1, is kept out of the sums: its rounding there would swamp the rest.
LARGE = 200


def _runs(blocks: list[Block]) -> Iterator[list[Block]]:
    """Neighbouring blocks, joined until they hold enough conversations for a matrix product to run at full speed."""
    run: list[Block] = []
    for block in blocks:
        run.append(block)
        if block is blocks[-1] or sum(len(each.members) for each in run) >= 512:
            yield run
            run = []


def _squares(shard: GroupScores, contrasts: Array) -> tuple[Array, Array, Array, list[Array]]:
    """For each contrast: the squares on its G × G matrix's diagonal, Σ|h_g|⁴, Σh_g h_g′, and the h_g set apart."""

    def summarise(blocks: list[Block]) -> tuple[Array, Array, Array, list[Array]]:
        edges, own_squares = np.cumsum([0, *(len(block.members) for block in blocks)]), np.zeros(())
        (p, k), batch = contrasts.shape, blocks[0].core.shape[:-3]
        # Laid out so that both this array and its products are written and read by BLAS, with no copy between.
        h = np.empty((*batch, k, p, edges[-1])) if batch else np.empty((k, edges[-1], p)).mT
        for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
            own = block.leverage(contrasts, h[..., start:stop].swapaxes(-3, -1))
            own_squares = own_squares + np.einsum("...gk,...gk->...k", own, own)
        lengths = np.einsum("...pg,...pg->...g", h, h)
        large = np.flatnonzero(lengths.reshape(-1, edges[-1]).max(axis=0) > LARGE)
        apart, h[..., large], lengths[..., large] = h[..., large], 0, 0
        return own_squares, np.einsum("...g,...g->...", lengths, lengths), h @ h.mT, [apart]

    return total(map(summarise, _runs(shard.blocks())))


def _off_diagonal(self_products: Any, outer: Array, apart: list[Array]) -> Array:
    """Σ(h_g·h_j)² over g ≠ j."""
    squares = np.maximum(np.einsum("...ij,...ij->...", outer, outer) - self_products, 0)
    if not apart:
        return squares
    h = np.concatenate(apart, axis=-1)
    among = h.mT @ h * (1 - np.eye(h.shape[-1]))
    return squares + 2 * (h * (outer @ h)).sum(axis=(-2, -1)) + (among**2).sum(axis=(-2, -1))


def _set_apart(stack: Array) -> list[Array]:
    """Take the large matrices out, leaving zeros."""
    large = np.flatnonzero(np.einsum("gij,gij->g", stack, stack) > LARGE)
    apart, stack[large] = list(stack[large]), 0
    return apart


def _outer(stack: Array) -> Array:
    flat = stack.reshape(len(stack), -1)
    return flat.T @ flat


def _spread(stack: Array) -> float:
    """Σ(tr M² + (tr M)²)."""
    return float(np.einsum("gij,gji->", stack, stack) + (np.einsum("gii->g", stack) ** 2).sum())


def _joint_moments(shard: GroupScores, contrasts: Array) -> tuple[float, Array, list[Array]]:
    def summarise(block: Block) -> tuple[float, Array, list[Array]]:
        h = np.ascontiguousarray(block.responses(contrasts, -0.5))
        apart, own = _set_apart(h), contrasts.T @ np.ascontiguousarray(block.responses(contrasts))
        return _spread(own) - _spread(h.mT @ h), _outer(h), apart

    return total(map(summarise, shard.blocks()))


def _quartic_moments(shard: GroupScores) -> tuple[Array, Array, list[Array]]:
    """Σ(A_g ⊗ A_g − H_g² ⊗ H_g²), ΣH_g ⊗ H_g and the H_g set apart, where h_g = H_g c. They give every test's df."""

    def summarise(block: Block) -> tuple[Array, Array, list[Array]]:
        adjusted = block.adjusted_leverages()
        apart = _set_apart(adjusted)
        return _outer(block.lift(block.right)) - _outer(stacked_product(adjusted, adjusted)), _outer(adjusted), apart

    return total(map(summarise, shard.blocks()))


def _squares_from_tensors(tensors: tuple[Array, Array, list[Array]], contrasts: Array) -> Array:
    (p, k), (diagonal, outer, apart) = contrasts.shape, tensors
    cross = outer.reshape(p, p, p, p).swapaxes(1, 2).reshape(p * p, -1)
    if k > p * p and not apart:
        form = diagonal + cross.T @ cross
        return quadratic_forms(lambda z, _: quadratic(form, z), contrasts)

    def squares(z: Array, c: Array) -> Array:
        return quadratic(diagonal, z) + _off_diagonal(
            0, (cross @ z).T.reshape(-1, p, p), [(h @ c).T[..., None] for h in apart]
        )

    return quadratic_forms(squares, contrasts)


def _unit(contrasts: Array) -> Array:
    lengths = np.sqrt(np.einsum("pk,pk->k", contrasts, contrasts))
    return np.divide(contrasts, lengths, out=np.zeros(contrasts.shape), where=lengths > 0)


class DegreesOfFreedom:
    """CR2's degrees of freedom for one statistic."""

    def __init__(self, statistic: Statistic) -> None:
        self.statistic = statistic
        self.narrow = not statistic.is_batch and statistic.n_columns <= NARROW
        self.tensors = (statistic.shards.defer if self.narrow else partial(Deferred, statistic.shards))(
            _quartic_moments
        )

    def satterthwaite(self, contrasts: Array) -> Array:
        """CR2's degrees of freedom for each contrast."""
        (p, k), unit = contrasts.shape, _unit(contrasts)
        if self.narrow or (k > p * p and p <= MAX_TENSOR_COLUMNS):
            squares = _squares_from_tensors(self.tensors.value, unit)
        else:
            # Predictions from many dummies repeat themselves, and each distinct one costs a pass.
            unit, copies = np.unique(unit, axis=1, return_inverse=True) if k > 4 * p else (unit, np.arange(k))
            parts = []
            for span in spans(unit.shape[1], 2**21 // p**2):
                own, self_products, outer, apart = self.statistic.shards.sum(_squares, unit[:, span])
                parts.append(own + _off_diagonal(self_products, outer, apart))
            squares = np.concatenate(parts, axis=-1)[..., copies.ravel()]
        return np.minimum(
            np.maximum(ratio(1, squares), 1), per_contrast(np.minimum(self.statistic.df_cap, self.statistic.n_groups))
        )

    def hotelling(self, contrasts: Array) -> float:
        """The Wishart df of the HTZ test (Pustejovsky and Tipton 2018), for orthonormal contrasts."""
        p, q = contrasts.shape
        if p * q > MAX_JOINT_SIZE:
            raise ValueError(
                f"A CR2 joint test of {q:,} constraints on {p:,} columns is past the limit of {MAX_JOINT_SIZE:,} for "
                "their product. Use get_robustcov_results('CR3') for this test."
            )
        if self.narrow:
            own, outer, apart = self.tensors.value
            own, projector, apart = own.reshape(p, p, p, p), contrasts @ contrasts.T, [h @ contrasts for h in apart]
            diagonal = np.einsum("abcd,ab,cd", own + own.swapaxes(1, 2), projector, projector)
            cross = ((outer.reshape(-1, p) @ contrasts).reshape(p, p, -1).mT @ contrasts).mT
        else:
            diagonal, cross, apart = self.statistic.shards.sum(_joint_moments, contrasts)
        cross = cross.reshape(p, q, p, q)
        variance = diagonal + np.einsum("asbt,asbt->", cross, cross) + np.einsum("asbt,atbs->", cross, cross)
        for g, h in enumerate(apart):
            variance += 2 * (np.einsum("asbt,as,bt->", cross, h, h) + np.einsum("asbt,at,bs->", cross, h, h))
            variance += 2 * sum(_spread((h.T @ other)[None]) for other in apart[:g])
        return float(min(q * (q + 1) / variance, self.statistic.df_cap))
