"""What every score function returns: a table of estimates, their comparisons, and their text and figures."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...arrays import Array
from ...exceptions import OptionError, UnavailableError
from ...inference.resampling.max_t import MaxT
from ...options import check_choice, check_flag, listing, suggestion, with_checked_options
from ...planning.pilot import PilotPlan
from ...planning.plan import DEFAULT_POWER
from ...report.figures import scores as score_figures
from ...report.tables.table import Exportable, Table, Text
from ...report.text import scores as score_text
from ...report.wording.guard import Moves
from ..intervals.measurement import Measurement
from ..intervals.sample import Cells
from ..reading.turns import Coverage, Provenance
from .averages import AverageOrigin, Weights, average_coverage, average_notes, averages
from .comparisons import MAX_FAMILY, Comparisons, band, check_margin, margin_columns
from .pilot_plan import PlanRequest, PrecisionPlan, plan_mean, plan_pair
from .row_layout import RowLayout
from .shared_groups import ComparedRows, Gaps, Matching, batches, matchings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Jointly = Literal["table", "family"]


def _is_by_family(jointly: Jointly) -> bool:
    return check_choice("jointly", jointly, ("table", "family")) == "family"


def _joint_families(found: Comparisons, jointly: Jointly) -> list[tuple[slice, MaxT]]:
    return found.within_families if _is_by_family(jointly) else found.all_together


@dataclass(frozen=True)
class Description:
    """What was measured, in words."""

    quantity: str
    provenance: Provenance
    coverage: Coverage
    notes: Sequence[str]
    if_uneven: str = ""  # advice for two rows that have unequal numbers of turns in a shared group
    cited: str = ""  # for a paper, the sentences that name the sources of the method in ``notes``
    averaging: Sequence[str] = ()  # those of the notes that say how an average was made
    matches_turns: bool = True  # whether ``time`` and ``series`` would mend that


class ScoreResult(Exportable):
    """The result of every score function, such as :func:`means`, :func:`pass_rates` or :func:`bootstrap`.

    Attributes
    ----------
    table : DataFrame
        A row for each cell or statistic, with ``estimate``, ``se``, ``ci_low``, ``ci_high``, ``df``, ``n`` (turns),
        ``n_groups`` and ``guard_rule``. Each interval holds by itself. A leaderboard is sorted best first, and a curve
        by its number.
    nobs, n_groups : int
        The turns and the groups that were used.
    n_unscored : int
        The turns that were left out for want of a score, a rating or a weight.
    n_dropped : int
        The rows that were left out for want of a value of ``groups``, ``series`` or ``by``.
    alpha : float
        One less the coverage of every interval and band, and the level of the tests behind the ranks.

    Examples
    --------
    >>> import statsmodels_autocorr as sma
    >>> df = sma.datasets.conversations(60)
    >>> df["model"] = df.conv.mod(3).map({0: "small", 1: "medium", 2: "large"})
    >>> board = sma.means(df, "metric", by="model", groups="conv")
    >>> board.ranks()["rank"].tolist()
    [1, 2, 3]
    """

    def __init__(
        self,
        measurement: Measurement,
        labels: pd.DataFrame,
        description: Description,
        alpha: float,
        *,
        ascending: bool = False,
        lists_statistics: bool = False,
        keep_order: bool = False,
        marks: Sequence[score_text.Mark] = (),
    ) -> None:
        if labels.columns.empty:
            labels = pd.DataFrame({"statistic": [description.quantity]})
        estimates, coverage = measurement.estimates, description.coverage
        self.alpha, self.description = alpha, description
        self.nobs, self.n_groups = coverage.nobs, coverage.n_groups
        self.n_unscored, self.n_dropped = coverage.n_unscored, coverage.n_unplaced
        self._measurement, self._lists_statistics = measurement, lists_statistics
        self._ascending, merit = ascending, -estimates.effect if ascending else estimates.effect
        self._layout = RowLayout.of(labels, merit, lists_statistics=lists_statistics, keep_order=keep_order)
        self._given_marks = marks
        self._all_pairs: dict[tuple[int, bool, bool], Comparisons] = {}

        low, high = estimates.interval(alpha).T
        columns = {"estimate": estimates.effect, "se": estimates.se, "ci_low": low, "ci_high": high}
        columns |= {"df": estimates.df, "n": measurement.n, "n_groups": measurement.n_groups}
        columns["guard_rule"] = estimates.guard_rule(alpha, None)
        self.table = self._frame({name: values[self._layout.order] for name, values in columns.items()})

    def _frame(self, columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
        return pd.DataFrame(columns, self._layout.index.copy())

    @property
    def reasons(self) -> pd.Series:
        """Why a row has no interval, for each that has none."""
        reasons = self._frame({"reason": self._measurement.reasons[self._layout.order]}).reason
        return reasons[reasons != ""].map(partial(score_text.worded, nouns=self.description.provenance.nouns))

    @property
    def guarded(self) -> pd.Series:
        """Whether the guard lengthened each interval, as it does for a skewed score with no bounds."""
        return (self.table.guard_rule != "").rename("guarded")

    def _families(self, level: int) -> list[Array]:
        """Sets of the measurement's rows that differ only in ``level``."""
        families = self._layout.families(level)
        if (largest := max(map(len, families))) > MAX_FAMILY:
            name = self._layout.index.names[level]
            raise ValueError(f"{name!r} has {largest:,} values, and at most {MAX_FAMILY:,} can be compared at once.")
        return [self._layout.order[rows] for rows in families]

    def _is_time(self, level: int) -> bool:
        values = self._layout.index.get_level_values(level)
        is_number = values.dtype.kind in "iufmM" and not self._layout.is_categorical[level]
        return is_number or values.name in self.description.provenance.time

    def _matchings(self, families: Sequence[Array]) -> list[Matching | None]:
        return matchings(self._measurement.origin, families)

    def _gaps(self, level: int) -> Gaps:
        """What the rows lack, beside those that differ from them in ``level``."""
        families = [self._layout.order[rows] for rows in self._layout.families(level) if len(rows) <= MAX_FAMILY]
        return Gaps.of(len(self._layout.order), families, self._matchings(families))

    def _compared_level(self, across: Hashable | None) -> int:
        level, names = self._layout.level(across), self._layout.index.names
        if self._lists_statistics and level == len(names) - 1 and names[level] == "statistic":
            raise UnavailableError(
                "These rows are different statistics. To compare judges or cells, pass truth= or by=."
            )
        return level

    def _compare_all(self, level: int, shared: bool, relative: bool) -> Comparisons:
        if (level, shared, relative) not in self._all_pairs:
            families = self._families(level)
            asked = [ComparedRows(rows, *np.triu_indices(len(rows), 1)) for rows in families]
            matched = self._matchings(families)
            self._all_pairs[level, shared, relative] = Comparisons(self._measurement, asked, matched, shared, relative)
        return self._all_pairs[level, shared, relative]

    def _compare(self, level: int, reference: Hashable | None, shared: bool, relative: bool = False) -> Comparisons:
        shared, relative = check_flag("shared", shared), check_flag("relative", relative)
        if reference is None:
            return self._compare_all(level, shared, relative)
        values = self._layout.index.get_level_values(level)
        if not (is_reference := values.isin([reference])[self._layout.place]).any():
            known = values.unique()
            raise ValueError(f"reference={reference!r} is not one of {listing(known)}.{suggestion(reference, known)}")
        families = self._families(level)
        # A family that lacks the reference has no pairs.
        asked = [
            ComparedRows(rows, *np.nonzero(np.outer(~is_reference[rows], is_reference[rows]))) for rows in families
        ]
        matched = self._matchings(families)
        return Comparisons(self._measurement, asked, matched, shared, relative)

    @property
    def _span(self) -> float:
        """The distance between the score's bounds."""
        return float(np.max(np.subtract(self._measurement.estimates.high, self._measurement.estimates.low)))

    def _pairs_frame(
        self, found: Comparisons, level: int, jointly: Jointly, margin: float | None = None
    ) -> tuple[pd.DataFrame, Moves]:
        index, families = self._layout.index, _joint_families(found, jointly)
        moves = found.moves(families, self.alpha)
        a, b, names = self._layout.place[found.a], self._layout.place[found.b], index.get_level_values(level)
        low, high = found.intervals(families, self.alpha).T
        n_shared = pd.Series(found.n_shared.round())
        frame = pd.DataFrame(
            {
                "a": names[a],
                "b": names[b],
                "difference": found.difference,
                "se": found.each(lambda differences: differences.se),
                "ci_low": low,
                "ci_high": high,
                "p": found.pvalues,
                "p_adjusted": found.adjusted(families),
                "n_shared": n_shared.astype("Int64" if n_shared.hasnans else int),
                "guard_rule": moves.rule,
            }
        )
        if margin is not None:
            margin = check_margin(margin, self._span, found.relative)
            frame = frame.assign(**margin_columns(found, families, margin, self._ascending))
        for place, other in enumerate(each for each in range(index.nlevels) if each != level):
            frame.insert(place, index.names[other], index.get_level_values(other)[a], allow_duplicates=True)
        return frame, moves

    @with_checked_options
    def pairs(
        self,
        reference: Hashable | None = None,
        *,
        across: Hashable | None = None,
        shared: bool = True,
        jointly: Jointly = "table",
        relative: bool = False,
        margin: float | None = None,
    ) -> pd.DataFrame:
        """The differences between rows, paired wherever they share groups.

        Parameters
        ----------
        reference : optional
            Compare every other row with this one only, which makes the intervals shorter.
        across : str, optional
            The level of the table's index to compare. By default it is the first, within each value of the others.
        shared : bool, default True
            Estimate two rows again on what they share: the groups and, where ``series`` or ``time`` was given, the
            series or turns. That is done if more than half of the smaller row's groups are in the other, if both rows'
            lie within a third's, and always for raters and detectors. With False each row keeps all its data, and a
            difference also reflects what a row lacks.
        jointly : {"table", "family"}, default "table"
            Let the intervals and ``p_adjusted`` allow for every pair returned, or only for those with the same values
            of the other levels, such as the pairs within one turn or task.
        relative : bool, default False
            Let ``difference`` be the lift a/b − 1, with Fieller's interval. No b may be negative.
        margin : float, optional
            The least difference that matters, in the units of ``difference``. It adds ``p_noninferior``, which is
            small if a is worse than b by less than this, and ``p_equivalent``, which is small if they differ by less
            either way. Worse is lower, or higher in a table made with ``ascending=True``. Both come from one-sided
            tests, and allow for the same pairs as ``p_adjusted`` does.

        Returns
        -------
        DataFrame
            A row a pair: any other levels, then ``a``, ``b``, ``difference`` (a − b), ``se``, ``ci_low``, ``ci_high``,
            ``p``, ``p_adjusted``, ``n_shared`` (the groups that both have) and ``guard_rule``. ``p`` is for one pair by
            itself. The intervals and ``p_adjusted`` hold jointly, and agree.
        """
        level = self._compared_level(across)
        return self._pairs_frame(self._compare(level, reference, shared, relative), level, jointly, margin)[0]

    @with_checked_options
    def ranks(self, *, across: Hashable | None = None, shared: bool = True, jointly: Jointly = "table") -> pd.DataFrame:
        """Each row's rank, with limits that hold for all the rows at once.

        Parameters
        ----------
        across : str, optional
            The level of the table's index to rank. By default it is the first, within each value of the others.
        shared, jointly
            As in :meth:`pairs`, whose differences give the ranks.

        Returns
        -------
        DataFrame
            Indexed like ``table``: ``rank`` (1 plus the number of rows that lead this one), ``rank_low`` (1 plus the
            number that are significantly better) and ``rank_high``.
        """
        found = self._compare(self._compared_level(across), None, shared)
        differs = found.adjusted(_joint_families(found, jointly)) < self.alpha
        ranks = found.ranks(differs, self._ascending)[self._layout.order]
        frame = self._frame(dict(zip(("rank", "rank_low", "rank_high"), ranks.T, strict=True)))
        return frame.astype("Int64" if np.isnan(ranks).any() else int)

    @with_checked_options
    def average(self, level: Hashable, *, weights: Weights | None = None) -> "ScoreResult":
        """The average over one level of the table, such as the benchmarks of a suite, with its own pairs and ranks.

        Parameters
        ----------
        level : str
            The level of the table's index to average over.
        weights : dict or Series, optional
            A weight for each of its values, in any units. By default they count equally. A weight of 0 leaves one out.

        Returns
        -------
        ScoreResult
            Indexed by the other levels. A row that lacks one of the values has no average.

        Notes
        -----
        The error is stratified, and two rows are compared on the groups that they share within each value. An id of
        ``groups`` that recurs in several values counts as one group, as it must for turns or translations. Different
        questions with the same ids still get a valid error, but with fewer df.

        Ratios, quantiles, ratings from votes and bootstrapped statistics have no average.
        """
        if self._measurement.why_no_average:
            raise UnavailableError(self._measurement.why_no_average)
        description, place = self.description, self._layout.level(level, "level")
        if self._lists_statistics and self._layout.index.names[place] == "statistic":
            raise UnavailableError("These rows are different statistics, which have no average.")
        found = averages(self._measurement, self._layout, place, weights)
        notes = list(average_notes(found, self._is_time(place), description.provenance.nouns))
        description = replace(
            description,
            quantity=f"{description.quantity}, averaged over {found.weights.index.name}",
            coverage=average_coverage(found, self._measurement, description.coverage),
            notes=[*description.notes, *notes],
            averaging=[*description.averaging, *notes],
        )
        lists_statistics = self._lists_statistics and place < self._layout.index.nlevels - 1
        return ScoreResult(
            found.measurement,
            found.labels,
            description,
            self.alpha,
            ascending=self._ascending,
            lists_statistics=lists_statistics,
            marks=[mark._replace(rows=found.strata.total(1.0 * mark.rows) > 0) for mark in self._own_marks()],
        )

    @cached_property
    def _bands(self) -> Array:
        limits = np.empty((len(self._layout.order), 2))
        for rows in self._families(self._layout.index.nlevels - 1):
            limits[rows] = band(self._measurement, rows, self.alpha)
        return limits[self._layout.order]

    def bands(self) -> pd.DataFrame:
        """Limits that hold for a whole curve at once: for all values of the index's last level.

        Returns
        -------
        DataFrame
            Indexed like ``table``: ``estimate``, ``band_low`` and ``band_high``.
        """
        estimate = self._measurement.estimates.effect[self._layout.order]
        return self._frame({"estimate": estimate, "band_low": self._bands[:, 0], "band_high": self._bands[:, 1]})

    @with_checked_options
    def power(
        self,
        a: Hashable | None = None,
        b: Hashable | None = None,
        *,
        effect: float | None = None,
        n_groups: int | None = None,
        margin: float | None = None,
        claim: Literal["noninferior", "equivalent"] = "noninferior",
        half_width: float | None = None,
        trials: int | None = None,
        power: float = DEFAULT_POWER,
        alpha: float = 0.05,
    ) -> PilotPlan | PrecisionPlan:
        """Plan a study with these data as the pilot: of a difference of means, a − b, or of one mean's precision.

        The test is of this pair alone.

        Parameters
        ----------
        a, b : hashable
            Labels of ``table``'s index, which are tuples if it has several levels. For one mean's precision, leave out
            ``b``, and ``a`` too if the table has one row.
        effect : float, optional
            The difference to detect, with its sign. With ``margin`` it is the true difference to assume, by default 0.
        n_groups : int, optional
            The number of groups in the comparison that :meth:`pairs` makes: those that both rows have if they are
            paired, and otherwise those that either has. If it is left out, the plan finds it.
        margin : float, optional
            Plan to show the ``claim`` within this margin, by the one-sided tests of :meth:`pairs`.
        claim : {"noninferior", "equivalent"}, default "noninferior"
            That a is no worse than b, or that it is neither worse nor better.
        half_width : float, optional
            For one mean: half the length that its interval should have, such as 0.02 for ±2 points.
        trials : int, optional
            How many times each model will try each task, if not as in the pilot. A row of the data must be a trial,
            independent of the task's other trials, and the pilot needs tasks with two or more.
        power, alpha : float
            The power to reach, and the test's level, which is one less the interval's coverage.

        Returns
        -------
        PilotPlan, MarginPlan or PrecisionPlan
        """
        request = PlanRequest(effect, n_groups, margin, claim, half_width, trials, power, alpha)
        request.check(self._measurement, self._span, is_pair=b is not None)
        nouns = self.description.provenance.nouns
        if b is None:
            a = self._layout.index[0] if a is None and len(self.table) == 1 else a
            return replace(plan_mean(self._measurement, self._layout.row(a), str(a), request), _nouns=nouns)

        rows = np.array([self._layout.row(a), self._layout.row(b)])
        if rows[0] == rows[1]:
            raise ValueError(f"a and b are both {a!r}. Name two different rows.")
        # How two rows are paired depends on the others that they are compared with.
        codes = self._layout.codes[:, self._layout.place[rows]]
        level, *others = np.flatnonzero(codes[:, 0] != codes[:, 1]).tolist()
        families = [self._layout.order[own] for own in self._layout.families(level) if len(own) <= MAX_FAMILY]
        family = rows if others else next((own for own in families if rows[0] in own), rows)
        asked = [ComparedRows(family, np.flatnonzero(family == rows[0]), np.flatnonzero(family == rows[1]))]
        sums = list(self._measurement.families([family]))
        (batch,) = batches(self._measurement, asked, sums, self._matchings([family]))
        plan = plan_pair(batch, f"{a} − {b}", request, self._ascending)
        if abs(plan.effect) > self._span:
            raise ValueError(f"With n_groups={n_groups}, no effect within the score's bounds has that power.")
        return replace(plan, _nouns=nouns)

    @property
    def _is_leaderboard(self) -> bool:
        layout = self._layout
        has_several = len(set(layout.codes[0])) > 1
        return layout.is_ranked and not layout.is_curve and has_several and len(layout.order) <= score_text.MOST_RANKED

    def _facts(self, gaps: Mapping[int, Gaps]) -> score_text.ScoreFacts:
        """``gaps`` has those of each level that the reader will compare."""
        description, provenance = self.description, self.description.provenance
        uneven_levels = [level for level, own in gaps.items() if own.is_uneven]
        uneven = [score_text.UNEVEN_NOTE] if uneven_levels else []
        if not all(map(self._is_time, uneven_levels)) and not provenance.time and description.matches_turns:
            uneven.append(score_text.TIME_NOTE)
        if uneven_levels and not provenance.has_series and description.matches_turns:
            uneven.append(score_text.SERIES_NOTE)
        if uneven_levels:
            uneven.append(description.if_uneven)
        return score_text.ScoreFacts(
            description.quantity,
            provenance.groups,
            provenance.nouns,
            self.nobs,
            self.n_groups,
            self.alpha,
            method=description.notes,
            left_out=[*score_text.left_out(self.n_unscored, self.n_dropped, provenance.nouns), *provenance.notes],
            lacking=sorted({unit for own in gaps.values() for unit in own.units}),
            uneven=[score_text.worded(each, provenance.nouns) for each in uneven if each],
            has_unpaired=any(own.has_unpaired for own in gaps.values()),
        )

    def _shown_order(self, gaps: Gaps) -> Array:
        """The table's rows as they are printed. A row that lacks groups stands by its rank, and not by its estimate."""
        if gaps.lacks.any() and self._is_leaderboard and self._layout.index.nlevels == 1:
            return np.argsort(self.ranks()["rank"].to_numpy(float, na_value=np.nan), kind="stable")
        return np.arange(len(self._layout.order))

    def _own_marks(self) -> Sequence[score_text.Mark]:
        """Those on data that the statistic itself knows to be incomplete."""
        return self._given_marks

    def _short_marks(self, gaps: Gaps, level: int) -> list[score_text.Mark]:
        """Those that no comparison allows for. That later turns have fewer rows is no fault of theirs."""
        has_fewer = gaps.has_fewer & (not self._is_time(level))
        return [score_text.short_mark(has_fewer, self.description.provenance.nouns), *self._own_marks()]

    def _marks(self, gaps: Mapping[int, Gaps], facts: score_text.ScoreFacts) -> list[score_text.Mark]:
        """Those that some row has, in the table's order."""
        lacks = np.logical_or.reduce([own.lacks for own in gaps.values()])
        marks = [score_text.gap_mark(lacks, facts), *self._short_marks(gaps[0], 0)]
        return [mark.take(self._layout.order) for mark in marks if mark.rows.any()]

    def _marked_levels(self) -> list[int]:
        """Those along which a reader compares the rows."""
        return [level for level in range(self._layout.index.nlevels) if level == 0 or self._is_time(level)]

    def _view(self) -> score_text.ScoreView:
        gaps = {level: self._gaps(level) for level in self._marked_levels()}
        table = pd.concat([self.table, self.ranks()], axis=1) if self._is_leaderboard else self.table
        shown, facts = self._shown_order(gaps[0]), self._facts(gaps)
        marks = [mark.take(shown) for mark in self._marks(gaps, facts)]
        return score_text.ScoreView(table.iloc[shown], marks, self.reasons, facts)

    def summary(self) -> Text:
        """The table, how it was worked out, and what was left out."""
        return Text(score_text.summary(self._view()))

    @with_checked_options
    def methods_text(self, *, pairs: bool = False) -> Text:
        """A paragraph for a paper on how this result was made. The works that it cites are in the bibliography.

        Parameters
        ----------
        pairs : bool, default False
            Also describe the default ``pairs()``. A leaderboard always does, since its ranks come from them.
        """
        compared = None
        if check_flag("pairs", pairs) or (self._is_leaderboard and not self._lists_statistics):
            level = self._compared_level(None)
            found = self._compare(level, None, True)
            frame, moves = self._pairs_frame(found, level, "table")
            compared = score_text.ComparisonsView(frame, moves, found.has_gap, found.is_unpaired, True, False)
        return score_text.methods(self._view(), self.description.cited, compared, self._layout.is_curve)

    def __repr__(self) -> str:
        return self.summary()

    @with_checked_options
    def to_table(
        self,
        *,
        columns: Sequence[str] | None = None,
        grid: bool = False,
        average: bool | Weights = False,
        best: Literal["bold"] | None = None,
        percent: bool = False,
        digits: int | None = None,
        headings: Mapping[Hashable, str] | None = None,
        notes: str | Sequence[str] | None = None,
        caption: str | None = None,
        label: str | None = None,
        wide: bool = False,
    ) -> Table:
        """The estimates as a table for a paper.

        Parameters
        ----------
        columns : list of str, optional
            Any columns of ``table``, ``"interval"``, and in a leaderboard those of ``ranks()`` and ``"rank_interval"``.
            By default: the estimate, its interval, a leaderboard's ranks, and the counts if they differ between rows.
        grid : bool, default False
            Give each value of the index's last level a column, with each interval under its estimate.
        average : bool or dict, default False
            In a grid, add a last column with the :meth:`average` of the others, and sort by it. A dict gives weights.
        best : {"bold"}, optional
            In a grid, mark in each column every row whose rank can be 1, since no other is significantly better. These
            are the ranks of ``jointly="family"``, which allow for the pairs in that column alone.
        percent : bool, default False
            Show the numbers times 100.
        digits : int, optional
            Decimals. By default there are enough for the intervals' widths.
        headings : dict, optional
            Other names for columns.
        notes : str or list of str, optional
            Lines under the table, in place of the usual ones. Those on missing data stay.
        caption, label : str, optional
            The caption, as plain text, and the LaTeX label.
        wide : bool, default False
            In LaTeX, span both columns of a two-column paper.

        Returns
        -------
        Table
        """
        style = score_text.TableStyle(percent, digits, headings or {}, notes, caption, label, wide)
        if not grid:
            if average is not False or best is not None:
                raise OptionError("average= and best= need grid=True. For the averages alone, call average().")
            return score_text.long_table(self._view(), columns, style)
        if self._layout.index.nlevels < 2:
            raise OptionError("grid=True needs a table with two or more levels, as from by=['model', 'turn'].")
        marks_best = best is not None and check_choice("best", best, ("bold",)) == "bold"
        if average is False:
            return score_text.grid_table([self._grid_view(marks_best)], style)
        overall = self.average(self._layout.index.names[-1], weights=None if average is True else average)
        views = [self._grid_view(marks_best), overall._grid_view(marks_best)]
        return score_text.grid_table(views, style, overall.description.averaging)

    def _grid_view(self, marks_best: bool) -> score_text.ScoreView:
        view = self._view()
        if not marks_best:
            return view
        ranks = self.ranks(jointly="family").astype(float)
        # A row with no interval is in no test, so only a lead can mark it.
        is_best = ranks.rank_low.where(self.table.se.notna(), ranks["rank"]) == 1
        return view._replace(table=view.table.assign(is_best=is_best))

    @with_checked_options
    def pairs_table(
        self,
        reference: Hashable | None = None,
        *,
        across: Hashable | None = None,
        shared: bool = True,
        jointly: Jointly = "table",
        relative: bool = False,
        margin: float | None = None,
        percent: bool = False,
        digits: int | None = None,
        headings: Mapping[Hashable, str] | None = None,
        notes: str | Sequence[str] | None = None,
        caption: str | None = None,
        label: str | None = None,
        wide: bool = False,
    ) -> Table:
        """``pairs()`` as a table for a paper. The options are those of :meth:`pairs` and :meth:`to_table`."""
        style = score_text.TableStyle(percent, digits, headings or {}, notes, caption, label, wide)
        level = self._compared_level(across)
        found, gaps = self._compare(level, reference, shared, relative), self._gaps(level)
        frame, moves = self._pairs_frame(found, level, jointly, margin)
        view = score_text.ComparisonsView(
            frame, moves, found.has_gap, found.is_unpaired, shared, _is_by_family(jointly), relative, margin
        )
        marks = [mark._replace(rows=mark.rows[found.a] | mark.rows[found.b]) for mark in self._short_marks(gaps, level)]
        view = view._replace(marks=[mark for mark in marks if mark.rows.any()])
        return score_text.pairs_table(view, self._facts({level: gaps}), style)

    def save(self, path: str | PathLike[str], **options: Any) -> None:
        """Write the table in the format that the file's extension names. A spreadsheet gets every number unrounded."""
        if Path(path).suffix.lower() in (".csv", ".xlsx"):
            options.setdefault("columns", list(self._view().table.columns))
        super().save(path, **options)

    @with_checked_options
    def plot(
        self, ax: "Axes | None" = None, *, only: Sequence[Hashable] | None = None, quantity: str | None = None
    ) -> "Figure":
        """Draw points with their intervals or, if the index's last level is a number, curves with their bands.

        More than four curves get a small panel each, unless ``ax`` is given. Where conversations end along a curve,
        the numbers that remain stand under it.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.
        only : list, optional
            The values of the index's first level to show, in that order.
        quantity : str, optional
            The name of the quantity on its axis.

        Returns
        -------
        matplotlib Figure
        """
        layout, gaps = self._layout, {0: self._gaps(0)}
        marks = self._marks(gaps, self._facts(gaps))
        shown = self.bands() if layout.is_curve else self.table[["estimate", "ci_low", "ci_high"]]
        shown = shown.set_axis(["estimate", "low", "high"], axis=1).assign(signs=score_text.signs(marks, len(shown)))
        quantity = self.description.quantity if quantity is None else quantity
        nouns = self.description.provenance.nouns
        if not layout.is_curve:
            shown = score_figures.chosen_rows(shown.iloc[self._shown_order(gaps[0])], only)
            return score_figures.points(shown, quantity, self.alpha, ax, marks)
        counted, remaining = self._remaining()
        shown = score_figures.chosen_rows(shown.assign(remaining=remaining[layout.order]), only)
        return score_figures.curves(shown, quantity, self.alpha, ax, marks, score_text.worded(counted, nouns))

    def _remaining(self) -> tuple[str, Array]:
        """What is counted under a curve, and each row's count: of series if the user named them, or of groups."""
        measurement, origin = self._measurement, self._measurement.origin
        if origin is None or isinstance(origin, AverageOrigin) or not self.description.provenance.has_series:
            return "$groups that remain", measurement.n_groups
        n_series = origin.cells.sum(Cells.n_units, "series")
        return "$series that remain", n_series[origin.cell(np.arange(len(measurement.n)))]
