"""Leaderboards and curves: the mean of a score in each cell."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from ..arrays import Array, few_values
from ..data.answers import as_scores
from ..data.design import Roles
from ..data.panel import warn_of_twin_levels
from ..data.read import read_frames
from ..exceptions import OptionError
from ..hints import Frame, Variable, Variables
from ..inference.cr2.means import trace_products
from ..inference.guard.constants import COARSE_VALUES
from ..options import check_flag, check_share, with_checked_options
from ..report.text.scores import SHORT_MARK, Mark
from ..report.wording.nouns import Nouns
from ..shards import Shards
from .intervals.cell_means import CellMeans, Scale, Scored, cell_means, mean_estimates
from .intervals.limits import RowEstimates
from .intervals.measurement import Family, Measurement, measure_shards, missing_reasons
from .intervals.prediction_powered import CorrectedMeans, Judged, corrected_means, gold_notes, without_gaps
from .ratios import Fractions, ratio_notes, ratios, survey
from .reading.turns import Coverage, Provenance, Reading, distinct_rows
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult

# ``read_inspect`` adds this column if some sample's score leaves out epochs.
PARTLY = "partly_scored"
PARTLY_SCORED = "has samples scored without their epochs that ended in an error", "which flatters it if those were hard"


@with_checked_options
def means(
    data: Frame,
    score: Variable,
    *,
    groups: Variable,
    series: Variables | None = None,
    time: Variables | None = None,
    by: Variables | None = None,
    bounds: tuple[float, float] | None = None,
    weights: Variable | None = None,
    gold: Variable | None = None,
    per: Variable | None = None,
    subset: Variable | None = None,
    ascending: bool = False,
    alpha: float = 0.05,
) -> ScoreResult:
    """The mean of a score, overall or for each model, turn or other cell, with clustered intervals.

    Parameters
    ----------
    data : DataFrame
        One row a turn: a pandas, polars or Dask frame, or an Arrow table.
    score : str or array-like
        Numbers, True and False, or words such as yes and no. Turns with no score are left out and counted.
    groups : str or array-like
        The unit that was sampled. If the models answered the same questions, name the question, and comparisons are
        paired. Otherwise name the conversation.
    by : str or list of str, optional
        One column of names gives a leaderboard. A numeric last column, such as the turn, gives curves.
    bounds : (float, float), optional
        The least and the greatest possible score. Intervals then stay in that range, and a perfect score has one.
        A score of only 0 and 1 has the bounds (0, 1) by itself, and so has a share of epochs from ``read_inspect``.
    weights : str or array-like, optional
        Each turn's weight, or ``"equal_groups"`` to count every conversation of a cell equally.
    gold : str or array-like, optional
        People's labels for a **random** part of the turns or conversations, and missing elsewhere. ``score`` is then
        a judge's, and the estimate is of the mean that people would have given. ``bounds`` are the labels'. Turns that
        the judge did not score count too, in any cell where some of them have a label.
    per : str or array-like, optional
        A column that is never negative. The estimate is then the total of ``score`` over the total of this, such as
        the cost per success, with Fieller's interval. It is infinite where this total is 0. ``bounds`` are the ratio's.
    series : str or list of str, optional
        The conversation or trial, where a group has several in one cell. Two rows that have the same ids are compared
        on those that both have, and two turns on the conversations that reach both.
    time : str or list of str, optional
        The turn. Two rows are then compared on the turns that both have, and a turn that occurs twice is refused. A
        column of ``by`` counts as one if it is named here, or holds numbers or dates.
    subset : array-like, optional
        The rows to use, as a boolean mask or as index labels.
    ascending : bool, default False
        Whether less is better.
    alpha : float, default 0.05
        One less the intervals' coverage.

    Returns
    -------
    ScoreResult

    Notes
    -----
    A cell's mean, CR2 error and df are those of ``ols("y ~ 1")``, or of ``wls``, on its own rows. A bounded score
    has Wilson's interval on an effective number of turns, and any other has the default interval of ``ols``.
    docs/methods.md has the definitions.

    Examples
    --------
    >>> import statsmodels_autocorr as sma
    >>> df = sma.datasets.conversations(60)
    >>> df["model"] = df.conv.mod(3).map({0: "small", 1: "medium", 2: "large"})
    >>> board = sma.means(df, "label", by="model", groups="conv")
    >>> list(board.table.columns)
    ['estimate', 'se', 'ci_low', 'ci_high', 'df', 'n', 'n_groups', 'guard_rule']
    >>> len(board.pairs())
    3
    """
    alpha, ascending = check_share("alpha", alpha), check_flag("ascending", ascending)
    if per is not None and gold is not None:
        raise OptionError("gold= corrects a mean, and has no form for a ratio. Leave out per= or gold=.")
    request = MeanRequest(score, groups, series, time, by, weights, gold, per, subset, _checked_bounds(bounds))
    named = [score, gold, per, *(by if isinstance(by, list | tuple) else [by])]
    roles = Roles(groups, time, series, subset=subset, weights=weights)
    frames = read_frames(
        data, roles, cast(list[Hashable], [each for each in named if each is not None]), "score, gold, per or by"
    )
    shards = frames.map(_read, request)

    labels_seen, counts, values, (names, *_), n_halves = shards.sum(_survey)
    needed = f"a value of {names.score!r}" + ("" if per is None else f" and of {names.per!r}")
    coverage = Coverage.of(counts, request.weighting.needs(needed))
    labels = labels_seen[0] if frames.in_memory else _all_cells(labels_seen)
    if per is not None:
        names = _with_halves_noted(names, *n_halves)
        measurement, description = _ratio_board(
            shards.map(_scored, labels).holding(Fractions), labels, request, names, coverage
        )
        return ScoreResult(measurement, labels, description, alpha, ascending=ascending)

    distinct = np.unique(values)
    is_share = np.isin(distinct, (0, 1)).all() or _is_logged_share(data, score if gold is None else gold)
    scale = Scale(*((0.0, 1.0) if is_share and bounds is None else request.bounds), distinct)

    statistic = partial(_means, scale=scale, equal_groups=request.weighting.equal_groups, has_gold=gold is not None)
    scored, provenance = shards.map(_scored, labels), names.provenance
    if gold is not None:
        scored, coverage, unjudged_notes = _with_unjudged(scored.holding(Labelled), coverage, needed, provenance.nouns)
    measurement = measure_shards(statistic, scored, len(labels))
    if isinstance(measurement, CorrectedMeans):
        on_labels = [*gold_notes(measurement, labels, names.gold, provenance.nouns), *unjudged_notes]
        provenance = provenance._replace(notes=[*provenance.notes, *on_labels])
    notes = list(_method(request, scale, provenance.nouns))
    quantity = f"Mean {names.score if gold is None else names.gold}"
    description = Description(
        quantity, provenance, coverage, notes, request.weighting.if_uneven, cited=_cited(scale, gold is not None)
    )
    marks = [Mark(SHORT_MARK, shards.sum(_n_partly_scored) > 0, *PARTLY_SCORED)] if frames.in_memory else []
    return ScoreResult(measurement, labels, description, alpha, ascending=ascending, marks=marks)


def _n_partly_scored(shard: "MeanShard") -> Array:
    return np.bincount(shard.partly_scored, minlength=len(shard.scored.turns.labels))


def _is_logged_share(data: Frame, score: Variable) -> bool:
    """Whether a reader of logs made this column from passes and failures, and it has not been rescaled since."""
    if not (isinstance(data, pd.DataFrame) and isinstance(score, str) and score in data.attrs.get("shares", ())):
        return False
    return not (abs(as_scores(data[score], "score") - 0.5) > 0.5).any()


def _checked_bounds(bounds: tuple[float, float] | None) -> tuple[float, float]:
    if bounds is None:
        return -np.inf, np.inf
    is_pair = np.shape(bounds) == (2,) and all(isinstance(each, Real) for each in bounds)
    if not is_pair or not bounds[0] < bounds[1]:
        raise OptionError(f"bounds must be the least and the greatest possible score, as in (1, 5), not {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


AnyScored = TypeVar("AnyScored", bound=Scored)


class MeanRequest(NamedTuple):
    score: Variable
    groups: Variable
    series: Variables | None
    time: Variables | None
    by: Variables | None
    weights: Variable | None
    gold: Variable | None
    per: Variable | None
    subset: Variable | None
    bounds: tuple[float, float]

    @property
    def weighting(self) -> Weighting:
        return Weighting.of(self.weights)


class ColumnNames(NamedTuple):
    score: Hashable
    gold: Hashable
    provenance: Provenance
    per: Hashable = None


@dataclass(eq=False)
class Labelled(Scored):
    gold: Array  # NaN where a turn has no label


class MeanShard(NamedTuple):
    scored: Scored
    coverage: Array
    names: ColumnNames
    n_halves: Array = np.zeros(2, int)  # the rows of a ratio that have only the score, and those that have only ``per``
    partly_scored: Array = np.zeros(0, int)  # the cell of each row whose score leaves out epochs


def _read(frame: Frame, request: MeanRequest) -> MeanShard:
    reading = Reading.of(frame, request.groups, request.by, request.subset, request.series, request.time)
    score_column = reading.column(request.score, "score")
    target_column = score_column if request.gold is None else reading.column(request.gold, "gold")
    scores = as_scores(score_column, "score")
    target = scores if request.gold is None else as_scores(target_column, "gold")
    weights = reading.weights(None if request.weighting.equal_groups else request.weights)
    keep = ~np.isnan(scores) & (weights > 0)
    names = ColumnNames(score_column.name, target_column.name, reading.provenance)
    if request.per is not None:
        per_column = reading.column(request.per, "per")
        per = as_scores(per_column, "per")
        keep &= ~np.isnan(per)
        if (negative := keep & (per < 0)).any():
            raise ValueError(
                f"per must not be negative, and {per_column.name!r} has values such as {per[negative][0]:g}."
            )
        fractions = Fractions(reading.timed_turns(keep), scores, weights, per)
        n_halves = np.count_nonzero(~np.isnan([scores, per]) & ~keep & (weights > 0), axis=1)
        return MeanShard(fractions.take(keep), reading.coverage(keep), names._replace(per=per_column.name), n_halves)

    low, high = request.bounds
    has_value = (keep | ~np.isnan(target)) & (weights > 0)
    if (outside := has_value & ((target < low) | (target > high))).any():
        # As float32, 0.3 lies just above 0.3.
        inside = np.clip(target, low, high)
        outside &= ~np.isclose(target, inside, rtol=np.finfo(np.float32).eps, atol=0)
        target = np.where(outside, target, inside)
    if outside.any():
        raise ValueError(
            f"{target_column.name!r} has values outside bounds=({low:g}, {high:g}), such as {target[outside][0]:g}. "
            "Correct the bounds, or set placeholders to NaN."
        )
    turns = reading.timed_turns(has_value)
    if request.gold is None:
        shard = MeanShard(Scored(turns, target, weights).take(keep), reading.coverage(keep), names)
        if PARTLY in reading.table:
            shard = shard._replace(partly_scored=turns.cell[keep & reading.column(PARTLY, "data").isin([True])])
        return shard
    return MeanShard(Labelled(turns, scores, weights, target).take(weights > 0), reading.coverage(weights > 0), names)


def _n_labels_unjudged(sample: Labelled) -> Array:
    return sample.turns.by_cell(np.isnan(sample.values) & ~np.isnan(sample.gold))


def _answered(sample: Labelled, is_judges_gap: Array) -> Labelled:
    return sample.take(~np.isnan(sample.values) | is_judges_gap[sample.turns.cell])


def _counts(sample: Labelled) -> Array:
    n_groups = np.count_nonzero(np.bincount(sample.turns.group))
    return np.array([len(sample.values), n_groups, np.count_nonzero(np.isnan(sample.values))])


def _with_unjudged(
    shards: Shards[Labelled], whole: Coverage, needed: str, nouns: Nouns
) -> tuple[Shards[Scored], Coverage, list[str]]:
    """Keep a cell's unjudged turns if some have a label. If none has, there may have been no answer to judge."""
    shards = shards.map(_answered, shards.sum(_n_labels_unjudged) > 0)
    nobs, n_groups, n_unjudged = shards.sum(_counts)
    coverage = Coverage.of(np.array([nobs, n_groups, whole.n_unscored + whole.nobs - nobs, whole.n_unplaced]), needed)
    note = f"The judge did not score {nouns.rows(n_unjudged)}, for which only the gold labels speak."
    return shards, coverage, [note] if n_unjudged else []


def _survey(shard: MeanShard) -> tuple[list[pd.DataFrame], Array, list[float], list[ColumnNames], Array]:
    target = shard.scored.gold if isinstance(shard.scored, Labelled) else shard.scored.values
    values = few_values(target[~np.isnan(target)], COARSE_VALUES)
    return [shard.scored.turns.labels], shard.coverage, values, [shard.names], shard.n_halves


def _all_cells(seen: list[pd.DataFrame]) -> pd.DataFrame:
    _, labels = distinct_rows(pd.concat([each for each in seen if len(each)], ignore_index=True))
    for name, column in labels.items():
        warn_of_twin_levels(list(column.unique()), name)
    return labels


def _scored(shard: MeanShard, labels: pd.DataFrame) -> Scored:
    return replace(shard.scored, turns=shard.scored.turns.among(labels))


def _equally_weighted(scored: AnyScored) -> AnyScored:
    return replace(scored, weights=scored.turns.equal_weights())


def _judged(sample: Scored) -> Judged:
    assert isinstance(sample, Labelled)
    return Judged.of(Scored(sample.turns, sample.values, sample.weights), sample.gold)


def _means(shards: Shards[Scored], scale: Scale, equal_groups: bool, has_gold: bool) -> Measurement:
    if equal_groups:
        shards = shards.map(_equally_weighted)
    if has_gold:
        return corrected_means(without_gaps(shards).map(_judged), scale)
    found = cell_means(shards)
    return MeanMeasurement.of(found, mean_estimates(shards, found, scale))


def _ratios(shards: Shards[Fractions], equal_groups: bool, **known: Any) -> Measurement:
    if equal_groups:
        shards = shards.map(_equally_weighted)
    return ratios(shards, **known)


def _with_halves_noted(names: ColumnNames, n_score_only: int, n_per_only: int) -> ColumnNames:
    """A run that times out often has a cost and no outcome, and to drop it makes its model look cheap."""
    notes, rows = list(names.provenance.notes), names.provenance.nouns.rows().capitalize()
    for count, given, lacking in ((n_score_only, names.score, names.per), (n_per_only, names.per, names.score)):
        if count:
            notes.append(f"{rows} whose {given} is in no total, because their {lacking} is missing: {count:,}.")
    return names._replace(provenance=names.provenance._replace(notes=notes))


def _ratio_board(
    shards: Shards[Fractions], labels: pd.DataFrame, request: MeanRequest, names: ColumnNames, coverage: Coverage
) -> tuple[Measurement, Description]:
    y, x = shards.sum(survey)
    statistic = partial(_ratios, equal_groups=request.weighting.equal_groups, y=y, x=x, bounds=request.bounds)
    measurement = measure_shards(statistic, shards, len(labels))
    notes = [
        *ratio_notes(measurement, labels, names.per, request.bounds),
        *request.weighting.notes(names.provenance.nouns),
    ]
    cited = (
        "The intervals follow Fieller (1954), with the errors of Bell and McCaffrey (2002). Comparisons combine them "
        "as in Zou and Donner (2008)."
    )
    quantity = f"Total {names.score} per {names.per}"
    return measurement, Description(
        quantity, names.provenance, coverage, notes, request.weighting.if_uneven, cited=cited
    )


def _cited(scale: Scale, has_gold: bool) -> str:
    sentences = ["The errors and their df follow Bell and McCaffrey (2002) and Pustejovsky and Tipton (2018)."]
    if scale.is_bounded:
        sentences.append("The intervals follow Wilson (1927), on an effective sample size (Korn and Graubard 1998).")
    if has_gold:
        sentences.append("The correction follows Angelopoulos, Duchi and Zrnic (2023).")
    return " ".join(sentences)


def _method(request: MeanRequest, scale: Scale, nouns: Nouns) -> Iterator[str]:
    if scale.is_bounded:
        yield f"Errors are CR2; intervals are Wilson's, between {scale.low:g} and {scale.high:g}."
    else:
        yield "Errors are CR2; intervals use t on Satterthwaite's df."
    yield from request.weighting.notes(nouns)


@dataclass(frozen=True, eq=False)
class MeanMeasurement(Measurement):
    """Means, whose differences have the Satterthwaite df of the same contrast in ``ols("y ~ 0 + C(cell)")``."""

    means: CellMeans

    @classmethod
    def of(cls, means: CellMeans, estimates: RowEstimates) -> "MeanMeasurement":
        totals = means.totals
        flat = "its score hardly varies between $groups, and has no bounds= to set an interval by"
        reasons = missing_reasons(totals.n_groups, estimates.se, flat)
        return cls(estimates, totals.n, totals.n_groups, reasons, means.contributions, means, is_mean=True)

    def errors(self, rows: Array) -> Array:
        # A constant has no interval of its own, but another row can be compared with it.
        return self.means.se[rows]

    def difference_df(self, family: Family, first: Array, second: Array, factor: Array | float = 1.0) -> Array:
        """Two cells have no row in common, so the difference's working covariance is P_a + factor²·P_b."""
        products = trace_products(family.sums.working)
        with np.errstate(divide="ignore", invalid="ignore"):
            trace = 1 / self.means.totals.effective_n[family.rows]
            k = factor**2
            trace_of_square = products[first, first] + k**2 * products[second, second] + 2 * k * products[first, second]
            return np.maximum((trace[first] + k * trace[second]) ** 2 / trace_of_square, 1)
