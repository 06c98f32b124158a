"""Preferences: from a frame of votes between two models to a leaderboard of ratings."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.answers import as_scores
from ..data.source import cut
from ..data.votes import Sides, read_sides, read_wins
from ..estimation.bradley_terry import Votes
from ..exceptions import OptionError
from ..hints import Frame, Variable, Variables
from ..inference.estimates import Estimates
from ..options import check_choice, check_flag, check_share, listing, with_checked_options
from ..report.text.scores import SHORT_MARK, Mark, short_mark
from .intervals.ratings import CellVotes, Ratings, Scale, rate
from .reading.absences import loses_more
from .reading.turns import Coverage, Reading, Turns, cell_names
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult
from .result.shared_groups import Matching
from .result.shared_votes import MatchedRatings

# The work grows with the cube of the number of models.
MOST_MODELS = 1_000
POSITION = "position"
SCALES = {"elo": Scale(1000, 400 / np.log(10)), "logit": Scale(0, 1)}


class PreferenceResult(ScoreResult):
    """The result of :func:`preferences`: a :class:`ScoreResult` whose ``n`` counts each model's votes.

    Attributes
    ----------
    covariates : DataFrame
        A row for each control, in each cell of ``by``: ``estimate``, ``se``, ``ci_low``, ``ci_high``, ``df`` and ``p``.
        An estimate is what one unit of the control is worth to side a, in the ratings' own points.
    """

    covariates: pd.DataFrame
    _measurement: MatchedRatings

    def _matchings(self, families: Sequence[Array]) -> list[Matching | None]:
        return self._measurement.matchings(families)

    def _own_marks(self) -> Sequence[Mark]:
        # A model that lacks whole units has its mark already, and is compared without them.
        given = [mark._replace(rows=mark.rows & ~self._measurement.lacks_units) for mark in super()._own_marks()]
        return [short_mark(self._measurement.has_fewer_votes, self.description.provenance.nouns), *given]

    def _marked_levels(self) -> list[int]:
        # Ratings are relative to their own cell, which lacks nothing by having other voters than the next.
        return [0]


@with_checked_options
def preferences(
    data: Frame,
    winner: Variable,
    *,
    a: Variable = "model_a",
    b: Variable = "model_b",
    groups: Variable,
    covar: Variables | None = None,
    position: bool = False,
    scale: str = "elo",
    series: Variables | None = None,
    time: Variables | None = None,
    by: Variables | None = None,
    weights: Variable | None = None,
    subset: Variable | None = None,
    alpha: float = 0.05,
) -> PreferenceResult:
    """Bradley-Terry ratings from votes between two models, with clustered intervals and rank ranges.

    Parameters
    ----------
    data : DataFrame
        One row a vote.
    winner : str or array-like
        The side that won, such as ``"model_a"`` or ``"B"``, or the model's name, or a tie such as ``"tie (bothbad)"``.
        A number from 0 to 1 is side a's share of the vote. A tie counts a half.
    a, b : str or array-like, default "model_a" and "model_b"
        The two models.
    groups : str or array-like
        The unit that was sampled: the prompt, or the voter if people vote many times.
    covar : str or list of str, optional
        Controls, each **a's value less b's**, such as the difference in length. The ratings are those at 0.
    position : bool, default False
        Also control for the advantage of being on side a.
    scale : {"elo", "logit"}, default "elo"
        Elo points have mean 1000, and 400 of them are odds of 10 to 1. Logits have mean 0.
    series, time : str or list of str, optional
        The trial and the turn. They do not change the ratings, but a model that lacks some is compared on those that it
        has. Any number of votes may share them.
    by : str or list of str, optional
        Rate the models in each cell by itself. The table's index is the model and then these.
    weights : str or array-like, optional
        Each vote's weight, or ``"equal_groups"`` to count every group of a cell equally. A weight is no count of votes.
    subset : array-like, optional
        The rows to use, as a boolean mask or as index labels.
    alpha : float, default 0.05
        One less the intervals' coverage.

    Returns
    -------
    PreferenceResult

    Notes
    -----
    The model is logit P(a wins) = θ_a − θ_b + z′γ (Bradley and Terry 1952). A model that never loses has an infinite
    rating, and one that never meets the others has none. ``reasons`` names them. A model that lacks groups that
    the others were judged on is marked, and ``pairs`` and ``ranks`` fit the ratings again on the groups that it has.
    docs/methods.md has the definitions.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsmodels_autocorr as sma
    >>> winners = ["model_a", "model_a", "tie", "model_b", "model_a"] * 20
    >>> votes = pd.DataFrame({"model_a": "new", "model_b": "old", "winner": winners, "prompt": range(100)})
    >>> sma.preferences(votes, "winner", groups="prompt").table.estimate.round().to_dict()
    {'new': 1074.0, 'old': 926.0}
    """
    alpha, scale = check_share("alpha", alpha), check_choice("scale", scale, SCALES)
    points, reading = SCALES[scale], Reading.of(data, groups, by, subset, series, time)
    sides, outcome = read_sides(reading.column(a, "a"), reading.column(b, "b")), reading.column(winner, "winner")
    if len(sides.models) > MOST_MODELS:
        raise ValueError(f"a and b name {len(sides.models):,} models, and at most {MOST_MODELS:,} can be rated.")
    names, covariates = _controls(reading, covar, check_flag("position", position))
    weighting, weighted = Weighting.read(reading, weights)
    votes = Votes(sides.a, sides.b, read_wins(outcome, sides), weighted, covariates, len(sides.models))

    lacking = {outcome.name: np.isnan(votes.wins)} | dict(zip(names, np.isnan(covariates), strict=True))
    is_whole = ~np.logical_or.reduce(list(lacking.values())) & (votes.weights > 0)
    coverage = Coverage.of(reading.coverage(is_whole), f"two models, a value of {outcome.name!r} and all else it needs")
    keep = is_whole & (votes.a != votes.b)
    if not keep.any():
        raise ValueError("Every vote is between a model and itself. Check that a and b name different columns.")
    turns = reading.turns.take(keep)

    cells, ratings = zip(*_rate_cells(votes, keep, reading.timed_turns(), names, weighting.equal_groups), strict=True)
    models = [each.source.models for each in ratings]
    n_models = [len(each) for each in models]
    labels = turns.labels.iloc[np.repeat(cells, n_models)].reset_index(drop=True)
    labels.insert(0, "model", pd.Categorical(sides.models[np.concatenate(models)]), allow_duplicates=True)
    n_kept = len(turns.cell)
    loss_notes, loses_many = _losses(lacking, sides, reading.turns)
    left_out = [
        *loss_notes,
        *_left_out(coverage.nobs - n_kept, n_kept - sum(each.n_used for each in ratings)),
        *_other_centres(ratings, turns.labels),
    ]
    provenance = reading.provenance._replace(
        notes=[*reading.provenance.notes, *left_out], nouns=reading.provenance.nouns._replace(row="vote")
    )
    coverage = replace(coverage, nobs=n_kept, n_groups=int(np.count_nonzero(np.bincount(turns.group))))
    quantity = f"Rating ({'Elo' if scale == 'elo' else 'logits'})" + (
        f" adjusted for {listing(names)}" if names else ""
    )
    notes = [
        f"Bradley-Terry ratings have mean {points.centre:g}, and a tie counts a half. Errors are CR2.",
        *weighting.notes(provenance.nouns),
    ]
    cited = "We fitted the model of Bradley and Terry (1952), with the errors of Bell and McCaffrey (2002)."
    description = Description(quantity, provenance, coverage, notes, cited=cited)
    losers = loses_many[np.repeat(cells, n_models), np.concatenate(models)]
    marks = [
        Mark(SHORT_MARK, losers, "loses far more votes than others to missing values", "which may bias its rating")
    ]
    result = PreferenceResult(MatchedRatings.of(ratings, points), labels, description, alpha, marks=marks)
    result.covariates = _covariates(ratings, names, turns.labels.iloc[list(cells)], points, alpha)
    return result


def _controls(reading: Reading, covar: Variables | None, position: bool) -> tuple[list[Hashable], Array]:
    specs = [] if covar is None else reading.listed(covar)
    columns = reading.columns(specs, "covar") if specs else []
    names, values = [column.name for column in columns], [as_scores(column, "covar") for column in columns]
    if position and POSITION in names:
        raise OptionError(f"position=True adds a control named {POSITION!r}, and covar has one. Rename that column.")
    n = len(reading.turns.cell)
    return names + [POSITION] * position, np.array(values + [np.ones(n)] * position).reshape(len(names) + position, n)


def _rate_cells(
    votes: Votes, keep: Array, turns: Turns, names: Sequence[Hashable], equal_groups: bool
) -> Iterator[tuple[int, Ratings]]:
    """Each cell that names a model, and its ratings. A model keeps its row if none of its votes is kept."""
    for cell, rows in enumerate(turns.rows_by_cell()):
        kept = cut(rows, keep[rows])
        own = votes if len(kept) == len(keep) else votes.take(kept)
        is_named = np.zeros(votes.n_models + 1, bool)  # the last place is for a missing name
        is_named[votes.a[rows]] = is_named[votes.b[rows]] = True
        if not len(models := np.flatnonzero(is_named[:-1])):
            continue
        if len(models) < votes.n_models:
            own = replace(own, a=models.searchsorted(own.a), b=models.searchsorted(own.b), n_models=len(models))
        try:
            ratings = rate(CellVotes(own, turns, kept, models, names, equal_groups).weighted())
        except ValueError as error:
            if len(turns.labels) > 1:
                error.add_note(f"This is in {cell_names(turns.labels, np.arange(len(turns.labels)) == cell)[0]}.")
            raise
        yield cell, ratings


def _by_model(sides: Sides, chosen: Array, turns: Turns) -> Array:
    """Cells × models: the chosen votes that each model has against a named opponent."""
    rows, shape = np.flatnonzero(chosen & (sides.a >= 0) & (sides.b >= 0)), (len(turns.labels), len(sides.models))
    places = turns.cell[rows] * shape[1] + np.array([sides.a[rows], sides.b[rows]])
    return np.bincount(places.ravel(), minlength=shape[0] * shape[1]).reshape(shape)


def _losses(lacking: dict[Hashable, Array], sides: Sides, turns: Turns) -> tuple[list[str], Array]:
    """A note for each column with gaps, and for each cell and model whether it loses far more votes than others."""
    is_lost = np.logical_or.reduce(list(lacking.values()))
    if not is_lost.any():
        return [], np.zeros((len(turns.labels), len(sides.models)), bool)
    n_by_cell, notes = _by_model(sides, np.ones_like(is_lost), turns), []
    n = n_by_cell.sum(axis=0)
    for name, is_missing in lacking.items():
        if (lost := _by_model(sides, is_missing, turns).sum(axis=0)).any():
            most_first = np.argsort(-lost / np.maximum(n, 1), kind="stable")[: np.count_nonzero(lost)]
            losses = listing((f"{lost[k]:,} of {n[k]:,} for {sides.models[k]}" for k in most_first), 3)
            notes.append(f"Votes that lack a value of {name}: {lost.sum() // 2:,} ({losses}).")
    return notes, loses_more(_by_model(sides, is_lost, turns), n_by_cell)


def _other_centres(ratings: Sequence[Ratings], cells: pd.DataFrame) -> Iterator[str]:
    if len({each.rated.tobytes() for each in ratings if len(each.rated)}) > 1:
        yield (
            f"The rated models differ by {listing(cells.columns)}. Each set of ratings is centred on its own models, "
            "so a rating is comparable only with the others in its set."
        )


def _left_out(n_with_itself: int, n_unrated: int) -> Iterator[str]:
    if n_with_itself:
        yield f"Votes between a model and itself, left out: {n_with_itself:,}."
    if n_unrated:
        yield f"Votes that no rating uses, because one of their models has no finite rating: {n_unrated:,}."


def _covariates(
    ratings: Sequence[Ratings], names: Sequence[Hashable], cells: pd.DataFrame, scale: Scale, alpha: float
) -> pd.DataFrame:
    parts = [np.array([each.estimate, np.diag(each.covariance), each.df[:, -1]])[:, len(each.n) :] for each in ratings]
    effect, variance, df = np.hstack(parts)
    found = Estimates(scale.logit * effect, np.where(np.isnan(df), np.nan, scale.logit * np.sqrt(abs(variance))), df)
    labels = cells.iloc[np.repeat(np.arange(len(cells)), len(names))].reset_index(drop=True)
    covariate = pd.Index(list(names) * len(cells), tupleize_cols=False, name="covariate")
    levels = [covariate, *(column for _, column in labels.items())]
    low, high = found.interval(alpha).T
    columns = {"estimate": found.effect, "se": found.se, "ci_low": low, "ci_high": high, "df": df}
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else covariate
    return pd.DataFrame(columns | {"p": found.test().pvalue}, index)
