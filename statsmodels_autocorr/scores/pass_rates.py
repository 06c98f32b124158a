"""pass@k and pass^k: the chance that any, or all, of k trials of a task pass."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from ..arrays import Array, ratio
from ..data.answers import as_scores
from ..data.panel import factorize
from ..exceptions import AutocorrWarning, OptionError, warn
from ..hints import Frame, Variable, Variables
from ..options import check_choice, check_count, check_flag, check_share, with_checked_options
from ..report.wording.nouns import Nouns
from ..shards import Shards
from .intervals.cell_means import Scale, Scored, bounded_estimates, cell_means
from .intervals.contributions import Contributions
from .intervals.measurement import Measurement, measure
from .intervals.sample import Sample
from .means import MeanMeasurement
from .reading.turns import Coverage, Entries, Reading, Turns, cell_names, one_id
from .reading.weighting import Weighting
from .result.score_result import Description, ScoreResult

# One set of k trials passes or fails.
TASK_SCALE = Scale(0.0, 1.0, np.array([0.0, 1.0]))
# Columns that name a set of questions. The readers of logs call it "task".
SUITE_NAMES = {"task", "bench", "benchmark", "dataset", "suite", "subject"}


@with_checked_options
def pass_rates(
    data: Frame,
    score: Variable,
    k: int | Sequence[int] = 1,
    *,
    groups: Variable,
    series: Variables | None = None,
    time: Variables | None = None,
    by: Variables | None = None,
    require: Literal["any", "all"] = "any",
    missing: Literal["raise", "fail", "drop"] = "raise",
    weights: Variable | None = None,
    subset: Variable | None = None,
    ascending: bool = False,
    alpha: float = 0.05,
) -> ScoreResult:
    """pass@k or pass^k from repeated trials of each task, with intervals that count tasks and not trials.

    Parameters
    ----------
    data : DataFrame
        One row a trial.
    score : str or array-like
        Whether the trial passed: 0 and 1, True and False, or words such as pass and fail.
    k : int or list of int, default 1
        The number of tries. Every task needs at least that many trials. A list adds ``k`` as the index's last level.
    groups : str or array-like
        The task. Every task counts once, whatever its number of trials.
    by : str or list of str, optional
        The cells, such as the model and the benchmark.
    require : {"any", "all"}, default "any"
        "any" gives pass@k, the chance that at least one of k tries passes. "all" gives pass^k, that every one does.
    missing : {"raise", "fail", "drop"}, default "raise"
        What to do with a trial that has no score. Trials mostly crash on hard tasks, so dropping them raises the rate.
    series : str or list of str, optional
        The trial. If it is named, two rows are compared on the trials that both have, and a trial with several rows
        is refused.
    time : str or list of str, optional
        The turn, as in :func:`means`.
    weights : str or array-like, optional
        Each task's weight, which must be the same in all its trials.
    subset : array-like, optional
        The rows to use, as a boolean mask or as index labels.
    ascending : bool, default False
        Whether less is better, as when a pass is an attack that succeeds.
    alpha : float, default 0.05
        One less the intervals' coverage.

    Returns
    -------
    ScoreResult

    Notes
    -----
    A task with c passes in n trials has the unbiased estimates 1 − C(n − c, k)/C(n, k) of pass@k (Chen et al. 2021)
    and C(c, k)/C(n, k) of pass^k (Yao et al. 2024). A row is the mean of these over tasks, as a bounded score.

    Examples
    --------
    >>> import pandas as pd
    >>> import statsmodels_autocorr as sma
    >>> trials = pd.DataFrame({"task": [1, 1, 2, 2, 3, 3, 4, 4], "solved": [1, 1, 1, 0, 0, 1, 0, 0]})
    >>> sma.pass_rates(trials, "solved", k=[1, 2], groups="task").table.estimate.tolist()
    [0.5, 0.75]
    >>> sma.pass_rates(trials, "solved", k=2, require="all", groups="task").table.estimate.tolist()
    [0.25]
    """
    alpha, tries = check_share("alpha", alpha), _checked_tries(k)
    needs_all = check_choice("require", require, ("any", "all")) == "all"
    policy = check_choice("missing", missing, ("raise", "fail", "drop"))
    reading = Reading.of(data, groups, by, subset, series, time)
    nouns = reading.provenance.nouns._replace(row="trial", series="trial")
    column = reading.column(score, "score")
    merged_notes = list(
        _check_ids(reading, [column.name, *(each.name for each in reading.table.several(series, "series"))], nouns)
    )
    _check_one_row_a_trial(reading.turns)

    outcomes = as_scores(column, "score")
    n_missing = _checked_missing(outcomes, column.name, policy)
    weighting, given = Weighting.read(reading, weights)
    counts = (~np.isnan(outcomes) | (policy == "fail")) & (given > 0)
    coverage = Coverage.of(reading.coverage(counts), f"a value of {column.name!r}")
    trials = Trials(reading.timed_turns(counts), outcomes == 1, given).take(counts)
    _check_enough(trials.turns, max(tries), reading.groups.ids, nouns)
    if weighting.by_column and trials.turns.entries.turns.varies(trials.weights).any():
        raise ValueError(f"weights must be the same in all the trials of a {nouns.group}, since they give one rate.")

    cells = trials.turns.labels
    labels = pd.concat([cells] * len(tries), ignore_index=True)
    if has_level := (np.ndim(k) > 0 or cells.columns.empty):
        labels.insert(labels.shape[1], "k", np.repeat(tries, len(cells)), allow_duplicates=True)

    quantity = f"Pass{'^' if needs_all else '@'}{tries[0] if len(tries) == 1 else 'k'} of {column.name}"
    counting = "counts by its weight" if weighting.by_column else "counts once"
    notes = [
        f"A rate is the chance that {'all' if needs_all else 'any'} of k trials pass. Each {nouns.group} {counting}.",
        "Errors are CR2; intervals are Wilson's, between 0 and 1.",
    ]
    source = "pass^k (Yao et al. 2024)" if needs_all else "pass@k (Chen et al. 2021)"
    cited = f"We averaged the unbiased estimate of {source} over {nouns.groups()}."
    data_notes = [*merged_notes, *_data_notes(trials.turns, n_missing if policy == "fail" else 0, nouns)]
    provenance = reading.provenance._replace(
        has_series=False, notes=[*reading.provenance.notes, *data_notes], nouns=nouns
    )
    if_uneven = "" if series is not None else "Name the trial with series=, to compare them on those that both have."
    description = Description(quantity, provenance, coverage, notes, if_uneven, cited=cited, matches_turns=False)
    return ScoreResult(
        measure(partial(_rates, tries=tries, needs_all=needs_all), trials),
        labels,
        description,
        alpha,
        ascending=check_flag("ascending", ascending),
        lists_statistics=has_level and len(tries) == 1,
    )


@dataclass(eq=False)
class Trials(Sample):
    passed: Array
    weights: Array


@dataclass(eq=False)
class Tasks(Scored):
    """A row for each task in each cell, whose value is the task's own rate."""

    n_trials: Array
    k: Array


def _tasks(trials: Trials, tries: list[int], needs_all: bool) -> Tasks:
    """The cells for the first k, then for the second, and so on.

    A task has under k trials only when it is cut to those that two rows share, and then both rows leave it out.
    """
    entries, n_cells = trials.turns.entries, len(trials.turns.labels)
    n, passes = entries.turns.sizes, entries.sum(trials.passed)
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = [_all_drawn(passes, n, k) if needs_all else 1 - _all_drawn(n - passes, n, k) for k in tries]
    cell = np.concatenate([entries.cell + place * n_cells for place in range(len(tries))])
    group, n_trials, weights = (
        np.tile(each, len(tries)) for each in (entries.group, n, entries.sum(trials.weights) / n)
    )
    turns = Turns(cell, pd.DataFrame(index=range(len(tries) * n_cells)), group, trials.turns.n_groups)
    tasks = Tasks(turns, np.concatenate(rates), weights, n_trials, np.repeat(tries, len(n)))
    return tasks.take(tasks.n_trials >= tasks.k)


def _rates(trials: Trials, tries: list[int], needs_all: bool) -> Measurement:
    tasks = _tasks(trials, tries, needs_all)
    found = cell_means(Shards[Scored](tasks))
    measurement = MeanMeasurement.of(found, bounded_estimates(found, TASK_SCALE))
    # To the guard, a task of n trials is n/k turns, each a set of k. A plan needs real turns, so there is none.
    entries, contributions = tasks.turns.entries, found.contributions.only()
    share = ratio(entries.sum(tasks.weights), tasks.turns.by_cell(tasks.weights)[entries.cell])
    u = share * (entries.sum(tasks.values) - found.totals.mean[entries.cell])
    in_sets = Contributions.of(entries, u, entries.sum(tasks.n_trials / tasks.k))
    for_guard = Shards(replace(contributions, linearised=in_sets.linearised))
    n_trials = tasks.turns.by_cell(tasks.n_trials).astype(int)
    return replace(measurement, n=n_trials, contributions=for_guard, is_mean=False)


def _all_drawn(c: Array, n: Array, k: int) -> Array:
    """C(c, k)/C(n, k): the chance that k of n trials, drawn without replacement, all lie among a given c."""
    chance = np.ones(len(n))
    for drawn in range(k):
        chance *= np.maximum(c - drawn, 0) / (n - drawn)
    return chance


def _checked_tries(k: int | Sequence[int]) -> list[int]:
    tries = sorted({check_count("k", each) for each in np.atleast_1d(np.asarray(k, object))})
    if not tries:
        raise OptionError("k is empty. Give a number of tries, such as k=1.")
    return tries


def _check_ids(reading: Reading, named: list[Hashable], nouns: Nouns) -> Iterator[str]:
    """Look for ids that restart in each benchmark, which would pass different tasks off as trials of one.

    That is refused if a column says so by its name. Any other text that parts the trials into equal blocks gets a note.
    """
    tasks, groups = reading.turns.entries.turns, reading.groups.ids.name
    for name in reading.table.names:
        if name in (*named, groups, *reading.turns.labels, *reading.provenance.time):
            continue
        try:
            column, is_suite = reading.column(name, "data"), str(name).casefold() in SUITE_NAMES
            if not is_suite and column.dtype.kind != "O":
                continue
            codes, values = factorize(column)
        except (TypeError, ValueError, NotImplementedError):
            continue  # lists, dicts and columns of one name are no benchmarks
        if (codes < 0).any() or not tasks.varies(codes).any():
            continue
        finding = f"The trials of one {nouns.group} span several values of {name!r}"
        if is_suite:
            raise ValueError(
                f"{finding}, so different ones seem to share an id. If so, {one_id(name, groups)}, or add {name!r} to "
                "by=. If they are trials of the same one, leave that column out."
            )
        blocks = Entries(tasks.codes, len(tasks), codes, len(values)).turns.sizes
        if blocks.min() == blocks.max() > 1:
            warn(f"{finding}. Add it to by=, or if the ids restart in each, {one_id(name, groups)}.", AutocorrWarning)
            yield f"{finding}, and are pooled."


def _check_one_row_a_trial(turns: Turns) -> None:
    if turns.series is not None and turns.counts("series").data.max(initial=0) > 1:
        raise ValueError(
            "A row must be a whole trial, and some of series= have several rows. If a trial was run again, keep one "
            "with drop_duplicates. If the rows are its turns, reduce them to one outcome, such as the last turn's."
        )


def _checked_missing(outcomes: Array, name: Hashable, policy: str) -> int:
    """The number of trials with no score. The others must have passed or failed."""
    is_missing = np.isnan(outcomes)
    if (is_other := ~is_missing & (outcomes != 0) & (outcomes != 1)).any():
        raise ValueError(
            f"A trial must pass or fail, and {name!r} has values such as {outcomes[is_other][0]:g}. Compare it with a "
            "threshold first."
        )
    if is_missing.any() and policy == "raise":
        raise ValueError(
            f"{name!r} is missing in {is_missing.sum():,} of {len(outcomes):,} trials. Trials mostly crash or time "
            "out on hard tasks, so leaving them out would raise the rate. Pass missing='fail' to count them as "
            "failures, or missing='drop' if the cause had nothing to do with the task."
        )
    return int(is_missing.sum())


def _check_enough(trials: Turns, k: int, ids: pd.Index, nouns: Nouns) -> None:
    entries, n = trials.entries, trials.entries.turns.sizes
    if n.min() < k:
        fewest = n.argmin()
        (cell,) = cell_names(trials.labels, np.arange(len(trials.labels)) == entries.cell[fewest])
        raise ValueError(
            f"k={k} needs {k} scored trials of every {nouns.group}, and {ids.name} = {ids[entries.group[fewest]]} has "
            f"{n[fewest]} in {cell}. Leaving such {nouns.groups()} out would bias the rate. Lower k, or add the trials "
            "that crashed as failures."
        )


def _data_notes(trials: Turns, n_failed: int, nouns: Nouns) -> Iterator[str]:
    if n_failed:
        yield f"Trials with no score, counted as failures: {n_failed:,}."
    entries, n = trials.entries, trials.entries.turns.sizes
    most = np.zeros(len(trials.labels), int)
    np.maximum.at(most, entries.cell, n)
    if n_absent := int((most[entries.cell] - n).sum()):
        yield (
            f"Some {nouns.groups()} have fewer trials than others ({n_absent:,} fewer in all). The rates are biased if "
            "that depends on the outcomes, as when failing trials crash or a run stops at its first pass."
        )
