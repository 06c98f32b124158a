"""Averages over one level of a table: which rows they take, and their comparison on shared groups in each stratum."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from ...arrays import Array, ratio
from ...exceptions import AutocorrWarning, OptionError, warn
from ...options import listing
from ...report.wording.nouns import Nouns
from ..intervals.contributions import Contributions
from ..intervals.measurement import CANCELLED, Measurement, Origin
from ..intervals.prediction_powered import PLAINLY
from ..intervals.sample import Cut
from ..intervals.stratified import AverageContributions, Strata, average
from ..reading.turns import Coverage
from .row_layout import RowLayout
from .shared_groups import UNITS, Matching, matchings, on_shared

Weights: TypeAlias = Mapping[Hashable, float] | pd.Series


class Averages(NamedTuple):
    measurement: Measurement
    labels: pd.DataFrame
    weights: pd.Series  # those above 0, by the level's value; they add up to 1
    groups_recur: bool  # whether some group is in two strata of one average
    strata: Strata


def averages(parts: Measurement, layout: RowLayout, level: int, weights: Weights | None) -> Averages:
    """An average for each set of rows that differ only in ``level``."""
    values = layout.index.get_level_values(level)
    shares = _checked_weights(weights, values.unique())
    stratum, families = shares.index.get_indexer(values), layout.families(level)
    rows = np.full((len(shares), len(families)), -1)
    for place, family in enumerate(families):
        counted = family[stratum[family] >= 0]
        rows[stratum[counted], place] = layout.order[counted]
    is_whole = ((rows >= 0) & np.isfinite(parts.estimates.effect[rows])).all(axis=0)
    strata = Strata(np.maximum(rows, 0), shares.to_numpy(), is_whole)

    found = average(parts, strata)
    if parts.origin is not None:
        found = replace(found, origin=AverageOrigin.of(parts.origin, strata))
    groups_recur = bool((strata.total(parts.n_groups) > found.n_groups).any())
    labels = _other_labels(layout, level, [family[0] for family in families])
    return Averages(found, labels, shares, groups_recur, strata)


def _checked_weights(weights: Weights | None, values: pd.Index) -> pd.Series:
    if weights is None:
        return pd.Series(1 / len(values), values)
    if not isinstance(weights, Mapping | pd.Series):
        raise OptionError(f"The weights must be a dict with a number for each of {listing(values)}, not {weights!r}.")
    given = dict(weights.items())
    if unknown := [name for name in given if name not in values]:
        raise OptionError(f"The weights name {listing(unknown)}, and {values.name!r} has only {listing(values)}.")
    if lacking := [name for name in values if name not in given]:
        raise OptionError(f"The weights lack {listing(lacking)}. To leave one out, give it the weight 0.")
    if not all(isinstance(each, Real) and 0 <= float(each) < np.inf for each in given.values()):
        raise OptionError("The weights must be finite numbers, 0 or more.")
    shares = pd.Series([given[name] for name in values], values, float)
    if not shares.any():
        raise OptionError("The weights are all 0.")
    return shares[shares > 0] / shares.sum()


def _other_labels(layout: RowLayout, level: int, rows: list[int]) -> pd.DataFrame:
    labels = pd.DataFrame(index=range(len(rows)))
    for other, name in enumerate(layout.index.names):
        if other != level:
            values = layout.index.get_level_values(other)[rows]
            column = pd.Categorical(values, values.unique()) if layout.is_categorical[other] else values
            labels.insert(labels.shape[1], name, column, allow_duplicates=True)
    return labels


def _n_groups_used(contributions: Contributions) -> int:
    return int(np.count_nonzero(contributions.presence.sum(axis=0)))


def average_coverage(found: Averages, parts: Measurement, coverage: Coverage) -> Coverage:
    """The data behind the averages, which is less than the table's if a weight is 0 or a row has no average."""
    share_used = found.measurement.n.sum() / parts.n.sum()
    n_groups = found.measurement.contributions.sum(_n_groups_used)
    return replace(coverage, nobs=round(coverage.nobs * share_used), n_groups=n_groups)


def _cross_products(contributions: AverageContributions) -> Array:
    """Σx and Σx² over groups, where x is what a group's covariances between strata add to the variance."""
    strata = contributions.strata
    apart = strata.total(contributions.parts.effects.power(2), strata.weights[:, None] ** 2)
    cross = contributions.effects.power(2) - apart
    return np.array([cross.sum(axis=1), cross.power(2).sum(axis=1)])


def average_notes(found: Averages, is_time: bool, nouns: Nouns) -> Iterator[str]:
    """How the average was made.

    An id in two strata may or may not be one question. Taking it for one is right either way, since unrelated questions
    have no covariance, unless their numbering ties them together. That is unsafe only if it lowers the variance.
    """
    name, weights = found.weights.index.name, found.weights
    if weights.nunique() == 1:
        yield f"The average counts each {name} equally ({listing(weights.index)})."
    else:
        yield f"The average's weights are {', '.join(f'{value} {share:.3g}' for value, share in weights.items())}."
    if not found.groups_recur or is_time:
        return
    yield f"An id that recurs in another {name} counts as the same {nouns.group}."
    total, squares = found.measurement.contributions.holding(AverageContributions).sum(_cross_products)
    is_negative = total < -CANCELLED * np.nan_to_num(found.measurement.estimates.se) ** 2
    if (is_negative & (special.ndtr(ratio(total, np.sqrt(squares))) < PLAINLY / len(total))).any():
        warn(
            f"The same ids occur in more than one {name}, and an id that scores high in one plainly scores low in "
            f"another. If they are different {nouns.groups()}, the average's error is too small: give each its own id.",
            AutocorrWarning,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class AverageOrigin(Origin):
    """Each average counts as one cell. Two are cut down to what they share in each stratum by itself."""

    parts: Origin
    strata: Strata
    # Every batch of pairs asks for the same matchings.
    _matched: dict[tuple[int, ...], list[Matching | None]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, parts: Origin, strata: Strata) -> "AverageOrigin":
        return cls(parts.statistic, parts.cells, 1, 1, len(strata.is_whole), parts=parts, strata=strata)

    def in_each_stratum(self, averages: Array) -> list[Matching | None]:
        if (key := tuple(averages.tolist())) not in self._matched:
            self._matched[key] = matchings(self.parts, list(self.strata.rows[:, averages]))
        return self._matched[key]


@on_shared.register
def _on_shared(origin: AverageOrigin, cuts: Sequence[Cut], families: Sequence[Array]) -> Measurement:
    """Each stratum is cut on its own unit. Where two rows are not paired in one, each keeps all that it has there."""
    own = origin.strata.rows[:, [cut.cell for cut in cuts]]
    cells, new_cells = origin.parts.cell(own), np.empty_like(own)
    distinct: dict[Cut, int] = {}
    for family in families:
        averages = family[origin.strata.is_whole[family]]
        place = {each: k for k, each in enumerate(averages.tolist())}
        if not (chosen := [(k, place[cut.cell], place[cut.other]) for k, cut in enumerate(cuts) if cut.cell in place]):
            continue
        for stratum, matching in enumerate(origin.in_each_stratum(averages)):
            for k, a, b in chosen:
                needed = Cut(cell := int(cells[stratum, k]), cell, "group")
                if matching is not None and matching.has_more[a, b]:
                    needed = Cut(cell, int(matching.stand_in[a, b]), UNITS[matching.unit[a, b]])
                new_cells[stratum, k] = distinct.setdefault(needed, len(distinct))
    rows = origin.parts.output(own) * len(distinct) + new_cells
    parts = on_shared(origin.parts, list(distinct), [each for own in families for each in origin.strata.rows[:, own]])
    return average(parts, Strata(rows, origin.strata.weights, np.ones(len(cuts), bool)))


@matchings.register
def _matchings(origin: AverageOrigin, families: Sequence[Array]) -> list[Matching | None]:
    found = []
    for averages in families:
        is_whole = origin.strata.is_whole[averages]
        strata = origin.in_each_stratum(averages[is_whole])
        found.append(_in_any_stratum([each for each in strata if each is not None], averages, is_whole))
    return found


def _in_any_stratum(strata: list[Matching], averages: Array, is_whole: Array) -> Matching | None:
    """An average has more than another, or is unpaired with it, if that is so in any stratum."""
    if not strata:
        return None

    def of_all(of_whole: Array) -> Array:
        found = np.zeros((len(averages), len(averages)), of_whole.dtype)
        found[np.ix_(is_whole, is_whole)] = of_whole
        return found

    # Two averages can stand in for each other if the same cells stand in for their rows in every stratum.
    patterns = np.concatenate([each.stand_in for each in strata])
    _, first, kind = np.unique(patterns, axis=1, return_index=True, return_inverse=True)
    return Matching(
        of_all(np.minimum.reduce([each.unit for each in strata])),
        of_all(np.logical_or.reduce([each.has_more for each in strata])),
        of_all(np.tile(averages[is_whole][first[kind.ravel()]], (int(is_whole.sum()), 1))),
        of_all(np.logical_or.reduce([each.is_unpaired for each in strata])),
        of_all(np.logical_or.reduce([each.overlaps for each in strata])),
        any(each.is_uneven for each in strata),
        of_all(np.logical_or.reduce([each.has_fewer for each in strata])),
    )
