"""Σ_g Σ_(j ≠ g) [tr(Γ_gj²) + (tr Γ_gj)²], pair by pair, for joint tests of many constraints on many columns.

With H_g C = Z_g′Y_g, put P = Z_g K Z_j′ and T = Y_g Y_j′. Then −Γ_gj = Y_g′P Y_j has the traces of P T′, which is no
larger than the conversations are long. Past a limit on the work, the sum over j is taken from a systematic sample, with
probabilities in proportion to |H_j C|², and each term is divided by its probability (Horvitz and Thompson 1952).
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, spans
from .group_scores import GroupScores
from .moments import CR2Block
from .statistic import Statistic

# Operations to spend, but on no fewer conversations j than this.
BUDGET, FEWEST = 1.5e10, 8
# What one pair costs beyond its arithmetic, in operations.
OVERHEAD = 3_000


class LoadingFactors(NamedTuple):
    """The factors of H_g C for a stack of conversations."""

    ids: pd.Index
    left: Array  # Z_g
    right: Array  # Y_g
    signs: Array


class Partner(NamedTuple):
    """A conversation j that every other is paired with."""

    id: Hashable
    signed_left: Array  # Z_j K
    right: Array  # Y_j
    weight: float


def _least_rows(block: CR2Block, contrasts: Array) -> tuple[Array, Array]:
    """The factors with as many rows as their greatest rank. A factor that is fixed in a conversation adds just 1."""
    left, right = map(np.ascontiguousarray, block.loading_factors(contrasts))
    values, vectors = np.linalg.eigh(left @ left.mT)
    rank = max((values > 1e-13 * values[:, -1:]).sum(axis=1).max(), 1)
    rotation = vectors[..., -rank:].mT
    return rotation @ left, rotation @ right


def _factors(shard: GroupScores, contrasts: Array) -> list[LoadingFactors]:
    ids = shard.groupings[0].ids
    return [
        LoadingFactors(ids[block.members], *_least_rows(block, contrasts), block.signs) for block in shard.cr2_blocks()
    ]


def _sizes(stacks: list[LoadingFactors]) -> list[pd.DataFrame]:
    """Each conversation's |H_g C|² and its factors' number of rows."""
    squares = (np.einsum("gij,gij->g", each.left @ each.left.mT, each.right @ each.right.mT) for each in stacks)
    return [
        pd.DataFrame({"size": size, "rows": each.left.shape[1]}, each.ids)
        for each, size in zip(stacks, squares, strict=True)
    ]


def _sampling_weights(sizes: pd.Series, n_wanted: int) -> pd.Series:
    """One over the probability of each conversation that is taken. The largest are sure to be."""
    sizes = sizes[sizes > 0].sort_values(ascending=False, kind="stable")
    if n_wanted >= len(sizes):
        return pd.Series(1.0, sizes.index)
    # With the first k taken for sure, the others share the n_wanted − k places that are left.
    remaining = np.cumsum(sizes.to_numpy()[::-1])[::-1]
    rates = (n_wanted - np.arange(n_wanted)) / remaining[:n_wanted]
    rate = rates[np.argmax(sizes.to_numpy()[:n_wanted] * rates <= 1)]
    probabilities = np.minimum(sizes * rate, 1)
    is_taken = np.diff(np.floor(np.cumsum(probabilities) + 0.5), prepend=0) > 0
    return 1 / probabilities[is_taken]


def _partners(stacks: list[LoadingFactors], weights: pd.Series) -> list[Partner]:
    return [
        Partner(each.ids[g], each.left[g] * each.signs, each.right[g], weights[each.ids[g]])
        for each in stacks
        for g in np.flatnonzero(each.ids.isin(weights.index))
    ]


def _spreads(stack: LoadingFactors, partner: Partner) -> Iterator[Array]:
    """tr(Γ_gj²) + (tr Γ_gj)² for each g of the stack."""
    n_groups, n_rows, _ = stack.left.shape
    for span in spans(n_groups, 2**17 // (n_rows * len(partner.right))):
        left, right = stack.left[span], stack.right[span]
        p = (left.reshape(-1, left.shape[-1]) @ partner.signed_left.T).reshape(len(left), n_rows, -1)
        t = (right.reshape(-1, right.shape[-1]) @ partner.right.T).reshape(p.shape)
        product = p @ t.mT
        yield np.einsum("gij,gji->g", product, product) + np.einsum("gii->g", product) ** 2


def _weighted_spread(stacks: list[LoadingFactors], partners: list[Partner]) -> float:
    result = 0.0
    for stack in stacks:
        places = stack.ids.get_indexer(pd.Index([partner.id for partner in partners], tupleize_cols=False))
        for partner, place in zip(partners, places, strict=True):
            spreads = np.concatenate(list(_spreads(stack, partner)))
            result += partner.weight * spreads[np.arange(len(spreads)) != place].sum()
    return result


def spread_between(statistic: Statistic, contrasts: Array) -> float:
    """The sum over pairs of two conversations: exact if the budget allows every j."""
    factors = statistic.shards.map(_factors, contrasts)
    sizes = pd.concat(factors.sum(_sizes))
    rows = sizes["rows"].mean()
    per_pair = 2 * rows**2 * (statistic.leverage_width + contrasts.shape[1] + rows) + OVERHEAD
    weights = _sampling_weights(sizes["size"], max(int(BUDGET / (per_pair * len(sizes))), FEWEST))
    return factors.sum(_weighted_spread, factors.sum(_partners, weights))
