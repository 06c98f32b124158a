"""Cluster-robust sandwiches, and CR2's degrees of freedom, in the orthonormal basis.

For a contrast c put h_g = (I − A_g)^(−1/2) A_g c. Under independent errors CR2's variance is a quadratic form whose
G × G matrix has c′A_g c on its diagonal and −h_g·h_j off it. Every df here is a ratio of that matrix's moments,
and none needs the matrix itself.
"""

from collections.abc import Iterator
from operator import methodcaller

import numpy as np

from ..arrays import Array, ratio, spans
from ..shards import Request, total
from .moments import Block
from .regression import MAX_TENSOR_COLUMNS, Reducible, Regression, column, lone_projector, quadratic, quadratic_forms

# The power of (I − A_g) that each estimator applies to a conversation's scores.
EXPONENTS = {"CR0": 0.0, "CR1": 0.0, "CR2": -0.5, "CR3": -1.0}
# Constraints × columns. The HTZ test needs the square of this in memory.
MAX_JOINT_SIZE = 10_000
# Up to this many columns, the moments that serve every test cost about as much as the coefficients' own.
NARROW = 12
MAX_TENSOR_TRACE = 200


def meat(shard: Reducible, way: int, exponent: float) -> Array:
    return total(scores.mT @ scores for scores in (block.scores(exponent) for block in shard.blocks(way)))


def small_sample_factor(regression: Regression, kind: str, n_groups: Array) -> Array:
    if kind == "CR1":
        return ratio(n_groups, n_groups - 1) * (regression.nobs - 1) / (regression.nobs - regression.rank)
    return ratio(n_groups - 1, n_groups) if kind == "CR3" else np.ones(np.shape(n_groups))


def one_way(regression: Regression, kind: str, way: int = 0) -> Array:
    """The covariance of the whitened coefficients."""
    factor = small_sample_factor(regression, kind, regression.n_clusters(way))
    return regression.shards.sum(meat, way, EXPONENTS[kind]) * factor[..., None, None]


def _runs(blocks: list[Block]) -> Iterator[list[Block]]:
    """Neighbouring blocks, joined until they hold enough conversations for a matrix product to run at full speed."""
    run: list[Block] = []
    for block in blocks:
        run.append(block)
        if block is blocks[-1] or sum(len(each.members) for each in run) >= 512:
            yield run
            run = []


def _squares(shard: Reducible, contrasts: Array) -> tuple[Array, Array, Array]:
    """For each contrast: the squares on its G × G matrix's diagonal, Σ|h_g|⁴, and Σh_g h_g′."""

    def summarise(blocks: list[Block]) -> tuple[Array, Array, Array]:
        edges, own_squares = np.cumsum([0, *(len(block.members) for block in blocks)]), 0
        (p, k), batch = contrasts.shape, blocks[0].core.shape[:-3]
        # Laid out so that both this array and its products are written and read by BLAS, with no copy between.
        by_contrast = np.empty((*batch, k, p, edges[-1])) if batch else np.empty((k, edges[-1], p)).mT
        for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
            own = block.leverage(contrasts, by_contrast[..., start:stop].swapaxes(-3, -1))
            own_squares += np.einsum("...gk,...gk->...k", own, own)
        lengths = np.einsum("...pg,...pg->...g", by_contrast, by_contrast)
        return np.asarray(own_squares), np.einsum("...g,...g->...", lengths, lengths), by_contrast @ by_contrast.mT

    return total(map(summarise, _runs(shard.blocks())))


def _joint_moments(shard: Reducible, contrasts: Array) -> tuple[float, Array]:
    def spread(stack: Array) -> float:
        return float((stack**2).sum() + (np.einsum("gii->g", stack) ** 2).sum())

    def summarise(block: Block) -> tuple[float, Array]:
        responses = np.ascontiguousarray(block.responses(contrasts, -0.5))
        own = contrasts.T @ np.ascontiguousarray(block.responses(contrasts))
        flat = responses.reshape(len(responses), -1)
        return spread(own) - spread(responses.mT @ responses), flat.T @ flat

    return total(map(summarise, shard.blocks()))


def _quartic_moments(shard: Reducible) -> tuple[Array, Array]:
    """Σ(A_g ⊗ A_g − H_g² ⊗ H_g²) and ΣH_g ⊗ H_g, where h_g = H_g c. They give the df of every test."""

    def outer(stack: Array) -> Array:
        flat = stack.reshape(len(stack), -1)
        return flat.T @ flat

    powers = (block.adjusted_leverages() for block in shard.blocks())
    return total((outer(plain) - outer(squared), outer(adjusted)) for plain, adjusted, squared in powers)


def _is_narrow(regression: Regression) -> bool:
    return regression.effects.ndim == 1 and len(regression.effects) <= NARROW


def _tensors(regression: Regression) -> tuple[Array, Array] | None:
    """The quartic moments; None if one conversation's part is so large that its rounding would swamp the rest."""
    if "quartic" not in regression.kept:
        regression.kept["quartic"] = regression.shards.sum(_quartic_moments)
    return regression.kept["quartic"] if regression.kept["quartic"][1].trace() < MAX_TENSOR_TRACE else None


def _unit(contrasts: Array) -> Array:
    lengths = np.sqrt(np.einsum("pk,pk->k", contrasts, contrasts))
    return np.divide(contrasts, lengths, out=np.zeros(contrasts.shape), where=lengths > 0)


def satterthwaite(regression: Regression, contrasts: Array) -> Array:
    """CR2's degrees of freedom for each contrast."""
    (p, k), unit = contrasts.shape, _unit(contrasts)
    if (_is_narrow(regression) or (k > p * p and p <= MAX_TENSOR_COLUMNS)) and (tensors := _tensors(regression)):
        diagonal, cross = tensors[0], tensors[1].reshape(p, p, p, p).swapaxes(1, 2).reshape(p * p, -1)
        if k > p * p:
            form = diagonal + cross.T @ cross
            squares = quadratic_forms(lambda z, _: quadratic(form, z), unit)
        else:
            squares = quadratic_forms(lambda z, _: quadratic(diagonal, z) + ((cross @ z) ** 2).sum(axis=0), unit)
    else:
        # Predictions from many dummies repeat themselves, and each distinct one costs a pass.
        unit, copies = np.unique(unit, axis=1, return_inverse=True) if k > 4 * p else (unit, np.arange(k))
        parts = []
        for span in spans(unit.shape[1], 2**21 // p**2):
            own, self_products, outer = regression.shards.sum(_squares, unit[:, span])
            parts.append(own + np.maximum(np.einsum("...ij,...ij->...", outer, outer) - self_products, 0))
        squares = np.concatenate(parts, axis=-1)[..., copies.ravel()]
    return np.minimum(np.maximum(ratio(1, squares), 1), column(np.minimum(regression.df_cap, regression.n_groups)))


def hotelling_df(regression: Regression, contrasts: Array) -> float:
    """The Wishart df of the HTZ test (Pustejovsky and Tipton 2018), for orthonormal contrasts."""
    p, q = contrasts.shape
    if p * q > MAX_JOINT_SIZE:
        raise ValueError(
            f"A CR2 joint test of {q:,} constraints on {p:,} columns is past the limit of {MAX_JOINT_SIZE:,} for "
            "their product. Use get_robustcov_results('CR3') for this test."
        )
    if _is_narrow(regression) and (tensors := _tensors(regression)):
        own, projector = tensors[0].reshape(p, p, p, p), contrasts @ contrasts.T
        diagonal = np.einsum("abcd,ab,cd", own + own.swapaxes(1, 2), projector, projector)
        cross = ((tensors[1].reshape(-1, p) @ contrasts).reshape(p, p, -1).mT @ contrasts).mT
    else:
        diagonal, cross = regression.shards.sum(_joint_moments, contrasts)
    cross = cross.reshape(p, q, p, q)
    variance = diagonal + np.einsum("asbt,asbt->", cross, cross) + np.einsum("asbt,atbs->", cross, cross)
    return float(min(q * (q + 1) / variance, regression.df_cap))


def requests(regression: Regression, kind: str, contrasts: Array) -> list[Request]:
    """The passes over the shards that testing these contrasts will make."""
    always: list[Request] = [(meat, 0, EXPONENTS[kind]), (lone_projector, 0), (methodcaller("residual_powers"),)]
    if kind != "CR2":
        return always
    return [*always, (_quartic_moments,) if _is_narrow(regression) else (_squares, _unit(contrasts))]
