"""A whitened regression: all that any model hands to the estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np

from ..arrays import CACHE, Array, spans
from ..data.panel import Grouping, Panel
from ..exceptions import REMOVED, UnavailableError
from ..shards import Shards, total
from .moments import Block, reduce_rows

# A contrast rests on one conversation when more than this share of it lies in lone directions.
LONE_SHARE = 1e-12
# Per-contrast work is replaced by one tensor of moments once there are more than columns² contrasts.
MAX_TENSOR_COLUMNS = 40


class Reducible:
    """One shard of a whitened regression."""

    groupings: list[Grouping]

    def blocks(self, way: int = 0) -> list[Block]:
        raise NotImplementedError

    def sizes(self, way: int = 0) -> Array:
        """Turns in each conversation."""
        raise NotImplementedError

    def totals(self, way: int = 0) -> Array:
        """Each conversation's sums of [Q, e]."""
        raise NotImplementedError

    def residual_powers(self) -> Array:
        """Σe and Σe³, along the last axis."""
        raise NotImplementedError

    def weight_cubes(self, contrasts: Array) -> Array:
        """Σ(Qc)³ for each column c."""
        raise NotImplementedError

    def by_conversation(self, function: Callable[[Block], Array]) -> Array:
        """A function of the blocks, with one row a conversation."""
        parts = [function(block) for block in self.blocks()]
        result = np.empty((len(self.groupings[0]), *parts[0].shape[1:]))
        for block, part in zip(self.blocks(), parts, strict=True):
            result[block.members] = part
        return result


class WhitenedRows(Reducible):
    """Rows of [Q, e], reduced to blocks on first use."""

    def __init__(self, padded_rows: Array, panel: Panel) -> None:
        self.padded_rows: Array | None = padded_rows
        self.panel = panel
        self.groupings = panel.ways if len(panel.ways) == 1 else [*panel.ways, panel.ways[0].crossed(panel.ways[1])]
        self._blocks: dict[int, list[Block]] = {}

    @property
    def _padded(self) -> Array:
        if self.padded_rows is None:
            raise UnavailableError(REMOVED)
        return self.padded_rows

    @property
    def rows(self) -> Array:
        return self._padded[:-1]

    def blocks(self, way: int = 0) -> list[Block]:
        if way not in self._blocks:
            self._blocks[way] = reduce_rows(self._padded, self.groupings[way])
        return self._blocks[way]

    def sizes(self, way: int = 0) -> Array:
        return self.groupings[way].sizes

    def totals(self, way: int = 0) -> Array:
        return self.groupings[way].sum(self.rows.T).T

    def residual_powers(self) -> Array:
        chunks = (self.rows[span, -1].copy() for span in spans(len(self.rows), CACHE))
        return total(np.array([e.sum(), np.einsum("i,i,i", e, e, e)]) for e in chunks)

    def squared_scores(self, prior_weights: Array | None) -> Array:
        """Σe²qq′, with e as it would be without prior weights."""
        rows = self.rows
        residuals = rows[:, -1] if prior_weights is None else rows[:, -1] / np.sqrt(prior_weights)
        steps = spans(len(rows), max(CACHE // (2 * rows.shape[1]), 2048))
        chunks = ((rows[span, :-1].T.copy(), residuals[span] ** 2) for span in steps)
        return total(columns * squares @ columns.T for columns, squares in chunks)

    def weight_cubes(self, contrasts: Array) -> Array:
        p, k = contrasts.shape
        many = k > p * p and p <= MAX_TENSOR_COLUMNS
        chunks = (self.rows[span, :-1] for span in spans(len(self.rows), max(CACHE // (p * p if many else k), 256)))
        if many:
            tensor = total((q[:, :, None] * q[:, None]).reshape(len(q), -1).T @ q for q in chunks)
            return quadratic_forms(lambda squares, c: np.einsum("pk,pk->k", tensor.T @ squares, c), contrasts)
        return total(np.einsum("kn,kn,kn->k", a, a, a) for a in (contrasts.T @ q.T for q in chunks))


def quadratic_forms(function: Any, contrasts: Array) -> Array:
    """``function(c ⊗ c, c)`` for each column c, a cacheful of columns at a time."""
    p, k = contrasts.shape
    chunks = (contrasts[:, span] for span in spans(k, max(CACHE // (p * p), 256)))
    return np.concatenate([function((c[:, None] * c).reshape(p * p, -1), c) for c in chunks])


def quadratic(matrix: Array, contrasts: Array) -> Array:
    """c′Mc for each column c."""
    return np.einsum("...pk,pk->...k", matrix @ contrasts, contrasts)


def lone_projector(shard: Reducible, way: int) -> Array:
    """Σvv′ over the directions v that one conversation alone informs."""
    blocks = shard.blocks(way)
    projector = np.zeros(blocks[0].core.shape[:-3] + (blocks[0].right.shape[-1],) * 2)
    for block in blocks:
        where, directions = block.lone_directions()
        if len(where) == 1:
            projector += directions.T @ directions
        else:
            np.add.at(projector, where[:-1], directions[:, :, None] * directions[:, None])
    return projector


@dataclass(eq=False)
class Regression:
    """The shards, and the facts about the whole sample. Each fact is an array when there are many regressions."""

    shards: Shards
    effects: Array  # Q′y
    ssr: Any
    nobs: Any
    df_resid: Any
    way_sizes: list[Any]  # the number of clusters, for each way of clustering
    scale: Any
    response_is_lone: Any = False  # whether the response is constant outside one conversation
    response_is_coarse: Any = False  # whether it takes only a few values
    df_cap: Any = np.inf  # finite for a binary likelihood
    rank: Any = None  # the columns that CR1 counts
    misfit: Any = None  # for a binary likelihood, Σe²qq′, which is near I if the model is right

    def __post_init__(self) -> None:
        self._residual_powers = self.shards.defer(methodcaller("residual_powers"))
        self._lone_projectors = [self.shards.defer(lone_projector, way) for way in self.ways]

    @cached_property
    def n_groups(self) -> Any:
        return np.minimum.reduce(self.way_sizes)

    @property
    def ways(self) -> range:
        return range(len(self.way_sizes))

    def n_clusters(self, way: int) -> Array:
        """Way 2 is the cells of two crossed ways."""
        return np.asarray(self.way_sizes[way] if way < 2 else len(self.shards.only().groupings[2]))

    @cached_property
    def residual_powers(self) -> Array:
        return self._residual_powers.value

    @cached_property
    def lone_projector(self) -> Array:
        return total(each.value for each in self._lone_projectors)

    def lone(self, contrasts: Array) -> Array:
        """Whether each contrast has no estimate once some one conversation is removed."""
        share = quadratic(self.lone_projector, contrasts)
        return (share > LONE_SHARE * (contrasts**2).sum(axis=0)) | column(self.response_is_lone)


def column(values: Any) -> Array:
    """A fact about each regression, ready to broadcast over its contrasts."""
    return np.asarray(values)[..., None]
