"""The wild bootstrap, the randomization test and per-conversation influence, as methods of a result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, ratio, spans
from ..data.panel import Grouping
from ..estimation.basis import Basis, Pooled
from ..exceptions import LoneConversationWarning, OptionError, warn
from ..inference import bootstrap, wild
from ..inference.influence import changes_without
from ..inference.randomization import RandomizationTest, randomization_test
from ..options import as_seed, check_choice, check_count, check_flag, listing, suggestion
from ..report import plots
from .analysis import ONE_STEP_GROUPS
from .hypotheses import Hypotheses


@dataclass(frozen=True)
class GroupInfluence:
    """The result of ``group_influence``. Every table has a row a conversation, in the order of the ids.

    Attributes
    ----------
    turns, leverage : Series
        Each conversation's size, and the trace of its block of the hat matrix.
    partial_leverage : DataFrame
        Each conversation's share of the information on each coefficient.
    params_without : DataFrame
        The coefficients with that conversation left out; NaN where one then has no estimate.
    params : Series
        The coefficients from all conversations.
    """

    turns: pd.Series
    leverage: pd.Series
    partial_leverage: pd.DataFrame
    params_without: pd.DataFrame
    params: pd.Series

    @property
    def effective_groups(self) -> pd.Series:
        """For each coefficient, how many equally informative conversations would be worth as much."""
        return 1 / (self.partial_leverage**2).sum()

    def summary_frame(self) -> pd.DataFrame:
        """All the per-conversation numbers side by side."""
        partial, without = (
            self.partial_leverage.add_prefix("partial_leverage:"),
            self.params_without.add_prefix("without:"),
        )
        return pd.concat([self.turns, self.leverage, partial, without], axis=1)

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """Plot the leave-one-out coefficients against partial leverage, and name the furthest out.

        Parameters
        ----------
        term : str, optional
            The coefficient; by default the last.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        term = plots.choose_term(term, self.params.index)
        return plots.influence(self.partial_leverage[term], self.params_without[term], self.params[term], ax)

    def __repr__(self) -> str:
        effective = ", ".join(f"{term} {count:.1f}" for term, count in self.effective_groups.items())
        return f"{self.summary_frame()}\n\nEffective conversations, of {len(self.turns):,}: {effective}"


class FurtherTests(Hypotheses):
    def _one_way(self, purpose: str) -> Grouping:
        if self._analysis.two_way:
            raise OptionError(f"{purpose} has no two-way form. Fit with one column in groups.")
        return self._analysis.fit.rows(purpose).panel.groups

    def wild_test(
        self, hypothesis: Any, n_boot: int = 9999, *, weights: str = "rademacher", jackknife: bool = False, rng: Any = 0
    ) -> wild.WildTest:
        """The restricted wild cluster bootstrap-t of one coefficient or contrast, for least squares.

        Parameters
        ----------
        hypothesis : str or array_like
            A term, or one constraint as in ``t_test``, such as ``"a - b = 1"``.
        n_boot : int, default 9999
            The number of draws. If there are no more possible ones than this, each is used once.
        weights : {"rademacher", "webb"}
            Webb's six-point weights give finer p-values under about 12 conversations.
        jackknife : bool, default False
            Transform the scores by the jackknife (WCR-S), which is more reliable when leverage is uneven.
        rng : int or numpy.random.Generator, default 0

        Returns
        -------
        WildTest
            With ``pvalue`` and ``conf_int()``.
        """
        fit = self._analysis.fit
        if fit.family or fit.reported != slice(None):
            raise OptionError(
                "wild_test is for the coefficients of ols and wls. Fit one of those with the same formula."
            )
        self._one_way("wild_test")
        matrix, constants = self._constraints(hypothesis)
        if len(matrix) != 1:
            raise ValueError("wild_test takes one constraint. Use f_test for several.")
        contrast = self._analysis.contrasts(matrix)
        test = wild.wild_test(
            fit.regression,
            contrast.whitened[:, 0],
            contrast.effect[0],
            constants[0],
            check_count("n_boot", n_boot),
            check_choice("weights", weights, wild.WEIGHTS),
            check_flag("jackknife", jackknife),
            as_seed(rng),
        )
        if np.isnan(test.se):
            warn(f"{hypothesis} rests on one conversation, so it has no wild bootstrap test.", LoneConversationWarning)
        return test

    def randomization_test(
        self, term: str, n_perm: int = 9999, *, strata: Any = None, rng: Any = 0
    ) -> RandomizationTest:
        """Test a term that was assigned to whole conversations, by assigning it to them again.

        The test is exact under random assignment. For every model its statistic is the term's coefficient in the
        least-squares fit of the same design. A dummy of a factor is exchanged with the reference level only.

        Parameters
        ----------
        term : str
            A coefficient whose column is constant within conversations.
        n_perm : int, default 9999
            The number of assignments. If there are no more possible ones than this, each is used once.
        strata : str, Series or array_like, optional
            Blocks within which the assignment was made.
        rng : int or numpy.random.Generator, default 0

        Returns
        -------
        RandomizationTest
        """
        groups, design = self._one_way("randomization_test"), self._analysis.fit.rows()
        name, siblings = self._assigned_column(term)
        own = design.names.index(name)
        if groups.varies(design.values[own]).any() or design.absorb:
            raise ValueError(f"randomization_test needs a term that is constant within conversations, unlike {name!r}.")
        blocks = Grouping.of(pd.Series(np.zeros(len(design.index), int)))
        if strata is not None:
            labels = design.lookup(strata, "strata")
            if labels.hasnans or not groups.nested_in(blocks := Grouping.of(labels)):
                raise ValueError(
                    f"strata must have one value for each whole conversation, and {labels.name!r} does not."
                )
        if siblings:
            blocks = blocks.crossed(Grouping.of(pd.Series(np.arange(1, len(siblings) + 1) @ design.values[siblings])))
        others = np.delete(design.values, own, axis=0)
        weights = np.ones(len(design.index)) if design.prior_weights is None else design.prior_weights
        rows = Basis(Pooled.of(others, weights)).whiten(others, weights)[:-1] * np.sqrt(weights)[:, None]
        order = groups.by_id
        first = groups.first_rows[order]
        assigned = design.values[own, first]
        return randomization_test(
            assigned - (assigned.min() if self._analysis.fit.has_constant and not siblings else 0),
            pd.factorize(blocks.codes[first])[0],
            groups.sum(weights)[order],
            groups.sum(rows.T).T[order],
            check_count("n_perm", n_perm),
            as_seed(rng),
        )

    def _assigned_column(self, term: str) -> tuple[str, list[int]]:
        """The column that ``term`` names, and the places of the other dummies of its factor."""
        fit = self._analysis.fit
        name = fit.names[fit.terms[term][0]] if len(fit.terms.get(term, ())) == 1 else term
        if name not in fit.names or fit.is_constant[fit.names.index(name)]:
            known = [each for each, constant in zip(fit.names, fit.is_constant, strict=True) if not constant]
            raise ValueError(f"{term!r} is not one of the coefficients {listing(known)}.{suggestion(term, known)}")
        owner = next(each for each, columns in fit.terms.items() if fit.names.index(name) in columns)
        if fit.coding and (shared := fit.coding.terms_sharing_columns(owner)):
            raise ValueError(f"{owner} cannot be reassigned alone, because {listing(shared)} would change with it.")
        design = fit.rows()
        columns = [design.names.index(fit.names[j]) for j in fit.terms[owner]]
        dummies = design.values[columns]
        if len(columns) > 1 and not (np.isin(dummies, (0, 1)).all() and dummies.sum(axis=0).min() == 0):
            raise ValueError(f"randomization_test needs {owner} as one column, or as dummies with a reference level.")
        return name, [j for j in columns if design.names[j] != name]

    def group_influence(self) -> GroupInfluence:
        """Each conversation's size, leverage and effect on the coefficients.

        The leave-one-out coefficients are exact. For likelihood models on 1,000 conversations or more they are one
        Newton step from the fit.

        Returns
        -------
        GroupInfluence
        """
        groups, fit = self._one_way("group_influence"), self._analysis.fit
        shard, contrasts, order = fit.regression.shards.only(), fit.to_params.T, groups.by_id
        index = groups.ids[order]
        partial = shard.by_conversation(lambda block: block.leverage(contrasts))[order]
        leverage = shard.by_conversation(lambda block: np.einsum("gii->g", block.core))[order]
        return GroupInfluence(
            pd.Series(groups.sizes[order], index, name="turns"),
            pd.Series(leverage, index, name="leverage"),
            pd.DataFrame(ratio(partial, partial.sum(axis=0)), index, fit.names),
            pd.DataFrame(self._params_without(groups), index, fit.names),
            pd.Series(self._analysis.params, fit.names),
        )

    def _params_without(self, groups: Grouping) -> Array:
        fit = self._analysis.fit
        contrasts, n = fit.to_params.T, len(groups)
        if fit.family and n < ONE_STEP_GROUPS:
            counts = (1 - np.eye(n)[span] for span in spans(n, 512))
            return fit.params + bootstrap.Draws(self._analysis.refit(counts, n, "leave one out")).steps(contrasts)
        changes = fit.regression.shards.only().by_conversation(lambda block: changes_without(block, contrasts))
        return fit.params + changes[groups.by_id]
