"""Dividing conversations into an exploratory set and a hold-out, and comparing their screens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.panel import Grouping
from ..data.source import Source, cut
from ..options import check_count, check_share
from ..report.table import Exportable, Table, Text, frame_table
from ..report.text import paragraph

HEADINGS = {
    "verdict": "Exploratory verdict",
    "pairs": "Pairs",
    "replicated": "Replicated",
    "rate": "Rate",
    "shrinkage": "Shrinkage",
}


def split(data: Any, groups: Any, holdout: float = 0.25, rng: Any = 0) -> tuple[Any, Any]:
    """Divide a frame into an exploratory set and a hold-out, keeping each conversation whole.

    The division depends on ``rng`` and the sorted ids alone. Rows with no id stay in the exploratory set.

    Parameters
    ----------
    data : DataFrame
        pandas or polars.
    groups : str, Series or array_like
        The conversation of each row.
    holdout : float or int, default 0.25
        The share, or the number, of conversations to hold out.
    rng : int or numpy.random.Generator, default 0

    Returns
    -------
    exploratory, holdout : DataFrame
    """
    ids = Source(data).values(groups, "groups")
    present = ids.notna().to_numpy()
    grouping = Grouping.of(cut(ids, present))
    whole = isinstance(holdout, int | np.integer)
    count = check_count("holdout", holdout) if whole else round(check_share("holdout", holdout) * len(grouping))
    if not 0 < count < len(grouping):
        raise ValueError(f"holdout={holdout} of {len(grouping):,} conversations leaves one side empty.")
    chosen = np.zeros(len(grouping), bool)
    chosen[np.random.default_rng(rng).permutation(grouping.by_id)[:count]] = True
    held = np.zeros(len(ids), bool)
    held[present] = grouping.spread(chosen)
    if isinstance(data, pd.DataFrame):
        return data.take(np.flatnonzero(~held)), data.take(np.flatnonzero(held))
    return data.filter(~held), data.filter(held)


@dataclass(frozen=True, eq=False, repr=False)
class Replication(Exportable):
    """The result of ``ScreenResult.replicate``. A pair replicates if it keeps its sign and has p_final < α.

    Attributes
    ----------
    table : DataFrame
        For each exploratory verdict: the pairs that the hold-out can test, how many replicate, their rate, and the
        median shrinkage, 1 − r_holdout / r.
    pairs : DataFrame
        Each pair's verdicts and r in the exploratory set, and its result in the hold-out.
    holdout : ScreenResult
        The screen of the hold-out.
    """

    table: pd.DataFrame
    pairs: pd.DataFrame
    holdout: Any

    @classmethod
    def of(cls, exploratory: Any, holdout: Any) -> "Replication":
        pairs = exploratory.table[["metric", "label", "family", "two_stage", "confirmed", "r"]]
        pairs = pairs.assign(r_holdout=holdout.table.r, p_final_holdout=holdout.table.p_final)
        pairs["replicated"] = (pairs.r * pairs.r_holdout > 0) & (pairs.p_final_holdout < holdout.settings.alpha)
        pairs["shrinkage"] = 1 - pairs.r_holdout / pairs.r
        testable = pairs[pairs.p_final_holdout.notna()]
        sets = {verdict: testable[testable.two_stage == verdict] for verdict in ("robust", "weak", "not significant")}
        sets["confirmed"] = testable[testable.confirmed]
        rows = [
            (len(each), each.replicated.sum(), each.replicated.mean(), each.shrinkage.median())
            for each in sets.values()
        ]
        table = pd.DataFrame(rows, pd.Index(sets, name="verdict"), ["pairs", "replicated", "rate", "shrinkage"])
        # Pairs that were not significant have an r near 0, and so no meaningful ratio.
        table.loc["not significant", "shrinkage"] = np.nan
        return cls(table, pairs, holdout)

    @property
    def shrinkage(self) -> float:
        """The median of 1 − r_holdout / r over the exploratory set's pooled findings."""
        return float(self.pairs.shrinkage[self.pairs.two_stage.isin(["robust", "weak"])].median())

    @property
    def n_significant(self) -> int:
        """The pairs with p_final < α in the hold-out, whatever their exploratory verdict."""
        return int((self.pairs.p_final_holdout < self.holdout.settings.alpha).sum())

    @property
    def n_expected(self) -> float:
        """What chance would give: α times the pairs that the hold-out can test."""
        return float(self.holdout.settings.alpha * self.pairs.p_final_holdout.count())

    def to_table(self, digits: int = 2, **options: Any) -> Table:
        """``table`` for a paper. It takes ``digits``, ``caption`` and ``label``, as in :func:`frame_table`."""
        return frame_table(self.table, headings=HEADINGS, digits=digits, **options)

    def summary(self) -> Text:
        """The replication rates, the shrinkage of effects, and the count of findings against chance."""
        robust, weak = (self.table.loc[verdict] for verdict in ("robust", "weak"))
        answer = (
            f"In {self.holdout.n_groups:,} held-out conversations, {robust.replicated:.0f} of {robust.pairs:.0f} "
            "robust "
            f"findings and {weak.replicated:.0f} of {weak.pairs:.0f} weak ones replicate (the same sign, and p final < "
            f"{self.holdout.settings.alpha:g})."
        )
        more = (
            f"The hold-out has {self.n_significant:,} significant pairs, where chance would give {self.n_expected:.1f}."
        )
        if not np.isnan(self.shrinkage):
            more += (
                f" The median finding's r {'shrinks' if self.shrinkage >= 0 else 'grows'} by {abs(self.shrinkage):.0%}."
            )
        if untested := self.pairs.p_final_holdout.isna().sum():
            more += f" Pairs that it cannot test are left out: {untested:,}."
        return Text("\n\n".join([paragraph(answer), self.to_table().as_text(), paragraph(more)]))

    def __repr__(self) -> str:
        return self.summary()
