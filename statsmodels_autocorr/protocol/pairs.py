"""Every metric-label pair as one regression in a batch, reduced to per-conversation cross-products.

Columns that are missing in the same rows form a part, and share all the work on rows. From the cross-products on,
the code is the one that a single correlation runs.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ..arrays import CACHE, Array, few_values, ratio, spans
from ..data.panel import Grouping, Panel
from ..data.source import cut
from ..estimation.basis import ALIAS_TOLERANCE, Basis, Pooled
from ..inference import response
from ..inference.autocorrelation import lag_one_sums
from ..inference.moments import Block, ProductBlock
from ..inference.regression import Regression
from ..inference.response import COARSE_VALUES, ResponseFacts
from ..inference.whitened_rows import RegressionScores
from ..shards import Shards
from .columns import Columns

# Turn positions that fewer conversations reach share one mean.
MIN_AT_POSITION = 10

Pattern = tuple[list[int], list[int]]  # the metrics and the labels of a part, as rows of the batch's values


@dataclass(eq=False)
class Batch:
    columns: Columns
    values: Array  # the metrics, then the labels


def read_batch(columns: Columns, names: list[Any]) -> Batch | None:
    return Batch(columns, columns.read(names)) if len(columns.panel.groups) else None


def gap_digests(batch: Batch) -> list[list[bytes]]:
    return [
        [hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in np.packbits(np.isnan(batch.values), axis=1)]
    ]


def find_patterns(digests: list[list[bytes]], n_metrics: int) -> list[Pattern]:
    alike: tuple[dict[Any, list[int]], ...] = (defaultdict(list), defaultdict(list))
    for j, gaps in enumerate(zip(*digests, strict=True)):
        alike[j >= n_metrics][gaps].append(j)
    return list(product(alike[0].values(), alike[1].values()))


@dataclass(eq=False)
class Part:
    """Some metrics and labels on the rows where all are present."""

    values: Array  # the metrics, the labels, then any covariates
    n_metrics: int
    n_labels: int
    panel: Panel
    places: Any  # where its conversations lie among the shard's


class Parts(NamedTuple):
    groups: Grouping
    parts: list[Part | None]


def cut_parts(batch: Batch, patterns: list[Pattern], method: str) -> Parts:
    columns, parts = batch.columns, list[Part | None]()
    for metrics, labels in patterns:
        keep, panel = columns.complete(batch.values[[metrics[0], labels[0]]])
        values = batch.values if len(patterns) == 1 else batch.values[metrics + labels]
        values = cut(values if columns.covar is None else np.vstack([values, columns.covar]), keep)
        values = stats.rankdata(values, axis=1) if method == "spearman" else values
        whole = len(panel.groups) == len(columns.panel.groups)
        places = slice(None) if whole else np.unique(columns.panel.groups.codes[keep])
        parts.append(Part(values, len(metrics), len(labels), panel, places) if keep.any() else None)
    return Parts(columns.panel.groups, parts)


@dataclass(frozen=True)
class ByPosition:
    """The number of rows, and then each variable's sum, at each turn position."""

    sums: Array

    def __add__(self, other: "ByPosition") -> "ByPosition":
        short, long = sorted((self.sums, other.sums), key=lambda each: each.shape[1])
        return ByPosition(long + np.pad(short, [(0, 0), (0, long.shape[1] - short.shape[1])]))

    def overall(self) -> Array:
        return self.sums[1:].sum(axis=1, keepdims=True) / self.sums[0].sum()

    def trend(self) -> Array:
        sums, rare = self.sums.copy(), self.sums[0] < MIN_AT_POSITION
        sums[:, rare] = sums[:, rare].sum(axis=1, keepdims=True)
        return ratio(sums[1:], sums[0])


class Survey(NamedTuple):
    """What one pass finds in a part. It adds up over shards."""

    nobs: int
    n_groups: int
    by_position: ByPosition
    values: tuple[list[float], ...]  # of each metric and label
    variation: tuple[Any, ...]  # of each metric
    autocorrelation: Array


def _survey(part: Part, within: bool) -> Survey:
    metrics, groups, sequences = part.values[: part.n_metrics], part.panel.groups, part.panel.sequences
    sums = np.array([np.bincount(sequences.position), *(np.bincount(sequences.position, row) for row in part.values)])
    limits = [COARSE_VALUES] * part.n_metrics + [1] * part.n_labels
    chunks = [metrics[span] for span in spans(len(metrics), CACHE // metrics.shape[1])]
    return Survey(
        metrics.shape[1],
        len(groups),
        ByPosition(sums),
        tuple(few_values(row, limit) for row, limit in zip(part.values, limits, strict=False)),
        tuple(response.variation(groups.demean(row) if within else row, groups) for row in metrics),
        np.concatenate([lag_one_sums(chunk, sequences) for chunk in chunks]),
    )


def survey(shard: Parts, within: bool) -> tuple[Survey | None, ...]:
    return tuple(_survey(part, within) if part else None for part in shard.parts)


@dataclass(eq=False)
class Sums:
    """For every pair, with x the label and y the metric, both centred: sums by conversation and over all rows."""

    groups: Grouping
    products: Array  # of [constant, covariates, x, y]; the pairs and the conversations come last
    cubes: Array  # Σx³, Σx²y, Σxy², Σy³, and then Σx⁴
    n_covariates: Array


def _centred(part: Part, centre: Array, within: bool) -> tuple[Array, Array]:
    """The metrics and labels less all that is controlled for, and an orthonormal basis of the covariates."""
    values = part.values - (centre if centre.shape[1] == 1 else centre.take(part.panel.sequences.position, axis=1))
    values = part.panel.groups.demean(values) if within else values
    values, covariates = np.split(values, [part.n_metrics + part.n_labels])
    if not len(covariates):
        return values, covariates
    # A covariate that detrending has emptied leaves only rounding.
    covariates = covariates[covariates.std(axis=1) > ALIAS_TOLERANCE * part.values[len(values) :].std(axis=1)]
    ones = np.ones(values.shape[1])
    basis = Basis(Pooled.of(stack := np.vstack([ones, covariates, ones])))
    covariates = basis.whiten(stack[[*basis.kept, -1]])[:-1, 1:-1].T
    left = values - values @ covariates.T @ covariates
    return left * (left.std(axis=1) > ALIAS_TOLERANCE * values.std(axis=1))[:, None], covariates


def _add_sums(products: Array, cubes: Array, metrics: Array, labels: Array, covariates: Array, run: Grouping) -> None:
    """Add a run of conversations, short enough for its products to stay in the cache."""
    total, label_squares = run.sum, labels * labels
    products[0, 0], products[0, -2], products[-2, -2] = run.sizes, total(labels), total(label_squares)
    cubes[0] += np.einsum("ln,ln->l", label_squares, labels)
    cubes[4] += np.einsum("ln,ln->l", label_squares, label_squares)
    for span in spans(len(metrics), CACHE // labels.size):
        chunk = metrics[span]
        squares = chunk * chunk
        products[0, -1, span], products[-1, -1, span] = total(chunk)[:, None], total(squares)[:, None]
        products[-2, -1, span] = total(chunk[:, None] * labels)
        cubes[1, span] += chunk @ label_squares.T
        cubes[2, span] += squares @ labels.T
        cubes[3, span] += np.einsum("mn,mn->m", squares, chunk)[:, None]
    for j, covariate in enumerate(covariates, 1):
        products[0, j], products[j, -2] = total(covariate), total(covariate * labels)
        products[j, -1] = total(covariate * metrics)[:, None]
        products[j, j : len(covariates) + 1] = total(covariate * covariates[j - 1 :])[:, None, None]


def reduce_parts(shard: Parts, centres: list[Any], starts: Array, n_covariates: int, within: bool) -> Sums:
    width = n_covariates + 3
    sums = Sums(
        shard.groups,
        np.zeros((width, width, starts[-1], len(shard.groups))),
        np.zeros((5, starts[-1])),
        np.zeros(starts[-1]),
    )
    for part, centre, start, stop in zip(shard.parts, centres, starts, starts[1:], strict=False):
        if part is None:
            continue
        values, covariates = _centred(part, centre, within)
        products = np.zeros((width, width, part.n_metrics, part.n_labels, len(part.panel.groups)))
        cubes = sums.cubes[:, start:stop].reshape(5, part.n_metrics, part.n_labels)
        for rows, groups, run in part.panel.groups.runs(CACHE // 4):
            metrics, labels = np.split(values[:, rows], [part.n_metrics])
            _add_sums(products[..., groups], cubes, metrics, labels, covariates[:, rows], run)
        sums.products[:, :, start:stop, part.places] = products.reshape(width, width, stop - start, -1)
        sums.n_covariates[start:stop] = len(covariates)
    return sums


def totals(sums: Sums) -> tuple[Array, list[Array]]:
    """Σx², Σxy and Σy² for each pair, and its number of covariates."""
    return sums.products[[-2, -2, -1], [-2, -1, -1]].sum(axis=-1), [sums.n_covariates]


class WhitenedPairs(RegressionScores):
    """The chosen pairs with every variable scaled to length 1, and y replaced by its residual y − rx."""

    def __init__(self, sums: Sums, chosen: Array, nobs: Array, x_length: Array, y_length: Array, r: Array) -> None:
        super().__init__([sums.groups])
        self.root_n = np.sqrt(nobs)
        products = sums.products.take(chosen, axis=2)
        self.turns = products[0, 0].copy()
        for j, length in ((0, self.root_n), (-2, x_length), (-1, y_length)):
            products[j, j:] /= length[:, None]
            products[: j + 1 or None, j] /= length[:, None]
        slope = r[:, None]
        products[-1, -1] += slope * (slope * products[-2, -2] - 2 * products[-2, -1])
        products[:-1, -1] -= slope * products[:-1, -2]
        for j in range(1, len(products)):
            products[j, :j] = products[:j, j]
        self.block = ProductBlock(np.arange(len(sums.groups)), np.moveaxis(products, (0, 1), (-2, -1)))
        xxx, xxy, xyy, yyy = (
            cubes[chosen] / (x_length ** (3 - k) * y_length**k) for k, cubes in enumerate(sums.cubes[:4])
        )
        self.x_powers = {3: xxx, 4: sums.cubes[4, chosen] / x_length**4}
        self.residual_cubes = yyy - r * (3 * xyy - r * (3 * xxy - r * xxx))

    def reduce(self, grouping: Grouping) -> list[Block]:
        return [self.block]

    def sizes(self, way: int = 0) -> Array:
        return self.turns

    def totals(self, way: int = 0) -> Array:
        return self.block.products()[..., 0, :] * self.root_n[:, None, None]

    def residual_powers(self) -> Array:
        return np.column_stack([np.zeros_like(self.residual_cubes), self.residual_cubes])

    def weight_power(self, contrasts: Array, power: int) -> Array:
        return self.x_powers[power][:, None] * contrasts[-1] ** power


class Pairs:
    """A batch's pairs, part after part, with the facts that decide whether each can be tested."""

    def __init__(self, batches: Shards, n_metrics: int, n_covariates: int, method: str, within: bool) -> None:
        patterns = find_patterns(batches.sum(gap_digests), n_metrics)
        self.parts, self.n_covariates, self.within = batches.map(cut_parts, patterns, method), n_covariates, within
        self.surveys = [each and Survey(*each) for each in self.parts.sum(survey, within)]
        self.starts = np.cumsum([0, *(len(metrics) * len(labels) for metrics, labels in patterns)])
        self.metric, self.label = np.array([pair for pattern in patterns for pair in product(*pattern)]).T
        facts = [fact for pattern, found in zip(patterns, self.surveys, strict=True) for fact in _facts(pattern, found)]
        self.nobs, self.n_groups, self.metric_values, self.label_values, self.response, self.autocorrelation = map(
            np.array, zip(*facts, strict=True)
        )

    def regression(
        self, wanted: Array, floor: Any = 0, detrended: bool = False
    ) -> tuple[Regression | None, Array, Array]:
        """The wanted pairs that have spread above ``floor``, which those are, and every pair's sums of squares."""
        centres = [
            each and (each.by_position.trend() if detrended else each.by_position.overall()) for each in self.surveys
        ]
        sums = self.parts.map(reduce_parts, centres, self.starts, self.n_covariates, self.within)
        (xx, xy, yy), (n_covariates, *_) = sums.sum(totals)
        squares = np.stack([xx, yy])
        df_resid = self.nobs - 1 - n_covariates - (self.n_groups if self.within else 1)
        if not (chosen := np.flatnonzero(wanted & (squares > floor).all(axis=0) & (df_resid >= 1))).size:
            return None, chosen, squares
        x_length, y_length = np.sqrt(squares[:, chosen])
        r = np.clip(xy[chosen] / (x_length * y_length), -1, 1)
        effects, ssr = np.zeros((len(r), self.n_covariates + 2)), (1 - r) * (1 + r)
        effects[:, -1] = r
        is_lone, is_coarse, step = self.response[chosen].T
        regression = Regression(
            sums.map(WhitenedPairs, chosen, self.nobs[chosen], x_length, y_length, r),
            effects,
            ssr,
            ResponseFacts(is_lone > 0, is_coarse > 0, step / y_length),
            self.nobs[chosen],
            [self.n_groups[chosen]],
            rank=2 + n_covariates[chosen],
            df_resid=df_resid[chosen],
        )
        return regression, chosen, squares


def _facts(pattern: Pattern, found: Survey | None) -> list[tuple[Any, ...]]:
    n_metrics, n_labels = map(len, pattern)
    if found is None:
        return [(0, 0, 0, 0, np.zeros(3), np.zeros(2))] * (n_metrics * n_labels)
    n_values = [len(set(values)) for values in found.values]
    facts = list(map(ResponseFacts.of, found.values, found.variation))
    return [
        (found.nobs, found.n_groups, n_values[i], n_values[n_metrics + j], facts[i], found.autocorrelation[i])
        for i, j in product(range(n_metrics), range(n_labels))
    ]
