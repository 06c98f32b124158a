"""How well a judge agrees with people, or raters with one another: counts of ratings, and their jackknife.

Each person's rating of a turn is set against the judge's or, where there is no judge, against each of the m − 1 other
people's with the weight 1/(m − 1), as in Krippendorff's coincidence matrix. Either way a turn that m people rated
counts m times, so a judge and the people are measured on the same ratings.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import CACHE, Array, ratio, spans
from ..data.answers import Classes, as_classes
from ..exceptions import OptionError
from ..hints import Frame, Variable, Variables
from ..inference.guard import constants
from ..inference.guard.bounded import run_share
from ..memory import check_memory
from ..options import check_choice, check_share, listing, with_checked_options
from ..report.text.scores import Advice
from ..shards import Shards
from .intervals.contributions import Contributions
from .intervals.limits import BoundedEstimates
from .intervals.measurement import Measurement, measure, missing_reasons
from .intervals.sample import Sample
from .reading.turns import Coverage, Entries, Reading
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult

NO_RATING = -1
MAX_CLASSES = 1_000
MAX_ORDINAL_CLASSES = 101  # a scale from 0 to 100
# A scale from 0 to 1 in tenths has this many steps. Fractions on a finer one are taken for averages.
MAX_FRACTIONAL_CLASSES = 11
FOR_ANY_CLASSES, FOR_TWO_CLASSES = ["accuracy", "kappa", "alpha"], ["precision", "recall", "f1"]
POWERS = {"linear": 1, "quadratic": 2}
PANEL = "panel"
FEW_PEOPLE = 8


class Coincidences(NamedTuple):
    """Two raters' classes for each turn, and the weight of that pair, which is 0 if it is not compared."""

    left: Array
    right: Array
    weights: Array


@dataclass(eq=False)
class Ratings(Sample):
    people: Array  # a row a person
    judge: Array  # NO_RATING where the people are compared with one another
    weights: Array

    @cached_property
    def n_people(self) -> Array:
        return np.count_nonzero(self.people != NO_RATING, axis=0)

    @cached_property
    def has_judge(self) -> Array:
        return np.asarray(self.judge != NO_RATING)

    @cached_property
    def _given(self) -> list[tuple[Array, Array]]:
        """Classes for each turn, each with the number of people who gave it.

        A crowd has far more pairs of people than a turn has pairs of classes, so its ratings are tallied.
        """
        if len(self.people) <= FEW_PEOPLE:
            return [(own, own != NO_RATING) for own in self.people]
        is_rated, n_turns, n_classes = self.people != NO_RATING, len(self.judge), int(self.people.max(initial=0)) + 1
        keys, n = np.unique(is_rated.nonzero()[1] * n_classes + self.people[is_rated], return_counts=True)
        turn, given = np.divmod(keys, n_classes)
        place = np.arange(len(turn)) - turn.searchsorted(turn)  # among the turn's classes
        shape = place.max(initial=0) + 1, n_turns
        classes, counts = np.full(shape, NO_RATING), np.zeros(shape)
        classes[place, turn], counts[place, turn] = given, n
        return list(zip(classes, counts, strict=True))

    def pairs(self) -> Iterator[Coincidences]:
        if self.has_judge.any():
            for own in self.people:
                yield Coincidences(own, self.judge, self.weights * (self.has_judge & (own != NO_RATING)))
        if not self.has_judge.all():
            both_ways = np.where(self.has_judge, 0, ratio(2 * self.weights, self.n_people - 1))
            for (left, n_left), (right, n_right) in combinations(self._given, 2):
                yield Coincidences(left, right, both_ways * (n_left * n_right))
            for own, n in self._given:
                if (n > 1).any():
                    yield Coincidences(own, own, both_ways * (n * (n - 1) / 2))

    def sides(self, n_classes: int) -> tuple["ClassCounts", "ClassCounts"]:
        """The ratings that chance would pair: the people's and the judge's.

        With no judge, two people are a side each (Cohen 1960), and more people are all on both (Fleiss 1971).
        """
        check_memory(8 * n_classes * len(self.turns.labels), "Agreement on so many classes", "Merge the rare classes.")
        entries = self.turns.entries
        if len(self.people) > 2 and not self.has_judge.any():
            everyone = ClassCounts.of(entries, [(own, self.weights) for own in self.people], n_classes)
            return everyone, everyone
        first, second = [], [(self.judge, self.weights * self.n_people)]
        for k, own in enumerate(self.people):
            on_second = ~self.has_judge * (2 * k if len(self.people) == 2 else 1)
            first.append((own, self.weights * (2 - self.has_judge - on_second)))
            second.append((own, self.weights * on_second))
        return ClassCounts.of(entries, first, n_classes), ClassCounts.of(entries, second, n_classes)


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """Weighted counts with a column a class. An entry holds few of many classes, so its counts are sparse."""

    entries: Entries
    by_entry: sparse.csr_array

    @classmethod
    def of(cls, entries: Entries, ratings: Iterable[tuple[Array, Array]], n_classes: int) -> "ClassCounts":
        """From each rater's classes and weights."""
        total = sparse.csr_array((len(entries), n_classes))
        for codes, weights in ratings:
            if (counts := (codes != NO_RATING) & (weights > 0)).any():
                kept = slice(None) if counts.all() else counts
                places = Entries(entries.turns.codes[kept], len(entries), codes[kept], n_classes)
                total += places.matrix(places.sum(weights[kept]))
        return cls(entries, total)

    def __add__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(self.entries, self.by_entry + other.by_entry)

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """For each stored count: its entry, and its place among cells × classes."""
        entry = np.repeat(np.arange(len(self.entries)), np.diff(self.by_entry.indptr))
        return entry, self.entries.cell[entry] * self.by_entry.shape[1] + self.by_entry.indices

    @cached_property
    def by_cell(self) -> Array:
        n_cells, n_classes = self.entries.shape[0], self.by_entry.shape[1]
        return np.bincount(self._places[1], self.by_entry.data, n_cells * n_classes).reshape(n_cells, n_classes)

    def sum(self, values: Array) -> Array:
        """Each entry's total over its ratings, of ``values`` that have a row a cell and a column a class."""
        entry, place = self._places
        return np.bincount(entry, self.by_entry.data * values.take(place), len(self.entries))

    def without(self, entries: slice) -> Array:
        """For each of some entries, the counts of its cell without it."""
        return np.asarray(self.by_cell[self.entries.cell[entries]] - self.by_entry[entries].toarray())


class Distances(NamedTuple):
    """Total distances, with a value for each cell, or for each entry's cell without it."""

    observed: Array  # over the pairs that are compared
    between_sides: Array  # over every rating of one side with every rating of the other
    among_all: Array  # over every two ratings


class Disagreement(NamedTuple):
    of_cells: Distances
    left_out: Distances
    rarity: Array  # each class's mean distance from its cell's ratings


Metric = Callable[[Ratings, ClassCounts, ClassCounts], Disagreement]


def at_fixed_distances(ratings: Ratings, first: ClassCounts, second: ClassCounts, distances: Array) -> Disagreement:
    """For a matrix D of the distances between classes."""
    entries, pooled = ratings.turns.entries, first + second
    per_entry = np.zeros(len(entries))
    for left, right, weights in ratings.pairs():
        # A missing rating wraps to some distance, and has no weight.
        per_entry += entries.sum(weights * distances.take(left * len(distances) + right, mode="wrap"))
    observed = entries.by_cell(per_entry)
    between, between_left_out = _by_chance(first, distances, second)
    # Pooling two sides that are the same doubles every count.
    among, among_left_out = (
        (4 * between, 4 * between_left_out) if first is second else _by_chance(pooled, distances, pooled)
    )
    return Disagreement(
        Distances(observed, between, among),
        Distances(observed[entries.cell] - per_entry, between_left_out, among_left_out),
        _shares(pooled.by_cell) @ distances,
    )


def _shares(counts: Array) -> Array:
    return ratio(counts, counts.sum(axis=1, keepdims=True))


def _by_chance(left: ClassCounts, distances: Array, right: ClassCounts) -> tuple[Array, Array]:
    """l′Dr for each cell's counts, and without an entry's own a and b: (l − a)′D(r − b) = l′Dr − a′Dr − b′Dl + a′Db."""
    to_left, to_right = left.by_cell @ distances, right.by_cell @ distances
    of_cells = (left.by_cell * to_right).sum(axis=1)
    whole = of_cells[left.entries.cell]
    left_out = whole - left.sum(to_right) - right.sum(to_left) + _within(left.by_entry, distances, right.by_entry)
    # If one class is left, the distance is 0 but for rounding.
    return of_cells, np.where(left_out > 1e-13 * whole, left_out, 0)


def _within(left: sparse.csr_array, distances: Array, right: sparse.csr_array) -> Array:
    """a′Db for each row a of ``left`` and the same row b of ``right``."""
    if np.array_equal(distances, 1 - np.eye(len(distances))):
        return np.asarray(left.sum(axis=1) * right.sum(axis=1) - (left * right).sum(axis=1))
    found = np.empty(left.shape[0])
    for rows in spans(len(found), 16 * CACHE // len(distances)):
        found[rows] = np.einsum("ek,ek->e", left[rows] @ distances, right[rows].toarray())
    return found


def at_ordinal_distances(ratings: Ratings, first: ClassCounts, second: ClassCounts, positions: Array) -> Disagreement:
    """Krippendorff's (2004) ordinal distance: the squared difference between two classes' midranks among the ratings.

    The ranks are the cell's own, so they are worked out again for each entry that is left out.
    """
    entries, n_classes = ratings.turns.entries, len(positions)
    # The share of each class's ratings that lie below a typical rating of each other.
    below = (np.sign(positions - positions[:, None]) + 1) / 2
    coded = (
        (np.where(left != right, np.minimum(left, right) * n_classes + np.maximum(left, right), NO_RATING), weights)
        for left, right, weights in ratings.pairs()
    )
    by_pair = ClassCounts.of(entries, coded, n_classes**2).by_entry
    seen = np.unique(by_pair.indices)
    mismatches, (lower, upper) = ClassCounts(entries, by_pair[:, seen]), np.divmod(seen, n_classes)

    def totals(mismatched: Array, left: Array, right: Array) -> Array:
        pooled = left + right
        ranks = _shares(pooled) @ below
        observed = (mismatched * (ranks[:, lower] - ranks[:, upper]) ** 2).sum(axis=1)
        return np.array([observed, _squared_gaps(left, ranks, right), _squared_gaps(pooled, ranks, pooled)])

    left_out = np.empty((3, len(entries)))
    for rows in spans(len(entries), 4 * CACHE // (n_classes + len(seen)) + 1):
        left_out[:, rows] = totals(mismatches.without(rows), first.without(rows), second.without(rows))
    shares = _shares(first.by_cell + second.by_cell)
    centred = shares @ below - 0.5
    rarity = centred**2 + (shares * centred**2).sum(axis=1, keepdims=True)
    of_cells = totals(mismatches.by_cell, first.by_cell, second.by_cell)
    return Disagreement(Distances(*of_cells), Distances(*left_out), rarity)


def _squared_gaps(left: Array, ranks: Array, right: Array) -> Array:
    """Σ_ck l_c r_k (x_c − x_k)² for each row of counts l and r, from the means and variances of the ranks x."""
    shares = np.array([_shares(left), _shares(right)])
    means = (shares * ranks).sum(axis=-1)
    variances = (shares * (ranks - means[..., None]) ** 2).sum(axis=-1)
    return np.asarray(left.sum(axis=1) * right.sum(axis=1) * (variances.sum(axis=0) + (means[0] - means[1]) ** 2))


class Tallies(NamedTuple):
    """Weights of the pairs of ratings that are compared, for each turn, entry or cell."""

    pairs: Array
    mismatches: Array
    self_pairs: Array  # Σw² over the ratings of both sides: the weight with which chance pairs a rating with itself
    first_positive: Array  # the pairs in which the person gives the positive class
    second_positive: Array  # those in which the judge, or the other person, does
    both_positive: Array

    @classmethod
    def of_turns(cls, ratings: Ratings, positive: int) -> "Tallies":
        pairs = ratings.weights * ratings.n_people
        mismatches, both = np.zeros(len(pairs)), np.zeros(len(pairs))
        for left, right, weights in ratings.pairs():
            mismatches += weights * (left != right)
            both += weights * ((left == positive) & (right == positive))
        first = ratings.weights * np.count_nonzero(ratings.people == positive, axis=0)
        second = np.where(ratings.judge == NO_RATING, first, pairs * (ratings.judge == positive))
        # A pair with the judge has two ratings of weight w. Among the people alone, it has one that weighs 2w.
        self_pairs = pairs * ratings.weights * np.where(ratings.has_judge, 2, 4)
        return cls(pairs, mismatches, self_pairs, first, second, both)


def accuracy(tallies: Tallies) -> Array:
    return 1 - ratio(tallies.mismatches, tallies.pairs)


def precision(tallies: Tallies) -> Array:
    return ratio(tallies.both_positive, tallies.second_positive)


def recall(tallies: Tallies) -> Array:
    return ratio(tallies.both_positive, tallies.first_positive)


def f1(tallies: Tallies) -> Array:
    return ratio(2 * tallies.both_positive, tallies.first_positive + tallies.second_positive)


def kappa(tallies: Tallies, distances: Distances) -> Array:
    """1 − D_o/D_e, where chance pairs a rating of one side with one of the other (Cohen 1960, 1968; Fleiss 1971)."""
    by_chance = ratio(distances.between_sides, tallies.pairs**2)
    return 1 - ratio(ratio(distances.observed, tallies.pairs), by_chance)


def krippendorff_alpha(tallies: Tallies, distances: Distances) -> Array:
    """1 − D_o/D_e, where chance draws two of all the ratings, without replacement (Krippendorff 2004)."""
    by_chance = ratio(distances.among_all, (2 * tallies.pairs) ** 2 - tallies.self_pairs)
    return 1 - ratio(ratio(distances.observed, tallies.pairs), by_chance)


class JackknifeErrors(NamedTuple):
    estimate: Array
    se: Array
    df: Array
    cubes: Array
    u: Array  # each entry's contribution


class Jackknife:
    """Each cell's statistics with the error √((G − 1)/G × Σ_g (θ̂_(g) − θ̂)²), from leaving out each conversation."""

    def __init__(self, ratings: Ratings, of_turns: Tallies, pooled: ClassCounts) -> None:
        self.entries, self.weights, self.pooled = ratings.turns.entries, ratings.weights, pooled
        self._pairs = of_turns.pairs
        tallies = Tallies(*map(self.entries.sum, of_turns))
        self.totals = Tallies(*map(self.entries.by_cell, tallies))
        pairs = zip(self.totals, tallies, strict=True)
        self.left_out = Tallies(*(total[self.entries.cell] - own for total, own in pairs))
        self._turns = self._trials(of_turns.pairs)

    def _trials(self, counted: Array) -> Array:
        """Each entry's part of Kish's (Σwt)²/Σw²t turns, where t is the share of a turn's pairs that is ``counted``."""
        entries, weighted = self.entries, self.weights * counted / self._pairs
        own = entries.sum(weighted)
        turns_per_weight = ratio(entries.by_cell(own), entries.by_cell(entries.sum(self.weights * weighted)))
        return own * np.nan_to_num(turns_per_weight)[entries.cell]

    def share(self, statistic: Callable[[Tallies], Array], counted: Array | None, undefined: str) -> Measurement:
        """A statistic that is a share of all the pairs, or of those whose weight in each turn is ``counted``."""
        trials = self._turns if counted is None else self._trials(counted)
        found = self._errors(np.clip(statistic(self.totals), 0, 1), statistic(self.left_out), trials)
        n = self.entries.by_cell(trials)
        jump = run_share(self.entries.by_cell(trials > 0), n, found.se, found.cubes)
        estimates = BoundedEstimates(
            found.estimate, found.se, found.df, step=1.0, low=0.0, high=1.0, jump=jump, most_trials=n
        )
        return self._measurement(estimates, Contributions.of(self.entries, found.u, trials), undefined)

    def chance_corrected(self, statistic: Callable[[Tallies, Distances], Array], apart: Disagreement) -> Measurement:
        """A statistic 1 − D_o/D_e, which the conversations that hold the rarer classes carry."""
        entries, own, n_groups, n = self.entries, self.pooled, self.entries.count(), self.entries.by_cell(self._turns)
        n_ratings, rarity = 2 * self.totals.pairs, apart.rarity
        shares = ratio(own.by_cell, own.by_cell.sum(axis=1, keepdims=True))
        estimate, left_out = statistic(self.totals, apart.of_cells), statistic(self.left_out, apart.left_out)
        found = self._errors(estimate, left_out, own.sum(rarity**2))

        # The chance that two ratings differ, and each conversation's contribution to half of it.
        chance = 1 - (shares**2).sum(axis=1)
        v = own.sum(1 - shares - chance[:, None]) / n_ratings[entries.cell]
        spread = np.sqrt(entries.by_cell(v**2))
        # Disagreements may come in bursts, and so may the rare class, which matters as far as the raters disagree.
        by_errors = run_share(n_groups, n, found.se * chance, found.cubes * chance**3)
        by_classes = np.where(spread > 1e-12, run_share(n_groups, n, spread, entries.by_cell(v**3)), 0)
        share = np.maximum(by_errors, constants.CLASS_BURST * by_classes * np.clip(1 - found.estimate, 0, 1))
        # That share of turns, if the raters differ on all of them, raises D_o/D_e by this much.
        jump = np.minimum(ratio(share, chance), 1)
        step = np.where(chance > 0, ratio(1, chance), 0)
        estimates = BoundedEstimates(found.estimate, found.se, found.df, step=step, low=-1.0, high=1.0, jump=jump)
        contributions = Contributions.of(entries, found.u, self._turns)
        return self._measurement(estimates, contributions, "all its ratings are of one class")

    def _errors(self, estimate: Array, left_out: Array, carried: Array) -> JackknifeErrors:
        """The df are (Σc)²/Σc² − 1, where c is how much of the statistic a conversation has ``carried``."""
        entries, n_groups = self.entries, self.entries.count()
        u = (estimate[entries.cell] - left_out) * np.sqrt(1 - 1 / n_groups[entries.cell])
        variance = entries.by_cell(u**2)
        has_error = np.isfinite(variance) & (n_groups > 1)
        se = np.where(has_error, np.where(variance < 1e-26, 0, np.sqrt(variance)), np.nan)
        df = np.maximum(ratio(entries.by_cell(carried) ** 2, entries.by_cell(carried**2)) - 1, 1)
        df = np.where(has_error, df, np.nan)
        return JackknifeErrors(estimate, se, df, entries.by_cell(u**3), u)

    def _measurement(self, estimates: BoundedEstimates, contributions: Contributions, undefined: str) -> Measurement:
        n_groups = self.entries.count()
        has_no_value = np.isnan(estimates.effect) & (n_groups > 0)
        reasons = np.where(has_no_value, undefined, missing_reasons(n_groups, estimates.se))
        n = self.entries.by_cell(self.entries.turns.sizes).astype(int)
        return Measurement(estimates, n, n_groups, reasons, Shards(contributions))


@with_checked_options
def agreement(
    data: Frame,
    raters: Variables,
    *,
    groups: Variable,
    series: Variables | None = None,
    time: Variables | None = None,
    by: Variables | None = None,
    truth: Variables | None = None,
    distance: Literal["linear", "quadratic", "ordinal"] | None = None,
    positive: Hashable | None = None,
    weights: Variable | None = None,
    subset: Variable | None = None,
    alpha: float = 0.05,
) -> ScoreResult:
    """Accuracy, kappa and Krippendorff's alpha, and for two classes precision, recall and F1, with clustered intervals.

    Parameters
    ----------
    data : DataFrame
        One row a turn, and one column a rater.
    raters : list of str
        Two columns, of which the first is the truth. With more, the rows are the raters' agreement among themselves:
        the share of agreeing pairs, Fleiss's kappa and alpha. A turn counts if it has two or more ratings.
    groups : str or array-like
        The conversation.
    by : str or list of str, optional
        The cells. ``pairs()`` compares them on each statistic.
    truth : str, array-like or list of str, optional
        Judge each of ``raters`` against this column instead. The table's first level is then the rater, so ``pairs()``
        compares the judges. With a list of people, a judge is set against every rating that they gave, and a further
        rater, ``"panel"``, is the people among themselves. ``pairs("panel")`` then says whether a judge agrees with
        them as well as they do with each other.
    distance : {"linear", "quadratic", "ordinal"}, optional
        Let kappa and alpha count a disagreement by the distance between the two ratings, by its square, or by
        the square of the number of ratings that lie between them (Krippendorff's ordinal distance). The ratings must
        be numbers or an ordered Categorical.
    positive : optional
        The class for precision, recall and F1. By default it is the higher of two numbers, True or yes.
    series, time : str or list of str, optional
        The conversation within a group, and the turn, as in :func:`means`.
    weights : str or array-like, optional
        Each row's weight, or ``"equal_groups"``, as in :func:`means`.
    subset : array-like, optional
        The rows to use, as a boolean mask or as index labels.
    alpha : float, default 0.05
        One less the intervals' coverage.

    Returns
    -------
    ScoreResult
        The last level of its table's index is the statistic.

    Notes
    -----
    Ratings that mean the same agree: "Yes", "yes", True and 1 are one class. Errors come from leaving out one
    conversation at a time, and intervals stay in range. docs/methods.md has the definitions.

    Examples
    --------
    >>> import statsmodels_autocorr as sma
    >>> df = sma.datasets.conversations(80, effect=2.0)
    >>> df["judge"] = df.metric > 1
    >>> list(sma.agreement(df, ["label", "judge"], groups="conv").table.index)
    ['accuracy', 'kappa', 'alpha', 'precision', 'recall', 'f1']
    """
    alpha = check_share("alpha", alpha)
    scale = "" if distance is None else check_choice("distance", distance, [*POWERS, "ordinal"])
    reading = Reading.of(data, groups, by, subset, series, time)
    truths = [] if truth is None else reading.listed(truth)
    columns = reading.columns([*truths, *reading.listed(raters)], "raters" if truth is None else "truth with raters")
    names = [column.name for column in columns]
    if len(names) < max(2, len(truths) + 1) or (truth is not None and not truths):
        raise OptionError("agreement needs two or more raters, as in ['human', 'judge'], or one and truth=.")
    # Without truth=, the first of two raters is the truth, and more than two are all people.
    n_people = len(truths) or (1 if len(names) == 2 else len(names))
    people, judges, has_panel = names[:n_people], names[n_people:], n_people > 1
    if has_panel and PANEL in judges:
        raise OptionError(f"{PANEL!r} is the name of the people's own row. Rename that column.")

    classes = as_classes(columns)
    weighting, given = Weighting.read(reading, weights)
    codes = np.array(classes.codes[:n_people])
    judged = [*classes.codes[n_people:], *[np.full(len(given), NO_RATING)] * has_panel]
    n_ratings = np.count_nonzero(codes != NO_RATING, axis=0)
    usable = [(own != NO_RATING) & (n_ratings > 0) & (given > 0) for own in classes.codes[n_people:]]
    usable += [(n_ratings > 1) & (given > 0)] * has_panel
    needed = weighting.needs(f"two ratings among {listing(names)}")
    coverage = Coverage.of(reading.coverage(np.logical_or.reduce(usable)), needed)
    _check_classes(classes, names)
    if not scale:
        _check_nominal(classes, columns)
    if positive is not None and not judges:
        raise OptionError("positive= needs a truth to compare with. Give two raters, or name one as truth=.")

    detected = classes.positive(positive) if judges else []
    turns = reading.timed_turns(*usable)
    samples = [Ratings(turns, codes, own, given).take(keep) for own, keep in zip(judged, usable, strict=True)]
    agreements = partial(
        _agreements,
        n_classes=len(classes.names),
        metric=_metric(classes, scale),
        detected=detected,
        weighting=weighting,
    )
    measurement = measure(agreements, *samples)

    cells, statistics = reading.turns.labels, FOR_ANY_CLASSES + (FOR_TWO_CLASSES if detected else [])
    labels = pd.concat([cells] * (len(samples) * len(statistics)), ignore_index=True)
    statistic = pd.Categorical(np.tile(np.repeat(statistics, len(cells)), len(samples)), statistics)
    labels.insert(labels.shape[1], "statistic", statistic, allow_duplicates=True)
    if truth is not None:
        rows = pd.Index([*judges, *[PANEL] * has_panel], tupleize_cols=False)
        labels.insert(0, "rater", pd.Categorical(rows.repeat(len(labels) // len(rows)), rows), allow_duplicates=True)
    quantity = (
        f"Agreement of {listing(judges)} with {listing(people)}" if judges else f"Agreement among {listing(people)}"
    )
    notes = [*_method(classes, scale, detected, n_people, bool(judges)), *weighting.notes(reading.provenance.nouns)]
    cohen, fleiss = "Cohen (1968)" if scale else "Cohen (1960)", "Fleiss (1971)"
    source = fleiss if not judges else f"{cohen}, or for the panel {fleiss}," if n_people > 2 else cohen
    cited = f"Kappa follows {source} and alpha Krippendorff (2004)."
    provenance = reading.provenance
    if silent := [name for name, own in zip(names, classes.codes, strict=True) if (own == NO_RATING).all()]:
        provenance = provenance._replace(
            notes=[*provenance.notes, f"There is no rating at all from {listing(silent)}."]
        )
    description = Description(quantity, provenance, coverage, notes, weighting.if_uneven, cited=cited)
    return ScoreResult(measurement, labels, description, alpha, lists_statistics=True)


def _check_classes(classes: Classes, names: Sequence[Hashable]) -> None:
    if len(classes.names) < 2:
        raise ValueError(f"Every rating is {classes.names[0]!r}. With only one class, agreement cannot be measured.")
    if len(classes.names) > MAX_CLASSES:
        raise ValueError(
            f"The ratings take {len(classes.names):,} values, and agreement is for at most {MAX_CLASSES:,} classes. "
            "Round or threshold them first, or use smf.corr for continuous scores."
        )
    used = [np.bincount(own + 1, minlength=len(classes.names) + 1)[1:] > 0 for own in classes.codes]
    n_users = np.sum(used, axis=0)
    for name, own in zip(names, used, strict=True):
        if own.sum() > 1 and not (n_users[own] > 1).any():
            values = listing(classes.names[code] for code in np.flatnonzero(own))
            raise ValueError(f"{name!r} has the classes {values}, which no other rater uses. Code them alike.")


def _check_nominal(classes: Classes, columns: Sequence[pd.Series]) -> None:
    """Refuse to count 3.67 against 4 as a full disagreement, unless a Categorical says that those are classes."""
    is_fraction = np.append(classes.positions % 1 > 0, False)
    fractions = [np.unique(own[is_fraction[own]]) for own in classes.codes]
    some_rater_is_whole = any(not len(own) for own in fractions)
    looks_averaged = some_rater_is_whole or len(classes.names) > MAX_FRACTIONAL_CLASSES
    for column, own in zip(columns, fractions, strict=True):
        # One fraction is no sign of averaging: ½ often stands for a tie.
        if looks_averaged and len(own) > 1 and not isinstance(column.dtype, pd.CategoricalDtype):
            examples = listing((f"{value:.3g}" for value in np.sort(classes.positions[own])), 3)
            raise ValueError(
                f"{column.name!r} has fractions ({examples}), as a mean of ratings does, and among "
                f"{len(classes.names):,} classes every near miss would count as a full disagreement. Pass "
                "distance='quadratic', or round it. If these are classes, say so with .astype('category')."
            )


def _metric(classes: Classes, scale: str) -> Metric:
    """How much two ratings disagree."""
    if not scale:
        return partial(at_fixed_distances, distances=1 - np.eye(len(classes.names)))
    if np.isnan(classes.positions).any():
        raise ValueError(
            f"distance={scale!r} needs an order, and the classes {listing(classes.names)} have none. List them "
            "from lowest to highest in pd.Categorical(values, categories=[...], ordered=True), or use numbers."
        )
    if scale in POWERS:
        gaps: Array = abs(np.subtract.outer(classes.positions, classes.positions))
        return partial(at_fixed_distances, distances=gaps ** POWERS[scale])
    if len(classes.names) > MAX_ORDINAL_CLASSES:
        raise ValueError(
            f"The ratings take {len(classes.names):,} values, and distance='ordinal' is for at most "
            f"{MAX_ORDINAL_CLASSES}. Round them, or pass distance='quadratic'."
        )
    return partial(at_ordinal_distances, positions=classes.positions)


def _agreements(
    sample: Ratings, n_classes: int, metric: Metric, detected: list[int], weighting: Weighting
) -> Measurement:
    """Those of FOR_ANY_CLASSES and then, if a class is to be detected, those of FOR_TWO_CLASSES."""
    ratings = replace(sample, weights=weighting.of_turns(sample.turns, sample.weights, sample.n_people))
    tallies, (first, second) = Tallies.of_turns(ratings, detected[0] if detected else 0), ratings.sides(n_classes)
    jackknife, disagreement = Jackknife(ratings, tallies, first + second), metric(ratings, first, second)
    found = [
        jackknife.share(accuracy, None, ""),
        jackknife.chance_corrected(kappa, disagreement),
        jackknife.chance_corrected(krippendorff_alpha, disagreement),
    ]
    if detected:
        either_positive = tallies.first_positive + tallies.second_positive - tallies.both_positive
        found += [
            jackknife.share(precision, tallies.second_positive, "this rater never gives the positive class"),
            jackknife.share(recall, tallies.first_positive, "the truth is never the positive class"),
            jackknife.share(f1, either_positive, "nobody gives the positive class"),
        ]
    return Measurement.stacked(found)


def _method(classes: Classes, scale: str, detected: list[int], n_people: int, has_judges: bool) -> Iterator[str]:
    with_distance = f", both with the {scale} distance" if scale else ""
    whose = "Fleiss's" if not has_judges else "Cohen's (Fleiss's for the panel)" if n_people > 2 else "Cohen's"
    yield f"Kappa is {whose} and alpha Krippendorff's{with_distance}. Errors are from the jackknife."
    if len(classes.names) > 2:
        in_order = (classes.names[k] for k in np.argsort(classes.positions, kind="stable"))
        yield f"The {len(classes.names):,} classes are {listing(in_order)}."
    yield from classes.notes()
    if not has_judges:
        yield "Accuracy is the share of pairs of ratings that agree."
    elif n_people > 1:
        yield f"Each person's rating is compared with the judge's, and for {PANEL!r} with the other people's."
    if detected:
        yield f"The positive class is {classes.names[detected[0]]}."
    elif has_judges and len(classes.names) == 2:
        yield Advice(f"For precision, recall and F1, name one of {listing(classes.names)} with positive=.")
