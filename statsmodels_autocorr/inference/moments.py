"""Per-conversation cross-products of a whitened regression.

Conversation g has the rows Q_g of an orthonormal design and the residuals e_g. Everything robust is a function of
A_g = Q_g′Q_g and s_g = Q_g′e_g. A block holds these for many conversations, along axis −3. Axes before that
index separate regressions, as in the screen.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..arrays import CACHE, Array, spans
from ..data.panel import Grouping

# An eigenvalue of A_g this close to 1 is a direction that only conversation g informs.
LONE = 1e-8
# Up to this norm a power series is faster than an eigendecomposition.
SERIES_LIMIT = 0.15
# Up to this size, matrices are stored with the conversations innermost and multiplied element by element.
TINY = 3


def stacked_product(left: Array, right: Array, out: Array | None = None) -> Array:
    """Stacked matrix products, in the way that suits the memory layout."""
    if left.strides[-3] == left.itemsize:
        return np.einsum("...ij,...jk->...ik", left, right, order="K", out=out)
    if out is None and right.ndim == 2 and left.flags.c_contiguous:
        return (left.reshape(-1, left.shape[-1]) @ right).reshape(*left.shape[:-1], -1)
    return np.matmul(left, right, out=out)


def conversations_innermost(stack: Array) -> Array:
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(stack, (-2, -1), (0, 1))), (0, 1), (-2, -1))


def _diagonal(stack: Array) -> Array:
    return np.einsum("...ii->...i", stack)


class Block:
    """Conversations with f(A_g) A_g = lift(f(core) @ right) and f(A_g) s_g = lift(f(core) @ residual)."""

    members: Array
    core: Array
    right: Array
    residual: Array

    def lift(self, inner: Array, out: Array | None = None) -> Array:
        raise NotImplementedError

    def products(self) -> Array:
        """Cross-products of [Q_g, e_g]."""
        raise NotImplementedError

    def _leverage(self, contrasts: Array, inner: Array) -> Array:
        raise NotImplementedError

    def leverage(self, contrasts: Array, adjusted: Array | None = None) -> Array:
        """c′A_g c for each column c. From the same product, CR2's ``responses`` are written to ``adjusted``."""
        inner = stacked_product(self.right, contrasts)
        if adjusted is not None:
            self.lift(stacked_product(self._power(-0.5), inner), adjusted)
        return self._leverage(contrasts, inner)

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(np.einsum("...ij,...ij->...", self.core, self.core))

    @cached_property
    def _spectra(self) -> tuple[Array, Array, Array]:
        heavy = self._norms > SERIES_LIMIT
        return heavy, *np.linalg.eigh(self.core[heavy])

    @cached_property
    def _powers(self) -> dict[float, Array]:
        return {}

    def _power(self, exponent: float) -> Array:
        """(I − core) to a negative power, as a pseudo-inverse where that is singular."""
        if exponent not in self._powers:
            heavy, values, vectors = self._spectra
            largest = max(self._norms[~heavy].max(initial=0), 1e-15)
            n_terms = max(int(np.log(1e-14) / np.log(largest)), 1)
            coefficients = np.cumprod([1, *((k - exponent) / (k + 1) for k in range(n_terms))])
            result = self.core * coefficients[-1]
            spare = np.empty_like(result)
            for coefficient in coefficients[-2:0:-1]:
                _diagonal(result)[...] += coefficient
                result, spare = stacked_product(self.core, result, spare), result
            _diagonal(result)[...] += 1
            room = np.where(1 - values > LONE, 1 - values, np.inf)
            result[heavy] = (vectors * room[:, None] ** exponent) @ vectors.mT
            self._powers[exponent] = result
        return self._powers[exponent]

    def _adjust(self, inner: Array, exponent: float) -> Array:
        return self.lift(stacked_product(self._power(exponent), inner) if exponent else inner)

    def scores(self, exponent: float = 0) -> Array:
        """(I − A_g)^exponent s_g."""
        return self._adjust(self.residual, exponent)[..., 0]

    def responses(self, contrasts: Array, exponent: float = 0) -> Array:
        """(I − A_g)^exponent A_g C."""
        return self._adjust(stacked_product(self.right, contrasts), exponent)

    def adjusted_leverages(self) -> Array:
        """(I − A_g)^(−1/2) A_g."""
        return self._adjust(self.right, -0.5)

    def lone_directions(self) -> tuple[tuple[Array, ...], Array]:
        """Unit vectors that one conversation alone informs, and the index of that conversation for each."""
        heavy, values, vectors = self._spectra
        which, column = np.nonzero(1 - values <= LONE)
        where = tuple(axis[which] for axis in np.nonzero(heavy))
        # Such a vector v has A_g v = v, so ``right`` carries it to the design's space in either form.
        directions = [vectors[i, :, j] @ self.right[tuple(at)] for i, j, *at in zip(which, column, *where, strict=True)]
        return where, np.reshape(directions, (-1, self.right.shape[-1]))


class ProductBlock(Block):
    """Conversations held as their cross-products."""

    def __init__(self, members: Array, products: Array) -> None:
        self.members = members
        self._products = conversations_innermost(products) if products.shape[-1] <= TINY + 1 else products
        self.core = self.right = self._products[..., :-1, :-1].copy(order="K")
        self.residual = self._products[..., :-1, -1:]

    def lift(self, inner: Array, out: Array | None = None) -> Array:
        return inner if out is None else np.positive(inner, out=out)

    def products(self) -> Array:
        return self._products

    def _leverage(self, contrasts: Array, inner: Array) -> Array:
        return np.einsum("...pk,pk->...k", inner, contrasts)


class RowBlock(Block):
    """Conversations with fewer turns than there are columns, held as their rows, which is the smaller form."""

    def __init__(self, members: Array, rows: Array) -> None:
        self.members = members
        rows = conversations_innermost(rows) if rows.shape[-2] <= TINY else rows
        self.right, self.residual = rows[..., :-1].copy(order="K"), rows[..., -1:].copy(order="K")
        self.core = stacked_product(self.right, self.right.mT)

    def lift(self, inner: Array, out: Array | None = None) -> Array:
        return stacked_product(self.right.mT, inner, out)

    def products(self) -> Array:
        rows = np.concatenate([self.right, self.residual], axis=-1)
        return stacked_product(rows.mT, rows)

    def _leverage(self, contrasts: Array, inner: Array) -> Array:
        return np.einsum("...rk,...rk->...k", inner, inner)


def similar_lengths(sizes: Array, growth: float = 1.3) -> Iterator[Array]:
    """Indices in sets whose sizes are within a factor ``growth``, so that padding them to one size wastes little."""
    classes = np.ceil(np.log(np.arange(1, sizes.max() + 1)) / np.log(growth)).astype(np.int16)[sizes - 1]
    order = np.argsort(classes, kind="stable")
    return iter(np.split(order, np.flatnonzero(np.diff(classes[order])) + 1))


def _padded(rows: Array, grouping: Grouping, members: Array, buffer: Array | None = None) -> Array:
    sizes = grouping.sizes[members]
    turns = np.arange(sizes.max())
    index = grouping.starts[members, None] + turns
    if grouping.order is not None:
        index = grouping.order.take(index, mode="clip")
    index[turns >= sizes[:, None]] = len(rows) - 1
    out = None if buffer is None else buffer[: index.size].reshape(*index.shape, -1)
    return rows.take(index, axis=0, out=out, mode="clip")


def reduce_rows(rows: Array, grouping: Grouping) -> list[Block]:
    """Reduce rows of [Q, e], followed by one row of zeros, to blocks."""
    width = rows.shape[1]
    per_block = max(2 * CACHE // width**2, 256)
    blocks: list[Block] = []
    members, products = [], []
    # On small data, padding costs less than a further set or block does.
    for similar in similar_lengths(grouping.sizes, 1.3 + CACHE / rows.size):
        longest = grouping.sizes[similar].max()
        if (longest < width - 1 or longest <= TINY) and len(similar) * width**2 > CACHE // 8:
            chunks = (similar[span] for span in spans(len(similar), per_block))
            blocks += [RowBlock(chunk, _padded(rows, grouping, chunk)) for chunk in chunks]
            continue
        members.append(similar)
        step = min(max(CACHE // (longest * width), 1), len(similar))
        # Reused, because fresh memory costs more than the products do, above all on Dask's workers.
        buffer, stacked = np.empty((step * longest, width)), np.empty((len(similar), width, width))
        for span in spans(len(similar), step):
            padded = _padded(rows, grouping, similar[span], buffer)
            np.matmul(padded.mT, padded, out=stacked[span])
        products.append(stacked)
    if members:
        everyone, stacked = np.concatenate(members), np.concatenate(products)
        blocks += [ProductBlock(everyone[span], stacked[span]) for span in spans(len(everyone), per_block)]
    return blocks
