"""Inspect AI's logs, read through Inspect's own API."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from ..options import check_choice, check_flag, with_checked_options
from .files import Location, Record, find_files, reading_bar
from .runs import RUNS, Run, has_mean, runs_frame

FAULTS = {"started": "unfinished", "cancelled": "cancelled", "error": "crashed"}


@with_checked_options
def read_inspect(path: Location, *, epochs: bool = False, runs: str = "latest") -> pd.DataFrame:
    """Read Inspect AI's logs into one row for each model, task and sample. The means are Inspect's own.

    This needs the package ``inspect-ai``.

    Parameters
    ----------
    path : str or Path
        A log in the ``.eval`` or the ``.json`` format, or a folder whose logs are all read, at any depth.
    epochs : bool, default False
        Whether each epoch has a row with its own score, as pass rates need. By default a sample's epochs are reduced
        as the task says, unless the task turns reducing off.
    runs : {"latest", "all"}, default "latest"
        Where runs of one model and task share questions, ``"latest"`` keeps the one that scored the most questions,
        then the one with the fewest errors, and then the latest. A run that mostly has questions which that one
        lacks, or met errors in, fills those in. ``"all"`` keeps every finished run.

    Returns
    -------
    DataFrame
        ``model``, ``task`` and ``question`` name the row. A question is the task's name with the sample's ``id``, and
        is the column to pass as ``groups``. ``score`` is the task's first score, and ``metric`` says which that is.

        Each scorer has a column, such as ``match``. A dict of scores has one a key, such as ``rubric_style``. A reducer
        other than the mean joins the name, as in ``match,pass_at_2``.

        The last columns are ``file``, ``id``, ``epoch`` if epochs have rows, ``error``, the mean ``tokens`` of an epoch
        and the sample's ``metadata`` as a dict. If some sample's score leaves out epochs that ended in an error,
        ``partly_scored`` says which, and ``means`` marks their models.

    Notes
    -----
    Each score's mean is checked against the metrics in the log. If it is none of them, as with perplexity, the values
    are kept as logged in a column that starts with ``raw_``, and a warning says so. A sample that Inspect could not
    score has a missing score. ``attrs["shares"]`` lists the scores that are made of grades such as C and I, or of 0 and
    1, so that ``means`` keeps their intervals between 0 and 1.

    Runs that crashed, were cancelled or invalidated, have not finished or have no scores are left out, as are reruns.
    A warning names them, and so does ``attrs["notes"]``, which the tables of scores print. ``attrs["left_out"]`` gives
    each one's file.

    Runs with other settings are not reruns. The settings that differ join the name, as in ``gpt (temperature=1.0)``
    or ``mmlu (cot=True)``, and a long one is shown by its checksum. The model's seed, and settings of serving such as
    the number of connections, do not count.
    """
    epochs, runs = check_flag("epochs", epochs), check_choice("runs", runs, RUNS)
    files = find_files(path, "*.eval", "????-??-??T*.json")
    found = []
    with reading_bar(files) as bar:
        for file, name in files.items():
            found.append(_read_run(file, name, epochs))
            bar.update(file.stat().st_size)
    return runs_frame(found, runs)


def _parse(file: Path) -> tuple[Any, list[Any]]:
    """A log and its samples. An .eval file has summaries of these, which spare reading the transcripts."""
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries
    except ImportError as error:
        raise ImportError("read_inspect needs Inspect, which `pip install inspect-ai` installs.") from error
    try:
        if file.suffix == ".eval":
            log = read_eval_log(file, header_only=True)
            return log, read_eval_log_sample_summaries(file) if log.status == "success" else []
        log = read_eval_log(file)
        return log, log.samples or []
    except (BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"Inspect cannot read {file}: {error}") from error


def _read_run(file: Path, name: str, epochs: bool) -> Run:
    log, samples = _parse(file)
    spec = log.eval
    run = Run(name, spec.model, spec.task, (spec.created, file.stat().st_mtime), *_settings(log))
    if log.status != "success" or getattr(log, "invalidated", False):  # older versions of Inspect cannot invalidate
        run.fault = FAULTS.get(log.status, "invalidated")
        return run

    by_epoch = epochs or not log.reductions
    trials = defaultdict(list)
    for sample in samples:
        trials[sample.id, sample.epoch if by_epoch else None].append(sample)
    run.rows = [_row(each, by_epoch) for each in trials.values()]
    run.n_errors = sum(sample.error is not None for sample in samples)
    if not samples and not by_epoch:  # a log without samples still has their reduced scores
        ids = dict.fromkeys(each.sample_id for reduction in log.reductions for each in reduction.samples)
        run.rows = [{"id": each} for each in ids]
    if run.rows and log.results:
        _add_scores(run, log, samples, by_epoch)
    if not run.means and not run.others:
        run.fault = "having no scored samples"
    return run


def _settings(log: Any) -> tuple[Record, Record]:
    """What may tell two runs of one model apart, and two runs of one task."""
    spec = log.eval
    generation = spec.model_generate_config.merge(log.plan.config).model_dump(exclude_none=True)
    limits = {key: value for key, value in spec.config if key.endswith("_limit")}
    roles = {role: getattr(model, "model", model) for role, model in (spec.model_roles or {}).items()}
    solver = {"solver": "+".join(step.solver for step in log.plan.steps)}
    model = spec.model_args | generation | limits | roles | solver | (spec.solver_args or {})
    return model, spec.task_args | {"version": spec.task_version}


def _row(trials: list[Any], by_epoch: bool) -> Record:
    first = trials[0]
    errors = [getattr(each.error, "message", each.error) for each in trials if each.error is not None]
    tokens = sum(usage.total_tokens for each in trials for usage in each.model_usage.values()) / len(trials)
    row = {"id": first.id, "error": errors[0] if errors else None, "tokens": tokens, "metadata": first.metadata}
    if errors and len({bool(each.scores) for each in trials}) > 1:
        row["partly_scored"] = True
    return row | {"epoch": first.epoch} if by_epoch else row


def _add_scores(run: Run, log: Any, samples: list[Any], by_epoch: bool) -> None:
    unreduced: defaultdict[str, dict[object, Any]] = defaultdict(dict)
    for sample in samples:
        for scorer, score in (sample.scores or {}).items():
            unreduced[scorer][sample.id, sample.epoch] = score.value
    reduced: defaultdict[str, dict[str | None, dict[object, Any]]] = defaultdict(dict)
    for reduction in log.reductions or []:
        reduced[reduction.scorer][reduction.reducer] = {each.sample_id: each.value for each in reduction.samples}
    places = [(row["id"], row["epoch"]) if by_epoch else row["id"] for row in run.rows]

    for scorer in dict.fromkeys([*(each.scorer for each in log.results.scores), *unreduced]):
        # Inspect computes a scorer's metrics on each reducer's values, or on the epochs if there is no reducer.
        views = reduced[scorer] or {None: unreduced[scorer]}
        is_mean = {
            (key, reducer): has_mean(_numbers(list(values.values())), _reported(log, scorer, key, reducer))
            for reducer, view in views.items()
            for key, values in _by_key(view)
        }
        graded = [key for key, values in _by_key(unreduced[scorer]) if _are_grades(values.values())]
        if by_epoch:
            views = {None: unreduced[scorer]}
        elif not reduced[scorer]:
            views = {None: _epochs_together(unreduced[scorer])}
        for reducer, view in views.items():
            for key, values in _by_key(view):
                name = "_".join(filter(None, [scorer, key])) + ("" if reducer in (None, "mean") else f",{reducer}")
                if by_epoch:
                    agrees = any(found for (each, _), found in is_mean.items() if each == key)
                else:
                    agrees = bool(reduced[scorer]) and is_mean[key, reducer]
                column = [values.get(place) for place in places]
                run.add_score(name, _numbers(column) if agrees else column, agrees)
                if agrees and key in graded:
                    run.shares.append(name)


def _are_grades(values: Iterable[object]) -> bool:
    """Whether each is a grade, 0, 1 or missing."""
    return all(each in (None, 0, 1, "C", "P", "I", "N") or each != each for each in values)


def _epochs_together(values: dict[Any, Any]) -> dict[object, Any]:
    """Each sample's list of values, for a scorer whose epochs Inspect did not reduce."""
    lists = defaultdict(list)
    for (sample, _), value in values.items():
        lists[sample].append(value)
    return {sample: each[0] if len(each) == 1 else each for sample, each in lists.items()}


def _by_key(values: dict[object, Any]) -> Iterator[tuple[str | None, dict[object, Any]]]:
    """A scorer's values, or if they are dicts, those of each key in turn."""
    dicts = {place: value for place, value in values.items() if isinstance(value, dict)}
    if not dicts and any(value == value for value in values.values()):  # NaN marks an unscored sample
        yield None, values
    for key in dict.fromkeys(key for value in dicts.values() for key in value):
        yield key, {place: value.get(key) for place, value in dicts.items()}


def _reported(log: Any, scorer: str, key: str | None, reducer: str | None) -> list[float]:
    """Inspect's figures for a score. Those of a key are under its own name or the scorer's."""
    scores = [each for each in log.results.scores if (each.scorer, each.reducer) == (scorer, reducer)]
    named = [each for each in scores if each.name == key] or [each for each in scores if each.name == scorer]
    # With one success, the standard error equals the mean by chance.
    return [metric.value for each in named for metric in each.metrics.values() if "stderr" not in metric.name]


def _numbers(values: list[Any]) -> list[float]:
    """Grades such as C, P and I as Inspect counts them."""
    from inspect_ai.scorer import value_to_float

    to_float = value_to_float()
    numbers = {value: to_float(value) for value in {each for each in values if isinstance(each, str | int | float)}}
    return [numbers[each] if isinstance(each, str | int | float) else math.nan for each in values]
